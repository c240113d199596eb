"""Decides who may use the web inbox, and at which addresses."""

from __future__ import annotations

import hmac
import os
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from gatepost.audit.event import newer_version
from gatepost.errors import UPGRADE, UsageError, from_newer_release
from gatepost.paths.places import gatepost_home
from gatepost.policies.approvers import Person
from gatepost.text import brief, visible

SIGN_IN_LIFETIME = 8 * 3600.0
"""Seconds after which the provider is asked again, so that a change to somebody's groups takes effect."""


class _ApproversFile(Struct, frozen=True):
    """`approvers.json`, in which `gatepost serve --remember` keeps the digest of each approver's token."""

    v: Literal[1]
    approvers: dict[str, str]


class SignInProvider(Protocol):
    """Says who an approver is. `sign_in.py` has the one for OpenID Connect, which needs an extra."""

    async def begin(self, redirect: str) -> tuple[str, str]: ...

    async def finish(self, redirect: str, code: str, state: str, verifier: str) -> Person: ...


class Access:
    """The digest of each link's token, those who have signed in, and the origins at which the inbox is served."""

    def __init__(
        self, digests: Mapping[str, str], origins: Sequence[str], provider: SignInProvider | None = None
    ) -> None:
        """The first origin is the one that approvers are sent to."""
        self._digests, self.origins, self.provider = digests, tuple(origins), provider
        self.hosts = frozenset(origin.partition("://")[2] for origin in origins)
        self._signed_in: dict[str, tuple[Person, float]] = {}

    def approver(self, token: str) -> str | None:
        """The name on the link that has this token."""
        given = _digest(token).encode()
        return next((name for name, own in self._digests.items() if hmac.compare_digest(given, own.encode())), None)

    def signed_in(self, token: str) -> Person | None:
        person, until = self._signed_in.get(_digest(token), (None, 0.0))
        return person if time.time() < until else None

    def sign_in(self, person: Person) -> str:
        """A new token for somebody whom the provider has vouched for."""
        now, token = time.time(), secrets.token_urlsafe(32)
        self._signed_in = {digest: kept for digest, kept in self._signed_in.items() if now < kept[1]}
        self._signed_in[_digest(token)] = person, now + SIGN_IN_LIFETIME
        return token

    def sign_out(self, token: str) -> None:
        self._signed_in.pop(_digest(token), None)


def issue_tokens(names: Sequence[str], *, remember: bool) -> tuple[dict[str, str], dict[str, str]]:
    """Return each approver's digest, and the new tokens. Only digests are stored, as an agent might read the file."""
    for name in names:
        if not name.strip() or len(name) > 100 or visible(name) != name:
            raise UsageError(f"`{brief(name)}` is no name for an approver", help="use up to 100 plain characters")
    path = f"{gatepost_home()}/approvers.json"
    known = _remembered_digests(path) if remember else {}
    tokens = {name: secrets.token_urlsafe(32) for name in names if name not in known}
    digests = {name: _digest(tokens[name]) if name in tokens else known[name] for name in names}
    if remember:
        os.makedirs(gatepost_home(), 0o700, exist_ok=True)
        with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(_ApproversFile(1, digests))))
        os.replace(f"{path}.new", path)
    return digests, tokens


def origin_of(url: str) -> str:
    """`url` as a browser names it in `Origin`."""
    parts = re.fullmatch(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?/?", url.strip().lower())
    if parts is None:
        raise UsageError(f"`{brief(url)}` is not an address", help="write `https://inbox.example.org`, with no path")
    usual = {"http": ":80", "https": ":443"}[parts[1]]
    return f"{parts[1]}://{parts[2]}{parts[3] if parts[3] not in (None, usual) else ''}"


def _remembered_digests(path: str) -> dict[str, str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        if version := newer_version(text.encode(), 1):
            problem = from_newer_release("the list of approvers", version, 1)
            raise UsageError(problem, place=visible(path), help=f"{UPGRADE}, or leave out `--remember`")
        return msgspec.json.decode(text, type=_ApproversFile).approvers
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeError) as error:
        fix = "delete it, and every approver gets a new link"
        raise UsageError(f"the list of approvers is damaged: {error}", place=visible(path), help=fix) from error


def _digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
