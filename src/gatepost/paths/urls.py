"""The host that a URL leads to."""

from __future__ import annotations

import re

from gatepost.actions import Dynamic
from gatepost.regexes import regex

# Strict on purpose: where URL parsers disagree (backslashes, spaces, escapes, a second `@`), the host is not known.
_AUTHORITY = regex(
    r"(?:[a-zA-Z][\w+.-]*://)?(?:[\w.~%!$&'()*+,;=:-]*@)?"
    r"(?P<host>\[[0-9a-fA-F:.]+\]|[^\x00-\x20/?#@:\\%\[\]{}*$]+)(?::\d*)?(?:[/?#]|\Z)",
    re.ASCII,
)
_BARE_SCHEME = regex(r"(?:https?|ftps?|wss?|file):(?!//)", re.IGNORECASE)


def host_of(url: str) -> str:
    """The host of `url`, as `normal_host` spells it, or a `Dynamic` word if clients could differ on it."""
    certain = url
    if isinstance(url, Dynamic):
        certain = "" if url.splits else f"{url.prefix}\0"
    found = None if _BARE_SCHEME.match(certain) else _AUTHORITY.match(certain)
    if found and "://" not in found[0] and certain[found.end() - 2 : found.end()] == ":/":
        found = None  # This is a malformed scheme, and not a host with an empty port.
    return (found and normal_host(found["host"])) or Dynamic(url, getattr(url, "prefix", ""))


def normal_host(host: str) -> str | None:
    """`host` in lower case and ASCII, with no final dot, and an address in its usual form. None if it is no host."""
    try:
        if not host.isascii():
            if not set(host.lower()).isdisjoint("ßς\u200c\u200d"):  # IDNA 2003 and 2008 map these differently
                return None
            host = host.encode("idna").decode("ascii")
        host = host.lower().rstrip(".")
        if host.startswith("["):
            from ipaddress import IPv6Address

            address = IPv6Address(host[1:-1])
            return str(address.ipv4_mapped or f"[{address}]")
        if re.fullmatch(r"\d+|0x[0-9a-f]*", host.rpartition(".")[2]):
            import socket

            return socket.inet_ntoa(socket.inet_aton(host))
    except (ValueError, OSError):
        return None
    return host if re.fullmatch(r"[\w-]+(\.[\w-]+)*", host) else None


def file_of(url: str) -> str | None:
    """The path that a `file:` URL names; a `Dynamic` word if it is not plain. None for any other URL."""
    if url[:5].lower() != "file:":
        return None
    from urllib.parse import unquote

    plain = re.fullmatch(r"file:(?://(?:localhost)?)?(/(?!/)[^?#\\\[{\s]*)", url, re.IGNORECASE)
    return unquote(plain[1]) if plain and not isinstance(url, Dynamic) else Dynamic(url)
