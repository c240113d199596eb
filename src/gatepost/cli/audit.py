"""`gatepost audit`: list, follow, sum up, verify, report on and prune the audit log."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from rich.text import Text

from gatepost.audit import Entry, Event, LogReader, to_record
from gatepost.cli import logs
from gatepost.cli.audit_prune import prune_log
from gatepost.cli.common import add_options, load_policy, workspace_of
from gatepost.cli.logs import Log
from gatepost.cli.messages import note
from gatepost.cli.output import plural, print_file, print_json, progress, relative_path
from gatepost.errors import UPGRADE, UsageError, nearest
from gatepost.paths.places import default_audit_log
from gatepost.session.display import COLOURS, console
from gatepost.stores import StoreDown, shared_url
from gatepost.text import brief, visible
from gatepost.verdicts import STRICTNESS
from gatepost.workbench.checker import Checker, summarise_call
from gatepost.workbench.events import DAYS, FILTERS, Follower, parse_time, time_of
from gatepost.workbench.report import chain_problem, page, summarise_log

REPORT = "gatepost-report.html"
_OPTIONS = {
    "list": (*FILTERS, "last", "follow"),
    "summary": (*FILTERS, "policy"),
    "verify": ("anchor", "pruned", "workspace"),
    "report": (*FILTERS, "output", "policy"),
    "prune": ("before",),
}
_FOLLOW_FROM = 10


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [list|summary|verify|report|prune] [LOG] [options]"
    # With `nargs="?"`, argparse before 3.12 refuses a LOG that follows an option.
    parser.add_argument("action", metavar="list|summary|verify|report|prune", help="default: list").required = False
    parser.add_argument("log", metavar="LOG", help=logs.DEFAULT_LOG).required = False
    add_options(parser, "--json")
    picking = parser.add_argument_group("filters, for list, summary and report")
    picking.add_argument("--decision", type=str.lower, choices=tuple(STRICTNESS), help="what the gate said")
    outcomes = ("allowed", "denied", "cancelled", "expired", "deferred")
    picking.add_argument("--outcome", type=str.lower, choices=outcomes, help="what became of the call")
    picking.add_argument("--by", type=str.lower, choices=("policy", "user", "auto"), help="who had the last word")
    picking.add_argument("--tool", metavar="GLOB", help="the tool's name")
    picking.add_argument("--session", metavar="ID", help="its start is enough")
    picking.add_argument("--agent", metavar="NAME", help="the agent that made the call")
    picking.add_argument("--rule", metavar="TEXT", help="a deciding rule holds this text")
    picking.add_argument("--text", metavar="TEXT", help="the input or the reason holds this text")
    picking.add_argument("--since", metavar="TIME", help="today, yesterday, 2h, 7d or 2026-01-31T09:30 (UTC)")
    picking.add_argument("--until", metavar="TIME", help="before this time")
    picking.add_argument("--workspace", metavar="DIR", help="calls made in this folder")
    listing = parser.add_argument_group("list")
    listing.add_argument("--last", metavar="N", type=logs.at_least(0), help="only the latest N")
    listing.add_argument("-f", "--follow", action="store_true", help=f"show the last {_FOLLOW_FROM}, and wait for more")
    verifying = parser.add_argument_group("verify (exits 1 if the chain is broken)")
    verifying.add_argument("--anchor", metavar="HASH", help="an earlier head, which the chain must still hold")
    verifying.add_argument("--pruned", action="store_true", help="the oldest rotated files were removed on purpose")
    paging = parser.add_argument_group("report")
    paging.add_argument("-o", "--output", metavar="FILE", help=f"default: {REPORT}; - for standard output")
    paging.add_argument("--policy", metavar="FILE", help="whose rules to count; default: those in force")
    pruning = parser.add_argument_group("prune")
    pruning.add_argument("--before", metavar="TIME", help="remove the events before this time, such as 90d")


def main(arguments: Namespace) -> int:
    action, log = arguments.action or "list", arguments.log
    if action not in _OPTIONS:
        if log is not None or not (os.path.exists(action) or "." in action or "/" in action):
            raise UsageError(f"`{action}` is neither an action nor a log", help=nearest(action, _OPTIONS))
        action, log = "list", action
    for name in {name for names in _OPTIONS.values() for name in names} - set(_OPTIONS[action]):
        if getattr(arguments, name) is not None and getattr(arguments, name) is not False:
            raise UsageError(f"`--{name}` does not go with `{action}`")
    act = {"list": _list, "summary": _summary, "verify": _verify, "report": _report, "prune": prune_log}[action]
    if log is None and shared_url():
        with logs.shared_events(None if _filters_given(arguments) else _how_many(arguments)) as shared:
            return act(shared, arguments)
    return act(Log(log or (default_audit_log() if arguments.follow else logs.default_log())), arguments)


def _entries(reader: LogReader, log: Log, *, newest_first: bool = False) -> Iterator[Entry]:
    """The log's events. A file that has lines but no event is an error, and not an empty log."""
    entry = None
    for entry in reader.newest_first() if newest_first else reader:
        yield entry
    if entry is None and reader.newer:
        raise UsageError("the log is from a newer release of gatepost", place=log.store or log.path, help=UPGRADE)
    if entry is None and reader.torn + reader.foreign:
        problem = f"no line is an audit event ({reader.torn:,} torn, {reader.foreign:,} foreign)"
        fix = "give a log as gatepost wrote it; `replay` and `suggest` also read .gz, batch files and transcripts"
        raise UsageError(problem, place=log.store or log.path, help=fix)


def _filters_given(arguments: Namespace) -> dict[str, Any]:
    given = {name: value for name in FILTERS if (value := getattr(arguments, name)) is not None}
    parsers = {"since": parse_time, "until": parse_time, "workspace": workspace_of}
    return given | {name: parse(given[name]) for name, parse in parsers.items() if name in given}


def _filter(arguments: Namespace) -> Callable[[Event], bool]:
    """A test of whether an event fits all of the filters that were given."""
    given = _filters_given(arguments)
    return lambda event: all(FILTERS[name](event, value) for name, value in given.items())


def _how_many(arguments: Namespace) -> int | None:
    return _FOLLOW_FROM if arguments.follow and arguments.last is None else arguments.last


def _list(log: Log, arguments: Namespace) -> int:
    keeps, reader, out = _filter(arguments), Follower(log.path), console()
    if arguments.follow and not os.path.exists(log.path):
        note(f"waiting for {log.path}")
    entries: Iterable[Entry | None]
    if (last := _how_many(arguments)) is None:
        entries = _entries(reader, log)
    elif arguments.follow:
        entries = reader.follow(partial(_latest, last, keeps))
    elif os.path.exists(log.path) and not os.path.isfile(log.path):  # A pipe cannot be read from its end.
        entries = deque((entry for entry in _entries(reader, log) if keeps(entry.event)), last)
    else:
        entries = _latest(last, keeps, _entries(reader, log, newest_first=True))
    events = (entry.event if entry else None for entry in entries if entry is None or keeps(entry.event))
    local = any((time or "").lower() in DAYS for time in (arguments.since, arguments.until))
    with suppress(*[KeyboardInterrupt] * arguments.follow):  # Ctrl-C is the usual way to stop following.
        for event in events:
            if event is None:
                sys.stdout.flush()
                newer, reader.newer = reader.newer, 0  # Reset first, or a Ctrl-C just now would repeat the warning.
                logs.report_newer(newer)
                with suppress(StoreDown):  # A later try fetches all that was missed.
                    log.catch_up()
            elif arguments.json:
                print_json(to_record(event, lambda value: value))
            elif out.is_terminal:
                out.print(_line(event, out.width, local=local), no_wrap=True, overflow="ellipsis")
            else:
                print(_line(event, 200, local=local).plain)
    if local and out.is_terminal and not (arguments.json or arguments.follow):
        print()
        return _summary(log, arguments)
    logs.report_skipped(reader)
    return 0


def _summary(log: Log, arguments: Namespace) -> int:
    from gatepost.cli.summary import show_day
    from gatepost.workbench.day import sum_up

    if arguments.since is None and arguments.until is None:
        arguments.since = "today"
    keeps, reader = _filter(arguments), LogReader(log.path)
    checker = Checker(load_policy(arguments.policy, workspace_of(arguments.workspace)))
    with progress("reading") as counted:
        events = (entry.event for entry in counted(_entries(reader, log), "events read"))
        day = sum_up(filter(keeps, events), checker)
    skipped = logs.report_skipped(reader)
    if arguments.json:
        print_json(day, **skipped)
    else:
        ends = {name: parse_time(time) for name in ("since", "until") if (time := getattr(arguments, name))}
        show_day(day, " ".join(f"{name} {at.astimezone():%Y-%m-%d %H:%M %Z}" for name, at in ends.items()))
    return 0


def _latest(count: int, keeps: Callable[[Event], bool], newest_first: Iterator[Entry]) -> list[Entry]:
    """The last `count` events that pass the filters, oldest first."""
    with progress("reading") as counted:
        passing = (entry for entry in counted(newest_first, "events read") if keeps(entry.event))
        return list(islice(passing, min(count, sys.maxsize)))[::-1]


def _line(event: Event, width: int, *, local: bool) -> Text:
    """An event on one line. Its outcome is only given where the decision does not imply it."""
    implied = event.by == "policy" and (event.decision, event.outcome) in (("allow", "allowed"), ("deny", "denied"))
    by_whom = f" by {', '.join(event.approvers or ()) or event.approver or 'a person'}" if event.by == "user" else ""
    outcome = "dry run" if event.simulated else "" if implied else f"{event.outcome}{by_whom}".strip()
    remarks = "; ".join(filter(None, (outcome, ", ".join(event.rules))))
    at = time_of(event)
    return Text.assemble(
        (f"{at.astimezone() if local else at:%Y-%m-%d %H:%M:%S}" if at else brief(event.time, 19), "dim"),
        (f"  {event.decision:<5}  ", COLOURS[event.decision]),
        summarise_call(event.tool, event.input, max(30, width - 32 - len(remarks))),
        (f"  ({brief(remarks)})" if remarks else "", "dim"),
    )


def _verify(log: Log, arguments: Namespace) -> int:
    with progress("verifying"):
        found = log.verify(arguments.anchor, arguments.pruned)
    if arguments.json:
        print_json(found, ok=found.ok)
    elif found.ok:
        pruned = " since the oldest were pruned" * bool(found.gone)
        print(f"intact: {plural(found.events, 'event')}{pruned}, head {found.head}")
    else:
        place = f"{log.store or relative_path(found.file)}:{found.line}" if found.line else found.file
        state = "not verified" if found.newer else "broken"
        print(visible(f"{state}: {place}: {found.problem} (sound events before it: {found.events:,})"))
    if found.ok and found.unsealed:
        note(f"warning: {plural(found.unsealed, 'torn or foreign line')} among the events")
    return int(not found.ok)


def _in_words(value: object) -> str:
    """A filter's value. A time is spelled out, since `7d` would mean something else when the report is read."""
    return f"{value:%Y-%m-%d %H:%M} UTC" if isinstance(value, datetime) else str(value)


def _report(log: Log, arguments: Namespace) -> int:
    keeps, reader = _filter(arguments), LogReader(log.path)
    policy = load_policy(arguments.policy, workspace_of(arguments.workspace)).current()
    target = arguments.output or (None if arguments.json else REPORT)
    if target == "-" and arguments.json:
        raise UsageError("`--json` and `--output -` cannot both have standard output")
    if target and os.path.isfile(target) and os.path.getsize(target) and not target.lower().endswith((".html", ".htm")):
        # A slip such as `-o audit.jsonl` must not overwrite the log.
        raise UsageError(f"`{target}` exists, and is not a web page", help="give `--output` another name")
    with progress("reading") as counted:
        events = (entry.event for entry in counted(_entries(reader, log), "events read"))
        summary = summarise_log(filter(keeps, events), policy.entries(), policy.settings.redact)
    summary.filters = {name: _in_words(value) for name, value in _filters_given(arguments).items()}
    with progress("verifying"):
        chain = log.verify(pruned=True)
    skipped = logs.report_skipped(reader)
    if not chain.ok:
        note(f"warning: the chain {chain_problem(chain)}")
    html = page(summary, log.store or log.path, chain, reader.torn + reader.foreign)
    if target == "-":
        print_file(html)
    elif target:
        try:
            with open(target, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
                file.write(html)
        except OSError as error:  # The error from a failed write does not name the file.
            raise OSError(error.errno, error.strerror, target) from error
    if arguments.json:
        print_json(summary, intact=chain.ok, gone=chain.gone, **skipped)
    elif target != "-":
        print(f"wrote {visible(str(target))}: {plural(summary.events, 'call')}")
    return 0
