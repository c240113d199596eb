"""The record of one line's analysis: the actions found so far, and what is left of its budget."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, Run, Span, Unknown
from gatepost.paths.disk import MAX_LINKS, Change, Place, resolve_all
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace, within
from gatepost.shell.analysis.limits import MAX_CHANGES, MAX_DEPTH, MAX_EXPANDED, MAX_STEPS, LimitReached
from gatepost.shell.analysis.state import Outcome, State, merged
from gatepost.shell.catalogue import Catalogue

if TYPE_CHECKING:
    from gatepost.shell.syntax import tree as syntax

PIPE_PATH = "/dev/fd/63"
"""What a process substitution becomes."""
_ANYTHING = (Change("fill", "/"), Change("remove", "/"))


class Command(Struct, frozen=True):
    """A simple command with its words expanded."""

    argv: tuple[str, ...]
    span: Span
    text: str
    env: tuple[tuple[str, str], ...] = ()
    parent: Run | None = None
    stdin: str | None = None
    """A here-document or here-string."""
    globs: tuple[tuple[str, str], ...] = ()
    """The first and last match of each glob that has several. The locale decides which is which."""
    fed: bool = False
    """Its standard input is certainly a pipe."""
    shuffled: bool = False
    """Common locales put a glob's matches in different orders."""


class Definition(Struct):
    """A function, with the shell and the text that it was defined in."""

    node: syntax.Function
    state: State
    source: str
    fixed_span: Span | None
    followed: bool = False


class Line(ABC):
    # Most lines never touch these, so they start as the class's own.
    fixed_span: Span | None = None
    """While nested text is read, the place in the line that it came from."""
    parent: Run | None = None
    piped = False
    """Standard input may come from another command."""
    author = 0
    """Counts the commands followed, so that none trips over its own changes."""
    site = 0
    """Tells the current command from others by where it is written. 0 in a loop, whose turns see each other."""
    depth = 0
    steps = 0
    expanded = 0
    changes: tuple[Change, ...] = ()
    sited: tuple[Change, ...] = ()
    """`changes`, each with its `site` for an author."""
    foreseen: tuple[Change, ...] = ()
    """Changes made anywhere in the line, when its commands do not run one after another."""
    unordered = False
    repeated = False
    """Some command was followed more than once."""
    again = False
    """The current one was."""
    doubtful = False
    """Some action has a file that is not known in advance, or is an `Unknown`."""
    visited: tuple[str | None, ...] = ()
    aborted: tuple[State, ...] = ()
    """States in which an error may have ended a command, after which bash goes on with the next line."""
    jumps: tuple[tuple[str, State], ...] = ()
    """The states at each `break`, `continue` and `return` that has yet to land."""
    traps: tuple[tuple[str, Run, State], ...] = ()
    since_trap: tuple[State, ...] = ()
    """Covers every state that the shell has been in since it set a trap."""
    fed: syntax.Command | None = None
    """The command that a pipe leads straight into."""
    looping = False
    furthest = -1
    odd_descriptors = False
    reopened_output: Span | None = None

    def __init__(self, text: str, workspace: Workspace, catalogue: Catalogue, walker: Walker) -> None:
        self.text = self.source = text
        self.workspace = workspace
        self.catalogue = catalogue
        self.walker = walker
        self.actions: list[Action] = []
        self.hints: list[str] = []
        """Paths that the line may mean, though its text does not spell them."""
        self.definitions: dict[int, Definition] = {}

    def whole_line(self, state: State) -> None:
        try:
            self.follow(state)
        except LimitReached as limit:
            self.unknown(f"past {limit}", (0, len(self.text)))
            self.unordered = False  # a second reading would get no further
        except RecursionError:
            self.unknown("past the limit of nesting", (0, len(self.text)))
        if self.odd_descriptors and self.reopened_output:
            self.unknown("a stream is opened again after being pointed elsewhere", self.reopened_output)

    @abstractmethod
    def follow(self, state: State) -> None:
        """Follow the line's own text."""

    @abstractmethod
    def command(self, node: syntax.Command, states: list[State]) -> Outcome:
        """Follow a command from each of `states`."""

    @abstractmethod
    def script(self, text: str, state: State, span: Span, parent: Run | None) -> Outcome:
        """Follow shell text that a command runs."""

    @abstractmethod
    def dispatch(self, command: Command, state: State) -> Outcome:
        """Follow a builtin or a program."""

    def reached(self, node: syntax.Command, states: list[State], fallback: list[State]) -> Outcome:
        """Follow a command. If no state reaches it, follow it from `fallback` for its actions alone."""
        if states:
            return self.command(node, states)
        self.command(node, fallback)
        return [], []

    def next(self, node: syntax.Command, last: Outcome, fallback: list[State]) -> Outcome:
        return self.reached(node, last[0] if last[0] is last[1] else merged(*last), fallback)

    def apart(self, node: syntax.Command, states: list[State]) -> None:
        """Follow a command whose changes to the shell do not last."""
        self.step()
        outer = self.jumps, self.aborted, self.author, self.site
        self.command(node, states)
        self.jumps, self.aborted, self.author, self.site = outer

    def begin(self, start: int) -> None:
        """Note that the command written at `start` is next."""
        self.step()
        self.author = self.steps
        self.again = start <= self.furthest
        self.repeated |= self.again
        self.furthest = max(start, self.furthest)
        self.site = 0 if self.looping or self.depth else start + 1

    def jumped(self, mark: int, how: str) -> list[State]:
        # Jumps stay on the list, since `break 2` lands in an outer loop as well.
        self.spend(8 * len(self.jumps))
        return [state for kind, state in self.jumps[mark:] if kind == how]

    def may_abort(self, state: State) -> None:
        if state not in self.aborted:
            self.aborted += (state,)
            self.step(len(self.aborted) // 16)

    def span(self, start: int, end: int) -> Span:
        return self.fixed_span or (start, end)

    def unknown(self, why: str, span: Span) -> None:
        self.doubtful = True
        self.actions.append(Unknown(why, span, self.text))

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise LimitReached(f"the limit of {MAX_STEPS:,} commands and files in a line")

    def spend(self, characters: int) -> None:
        self.expanded += characters
        if self.expanded > MAX_EXPANDED:
            raise LimitReached(f"the limit of {MAX_EXPANDED:,} characters' worth of expansion")

    def weigh(self, states: Sequence[State]) -> None:
        """Charge for copying or comparing `states`."""
        self.spend(sum(len(state.variables) + len(state.functions) for state in states) * 8 * len(states))

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self.depth >= MAX_DEPTH:
            raise LimitReached(f"the limit of {MAX_DEPTH} wrappers, functions and shells inside one another")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def change(self, change: Change) -> None:
        if len(self.changes) < MAX_CHANGES:
            self.changes += (replace(change, author=self.author),)
            self.sited += (replace(change, author=self.site),)
        elif change.kind in ("link", "carry"):
            raise LimitReached(f"the limit of {MAX_CHANGES} changed names in a line")
        elif len(self.changes) == MAX_CHANGES:
            self.changes += _ANYTHING
            self.sited += _ANYTHING

    def pending(self) -> tuple[Change, ...]:
        """What may have happened to the disk by the time the current command runs."""
        if not self.changes and not self.foreseen:
            return ()
        done = (change for change in self.changes if change.author != self.author)
        return (*done, *(change for change in self.foreseen if change.author != self.site or not self.site))

    def places(self, path: str, cwd: str | None, *, follow: bool = True) -> list[Place] | None:
        """Everywhere `path` may lead. None if that cannot be told."""
        if type(path) is not str or (cwd is None and not path.startswith("/")):
            return None
        changes = self.pending()
        if changes and cwd and not path.startswith("/") and _moves_away(changes, cwd):
            return None
        places = resolve_all(path, cwd or "/", follow, changes)
        # A lookup costs as much as a long expansion, and more among many changes.
        ways = MAX_LINKS if places is None else len(places)
        self.spend(ways * (len(changes) + 64) * (path.count("/") + 4) + 128 * len(changes))
        return places

    def is_adrift(self, state: State) -> bool:
        """Whether the path by which a shell knows its directory may no longer lead there."""
        changes = self.pending()
        if not changes or state.cwd is None:
            return False
        relinked = state.pwd != state.cwd and any(change.kind != "create" for change in changes)
        self.spend(128 * len(changes))
        return relinked or _moves_away(changes, state.cwd)


def _moves_away(changes: tuple[Change, ...], cwd: str) -> bool:
    """Whether the directory may have been moved, taking the shell along."""
    removed = {change.path for change in changes if change.kind == "remove" and within(cwd, change.path)}
    return any(change.kind == "carry" and change.source in removed for change in changes)
