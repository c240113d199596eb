"""Keeps what test runs leave in `/tmp` from slowing the sandbox, in which each protected file costs a mount."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable

from gatepost.paths.workspace import within

MOST_FILES = 1000
"""A folder in `/tmp` is crowded if it holds more files to protect than this."""


def without_crowded_folders(files: list[str], in_use: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those of `files` to protect one by one, and the subfolders of crowded folders to hide in place of the rest.

    Nothing is hidden that is one of the paths `in_use`, or lies above or beneath one. `/tmp` itself does not count.
    """
    if len(files) <= MOST_FILES:
        return files, []
    tmp = os.path.realpath("/tmp")
    used = tuple(f"{path}/" for path in in_use if within(path, tmp) and path != tmp)
    kept: list[str] = []
    unused: list[str] = []
    for file in files:
        (unused if file.startswith(f"{tmp}/") and not file.startswith(used) else kept).append(file)
    hidden = []
    waiting = _by_subfolder(f"{tmp}/", unused, kept)
    for folder, inside in waiting:
        if len(inside) <= MOST_FILES:
            kept += inside
            continue
        subfolders = _by_subfolder(folder, inside, kept)
        # A clone or a virtual environment that only lies beside a crowded folder stays in sight.
        spares_small = sum(len(deeper) for _, deeper in subfolders if len(deeper) <= MOST_FILES) <= MOST_FILES
        for subfolder, deeper in subfolders:
            if (spares_small and len(deeper) <= MOST_FILES) or any(path.startswith(subfolder) for path in used):
                waiting.append((subfolder, deeper))
            else:
                hidden.append(subfolder.removesuffix("/"))
                # A link may lead elsewhere. Most of the files are git's own, and to look at them all would be slow.
                kept += (file for file in deeper if "/.git/" not in file and os.path.islink(file))
    return kept, hidden


def _by_subfolder(folder: str, files: list[str], rest: list[str]) -> list[tuple[str, list[str]]]:
    """Group the files beneath `folder`, and add its own to `rest`. Folders end in a slash."""
    groups: dict[str, list[str]] = defaultdict(list)
    for file in files:
        end = file.find("/", len(folder))
        # `.git`, `.gatepost` and the like count as its own, as they say what else in the folder is protected.
        (rest if end < 0 or file[len(folder)] == "." else groups[file[: end + 1]]).append(file)
    return list(groups.items())
