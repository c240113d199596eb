"""What a rule string is about. Each kind says when it certainly fits an action, and when it may."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import Protocol

from gatepost.actions import (
    Action,
    ArrivingTree,
    Delete,
    Dynamic,
    Fetch,
    FileAction,
    Read,
    Run,
    Shape,
    Unknown,
    Use,
    Write,
)
from gatepost.caching import cached_property
from gatepost.paths.disk import lexical
from gatepost.paths.globs import PathGlob
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import STAR, CommandPattern
from gatepost.rules.deny_matching import DenyPattern
from gatepost.rules.matching import CERTAIN, Match, Wildcard, either, maybe
from gatepost.rules.reach import in_reach, is_confined_read, sandbox_spares_contents
from gatepost.text import brief

FileKinds = tuple[type[FileAction], ...]
ANY_FILE: FileKinds = (Read, Write, Delete)
_FEW_WORDS = 16

# As a deny or an ask, a bare name such as `Bash` or `Edit` covers these actions, whichever tool they come from.
ACTIONS_BY_NAME: dict[str, tuple[type, ...]] = {
    "bash": (Run, Unknown),
    "read": (Read,),
    "edit": (Write, Delete),
    "write": (Write, Delete),
    "delete": (Delete,),
    "webfetch": (Fetch,),
}
_READS_BY_NAME = r"(?i)(?:^|[_.-])(?:read|get|list|search|find|view|show|stat|cat|grep|glob|query|fetch|describe)"


class Target(Protocol):
    """A target may list in `kinds` the kinds of action that it can allow. It is then not tried on any other."""

    def certainly(self, action: Action, call: Call) -> bool:
        """Whether an allow rule with this covers `action`."""

    def possibly(self, action: Action, call: Call) -> Match | None:
        """How well a deny or ask rule with this fits `action`."""


def _is_alias(name: str, glob: str) -> bool:
    """Gemini CLI spells `mcp__wiki__get` as `mcp_wiki_get`."""
    if name.startswith("mcp_") and name.startswith("mcp__") != glob.startswith("mcp__"):
        return fnmatchcase(name, glob) or fnmatchcase(name.replace("__", "_"), glob.replace("__", "_"))
    return fnmatchcase(name, glob)


class ToolName:
    """A glob on a tool's name, such as `Task*`."""

    def __init__(self, glob: str) -> None:
        self.glob = glob
        # `mcp__wiki` is all of that server's tools.
        self._globs = (glob, f"{glob}__*") if glob.startswith("mcp__") and "__" not in glob[5:] else (glob,)
        self.literal = None if len(self._globs) > 1 or re.search(r"[*?\[]", glob) else glob

    def fits(self, name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in self._globs)

    def fits_generously(self, name: str) -> bool:
        return self.fits(name) or any(_is_alias(name.lower(), glob.lower()) for glob in self._globs)

    def may_name(self, call: Call) -> Match | None:
        """How well a deny or ask rule with this fits the call's tool."""
        is_alias = any(self.glob.lower() == alias.lower() for alias in call.tool.aliases)
        return CERTAIN if is_alias or self.fits_generously(call.name) else None

    @property
    def names_actions(self) -> bool:
        return self.glob.lower() in ACTIONS_BY_NAME and self.glob[0].isupper()

    def certainly(self, action: Action, call: Call) -> bool:
        return self.fits(call.name)

    def possibly(self, action: Action, call: Call) -> Match | None:
        if self.may_name(call) or (self.names_actions and isinstance(action, ACTIONS_BY_NAME[self.glob.lower()])):
            return CERTAIN
        return _if_unknown(action) if self.names_actions else None


class MiswrittenRule(ToolName):
    """A tool's name that looks like a rule in the wrong form, such as `Bash:ls*` or `secrets/**`.

    A tool may really have such a name. As a deny or an ask, it also casts doubt on what it seems to be about.
    """

    def __init__(self, glob: str, head: str, meant: str = "", target: Target | None = None) -> None:
        """`head` is the tool that it starts with. `meant` is the rule that it resembles, and `target` that rule's."""
        super().__init__(glob)
        self.head, self.meant, self._target, self.literal = head, meant, target, None
        self._doubt = maybe(f"it is not a valid way to write `{brief(meant)}`" if meant else "it is not a valid rule")

    def may_name(self, call: Call) -> Match | None:
        return super().may_name(call) or (self._doubt if call.name.lower() == self.head.lower() else None)

    def possibly(self, action: Action, call: Call) -> Match | None:
        if self._target is None:
            return self.may_name(call)
        return super().may_name(call) or (self._target.possibly(action, call) and self._doubt)


class Command:
    """`Bash(pattern)`."""

    def __init__(self, text: str) -> None:
        self.pattern = CommandPattern(text)

    @cached_property
    def deny_pattern(self) -> DenyPattern:
        return DenyPattern(self.pattern)

    def certainly(self, action: Action, call: Call) -> bool:
        if isinstance(action, Run) and self.pattern.sample is None:
            return self.pattern.allows(action)
        if not covered(action, call, self, self.pattern.allows, self.pattern.spells_option):
            return False
        run = action if isinstance(action, Run) else getattr(action, "by", None)
        return run is None or self.pattern.sample is None or self._is_what_was_meant(run, self.pattern.sample, call)

    def _is_what_was_meant(self, run: Run, sample: tuple[str, ...], call: Call) -> bool:
        """A wildcard in the middle stands for a value. It makes no other subcommand, and no accident."""
        meant = call.remember((self, sample), lambda: call.catalogue.read(sample))
        words, given = meant.shape.subcommands[0], run.shape.subcommands[0]
        if meant.shape.programs[0] in run.shape.programs and given[: len(words)] != words:
            return False
        if call.prints_secret(run) and not (meant.secrets or meant.carried or meant.prints_arguments):
            return False
        return not call.is_destructive(run) or ((meant.destructive or meant.kills_by_name) and given == words)

    def possibly(self, action: Action, call: Call) -> Match | None:
        if not isinstance(action, Run | Use):
            return _if_unknown(action)
        found = None
        for run in (action, *action.carried) if isinstance(action, Run) else ():
            found = either(found, self.deny_pattern.match(run))
        if found is None and (action.opaque if isinstance(action, Run) else action.text):
            for program in self.deny_pattern.programs_among(call.spelled_by(action).programs):
                if any(map(self.deny_pattern.match_shape, spelled_shapes(action, program, call))):
                    return maybe(f"its arguments spell a `{program}` command")
        return found

    def names(self, action: Action, path: str, call: Call) -> bool:
        """Whether this allows the command behind `action`, and spells `path` in it."""
        run = action if isinstance(action, Run) else action.by if isinstance(action, FileAction) else None
        words = (word.rpartition("=")[2] for word in self.pattern.all_words if STAR not in word)
        paths = path, call.workspace.as_in_root(path)
        spelled = any(lexical(word, call.workspace.root) in paths for word in words if word)
        return run is not None and spelled and self.pattern.allows(run)


def spelled_shapes(action: Run | Use, program: str, call: Call) -> tuple[Shape, ...]:
    """The commands of `program` that the arguments of `action` spell."""
    spelled = call.spelled_by(action)
    return call.remember((spelled, program), lambda: tuple(spelled.shapes(program)))


def covered(
    action: Action,
    call: Call,
    memo_key: object,
    allows: Callable[[Run], bool],
    spells_option: Callable[[tuple[str, ...]], bool],
) -> bool:
    """Whether `action` is an allowed command, or what one does by nature inside the roots."""
    if isinstance(action, Run):
        return allows(action)
    if isinstance(action, FileAction | Fetch):
        run = action.by
        if run is None:
            return False
        if isinstance(action, FileAction) and not (
            is_inside(action, call) and (not action.option or spells_option(action.option))
        ):
            return False
        if len(run.argv) < _FEW_WORDS:
            return allows(run)
        return call.remember((memo_key, id(run)), lambda: allows(run))  # once, and not again for each operand
    return isinstance(action, Use) and action.idle and any(isinstance(a, Run) and allows(a) for a in call.actions)


def is_inside(action: FileAction, call: Call) -> bool:
    return type(action.path) is str and call.workspace.contains(action.path)


class Known:
    """`Bash(@known)`."""

    kinds = (Run, Use)

    def certainly(self, action: Action, call: Call) -> bool:
        if type(action) is not Run:
            return type(action) is Use and action.idle
        return action.known and not (call.host_sandbox and not call.sandboxed and _obeys_the_project(action, call))

    def possibly(self, action: Action, call: Call) -> Match | None:
        is_known = action.known if isinstance(action, Run) else self.certainly(action, call)
        return CERTAIN if is_known else _if_unknown(action)


def _obeys_the_project(run: Run, call: Call) -> bool:
    """Whether settings that a confined command can write could make `run` start a program.

    Even `git status` obeys those of a repository or a submodule that was made in the sandbox.
    """
    invocation = call.catalogue.read(run.plain or run.argv) if run.argv else None
    return invocation is not None and (invocation.shape.programs[0] == "git" or bool(invocation.unless))


class Sandboxed:
    """`Bash(@sandboxed)`."""

    def certainly(self, action: Action, call: Call) -> bool:
        if not call.sandboxed or isinstance(action, Delete):
            return False
        if isinstance(action, Read | Fetch) and call.sandbox_holds(action):
            return True  # Any confined program could do as much.
        if isinstance(action, Fetch):
            return False
        if isinstance(action, FileAction):
            # Where a path is not known, the sandbox is what keeps it from the files that are off limits.
            return isinstance(action.path, Dynamic) or is_inside(action, call)
        if isinstance(action, Unknown):
            return True
        return not (call.is_destructive(action) or (isinstance(action, Run) and call.prints_secret(action)))

    def possibly(self, action: Action, call: Call) -> Match | None:
        return CERTAIN if self.certainly(action, call) else None


class Accidents:
    """`Bash(@destructive)` or `Bash(@secret)`. They are about what the analysis shows, so no `Unknown` fits them."""

    def __init__(self, holds: Callable[[Call, Run], bool]) -> None:
        self._holds = holds

    def certainly(self, action: Action, call: Call) -> bool:
        return covered(action, call, self, partial(self._holds, call), lambda _: True)

    def possibly(self, action: Action, call: Call) -> Match | None:
        return CERTAIN if isinstance(action, Run) and self._holds(call, action) else None


DESTRUCTIVE = Accidents(Call.is_destructive)
SECRET = Accidents(Call.prints_secret)


class Paths:
    """`Read(glob)`, `Edit(glob)` or `Delete(glob)`."""

    def __init__(self, glob: str, kinds: FileKinds, *, restricts: bool, asks: bool = False) -> None:
        self.glob, self._asks = PathGlob(glob), asks
        # What may not be read may not be changed either, and what may not be changed may not be removed.
        self.kinds = ANY_FILE[ANY_FILE.index(kinds[0]) :] if restricts else kinds
        # A rule that asks before every edit should not ask before every program that is handed a file.
        self._about_mentions = not asks or Read in self.kinds
        # A sandbox hides what may not be read, and keeps what an `Edit` rule denies as it is.
        self._sandbox_enforces = Read in self.kinds or (Write in self.kinds and not asks)

    def certainly(self, action: Action, call: Call) -> bool:
        if not isinstance(action, self.kinds) or type(action.path) is not str:
            return False
        return self.glob.matches(action.path, call.workspace)

    def possibly(self, action: Action, call: Call) -> Match | None:
        if isinstance(action, FileAction):
            return self._file(action, call) if isinstance(action, self.kinds) else None
        if isinstance(action, Fetch):
            return None
        if isinstance(action, Unknown) and not self._is_like_any_program(action, call):
            return maybe(action.why)
        return self._mentioned(action, call) if isinstance(action, Use) or self._about_mentions else None

    def _is_like_any_program(self, unknown: Unknown, call: Call) -> bool:
        """Whether `unknown` is confined, and can do no more against this rule than a script could."""
        if not call.sandbox_holds(unknown):
            return False
        return self._sandbox_enforces or (self._asks and not call.spells_accident(unknown))

    def _mentioned(self, action: Run | Use | Unknown | FileAction, call: Call) -> Match | None:
        if not action.mentions:
            return None
        fits = self.test(call)
        named = next((m for m in action.mentions if fits(m.path) or fits(m.given)), None)
        if named is None or (Read not in self.kinds and isinstance(action, Use) and action.kind == "readonly"):
            return None
        # A certain ask would lift a default deny, and a guess at a tool's fields must not loosen anything.
        if isinstance(action, Use) and not self._asks and (Read in self.kinds or not seems_to_read(action)):
            return CERTAIN
        return maybe(f"it names `{brief(call.workspace.relative(named.given))}`")

    def test(self, call: Call) -> Callable[[str], bool]:
        return call.remember(self, lambda: self.glob.generous(call.workspace))

    def names(self, action: Action, path: str, call: Call) -> bool:
        if isinstance(action, Use):
            return False  # an undescribed tool's fields are never held against allows
        kind = type(action) if isinstance(action, FileAction) else Write if call.runs_later(path) else Read
        return kind in self.kinds and self.glob.names(path, call.workspace) and not os.path.isdir(path)

    def excepts(self, action: Action) -> bool:
        """Whether, as an exception, this is about all that `action` may do to a file."""
        return isinstance(action, self.kinds) or self.kinds == ANY_FILE

    def _file(self, action: FileAction, call: Call) -> Match | None:
        if isinstance(action.path, Dynamic):
            is_held = self._sandbox_enforces and call.sandbox_holds(action)
            return self._mentioned(action, call) if is_held else maybe("the path is not known in advance")
        fits = self.test(call)
        if fits(action.path) or (action.given != action.path and fits(action.given)):
            return CERTAIN
        if action.tree is None or not self.glob.may_match_beneath(action.path, call.workspace):
            return None
        if self._sandbox_enforces and isinstance(action, Read) and sandbox_spares_contents(action, call):
            return None
        clues = self.glob.clues(call.workspace)
        why = in_reach(action, call, fits, bound_counts=not is_confined_read(action, call), clues=clues)
        if not why and isinstance(action.tree, ArrivingTree):
            why = "it can make files of any name there"
        return maybe(why) if why else None


def seems_to_read(use: Use) -> bool:
    """Whether an undescribed tool's name suggests that it only reads. This can turn a deny into an ask, no more."""
    return use.kind == "readonly" or re.search(_READS_BY_NAME, use.tool.rpartition("__")[2]) is not None


class Domain:
    """`WebFetch(domain:pattern)`."""

    kinds = (Fetch,)

    def __init__(self, pattern: str, *, asks: bool = False) -> None:
        self.pattern, self._asks = pattern, asks
        subdomains = pattern.startswith("*.") or pattern == "*"
        self._subdomains = subdomains
        self._labels = [Wildcard.of(label) for label in pattern.split(".")[subdomains:]]

    def fits(self, host: str) -> bool:
        labels = host.split(".")
        extra = len(labels) - len(self._labels)
        if extra < 0 or (extra > 0) != self._subdomains:
            return False
        return all(wanted.fits(label) for wanted, label in zip(self._labels, labels[extra:], strict=True))

    def certainly(self, action: Action, call: Call) -> bool:
        return isinstance(action, Fetch) and type(action.host) is str and self.fits(action.host)

    def possibly(self, action: Action, call: Call) -> Match | None:
        found = _if_unknown(action)
        for host in (action.host,) if isinstance(action, Fetch) else action.hosts if isinstance(action, Use) else ():
            if self.pattern == "*" or (type(host) is str and self.fits(host)):
                return maybe(f"it names `{brief(host)}`") if self._asks and isinstance(action, Use) else CERTAIN
            found = either(found, maybe("the host is not known for certain") if isinstance(host, Dynamic) else None)
        if isinstance(action, Run) and action.opaque and (named := self._spelled(action)):
            return maybe(f"it names `{named}`")
        return found

    def _spelled(self, run: Run) -> str | None:
        urls = re.findall(r"://(?:[^\s/@]{0,256}@)?([\w.-]+)", " ".join((*run.argv[1:], run.stdin)))
        return next((host for host in urls if self.fits(host.lower().rstrip("."))), None)


def _if_unknown(action: Action) -> Match | None:
    return maybe(action.why) if isinstance(action, Unknown) else None
