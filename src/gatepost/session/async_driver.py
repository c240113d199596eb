"""Running a call's steps for an async caller. Blocking code goes to a thread, so that it too can be raced."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from gatepost.session.blocking_driver import (
    GRACE,
    TOOL_GRACE,
    Cancelled,
    Flow,
    ThreadedStep,
    ToolStep,
    Wait,
    as_fault,
)
from gatepost.session.tree import Latch, RunningCall, SessionTree
from gatepost.steps import BlockingStep, Step, UncancellableStep

T = TypeVar("T")


class _Driver:
    def __init__(self, tree: SessionTree, running: RunningCall) -> None:
        self._tree, self._running = tree, running
        self.cancellation: asyncio.CancelledError | None = None
        """The caller's own, which is held back until the call is audited."""

    async def perform(self, step: Step | Wait) -> Any:
        if isinstance(step, BlockingStep):
            thread = ThreadedStep(step)
            while not thread.ended.is_open:
                await self._wait(thread.ended, None)
            return thread.result()
        if isinstance(step, UncancellableStep):
            value = step.function(*step.arguments)
            return await self._await_to_end(value) if isinstance(value, Awaitable) else value
        if self._running.signal.cancelled:
            raise Cancelled
        if isinstance(step, Wait):
            return await self._race(step.latch, step.timeout)
        function = step.function
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            value = function(*step.arguments)
        else:
            thread = ThreadedStep(step)
            await self._race_to_end(step, thread.ended, lambda: None)
            value = thread.result()
        if not isinstance(value, Awaitable):
            return value
        task, ended = _started(value)
        await self._race_to_end(step, ended, task.cancel)
        return _result(task)

    async def _await_to_end(self, value: Awaitable[Any]) -> Any:
        task, ended = _started(value)
        while not ended.is_open:
            await self._wait(ended, None)
        return _result(task)

    async def _race_to_end(self, step: Step, ended: Latch, stop: Callable[[], object]) -> None:
        try:
            await self._race(ended, None)
        except Cancelled:
            stop()
            deadline = time.monotonic() + (TOOL_GRACE if isinstance(step, ToolStep) else GRACE)
            # The caller may be cancelled again meanwhile, as a task group or a cancel scope does.
            while not ended.is_open and (left := deadline - time.monotonic()) > 0:
                await self._wait(ended, left)
            self._tree.track(self._running, step.name, ended)
            raise

    async def _race(self, latch: Latch, timeout: float | None) -> None:
        either = Latch()
        latch.then(either.open)
        with self._running.signal.on_cancel(either.open):
            await self._wait(either, timeout)
        if self._running.signal.cancelled:
            raise Cancelled

    async def _wait(self, latch: Latch, timeout: float | None) -> None:
        try:
            await wait_for(latch, timeout)
        except asyncio.CancelledError as cancellation:
            self.cancellation = cancellation
            self._running.signal.cancel()


async def drive(flow: Flow[T], tree: SessionTree, running: RunningCall) -> T:
    driver = _Driver(tree, running)
    resume: Callable[[Any], Step | Wait] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as done:
            if driver.cancellation:
                raise driver.cancellation from None
            result: T = done.value
            return result
        try:
            resume, value = flow.send, await driver.perform(step)
        except (Exception, Cancelled) as error:
            resume, value = flow.throw, error
        except SystemExit as error:
            resume, value = flow.throw, as_fault(error)


async def wait_for(latch: Latch, timeout: float | None = None) -> None:
    if latch.is_open:
        return
    loop = asyncio.get_running_loop()
    opened = loop.create_future()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(opened.set_result, None)

    latch.then(wake)
    await asyncio.wait((opened,), timeout=timeout)


def _started(value: Awaitable[Any]) -> tuple[asyncio.Future[Any], Latch]:
    async def contained() -> Any:
        try:
            return await value
        except SystemExit as error:  # a task would take the whole loop down with it
            raise as_fault(error) from None

    def end(task: asyncio.Future[Any]) -> None:
        if not task.cancelled():
            task.exception()  # a late failure is dropped like a late answer
        elif inspect.iscoroutine(value):
            value.close()  # it may never have started
        ended.open()

    task, ended = asyncio.ensure_future(contained()), Latch()
    task.add_done_callback(end)
    return task, ended


def _result(task: asyncio.Future[Any]) -> Any:
    if task.cancelled():
        raise RuntimeError("it was cancelled from elsewhere")
    return task.result()
