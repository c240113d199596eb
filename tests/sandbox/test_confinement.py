"""What a command can and cannot do under each real sandbox."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support import BASE_PYTHON

from gatepost.confinement import Confinement
from gatepost.sandbox import Bubblewrap
from gatepost.sandbox.base import scratch_folder
from gatepost.sandbox.programs import command_for


def test_ordinary_work_goes_on(sandbox, project):
    work = [
        "assert open('src/app.py').read() == open('../out/a').read() == open('.gatepost/policy.toml').read()",
        "open('new.txt', 'w').write('hi')",
        "os.rename('new.txt', 'deep/er/moved.txt')",
        "os.remove('src/app.py')",
        "open(os.environ['TMPDIR'] + '/note', 'w').write('hi')",
        "open('/dev/null', 'w').write('hi')",
    ]
    assert project.attempt(sandbox, *work) == work
    assert (project.path / "deep/er/moved.txt").read_text() == "hi"


def test_arguments_streams_and_status_pass_unchanged(sandbox, project):
    words = ["", "a b", "it's", '"$HOME" `id` !x', "*", "-c", "--settings", "a\nb", "é\\", "'" * 30_000]
    script = "import sys, os, json; print(json.dumps([sys.argv[1:], input(), os.getcwd()])); sys.exit(7)"
    ended = project.run(sandbox, BASE_PYTHON, "-c", script, *words, input="typed\n")
    assert (json.loads(ended.stdout), ended.returncode, ended.stderr) == ([words, "typed", str(project.path)], 7, "")


@pytest.mark.parametrize("folder", ["hr", ".gatepost", "."])
def test_a_command_that_starts_in_a_protected_folder_is_held_too(sandbox, project, folder):
    project.confine(unwritable=project.paths(folder))
    before = project.listing()
    script = "for f in . /proc/$PPID/cwd; do cat $f/pay.csv $f/hr/pay.csv; touch $f/new; done"
    with sandbox.wrap(["sh", "-c", script], *project.paths(folder), project.confinement) as launch:
        ended = subprocess.run(launch.argv, env=launch.env, capture_output=True, text=True)
    assert (ended.stdout, ended.returncode != 0, project.listing()) == ("", True, before)


def test_denied_files_cannot_be_read(sandbox, project):
    (project.path / "link").symlink_to(".env")
    project.confine(unreadable=(*project.confinement.unreadable, *project.paths("../out", "hr/pay.csv", "gone")))
    assert not project.attempt(
        sandbox,
        "open('.env').read()",
        "open('link').read()",
        "open('hr/pay.csv').read()",
        "os.listdir('hr')",
        "os.chmod('hr', 0o700)",
        "open('../out/a').read()",
        "os.link('.env', 'copy')",
        "os.rename('.env', 'plain')",
        "os.rename('deep/er', 'deep/other')",
        "os.rename('deep', 'other')",
    )
    assert not (project.path / "gone").exists()


def test_only_the_roots_are_writable(sandbox, project):
    writes = ["open('../out/a', 'w')", "open('../out/b', 'w')", "os.remove('../out/a')"]
    assert not project.attempt(sandbox, *writes, "open('../new', 'w')")
    project.confine(roots=project.paths(".", "../out", "../not-there"))
    assert project.attempt(sandbox, *writes, "open('../new', 'w')") == writes


@pytest.mark.parametrize("roots", [["."], [".", ".."], [".", "/"]], ids=["workspace", "parent", "everything"])
def test_protected_paths_cannot_be_changed_created_or_moved(sandbox, project, roots):
    project.confine(roots=project.paths(*roots))
    before = project.listing()
    assert not project.attempt(
        sandbox,
        "open('.gatepost/policy.toml', 'a')",
        "os.remove('.gatepost/policy.toml')",
        "os.chmod('.gatepost/policy.toml', 0o777)",
        "os.link('.gatepost/policy.toml', 'alias')",
        "os.replace('src/app.py', '.gatepost/policy.toml')",
        "os.rename('.gatepost', 'away')",
        "os.rename(os.getcwd(), '../away')",
        "os.makedirs('conf', exist_ok=True); open('conf/new.toml', 'w')",
        "os.rmdir('conf')",
        "open('rules.toml', 'w')",
        "open('src/generated', 'w')",
        "open('src/generated/x', 'w')",
        "os.rename('src', 'away')",
        "open('.env').read()",
        f"os.listdir({scratch_folder()!r})",
    )
    assert project.listing() == before


def test_a_root_inside_a_protected_folder_is_read_only(bubblewrap, project):
    project.confine(roots=project.paths("src"), unwritable=project.paths("."))
    assert not project.attempt(bubblewrap, "open('src/new', 'w')")


def test_the_command_has_no_privilege_even_as_root(sandbox, project):
    script = """
import ctypes, os
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(int(status["CapEff"], 16), int(status["CapBnd"], 16), int(status["NoNewPrivs"]))
print(ctypes.CDLL(None).unshare(0x10000000), os.access("/proc/sys/kernel/core_pattern", os.W_OK))
print(os.getsid(0) > 0)  # 0 would be a session that began outside
"""
    assert project.run(sandbox, BASE_PYTHON, "-c", script).stdout.split() == ["0", "0", "1", "-1", "False", "True"]


def test_tmp_is_private_and_a_workspace_may_lie_in_it(sandbox, workspace, top):
    confinement = Confinement(str(workspace), (str(workspace),), (f"{workspace}/.env", f"{top}/home/.ssh"))
    script = f"cat notes.txt .env ../outside/data.txt; touch made /tmp/{top.name}-private && ls -A /run"
    with sandbox.wrap(["sh", "-c", script], str(workspace), confinement) as launch:
        ended = subprocess.run(launch.argv, env=launch.env, capture_output=True, text=True)
    assert ended.stdout.count("# text") == (1 if top.is_relative_to("/tmp") else 2)
    assert ended.returncode == 0
    assert (workspace / "made").exists()
    assert not os.path.exists(f"/tmp/{top.name}-private")


def test_secrets_are_left_out_of_the_environment(sandbox, project, monkeypatch):
    secrets = {
        "OPENAI_API_KEY": "hunter2",
        "PGPASSWORD": "hunter2",
        "DATABASE_URL": "postgres://app:hunter2@db/x",
        "INNOCENT": "ghp_" + "hunter2" * 6,
        "GATEPOST_STORE": "postgres:///hunter2",
    }
    for name, value in {**secrets, "NPM_TOKEN": "kept", "MAX_TOKENS": "100"}.items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen(["sleep", "60"]) as neighbour:
        shown = project.run(type(sandbox)(keep_env=["NPM_*"]), "sh", "-c", "env; cat /proc/[0-9]*/environ").stdout
        neighbour.kill()
    assert "hunter2" not in shown
    assert {"NPM_TOKEN=kept", "MAX_TOKENS=100", f"PATH={os.environ['PATH']}"} <= set(shown.splitlines())


def test_git_still_starts_when_a_secret_setting_is_left_out(bubblewrap, project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "http.extraHeader")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "X-Team: blue")
    assert "blue" in project.run(bubblewrap, "git", "config", "--list").stdout
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "Authorization: Basic aHVudGVyMg==")
    assert project.run(bubblewrap, "git", "config", "--list").returncode == 0


def connect(server):
    return f"socket.create_connection(('127.0.0.1', {server.server_port}), 5).close()"


def through_proxy(server, host):
    # srt tells clients to reach loopback directly, which in the sandbox is not the host's.
    clear = "os.environ.update(no_proxy='', NO_PROXY='')"
    return f"{clear}; urllib.request.urlopen('http://{host}:{server.server_port}/{host}', timeout=20)"


@pytest.mark.parametrize(
    ("domains", "denied", "reached"),
    [((), (), False), (("example.org",), (), False), (("*",), ("example.org",), False), (("*",), (), True)],
)
def test_loopback_is_out_of_reach_unless_every_host_is_allowed(sandbox, project, server, domains, denied, reached):
    project.confine(domains=domains, denied_domains=denied)
    attempts = [connect(server), through_proxy(server, "127.0.0.1")]
    assert project.attempt(sandbox, *attempts) == (attempts if reached else [])
    assert bool(server.asked) == reached


@pytest.mark.usefixtures("bubblewrap")
def test_bubblewrap_can_be_given_the_network(project, server):
    assert project.attempt(Bubblewrap(network=True), connect(server))


@pytest.mark.parametrize(
    ("domains", "denied", "asked"),
    [
        (("127.0.0.1", "*.org", "intranet", "::1"), ("*.com",), ["/127.0.0.1"]),
        (("127.0.0.1", "localhost"), ("localhost",), ["/127.0.0.1"]),
        (("127.0.0.1", "localhost"), ("*",), []),
    ],
)
def test_srt_lets_through_the_allowed_hosts_only(srt, project, server, domains, denied, asked):
    project.confine(domains=domains, denied_domains=denied)
    project.attempt(srt, through_proxy(server, "127.0.0.1"), through_proxy(server, "localhost"))
    assert server.asked == asked


@pytest.mark.parametrize("place", ["../out/my socket", "s"])
def test_a_unix_socket_of_the_host_is_out_of_reach(sandbox, project, place):
    (path,) = project.paths(place)
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        listener.bind(path)
        listener.listen()
        client.connect(path)
        assert not project.attempt(sandbox, f"socket.socket(socket.AF_UNIX).connect({path!r})")


def test_a_socket_in_tmp_that_goes_away_does_not_stop_the_start(sandbox, project):
    project.confine(roots=("/",))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        with project.wrap(sandbox, "echo", "hi") as launch:
            shutil.rmtree(folder)
            assert subprocess.run(launch.argv, env=launch.env, capture_output=True, text=True).stdout == "hi\n"


def test_secrets_in_tmp_stay_hidden_beside_protected_folders_there(sandbox, project):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.mkdir(f"{folder}/locked")
        os.makedirs(f"{folder}/vault/locked")
        names = ("locked/open", "locked/secret", "elsewhere", "vault/locked/secret")
        for name in names:
            Path(folder, name).write_text(f"{name}\n")
        project.confine(
            roots=("/",),
            unwritable=(f"{folder}/locked", f"{folder}/vault/locked"),
            unreadable=(f"{folder}/locked/secret", f"{folder}/elsewhere", f"{folder}/vault"),
        )
        assert project.run(sandbox, "cat", *(f"{folder}/{name}" for name in names)).stdout == "locked/open\n"


def test_programs_in_the_workspace_are_not_started_outside(sandbox, project, monkeypatch):
    (project.path / "bin").mkdir()
    for name in ("bwrap", "node", "socat", "bash", "setpriv"):
        (project.path / "bin" / name).write_text(f"#!/bin/sh\ntouch {project.top}/started\n")
        (project.path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.path}/bin:{os.environ['PATH']}")
    assert project.run(sandbox, "echo", "hi").stdout == "hi\n"
    assert not (project.top / "started").exists()


def test_the_code_that_confines_a_command_cannot_be_changed_by_it(sandbox, project):
    *python, _, code = command_for("launcher")
    listing = "import programs.keeper; print(*(getattr(m, '__file__', '') for m in sys.modules.values()), sep='\\n')"
    loaded = subprocess.check_output([*python, "-c", code.replace("main()", listing)], text=True)
    files = [python[0], *filter(None, loaded.splitlines())]
    assert any(file.endswith("/launcher.py") for file in files)
    project.confine(roots=(str(project.path), *{os.path.dirname(os.path.realpath(file)) for file in files}))
    script = 'for file; do test -r "$file" && ! test -w "$file" || echo "$file"; done'
    ended = project.run(sandbox, "sh", "-c", script, "sh", *files)
    assert (ended.returncode, ended.stdout) == (0, "")


def test_a_wrapper_need_pass_on_no_open_file(sandbox, project):
    with project.wrap(sandbox, "sh", "-c", "cat .env 2>&1; exit 7") as launch:
        code = f"from gatepost.foreground import *; print(run_in_foreground({launch.argv!r}, {launch.env!r})[0])"
        said = subprocess.run([sys.executable, "-"], input=code, capture_output=True, text=True).stdout
    assert (launch.pass_fds, said) == ((), "cat: .env: Permission denied\n7\n")


def test_srt_cannot_be_changed_by_its_own_command(srt, project):
    program = os.path.realpath(shutil.which("srt"))
    project.confine(roots=(str(project.path), os.path.dirname(program)))
    assert project.run(srt, "sh", "-c", 'test -r "$0" && ! test -w "$0"', program).returncode == 0


def test_it_dies_with_its_parent_and_the_next_command_tidies_up(sandbox, project):
    (project.path / "alive").touch()
    before = project.listing()
    parent = f"""
import subprocess
from gatepost.confinement import Confinement
from gatepost.sandbox import open_sandbox
argv = ["flock", "alive", "sh", "-c", "echo up; sleep 100"]
with open_sandbox({sandbox.name!r}).wrap(argv, {str(project.path)!r}, {project.confinement!r}) as launch:
    subprocess.run(launch.argv, env=launch.env)
"""
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGKILL)
    with open(project.path / "alive") as lock:
        for _ in range(600):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.05)
        else:
            pytest.fail("the command outlived its parent")
    project.run(sandbox, "true")
    assert project.listing() == before
