"""Each test runs for `session` and `sync_session`, with async and with blocking callables."""

import asyncio
import functools
import inspect
import threading
import time

import pytest

from gatepost import Gate, SyncSession


class Bench:
    """Drives either kind of session from blocking test code."""

    def __init__(self, workspace, kind, style):
        self.workspace, self.kind, self.style = workspace, kind, style
        self.events = []
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def open(self, permission=None, *, mode=None, tools=(), **options):
        options.setdefault("on_event", self.events.append)
        options = {k: self.fn(v) if k.startswith("on_") or k == "redact" else v for k, v in options.items()}
        permission = self.fn(permission) if inspect.isfunction(permission) else permission
        return getattr(Gate(self.workspace, permission, mode=mode, tools=tools), self.kind)(**options)

    def fn(self, function):
        """`function`, in the style under test."""
        if self.style == "blocking":
            return function

        @functools.wraps(function)
        async def wrapped(*arguments, **named):
            return await asyncio.to_thread(function, *arguments, **named)

        return wrapped

    def start(self, session, method, *arguments, **named):
        if isinstance(session, SyncSession):
            work = asyncio.to_thread(getattr(session, method.replace("aclose", "close")), *arguments, **named)
        else:
            work = getattr(session, method)(*arguments, **named)
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def do(self, session, method, *arguments, **named):
        return self.start(session, method, *arguments, **named).result(30)

    def call(self, session, tool, input):
        return self.do(session, "call", tool, input)

    def write(self, session, path="new.txt", content="hi"):
        return self.call(session, "write_file", {"path": path, "content": content})

    def queue(self, session, path):
        """Start a write that will ask, and wait until it is in the line for the prompt."""
        tree = session._tree
        before = len(tree._queue)
        future = self.start(session, "call", "write_file", {"path": path, "content": "hi"})
        self.until(lambda: len(tree._queue) > before)
        return future

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def exists(self, path="new.txt"):
        return (self.workspace / path).exists()

    def outcomes(self):
        return [(event["decision"], event["by"], event["outcome"]) for event in self.events]

    def stop(self):
        asyncio.run_coroutine_threadsafe(self.loop.shutdown_default_executor(), self.loop).result(30)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


@pytest.fixture(params=["session-async", "session-blocking", "sync_session-async", "sync_session-blocking"])
def bench(request, workspace):
    bench = Bench(workspace, *request.param.split("-"))
    yield bench
    bench.stop()


@pytest.fixture
def person(bench):
    """An approver whose prompts stay open until the test answers them, or they are cancelled."""

    class Person:
        def __init__(self):
            self.asked, self.answers, self.open, self.most_open = [], [], 0, 0

        def approve(self, request):
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            mine = len(self.asked)
            self.asked.append(request)
            bench.until(lambda: len(self.answers) > mine or request.signal.cancelled)
            self.open -= 1
            return self.answers[mine] if len(self.answers) > mine else "allow"  # a late yes

        def wait(self, prompts=1):
            bench.until(lambda: len(self.asked) >= prompts)

        @property
        def paths(self):
            return [request.input["path"] for request in self.asked]

    return Person()
