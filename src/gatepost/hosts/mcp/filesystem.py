"""What the tools of the reference filesystem server do with their paths."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator
from typing import Any

from gatepost.actions import Delete, FileAction, Read, Tree, Write
from gatepost.hosts.frameworks.host_tools import absolute
from gatepost.tools.inputs import strings_in
from gatepost.tools.spec import Input, Touch

SERVER = "secure-filesystem-server"

_READERS = """read_file read_text_file read_media_file get_file_info list_directory list_directory_with_sizes
directory_tree search_files"""
_ROLES: dict[str, dict[str, type[FileAction]]] = {
    **{name: {"path": Read} for name in _READERS.split()},
    "read_multiple_files": {"paths": Read},
    "write_file": {"path": Write},
    "edit_file": {"path": Write},
    "create_directory": {"path": Write},
    "move_file": {"source": Delete, "destination": Write},
}
_TRAITS = {Read: "reads", Write: "writes", Delete: "deletes"}


def traits(tool: str, parameters: frozenset[str]) -> dict[str, Any]:
    """The parts of a `Tool` that say what it touches. They say nothing of its kind, so they never spare a prompt."""
    roles = _ROLES.get(tool)
    if roles is None or not parameters.issuperset(roles):
        return {}
    moves = tool == "move_file"  # the others that take a folder only list names

    def implies(input: Input, cwd: str) -> Iterator[Touch]:
        for field, kind in roles.items():
            for _, given in strings_in(input.get(field)):
                path = absolute(given, cwd)
                if (found := _as_found(path)) != os.path.realpath(path):
                    yield Touch(kind, found, Tree() if moves else None)

    return {_TRAITS[kind]: field for field, kind in roles.items()} | {"recursive": moves, "implies": implies}


def _as_found(path: str) -> str:
    """For a name that does not exist, the server takes one that is the same in Unicode's composed form."""
    if os.path.exists(path):
        return os.path.realpath(path)
    found = "/"
    for part in filter(None, path.split("/")):
        if not os.path.lexists(os.path.join(found, part)):
            composed = unicodedata.normalize("NFC", part)
            part = next((name for name in _names(found) if unicodedata.normalize("NFC", name) == composed), part)
        found = os.path.join(found, part)
    return os.path.realpath(found)


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
