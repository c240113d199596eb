"""Explains the verdict of `gatepost check` to a person."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from gatepost.actions import Dynamic, FileAction, Read, Run, Unknown
from gatepost.cli.output import print_line
from gatepost.engine.judging import Judgement
from gatepost.engine.proposals import covering_rules, is_one_file, rule_for, rules_for
from gatepost.engine.safety import is_sensitive
from gatepost.paths.workspace import fold
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import quote
from gatepost.session import display
from gatepost.verdicts import Cause, Finding
from gatepost.workbench import toml_text


def explain(judgement: Judgement) -> None:
    out, verdict = display.console(), judgement.verdict
    display.show_call(out, replace(verdict, input=_shortened(verdict.input)))
    display.show_reasons(out, verdict)
    if verdict.decision == "ask" and judgement.call:
        sealed = judgement.state.policy.settings.sealed
        for advice in list(dict.fromkeys(_advice(verdict.asks, judgement.call, sealed=sealed)))[:8]:
            print_line((advice, "dim"))


def _shortened(input: object) -> object:
    if not isinstance(input, dict):
        return input
    limits = {name: 20_000 if name == "command" else 200 for name in input}
    return {n: f"{v[: limits[n]]}…" if isinstance(v, str) and len(v) > limits[n] else v for n, v in input.items()}


def _advice(asks: list[Finding], call: Call, *, sealed: bool) -> Iterator[str]:
    """Advice on which change to the policy would allow the call."""
    coverable: list[Finding] = []
    wider, still_asks = [], False
    for finding in asks:
        action = finding.action
        if finding.limits:
            still_asks = True
            yield f"no allow rule or grant lifts the limit `{finding.limits[0]}`"
        elif finding.rule:
            still_asks = True
            if finding.cause is Cause.POSSIBLE_RULE:  # The rule only might match, so an `except` would not help.
                yield f"no allow rule lifts this; write the call so that `{finding.rule}` clearly does not apply"
            else:
                yield f"no allow rule outranks `{finding.rule}`; narrow it, or give it an `except`"
        elif finding.cause is Cause.SANDBOX and not finding.liftable and isinstance(action, Run):
            still_asks = True
            if (rule := rule_for(action, call.workspace)) and toml_text.is_writable(rule):
                yield f"to let it out, allow it and list it: outside = [{_quoted(rule)}]"
        elif finding.cause is Cause.SAFETY and not is_one_file(action):
            named = [Read(m.path, m.given) for m in getattr(action, "mentions", ()) if is_sensitive(fold(m.path))]
            coverable += (replace(finding, action=read) for read in named)
            coverable += [finding] if isinstance(action, Run) else []
        elif covering_rules([finding], call):
            coverable.append(finding)
        elif isinstance(action, Run) and action.argv and not action.must_spell:
            known = next(at for at, word in enumerate((*action.argv, Dynamic(""))) if isinstance(word, Dynamic))
            wider.append(f"Bash({' '.join(map(quote, action.argv[:known]))} *)")
        elif isinstance(action, Unknown | FileAction):
            still_asks = True
            yield "only `Bash(@sandboxed)`, in a sandbox, covers what is not known in advance"
    rules = (*(covering_rules(coverable, call) or ()), *wider)
    if rules and all(map(toml_text.is_writable, rules)):
        what = "the other parts" if still_asks else "it" if len(rules) <= 8 else "some of it"
        where = ", in the managed policy, since that is sealed" if sealed else ""
        yield f"to allow {what}{where}: allow = [{', '.join(_quoted(rule) for rule in rules[:8])}]"
        if rules_for(coverable, call) is None:
            yield "that allows far more than this call: a rule spells no program's input, and no file within a folder"
    if call.runs != "outside" and any(isinstance(f.action, Run) and f.action.known and f.liftable for f in asks):
        yield "`Bash(@known)` allows all the commands that are fully understood"


def _quoted(rule: str) -> str:
    return toml_text.string(rule if len(rule) < 300 else f"{rule[:299]}…")
