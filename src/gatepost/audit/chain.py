"""The hash chain that links each line of an audit log to the line before it.

A sealed line is an event as compact JSON, whose last three members are called its seal:

    {"v":1,…, "seq": 7, "prev": "<the hash before>", "hash": "<SHA-256 of the line up to `, "hash"`>"}

Compact JSON has no space between members, so nothing inside an event can pass for a seal, wherever the line is cut.
A line with no seal, such as one whose writer was killed, is hashed into the next `prev`, so it cannot change either.
"""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from gatepost.regexes import regex

_SEAL = regex(rb' "seq": (\d{1,18}), "prev": "([0-9a-f]{64})"(, "hash": "([0-9a-f]{64})"\})\Z')
_LONGEST_SEAL = 200
_SEAL_KEYS = ("seq", "prev", "hash")


class Head(Struct, frozen=True):
    """The end of a chain: how many events it holds, and the hash that the next one must name."""

    seq: int = 0
    hash: str = "0" * 64


class Seal(Struct, frozen=True):
    """The heads that a sealed line names before and after itself, and whether its bytes still have its hash."""

    follows: Head
    head: Head
    intact: bool


def seal(event: Mapping[str, Any], after: Head) -> tuple[bytes, Head]:
    """The line, without a newline, that adds a JSON-ready `event` to a chain; and the chain's new head."""
    members = msgspec.json.encode({key: value for key, value in event.items() if key not in _SEAL_KEYS})[1:-1]
    comma = b"," if members else b""
    body = b'{%b%b "seq": %d, "prev": "%b"' % (members, comma, after.seq + 1, after.hash.encode())
    head = Head(after.seq + 1, sha256(body).hexdigest())
    return b'%b, "hash": "%b"}' % (body, head.hash.encode()), head


def read_seal(line: bytes) -> Seal | None:
    """The seal at the end of `line`, if it has one."""
    found = _SEAL.search(line, max(0, len(line) - _LONGEST_SEAL))
    if not found:
        return None
    head = Head(int(found[1]), found[4].decode())
    return Seal(Head(head.seq - 1, found[2].decode()), head, sha256(line[: found.start(3)]).hexdigest() == head.hash)


def add_unsealed(line: bytes, after: Head) -> Head:
    """The chain's head after a line that has no seal."""
    return Head(after.seq, sha256(after.hash.encode() + line).hexdigest())
