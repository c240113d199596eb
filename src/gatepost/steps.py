"""Steps let blocking and async callers share one body of logic.

Judging is a generator that yields each piece of users' code for its driver to call, and is sent the result. So the
core has no event loop, and a session can race those calls against cancellation.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator
from typing import Any, Self, TypeAlias, TypeVar

from msgspec import Struct

from gatepost.errors import GatepostError, UsageError, describe

T = TypeVar("T")


class Fault(GatepostError):
    """Users' code broke while a call was being judged. The call is denied, with this as the reason."""


class Step(Struct, frozen=True):
    """A call to users' code, which may be sync or async. A session abandons it if the request is cancelled."""

    name: str
    """How messages refer to the code."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    @classmethod
    def of(cls, role: str, function: Callable[..., Any], *arguments: Any) -> Self:
        """A step that is named by its role, such as `callback`, and by its function."""
        return cls(f"{role} `{getattr(function, '__qualname__', type(function).__qualname__)}`", function, arguments)


class UncancellableStep(Step, frozen=True):
    """Code that runs to its end even if the call is cancelled, such as an audit write."""


class BlockingStep(UncancellableStep, frozen=True):
    """gatepost's own blocking code, such as a query. An async session runs it in a thread."""


Steps: TypeAlias = Generator[Step, Any, T]


def guarded(step: Step) -> Steps[Any]:
    """Take a step, and raise `Fault` if its code raises."""
    try:
        return (yield step)
    except Exception as error:
        raise Fault(f"{step.name} raised {describe(error)}") from error


def run_blocking(steps: Steps[T]) -> T:
    """Drive `steps` to its result. Async code on the way is the caller's mistake."""
    waiting = _advance(steps, steps.send, None)
    if isinstance(waiting, _Waiting):
        steps.close()
        getattr(waiting.result, "close", lambda: None)()
        raise UsageError(f"{waiting.step.name} is async", help="use `await gate.acheck(…)`, or a session")
    return waiting


async def run_async(steps: Steps[T]) -> T:
    result = run_eagerly(steps)
    return await result if isinstance(result, Awaitable) else result


def run_eagerly(steps: Steps[T]) -> T | Awaitable[T]:
    """Drive `steps` to its result, or to an awaitable of it if some of the code is async."""
    waiting = _advance(steps, steps.send, None)
    return _finish(steps, waiting) if isinstance(waiting, _Waiting) else waiting


class _Waiting(Struct, frozen=True):
    step: Step
    result: Awaitable[Any]


def _advance(steps: Steps[T], resume: Callable[[Any], Step], value: Any) -> T | _Waiting:
    while True:
        try:
            step = resume(value)
        except StopIteration as done:
            result: T = done.value
            return result
        try:
            resume, value = steps.send, step.function(*step.arguments)
        except Exception as error:
            resume, value = steps.throw, error
        if isinstance(value, Awaitable):
            return _Waiting(step, value)


async def _finish(steps: Steps[T], waiting: T | _Waiting) -> T:
    while isinstance(waiting, _Waiting):
        try:
            value = await waiting.result
        except Exception as error:
            waiting = _advance(steps, steps.throw, error)
        else:
            waiting = _advance(steps, steps.send, value)
    return waiting
