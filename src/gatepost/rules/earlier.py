"""What `after` and `from` read in a session's history. `engine/history_changes.py` writes it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from gatepost.actions import Delete, Fetch, Read, Run, Unknown, Write
from gatepost.history import MAX_TEXT, USER, History, topic_of_texts
from gatepost.rules.matching import CERTAIN, Match, maybe
from gatepost.rules.syntax import parse_target
from gatepost.rules.targets import ACTIONS_BY_NAME, ToolName
from gatepost.verdicts import Decision

CALLED = "called tools"
"""The kinds of action that each has taken, as bits. Every session notes this, for rules that come into force later."""
BITS: dict[type, int] = {Run: 1, Read: 2, Write: 4, Delete: 8, Fetch: 16, Unknown: 32}
CONFIRMED = 64
"""The bit for a call that has certainly been let through, and not just left to a host's prompt."""

MATCHED = "matched rule strings"
"""For each string that some `after` has held, how well an earlier call matches it."""
NO, MAYBE, YES = range(3)

UNSEEN = "unseen outputs"
"""How many of each tool's outputs are not among the texts."""
SALT = "salt"
"""Its one key goes into the digest of each word, so that they differ from session to session."""
USES_TEXTS = "uses texts"
"""A key in `Call.memo`, once a `from` has been tested on the call."""


class HistoryNeeds(Struct, frozen=True):
    """What a session must remember for some rules."""

    after: frozenset[str] = frozenset()
    """Keys in `MATCHED`."""
    sources: frozenset[str] = frozenset()
    """What `from` names: `user`, and globs on tools' names."""

    @classmethod
    def of_all(cls, needs: Iterable[HistoryNeeds]) -> HistoryNeeds:
        some = [each for each in needs if each.after or each.sources]
        if len(some) < 2:
            return some[0] if some else NO_NEEDS
        after, sources = (each.after for each in some), (each.sources for each in some)
        return cls(frozenset().union(*after), frozenset().union(*sources))

    def wants(self, source: str) -> bool:
        return bool(self.sources) and _is_among(source, self.sources, generous=True)


NO_NEEDS = HistoryNeeds()


def key_of(text: str, effect: Decision) -> str:
    """The key of a rule string in `MATCHED`. An allow matches strictly, so it has its own."""
    return f"{'allow' if effect == 'allow' else 'deny'} {text}"


def comes_after(keys: Iterable[str], history: History) -> Match | None:
    """How well it holds that a call which matches one of these strings has been let through."""
    best = max(how_matched(key, history) for key in keys)
    return (None, maybe("an earlier call may be one that it comes after"), CERTAIN)[best]


def how_matched(key: str, history: History) -> int:
    noted = history.on(MATCHED).get(key)
    if noted is None:
        noted = _by_tools_called(key, history)
    return noted if history.is_complete(MATCHED) else max(noted, MAYBE)


def _by_tools_called(key: str, history: History) -> int:
    """For a string that is new to the session, what the names of the tools that it has called can tell."""
    effect, _, text = key.partition(" ")
    target, called = parse_target(text, "allow" if effect == "allow" else "deny"), history.on(CALLED)
    if type(target) is not ToolName:
        return MAYBE if called or not history.is_complete(CALLED) else NO
    if effect == "allow":
        return YES if any(bits & CONFIRMED and target.fits(name) for name, bits in called.items()) else NO
    kinds = ACTIONS_BY_NAME[text.strip().lower()] if target.names_actions else ()
    wanted = sum(BITS[kind] for kind in kinds)
    if any(bits & wanted or target.fits_generously(name) for name, bits in called.items()):
        return YES
    hidden = wanted and any(bits & BITS[Unknown] for bits in called.values())
    return MAYBE if hidden or not history.is_complete(CALLED) else NO


def comes_from(spellings: Iterable[str], sources: frozenset[str], history: History, *, generous: bool) -> Match | None:
    """How well it holds that one of these spellings of a value stands whole in a text from these sources."""
    from gatepost.texts import digests_of

    texts = [texts for source, texts in history.texts.items() if _is_among(source, sources, generous=generous)]
    for digests in (digests_of(text, salt_of(history)) for text in spellings if texts and len(text) <= MAX_TEXT):
        if any(each.contain(digests) for each in texts):
            return CERTAIN
    topics = [topic_of_texts(USER if source == "user" else source) for source in sources]
    if sources != {"user"}:
        topics += (UNSEEN, CALLED)
    unseen = any(_is_among(tool, sources, generous=True) for tool in history.on(UNSEEN))
    if unseen or not all(map(history.is_complete, topics)):
        return maybe("the session does not have all the texts that a value could come from")
    return None


def salt_of(history: History) -> str:
    return next(iter(history.on(SALT)), "")


def spellings_of(value: Any) -> list[str]:
    """The ways in which a person or a tool may have written a text or a number."""
    if type(value) is str:
        return [value]
    if abs(value) > 10**100:
        return []
    whole = [f"{int(value)}", f"{int(value):,}"] if value == int(value) else []
    cents = [f"{value:.2f}", f"{value:,.2f}"] if abs(value) < 10**12 and round(value, 2) == value else []
    return list(dict.fromkeys((str(value), *whole, *cents)))


@lru_cache(maxsize=4096)
def _is_among(source: str, sources: frozenset[str], *, generous: bool) -> bool:
    """A tool that is called `user` is not the user, and no glob stands for the user."""
    if source == USER:
        return "user" in sources
    globs = (ToolName(glob) for glob in sources if glob != "user")
    return any(glob.fits_generously(source) if generous else glob.fits(source) for glob in globs)
