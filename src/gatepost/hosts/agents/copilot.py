"""GitHub Copilot CLI. Its events are named as Claude Code's are, so that it sends that host's names for its tools."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from gatepost.actions import FileAction, Read, Write
from gatepost.errors import UsageError
from gatepost.hosts.hooks import copilot_tools
from gatepost.hosts.hooks.describing_tools import fileless_tools, host_tool, mcp_name
from gatepost.hosts.hooks.host import (
    HistorySources,
    HookEvent,
    Host,
    InstalledHook,
    Payload,
    SandboxSupport,
    SettingsLayout,
    read_usual_payload,
    setting,
)
from gatepost.hosts.hooks.settings import readable_settings
from gatepost.tools.inputs import require_text
from gatepost.tools.spec import Input, Tool
from gatepost.verdicts import Decision

_SETTINGS = SettingsLayout(
    folder=".copilot",
    variable="COPILOT_HOME",
    file="hooks/gatepost.json",
    project_folder=".github",
    project_file="hooks/gatepost.json",
    is_flat=True,
)
_WITH_COMMENTS = replace(_SETTINGS, has_comments=True)


def _read_payload(payload: Payload) -> HookEvent:
    """No allow is passed on, as it would override Copilot's own deny rules, which a hook cannot see."""
    event = read_usual_payload(payload)
    input = copilot_tools.plain_input(event.tool, event.input)
    return replace(event, tool=_name_in_rules(event.tool, event.cwd), input=input, may_allow=False)


def _name_in_rules(tool: str, cwd: str) -> str:
    """Only an MCP tool has a hyphen in its name, which is `server-tool`. Either part may hold more."""
    if "-" not in tool:
        return tool
    project = _project() or cwd
    files = (f"{_SETTINGS.user_folder()}/mcp-config.json", f"{project}/.mcp.json", f"{project}/.github/mcp.json")
    listed = (setting(data, "mcpServers") for data in readable_settings(files, _WITH_COMMENTS))
    servers = [name for each in listed if isinstance(each, dict) for name in each]
    return mcp_name(tool, "-", servers) or mcp_name(tool, "-", [tool.rpartition("-")[0]]) or tool


def _project() -> str | None:
    return os.getenv("COPILOT_PROJECT_DIR")


def _answer(decision: Decision | None, reason: str, input: Payload | None) -> Payload | None:
    return {"permissionDecision": decision, "permissionDecisionReason": reason} if decision else None


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    own = (f"{_SETTINGS.user_folder()}/{name}.json" for name in ("settings", "config"))
    projects = (f"{workspace}/.github/copilot/{name}.json" for name in ("settings", "settings.local"))
    for path in (hook.path, *own, *projects):
        if any(data.get("disableAllHooks") is True for data in readable_settings([path], _WITH_COMMENTS)):
            yield UsageError("`disableAllHooks` turns the hook off", place=path, help="remove that setting")


def _file_tool(name: str, kind: type[FileAction]) -> Tool:
    def fill(input: Input) -> Input:
        if not (name == "Edit" and copilot_tools.PATCH in input):
            require_text(input, "path")
        return copilot_tools.with_claude_fields(input)

    tool = partial(host_tool, name, fill=fill, implies=lambda input, cwd: copilot_tools.file_effects(kind, input))
    return tool("readonly", reads="path") if kind is Read else tool("write", writes="path")


HOST = Host(
    name="copilot",
    title="Copilot CLI",
    program="copilot",
    tools=(
        host_tool("Bash", "execute", "command", command="command"),
        _file_tool("Read", Read),
        *(_file_tool(name, Write) for name in ("Write", "Edit")),
        host_tool("Glob", "readonly", implies=copilot_tools.listing),
        host_tool("Grep", "readonly", implies=copilot_tools.search),
        host_tool("WebFetch", "readonly", "url", url="url"),
        *fileless_tools("readonly", "AskUserQuestion TodoWrite WebSearch"),
        *fileless_tools(None, "Agent", fill=copilot_tools.with_agent_type, aliases=("Task",)),
        *copilot_tools.OWN_NAMED_TOOLS,
    ),
    shells=lambda: ("bash",),
    event="PreToolUse",
    read_payload=_read_payload,
    answer=_answer,
    can_ask=lambda: True,
    project=_project,
    settings=_SETTINGS,
    obstacles=_obstacles,
    sandbox=SandboxSupport(
        tool="Bash", ruled_out="a hook cannot allow the wrapper without lifting Copilot's deny rules"
    ),
    history=HistorySources(
        prompt="UserPromptSubmit",
        output="PostToolUse",
        read_output=lambda payload: setting(payload, "tool_result", "text_result_for_llm"),
        prompting_tools=("manage_schedule",),
    ),
)
