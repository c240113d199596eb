"""Running a call's steps for a blocking caller, with users' code raced against cancellation."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Generator
from contextvars import copy_context
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from gatepost.session.tree import Latch, RunningCall, SessionTree
from gatepost.steps import Step

T = TypeVar("T")

GRACE = 0.25
"""Seconds that cancelled code gets to end before it is tracked as ignoring its signal."""
TOOL_GRACE = 2.0
"""The same for a running tool, which may have processes to kill and a sandbox to clear away."""


class Cancelled(BaseException):
    """Thrown into a call's steps. It is no `Exception`, so that nothing takes it for a fault."""


class UncancellableStep(Step, frozen=True):
    """Users' code that runs to its end even if the call is cancelled, such as an audit write."""


class BlockingStep(UncancellableStep, frozen=True):
    """gatepost's own blocking code, such as a query, which an async caller leaves to a thread."""


class Work(Step, frozen=True):
    """The tool itself. Its `role` is its whole name."""

    @property
    def name(self) -> str:
        return self.role


class Wait(Struct, frozen=True):
    latch: Latch
    timeout: float | None = None


Flow: TypeAlias = Generator[Step | Wait, Any, T]


class Job:
    """A step in a thread of its own."""

    def __init__(self, step: Step, then: Callable[[Any], Any] = lambda value: value) -> None:
        self.ended = Latch()
        self._value: Any = None
        self._error: BaseException | None = None
        threading.Thread(target=copy_context().run, args=(self._run, step, then), daemon=True).start()

    def _run(self, step: Step, then: Callable[[Any], Any]) -> None:
        try:
            self._value = then(step.function(*step.arguments))
        except BaseException as error:
            self._error = error
        self.ended.open()

    def result(self) -> Any:
        if self._error is not None:
            raise as_fault(self._error)
        return self._value


def as_fault(error: BaseException) -> BaseException:
    """A `sys.exit()` or a stray cancellation in users' code is that code's failure, not the caller's end."""
    return error if isinstance(error, Exception | KeyboardInterrupt) else RuntimeError(f"it ended with {error!r}")


def drive(flow: Flow[T], family: SessionTree, flight: RunningCall) -> T:
    resume: Callable[[Any], Step | Wait] = flow.send
    value: Any = None
    interruption = None
    while True:
        try:
            step = resume(value)
        except StopIteration as done:
            if interruption:
                raise interruption from None
            result: T = done.value
            return result
        try:
            resume, value = flow.send, _perform(step, family, flight)
        except KeyboardInterrupt as error:
            flight.signal.cancel()
            resume, value, interruption = flow.throw, Cancelled(), error
        except BaseException as error:
            resume, value = flow.throw, error if isinstance(error, Cancelled) else as_fault(error)


def _perform(step: Step | Wait, family: SessionTree, flight: RunningCall) -> Any:
    if isinstance(step, UncancellableStep):
        return finish(step.function(*step.arguments), None)
    if flight.signal.cancelled:
        raise Cancelled
    if isinstance(step, Wait):
        return _wait(step.latch, flight, step.timeout)
    if isinstance(step, Work):  # in the caller's own thread, as it would run without a gate
        value = finish(step.function(*step.arguments), flight)
        if flight.signal.cancelled:
            raise Cancelled
        return value
    job = Job(step, lambda value: finish(value, flight))
    try:
        _wait(job.ended, flight, None)
    except (Cancelled, KeyboardInterrupt):
        flight.signal.cancel()
        try:
            _wait(job.ended, None, GRACE)
        finally:
            family.track(flight, step.name, job.ended)
        raise
    return job.result()


def _wait(latch: Latch, flight: RunningCall | None, timeout: float | None) -> None:
    woken = threading.Event()
    latch.then(woken.set)
    if flight is None:
        woken.wait(timeout)
        return
    with flight.signal.on_cancel(woken.set):
        woken.wait(timeout)
    if flight.signal.cancelled:
        raise Cancelled


def wait_for(latch: Latch) -> None:
    _wait(latch, None, None)


def finish(value: Any, flight: RunningCall | None) -> Any:
    """`value`, awaited in an event loop of its own if it needs one."""
    if not isinstance(value, Awaitable):
        return value
    import asyncio

    async def awaited() -> Any:
        task, loop = asyncio.ensure_future(value), asyncio.get_running_loop()
        if flight is None:
            return await task
        with flight.signal.on_cancel(lambda: loop.call_soon_threadsafe(task.cancel)):
            return await task

    # The caller's thread may be running a loop already.
    job = Job(Step("", asyncio.run, (awaited(),)))
    wait_for(job.ended)
    if flight and flight.signal.cancelled:
        raise Cancelled
    return job.result()
