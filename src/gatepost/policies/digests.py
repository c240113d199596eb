"""The digest by which an audit event names the policy that judged its call."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict

from gatepost.policies.answers import lasting_name
from gatepost.rules.rule import Rule


def policy_digest(parts: object) -> str:
    """A digest of what a policy says, which is the same in every process and on every machine."""
    from hashlib import sha256

    return sha256(ascii(_plain(parts)).encode()).hexdigest()[:16]


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Rule):
        return _plain({name: part for name, part in value.arguments().items() if part})
    if isinstance(value, Struct):
        return _plain(asdict(value))
    if isinstance(value, Mapping):
        return sorted(((str(key), _plain(item)) for key, item in value.items()), key=lambda pair: pair[0])
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=ascii)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return lasting_name(value) if callable(value) else str(value)
