"""Has the engine judge calls under two files, to find one that shows each difference."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.digests import exact_text
from gatepost.engine.authority import Authority
from gatepost.engine.judging import Judgement, judge
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import AuthorityError, UsageError
from gatepost.paths.workspace import Workspace
from gatepost.policies.documents import Document
from gatepost.policies.layers import Layer, LayeredPolicy
from gatepost.steps import run_blocking
from gatepost.verdicts import Decision, weight
from gatepost.workbench.arbitrary_code import with_all_hosts
from gatepost.workbench.checker import Checker
from gatepost.workbench.diff.containment import Containment
from gatepost.workbench.diff.keys import Side, Step, Suspect, suspects
from gatepost.workbench.diff.trials import Trial, Trials
from gatepost.workbench.records import Record

MAX_CALLS = 3000
"""How many calls, earlier ones included, are judged under each file in search of one difference."""
MAX_TRIALS = 200


class Outcome(Struct, frozen=True):
    """What becomes of a call under one file."""

    decision: Decision
    detail: str
    """What the decision alone does not say, such as how many must approve."""
    reason: str


class Difference(Struct, frozen=True):
    """Something in one file, and a call that it makes a difference to."""

    file: str
    key: str
    what: str
    undecided: str | None = None
    """Why there is no call."""
    call: Trial | None = None
    old: Outcome | None = None
    new: Outcome | None = None


class Comparison(Struct, frozen=True):
    grants: tuple[Difference, ...]
    """What the new file lets through, or may, and the old one does not."""
    restrictions: tuple[Difference, ...]
    """The reverse."""


class _Judged(Struct, frozen=True):
    outcome: Outcome
    strictness: tuple[int, ...]
    rules: frozenset[str | None]


class _File(Side):
    """One file, judging on its own as a user's policy would."""

    def __init__(self, document: Document, workspace: str) -> None:
        super().__init__(document)
        self._policy, self._workspace = LayeredPolicy((Layer("user", document),), ()), workspace
        self._checkers: dict[object, Checker] = {}
        self.state = GateState.of(self._policy, Workspace.at(workspace), {}, None)

    def judged(self, trial: Trial, measure: Any) -> _Judged:
        judgement = self._judge(trial)
        verdict, detail, more = judgement.verdict, "", 0
        if measure == "dry run" and self.document.dry_run:
            call = ToolCall(trial.tool, trial.input)
            verdict, detail = run_blocking(judge(call, judgement.state.in_dry_run())).verdict, "in a dry run"
        elif measure == "runs":
            detail, more = verdict.runs or "", verdict.runs != "outside"
        elif isinstance(measure, tuple) and verdict.decision == "ask" and judgement.call:
            person, scope = measure
            try:
                Authority(self._policy).check_answer(
                    person, [ask.action for ask in verdict.asks], judgement.call, scope
                )
            except AuthorityError:
                more = 1
            detail = f"`{person.name}` may{' not' * more} approve" + f" with the scope `{scope}`" * (scope != "once")
        elif verdict.decision == "ask" and verdict.quorum > 1:
            detail = f"{verdict.quorum} approvers"
        elif verdict.decision == "ask" and verdict.deciding.liftable:
            detail = "by default"
        rules = frozenset((*verdict.limits, *(finding.rule for finding in verdict.findings)))
        strictness = (more,) if measure == "runs" else (*weight(verdict.deciding), judgement.interrupt, more)
        return _Judged(
            Outcome(verdict.decision, "interrupts" if judgement.interrupt else detail, verdict.reason),
            strictness,
            rules,
        )

    def _judge(self, trial: Trial) -> Judgement:
        if (key := (trial.mode, trial.sandboxed)) not in self._checkers:
            self._checkers[key] = Checker(self._policy, self._workspace, mode=trial.mode, sandboxed=trial.sandboxed)
        record = Record(tool=trial.tool, input=dict(trial.input), context=trial.context)
        return self._checkers[key].judge_after(record, trial.earlier)


def compare(old: Document, new: Document, workspace: str) -> Comparison:
    """Raises `UsageError` if too many rules differ."""
    files = _File(old, workspace), _File(new, workspace)
    state = with_all_hosts(files[0].state.with_tools(new.tools.values()))
    state = replace(state, catalogue=files[1].state.catalogue)
    shared = Containment(state), Trials(state, [*files[0].parts, *files[1].parts]), workspace
    tests = [Trial(t.tool, t.input, t.context, t.earlier, t.mode) for t in (*new.tests, *old.tests)]

    def differences(before: _File, after: _File) -> Iterator[Difference]:
        for suspect in list(suspects(Step(before, after, *shared))):
            named = suspect.document.path, suspect.place, suspect.what
            if shown := _best_call(suspect, tests, before, after):
                trial, *outcomes = shown
                yield Difference(*named, None, trial, *(outcomes if before is files[0] else reversed(outcomes)))
            else:
                yield Difference(*named, suspect.doubt)

    return Comparison(tuple(differences(*files)), tuple(differences(files[1], files[0])))


def _best_call(
    suspect: Suspect, tests: list[Trial], before: _File, after: _File
) -> tuple[Trial, Outcome, Outcome] | None:
    """A call that is looser afterwards: if possible one that the suspect has a say on, and whose decision changes."""
    best, best_score, seen, calls = None, -1, set(), 0
    own = ((trial, True) for trial in islice(suspect.trials, MAX_TRIALS))
    for trial, is_own in chain(own, ((test, False) for test in (tests if suspect.rule else ()))):
        if (key := exact_text(trial)) in seen or (calls := calls + 1 + len(trial.earlier)) > MAX_CALLS:
            continue
        seen.add(key)
        try:
            was, now = before.judged(trial, suspect.measure), after.judged(trial, suspect.measure)
        except UsageError:  # An earlier call or the context is not valid.
            continue
        has_say = suspect.rule is None or suspect.rule in was.rules | now.rules
        if now.strictness >= was.strictness or not (has_say or is_own):
            continue
        is_plain = suspect.measure != "verdict" or was.outcome.decision != now.outcome.decision
        if (score := 2 * has_say + is_plain) > best_score:
            best, best_score = (trial, was.outcome, now.outcome), score
        if score == 3:
            break
    return best
