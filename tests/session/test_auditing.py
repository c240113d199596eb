"""One event for each call, written first; and dry runs."""

import asyncio
import fcntl
import json
import re
import sys
from types import SimpleNamespace

import pytest

from gatepost import Allow, Approval, Deny, Gate, PolicyError, UsageError, permission_file_policy, policy, tool


def events_in(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_the_event_is_in_the_log_before_the_tool_runs(bench, top):
    log = top / "audit.jsonl"
    session = bench.open(policy(allow=["bash"]), audit=log)
    result = bench.do(session.child("helper"), "call", "bash", {"command": f"cat {log}"}, call_id="c1")
    (event,) = events_in(log)
    assert json.loads(result.output) == event
    expected = {"type": "permission_decision", "session": session.id, "agent": "main/helper", "call_id": "c1"}
    expected |= {"tool": "bash", "cwd": str(bench.workspace), "rules": ["bash"], "simulated": False, "by": "policy"}
    assert event.items() >= expected.items()


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("broken", ["path", "sink"])
def test_a_failing_audit_write_closes_the_gate(bench, broken, dry_run):
    effects = []
    audit = bench.workspace / "src" if broken == "path" else SimpleNamespace(write=bench.fn(lambda event: 1 / 0))
    session = bench.open(
        lambda r: Allow(effects=[{"type": "a"}]), audit=audit, on_effect=effects.append, dry_run=dry_run
    )
    assert "could not be audited" in bench.write(session).text
    assert (bench.exists(), effects, bench.outcomes()) == (False, [], [("allow", "auto", "denied")])


def test_a_failing_redactor_closes_the_gate_and_leaks_nothing(bench, top):
    def redact(value):
        if isinstance(value, dict):
            raise ValueError(value)
        return value

    log = top / "audit.jsonl"
    assert not bench.write(bench.open(policy(), audit=log, redact=redact), content="plum").ran
    assert [event["outcome"] for event in events_in(log)] == ["denied"]
    assert "plum" not in log.read_text()


def test_a_failing_listener_closes_the_gate(bench):
    assert "`on_event` raised" in bench.write(bench.open(policy(), on_event=lambda event: 1 / 0)).text
    assert not bench.exists()


def test_a_listener_that_exits_is_a_failure_like_any_other(bench):
    session = getattr(Gate(bench.workspace, policy()), bench.kind)(on_event=lambda event: sys.exit(3))
    assert "`on_event` raised" in bench.write(session).text


def test_text_is_not_taken_for_a_dry_run(workspace):
    with pytest.raises(UsageError, match="`dry_run` must be"):
        Gate(workspace).session(dry_run="false")


def test_output_that_json_cannot_hold_still_reaches_the_model(workspace):
    session = Gate(workspace, tools=[tool(name="names")(lambda: ["a\udcff"])]).sync_session()
    assert session.call("names", {}).text == "['a\\udcff']"


def test_only_the_log_is_redacted(bench, top):
    asked, command = [], "echo --password hunter2"
    session = bench.open(audit=top / "log", on_approval=lambda request: asked.append(request.input) or "allow")
    assert bench.call(session, "bash", {"command": command}).output == "--password hunter2\n"
    assert asked == [{"command": command}]
    assert "hunter2" not in (top / "log").read_text() + repr(bench.events)
    assert bench.events[0]["input"]["command"].startswith("echo --password ")


def test_a_redactor_of_ones_own_gets_every_field(bench):
    bench.write(bench.open(redact=lambda value: json.loads(json.dumps(value).replace("plum", "*"))), "plum.txt")
    assert bench.events[0]["input"]["path"] == "*.txt"
    assert "plum" not in repr(bench.events)


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_agent_cannot_change_the_log(bench, dry_run):
    log = bench.workspace / "logs/audit.jsonl"
    session = bench.open(policy(), audit=log, on_approval=lambda request: "allow", dry_run=dry_run).child("helper")
    calls = [
        ("write_file", {"path": "logs/audit.jsonl", "content": ""}),
        ("write_file", {"path": "logs/audit.jsonl.000000000001", "content": ""}),
        ("delete_file", {"path": "logs/audit.jsonl"}),
        ("bash", {"command": ": > logs/audit.jsonl"}),
        ("bash", {"command": "mv logs old"}),
    ]
    assert [call for call in calls if bench.call(session, *call).ran] == []
    assert [(event["outcome"], event["simulated"]) for event in events_in(log)] == [("denied", False)] * len(calls)


@pytest.mark.parametrize(
    ("answer", "decision"),
    [
        (lambda: Deny("no", interrupt=True), "deny"),
        (lambda: "ask", "ask"),
        (lambda: 1 / 0, "deny"),
        (lambda: Allow({"path": "other.txt", "content": ""}, [{"type": "a"}]), "allow"),
    ],
)
def test_a_dry_run_records_and_neither_asks_rewrites_nor_blocks(bench, answer, decision):
    heard = []
    session = bench.open(lambda request: answer(), dry_run=True, on_approval=heard.append, on_effect=heard.append)
    result = bench.write(session)
    assert (bench.exists(), bench.exists("other.txt"), heard, result.interrupt) == (True, False, [], False)
    (event,) = bench.events
    assert (event["decision"], event["simulated"], event["input"]["path"]) == (decision, True, "new.txt")


def test_a_dry_run_keeps_the_refusals_of_path_safety(bench):
    session = bench.open(policy(), dry_run=True)
    assert [path for path in ("../b", "shortcut", "", ".env.local") if bench.write(session, path).ran] == [".env.local"]


@pytest.mark.parametrize("by", ["option", "user's file"])
def test_a_dry_run_never_suspends_managed_rules(bench, top, by):
    (top / "managed.toml").write_text('deny = ["Read(hr/**)"]\nask = ["Edit(docs/**)"]')
    (top / "user.toml").write_text(f'dry_run = {json.dumps(by != "option")}\ndeny = ["write_file", "Read(keys/**)"]')
    layers = permission_file_policy(bench.workspace, managed_file=top / "managed.toml", user_file=top / "user.toml")
    session = bench.open(layers, dry_run=by == "option")
    assert [bench.write(session, path).ran for path in ("hr/b", "docs/b", "b")] == [False, False, True]
    assert [event["simulated"] for event in bench.events] == [False, False, True]
    found = bench.call(session, "glob", {"pattern": "{hr,keys}/*"})
    assert found.output == "keys/a.txt"


def test_a_cwd_that_is_no_path_is_a_denial_with_its_event(bench):
    result = bench.do(bench.open(policy(), tools=[tool(name="ping")(lambda: 1)]), "call", "ping", {}, cwd="a\0")
    assert (result.ran, bench.outcomes()) == (False, [("deny", "auto", "denied")])


@pytest.mark.parametrize(
    ("values", "logged"),
    [
        (lambda: [0] * 7_000_000, [0] * 20),
        (lambda: [[[0] * 1000] for _ in range(7000)], [["…"]] * 20),
        (lambda: dict.fromkeys(map(str, range(300_000))), dict.fromkeys(map(str, range(20)))),
    ],
    ids=["list", "nested", "object"],
)
def test_an_input_of_millions_of_values_is_denied_and_only_its_start_is_logged(workspace, top, values, logged):
    session = Gate(workspace, policy()).sync_session(audit=top / "log")
    assert "past the limit of 500,000 values" in session.authorize("job", {"token": "x", "values": values()}).text
    assert [event["input"] for event in events_in(top / "log")] == [
        {"$cut": {"token": "__REDACTED__", "values": logged}}
    ]


def test_a_held_lock_on_the_log_holds_up_the_call_and_not_the_event_loop(workspace, top):
    async def main():
        with open(top / "log", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            call = asyncio.ensure_future(Gate(workspace, policy()).session(audit=top / "log").authorize("job", {}))
            assert (await asyncio.wait([call], timeout=0.3))[0] == set()
        return await call

    assert asyncio.run(main()).allowed
    assert len(events_in(top / "log")) == 1


def test_a_policy_s_patterns_are_masked_and_its_approvers_stay_named(workspace):
    events, rules = [], policy(default="ask", redact=["@email", r"CUST-\d+", r"\d{4} \d{4}"])
    answer = Approval("allow", note="told bo@example.org", approver="ada@example.org")
    options = {"on_approval": lambda _: answer, "on_event": events.append, "context": {"user": "zoë@example.co.uk"}}
    session = Gate(workspace, rules).sync_session(**options)
    command = "mail -s 'é CUST-42 1234 5678' kim+a@example.org; npm i left-pad@1.3.0"
    assert session.authorize("bash", {"command": command}).input == {"command": command}
    session.authorize("send", {"to": {"a@example.org": 1, "b@example.org": ["\ud800 CUST-1"]}})
    assert [event["input"] for event in events] == [
        {"command": "mail -s 'é __REDACTED__ __REDACTED__' __REDACTED__; npm i left-pad@1.3.0"},
        {"to": {"__REDACTED__": 1, "__REDACTED__#1": ["\\ud800 __REDACTED__"]}},
    ]
    assert set(re.findall(r"\w+@example|CUST", json.dumps(events))) == {"ada@example"}


def test_a_pattern_masks_a_number_too(workspace):
    events = []
    session = Gate(workspace, policy(redact=r"4\d{15}")).sync_session(on_event=events.append)
    session.authorize("pay", {"card": 4111111111111111, "amount": 12.5, "save": True})
    assert events[0]["input"] == {"card": "__REDACTED__", "amount": 12.5, "save": True}


@pytest.mark.parametrize("secret", ["kimberley@example.org", "4111 2222 3333 4444", "ghp_" + "Ab3dE6gH9j" * 4])
def test_a_secret_is_masked_where_the_reason_cuts_it_short(workspace, secret):
    events, rules = [], policy(default="deny", redact=["@email", r"\d{4}(?: \d{4}){3}"])
    session = Gate(workspace, rules).sync_session(on_event=events.append)
    for shown in (1, 10, 18):
        start = f"send {'x' * (113 - shown)} "
        assert f"{start}{secret[:shown]}…" in session.authorize("bash", {"command": f"{start}{secret} on"}).text
        assert f"`{start}__REDACTED__…`" in events[-1]["reason"]


def test_only_a_layer_that_may_grant_can_hide_text_from_the_log(workspace, top):
    (top / "user.toml").write_text('redact = ["@email"]')
    events, files = [], permission_file_policy(workspace, user_file=top / "user.toml")
    session = Gate(workspace, files).sync_session(on_event=events.append)
    for project in ('redact = [".+"]', "["):
        (workspace / ".gatepost/policy.toml").write_text(project)
        session.authorize("bash", {"command": "mail kim@example.org"})
    assert [event["input"] for event in events] == [{"command": "mail __REDACTED__"}] * 2


@pytest.mark.parametrize(("pattern", "why"), [("(", "not valid"), ("@emial", "did you mean `@email`"), ("a*", "empty")])
def test_a_pattern_that_cannot_work_is_refused(pattern, why):
    with pytest.raises(PolicyError, match=why):
        policy(redact=pattern)
