"""Whether a host will really run the hook that its settings hold."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from typing import Any

from gatepost.errors import UsageError
from gatepost.hosts.agents.installation import OR_BLOCK, Installed
from gatepost.hosts.agents.settings import LAYOUTS, SettingsFile


def obstacles(host: str, settings: SettingsFile, hook: Installed, workspace: str) -> Iterator[UsageError]:
    """What keeps `hook` from guarding every call, each with its fix."""
    layout = LAYOUTS[host]
    again = f"run `gatepost install {host}{'' if settings.path == layout.path(None) else ' --project'}`"
    if not shutil.which(os.path.expanduser(os.path.expandvars(hook.program))):
        yield UsageError(f"its program `{hook.program}` is gone", help=again)
    if not hook.sees_all:
        yield UsageError(f"it sees only the tools that fit `{hook.matcher}`", help=again)
    if not hook.handler["command"].rstrip().endswith(OR_BLOCK) or hook.handler.get("async"):
        yield UsageError("a call would go through if the hook failed", help=again)
    if settings.has_bom and not layout.reads_bom:
        problem = f"{layout.title} cannot read a file that starts with a byte order mark"
        yield UsageError(problem, help="save it as UTF-8 without one")
    try:
        yield from {"claude-code": _claude_code, "codex": _codex, "gemini": _gemini}[host](settings, hook, workspace)
    except UsageError as error:
        yield error


def _claude_code(settings: SettingsFile, hook: Installed, workspace: str) -> Iterator[UsageError]:
    layout = LAYOUTS["claude-code"]
    strongest_first = (layout.path(workspace), f"{workspace}/.claude/settings.json", layout.path(None))
    for path in strongest_first:
        disabled = SettingsFile(path, layout).data.get("disableAllHooks")
        if disabled is True:
            yield UsageError("`disableAllHooks` turns every hook off", place=path, help="remove that setting")
        if disabled is not None:
            break


def _gemini(settings: SettingsFile, hook: Installed, workspace: str) -> Iterator[UsageError]:
    layout = LAYOUTS["gemini"]
    for path in dict.fromkeys((layout.path(workspace), layout.path(None))):
        data = SettingsFile(path, layout).data
        if _at(data, "hooksConfig", "enabled") is False:
            yield UsageError("`hooksConfig.enabled` turns every hook off", place=path, help="remove that setting")
        disabled = _at(data, "hooksConfig", "disabled")
        if isinstance(disabled, list) and (hook.handler.get("name") or hook.handler["command"]) in disabled:
            yield UsageError("`hooksConfig.disabled` lists the hook", place=path, help="take it off that list")


def _codex(settings: SettingsFile, hook: Installed, workspace: str) -> Iterator[UsageError]:
    path = f"{LAYOUTS['codex'].user_folder()}/config.toml"
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = tomllib.loads(file.read())
    except FileNotFoundError:
        config = {}
    except (OSError, ValueError) as error:
        raise UsageError(f"it cannot be read: {error}", place=path, help="mend it") from error
    if False in (_at(config, "features", "hooks"), _at(config, "features", "codex_hooks")):
        yield UsageError("`[features]` turns every hook off", place=path, help="remove that setting")
    folder, name = os.path.split(settings.path)
    keys = (f"{way}/{name}:pre_tool_use:{hook.group}:{hook.position}" for way in (folder, os.path.realpath(folder)))
    states = [_at(config, "hooks", "state", key) for key in keys]
    if any(_at(state, "enabled") is False for state in states):
        yield UsageError("it is switched off in Codex", help="start `codex`, type `/hooks`, and switch it on")
    elif all(_at(state, "trusted_hash") != codex_fingerprint(hook) for state in states):
        fix = "start `codex`, type `/hooks`, and trust the gatepost hook"
        yield UsageError("Codex skips the hook, in silence, until you trust it", help=fix)


def codex_fingerprint(hook: Installed) -> str:
    """What Codex records when a person trusts a hook."""
    handler = {"async": False, "timeout": 600} | hook.handler
    identity = {"event_name": "pre_tool_use", "hooks": [handler]}
    identity |= {} if hook.matcher is None else {"matcher": hook.matcher}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
