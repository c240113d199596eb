"""`gatepost uninstall`: take the hook out of a coding agent's settings."""

from __future__ import annotations

from argparse import Namespace

from gatepost.cli.common import shown_path
from gatepost.cli.install import add_settings_options as configure
from gatepost.cli.install import settings_of
from gatepost.cli.messages import note
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks import installation

__all__ = ["configure", "main"]


def main(arguments: Namespace) -> int:
    host, settings = find_host(arguments.host), settings_of(arguments)
    installation.uninstall(host, settings)
    others = settings.data.get("hooks")
    if not settings.save():
        print(f"There is no hook of gatepost's in {shown_path(settings.path)}")
        return 0
    print(f"Removed the hook from {shown_path(settings.path)}\nYour policy and audit log are kept.", flush=True)
    if host.uninstall_warning and others and others.get(host.event):
        note(f"warning: {host.uninstall_warning}")
    return 0
