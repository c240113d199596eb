"""The record that is kept while one line is followed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gatepost.actions import Action, Dynamic, Run, Secret, Span, Tree, Unknown, outline
from gatepost.paths.disk import MAX_LINKS, Change, Place, resolve, resolve_all
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace, within
from gatepost.shell.analysis.limits import MAX_CHANGES, MAX_DEPTH, MAX_EXPANDED, MAX_LISTED, MAX_STEPS, LimitReached
from gatepost.shell.analysis.state import Outcome, State
from gatepost.shell.catalogue import Catalogue
from gatepost.shell.catalogue.invocation import Found

if TYPE_CHECKING:
    from gatepost.shell.syntax import tree

PIPE_PATH = "/dev/fd/63"
"""The word that a process substitution expands to."""
_ANY_CHANGE = (Change("fill", "/"), Change("remove", "/"))


class ExpandedCommand(Struct, frozen=True):
    """A simple command with its words expanded."""

    argv: tuple[str, ...]
    span: Span
    text: str
    env: tuple[tuple[str, str], ...] = ()
    parent: Run | None = None
    stdin: str | None = None
    """The text of a heredoc or here-string."""
    globs: tuple[tuple[str, str], ...] = ()
    """The first and last match of each glob that has several. The locale decides which is which."""
    reads_pipe: bool = False
    """Its standard input is certainly a pipe."""
    order_varies: bool = False
    """Common locales put the matches of one of its globs in different orders."""
    secrets: tuple[Secret, ...] = ()
    """The secrets that are expanded in its words."""
    input_secrets: tuple[Secret, ...] = ()
    """Those that are expanded in `stdin`."""
    listing: Listing | None = None
    """The paths on its standard input."""
    stdin_file: str | None = None
    """The file that is certainly its standard input, as an absolute path."""


class Listing(Struct, frozen=True):
    """The paths that a command prints, one to a line or each ended by a NUL."""

    found: Found
    ends_in_nul: bool


class Output(Struct, frozen=True):
    """Where a command's standard output goes."""

    readers: tuple[tree.Command, ...] = ()
    """The commands that it is piped through first."""
    end: Literal["screen", "file", "nowhere"] | list[Secret] = "screen"
    """A list stands for a command substitution, and collects the secrets that go into it."""


class Definition(Struct):
    """A function, with the state of the shell and the text in which it was defined."""

    node: tree.Function
    state: State
    source: str
    outer_span: Span | None
    followed: bool = False


class Line(Struct, eq=False):
    """The actions found so far in a line, the changes that they make on disk, and the work done towards the limits.

    All branches share it, while each has a `State` of its own.
    """

    text: str
    source: str
    """The text that the offsets of the current tree refer to."""
    workspace: Workspace
    catalogue: Catalogue
    walker: Walker
    lister: Walker = field(default_factory=partial(Walker, MAX_LISTED))
    """Lists the directories in which globs are expanded."""

    # Where the analysis is.
    outer_span: Span | None = None
    """While nested text such as that of `sh -c` is followed, the place in the line that it came from."""
    parent: Run | None = None
    depth: int = 0
    in_loop: bool = False
    stdin_may_be_pipe: bool = False
    piped_command: tree.Command | None = None
    """The command that a pipe leads straight into."""
    listing: Listing | None = None
    """The paths that come down that pipe, if it carries nothing else."""
    output: Output = Output()
    fed: str | None = None
    """The text that a pipe, or the command around this one, puts on standard input, if the line shows it."""
    echoed: tuple[str, ...] = ()
    """The texts that commands have printed into the current pipe."""
    is_carried: bool = False
    """This is not the line itself, but what a runner or `ssh` in it runs."""
    is_remote: bool = False
    """It runs on another machine, so nothing is known of its paths."""
    traces: bool = False
    """The shell prints each command before it runs it, as after `set -x`."""
    command_number: int = 0
    """Tells this run of a command from every other, so that it does not see its own changes as earlier ones."""
    command_position: int = 0
    """The same across two passes, by where it is written. 0 in a loop or nested text, where runs see each other."""
    furthest_start: int = -1
    is_repeat: bool = False
    """The current command has been followed before."""

    # What has been found.
    actions: list[Action] = []
    possible_paths: list[str] = []
    """Paths that the line may mean, though its text does not spell them."""
    definitions: dict[int, Definition] = {}
    held_secrets: dict[str, tuple[Secret, ...]] = {}
    """The secrets that the line may have put in each variable."""
    walked: set[tuple[str, Tree]] = set()
    steps: int = 0
    spent: int = 0
    changes: tuple[Change, ...] = ()
    first_pass_changes: tuple[Change, ...] = ()
    order_unknown: bool = False
    """The commands do not simply run one after another, so a second pass lets each see the changes of all."""
    has_repeats: bool = False
    is_past_limit: bool = False
    integers: frozenset[str] = frozenset()
    """Variables that arithmetic has assigned to. zsh goes on to evaluate whatever else is assigned to them."""
    has_unknowns: bool = False
    """Some action is an `Unknown`, or has a file that is not known in advance."""
    visited: tuple[str | None, ...] = ()
    """The directories that the shell has changed to."""
    streams_redirected: bool = False
    """A descriptor may point somewhere unusual, so `/dev/stdout` and the like may name a real file."""
    reopened_output: Span | None = None
    """Where the line writes to such a name."""

    # Where control may go other than to the next command.
    aborted: tuple[State, ...] = ()
    """States in which an error may have ended a command, after which bash goes on with the next line."""
    jumps: tuple[tuple[str, State], ...] = ()
    """The states at each `break`, `continue` and `return` that no loop or function has taken up yet."""
    traps: tuple[tuple[str, Run, State], ...] = ()
    states_since_trap: tuple[State, ...] = ()

    # Commands nest in words, builtins and programs. These three lead back to them, and `ParsedLine` implements them.

    def follow(self, node: tree.Command, states: list[State]) -> Outcome:
        """Follow a command of the tree from each of `states`."""
        raise NotImplementedError

    def follow_script(self, text: str, state: State, span: Span, parent: Run | None) -> Outcome:
        """Follow shell text that a command runs."""
        raise NotImplementedError

    def dispatch(self, command: ExpandedCommand, state: State) -> Outcome:
        """Follow a builtin or a program, whichever the command names."""
        raise NotImplementedError

    def follow_in_subshell(self, node: tree.Command, states: list[State]) -> None:
        self.step()
        outer = self.jumps, self.aborted, self.command_number, self.command_position
        self.follow(node, states)
        self.jumps, self.aborted, self.command_number, self.command_position = outer

    def begin_command(self, start: int) -> None:
        """Note that the command written at `start` is next."""
        self.step()
        self.command_number = self.steps
        self.is_repeat = start <= self.furthest_start
        self.has_repeats |= self.is_repeat
        self.furthest_start = max(start, self.furthest_start)
        self.command_position = 0 if self.in_loop or self.depth else start + 1

    def hold_secrets(self, names: Iterable[str], secrets: Iterable[Secret]) -> None:
        for name in names if (held := tuple(secrets)) else ():
            self.held_secrets[name] = tuple(dict.fromkeys((*self.held_secrets.get(name, ()), *held)))

    def input_of(self, command: ExpandedCommand) -> str | None:
        """The text on a command's standard input. It is `Dynamic` if another command may take some of it first."""
        if command.stdin is not None or self.fed is None:
            return command.stdin
        return self.fed if command.reads_pipe else Dynamic(self.fed, outline=outline(self.fed))

    def jumps_since(self, mark: int, builtin: str) -> list[State]:
        """The states at `builtin` among `jumps[mark:]`. They stay listed, as `break 2` also ends an outer loop."""
        self.spend(8 * len(self.jumps))
        return [state for name, state in self.jumps[mark:] if name == builtin]

    def restore_at_jumps(self, mark: int, restore: Callable[[State], State]) -> None:
        """Undo what lasts only for one command in the states of `jumps[mark:]`, which leave that command."""
        self.spend_on_states([state for _, state in self.jumps[mark:]])
        self.jumps = (*self.jumps[:mark], *((name, restore(state)) for name, state in self.jumps[mark:]))

    def may_abort(self, state: State) -> None:
        if state not in self.aborted:
            self.aborted += (state,)
            self.step(len(self.aborted) // 16)

    def span(self, start: int, end: int) -> Span:
        return self.outer_span or (start, end)

    def unknown(self, why: str, span: Span) -> None:
        self.has_unknowns = True
        self.actions.append(Unknown(why, span, self.text))

    def differs(self, dialect: str, why: str, span: Span) -> None:
        """Add an `Unknown` for something that `dialect` does in its own way, which is not followed."""
        self.unknown(f"it may be run by {'sh' if dialect == 'dash' else dialect}, in which {why}", span)

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise LimitReached(f"the limit of {MAX_STEPS:,} commands and files in a line")

    def spend(self, characters: int) -> None:
        self.spent += characters
        if self.spent > MAX_EXPANDED:
            raise LimitReached(f"the limit of {MAX_EXPANDED:,} characters' worth of expansion")

    def spend_on_states(self, states: Sequence[State]) -> None:
        """Count the work of copying or comparing `states`."""
        self.spend(sum(len(state.variables) + len(state.functions) for state in states) * 8 * len(states))

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self.depth >= MAX_DEPTH:
            raise LimitReached(f"the limit of {MAX_DEPTH} wrappers, functions and shells inside one another")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def record_change(self, change: Change) -> None:
        """Note a change on disk. Past the limit, any name at all is taken to have changed."""
        if len(self.changes) < MAX_CHANGES:
            self.changes += (replace(change, command=self.command_number, position=self.command_position),)
        elif change.kind in ("link", "carry"):
            raise LimitReached(f"the limit of {MAX_CHANGES} changed names in a line")
        elif self.changes[-2:] != _ANY_CHANGE:
            self.changes += _ANY_CHANGE

    def earlier_changes(self) -> tuple[Change, ...]:
        """What may have happened to the disk by the time the current command runs."""
        if not self.changes and not self.first_pass_changes:
            return ()
        done = (change for change in self.changes if change.command != self.command_number)
        here = self.command_position
        return (*done, *(change for change in self.first_pass_changes if change.position != here or not here))

    def places(self, path: str, cwd: str | None, *, follow: bool = True) -> list[Place] | None:
        """Everywhere that `path` may lead when the current command runs. None if that cannot be told."""
        if type(path) is not str or self.is_remote or (cwd is None and not path.startswith("/")):
            return None
        if not (self.changes or self.first_pass_changes):
            place = resolve(path, cwd or "/", follow=follow)
            self.spend((64 if place else 64 * MAX_LINKS) * (path.count("/") + 4))
            return [place] if place else None
        changes = self.earlier_changes()
        if changes and cwd and not path.startswith("/") and _may_be_moved(cwd, changes):
            return None
        places = resolve_all(path, cwd or "/", follow, changes)
        # A lookup costs as much as a long expansion, and more among many changes.
        ways = MAX_LINKS if places is None else len(places)
        self.spend(ways * (len(changes) + 64) * (path.count("/") + 4) + 128 * len(changes))
        return places

    def is_inside(self, state: State) -> bool:
        """Whether the shell's directory is certainly inside the roots."""
        return state.cwd is not None and self.workspace.contains(state.cwd)

    def pwd_may_be_stale(self, state: State) -> bool:
        """Whether the path by which a shell knows its directory may no longer lead there."""
        changes = self.earlier_changes()
        if not changes or state.cwd is None:
            return False
        relinked = state.pwd != state.cwd and any(change.kind != "create" for change in changes)
        self.spend(128 * len(changes))
        return relinked or _may_be_moved(state.cwd, changes)


def partly_known(text: str | None) -> Dynamic | None:
    """`text` as input that a command may get more or less of. It counts against the command, and never for it."""
    return Dynamic(outline(text), outline=outline(text)) if text else None


def _may_be_moved(cwd: str, changes: tuple[Change, ...]) -> bool:
    """Whether the directory may have been moved, taking the shell along."""
    removed = {change.path for change in changes if change.kind == "remove" and within(cwd, change.path)}
    return any(change.kind == "carry" and change.source in removed for change in changes)
