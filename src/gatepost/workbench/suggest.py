"""The fewest, narrowest rules that would have spared recorded calls their prompts: a greedy set cover."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from msgspec import Struct, field

from gatepost.actions import Action, FileAction, Run, Use
from gatepost.audit import REDACTED, default_redactor
from gatepost.engine.judging import Judgement
from gatepost.engine.state import GateState
from gatepost.policies.modes import by_default
from gatepost.rules.call import Call
from gatepost.rules.matching import CERTAIN
from gatepost.rules.targets import Command
from gatepost.text import brief
from gatepost.tools.inputs import strings_in
from gatepost.verdicts import Cause, Finding, label
from gatepost.workbench import toml_text
from gatepost.workbench.bench import Bench, summarise
from gatepost.workbench.breadth import anything_allowed_by
from gatepost.workbench.candidates import (
    ACCEPT_EDITS,
    KNOWN,
    Candidate,
    allow_rule,
    candidates,
    stem_of,
    without_secrets,
)
from gatepost.workbench.programs import runs_inline_code
from gatepost.workbench.records import Record

MAX_RULES = 20
MIN_CALLS = 2
_VARIANTS = (1, 1, 3, 3)
"""By a candidate's width: how many different things it must have been seen to cover."""
_EXAMPLES, _EXAMPLE_LENGTH = 2, 60

Need: TypeAlias = frozenset[Candidate]
"""One ask, as the candidates of which any one would lift it."""
Needs: TypeAlias = frozenset[Need]
"""All that one call asks about."""


class Suggested(Struct, frozen=True):
    rule: str
    calls: int
    """How many of the spared calls it has a part in."""
    sessions: int
    examples: tuple[str, ...]
    risk: str


class Suggestion(Struct, frozen=True):
    calls: int
    prompts: int
    spared: int
    mode: Suggested | None
    rules: tuple[Suggested, ...]
    left: dict[str, int]
    """The prompts that remain, by why."""
    unanswered: int
    """How many prompts were left to a host, and may have been refused there."""


class _Prompts(Struct):
    """Calls that ask about the same things."""

    by_session: Counter[str] = field(default_factory=Counter)

    @property
    def weight(self) -> float:
        """What one session does again and again says less about the next than what many sessions do."""
        return sum(1 + math.log(count) for count in self.by_session.values())


class _Evidence:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._may_accept_edits = bench.policy.mode("accept-edits") == "accept-edits"
        self.calls = self.prompts = 0
        self.left: Counter[str] = Counter()
        self.asked: defaultdict[Needs, _Prompts] = defaultdict(_Prompts)
        self.examples: dict[Need, str] = {}
        self.variants: defaultdict[Candidate, set[int]] = defaultdict(set)
        self._refused: dict[str, tuple[Action, Call]] = {}
        self._answer_unknown: dict[int, bool] = {}
        self._inline: dict[tuple[str, ...], tuple[Action, Call]] = {}
        """One command of each kind that was given code."""
        self._sample: GateState | None = None

    @property
    def unanswered(self) -> int:
        return sum(self._answer_unknown.values())

    def add(self, record: Record) -> None:
        judgement = self._bench.judge(record)
        call, asks = judgement.call, judgement.verdict.decision == "ask"
        if call and record.refused:
            self._refused |= {repr((a, call.name, call.cwd)): (a, call) for a in _blamed(judgement)}
        if asks and record.call_id:
            # A call stands in the audit log and in the transcript, and in that of a resumed session again.
            key = hash((record.call_id, record.tool, repr(default_redactor(record.input))))
            repeated = key in self._answer_unknown
            self._answer_unknown[key] = record.deferred and self._answer_unknown.get(key, True)
            if repeated and not record.call_id.isdigit():
                return
        self.calls += 1
        self.prompts += asks
        if asks and record.refused:
            self.left["they were refused"] += 1
        elif asks and call:
            self._sample = judgement.state
            self._add_prompt(record, call, judgement.verdict.asks)

    def _add_prompt(self, record: Record, call: Call, asks: list[Finding]) -> None:
        inline = [f.action for f in asks if isinstance(f.action, Run) and runs_inline_code(f.action)]
        if inline:
            self.left["they run inline code"] += 1
            for run in inline:
                stem = stem_of(run.plain or run.argv, call.catalogue) or run.argv[:1]
                # Code on standard input leaves the words alone, so even an exact rule would allow it.
                self._inline[(*run.must_spell, *(run.argv if run.stdin else stem))] = run, call
            return
        if not all(finding.liftable for finding in asks):
            self.left["an ask rule or path safety holds them"] += 1
            return
        masked = _masked(call)
        needs = []
        for finding in asks:
            found = candidates(finding.action, call, approved=record.approved, masked=masked)
            edits = self._may_accept_edits and finding.cause is Cause.MODE and _is_edit(finding.action, call)
            needs.append((frozenset((*found, ACCEPT_EDITS) if edits else found), finding.action))
        if not all(need for need, _ in needs):
            self.left["no safe rule covers them"] += 1
            return
        for need, action in needs:
            if need not in self.examples:
                self.examples[need] = _example(action, call, whole=masked is not None)
            for candidate in need:
                if len(seen := self.variants[candidate]) < max(_VARIANTS):
                    seen.add(_identity(action))
        self.asked[frozenset(need for need, _ in needs)].by_session[record.session] += 1

    def forbids(self, candidate: Candidate) -> bool:
        """Whether this would allow something that was refused, or code that was given inline, or anything at all."""
        if candidate == ACCEPT_EDITS:
            return any(_is_edit(action, call) for action, call in self._refused.values())
        rule = allow_rule(candidate.rule)
        if rule is None or self._sample is None or any(rule.allows(*each) for each in self._inline.values()):
            return True
        (target,) = rule.targets
        for action, call in self._refused.values():
            # A refusal holds however the command is spelled.
            if rule.allows(action, call) or (isinstance(target, Command) and target.possibly(action, call) is CERTAIN):
                return True
        return anything_allowed_by(rule, self._sample) is not None


def _blamed(judgement: Judgement) -> list[Action]:
    """What a refusal was about. In `deploy | tail` it was not `tail`."""
    held = [finding.action for finding in judgement.verdict.findings if finding.decision != "allow"]
    return [action for action in held if not (isinstance(action, Run) and action.known)] or held


def _is_edit(action: Action, call: Call) -> bool:
    decisions = (by_default(action, call, "mode", mode).decision for mode in ("default", "accept-edits"))
    return tuple(decisions) == ("ask", "allow")


def _example(action: Action, call: Call, *, whole: bool) -> str:
    """With `whole`, the call as it was written: its actions have the values of its variables filled in."""
    if whole or isinstance(action, Use):
        text = summarise(call.name, call.input, 2 * _EXAMPLE_LENGTH)
    else:
        verb, subject = label(action, call.workspace.root)
        text = subject if verb == "run" else f"{verb} {subject}"
    return brief(without_secrets(text), _EXAMPLE_LENGTH)


def _identity(action: Action) -> int:
    if isinstance(action, Run):
        return hash(action.argv)
    return hash(action.path if isinstance(action, FileAction) else action.tool if isinstance(action, Use) else "")


def _masked(call: Call) -> str | None:
    if not call.tool.command:
        return None
    text = "\n".join(text for _, text in strings_in(call.input))
    masked: str = default_redactor(text)
    return masked if REDACTED in masked else None


def suggest(
    records: Iterable[Record], bench: Bench, *, max_rules: int = MAX_RULES, min_calls: int = MIN_CALLS
) -> Suggestion:
    """Rules to add to the policy on `bench`. Each spares at least `min_calls` calls that would ask under it."""
    evidence = _Evidence(bench)
    for record in records:
        evidence.add(record)
    asked = evidence.asked
    usable = {c for c, seen in evidence.variants.items() if len(seen) >= _VARIANTS[c.width]}
    chosen = _choose(evidence, usable, max_rules, min_calls)
    spared = {needs: prompts for needs, prompts in asked.items() if _is_met(needs, chosen)}
    count = _count(spared.values())
    evidence.left["they are rare, or like something that was refused"] += _count(asked.values()) - count
    described = {candidate: _describe(candidate, spared, evidence.examples) for candidate in chosen}
    mode = described.pop(ACCEPT_EDITS, None)
    rules = tuple(sorted(described.values(), key=lambda each: (-each.calls, each.rule)))
    left = dict((+evidence.left).most_common())
    return Suggestion(evidence.calls, evidence.prompts, count, mode, rules, left, evidence.unanswered)


def _count(prompts: Iterable[_Prompts]) -> int:
    return sum(each.by_session.total() for each in prompts)


def _is_met(needs: Needs, chosen: set[Candidate]) -> bool:
    return all(not need.isdisjoint(chosen) for need in needs)


def _choose(evidence: _Evidence, usable: set[Candidate], max_rules: int, min_calls: int) -> set[Candidate]:
    asked = {needs: (prompts.weight, prompts.by_session.total()) for needs, prompts in evidence.asked.items()}
    chosen: set[Candidate] = set()
    while True:
        ranked = _ranked(asked, chosen, usable, min_calls)
        if len(chosen - {ACCEPT_EDITS}) >= max_rules:
            ranked = [candidate for candidate in ranked if candidate == ACCEPT_EDITS]
        if ranked:
            usable.remove(ranked[0])
            chosen |= set() if evidence.forbids(ranked[0]) else {ranked[0]}
        elif needless := _needless(asked, chosen, usable, min_calls):
            chosen.remove(needless)  # for good; a narrower rule may now take its place
        else:
            return chosen


def _needless(
    asked: Mapping[Needs, tuple[float, int]], chosen: set[Candidate], usable: set[Candidate], min_calls: int
) -> Candidate | None:
    """A rule that later ones overtook, whose partner never came, or that is as wide as it is for a one-off's sake."""
    met = {needs: calls for needs, (_, calls) in asked.items() if _is_met(needs, chosen)}
    for candidate in sorted(chosen, key=lambda each: (-each.width, each.rule)):
        rest = chosen - {candidate}
        total = 0
        instead: Counter[Candidate] = Counter()
        for needs, calls in met.items():
            if own := [need for need in needs if need.isdisjoint(rest)]:
                total += calls
                narrower = (other for other in frozenset.intersection(*own) & usable if other.width < candidate.width)
                instead.update(dict.fromkeys(narrower, calls))
        if total - max((calls for calls in instead.values() if calls >= min_calls), default=0) < min_calls:
            return candidate
    return None


def _ranked(
    asked: Mapping[Needs, tuple[float, int]], chosen: set[Candidate], usable: set[Candidate], min_calls: int
) -> list[Candidate]:
    """The candidates by how many prompts they go towards sparing; of equals, the narrowest first."""
    gains: defaultdict[Candidate, float] = defaultdict(float)
    calls: Counter[Candidate] = Counter()
    for needs, (weight, count) in asked.items():
        unmet = [need & usable for need in needs if need.isdisjoint(chosen)]
        if unmet and all(unmet):
            for candidate in frozenset.union(*unmet):
                gains[candidate] += weight * sum(candidate in need for need in unmet) / len(unmet)
                calls[candidate] += count
    frequent = [candidate for candidate, count in calls.items() if count >= min_calls]
    return sorted(frequent, key=lambda each: (-round(gains[each], 6), each.width, len(each.rule), each.rule))


def _describe(candidate: Candidate, spared: Mapping[Needs, _Prompts], examples: Mapping[Need, str]) -> Suggested:
    own = [prompts for needs, prompts in spared.items() if any(candidate in need for need in needs)]
    shown: Counter[str] = Counter()
    for needs, prompts in spared.items():
        shown.update({examples[need]: prompts.by_session.total() for need in needs if candidate in need})
    sessions = {session for prompts in own for session in prompts.by_session}
    risks = {other.risk for needs in spared for need in needs for other in need if other == candidate}
    commonest = tuple(sorted(shown, key=lambda text: (-shown[text], text))[:_EXAMPLES])
    return Suggested(candidate.rule, _count(own), len(sessions), commonest, "; ".join(sorted(risks - {""})))


def as_policy(suggestion: Suggestion, text: str = "", table: Mapping[str, Any] | None = None) -> str:
    """A whole policy file: the one in `text`, which holds `table`, with the suggestion added."""
    head = [
        f"Suggested from {suggestion.calls:,} calls: spares {suggestion.spared:,} of {suggestion.prompts:,} prompts."
    ]
    head += [f"{count:,} would still ask, as {why}." for why, count in suggestion.left.items()]
    if suggestion.unanswered:
        head.append(f"{suggestion.unanswered:,} prompts were left to a host, and its answers are not in this log.")
        head.append("Give its transcripts too, so that what you refused there is not suggested.")
    mode = (suggestion.mode.rule, list(_notes(suggestion.mode))) if suggestion.mode else None
    rules = [(each.rule, list(_notes(each))) for each in suggestion.rules]
    return f"{toml_text.comment(head)}\n{toml_text.amended(text, table or {}, mode, rules)}"


def _notes(suggested: Suggested) -> Iterator[str]:
    sessions = f" in {suggested.sessions:,} sessions" if suggested.sessions > 1 else ""
    yield f"{suggested.calls:,} calls{sessions}, such as {' and '.join(f'`{text}`' for text in suggested.examples)}"
    if suggested.rule == KNOWN.rule:
        yield "Only commands that are fully understood; what they read, write or delete is judged apart."
    if suggested.risk:
        yield f"Risk: {suggested.risk}."
