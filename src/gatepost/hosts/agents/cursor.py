"""Cursor. This follows its reference for hooks, and has not been run against the program."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec.structs import replace

from gatepost.actions import Read
from gatepost.hosts.hooks.describing_tools import fileless_tools, host_tool, optional_text, ripgrep_reach
from gatepost.hosts.hooks.host import (
    HistorySources,
    HookEvent,
    Host,
    Payload,
    SandboxSupport,
    SettingsLayout,
    read_usual_payload,
    text_field,
)
from gatepost.tools.spec import Input, InvalidInput, Touch
from gatepost.verdicts import Decision


def _project() -> str | None:
    return os.getenv("CURSOR_PROJECT_DIR")


def _read_payload(payload: Payload) -> HookEvent:
    """A file tool's event has no `cwd`, and a user's hook starts in `~/.cursor`."""
    roots = payload.get("workspace_roots")
    cwd = payload.get("cwd") or _project() or (roots[0] if isinstance(roots, list) and roots else None)
    event = read_usual_payload({**payload, "cwd": cwd})
    return replace(event, session_id=event.session_id or text_field(payload, "conversation_id"))


def _answer(decision: Decision | None, reason: str, input: Payload | None) -> Payload:
    """Cursor blocks a call whose answer has no `permission`, and a prompt whose answer has no `continue`.

    It takes `ask` from this hook and does not enforce it. So that leaves a call to Cursor, and our own ask is a deny.
    """
    if decision is None:
        return {"permission": "ask", "continue": True}
    if decision == "allow":
        return {"permission": "allow"}
    return {"permission": "deny", "user_message": reason, "agent_message": reason}


def _under_one_name(input: Input, field: str, other: str) -> Input:
    """The reference and reports from users differ on the names of some fields."""
    values = {optional_text(input, name) for name in (field, other)} - {""}
    if len(values) > 1:
        raise InvalidInput(f"`{field}` and `{other}` differ")
    rest = {name: value for name, value in input.items() if name != field}
    return rest | {field: values.pop()} if values else rest


def _with_file(input: Input) -> Input:
    return _under_one_name(input, "file_path", "path")


def _search(input: Input, cwd: str) -> Iterator[Touch]:
    # It is not known which filters reach the search, so none of them narrows it.
    tree = ripgrep_reach(["*"] if optional_text(input, "glob") else [], "")
    yield Touch(Read, optional_text(input, "file_path") or ".", tree)


HOST = Host(
    name="cursor",
    title="Cursor",
    program="cursor-agent",
    tools=(
        host_tool(
            "Shell",
            "execute",
            "command",
            fill=lambda input: _under_one_name(input, "working_directory", "cwd"),
            command="command",
            cwd="working_directory",
        ),
        host_tool("Read", "readonly", "file_path", fill=_with_file, reads="file_path"),
        host_tool("Write", "write", "file_path", fill=_with_file, writes="file_path"),
        host_tool("Delete", "write", "file_path", fill=_with_file, deletes="file_path", recursive=True),
        host_tool("Grep", "readonly", fill=_with_file, implies=_search),
        host_tool("WebFetch", "readonly", "url", url="url"),
        *fileless_tools(None, "Task", aliases=("Agent",)),
    ),
    shells=lambda: ("bash", "zsh"),
    event="preToolUse",
    read_payload=_read_payload,
    answer=_answer,
    can_ask=lambda: False,
    project=_project,
    settings=SettingsLayout(
        folder=".cursor", file="hooks.json", project_file="hooks.json", is_flat=True, extras={"failClosed": True}
    ),
    obstacles=lambda hook, workspace, read: (),
    sandbox=SandboxSupport(
        tool="Shell", ruled_out="gatepost would have to rewrite commands, and Cursor's own deny rules might not match"
    ),
    history=HistorySources(
        prompt="beforeSubmitPrompt", output="postToolUse", read_output=lambda payload: payload.get("tool_output")
    ),
    doctor_note=("gatepost has not been run in Cursor", "after a first call, see that `gatepost audit` shows it"),
)
