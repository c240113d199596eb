"""Claude Code. The Claude Agent SDK has the same tools, payload and answer."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from gatepost.actions import Action, FileAction, Mention, Read, Unknown, Write
from gatepost.errors import UsageError
from gatepost.hosts.agents.cursor import HOST as CURSOR
from gatepost.hosts.hooks import copilot_tools
from gatepost.hosts.hooks.describing_tools import (
    JS_SPACE,
    at_home,
    fileless_tools,
    host_tool,
    listing_start,
    optional_text,
    ripgrep_reach,
    with_fields,
)
from gatepost.hosts.hooks.host import (
    HistorySources,
    HookEvent,
    Host,
    InstalledHook,
    Payload,
    SandboxSupport,
    SettingsLayout,
    WrappedCommand,
    is_program,
    read_usual_payload,
    setting,
    typed_prompt,
    usual_stop,
)
from gatepost.hosts.hooks.settings import SettingsFile, readable_settings
from gatepost.paths.disk import MAX_PATH, lexical
from gatepost.paths.workspace import find_workspace
from gatepost.tools.effects import MAX_PATHS
from gatepost.tools.inputs import checked_text, require_text
from gatepost.tools.spec import Input, InvalidInput, Tool, Touch
from gatepost.verdicts import Decision

# Allowing these would answer for the person a question that is meant for them.
_QUESTIONS = ("AskUserQuestion", "ExitPlanMode")
# The host may ask about these for what the gate cannot see, such as the commands in a skill.
_HOST_KNOWS_MORE = (
    *("Skill", "SlashCommand", "WebSearch", "SendMessage", "EnterWorktree", "ExitWorktree"),
    *("TeamCreate", "TeamDelete", "CronCreate", "CronDelete", "ScheduleWakeup"),
)
_MODES_THAT_EDIT = ("acceptEdits", "auto", "bypassPermissions")
_SHELLS = ("bash", "zsh")
# Its shell has functions named `grep` and `find`, which run ugrep and bfs. The entry for find covers bfs as well.
_SUBSTITUTES = {"grep": "@ugrep"}
# The hook's command holds this machine's paths, so in a project it goes in the file that is not committed.
_SETTINGS = SettingsLayout(
    folder=".claude",
    variable="CLAUDE_CONFIG_DIR",
    file="settings.json",
    project_file="settings.local.json",
    extras={"onFailure": "block"},
    reads_bom=True,
)
_MANAGED_SETTINGS = "/etc/claude-code/managed-settings.json"


def read_payload(payload: Payload) -> HookEvent:
    event = read_usual_payload(payload)
    input = event.input
    if copilot_tools.is_calling(payload):  # There, a hook's allow would override Copilot's own deny rules.
        return replace(event, input=copilot_tools.plain_input(event.tool, input), may_allow=False)
    leaves_sandbox = isinstance(input, Mapping) and input.get("dangerouslyDisableSandbox") not in (None, False)
    may_allow = not leaves_sandbox and event.tool not in _QUESTIONS
    event = replace(event, asks_before_edits=payload.get("permission_mode") not in _MODES_THAT_EDIT)
    event = replace(event, starts_commands=event.tool in ("Skill", "SlashCommand"))
    return replace(event, may_allow=may_allow, host_knows_more=event.tool in _HOST_KNOWS_MORE)


def _has_other_hook(payload: Payload) -> bool:
    """Copilot CLI runs a project's hooks for Claude Code. Cursor can run all of them, but sends its own events."""
    if "cursor_version" not in payload:
        if not copilot_tools.is_calling(payload):
            return False
        from gatepost.hosts.agents import copilot

        return copilot.has_hook_like(HOST, _settings_files(os.getenv("CLAUDE_PROJECT_DIR", "."))[:2])
    from gatepost.hosts.hooks.installation import find

    paths = (CURSOR.settings.path(project) for project in (None, CURSOR.project()))
    if not any(hook.sees_all for path in paths for hook in find(CURSOR, SettingsFile(path, CURSOR.settings))):
        raise UsageError("Cursor has started the hook for Claude Code", help="run `gatepost install cursor`")
    return True


def answer(decision: Decision | None, reason: str = "", updated_input: Payload | None = None) -> dict[str, Any]:
    output: dict[str, Any] = {}
    if decision is not None:
        output |= {"permissionDecision": decision, "permissionDecisionReason": reason}
    if updated_input is not None and decision != "deny":
        output["updatedInput"] = dict(updated_input)
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else {}


def _hooks_answer(decision: Decision | None, reason: str, input: Payload | None) -> Payload | None:
    """Cursor blocks a call for which a hook prints nothing."""
    if (own := answer(decision, reason, input)) or "CURSOR_PROJECT_DIR" not in os.environ:
        return own or None
    return CURSOR.answer(None, "", None)


def shells_under(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The shells that Claude Code may choose, given its environment. It runs none but bash and zsh, even for fish."""
    for variable in ("CLAUDE_CODE_SHELL", "SHELL"):
        path = environment.get(variable, "")
        named = tuple(shell for shell in _SHELLS if shell in path)
        if named and is_program(path):
            return named if os.path.basename(path) == named[0] else _SHELLS
    return _SHELLS  # It takes the first that works.


def environment_from_settings(project: str) -> dict[str, str]:
    """The variables that Claude Code's settings add to its environment."""
    added: dict[str, str] = {}
    for data in reversed(list(_settings(project))):
        variables = setting(data, "env")
        added |= {name: str(value) for name, value in variables.items()} if isinstance(variables, dict) else {}
    return added


def _settings(project: str) -> Iterator[Any]:
    """The strongest first."""
    return readable_settings((_MANAGED_SETTINGS, *_settings_files(project)), _SETTINGS)


def _shells() -> tuple[str, ...]:
    if "CLAUDE_PROJECT_DIR" in os.environ:  # A hook has Claude Code's own environment.
        shells = shells_under(os.environ)
    else:
        shells = shells_under({**os.environ, **environment_from_settings(find_workspace("."))})
    # Copilot CLI runs this hook too, and its commands in bash. A Claude Code that it starts inherits the variable.
    return _SHELLS if "COPILOT_CLI" in os.environ and "bash" not in shells else shells


def _settings_files(project: str) -> tuple[str, ...]:
    """The strongest first."""
    return _SETTINGS.path(project), f"{project}/.claude/settings.json", _SETTINGS.path(None)


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    for path in _settings_files(workspace):
        disabled = read(path).get("disableAllHooks")
        if disabled is True:
            yield UsageError("`disableAllHooks` turns every hook off", place=path, help="remove that setting")
        if disabled is not None:
            break


_PREFIX = "CLAUDE_CODE_SHELL_PREFIX"
# Hooks and MCP servers come to the prefix too. They have this variable, and do not end as a tool's command does.
_START_HOOKS_AND_SERVERS = """\
case $1 in
  *'pwd -P >|'*) ;;
  *) [ -z "$CLAUDE_PROJECT_DIR" ] || exec /bin/sh -c "$1" ;;
esac
"""


def _sandbox_obstacles(wrapper: str, workspace: str, event: HookEvent | None) -> Iterator[UsageError]:
    variables = os.environ if event else {**os.environ, **environment_from_settings(workspace)}
    if variables.get(_PREFIX) != wrapper or (event and "COPILOT_CLI" in variables):
        fix = "take it out of the project's `env`, or run `gatepost install claude-code`"
        yield UsageError(f"`{_PREFIX}` does not name gatepost's wrapper", help=fix)
    enabled = (setting(data, "sandbox", "enabled") for data in _settings(workspace))
    if next((value for value in enabled if value is not None), False):
        yield UsageError("its own sandbox is on", help="to use gatepost's in its place, turn `sandbox.enabled` off")


def _denies_files(settings: Any) -> bool:
    rules = setting(settings, "permissions", "deny")
    return isinstance(rules, list) and any(str(rule).startswith(("Read(", "Edit(")) for rule in rules)


def _session() -> str:
    return os.environ.get("CLAUDE_CODE_SESSION_ID", "")


def _read_command(text: str) -> WrappedCommand:
    """The text ends with `eval LINE && pwd -P >| FILE`, by which Claude Code follows a `cd`."""
    import shlex

    command = WrappedCommand(line=text, session=_session(), text=text)
    # What stands before it may be any script of the person's, which `shlex` cannot read.
    for start in (found.start() for found in re.finditer(r"\beval ", text)):
        with suppress(ValueError):
            match shlex.split(text[start:]):
                case [_, line, *input, "&&", "pwd", "-P", ">|", file] if input in ([], ["<", "/dev/null"]):
                    return replace(command, line=line, line_start=start, result_file=file)
    return command


def _powershell(input: Input, cwd: str) -> Iterator[Action]:
    text = checked_text(input["command"], "command")
    words = dict.fromkeys(re.findall(r"[^\s'\"`;|&<>(){},=]+", text.replace("\\", "/")))
    if len(words) > MAX_PATHS:
        raise InvalidInput(f"`command` is past the limit of {MAX_PATHS:,} words")
    paths = (lexical(at_home(word), cwd) for word in words if len(word) <= MAX_PATH)
    mentions = tuple(Mention(os.path.realpath(path), path) for path in paths)
    yield Unknown("PowerShell is not analysed", (0, len(text)), text, mentions)


def _file_tool(name: str, kind: type[FileAction], field: str = "file_path") -> Tool:
    def fill(input: Input) -> Input:
        input = copilot_tools.with_claude_fields(input)
        if not (name == "Edit" and copilot_tools.PATCH in input):
            require_text(input, field)
        return input

    def implies(input: Input, cwd: str) -> Iterator[Touch | Action]:
        path = optional_text(input, field)
        if path != path.strip(JS_SPACE):  # Claude Code takes the spaces off.
            yield Touch(kind, at_home(path.strip(JS_SPACE) or "."))
        yield from copilot_tools.file_effects(kind, input)

    if kind is Read:
        return host_tool(name, "readonly", fill=fill, reads=field, implies=implies)
    return host_tool(name, "write", fill=fill, writes=field, implies=implies)


def _listing(input: Input, cwd: str) -> Iterator[Touch]:
    if copilot_tools.is_search(input):
        yield from copilot_tools.listing(input, cwd)
    else:
        yield listing_start(at_home(optional_text(input, "path").strip(JS_SPACE) or "."), input)


def _search(input: Input, cwd: str) -> Iterator[Touch]:
    if copilot_tools.is_search(input):
        yield from copilot_tools.search(input, cwd)
        return
    words = re.split(f"[{JS_SPACE}]+", optional_text(input, "glob"))
    globs = [glob for word in words for glob in ([word] if "{" in word and "}" in word else word.split(",")) if glob]
    yield Touch(
        Read,
        at_home(optional_text(input, "path").strip(JS_SPACE) or "."),
        ripgrep_reach(globs, optional_text(input, "type")),
    )


_TOOLS = (
    host_tool(
        "Bash",
        "execute",
        "command",
        command="command",
        substitutes=_SUBSTITUTES,
        leaves_sandbox="dangerouslyDisableSandbox",
    ),
    host_tool("Monitor", "execute", command="command", url="ws.url", substitutes=_SUBSTITUTES),
    host_tool("PowerShell", "execute", "command", implies=_powershell),
    _file_tool("Read", Read),
    *(_file_tool(name, Write) for name in ("Write", "Edit", "MultiEdit")),
    _file_tool("NotebookRead", Read, "notebook_path"),
    _file_tool("NotebookEdit", Write, "notebook_path"),
    *(host_tool(name, "readonly", implies=_listing) for name in ("Glob", "LS")),
    host_tool("Grep", "readonly", implies=_search),
    host_tool("LSP", "readonly", reads="filePath"),
    host_tool("WebFetch", "readonly", "url", url="url"),
    host_tool("Workflow", "execute", reads="scriptPath"),
    *fileless_tools("readonly", "AskUserQuestion EnterPlanMode ToolSearch WebSearch ListAgents ReportFindings"),
    *fileless_tools("readonly", "TaskCreate TaskGet TaskList TaskUpdate TaskOutput TodoRead TodoWrite BashOutput"),
    *fileless_tools("readonly", "CronList ListMcpResourcesTool"),
    *fileless_tools(None, "Agent", fill=copilot_tools.with_agent_type, aliases=("Task",)),
    *fileless_tools(None, "Task", fill=copilot_tools.with_agent_type, aliases=("Agent",)),
    *fileless_tools(None, "ExitWorktree", destructive=lambda input: bool(input.get("discard_changes"))),
    *fileless_tools(None, "TaskStop KillShell ExitPlanMode Skill SlashCommand EnterWorktree"),
    *fileless_tools(None, "SendMessage TeamCreate TeamDelete CronCreate CronDelete ScheduleWakeup"),
    *copilot_tools.OWN_NAMED_TOOLS,
)
_FIELDS = {
    "Bash": "command timeout description run_in_background dangerouslyDisableSandbox",
    "Read": "file_path offset limit pages allow_large",
    "Write": "file_path content",
    "Edit": "file_path old_string new_string replace_all",
    "WebFetch": "url prompt offset",
    "WebSearch": "query allowed_domains blocked_domains",
    "Skill": "skill args",
}

HOST = Host(
    name="claude-code",
    title="Claude Code",
    program="claude",
    tools=with_fields(_TOOLS, _FIELDS),
    common_names=copilot_tools.OWN_NAMES,
    shells=_shells,
    event="PreToolUse",
    read_payload=read_payload,
    has_other_hook=_has_other_hook,
    answer=_hooks_answer,
    can_ask=lambda: True,
    project=lambda: os.getenv("CLAUDE_PROJECT_DIR"),
    settings=_SETTINGS,
    obstacles=_obstacles,
    sandbox=SandboxSupport(
        tool="Bash",
        shell=lambda: os.environ.get("SHELL", "bash"),  # Claude Code sets it to the one that it chose.
        obstacles=_sandbox_obstacles,
        session=lambda event: _session(),
        denies_files=_denies_files,
        variable=_PREFIX,
        script_start=_START_HOOKS_AND_SERVERS,
        read_command=_read_command,
    ),
    history=HistorySources(
        prompt="UserPromptSubmit",
        output="PostToolUse",
        read_prompt=lambda payload: "" if copilot_tools.is_calling(payload) else typed_prompt(payload),
        prompting_tools=("CronCreate", "ScheduleWakeup"),
    ),
    stop=usual_stop,
)
