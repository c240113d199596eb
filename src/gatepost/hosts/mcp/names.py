"""Finds the server's name for rules. It comes from the user, because a server could lie about it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from gatepost.errors import UsageError
from gatepost.text import brief

# A name cannot hold `__` or end in `_`, or else `mcp__a__b__c` could be a tool of two different servers.
_NAME = r"[A-Za-z0-9]+(?:(?:-+|_)[A-Za-z0-9]+)*"
_RUNNERS = r"npx|bunx|uvx|pipx|pnpm|yarn|uv|node|bun|deno|python[\d.]*|run|dlx|exec|-y|--yes|-q|--quiet|-m|-u"
_FIX = "give one with `--name`: letters and digits, with `-` or a single `_` between them"


def checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise UsageError(f"`{brief(name)}` cannot be the server's name", help=_FIX)
    return name


def name_of_command(command: Sequence[str]) -> str:
    """Derive a name from a command: `npx -y @modelcontextprotocol/server-filesystem@latest` gives `filesystem`."""
    program = next((word for word in command if not re.fullmatch(_RUNNERS, os.path.basename(word))), "-")
    if program.startswith("-"):
        raise UsageError("the command does not show the server's name", help=_FIX)
    name = re.sub(r"(?:@|==).*|\.(?:py|[cm]?js|ts|sh)$", "", os.path.basename(program))
    return name_from_text(re.sub(r"^(?:mcp[-_])?(?:server[-_])?|(?:[-_]mcp)?(?:[-_]server)?$", "", name))


def host_of_url(url: str) -> str:
    """Return the host of an HTTP URL. The errors do not repeat the URL, because it may hold a secret."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise UsageError("`--url` is not a URL") from error
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UsageError("`--url` must start with `http://` or `https://`, and name a host")
    return parts.hostname


def name_from_key(key: str) -> str:
    """The name of a server that a client's file lists under `key`: `Brave Search` gives `Brave-Search`."""
    if not re.search("[A-Za-z0-9]", key):
        raise UsageError("rules cannot name it", help="give it a name with letters or digits of ASCII")
    return key if re.fullmatch(_NAME, key) else name_from_text(key)


def name_from_text(text: str) -> str:
    return checked_name(re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-"))
