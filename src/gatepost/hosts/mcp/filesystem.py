"""Describes which files the tools of `@modelcontextprotocol/server-filesystem` read, write and delete."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gatepost.actions import Delete, FileAction, Read, Tree, Write
from gatepost.hosts.frameworks.host_tools import absolute
from gatepost.tools.inputs import strings_in
from gatepost.tools.spec import Input, Touch

SERVER = "secure-filesystem-server"

_READERS = """read_file read_text_file read_media_file get_file_info list_directory list_directory_with_sizes
directory_tree search_files"""
_PATH_FIELDS: dict[str, dict[str, type[FileAction]]] = {
    **{name: {"path": Read} for name in _READERS.split()},
    "read_multiple_files": {"paths": Read},
    "write_file": {"path": Write},
    "edit_file": {"path": Write},
    "create_directory": {"path": Write},
    "move_file": {"source": Delete, "destination": Write},
}
_TOOL_ATTRIBUTES = {Read: "reads", Write: "writes", Delete: "deletes"}


def traits(tool: str, parameters: frozenset[str]) -> dict[str, Any]:
    """Return the attributes of a `Tool` that name its paths. They do not set its kind, so they never avoid a prompt."""
    fields = _PATH_FIELDS.get(tool)
    if fields is None or not parameters.issuperset(fields):
        return {}
    moves = tool == "move_file"  # Only a move reaches the files inside a folder. The other tools list their names.

    def implies(input: Input, cwd: str) -> Iterator[Touch]:
        for field, kind in fields.items():
            for _, given in strings_in(input.get(field)):
                path = absolute(given, cwd)
                if (found := _path_that_server_opens(path)) != os.path.realpath(path):
                    yield Touch(kind, found, Tree() if moves else None)

    return {_TOOL_ATTRIBUTES[kind]: field for field, kind in fields.items()} | {"recursive": moves, "implies": implies}


def _path_that_server_opens(path: str) -> str:
    """Resolve a path as the server does. For a missing name, it takes one that is equal in Unicode's composed form."""
    if os.path.exists(path):
        return os.path.realpath(path)
    found = "/"
    for part in filter(None, path.split("/")):
        if not os.path.lexists(os.path.join(found, part)):
            composed = unicodedata.normalize("NFC", part)
            with suppress(OSError):
                part = next((n for n in os.listdir(found) if unicodedata.normalize("NFC", n) == composed), part)
        found = os.path.join(found, part)
    return os.path.realpath(found)
