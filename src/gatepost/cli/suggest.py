"""`gatepost suggest`: print the policy, with the rules added that would have spared the prompts."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gatepost.cli import logs
from gatepost.cli.common import load_policy, workspace_of
from gatepost.cli.messages import note
from gatepost.cli.output import plural, print_file, print_json, progress
from gatepost.workbench.checker import Checker
from gatepost.workbench.suggest import MAX_RULES, MIN_CALLS, as_policy, suggest


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Prints a whole policy: the user's own, or the one given, with the suggestions added."
    logs.add_log_options(parser)
    parser.add_argument("--policy", metavar="FILE", help="add to this file instead of the user's policy")
    most = f"the most to add; default: {MAX_RULES}"
    parser.add_argument("--max-rules", metavar="N", type=logs.at_least(0), default=MAX_RULES, help=most)
    fewest = f"suggest only what spares this many prompts; default: {MIN_CALLS}"
    parser.add_argument("--min-calls", metavar="N", type=logs.at_least(2), default=MIN_CALLS, help=fewest)


def main(arguments: Namespace) -> int:
    policy = load_policy(arguments.policy, workspace_of(arguments.workspace))
    own_file = next((layer.document.path for layer in policy.status().layers if layer.name == "user"), None)
    text = Path(own_file).read_text("utf-8-sig") if own_file else ""
    checker = Checker(policy, arguments.workspace, sandboxed=arguments.sandboxed)
    with logs.recorded_calls(arguments.logs) as reader, progress("reading") as counted:
        calls = counted(reader, "calls read")
        suggestion = suggest(calls, checker, max_rules=arguments.max_rules, min_calls=arguments.min_calls)
    skipped = logs.report_skipped(reader, reader.first_skipped)
    amended = as_policy(suggestion, text, own_file or "policy.toml")
    if arguments.json:
        print_json(suggestion, policy=amended, **skipped)
        return 0
    print_file(amended)
    added = plural(len(suggestion.rules), "rule") + (" and a mode" if suggestion.mode else "")
    note(f"{added} would have spared {suggestion.spared:,} of {plural(suggestion.prompts, 'prompt')}")
    return 0
