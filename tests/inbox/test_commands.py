"""The inbox from the command line and from hooks. Agents are real processes with no terminal."""

import json
import os
import pty
import pwd
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from stores.fixtures import eventually
from stores.server import sql

from gatepost.audit import LogReader
from gatepost.cli import main
from gatepost.paths.places import default_audit_log


@pytest.fixture
def cli(capsys, monkeypatch, workspace):
    """`gatepost`, in this process. Returns its status and all that it printed."""
    monkeypatch.chdir(workspace)
    (workspace / ".gatepost/policy.toml").write_text('default = "ask"')

    def run(*words, store=None):
        with monkeypatch.context() as patch:
            patch.setenv("GATEPOST_STORE", store or "")
            return main(words), "".join(capsys.readouterr())

    return run


def hook(office, host, command, *options, session="s1"):
    event = {"tool_name": "Bash", "tool_input": {"command": command}, "session_id": session}
    path = office.workspace.parent / f"event-{os.urandom(4).hex()}"
    path.write_text(json.dumps(event))
    with path.open() as file:
        return office.spawn("hook", host, *options, stdin=file)


def said(process):
    """A hook's decision and reason. Codex is allowed a call by silence."""
    out, error = process.communicate(timeout=60)
    assert process.returncode == 0, error
    answer = json.loads(out or "{}").get("hookSpecificOutput", {})
    return answer.get("permissionDecision"), answer.get("permissionDecisionReason")


def test_a_run_is_listed_killed_approved_and_run_once_on_its_next_try(office, urls, cli):
    line = "echo ran >> out.txt"
    crashed = office.spawn("run", "--inbox", line)
    id = crashed.stderr.readline().split()[-1].strip("`")
    crashed.kill()
    eventually(lambda: not office.pending()[0].waiting)
    (listed,) = map(json.loads, cli("approvals", "list", "--json", store=urls.approver)[1].splitlines())
    assert (listed["id"], listed["input"], listed["waiting"]) == (id, {"command": line}, False)
    assert cli("approvals", "approve", id, store=urls.approver) == (0, f"Approved {id}\n")
    for words, problem in (
        (["approve", id], "was already approved by"),
        (["deny", "nope"], "there is no request `nope`"),
    ):
        status, text = cli("approvals", *words, store=urls.approver)
        assert (status, problem in text) == (2, True)

    assert office.spawn("run", "--inbox", line).wait(60) == 0
    third = office.spawn("run", "--inbox", line)
    assert cli("approvals", "deny", office.pending()[0].id, "--note", "enough", store=urls.approver)[0] == 0
    assert "Note from the approver: enough" in third.communicate(timeout=60)[1]
    assert (third.returncode, (office.workspace / "out.txt").read_text()) == (126, "ran\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_stopped_withdraws_its_request(local, number):
    process = local.spawn("run", "--inbox", "make", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    process.stderr.readline()
    process.send_signal(number)
    assert process.wait(60) == 130
    assert [record.status for record in local.desk.store.recent(5)] == ["withdrawn"]
    assert [entry.event.outcome for entry in LogReader(default_audit_log())] == ["cancelled"]


def test_a_run_can_expire(cli):
    handler = signal.getsignal(signal.SIGTERM)
    status, text = cli("run", "--inbox", "--expires", "0.1", "make")
    signal.signal(signal.SIGTERM, handler)
    assert (status, "Nobody answered in time" in text) == (126, True)
    assert "goes with `--inbox`" in cli("run", "--expires", "1m", "make")[1]


def test_looking_makes_no_store(cli, top):
    assert [cli(command, "list", "--json") for command in ("approvals", "grants")] == [(0, "")] * 2
    assert cli("check", "make")[0] == 3
    assert not (top / "state").exists()


def test_the_list_shows_a_call_as_text_with_its_deciding_part_marked(local, cli):
    local.start("true && make \x1b[2K\u202e")
    local.pending()
    assert "  true && make \\x1b[2K\\u202e\n          ^^^^^^^^^^^^^^^^^^\n" in cli("approvals", "list")[1]


def test_the_list_shows_a_patch_line_by_line(local, cli):
    local.start({"patch": "-old\n+new\nwhy: harmless\n"}, tool="apply")
    local.pending()
    assert "  patch:\n  | -old\n  | +new\n  | why: harmless\n" in cli("approvals", "list")[1]


def test_the_list_says_what_a_grant_would_reach_and_that_it_needs_a_rule(local, workspace, cli):
    (workspace / "sub").mkdir()
    local.spawn("run", "--inbox", f"--workspace={workspace}", "make $TARGET", cwd=workspace / "sub")
    local.pending()
    listed = cli("approvals", "list")[1]
    assert f"in {workspace}/sub, of the project {workspace}\n" in listed
    assert "with a --rule of your own: project, always\n" in listed


def test_check_agrees_with_the_live_gate_as_a_grant_comes_and_goes(office, urls, cli):
    def both():
        return cli("check", "make all", store=urls.agent)[0], office.outcome("make all")

    office.start("make test")
    terms = "--scope", "project", "--rule", "Bash(make *)", "--expires", "8h"
    assert "allows Bash(make *)" in cli("approvals", "approve", office.pending()[0].id, *terms, store=urls.approver)[1]
    assert both() == (0, "allowed")
    grant = json.loads(cli("grants", "list", "--json", store=urls.approver)[1])
    assert (grant["scope"], grant["rules"], grant["project"]) == ("project", ["Bash(make *)"], str(office.workspace))
    assert [cli("grants", "revoke", grant["id"], store=urls.approver)[0] for _ in range(2)] == [0, 2]
    assert both() == (3, "expired")


def test_codex_gets_a_real_ask_and_a_session_grant_holds_across_hook_processes(office, cli):
    first = hook(office, "codex", "make", "--inbox")
    (entry,) = office.pending()
    assert entry.call.host == "codex"
    office.desk.approve(entry.id, scope="session")
    assert said(first) == said(hook(office, "codex", "make")) == (None, None)
    other = hook(office, "codex", "make", "--inbox", session="s2")
    office.desk.deny(office.pending()[0].id, note="not here")
    decision, reason = said(other)
    assert (decision, reason.endswith("not here")) == ("deny", True)


def test_a_hook_s_request_expires_before_its_deadline(local, cli):
    decision, reason = said(hook(local, "claude-code", "make", "--inbox", "--deadline", "6"))
    assert (decision, "Nobody answered in time" in reason) == ("deny", True)
    assert [entry.event.outcome for entry in LogReader(default_audit_log())] == ["expired"]


def test_a_hook_that_is_stopped_says_so_and_withdraws_its_request(local, cli):
    process = hook(local, "claude-code", "make", "--inbox")
    local.pending()
    process.terminate()
    assert "it was stopped before it had an answer" in process.communicate(timeout=60)[1]
    assert (process.returncode, [record.status for record in local.desk.store.recent(5)]) == (2, ["withdrawn"])


def test_a_hook_that_asks_loads_no_database_while_there_is_no_store(local, cli, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, imports = hook(local, "claude-code", "make").communicate(timeout=60)
    assert '"ask"' in out
    assert "gatepost.session.pipeline" in imports
    assert [name for name in ("sqlite3", "psycopg", "gatepost.stores.", "gatepost.inbox") if name in imports] == []


@pytest.mark.parametrize(
    ("host", "event", "timeout"), [("codex", "PreToolUse", 600), ("gemini", "BeforeTool", 600_000)]
)
def test_install_gives_the_host_a_timeout_beyond_the_hook_s_deadline(cli, host, event, timeout):
    for options in ((), ("--inbox",), ("--inbox",), ()):
        assert cli("install", host, "--no-sandbox", *options)[0] == 0
    (settings,) = Path.home().glob(f".{host}/*.json")
    ((handler,),) = (group["hooks"] for group in json.loads(settings.read_text())["hooks"][event])
    assert handler["command"].endswith(f"hook {host} --inbox --deadline 580 || exit 2")
    assert handler["timeout"] == timeout


def test_doctor_reports_on_the_store(cli, postgres):
    assert "this login can answer" not in cli("doctor", store=postgres.agent)[1]
    assert "this login can answer" in cli("doctor", store=postgres.approver)[1]
    status, text = cli("doctor", store=postgres.agent.replace("@", "wrong@"))
    assert (status, "password authentication failed" in text) == (1, True)


def test_the_terminal_offers_scopes_an_edited_rule_and_an_expiry(local, workspace):
    ours, theirs = pty.openpty()
    attach = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    command = [sys.executable, "-c", attach, sys.executable, "-m", "gatepost", "run", "echo one"]
    steps = [
        (b"would allow: Bash(echo one)", b"may follow: ", b"e"),
        (b"Replace Bash(echo one)", b"drops it): ", b"Bash(ls *)"),
        (b"does not cover this call", b"may follow: ", b"e"),
        (b"Replace", b"drops it): ", b"Bash(echo *)"),
        (b"would allow: Bash(echo *)", b"may follow: ", b"x 2h"),
        (b"(for 2h)", b"may follow: ", b"p"),
    ]
    with subprocess.Popen(
        command, stdin=theirs, cwd=workspace, env=os.environ | {"NO_COLOR": "1", "TERM": "dumb"}
    ) as run:
        try:
            for expected, prompt, typed in steps:
                screen = b""
                while not screen.endswith(prompt):
                    assert select.select([ours], [], [], 30)[0], screen
                    screen += os.read(ours, 4096)
                assert expected in screen
                assert b"[s]ession" not in screen
                os.write(ours, typed + b"\n")
            assert run.wait(30) == 0
        finally:
            run.kill()
            os.close(ours)
            os.close(theirs)
    (grant,) = local.desk.grants()
    assert (grant.scope, grant.rules, round(grant.expires - grant.created)) == ("project", ("Bash(echo *)",), 7200)
    assert grant.approver == pwd.getpwuid(os.getuid()).pw_name


def test_audit_reads_follows_and_verifies_the_events_of_a_shared_store(fleet, postgres, cli):
    fleet.answered("make one")
    fleet.url = postgres.approver
    follower = fleet.spawn("audit", "--follow")
    assert "make one  (allowed by ada)" in follower.stdout.readline()
    assert cli("run", "true", store=postgres.agent)[0] == 126
    assert "true  (denied)" in follower.stdout.readline()
    assert [entry.event.input for entry in LogReader(default_audit_log())] == [{"command": "true"}]

    assert cli("audit", "verify", store=postgres.approver)[1].startswith("intact: 2 events")
    assert "this login may not" in cli("audit", store=postgres.agent)[1]
    sql(postgres.owner, "DELETE FROM events WHERE seq = 1")
    status, text = cli("audit", "verify", store=postgres.approver)
    assert (status, text.startswith("broken: postgresql://"), "event 1 was removed" in text) == (1, True, True)


def test_the_workbench_reads_a_shared_store_and_only_its_owner_prunes_it(fleet, postgres, cli, top):
    for _ in range(3):
        fleet.answered("make one")
    (top / "new.toml").write_text('allow = ["Bash(make *)"]')
    replayed = cli("replay", "--policy", str(top / "new.toml"), "--json", store=postgres.approver)[1]
    assert (json.loads(replayed)["newly_allowed"], '"place": "postgresql://' in json.dumps(json.loads(replayed))) == (
        3,
        True,
    )
    assert "Bash(make one)" in cli("suggest", store=postgres.approver)[1]

    last = json.loads(cli("audit", "--last", "1", "--json", store=postgres.approver)[1])
    prune = ("audit", "prune", "--before", last["time"])
    assert "this login may not prune" in cli(*prune, store=postgres.approver)[1]
    assert cli(*prune, store=postgres.owner)[1].startswith("removed 2 events")
    assert json.loads(cli("audit", "--last", "1", "--json", store=postgres.approver)[1]) == last
    assert cli("audit", "prune", "--before", "0s", store=postgres.owner)[1].endswith("kept 0\n")
    fleet.answered("make two")
    assert cli("audit", "verify", store=postgres.approver)[1].startswith("intact: 1 event since the oldest")
