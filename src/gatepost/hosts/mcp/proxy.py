"""The MCP server that the client talks to. It forwards what the gate allows to the real server."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ToolsListChanged

from gatepost.engine.state import ToolCall
from gatepost.hosts.frameworks.bridge import FrameworkBridge, HostCall, approvers_note
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.hosts.mcp import filesystem
from gatepost.hosts.mcp.descriptions import is_wholly_denied, paths_of_uri, spec_of, tool_name, tool_that_refuses
from gatepost.hosts.mcp.elicitation import ClientPrompts, Context
from gatepost.hosts.mcp.notifications import ChangeForwarder
from gatepost.hosts.mcp.upstream import Upstream
from gatepost.session.results import Result
from gatepost.tools.spec import Tool


async def serve(upstream: Upstream, bridge: FrameworkBridge, folders: Sequence[str] = ()) -> None:
    """Serve on standard input and output until the client leaves. `folders` are those on the server's command line."""
    async with upstream.connected(), stdio_server() as (read, write), anyio.create_task_group() as group:
        server = _Proxy(upstream, bridge, folders).server(ChangeForwarder(upstream, group))
        await server.run(read, write, server.create_initialization_options(NotificationOptions(True, True, True)))
        group.cancel_scope.cancel()


class _CallLock:
    """One call's use of a shared lock. The session releases it while a person is asked, and takes it again after."""

    def __init__(self, lock: asyncio.Lock) -> None:
        self._lock, self._held = lock, False

    async def take(self) -> None:
        self._held = await self._lock.acquire()

    def release(self) -> None:
        if self._held:
            self._held = False
            self._lock.release()

    async def __aenter__(self) -> _CallLock:
        await self.take()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.release()


class _Proxy:
    """Handles the client's requests. Tool calls and reads of `file:` resources are judged, and the rest pass."""

    def __init__(self, upstream: Upstream, bridge: FrameworkBridge, folders: Sequence[str]) -> None:
        self._upstream, self._client = upstream, upstream.client
        self._bridge, self._prompts = bridge, ClientPrompts(bridge)
        self._info = upstream.client.server_info or types.Implementation(name=upstream.name, version="")
        self._is_filesystem = self._info.name == filesystem.SERVER
        # These are the folders where the server may start a relative path, with the likeliest first.
        local = (bridge.gate_state().workspace.root, os.getcwd())
        self._folders = (*folders, *local) if self._is_filesystem else (*local, *folders)
        self._policy = bridge.gate_state().policy
        self._file_lock = asyncio.Lock()

    def server(self, changes: ChangeForwarder) -> Server[Any]:
        """Build a server that offers what the real one offers. A request with no handler here is not forwarded."""
        client, info = self._client, self._info
        offers = client.server_capabilities
        handlers: dict[str, Any] = {"on_subscriptions_listen": changes.listen}
        if offers.tools:
            handlers |= {"on_list_tools": self.list_tools, "on_call_tool": self.call_tool}
        if offers.resources:
            handlers["on_list_resources"] = self._list_handler(client.list_resources)
            handlers["on_list_resource_templates"] = self._list_handler(client.list_resource_templates)
            handlers["on_read_resource"] = self.read_resource
            if offers.resources.subscribe:
                handlers |= {"on_subscribe_resource": changes.subscribe, "on_unsubscribe_resource": changes.unsubscribe}
        if offers.prompts:
            handlers |= {"on_list_prompts": self._list_handler(client.list_prompts), "on_get_prompt": self.get_prompt}
        if offers.completions:
            handlers["on_completion"] = self.complete
        server = Server(info.name, version=info.version, title=info.title, instructions=client.instructions, **handlers)
        server.add_notification_handler("notifications/initialized", types.NotificationParams, changes.on_initialized)
        return server

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        tools = list((await self._upstream.tools()).values())
        self._policy = self._bridge.gate_state().policy
        if not self._bridge.dry_run:
            tools = [tool for tool in tools if not is_wholly_denied(self._spec(tool), self._bridge.gate_state())]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        await self._announce_policy_change()
        name, listed = tool_name(self._upstream.name, params.name), await self._upstream.tool(params.name)
        spec = self._spec(listed) if listed else tool_that_refuses(name, "the server has no such tool")
        call = HostCall(name, params.arguments or {}, None, HostTool(spec.input_schema, spec=spec), self._folders)
        # Calls on files take turns. Otherwise one could move a link into place after another has been judged.
        async with _CallLock(self._file_lock) if spec.reads or spec.writes or spec.deletes else nullcontext() as hold:
            result = await self._prompts.decide(context, call, params, hold)
            if not isinstance(result, Result):
                return result
            if not result.allowed:
                return types.CallToolResult(content=[types.TextContent(text=result.text)], is_error=True)
            progress, meta = context.session.report_progress, _meta(context)
            request = self._client.call_tool(params.name, result.input, progress_callback=progress, meta=meta)
            output = await self._upstream.send(request)
        self._bridge.entry.record(name, _said_in(output))
        if result.note:
            output.content.append(types.TextContent(text=approvers_note(result)))
        return output

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult | types.InputRequiredResult:
        if paths := paths_of_uri(params.uri):
            # The URI may name no file of this machine, so only deny and ask rules apply to its paths.
            spec = Tool(name=tool_name(self._upstream.name, "resources/read"), kind="readonly", confined=False)
            call = HostCall(spec.name, {"uri": params.uri, "paths": paths}, None, HostTool(spec=spec), self._folders)
            result = await self._prompts.decide(context, call, params)
            if not isinstance(result, Result):
                return result
            if not result.allowed:
                raise MCPError(types.INVALID_PARAMS, result.text)
        else:  # It is not judged, but a rule may come `after` anything from this server.
            self._bridge.entry.note_unjudged(ToolCall(tool_name(self._upstream.name, "resources/read"), {}))
        return await self._upstream.send(self._client.read_resource(params.uri, meta=_meta(context)))

    async def get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        return await self._upstream.send(self._client.get_prompt(params.name, params.arguments, meta=_meta(context)))

    async def complete(self, context: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
        argument, known = params.argument.model_dump(), params.context.arguments if params.context else None
        return await self._upstream.send(self._client.complete(params.ref, argument, known))

    def _list_handler(self, list_page: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def handler(context: Context, params: types.PaginatedRequestParams | None) -> Any:
            return await self._upstream.send(list_page(cursor=params.cursor if params else None))

        return handler

    def _spec(self, tool: types.Tool) -> Tool:
        return spec_of(tool, self._upstream.name, self._bridge.gate_state(), is_filesystem=self._is_filesystem)

    async def _announce_policy_change(self) -> None:
        """Have the client list the tools again after the policy changed, because it may now hide different ones."""
        before, self._policy = self._policy, self._bridge.gate_state().policy
        if self._policy is not before:
            await self._upstream.events.publish(ToolsListChanged())


def _said_in(output: types.CallToolResult) -> Any:
    """The texts and values in a tool's result. An error often quotes the input, so it has none."""
    texts = [block.text for block in output.content if isinstance(block, types.TextContent)]
    return None if output.is_error else [texts, output.structured_content]


def _meta(context: Context) -> Any:
    """Return the request's metadata, without the keys that belong to the client's connection to the proxy."""
    prefixes = ("io.modelcontextprotocol/", "progress_token", "progressToken")
    return {key: value for key, value in (context.meta or {}).items() if not key.startswith(prefixes)} or None
