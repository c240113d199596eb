"""Choosing the forms of an entry that fit a command's arguments, and then giving its operands their roles."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module

from gatepost.actions import Dynamic
from gatepost.shell.catalogue.entries import Form
from gatepost.shell.catalogue.invocation import WHOLE
from gatepost.shell.catalogue.reading import Reading


def interpret(reading: Reading) -> None:
    """Apply the forms that fit, then give the operands their roles."""
    command, given = reading.command, reading.given
    recursive, default, reader = command.recursive, command.default, command.reader
    for form in command.forms:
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
    if reader:
        load_reader(reader)(reading)
    else:
        reading.use_operands(reading.operands, WHOLE if recursive else None, default)
    if reading.open and command.can_destroy:
        reading.destructive = True


def _fit(reading: Reading, form: Form) -> tuple[str, ...] | None:
    """The spellings of the option that makes `form` apply, empty if it needs none; or None if it does not apply."""
    if not reading.given.isdisjoint(form.without):
        return None
    # An argument that is not understood may undo `--dry-run`.
    if reading.kind == "destructive" and form.kind is not None and not reading.understood:
        return None
    names = [name for name, pattern in form.with_options if _has_option(reading, form, name, pattern)]
    if form.triggers and not names:
        return None
    if form.operand and not _any_fits(reading, form, reading.operands, form.operand):
        return None
    return reading.spellings(min(names)) if names else ()


def _has_option(reading: Reading, form: Form, name: str, pattern: str | None) -> bool:
    if pattern is None:
        return name in reading.given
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
