"""Codex."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

from gatepost.actions import Action, Delete, FileAction, Unknown, Write
from gatepost.errors import UsageError
from gatepost.hosts.hooks.describing_tools import (
    JS_SPACE,
    fileless_tools,
    host_tool,
)
from gatepost.hosts.hooks.host import (
    Host,
    InstalledHook,
    Payload,
    SettingsLayout,
    read_usual_payload,
    setting,
)
from gatepost.paths.workspace import find_workspace
from gatepost.tools.spec import Input, InvalidInput, Touch
from gatepost.verdicts import Decision

_SETTINGS = SettingsLayout(folder=".codex", variable="CODEX_HOME", file="hooks.json", project_file="hooks.json")
_RUST_SPACE = JS_SPACE.replace("\ufeff", "\x85")
_HEADERS: dict[str, type[FileAction]] = {
    "*** Add File": Write,
    "*** Update File": Write,
    "*** Delete File": Delete,
    "*** Move to": Write,
}
_MARKERS = ("*** Begin Patch", "*** End Patch", "*** End of File")


def _patch(input: Input, cwd: str) -> Iterator[Touch | Action]:
    """Codex's patch format. Codex trims its headers, so a context line that looks like one counts as one."""
    updated: list[Touch] = []
    found = False
    for line in input["command"].split("\n"):
        header, _, rest = line.strip(_RUST_SPACE).partition(":")
        if header == "*** Environment ID":
            yield Unknown("the patch is for another environment", text=line)
        elif line.startswith("*** ") and header not in (*_HEADERS, *_MARKERS):
            yield Unknown("the patch has a header that is not known", text=line)
        if header not in _HEADERS:
            continue
        found = True
        paths = dict.fromkeys((rest.removeprefix(" "), rest.lstrip(_RUST_SPACE)))
        touches = [Touch(_HEADERS[header], path) for path in paths]
        if header == "*** Move to":
            yield from (Touch(Delete, source.path) for source in updated)
        updated = touches if header == "*** Update File" else []
        yield from touches
    if not found:
        raise InvalidInput("`command` is no patch that names a file")


def _answer(decision: Decision | None, reason: str) -> Payload | None:
    """Codex takes an allow or an ask for a failure of the hook, and goes on. So an ask must be a deny."""
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return None if decision in (None, "allow") else {"hookSpecificOutput": denial}


def _shell() -> str:
    """Codex uses the account's login shell, and not `$SHELL`."""
    import pwd

    try:
        return os.path.basename(pwd.getpwuid(os.getuid()).pw_shell)
    except KeyError:  # as in many containers
        return "bash"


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
    keys = (f"{way}/{name}:pre_tool_use:{hook.group}:{hook.position}" for way in (folder, os.path.realpath(folder)))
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
    identity = {"event_name": "pre_tool_use", "hooks": [handler]}
    identity |= {} if hook.matcher is None else {"matcher": hook.matcher}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


HOST = Host(
    name="codex",
    title="Codex",
    program="codex",
    tools=(
        host_tool("Bash", "execute", "command", command="command"),
        host_tool("apply_patch", "write", "command", implies=_patch),
        host_tool("view_image", "readonly", "path", reads="path"),
        *fileless_tools("readonly", "update_plan request_user_input list_agent_models tool_search"),
        *fileless_tools(None, "spawn_agent"),
    ),
    shell=_shell,
    event="PreToolUse",
    read_payload=read_usual_payload,
    answer=_answer,
    can_ask=lambda: False,
    project=lambda: find_workspace(os.getcwd()),
    settings=_SETTINGS,
    obstacles=_obstacles,
    uninstall_warning="Codex trusts hooks by their position\n  help: check your other hooks with `/hooks` in `codex`",
)
