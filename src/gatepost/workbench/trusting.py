"""Changes which projects' policies are trusted."""

from __future__ import annotations

import os
from collections.abc import Iterable

import msgspec

from gatepost.edited_file import EditedFile
from gatepost.paths.places import gatepost_home, trust_file
from gatepost.policies.documents import Document
from gatepost.policies.trust import VERSION, Trusted, content_digest, parse_trusted, place_of


class TrustFile:
    """The file of trusted policies, as it was when it was read. Raises if it is broken, or from a newer release."""

    def __init__(self) -> None:
        self._file = EditedFile(trust_file())
        self._policies = parse_trusted(self._file.text).policies

    def has(self, path: str) -> bool:
        """Whether any content of this policy file has been accepted."""
        return place_of(path) in self._policies

    def accept(self, documents: Iterable[Document]) -> None:
        """Trust these contents, in place of whatever was trusted at their places."""
        accepted: dict[str, list[str]] = {}
        for document in documents:
            accepted.setdefault(place_of(document.path), []).append(content_digest(document))
        self._save(self._policies | accepted)

    def revoke(self, paths: Iterable[str]) -> None:
        places = set(map(place_of, paths))
        self._save({place: digests for place, digests in self._policies.items() if place not in places})

    def _save(self, policies: dict[str, list[str]]) -> None:
        os.makedirs(gatepost_home(), mode=0o700, exist_ok=True)
        self._file.text = msgspec.json.format(msgspec.json.encode(Trusted(VERSION, policies))).decode() + "\n"
        self._file.save()
