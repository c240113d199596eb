"""`gatepost install`: put the hook into a coding agent's settings."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from gatepost.cli.common import add_host_argument, policy_for, shown_path, workspace_of
from gatepost.cli.messages import note
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks import installation
from gatepost.hosts.hooks.settings import SettingsFile
from gatepost.paths import places


def configure(parser: ArgumentParser) -> None:
    add_settings_options(parser)
    parser.add_argument("--inbox", action="store_true", help="leave asks in the inbox, for up to ten minutes each")


def add_settings_options(parser: ArgumentParser) -> None:
    add_host_argument(parser)
    parser.add_argument("--project", action="store_true", help="this project's settings, instead of the user's")


def settings_of(arguments: Namespace) -> SettingsFile:
    layout = find_host(arguments.host).settings
    return SettingsFile(layout.path(workspace_of(None) if arguments.project else None), layout)


def main(arguments: Namespace) -> int:
    host, settings, workspace = find_host(arguments.host), settings_of(arguments), workspace_of(None)
    installation.install(host, settings, inbox=arguments.inbox)
    installation.require_launchable()
    started = installation.write_starter_policy()
    changed = settings.save()
    print(f"{'Added the hook to' if changed else 'The hook is already in'} {shown_path(settings.path)}")
    print(f"{'Wrote a starter policy to' if started else 'Your policy is'} {shown_path(places.user_policy())}")
    if changed:
        print(f"It takes effect when {host.title} next starts.", flush=True)
    for error in policy_for(None, workspace).status().errors:
        note(f"warning: every call is denied until this is mended: {error}")
    for obstacle in installation.obstacles(host, settings, installation.find(host, settings)[0], workspace):
        note(f"warning: {obstacle}")
    return 0
