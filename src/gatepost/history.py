"""What a session remembers of its earlier calls, as a frozen value that the engine can be handed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

if TYPE_CHECKING:  # few sessions keep texts, so that code is loaded when one does
    from gatepost.texts import Texts

MAX_NOTES = 10_000
"""How many notes are kept on one topic."""
MAX_TEXT = 2_000_000
"""How many characters of digests are kept of the user's texts, and how many of all tools'. A word takes about ten."""
USER = ""
"""The source of what the user said. Any other source is a tool's name, and none of those is empty."""

Notes: TypeAlias = Mapping[str, Mapping[str, int | None]]
"""For each topic, keys and their new values. None forgets a key."""


class Change(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What is added to a history in one step. A whole history is saved as one of these, too."""

    notes: Notes = {}
    texts: Mapping[str, Sequence[str]] = {}
    """By their source."""
    incomplete: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(any(self.notes.values()) or self.texts or self.incomplete)


class History(Struct, frozen=True):
    """Notes by topic, and texts by source. A note has a key, such as a path, and a number, such as a time."""

    topics: dict[str, dict[str, int]] = {}
    texts: dict[str, Texts] = {}
    incomplete: frozenset[str] = frozenset()
    """The topics that have lost notes. `*` stands for all."""

    def on(self, topic: str) -> Mapping[str, int]:
        return self.topics.get(topic, {})

    def is_complete(self, topic: str) -> bool:
        """Whether a key that is absent was really never noted. A rule that counts on that must otherwise doubt."""
        return self.incomplete.isdisjoint((topic, "*"))

    def with_changes(self, *changes: Change) -> History:
        """This history once each of `changes` is made, in order."""
        touched = {topic: dict(self.on(topic)) for topic in {topic for change in changes for topic in change.notes}}
        incomplete = set(self.incomplete).union(*(change.incomplete for change in changes))
        for topic, values in (item for change in changes for item in change.notes.items()):
            kept = touched[topic]
            for key, value in values.items():
                if value is None:
                    kept.pop(key, None)
                elif key in kept or len(kept) < MAX_NOTES:
                    kept[key] = value
                else:
                    incomplete.add(topic)
        texts = dict(self.texts)
        for source, added in (item for change in changes for item in change.texts.items()):
            from gatepost.texts import Texts

            size = sum(kept.size for other, kept in texts.items() if (other == USER) == (source == USER))
            if size + sum(map(len, added)) <= MAX_TEXT:
                texts[source] = (texts.get(source) or Texts()).adding(added)
            else:
                incomplete.add(topic_of_texts(source))
        topics = {topic: kept for topic, kept in (self.topics | touched).items() if kept}
        return History(topics, texts, frozenset(incomplete))

    def as_change(self) -> Change:
        """The change that leads from no history to this one."""
        return Change(self.topics, {source: list(texts) for source, texts in self.texts.items()}, self.incomplete)


def topic_of_texts(source: str) -> str:
    """What `History.incomplete` holds once a text from `source` is lost."""
    return "the user's texts" if source == USER else "tools' texts"


NO_HISTORY = History()
