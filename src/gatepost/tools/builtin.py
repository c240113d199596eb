"""The built-in tools. Their code is loaded only when one runs, since judging never needs it."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from gatepost.tools.inputs import require_text
from gatepost.tools.spec import Input, InvalidInput, Tool, ToolContext, Validation

_FIELDS = {
    "path": "A path inside the workspace.",
    "content": "The file's whole new text.",
    "old": "Text that occurs exactly once in the file.",
    "new": "The text to put in its place.",
    "pattern": "What to look for.",
    "command": "A line or script for bash.",
}


def _built_in(name: str, module: str, fields: tuple[str, ...], defaults: Input | None = None, **traits: Any) -> Tool:
    filled = defaults or {}

    def validate(input: Input) -> Input:
        if filled:
            input = filled | input
        for field in fields:
            if type(input.get(field)) is not str:
                require_text(input, field)
        if len(input) > len(fields):
            extra = next(field for field in input if field not in fields)
            raise InvalidInput(
                f"`{name}` has no field `{extra[:80]}`; it takes {', '.join(map('`{}`'.format, fields))}"
            )
        return input

    def run(input: Input, context: ToolContext) -> Any:
        return getattr(import_module(f"gatepost.tools.{module}"), name)(context, **input)

    schema = {
        "type": "object",
        "properties": {field: {"type": "string", "description": _FIELDS[field]} for field in fields},
        "required": [field for field in fields if field not in filled],
        "additionalProperties": False,
    }
    return Tool(name=name, input_schema=schema, validate=Validation(validate), run=run, recursive=False, **traits)


_READER: dict[str, Any] = {"kind": "readonly", "side_effect": "pure", "reads": "path"}

BUILT_IN_TOOLS: Mapping[str, Tool] = {
    tool.name: tool
    for tool in (
        _built_in("read_file", "files", ("path",), description="Read a text file.", **_READER),
        _built_in(
            "write_file",
            "files",
            ("path", "content"),
            description="Create or replace a text file, and any folders above it.",
            kind="write",
            side_effect="idempotent",
            writes="path",
        ),
        _built_in(
            "edit_file",
            "files",
            ("path", "old", "new"),
            description="Replace one piece of a text file.",
            kind="write",
            writes="path",
        ),
        _built_in(
            "delete_file",
            "files",
            ("path",),
            description="Delete one file.",
            kind="write",
            side_effect="idempotent",
            destructive=True,
            deletes="path",
        ),
        _built_in(
            "glob",
            "search",
            ("pattern", "path"),
            {"path": "."},
            description="List the files under `path` that fit a glob, such as `**/*.py`.",
            **_READER,
        ),
        _built_in(
            "grep",
            "search",
            ("pattern", "path"),
            {"path": "."},
            description="Show the lines under `path` that match a regular expression.",
            **_READER,
        ),
        _built_in(
            "bash",
            "bash",
            ("command",),
            description="Run a command in a fresh bash, in the workspace.",
            kind="execute",
            command="command",
            sandboxed=True,
        ),
    )
}
