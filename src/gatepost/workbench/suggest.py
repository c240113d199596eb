"""Finds few and narrow allow rules that would have spared recorded calls their prompts, by a greedy set cover."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, FileAction, Run, Use
from gatepost.audit import REDACTED, default_redactor
from gatepost.engine.judging import Judgement
from gatepost.engine.state import GateState
from gatepost.policies.documents import parse_document
from gatepost.policies.modes import by_default
from gatepost.rules.call import Call
from gatepost.rules.earlier import USES_TEXTS
from gatepost.rules.matching import CERTAIN
from gatepost.rules.targets import Command
from gatepost.text import brief
from gatepost.tools.inputs import strings_in
from gatepost.verdicts import Cause, Finding, label
from gatepost.workbench import toml_text
from gatepost.workbench.accidents import classes_to_carve_out
from gatepost.workbench.arbitrary_code import arbitrary_command_allowed_by, runs_inline_code
from gatepost.workbench.candidates import (
    ACCEPT_EDITS,
    KNOWN,
    Candidate,
    allow_rule,
    candidates,
    command_prefix,
    without_secrets,
)
from gatepost.workbench.checker import Checker, summarise_call
from gatepost.workbench.merging import amended
from gatepost.workbench.records import Record

MAX_RULES = 20
MIN_CALLS = 2
_MIN_SUBJECTS = (1, 1, 3, 3)
"""For each width of candidate, how many different commands, files or tools it must cover in the logs."""
_EXAMPLES, _EXAMPLE_LENGTH = 2, 60

Alternatives: TypeAlias = frozenset[Candidate]
"""The candidates for one action that asks. Any one of them would allow it."""
Prompt: TypeAlias = frozenset[Alternatives]
"""The alternatives for each action that a call asks about. The call is spared once one of each is chosen."""


class Suggested(Struct, frozen=True):
    """A rule or a mode to add, with the evidence for it."""

    rule: str
    calls: int
    """How many of the spared calls it helps to allow."""
    sessions: int
    examples: tuple[str, ...]
    risk: str
    exceptions: tuple[str, ...] = ()
    """The classes of commands that are carved out of it."""


class Suggestion(Struct, frozen=True):
    """All that is suggested for some logs, as `gatepost suggest --json` prints it."""

    calls: int
    prompts: int
    spared: int
    mode: Suggested | None
    rules: tuple[Suggested, ...]
    left: dict[str, int]
    """How many prompts remain, for each reason."""
    unanswered: int
    """How many prompts were left to a host, and may have been refused there."""


class _Evidence:
    """What the logs show: the prompts that rules could spare, and the actions that no suggestion may allow."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._may_accept_edits = checker.policy.mode("accept-edits") == "accept-edits"
        self.calls = self.prompts = 0
        self.left: Counter[str] = Counter()
        self.by_session: defaultdict[Prompt, Counter[str]] = defaultdict(Counter)
        """How often each prompt came up in each session."""
        self.examples: dict[Alternatives, str] = {}
        self.subjects: defaultdict[Candidate, set[int]] = defaultdict(set)
        self.answer_unknown: dict[int, bool] = {}
        """For each call that asked, whether it was left to a host and no log has the answer."""
        self._refused: dict[str, tuple[Action, Call]] = {}
        self._inline_code: dict[tuple[str, ...], tuple[Action, Call]] = {}
        self._last_state: GateState | None = None

    def add(self, record: Record) -> None:
        judgement = self._checker.judge_next(record)
        call, asks = judgement.call, judgement.verdict.decision == "ask"
        if call and record.refused:
            self._refused |= {repr((a, call.name, call.cwd)): (a, call) for a in _refused_actions(judgement)}
        if asks and record.call_id:
            # One call can be in the audit log, in a transcript and in a resumed session's transcript. It counts once.
            key = hash((record.call_id, record.tool, repr(default_redactor(record.input))))
            repeated = key in self.answer_unknown
            self.answer_unknown[key] = record.deferred and self.answer_unknown.get(key, True)
            if repeated and not record.call_id.isdigit():
                return
        self.calls += 1
        self.prompts += asks
        if asks and record.refused:
            self.left["they were refused"] += 1
        elif asks and record.unanswered:
            self.left["the transcript does not show that they ran"] += 1
        elif asks and call and USES_TEXTS in call.memo:  # It may not have asked, and a wider rule would undo `from`.
            self.left["a rule goes by where a value came from"] += 1
        elif asks and call:
            self._last_state = judgement.state
            self._add_prompt(record, call, judgement.verdict.asks)

    def _add_prompt(self, record: Record, call: Call, asks: list[Finding]) -> None:
        inline = [f.action for f in asks if isinstance(f.action, Run) and runs_inline_code(f.action)]
        if inline:
            self.left["they run inline code"] += 1
            for run in inline:
                prefix = command_prefix(run.plain or run.argv, call.catalogue) or run.argv[:1]
                # Code on standard input is not among the words, so even an exact rule would allow it.
                self._inline_code[(*run.must_spell, *(run.argv if run.stdin else prefix))] = run, call
            return
        if not all(finding.liftable for finding in asks):
            self.left["an ask rule or path safety holds them"] += 1
            return
        masked = _masked(call)
        prompt = []
        for finding in asks:
            found = candidates(finding.action, call, approved=record.approved, masked=masked)
            edits = self._may_accept_edits and finding.cause is Cause.MODE and _is_edit(finding.action, call)
            prompt.append(frozenset((*found, ACCEPT_EDITS) if edits else found))
        if not all(prompt):
            self.left["no safe rule covers them"] += 1
            return
        for alternatives, finding in zip(prompt, asks, strict=True):
            if alternatives not in self.examples:
                self.examples[alternatives] = _example(finding.action, call, whole=masked is not None)
            for candidate in alternatives:
                if len(seen := self.subjects[candidate]) < max(_MIN_SUBJECTS):
                    seen.add(_subject(finding.action))
        self.by_session[frozenset(prompt)][record.session] += 1

    def forbids(self, candidate: Candidate) -> bool:
        """Whether the candidate would allow something that was refused, or inline code, or arbitrary code."""
        if candidate == ACCEPT_EDITS:
            return any(_is_edit(action, call) for action, call in self._refused.values())
        rule = allow_rule(candidate.rule)
        if rule is None or self._last_state is None or any(rule.allows(*run) for run in self._inline_code.values()):
            return True
        (target,) = rule.targets
        for action, call in self._refused.values():
            # A refusal holds however the command is spelled.
            if rule.allows(action, call) or (isinstance(target, Command) and target.possibly(action, call) is CERTAIN):
                return True
        return arbitrary_command_allowed_by(rule, self._last_state) is not None

    def exceptions_for(self, candidate: Candidate) -> tuple[str, ...]:
        return tuple(classes_to_carve_out(candidate.rule, self._last_state, guess=False)) if self._last_state else ()


def _refused_actions(judgement: Judgement) -> list[Action]:
    """The actions that a refusal was most likely about. In `deploy | tail`, that is `deploy` alone."""
    held = [finding.action for finding in judgement.verdict.findings if finding.decision != "allow"]
    return [action for action in held if not (isinstance(action, Run) and action.known)] or held


def _is_edit(action: Action, call: Call) -> bool:
    """Whether the action asks in the default mode, and is allowed in `accept-edits`."""
    decisions = (by_default(action, call, "mode", mode).decision for mode in ("default", "accept-edits"))
    return tuple(decisions) == ("ask", "allow")


def _example(action: Action, call: Call, *, whole: bool) -> str:
    """The action on one line. With `whole` it is the call as written, as an action may show a variable's secret."""
    if whole or isinstance(action, Use):
        text = summarise_call(call.name, call.input, 2 * _EXAMPLE_LENGTH)
    else:
        verb, subject = label(action, call.workspace.root)
        text = subject if verb == "run" else f"{verb} {subject}"
    return brief(without_secrets(text), _EXAMPLE_LENGTH)


def _subject(action: Action) -> int:
    """A hash that tells different commands, files and tools apart."""
    if isinstance(action, Run):
        return hash(action.argv)
    return hash(action.path if isinstance(action, FileAction) else action.tool if isinstance(action, Use) else "")


def _masked(call: Call) -> str | None:
    """The text of a shell call with its secrets masked. None if it has no secret."""
    if not call.tool.command:
        return None
    text = "\n".join(text for _, text in strings_in(call.input))
    masked: str = default_redactor(text)
    return masked if REDACTED in masked else None


def suggest(
    records: Iterable[Record], checker: Checker, *, max_rules: int = MAX_RULES, min_calls: int = MIN_CALLS
) -> Suggestion:
    """Rules to add to the checker's policy. Each spares at least `min_calls` calls that would ask under it."""
    evidence = _Evidence(checker)
    for record in records:
        evidence.add(record)
    chosen = _choose(evidence, max_rules, min_calls)
    spared = {prompt: sessions for prompt, sessions in evidence.by_session.items() if _is_spared(prompt, chosen)}
    count, possible = (sum(map(Counter.total, prompts.values())) for prompts in (spared, evidence.by_session))
    evidence.left["they are rare, or like something that was refused"] += possible - count
    described = {candidate: _describe(candidate, spared, evidence.examples) for candidate in chosen}
    mode = described.pop(ACCEPT_EDITS, None)
    for candidate, each in described.items():
        described[candidate] = replace(each, exceptions=evidence.exceptions_for(candidate))
    rules = tuple(sorted(described.values(), key=lambda each: (-each.calls, each.rule)))
    left, unanswered = dict((+evidence.left).most_common()), sum(evidence.answer_unknown.values())
    return Suggestion(evidence.calls, evidence.prompts, count, mode, rules, left, unanswered)


def _is_spared(prompt: Prompt, chosen: set[Candidate]) -> bool:
    return all(not alternatives.isdisjoint(chosen) for alternatives in prompt)


def _choose(evidence: _Evidence, max_rules: int, min_calls: int) -> set[Candidate]:
    """Keep adding the best candidate. When there is none to add, drop one that has become needless, and go on."""
    usable = {each for each, seen in evidence.subjects.items() if len(seen) >= _MIN_SUBJECTS[each.width]}
    # Repeats within one session weigh less, since they say less about the next session than many sessions do.
    weighed = {p: (own.total(), sum(1 + math.log(n) for n in own.values())) for p, own in evidence.by_session.items()}
    chosen: set[Candidate] = set()
    while True:
        ranked = _ranked(weighed, chosen, usable, min_calls)
        has_room = len(chosen - {ACCEPT_EDITS}) < max_rules
        if best := next((each for each in ranked if has_room or each == ACCEPT_EDITS), None):
            usable.remove(best)
            chosen |= set() if evidence.forbids(best) else {best}
        elif needless := _needless(weighed, chosen, usable, min_calls):
            chosen.remove(needless)  # It is no longer usable, so a narrower rule may take its place.
        else:
            return chosen


def _needless(
    weighed: Mapping[Prompt, tuple[int, float]], chosen: set[Candidate], usable: set[Candidate], min_calls: int
) -> Candidate | None:
    """A chosen rule that spares too few calls beyond those that the other rules, and a narrower one, would spare."""
    spared = {prompt: count for prompt, (count, _) in weighed.items() if _is_spared(prompt, chosen)}
    for candidate in sorted(chosen, key=lambda each: (-each.width, each.rule)):
        others, total = chosen - {candidate}, 0
        instead: Counter[Candidate] = Counter()
        for prompt, count in spared.items():
            if own := [alternatives for alternatives in prompt if alternatives.isdisjoint(others)]:
                total += count
                narrower = (other for other in frozenset.intersection(*own) & usable if other.width < candidate.width)
                instead.update(dict.fromkeys(narrower, count))
        if total - max((count for count in instead.values() if count >= min_calls), default=0) < min_calls:
            return candidate
    return None


def _ranked(
    weighed: Mapping[Prompt, tuple[int, float]], chosen: set[Candidate], usable: set[Candidate], min_calls: int
) -> list[Candidate]:
    """The usable candidates, by how much they would help to spare more prompts. Of equals, the narrowest is first."""
    gains: defaultdict[Candidate, float] = defaultdict(float)
    calls: Counter[Candidate] = Counter()
    for prompt, (count, weight) in weighed.items():
        unmet = [alternatives & usable for alternatives in prompt if alternatives.isdisjoint(chosen)]
        if unmet and all(unmet):
            for candidate in frozenset.union(*unmet):
                gains[candidate] += weight * sum(candidate in each for each in unmet) / len(unmet)
                calls[candidate] += count
    frequent = [candidate for candidate, count in calls.items() if count >= min_calls]
    return sorted(frequent, key=lambda each: (-round(gains[each], 6), each.width, len(each.rule), each.rule))


def _describe(
    candidate: Candidate, spared: Mapping[Prompt, Counter[str]], examples: Mapping[Alternatives, str]
) -> Suggested:
    sessions: Counter[str] = Counter()
    shown: Counter[str] = Counter()
    for prompt, own in spared.items():
        if texts := {examples[alternatives] for alternatives in prompt if candidate in alternatives}:
            sessions += own
            shown.update(dict.fromkeys(texts, own.total()))
    risks = {same.risk for prompt in spared for alternatives in prompt for same in alternatives if same == candidate}
    commonest = tuple(sorted(shown, key=lambda text: (-shown[text], text))[:_EXAMPLES])
    return Suggested(candidate.rule, sessions.total(), len(sessions), commonest, "; ".join(sorted(risks - {""})))


def as_policy(suggestion: Suggestion, text: str = "", path: str = "policy.toml") -> str:
    """The policy file `text` with the suggestion added, as TOML."""
    spares = f"spares {suggestion.spared:,} of {suggestion.prompts:,} prompts"
    head = [f"Suggested from {suggestion.calls:,} calls: {spares}."]
    head += [f"{count:,} would still ask, as {why}." for why, count in suggestion.left.items()]
    if suggestion.unanswered:
        head.append(f"{suggestion.unanswered:,} prompts were left to a host, and its answers are not in this log.")
        head.append("Give its transcripts too, so that what you refused there is not suggested.")
    if path.lower().endswith(".json"):
        text, path = toml_text.lines(parse_document(text.encode(), path).table), "policy.toml"
    mode, rules = suggestion.mode, suggestion.rules
    lists: dict[str, list[Any]] = {
        "allow": [each.rule for each in rules if not each.exceptions],
        "rules": [{"effect": "allow", "match": x.rule, "except": list(x.exceptions)} for x in rules if x.exceptions],
    }
    notes = {each.rule: list(_notes(each)) for each in (mode, *rules) if each}
    policy = amended(text, path, {"mode": mode.rule} if mode else {}, lists, notes, first=("allow",))
    return f"{toml_text.comment(head)}\n{policy}"


def _notes(suggested: Suggested) -> Iterator[str]:
    sessions = f" in {suggested.sessions:,} sessions" if suggested.sessions > 1 else ""
    yield f"{suggested.calls:,} calls{sessions}, such as {' and '.join(f'`{text}`' for text in suggested.examples)}"
    if suggested.rule == KNOWN.rule:
        yield "Only commands that are fully understood; what they read, write or delete is judged apart."
    if suggested.risk:
        yield f"Risk: {suggested.risk}."
