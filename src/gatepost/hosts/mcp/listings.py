"""Leaves a malformed item out of a server's list, which the SDK would otherwise refuse as a whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcp.client import ClientMiddleware, MCPMessage, SendNext
from mcp.types.methods import parse_server_result
from pydantic import ValidationError

from gatepost.text import brief

_LISTS = {
    "tools/list": ("tools", "tool"),
    "prompts/list": ("prompts", "prompt"),
    "resources/list": ("resources", "resource"),
    "resources/templates/list": ("resourceTemplates", "resource template"),
}
"""For each method, the key of its result that holds the items, and the word for one."""


def without_malformed_items(server: str, warn: Callable[[str], None]) -> ClientMiddleware:
    """Middleware for the client of `server`. It warns once of each item that it leaves out."""
    warned: set[str] = set()

    async def middleware(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        page = await call_next(message)
        key, noun = _LISTS.get(message.method, ("", ""))
        if not key or not isinstance(page.get(key), list):
            return page

        def fault_in(items: list[Any]) -> str | None:
            try:
                parse_server_result(message.method, message.context.protocol_version, {**page, key: items})
            except ValidationError as error:
                first = error.errors()[0]
                field = brief(".".join(map(str, first["loc"][2:])))
                what = f"`{field}`" if field else "it"
                return f"{what} is {'missing' if first['type'] == 'missing' else 'not valid'}"
            return None

        if not fault_in(page[key]) or fault_in([]):  # In the second case the page itself is malformed.
            return page
        kept = []
        for item in page[key]:
            if not (fault := fault_in([item])):
                kept.append(item)
                continue
            name = item.get("name") if isinstance(item, dict) else None
            which = f"the {noun} `{brief(name)}`" if isinstance(name, str) else f"a {noun}"
            if (warning := f"{which} of `{server}` is left out: {fault}") not in warned:
                warned.add(warning)
                warn(warning)
        return {**page, key: kept}

    return middleware
