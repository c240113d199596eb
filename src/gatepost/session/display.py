"""Draws a verdict for a person at a terminal. Text from a model is shown with its control characters escaped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gatepost.actions import Span
from gatepost.text import brief, visible
from gatepost.verdicts import Cause, Finding, Verdict, label

COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}
MAX_ROWS = 40


def console(file: IO[str] | None = None) -> Console:
    """A console that prints text as it is, and never reads it as markup."""
    return Console(file=file, markup=False, emoji=False, highlight=False)


def show_call(out: Console, verdict: Verdict) -> None:
    """Print the command with the parts that led to an ask or a deny marked, or else the tool and its input."""
    fields = dict(verdict.input) if isinstance(verdict.input, dict) else {}
    if isinstance(fields.get("command"), str):
        deciding = (finding.action for finding in verdict.findings if finding.decision == verdict.decision != "allow")
        spans = [span for action in deciding if (span := getattr(action, "span", None)) and span[0] < span[1]]
        for line in command_rows(fields.pop("command"), spans, COLOURS[verdict.decision], max(out.width - 2, 20)):
            out.print(line, soft_wrap=True)
    else:
        out.print(Text(f"  {visible(verdict.tool)}", "bold"))
    for name, value in fields.items():
        for row in field_rows(name, value if isinstance(value, str) else repr(value)):
            out.print(Padding(row, (0, 0, 0, 4), expand=False))


def field_rows(name: str, value: str) -> list[Text]:
    """The rows for one field of an input. Several lines each start with a bar, so none can pass for gatepost's own."""
    if "\n" not in value.removesuffix("\n"):
        return [Text.assemble((f"{visible(name)}: ", "dim"), visible(value))]
    lines = value.removesuffix("\n").split("\n")
    return [Text(f"{visible(name)}:", "dim"), *(Text.assemble(("| ", "dim"), visible(line)) for line in lines)]


def show_reasons(out: Console, verdict: Verdict) -> None:
    """Print each action with its decision, rule and source, and then the decision on the whole call."""
    shown = list(verdict.findings)
    if len(shown) > MAX_ROWS:
        shown = sorted(shown, key=lambda finding: finding.decision != verdict.decision)[:MAX_ROWS]
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column("", no_wrap=True)
    table.add_column("action", no_wrap=True)
    for heading in ("", "rule", "source"):
        table.add_column(heading, overflow="fold")
    for finding in shown:
        verb, subject = label(finding.action, verdict.workspace)
        decision = Text(finding.decision, COLOURS[finding.decision])
        table.add_row(
            decision, verb, Text(brief(subject, 80)), Text(brief(finding.rule or "-")), _source(finding, verdict)
        )
    out.print()
    out.print(table)
    if hidden := len(verdict.findings) - len(shown):
        out.print(Text(f"  and {hidden:,} more", "dim"))
    out.print()
    if verdict.runs and verdict.decision != "deny":
        out.print(
            Text("It runs in the sandbox.", "dim")
            if verdict.runs == "confined"
            else Text("It runs outside the sandbox.", "bold")
        )
    decision = Text(verdict.decision, f"bold {COLOURS[verdict.decision]}")
    out.print(Text.assemble(decision, ": ", visible(verdict.reason)))


def show_diff(out: Console, diff: str) -> None:
    for line in diff.removesuffix("\n").split("\n"):
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
        out.print(Text(f"  {visible(line, keep=chr(9))}", colour))


def _source(finding: Finding, verdict: Verdict) -> Text:
    source = f"{verdict.mode} mode" if finding.cause is Cause.MODE else finding.source
    return Text(visible(source.removeprefix(f"{verdict.workspace}/")))


def command_rows(command: str, spans: Iterable[Span], colour: str, width: int) -> Iterator[Text]:
    """The command's rows, each followed by carets under any part of `spans`, which show without colour too."""
    marks = bytearray(len(command))
    for start, end in spans:
        marks[start:end] = b"\1" * len(marks[start:end])
    row, carets = Text("  "), "  "
    for char, decides in zip(f"{command.removesuffix(chr(10))}\n", (*marks, 0), strict=False):
        shown = visible(char)
        if char == "\n" or len(carets) + cell_len(shown) > width + 2:
            yield row
            if "^" in carets:
                yield Text(carets.rstrip(), colour)
            # A wrapped row starts with an ellipsis, to tell it from a new line, which would be a new command.
            row, carets = (Text("  ") if char == "\n" else Text("… ", "")), "  "
        if char != "\n":
            row.append(shown, f"bold {colour}" if decides else None)
            carets += ("^" if decides else " ") * cell_len(shown)
