"""`gatepost check`: judge calls without running them."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import nullcontext
from typing import Any

from gatepost.cli.common import add_options, add_policy_options, context_of, open_gate, starting_folder
from gatepost.cli.messages import note
from gatepost.engine.grants import Grant
from gatepost.engine.judging import Judgement, denial
from gatepost.engine.state import ToolCall
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.hosts.agents import HOSTS, host_tools
from gatepost.hosts.hooks.json_text import read_json
from gatepost.paths.repository import project_of
from gatepost.paths.workspace import canonical
from gatepost.policies.documents import Earlier, parse_earlier
from gatepost.stores import existing_store
from gatepost.text import brief, visible
from gatepost.verdicts import Verdict
from gatepost.workbench.checker import host_of
from gatepost.workbench.records import MAX_LINE, numbered_lines
from gatepost.workbench.simulation import SimulatedBudgets, SimulatedSession

EXIT_CODES = {"allow": 0, "deny": 1, "ask": 3}


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits 0 for allow, 1 for deny, 3 for ask and 2 for a mistake; with --batch, 0 once all are judged."
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("command", nargs="?", metavar="COMMAND", help="a shell line, in quotes")
    what.add_argument("--tool", metavar="NAME", help="judge a call to this tool")
    what.add_argument("--batch", metavar="FILE", help='JSON Lines of {"tool", "input"}; - for standard input')
    parser.add_argument("--input", metavar="JSON", help="the input of the call to --tool")
    add_policy_options(parser)
    parser.add_argument("--host", choices=HOSTS, help="the calls use this coding agent's tool names")
    parser.add_argument(
        "--earlier",
        action="append",
        metavar="JSON",
        help='what came before in the session: {"heard": TEXT} or {"tool", "input", "output"}; repeat it for more',
    )
    add_options(parser, "--sandboxed")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each call")


class _CallJudge:
    """Judges the calls of one `gatepost check`, with the grants that a live call would have."""

    def __init__(self, gate: Gate, arguments: Namespace) -> None:
        self._gate, self._cwd, self._sandboxed = gate, starting_folder(gate), arguments.sandboxed
        self._host_sandbox = arguments.sandboxed and bool(arguments.host)
        self._may_hint_at_host = not arguments.host
        self._context = context_of(arguments.context)
        self.malformed = 0
        self._past = SimulatedSession(SimulatedBudgets(gate.state().fetch_spending))
        self._past.simulate(map(_earlier, arguments.earlier or ()), self.judge)

    def judge(self, tool: Any, input: Any, cwd: str | None = None) -> Judgement:
        call = ToolCall(tool, input, canonical(cwd, self._cwd) if cwd else self._cwd)
        judgement = self._gate.judge(
            call,
            sandboxed=self._sandboxed,
            host_sandbox=self._host_sandbox,
            fetch_grants=self._grants,
            context=self._context,
            history=self._past.history,
            fetch_spending=self._past.budgets.spent,
        )
        is_unknown = isinstance(tool, str) and tool not in judgement.state.tools
        if self._may_hint_at_host and is_unknown and (host := host_of(tool)):
            self._may_hint_at_host = False
            note(f"warning: `{tool}` is judged as an unknown tool", f"if it is {host}'s, add `--host {host}`")
        return judgement

    def _grants(self) -> list[Grant]:
        if (store := existing_store()) is None:
            return []
        return store.grants_for(project_of(self._gate.workspace), "")

    def judge_line(self, line: bytes | None, number: int) -> Verdict:
        """Judge one line of a batch. A malformed line is denied, so that each line still gets one answer."""
        try:
            if line is None:
                raise ValueError(f"it is past the limit of {MAX_LINE:,} bytes")
            call = read_json(line.decode())
            if not isinstance(call, dict) or not {"tool", "input"} <= call.keys():
                raise ValueError('it is not an object with "tool" and "input"')
            if not isinstance(call.get("cwd") or "", str):
                raise ValueError('its "cwd" is not a string')
            return self.judge(call["tool"], call["input"], call.get("cwd")).verdict
        except ValueError as error:
            self.malformed += 1
            why = "it is not UTF-8 text" if isinstance(error, UnicodeError) else str(error)
            return denial(self._gate.state(), f"line {number}", None, f"line {number} is malformed: {why}")


def _earlier(text: str) -> Earlier:
    try:
        return parse_earlier(read_json(text))
    except ValueError as error:
        raise UsageError(str(error), place="--earlier") from error


def main(arguments: Namespace) -> int:
    if arguments.input is not None and arguments.tool is None:
        raise UsageError("`--input` goes with `--tool`")
    gate = open_gate(arguments, tools=host_tools(arguments.host) if arguments.host else ())
    calls = _CallJudge(gate, arguments)
    if gate.state().policy.settings.dry_run and not arguments.json:
        note("warning: the policy has `dry_run = true`, so in use its asks and denies are only logged")
    if arguments.batch is not None:
        return _batch(calls, arguments)
    if arguments.tool is None:
        judgement = calls.judge("bash", {"command": arguments.command})
    else:
        try:
            judgement = calls.judge(arguments.tool, read_json(arguments.input or "{}"))
        except ValueError as error:
            raise UsageError(str(error), place="--input", help="""write it like '{"path": "a.txt"}'""") from error
    if arguments.json:
        print(json.dumps(judgement.verdict.as_dict()))
    else:
        from gatepost.cli.explain import explain

        explain(judgement)
    return EXIT_CODES[judgement.verdict.decision]


def _batch(calls: _CallJudge, arguments: Namespace) -> int:
    counts: Counter[str] = Counter()
    piped = arguments.batch == "-"
    with nullcontext(sys.stdin.buffer) if piped else open(arguments.batch, "rb") as file:
        for number, line in numbered_lines(file.readline, arguments.batch):
            verdict = calls.judge_line(line, number)
            counts[verdict.decision] += 1
            print(json.dumps(verdict.as_dict()) if arguments.json else _summary(verdict), flush=piped)
    sys.stdout.flush()
    if calls.malformed:
        fix = 'a batch has one JSON object on each line, such as {"tool": "bash", "input": {"command": "ls"}}'
        note(f"warning: malformed lines, each denied: {calls.malformed:,}", fix)
    if not arguments.json:
        note(f"{counts['allow']:,} allowed, {counts['ask']:,} to ask about, {counts['deny']:,} denied")
    return 0


def _summary(verdict: Verdict) -> str:
    input = verdict.input if isinstance(verdict.input, dict) else {}
    command = input.get("command") if verdict.tool in ("bash", "Bash") else None
    call = command if isinstance(command, str) else f"{verdict.tool} {json.dumps(input) if input else ''}".strip()
    line = f"{verdict.decision:<5}  {brief(call, 100)}"
    return line if verdict.decision == "allow" else f"{line}\n         {visible(verdict.reason)}"
