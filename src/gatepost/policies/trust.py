"""The projects' policies that the user has accepted, each by its place and its content."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from gatepost.digests import digest_of
from gatepost.errors import UPGRADE, UsageError, from_newer_release
from gatepost.paths.places import trust_file
from gatepost.paths.repository import project_of
from gatepost.paths.small_files import Files, until_files_change
from gatepost.policies.documents import Document

VERSION = 1
_NEVER_GRANT = ("version", "$schema", "ask", "deny", "limits", "tests", "sealed", "approvers")


class _Versioned(Struct, frozen=True):
    v: int


class Trusted(_Versioned, frozen=True):
    """What the file of trusted policies holds."""

    policies: dict[str, list[str]] = {}
    """For each policy's path in its main checkout, the digests of the contents that were accepted."""


def grants_in(document: Document) -> dict[str, Any]:
    """The part of a project's policy that counts only once it is trusted."""
    table: Mapping[str, Any] = document.table
    allows = [rule for rule in table.get("rules", ()) if rule["effect"].strip().lower() == "allow"]
    return {key: value for key, value in {**table, "rules": allows}.items() if value and key not in _NEVER_GRANT}


def place_of(path: str) -> str:
    """The name of a policy file that its copies in the repository's worktrees share. Links are not followed."""
    folder, name = os.path.split(path)
    return f"{project_of(folder)}/{name}"


def content_digest(document: Document) -> str:
    """It stays the same if only comments, layout or line endings change."""
    return digest_of(document.table)


def parse_trusted(text: str) -> Trusted:
    if not text.strip():
        return Trusted(VERSION)
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).v) > VERSION:
            raise UsageError(from_newer_release("the file", version, VERSION), place=trust_file(), help=UPGRADE)
        return msgspec.json.decode(text, type=Trusted)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        fix = "remove it, and run `gatepost trust` in each project again"
        raise UsageError(f"the file is broken: {error}", place=trust_file(), help=fix) from error


@until_files_change
def _accepted(path: str, files: Files) -> Mapping[str, list[str]]:
    try:
        return parse_trusted(files.text(path).removeprefix("\ufeff")).policies
    except UsageError:  # Every project then only restricts, and `gatepost trust` says why.
        return {}


def is_trusted(document: Document) -> bool:
    accepted = _accepted(trust_file())
    digests = accepted.get(place_of(document.path)) if accepted else None
    return bool(digests and content_digest(document) in digests)
