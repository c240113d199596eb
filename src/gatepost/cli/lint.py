"""`gatepost lint`: find rules that cannot work, or that allow too much."""

from __future__ import annotations

import os
import warnings
from argparse import ArgumentParser, Namespace

from rich.text import Text

from gatepost.cli import reporting
from gatepost.cli.common import add_workspace_option, workspace_of
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.paths.places import PROJECT_POLICY
from gatepost.policies.layers import FilePolicy, permission_file_policy, single_file_policy
from gatepost.session.display import console
from gatepost.text import visible
from gatepost.workbench.lint import lint


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits 1 if there is a finding, and 2 if a file does not load."
    parser.add_argument("--policy", metavar="FILE", help="default: the user's and the project's")
    add_workspace_option(parser)
    parser.add_argument(
        "--tool", metavar="NAME", action="append", default=[], help="a tool of your own; may be repeated"
    )
    reporting.add_json_option(parser)


def main(arguments: Namespace) -> int:
    workspace = workspace_of(arguments.workspace)
    policy = _policy(arguments.policy, workspace)
    status = policy.status()
    if status.errors:
        raise status.errors[0]
    files = [layer.document.path for layer in status.layers if layer.name != "managed"]
    if arguments.policy:
        files = [os.path.abspath(os.path.expanduser(arguments.policy))]
    if not files:
        raise UsageError("there is no policy to lint", help="write one with `gatepost init`, or give `--policy FILE`")
    # The gate's warnings are findings here.
    with warnings.catch_warnings(action="ignore"), reporting.working("linting"):
        problems = lint(status, files, Gate(workspace, policy).state(), arguments.tool)
    if arguments.json:
        reporting.print_json({"files": files, "findings": problems})
        return int(bool(problems))
    out = console()
    for each in problems:
        place = (visible(f"{reporting.near(each.place)}: {each.key}: "), "bold")
        reporting.print_wrapped(out, Text.assemble(place, visible(each.problem), (f" [{each.kind}]", "yellow")), 2)
        reporting.print_wrapped(out, Text(f"  fix: {visible(each.fix)}", "dim"), 7)
    found = reporting.plural(len(problems), "finding") if problems else "no findings"
    print(f"{found} in {reporting.plural(len(files), 'file')}")
    return int(bool(problems))


def _policy(path: str | None, workspace: str) -> FilePolicy:
    if path is None:
        return permission_file_policy(workspace)
    # Named or not, a project's file can only restrict.
    if os.path.abspath(path).endswith(f"/{PROJECT_POLICY}") and os.path.isfile(path):
        return permission_file_policy(workspace, project_file=path)
    return single_file_policy(path)
