"""The options that several commands share, and the policy and gate that they choose. Hooks load this too."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gatepost.cli.messages import note
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.paths.places import default_audit_log
from gatepost.paths.workspace import canonical, find_workspace, within
from gatepost.policies.layers import FilePolicy, permission_file_policy, single_file_policy
from gatepost.policies.trust import grants_in
from gatepost.text import brief
from gatepost.tools.inputs import copy_context

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from gatepost.session.options import SessionOptions

_OPTIONS: dict[str, dict[str, Any]] = {
    "--policy": {"metavar": "FILE", "help": "use this file instead of the user's and the project's"},
    "--workspace": {"metavar": "DIR", "help": "the project's folder; default: the nearest one with .gatepost or .git"},
    "--mode": {"help": "plan, default, accept-edits or bypass-permissions"},
    "--context": {
        "action": "append",
        "metavar": "KEY=VALUE",
        "help": "what rules are told about the run, such as user=ada; repeat it, or give a JSON object",
    },
    "--sandboxed": {"action": "store_true", "help": "judge as if commands ran in a sandbox"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--inbox": {"action": "store_true", "help": "leave asks in the inbox, for `gatepost approvals`"},
    "--expires": {"metavar": "TIME", "help": "with --inbox, how long a request waits, such as 10m"},
    "--audit": {"metavar": "FILE", "help": "default: audit.jsonl in gatepost's own folder"},
}


def add_options(parser: ArgumentParser, *flags: str) -> None:
    for flag in flags:
        parser.add_argument(flag, **_OPTIONS[flag])


def add_policy_options(parser: ArgumentParser) -> None:
    add_options(parser, "--policy", "--workspace", "--mode", "--context")


def add_approvers_policy(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="FILE", help="read who may answer from this file, and not the user's")


def session_options(arguments: Namespace) -> SessionOptions:
    """What `--audit`, `--context`, `--inbox` and `--expires` ask of a session."""
    inbox = None
    if arguments.inbox:
        from gatepost.inbox import Inbox

        waiting = "waiting for `gatepost approvals approve {}`"
        inbox = Inbox(expires=arguments.expires, on_request=lambda id: note(waiting.format(id)))
    elif arguments.expires is not None:
        raise UsageError("`--expires` goes with `--inbox`")
    return {
        "audit": arguments.audit or default_audit_log(),
        "on_approval": inbox,
        "context": context_of(arguments.context),
    }


def context_of(options: Sequence[str] | None) -> dict[str, Any]:
    """The context that `--context` options give. No variable gives one, since an agent could set that."""
    context: dict[str, Any] = {}
    for text in options or ():
        key, equals, value = text.partition("=")
        if text.lstrip().startswith("{"):
            from gatepost.hosts.hooks.json_text import read_json

            try:
                context |= read_json(text)
            except ValueError as error:
                raise UsageError(str(error), place="--context") from error
        elif key.strip() and equals:
            context[key.strip()] = value
        else:
            raise UsageError(f"`{brief(text)}` is not KEY=VALUE", place="--context", help="write `--context user=ada`")
    return copy_context(context)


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
        note(f"warning: there is no folder `{workspace}`, so no project's policy applies", "check `--workspace`")
    for ignored in status.ignored:
        note(f"warning: {ignored}")
    projects = (layer for layer in status.layers if not layer.may_grant and grants_in(layer.document))
    if status.ignored and any(projects) and not policy.current().settings.sealed:
        note("`gatepost trust` shows what the project's policy would grant, and accepts it")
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
    """Where a command's relative paths start: the current folder, unless that is outside the workspace."""
    here = os.getcwd()
    return here if within(here, gate.workspace) else gate.workspace
