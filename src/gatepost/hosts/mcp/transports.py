"""Opens the streams to a server, and sees that a reply which cannot be parsed still ends its request."""

from __future__ import annotations

import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from gatepost.hosts.mcp.config import ServerSettings

# The SDKs write a reply's id either before its result or last of all.
_ID_OF_REPLY = re.compile(
    r'\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d{1,15})\s*,\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"(?:result|error)"'
    r'|"jsonrpc"\s*:\s*"2\.0"\s*,\s*"id"\s*:\s*(\d{1,15})\s*\}\s*$'
)


class WrongReplyError(httpx2.RequestError):
    """The body of an HTTP response is not the reply to its request. The SDK then fails that request alone."""


def unreadable(server: str) -> str:
    return f"gatepost: the server `{server}` sent a reply that cannot be read; it may have carried out the request"


@asynccontextmanager
async def streams_to(server: ServerSettings, on_stray: Callable[[], None]) -> AsyncIterator[Any]:
    """`on_stray` is called for output that is no message, and that names no request."""
    async with AsyncExitStack() as stack:
        read, write = await _opened(server, stack)
        sender, receiver = anyio.create_memory_object_stream[SessionMessage]()

        async def pass_on() -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in read:
                    if isinstance(item, Exception):
                        error = types.ErrorData(code=types.PARSE_ERROR, message=unreadable(server.name))
                        item = SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=_request_of(item), error=error))
                    if isinstance(item.message, types.JSONRPCError) and item.message.id is None:
                        on_stray()
                    else:
                        await sender.send(item)

        async with receiver, anyio.create_task_group() as group:
            group.start_soon(pass_on)
            yield receiver, write
            group.cancel_scope.cancel()


async def _opened(server: ServerSettings, stack: AsyncExitStack) -> Any:
    if server.url is None:
        # The client set this environment for its servers, so they get all of it but the store's login.
        env = {name: value for name, value in os.environ.items() if name != "GATEPOST_STORE"} | dict(server.env)
        program, *words = server.command
        command = StdioServerParameters(command=program, args=words, env=env, cwd=server.cwd)
        return await stack.enter_async_context(stdio_client(command))
    if server.sse:
        return await stack.enter_async_context(sse_client(server.url, dict(server.headers)))
    timeout = httpx2.Timeout(30, read=300)  # These are the SDK's own.
    http = httpx2.AsyncClient(headers=dict(server.headers), timeout=timeout, event_hooks={"response": [_check_id]})
    await stack.enter_async_context(http)
    transport = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
    return await stack.enter_async_context(transport)


async def _check_id(response: httpx2.Response) -> None:
    """The SDK goes by the id in a JSON result. A wrong one would leave its request waiting, and might end another."""
    is_json = response.headers.get("content-type", "").lower().startswith("application/json")
    if not (is_json and response.is_success and response.request.method == "POST"):
        return
    try:
        request, reply = json.loads(await response.request.aread()), json.loads(await response.aread())
    except (ValueError, RecursionError):  # The SDK fails the request for this, as for any reply that is an error.
        return
    if not ("method" in request and "id" in request and isinstance(reply, dict)):
        return
    if "method" in reply or ("result" in reply and str(reply.get("id")) != str(request["id"])):
        raise WrongReplyError("sent a reply that does not have the id of the request")


def _request_of(error: Exception) -> int | None:
    """The id of the request that a line was meant to answer, if the line shows it. A line of a log does not."""
    for detail in error.errors() if isinstance(error, ValidationError) else ():
        given = detail["input"]
        if detail["type"] == "json_invalid" and '"jsonrpc"' in given and (found := _ID_OF_REPLY.search(given)):
            return int(found[1] or found[2])
        if detail["type"] == "missing" and detail["loc"][1:] == ("method",) and type(given.get("id")) is int:
            return given["id"] if given.keys() & {"jsonrpc", "result"} else None
    return None
