"""Putting an ask to a person, one prompt at a time."""

import asyncio
import time

import pytest

from gatepost import Approval, Gate, permission_file_policy, policy
from gatepost.tools import files


def test_the_approver_sees_the_input_findings_agent_and_diff(bench):
    seen = []
    session = bench.open(on_approval=lambda request: seen.append(request) or "allow")
    edit = {"path": "notes.txt", "old": "text", "new": "prose"}
    assert bench.call(session.child("writer"), "edit_file", edit).ran
    (request,) = seen
    assert (request.input, request.agent, request.rules) == (edit, "main/writer", ("Edit(./notes.txt)",))
    assert [finding.decision for finding in request.findings] == ["ask"]
    assert request.diff == "--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n-# text\n+# prose\n"
    assert bench.outcomes() == [("ask", "user", "allowed")]


@pytest.mark.parametrize("edited", [None, {"path": "notes.txt", "content": "newer\n"}])
def test_a_yes_does_not_hold_for_a_file_that_changed_under_its_diff(bench, edited):
    diffs = []

    def approve(request):
        diffs.append(request.diff)
        notes.write_text("an hour's work\n")
        return Approval("allow", updated_input=edited) if len(diffs) == 1 else "deny"

    notes = bench.workspace / "notes.txt"
    result = bench.call(bench.open(on_approval=approve), "write_file", {"path": "notes.txt", "content": "new\n"})
    assert ["-an hour's work" in diff for diff in diffs] == [False, True]
    assert (result.ran, notes.read_text()) == (False, "an hour's work\n")


def test_the_diff_of_a_queued_edit_starts_from_the_edit_before_it(workspace, monkeypatch):
    write, diffs = files.write_file, []
    monkeypatch.setattr(files, "write_file", lambda *args, **input: time.sleep(0.1) or write(*args, **input))

    async def write_twice():
        async with Gate(workspace).session(
            on_approval=lambda request: diffs.append(request.diff) or "allow"
        ) as session:
            await asyncio.gather(*(session.call("write_file", {"path": "a", "content": f"{n}\n"}) for n in (1, 2)))

    asyncio.run(write_twice())
    assert [diff.partition("@@\n")[2] for diff in diffs] == ["+1\n", "-1\n+2\n"]


@pytest.mark.parametrize("decision", ["allow", "deny"])
def test_the_model_reads_the_note(bench, decision):
    result = bench.write(bench.open(on_approval=lambda request: Approval(decision, note="use docs/")))
    assert result.text.endswith("Note from the approver: use docs/")
    assert (bench.exists(), bench.events[0]["note"]) == (decision == "allow", "use docs/")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (None, "nobody to ask"),
        (lambda request: None, "answered `None`"),
        (lambda request: True, "answered `True`"),
        (lambda request: "ask", "answered `'ask'`"),
        (lambda request: 1 / 0, "raised ZeroDivisionError"),
        (lambda request: Approval("allow", scope="forever"), "chose the scope `forever`"),
        (lambda request: Approval("allow", updated_input=[1]), "the approver's input is invalid"),
    ],
)
def test_without_a_clear_yes_the_call_does_not_run(bench, answer, reason):
    result = bench.write(bench.open(**({"on_approval": answer} if answer else {})))
    assert reason in result.text
    assert (bench.exists(), bench.outcomes()) == (False, [("ask", "auto", "denied")])


@pytest.mark.parametrize(("path", "ran"), [("b", True), ("hr/b", False), ("../b", False), (".gatepost/b", False)])
def test_edited_input_passes_every_check_again(bench, path, ran):
    approval = Approval("allow", updated_input={"path": path, "content": "edited"})
    result = bench.write(bench.open(policy(deny=["Edit(hr/**)"], default="ask"), on_approval=lambda request: approval))
    assert (result.ran, bench.exists(path), bench.exists()) == (ran, ran, False)
    assert [event["input"]["path"] for event in bench.events] == [path]


@pytest.mark.parametrize(
    ("permission", "scope", "prompts"),
    [("default", "once", "1121"), ("default", "session", "11"), (policy(ask=["write_file"]), "session", "121")],
    ids=["once", "a rule", "the exact call"],
)
def test_a_scope_spares_later_prompts(bench, permission, scope, prompts):
    asked = []
    session = bench.open(
        permission, on_approval=lambda r: asked.append(r.input["content"]) or Approval("allow", scope=scope)
    )
    for path, content in ("a1", "a1", "a2", "b1"):
        assert bench.write(session, path, content).ran
    assert "".join(asked) == prompts


def test_approving_a_line_that_does_nothing_grants_nothing_else(bench):
    asked = []
    session = bench.open(on_approval=lambda request: asked.append(request.rules) or Approval("allow", scope="session"))
    for command in ("true", "true", "ls"):
        assert bench.call(session, "bash", {"command": command}).ran
    assert asked == [(), ("Bash(ls)",)]


def test_a_remembered_call_is_still_denied_later(bench):
    session = bench.open(policy(ask=["write_file"]), on_approval=lambda request: Approval("allow", scope="session"))
    assert bench.write(session).ran
    session.set_mode("plan")
    assert not bench.write(session).ran


def test_prompts_come_one_at_a_time_in_order_across_children(bench, person):
    session = bench.open(on_approval=person.approve)
    child = session.child("a")
    askers = [child, session, child.child("b"), session.child("c")]
    calls = [bench.queue(asker, str(number)) for number, asker in enumerate(askers)]
    assert bench.call(session, "read_file", {"path": "notes.txt"}).ran, "an allowed call does not wait"
    person.wait()
    assert person.paths == ["0"]
    person.answers += ["allow", "deny", None, "allow"]
    assert [call.result().ran for call in calls] == [True, False, False, True]
    assert [request.agent for request in person.asked] == ["main/a", "main", "main/a/b", "main/c"]
    assert person.most_open == 1


def test_calls_made_together_keep_their_order_though_their_callbacks_do_not(workspace, monkeypatch):
    monkeypatch.setattr("gatepost.session.pipeline._ORDER_WAIT", 30)
    asked = []

    async def callback(request):
        await asyncio.sleep({"a": 0.01, "b": 0.05}.get(request.input["path"], 0))
        return "ask"

    async def main():
        session = Gate(workspace, callback).session(on_approval=lambda r: asked.append(r.input["path"]) or "deny")
        await asyncio.gather(*(session.call("read_file", {"path": path}) for path in "abcd"))

    asyncio.run(main())
    assert asked == list("abcd")


def test_a_grant_spares_the_calls_that_are_queued(bench, person):
    session = bench.open(on_approval=person.approve)
    calls = [bench.queue(session, "a"), bench.queue(session.child("helper"), "a")]
    person.answers.append(Approval("allow", scope="session"))
    assert ([call.result().ran for call in calls], person.paths) == ([True, True], ["a"])


@pytest.mark.parametrize("change", ["mode", "rule", "broken file"])
def test_a_change_while_a_prompt_is_open_holds_for_it_and_for_the_queue(bench, person, change):
    session = bench.open(permission_file_policy(bench.workspace), on_approval=person.approve)
    calls = [bench.queue(session, "a"), bench.queue(session, "b")]
    person.wait()
    if change == "mode":
        session.set_mode("plan")
    else:
        (bench.workspace / ".gatepost/policy.toml").write_text(
            'deny = ["write_file"]' if change == "rule" else "deny ="
        )
    person.answers.append("allow")
    assert [call.result().verdict.decision for call in calls] == ["deny", "deny"]
    assert (person.paths, bench.exists("a"), bench.exists("b"), len(bench.events)) == (["a"], False, False, 2)


def test_a_call_that_would_now_do_something_else_is_put_to_the_person_again(bench, person):
    link = bench.workspace / "current"
    link.symlink_to("notes.txt")
    call = bench.start(
        bench.open(policy(default="ask"), on_approval=person.approve), "call", "read_file", {"path": "current"}
    )
    person.wait()
    link.unlink()
    link.symlink_to(".env")
    person.answers += ["allow", "deny"]
    assert not call.result().ran
    assert "read `.env`" in person.asked[1].reason


def test_authorize_runs_nothing_and_can_leave_the_ask_to_the_host(bench):
    input = {"path": "new.txt", "content": "hi"}
    result = bench.do(bench.open(on_approval=lambda request: "allow"), "authorize", "write_file", input)
    assert (result.allowed, result.ran, result.input, bench.exists()) == (True, False, input, False)
    assert not bench.do(bench.open(), "authorize", "write_file", input, defer=True).allowed
    assert bench.outcomes() == [("ask", "user", "allowed"), ("ask", "policy", "deferred")]
