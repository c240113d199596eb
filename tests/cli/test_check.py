"""`gatepost check`, as a process."""

import json
import subprocess
import sys

import pytest

POLICY = 'allow = ["Bash(git status)"]\ndeny = ["Bash(rm -rf*)"]\n'
LS = '{"tool": "bash", "input": {"command": "git status"}}'


@pytest.fixture
def check(top, workspace):
    (top / "p.toml").write_text(POLICY)

    def run(*words, stdin=b"", cwd=workspace, policy=("--policy", str(top / "p.toml"))):
        argv = [sys.executable, "-m", "gatepost", "check", *policy, *words]
        done = subprocess.run(argv, input=stdin, capture_output=True, cwd=cwd)
        assert b"Traceback" not in done.stderr
        assert b"internal error" not in done.stderr
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


@pytest.mark.parametrize(("command", "status"), [("git status", 0), ("rm -fr x", 1), ("make", 3)])
def test_the_exit_status_is_the_decision(check, command, status):
    assert check(command)[0] == status


def test_the_deciding_part_is_marked_and_each_action_listed(check, top):
    lines = [line.rstrip() for line in check("git status && rm -fr build")[1].splitlines()]
    assert lines[:2] == ["  git status && rm -fr build", "                ^^^^^^^^^^^^"]
    rows = [line.split()[:2] for line in lines if line.startswith(("  allow", "  ask", "  deny"))]
    assert rows == [["allow", "run"], ["deny", "run"], ["ask", "delete"]]
    assert lines[-1] == "deny: run `rm -fr build`: denied by rule `Bash(rm -rf*)`"


@pytest.mark.parametrize(
    "command",
    [
        "make 'a b' > ../out.txt",
        "FOO=1 make \\*",
        "cat .env",
        "python x.py .env",
        "make $x",
        "sed -i s/a/b/ notes.txt",
        "cd src",
        "echo x | make",
        "python - <<E\nprint()\nE",
        "make '*.py'",
        "make '\x1b[2J \u202e'",
    ],
)
def test_an_ask_shows_rules_that_do_allow_it(check, top, command):
    (advice,) = [line for line in check(command)[1].splitlines() if line.startswith("to allow it: ")]
    (top / "p.toml").write_text(advice.removeprefix("to allow it: "))
    assert check(command)[0] == 0


@pytest.mark.parametrize("command", ["make; rm $flags x", "make; git push", "; ".join(f"make {n}" for n in range(9))])
def test_rules_that_would_leave_an_ask_are_not_said_to_allow_it(check, top, command):
    (top / "p.toml").write_text(POLICY + 'ask = ["Bash(git push *)"]')
    output = check(command)[1]
    assert "Bash(make" in output
    assert "to allow it" not in output
    assert ("give it an `except`" in output) == ("git push" in command)


@pytest.mark.parametrize(("command", "warned"), [("python - <<E\nprint()\nE", True), ("python x.py", False)])
def test_advice_that_reaches_far_beyond_the_call_says_so(check, command, warned):
    assert ("allows far more than this call" in check(command)[1]) is warned


@pytest.mark.parametrize("command", ["make", "cat .env"])
def test_under_a_sealed_policy_the_advice_says_where_a_rule_would_count(check, top, monkeypatch, command):
    (top / "managed.toml").write_text("sealed = true")
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(top / "managed.toml"))
    output = check(command)[1]
    assert "to allow it, in the managed policy, since that is sealed: allow = [" in output
    assert "to allow it: " not in output


def test_a_model_s_text_stays_text(check):
    output = check("make '\x1b[2J \u202e [red]x[/red] \r'")[1]
    assert "\\x1b[2J \\u202e [red]x[/red] \\r" in output
    assert not set(output) & set("\x1b\u202e\r")


def test_a_terminal_that_lacks_a_character_gets_an_escape(check, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "make caf\\xe9" in check("make caf\u00e9")[1]


def test_any_call_as_json(check):
    status, output, _ = check(
        "--tool", "write_file", "--input", '{"path": "a", "content": ""}', "--json", "--mode", "plan"
    )
    reason = "plan mode denies a write inside the roots"
    finding = {"action": "write", "subject": "a", "decision": "deny", "rule": None, "source": "mode", "reason": reason}
    assert (status, json.loads(output)) == (
        1,
        {"decision": "deny", "reason": f"write `a`: {reason}", "findings": [finding]},
    )


def test_a_malformed_line_gets_a_deny_in_its_place(check):
    bad = [b"{", b"[]", b'{"tool": "bash"}', b"\xff", b"[" * 100_000, b'{"tool": "a", "tool": "b", "input": {}}']
    lines = [b"\xef\xbb\xbf" + LS.encode(), *bad, b"  ", b'{"tool": 1, "input": 1}', LS.encode()]
    status, output, errors = check("--batch", "-", "--json", stdin=b"\r\n".join(lines))
    verdicts = [json.loads(line) for line in output.splitlines()]
    assert (status, [verdict["decision"] for verdict in verdicts]) == (0, ["allow", *["deny"] * 7, "allow"])
    assert verdicts[1]["reason"].startswith("line 2 is malformed")
    assert "malformed lines, each denied: 6" in errors


def test_a_line_past_the_limit_is_denied_and_the_next_is_judged(check):
    output = check("--batch", "-", stdin=b"x" * 32_000_001 + b"\n" + LS.encode())[1]
    said = "line 1 is malformed: it is past the limit of 32,000,000 bytes"
    assert [line.strip() for line in output.splitlines()] == ["deny   line 1", said, "allow  git status"]


def test_it_warns_where_the_verdict_is_not_what_an_agent_would_meet(check, top):
    call = ("--tool", "Bash", "--input", '{"command": "git status"}')
    assert "add `--host claude-code`" in check(*call)[2]
    assert check(*call, "--host", "claude-code")[::2] == (0, "")
    assert "no project's policy applies" in check("--workspace", "typo", "ls", policy=())[2]
    (top / "p.toml").write_text("dry_run = true")
    assert "only logged" in check("ls")[2]


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ((), "required"),
        (("git", "status"), "put the whole shell line in quotes"),
        (("--mode", "paln", "ls"), "did you mean `plan`"),
        (("--tool", "x", "--input", "{"), "--input: it is not JSON"),
        (("--input", "{}", "ls"), "goes with `--tool`"),
        (("--batch", "none.jsonl"), "none.jsonl: no such file"),
        (("--policy", "none.toml", "ls"), "no such policy file"),
        (("--policy", "README.md", "--workspace", "notes.txt", "ls"), "is a file"),
    ],
)
def test_a_mistake_exits_2(check, words, says):
    status, output, errors = check(*words)
    assert (status, output) == (2, "")
    assert says in errors


def test_without_policy_the_layers_and_the_workspace_are_found(check, workspace):
    (workspace / ".gatepost/policy.toml").write_text('allow = ["bash"]\ndeny = ["Read(src/app.py)"]')
    status, _, errors = check("cat app.py", cwd=workspace / "src", policy=())
    assert status == 1
    assert "the allow rule `bash` is ignored" in errors


def test_sandboxed_judges_as_if_there_were_a_sandbox(check, top):
    (top / "p.toml").write_text('allow = ["Bash(@sandboxed)"]')
    commands = ["python x.py > out.txt; $x", "rm notes.txt", "git reset --hard", "cat ../outside/data.txt", "cat .env"]
    assert [check("--sandboxed", command)[0] for command in commands] == [0, 3, 3, 3, 3]
    assert check("make")[0] == 3
