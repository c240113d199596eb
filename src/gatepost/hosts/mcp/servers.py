"""The servers that one proxy stands before: starting them, and finding the one that a request is for."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import types
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import MCPError
from mcp.shared.uri_template import UriTemplate

from gatepost.errors import GatepostError
from gatepost.hosts.mcp.config import ServerSettings
from gatepost.hosts.mcp.upstream import Upstream
from gatepost.text import brief

T = TypeVar("T")

_SEPARATOR = "__"


class Servers:
    """With `prefixed`, the client sees each tool and prompt as `SERVER__name`. Without it there is one server."""

    def __init__(self, settings: Sequence[ServerSettings], warn: Callable[[str], None], *, prefixed: bool) -> None:
        self.events, self.prefixed, self._warn = InMemorySubscriptionBus(), prefixed, warn
        self.running = [Upstream(each, self.events) for each in settings]

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Start them side by side. Those that fail are left out, unless all do."""
        failures: dict[Upstream, GatepostError] = {}
        started, ended = {upstream: anyio.Event() for upstream in self.running}, anyio.Event()

        async def keep(upstream: Upstream) -> None:
            try:
                async with upstream.connected():
                    started[upstream].set()
                    await ended.wait()
            except GatepostError as error:
                failures[upstream] = error
                started[upstream].set()

        async with anyio.create_task_group() as group:
            for upstream in self.running:
                group.start_soon(keep, upstream)
            for event in started.values():
                await event.wait()
            self.running = [upstream for upstream in self.running if upstream not in failures]
            errors = [failures[upstream] for upstream in started if upstream in failures]
            for error in errors if self.running else errors[:-1]:
                self._warn(str(error))
            if self.running:
                yield
                ended.set()
        if not self.running:
            raise errors[-1]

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
