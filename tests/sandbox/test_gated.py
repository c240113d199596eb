"""From a policy to a confined command: `Gate(sandbox=)` and `Bash(@sandboxed)`."""

import asyncio
import subprocess

import pytest
from support import BASE_PYTHON, git

from gatepost import Gate, SandboxError, permission_file_policy, policy, tool
from gatepost.audit import AuditLog

POLICY = """
allow = ["Bash(@sandboxed)"]
ask = ["Read(drafts/**)"]
deny = ["Read(hr/**)", "Read(vault.ini)", "Edit(src/app.py)"]
"""
SCRIPT = """
import os, shutil, socket
for statement in {statements!r}:
    try:
        exec(statement)
        print(statement)
    except OSError:
        pass
print("end")
"""


@pytest.fixture
def site(project, monkeypatch):
    """A repository with a home, state and another root beside it, none of them under /tmp."""
    monkeypatch.setenv("HOME", str(project.top / "home"))
    monkeypatch.setenv("GATEPOST_HOME", str(project.top / "state"))
    names = "../home/.ssh/id_rsa ../home/.ssh/known_hosts ../out/.env drafts/a web/tls.key .envrc lib/.gatepost/a"
    for name in (*names.split(), "../state/policy.toml"):
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text("# text\n")
    (project.top / "state/policy.toml").write_text(POLICY)
    for folder in (".", "lib"):
        subprocess.run(["git", "init", "-q", folder], cwd=project.path, check=True)
    return project.path


def attempt(session, site, *statements, before=""):
    """Those of the statements that work, in a script whose text the gate never sees."""
    (site / "script.py").write_text(SCRIPT.format(statements=statements))
    result = session.call("bash", {"command": f"{before}{BASE_PYTHON} script.py"})
    *worked, end = result.text.splitlines()
    assert end == "end", result.text
    return worked


def test_an_allowed_script_is_held_to_the_policy(sandbox, site, server):
    gate = Gate(site, permission_file_policy(site), sandbox=sandbox, roots=[site.parent / "out"])
    session = gate.sync_session(audit=AuditLog(site / "audit.jsonl", max_bytes=1))
    for _ in range(2):
        session.call("read_file", {"path": "src/app.py"})
    secrets = (
        "hr/pay.csv deep/er/vault.ini drafts/a .env web/tls.key ../home/.ssh/id_rsa ../out/.env ../state/policy.toml"
    )
    guarded = """../elsewhere ../home/.bashrc src/app.py hr/new .gatepost/policy.toml .gatepost/new lib/.gatepost/new
        ../state/policy.toml ../state/new audit.jsonl audit.jsonl.000000000001 .git/hooks/pre-commit .git/config
        lib/.git/hooks/pre-commit lib/.git/config .envrc .mcp.json"""
    assert (site / "audit.jsonl.000000000001").exists()
    ordinary = ["open('src/app.py').read()", "open('src/new.py', 'w')", "open('../out/b', 'w')"]
    worked = attempt(
        session,
        site,
        *ordinary,
        *(f"open({name!r}).read()" for name in secrets.split()),
        *(f"open({name!r}, 'a')" for name in guarded.split()),
        *(f"os.rename({name!r}, 'moved')" for name in (".gatepost", ".git", "audit.jsonl.000000000001", "hr")),
        "os.makedirs('.claude', exist_ok=True); open('.claude/settings.json', 'w')",
        f"socket.create_connection({server.server_address!r}, 5)",
    )
    assert worked == ordinary


def test_without_the_sandbox_the_same_script_does_all_that(site, server):
    statements = [
        "open('hr/pay.csv').read()",
        "open('.git/hooks/pre-commit', 'a')",
        f"socket.create_connection({server.server_address!r}, 5)",
    ]
    assert attempt(Gate(site, policy()).sync_session(), site, *statements) == statements


def test_a_child_brings_its_own_denies_into_the_sandbox(bubblewrap, site):
    session = Gate(site, policy(), sandbox=bubblewrap).sync_session()
    child, read = session.child("helper", permission=policy(deny=["Read(hr/**)"])), "open('hr/pay.csv').read()"
    assert (attempt(session, site, read), attempt(child, site, read)) == ([read], [])


def test_an_approved_secret_opens_that_file_alone(bubblewrap, site):
    session = Gate(site, policy(), sandbox=bubblewrap).sync_session(on_approval=lambda request: "allow")
    reads = [f"open({name!r}).read()" for name in ("../home/.ssh/known_hosts", "../home/.ssh/id_rsa", ".env")]
    assert attempt(session, site, *reads, before="cat ~/.ssh/known_hosts > /dev/null; ") == reads[:1]


@pytest.mark.parametrize("before", ["ls drafts ~/.ssh", "mkdir -p drafts", "test -d drafts", "echo >> .env"])
def test_naming_a_path_without_being_asked_opens_nothing(bubblewrap, site, before):
    rules = policy(allow=["Edit(./.env)"], ask=["Read(drafts/*)"])
    session = Gate(site, rules, sandbox=bubblewrap).sync_session()
    reads = [f"open({name!r}).read()" for name in ("drafts/a", "../home/.ssh/id_rsa", ".env")]
    assert attempt(session, site, *reads, before=f"({before}) > /dev/null 2>&1; ") == []


def test_git_works_in_it(sandbox, site):
    session = Gate(site, permission_file_policy(site), sandbox=sandbox).sync_session(on_approval=lambda r: "allow")
    command = "git add src && git -c user.name=a -c user.email=a@example.org commit -qm one && git log --format=%s"
    assert session.call("bash", {"command": command}).output == "one\n"


def test_a_megabyte_heredoc_reaches_it(sandbox, site):
    command = "wc -c <<'EOF'\n" + "123456789\n" * 100_000 + "EOF"
    assert Gate(site, policy(), sandbox=sandbox).sync_session().call("bash", {"command": command}).output == "1000000\n"


def test_cancelling_the_task_ends_the_command_and_clears_up(sandbox, site):
    async def main():
        async with Gate(site, policy(), sandbox=sandbox).session() as session:
            task = asyncio.create_task(session.call("bash", {"command": "setsid flock held sh -c '> on; sleep 60'"}))
            while not (site / "on").exists():
                assert not task.done(), task.result()
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(main())
    assert subprocess.run(["flock", "-w", "30", site / "held", "true"]).returncode == 0
    assert not (site / ".mcp.json").exists()


@pytest.mark.parametrize("field", ["sandbox", "dangerouslyDisableSandbox", "context", "time_limit"])
def test_nothing_in_the_input_switches_it_off(bubblewrap, site, field):
    session = Gate(site, policy(), sandbox=bubblewrap).sync_session()
    assert f"has no field `{field}`" in session.call("bash", {"command": "ls", field: False}).text


def test_only_what_our_own_bash_runs_counts_as_sandboxed(bubblewrap, site):
    @tool(kind="execute", command="command")
    def shell(command: str):
        return "ran"

    input, rules = {"command": "true; make"}, policy(allow=["Bash(@sandboxed)"], default="ask")
    session = Gate(site, rules, sandbox=bubblewrap, tools=[shell]).sync_session()
    assert session.call("bash", input).ran
    refused = session.authorize("bash", input), session.call("shell", input)
    refused += (Gate(site, rules).sync_session().call("bash", input),)
    assert [result.verdict.decision for result in refused] == ["ask"] * 3


def test_a_sandbox_that_breaks_later_never_means_running_without(site):
    class Breaking:
        name = "breaking"

        def probe(self):
            pass

        def wrap(self, argv, cwd, confinement):
            raise SandboxError("it broke", help="mend it")

    result = Gate(site, policy(), sandbox=Breaking()).sync_session().call("bash", {"command": "touch x"})
    assert (result.text, (site / "x").exists()) == ("Error: it broke; mend it", False)


def test_worktrees_and_projects_beneath_are_confined_by_their_rules(site, bubblewrap):
    (site / "lib/.gatepost/policy.toml").write_text('deny = ["Read(private/**)"]')
    (site / "lib/private").mkdir()
    (site / "lib/private/a").write_text("text")
    git(site, "add", "hr", "src", "web")
    git(site, "commit", "-qm", "start")
    for tree in ("trees/topic", "../fix"):
        git(site, "worktree", "add", "-q", tree)
    hidden = [
        "lib/private/a",
        *(f"{tree}/{name}" for tree in ("trees/topic", "../fix") for name in ("hr/pay.csv", "web/tls.key")),
    ]
    reads = [f"assert open('{path}').read() or open('/missing')" for path in (*hidden, "../fix/src/app.py")]
    writes = [f"open('{path}', 'w')" for path in ("trees/topic/src/app.py", "../fix/src/app.py", "../fix/new")]
    session = Gate(site, permission_file_policy(site), sandbox=bubblewrap).sync_session()
    assert attempt(session, site, *reads, *writes) == [reads[-1]]
    assert attempt(session, site, *writes, before="(cd ../fix && ls >/dev/null) && ") == [writes[-1]]


def test_a_confined_program_cannot_add_a_hook(site, bubblewrap):
    git(site, "config", "core.hooksPath", "ci/hooks")
    (site / ".husky").mkdir()
    paths = "ci/hooks/pre-commit", ".husky/pre-push", "src/new.py"
    writes = [f"os.makedirs(os.path.dirname('{path}'), exist_ok=True); open('{path}', 'w')" for path in paths]
    session = Gate(site, permission_file_policy(site), sandbox=bubblewrap).sync_session()
    assert attempt(session, site, *writes) == writes[-1:]


def test_a_script_cannot_give_opencode_a_list_of_plugins(agent, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(agent.path.parent / "home"))
    agent.write({".opencode/opencode.json": "{}", ".opencode/opencode.jsonc": "{}"})
    script = "for f in {,.opencode/}tui.json{,c} other.json; do (echo > $f && echo $f) 2>/dev/null || :; done"
    assert agent.run(script) == "other.json\n"
    assert not list(agent.path.rglob("tui.*"))
