"""GitHub Copilot CLI. Its events are named as Claude Code's are, so that it sends that host's names for its tools."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from gatepost.actions import FileAction, Read, Write
from gatepost.edited_file import EditedFile
from gatepost.errors import GatepostError, UsageError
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
from gatepost.hosts.hooks.json_text import without_comments
from gatepost.hosts.hooks.processes import Process, running
from gatepost.hosts.hooks.settings import SettingsFile, readable_settings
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
_SERVES_PROGRAMS = frozenset(("--server", "--headless", "--ui-server", "--ahp-host"))
"""With these options, another program gives it rules, which a hook cannot see."""
_ALLOWS_TOOLS = frozenset(("--allow-all", "--allow-all-tools", "--yolo"))
_DENIES_URLS = r'"deniedUrls"\s*:\s*\[\s*"'
_YES = ("true", "1", "yes", "on", "y")
_ALLOWABLE = ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch")
"""Copilot may ask about its other tools for what the gate cannot see."""
_SHELL_FIELDS = frozenset(("command", "description", "shellId", "mode", "detach", "initial_wait"))
"""Any other may ask to leave Copilot's own sandbox."""


def _read_payload(payload: Payload) -> HookEvent:
    event, copilot = read_usual_payload(payload), _running_copilot()
    input = copilot_tools.plain_input(event.tool, event.input)
    event = replace(event, tool=_name_in_rules(event.tool, event.cwd), input=input)
    if not copilot:
        return replace(event, may_allow=False)
    return replace(event, may_allow=_may_allow(copilot, event), asks_before_edits=_asks_before_edits(copilot))


def _running_copilot() -> Process | None:
    """The Copilot that started the hook, if its command line holds all the rules that a hook's allow overrides."""
    copilot = running("copilot")
    return copilot if copilot and not copilot.options & _SERVES_PROGRAMS else None


def _may_allow(copilot: Process, event: HookEvent) -> bool:
    """An allow overrides `--deny-tool` and the denied URLs. Plan mode and managed rules hold in spite of it."""
    kinds = {kind for kind, _ in _rules(copilot, "--deny-tool")}
    if "--deny-url" in copilot.options or any(_matching(_DENIES_URLS, _settings_files(_project() or event.cwd))):
        kinds.add("url")
    if event.tool != "Bash":
        is_allowable = event.tool in _ALLOWABLE or event.tool.startswith("mcp__")
        return is_allowable and not kinds - {"shell"}
    line = setting(event.input, "command")
    if type(line) is not str or event.input.keys() - _SHELL_FIELDS:
        return False
    return not (_may_deny(copilot, line) or ("url" in kinds and re.search("://|curl|wget", _unquoted(line))))


def _asks_before_edits(copilot: Process) -> bool:
    if copilot.options & _ALLOWS_TOOLS or os.environ.get("COPILOT_ALLOW_ALL", "").strip().lower() in _YES:
        return False
    return ("shell", "") not in _rules(copilot, "--allow-tool")


def _rules(copilot: Process, option: str) -> list[tuple[str, str]]:
    """The kind and argument of each rule, as in `shell(git push)`. One word may hold several, with commas between."""
    found = re.findall(r"([^\s,()]+)\s*(?:\(([^)]*))?", ",".join(copilot.values_of(option)))
    return [(kind.lower(), argument) for kind, argument in found]


def _may_deny(copilot: Process, line: str) -> bool:
    """Whether the line has each word of a rule that denies commands. A word with a wildcard fits any."""
    words = {word for text in (line, _unquoted(line)) for word in re.findall(r"\w+", text.lower())}
    denied = (argument for kind, argument in _rules(copilot, "--deny-tool") if kind in ("shell", "bash"))
    return any(words >= {word for word in re.findall(r"[\w*]+", rule.lower()) if "*" not in word} for rule in denied)


def _unquoted(line: str) -> str:
    return re.sub(r"""\\\n|[\\'"]""", "", line)


def _own_decision(workspace: str, texts: Sequence[str]) -> Decision | None:
    copilot = _running_copilot()
    return "deny" if copilot and _may_deny(copilot, texts[0]) else None


def _sandbox_obstacles(wrapper: str, workspace: str, event: HookEvent | None) -> Iterator[UsageError]:
    copilot = _running_copilot() if event else None
    if not (copilot if event else os.path.isdir("/proc/self")):
        yield UsageError("gatepost cannot see its `--deny-tool` rules here, and the wrapper would override them")
    own = readable_settings(_settings_files(workspace)[:-2], _WITH_COMMENTS)  # Claude Code's have that key too.
    is_on = any(setting(data, "sandbox", "enabled") for data in own)
    if is_on or (copilot and "--sandbox" in copilot.options):
        yield UsageError("its own sandbox is on", help="to use gatepost's in its place, run `/sandbox disable` in it")


def _settings_files(project: str) -> list[str]:
    own = (f"{_SETTINGS.user_folder()}/{name}.json" for name in ("settings", "config"))
    folders = (f"{project}/.github/copilot", f"{project}/.claude")
    return [*own, *(f"{folder}/{name}.json" for folder in folders for name in ("settings", "settings.local"))]


def _matching(pattern: str, paths: Sequence[str]) -> Iterator[str]:
    """The files with a setting, found by their text, since Copilot may read one that is not strict JSON."""
    for path in paths:
        with suppress(GatepostError, OSError):
            if re.search(pattern, without_comments(EditedFile(path).text)):
                yield path


def _is_second_hook(payload: Payload) -> bool:
    """Whether this is a project's hook, and the user's judges the call too."""
    own = _SETTINGS.path(_project() or ".")
    folders = (os.getenv("COPILOT_HOOK_DIR", "/"), os.path.dirname(own), os.path.dirname(_SETTINGS.path(None)))
    started, projects, users = map(os.path.realpath, folders)
    return started == projects != users and has_hook_like(HOST, [own])


def has_hook_like(host: Host, paths: Sequence[str]) -> bool:
    """Whether the running Copilot has loaded another hook, which judges as `host`'s in these files would.

    Hooks run in turn, so a second one would judge and audit the call again, with the line that the first has rewritten.
    """
    from gatepost.hosts.hooks.installation import find, obstacles

    def options(hook: InstalledHook) -> list[str]:
        return [word for word in hook.options.split() if word != "--sandbox"]

    copilot, project = running("copilot"), _project() or "."
    for path in {_SETTINGS.path(None), _SETTINGS.path(project)}.difference(paths):
        with suppress(GatepostError, OSError):
            if not copilot or "--config-dir" in copilot.options or os.stat(path).st_mtime > copilot.started:
                continue
            theirs = [options(hook) for each in paths for hook in find(host, SettingsFile(each, host.settings))]
            settings = SettingsFile(path, _SETTINGS)
            working = (hook for hook in find(HOST, settings) if not any(obstacles(HOST, settings, hook, project)))
            if theirs and any(theirs == [options(hook)] * len(theirs) for hook in working):
                return True
    return False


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
    answer: dict[str, Any] = {"permissionDecision": decision, "permissionDecisionReason": reason} if decision else {}
    return answer | ({"modifiedArgs": input} if input else {}) or None


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    for path in _matching(r'"disableAllHooks"\s*:\s*true', (hook.path, *_settings_files(workspace))):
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
    common_names=copilot_tools.OWN_NAMES,
    shells=lambda: ("bash",),
    event="PreToolUse",
    read_payload=_read_payload,
    has_other_hook=_is_second_hook,
    answer=_answer,
    can_ask=lambda: True,
    project=_project,
    settings=_SETTINGS,
    obstacles=_obstacles,
    sandbox=SandboxSupport(tool="Bash", obstacles=_sandbox_obstacles, needs_allow=True, own_decision=_own_decision),
    history=HistorySources(
        prompt="UserPromptSubmit",
        output="PostToolUse",
        read_output=lambda payload: setting(payload, "tool_result", "text_result_for_llm"),
        prompting_tools=("manage_schedule",),
    ),
)
