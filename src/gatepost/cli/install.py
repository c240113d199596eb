"""`gatepost install` and `gatepost uninstall`: add the hook to a coding agent's settings, or remove it."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace

from gatepost.cli.common import add_options, context_of, policy_for, workspace_of
from gatepost.cli.messages import fail, message_of, note
from gatepost.cli.output import home_path
from gatepost.errors import GatepostError, UsageError
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.hosts.hooks import installation, plugins, sandbox_installation
from gatepost.hosts.hooks.history_events import needed_events
from gatepost.hosts.hooks.host import Host
from gatepost.hosts.hooks.settings import SettingsFile
from gatepost.hosts.hooks.wrapping import why_not_confined
from gatepost.paths import places
from gatepost.workbench import starter


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "host", nargs="?", choices=HOSTS, metavar="HOST", help=f"{', '.join(HOSTS)}; default: each one on this machine"
    )
    parser.add_argument("--project", action="store_true", help="this project's settings, instead of the user's")
    if parser.get_default("subcommand") == "install":
        parser.add_argument("--inbox", action="store_true", help="leave asks in the inbox, for up to ten minutes each")
        parser.add_argument("--no-sandbox", action="store_true", help="do not run its commands in the sandbox")
        add_options(parser, "--context")


def main(arguments: Namespace) -> int:
    installs = arguments.subcommand == "install"
    if installs:
        context_of(arguments.context)  # A mistake in it would make the hook block every call.
    hosts = [find_host(arguments.host)] if arguments.host else [h for h in map(find_host, HOSTS) if h.is_on_machine()]
    if not hosts:
        raise UsageError("no coding agent was found on this machine", help=f"name one of {', '.join(HOSTS)}")
    status = 0
    for host in hosts:
        if len(hosts) > 1:
            print(f"{'' if host is hosts[0] else chr(10)}{host.title}", flush=True)
        try:
            project = workspace_of(None) if arguments.project else None
            settings = SettingsFile(host.settings.path(project), host.settings)
            if installs:
                _install(host, settings, workspace_of(None), arguments)
            else:
                _uninstall(host, settings, project)
        except (GatepostError, OSError) as error:  # A fault in one host's files does not stop the others' set-up.
            status = fail(message_of(error))
    return status


def _install(host: Host, settings: SettingsFile, workspace: str, arguments: Namespace) -> None:
    history = needed_events(host, policy_for(None, workspace).current())
    no_sandbox = None if arguments.no_sandbox else _why_no_sandbox(host, settings)
    sandbox = not (arguments.no_sandbox or no_sandbox)
    context = arguments.context or ()
    installation.install(host, settings, inbox=arguments.inbox, context=context, history=history, sandbox=sandbox)
    installation.require_launchable()
    started = starter.create_user_policy()
    if sandbox:
        sandbox_installation.install(host, settings, installation.launcher())
    else:
        sandbox_installation.uninstall(host, settings)
    changed = settings.save()
    changed |= plugins.install(host.settings, settings.path)
    print(f"{'Added the hook to' if changed else 'The hook is already in'} {home_path(settings.path)}")
    print(f"{'Wrote a starter policy to' if started else 'Your policy is'} {home_path(places.user_policy())}")
    hindrance = next(why_not_confined(host, workspace, None), None) if sandbox else no_sandbox
    where = "in" if sandbox and not hindrance else "outside"
    print(f"{host.title}'s commands run {where} gatepost's sandbox.", flush=True)
    if changed:
        print(f"It takes effect when {host.title} next starts.", flush=True)
    if hindrance:
        note(f"warning: the sandbox is not used: {hindrance}")
    elif sandbox and host.sandbox.denies_files(settings.data):
        command = shlex.join(["gatepost", "import", settings.path, "--into", places.user_policy()])
        note(f"warning: a script can still use the files that {host.title}'s own rules deny", f"run `{command}`")
    status = policy_for(None, workspace).status()
    for error in status.errors:
        note(f"warning: every call is denied until this is mended: {error}")
    if sandbox and not status.errors and starter.lacking([layer.document for layer in status.layers]):
        note("your policy lacks parts of the starter, so expect more prompts", "`gatepost doctor` says what to add")
    for obstacle in installation.obstacles(host, settings, installation.find(host, settings)[0], workspace, history):
        note(f"warning: {obstacle}")


def _why_no_sandbox(host: Host, settings: SettingsFile) -> GatepostError | None:
    try:
        sandbox_installation.require_possible(host, settings)
    except GatepostError as error:
        return error
    return None


def _uninstall(host: Host, settings: SettingsFile, project: str | None) -> None:
    sandbox_installation.uninstall(host, settings)
    installation.uninstall(host, settings)
    plugins.uninstall(host.settings, settings.path)
    others = settings.data.get("hooks")
    if not settings.save():
        print(f"There is no hook of gatepost's in {home_path(settings.path)}")
        return
    installation.remove_if_empty(host, settings, project)
    print(f"Removed the hook from {home_path(settings.path)}\nYour policy and audit log are kept.", flush=True)
    if host.uninstall_warning and others and others.get(host.event):
        note(f"warning: {host.uninstall_warning}")
