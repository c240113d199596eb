"""Compares two policies' decisions on recorded calls. Memory does not grow with the number of calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from gatepost.audit import REDACTED
from gatepost.engine.judging import Judgement
from gatepost.rules.earlier import USES_TEXTS
from gatepost.tools.inputs import strings_in
from gatepost.verdicts import STRICTNESS, Cause, Decision, Finding, Verdict
from gatepost.workbench.checker import Checker, summarise_call
from gatepost.workbench.records import Record

MAX_GROUPS = 1000
MAX_EXAMPLES = 3
_MAX_SEARCHED = 50
"""How many of a group's calls are searched for different examples."""
_NEEDS_NO_RULE = "it needs no rule"
_MASKED = "a secret was masked in the log, and the real text may be judged differently"
_NO_TEXTS = "a rule goes by where a value came from, and a log holds no texts of users or tools"
_UNDESCRIBED = "the tool is not described here, and may have been where the call was made"


class Example(Struct, frozen=True):
    """A call on one line, and its place in the log."""

    call: str
    place: str


class Group(Struct, kw_only=True):
    """A count of calls that have something in common, with a few examples."""

    calls: int = 0
    examples: list[Example] = field(default_factory=list)

    def add(self, record: Record, *, first: bool = False) -> None:
        """Count a call. With `first`, it becomes the first example even if there are enough."""
        self.calls += 1
        if first or (len(self.examples) < MAX_EXAMPLES and self.calls <= _MAX_SEARCHED):
            new = Example(summarise_call(record.tool, record.input), record.place)
            others = [example for example in self.examples if example.call != new.call]
            if first:
                self.examples = [new, *others][:MAX_EXAMPLES]
            elif others == self.examples:
                self.examples.append(new)


class Change(Group, kw_only=True):
    """The calls whose decision changes in the same way, because of the same rule."""

    before: Decision
    after: Decision
    rule: str
    """The rule that decides them now, or else the mode, default or check that does."""
    was: str
    """The rules that decided them before, if any did."""
    uncertain: int = 0
    refused: int = 0
    """How many of them a person, or a person's rule, had refused."""


class Uncertain(Group, kw_only=True):
    """Calls whose new decision, changed or not, cannot be relied on."""

    why: str


class Replay(Struct, frozen=True):
    """The result of a replay, as `gatepost replay --json` prints it."""

    calls: int
    changed: int
    newly_allowed: int
    uncertain: int
    before: dict[Decision, int]
    after: dict[Decision, int]
    changes: list[Change]
    """Newly allowed calls first, then others that are looser, then those that are stricter."""
    doubts: list[Uncertain]


def replay(records: Iterable[Record], new: Checker, old: Checker, *, as_recorded: bool) -> Replay:
    """Compare `new` with `old`. With `as_recorded`, a call's logged decision is used in place of `old`'s."""
    tally: Counter[tuple[Decision, Decision]] = Counter()
    changes: dict[tuple[Decision, Decision, str, str], Change] = {}
    doubts: dict[str, Uncertain] = {}
    has_conditions = any(entry.rule.when for checker in (new, old) for entry in checker.policy.entries())
    has_conditions |= any(limit.sum for checker in (new, old) for limit in checker.policy.limits)
    for record in records:
        judgement = new.judge_next(record)
        after = judgement.verdict.decision
        if as_recorded and record.decision:
            earlier, before = None, record.decision
        else:
            earlier = old.judge_next(record).verdict
            before = earlier.decision
        tally[before, after] += 1
        why = _why_uncertain(record, judgement, has_conditions, changed=earlier is None and before != after)
        if why:
            doubts.setdefault(why, Uncertain(why=why)).add(record)
        if before == after:
            continue
        rule, was = _decided_by(judgement.verdict, earlier), ", ".join(earlier.rules if earlier else record.rules)
        if (before, after, rule, was) not in changes and len(changes) >= MAX_GROUPS:
            rule, was = "other rules", ""
        change = changes.setdefault((before, after, rule, was), Change(before=before, after=after, rule=rule, was=was))
        change.add(record, first=record.refused and after == "allow" and change.refused < _MAX_SEARCHED)
        change.uncertain += bool(why)
        change.refused += record.refused
    return Replay(
        calls=tally.total(),
        changed=sum(change.calls for change in changes.values()),
        newly_allowed=tally["ask", "allow"] + tally["deny", "allow"],
        uncertain=sum(doubt.calls for doubt in doubts.values()),
        before={one: sum(tally[one, other] for other in STRICTNESS) for one in STRICTNESS},
        after={one: sum(tally[other, one] for other in STRICTNESS) for one in STRICTNESS},
        changes=sorted(changes.values(), key=_display_order),
        doubts=list(doubts.values()),
    )


def _display_order(change: Change) -> tuple[bool, int, int, int, str]:
    before, after = STRICTNESS[change.before], STRICTNESS[change.after]
    return after > before, after if after < before else -after, -before, -change.calls, change.rule


def _decided_by(verdict: Verdict, earlier: Verdict | None) -> str:
    """The rules or modes that a new decision is due to. An allow is due to what lifted the earlier asks or denies."""
    if verdict.decision != "allow":
        return _decider(verdict.deciding)
    findings = [finding for finding in verdict.findings if finding.cause is not Cause.NO_RULE_NEEDED]
    if earlier and len(earlier.findings) == len(verdict.findings):
        pairs = zip(verdict.findings, earlier.findings, strict=True)
        findings = [now for now, then in pairs if then.decision != "allow"]
    else:
        findings = [finding for finding in findings if finding.rule] or findings
    return ", ".join(sorted(set(map(_decider, findings)))[:4]) or _NEEDS_NO_RULE


def _decider(finding: Finding) -> str:
    """What gave a finding its decision, in words that are the same for every call."""
    if finding.rule:
        return finding.rule
    if finding.by_default:
        return finding.ruling
    if finding.cause is Cause.NO_RULE_NEEDED:
        return _NEEDS_NO_RULE
    if finding.cause is Cause.SANDBOX:
        return "a way out of the sandbox"
    return "path safety" if finding.cause is Cause.SAFETY else "the call cannot be judged"


def _why_uncertain(record: Record, judgement: Judgement, has_conditions: bool, *, changed: bool) -> str | None:
    """Why the real call might be judged differently from its record, if it might."""
    call = judgement.call
    # A masked secret in a field such as a file's new content matters only to a rule with a `when` condition.
    any_field = has_conditions or call is None or not call.tool.fields
    judged = () if call is None else [field.rpartition(".")[2] for field, _ in call.tool.fields]
    if any(REDACTED in text and (any_field or key in judged) for key, text in strings_in(judgement.verdict.input)):
        return _MASKED
    if any(REDACTED in text for _, text in strings_in([record.tool, record.cwd, record.context])):
        return _MASKED
    if call and USES_TEXTS in call.memo:
        return _NO_TEXTS
    return _UNDESCRIBED if changed and call and not record.host and record.tool not in judgement.state.tools else None
