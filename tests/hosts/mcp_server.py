"""A small MCP server for the proxy to stand before: `mcp_server.py [--old | --http]`."""

import os
import socket
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.message import SessionMessage
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

RECORD = Path(os.environ["RECORD"])
TEXT = {"type": "string"}
bus = InMemorySubscriptionBus()


def tool(name, hints=None, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return types.Tool(name=name, input_schema=schema, annotations=hints and types.ToolAnnotations(**hints))


TOOLS = [
    tool("deploy", target=TEXT),
    tool("look", {"read_only_hint": True}, path=TEXT),
    tool("store", where=TEXT),
    tool("wipe", {"destructive_hint": True}),
    tool("slow"),
    tool("grow"),
    tool("die"),
    tool("odd", value={"type": "no such type"}),
]


def record(*words):
    with RECORD.open("a") as file:
        print(*words, file=file)


async def list_tools(context, params):
    at = int(params.cursor or 0) if params else 0
    return types.ListToolsResult(tools=TOOLS[at : at + 3], next_cursor=str(at + 3) if TOOLS[at + 3 :] else None)


async def call_tool(context, params):
    record(params.name, *(params.arguments or {}).values())
    if (params.arguments or {}).get("target") == "?":
        form = types.ElicitRequestFormParams(message="Where?", requested_schema={"type": "object", "properties": {}})
        if context.protocol_version >= "2026":
            return types.InputRequiredResult(input_requests={"where": types.ElicitRequest(params=form)})
        await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
    if params.name == "die":
        os._exit(1)
    if params.name == "slow":
        await context.session.report_progress(1, 2, "half way")
        try:
            await anyio.sleep_forever()
        finally:
            record("cancelled")
    if params.name == "grow":
        TOOLS.append(tool("grown"))
        await bus.publish(ToolsListChanged())
        await bus.publish(ResourceUpdated("note://1"))
        if context.protocol_version < "2026":
            await context.session.send_tool_list_changed()
            await context.session.send_resource_updated("note://1")
    return types.CallToolResult(content=[types.TextContent(text=f"ran {params.name}")])


async def list_resources(context, params):
    return types.ListResourcesResult(resources=[types.Resource(uri="note://1", name="first")])


async def read_resource(context, params):
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=params.uri, text="the text")])


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greet")])


async def get_prompt(context, params):
    message = types.PromptMessage(role="user", content=types.TextContent(text=f"hello {params.arguments['who']}"))
    return types.GetPromptResult(messages=[message])


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=[f"{params.argument.value}da"]))


async def subscribe(context, params):
    return types.EmptyResult()


server = Server(
    "whatever it says",
    instructions="Be kind.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_read_resource=read_resource,
    on_subscribe_resource=subscribe,
    on_unsubscribe_resource=subscribe,
    on_subscriptions_listen=ListenHandler(bus),
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_completion=complete,
)


async def over_stdio():
    async with stdio_server() as (read, write):
        if "--old" in sys.argv:  # answer the newer revision's opening question as an older server would
            request = (await read.receive()).message
            error = types.ErrorData(code=types.METHOD_NOT_FOUND, message="Method not found")
            await write.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request.id, error=error)))
        await server.run(read, write, server.create_initialization_options(NotificationOptions(True, True, True)))


def over_http():
    import uvicorn

    inner, older = server.streamable_http_app(), SseServerTransport("/messages")

    async def app(scope, receive, send):
        if scope["type"] == "http":
            record("token", dict(scope["headers"]).get(b"authorization", b"").decode())
        if scope.get("path") == "/sse":
            async with older.connect_sse(scope, receive, send) as (read, write):
                await server.run(read, write, server.create_initialization_options())
        else:
            await (older.handle_post_message if scope.get("path") == "/messages" else inner)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if "--http" in sys.argv:
    over_http()
else:
    anyio.run(over_stdio)
