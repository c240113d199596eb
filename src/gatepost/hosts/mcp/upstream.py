"""The proxy's connection to one real MCP server."""

from __future__ import annotations

import asyncio
import math
import warnings
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import Client, types
from mcp.client.subscriptions import SubscriptionLost
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, MCPError
from mcp.shared.subscriptions import ToolsListChanged, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from gatepost.errors import GatepostError, describe
from gatepost.hosts.mcp.config import ServerSettings
from gatepost.hosts.mcp.listings import without_malformed_items
from gatepost.hosts.mcp.transports import WrongReplyError, streams_to, unreadable
from gatepost.text import brief

T = TypeVar("T")

START_TIMEOUT = 120
"""How many seconds a server has to start and answer. `npx` may have to download it first."""
LIST_TIMEOUT = 30
"""How many seconds a server has for a page of a list. The client waits for every server's, and soon gives up on all."""
STRAY_TIMEOUT = 60
"""How many seconds a request waits for a sign of life after output that is no message, and may have been its reply."""
MAX_PAGES = 1000
MAX_LINKS = 10_000


class Upstream:
    """A client of the real server. It caches the list of tools, and publishes the server's changes on `events`."""

    def __init__(self, settings: ServerSettings, events: InMemorySubscriptionBus, warn: Callable[[str], None]) -> None:
        self.name, self.settings, self.events = settings.name, settings, events
        self.client = Client(
            streams_to(settings, self._on_stray_output),
            message_handler=self._on_notification,
            middleware=[without_malformed_items(settings.name, warn)],
            cache=None,
            validate_tool_results=False,  # The proxy's own client validates them.
        )
        self.folders = settings.folders
        self.links: deque[str] = deque(maxlen=MAX_LINKS)
        """The resources that its tools have linked to, which it need not list."""
        self._waiting: set[anyio.CancelScope] = set()
        self._tools: dict[str, types.Tool] = {}
        self._watchers: Counter[str] = Counter()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(START_TIMEOUT):
                    await stack.enter_async_context(self.client)
            except Exception as error:
                fix = "check that it works without gatepost, and read what it printed"
                fix = "check the URL, and give a token if it needs one" if self.settings.url else fix
                raise GatepostError(f"the server `{self.name}` did not answer: {_cause(error)}", help=fix) from error
            with suppress(MCPError):  # A server need not report changes.
                await stack.enter_async_context(
                    self._listening(tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True)
                )
            yield

    async def send(self, request: Awaitable[T]) -> T:
        """Await a request of `client`, and turn what goes wrong into an error that the proxy's client can read."""
        with anyio.CancelScope() as scope:
            self._waiting.add(scope)
            try:
                return await request
            except ConnectionClosedError as error:
                if isinstance(error.__cause__, WrongReplyError):
                    problem = f"gatepost: the server `{self.name}` {error.__cause__}; it may have carried it out"
                    raise MCPError(types.PARSE_ERROR, problem) from error
                problem = f"gatepost: the server `{self.name}` has stopped or cannot be reached"
                raise MCPError(types.INTERNAL_ERROR, problem) from error
            except ValidationError as error:
                raise MCPError(types.PARSE_ERROR, unreadable(self.name)) from error
            finally:
                self._waiting.remove(scope)
        raise MCPError(types.PARSE_ERROR, unreadable(self.name))

    async def listed(self, what: str) -> list[Any]:
        """Fetch every page of the server's `tools`, `prompts`, `resources` or `resource_templates`."""
        found: list[Any] = []
        cursor = None
        for _ in range(MAX_PAGES):
            try:
                with anyio.fail_after(LIST_TIMEOUT):
                    page = await self.send(getattr(self.client, f"list_{what}")(cursor=cursor))
            except TimeoutError as error:
                problem = f"gatepost: the server `{self.name}` was silent for {LIST_TIMEOUT} seconds"
                raise MCPError(types.INTERNAL_ERROR, problem) from error
            found += getattr(page, what)
            if not (cursor := page.next_cursor):
                return found
        raise MCPError(types.INTERNAL_ERROR, f"gatepost: the list of {what} is past the limit of {MAX_PAGES} pages")

    async def tools(self) -> dict[str, types.Tool]:
        self._tools = {tool.name: tool for tool in await self.listed("tools")}
        return self._tools

    async def tool(self, name: str) -> types.Tool | None:
        return self._tools.get(name) or (await self.tools()).get(name)

    @asynccontextmanager
    async def watching(self, uri: str) -> AsyncIterator[None]:
        """Publish the changes of one resource on `events` while the block runs."""
        if self._is_modern:
            async with self._listening(resource_subscriptions=[uri]):
                yield
            return
        warnings.filterwarnings("ignore", category=MCPDeprecationWarning)  # An older server has only this way.
        await self.send(self.client.subscribe_resource(uri))
        self._watchers[uri] += 1
        try:
            yield
        finally:
            self._watchers[uri] -= 1
            if not self._watchers[uri]:
                with anyio.move_on_after(1, shield=True), suppress(MCPError):
                    await self.client.unsubscribe_resource(uri)

    @property
    def _is_modern(self) -> bool:
        return self.client.protocol_version in MODERN_PROTOCOL_VERSIONS

    @asynccontextmanager
    async def _listening(self, **wanted: Any) -> AsyncIterator[None]:
        """Keep a request open, as a newer server reports changes only then. They also reach `_on_notification`."""
        if not self._is_modern:
            yield
            return

        async def drain() -> None:
            with suppress(MCPError, SubscriptionLost):
                async for _ in events:
                    pass

        async with self.client.listen(**wanted) as events, anyio.create_task_group() as group:
            group.start_soon(drain)
            yield
            group.cancel_scope.cancel()

    def _on_stray_output(self) -> None:
        for scope in self._waiting:
            scope.deadline = anyio.current_time() + STRAY_TIMEOUT

    async def _on_notification(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, Exception):
            return
        if isinstance(message, types.ProgressNotification):
            for scope in (scope for scope in self._waiting if scope.deadline != math.inf):
                scope.deadline = anyio.current_time() + STRAY_TIMEOUT
        wire = message.model_dump(by_alias=True, mode="json")
        if event := event_from_wire(wire["method"], wire.get("params")):
            if isinstance(event, ToolsListChanged):
                self._tools = {}
            await self.events.publish(event)


def _cause(error: BaseException) -> str:
    """Say in a few words why the connection failed."""
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, TimeoutError):
        return f"it was silent for {START_TIMEOUT} seconds"
    if isinstance(error.__cause__, WrongReplyError):
        return f"it {error.__cause__}"
    if isinstance(error, OSError) and error.filename:
        return f"`{error.filename}`: {(error.strerror or '').lower()}"
    if isinstance(error, MCPError) and not error.__cause__:
        return brief(error.message.lower())
    return describe(error.__cause__ or error)
