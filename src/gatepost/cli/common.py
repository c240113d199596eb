"""The options that choose a policy, and the gate that they give."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING, Any

from gatepost.cli.messages import note
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.paths.workspace import canonical, find_workspace, within
from gatepost.policies.layers import FilePolicy, permission_file_policy, single_file_policy
from gatepost.text import visible

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from gatepost.inbox import Inbox


def add_workspace_option(parser: ArgumentParser) -> None:
    help = "the project's folder; default: the nearest one with .gatepost or .git"
    parser.add_argument("--workspace", metavar="DIR", help=help)


def add_policy_options(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="FILE", help="use this file instead of the user's and the project's")
    add_workspace_option(parser)
    parser.add_argument("--mode", help="plan, default, accept-edits or bypass-permissions")


def add_inbox_options(parser: ArgumentParser) -> None:
    parser.add_argument("--inbox", action="store_true", help="leave asks in the inbox, for `gatepost approvals`")
    parser.add_argument("--expires", metavar="TIME", help="with --inbox, how long a request waits, such as 10m")


def inbox_of(arguments: Namespace) -> Inbox | None:
    if not arguments.inbox:
        if arguments.expires is not None:
            raise UsageError("`--expires` goes with `--inbox`")
        return None
    from gatepost.inbox import Inbox

    return Inbox(
        expires=arguments.expires, on_request=lambda id: note(f"waiting for `gatepost approvals approve {id}`")
    )


def add_host_argument(parser: ArgumentParser) -> None:
    from gatepost.hosts.agents import HOSTS

    parser.add_argument("host", choices=HOSTS, metavar="HOST", help=", ".join(HOSTS))


def workspace_of(given: str | None) -> str:
    if given is not None and os.path.isfile(given):
        raise UsageError(f"the workspace `{given}` is a file", help="name a directory")
    return find_workspace(".") if given is None else canonical(given)


def policy_for(path: str | None, workspace: str) -> FilePolicy:
    return permission_file_policy(workspace) if path is None else single_file_policy(path)


def load_policy(path: str | None, workspace: str) -> FilePolicy:
    """The policy that a command works under. Raises if a file is broken, and says what was ignored."""
    policy = policy_for(path, workspace)
    status = policy.status()
    if status.errors:
        raise status.errors[0]
    if path is None and not os.path.isdir(workspace):
        note(f"warning: there is no folder `{workspace}`, so no project's policy applies\n  help: check `--workspace`")
    for ignored in status.ignored:
        note(f"warning: {ignored}")
    return policy


def open_gate(arguments: Namespace, **options: Any) -> Gate:
    workspace = workspace_of(arguments.workspace)
    policy = load_policy(arguments.policy, workspace)
    with warnings.catch_warnings(record=True, action="always") as caught:
        gate = Gate(workspace, policy, mode=arguments.mode, **options)
    for warning in caught or ():
        note(f"warning: {warning.message}")
    return gate


def starting_folder(gate: Gate) -> str:
    """Where a command's relative paths start: here, unless here is outside the workspace."""
    here = os.getcwd()
    return here if within(here, gate.workspace) else gate.workspace


def shown_path(path: str) -> str:
    """`path` for a person to read."""
    home = os.path.expanduser("~").rstrip("/")
    return visible(f"~{path[len(home) :]}" if home and within(path, home) else path)
