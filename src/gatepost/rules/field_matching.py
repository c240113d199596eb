"""How `when` and `where` match a call's fields. In a field that holds a shell line, each command is matched alone."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

from gatepost.actions import Action, Dynamic, Run, Unknown
from gatepost.paths.disk import lexical
from gatepost.rules.call import Call
from gatepost.rules.conditions import Condition, Operator, Terms
from gatepost.rules.matching import CERTAIN, Match, Predicate, both, either, maybe
from gatepost.rules.targets import covered
from gatepost.rules.values import MISSING, values_at
from gatepost.steps import Step, Steps, guarded
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import PATH_ROLES, Input


def allowing(field: str, condition: Condition, action: Action, call: Call) -> bool:
    """Whether an allow rule's condition certainly holds for `action`."""
    if _role(field, call) != "command":
        return call.remember(condition, lambda: _on_field(field, condition, call, generous=False)) is CERTAIN
    return all(_allows_command(operator, action, call) for operator in condition.operators)


def restricting(field: str, condition: Condition, action: Action, call: Call) -> Match | None:
    """How well a deny or ask rule's condition holds for `action`."""
    if _role(field, call) != "command":
        return call.remember(condition, lambda: _on_field(field, condition, call, generous=True))
    return reduce(both, (_restricts_command(field, operator, action, call) for operator in condition.operators))


def on_context(conditions: Mapping[str, Condition], call: Call, *, generous: bool) -> Match | None:
    """How well a rule's `context` holds."""
    terms = Terms(call, generous)
    matches = (condition.test_each(_values(call.context, key, terms), terms) for key, condition in conditions.items())
    found = reduce(both, matches)
    return maybe("the context lacks a key, or has a value of another type") if found and not found.certain else found


def _allows_command(operator: Operator, action: Action, call: Call) -> bool:
    def holds(run: Run) -> bool:
        texts, is_literal = _strict_texts(run), all(type(word) is str for word in run.argv)
        if operator.name == "not":
            # Another spelling could hide from `not` what it looks for, so every spelling must pass.
            texts = [*texts, *_generous_texts(run)] if is_literal else []
        return bool(texts) and all(operator.test(text, Terms(call, False)) is CERTAIN for text in texts)

    return covered(action, call, operator, holds, lambda _: operator.name == "equals")


def _restricts_command(field: str, operator: Operator, action: Action, call: Call) -> Match | None:
    terms, negates = Terms(call, True), operator.name == "not"

    def on_whole_lines() -> Match | None:
        lines = _items(_values(call.view, field, terms))
        return reduce(either, (operator.test(line, terms) for line in lines), None)

    found = call.remember(operator, on_whole_lines)
    if isinstance(action, Unknown):
        return either(found, maybe(action.why))
    if not isinstance(action, Run) or (action.free and negates):
        return found
    for text in _generous_texts(action):
        found = either(found, operator.test(text, terms))
    if found or negates:
        return found
    first = next((at for at, word in enumerate(action.argv) if isinstance(word, Dynamic)), None)
    if first and any(operator.could_hold_after(f"{text} ") for text in _plain_texts(action, first)):
        return maybe("a word is not known in advance")
    program = operator.head.partition(" ")[0]
    for words, at in call.spelled_by(action).programs.get(program, ()) if action.opaque else ():
        if operator.test(_line((program, *words[at + 1 : at + 64])), terms):
            return maybe(f"its arguments spell a `{program}` command")
    return None


def consult(where: Callable[[Input], Any], call: Call, *, allows: bool) -> Steps[Predicate]:
    """Ask `where` about the call and, unless that settles the matter the strict way, about each of its commands."""
    view = call.view
    whole = bool((yield from guarded(Step.of("predicate", where, copy_input(view)))))
    workspace = call.workspace
    if whole == allows and (workspace.worktrees or workspace.claimed):
        # A path in another worktree has two spellings. An allow needs both to pass, and a deny either.
        in_root = call.view_with(lambda path: workspace.relative(workspace.as_in_root(path, claimed=True)))
        if in_root != view:
            whole = bool((yield from guarded(Step.of("predicate", where, copy_input(in_root)))))
    fields = [field for field, role in call.tool.fields if role == "command" and field in view]
    if not fields or whole != allows:
        return lambda _: CERTAIN if whole else None
    texts_of = _strict_texts if allows else _generous_texts
    answers = dict.fromkeys((view[field] for field in fields if isinstance(view[field], str)), whole)
    for text in (text for run in call.actions if isinstance(run, Run) for text in texts_of(run)):
        if text not in answers:
            own = copy_input(view) | dict.fromkeys(fields, text)
            answers[text] = bool((yield from guarded(Step.of("predicate", where, own))))

    def holds(run: Run) -> bool:
        said = [answers.get(text, False) for text in texts_of(run)]
        return any(said) and (all(said) or not allows)

    def predicate(action: Action) -> Match | None:
        if allows:
            return CERTAIN if covered(action, call, holds, holds, lambda _: False) else None
        if isinstance(action, Unknown):
            return maybe(action.why)
        return CERTAIN if isinstance(action, Run) and holds(action) else None

    return predicate


def _role(field: str, call: Call) -> str | None:
    declared = field.replace(".*", "")  # a tool's own dot-paths go through lists with no `*`
    return next((role for name, role in call.tool.fields if name == declared), None)


def _on_field(field: str, condition: Condition, call: Call, *, generous: bool) -> Match | None:
    role = _role(field, call)
    terms = Terms(call, generous, role in PATH_ROLES)

    def test(values: list[Any]) -> Match | None:
        # A declared field may hold one path or a list of them, and a condition on a path is then about each.
        is_about_items = role and not condition.uses("every", "some", "length", "exists")
        return condition.test_each(_items(values) if is_about_items else values, terms)

    found = test(_values(call.view, field, terms))
    if terms.is_path and generous and any(operator.name != "not" for operator in condition.operators):
        # As with path rules, a deny also sees a path as it was given, before its links were followed.
        given = [_as_given(value, call) for value in values_at(call.input, field) if value is not MISSING]
        return CERTAIN if test(given) is CERTAIN else found
    return found


def _values(input: Mapping[str, Any], field: str, terms: Terms) -> list[Any]:
    values = values_at(input, field)
    if terms.generous and field in input and all(value is MISSING for value in values):
        return [input[field]]  # a field whose own name has a dot
    return values


def _items(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if type(value) is list else [value])]


def _as_given(paths: Any, call: Call) -> Any:
    if type(paths) is list:
        return [_as_given(path, call) for path in paths]
    return call.workspace.relative(lexical(os.path.expanduser(paths), call.cwd)) if type(paths) is str else paths


def _strict_texts(run: Run) -> list[str]:
    """The texts that must all pass for `run` to be allowed: as written, and with variables set elsewhere."""
    variables = [f"{name}={value}" for name, value in run.env if name in run.must_spell and f"{name}=" not in run.text]
    return [run.text, " ".join((*variables, run.text))] if variables else [run.text]


def _generous_texts(run: Run) -> list[str]:
    """The texts of which any may stand for `run`."""
    return [run.text, *_plain_texts(run)]


def _plain_texts(run: Run, end: int | None = None) -> Iterator[str]:
    """The command without its program's path and needless quoting; then also without its global options."""
    if not run.argv:
        return
    program, words = run.shape.programs[0], run.argv[1:end]
    yield _line((program, *words))
    if run.shape.global_options:
        starts = {subcommand[0] for subcommand in run.shape.subcommands if subcommand}
        yield _line((program, *words[next((at for at, word in enumerate(words) if word in starts), len(words)) :]))


def _line(words: Sequence[str]) -> str:
    return " ".join(shlex.quote(word) if " " in word else word for word in words)
