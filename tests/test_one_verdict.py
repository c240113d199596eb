"""Every front end gives one verdict for one call in one state."""

import io
import json
import os
import shutil
from contextlib import redirect_stderr, redirect_stdout, suppress
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rules.test_laws import COMMANDS, TEXTS

from gatepost import Approval, Cause, Gate, Tool, compose_policies, permission_file_policy, policy
from gatepost.cli import main
from gatepost.engine.grants import Grant
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.stores import open_store

# A tool's name is particular to its host, so these rules name none.
rules = st.lists(st.sampled_from([text for text in TEXTS if "(" in text]), max_size=3)
policies = st.fixed_dictionaries(
    {"allow": rules, "ask": rules, "deny": rules},
    optional={
        "default": st.sampled_from(["allow", "ask", "deny", "mode"]),
        "mode": st.sampled_from(["plan", "default", "accept-edits", "bypass-permissions"]),
    },
)
lines = st.lists(st.sampled_from([*COMMANDS, "echo x > .gatepost/a", "cd src"]), min_size=1, max_size=3).map("; ".join)


def gatepost(*words, stdin=""):
    """What the command prints. A hook ends its process, so that is turned into an exception."""
    out = io.TextIOWrapper(io.BytesIO(), write_through=True)
    with (
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        patch("os._exit", side_effect=SystemExit),
        patch("signal.signal"),
        patch("signal.setitimer"),
        patch("gc.disable"),
        redirect_stdout(out),
        redirect_stderr(io.StringIO()),
        suppress(SystemExit),
    ):
        main(words)
    return out.buffer.getvalue().decode()


@settings(max_examples=120)
@given(user=policies, project=policies, line=lines, granted=rules)
def test_check_a_session_replay_and_the_hooks_agree(top, workspace, monkeypatch, user, project, line, granted):
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("SHELL", shutil.which("bash"))
    (top / "state").mkdir(exist_ok=True)
    files = {top / "state/policy.toml": user, workspace / ".gatepost/policy.toml": project, top / "new.toml": {}}
    for path, table in files.items():
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()) + "# end\n")
        os.utime(path, (0, 0))
    store, call = open_store(), ("bash", {"command": line})
    for grant in store.grants():
        store.revoke(grant.id)
    gate = Gate(workspace, permission_file_policy(workspace))

    # `Gate.check` and `replay` judge by the policy alone, so they are compared before anything is granted.
    (top / "calls.jsonl").write_text(json.dumps({"tool": "bash", "input": call[1]}))
    replayed = json.loads(gatepost("replay", str(top / "calls.jsonl"), "--policy", str(top / "new.toml"), "--json"))
    alone = gate.check(*call)
    assert replayed["before"][alone.decision] == 1
    assert json.loads(gatepost("check", "--json", line)) == alone.as_dict()

    if granted:
        store.add_grant(Grant(scope="always", rules=tuple(granted)))
    checked = json.loads(gatepost("check", "--json", line))
    assert gate.sync_session().authorize(*call).verdict.as_dict() == checked
    for host in map(find_host, HOSTS):
        shell_tool = next(tool.name for tool in host.tools if tool.command)
        gatepost("hook", host.name, stdin=json.dumps({"tool_name": shell_tool, "tool_input": call[1]}))
        event = json.loads((top / "state/audit.jsonl").read_text().splitlines()[-1])
        assert (event["host"], event["decision"]) == (host.name, checked["decision"])
        assert checked["reason"].replace("`bash`", f"`{shell_tool}`") in event["reason"]


@pytest.mark.parametrize(("scope", "expires"), [("session", None), ("session", "1h"), ("project", None)])
@pytest.mark.parametrize(
    ("default", "line", "decision"),
    [
        ("ask", "git status", "allow"),
        ("ask", "make", "deny"),
        ("ask", "touch a", "deny"),
        ("mode", "git status", "deny"),
    ],
)
def test_every_kind_of_grant_fares_alike_in_plan_mode(workspace, scope, expires, default, line, decision):
    """A grant is an allow rule, so the ceiling spares a read-only command that it allows. It never lifts a deny."""
    answers = [Approval("allow", scope=scope, expires=expires)]
    session = Gate(workspace, policy(default=default)).sync_session(on_approval=lambda request: answers.pop())
    assert session.authorize("bash", {"command": line}).allowed
    assert session.authorize("bash", {"command": line}).verdict.decision == "allow"
    session.set_mode("plan")
    assert session.authorize("bash", {"command": line}).verdict.decision == decision


@pytest.mark.parametrize("is_nested", [False, True])
def test_another_policy_s_allow_earns_no_exception_from_a_file_s_plan_mode(workspace, is_nested):
    folder = workspace / "inner" if is_nested else workspace
    (folder / ".gatepost").mkdir(parents=True, exist_ok=True)
    (folder / ".gatepost/policy.toml").write_text('mode = "plan"\ndefault = "allow"')
    own = {"default": "allow"} if is_nested else {"user_file": folder / ".gatepost/policy.toml"}
    gate = Gate(workspace, compose_policies(permission_file_policy(workspace, **own), policy(allow=["Bash(ls)"])))
    assert gate.check("bash", {"command": "ls"}, cwd=folder).decision == "deny"
    assert gate.check("read_file", {"path": "a.txt"}, cwd=folder).decision == "allow"


def test_a_child_s_policy_file_can_put_it_in_plan_mode(top, workspace):
    (top / "child.toml").write_text('mode = "plan"\nallow = ["write_file"]')
    child_policy = permission_file_policy(workspace, user_file=top / "child.toml")
    session = Gate(workspace, policy()).sync_session()
    write = "write_file", {"path": "a.txt", "content": ""}
    assert session.authorize(*write).allowed
    assert session.child("planner", permission=child_policy).authorize(*write).verdict.decision == "deny"


@pytest.mark.parametrize(
    ("permission", "call", "cause"),
    [
        (policy(deny="Bash(rm *)"), "rm x", Cause.RULE),
        (policy(deny="Bash(rm -rf *)"), "rm $flags x", Cause.POSSIBLE_RULE),
        (policy(default="ask"), "make", Cause.DEFAULT),
        (None, "make", Cause.MODE),
        (lambda request: "ask", "make", Cause.CALLBACK),
        (policy(), "cat .env", Cause.SAFETY),
        (policy(), 1, Cause.GATE),
        (policy(), ("careful", {}), Cause.TOOL_CHECK),
    ],
)
def test_a_finding_names_its_cause(workspace, permission, call, cause):
    gate = Gate(workspace, permission, tools=[Tool(name="careful", check=lambda input: "ask")])
    assert gate.check(*(call if isinstance(call, tuple) else ("bash", {"command": call}))).deciding.cause is cause
