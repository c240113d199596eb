"""What another policy would have said of recorded calls. Memory does not grow with their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from gatepost.audit import REDACTED
from gatepost.engine.judging import Judgement
from gatepost.tools.inputs import strings_in
from gatepost.verdicts import STRICTNESS, Cause, Decision, Finding, Verdict
from gatepost.workbench.bench import Bench, summarise
from gatepost.workbench.records import Record

MAX_GROUPS = 1000
MAX_EXAMPLES = 3
_LOOKS = 50
"""How many of a group's calls are looked at for examples that differ."""
_NEEDS_NO_RULE = "it needs no rule"
_MASKED = "a secret was masked in the log, and the real text may be judged differently"
_UNDESCRIBED = "the tool is not described here, and may have been where the call was made"


class Example(Struct, frozen=True):
    call: str
    place: str


class Group(Struct, kw_only=True):
    calls: int = 0
    examples: list[Example] = field(default_factory=list)

    def add(self, record: Record, *, first: bool = False) -> None:
        self.calls += 1
        if first or (len(self.examples) < MAX_EXAMPLES and self.calls <= _LOOKS):
            call = summarise(record.tool, record.input)
            others = [example for example in self.examples if example.call != call]
            if first:
                self.examples = [Example(call, record.place), *others][:MAX_EXAMPLES]
            elif others == self.examples:
                self.examples.append(Example(call, record.place))


class Change(Group, kw_only=True):
    """The calls whose decision changes in one way, for one cause."""

    before: Decision
    after: Decision
    rule: str
    """The rule that decides them now; or the mode, default or check that does."""
    was: str
    """The rules that decided them before, if any did."""
    uncertain: int = 0
    refused: int = 0
    """How many of them a person, or a person's rule, had refused."""


class Doubt(Group, kw_only=True):
    """Calls whose new decision, changed or not, cannot be relied on."""

    why: str


class Replay(Struct, frozen=True):
    calls: int
    changed: int
    newly_allowed: int
    uncertain: int
    before: dict[Decision, int]
    after: dict[Decision, int]
    changes: list[Change]
    """Newly allowed calls first, then others that are looser, then those that are stricter."""
    doubts: list[Doubt]


def replay(records: Iterable[Record], new: Bench, old: Bench, *, as_recorded: bool) -> Replay:
    """Compare `new` with `old`; with `as_recorded`, with a call's logged decision where it has one."""
    tally: Counter[tuple[Decision, Decision]] = Counter()
    changes: dict[tuple[Decision, Decision, str, str], Change] = {}
    doubts: dict[str, Doubt] = {}
    reads_input = any(entry.rule.when for bench in (new, old) for entry in bench.policy.entries())
    for record in records:
        judgement = new.judge(record)
        after = judgement.verdict.decision
        if as_recorded and record.decision:
            earlier, before = None, record.decision
        else:
            earlier = old.judge(record).verdict
            before = earlier.decision
        tally[before, after] += 1
        why = _doubt(record, judgement, reads_input, changed=earlier is None and before != after)
        if why:
            (doubts.get(why) or doubts.setdefault(why, Doubt(why=why))).add(record)
        if before == after:
            continue
        key = before, after, _cause(judgement.verdict, earlier), ", ".join(earlier.rules if earlier else record.rules)
        if key not in changes and len(changes) >= MAX_GROUPS:
            key = before, after, "other rules", ""
        change = changes.get(key) or changes.setdefault(
            key, Change(before=before, after=after, rule=key[2], was=key[3])
        )
        change.add(record, first=record.refused and after == "allow" and change.refused < _LOOKS)
        change.uncertain += bool(why)
        change.refused += record.refused
    return Replay(
        calls=tally.total(),
        changed=sum(change.calls for change in changes.values()),
        newly_allowed=tally["ask", "allow"] + tally["deny", "allow"],
        uncertain=sum(doubt.calls for doubt in doubts.values()),
        before={one: sum(tally[one, other] for other in STRICTNESS) for one in STRICTNESS},
        after={one: sum(tally[other, one] for other in STRICTNESS) for one in STRICTNESS},
        changes=sorted(changes.values(), key=_urgency),
        doubts=list(doubts.values()),
    )


def _urgency(change: Change) -> tuple[bool, int, int, int, str]:
    before, after = STRICTNESS[change.before], STRICTNESS[change.after]
    return after > before, after if after < before else -after, -before, -change.calls, change.rule


def _cause(verdict: Verdict, earlier: Verdict | None) -> str:
    if verdict.decision != "allow":
        return _name(verdict.deciding)
    findings = [finding for finding in verdict.findings if finding.cause is not Cause.NO_RULE_NEEDED]
    if earlier and len(earlier.findings) == len(verdict.findings):  # credit only what lifted a former ask or deny
        pairs = zip(verdict.findings, earlier.findings, strict=True)
        findings = [now for now, then in pairs if then.decision != "allow"]
    else:
        findings = [finding for finding in findings if finding.rule] or findings
    return ", ".join(sorted(set(map(_name, findings)))[:4]) or _NEEDS_NO_RULE


def _name(finding: Finding) -> str:
    """What decided, in words that do not depend on the call."""
    if finding.rule:
        return finding.rule
    if finding.by_default:
        return finding.ruling
    if finding.cause is Cause.NO_RULE_NEEDED:
        return _NEEDS_NO_RULE
    return "path safety" if finding.cause is Cause.SAFETY else "the call cannot be judged"


def _doubt(record: Record, judgement: Judgement, reads_input: bool, *, changed: bool) -> str | None:
    call = judgement.call
    # A mask in a file's new content changes nothing, unless a rule looks there.
    whole = reads_input or call is None or not call.tool.fields
    judged = () if call is None else [field.rpartition(".")[2] for field, _ in call.tool.fields]
    if any(REDACTED in text and (whole or key in judged) for key, text in strings_in(judgement.verdict.input)):
        return _MASKED
    if REDACTED in record.tool or REDACTED in (record.cwd or ""):
        return _MASKED
    return _UNDESCRIBED if changed and call and not record.host and record.tool not in judgement.state.tools else None
