"""What is known of a shell at one point in a line. Where the line branches, there are several of these."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Dynamic
from gatepost.shell.analysis.limits import MAX_STATES, LimitReached
from gatepost.shell.catalogue.invocation import Commits

if TYPE_CHECKING:
    from gatepost.shell.syntax.tree import Function


class Number(Dynamic):
    """An integer that is not known in advance. Arithmetic may read it, and it never splits."""


# These stand for a variable's value when it is not known. No real value holds a NUL, so none is equal to them.
UNKNOWN = Dynamic("\0unknown")
NUMBER = Number("\0number")
COMMITS = Dynamic("\0commits")
"""Names of commits, one to a line, or nothing."""

Value: TypeAlias = str | tuple[str, ...]


class State(Struct, frozen=True):
    """The directory, variables, functions and options of a shell, on one branch of the line."""

    cwd: str | None
    """Canonical. None if it is not known."""
    variables: Mapping[str, Value]
    """A name that is not here has whatever the environment gave it."""
    exported: frozenset[str] = frozenset()
    typed: frozenset[str] = frozenset()
    """Variables with an attribute, such as read-only, that keeps an assignment from simply taking effect."""
    arrays: frozenset[str] = frozenset()
    """Variables that may be arrays. Assigning text to one leaves its other items as they are."""
    local: frozenset[str] | None = None
    """The running function's local variables. None outside a function."""
    arguments: tuple[str, ...] | None = None
    """`$0`, `$1` and so on, if they are known."""
    functions: Mapping[str, Function] = {}
    pwd: str | None = None
    """`cwd` as it was spelled to `cd`, with its links unresolved."""
    stack: tuple[str | None, ...] = ()
    """The directories that `pushd` has saved."""
    plain_globs: bool = True
    """False once an option has changed how globs expand."""
    dialect: str = "bash"
    """`bash`, `zsh` or `dash`."""
    substitutes: Mapping[str, str] = {}
    """The catalogue's entries for the programs that this shell may run in place of those that a command names."""

    def assign(self, name: str, value: Value) -> State:
        is_array = isinstance(value, tuple)
        if name in self.typed or (name in self.arrays and not is_array):
            value = UNKNOWN
        return replace(self.with_array(name) if is_array else self, variables={**self.variables, name: value})

    def with_arguments(self, words: Sequence[str], *, ordered: bool = True) -> State:
        """This shell with `words` for `$1` and so on."""
        first = self.arguments[0] if self.arguments else UNKNOWN
        known = ordered and not any(map(splits, words))
        return replace(self, arguments=(first, *map(stored, words)) if known else None)

    def with_array(self, name: str) -> State:
        return replace(self, arrays=self.arrays | {name})

    def with_type(self, name: str) -> State:
        return replace(self, typed=self.typed | {name})

    def text_of(self, name: str) -> str:
        """What `$name` expands to, which for an array is its first item."""
        value = self.variables.get(name, UNKNOWN)
        return value if isinstance(value, str) else value[0] if value else ""

    def in_directory(self, cwd: str | None, pwd: str | None) -> State:
        return replace(self, cwd=cwd, pwd=pwd).assign("PWD", pwd or UNKNOWN)

    def forget_variables(self) -> State:
        """This shell after code that is not followed, which may have done anything to its variables."""
        variables = {name: value if name == "HOME" else UNKNOWN for name, value in self.variables.items()}
        return replace(self, variables=variables, arguments=None)

    def child_shell(self, env: Iterable[tuple[str, str]] = ()) -> State:
        """A new shell that this one starts."""
        kept = (self.exported | {"HOME", "PWD", "CDPATH"}) - self.arrays
        added = {name: stored(value) for name, value in env}
        variables = {name: value for name, value in self.variables.items() if name in kept and isinstance(value, str)}
        variables |= added
        for name in ("IFS", "OLDPWD"):
            variables.pop(name, None)
        # The new shell believes `PWD` only if that leads to where it is.
        pwd = self.pwd if variables.get("PWD") == self.pwd else self.cwd
        trusted = variables.get("PWD") == pwd or self.pwd == self.cwd
        variables["PWD"] = pwd if pwd and variables.get("PWD") == pwd else UNKNOWN
        return State(self.cwd if trusted else None, variables, self.exported | added.keys(), pwd=pwd)


Outcome: TypeAlias = tuple[list[State], list[State]]
"""The states in which a command may end: having succeeded, and having failed."""


def stored(value: str) -> str:
    """`value` as a variable holds it. All that is kept of a `Dynamic` word is whether it is a number or commits."""
    if value is COMMITS or (isinstance(value, Commits) and not value.if_none):
        return COMMITS
    return value if type(value) is str else NUMBER if isinstance(value, Number) else UNKNOWN


def splits(word: str) -> bool:
    return isinstance(word, Dynamic) and word.splits


def any_status(state: State) -> Outcome:
    """The outcome of a command that ends in `state`, whether it succeeds or fails."""
    states = [state]
    return states, states


def combined(outcomes: list[Outcome]) -> Outcome:
    return merged(*(succeeded for succeeded, _ in outcomes)), merged(*(failed for _, failed in outcomes))


def merged(*groups: list[State]) -> list[State]:
    """The distinct states among `groups`. If there are too many, they are joined."""
    states: list[State] = []
    for group in groups:
        for state in group:
            if state not in states:
                states.append(state)
                if len(states) > MAX_STATES:
                    states = joined(states)
    return states


def joined(states: list[State]) -> list[State]:
    """Fewer states that know only what all of `states` agree on. Those with different functions stay separate."""
    result: list[State] = []
    for state in states:
        alike = next((at for at, other in enumerate(result) if other.functions == state.functions), None)
        if alike is None:
            result.append(state)
        elif result[alike] != state:
            result[alike] = _join(result[alike], state)
    if len(result) > MAX_STATES:
        raise LimitReached(f"the limit of {MAX_STATES} branches that define different functions")
    return result


def _join(a: State, b: State) -> State:
    names = a.variables.keys() | b.variables.keys()
    same_place = (a.cwd, a.pwd) == (b.cwd, b.pwd)
    values = {name: _join_values(a.variables.get(name, UNKNOWN), b.variables.get(name, UNKNOWN)) for name in names}
    half_exported = a.exported ^ b.exported
    return State(
        cwd=a.cwd if same_place else None,
        pwd=a.pwd if same_place else None,
        variables=values | dict.fromkeys(half_exported, UNKNOWN),
        exported=a.exported | b.exported,
        typed=a.typed | b.typed | half_exported,
        arrays=a.arrays | b.arrays,
        local=None if a.local is None or b.local is None else a.local | b.local,
        arguments=a.arguments if a.arguments == b.arguments else None,
        functions=a.functions,
        stack=a.stack if a.stack == b.stack else (None,),
        plain_globs=a.plain_globs and b.plain_globs,
        dialect=a.dialect,
        substitutes=a.substitutes,
    )


def _join_values(a: Value, b: Value) -> Value:
    return a if a == b else NUMBER if is_number(a) and is_number(b) else UNKNOWN


def is_number(value: Value) -> bool:
    if type(value) is str:
        return value.isascii() and value.removeprefix("-").isdigit()
    return isinstance(value, Number)
