"""Running a call's steps for a blocking caller, with users' code raced against cancellation."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Generator
from contextvars import copy_context
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from gatepost.session.tree import Latch, RunningCall, SessionTree
from gatepost.signals import Signal
from gatepost.steps import Step, UncancellableStep

T = TypeVar("T")

GRACE = 0.25
"""Seconds that cancelled code gets to end before it is tracked as ignoring its signal."""
TOOL_GRACE = 2.0
"""The same for a running tool, which may have processes to kill and a sandbox to clear away."""


class Cancelled(BaseException):
    """Thrown into a call's steps. It is not an `Exception`, so that nothing takes it for a fault."""


class ToolStep(Step, frozen=True):
    """The tool itself."""


class Wait(Struct, frozen=True):
    """A step that waits for a latch to open."""

    latch: Latch
    timeout: float | None = None


Flow: TypeAlias = Generator[Step | Wait, Any, T]


class ThreadedStep:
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


def drive(flow: Flow[T], tree: SessionTree, running: RunningCall) -> T:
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
            resume, value = flow.send, _perform(step, tree, running)
        except KeyboardInterrupt as error:
            running.signal.cancel()
            resume, value, interruption = flow.throw, Cancelled(), error
        except BaseException as error:
            resume, value = flow.throw, error if isinstance(error, Cancelled) else as_fault(error)


def drive_alone(flow: Flow[T], signal: Signal) -> T:
    """Drive a flow of gatepost's own steps in this thread, outside any session."""
    resume: Callable[[Any], Step | Wait] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as done:
            result: T = done.value
            return result
        try:
            resume, value = flow.send, None
            if isinstance(step, Wait):
                _wait(step.latch, signal, step.timeout)
            else:
                value = step.function(*step.arguments)
        except BaseException as error:
            resume, value = flow.throw, error


def _perform(step: Step | Wait, tree: SessionTree, running: RunningCall) -> Any:
    if isinstance(step, UncancellableStep):
        return finish(step.function(*step.arguments), None)
    if running.signal.cancelled:
        raise Cancelled
    if isinstance(step, Wait):
        return _wait(step.latch, running.signal, step.timeout)
    if isinstance(step, ToolStep):  # in the caller's own thread, as it would run without a gate
        value = finish(step.function(*step.arguments), running)
        if running.signal.cancelled:
            raise Cancelled
        return value
    thread = ThreadedStep(step, lambda value: finish(value, running))
    try:
        _wait(thread.ended, running.signal, None)
    except (Cancelled, KeyboardInterrupt):
        running.signal.cancel()
        try:
            _wait(thread.ended, None, GRACE)
        finally:
            tree.track(running, step.name, thread.ended)
        raise
    return thread.result()


def _wait(latch: Latch, signal: Signal | None, timeout: float | None) -> None:
    woken = threading.Event()
    latch.then(woken.set)
    if signal is None:
        woken.wait(timeout)
        return
    with signal.on_cancel(woken.set):
        woken.wait(timeout)
    if signal.cancelled:
        raise Cancelled


def wait_for(latch: Latch) -> None:
    _wait(latch, None, None)


def finish(value: Any, running: RunningCall | None) -> Any:
    """`value`, awaited in an event loop of its own if it needs one."""
    if not isinstance(value, Awaitable):
        return value
    import asyncio

    async def awaited() -> Any:
        task, loop = asyncio.ensure_future(value), asyncio.get_running_loop()
        if running is None:
            return await task
        with running.signal.on_cancel(lambda: loop.call_soon_threadsafe(task.cancel)):
            return await task

    # The caller's thread may be running a loop already.
    thread = ThreadedStep(Step("", asyncio.run, (awaited(),)))
    wait_for(thread.ended)
    if running and running.signal.cancelled:
        raise Cancelled
    return thread.result()
