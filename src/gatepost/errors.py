"""The errors that gatepost raises, split by who can mend them."""

from __future__ import annotations

from collections.abc import Iterable

UPGRADE = "upgrade gatepost"
"""The help for anything that a newer release stored."""


class GatepostError(Exception):
    """Something a person must fix. `problem` is one lowercase line; `place` and `help` say where and how."""

    def __init__(self, problem: str, *, place: str = "", help: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.place = place
        self.help = help

    def __str__(self) -> str:
        line = f"{self.place}: {self.problem}" if self.place else self.problem
        return f"{line}\n  help: {self.help}" if self.help else line


class PolicyError(GatepostError, ValueError):
    """A mistake in a rule, a policy, a policy file or a tool's description."""

    def within(self, place: str) -> PolicyError:
        """The same mistake, placed inside something larger."""
        return PolicyError(self.problem, place=f"{place}: {self.place}" if self.place else place, help=self.help)


class UsageError(GatepostError, RuntimeError):
    """The library was called in a way that cannot work."""


class AuthorityError(UsageError):
    """The policy does not let this person answer, grant or revoke this."""


class StoreError(GatepostError):
    """The store of requests and grants cannot do what was asked."""


class StoreDown(StoreError):
    """The store cannot be reached for now."""


def from_newer_release(what: str, found: int, known: int) -> str:
    """The problem with something stored in a later version of its format than this release knows."""
    return f"{what} is from a newer release of gatepost: it has version {found}, and this release knows version {known}"


def nearest(word: str, choices: Iterable[str]) -> str:
    """Help for a misspelt word: the closest choice, or else all of them."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    if close:
        return f"did you mean `{by_lower[close[0]]}`?"
    return "use one of " + ", ".join(f"`{choice}`" for choice in by_lower.values())


def describe(error: BaseException) -> str:
    """What went wrong, on one line."""
    if isinstance(error, GatepostError):
        return str(error).replace("\n  help: ", "; ")
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
