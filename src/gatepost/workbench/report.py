"""Sums up an audit log in bounded memory, and draws the figures as one HTML page with no script or link."""

from __future__ import annotations

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from importlib.resources import files

from msgspec import Struct, field

from gatepost.audit import Event, Verification, default_redactor
from gatepost.audit.redaction import mask_patterns
from gatepost.rules.ruleset import Entry
from gatepost.text import brief, visible
from gatepost.verdicts import STRICTNESS, Decision
from gatepost.workbench.checker import summarise_call
from gatepost.workbench.events import time_of

TOP = 15
_MAX_DISTINCT_CALLS = 20_000
_MAX_PERIODS = 90
_HOUR = timedelta(hours=1)
_HOURS_IN_STEP = {"hour": 1, "6 hours": 6, "day": 24, "week": 168, "30 days": 720, "year": 8760, "200 years": 1_752_000}
_NAMES = {"allow": "allowed", "ask": "asked", "deny": "denied"}
_DECIDING_ACTION = re.compile(r"(?:[^`]*: )?(?P<verb>run|read|write|delete|fetch|use) `(?P<subject>.+?)`: ")
_COMMAND_NAME = re.compile(r"(?:\w+=\S* )*(\S+(?: -m \w+| run [\w:-]+| [a-z][a-z:-]*(?= |$))?)")


class Period(Struct, frozen=True):
    """One bar of the chart: how many calls got each decision in one step of time."""

    start: datetime
    allow: int
    ask: int
    deny: int


class FrequentCall(Struct):
    """Calls of one kind that were often asked about or denied, and how people answered."""

    call: str
    """The call if all were the same, and otherwise what they share, such as `git push …`."""
    reason: str
    """That of the first."""
    count: int = 0
    approved: int = 0
    refused: int = 0


class RuleUse(Struct, frozen=True):
    """A rule in force, and how many calls it decided."""

    rule: str
    effect: Decision
    source: str
    count: int


class Summary(Struct, kw_only=True):
    """The figures of a report, as `gatepost audit report --json` prints them."""

    filters: dict[str, str] = field(default_factory=dict)
    events: int = 0
    sessions: int = 0
    simulated: int = 0
    decisions: dict[Decision, int]
    first: datetime | None = None
    last: datetime | None = None
    step: str = "hour"
    periods: list[Period] = field(default_factory=list)
    prompts: list[FrequentCall] = field(default_factory=list)
    denials: list[FrequentCall] = field(default_factory=list)
    used_rules: list[RuleUse] = field(default_factory=list)
    unused_rules: list[RuleUse] = field(default_factory=list)


def summarise_log(events: Iterable[Event], rules: Iterable[Entry], patterns: Sequence[str] = ()) -> Summary:
    """`patterns` are those that the policy of `rules` masks."""
    summary = Summary(decisions=dict.fromkeys(STRICTNESS, 0))
    hours: defaultdict[datetime, Counter[Decision]] = defaultdict(Counter)
    frequent: dict[Decision, dict[str, FrequentCall]] = {"ask": {}, "deny": {}}
    redacted = [(entry, default_redactor(entry.name)) for entry in rules]  # The log has them redacted.
    in_force = [(entry, mask_patterns(name, patterns)) for entry, name in redacted]
    masked = {name: mask_patterns(name, patterns) for _, name in redacted}  # An event may be older than a pattern.
    uses = dict.fromkeys((name for _, name in in_force), 0)
    sessions: set[int] = set()
    for event in events:
        summary.decisions[event.decision] += 1
        summary.simulated += event.simulated
        sessions.add(hash(event.session))
        if at := time_of(event):
            hours[at.replace(minute=0, second=0, microsecond=0)][event.decision] += 1
            summary.first, summary.last = min(at, summary.first or at), max(at, summary.last or at)
        for name in uses.keys() & {masked.get(name, name) for name in event.rules}:
            uses[name] += 1
        if event.decision == "ask":
            _count_call(frequent["ask"], event)
        if event.decision == "deny" or event.outcome == "denied":
            _count_call(frequent["deny"], event)
    summary.events, summary.sessions = sum(summary.decisions.values()), len(sessions)
    summary.prompts, summary.denials = _top(frequent["ask"], TOP), _top(frequent["deny"], TOP)
    if hours:
        summary.step, summary.periods = _periods(hours)
    for entry, name in sorted(in_force, key=lambda pair: -uses[pair[1]]):
        use = RuleUse(name, entry.rule.effect, entry.source, uses[name])
        (summary.used_rules if use.count else summary.unused_rules).append(use)
    return summary


def _count_call(seen: dict[str, FrequentCall], event: Event) -> None:
    call = summarise_call(event.tool, event.input, 160)
    kind = _kind_of(event) or call
    if kind not in seen:
        if len(seen) >= _MAX_DISTINCT_CALLS:  # The rarer half is dropped, so a count may come out too low.
            kept = sorted(seen.items(), key=lambda pair: -pair[1].count)[: _MAX_DISTINCT_CALLS // 2]
            seen.clear()
            seen |= kept
        seen[kind] = FrequentCall(call, brief(event.reason, 240))
    found = seen[kind]
    found.call = call if found.call == call else kind
    found.count += 1
    found.approved += event.by == "user" and event.outcome == "allowed"
    found.refused += event.by == "user" and event.outcome == "denied"


def _kind_of(event: Event) -> str | None:
    """The program and subcommand, the file or the tool that a call was stopped for, as the event's reason names it."""
    if not (named := _DECIDING_ACTION.match(event.reason)):
        return None
    if named["verb"] == "use":
        return f"{brief(event.tool)} …"
    if named["verb"] != "run":
        return brief(default_redactor(f"{named['verb']} {named['subject']}"), 160)
    command = _COMMAND_NAME.match(named["subject"])
    return brief(default_redactor(f"{command[1]} …"), 160) if command else None


def _top(seen: dict[str, FrequentCall], count: int) -> list[FrequentCall]:
    return sorted(seen.values(), key=lambda each: -each.count)[:count]


def _periods(hours: dict[datetime, Counter[Decision]]) -> tuple[str, list[Period]]:
    """Group the hours by the shortest step that gives few enough bars. Returns the step's name too."""
    first, last = min(hours), max(hours)
    name, length = next(step for step in _HOURS_IN_STEP.items() if (last - first) / _HOUR < step[1] * _MAX_PERIODS)
    start, step = first.replace(hour=first.hour - first.hour % min(length, 24)), length * _HOUR
    counts: list[Counter[Decision]] = [Counter() for _ in range((last - start) // step + 1)]
    for hour, own in hours.items():
        counts[(hour - start) // step].update(own)
    return name, [Period(start + at * step, own["allow"], own["ask"], own["deny"]) for at, own in enumerate(counts)]


def chain_problem(chain: Verification) -> str:
    """What is wrong with a hash chain, as the end of a sentence about it."""
    return f"{'cannot be verified' if chain.newer else 'is broken'} at {chain.file}:{chain.line}: {chain.problem}"


def page(summary: Summary, log: str, chain: Verification, skipped: int) -> str:
    span = f"{summary.first:%Y-%m-%d %H:%M} to {summary.last:%Y-%m-%d %H:%M} UTC" if summary.first else "no calls"
    notes = (
        (summary.simulated, f"{summary.simulated:,} of the decisions come from a dry run, and were not enforced."),
        (skipped, f"Torn or foreign lines skipped: {skipped:,}."),
        (chain.gone, "Its oldest events were pruned." if chain.noted >= chain.gone else _deleted(chain.gone)),
        (chain.newer, "Events from a newer release are left out."),
    )
    state = f"The hash chain {'is intact' if chain.ok else _escape(chain_problem(chain))}."
    filters = ", ".join(f"{name} <code>{_escape(value)}</code>" for name, value in summary.filters.items())
    denials = (_call_row(each) + _number(each.refused) for each in summary.denials)
    prompts = (_call_row(each) + _number(each.approved) + _number(each.refused) for each in summary.prompts)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gatepost report</title>
<style>
{files(__package__).joinpath("report.css").read_text("utf-8")}</style>
</head>
<body>
<h1>gatepost report</h1>
<p class="quiet"><code>{_escape(log)}</code> · {span}</p>
<p class="quiet">{f"Only calls that fit these filters: {filters}." if filters else "No filter was applied."}</p>
<p class="{"quiet" if chain.ok else "alarm"}">{state} {" ".join(note for applies, note in notes if applies)}</p>
{_tiles(summary)}
<h2>Decisions over time</h2>
{_chart(summary.periods, summary.step)}
<h2>Top prompts</h2>
{_table(("Times", "Call", "Approved", "Refused"), prompts, "No call asked.")}
<h2>Top denials</h2>
{_table(("Times", "Call", "By people"), denials, "No call was denied.")}
<h2>Rules never used</h2>
<p class="quiet">These gave no call its decision. An unused deny may still be worth keeping.</p>
{_table(("Effect", "Rule"), map(_rule_row, summary.unused_rules), "None.")}
<h2>Rules in use</h2>
{_table(("Effect", "Rule", "Calls"), (_rule_row(use) + _number(use.count) for use in summary.used_rules), "None.")}
</body>
</html>
"""


def _deleted(count: int) -> str:
    return f"Its first {count:,} events are no longer there, as when old rotated files are deleted."


def _escape(text: str) -> str:
    return html.escape(visible(text))


def _tiles(summary: Summary) -> str:
    sessions = f"{summary.sessions:,} session{'s' * (summary.sessions != 1)}"
    tiles = [f"<div><b>{summary.events:,}</b>calls in {sessions}</div>"]
    for decision, count in summary.decisions.items():
        share = f" · {count / summary.events:.0%}" if summary.events else ""
        tiles.append(f'<div><b>{count:,}</b><i class="{decision}"></i>{_NAMES[decision]}{share}</div>')
    return f'<div class="tiles">{"".join(tiles)}</div>'


def _chart(periods: Sequence[Period], step: str) -> str:
    if not periods:
        return '<p class="quiet">No calls.</p>'
    peak = max(period.allow + period.ask + period.deny for period in periods)
    form = "%Y-%m-%d %H:%M" if "hour" in step else "%Y-%m-%d"
    bars = []
    for period in periods:
        counts = {"deny": period.deny, "ask": period.ask, "allow": period.allow}
        label = f"{period.start:{form}}: " + ", ".join(f"{n:,} {_NAMES[name]}" for name, n in reversed(counts.items()))
        parts = "".join(f'<div class="{name}" style="height:{n / peak:.2%}"></div>' for name, n in counts.items() if n)
        bars.append(f'<div role="img" title="{label}" aria-label="{label}">{parts}</div>')
    ends = "".join(f"<span>{start:{form}}</span>" for start in dict.fromkeys((periods[0].start, periods[-1].start)))
    scale = f'<p class="quiet">Calls per {step}; the tallest bar is {peak:,}.</p>'
    return f'{scale}<div class="chart">{"".join(bars)}</div><div class="axis quiet">{ends}</div>'


def _table(heads: Sequence[str], rows: Iterable[str], empty: str) -> str:
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    textual = ("Call", "Rule", "Effect")
    cells = "".join(f"<th>{head}</th>" if head in textual else f'<th class="n">{head}</th>' for head in heads)
    return f"<table>\n<tr>{cells}</tr>\n{body}\n</table>" if body else f'<p class="quiet">{empty}</p>'


def _number(count: int) -> str:
    return f'<td class="n">{count:,}</td>'


def _explained(subject: str, remark: str) -> str:
    return f'<td class="wide"><code>{_escape(subject)}</code><div class="quiet">{_escape(remark)}</div></td>'


def _call_row(each: FrequentCall) -> str:
    return _number(each.count) + _explained(each.call, each.reason)


def _rule_row(use: RuleUse) -> str:
    return f'<td><i class="{use.effect}"></i>{use.effect}</td>{_explained(use.rule, use.source)}'
