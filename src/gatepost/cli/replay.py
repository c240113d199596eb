"""`gatepost replay`: judge recorded calls again, and show what would change."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from itertools import groupby

from gatepost.cli import logs
from gatepost.cli.common import load_policy, workspace_of
from gatepost.cli.output import plural, print_json, print_line, progress
from gatepost.session.display import COLOURS
from gatepost.workbench.checker import Checker
from gatepost.workbench.replay import Change, Group, Replay, replay

_HEADINGS = {"allow": "Newly allowed", "ask": "Now asks", "deny": "Newly denied"}


def configure(parser: ArgumentParser) -> None:
    logs.add_log_options(parser)
    parser.add_argument("--policy", metavar="NEW", required=True, help="the policy to try")
    against = "the policy to compare with; default: each call's logged decision, or else the policy in force"
    parser.add_argument("--against", metavar="OLD", help=against)
    parser.add_argument("--mode", help="try NEW in this mode")


def main(arguments: Namespace) -> int:
    here, sandboxed = workspace_of(arguments.workspace), arguments.sandboxed
    new = Checker(load_policy(arguments.policy, here), arguments.workspace, mode=arguments.mode, sandboxed=sandboxed)
    old = Checker(load_policy(arguments.against, here), arguments.workspace, sandboxed=sandboxed)
    with logs.recorded_calls(arguments.logs) as reader, progress("replaying") as counted:
        result = replay(counted(reader, "calls replayed"), new, old, as_recorded=not arguments.against)
    skipped = logs.report_skipped(reader, reader.first_skipped)
    if arguments.json:
        print_json(result, **skipped)
    else:
        _show(result)
    return 0


def _show(result: Replay) -> None:
    for (before, after), changes in groupby(result.changes, lambda change: (change.before, change.after)):
        print_line((f"{_HEADINGS[after]} (was {before})", f"bold {COLOURS[after]}"))
        for change in changes:
            _show_group(change, change.rule, _remarks(change))
    for uncertain in result.doubts:
        print_line(("Uncertain", "bold"))
        _show_group(uncertain, uncertain.why, "")
    totals = ", ".join(f"{name} {result.before[name]:,} → {result.after[name]:,}" for name in result.before)
    changed = f"{result.changed:,} would change, {result.newly_allowed:,} newly allowed"
    print_line(f"{plural(result.calls, 'call')}: {changed if result.changed else 'no change'} ({totals})", indent=2)


def _remarks(change: Change) -> str:
    remarks = [f"was {change.was}"] if change.was and change.was != change.rule else []
    remarks += [f"{change.refused:,} had been refused"] if change.refused else []
    remarks += [f"{change.uncertain:,} uncertain"] if change.uncertain else []
    return f"  ({'; '.join(remarks)})" if remarks else ""


def _show_group(group: Group, title: str, remarks: str) -> None:
    print_line(f"{group.calls:>7,}  ", (title, "bold"), remarks, indent=9)
    for example in group.examples:
        print_line(" " * 11, example.call, (f"  {example.place.rpartition('/')[2]}", "dim"), indent=13)
    print()
