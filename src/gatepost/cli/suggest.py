"""`gatepost suggest`: print the policy, with the rules added that would have spared the prompts."""

from __future__ import annotations

import json
import tomllib
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from gatepost.cli import reporting
from gatepost.cli.common import load_policy, workspace_of
from gatepost.cli.messages import note
from gatepost.policies.layers import FilePolicy
from gatepost.workbench.bench import Bench
from gatepost.workbench.records import Traffic
from gatepost.workbench.suggest import MAX_RULES, MIN_CALLS, as_policy, suggest


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Prints a whole policy: the user's own, or the one given, with the suggestions added."
    reporting.add_log_options(parser)
    parser.add_argument("--policy", metavar="FILE", help="add to this file instead of the user's policy")
    parser.add_argument(
        "--max-rules",
        metavar="N",
        type=reporting.at_least(0),
        default=MAX_RULES,
        help=f"the most to add; default: {MAX_RULES}",
    )
    fewest = f"suggest only what spares this many prompts; default: {MIN_CALLS}"
    parser.add_argument("--min-calls", metavar="N", type=reporting.at_least(2), default=MIN_CALLS, help=fewest)


def main(arguments: Namespace) -> int:
    policy = load_policy(arguments.policy, workspace_of(arguments.workspace))
    text, table = _own_file(policy)
    bench = Bench(policy, reporting.chosen_workspace(arguments), sandboxed=arguments.sandboxed)
    traffic = Traffic(arguments.logs or [reporting.own_log()])
    with reporting.working("reading") as show:
        calls = reporting.counted(traffic, show, "calls read")
        suggestion = suggest(calls, bench, max_rules=arguments.max_rules, min_calls=arguments.min_calls)
    reporting.report_skipped(traffic.torn, traffic.foreign, traffic.first_skipped)
    reporting.report_newer(traffic.newer)
    written = as_policy(suggestion, text, table)
    if arguments.json:
        skipped = {"torn": traffic.torn, "foreign": traffic.foreign, "newer": traffic.newer}
        reporting.print_json(suggestion, policy=written, **skipped)
        return 0
    reporting.print_file(written)
    added = reporting.plural(len(suggestion.rules), "rule") + (" and a mode" if suggestion.mode else "")
    note(f"{added} would have spared {suggestion.spared:,} of {reporting.plural(suggestion.prompts, 'prompt')}")
    return 0


def _own_file(policy: FilePolicy) -> tuple[str, dict[str, Any]]:
    """The text and the contents of the file that grants go in."""
    path = next((layer.document.path for layer in policy.status().layers if layer.name == "user"), None)
    text = Path(path).read_text("utf-8-sig") if path else ""
    return text, json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
