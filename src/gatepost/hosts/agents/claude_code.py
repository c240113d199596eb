"""Claude Code. The Claude Agent SDK has the same tools, payload and answer."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from gatepost.actions import Action, FileAction, Mention, Read, Tree, Unknown, Write
from gatepost.errors import UsageError
from gatepost.hosts.hooks.describing_tools import (
    JS_SPACE,
    at_home,
    fileless_tools,
    host_tool,
    listing_start,
    names_picked_by,
    optional_text,
)
from gatepost.hosts.hooks.host import (
    HookEvent,
    Host,
    InstalledHook,
    Payload,
    SettingsLayout,
    read_usual_payload,
)
from gatepost.paths.disk import MAX_PATH, lexical
from gatepost.shell.catalogue.readers.filters import excludes, includes, names_of_type
from gatepost.tools.effects import MAX_PATHS
from gatepost.tools.inputs import checked_text
from gatepost.tools.spec import Input, InvalidInput, Touch
from gatepost.verdicts import Decision

# Allowing these would answer for the person a question that is meant for them.
_QUESTIONS = ("AskUserQuestion", "ExitPlanMode")
# The hook's command holds this machine's paths, so in a project it goes in the file that is not committed.
_SETTINGS = SettingsLayout(
    folder=".claude",
    variable="CLAUDE_CONFIG_DIR",
    file="settings.json",
    project_file="settings.local.json",
    extras={"onFailure": "block"},
    reads_bom=True,
)


def read_payload(payload: Payload) -> HookEvent:
    event = read_usual_payload(payload)
    input = event.input
    leaves_sandbox = isinstance(input, Mapping) and input.get("dangerouslyDisableSandbox") not in (None, False)
    return replace(event, may_allow=not leaves_sandbox and event.tool not in _QUESTIONS)


def answer(decision: Decision | None, reason: str = "", updated_input: Payload | None = None) -> dict[str, Any]:
    output: dict[str, Any] = {}
    if decision is not None:
        output |= {"permissionDecision": decision, "permissionDecisionReason": reason}
    if updated_input is not None and decision != "deny":
        output["updatedInput"] = dict(updated_input)
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else {}


def _shell() -> str:
    chosen, usual = os.getenv("CLAUDE_CODE_SHELL", ""), os.path.basename(os.getenv("SHELL", ""))
    return os.path.basename(chosen) if os.path.exists(chosen) else usual if usual in ("bash", "zsh") else "zsh"


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    strongest_first = (_SETTINGS.path(workspace), f"{workspace}/.claude/settings.json", _SETTINGS.path(None))
    for path in strongest_first:
        disabled = read(path).get("disableAllHooks")
        if disabled is True:
            yield UsageError("`disableAllHooks` turns every hook off", place=path, help="remove that setting")
        if disabled is not None:
            break


def _powershell(input: Input, cwd: str) -> Iterator[Action]:
    text = checked_text(input["command"], "command")
    words = dict.fromkeys(re.findall(r"[^\s'\"`;|&<>(){},=]+", text.replace("\\", "/")))
    if len(words) > MAX_PATHS:
        raise InvalidInput(f"`command` is past the limit of {MAX_PATHS:,} words")
    paths = (lexical(at_home(word), cwd) for word in words if len(word) <= MAX_PATH)
    mentions = tuple(Mention(os.path.realpath(path), path) for path in paths)
    yield Unknown("PowerShell is not analysed", (0, len(text)), text, mentions)


def _trimmed(kind: type[FileAction], field: str) -> Callable[[Input, str], Iterable[Touch]]:
    """Claude Code takes the spaces off a path."""

    def implies(input: Input, cwd: str) -> Iterable[Touch]:
        path = input[field].strip(JS_SPACE)
        return () if path == input[field] else (Touch(kind, at_home(path or ".")),)

    return implies


def _listing(input: Input, cwd: str) -> Iterator[Touch]:
    yield listing_start(at_home(optional_text(input, "path").strip(JS_SPACE) or "."), input)


def _search(input: Input, cwd: str) -> Iterator[Touch]:
    words = re.split(f"[{JS_SPACE}]+", optional_text(input, "glob"))
    globs = [glob for word in words for glob in ([word] if "{" in word and "}" in word else word.split(",")) if glob]
    yield Touch(
        Read,
        at_home(optional_text(input, "path").strip(JS_SPACE) or "."),
        _searched(globs, optional_text(input, "type")),
    )


def _searched(globs: list[str], file_type: str) -> Tree:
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


_TOOLS = (
    host_tool("Bash", "execute", "command", command="command"),
    host_tool("Monitor", "execute", command="command", url="ws.url"),
    host_tool("PowerShell", "execute", "command", implies=_powershell),
    host_tool("Read", "readonly", "file_path", reads="file_path", implies=_trimmed(Read, "file_path")),
    *(
        host_tool(name, "write", field, writes=field, implies=_trimmed(Write, field))
        for name, field in (("Write", "file_path"), ("Edit", "file_path"), ("NotebookEdit", "notebook_path"))
    ),
    host_tool("Glob", "readonly", implies=_listing),
    host_tool("Grep", "readonly", implies=_search),
    host_tool("WebFetch", "readonly", "url", url="url"),
    *fileless_tools("readonly", "AskUserQuestion EnterPlanMode ToolSearch TodoWrite ListAgents ReportFindings"),
    *fileless_tools("readonly", "TaskCreate TaskGet TaskList TaskUpdate TaskOutput"),
    *fileless_tools(None, "Agent Task TaskStop ExitPlanMode"),
)

HOST = Host(
    name="claude-code",
    title="Claude Code",
    program="claude",
    tools=_TOOLS,
    shell=_shell,
    event="PreToolUse",
    read_payload=read_payload,
    answer=lambda decision, reason: answer(decision, reason) or None,
    can_ask=lambda: True,
    project=lambda: os.getenv("CLAUDE_PROJECT_DIR"),
    settings=_SETTINGS,
    obstacles=_obstacles,
)
