"""The starting points and expression of `find`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from gatepost.actions import Dynamic, Option, Tree
from gatepost.shell.catalogue.invocation import Found
from gatepost.shell.catalogue.readers.filters import MOST, depth, excludes, includes
from gatepost.shell.catalogue.reading import FoundMany, Reading, certain_start, spills
from gatepost.text import brief

_LEADING = frozenset({"-H", "-L", "-P", "-E", "-X", "-s", "-x", "-O0", "-O1", "-O2", "-O3", "--"})
_STARTERS = {"-exec": False, "-ok": False, "-execdir": True, "-okdir": True}
"""Whether each runs its command in the directory of the file."""
_OPERATORS = frozenset({"(", ")", "!", ",", "-not", "-a", "-and", "-o", "-or"})
_ALWAYS_TRUE = frozenset({"-maxdepth", "-depth", "-follow", "-print", "-print0", "-printf", "-ls", "-true"})


class _Tests:
    """What is certain of a file that has passed the tests so far, within one pair of parentheses."""

    def __init__(self, outer: _Tests | None = None, negated: bool = False) -> None:
        self.outer = outer
        self.negated = negated
        self.earlier: list[str] = []
        """The names that the alternatives before this one let through."""
        self.start_alternative()
        self.partial: bool = outer is not None

    def start_alternative(self) -> None:
        outer = self.outer
        self.include: tuple[str, ...] = outer.include if outer else ()
        self.exclude: tuple[str, ...] = outer.exclude if outer else ()
        self.regular: bool = outer.regular if outer else False

    def operator(self, word: str, negated: bool) -> _Tests:
        if word == "(":
            return _Tests(self, negated)
        if word in ("-o", "-or", ","):
            self.earlier += self.include or ("*",)
            self.start_alternative()
            self.partial = True
        elif word == ")" and (outer := self.outer):
            if not self.negated and not outer.include:
                outer.include = includes([*self.earlier, *(self.include or ("*",))])
            outer.partial = True
            return outer
        return self

    def test(self, name: str, value: str | None, negated: bool) -> None:
        pattern = includes([value]) if name == "-name" and value is not None else ()
        if pattern and negated and len(self.exclude) < MOST:
            self.exclude += excludes(pattern)
        elif pattern and not negated and not self.include:
            self.include = pattern
        elif name == "-type" and type(value) is str and value == "f" and not negated:
            self.regular = True
        elif negated or name not in _ALWAYS_TRUE:
            self.partial = True


class _Action:
    """`-delete`, or a primary that starts `argv`, with what is certain of the files that get to it."""

    def __init__(self, name: str, argv: Sequence[str], many: bool, tests: _Tests) -> None:
        self.name, self.argv, self.many = name, argv, many
        self.include, self.exclude, self.regular, self.partial = (
            tests.include,
            tests.exclude,
            tests.regular,
            tests.partial,
        )


def find(reading: Reading) -> None:
    words = reading.operands
    at = 0
    while at < len(words) and type(words[at]) is str and words[at] in _LEADING:
        _note(reading, words[at])
        at += 1
    start = at
    while at < len(words) and certain_start(words[at])[:1] != "-" and words[at] not in ("(", "!"):
        word = words[at]
        if isinstance(word, Dynamic) and (word.may_be_option or word.prefix in ("(", "!")):
            _could_be_a_primary(reading, word)
        at += 1
    reading.operands = words[start:at]
    actions = _expression(reading, words, at)
    roots = (*reading.operands, *(Dynamic(f"the files listed in {name}") for name in reading.values("-files0-from")))
    max_depth = depth(reading.values("-maxdepth"))
    for action in actions:
        _act(reading, action, roots or (".",), max_depth)


def _expression(reading: Reading, words: Sequence[str], at: int) -> list[_Action]:
    actions = []
    tests, negated = _Tests(), False
    while at < len(words):
        word = words[at]
        at += 1
        if isinstance(word, Dynamic):
            _could_be_a_primary(reading, word)
        elif word in ("!", "-not"):
            negated = not negated
            continue
        elif word in _OPERATORS:
            tests = tests.operator(word, negated)
        elif word in _STARTERS:
            end = _end_of_command(reading, words, at, plus=word.startswith("-exec"))
            _note(reading, word)
            actions.append(_Action(word, words[at:end], end < len(words) and words[end] == "+", tests))
            tests.partial, at = True, end + 1
        elif (spec := reading.command.options.get(word)) is not None:
            values = words[at : at + spec.arity]
            at += spec.arity
            value = values[0] if values else None
            for spilling in filter(spills, values):
                _could_be_a_primary(reading, spilling)
            reading.options.append(Option(spec.names, value))
            reading.given.add(spec.names[0])
            reading.use_option(spec, value)
            if word == "-delete":
                actions.append(_Action(word, (), False, tests))
            tests.test(spec.names[0], value, negated)
        else:
            reading.understood = False
            if word.startswith("-"):
                reading.options.append(Option((word,), listed=False))
            else:
                reading.add("unsure", len(reading.operands))
                reading.operands.append(word)
        negated = False
    return actions


def _end_of_command(reading: Reading, words: Sequence[str], start: int, plus: bool) -> int:
    may_have_ended = None
    for at in range(start, len(words)):
        word = words[at]
        if type(word) is str and (word == ";" or (plus and word == "+" and at > start and words[at - 1] == "{}")):
            return at
        # A word that turns out to be `;` ends the command, and makes primaries of those after it.
        if may_have_ended is not None and (isinstance(word, Dynamic) or word.startswith("-")):
            _could_be_a_primary(reading, may_have_ended)
            may_have_ended = None
        if isinstance(word, Dynamic):
            if word.splits:
                _could_be_a_primary(reading, word)
            elif word.prefix in ("", ";", "+", "{", "{}"):
                may_have_ended = word
    reading.understood = False
    return len(words)


def _act(reading: Reading, action: _Action, roots: tuple[str, ...], max_depth: int | None) -> None:
    follows = reading.has("-L", "-follow")
    # The command follows a link that find itself does not.
    opens_links = bool(action.argv) and not (action.regular and reading.understood)
    follow: Literal["none", "files", "all"] = "all" if follows else "files" if opens_links else "none"
    if reading.understood:
        tree = Tree(action.include, action.exclude, (), max_depth, True, follow, False, action.partial, "! -name {}")
    else:
        tree = Tree(follow=follow, partial=True)
    if action.name == "-delete":
        for root in roots:
            reading.file("delete", root, ("-delete",), tree)
        return
    found = (FoundMany if action.many else Found)(roots, tree)
    directory = Dynamic("the directory of each file") if _STARTERS[action.name] else None
    reading.run([_substituted(word, found) for word in action.argv], directory=directory)


def _substituted(word: str, found: Found) -> str:
    if isinstance(word, Dynamic):
        return Dynamic(word, word.prefix.partition("{")[0], word.splits)
    if word == "{}":
        return found
    return Dynamic(word, word.partition("{}")[0]) if "{}" in word else word


def _note(reading: Reading, name: str) -> None:
    reading.options.append(Option((name,)))
    reading.given.add(name)


def _could_be_a_primary(reading: Reading, word: str) -> None:
    if not reading.open:
        reading.doubt(f"is given `{brief(word)}`, which is not known in advance and may be an action such as `-exec`")
    reading.open, reading.understood = True, False
