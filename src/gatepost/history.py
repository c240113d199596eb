"""What a session remembers of its earlier calls, as a frozen value that the engine can be handed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct

MAX_NOTES = 10_000
"""How many notes are kept on one topic."""

Notes: TypeAlias = Mapping[str, Mapping[str, int | None]]
"""Changes to a history: for each topic, keys and their new values. None forgets a key."""


class History(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Notes by topic. Each has a key, such as a path, and a number, such as a time."""

    topics: dict[str, dict[str, int]] = {}
    incomplete: frozenset[str] = frozenset()
    """The topics that have lost notes. `*` stands for all."""

    def on(self, topic: str) -> Mapping[str, int]:
        return self.topics.get(topic, {})

    def is_complete(self, topic: str) -> bool:
        """Whether a key that is absent was really never noted. A rule that counts on that must otherwise doubt."""
        return self.incomplete.isdisjoint((topic, "*"))

    def with_notes(self, *changes: Notes) -> History:
        """This history once each of `changes` is made, in order."""
        touched = {topic: dict(self.on(topic)) for topic in {topic for notes in changes for topic in notes}}
        incomplete = set(self.incomplete)
        for topic, values in (item for notes in changes for item in notes.items()):
            kept = touched[topic]
            for key, value in values.items():
                if value is None:
                    kept.pop(key, None)
                elif key in kept or len(kept) < MAX_NOTES:
                    kept[key] = value
                else:
                    incomplete.add(topic)
        return History({topic: kept for topic, kept in (self.topics | touched).items() if kept}, frozenset(incomplete))


NO_HISTORY = History()
