"""`gatepost test`: run the tests in a policy file."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from rich.text import Text

from gatepost.cli import reporting
from gatepost.cli.common import add_workspace_option, load_policy, workspace_of
from gatepost.cli.messages import note
from gatepost.errors import UsageError
from gatepost.paths.places import PROJECT_POLICY
from gatepost.session.display import console
from gatepost.text import visible
from gatepost.workbench.testing import Outcome, run_tests


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits 1 if a test fails, and 2 if a file does not load. Nothing is run or logged."
    parser.add_argument("--policy", metavar="FILE", help="use this file instead of the user's and the project's")
    add_workspace_option(parser)
    parser.add_argument("--sandboxed", action="store_true", help="judge as if commands ran in a sandbox")
    reporting.add_json_option(parser)


def main(arguments: Namespace) -> int:
    workspace = workspace_of(arguments.workspace)
    policy = load_policy(arguments.policy, workspace)
    if not policy.status().layers:
        raise UsageError("there is no policy to test", help="write one with `gatepost init`, or give `--policy FILE`")
    if arguments.policy and os.path.abspath(arguments.policy).endswith(f"/{PROJECT_POLICY}"):
        fix = "leave out `--policy` to test it as a project's file"
        note(f"warning: `--policy` lets this file grant, and in use it can only restrict\n  help: {fix}")
    with reporting.working("testing") as show:
        outcomes = list(
            reporting.counted(run_tests(policy, workspace, sandboxed=arguments.sandboxed), show, "tests run")
        )
    failures = [outcome for outcome in outcomes if not outcome.passed]
    if not outcomes:
        note('warning: there are no tests\n  help: add `[[tests]]` with `command = "…"` and `expect = "deny"`')
    if arguments.json:
        reporting.print_json({"passed": len(outcomes) - len(failures), "failed": len(failures), "tests": outcomes})
    else:
        for failure in failures:
            console().print(_told(failure), soft_wrap=True)
        print(f"{len(outcomes) - len(failures):,} passed, {len(failures):,} failed")
    return int(bool(failures))


def _told(failure: Outcome) -> Text:
    valid = failure.expected != failure.decision
    problem = f"expected {failure.expected}, got {failure.decision}" if valid else "the call is not valid"
    name = f" ({failure.name})" if failure.name else ""
    head = Text.assemble((visible(f"{reporting.near(failure.place)}: "), "bold"), (problem, "red"), visible(name))
    return head.append(f"\n  {failure.call}\n  {visible(failure.reason)}")
