"""The servers that one proxy stands before: starting them, and finding the one that a request is for."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import types
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged
from mcp.shared.uri_template import UriTemplate

from gatepost.errors import GatepostError
from gatepost.hosts.mcp.config import ServerSettings
from gatepost.hosts.mcp.upstream import Upstream
from gatepost.text import brief

T = TypeVar("T")

START_WAIT = 10
"""How many seconds the servers that are ready wait for the others."""
_LIST_CHANGES = (ToolsListChanged(), PromptsListChanged(), ResourcesListChanged())
_SEPARATOR = "__"


class Servers:
    """With `prefixed`, the client sees each tool and prompt as `SERVER__name`. Without it there is one server."""

    def __init__(self, settings: Sequence[ServerSettings], warn: Callable[[str], None], *, prefixed: bool) -> None:
        self.events, self.prefixed, self._warn = InMemorySubscriptionBus(), prefixed, warn
        self._all = [Upstream(each, self.events, warn) for each in settings]
        self.starting = set(self._all)
        self.running: list[Upstream] = []

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Start them side by side. Those that fail are left out, unless all do. A slow one joins when it is ready."""
        failures: dict[Upstream, GatepostError] = {}
        usable, settled, ended = anyio.Event(), anyio.Event(), anyio.Event()
        scopes, serving = {upstream: anyio.CancelScope() for upstream in self._all}, False

        def settle(upstream: Upstream) -> None:
            self.starting.discard(upstream)
            if self.running or not self.starting:
                usable.set()
            if not self.starting:
                settled.set()

        async def keep(upstream: Upstream) -> None:
            try:
                with scopes[upstream]:
                    async with upstream.connected():
                        self.running = [each for each in self._all if each in (*self.running, upstream)]
                        settle(upstream)
                        for change in _LIST_CHANGES if serving else ():
                            await self.events.publish(change)
                        await ended.wait()
            except GatepostError as error:
                failures[upstream] = error
                settle(upstream)
                if serving:
                    self._warn(str(error))

        async with anyio.create_task_group() as group:
            for upstream in self._all:
                group.start_soon(keep, upstream)
            with anyio.move_on_after(START_WAIT):
                await settled.wait()
            await usable.wait()
            errors = [failures[upstream] for upstream in self._all if upstream in failures]
            for error in errors if self.running else errors[:-1]:
                self._warn(str(error))
            for upstream in (each for each in self._all if each in self.starting):
                self._warn(f"the server `{upstream.name}` has not answered yet, and is left out until it does")
            if serving := bool(self.running):
                yield
                ended.set()
                for upstream in self.starting:
                    scopes[upstream].cancel()
        if not self.running:
            raise errors[-1]

    def may_offer(self, capability: str) -> bool:
        """The client is told only once what the proxy offers, and a server that is still starting may have anything."""
        return bool(self.starting or self.offering(capability))

    def offering(self, capability: str) -> list[Upstream]:
        return [each for each in self.running if getattr(each.client.server_capabilities, capability)]

    def shown_name(self, upstream: Upstream, name: str) -> str:
        return f"{upstream.name}{_SEPARATOR}{name}" if self.prefixed else name

    def owner_of_name(self, shown: str, capability: str) -> tuple[Upstream, str]:
        """The server of a tool or a prompt, and its own name for that."""
        if not self.prefixed:
            return self.running[0], shown
        server, _, name = shown.partition(_SEPARATOR)
        for upstream in self.offering(capability):
            if upstream.name == server and name:
                return upstream, name
        raise MCPError(types.INVALID_PARAMS, f"gatepost: no server has `{brief(shown)}` among its {capability}")

    async def owner_of_uri(self, uri: str) -> Upstream:
        """The one server that lists a resource, has a template for it, or has linked to it."""
        owners = self.offering("resources")
        if len(owners) > 1:
            owners = [each for each in owners if uri in each.links or await _lists(each, uri)]
        if len(owners) != 1:
            who = " and ".join(f"`{each.name}`" for each in owners)
            problem = f"{who} each have" if owners else "no server has"
            raise MCPError(types.INVALID_PARAMS, f"gatepost: {problem} the resource `{brief(uri)}`")
        return owners[0]

    async def gathered(self, capability: str, fetch: Callable[[Upstream], Awaitable[list[T]]]) -> list[T]:
        """What each server lists. One that fails does not hide the others."""
        found: list[T] = []
        for upstream in self.offering(capability):
            try:
                found += await fetch(upstream)
            except MCPError as error:
                if not self.prefixed:
                    raise
                if error.code != types.METHOD_NOT_FOUND:
                    why = brief(error.message.removeprefix("gatepost: "), 400)
                    self._warn(f"the {capability} of `{upstream.name}` are left out: {why}")
        return found


async def _lists(upstream: Upstream, uri: str) -> bool:
    with suppress(MCPError):
        if any(resource.uri == uri for resource in await upstream.listed("resources")):
            return True
    with suppress(MCPError):
        return any(_fits(template, uri) for template in await upstream.listed("resource_templates"))
    return False


def _fits(template: Any, uri: str) -> bool:
    try:
        return uri == template.uri_template or UriTemplate.parse(template.uri_template).match(uri) is not None
    except ValueError:
        return False
