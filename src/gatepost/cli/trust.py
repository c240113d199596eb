"""`gatepost trust`: show what this project's policy would grant, and accept it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from gatepost.cli.common import add_options, workspace_of
from gatepost.cli.confirming import add_yes, confirmed, unsealed_layers
from gatepost.cli.output import home_path, print_line
from gatepost.errors import UsageError
from gatepost.paths.places import PROJECT_POLICY
from gatepost.policies.documents import Document
from gatepost.policies.layers import FilePolicy, permission_file_policy
from gatepost.policies.trust import grants_in
from gatepost.workbench import toml_text
from gatepost.workbench.trusting import TrustFile

_MEANINGS = {
    "allow": "these run without a question",
    "rules": "these run without a question",
    "exceptions": "these ask rules, its own or yours, stop asking about these",
    "outside": "these run outside the sandbox",
    "roots": "the agent may work in these folders too",
    "mode": "this decides what no rule matches, unless your own policy is stricter",
    "default": "this decides what no rule matches, unless your own policy is stricter",
    "dry_run": "no rule is enforced, not even your own denies",
    "tools": "its word is taken for what these tools do",
    "commands": "its word is taken for what these commands do",
    "trust_annotations": "these MCP servers' word is taken for what their tools do",
    "redact": "text that matches these is kept out of the audit log",
}


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Trust is by content: once the file says something else, it only restricts again."
    parser.add_argument("--revoke", action="store_true", help="stop trusting this project's policy")
    add_yes(parser)
    add_options(parser, "--workspace")


def main(arguments: Namespace) -> int:
    workspace = workspace_of(arguments.workspace)
    policy, trust = permission_file_policy(workspace), TrustFile()
    if arguments.revoke:
        return _revoke(policy, trust, yes=arguments.yes)
    projects = [layer for layer in unsealed_layers(policy) if layer.name == "project"]
    if not projects:
        fix = "`gatepost allow --project RULE` starts one"
        raise UsageError("this project has no policy", place=f"{workspace}/{PROJECT_POLICY}", help=fix)
    granting = [layer for layer in projects if grants_in(layer.document)]
    for layer in projects:
        path = home_path(layer.document.path)
        if layer not in granting:
            print(f"{path} only restricts, which needs no trust.")
            continue
        changed = "has changed since you trusted it, and " * trust.has(layer.document.path)
        print(f"{path} is trusted, and grants:" if layer.trusted else f"{path} {changed}would grant:")
        _show_grants(layer.document)
    if all(layer.trusted for layer in granting):
        return 0
    if not confirmed("Trust it?", yes=arguments.yes):
        return 1
    trust.accept(layer.document for layer in granting)  # What was shown, whatever the file says by now.
    print("Trusted from the next call on, until the file changes. To undo this, run `gatepost trust --revoke`.")
    return 0


def _show_grants(document: Document) -> None:
    for key, value in grants_in(document).items():
        print_line((f"  {key}", "bold"), (f": {_MEANINGS[key]}" if key in _MEANINGS else "", "dim"))
        if isinstance(value, Mapping):
            items = toml_text.pairs(value)
        else:
            items = [toml_text.value(item) for item in (value if isinstance(value, list) else [value])]
        for item in items:
            print_line(f"    {item}")


def _revoke(policy: FilePolicy, trust: TrustFile, *, yes: bool) -> int:
    """This works on a file that is broken or gone, too."""
    paths = [path for path in policy.current().settings.files if trust.has(path)]
    if not paths:
        print("This project's policy is not trusted.")
        return 0
    for path in paths:
        print(f"{home_path(path)} will only restrict.")
    if not confirmed("Stop trusting it?", yes=yes):
        return 1
    trust.revoke(paths)
    print("It is no longer trusted. To undo this, run `gatepost trust`.")
    return 0
