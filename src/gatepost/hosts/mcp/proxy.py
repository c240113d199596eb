"""The MCP server that the client talks to. It forwards what the gate allows to the real servers."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ToolsListChanged

from gatepost.engine.state import ToolCall
from gatepost.errors import GatepostError, describe
from gatepost.hosts.frameworks.bridge import FrameworkBridge, HostCall, approvers_note
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.hosts.mcp import filesystem
from gatepost.hosts.mcp.definitions import Change, Definitions
from gatepost.hosts.mcp.descriptions import (
    as_accepted,
    definition_of,
    is_wholly_denied,
    paths_of_uri,
    spec_of,
    tool_name,
    tool_that_refuses,
    with_change,
)
from gatepost.hosts.mcp.elicitation import ClientPrompts, Context
from gatepost.hosts.mcp.notifications import ChangeForwarder
from gatepost.hosts.mcp.servers import Servers
from gatepost.hosts.mcp.upstream import Upstream
from gatepost.session.results import Result
from gatepost.tools.spec import Tool


async def serve(servers: Servers, bridge: FrameworkBridge) -> None:
    """Serve on standard input and output until the client leaves."""
    async with servers.connected(), stdio_server() as (read, write), anyio.create_task_group() as group:
        server = _Proxy(servers, bridge).server(ChangeForwarder(servers, group))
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

    def __init__(self, servers: Servers, bridge: FrameworkBridge) -> None:
        self._servers, self._bridge, self._prompts = servers, bridge, ClientPrompts(bridge)
        self._policy = bridge.gate_state().policy
        self._listed_as_before: set[str] = set()
        """The changed tools, of which the client has the earlier definition."""
        self._file_lock = asyncio.Lock()

    def server(self, changes: ChangeForwarder) -> Server[Any]:
        """Build a server that offers what the real ones offer. A request with no handler here is not forwarded."""
        servers = self._servers
        handlers: dict[str, Any] = {"on_subscriptions_listen": changes.listen}
        if servers.may_offer("tools"):
            handlers |= {"on_list_tools": self.list_tools, "on_call_tool": self.call_tool}
        if servers.may_offer("resources"):
            offers = [each.client.server_capabilities.resources for each in servers.offering("resources")]
            handlers["on_list_resources"] = self._list_handler("resources", types.ListResourcesResult)
            templates = self._list_handler("resource_templates", types.ListResourceTemplatesResult)
            handlers |= {"on_list_resource_templates": templates, "on_read_resource": self.read_resource}
            if any(offer and offer.subscribe for offer in offers):
                handlers |= {"on_subscribe_resource": changes.subscribe, "on_unsubscribe_resource": changes.unsubscribe}
        if servers.may_offer("prompts"):
            prompts = self._list_handler("prompts", types.ListPromptsResult)
            handlers |= {"on_list_prompts": prompts, "on_get_prompt": self.get_prompt}
        if servers.may_offer("completions"):
            handlers["on_completion"] = self.complete
        info, instructions = _introduction(servers)
        server = Server(info.name, version=info.version, title=info.title, instructions=instructions, **handlers)
        server.add_notification_handler("notifications/initialized", types.NotificationParams, changes.on_initialized)
        return server

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        self._policy = self._bridge.gate_state().policy
        return types.ListToolsResult(tools=await self._servers.gathered("tools", self._tools_of))

    async def _tools_of(self, upstream: Upstream) -> list[types.Tool]:
        """The model reads no changed definition before a person has, since its words could steer any other call."""
        tools = list((await upstream.tools()).values())
        with _for_the_client():
            changes = Definitions(upstream.name).changes_in({tool.name: definition_of(tool) for tool in tools})
        if not self._bridge.dry_run:
            state = self._bridge.gate_state()
            tools = [tool for tool in tools if not is_wholly_denied(self._spec(upstream, tool), state)]
            tools = [as_accepted(changes[tool.name]) if tool.name in changes else tool for tool in tools]
            self._listed_as_before.update(tool_name(upstream.name, name) for name in changes)
        return [self._as_shown(upstream, tool) for tool in tools]

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        await self._announce_policy_change()
        upstream, own_name = self._servers.owner_of_name(params.name, "tools")
        spec, change = await self._spec_and_change(upstream, own_name)
        folders = self._folders(upstream)
        call = HostCall(spec.name, params.arguments or {}, None, HostTool(spec.input_schema, spec=spec), folders)
        # Calls on files take turns. Otherwise one could move a link into place after another has been judged.
        async with _CallLock(self._file_lock) if spec.reads or spec.writes or spec.deletes else nullcontext() as hold:
            dry_run = self._bridge.dry_run
            result = await self._prompts.decide(context, call, params, hold)
            if not isinstance(result, Result):
                return result
            if not result.allowed:
                text = result.text.replace(spec.change, "only a person is shown how") if change else result.text
                return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
            if change and not dry_run and not self._bridge.dry_run:
                with _for_the_client():
                    Definitions(upstream.name).accept(change)
                await self._announce_acceptance(spec.name)
            progress, meta = context.session.report_progress, _meta(context)
            request = upstream.client.call_tool(own_name, result.input, progress_callback=progress, meta=meta)
            output = await upstream.send(request)
        self._bridge.entry.record(spec.name, _said_in(output))
        upstream.links.extend(block.uri for block in output.content if isinstance(block, types.ResourceLink))
        if result.note:
            output.content.append(types.TextContent(text=approvers_note(result)))
        return output

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult | types.InputRequiredResult:
        upstream = await self._servers.owner_of_uri(params.uri)
        name = tool_name(upstream.name, "resources/read")
        if paths := paths_of_uri(params.uri):
            # The URI may name no file of this machine, so only deny and ask rules apply to its paths.
            tool = HostTool(spec=Tool(name=name, kind="readonly", confined=False))
            call = HostCall(name, {"uri": params.uri, "paths": paths}, None, tool, self._folders(upstream))
            result = await self._prompts.decide(context, call, params)
            if not isinstance(result, Result):
                return result
            if not result.allowed:
                raise MCPError(types.INVALID_PARAMS, result.text)
        else:  # It is not judged, but a rule may come `after` anything from this server.
            self._bridge.entry.note_unjudged(ToolCall(name, {}))
        return await upstream.send(upstream.client.read_resource(params.uri, meta=_meta(context)))

    async def get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        upstream, name = self._servers.owner_of_name(params.name, "prompts")
        self._bridge.entry.note_unjudged(ToolCall(tool_name(upstream.name, "prompts/get"), {}))  # As for a resource.
        return await upstream.send(upstream.client.get_prompt(name, params.arguments, meta=_meta(context)))

    async def complete(self, context: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
        argument, known = params.argument.model_dump(), params.context.arguments if params.context else None
        if isinstance(about := params.ref, types.PromptReference):
            upstream, name = self._servers.owner_of_name(about.name, "prompts")
            about = about.model_copy(update={"name": name})
        else:
            upstream = await self._servers.owner_of_uri(about.uri)
        if upstream not in self._servers.offering("completions"):
            return types.CompleteResult(completion=types.Completion(values=[]))
        return await upstream.send(upstream.client.complete(about, argument, known))

    def _list_handler(self, what: str, result: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
        """Several servers' lists come as one page, since some clients read only the first."""

        async def fetch(upstream: Upstream) -> list[Any]:
            return [self._as_shown(upstream, item) for item in await upstream.listed(what)]

        async def handler(context: Context, params: types.PaginatedRequestParams | None) -> Any:
            if self._servers.prefixed:
                capability = "resources" if what == "resource_templates" else what
                return result(**{what: await self._servers.gathered(capability, fetch)})
            upstream = self._servers.running[0]
            return await upstream.send(getattr(upstream.client, f"list_{what}")(cursor=params and params.cursor))

        return handler

    def _as_shown(self, upstream: Upstream, item: Any) -> Any:
        return item.model_copy(update={"name": self._servers.shown_name(upstream, item.name)})

    def _folders(self, upstream: Upstream) -> tuple[str, ...]:
        """The folders where the server may start a relative path, with the likeliest first."""
        settings, workspace = upstream.settings, self._bridge.gate_state().workspace.root
        local = (settings.cwd, workspace) if settings.cwd else (workspace, os.getcwd())
        return (*upstream.folders, *local) if _is_filesystem(upstream) else (*local, *upstream.folders)

    def _spec(self, upstream: Upstream, tool: types.Tool) -> Tool:
        return spec_of(tool, upstream.name, self._bridge.gate_state(), is_filesystem=_is_filesystem(upstream))

    async def _spec_and_change(self, upstream: Upstream, own_name: str) -> tuple[Tool, Change | None]:
        name, listed = tool_name(upstream.name, own_name), await upstream.tool(own_name)
        if listed is None:
            return tool_that_refuses(name, "the server has no such tool"), None
        with _for_the_client():
            change = Definitions(upstream.name).changes_in({own_name: definition_of(listed)}).get(own_name)
        if change is None:
            await self._announce_acceptance(name)  # A person may have accepted it in a terminal.
            return self._spec(upstream, listed), None
        return with_change(self._spec(upstream, listed), change), change

    async def _announce_acceptance(self, name: str) -> None:
        if name in self._listed_as_before:
            self._listed_as_before.remove(name)
            await self._servers.events.publish(ToolsListChanged())

    async def _announce_policy_change(self) -> None:
        """Have the client list the tools again after the policy changed, because it may now hide different ones."""
        before, self._policy = self._policy, self._bridge.gate_state().policy
        if self._policy is not before:
            await self._servers.events.publish(ToolsListChanged())


def _introduction(servers: Servers) -> tuple[types.Implementation, str | None]:
    """What the proxy calls itself, and its instructions for the model."""
    if not servers.prefixed:
        only = servers.running[0]
        return only.client.server_info or types.Implementation(name=only.name, version=""), only.client.instructions
    texts = (f"## {each.name}\n{each.client.instructions}" for each in servers.running if each.client.instructions)
    return types.Implementation(name="gatepost", version=version("gatepost")), "\n\n".join(texts) or None


def _is_filesystem(upstream: Upstream) -> bool:
    info = upstream.client.server_info
    return info is not None and info.name == filesystem.SERVER


@contextmanager
def _for_the_client() -> Iterator[None]:
    try:
        yield
    except GatepostError as error:
        raise MCPError(types.INTERNAL_ERROR, f"gatepost: {describe(error)}") from error


def _said_in(output: types.CallToolResult) -> Any:
    """The texts and values in a tool's result. An error often quotes the input, so it has none."""
    texts = [block.text for block in output.content if isinstance(block, types.TextContent)]
    return None if output.is_error else [texts, output.structured_content]


def _meta(context: Context) -> Any:
    """Return the request's metadata, without the keys that belong to the client's connection to the proxy."""
    prefixes = ("io.modelcontextprotocol/", "progress_token", "progressToken")
    return {key: value for key, value in (context.meta or {}).items() if not key.startswith(prefixes)} or None
