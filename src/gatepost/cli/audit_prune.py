"""`gatepost audit prune`: remove the oldest events from a log or a shared store."""

from __future__ import annotations

from argparse import Namespace
from datetime import datetime

from msgspec import Struct

from gatepost.audit import AuditLog, LogReader
from gatepost.audit.chain import read_seal
from gatepost.audit.pruning import prune, pruning_note
from gatepost.audit.reader import lines_of
from gatepost.cli.logs import Log
from gatepost.cli.output import plural, print_json, progress
from gatepost.errors import UsageError
from gatepost.stores import open_store
from gatepost.stores.records import local_user
from gatepost.stores.trail import SharedTrail
from gatepost.workbench.events import parse_time, time_of
from gatepost.workbench.report import chain_problem


class Pruned(Struct, frozen=True):
    """How many events were removed and kept, as `--json` prints them."""

    removed: int
    kept: int


def prune_log(log: Log, arguments: Namespace) -> int:
    if arguments.before is None:
        raise UsageError("`prune` needs `--before`", help="write `--before 90d`, or `--before 2026-01-31`")
    before = parse_time(arguments.before)
    if arguments.before.endswith("m"):  # Whoever means months would lose all but the last minutes, for good.
        problem = f"`{arguments.before}` could be taken for months, but means minutes"
        raise UsageError(problem, help="write days, hours or seconds, such as `180d`")
    with progress("verifying"):
        chain = log.verify(pruned=True)
    if not chain.ok:  # The lines to be removed may be all that shows what happened.
        fix = "keep it as it is; to start a new chain, move the log and its rotated files away"
        raise UsageError(f"nothing is pruned, as the chain {chain_problem(chain)}", help="" if log.store else fix)
    with progress("pruning"):
        removed, through = _oldest(log.path, before)
        if chain.gone > chain.noted:  # Old files were deleted by hand, and from now on the chain says so.
            through = max(through, chain.gone)
        if through and log.store:
            SharedTrail(open_store()).prune(through, pruning_note(through, local_user()))
        elif through:
            prune(AuditLog(log.path), through, local_user())
    kept = chain.events - removed
    if arguments.json:
        print_json(Pruned(removed, kept))
    else:
        print(f"removed {plural(removed, 'event')} from before {before:%Y-%m-%d %H:%M} UTC, and kept {kept:,}")
    return 0


def _oldest(path: str, before: datetime) -> tuple[int, int]:
    """How many events come before the first that is not older than `before`, and the `seq` of the last of them."""
    reader, count, through = LogReader(path), 0, 0
    for _, _, line in lines_of(path):
        if (event := reader.parse(line)) and (seal := read_seal(line)):
            if (at := time_of(event)) and at >= before:
                break
            count, through = count + 1, seal.head.seq
    return count, through
