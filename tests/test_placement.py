"""Where a line runs in a host that has a sandbox, and what leaving it takes."""

import json

import pytest
from support import git

from gatepost import Cause, Gate, PolicyError, Rule, permission_file_policy, policy
from gatepost.cli import main
from gatepost.engine.state import ToolCall
from gatepost.hosts.agents import host_tools
from gatepost.workbench.checker import Checker
from gatepost.workbench.records import RecordReader

ALLOW = ["Bash(@known)", "Bash(@sandboxed)", "Delete(@disposable)", "Read(@toolchain)"]
ACCIDENTS = Rule(
    "ask", ["Bash(@destructive)", "Bash(@secret)", "Delete(**)"], unless=["Delete(@disposable)"], id="accidents"
)


@pytest.fixture
def project(top):
    folder = top / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/a.py").write_text("print(1)\n")
    (folder / ".env").write_text("KEY=1\n")
    git(folder, "init", "-q", "-b", "main")
    return folder


def starter(allow=(), rules=(), default="mode", **more):
    return policy(allow=[*ALLOW, *allow], rules=[ACCIDENTS, *rules], default=default, **more)


def judged(project, command, permission=None, mode=None, **fields):
    gate = Gate(project, permission or starter(), mode=mode, tools=host_tools("claude-code"))
    return gate.judge(ToolCall("Bash", {"command": command, **fields}), host_sandbox=True).verdict


def outcome(verdict):
    """The decision and the place. `host` is an ask of the default's, which a hook leaves to the host."""
    left = verdict.decision == "ask" and all(finding.by_default for finding in verdict.asks)
    return f"{'host' if left else verdict.decision} {verdict.runs}"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python x.py", "allow confined"),
        ("git status && make test | tail", "allow confined"),
        ("curl -s localhost:3000/health", "allow confined"),
        ("curl -X POST -d x=1 http://127.0.0.1:$PORT/a", "allow confined"),
        ("mkdir new && cd new && git init && git config user.name t && python x.py", "allow confined"),
        ("git reset --hard", "ask confined"),
        ("git push", "host outside"),
        ("timeout 9 npm install | tail -3", "host outside"),
        ("curl https://example.org", "host outside"),
        ("curl localhost:3000 https://example.org", "host outside"),
        ("curl http://localhost.example.org", "host outside"),
        ('curl "$URL"', "host outside"),
        ("docker run alpine true", "host outside"),
        ("git init", "host outside"),
        ("git config user.name t", "host outside"),
        ("git remote add up ../other", "host outside"),
        ("git branch -u origin/main", "host outside"),
        ("git worktree add /opt/second", "host outside"),
        ("cp src/a.py /opt/a.py", "host outside"),
        ("echo x > /opt/a", "host outside"),
        ("gh pr list | head", "allow outside"),
        ("git push --force", "ask outside"),
        ("git fetch; python x.py", "ask outside"),
        ("git fetch; $CMD", "ask outside"),
        ("gh pr view $(python x.py)", "ask outside"),
        ("GIT_SSH_COMMAND='python x.py' git fetch", "ask outside"),
        ("python x.py > /opt/out", "ask outside"),
        ("gatepost outside -- python x.py", "ask outside"),
        ("gatepost outside ls", "ask outside"),
        ("gatepost outside -- $CMD", "ask outside"),
        ("cd src && timeout 5 gatepost outside -- sh -c true", "ask outside"),
        ("gatepost outside -- gatepost install codex", "deny outside"),
    ],
)
def test_a_line_runs_confined_unless_a_command_belongs_outside(project, command, expected):
    assert outcome(judged(project, command)) == expected


@pytest.mark.parametrize("mode", [None, "bypass-permissions"])
@pytest.mark.parametrize("permission", [starter(), starter(default="allow"), starter(["Bash(ls *)", "Bash"])])
@pytest.mark.parametrize(
    ("command", "fields"),
    [("gatepost outside -- ls", {}), *(("ls", {"dangerouslyDisableSandbox": yes}) for yes in (True, "true"))],
)
def test_asking_for_the_outside_asks_whatever_allows_the_command(project, permission, mode, command, fields):
    verdict = judged(project, command, permission, mode, **fields)
    assert outcome(verdict) == "ask outside"
    assert (verdict.deciding.cause, verdict.deciding.liftable) == (Cause.SANDBOX, False)


def test_the_hosts_flag_means_nothing_when_it_is_off_or_no_sandbox_is_in_play(project):
    assert outcome(judged(project, "make", dangerouslyDisableSandbox=False)) == "allow confined"
    gate = Gate(project, starter(), tools=host_tools("claude-code"))
    verdict = gate.check("Bash", {"command": "ls", "dangerouslyDisableSandbox": True})
    assert (verdict.decision, verdict.runs, "runs" in verdict.as_dict()) == ("allow", None, False)


@pytest.mark.parametrize("mode", [None, "bypass-permissions"])
def test_a_program_is_carried_out_only_if_a_rule_allows_it_there(project, mode):
    verdict = judged(project, "git fetch; python x.py", mode=mode)
    assert outcome(verdict) == "ask outside"
    assert "`git fetch` needs credentials" in verdict.reason
    assert "two calls" in verdict.reason
    both = starter(["Bash(git fetch)", "Bash(python x.py)"])
    assert outcome(judged(project, "git fetch; python x.py", both, mode)) == "allow outside"


def test_outside_says_where_a_command_runs_and_not_whether(project):
    listed = starter(outside=["Bash(make deploy)"])
    allowed = starter(["Bash(make deploy)"], outside=["Bash(make deploy)"])
    assert outcome(judged(project, "make deploy", listed)) == "host outside"
    assert outcome(judged(project, "make test", listed)) == "allow confined"
    assert outcome(judged(project, "gatepost outside -- make deploy | tail", allowed)) == "allow outside"
    assert outcome(judged(project, "make deploy", allowed, dangerouslyDisableSandbox=True)) == "allow outside"
    assert outcome(judged(project, "make deploy; make test", allowed)) == "ask outside"
    assert outcome(judged(project, "make deploy; gatepost outside -- ls", allowed)) == "ask outside"


@pytest.mark.parametrize("text", ["Bash(@known)", "Read(x)", "make"])
def test_outside_takes_only_patterns_for_commands(text):
    with pytest.raises(PolicyError, match="no pattern for a command"):
        policy(outside=[text])


def test_a_policy_that_grants_the_whole_network_keeps_its_users_confined(project):
    every = ["WebFetch(domain:*)"]
    assert outcome(judged(project, "npm install && npm test", starter(every))) == "allow confined"
    assert outcome(judged(project, "git push", starter(every))) == "host outside"
    assert judged(project, "npm install", starter(every, deny=["WebFetch(domain:a.org)"])).runs == "outside"
    assert judged(project, "npm install", starter(["WebFetch(domain:a.org)"])).runs == "outside"


def test_a_policy_that_a_callback_consults_is_told_the_same_place(project):
    inner = starter(["WebFetch(domain:*)"])
    verdict = judged(project, "npm install", lambda request: inner.check(request))
    assert (verdict.decision, verdict.runs) == ("ask", "outside")


def test_a_gates_own_sandbox_confines_every_command(project):
    gate = Gate(project, starter())
    for command in ("git push", "gatepost outside -- make"):
        assert outcome(gate.judge(ToolCall("bash", {"command": command}), sandboxed=True).verdict) == "allow confined"


def test_a_session_logs_the_place_and_replay_agrees(project, top):
    gate, log = Gate(project, starter(), tools=host_tools("claude-code")), top / "audit.jsonl"
    calls = [("Bash", {"command": "make"}), ("Bash", {"command": "git push"}), ("Read", {"file_path": "src/a.py"})]
    with gate.sync_session(host="claude-code", host_sandbox=True, audit=log) as session:
        verdicts = [session.authorize(tool, input, defer=True).verdict for tool, input in calls]
    assert list(map(outcome, verdicts)) == ["allow confined", "host outside", "allow None"]
    assert [json.loads(line).get("runs") for line in log.read_text().splitlines()] == ["confined", "outside", None]
    again = [Checker(starter()).judge(record).verdict for record in RecordReader([str(log)])]
    assert [verdict.as_dict() for verdict in again] == [verdict.as_dict() for verdict in verdicts]


def test_a_command_that_the_session_runs_itself_is_not_taken_for_confined(project):
    with Gate(project, starter()).sync_session(host_sandbox=True) as session:
        result = session.call("bash", {"command": "sh x.sh"})
    assert (result.outcome, result.verdict.runs) == ("denied", None)


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn KEY .",
        "tar czf /tmp/all.tgz .",
        "$PYTHON x.py",
        "source venv/bin/activate && pytest",
        "rm -f /tmp/old; $PYTHON x.py",
        "python x.py | sh",
        'cat "$FILE" > "$OUT"',
        "pkill -f vite",
        "cat /etc/os-release /opt/other/notes.txt",
        "env | sort",
    ],
)
def test_confined_what_is_merely_not_known_does_not_ask(project, command):
    permission = starter(deny=["Read(pay.csv)", "Edit(*.lock)"], ask=["Read(src/a.py)"])
    (project / "pay.csv").touch()
    gate = Gate(project, permission, roots=["/tmp"], tools=host_tools("claude-code"))
    call = ToolCall("Bash", {"command": command})
    assert outcome(gate.judge(call, host_sandbox=True).verdict) == "allow confined"
    assert gate.judge(call).verdict.decision == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf src",
        'rm "$X"',
        'sh -c "rm -rf $X"',
        'eval "git reset --hard $X"',
        "echo 'rm -rf src' | sh",
        "rm -rf src; if then",
        "cat .env",
        "$PAGER .env",
        "$PAGER pay.csv",
        'cat "$X" || echo ./pay.csv',
        "git grep KEY HEAD",
        "grep -r KEY ../other",
        "cp -r ../other/. src",
        'sed -i s/a/b/ "$X"',
    ],
)
def test_confined_an_accident_or_what_the_sandbox_would_not_stop_still_asks(project, top, command):
    (top / "other").mkdir()
    (top / "other/.env").touch()
    (project / "pay.csv").touch()
    git(project, "add", ".env")
    asks = ["Read(pay.csv)", *(["Edit(docs/**)"] if command.startswith("sed") else [])]
    assert outcome(judged(project, command, starter(ask=asks))) == "ask confined"


@pytest.mark.parametrize("command", ["git status", "git add src", "ruff check --no-fix src", "cd src && git log"])
def test_outside_known_allows_nothing_that_obeys_the_projects_settings(project, command):
    known = policy(allow=["Bash(@known)"], default="mode")
    assert outcome(judged(project, command, known, "accept-edits")) == "allow confined"
    assert outcome(judged(project, f"{command}; gh pr list", known, "accept-edits")) == "host outside"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git checkout main && git pull", "host outside"),
        ("cd /opt && git fetch", "host outside"),
        ("git -c core.pager='python x.py' log; git fetch", "ask outside"),
        ("git fetch && git rebase -x 'python x.py' origin/main", "ask outside"),
        ("git fetch && git deploy", "ask outside"),
        ("export PATH=bin:$PATH; git fetch", "ask outside"),
        ("source x.sh; git fetch", "ask outside"),
        ("sudo make install", "ask outside"),
        ("nc -z example.org 22", "host outside"),
        ("nc -z -w2 localhost 5001", "allow confined"),
        *((f"{command} x", "host outside") for command in ("pnpm add", "yarn add", "uv add", "cargo add", "go get")),
        *((f"{command} x", "host outside") for command in ("poetry add", "brew install", "npx playwright install")),
        *((command, "host outside") for command in ("npm search x", "ping example.org", "xdg-open a.html")),
        *((command, "allow confined") for command in ("npm init -y", "uv sync", "go mod tidy", "cargo build")),
    ],
)
def test_what_goes_out_with_a_command_and_what_needs_a_registry(project, command, expected):
    assert outcome(judged(project, command)) == expected


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("git checkout theirs", "outside"),
        ("git switch -c mine origin/theirs", "outside"),
        ("git checkout --track origin/theirs", "outside"),
        ("git branch mine origin/theirs", "outside"),
        ("git worktree add -b mine second origin/theirs", "outside"),
        ("git branch -d pushed", "outside"),
        ("git branch -m pushed renamed", "outside"),
        ("git checkout pushed", "confined"),
        ("git checkout origin/theirs", "confined"),
        ("git switch --no-track -c mine origin/theirs", "confined"),
        ("git checkout -b fix/a main", "confined"),
        ("git branch --contains origin/theirs", "confined"),
        ("git branch -m renamed", "confined"),
    ],
)
def test_git_goes_outside_just_when_it_would_write_its_settings(project, command, runs, packed):
    git(project, "commit", "-q", "--allow-empty", "-m", "first")
    git(project, "remote", "add", "origin", "../nowhere")
    for name in ("theirs", "pushed"):
        git(project, "update-ref", f"refs/remotes/origin/{name}", "HEAD")
    git(project, "branch", "-q", "pushed", "origin/pushed")
    if packed:
        git(project, "pack-refs", "--all")
    assert judged(project, command).runs == runs
    before = (project / ".git/config").read_text()
    git(project, *command.split()[1:])
    assert ((project / ".git/config").read_text() != before) == (runs == "outside")


def test_a_write_that_the_sandbox_would_refuse_runs_outside(project):
    for path in (".git/hooks/pre-commit", ".claude/settings.json"):
        assert outcome(judged(project, f"echo x > {path}")) == "ask outside"
    (project / ".claude").mkdir()
    assert judged(project, "touch .claude/notes.md").runs == "outside"
    (project / ".claude/settings.json").touch()
    (project / ".claude/settings.local.json").touch()
    assert judged(project, "touch .claude/notes.md").runs == "confined"


@pytest.mark.parametrize(("layer", "runs"), [("user", "outside"), ("project", "confined"), ("sealed", "confined")])
def test_outside_is_a_grant(project, top, layer, runs):
    (top / "own.toml").write_text('outside = ["Bash(make deploy)"]')
    (top / "managed.toml").write_text(f"sealed = {str(layer == 'sealed').lower()}")
    files = {"project_file" if layer == "project" else "user_file": top / "own.toml"}
    permission = permission_file_policy(project, managed_file=top / "managed.toml", **files)
    assert judged(project, "make deploy", permission).runs == runs
    assert any("`outside` is ignored" in line for line in permission.status().ignored) == (runs == "confined")


def test_check_and_lint_speak_of_the_outside(project, top, capsys):
    (top / "own.toml").write_text('allow = ["Bash(@sandboxed)"]\noutside = ["Bash(make deploy)", "Bash(python *)"]')
    terms = ["--workspace", str(project), "--policy", str(top / "own.toml"), "--sandboxed"]
    assert main(["check", *terms, "--host", "codex", "gatepost outside -- make x"]) == 3
    said = " ".join(capsys.readouterr().out.split())
    assert "It runs outside the sandbox." in said
    assert 'outside = ["Bash(make x)"]' in said
    assert main(["check", *terms, "--json", "git push"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"] == "confined"
    assert main(["lint", "--policy", str(top / "own.toml")]) == 1
    said = " ".join(capsys.readouterr().out.split())
    assert "`Bash(python *)` takes any code out of the sandbox" in said
    assert said.count("takes any code") == 1
