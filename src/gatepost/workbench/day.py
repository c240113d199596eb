"""Sums up a stretch of the audit log: what ran silently, who asked, what the person answered, and what would help."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gatepost.audit import REDACTED, Event
from gatepost.engine.remedies import NoRemedy, remedy_for
from gatepost.hosts.hooks.prompts import what_and_why
from gatepost.paths.workspace import Workspace
from gatepost.workbench.checker import Checker, summarise_call
from gatepost.workbench.prompt_log import Answer, Course, Fates
from gatepost.workbench.records import Record, record_of
from gatepost.workbench.suggest import MIN_CALLS, Suggested, suggest

MAX_RULES = 3
MAX_LISTED = 5
"""How many different calls are listed for each course."""


class Listed(Struct, frozen=True):
    call: str
    answer: Answer | None
    times: int


class Part(Struct, frozen=True):
    """The calls that took the same course."""

    calls: int
    confined: int
    answers: dict[Answer, int]
    commonest: tuple[Listed, ...]


class Saver(Struct, frozen=True):
    """A rule that would have spared some prompts."""

    rule: str
    prompts: int
    options: tuple[str, ...]
    """What `gatepost allow` needs besides the rule."""
    risk: str


class Day(Struct, frozen=True):
    """What `gatepost audit summary --json` prints."""

    calls: int
    courses: dict[Course, Part]
    rules: tuple[Saver, ...]
    """Those that would have spared the most prompts, under the policy as it is now."""


def sum_up(events: Iterable[Event], checker: Checker) -> Day:
    fates, prompts = Fates(), []
    calls: dict[Course, Counter[tuple[str, Answer | None]]] = {}
    confined: Counter[Course] = Counter()
    for event in events:
        fate = fates.of(event)
        calls.setdefault(fate.course, Counter())[summarise_call(event.tool, event.input), fate.answer] += 1
        confined[fate.course] += event.runs == "confined"
        if fate.may_have_asked(event) or fate.course == "denied":  # What was refused must not be suggested.
            record, refused = record_of(event, ""), fate.answer == "no" or fate.course == "denied"
            prompts.append(replace(record, refused=record.refused or refused, approved=fate.answer == "yes"))
    courses = {course: _part(own, confined[course]) for course, own in calls.items()}
    savers = [*map(_as_saver, suggest(prompts, checker, max_rules=MAX_RULES).rules), *_for_held_calls(prompts, checker)]
    rules = sorted(savers, key=lambda saver: -saver.prompts)[:MAX_RULES]
    return Day(sum(part.calls for part in courses.values()), courses, tuple(rules))


def _as_saver(rule: Suggested) -> Saver:
    risks = (rule.risk, *(f"it also covers some of `{name}`" for name in rule.exceptions))
    return Saver(rule.rule, rule.calls, (), "; ".join(filter(None, risks)))


def _for_held_calls(prompts: Iterable[Record], checker: Checker) -> Iterator[Saver]:
    """`suggest` offers no way round an ask rule or a check. These are such ways, for what always got a yes."""
    answers: dict[tuple[str, tuple[str, ...]], list[Record]] = {}
    reasons: dict[str, str] = {}
    for record in prompts:
        judgement = checker.judge(record)
        verdict, call = judgement.verdict, judgement.call
        if call and verdict.decision == "ask" and not verdict.deciding.liftable:
            with suppress(NoRemedy):
                remedy = remedy_for(verdict.asks, call, checker.policy, Workspace.at("/"))
                if len(remedy.allow) == 1 and not remedy.is_for_project and REDACTED not in remedy.allow[0]:
                    answers.setdefault((remedy.allow[0], ("--outside",) * len(remedy.outside)), []).append(record)
                    reasons[remedy.allow[0]] = what_and_why(verdict, call)
    for (rule, options), records in answers.items():
        approved = sum(record.approved for record in records)
        if approved >= MIN_CALLS and not any(record.refused for record in records):
            yield Saver(rule, approved, options, reasons[rule])


def _part(calls: Counter[tuple[str, Answer | None]], confined: int) -> Part:
    answers: Counter[Answer] = Counter()
    for (_, answer), times in calls.items():
        answers.update({answer: times} if answer else {})
    commonest = tuple(Listed(call, answer, times) for (call, answer), times in calls.most_common(MAX_LISTED))
    return Part(calls.total(), confined, dict(answers.most_common()), commonest)
