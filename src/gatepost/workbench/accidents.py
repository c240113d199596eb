"""Finds the accidents that an allow rule's wildcard lets in, as `Bash(git *)` does `git reset --hard`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from gatepost.actions import Run
from gatepost.engine.state import GateState
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import STAR
from gatepost.rules.rule import Rule
from gatepost.rules.targets import Command
from gatepost.shell.catalogue import Catalogue
from gatepost.workbench.arbitrary_code import analyse_line

DESTRUCTIVE, SECRET = "Bash(@destructive)", "Bash(@secret)"
_STATEMENTS = (("-c", "drop table t"), ("-e", "drop table t"), ("FILE", "drop table t"), ("--eval", "db.t.drop()"))
_OTHER_ENDINGS = (
    *(("delete", "NAME"), ("-X", "DELETE"), ("flushall",), ("HOST", "dropdb", "NAME")),
    *(("secret", "get"), ("secret", "-o", "yaml")),
)
"""Arguments that make an accident of many a command, whether or not it really takes them."""


class Accident(Struct, frozen=True):
    """A command that a rule allows without spelling it."""

    kind: str
    """The rule string of its class."""
    run: Run
    call: Call
    is_guess: bool
    """Nothing is known of the program, so it may well have no such command."""


def accidents_allowed_by(rule: Rule, state: GateState) -> Iterator[Accident]:
    """Try likely commands against each of the rule's patterns that has a wildcard and names a program."""
    for pattern in (target.pattern for target in rule.targets if isinstance(target, Command)):
        start = tuple(word.replace(STAR, "") for word in pattern.words.words if word != STAR)
        if pattern.exact or not start or not start[0]:
            continue
        variables = tuple(f"{name}={''.join(value.pieces)}" for name, value in pattern.env.items())
        spelled = {kind for kind, _, _ in _classes_in(state, (*variables, *start))}
        for ending in _endings(start, state.catalogue):
            for kind, run, call in _classes_in(state, (*variables, *start, *ending)):
                if kind not in spelled and rule.allows(run, call):
                    yield Accident(kind, run, call, ending in _OTHER_ENDINGS and run.needs in (None, "privileges"))


def classes_to_carve_out(text: str, state: GateState, *, guess: bool) -> list[str]:
    """The `except` that keeps the allow rule `text` from the accidents that it does not spell."""
    return sorted(
        {each.kind for each in accidents_allowed_by(Rule("allow", text), state) if guess or not each.is_guess}
    )


def _classes_in(state: GateState, words: tuple[str, ...]) -> Iterator[tuple[str, Run, Call]]:
    if (call := analyse_line(state, shlex.join(words))) is None:
        return
    for run in (action for action in call.actions if isinstance(action, Run)):
        if call.is_destructive(run):
            yield DESTRUCTIVE, run, call
        if call.prints_secret(run):
            yield SECRET, run, call


def _endings(start: tuple[str, ...], catalogue: Catalogue) -> Iterator[tuple[str, ...]]:
    """The words to try after `start`: those that the catalogue lists for it, and then the general ones."""
    shape = catalogue.read((start[0].rpartition("/")[2], *start[1:])).shape
    path = shape.subcommands[0]
    for program in shape.programs:
        listed = _listed_accidents(catalogue).get(program, ())
        yield from (words[len(path) :] for words in listed if words[: len(path)] == path)
    yield from _STATEMENTS if catalogue.has(shape.programs[0]) else ()
    yield from _OTHER_ENDINGS


@lru_cache(maxsize=8)
def _listed_accidents(catalogue: Catalogue) -> dict[str, list[tuple[str, ...]]]:
    """For each program, the arguments that its entries say are destructive or print a secret."""
    found: dict[str, list[tuple[str, ...]]] = {}
    for command in catalogue.commands():
        program, *path = command.name.split()
        forms = [form for form in command.forms if form.kind == "destructive" or "prints" in form.traits]
        options = [name for name, spec in command.options.items() if "destructive" in spec.roles]
        options += (f"{name}={value}" if value else name for form in forms for name, value in form.with_options)
        if forms or command.can_destroy or "secret" in command.traits.prints:
            found.setdefault(program, []).extend((tuple(path), *((*path, option) for option in options)))
    return found
