"""Whether a delete loses nothing, which is what `Delete(@disposable)` matches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import takewhile

from gatepost.actions import Delete, Run
from gatepost.paths import generated
from gatepost.paths.git_index import Index, read_index
from gatepost.paths.ignore_files import is_ignored
from gatepost.paths.repository import checkout_of
from gatepost.paths.sensitive import is_secret
from gatepost.paths.workspace import fold, upward, within
from gatepost.rules.call import Call
from gatepost.rules.own_files import call_moves_files_to, is_made, session_moved_files_to
from gatepost.rules.reach import reached
from gatepost.shell.catalogue.invocation import WHOLE

MAX_FILES = 2000
"""How many files of a folder are looked at one by one, when the folder as a whole is not disposable."""


def is_disposable(delete: Delete, call: Call) -> bool:
    path, workspace = delete.path, call.workspace
    picks = delete.tree is not None and delete.tree != WHOLE
    if type(path) is not str or (not picks and (within(workspace.root, path) or within(workspace.home, path))):
        return False
    beneath, complete = reached(delete, call) if delete.tree else ((), True)
    files = tuple(beneath)
    if any(is_secret(fold(file)) or "/.git/" in f"{fold(file)}/" for file in (path, delete.given, *files)):
        return False
    if delete.moved_to:
        return _is_harmless_move(delete, call)
    if call_moves_files_to(path, call):
        return False
    if not delete.tree and _git_can_restore(delete, call):
        return True
    if session_moved_files_to(path, call):
        return False
    if not os.path.isdir(path) or os.path.islink(path):
        return _is_spare_file(path, call)
    if not delete.tree:  # `rmdir` fails unless the folder is empty, but another program or a tool may not.
        return (delete.by is not None and delete.by.shape.programs[0] == "rmdir") or call.walker.entries(path) == []
    if not picks and (_is_build_output(path, files, complete, call) or (complete and is_temporary(path, files, call))):
        return True
    if not complete or len(files) > MAX_FILES or any(file.endswith("/HEAD") for file in files):
        return False
    return all(_is_spare_file(file, call) for file in files)


def is_move_in_project(delete: Delete, call: Call) -> bool:
    """Whether this only gives a file another name inside the roots, and so is an edit."""
    workspace = call.workspace
    leaves = within(delete.path, workspace.root) and not all(within(new, workspace.root) for new in delete.moved_to)
    return not leaves and all(map(workspace.contains, (delete.path, *delete.moved_to))) and is_disposable(delete, call)


def _is_spare_file(path: str, call: Call) -> bool:
    return is_made(path, call) or is_temporary(path, (), call) or _is_build_output(path, (), True, call)


def _is_harmless_move(move: Delete, call: Call) -> bool:
    """Whether a move overwrites nothing, or else puts a scratch file in place, as `sort a > t && mv t a` does."""
    path = move.path
    temporary = is_temporary(path, (), call)
    if not (temporary or call.workspace.contains(path)):
        return False
    others = [new for a in call.actions if type(a) is Delete and a.path != path for new in a.moved_to]
    if any(within(new, other) or within(other, new) for new in move.moved_to for other in others):
        return False
    if not any(map(os.path.lexists, move.moved_to)):
        return not any(new.startswith("/dev/") for new in move.moved_to)
    if os.path.isdir(path) or call_moves_files_to(path, call) or session_moved_files_to(path, call):
        return False
    return all(map(_is_replaceable, move.moved_to)) and (temporary or is_made(path, call))


def _is_replaceable(path: str) -> bool:
    return os.path.isfile(path) and not generated.may_be_data(path)


def _index_over(path: str, call: Call) -> Index | None:
    checkout = checkout_of(os.path.dirname(path))
    if not os.path.isdir(checkout.git_folder):
        return None
    return call.remember(("index", checkout.top), lambda: read_index(checkout.top, checkout.git_folder))


def _git_can_restore(delete: Delete, call: Call) -> bool:
    earlier = takewhile(lambda action: action is not delete.by and action is not delete, call.actions)
    # After `git stash pop` or `git rm --cached`, the file or the index is no longer as it is now.
    if any(type(run) is Run and run.shape.programs[0] == "git" and not run.known for run in earlier):
        return False
    index = _index_over(delete.path, call)
    return index is not None and index.has_content_of(delete.path)


def is_temporary(path: str, files: Sequence[str], call: Call) -> bool:
    workspace = call.workspace
    if not generated.is_in_temp_folder(path) or within(path, workspace.root) or within(path, workspace.home):
        return False
    # A bare repository has no `.git`, but every repository has a `HEAD`.
    above = (f"{folder}/{name}" for folder in upward(path) for name in (".git", "HEAD"))
    return not any(map(os.path.lexists, above)) and not any(file.endswith("/HEAD") for file in files)


def _is_build_output(path: str, files: Sequence[str], complete: bool, call: Call) -> bool:
    """Whether git ignores `path`, and a build or a package manager made all that is there."""
    index = _index_over(path, call)
    if index is None or generated.may_be_data(path):
        return False
    top, folders = index.top, [folder for folder in upward(path) if len(folder) > len(index.top)]
    # A home folder that is a repository ignores nearly all, and its `bin` is no build's.
    if top == call.workspace.home:
        return False
    if any(generated.is_tool_folder(folder) and is_ignored(folder, top) for folder in folders):
        # Packages and caches have data files of their own, and may be too many to go through.
        files = [file for file in files if os.path.dirname(file) == path] if generated.is_tool_folder(path) else ()
    elif not complete or not (
        any(generated.is_output_folder(folder) and is_ignored(folder, top) for folder in folders)
        or (not files and generated.is_output_file(path) and is_ignored(path, top))
    ):
        return False
    tracked = index.tracks(path) or (os.path.isdir(path) and index.tracked_beneath(path))
    return not tracked and not any(map(generated.may_be_data, files))
