"""Choosing the forms of an entry that fit a command's arguments, and then giving its operands their roles."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from itertools import islice

from msgspec.structs import replace

from gatepost.actions import Dynamic, Secret, outline
from gatepost.shell.catalogue.dry_runs import spare_if_harmless
from gatepost.shell.catalogue.entries import Form
from gatepost.shell.catalogue.invocation import WHOLE
from gatepost.shell.catalogue.reading import Reading, environment_secrets

_MAX_WORDS = 8
"""How many operands a `subcommand` condition looks at."""


def interpret(reading: Reading) -> None:
    """Apply the forms that fit, then give the operands their roles."""
    command, given = reading.command, reading.given
    recursive, default, reader = command.recursive, command.default, command.reader
    for form in () if command.triggers and given.isdisjoint(command.triggers) else command.forms:
        if form.triggers and given.isdisjoint(form.triggers):
            continue
        if (option := _fit(reading, form)) is None:
            continue
        if form.kind is not None:
            reading.kind = form.kind
        if form.operands is not None:
            reading.roles, reading.turned_on_by = form.operands, option
        recursive = recursive if form.recursive is None else form.recursive
        default = default if form.default is None else form.default
        reader = reader if form.reader is None else form.reader
        if form.traits:
            reading.traits = replace(reading.traits, **form.traits)
    if reader:
        load_reader(reader)(reading)
    else:
        reading.use_operands(reading.operands, WHOLE if recursive else None, default)
    if reading.traits.runner or reading.traits.remote:
        load_reader("runners.carry")(reading)
    if reading.traits.verbs and reading.arguments:
        load_reader("verbs.guess")(reading)
    if reading.traits.prints != "nothing":
        reading.secrets += _printed_secrets(reading)
    if reading.open and (command.kind == "destructive" or command.has_destructive_option):
        reading.destructive = True
    if reading.options:
        spare_if_harmless(reading)


def _printed_secrets(reading: Reading) -> list[Secret]:
    prints = reading.traits.prints
    if prints != "variables":
        return [] if prints == "arguments" else [Secret("elsewhere" if prints == "secret" else "file")]
    return environment_secrets(["" if isinstance(word, Dynamic) else word for word in reading.operands] or [""])


def _fit(reading: Reading, form: Form) -> tuple[str, ...] | None:
    """The spellings of the option that makes `form` apply, empty if it needs none; or None if it does not apply."""
    if not reading.given.isdisjoint(form.without):
        return None
    # An argument that is not understood may undo `--dry-run`.
    if reading.kind == "destructive" and form.kind is not None and not reading.understood:
        return None
    names = []
    for name, pattern in form.with_options:
        if name in reading.given and (pattern is None or _has_value(reading, form, name, pattern)):
            names.append(name)
    if form.triggers and not names:
        return None
    if form.operand and not _any_fits(reading, form, reading.operands, form.operand):
        return None
    if form.subcommand and not _starts_with_any(reading, form.subcommand):
        return None
    return reading.spellings(min(names)) if names else ()


def _starts_with_any(reading: Reading, runs: Iterable[Sequence[str]]) -> bool:
    """Whether the words after the program's name, options aside, start with one of these runs of patterns."""
    operands = (outline(word).lower() for _, word in islice(reading.likely_operands(), _MAX_WORDS))
    words = (*reading.command.subcommands[0], *operands)
    return any(_starts_with(words, run) for run in runs)


def _starts_with(words: Sequence[str], run: Sequence[str]) -> bool:
    """In a run of patterns, `|` separates choices, `**` is any number of words, and `$` is the end of them."""
    if not run or run[0] == "$":
        return not (run and words)
    if run[0] == "**":
        return any(_starts_with(words[at:], run[1:]) for at in range(len(words) + 1))
    fits = bool(words) and any(fnmatchcase(words[0], choice) for choice in run[0].split("|"))
    return fits and _starts_with(words[1:], run[1:])


def _has_value(reading: Reading, form: Form, name: str, pattern: str) -> bool:
    values = ["" if option.value is None else option.value for option in reading.each(name)]
    # Only an option's last value takes effect, so no other may make a command safer.
    safer = form.kind == "known" or (form.kind is not None and reading.kind == "destructive")
    return _any_fits(reading, form, values[-1:] if safer else values, (pattern,))


def _any_fits(reading: Reading, form: Form, words: Iterable[str], patterns: Sequence[str]) -> bool:
    """Whether a word certainly fits a pattern. One that only may fit counts against the command."""
    for word in words:
        if isinstance(word, Dynamic):
            reading.other_effects = True
            if form.kind == "destructive" and any(_may_fit(word, pattern.lower()) for pattern in patterns):
                reading.destructive = True
        elif any(fnmatchcase(word.lower(), pattern.lower()) for pattern in patterns):
            return True
    return False


def _may_fit(word: Dynamic, pattern: str) -> bool:
    start, fixed = word.prefix.lower(), re.split(r"[*?[]", pattern)[0]
    return word.splits or fixed.startswith(start) or (fixed != pattern and start.startswith(fixed))


@cache
def load_reader(name: str) -> Callable[[Reading], None]:
    """The function in `readers/` that an entry names as `module.function`."""
    module, function = name.split(".")
    reader: Callable[[Reading], None] = getattr(import_module(f"{__package__}.readers.{module}"), function)
    return reader
