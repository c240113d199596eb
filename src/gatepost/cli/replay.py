"""`gatepost replay`: judge recorded calls again, and show what would change."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from rich.console import Console
from rich.text import Text

from gatepost.cli import reporting
from gatepost.cli.common import load_policy, workspace_of
from gatepost.cli.reporting import plural, print_wrapped
from gatepost.session.display import COLOURS, console
from gatepost.text import visible
from gatepost.workbench.bench import Bench
from gatepost.workbench.records import Traffic
from gatepost.workbench.replay import Change, Group, Replay, replay

_HEADINGS = {"allow": "Newly allowed", "ask": "Now asks", "deny": "Newly denied"}


def configure(parser: ArgumentParser) -> None:
    reporting.add_log_options(parser)
    parser.add_argument("--policy", metavar="NEW", required=True, help="the policy to try")
    against = "the policy to compare with; default: each call's logged decision, or else the policy in force"
    parser.add_argument("--against", metavar="OLD", help=against)
    parser.add_argument("--mode", help="try NEW in this mode")


def main(arguments: Namespace) -> int:
    here, chosen, sandboxed = (
        workspace_of(arguments.workspace),
        reporting.chosen_workspace(arguments),
        arguments.sandboxed,
    )
    new = Bench(load_policy(arguments.policy, here), chosen, mode=arguments.mode, sandboxed=sandboxed)
    old = Bench(load_policy(arguments.against, here), chosen, sandboxed=sandboxed)
    traffic = Traffic(arguments.logs or [reporting.own_log()])
    with reporting.working("replaying") as show:
        result = replay(reporting.counted(traffic, show, "calls replayed"), new, old, as_recorded=not arguments.against)
    reporting.report_skipped(traffic.torn, traffic.foreign, traffic.first_skipped)
    reporting.report_newer(traffic.newer)
    if arguments.json:
        reporting.print_json(result, torn=traffic.torn, foreign=traffic.foreign, newer=traffic.newer)
    else:
        _show(console(), result)
    return 0


def _show(out: Console, result: Replay) -> None:
    heading = None
    for change in result.changes:
        if heading != (change.before, change.after):
            heading = change.before, change.after
            out.print(Text(f"{_HEADINGS[change.after]} (was {change.before})", f"bold {COLOURS[change.after]}"))
        _show_group(out, change, change.rule, _remarks(change))
    for doubt in result.doubts:
        out.print(Text("Uncertain", "bold"))
        _show_group(out, doubt, doubt.why, "")
    moves = ", ".join(f"{name} {result.before[name]:,} → {result.after[name]:,}" for name in result.before)
    changed = (
        f"{result.changed:,} would change, {result.newly_allowed:,} newly allowed" if result.changed else "no change"
    )
    print_wrapped(out, Text(f"{plural(result.calls, 'call')}: {changed} ({moves})"), 2)


def _remarks(change: Change) -> str:
    remarks = [f"was {change.was}"] if change.was and change.was != change.rule else []
    remarks += [f"{change.refused:,} had been refused"] if change.refused else []
    remarks += [f"{change.uncertain:,} uncertain"] if change.uncertain else []
    return f"  ({'; '.join(remarks)})" if remarks else ""


def _show_group(out: Console, group: Group, title: str, remarks: str) -> None:
    print_wrapped(out, Text.assemble(f"{group.calls:>7,}  ", (visible(title), "bold"), visible(remarks)), 9)
    for example in group.examples:
        place = visible(example.place.rpartition("/")[2])
        print_wrapped(out, Text.assemble(" " * 11, example.call, (f"  {place}", "dim")), 13)
    out.print()
