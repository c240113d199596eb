"""What users' code has answered about one call.

A session may judge a call several times: when its turn at the prompt comes, and after the answer. The answers are
kept, so that a callback or a validation runs again only for input that it has not seen.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from gatepost.errors import describe
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule, is_quorum, strings
from gatepost.steps import Fault, Step, Steps, guarded
from gatepost.text import brief
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import Input, Tool
from gatepost.verdicts import AddRules, Allow, Ask, Deny, RemoveRules

_PLAIN: Mapping[str, Allow | Ask | Deny] = {"allow": Allow(), "ask": Ask(), "deny": Deny()}


class InputRewritten(Exception):
    """A callback has replaced the input, so judging starts again."""

    def __init__(self, input: Input) -> None:
        self.input = input


class CallbackAnswer(Struct, frozen=True):
    input: Input
    answer: Allow | Ask | Deny
    depth: int
    """Which session the callback belongs to: 0 for the root, 1 for its child, and so on."""
    function: object


class Answers(Struct, eq=False):
    """The answers of users' code about one call."""

    by_callback: dict[object, CallbackAnswer] = {}
    consulted: dict[Any, None] = {}
    """The policies that callbacks have handed the request on to. Their limits hold as the gate's own do."""
    _rewriters: list[object] = []
    _validations: list[tuple[Input, Input | Exception]] = []

    def __iter__(self) -> Iterator[CallbackAnswer]:
        return iter(self.by_callback.values())

    def with_validations_only(self) -> Answers:
        """A fresh set for judging the same call under another policy, which must see the input as it was validated."""
        fresh = Answers()
        fresh._validations = self._validations
        return fresh

    def validated(self, tool: Tool, input: Input) -> Steps[Input]:
        """Run the tool's own validation as a step, so that a session can race it against cancellation."""
        assert tool.validate is not None
        outcome = next((outcome for seen, outcome in self._validations if _is_same(seen, input)), None)
        if outcome is None:
            try:
                outcome = yield Step(f"the validation of `{tool.name}`", tool.validate, (copy_input(input),))
            except Exception as error:
                outcome = error
            self._validations.append((input, outcome))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def of(self, callback: object, step: Step, call: Call, depth: int) -> Steps[Allow | Ask | Deny]:
        """The callback's answer, which `step` asks for. Raises `InputRewritten`, at most once for each callback."""
        earlier = self.by_callback.get(callback)
        if earlier and _is_same(earlier.input, call.input):
            return earlier.answer
        answer = read_answer((yield from guarded(step)), step.name)
        self.by_callback[callback] = CallbackAnswer(call.input, answer, depth, step.function)
        if not isinstance(answer, Allow) or answer.updated_input is None or callback in self._rewriters:
            return answer
        input = copy_input(answer.updated_input)
        if _is_same(input, call.input):
            return answer
        input = call.from_view(input)
        order = list(self.by_callback)
        if self._rewriters and order.index(callback) < order.index(self._rewriters[-1]):
            raise Fault(f"{step.name} and a later callback keep rewriting each other's input")
        self._rewriters.append(callback)
        self.by_callback[callback] = CallbackAnswer(input, answer, depth, step.function)
        raise InputRewritten(input)


def lasting_name(function: Any) -> str:
    """A name for a callback that is the same in each process that runs it, and differs for another callback."""
    while isinstance(function, partial):
        function = function.func
    function = getattr(function, "__wrapped__", function)
    # One method may serve many classes, so an object goes by its own class.
    owner = getattr(function, "__self__", function)
    named = owner if hasattr(owner, "__qualname__") else type(owner)
    module, name = named.__module__, named.__qualname__
    if module == "__main__":
        module = getattr(sys.modules.get(module), "__file__", module)
    if name.endswith("<lambda>"):
        name += f":{function.__code__.co_firstlineno}"
    return f"{module}:{name}" if owner is function else f"{module}:{name}.{function.__name__}"


def _is_same(first: Input, second: Input) -> bool:
    return first is second or (first == second and repr(first) == repr(second))  # `==` alone takes 1 for True


def read_answer(value: object, who: str) -> Allow | Ask | Deny:
    """Check what a callback returned. Raises `Fault` if it is no answer."""
    if isinstance(value, str) and value in _PLAIN:
        return _PLAIN[value]
    if isinstance(value, Ask) and not is_quorum(value.quorum):
        raise Fault(f"{who} gave an `Ask` whose `quorum` is not a whole number from 1 up")
    if isinstance(value, Ask | Deny):
        return value
    if not isinstance(value, Allow):
        raise Fault(f"{who} answered `{brief(repr(value))}`, which is not allow, ask or deny")
    try:
        effects = msgspec.json.decode(msgspec.json.encode(list(value.effects)))
        if not all(isinstance(effect, dict) and isinstance(effect.get("type"), str) for effect in effects):
            raise ValueError("each effect must be a JSON object with a `type`")
        changes = tuple(map(_read_change, value.updated_permissions))
    except (TypeError, ValueError, msgspec.MsgspecError) as error:
        raise Fault(f"{who} gave an `Allow` that cannot be used: {describe(error)}") from error
    return Allow(value.updated_input, tuple(effects), changes)


def _read_change(change: object) -> AddRules | RemoveRules:
    if isinstance(change, RemoveRules):
        return RemoveRules(strings(change.rules, "rules"))
    if not isinstance(change, AddRules):
        raise TypeError("`updated_permissions` takes `AddRules` and `RemoveRules`")
    texts = strings(change.rules, "rules")
    return AddRules(Rule(change.effect, texts or "*").effect, texts)  # building the rule checks the effect and texts
