"""`gatepost diff`: what one policy file lets through that another does not."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import asdict

from gatepost.cli.common import add_options, workspace_of
from gatepost.cli.output import plural, print_json, print_line, progress
from gatepost.policies.documents import MAX_BYTES, Document, Earlier, parse_document
from gatepost.session.display import COLOURS
from gatepost.text import brief
from gatepost.workbench.diff.comparison import Difference, Outcome, compare
from gatepost.workbench.diff.trials import Trial


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "What cannot be decided counts as a grant. Exits 2 if a file does not load."
    parser.add_argument("old", metavar="OLD", help="a policy file")
    parser.add_argument("new", metavar="NEW", help="the file that is to replace it")
    parser.add_argument("--fail-on-grant", action="store_true", help="exit 1 if NEW lets through more, or may")
    add_options(parser, "--workspace", "--json")


def main(arguments: Namespace) -> int:
    old, new = _read(arguments.old), _read(arguments.new)
    with progress("comparing"):
        result = compare(old, new, workspace_of(arguments.workspace))
    if arguments.json:
        print_json({name: list(map(_as_json, found)) for name, found in asdict(result).items()})
    else:
        _show("Looser", "red", result.grants)
        _show("Stricter", "green", result.restrictions)
        print(f"{_count(result.grants, 'grant')}, {_count(result.restrictions, 'restriction')}")
    return int(arguments.fail_on_grant and bool(result.grants))


def _read(path: str) -> Document:
    with open(path, "rb") as file:  # It may be a pipe, as from `git show`.
        return parse_document(file.read(MAX_BYTES + 1), path)


def _count(found: Sequence[Difference], noun: str) -> str:
    undecided = sum(each.call is None for each in found)
    return (plural(len(found), noun) if found else f"no {noun}s") + f" ({undecided:,} undecided)" * bool(undecided)


def _show(heading: str, colour: str, found: Sequence[Difference]) -> None:
    if not found:
        return
    print_line((heading, f"bold {colour}"))
    for each in found:
        print_line("  ", (f"{each.file}: {each.key}: ", "bold"), brief(each.what, 200), indent=6)
        if each.call and each.old and each.new:
            call = _call(each.call.tool, each.call.input)
            print_line("    ", _outcome(each.old), " → ", _outcome(each.new), f": {call}", indent=6)
            for line in _circumstances(each.call):
                print_line((f"      {line}", "dim"), indent=8)
        else:
            print_line("    ", ("undecided", "yellow"), f": {each.undecided}", indent=6)
    print()


def _outcome(outcome: Outcome) -> tuple[str, str]:
    return outcome.decision + f" ({outcome.detail})" * bool(outcome.detail), COLOURS[outcome.decision]


def _call(tool: str, input: Mapping[str, Any]) -> str:
    is_line = tool == "bash" and input.keys() == {"command"} and isinstance(input["command"], str)
    return brief(input["command"] if is_line else f"{tool} {json.dumps(input, ensure_ascii=False)}", 400)


def _circumstances(trial: Trial) -> Iterator[str]:
    if trial.context:
        yield f"with the context {json.dumps(trial.context, ensure_ascii=False)}"
    for step, run in groupby(trial.earlier):
        if step.heard is not None:
            yield f"after the user said `{brief(step.heard)}`"
            continue
        count = len(list(run))
        call = "it" if (step.tool, step.input) == (trial.tool, trial.input) else _call(step.tool, step.input)
        end = "was refused" if step.refused else "ran" if step.output is None else f"gave `{brief(str(step.output))}`"
        yield f"after {call} {end}" + f" {count:,} times" * (count > 1)
    if trial.mode:
        yield f"with --mode {trial.mode}"
    if trial.sandboxed:
        yield "with a sandbox"


def _as_json(difference: Difference) -> dict[str, Any]:
    """Its earlier steps are as `check --earlier` takes them."""

    def step(earlier: Earlier) -> dict[str, Any]:
        own = {name: value for name, value in asdict(earlier).items() if name != "heard"}
        return own if earlier.heard is None else {"heard": earlier.heard}

    call = difference.call
    return asdict(difference) | {"call": call and asdict(call) | {"earlier": list(map(step, call.earlier))}}
