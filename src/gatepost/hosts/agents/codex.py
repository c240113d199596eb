"""Codex."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from gatepost.errors import UsageError
from gatepost.hosts.hooks.describing_tools import (
    fileless_tools,
    host_tool,
)
from gatepost.hosts.hooks.host import (
    HistorySources,
    Host,
    InstalledHook,
    Payload,
    SettingsLayout,
    is_program,
    read_usual_payload,
    setting,
)
from gatepost.hosts.hooks.patches import patch_effects
from gatepost.paths.workspace import find_workspace
from gatepost.verdicts import Decision

_SETTINGS = SettingsLayout(folder=".codex", variable="CODEX_HOME", file="hooks.json", project_file="hooks.json")
_EVENT_KEYS = {"PreToolUse": "pre_tool_use", "PostToolUse": "post_tool_use", "UserPromptSubmit": "user_prompt_submit"}
_NAMESPACES = ("collaboration", "multi_agent_v1")
_AGENT_TOOLS = (
    # A message to another agent can attach an image from the disk.
    *(host_tool(name, None, reads="items.path") for name in ("spawn_agent", "send_input")),
    *fileless_tools(None, "send_message followup_task interrupt_agent close_agent resume_agent"),
    *fileless_tools("readonly", "list_agents wait_agent"),
)


def _answer(decision: Decision | None, reason: str) -> Payload | None:
    """Codex takes an allow or an ask for a failure of the hook, and goes on. So an ask must be a deny."""
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return None if decision in (None, "allow") else {"hookSpecificOutput": denial}


def _shells() -> tuple[str, ...]:
    """The model may name a shell in each call, and the hook is not told which. For any other name, Codex runs `sh`."""
    has_powershell = any(is_program(name) for name in ("pwsh", "powershell", "/usr/local/bin/pwsh"))
    return ("bash", "zsh", "sh", "pwsh") if has_powershell else ("bash", "zsh", "sh")


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    import tomllib

    path = f"{_SETTINGS.user_folder()}/config.toml"
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = tomllib.loads(file.read())
    except FileNotFoundError:
        config = {}
    except (OSError, ValueError) as error:
        raise UsageError(f"it cannot be read: {error}", place=path, help="mend it") from error
    if False in (setting(config, "features", "hooks"), setting(config, "features", "codex_hooks")):
        yield UsageError("`[features]` turns every hook off", place=path, help="remove that setting")
    folder, name = os.path.split(hook.path)
    keys = (
        f"{way}/{name}:{_EVENT_KEYS[hook.event]}:{hook.group}:{hook.position}"
        for way in (folder, os.path.realpath(folder))
    )
    states = [setting(config, "hooks", "state", key) for key in keys]
    if any(setting(state, "enabled") is False for state in states):
        yield UsageError("it is switched off in Codex", help="start `codex`, type `/hooks`, and switch it on")
    elif all(setting(state, "trusted_hash") != fingerprint(hook) for state in states):
        fix = "start `codex`, type `/hooks`, and trust the gatepost hook"
        yield UsageError("Codex skips the hook, in silence, until you trust it", help=fix)


def fingerprint(hook: InstalledHook) -> str:
    """What Codex records when a person trusts a hook."""
    import hashlib
    import json

    handler = {"async": False, "timeout": 600} | hook.handler
    identity = {"event_name": _EVENT_KEYS[hook.event], "hooks": [handler]}
    identity |= {} if hook.matcher is None else {"matcher": hook.matcher}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


HOST = Host(
    name="codex",
    title="Codex",
    program="codex",
    tools=(
        host_tool("Bash", "execute", "command", command="command"),
        host_tool("apply_patch", "write", "command", implies=lambda input, cwd: patch_effects(input, "command")),
        host_tool("view_image", "readonly", "path", reads="path"),
        *fileless_tools("readonly", "update_plan list_agent_models tool_search"),
        *fileless_tools("readonly", "request_user_input get_goal create_goal update_goal"),
        _AGENT_TOOLS[0],
        # Most of these reach a hook with their namespace glued to their name.
        *(
            replace(tool, name=space + tool.name, aliases=(tool.name,))
            for tool in _AGENT_TOOLS
            for space in _NAMESPACES
        ),
    ),
    shells=_shells,
    event="PreToolUse",
    read_payload=read_usual_payload,
    answer=_answer,
    can_ask=lambda: False,
    project=lambda: find_workspace(os.getcwd()),
    settings=_SETTINGS,
    obstacles=_obstacles,
    history=HistorySources(prompt="UserPromptSubmit", output="PostToolUse"),
    uninstall_warning="Codex trusts hooks by their position\n  help: check your other hooks with `/hooks` in `codex`",
)
