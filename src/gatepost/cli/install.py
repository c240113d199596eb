"""`gatepost install` and `gatepost uninstall`: add the hook to a coding agent's settings, or remove it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from gatepost.cli.common import add_host_argument, add_options, context_of, policy_for, workspace_of
from gatepost.cli.messages import note
from gatepost.cli.output import home_path
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks import installation
from gatepost.hosts.hooks.history_events import needed_events
from gatepost.hosts.hooks.host import Host
from gatepost.hosts.hooks.settings import SettingsFile
from gatepost.paths import places
from gatepost.workbench import starter


def configure(parser: ArgumentParser) -> None:
    add_host_argument(parser)
    parser.add_argument("--project", action="store_true", help="this project's settings, instead of the user's")
    if parser.get_default("subcommand") == "install":
        parser.add_argument("--inbox", action="store_true", help="leave asks in the inbox, for up to ten minutes each")
        add_options(parser, "--context")


def main(arguments: Namespace) -> int:
    host = find_host(arguments.host)
    settings = SettingsFile(host.settings.path(workspace_of(None) if arguments.project else None), host.settings)
    if arguments.subcommand == "install":
        context_of(arguments.context)  # A mistake in it would make the hook block every call.
        _install(host, settings, workspace_of(None), inbox=arguments.inbox, context=arguments.context or ())
    else:
        _uninstall(host, settings)
    return 0


def _install(host: Host, settings: SettingsFile, workspace: str, *, inbox: bool, context: Sequence[str]) -> None:
    history = needed_events(host, policy_for(None, workspace).current())
    installation.install(host, settings, inbox=inbox, context=context, history=history)
    installation.require_launchable()
    started = starter.create(places.user_policy(), starter.INSTALL_POLICY, folder_mode=0o700)
    changed = settings.save()
    print(f"{'Added the hook to' if changed else 'The hook is already in'} {home_path(settings.path)}")
    print(f"{'Wrote a starter policy to' if started else 'Your policy is'} {home_path(places.user_policy())}")
    if changed:
        print(f"It takes effect when {host.title} next starts.", flush=True)
    for error in policy_for(None, workspace).status().errors:
        note(f"warning: every call is denied until this is mended: {error}")
    for obstacle in installation.obstacles(host, settings, installation.find(host, settings)[0], workspace, history):
        note(f"warning: {obstacle}")


def _uninstall(host: Host, settings: SettingsFile) -> None:
    installation.uninstall(host, settings)
    others = settings.data.get("hooks")
    if not settings.save():
        print(f"There is no hook of gatepost's in {home_path(settings.path)}")
        return
    print(f"Removed the hook from {home_path(settings.path)}\nYour policy and audit log are kept.", flush=True)
    if host.uninstall_warning and others and others.get(host.event):
        note(f"warning: {host.uninstall_warning}")
