"""Putting the hook into a host's settings, finding it there, and taking it out."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gatepost.errors import UsageError
from gatepost.hosts.hooks import json_text, plugins
from gatepost.hosts.hooks.host import Host, InstalledHook, setting
from gatepost.hosts.hooks.settings import SettingsFile
from gatepost.paths.workspace import within
from gatepost.text import brief

# The hosts carry on after any other status, such as the shell's 127 once Python has been removed.
OR_BLOCK = " || exit 2"
# An event that only adds to the history must not block: what the hook misses there vouches for nothing.
_OR_WARN = " || exit 1"
_INBOX_MINUTES = 10
"""How long the host is told to wait for a hook that waits for a person."""
_CLIENT = f"{os.path.abspath(__file__).rsplit(os.sep, 3)[0]}/client.py"
_WORD = r"""(?:[^\s'"\\;&|<>#=]|\\.|'[^']*'|"[^"]*")++"""
_AFTER_CLIENT = r"""(?<=/gatepost/client\.py)|(?<=/gatepost/client\.py['"])"""
_COMMAND = re.compile(
    rf"(?P<program>{_WORD})(?P<module>(?: -[A-Za-z]+)* (?:-m gatepost|(?P<script>{_WORD})(?={_AFTER_CLIENT})))?"
    r" hook (?P<host>[a-z-]+)"
    rf"(?P<options>(?: (?:{_WORD}|=)++)*)(?:{re.escape(OR_BLOCK)}|{re.escape(_OR_WARN)})?"
)


def launcher() -> list[str]:
    """Starts this very gatepost, whatever the workspace holds and whatever `PATH` and `PYTHONPATH` say."""
    in_user_site = site.ENABLE_USER_SITE and within(os.path.abspath(__file__), site.getusersitepackages())
    return [sys.executable, "-EPS" if in_user_site else "-IS", _CLIENT]


def find(host: Host, settings: SettingsFile, event: str | None = None) -> list[InstalledHook]:
    """The hooks of gatepost's that these settings hold for an event, by default the one before a tool call."""
    event = event or host.event
    hooks = settings.data.get("hooks", {})
    if not isinstance(hooks, dict):
        raise settings.refusal("`hooks` is not an object")
    if not isinstance(groups := hooks.get(event, []), list):
        raise settings.refusal(f"`hooks.{event}` is not a list")
    found = []
    for number, group in enumerate(groups):
        handlers = [group] if host.settings.is_flat else setting(group, "hooks")
        for position, handler in enumerate(handlers if isinstance(handlers, list) else ()):
            command = handler.get("command") if isinstance(handler, dict) else None
            parts = _COMMAND.fullmatch(command.strip()) if isinstance(command, str) else None
            if parts and parts["host"] == host.name:
                program = _unquoted(parts["program"])
                if parts["module"] or os.path.basename(program) == "gatepost":
                    matcher, options = group.get("matcher"), parts["options"]
                    found.append(
                        InstalledHook(settings.path, number, position, matcher, handler, program, options, event)
                    )
    return found


def _unquoted(word: str) -> str:
    return re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", r"\1\2\3", word)


def _script_of(hook: InstalledHook) -> str | None:
    parts = _COMMAND.fullmatch(hook.handler["command"].strip())
    return _unquoted(parts["script"]) if parts and parts["script"] else None


def install(
    host: Host,
    settings: SettingsFile,
    *,
    inbox: bool = False,
    context: Sequence[str] = (),
    history: Collection[str] = (),
    sandbox: bool = False,
) -> None:
    """Leave `settings.text` with one hook of ours, for every tool. Options that a person gave it stay.

    `context` holds values for `--context`, which replace any that the hook has. The events in `history` get a hook
    too, and any other that has one keeps it.
    """
    layout = host.settings
    found = find(host, settings)
    options = found[0].options if found else ""
    if sandbox != bool(found and found[0].confines):
        options = f" --sandbox{options}" if sandbox else options.replace(" --sandbox", "", 1)
    if context:
        options = re.sub(rf" --context[ =](?:{_WORD}|=)++", "", options)
        options += "".join(f" --context {shlex.quote(text)}" for text in context)
    least = layout.minute * (_INBOX_MINUTES if inbox else 1)
    if inbox and "--inbox" not in options.split():
        options += " --inbox"
    if inbox and "--deadline" not in options:
        options += f" --deadline {_INBOX_MINUTES * 60 - 20}"
    command = shlex.join([*launcher(), "hook", host.name]) + options
    if layout.is_flat and "version" not in settings.data:
        settings.text = json_text.append(settings.text, (), "version", 1)
    _put(host, settings, host.event, command + OR_BLOCK, least, layout.extras)
    for event in _history_events(host):
        if event in history or find(host, settings, event):
            _put(host, settings, event, command + _OR_WARN, layout.minute, {})


def _history_events(host: Host) -> tuple[str, ...]:
    return (host.history.prompt, host.history.output) if host.history else ()


def _put(host: Host, settings: SettingsFile, event: str, command: str, least: int, extras: Mapping[str, Any]) -> None:
    """Leave one hook of ours for `event`, with a timeout of at least `least`."""
    found = find(host, settings, event)
    handler = {"type": "command", "command": command, "timeout": least, **extras}
    if found:
        timeout = found[0].handler.get("timeout")
        handler["timeout"] = max(least, timeout if type(timeout) is int else 0)
        handler |= {"async": False} if found[0].handler.get("async") else {}
    if len(found) == 1 and found[0].sees_all:  # in place, as Codex knows its trusted hooks by their positions
        path = _path_of(host, found[0])
        for key, value in handler.items():
            if key not in found[0].handler:
                settings.text = json_text.append(settings.text, path, key, value)
            elif found[0].handler[key] != value:
                settings.text = json_text.replace(settings.text, (*path, key), value)
    else:
        _remove(host, settings, event)
        matcher = {} if host.history and event == host.history.prompt else {"matcher": "*"}
        group, data = handler if host.settings.is_flat else {**matcher, "hooks": [handler]}, settings.data
        if "hooks" not in data:
            settings.text = json_text.append(settings.text, (), "hooks", {event: [group]})
        elif event not in data["hooks"]:
            settings.text = json_text.append(settings.text, ("hooks",), event, [group])
        else:
            settings.text = json_text.append(settings.text, ("hooks", event), None, group)
    if [hook.handler["command"] for hook in find(host, settings, event)] != [command]:
        raise settings.refusal("the hook could not be added to it", "add the hook yourself")


def uninstall(host: Host, settings: SettingsFile) -> None:
    """Take our hooks out of `settings.text`, with whatever holds nothing else."""
    for event in (*_history_events(host), host.event):
        _remove(host, settings, event)


def remove_if_empty(host: Host, settings: SettingsFile, project: str | None) -> None:
    """Delete a file that now says nothing, not even in a comment, and the folders that held nothing else."""
    empty = {"version": 1, "hooks": {}} if host.settings.is_flat else {}
    if settings.data != empty or "/" in settings.text or os.path.islink(settings.path):
        return
    os.unlink(settings.path)
    # The user's own folder stays, since a host may refuse to start without one that a variable names.
    folder, top = os.path.dirname(settings.path), project or host.settings.user_folder()
    with suppress(OSError):
        while folder != top and within(folder, top):
            os.rmdir(folder)
            folder = os.path.dirname(folder)


def _remove(host: Host, settings: SettingsFile, event: str) -> None:
    while found := find(host, settings, event):
        hook, hooks = found[-1], settings.data["hooks"]
        path, holders = _path_of(host, hook), [(hooks[event], 2)]
        if not host.settings.is_flat:  # A flat file is not valid without `hooks`.
            holders = [(hooks[event][hook.group]["hooks"], 3), *holders, (hooks, 1)]
        for holder, depth in holders:
            if len(holder) > 1:
                break
            path = path[:depth]
        settings.text = json_text.remove(settings.text, path)


def _path_of(host: Host, hook: InstalledHook) -> tuple[str | int, ...]:
    return ("hooks", hook.event, hook.group, *(() if host.settings.is_flat else ("hooks", hook.position)))


def obstacles(
    host: Host, settings: SettingsFile, hook: InstalledHook, workspace: str, history: Collection[str] = ()
) -> Iterator[UsageError]:
    """What keeps `hook` from guarding every call, each with its fix. The policy needs the events in `history` too."""
    layout = host.settings
    again = f"run `gatepost install {host.name}{'' if settings.path == layout.path(None) else ' --project'}`"
    if not shutil.which(os.path.expanduser(os.path.expandvars(hook.program))):
        yield UsageError(f"its program `{hook.program}` is gone", help=again)
    elif (script := _script_of(hook)) and not os.path.isfile(os.path.expanduser(os.path.expandvars(script))):
        yield UsageError(f"its script `{script}` is gone", help=again)
    if not hook.sees_all:
        yield UsageError(f"it sees only the tools that fit `{hook.matcher}`", help=again)
    fails_open = hook.handler.get("async") or ("failClosed" in layout.extras and not hook.handler.get("failClosed"))
    if not hook.handler["command"].rstrip().endswith(OR_BLOCK) or fails_open:
        yield UsageError("a call would go through if the hook failed", help=again)
    if settings.has_bom and not layout.reads_bom:
        problem = f"{host.title} cannot read a file that starts with a byte order mark"
        yield UsageError(problem, help="save it as UTF-8 without one")
    try:
        if not plugins.is_intact(layout, settings.path):
            yield UsageError("the plugin that runs it is gone, changed or out of date", help=again)
        others = {event: find(host, settings, event) for event in history}
        for event in (event for event, found in others.items() if not found):
            yield UsageError(f"the policy's rules or limits need a hook for `{event}` too", help=again)
        hooks = (hook, *(other for found in others.values() for other in found))
        every = (e for own in hooks for e in host.obstacles(own, workspace, lambda p: SettingsFile(p, layout).data))
        yield from {str(error): error for error in every}.values()
    except UsageError as error:
        yield error


def require_launchable() -> None:
    """A hook that cannot start would block every call."""
    tried = subprocess.run([*launcher(), "hook", "--help"], cwd="/", capture_output=True, text=True, check=False)
    if tried.returncode != 0:
        why = brief((tried.stderr.strip().splitlines() or ["it gave no reason"])[-1], 300)
        raise UsageError(
            f"`{shlex.join(launcher())}` does not start: {why}",
            help="install gatepost with pipx or in a virtual environment, so that it needs no `PYTHONPATH`",
        )
