"""A tool that its host runs: what the gate takes it for, and where its relative paths start."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.paths.workspace import canonical
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.inputs import rewrite_field
from gatepost.tools.spec import PATH_ROLES, Input, Tool, Validation

_WORKING_FOLDER = r"(?i)cwd|dir|folder"
_PLACE = rf"{_WORKING_FOLDER}|path|file|root|source|src|dest|dst|target|ur[il]"


class HostTool(Struct, frozen=True):
    """What a host says of one of its tools."""

    schema: Mapping[str, Any] | None = None
    """The JSON Schema of its input. The host validates by it."""
    destructive: bool = False
    """The host's hint, which can only make the verdict stricter."""
    spec: Tool | None = None
    """A whole description, from an adapter that has already weighed what the gate was told."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        return (self.schema or {}).get("properties") or {}

    @property
    def defaults(self) -> Input:
        given = {name: spec.get("default") for name, spec in self.parameters.items() if isinstance(spec, dict)}
        return {name: default for name, default in given.items() if default is not None}

    def filled(self, tool: Tool, input: Input) -> Input:
        """`input`, with the paths that it leaves to their defaults."""
        paths = {field.partition(".")[0] for field, role in tool.fields if role in PATH_ROLES} | {tool.cwd}
        return {name: default for name, default in self.defaults.items() if name in paths} | input


def describe_tool(name: str, host_tool: HostTool, known: Mapping[str, Tool]) -> Tool:
    """The tool as the gate was told of it, or else one that may do anything."""
    tool = host_tool.spec or known.get(name)
    if tool is not None and tool is BUILT_IN_TOOLS.get(name):
        tool = _like_built_in(tool, frozenset(host_tool.parameters))
    tool = tool or Tool(name=name, kind="execute", confined=False)
    if defaults := host_tool.defaults:  # a rule must see what the model left out too
        plain, validate = tool, tool.validate or dict
        is_users_code = isinstance(validate, Validation) and validate.is_users_code
        filled = Validation(lambda input: defaults | validate(host_tool.filled(plain, input)), is_users_code)
        tool = replace(tool, validate=filled)
    return replace(tool, destructive=True) if host_tool.destructive else tool


def _like_built_in(built_in: Tool, parameters: frozenset[str]) -> Tool | None:
    """A host's own `bash` or `read_file` is read like ours if it has the same fields, but is not confined."""
    if not parameters.issuperset(field for field, _ in built_in.fields):
        return None
    schema = built_in.input_schema or {}
    places = [name for name in parameters if name not in schema["properties"] and re.search(_PLACE, name)]
    cwd = next((name for name in sorted(places) if built_in.command and re.search(_WORKING_FOLDER, name)), None)
    if places and not built_in.command:  # it reaches files that ours does not
        return None
    here = {field: "." for field, _ in built_in.fields if field not in schema["required"]}

    def validate(input: Input) -> Input:
        return input | {field: folder for field, folder in here.items() if not input.get(field)}

    return replace(
        built_in, input_schema=None, validate=Validation(validate), cwd=cwd, confined=False, recursive=True, run=None
    )


def has_own_paths(tool: Tool, input: Input) -> bool:
    """Whether `with_absolute_paths` leaves the tool no say in where its paths start."""
    if tool.command:
        return False
    return any(role in PATH_ROLES and input.get(field.partition(".")[0]) for field, role in tool.fields)


def with_absolute_paths(tool: Tool, input: Input, cwd: str) -> Input:
    """`input` with its declared paths absolute, so that they mean to the tool what they meant to the gate."""

    def enter(folder: str) -> str:
        nonlocal cwd
        cwd = absolute(folder, cwd)
        return cwd

    if tool.cwd:
        input = rewrite_field(input, tool.cwd.split("."), tool.cwd, enter)
    for field, role in tool.fields:
        if role in PATH_ROLES:
            input = rewrite_field(input, field.split("."), field, lambda path: absolute(path, cwd))
    return input


def absolute(path: str, cwd: str) -> str:
    path = os.path.expanduser(path) if path == "~" or path.startswith("~/") else path
    # Only `..` is resolved: a tool that deletes or moves a link must get the link.
    return canonical(path, cwd) if ".." in path.split("/") else os.path.join(cwd, path)
