"""The people whom a policy names to answer its asks. `engine/authority.py` holds answers to this."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import force_setattr

from gatepost.errors import PolicyError, nearest
from gatepost.rules.rule import Rule, Strings, strings
from gatepost.text import brief, visible

Scope: TypeAlias = Literal["once", "session", "project", "always"]
SCOPES: tuple[Scope, ...] = ("once", "session", "project", "always")
_GROUP = "group:"


class Person(Struct, frozen=True):
    """Somebody who answers, with the groups that their sign-in or their system account gives them."""

    name: str
    groups: tuple[str, ...] = ()


class Approvers(Struct, frozen=True):
    """Some people, and what they may answer and grant."""

    who: Strings
    """Names, and groups such as `group:finance`."""
    may: Strings
    """Rule strings. They must cover all that asks, and any rule that is granted."""
    scopes: Strings = ("once",)
    """How far an approval may reach. `once` is always among them."""

    def __post_init__(self) -> None:
        for key in ("who", "may", "scopes"):
            given = strings(getattr(self, key), key)
            if not given or not all(isinstance(text, str) for text in given):
                raise PolicyError(f"`{key}` must be a string, or a list of one or more")
            force_setattr(self, key, tuple(text.strip().lower() if key == "scopes" else text.strip() for text in given))
        for name in self.who:
            if not name.removeprefix(_GROUP).strip() or visible(name) != name or "*" in name:
                fix = "write a name such as `ada`, or a group such as `group:finance`"
                raise PolicyError(f"`{brief(name)}` names nobody", place="who", help=fix)
        for scope in self.scopes:
            if scope not in SCOPES:
                raise PolicyError(f"`{brief(scope)}` is no scope", place="scopes", help=nearest(scope, SCOPES))
        try:
            Rule("allow", self.may)
        except PolicyError as error:
            raise error.within("may") from None

    def includes(self, person: Person) -> bool:
        """A person whose name looks like a group is not taken for one of its members."""
        return any(
            name[len(_GROUP) :].strip() in person.groups if name.lower().startswith(_GROUP) else name == person.name
            for name in self.who
        )


class ApproverList(Struct, frozen=True):
    """All the approvers that one policy or file names."""

    source: str
    entries: tuple[Approvers, ...]


def approver_lists(source: str, entries: Iterable[Approvers]) -> tuple[ApproverList, ...]:
    """The one list that these entries make, or none if there are no entries."""
    given = (entries,) if isinstance(entries, Approvers) else tuple(entries)
    if not all(isinstance(entry, Approvers) for entry in given):
        raise PolicyError("that is not a list of `Approvers`", place="approvers", help="write `[Approvers(who, may)]`")
    return (ApproverList(source, given),) if given else ()


def is_same_person(first: str, second: str) -> bool:
    """Whether two names may be one person's. It errs towards yes, so `Ada` is taken for `ada@example.org`."""
    first, second = first.strip().casefold(), second.strip().casefold()
    return first == second or first == second.partition("@")[0] or second == first.partition("@")[0]
