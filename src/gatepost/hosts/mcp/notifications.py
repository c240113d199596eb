"""Tells the client when a server's lists or resources change."""

from __future__ import annotations

from contextlib import AsyncExitStack, suppress

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp import types
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ServerEvent, event_to_notification

from gatepost.hosts.mcp.elicitation import Context
from gatepost.hosts.mcp.servers import Servers


class ChangeForwarder:
    """Passes the servers' change notifications on, in whichever revision of the protocol the client speaks."""

    def __init__(self, servers: Servers, group: TaskGroup) -> None:
        self._servers, self._group = servers, group
        self._streams = ListenHandler(servers.events)
        self._watched: dict[str, anyio.Event] = {}

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Send a newer client the changes that it asks for, for as long as its request is open."""
        async with AsyncExitStack() as stack:
            for uri in params.notifications.resource_subscriptions or ():
                with suppress(MCPError):  # If one resource cannot be watched, the others still are.
                    await stack.enter_async_context((await self._servers.owner_of_uri(uri)).watching(uri))
            return await self._streams(context, params)

    async def on_initialized(self, context: Context, params: object) -> None:
        """Send an older client every change, from the end of its handshake on."""

        def forward(event: ServerEvent) -> None:
            self._group.start_soon(context.session.send_notification, event_to_notification(event, {}))

        self._servers.events.subscribe(forward)

    async def subscribe(self, context: Context, params: types.SubscribeRequestParams) -> types.EmptyResult:
        if params.uri not in self._watched:
            ended = anyio.Event()
            await self._group.start(self._watch, params.uri, ended)
            self._watched[params.uri] = ended
        return types.EmptyResult()

    async def unsubscribe(self, context: Context, params: types.UnsubscribeRequestParams) -> types.EmptyResult:
        if ended := self._watched.pop(params.uri, None):
            ended.set()
        return types.EmptyResult()

    async def _watch(self, uri: str, ended: anyio.Event, *, task_status: TaskStatus[None]) -> None:
        async with (await self._servers.owner_of_uri(uri)).watching(uri):
            task_status.started()
            await ended.wait()
