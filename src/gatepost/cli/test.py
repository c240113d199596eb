"""`gatepost test`: run the tests in a policy file."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from gatepost.cli.common import add_options, load_policy, workspace_of
from gatepost.cli.messages import note
from gatepost.cli.output import print_json, print_line, progress, relative_path
from gatepost.errors import UsageError
from gatepost.paths.places import PROJECT_POLICY
from gatepost.policies.layers import FilePolicy
from gatepost.policies.source_text import Source
from gatepost.verdicts import Decision
from gatepost.workbench.checker import Checker, summarise_call
from gatepost.workbench.records import Record


class _Result(Struct, frozen=True):
    """The result of one of a policy file's `[[tests]]`."""

    passed: bool
    place: str
    name: str | None
    call: str
    expected: Decision
    decision: Decision
    reason: str


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits 1 if a test fails, and 2 if a file does not load. Nothing is run or logged."
    add_options(parser, "--policy", "--workspace", "--sandboxed", "--json")


def main(arguments: Namespace) -> int:
    workspace = workspace_of(arguments.workspace)
    policy = load_policy(arguments.policy, workspace)
    if not policy.status().layers:
        raise UsageError("there is no policy to test", help="write one with `gatepost init`, or give `--policy FILE`")
    if arguments.policy and os.path.abspath(arguments.policy).endswith(f"/{PROJECT_POLICY}"):
        fix = "leave out `--policy` to test it as a project's file"
        note("warning: `--policy` lets this file grant, and in use it can only restrict", fix)
    for warning in policy.status().warnings:
        note(f"warning: {warning}")
    with progress("testing") as counted:
        results = list(counted(_run_tests(policy, workspace, arguments.sandboxed), "tests run"))
    failures = [result for result in results if not result.passed]
    if not results:
        note("warning: there are no tests", 'add `[[tests]]` with `command = "…"` and `expect = "deny"`')
    if arguments.json:
        print_json({"passed": len(results) - len(failures), "failed": len(failures), "tests": results})
    else:
        for failure in failures:
            _show_failure(failure)
        print(f"{len(results) - len(failures):,} passed, {len(failures):,} failed")
    return int(bool(failures))


def _run_tests(policy: FilePolicy, workspace: str, sandboxed: bool) -> Iterator[_Result]:
    """Judge each file's tests by all the layers together, as a real call would be."""
    checker_for = cache(lambda mode: Checker(policy, workspace, mode=mode, sandboxed=sandboxed))
    for layer in policy.status().layers:
        source = Source(layer.document.path)
        for test in layer.document.tests:
            record = Record(tool=test.tool, input=dict(test.input), cwd=layer.folder, context=test.context)
            try:
                judgement = checker_for(test.mode).judge_after(record, test.earlier)
            except UsageError as error:
                raise UsageError(error.problem, place=source.where(test.place)) from None
            verdict = judgement.verdict
            # A malformed call is denied whatever the rules say, so it must not pass a test that expects a deny.
            passed = verdict.decision == test.expect and judgement.call is not None and not verdict.deciding.fault
            place, call = source.where(test.place), summarise_call(test.tool, verdict.input)
            yield _Result(passed, place, test.name, call, test.expect, verdict.decision, verdict.reason)


def _show_failure(failure: _Result) -> None:
    valid = failure.expected != failure.decision
    problem = f"expected {failure.expected}, got {failure.decision}" if valid else "the call is not valid"
    name = f" ({failure.name})" if failure.name else ""
    print_line((f"{relative_path(failure.place)}: ", "bold"), (problem, "red"), name)
    print_line(f"  {failure.call}")
    print_line(f"  {failure.reason}")
