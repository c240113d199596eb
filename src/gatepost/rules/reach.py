"""Whether a recursive action reaches a file that is off limits, and how it could leave that file out."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable

from gatepost.actions import Delete, FileAction, Read, Tree
from gatepost.paths.reach import MAX_ENTRIES, MAX_SECONDS
from gatepost.paths.workspace import fold, within
from gatepost.rules.call import Call
from gatepost.text import brief

PAST_THE_BOUND = (
    f"what is beneath it is past the limit of {MAX_ENTRIES:,} entries or {MAX_SECONDS} seconds "
    "(name a smaller directory)"
)


def reached(action: FileAction, call: Call) -> tuple[Iterable[str], bool]:
    """The files beneath a recursive action's path, and whether those are all of them."""
    assert action.tree is not None
    reach = call.walker.reach(action.source or action.path, action.tree)
    files: Iterable[str] = reach.files if isinstance(action, Read) else (*reach.files, *reach.links)
    if action.source:
        start, top = len(action.source.rstrip("/")), action.path.rstrip("/")
        files = (top + file[start:] for file in files)
    if call.reach_within:
        files = (file for file in files if within(file, call.reach_within))
    return files, reach.complete


def is_confined_read(action: FileAction, call: Call) -> bool:
    """Whether the sandbox keeps `action` from every file that a rule is about, even one that the walk did not see."""
    return call.sandboxed and isinstance(action, Read)


def sandbox_spares_contents(action: FileAction, call: Call) -> bool:
    """Whether a recursive read or write would find the files beneath it that are off limits closed by the sandbox.

    It searches only the roots for those, and only for those that exist. git can print a tracked file from its own copy.
    """
    is_plain = action.tree is not None and not (isinstance(action, Delete) or action.tree.tracked or action.source)
    return is_plain and call.sandbox_holds(action) and call.workspace.contains(action.path)


def in_reach(
    action: FileAction, call: Call, fits: Callable[[str], bool], *, bound_counts: bool, clues: Collection[str] = ()
) -> str | None:
    """Why `action` may touch a file that `fits`; None if it does not.

    Each path that fits holds one of `clues` once it is folded, if any are given. Looking for those is far quicker.
    """
    files, complete = reached(action, call)
    if clues:
        key = "folded", type(action), action.path, action.source, action.tree, call.reach_within
        pairs = call.remember(key, lambda: [(fold(file), file) for file in files])
        files = (file for clue in clues for folded, file in pairs if clue in folded)
    hit = next(filter(fits, files), None)
    if hit is not None:
        assert action.tree is not None
        advice = _exclusion(action.tree, action.path, hit, fits)
        return f"it reaches `{brief(call.workspace.relative(hit))}` ({advice})"
    if bound_counts and not complete:
        return PAST_THE_BOUND
    return None


def _exclusion(tree: Tree, top: str, hit: str, fits: Callable[[str], bool]) -> str:
    folder, outermost = os.path.dirname(hit), None
    while len(folder) > len(top):
        outermost = folder if fits(folder) else outermost
        folder = os.path.dirname(folder)
    template, path = (tree.skip_dir, outermost) if outermost and tree.skip_dir else (tree.skip_file, hit)
    if not template:
        return "name the files, or a directory without it"
    import shlex

    name = os.path.basename(path)
    quoted = name.replace("'", "'\\''") if "'" in template else shlex.quote(name)
    return f"add `{brief(template.replace('{}', quoted))}` to leave it out"
