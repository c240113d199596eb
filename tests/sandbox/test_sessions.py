"""What lasts between the commands of a session: servers, other processes and `/tmp`."""

import argparse
import gc
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from support import BASE_PYTHON

from gatepost import Gate, policy
from gatepost.cli import serve as serve_command
from gatepost.confinement import Confinement
from gatepost.sandbox import Bubblewrap, end_session
from gatepost.sandbox.base import scratch_folder
from gatepost.sandbox.programs.files import is_locked
from gatepost.sandbox.programs.ports import listening_ports
from gatepost.sandbox.sessions import session_folder

IN_THE_BACKGROUND = "touch held; flock held sh -c '> on; sleep 300' & until test -e on; do sleep 0.01; done"
ONE_COMMAND = """
import subprocess, sys
from gatepost.confinement import Confinement
from gatepost.sandbox import Bubblewrap
path, session, line = sys.argv[1:]
with Bubblewrap().wrap(["sh", "-c", line], path, Confinement(path, (path,), session=session)) as launch:
    subprocess.run(launch.argv, env=launch.env)
"""


@pytest.fixture
def port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def fetch(port):
    return f"curl -sS --noproxy '*' http://localhost:{port}/page"


def serve(agent, port, session=None):
    agent.write({"page": "hello"})
    start = f"{BASE_PYTHON} -m http.server -b 127.0.0.1 {port} & echo $! > pid"
    assert "exit code" not in agent.run(f"{start}; until {fetch(port)} 2>/dev/null; do sleep 0.02; done", session)


def in_a_browser(port):
    with suppress(OSError), urllib.request.urlopen(f"http://localhost:{port}/page", timeout=20) as page:
        return page.read().decode()


def keeper_of(session):
    """The id of the process that holds the session's socket open."""
    address = os.stat(f"{session_folder(session)}/socket")
    for fd in Path("/proc").glob("[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(fd).endswith("/socket") and os.path.samestat(fd.stat(), address):
                return int(fd.parts[2])
    raise AssertionError("it has no keeper")


@pytest.mark.parametrize("stop", ["kill $(cat pid)", "pkill -f http.server"], ids=["by pid", "by name"])
def test_a_server_answers_later_commands_and_the_browser_until_one_stops_it(agent, port, stop, eventually):
    serve(agent, port)
    assert agent.run(fetch(port)) == in_a_browser(port) == "hello"
    assert agent.session.call("bash", {"command": stop}).text == ""
    eventually(lambda: in_a_browser(port) is None)
    serve(agent, port)
    assert in_a_browser(port) == "hello"


def test_a_command_reaches_only_its_own_sessions_processes(agent, port):
    other = agent.open()
    serve(agent, port, other)
    with subprocess.Popen(["sleep", "300"]) as own:
        listed = agent.run("ps -eo comm=").split()
        assert agent.run(f"! kill -0 {own.pid} 2>/dev/null; ! {fetch(port)} 2>/dev/null") == ""
        own.kill()
    assert (sorted(listed), in_a_browser(port)) == (["bash", "cat", "ps", "sh"], "hello")


def test_the_machines_services_need_a_rule(agent, server, port):
    refused = agent.run(fetch(server.server_port))
    assert f"port {server.server_port} runs outside" in refused
    assert ("`WebFetch(domain:localhost)`" in refused, server.asked) == (True, [])
    serve(agent, port)

    granted = agent.open(session_id=agent.session.id, allow=["WebFetch(domain:localhost)"])
    assert (agent.run(f"{fetch(server.server_port)}; {fetch(port)}", granted), server.asked) == ("hello", ["/page"])
    child = granted.child("helper", permission=policy(deny=["WebFetch(domain:127.0.0.1)"]))
    assert "exit code 7" in agent.run(fetch(server.server_port), child)
    assert "exit code 7" in agent.run(fetch(server.server_port))


def test_a_server_does_not_take_a_port_from_a_service_of_the_machine(agent, server):
    serve(agent, server.server_port)
    assert (agent.run(fetch(server.server_port)), in_a_browser(server.server_port)) == ("hello", "")
    assert server.asked == ["/page"]


def test_a_server_cannot_stand_in_for_the_web_inbox(agent, port):
    serve_command.configure(parser := argparse.ArgumentParser())
    inbox = parser.get_default("port")
    serve(agent, inbox)
    serve(agent, port)
    held = {f"socket:[{inode}]": number for number, inodes in listening_ports().items() for inode in inodes}
    forwarded = set()
    for fd in Path(f"/proc/{keeper_of(agent.session.id)}/fd").iterdir():
        with suppress(FileNotFoundError):
            forwarded.add(held.get(os.readlink(fd)))
    assert forwarded - {None} == {port}


def test_new_processes_find_the_session_by_its_id_alone(agent):
    def run(session, line):
        command = [sys.executable, "-c", ONE_COMMAND, str(agent.path), session, line]
        return subprocess.run(command, capture_output=True, text=True).stdout

    session = f"../a host's id {agent.session.id}"
    try:
        run(session, f"echo kept > /tmp/note; ({IN_THE_BACKGROUND}) > /dev/null 2>&1")
        assert run(session, "cat /tmp/note; pgrep -c sleep") == "kept\n1\n"
        assert agent.run("ls /tmp; pgrep -c sleep || :") == "0\n"
    finally:
        end_session(session)
    assert not is_locked(agent.path / "held")


def test_closing_ends_the_processes_and_leaves_nothing(agent, eventually):
    agent.run(IN_THE_BACKGROUND)
    folder = session_folder(agent.session.id)
    agent.session.child("helper").close()
    assert is_locked(agent.path / "held")
    agent.session.close()
    assert not is_locked(agent.path / "held")
    assert sorted(os.listdir(agent.path)) == ["held", "on"]
    eventually(lambda: not any(name.startswith(Path(folder).name) for name in os.listdir(Path(folder).parent)))


def test_a_session_that_nobody_can_reach_any_more_ends(agent):
    agent.run(IN_THE_BACKGROUND, Gate(agent.path, policy(), sandbox=agent.sandbox).sync_session())
    gc.collect()
    assert not is_locked(agent.path / "held")


def test_an_idle_session_ends_by_itself_and_can_begin_again(agent, eventually):
    agent.sandbox = Bubblewrap(idle_limit=0.3)
    session = agent.open()
    assert agent.run(f"{IN_THE_BACKGROUND}; sleep 0.6; pgrep -c flock; > /tmp/note", session) == "1\n"
    eventually(lambda: sorted(os.listdir(agent.path)) == ["held", "on"])
    assert not is_locked(agent.path / "held")
    assert agent.run("ls /tmp; echo again", session) == "again\n"


def test_no_process_outlasts_a_keeper_that_is_killed(agent, eventually):
    agent.run(IN_THE_BACKGROUND)
    os.kill(keeper_of(agent.session.id), signal.SIGKILL)
    eventually(lambda: not is_locked(agent.path / "held"))
    assert agent.run("echo again") == "again\n"
    assert sorted(os.listdir(agent.path)) == ["held", "on"]


def test_a_command_that_is_killed_takes_along_only_what_it_started(agent, port, eventually):
    serve(agent, port)
    path = str(agent.path)
    line = f'setsid sh -c "{IN_THE_BACKGROUND}"; echo up; sleep 300'
    with agent.sandbox.wrap(["sh", "-c", line], path, Confinement(path, (path,), session=agent.session.id)) as launch:
        process = subprocess.Popen(launch.argv, env=launch.env, stdout=subprocess.PIPE)
        assert process.stdout.readline() == b"up\n"
        process.kill()
        process.communicate()
    eventually(lambda: not is_locked(agent.path / "held"))
    assert in_a_browser(port) == "hello"


def test_a_command_cannot_tamper_with_its_session(agent):
    agent.write({".env": "KEY=secret"})
    opened = agent.open(session_id=agent.session.id, allow=["Read(./.env)"])
    agent.run("sleep 300 < .env & echo $! > pid; > /tmp/note", opened)
    script = f"""
    cat /proc/$(cat pid)/fd/0 "/proc/$(cat pid)/cwd/.env"
    cat "/proc/1/root$PWD/.env" "/run/gatepost/parts/read-only$PWD/.env"
    ls {scratch_folder()} /run/gatepost/parts; touch /run/gatepost/new && echo made
    kill -TERM 1; kill -INT 1; kill -KILL 1; sleep 0.1"""
    assert agent.run(f"set +e; exec 2>/dev/null; {script}") == ""
    assert agent.run("ls /tmp; pgrep -c sleep; ls /proc/self/fd").split() == ["note", "1", "0", "1", "2", "3"]


def test_a_job_in_the_background_stays_held_to_the_protected_paths(agent, eventually):
    agent.write({".envrc": "1", ".env": "KEY=old", ".cursor/hooks.json": "{}"})
    attempts = "cat .env; echo x > .envrc; mkdir -p .claude; tee .claude/settings.json .cursor/hooks.json < /dev/null"
    agent.run(f"(set +e; until test -e go; do sleep 0.02; done; {attempts}; > done) > said 2>/dev/null & echo $! > pid")
    # An editor replaces files, and `git clean` removes empty folders. Both take the mounts on them away.
    for name, text in {".envrc": "2", ".env": "KEY=new"}.items():
        agent.write({"saved": text})
        (agent.path / "saved").rename(agent.path / name)
    (agent.path / ".claude").rmdir()
    (agent.path / ".cursor/hooks.json").unlink()
    mounts = "cut -d ' ' -f 5 /proc/$(cat pid)/mountinfo | grep -cE '^/var/.*/(.env|.envrc|.claude|.cursor)$'"
    eventually(lambda: agent.run(mounts) == "4\n")
    (agent.path / "go").touch()
    eventually((agent.path / "done").exists)
    eventually(lambda: sorted(os.listdir(agent.path)) == [".cursor", ".env", ".envrc", "done", "go", "pid", "said"])
    assert not os.listdir(agent.path / ".cursor")
    assert ((agent.path / "said").read_text(), (agent.path / ".envrc").read_text()) == ("", "2")


@pytest.mark.parametrize("agent", ["bubblewrap", "srt"], indirect=True)
def test_a_private_tmp_lasts_for_the_session(agent):
    name = f"/tmp/note-{agent.session.id}"
    agent.run(f"echo kept > {name}")
    assert (agent.run(f"cat {name}"), os.path.exists(name)) == ("kept\n", False)
