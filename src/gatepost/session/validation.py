"""Validation that runs users' code, made a step of its own so that it races cancellation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from gatepost.policies.callbacks import Answers, CallbackPolicy, Rewritten, same_input
from gatepost.rules.call import Call, Scene
from gatepost.steps import Step, Steps
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import Input, InvalidInput
from gatepost.verdicts import Allow, Ask, Deny


class Validating(Answers):
    """Validates each input of one call ahead of its judging, which then only looks the outcome up."""

    def __init__(self, name: str, validate: Callable[[Input], Input]) -> None:
        super().__init__()
        self._name, self._validate = name, validate
        self._outcomes: list[tuple[Input, Input | Exception]] = []

    def prepare(self, scene: Scene, input: Any) -> Steps[Scene]:
        """The scene to judge `input` in."""
        with suppress(InvalidInput):  # judging says what is wrong with it
            yield from self._learn(copy_input(input))
        tool = replace(scene.tools[self._name], validate=self._recall, _quick=True)
        return replace(scene, tools={**scene.tools, self._name: tool})

    def of(self, callback: CallbackPolicy, call: Call) -> Steps[Allow | Ask | Deny]:
        try:
            return (yield from super().of(callback, call))
        except Rewritten as rewritten:
            yield from self._learn(rewritten.input)
            raise

    def _learn(self, input: Input) -> Steps[None]:
        if self._outcome(input) is None:
            try:
                outcome = yield _Validation(f"the validation of `{self._name}`", self._validate, (copy_input(input),))
            except Exception as error:
                outcome = error
            self._outcomes.append((input, outcome))

    def _outcome(self, input: Input) -> Input | Exception | None:
        return next((outcome for known, outcome in self._outcomes if same_input(known, input)), None)

    def _recall(self, input: Input) -> Input:
        outcome = self._outcome(input)
        if isinstance(outcome, Exception):
            raise outcome
        return self._validate(input) if outcome is None else outcome


class _Validation(Step, frozen=True):
    @property
    def name(self) -> str:
        return self.role
