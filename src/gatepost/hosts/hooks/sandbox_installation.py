"""Having a host run its commands through the wrapper, and undoing that."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress

from gatepost.edited_file import EditedFile
from gatepost.errors import UsageError
from gatepost.hosts.hooks import json_text
from gatepost.hosts.hooks.host import Host, setting
from gatepost.hosts.hooks.settings import SettingsFile
from gatepost.hosts.hooks.wrapping import rules_file_of, wrapper_of
from gatepost.sandbox import open_sandbox

_WRITTEN_BY = "# Written by `gatepost install`, which replaces any change.\n"


def require_possible(host: Host, settings: SettingsFile) -> None:
    """Raises if no sandbox works here or in this host, or if the host has been given another wrapper."""
    if host.sandbox.ruled_out:
        raise UsageError(host.sandbox.ruled_out)
    open_sandbox(True)
    if variable := host.sandbox.variable:
        variables = settings.data.get("env", {})
        if not isinstance(variables, dict):
            raise settings.refusal("`env` is not an object")
        if (variables.get(variable) or os.environ.get(variable) or wrapper_of(host)) != wrapper_of(host):
            raise UsageError(f"`{variable}` names another program already", help="remove that, and install again")
        if " -" in wrapper_of(host):
            problem = f"{host.title} would take the ` -` in `{wrapper_of(host)}` for the start of an option"
            raise UsageError(problem, help="set `GATEPOST_HOME` to another folder")


def install(host: Host, settings: SettingsFile, launcher: Sequence[str]) -> None:
    """Write the wrapper and the host's rules for it, and name it in `settings.text`."""
    sandbox, wrapper = host.sandbox, wrapper_of(host)
    start = shlex.join([*launcher, "wrapper", host.name])
    _write(wrapper, f'#!/bin/sh\n{_WRITTEN_BY}{sandbox.script_start}exec {start} -- "$@"\n')
    os.chmod(wrapper, 0o700)
    if sandbox.rules_file:
        _write(rules_file_of(host), _WRITTEN_BY + sandbox.rules(wrapper))
    if not sandbox.variable or setting(settings.data, "env", sandbox.variable) == wrapper:
        return
    if "env" not in settings.data:
        settings.text = json_text.append(settings.text, (), "env", {sandbox.variable: wrapper})
    elif sandbox.variable in settings.data["env"]:
        settings.text = json_text.replace(settings.text, ("env", sandbox.variable), wrapper)
    else:
        settings.text = json_text.append(settings.text, ("env",), sandbox.variable, wrapper)


def uninstall(host: Host, settings: SettingsFile) -> None:
    """The wrapper itself stays, as a host that is still running could start no command without it."""
    variable = host.sandbox.variable
    if variable and setting(settings.data, "env", variable) == wrapper_of(host):
        settings.text = json_text.remove(settings.text, ("env", variable)[: min(len(settings.data["env"]), 2)])
    if host.sandbox.rules_file and settings.path == host.settings.path(None):
        with suppress(FileNotFoundError):
            os.unlink(rules_file_of(host))


def _write(path: str, text: str) -> None:
    file = EditedFile(path)
    file.text = text
    file.save()
