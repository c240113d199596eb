"""The resident process: it answers as the hook does by itself, whatever happens to it."""

import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hosts.test_hook import Host, assert_blocked, read
from hosts.test_wrapper import WHERE, Installed
from support import BASE_PYTHON, git, require, with_own_tmp

import gatepost
from gatepost import Gate, policy
from gatepost.cli import main
from gatepost.engine.grants import Grant
from gatepost.hosts.hooks.installation import OR_BLOCK, launcher
from gatepost.paths.small_files import COARSEST_CLOCK
from gatepost.sandbox import end_session
from gatepost.stores import open_store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a resident")
PACKAGE = Path(gatepost.__file__).parent


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Resident:
    """The resident of this test's scratch home, with its workers."""

    def __init__(self, home):
        self._mark = f"HOME={home}\0".encode()

    def processes(self):
        found = {}
        for process in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                words = Path(f"/proc/{process}/cmdline").read_bytes()
                if b"gatepost.resident" in words and self._mark in Path(f"/proc/{process}/environ").read_bytes():
                    found[int(process)] = os.fsdecode(words).split("\0")[4]
        return found

    def workers(self):
        with suppress(ProcessLookupError):
            return [process for process in self.processes() if os.getsid(process) != process]
        return []

    def send(self, number, processes=None):
        for process in processes or self.processes():
            with suppress(ProcessLookupError):
                os.kill(process, number)


@contextmanager
def relying_on_resident(home):
    """Check that one worker answers a real host's hooks, and that another confines its commands and keeps the tree."""
    resident, watches, has_ended = Resident(home), {}, threading.Event()

    def look():
        while not has_ended.wait(0.05):
            for worker in resident.workers():
                with suppress(OSError):
                    files = [os.readlink(path) for path in Path(f"/proc/{worker}/fd").iterdir()]
                    watches[worker] = watches.get(worker) or "anon_inode:inotify" in files

    (looker := threading.Thread(target=look)).start()
    try:
        yield
    finally:
        has_ended.set()
        looker.join()
    assert sorted(watches.values()) == [False, True]


@pytest.fixture
def resident(top, monkeypatch):
    monkeypatch.delenv("GATEPOST_RESIDENT")
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    yield (resident := Resident(top / "home"))
    while processes := resident.processes():
        resident.send(signal.SIGKILL)
        for address in set(processes.values()):
            Path(address).unlink(missing_ok=True)


class ClientsHost(Host):
    launcher = launcher()

    def command(self, *words):
        return [sys.executable, "-X", "importtime", *self.launcher[1:], "hook", *(words or ["claude-code"])]

    def start(self, call, *words, **fields):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*self.launcher, "hook", "claude-code", *words], cwd=self.workspace, **pipes)
        with process.stdin:
            process.stdin.write(self.event("claude-code", call, **fields))
        process.stdin = None
        return process

    def run(self, data, *words, around=(), **environment):
        options = {"input": data, "cwd": self.workspace, "env": os.environ | environment, "capture_output": True}
        return subprocess.run([*around, *self.command(*words)], **options)

    def call(self, line, *words, **options):
        """The decision, and whether the client judged by itself."""
        done = self.run(self.event("claude-code", line), *words, **options)
        assert done.returncode == 0, done.stderr[-2000:]
        return read(done.stdout)[0], b"msgspec" in done.stderr

    def warm(self):
        until(lambda: self.call("ls") == ("allow", False))
        self.log.unlink()


@pytest.fixture
def host(top, workspace, resident):
    return ClientsHost(top, workspace)


def test_the_first_call_starts_it_and_later_ones_load_next_to_nothing(host, resident):
    assert host.call("cat hr/pay.csv", GATEPOST_RESIDENT="off") == ("deny", True)
    assert not resident.processes()
    assert host.call("cat hr/pay.csv") == ("deny", True)
    host.warm()
    done = host.run(host.event("claude-code", "cat hr/pay.csv"))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert read(done.stdout) == host.ask("cat hr/pay.csv")
    assert "gatepost.resident.client" in loaded
    assert not loaded & {"typing", "re", "enum", "collections", "site"}
    assert_blocked(host.run(b"{"), "not a JSON object")
    assert_blocked(host.run(b"{}", "nohost"), "invalid choice: 'nohost' (choose from")
    assert_blocked(host.run(b"{}", "claude-code", "--nope"), "unrecognized arguments")


def test_a_changed_policy_or_a_new_secret_counts_on_the_next_call(host):
    (host.workspace / "pkg").mkdir()
    (host.workspace / "pkg/a.py").touch()
    host.warm()
    for effect in ("deny", "ask", "allow", "deny"):
        host.policy.write_text(f'{effect:5} = ["Bash(make)", "Bash(@known)"]')
        assert host.call("make") == (effect, False)
    host.policy.write_text('allow = ["Bash(@known)"]')
    assert host.call("grep -r KEY pkg") == ("allow", False)
    (host.workspace / "pkg/.env").write_text("KEY=1")
    assert host.call("grep -r KEY pkg") == ("ask", False)
    (host.workspace / ".gatepost/policy.toml").write_text('deny = ["Bash(ls)"]')
    assert host.call("ls") == ("deny", False)


def changes_in_turn(host, call, *steps, **environment):
    """Each step is a change and the decision after it. Before a change, the resident has had cause to remember."""
    host.warm()
    for number, (change, decision) in enumerate(steps):
        if number:
            time.sleep(COARSEST_CLOCK + 0.1)
            host.call(call, **environment)
        change()
        assert host.call(call, **environment) == (decision, False), number
        assert host.call(call, **environment, GATEPOST_RESIDENT="off") == (decision, True), number


def test_a_managed_policy_counts_at_once(host, top):
    managed = top / "managed.toml"
    steps = (managed.touch, "allow"), (lambda: managed.write_text('deny = ["Bash(ls)"]'), "deny")
    changes_in_turn(host, "ls", *steps, GATEPOST_MANAGED_POLICY=str(managed))


def test_a_policy_that_becomes_a_link_to_nowhere_counts_at_once(host):
    file = host.workspace / ".gatepost/policy.toml"
    steps = (file.unlink, "allow"), (lambda: file.symlink_to("gone"), "deny"), (file.unlink, "allow")
    changes_in_turn(host, "ls", *steps)


def trust(folder, *words):
    assert main(["trust", "--yes", "--workspace", str(folder), *words]) == 0


def test_trust_counts_at_once(host):
    (host.workspace / ".gatepost/policy.toml").write_text('allow = ["Bash(make)"]')
    steps = (lambda: trust(host.workspace), "allow"), (lambda: trust(host.workspace, "--revoke"), None)
    changes_in_turn(host, "make", *steps)


def test_a_grant_counts_at_once(host, capsys):
    def revoke():
        main(["grants", "list", "--json"])
        assert main(["grants", "revoke", json.loads(capsys.readouterr().out)["id"]]) == 0

    host.policy.write_text('default = "ask"\nallow = ["Bash(ls)"]')
    grant = Grant(scope="always", rules=("Bash(make)",))
    changes_in_turn(host, "make", (lambda: open_store().add_grant(grant), "allow"), (revoke, "ask"))


def test_a_folder_that_is_given_to_another_repository_loses_the_first_ones_policy(host, top):
    for name in ("first", "second"):
        git(top, "init", "-q", name)
        git(top / name, "commit", "--allow-empty", "-qm", "start")
    (top / "first/.gatepost").mkdir()
    (top / "first/.gatepost/policy.toml").write_text('allow = ["Bash(make)"]')
    trust(top / "first")
    git(top / "first", "worktree", "add", "--detach", top / "tree")
    host.workspace = top / "tree"

    def give_away():
        git(top / "first", "worktree", "remove", top / "tree")
        git(top / "second", "worktree", "add", "--detach", top / "tree")

    changes_in_turn(host, "make", (lambda: None, "allow"), (give_away, None))


def test_a_new_folder_of_git_hooks_counts_at_once(host):
    def name_it():
        (host.workspace / ".git/config").write_text("[core]\nhooksPath = tools")

    changes_in_turn(host, "touch tools/check", (lambda: None, "allow"), (name_it, "ask"))


def test_a_hosts_new_hook_and_a_new_link_to_it_count_at_once(host, top):
    def name_it():
        (top / "home/.claude").mkdir()
        (top / "home/.claude/settings.json").write_text('{"statusLine": {"command": "sh web/release.sh"}}')

    def move(old, new):
        (host.workspace / old).rename(host.workspace / new)
        (host.workspace / old).symlink_to(new)

    steps = (lambda: None, "allow"), (name_it, "ask"), (lambda: move("web", "tools"), "ask")
    changes_in_turn(host, "touch web/release.sh", *steps[:2])
    changes_in_turn(host, "touch tools/release.sh", steps[0], steps[2])


def test_a_worker_gathers_no_open_files_or_threads(host, resident):
    def held():
        (worker,) = resident.workers()
        return [len(os.listdir(f"/proc/{worker}/{part}")) for part in ("fd", "task")]

    host.warm()
    before = held()
    for line in ("ls", "git push", "cat hr/pay.csv", "grep -r x src") * 5:
        assert host.call(line)[1] is False
    until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_each_call_is_judged_in_its_own_environment(host, top):
    (managed := top / "managed.toml").write_text('deny = ["Bash(ls)"]')
    host.warm()
    for _ in range(2):
        assert host.call("ls", GATEPOST_MANAGED_POLICY=str(managed)) == ("deny", False)
        assert host.call("ls") == ("allow", False)


def test_what_it_loads_beforehand_reads_no_variable():
    """That would be the resident's, and not the client's."""
    code = """if True:
        import os, sys
        def read(self, name, read=type(os.environ).__getitem__):
            frame = sys._getframe(1)
            while "frozen" in frame.f_code.co_filename:
                frame = frame.f_back
            assert "gatepost" not in frame.f_globals["__name__"], (frame, name)
            return read(self, name)
        type(os.environ).__getitem__ = read
        from gatepost.resident.server import preload
        preload()
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_one_module_asks_for_the_hooks_parent():
    users = [path.name for path in (PACKAGE / "hosts").rglob("*.py") if "getppid" in path.read_text()]
    assert users == ["attempts.py"]


def test_it_sees_the_gemini_that_started_the_client(host, top):
    (top / "gemini").write_text("import subprocess, sys; subprocess.run(sys.argv[2:])")
    host.warm()
    for option, decision in (("-p", "deny"), ("-i", "ask")):
        done = host.run(host.event("gemini", "git push"), "gemini", around=[sys.executable, top / "gemini", option])
        assert (read(done.stdout)[0], b"msgspec" in done.stderr) == (decision, False)


def test_a_client_with_other_privileges_is_not_served(host, resident, top):
    require(shutil.which("setpriv"), "setpriv")
    host.warm()
    (address,) = set(resident.processes().values())
    assert not os.stat(os.path.dirname(address)).st_mode & 0o077
    assert host.call("ls", around=["setpriv", "--no-new-privs"]) == ("allow", True)
    (other,) = set(resident.processes().values()) - {address}
    os.symlink(address, top / "link")
    shutil.move(top / "link", f"{other}-link")
    os.replace(f"{other}-link", other)
    assert host.call("ls", around=["setpriv", "--no-new-privs"]) == ("allow", True)
    until(lambda: set(resident.processes().values()) == {address})  # The other has lost its socket.
    os.unlink(other)


def test_a_hung_resident_is_done_without_and_replaced(host, resident):
    host.warm()
    hung = resident.processes()
    resident.send(signal.SIGSTOP)
    os.utime(next(iter(hung.values())), (0, 0))
    assert host.call("cat hr/pay.csv") == ("deny", True)
    resident.send(signal.SIGCONT, hung)
    until(lambda: hung.keys().isdisjoint(resident.processes()))
    assert len(host.events()) == 1
    host.warm()


def waiting(capsys):
    capsys.readouterr()
    main(["approvals", "list", "--json"])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_wait_for_the_inbox_holds_up_nobody_and_ends_with_its_client(host, capsys):
    host.warm()
    client = host.start("git push", "--inbox")
    until(lambda: waiting(capsys))
    assert host.call("ls") == ("allow", False)
    client.terminate()
    assert (client.communicate()[0], client.returncode) == (b"", 2)
    until(lambda: not waiting(capsys) and len(host.events()) == 2)
    assert host.events()[1]["outcome"] == "cancelled"


def test_a_worker_that_hangs_in_a_call_blocks_it_at_the_deadline(host, resident):
    import fcntl

    host.warm()
    with open(host.log, "w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        client = host.start("ls", "--deadline=3")
        time.sleep(1)
        resident.send(signal.SIGSTOP)
        output, errors = client.communicate()
    assert (client.returncode, output, b"deadline of 3 seconds" in errors) == (2, b"", True)


def test_a_second_try_audits_the_call_only_if_the_first_did_not(host, monkeypatch):
    from gatepost.cli import hook, parse
    from gatepost.hosts.hooks.attempts import Attempt

    monkeypatch.chdir(host.workspace)
    monkeypatch.setattr(signal, "setitimer", lambda *_: None)  # The timer and its handler are pytest's.
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def events_after(call_id, started):
        attempt = Attempt(host.event("gemini", "ls"), call_id, started, may_be_recorded=True)
        assert read(hook.answer(parse(["hook", "gemini"]), attempt)[1])[0] in ("allow", "deny")
        return len(host.events())

    started = time.time()
    assert [events_after(call_id, started) for call_id in "aaba"] == [1, 1, 2, 2]
    assert events_after("a", time.time()) == 3  # A host may use an id again.
    host.policy.write_text('deny = ["Bash(ls)"]')
    assert events_after("b", started) == 4


def test_64_hooks_at_once_while_it_is_killed_again_and_again(host, resident, capsys):
    kinds = ["touch a{}", "cat hr/pay{}.csv", "git push origin b{}", "cat README.md | head -{}"]
    lines = [kinds[number % 4].format(number) for number in range(64)]
    host.warm()
    chance, kills = random.Random(1), 0

    def decide(line):
        output, errors = host.start(line, "--deadline", "250").communicate()
        assert not errors
        return read(output)[0]

    with ThreadPoolExecutor(len(lines)) as pool:
        calls = [pool.submit(decide, line) for line in lines]
        while not all(call.done() for call in calls):
            # First it dies just after it has recorded a call, and then at any time.
            if host.log.exists() and resident.processes():
                resident.send(signal.SIGKILL)
                kills += 1
                pool.submit(host.run, host.event("claude-code", ("Read", {"file_path": "README.md"})))
                time.sleep(chance.uniform(0, 1))
            time.sleep(0.001)
    checked = []
    for line in lines:
        main(["check", "--host", "claude-code", "--workspace", str(host.workspace), "--json", line])
        checked.append(json.loads(capsys.readouterr().out)["decision"])
    assert [call.result() for call in calls] == checked
    assert Counter(event["input"]["command"] for event in host.events() if event["tool"] == "Bash") == Counter(lines)
    assert kills > 1
    assert main(["audit", "verify"]) == 0


@pytest.fixture
def copy(host, top):
    """Another installation of gatepost, which `host` then runs."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", top / "venv"], check=True)
    (libraries,) = top.glob("venv/lib/*/site-packages")
    copy = shutil.copytree(PACKAGE, libraries / "gatepost")
    (libraries / "others.pth").write_text("\n".join(path for path in sys.path if path.endswith("site-packages")))
    start = [top / "venv/bin/python", "-X", "importtime", "-IS", copy / "client.py"]
    host.command = lambda: [*start, "hook", "claude-code"]
    return copy


@pytest.mark.parametrize("gone", ["../../../..", ".", "../others.pth", "resident/connection.py"])
def test_an_installation_that_has_lost_a_part_blocks_though_its_resident_runs(host, copy, top, gone):
    host.warm()
    (copy / gone).resolve().rename(top / "elsewhere")
    line = shlex.join(map(str, host.command())) + OR_BLOCK
    done = subprocess.run(line, shell=True, input=host.event("claude-code", "ls"), capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")


def test_it_gives_way_to_a_new_version_and_ends_when_idle(host, resident, copy):
    host.warm()
    old, server = resident.processes(), copy / "resident/server.py"
    server.write_text(server.read_text().replace("IDLE_LIMIT = 900.0", "IDLE_LIMIT = 0.5"))
    assert host.call("ls") == ("allow", True)
    until(lambda: not resident.processes())
    with ThreadPoolExecutor() as pool:
        pool.submit(host.call, "ls")
        assert until(resident.processes).keys().isdisjoint(old)
    until(lambda: not resident.processes())
    assert not os.path.exists(next(iter(old.values())))


def test_an_agent_may_not_send_the_client_an_event(workspace):
    line = f"echo {{}} | {shlex.join(launcher())} hook claude-code"
    assert Gate(workspace, policy(default="allow")).check("bash", {"command": line}).decision == "deny"


@pytest.fixture
def installed(top, workspace, resident, monkeypatch):
    require(shutil.which("bwrap"), "bubblewrap")
    monkeypatch.chdir(workspace)
    installed = Installed("claude-code", top, workspace)
    until(lambda: installed.hook("true") and resident.workers())
    yield installed
    end_session(f"claude-code {top}")


def try_to_reach_it(folder, roots):
    os.environ["GATEPOST_HOME"] = f"{folder}/state"
    (workspace := Path(folder, "project")).mkdir()
    os.chdir(workspace)
    Path(folder, "home").symlink_to(os.environ["HOME"])
    installed, resident = Installed("claude-code", Path(folder), workspace), Resident(os.environ["HOME"])
    installed.policy.write_text(f'roots = {roots}\nallow = ["Bash(@sandboxed)"]')
    until(lambda: installed.hook("true") and resident.workers())
    (process, address), *_ = resident.processes().items()
    connect = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex({address!r}) == 0)"
    script = f"{BASE_PYTHON} -c {shlex.quote(connect)}; grep -qs resident /proc/{process}/cmdline; echo $?"
    (workspace / "job.sh").write_text(script)
    assert (said := installed.shell("sh job.sh").stdout) == "True\n0\n", said
    installed.hook("sh job.sh")
    assert (said := installed.prefixed("sh job.sh").stdout) == "False\n2\n", said
    end_session(f"claude-code {folder}")


@pytest.mark.usefixtures("resident")
@pytest.mark.parametrize("roots", ["[]", '["/tmp"]'])
def test_a_confined_command_cannot_reach_it(roots):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        with_own_tmp(try_to_reach_it, folder, roots)


def test_a_line_runs_in_a_folder_that_has_been_removed_as_it_does_without_it(installed):
    installed.hook(line := "git push 2>/dev/null; echo ran")
    text = shlex.join([installed.wrapper, f"eval {shlex.quote(line)} && pwd -P >| /dev/null"])
    assert installed.shell(f"mkdir gone && cd gone && rmdir ../gone && {text}").stdout == "ran\n"


def test_one_worker_confines_a_sessions_commands_and_gives_each_its_own_variables(installed, resident):
    (installed.workspace / "job.sh").write_text('echo "${CODEX_TOOL_CALL_ID-none}"')
    for call in ("a", "b", "none"):
        installed.hook("sh job.sh")
        installed.environment |= {"CODEX_TOOL_CALL_ID": call} if call != "none" else {}
        assert installed.prefixed("sh job.sh").stdout == f"{call}\n"
        installed.environment.pop("CODEX_TOOL_CALL_ID", None)
    assert len(resident.workers()) == 2


def test_a_confined_command_sees_no_new_secret(installed, workspace):
    (workspace / "job.sh").write_text(f"{WHERE}; cat src/.env; exit 7")
    for _ in range(3):
        installed.hook("sh job.sh")
        assert "No such file" in installed.prefixed("sh job.sh").stdout
    (workspace / "src/.env").write_text("KEY=hunter2")
    installed.hook("sh job.sh")
    done = installed.prefixed("sh job.sh")
    assert (done.returncode, done.stdout) == (7, "confined\ncat: src/.env: Permission denied\n")
    assert "gatepost outside" in done.stderr
    installed.hook(line := f"git push; {WHERE}")
    assert installed.prefixed(line).stdout.endswith("outside\n")


@pytest.mark.parametrize("killed", ["client", "resident"])
def test_a_confined_command_ends_with_its_client_and_outlives_the_resident(installed, resident, workspace, killed):
    (workspace / "job.sh").write_text("echo started; read line; cat .env 2>&1; exit 7")
    installed.hook("sh job.sh")
    text = f"eval 'sh job.sh' && pwd -P >| {installed.top}/cwd"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([installed.wrapper, text], env=installed.environment, **pipes) as client:
        assert client.stdout.readline() == b"started\n"
        assert "msgspec" not in Path(f"/proc/{client.pid}/maps").read_text()
        if killed == "resident":
            resident.send(signal.SIGKILL)
            assert (client.communicate(b"\n")[0], client.returncode) == (b"cat: .env: Permission denied\n", 7)
        else:
            client.kill()
            until(lambda: not is_read(client.stdin))


def is_read(pipe):
    try:
        return os.write(pipe.fileno(), b" ")
    except BrokenPipeError:
        return False
