"""`gatepost lint`: find rules that cannot work, or that allow too much."""

from __future__ import annotations

import os
import warnings
from argparse import ArgumentParser, Namespace

from gatepost.cli.common import add_options, policy_for, workspace_of
from gatepost.cli.output import plural, print_json, print_line, progress, relative_path
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.paths.places import PROJECT_POLICY
from gatepost.policies.layers import permission_file_policy
from gatepost.workbench.lint import lint


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits 1 if there is a finding, and 2 if a file does not load."
    parser.add_argument("--policy", metavar="FILE", help="default: the user's and the project's")
    add_options(parser, "--workspace")
    parser.add_argument("--tool", metavar="NAME", action="append", help="a tool of your own; may be repeated")
    add_options(parser, "--json")


def main(arguments: Namespace) -> int:
    path, workspace = arguments.policy, workspace_of(arguments.workspace)
    # A project's file can only restrict, so it is linted as that layer even when `--policy` names it.
    is_projects = path and os.path.abspath(path).endswith(f"/{PROJECT_POLICY}") and os.path.isfile(path)
    policy = permission_file_policy(workspace, project_file=path) if is_projects else policy_for(path, workspace)
    status = policy.status()
    if status.errors:
        raise status.errors[0]
    files = [layer.document.path for layer in status.layers if layer.name != "managed"]
    if path:
        files = [os.path.abspath(os.path.expanduser(path))]
    if not files:
        raise UsageError("there is no policy to lint", help="write one with `gatepost init`, or give `--policy FILE`")
    # What the gate would warn of is among the findings.
    with warnings.catch_warnings(action="ignore"), progress("linting"):
        problems = lint(status, files, Gate(workspace, policy).state(), arguments.tool or ())
    if arguments.json:
        print_json({"files": files, "findings": problems})
        return int(bool(problems))
    for each in problems:
        place = f"{relative_path(each.place)}: {each.key}: "
        print_line((place, "bold"), each.problem, (f" [{each.kind}]", "yellow"), indent=2)
        print_line((f"  fix: {each.fix}", "dim"), indent=7)
    print(f"{plural(len(problems), 'finding') if problems else 'no findings'} in {plural(len(files), 'file')}")
    return int(bool(problems))
