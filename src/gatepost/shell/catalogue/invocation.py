"""What the catalogue says of one command, before its words are looked up on disk.

Any word here may be `Dynamic`. Relative paths are relative to the command's directory, after `directories`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import ArrivingTree, Dynamic, Need, Secret, Shape, Tree

Access: TypeAlias = Literal["read", "write", "delete"]
TransferKind: TypeAlias = Literal["copy", "move", "link", "symlink"]

WHOLE = Tree()
"""Everything beneath a directory."""
PART = Tree(partial=True)
"""Some of what is beneath a directory, with no telling which."""
ARRIVING = ArrivingTree(partial=True)
"""Whatever an archive or another machine has to put beneath a directory."""


class Found(Dynamic):
    """The `{}` of `find -exec`: the starting points, and any path beneath them that `tree` reaches."""

    roots: tuple[str, ...]
    tree: Tree
    many: bool
    """It is the `{}` of `-exec … +`, which fills its own place and any number of those after it."""

    def __new__(cls, roots: tuple[str, ...], tree: Tree, many: bool = False) -> Found:
        word = str.__new__(cls, "{}")
        # A starting point never looks like an option, and however many paths there are, each is one like this.
        word.prefix, word.splits, word.roots, word.tree, word.many = "./", False, roots, tree, many
        return word


class XargsInput(Dynamic):
    """A word that xargs fills in from its input."""


class Commits(Dynamic):
    """A word such as `$(git merge-base a b)..HEAD`, in which all that is not known is the names of commits."""

    if_none: str = ""
    """What is left of the word if the command fails, and so prints nothing."""


class FileUse(Struct, frozen=True):
    """A word that names a file which the command reads, writes or deletes."""

    access: Access
    word: str
    option: tuple[str, ...] = ()
    """The spellings of the option that turns it on. Empty if the program does it by nature."""
    tree: Tree | None = None
    """Set if, given a directory, the command goes on to what is beneath it."""
    if_exists: bool = False
    """The word is a file only if there is one of that name; else it is something else, such as a git revision."""
    from_repository_root: bool = False
    """The word is relative to the top of the git work tree, as in `HEAD:path`."""
    unless_piped: bool = False
    """The command reads a pipe instead, if its standard input is one."""
    if_folder: str | None = None
    """It counts only if this other word is, or may become, a directory."""
    spared: tuple[str, ...] = ()
    """The tree's `exclude_paths`, relative to the command's directory."""


class Transfer(Struct, frozen=True):
    """Files that get a new name. Where they land depends on whether `target` is a directory."""

    kind: TransferKind
    sources: tuple[str, ...]
    target: str
    into: bool | None = None
    """True for `-t`, False for `-T`, None if the disk decides."""
    tree: Tree | None = None
    """Set for a copy that goes into directories. A move always does."""


class Patch(Struct, frozen=True):
    """A patch that the command applies, and that names the files to change."""

    source: str | None
    """The file that holds it. None for standard input."""
    strip: int | None = None
    """How many folders are taken off the start of each name. None leaves that to the program."""
    by_git: bool = False
    folder: str = ""
    """What is put before each name."""
    forward: bool = True
    reverse: bool = False
    access: Access = "write"
    """`read` if the changed text goes elsewhere."""
    target: str | None = None
    """The file to change, if the command names it. The patch can still remove it, or rename or copy it."""


class InnerCommand(Struct, frozen=True):
    """A command that this one starts."""

    argv: tuple[str, ...]
    env: tuple[tuple[str, str], ...] = ()
    directory: str | None = None
    """Where it runs, if elsewhere: `env -C`, or a `Dynamic` word for `find -execdir`."""


class Script(Struct, frozen=True):
    """Shell text that this command runs in a new shell."""

    text: str | None
    """None if the text comes from standard input."""
    arguments: tuple[str, ...] = ()
    """`$0`, `$1` and so on."""
    dialect: str = "sh"
    """The shell that reads it: `bash`, `sh`, `zsh`, …"""


class Carried(Struct, frozen=True):
    """A command that a runner such as `uv run` starts, or that `ssh` takes to another machine."""

    command: tuple[str, ...] | str
    """Its words, or shell text."""
    remote: bool = False
    """Its paths, processes and variables are not this machine's."""
    guessed: bool = False
    """The program is not catalogued, and only looks as if it runs this."""


class Invocation(Struct, frozen=True):
    """All that the catalogue knows of one command."""

    shape: Shape
    understood: bool = False
    """The program, its subcommand and all its options are listed, so the role of each argument is known."""
    known: bool = False
    """Understood, not destructive, and with no effect beyond those listed here."""
    wrapper: bool = False
    """Known, and there only to start `commands` or `scripts`, so it needs no rule of its own."""
    destructive: bool = False
    plain_arguments: tuple[str, ...] | None = None
    """Its arguments without the leading options that allow rules see through (`git -C x --no-pager`), if it has any."""
    needs: Need | None = None
    kills_by_name: bool = False
    prints_arguments: bool = False
    """So it prints any secret that is expanded in them."""
    runs_input: bool = False
    """It takes its standard input for commands of its own, as a database client does."""
    sql_size: int = 0
    """How many characters of SQL were parsed, which counts towards a line's limits."""
    unless: Mapping[str, str] = {}
    """If there are any, it would be known but for the project's settings. They are its entry's `unless`."""
    hooks: tuple[str, ...] = ()
    """If there are any, it would be a known edit of the repository but for these git hooks."""
    files: tuple[FileUse, ...] = ()
    transfers: tuple[Transfer, ...] = ()
    urls: tuple[str, ...] = ()
    commands: tuple[InnerCommand, ...] = ()
    scripts: tuple[Script, ...] = ()
    doubts: tuple[str, ...] = ()
    """Why it may run something that is not listed here. Each becomes an `Unknown`."""
    directories: tuple[str, ...] = ()
    """Where the program goes first, in turn, as with `git -C`."""
    secrets: tuple[Secret, ...] = ()
    carried: tuple[Carried, ...] = ()
    patches: tuple[Patch, ...] = ()


def either(named: Invocation, substitute: Invocation) -> Invocation:
    """All that a command may do, if another program that only reads or writes files may be run in its place."""
    return replace(
        named,
        understood=named.understood and substitute.understood,
        known=named.known and substitute.known,
        files=named.files + substitute.files,
        doubts=named.doubts + substitute.doubts,
    )
