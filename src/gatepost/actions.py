"""What a call would do, as frozen values. Rules are written against these, whichever tool the call came from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal["readonly", "write", "execute"]
Span: TypeAlias = tuple[int, int]
"""Start and end offsets in a shell line."""
Need: TypeAlias = Literal["credentials", "daemon", "network", "privileges", "settings"]
"""What a command needs that a sandbox withholds. With credentials or a daemon, it may need the network too.
`settings` is leave to change those of a git repository."""

HOLE = "${_}"
"""Stands in an outline for what is not known in advance. A shell reads it as a word that is not known either."""
_KNOWN_WORD = frozenset((str,))


class Dynamic(str):
    """A word whose value is not known in advance. As a string, it is the way the word was written."""

    prefix: str
    """What the value certainly starts with. If the word splits, this holds for its first field only."""
    splits: bool
    """It may become no word at all, or several."""
    outline: str = HOLE
    """The value, with `HOLE` for each part that is not known. It can count against a command, and never for it."""

    def __new__(cls, written: str, prefix: str = "", splits: bool = False, outline: str = "") -> Dynamic:
        word = super().__new__(cls, written)
        word.prefix = prefix
        word.splits = splits
        word.outline = outline or prefix + HOLE
        return word

    @property
    def may_be_option(self) -> bool:
        return self.splits or not self.prefix or self.prefix[0] == "-"


def outline(word: str) -> str:
    """As much of `word` as is known in advance, as plain text."""
    return word.outline if isinstance(word, Dynamic) else word


def are_known(words: Iterable[str]) -> bool:
    """Whether none of `words` is `Dynamic`."""
    return _KNOWN_WORD.issuperset(map(type, words))


class Option(Struct, frozen=True):
    """An option that a command was given."""

    names: tuple[str, ...]
    """Every spelling of it, such as `-r`, `-R` and `--recursive`. For an unlisted one, just the spelling given."""
    value: str | None = None
    listed: bool = True


class Shape(Struct, frozen=True):
    """A command's arguments with their spelling taken out: what deny and ask rules are held against."""

    programs: tuple[str, ...]
    """The program's bare name, then other names for the same program."""
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()
    """All that is neither an option nor an option's value, in order, after the subcommand."""
    subcommands: tuple[tuple[str, ...], ...] = ((),)
    """Every spelling of the subcommand, such as `("container", "rm")` and `("rm",)`."""
    unsure: frozenset[int] = frozenset()
    """Positions in `operands` that follow an unlisted option, and so may be its value."""
    open: bool = False
    """A `Dynamic` word stands where it could be any option."""
    global_options: int = 0
    """How many of `options` come before the subcommand."""
    equivalents: tuple[tuple[str, ...], ...] = ()
    """Other operands that mean the same, or a part of it: `origin main` for `git push origin topic HEAD:main`."""


class Tree(Struct, frozen=True):
    """Which files beneath a directory a recursive action reaches. Filters are `fnmatch` patterns on a name."""

    include: tuple[str, ...] = ()
    """If any are given, a file is reached only when its name fits one."""
    exclude: tuple[str, ...] = ()
    """Files that are not reached."""
    exclude_dirs: tuple[str, ...] = ()
    """Directories that are not entered."""
    max_depth: int | None = None
    hidden: bool = True
    """Whether names that start with a dot are reached."""
    follow: Literal["none", "files", "all"] = "none"
    """Which symbolic links beneath the directory are followed."""
    tracked: bool = False
    """Only files that git tracks are reached."""
    partial: bool = False
    """More filters apply than are listed here, so a file in reach may yet be spared."""
    skip_file: str = ""
    """How this command would leave out a file, with `{}` for its name, such as `--exclude={}`."""
    skip_dir: str = ""
    ignored: bool = True
    """Whether what `.gitignore` files leave out is reached."""
    untracked: bool = False
    """Only files that are new to git are reached."""
    exclude_paths: tuple[str, ...] = ()
    """Files that are not reached, as patterns on the whole path, in which `*` also matches a slash."""
    beneath: tuple[str, ...] = ()
    """If any are given, a file is reached only when its name, or that of a folder on the way to it, fits one."""


class Secret(Struct, frozen=True):
    """A credential that a command would print."""

    source: Literal["environment", "file", "elsewhere"]
    """Where it comes from. A sandbox scrubs the environment, and hides the files of credential stores."""
    variable: str = ""
    """The variable that holds it, or `*` if all variables are listed."""


class OverridableTree(Tree, frozen=True):
    """A reach whose exclusions the `!` lines of `.gitignore` files can override, as they do for ugrep."""


class ArrivingTree(Tree, frozen=True):
    """The reach of a write that can also make files of any name, as extracting an archive does."""


class Run(Struct, frozen=True):
    """One simple command."""

    argv: tuple[str, ...]
    shape: Shape
    span: Span = (0, 0)
    text: str = ""
    """The command as written, without its redirects."""
    env: tuple[tuple[str, str], ...] = ()
    """The variables set for it, on the command or earlier in the line."""
    must_spell: tuple[str, ...] = ()
    """Those of `env` that an allow rule has to spell."""
    plain: tuple[str, ...] | None = None
    """`argv` without what allow rules see through: a system path, `git -C` inside the workspace."""
    known: bool = False
    """Catalogued, and its whole effect is the file actions listed beside it."""
    free: bool = False
    """It needs no rule of its own: `true`, `cd` inside the roots, a plain wrapper."""
    destructive: bool = False
    parent: Run | None = None
    """The wrapper that starts it."""
    opaque: bool = False
    """Its arguments are not understood, so they may name files or spell another command."""
    mentions: tuple[Mention, ...] = ()
    """Files that it names without being known to act on them."""
    stdin: str = ""
    """The literal text fed to an opaque command, or to one that runs it, as a database client does."""
    needs: Need | None = None
    """What it needs in order to work, and would not have in a sandbox."""
    kills_by_name: bool = False
    """It stops processes that it picks by name, which is destructive unless it is confined."""
    secrets: tuple[Secret, ...] = ()
    """The credentials that it would print, unless it is confined."""
    carried: tuple[Run, ...] = ()
    """What it runs as a runner or on another machine. Denies and asks are held against these, and allows are not."""
    prose: tuple[str, ...] = ()
    """Those of its words, or its `stdin`, that it only stores: a commit message, or text that it writes to a file."""
    cwd: str | None = ""
    """The folder that it works in, after any `cd` or `git -C`. None if that is not known in advance."""


class Mention(Struct, frozen=True):
    """A file that is named in a command whose use of it is not known."""

    path: str
    given: str


class FileAction(Struct, frozen=True):
    """A `Read`, a `Write` or a `Delete`."""

    path: str
    """Absolute, with links resolved; or a `Dynamic` word if it is not known in advance."""
    given: str
    """Absolute, as it was spelled."""
    span: Span = (0, 0)
    by: Run | None = None
    """The command that does this to an operand. None for a redirect or a file tool."""
    option: tuple[str, ...] = ()
    """The spellings of the option that turns this on, such as `-i` for sed. Empty if the program does it by nature."""
    tree: Tree | None = None
    """Set if `path` is a directory, and the action reaches what is beneath it."""
    source: str | None = None
    """For a write: the directory whose contents arrive beneath `path`."""
    mentions: tuple[Mention, ...] = ()
    """If `path` is not known in advance, the files that the line names."""


class Read(FileAction, frozen=True):
    """Reading a file's content."""


class Write(FileAction, frozen=True):
    """Creating or changing a file."""


class Delete(FileAction, frozen=True):
    """Removing a file, or moving it away."""

    moved_to: tuple[str, ...] = ()
    """For a move, each new name that the file may get, if all are known in advance."""


class Fetch(Struct, frozen=True):
    """A request to a host."""

    host: str
    """Lower case, without port or final dot; or a `Dynamic` word if it is not known in advance."""
    span: Span = (0, 0)
    by: Run | None = None


class Use(Struct, frozen=True):
    """A call to a tool whose effect no other action shows."""

    tool: str
    kind: Kind | None = "execute"
    """None for a tool that its host trusts."""
    destructive: bool = False
    idle: bool = False
    """A shell line in which no command needs a rule."""
    mentions: tuple[Mention, ...] = ()
    """For an undescribed tool, the files in fields that look like paths."""
    hosts: tuple[str, ...] = ()
    """Likewise, the hosts in fields that look like URLs."""
    text: str = ""
    """Likewise, the fields that look like commands."""


class Unknown(Struct, frozen=True):
    """Something that the analysis cannot account for."""

    why: str
    span: Span = (0, 0)
    text: str = ""
    """The whole line, which may spell a command that this goes on to run."""
    mentions: tuple[Mention, ...] = ()


Action: TypeAlias = Run | FileAction | Fetch | Use | Unknown


def named_paths(actions: Iterable[Action]) -> list[str]:
    """The paths that these actions are known to touch or to mention."""
    paths: list[str] = []
    for action in actions:
        paths += [action.path] if isinstance(action, FileAction) and type(action.path) is str else []
        paths += (mention.path for mention in getattr(action, "mentions", ()))
    return paths
