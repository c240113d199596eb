"""Cancelling, code that ignores it, closing, and handing off."""

import asyncio
import contextlib
import dataclasses
import json
import subprocess
import sys
import threading

import pytest

from gatepost import (
    AddRules,
    Allow,
    Approval,
    Gate,
    Rule,
    SessionBusy,
    Tool,
    ToolContext,
    UsageError,
    compose_policies,
    policy,
    tool,
)

WRITE = "write_file", {"path": "new.txt", "content": "hi"}


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine, code that heeds its signal may be slow to end."""
    for module in ("blocking_driver", "async_driver"):
        monkeypatch.setattr(f"gatepost.session.{module}.GRACE", 30)


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("stage", ["callback", "predicate", "check", "destructive", "approver"])
def test_each_kind_of_users_code_is_raced_and_its_late_yes_dropped(bench, stage):
    entered, released, ran = threading.Event(), threading.Event(), []

    def slow(argument):
        entered.set()
        released.wait(30)
        return "allow"

    traits = {stage: bench.fn(slow)} if stage in ("check", "destructive") else {}
    permissions = {"callback": slow, "predicate": policy(rules=[Rule("allow", where=bench.fn(slow))])}
    session = bench.open(
        permissions.get(stage, policy(default="ask" if stage == "approver" else "allow")),
        tools=[tool(name="ping", **traits)(lambda: ran.append(1))],
        on_approval=slow,
    )
    call = bench.start(session, "call", "ping", {})
    entered.wait(30)
    session.cancel()
    released.set()
    assert (call.result().outcome, ran) == ("cancelled", [])
    assert [(event["by"], event["outcome"]) for event in bench.events] == [("auto", "cancelled")]
    assert bench.call(session, "ping", {}).ran, "the session lives on"


@pytest.mark.parametrize("by", ["model", "callback", "approver"])
def test_validation_that_runs_users_code_is_raced(bench, by):
    entered, released = threading.Event(), threading.Event()

    @dataclasses.dataclass
    class Order:
        item: str

        def __post_init__(self):
            if self.item == "slow":
                entered.set()
                released.wait(30)
            if not self.item:
                raise ValueError("name an item")

    def buy(order: Order):
        return order.item

    slow = {"order": {"item": "slow"}}
    permission = {"callback": lambda request: Allow(slow), "approver": policy(default="ask")}.get(by)
    session = bench.open(permission, tools=[buy], on_approval=lambda request: Approval("allow", updated_input=slow))
    call = bench.start(session, "call", "buy", slow if by == "model" else {"order": {"item": "tea"}})
    entered.wait(30)
    session.cancel()
    assert call.result().outcome == "cancelled"
    with pytest.raises(SessionBusy, match="the validation of `buy` is still running"):
        bench.do(session, "handoff")
    released.set()
    bench.until(lambda: bench.start(session, "handoff").exception() is None)
    assert bench.call(session, "buy", slow).output == "slow"
    assert "invalid input: `order`: name an item" in bench.call(session, "buy", {"order": {"item": ""}}).text


@pytest.mark.parametrize("validate", [lambda input: None, lambda input: asyncio.sleep(0, input)])
def test_validation_that_gives_no_input_back_hides_nothing_from_the_rules(workspace, validate):
    gate = Gate(workspace, policy(deny=["Read(vault.ini)"]), tools=[Tool(name="show", validate=validate)])
    call = "show", {"path": "vault.ini"}
    for verdict in (gate.check(*call), gate.sync_session().authorize(*call).verdict):
        assert (verdict.decision, "must return the input" in verdict.reason) == ("deny", True)


def test_an_approver_that_makes_a_call_which_asks_does_not_wait_for_itself(workspace):
    told = []

    async def approver(request):
        told.extend([await session.call("read_file", {"path": "notes.txt"}), await session.call(*WRITE)])
        return "allow"

    session = Gate(workspace).session(on_approval=approver)
    assert asyncio.run(asyncio.wait_for(session.call("bash", {"command": "ls"}), 30)).ran
    assert [result.ran for result in told] == [True, False]
    assert "while answering another call" in told[1].text


@pytest.mark.parametrize("place", ["tool", "listener"])
def test_a_call_can_close_its_own_session(workspace, place):
    def leave(event=None):
        session.close()

    session = Gate(workspace, tools=[leave]).sync_session(on_event=leave if place == "listener" else None)
    assert "cancelled" in session.call("leave", {}).text
    with pytest.raises(UsageError, match="is closed"):
        session.call("leave", {})


@pytest.mark.usefixtures("patient")
def test_a_call_cancelled_while_queued_is_never_shown(bench, person):
    session = bench.open(on_approval=person.approve)
    child = session.child("helper")
    first, second, third = bench.queue(session, "a"), bench.queue(child.child("inner"), "b"), bench.queue(session, "c")
    child.cancel()
    assert second.result().outcome == "cancelled"
    person.answers += ["allow", "allow"]
    assert (first.result().ran, third.result().ran, person.paths) == (True, True, ["a", "c"])


@pytest.mark.usefixtures("patient")
def test_closing_cancels_the_prompt_and_the_queue(bench, person):
    session = bench.open(on_approval=person.approve)
    child = session.child("helper")
    calls = [bench.queue(session, "a"), bench.queue(child, "b")]
    person.wait()
    bench.do(session, "aclose")
    assert bench.outcomes() == [("ask", "auto", "cancelled")] * 2
    assert ([call.result().ran for call in calls], person.paths) == ([False, False], ["a"])
    assert person.asked[0].signal.cancelled
    with pytest.raises(UsageError, match="is closed"):
        bench.write(child)


def test_a_running_tool_gets_the_signal(bench):
    entered = threading.Event()

    def work(context: ToolContext):
        entered.set()
        return context.signal.wait(30)

    session = bench.open(policy(), tools=[bench.fn(work)])
    call = bench.start(session, "call", "work", {})
    entered.wait(30)
    session.cancel()
    assert (call.result().ran, call.result().error) == (True, True)
    assert call.result().text == "The call was cancelled while it ran."


def test_code_that_ignores_its_signal_blocks_the_session_until_it_ends(bench):
    entered, released = threading.Event(), threading.Event()

    def stubborn(request):
        entered.set()
        released.wait(30)
        return Approval("allow", scope="session")

    async def stubborn_async(request):
        entered.set()
        while not released.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.005)
        return Approval("allow", scope="session")

    approver = stubborn if bench.style == "blocking" else stubborn_async
    session = getattr(Gate(bench.workspace), bench.kind)(on_approval=approver)
    call = bench.start(session, "call", *WRITE)
    entered.wait(30)
    session.cancel()
    assert call.result().outcome == "cancelled"
    for target, *action in (
        (session, "call", *WRITE),
        (session.child("a"), "call", *WRITE),
        (session, "handoff"),
        (session, "aclose"),
    ):
        with pytest.raises(SessionBusy, match=r"approver `.*stubborn.*` is still running"):
            bench.do(target, *action)
    released.set()
    bench.until(lambda: bench.start(session, "handoff").exception() is None)
    assert (bench.exists(), bench.do(session, "handoff")["granted"]) == (False, [])
    assert bench.write(session).ran


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("style", ["async", "blocking"])
@pytest.mark.parametrize("times", [1, 5])
def test_cancelling_the_task_audits_the_call_and_frees_the_prompt(workspace, style, times):
    events, entered = [], threading.Event()

    def blocking(request):
        entered.set()
        return "allow" if request.input["path"] == "next" or request.signal.wait(30) else "deny"

    async def awaiting(request):
        entered.set()
        if request.input["path"] != "next":
            await request.signal.until_cancelled()
        return "allow"

    async def main():
        approver = blocking if style == "blocking" else awaiting
        async with Gate(workspace).session(on_approval=approver, on_event=events.append) as session:
            task = asyncio.create_task(session.call(*WRITE))
            following = asyncio.create_task(session.call("write_file", {"path": "next", "content": ""}))
            await asyncio.to_thread(entered.wait, 30)
            for _ in range(times):
                task.cancel()
                await asyncio.sleep(0)
            with pytest.raises(asyncio.CancelledError):
                await task
            await session.call("read_file", {"path": "notes.txt"})
            assert (await following).ran

    asyncio.run(main())
    assert [event["outcome"] for event in events] == ["cancelled", "allowed", "allowed"]
    assert not (workspace / "new.txt").exists()


def test_a_cancel_during_the_audit_write_stops_the_call_its_effects_and_its_rules(bench):
    effects = []
    answer = Allow(effects=[{"type": "a"}], updated_permissions=[AddRules("allow", ["bash"])])
    session = bench.open(lambda request: answer, on_event=lambda event: session.cancel(), on_effect=effects.append)
    assert bench.write(session).outcome == "cancelled"
    assert (bench.exists(), effects, bench.do(session, "handoff")["rules"]) == (False, [], [])


RESUME = """
import json, sys
from gatepost import Gate, policy
gate = Gate(sys.argv[1], policy(ask=["Edit(docs/**)"], default="mode"))
with gate.sync_session(resume=json.load(sys.stdin)) as session:
    writes = [session.call("write_file", {"path": p, "content": "hi"}).ran for p in ("docs/b", "docs/c", "hr/b", "c")]
    runs = [session.call("bash", {"command": command}).ran for command in ("ls", "pwd")]
    print(json.dumps([session.id, session.mode, writes, runs]))
"""


def test_another_process_resumes_from_a_handoff(bench):
    callback = bench.fn(lambda request: Allow(updated_permissions=[AddRules("deny", ["Edit(hr/**)"])]))
    permission = compose_policies(policy(ask=["Edit(docs/**)"], default="mode"), callback)
    session = bench.open(permission, on_approval=lambda request: Approval("allow", scope="session"))
    assert bench.write(session, "docs/b").ran
    assert bench.call(session, "bash", {"command": "ls"}).ran
    session.set_mode("accept-edits")
    state = json.dumps(bench.do(session, "handoff"))
    ended = subprocess.run([sys.executable, "-c", RESUME, bench.workspace], input=state, capture_output=True, text=True)
    assert json.loads(ended.stdout) == [session.id, "accept-edits", [True, False, False, True], [True, False]]


@pytest.mark.parametrize(
    ("first", "chosen", "second", "resumed"),
    [
        ("plan", "accept-edits", "plan", "accept-edits"),
        ("bypass-permissions", None, "plan", "plan"),
        (None, "accept-edits", "plan", "plan"),
        ("plan", None, None, "plan"),
        ("plan", None, "accept-edits", "plan"),
    ],
)
def test_a_handoff_keeps_the_mode_but_does_not_loosen_another_gates(workspace, first, chosen, second, resumed):
    session = Gate(workspace, mode=first).sync_session()
    if chosen:
        session.set_mode(chosen)
    assert Gate(workspace, mode=second).sync_session(resume=session.handoff()).mode == resumed


def test_a_handoff_is_refused_for_a_child_and_with_calls_in_flight(bench, person):
    session = bench.open(on_approval=person.approve)
    with pytest.raises(UsageError, match="a child cannot"):
        bench.do(session.child("helper"), "handoff")
    call = bench.queue(session, "a")
    with pytest.raises(UsageError, match="still in flight"):
        bench.do(session, "handoff")
    person.answers.append("allow")
    assert call.result().ran


@pytest.mark.parametrize("change", [{"v": 2}, {"mode": "fast"}, {"granted": ["Bash("]}, {"workspace": "/"}, {"x": 1}])
def test_state_that_is_not_a_handoff_of_this_workspace_is_refused(workspace, change):
    gate = Gate(workspace)
    with pytest.raises(UsageError, match="`resume` is"):
        gate.sync_session(resume=gate.sync_session().handoff() | change)
