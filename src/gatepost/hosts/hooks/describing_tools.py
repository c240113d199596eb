"""Helpers for describing a coding agent's tools. Where a host may read input in two ways, both must count."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from gatepost.actions import Kind, Read, Tree
from gatepost.shell.catalogue.readers.filters import excludes, includes, names_of_type
from gatepost.tools.inputs import require_text
from gatepost.tools.spec import Input, Tool, Touch, Validation

JS_SPACE = (
    " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
"""What JavaScript's `trim` takes off."""


def host_tool(
    name: str, kind: Kind | None, needs: str = "", *, fill: Callable[[Input], Input] | None = None, **traits: Any
) -> Tool:
    """A tool that the host runs. `fill` adds the fields that go without saying. It cannot do without `needs`."""

    def validate(input: Input) -> Input:
        input = fill(input) if fill else input
        if needs:
            require_text(input, needs)
        return input

    traits.setdefault("recursive", False)
    side_effect: Any = "pure" if kind == "readonly" else "non_idempotent"
    return Tool(name=name, kind=kind, side_effect=side_effect, confined=False, validate=Validation(validate), **traits)


def fileless_tools(kind: Kind | None, names: str, **traits: Any) -> Iterator[Tool]:
    """Tools that touch no file: they keep the agent's notes, or start work that is gated too."""
    return (host_tool(name, kind, implies=lambda input, cwd: (), **traits) for name in names.split())


def with_fields(tools: Iterable[Tool], fields: Mapping[str, str]) -> tuple[Tool, ...]:
    """`tools`, with all the fields that some of them have, so that a rule on another field is seen to be wrong."""
    schemas = {name: {"properties": dict.fromkeys(own.split(), True)} for name, own in fields.items()}
    return tuple(replace(tool, input_schema=schemas[tool.name]) if tool.name in schemas else tool for tool in tools)


def listing_start(folder: str, input: Input) -> Touch:
    """A read of the folder where a listing starts, and not of the files in it. A pattern can move that start."""
    plain = re.split(r"[*?\[{]", optional_text(input, "pattern"), maxsplit=1)[0]
    return Touch(Read, os.path.join(folder, os.path.dirname(plain)))


def names_picked_by(glob: str) -> list[str]:
    """Patterns for the names of the files that a glob picks."""
    braces = re.fullmatch(r"([^{}]*)\{([^{}/]*,[^{}/]*)\}([^{}]*)", glob) if len(glob) < 256 else None
    whole = [braces[1] + middle + braces[3] for middle in braces[2].split(",")] if braces else [glob]
    names = [each.rpartition("/")[2] for each in whole]
    plain = glob == glob.strip() and glob[0] != "#" and not any("{" in each for each in whole)
    return [name if plain and "*" in name and "**" not in name else "*" for name in names]


def ripgrep_reach(globs: list[str], file_type: str) -> Tree:
    """What ripgrep reaches with these globs, of which the last that fits a file decides."""
    chosen = [at for at, glob in enumerate(globs) if glob[0] != "!"]
    dropped = [glob[1:].removeprefix("**/") for glob in globs[max(chosen, default=-1) + 1 :]]
    return Tree(
        include=includes(
            [name for at in chosen for name in names_picked_by(globs[at])] if chosen else names_of_type(file_type)
        ),
        exclude=excludes(dropped),
        exclude_dirs=(".git", *excludes(glob.removesuffix("/") for glob in dropped)),
        ignored=bool(chosen),  # a glob picks files out even if git ignores them
        partial=True,  # ignore files
        skip_file='glob: "!{}"',
        skip_dir='glob: "!{}"',
    )


def mcp_name(name: str, separator: str, servers: Iterable[str]) -> str | None:
    """`mcp__server__tool`, as rules spell it, for a name that a host has joined with `separator`."""
    server = max((each for each in servers if name.startswith(each + separator)), key=len, default=None)
    return server and f"mcp__{server}__{name.removeprefix(server + separator)}"


def optional_text(input: Input, field: str) -> str:
    return "" if input.get(field) is None else require_text(input, field)


def at_home(path: str) -> str:
    return os.path.expanduser("~") + path[1:] if path == "~" or path.startswith("~/") else path
