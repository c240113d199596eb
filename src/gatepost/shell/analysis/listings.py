"""The files that `find`, `grep -l` or `git ls-files` lists, for an `xargs` further down the pipeline."""

from __future__ import annotations

import os
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from gatepost.actions import Action, Run, Tree
from gatepost.paths.git_index import read_index
from gatepost.paths.reach import admits
from gatepost.paths.repository import checkout_of, is_intact
from gatepost.paths.workspace import within
from gatepost.regexes import regex
from gatepost.shell.analysis.line import Line, Listing
from gatepost.shell.analysis.outputs import only_run
from gatepost.shell.analysis.state import State
from gatepost.shell.catalogue.invocation import FileUse, Found, InnerCommand, Invocation, XargsInput
from gatepost.shell.syntax.tree import Command

_FIND_PRINTS_MORE = regex(r"-(?:f?print\w*|f?ls|exec\w*|ok\w*|delete|files0-from|-?help|-?version|D|L|H|follow)")
_ENDING = regex(r"\*\.\w+")
_PLAIN_PATH = regex(r"\.|\w[\w.-]*(?:/\w[\w.-]*)*/?")
_SPLITS_A_NAME = regex(r"""[\s'"\\\0-\x1f\udc80-\udcff]""")


class _Options(Struct, frozen=True):
    """The options with which a program prints only paths: one of `needed`, if there are any, and some of `others`."""

    others: str
    needed: str = ""

    def fit(self, run: Run) -> bool:
        given = {option.names for option in run.shape.options}
        listed = f"{self.others} {self.needed}".split()
        has_needed = not self.needed or any(name in self.needed.split() for names in given for name in names)
        return has_needed and all(any(name in listed for name in names) for names in given)


_PATTERNS = "-e -i -v -w -x -E -F -P"
_LISTS = {
    "grep": _Options(f"{_PATTERNS} -r -I -s -n --include --exclude --exclude-dir", "-l -L"),
    "rg": _Options("-e -i -v -w -x -F -P -S -n -g -t -T --hidden", "-l"),
}
_LISTS_TRACKED = _Options("-c -m -z")
_PICKS_LINES = {
    "head": _Options("-n"),
    "tail": _Options("-n"),
    "sort": _Options("-r -u -n -f -V"),
    "uniq": _Options(""),
    "grep": _Options(_PATTERNS),
}


def listed_by(
    line: Line, command: Command, added: Sequence[Action], states: list[State], fed: Listing | None
) -> Listing | None:
    """What `command`, whose actions are `added`, puts in the pipe. None unless it is certainly a list of paths."""
    run = only_run(line, command, added)
    if run is None or len(states) != 1 or not all(type(word) is str for word in run.argv):
        return None
    line.command_number, line.command_position = -1, 0  # The changes of every command so far count as earlier.
    name = " ".join((run.shape.programs[0], *run.shape.subcommands[0]))
    argv = (run.shape.programs[0], *run.argv[1:])
    reads = line.catalogue.read(argv).files
    if name in _PICKS_LINES and _PICKS_LINES[name].fit(run) and not reads:
        return fed if fed and not fed.ends_in_nul else None
    if name == "git ls-files" and _LISTS_TRACKED.fit(run):
        found = _tracked_files(line, states[0], run.shape.operands)
        return Listing(found, any("-z" in option.names for option in run.shape.options)) if found else None
    if name == "find":
        found = _found_by_find(line, argv)
        if found and argv[-1] == "-print0":
            return Listing(found, True)
    elif name in _LISTS and _LISTS[name].fit(run) and reads and not (line.stdin_may_be_pipe or "-" in argv):
        substitute = states[0].substitutes.get(run.argv[0])
        found = _searched(reads, line.catalogue.read_as(substitute, argv).files if substitute else reads)
    else:
        return None
    # xargs cuts a name at its blanks, and each piece may be another file or an option.
    if found and all(_has_plain_names(line, states[0], root, found.tree) for root in found.roots):
        return Listing(found, False)
    return None


def _searched(reads: Sequence[FileUse], by_substitute: Sequence[FileUse]) -> Found | None:
    """The files that a search may list. A substitute's reach stands for both programs' if it has the same filters."""
    own, other = (
        replace(next((use.tree for use in uses if use.tree), Tree(max_depth=0)), partial=True)
        for uses in (reads, by_substitute)
    )
    roots = tuple(use.word for use in reads)
    covers = (own.max_depth == 0 and not (other.include or other.exclude)) or astuple(own) == astuple(other)
    return Found(roots, other) if covers and roots == tuple(use.word for use in by_substitute) else None


def _found_by_find(line: Line, argv: tuple[str, ...]) -> Found | None:
    """What `find` prints is what it would give to an `-exec` in the place of its `-print`."""
    words = argv[:-1] if argv[-1] in ("-print", "-print0") else argv
    if any(map(_FIND_PRINTS_MORE.fullmatch, words)):
        return None
    start = next((at for at, word in enumerate(words) if word[:1] == "-" or word in ("(", "!")), len(words))
    if words is argv and {"-o", "-or", ","}.intersection(words):  # With no action, it prints for the whole expression.
        words = (*words[:start], "(", *words[start:], ")")
    invocation = line.catalogue.read((*words, "-exec", "true", "{}", "+"))
    found = invocation.commands[0].argv[-1] if invocation.known and invocation.commands else None
    return found if isinstance(found, Found) else None


def _tracked_files(line: Line, state: State, pathspecs: tuple[str, ...]) -> Found | None:
    """What `git ls-files` prints. Its names come from the index, and need not be on the disk."""
    cwd, by_ending = state.cwd, all(map(_ENDING.fullmatch, pathspecs))
    if cwd is None or line.earlier_changes() or not (by_ending or all(map(_PLAIN_PATH.fullmatch, pathspecs))):
        return None
    checkout = checkout_of(cwd)
    index = read_index(checkout.top, checkout.git_folder)
    if index is None or not is_intact(checkout):
        return None
    line.spend(16 * len(index.blobs))
    tree = Tree(include=pathspecs if by_ending else (), follow="files", tracked=True, partial=True)
    names = (path[len(cwd) :] for path in index.tracked_beneath(cwd) if admits(tree, path))
    return None if any(_is_odd(name, ".") for name in names) else Found((".",) if by_ending else pathspecs, tree)


def _has_plain_names(line: Line, state: State, root: str, tree: Tree) -> bool:
    """Whether xargs takes each path that may be listed from `root` for one word, which is not an option."""
    places = line.places(root, state.cwd)
    if _SPLITS_A_NAME.search(root) or root.startswith("-") or not places or len(places) > 1:
        return False
    top = places[0].path
    for change in line.earlier_changes():
        near = within(change.path, top) or within(top, change.path)
        # The command that xargs starts may change the listed files, as `sed -i` does, which gives none a new name.
        is_later = change.kind == "fill" and change.path == top and change not in line.changes
        if near and not is_later and (change.kind in ("fill", "carry") or _is_odd(change.path[len(top) :], root)):
            return False
    reach = line.walker.reach(top, tree)
    listed = (*reach.files, *reach.links, *(f for f in reach.folders if admits(tree, os.path.basename(f))))
    line.spend(8 * len(listed))
    return reach.complete and not any(_is_odd(path[len(top) :], root) for path in listed)


def _is_odd(beneath: str, root: str) -> bool:
    """Some programs leave `./` off a path, which may then start with a dash."""
    return bool(_SPLITS_A_NAME.search(beneath)) or (os.path.normpath(root) == "." and beneath.startswith("/-"))


def fed_to_xargs(line: Line, invocation: Invocation, listing: Listing) -> Invocation:
    """What `xargs` does when its input is `listing`."""
    options = {option.names[0]: option.value for option in invocation.shape.options}
    if not invocation.understood or ("-0" in options) != listing.ends_in_nul or options.keys() & {"-a", "-d"}:
        return invocation
    (inner,) = invocation.commands
    # In another directory, the same names would be other files.
    own = line.catalogue.read((os.path.basename(inner.argv[0]), *inner.argv[1:]))
    if own.directories or own.commands:
        return invocation
    is_last = isinstance(inner.argv[-1], XargsInput) and inner.argv[-1].splits
    found = Found(listing.found.roots, listing.found.tree, many=is_last)
    commands = [InnerCommand(tuple(found if isinstance(word, XargsInput) else word for word in inner.argv))]
    if is_last and "-r" not in options:  # With no input it still runs the command, and `grep -r` then searches `.`.
        commands.append(InnerCommand(inner.argv[:-1]))
    return replace(invocation, commands=tuple(commands))
