"""Callbacks, handlers and modes, in a session."""

import sys
import threading

import pytest

from gatepost import (
    AddRules,
    Allow,
    Ask,
    Deny,
    RemoveRules,
    Tool,
    UsageError,
    composite_handler,
    mode_handler,
    path_safety_handler,
    policy,
    rule_based_handler,
    tool,
)


def test_a_callback_is_asked_once_however_often_the_call_is_judged(bench):
    seen = []
    session = bench.open(lambda request: seen.append(request) or Ask("sure?"), on_approval=lambda request: "allow")
    assert bench.write(session, "src/../new.txt").ran
    (request,) = seen
    assert (request.tool_name, request.input["path"], request.affected_paths) == ("write_file", "new.txt", ("new.txt",))
    assert (request.kind, request.side_effect, request.destructive) == ("write", "idempotent", False)
    assert (request.mode, request.signal.cancelled, len(request.actions)) == ("default", False, 1)


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("other.txt", None),
        ("hr/x", "denied by rule"),
        ("../outside/x", "outside the workspace"),
        (".gatepost/policy.toml", "no agent may change"),
        (".env.local", "nobody to ask"),
        (7, "`path` must be a string"),
    ],
)
def test_rewritten_input_passes_every_check_again(bench, path, refusal):
    seen = []
    rewrite = bench.fn(lambda request: seen.append(1) or Allow({"path": path, "content": "x"}))
    result = bench.write(bench.open(composite_handler(policy(deny=["Edit(hr/**)"]), rewrite)))
    assert (result.ran, bench.exists(), bench.exists("other.txt")) == (not refusal, False, not refusal)
    assert (refusal or "wrote") in result.text
    assert (seen, [event["input"]["path"] for event in bench.events]) == ([1], [path])


@pytest.mark.parametrize(
    "answer", [lambda: None, lambda: True, lambda: "yes", lambda: 1 / 0, lambda: Allow(effects=[1])]
)
def test_a_broken_callback_closes_the_gate(bench, answer):
    result = bench.write(bench.open(lambda request: answer()))
    assert (bench.exists(), bench.outcomes()) == (False, [("deny", "auto", "denied")])
    assert "callback `" in result.text


def test_a_callback_that_exits_does_not_end_the_program(bench):
    assert "SystemExit" in bench.write(bench.open(lambda request: sys.exit(3))).text


@pytest.mark.parametrize("answer", ["allow", "deny"])
def test_effects_and_rules_apply_in_order_and_only_when_finally_allowed(bench, answer):
    effects = []
    first = bench.fn(lambda request: Allow(None, [{"type": "a"}, {"type": "b"}], [AddRules("deny", ["read_file"])]))
    second = bench.fn(lambda request: Allow(effects=[{"type": "c"}]))
    session = bench.open(
        composite_handler(first, second, policy(ask=["write_file"])),
        on_approval=lambda request: answer,
        on_effect=lambda effect: effects.append((effect["type"], bench.exists())),
    )
    bench.write(session)
    assert effects == ([("a", False), ("b", False), ("c", False)] if answer == "allow" else [])
    assert bench.call(session, "read_file", {"path": "notes.txt"}).ran == (answer == "deny")


def test_a_failing_effect_stops_the_call_and_its_rules(bench):
    answer = Allow(effects=[{"type": "a"}], updated_permissions=[AddRules("deny", ["bash"])])
    session = bench.open(lambda request: answer, on_effect=lambda effect: 1 / 0)
    assert "`on_effect` raised ZeroDivisionError" in bench.write(session).text
    assert (bench.exists(), bench.do(session, "handoff")["rules"]) == (False, [])


def test_a_session_rule_lifts_only_the_asks_of_a_mode_default_or_callback(bench):
    changes = {"README.md": AddRules("allow", ["write_file"]), "LICENSE": RemoveRules(["write_file", "Edit(hr/**)"])}

    def callback(request):
        path = request.input["path"]
        return Allow(updated_permissions=[changes[path]]) if path in changes else "ask"

    rules = policy(ask=["Edit(docs/**)"], deny=["Edit(hr/**)"], default="mode")
    session = bench.open(composite_handler(rules, bench.fn(callback)))

    def written():
        return [path for path in ("new.txt", "docs/b", "hr/b", ".env.local") if bench.write(session, path).ran]

    assert written() == []
    bench.call(session, "read_file", {"path": "README.md"})
    assert written() == ["new.txt"]
    bench.call(session, "read_file", {"path": "LICENSE"})
    assert written() == []
    assert bench.write(session, "hr/b").verdict.decision == "deny"


@pytest.mark.parametrize(("strategy", "decision"), [("deny-wins", "deny"), ("first-wins", "ask")])
def test_the_handlers_compose(bench, strategy, decision):
    handlers = path_safety_handler(), mode_handler("accept-edits"), rule_based_handler(deny=["Bash(touch *)"])
    session = bench.open(composite_handler(*handlers, strategy=strategy))
    assert bench.write(session).ran
    assert bench.call(session, "bash", {"command": "touch x"}).verdict.decision == decision


def test_set_mode_holds_from_the_next_call_and_for_this_session_alone(bench):
    session = bench.open()
    decisions = []
    for mode in ("plan", "autoEdit", "default"):
        session.set_mode(mode)
        decisions.append(bench.write(session).verdict.decision)
    assert decisions == ["deny", "allow", "ask"]
    assert [event["mode"] for event in bench.events] == ["plan", "accept-edits", "default"]
    session.set_mode("yolo")
    assert (session.mode, session._entry.setup.gate_state().mode) == ("bypass-permissions", "default")


def test_a_mode_set_while_a_callback_thinks_holds_for_that_call(bench):
    session = bench.open(lambda request: session.set_mode("plan") or "allow")
    assert "plan mode denies" in bench.write(session).text
    assert not bench.exists()


def test_an_interrupt_ends_the_calls_not_yet_started_and_the_session_lives_on(bench, person):
    started, go_on = threading.Event(), threading.Event()
    answers = {"write_file": "ask", "bash": Deny("stop", interrupt=True)}
    slow = tool(name="slow")(lambda: started.set() or go_on.wait(30))
    session = bench.open(lambda r: answers.get(r.tool_name, "allow"), tools=[slow], on_approval=person.approve)
    running = bench.start(session, "call", "slow", {})
    started.wait(30)
    waiting = [bench.queue(session, "a"), bench.queue(session.child("helper"), "b")]
    person.wait()
    result = bench.call(session, "bash", {"command": "ls"})
    go_on.set()
    assert (result.interrupt, result.text) == (True, "Permission denied: stop")
    assert [(each.result().outcome, each.result().interrupt) for each in waiting] == [("cancelled", True)] * 2
    assert (running.result().output, running.result().interrupt) == (True, True)
    assert (person.paths, bench.exists("a"), bench.exists("b")) == (["a"], False, False)
    after = bench.call(session, "read_file", {"path": "notes.txt"})
    assert (after.ran, after.interrupt, len(bench.events)) == (True, False, 5)


def test_an_interrupt_holds_though_a_later_callback_breaks(bench):
    handlers = bench.fn(lambda request: Deny("stop", interrupt=True)), bench.fn(lambda request: None)
    assert bench.write(bench.open(composite_handler(*handlers))).interrupt


@pytest.mark.parametrize(
    ("name", "input", "text"),
    [
        ("nothing", {}, "Permission denied: there is no tool `nothing` to run"),
        ("read_file", {}, "Permission denied: invalid input: `path` is missing"),
        ("read_file", None, "Permission denied: invalid input: `input` must be an object, not null"),
        ("read_file", {"path": "gone"}, "Error: `gone`: no such file or directory"),
        ("divide", {"by": 0}, "Error: ZeroDivisionError: division by zero"),
        ("divide", {"by": 2}, "0.5"),
    ],
)
def test_whatever_happens_is_a_result_with_one_event(bench, name, input, text):
    def divide(by: int):
        return 1 / by

    assert bench.call(bench.open(policy(), tools=[bench.fn(divide)]), name, input).text == text
    assert len(bench.events) == 1


def test_a_misspelt_option_is_refused(bench):
    with pytest.raises(UsageError, match="did you mean `dry_run`"):
        bench.open(dryrun=True)


def test_a_policy_that_a_callback_consults_judges_the_input_as_it_was_validated(bench):
    paths = iter(["vault.ini", "notes.txt"])
    tool = Tool(name="next", kind="readonly", reads="path", validate=lambda _: {"path": next(paths)})
    rules = policy(deny=["Read(vault.ini)"])
    session = bench.open(lambda request: rules.check(request), tools=[tool])
    assert not bench.do(session, "authorize", "next", {}).allowed
