"""How `when` and `where` match a call's fields. In a field that holds a shell line, each command is matched alone."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gatepost.actions import Action, Dynamic, Run, Unknown
from gatepost.paths.disk import lexical
from gatepost.rules.call import Call
from gatepost.rules.conditions import MISSING, Condition, test_each, value_at
from gatepost.rules.matching import CERTAIN, Match, Predicate, either, maybe
from gatepost.rules.targets import covered
from gatepost.steps import Step, Steps, guarded
from gatepost.tools.inputs import copy_input, strings_in
from gatepost.tools.spec import PATH_ROLES, Input


def allowing(field: str, condition: Condition, action: Action, call: Call) -> bool:
    """Whether an allow rule's condition certainly holds for `action`."""
    if _role(field, call) != "command":
        return call.remember(condition, lambda: _on_field(field, condition, call, generous=False)) is CERTAIN

    def holds(run: Run) -> bool:
        texts = _strict_texts(run)
        if condition.inner:
            # Another spelling could hide from `not` what it looks for, so every spelling must pass.
            texts = [*texts, *_generous_texts(run)] if all(type(word) is str for word in run.argv) else []
        return bool(texts) and all(condition.test(text, generous=False) is CERTAIN for text in texts)

    return covered(action, call, condition, holds, lambda _: condition.operator == "equals")


def restricting(field: str, condition: Condition, action: Action, call: Call) -> Match | None:
    """How well a deny or ask rule's condition holds for `action`."""
    found = call.remember(condition, lambda: _on_field(field, condition, call, generous=True))
    if _role(field, call) != "command":
        return found
    if isinstance(action, Unknown):
        return either(found, maybe(action.why))
    if not isinstance(action, Run) or (action.free and condition.inner):
        return found
    for text in _generous_texts(action):
        found = either(found, condition.test(text, generous=True))
    if found or condition.inner:
        return found
    first = next((at for at, word in enumerate(action.argv) if isinstance(word, Dynamic)), None)
    if first and any(condition.could_hold_after(f"{text} ") for text in _plain_texts(action, first)):
        return maybe("a word is not known in advance")
    program = condition.head.partition(" ")[0]
    for words, at in call.spelled_by(action).programs.get(program, ()) if action.opaque else ():
        if condition.test(_line((program, *words[at + 1 : at + 64])), generous=True):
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
    return next((role for name, role in call.tool.fields if name == field), None)


def _on_field(field: str, condition: Condition, call: Call, *, generous: bool) -> Match | None:
    view, role = call.view, _role(field, call)
    value = value_at(view, field)
    if value is MISSING and generous:
        value = view.get(field, MISSING)  # a field whose own name has a dot
    paths = call.workspace if role in PATH_ROLES else None
    if role and type(value) is list:
        found = test_each(condition, value, generous, paths)
    else:
        found = condition.test(value, generous=generous, paths=paths)
    if paths and generous and not condition.inner:
        # As with path rules, a deny also sees a path as it was given, before its links were followed.
        for _, path in strings_in(value_at(call.input, field)):
            given = paths.relative(lexical(os.path.expanduser(path), call.cwd))
            if condition.test(given, generous=True, paths=paths) is CERTAIN:
                return CERTAIN
    return found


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
