"""Running the `[[tests]]` in policy files."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from gatepost.engine.judging import Judgement
from gatepost.policies.layers import FilePolicy
from gatepost.policies.source_text import Source
from gatepost.verdicts import Decision, Mode
from gatepost.workbench.bench import Bench, summarise
from gatepost.workbench.records import Record


class Outcome(Struct, frozen=True):
    passed: bool
    place: str
    name: str | None
    call: str
    expected: Decision
    decision: Decision
    reason: str


def run_tests(policy: FilePolicy, workspace: str, *, sandboxed: bool = False) -> Iterator[Outcome]:
    """Each file's tests, judged by all the layers together, as a real call would be."""
    benches: dict[Mode | None, Bench] = {}
    for layer in policy.status().layers:
        source = Source(layer.document.path)
        for test in layer.document.tests:
            if test.mode not in benches:
                benches[test.mode] = Bench(policy, workspace, mode=test.mode, sandboxed=sandboxed)
            judgement = benches[test.mode].judge(Record(tool=test.tool, input=dict(test.input)))
            verdict = judgement.verdict
            yield Outcome(
                passed=verdict.decision == test.expect and not _is_malformed(judgement),
                place=source.where(test.place),
                name=test.name,
                call=summarise(test.tool, verdict.input),
                expected=test.expect,
                decision=verdict.decision,
                reason=verdict.reason,
            )


def _is_malformed(judgement: Judgement) -> bool:
    """A misspelt field is denied whatever the rules say, so a test that expects a deny would prove nothing."""
    return judgement.call is None or judgement.verdict.deciding.fault
