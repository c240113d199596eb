"""`gatepost run` and the terminal approver, on a real pseudo-terminal."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import BASE_PYTHON, require

RUN = [sys.executable, "-m", "gatepost", "run"]
PROMPT = "a note may follow: "
# Opening a terminal by name makes it the controlling one of a new session.
ON_TERMINAL = "import os, sys; os.login_tty(os.open(sys.argv[1], os.O_RDWR)); os.execv(sys.argv[2], sys.argv[2:])"


class Terminal:
    def __init__(self, cwd, argv, typed_ahead):
        self.keys, self.inner = os.openpty()
        self.screen = ""
        self.type(typed_ahead)
        argv = [sys.executable, "-c", ON_TERMINAL, os.ttyname(self.inner), *argv]
        self.process = subprocess.Popen(argv, cwd=cwd, env=os.environ | {"TERM": "dumb"})

    def type(self, keys):
        os.write(self.keys, keys.encode())

    def expect(self, text, times=1):
        deadline = time.monotonic() + 60
        while self.screen.count(text) < times:
            assert time.monotonic() < deadline, self.screen
            if select.select([self.keys], [], [], 0.05)[0]:
                self.screen += os.read(self.keys, 65536).decode(errors="replace")

    def answer(self, keys, prompt=1):
        self.expect(PROMPT, prompt)
        self.type(keys)

    def status(self):
        return self.process.wait(60)


@pytest.fixture
def terminal(workspace):
    opened = []

    def start(*argv, typed_ahead=""):
        opened.append(Terminal(workspace, argv, typed_ahead))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.keys)
        os.close(each.inner)


@pytest.fixture
def events(top):
    def events():
        lines = (top / "state/audit.jsonl").read_text().splitlines()
        return [(event["decision"], event["by"], event["outcome"]) for event in map(json.loads, lines)]

    return events


@pytest.fixture
def run(workspace, top):
    """With no terminal at all."""

    def run(policy, *words, **options):
        (top / "policy.toml").write_text(policy)
        argv = [*RUN, "--policy", top / "policy.toml", *words]
        return subprocess.run(argv, cwd=workspace, capture_output=True, text=True, start_new_session=True, **options)

    return run


@pytest.mark.parametrize(
    ("keys", "status", "by", "outcome"),
    [
        ("y\n", 0, "user", "allowed"),
        ("no, use make\n", 126, "user", "denied"),
        ("\n", 126, "user", "denied"),
        ("\x04", 126, "user", "denied"),
        ("\x03", 130, "auto", "cancelled"),
    ],
)
def test_it_asks_runs_on_yes_and_leaves_one_event(terminal, workspace, events, keys, status, by, outcome):
    screen = terminal(*RUN, "touch x")
    screen.answer(keys)
    assert screen.status() == status
    assert "touch x" in screen.screen
    assert ((workspace / "x").exists(), events()) == (status == 0, [("ask", by, outcome)])


def test_keys_typed_before_the_prompt_are_no_answer(terminal, workspace):
    screen = terminal(*RUN, "touch x", typed_ahead="y\ny")
    screen.answer("\n")
    assert (screen.status(), (workspace / "x").exists()) == (126, False)


@pytest.mark.parametrize("sentence", ["a better way is make", "always use make"])
def test_a_sentence_that_starts_like_a_scope_is_no_grant(terminal, workspace, sentence):
    screen = terminal(*RUN, "touch x")
    screen.answer(f"{sentence}\n")
    screen.expect("to refuse, start with `n`")
    assert not (workspace / "x").exists()
    screen.answer("a, that is fine\n", 2)
    assert screen.status() == 0


def test_a_run_that_is_stopped_at_the_prompt_is_audited(terminal, events):
    screen = terminal(*RUN, "touch x")
    screen.expect(PROMPT)
    screen.process.terminate()
    screen.status()
    assert events() == [("ask", "auto", "cancelled")]


def test_an_unclear_answer_is_asked_again(terminal):
    screen = terminal(*RUN, "touch x")
    screen.answer("yellow\n")
    screen.answer("s\n", prompt=2)
    screen.answer("YES\n", prompt=3)
    assert screen.status() == 0


def test_control_and_bidirectional_characters_are_shown_as_escapes(terminal):
    screen = terminal(*RUN, "touch 'a\x1b[2K\rb\u202ec\x9b[bold]'")
    screen.expect(PROMPT)
    assert "a\\x1b[2K\\rb\\u202ec\\x9b[bold]" in screen.screen
    assert not set(screen.screen.replace("\r\n", "")) & set("\x1b\r\u202e\x9b")


EDITS = """
from gatepost import Gate, terminal_approver, tool
@tool(kind="write", writes="path")
def save(path: str, content: str, owner: str): return "saved"
with Gate(tools=[save]).sync_session(on_approval=terminal_approver) as session:
    for _ in range(2):
        print(session.child("a\\x1b").call("save", {"path": "n\\n+x", "content": "b\\u202e\\n", "owner": "root"}).text)
print("end")
"""


def test_an_edit_shows_its_diff_and_other_fields_and_can_be_approved_for_the_session(terminal):
    screen = terminal(sys.executable, "-c", EDITS)
    screen.answer("s, go on\n")
    screen.expect("end")
    for text in ("main/a\\x1b asks", "+++ b/n\\n+x", "+b\\u202e", "owner: root", "Note from the approver: go on"):
        assert text in screen.screen
    assert (screen.screen.count(PROMPT), screen.screen.count("saved")) == (1, 2)


@pytest.mark.parametrize(
    ("policy", "command", "status", "said"),
    [
        ('default = "allow"', "exit 7", 7, ""),
        ('default = "allow"', "kill -TERM $$", 143, ""),
        ('deny = ["Bash(touch *)"]', "touch x", 126, "denied by rule `Bash(touch *)`"),
        ("", "touch x", 126, "nobody to ask"),
        ("alow = []", "touch x", 2, "did you mean `allow`"),
    ],
)
def test_exit_codes(run, workspace, policy, command, status, said):
    ended = run(policy, command, input="y\n")
    assert (ended.returncode, (workspace / "x").exists()) == (status, False)
    assert said in ended.stderr
    assert "Traceback" not in ended.stderr


def test_the_command_has_the_callers_streams(run):
    ended = run('default = "allow"', "tr a b; echo c >&2", input="aa")
    assert (ended.stdout, ended.stderr) == ("bb", "c\n")


def test_it_does_not_run_what_it_cannot_audit(run, workspace):
    ended = run('default = "allow"', "--audit", "src", "touch x")
    assert (ended.returncode, (workspace / "x").exists()) == (126, False)


@pytest.fixture(params=[("bwrap", "--sandbox"), ("srt", "--sandbox-with=srt")], ids=["bubblewrap", "srt"])
def sandbox(request):
    program, option = request.param
    require(shutil.which(program), program)
    return option


def test_a_sandboxed_command_needs_no_prompt_and_is_confined(run, sandbox):
    policy = 'allow = ["Bash(@sandboxed)"]\ndeny = ["Read(vault.ini)"]'
    command = f"""{BASE_PYTHON} -c 'open("VAULT.INI".lower())'"""
    assert run(policy, command).returncode == 126
    ended = run(policy, sandbox, command)
    assert ended.returncode == 1
    assert "PermissionError" in ended.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_sandboxed_command_that_is_stopped_does_not_pass_for_a_success(terminal, workspace, top, sandbox, number):
    (top / "policy.toml").write_text('default = "allow"')
    screen = terminal(*RUN, "--policy", str(top / "policy.toml"), sandbox, "echo started; sleep 60")
    screen.expect("started")
    screen.process.send_signal(number)
    assert screen.status() == 128 + number
    assert not (workspace / ".mcp.json").exists(), "the stand-ins are cleared away"


def test_a_sandboxed_command_has_a_terminal_and_is_told_why_it_failed(terminal, workspace, top):
    require(shutil.which("bwrap"), "bubblewrap")
    (top / "policy.toml").write_text('default = "allow"')
    (workspace / "ask.sh").write_text('test -t 0 -a -t 1 -a -t 2 && echo "which file?"; read name; cat "$name"')
    screen = terminal(*RUN, "--policy", str(top / "policy.toml"), "--sandbox", "sh ask.sh")
    screen.expect("which file?")
    screen.type(".env\r")
    screen.expect("Read(./.env)")
    assert screen.status() == 1


def test_a_sandboxed_command_under_nohup_outlives_a_hangup(terminal, workspace, top):
    require(shutil.which("bwrap"), "bubblewrap")
    (top / "policy.toml").write_text('default = "allow"')
    ignoring = ["/bin/sh", "-c", 'trap "" HUP; exec "$@"', "nohup"]
    line = "echo started; until test -e go; do sleep 0.05; done"
    screen = terminal(*ignoring, *RUN, "--policy", str(top / "policy.toml"), "--sandbox", line)
    screen.expect("started")
    screen.process.send_signal(signal.SIGHUP)
    (workspace / "go").touch()
    assert screen.status() == 0
