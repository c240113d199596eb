"""What a rule of the person's own needs besides itself to stop the asks about it, and what it would let in."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from gatepost.actions import Delete
from gatepost.engine.judging import judge
from gatepost.engine.overlap import Overlap
from gatepost.engine.remedies import NoRemedy, Remedy, asking_rule
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import UsageError
from gatepost.rules.mistakes import mistakes_in
from gatepost.rules.rule import Rule
from gatepost.rules.targets import Command, Domain, Paths, ToolName
from gatepost.steps import run_blocking
from gatepost.text import brief
from gatepost.verdicts import Cause, Finding
from gatepost.workbench.accidents import accidents_allowed_by
from gatepost.workbench.arbitrary_code import arbitrary_command_allowed_by

_PROGRAMS = {"Read": "cat", "Write": "touch", "Delete": "rm"}


def check_rule(rule: Rule, state: GateState) -> None:
    """Refuse a rule that cannot match what its author meant."""
    for mistake in mistakes_in(rule, state.tools):
        raise UsageError(mistake.problem, help=mistake.fix)


def remedy_for_rule(rule: Rule, state: GateState) -> Remedy:
    """The exceptions that `rule` needs in the ask rules that hold the very thing that it spells."""
    text = rule.match[0]
    exceptions = []
    for finding in _findings_on(rule, state):
        if finding.decision == "deny":
            raise NoRemedy(f"what it names is denied, and no allow outranks that: {finding.reason}")
        if finding.decision == "ask" and finding.rule and (entry := asking_rule(finding, state.policy)):
            exceptions.append((entry, text))
    return Remedy(exceptions=tuple(dict.fromkeys(exceptions)))


def warnings_on(rule: Rule, state: GateState) -> Iterator[str]:
    """What `rule` lets in that it does not spell, and what it spells that would still ask, under this policy."""
    (target,) = rule.targets
    name = target.literal if isinstance(target, ToolName) else None
    if name and name not in state.tools and not name.startswith("mcp_"):
        yield f"No tool that gatepost knows is called `{brief(name)}`. For a command, write `Bash({brief(name)} *)`."
    if line := arbitrary_command_allowed_by(rule, state):
        yield f"This lets any code run, as in `{brief(line)}`."
    if accident := next((each for each in accidents_allowed_by(rule, state) if not each.is_guess), None):
        decision = run_blocking(judge(ToolCall("bash", accident.call.input), state)).verdict.decision
        yield f"{'This also allows' if decision == 'allow' else 'Another rule still stops'} `{accident.run.text}`."
    for finding in _findings_on(rule, state):
        if finding.decision == "ask" and finding.cause is Cause.SAFETY:
            yield "A sensitive or protected file still asks, unless a rule names that very file."
            return


def _findings_on(rule: Rule, state: GateState) -> Iterator[Finding]:
    """The findings on those actions of some sample calls that `rule` covers."""
    for sample, only_deletes in _samples(rule, state):
        judgement = run_blocking(judge(sample, state))
        for finding in judgement.verdict.findings if judgement.call else ():
            assert judgement.call is not None
            if rule.allows(finding.action, judgement.call) and (isinstance(finding.action, Delete) or not only_deletes):
                yield finding


def _samples(rule: Rule, state: GateState) -> Iterator[tuple[ToolCall, bool]]:
    """Calls that stand for what `rule` spells. Where a wildcard was filled with operands, only their deletes count."""
    (target,), overlap = rule.targets, Overlap(state)
    if isinstance(target, Command):
        calls = overlap.sample_calls(target)[:2]
        yield from ((ToolCall("bash", call.input), at > 0) for at, call in enumerate(calls))
    elif isinstance(target, Paths):
        bare = re.sub(r"(?<=[^/*])\*$", "", target.glob.text)  # `.env*` is about `.env` above all.
        for path in (*overlap.sample_paths(target.glob.text, False), *overlap.sample_paths(bare, False)):
            yield ToolCall("bash", {"command": shlex.join((_PROGRAMS[target.kinds[0].__name__], path))}), False
    elif isinstance(target, Domain):
        yield ToolCall("bash", {"command": f"curl https://{target.pattern.replace('*', 'q')}/"}), False
    elif isinstance(target, ToolName) and target.literal:
        yield ToolCall(target.literal, {}), False
