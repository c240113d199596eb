"""What `replay`, `suggest` and `audit` share: choosing the logs to read, and reporting the lines that were skipped."""

from __future__ import annotations

import os
import tempfile
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from gatepost.audit.reader import LineDecoder, Verification, verify
from gatepost.cli.common import add_options, workspace_of
from gatepost.cli.messages import note
from gatepost.cli.output import plural, progress
from gatepost.errors import UPGRADE, UsageError
from gatepost.paths.places import default_audit_log
from gatepost.stores import open_store, shared_url
from gatepost.workbench.records import RecordReader

DEFAULT_LOG = "default: the events in $GATEPOST_STORE, or else gatepost's own audit.jsonl"


class Log(Struct, frozen=True):
    """The file to read: an audit log, or a temporary copy of the events in a shared store."""

    path: str
    store: str | None = None
    """The shared store's name, which messages give in place of the copy's path."""
    catch_up: Callable[[], None] = lambda: None

    def verify(self, anchor: str | None = None, pruned: bool = False) -> Verification:
        found = verify(self.path, anchor=anchor, pruned=pruned)
        return replace(found, file=self.store) if self.store and found.file else found


def add_log_options(parser: ArgumentParser) -> None:
    formats = "an audit log, a `check --batch` file or a Claude Code transcript; may be .gz, or - for standard input"
    parser.add_argument("logs", nargs="*", metavar="LOG", help=f"{formats}; {DEFAULT_LOG}")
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


@contextmanager
def shared_events(last: int | None = None) -> Iterator[Log]:
    """Copy the shared store's events to a file, so that they are read and verified here and not by the server."""
    from gatepost.stores.trail import SharedTrail

    store = open_store()
    trail = SharedTrail(store)
    if last is not None:
        trail.skip_to_last(last)
    with tempfile.NamedTemporaryFile(prefix="gatepost-events-") as file:

        def catch_up() -> None:
            file.writelines(trail.lines())
            file.flush()

        with progress("fetching"):
            catch_up()
        yield Log(file.name, store.database.name, catch_up)


@contextmanager
def recorded_calls(paths: Sequence[str]) -> Iterator[RecordReader]:
    """The calls in these logs. With none, those in the shared store if one is set, and otherwise in the user's log."""
    if paths or not shared_url():
        yield RecordReader(paths or [default_log()])
    else:
        with shared_events() as log:
            yield RecordReader([log.path], log.store)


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
