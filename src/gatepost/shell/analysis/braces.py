"""Brace expansion, which comes before every other."""

from __future__ import annotations

import re
from typing import TypeAlias

from gatepost.regexes import regex
from gatepost.shell.analysis.limits import LimitReached
from gatepost.shell.syntax.tree import Parameter, Part, Text

MAX_WORDS = 4096
MAX_BRACES = 64

_Atom: TypeAlias = str | Part
"""A brace, a comma or other unquoted text; or a part that brace expansion leaves alone."""
_SEQUENCE = regex(r"(-?\d{1,9})\.\.(-?\d{1,9})(?:\.\.(-?\d{1,9}))?|([a-z])\.\.([a-z])|([A-Z])\.\.([A-Z])", re.ASCII)
_USUAL_RANGE = regex(r"(?:0|[1-9][0-9]*)\.\.(?:0|[1-9][0-9]*)|[a-z]\.\.[a-z]")
_PUNCTUATION = regex(r"([{},])")
_NAME_BEFORE_BRACE = regex(r"\$\w+(?:\{|[,}].*\w)|\$[{,}](?<!\$\{)")


class UnsupportedBraces(Exception):
    """The word's braces fall under rules that are not followed here."""


def expand_braces(parts: tuple[Part, ...], written: str, dialect: str) -> list[tuple[Part, ...]]:
    """The words that brace expansion makes of one word. `written` is its text in the line."""
    atoms: list[_Atom] = []
    for part in parts:
        if isinstance(part, Text) and not part.quoted:
            atoms += filter(None, _PUNCTUATION.split(part.value))
        else:
            atoms.append(part)
    if "{" not in atoms or "}" not in atoms:
        return [parts]
    if atoms.count("{") > MAX_BRACES:
        raise LimitReached(f"the limit of {MAX_BRACES} braces in a word")
    words = _expand(atoms)
    # zsh expands braces last. It keeps empty words, has more ranges, and finds them in quoted text too.
    if dialect == "zsh" and (not all(words) or _has_unusual_range(atoms)):
        raise UnsupportedBraces
    if dialect == "zsh" and words != [atoms] and (not all(map(_is_one_field, parts)) or any(map(_may_vanish, words))):
        raise UnsupportedBraces
    if words == [atoms] and "," not in atoms:
        return [parts]
    # Braces that are left over pair up in surprising ways, and `$x{a,b}` makes new names.
    leftover = "," in atoms and any("{" in word or "}" in word for word in words)
    if leftover or _NAME_BEFORE_BRACE.search(written) or any(isinstance(a, str) and "$" in a for a in atoms):
        raise UnsupportedBraces
    return [_parts(word) for word in words]


def _may_vanish(word: list[_Atom]) -> bool:
    """Whether this is nothing but unquoted variables, which may all be empty."""
    return all(isinstance(atom, Parameter) and not atom.quoted for atom in word)


def _is_one_field(part: Part) -> bool:
    """Whether this is text, or a variable with nothing done to it."""
    if isinstance(part, Parameter):
        return part.name not in ("@", "*") and not (part.subscript or part.operator)
    return isinstance(part, Text)


def _has_unusual_range(atoms: list[_Atom]) -> bool:
    shape = "".join(atom if isinstance(atom, str) else "\0" for atom in atoms)
    groups = re.findall(r"\{([^{},]*)\}", shape)
    return any(("\0" in group or ".." in group) and not _USUAL_RANGE.fullmatch(group) for group in groups)


def _expand(atoms: list[_Atom]) -> list[list[_Atom]]:
    for start, atom in enumerate(atoms):
        if atom == "{" and (found := _group(atoms, start)):
            end, choices = found
            middles = [word for choice in choices for word in _expand(choice)]
            tails = _expand(atoms[end + 1 :])
            _check_count(len(middles) * len(tails) * (1 + len(atoms) // 64))
            return [atoms[:start] + middle + tail for middle in middles for tail in tails]
    return [atoms]


def _group(atoms: list[_Atom], start: int) -> tuple[int, list[list[_Atom]]] | None:
    """The end of the group that opens at `start`, and its choices."""
    choices: list[list[_Atom]] = [[]]
    depth = 0
    for at in range(start + 1, len(atoms)):
        atom = atoms[at]
        if depth == 0 and atom == "}":
            if len(choices) > 1:
                return at, choices
            items = _sequence(choices[0])
            return (at, [[item] for item in items]) if items else None
        if depth == 0 and atom == ",":
            choices.append([])
        else:
            depth += (atom == "{") - (atom == "}")
            choices[-1].append(atom)
    return None


def _sequence(atoms: list[_Atom]) -> list[str]:
    """The items of `{1..5}` or `{a..e}`. Empty if the braces hold no range."""
    if not any(isinstance(atom, str) and ".." in atom for atom in atoms):
        return []
    found = _SEQUENCE.fullmatch(atoms[0]) if len(atoms) == 1 and isinstance(atoms[0], str) else None
    if not found:
        raise UnsupportedBraces
    first, last, step = found[1], found[2], abs(int(found[3] or 1)) or 1
    low, high = (int(first), int(last)) if first else (ord(found[4] or found[6]), ord(found[5] or found[7]))
    values = range(low, high + 1, step) if low <= high else range(low, high - 1, -step)
    _check_count(len(values))
    if not first:
        return [chr(value) for value in values]
    padded = any(len(end.removeprefix("-")) > 1 and end.removeprefix("-")[0] == "0" for end in (first, last))
    return [f"{value:0{max(len(first), len(last)) if padded else 1}d}" for value in values]


def _check_count(count: int) -> None:
    if count > MAX_WORDS:
        raise LimitReached(f"the limit of {MAX_WORDS:,} words from braces")


def _parts(atoms: list[_Atom]) -> tuple[Part, ...]:
    """A word's parts again, with neighbouring unquoted text joined."""
    parts: list[Part] = []
    for atom in atoms:
        if not isinstance(atom, str):
            parts.append(atom)
        elif parts and isinstance(parts[-1], Text) and not parts[-1].quoted:
            parts[-1] = Text(parts[-1].value + atom, quoted=False)
        else:
            parts.append(Text(atom, quoted=False))
    return tuple(parts)
