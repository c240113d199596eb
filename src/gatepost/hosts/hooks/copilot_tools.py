"""Copilot CLI's tools, for its own hook and for a project's Claude Code hook, which it runs too.

It gives its file tools Claude Code's names, and keeps their own fields. Claude Code refuses those fields before
it runs a hook, so a call's fields tell whose it is.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from gatepost.actions import Action, FileAction, Read
from gatepost.hosts.hooks.describing_tools import (
    JS_SPACE,
    at_home,
    fileless_tools,
    listing_start,
    optional_text,
    ripgrep_reach,
)
from gatepost.hosts.hooks.host import Payload
from gatepost.hosts.hooks.patches import patch_effects
from gatepost.tools.spec import Input, InvalidInput, Touch

_CLAUDE_FIELDS = {"path": "file_path", "file_text": "content", "old_str": "old_string", "new_str": "new_string"}
PATCH = "input"
"""The field for the text of `apply_patch`, which arrives as an `Edit`."""

OWN_NAMED_TOOLS = (
    *fileless_tools("readonly", "read_bash list_bash read_agent list_agents ask_user report_intent web_search"),
    *fileless_tools("readonly", "sql session_store_sql fetch_copilot_cli_documentation"),  # `sql` holds its to-do list
    *fileless_tools(None, "stop_bash write_agent skill exit_plan_mode"),
)
"""Those that it calls by the same name in every hook."""
OWN_NAMES = tuple(tool.name for tool in OWN_NAMED_TOOLS)


def is_calling(payload: Payload) -> bool:
    """No one sign is enough: a Claude Code that Copilot starts inherits the variable, and either may add a field."""
    return sum(("COPILOT_CLI" in os.environ, "timestamp" in payload, "tool_use_id" not in payload)) >= 2


def plain_input(tool: str, input: Any) -> Any:
    """A call's input as an object, in a form that shows it to be Copilot's."""
    if tool == "Edit" and isinstance(input, str):
        return {PATCH: input}
    return {"paths": [], **input} if tool == "Grep" and isinstance(input, dict) else input


def with_claude_fields(input: Input) -> Input:
    """The input of `view`, `create` or `edit` under Claude Code's names too, so that one rule holds for both."""
    if "path" in input and input.get("file_path", input["path"]) != input["path"]:
        raise InvalidInput("`path` and `file_path` name different files")
    return input | {theirs: input[own] for own, theirs in _CLAUDE_FIELDS.items() if own in input}


def with_agent_type(input: Input) -> Input:
    """The input of `task`, or of Claude Code's `Agent`, with the field that a rule on subagents goes by."""
    return (
        input if input.get("subagent_type") else input | {"subagent_type": input.get("agent_type", "general-purpose")}
    )


def file_effects(kind: type[FileAction], input: Input) -> Iterator[Touch | Action]:
    """What a file tool does besides acting on `path`."""
    if optional_text(input, "path").startswith("~"):  # To Copilot, this is a name like any other.
        yield Touch(kind, f"./{input['path']}")
    if kind is not Read and PATCH in input:
        yield from patch_effects(input, PATCH)


def is_search(input: Input) -> bool:
    """Whether this is the input of Copilot's `grep` or `glob`."""
    return "paths" in input or isinstance(input.get("path"), list)


def listing(input: Input, cwd: str) -> Iterator[Touch]:
    return (listing_start(folder, input) for folder in _starts(input, cwd))


def search(input: Input, cwd: str) -> Iterator[Touch]:
    glob = optional_text(input, "glob")
    # Claude Code would read several globs where Copilot reads one. With no filter, both readings are covered.
    is_one = not any(c in JS_SPACE or (c == "," and "{" not in glob) for c in glob)
    tree = ripgrep_reach([glob if is_one else "*"] if glob else [], optional_text(input, "type"))
    return (Touch(Read, folder, tree) for folder in _starts(input, cwd))


def _starts(input: Input, cwd: str) -> list[str]:
    """Where a search starts. A path that does not exist is tried as several, with spaces between them."""
    starts = []
    for field in ("paths", "path"):
        given = input.get(field) or []
        for path in given if isinstance(given, list) else [given]:
            if not isinstance(path, str):
                raise InvalidInput(f"`{field}` must be a path or a list of paths")
            starts += [path or ".", at_home(path.strip(JS_SPACE) or ".")]
            starts += [] if os.path.exists(os.path.join(cwd, path)) else filter(None, path.split(" "))
    return list(dict.fromkeys(starts or ["."]))
