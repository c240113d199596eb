"""What `replay`, `suggest` and `audit` share: choosing the logs to read, and reporting the lines that were skipped."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence

from gatepost.audit.reader import LineDecoder
from gatepost.cli.common import add_options, workspace_of
from gatepost.cli.messages import note
from gatepost.cli.output import plural
from gatepost.errors import UPGRADE, UsageError
from gatepost.paths.places import default_audit_log


def add_log_options(parser: ArgumentParser) -> None:
    formats = "an audit log, a `check --batch` file or a Claude Code transcript; may be .gz, or - for standard input"
    parser.add_argument("logs", nargs="*", metavar="LOG", help=f"{formats}; default: gatepost's own audit.jsonl")
    help = "judge every call as made here; default: where it was made"
    parser.add_argument("--workspace", metavar="DIR", type=workspace_of, help=help)
    add_options(parser, "--sandboxed", "--json")


def at_least(lowest: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise ArgumentTypeError(f"it must be a whole number, {lowest} or more")
        return int(text)

    return number


def default_log() -> str:
    """The log that a command reads when it is given none."""
    path = default_audit_log()
    if not os.path.exists(path):
        fix = "calls are logged by `gatepost run`, hooks and the MCP proxy; or name a log"
        raise UsageError("there is no audit log yet", place=path, help=fix)
    return path


def report_skipped(reader: LineDecoder, places: Sequence[str] = ()) -> dict[str, int]:
    """Warn of the lines that were skipped, and return their counts for JSON output."""
    if count := reader.torn + reader.foreign:
        where = f", at {', '.join(places)}{', …' * (count > len(places))}" if places else ""
        note(f"warning: skipped {reader.torn:,} torn and {plural(reader.foreign, 'foreign line')}{where}")
    report_newer(reader.newer)
    return {"torn": reader.torn, "foreign": reader.foreign, "newer": reader.newer}


def report_newer(count: int) -> None:
    if count:
        note(f"warning: skipped {plural(count, 'event')} from a newer release of gatepost; {UPGRADE}")
