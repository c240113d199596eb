"""Reads the file in which an MCP client lists its servers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from gatepost.edited_file import EditedFile
from gatepost.errors import UsageError, nearest
from gatepost.hosts.hooks.json_text import read_json, without_comments
from gatepost.hosts.mcp.names import name_from_key
from gatepost.text import brief

MAX_SERVERS = 100
_LISTS = ("mcpServers", "servers")
_TYPES = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_FILTERS = ("includeTools", "excludeTools", "disabledTools")
"""With these a client hides tools, so ignoring one would offer more than its author meant to."""
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")


class ServerSettings(Struct, frozen=True):
    """How to reach one server: by a command, or at a URL."""

    name: str
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: Mapping[str, str] = {}
    sse: bool = False
    """The URL speaks the protocol's earlier transport, and not streamable HTTP."""

    @property
    def folders(self) -> list[str]:
        """The folders on its command line."""
        paths = (os.path.join(self.cwd or "", os.path.expanduser(word)) for word in self.command[1:] if word)
        return [os.path.abspath(path) for path in paths if os.path.isdir(path)]


class _Entry(Struct, frozen=True):
    type: str = ""
    command: str = ""
    args: tuple[str | int, ...] = ()
    env: Mapping[str, str | int] = {}
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = {}
    disabled: bool = False
    enabled: bool = True


def read_servers(path: str, warn: Callable[[str], None]) -> list[ServerSettings]:
    """The servers that are switched on. No message repeats a value, since it may be a secret."""
    servers: dict[str, ServerSettings] = {}
    for key, table in _listed(path).items():
        place = f"{path}: the server `{brief(key)}`"
        try:
            entry = _entry(table)
            if entry.disabled or not entry.enabled:
                continue
            server = _settings(name_from_key(key), entry)
        except UsageError as error:
            raise UsageError(error.problem, place=place, help=error.help) from None
        if server.name.lower() in servers:  # A deny ignores letter case.
            raise UsageError(
                f"rules could not tell it from another named `{server.name}`", place=place, help="rename it"
            )
        servers[server.name.lower()] = server
        known = (*(field.name for field in msgspec.structs.fields(_Entry)), *_URL_KEYS, *_FILTERS)
        for unknown in (name for name in table if name not in known):
            warn(f"{place}: `{brief(unknown)}` is ignored")
    if not servers:
        raise UsageError("it lists no server that is switched on", place=path)
    return list(servers.values())


def _listed(path: str) -> dict[str, Any]:
    if not os.path.exists(path):
        raise UsageError("there is no such file", place=path)
    try:
        document = read_json(without_comments(EditedFile(path).text))
    except ValueError as error:
        raise UsageError(str(error), place=path) from error
    lists = [document[key] for key in _LISTS if key in document] if isinstance(document, dict) else []
    if len(lists) != 1 or not isinstance(lists[0], dict):
        fix = 'write `{"mcpServers": {"NAME": {"command": "…"}}}`'
        raise UsageError("it must have one object named `mcpServers` or `servers`", place=path, help=fix)
    if len(lists[0]) > MAX_SERVERS:
        raise UsageError(f"it is past the limit of {MAX_SERVERS} servers", place=path)
    return lists[0]


def _entry(table: object) -> _Entry:
    if not isinstance(table, dict):
        raise UsageError("it must be an object")
    if key := next((key for key in _FILTERS if table.get(key) or (key == "includeTools" and key in table)), None):
        raise UsageError(f"gatepost does not read `{key}`", help="remove it, and deny the tools in your policy")
    given = {"url" if key in _URL_KEYS else key: value for key, value in table.items() if value is not None}
    try:
        return msgspec.convert(given, _Entry)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).lower().replace("- at `$.", "at `")) from None


def _settings(name: str, entry: _Entry) -> ServerSettings:
    if bool(entry.command) == bool(entry.url):
        raise UsageError("it must have either `command` or `url`")
    transport = _TYPES.get(re.sub(r"[-_\s]", "", entry.type.lower()) or "stdio")
    if transport is None:
        raise UsageError(
            f"`{brief(entry.type)}` is no type of server", help=nearest(entry.type, ("stdio", "http", "sse"))
        )
    if entry.url:
        if not (url := _expanded(entry.url).strip()).lower().startswith(("http://", "https://")):
            raise UsageError("`url` must start with `http://` or `https://`")
        headers = {key: _expanded(value).strip() for key, value in entry.headers.items()}
        if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
            raise UsageError("a header holds a character that HTTP does not allow")
        return ServerSettings(name, url=url, headers=headers, sse=transport == "sse")
    command = (os.path.expanduser(_expanded(entry.command)), *map(_expanded, entry.args))
    cwd = os.path.abspath(os.path.expanduser(_expanded(entry.cwd))) if entry.cwd else None
    return ServerSettings(name, command, {key: _expanded(value) for key, value in entry.env.items()}, cwd)


def _expanded(value: str | int) -> str:
    """`value` with `${NAME}`, `${env:NAME}` and `${NAME:-default}` filled in from the environment."""

    def fill(found: re.Match[str]) -> str:
        name, has_default, default = found[1].removeprefix("env:").partition(":-")
        if name not in os.environ and not has_default:
            raise UsageError(
                f"the variable `{brief(name)}` is not set", help="set it for the proxy, or write its value"
            )
        return os.environ.get(name) or default

    return _VARIABLE.sub(fill, str(value))
