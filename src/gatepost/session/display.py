"""A verdict, drawn for a person at a terminal. Whatever came from a model is shown as text, with escapes visible."""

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
from gatepost.verdicts import Finding, Verdict, label

COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}
MAX_ROWS = 40


def console(file: IO[str] | None = None) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False)


def command_of(verdict: Verdict) -> str | None:
    """The shell line that the findings' spans point into."""
    command = verdict.input.get("command") if isinstance(verdict.input, dict) else None
    return command if isinstance(command, str) else None


def deciding_spans(verdict: Verdict) -> list[Span]:
    if verdict.decision == "allow":
        return []
    spans = (
        getattr(finding.action, "span", None) for finding in verdict.findings if finding.decision == verdict.decision
    )
    return [span for span in spans if span and span[0] < span[1]]


def show_call(out: Console, verdict: Verdict) -> None:
    """The command with its deciding parts marked, or the tool and its input."""
    command = command_of(verdict)
    if command is not None:
        for line in command_rows(command, deciding_spans(verdict), COLOURS[verdict.decision], max(out.width - 2, 20)):
            out.print(line, soft_wrap=True)
    else:
        out.print(Text(f"  {visible(verdict.tool)}", "bold"))
    fields = verdict.input.items() if isinstance(verdict.input, dict) else ()
    for name, value in fields:
        if name != "command" or command is None:
            for row in field_rows(name, value if isinstance(value, str) else repr(value)):
                out.print(Padding(row, (0, 0, 0, 4), expand=False))


def field_rows(name: str, value: str) -> list[Text]:
    """Text of several lines, such as a patch, stands behind a bar, so that no line passes for one of ours."""
    if "\n" not in value.removesuffix("\n"):
        return [Text.assemble((f"{visible(name)}: ", "dim"), visible(value))]
    lines = value.removesuffix("\n").split("\n")
    return [Text(f"{visible(name)}:", "dim"), *(Text.assemble(("| ", "dim"), visible(line)) for line in lines)]


def show_findings(out: Console, verdict: Verdict) -> None:
    """Each action, with its decision, rule and source."""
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
    out.print(table)
    if hidden := len(verdict.findings) - len(shown):
        out.print(Text(f"  and {hidden:,} more", "dim"))


def show_decision(out: Console, verdict: Verdict) -> None:
    decision = Text(verdict.decision, f"bold {COLOURS[verdict.decision]}")
    out.print(Text.assemble(decision, ": ", visible(verdict.reason)))


def show_diff(out: Console, diff: str) -> None:
    for line in diff.removesuffix("\n").split("\n"):
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
        out.print(Text(f"  {visible(line, keep=chr(9))}", colour))


def _source(finding: Finding, verdict: Verdict) -> Text:
    source = f"{verdict.mode} mode" if finding.source == "mode" else finding.source
    return Text(visible(source.removeprefix(f"{verdict.workspace}/")))


def command_rows(command: str, spans: Iterable[Span], colour: str, width: int) -> Iterator[Text]:
    """The command's rows, each followed by a row of carets if some of it decided. Carets show without colour too."""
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
            # A row that only goes on is told apart from a new line, which would be a new command.
            row, carets = (Text("  ") if char == "\n" else Text("… ", "")), "  "
        if char != "\n":
            row.append(shown, f"bold {colour}" if decides else None)
            carets += ("^" if decides else " ") * cell_len(shown)
