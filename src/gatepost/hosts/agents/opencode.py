"""OpenCode. It has plugins in place of hooks, so `opencode.js` runs the hook, and makes the wrapper its shell."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from gatepost.actions import Action, FileAction, Read, Write
from gatepost.errors import UsageError
from gatepost.hosts.hooks.describing_tools import (
    fileless_tools,
    host_tool,
    listing_start,
    mcp_name,
    optional_text,
    ripgrep_reach,
)
from gatepost.hosts.hooks.host import (
    HistorySources,
    HookEvent,
    Host,
    Payload,
    SandboxSupport,
    SettingsLayout,
    WrappedCommand,
    is_program,
    read_usual_payload,
)
from gatepost.hosts.hooks.patches import patch_effects
from gatepost.paths.disk import lexical
from gatepost.paths.workspace import canonical
from gatepost.tools.spec import Input, Tool, Touch
from gatepost.verdicts import Decision

_WRAPPER = "GATEPOST_WRAPPER"
"""The plugin reads it from the settings, and passes it to the hook only while the wrapper is OpenCode's shell."""
# A terminal that the person opens in OpenCode starts the same shell, with no command.
_START_TERMINALS = '[ "$1" = -c ] || exec "${SHELL:-/bin/sh}" "$@"\n'


def _read_payload(payload: Payload) -> HookEvent:
    """A plugin cannot skip OpenCode's own prompt, so no allow is passed on."""
    event, listed = read_usual_payload(payload), payload.get("mcp_servers")
    is_own = any(tool.name == event.tool for tool in _TOOLS)
    names = listed if isinstance(listed, list) and not is_own else ()
    servers = (re.sub(r"[^\w-]", "_", str(name), flags=re.ASCII) for name in names)
    return replace(event, tool=mcp_name(event.tool, "_", servers) or event.tool, may_allow=False)


def _answer(decision: Decision | None, reason: str, input: Payload | None) -> Payload:
    return {} if decision in (None, "allow") else {"decision": "deny", "reason": reason}


def _chosen_shell() -> str | None:
    """The plugin sets `SHELL` to the one in OpenCode's settings, if they name one."""
    shell = os.environ.get("SHELL", "")
    return shell if os.path.basename(shell) not in ("fish", "nu") and is_program(shell) else None


def _shells() -> tuple[str, ...]:
    shell = _chosen_shell()
    return (os.path.basename(shell),) if shell else ("bash", "zsh")


def _sandbox_obstacles(wrapper: str, workspace: str, event: HookEvent | None) -> Iterator[UsageError]:
    if event and os.environ.get(_WRAPPER) != wrapper:
        yield UsageError("gatepost's wrapper is not its shell")


def _read_command(text: str) -> WrappedCommand:
    return WrappedCommand(line=text, session=os.environ.get("GATEPOST_SESSION", ""), text=text)


def _readings(path: str) -> list[str]:
    """To OpenCode, `~` is a name like any other."""
    return [path, f"./{path}"] if path.startswith("~") else [path]


def _with_literal_folder(input: Input) -> Input:
    return {**input, "workdir": _readings(folder)[-1]} if (folder := optional_text(input, "workdir")) else input


def _file_tool(name: str, kind: type[FileAction]) -> Tool:
    def implies(input: Input, cwd: str) -> Iterator[Touch]:
        return (Touch(kind, path) for path in _readings(input["filePath"])[1:])

    if kind is Read:
        return host_tool(name, "readonly", "filePath", reads="filePath", implies=implies)
    return host_tool(name, "write", "filePath", writes="filePath", implies=implies)


def _listing(input: Input, cwd: str) -> Iterator[Touch]:
    return (listing_start(path, input) for path in _readings(optional_text(input, "path") or "."))


def _search(input: Input, cwd: str) -> Iterator[Touch]:
    """Given a file, OpenCode searches the whole of that file's folder."""
    glob, path = optional_text(input, "include"), optional_text(input, "path") or "."
    start = lexical(_readings(path)[-1], cwd)
    folder = start if os.path.isdir(start) else os.path.dirname(canonical(start))
    yield Touch(Read, folder, ripgrep_reach([glob] if glob else [], ""))


def _patch(input: Input, cwd: str) -> Iterator[Touch | Action]:
    yield from patch_effects(input, "patchText")
    if "\ufeff" in input["patchText"]:  # JavaScript trims it from a path, as it does a space.
        yield from patch_effects({"text": input["patchText"].replace("\ufeff", " ")}, "text")


_TOOLS = (
    host_tool("bash", "execute", "command", fill=_with_literal_folder, command="command", cwd="workdir"),
    _file_tool("read", Read),
    *(_file_tool(name, Write) for name in ("write", "edit")),
    host_tool("apply_patch", "write", "patchText", implies=_patch),
    host_tool("glob", "readonly", implies=_listing),
    host_tool("grep", "readonly", implies=_search),
    _file_tool("lsp", Read),
    host_tool("webfetch", "readonly", "url", url="url"),
    *fileless_tools("readonly", "todowrite question invalid"),
    *fileless_tools("readonly", "websearch", aliases=("WebSearch",)),
    *fileless_tools(None, "task", aliases=("Agent", "Task")),
    *fileless_tools(None, "skill plan_exit"),
)

HOST = Host(
    name="opencode",
    title="OpenCode",
    program="opencode",
    tools=_TOOLS,
    common_names=tuple(tool.name for tool in _TOOLS),
    shells=_shells,
    event="tool.execute.before",
    read_payload=_read_payload,
    answer=_answer,
    can_ask=lambda: False,
    project=lambda: os.getenv("OPENCODE_PROJECT_DIR"),
    settings=SettingsLayout(
        folder=".config/opencode",
        variable="OPENCODE_CONFIG_DIR",
        file="plugins/gatepost.json",
        project_folder=".opencode",
        project_file="plugins/gatepost.json",
        is_flat=True,
        reads_bom=True,
        plugin=f"{os.path.dirname(__file__)}/opencode.js",
    ),
    obstacles=lambda hook, workspace, read: (),
    sandbox=SandboxSupport(
        tool="bash",
        shell=lambda: _chosen_shell() or "bash",
        obstacles=_sandbox_obstacles,
        variable=_WRAPPER,
        script_start=_START_TERMINALS,
        read_command=_read_command,
    ),
    history=HistorySources(prompt="chat.message", output="tool.execute.after"),
    doctor_note=("OpenCode loads no plugin with `--pure` or `OPENCODE_PURE`", "start it without them"),
)
