"""A summary as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from importlib.resources import files

from gatepost.audit import Verification
from gatepost.text import visible
from gatepost.workbench.summary import Frequent, Period, RuleUse, Summary

_NAMES = {"allow": "allowed", "ask": "asked", "deny": "denied"}
_NO_CONTENT = "default-src 'none'; style-src 'unsafe-inline'"


def page(summary: Summary, log: str, chain: Verification, skipped: int) -> str:
    span = f"{summary.first:%Y-%m-%d %H:%M} to {summary.last:%Y-%m-%d %H:%M} UTC" if summary.first else "no calls"
    notes = [f"{summary.simulated:,} of the decisions come from a dry run, and were not enforced."] * bool(
        summary.simulated
    )
    notes += [f"Torn or foreign lines skipped: {skipped:,}."] * bool(skipped)
    notes += ["Events from a newer release are left out."] * chain.newer
    broken = f"{chain.file}:{chain.line}: {chain.problem}"
    state = "cannot be verified" if chain.newer else "is broken"
    verdict = "The hash chain is intact." if chain.ok else f"The hash chain {state} at {_text(broken)}."
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_NO_CONTENT}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gatepost report</title>
<style>
{files(__package__).joinpath("report.css").read_text("utf-8")}</style>
</head>
<body>
<h1>gatepost report</h1>
<p class="quiet"><code>{_text(log)}</code> · {span}</p>
<p class="{"quiet" if chain.ok else "alarm"}">{verdict} {" ".join(notes)}</p>
{_tiles(summary)}
<h2>Decisions over time</h2>
{_chart(summary.periods, summary.step)}
<h2>Top prompts</h2>
{_table(("Times", "Call", "Approved", "Refused"), map(_prompt_row, summary.prompts), "No call asked.")}
<h2>Top denials</h2>
{_table(("Times", "Call"), map(_denial_row, summary.denials), "No call was denied.")}
<h2>Rules never used</h2>
<p class="quiet">These gave no call its decision. An unused deny may still be worth keeping.</p>
{_table(("Effect", "Rule"), map(_rule_row, summary.unused_rules), "None.")}
<h2>Rules in use</h2>
{_table(("Effect", "Rule", "Calls"), (_rule_row(use) + _number(use.count) for use in summary.used_rules), "None.")}
</body>
</html>
"""


def _text(text: str) -> str:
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
        told = f"{period.start:{form}}: " + ", ".join(f"{n:,} {_NAMES[name]}" for name, n in reversed(counts.items()))
        parts = "".join(f'<div class="{name}" style="height:{n / peak:.2%}"></div>' for name, n in counts.items() if n)
        bars.append(f'<div role="img" title="{told}" aria-label="{told}">{parts}</div>')
    ends = "".join(f"<span>{start:{form}}</span>" for start in dict.fromkeys((periods[0].start, periods[-1].start)))
    scale = f'<p class="quiet">Calls per {step}; the tallest bar is {peak:,}.</p>'
    return f'{scale}<div class="chart">{"".join(bars)}</div><div class="axis quiet">{ends}</div>'


def _table(heads: Sequence[str], rows: Iterable[str], empty: str) -> str:
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    cells = "".join(
        f"<th>{head}</th>" if head in ("Call", "Rule", "Effect") else f'<th class="n">{head}</th>' for head in heads
    )
    return f"<table>\n<tr>{cells}</tr>\n{body}\n</table>" if body else f'<p class="quiet">{empty}</p>'


def _number(count: int) -> str:
    return f'<td class="n">{count:,}</td>'


def _explained(subject: str, remark: str) -> str:
    return f'<td class="wide"><code>{_text(subject)}</code><div class="quiet">{_text(remark)}</div></td>'


def _denial_row(each: Frequent) -> str:
    return _number(each.count) + _explained(each.call, each.reason)


def _prompt_row(each: Frequent) -> str:
    return _denial_row(each) + _number(each.approved) + _number(each.refused)


def _rule_row(use: RuleUse) -> str:
    return f'<td><i class="{use.effect}"></i>{use.effect}</td>{_explained(use.rule, use.source)}'
