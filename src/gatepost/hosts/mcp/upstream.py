"""The proxy's connection to the real MCP server."""

from __future__ import annotations

import asyncio
import warnings
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import BearerAuth
from mcp.client.subscriptions import SubscriptionLost
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, MCPError
from mcp.shared.subscriptions import ToolsListChanged, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from gatepost.errors import GatepostError, describe
from gatepost.text import brief

T = TypeVar("T")

START_TIMEOUT = 120
"""How many seconds a server has to start and answer. `npx` may have to download it first."""
MAX_PAGES = 1000


class Upstream:
    """A client of the real server. It caches the list of tools, and publishes the server's changes on `events`."""

    def __init__(self, name: str, target: StdioServerParameters | str, token: str | None = None) -> None:
        self.name = name
        self.events = InMemorySubscriptionBus()
        over_http: dict[str, Any] = {"keep_open_on_network_error": True, "auth": BearerAuth(token) if token else None}
        self.client = Client(
            target,
            message_handler=self._on_notification,
            cache=None,
            validate_tool_results=False,  # The proxy's own client validates them.
            **(over_http if isinstance(target, str) else {}),
        )
        self._tools: dict[str, types.Tool] = {}
        self._watchers: Counter[str] = Counter()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(START_TIMEOUT):
                    await stack.enter_async_context(self.client)
            except Exception as error:
                remote = isinstance(self.client.server, str)
                fix = "check that it works without gatepost, and read what it printed"
                fix = "check the URL, and pass `--token-env` if it needs a token" if remote else fix
                raise GatepostError(f"the server `{self.name}` did not answer: {_cause(error)}", help=fix) from error
            with suppress(MCPError):  # A server need not report changes.
                await stack.enter_async_context(
                    self._listening(tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True)
                )
            yield

    async def send(self, request: Awaitable[T]) -> T:
        """Await a request of `client`, and turn a lost connection into an error that the proxy's client can read."""
        try:
            return await request
        except ConnectionClosedError as error:
            problem = f"gatepost: the server `{self.name}` has stopped or cannot be reached"
            raise MCPError(types.INTERNAL_ERROR, problem) from error

    async def tools(self) -> dict[str, types.Tool]:
        """Fetch every page of the server's list of tools."""
        found: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self.send(self.client.list_tools(cursor=cursor))
            found |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                self._tools = found
                return found
        raise MCPError(types.INTERNAL_ERROR, f"gatepost: the list of tools is past the limit of {MAX_PAGES} pages")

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

    async def _on_notification(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, Exception):
            return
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
    if isinstance(error, OSError) and error.filename:
        return f"`{error.filename}`: {(error.strerror or '').lower()}"
    if isinstance(error, MCPError) and not error.__cause__:
        return brief(error.message.lower())
    return describe(error.__cause__ or error)
