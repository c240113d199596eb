"""The starting points and expression of `find`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Dynamic, Option, Tree
from gatepost.shell.catalogue.invocation import FileUse, Found
from gatepost.shell.catalogue.readers.filters import MAX_PATTERNS, depth, excludes, includes
from gatepost.shell.catalogue.reading import Reading, certain_start, may_be_several
from gatepost.text import brief

_LEADING = frozenset({"-H", "-L", "-P", "-E", "-X", "-s", "-x", "-O0", "-O1", "-O2", "-O3", "--"})
_RUNS_COMMAND = {"-exec": False, "-ok": False, "-execdir": True, "-okdir": True}
"""Whether each runs its command in the directory of the file."""
_OPERATORS = frozenset({"(", ")", "!", ",", "-not", "-a", "-and", "-o", "-or"})
_ALWAYS_TRUE = frozenset({"-maxdepth", "-depth", "-follow", "-print", "-print0", "-printf", "-ls", "-true"})


class _Tests(Struct):
    """What is certain of a file that has passed the tests so far, within one pair of parentheses."""

    outer: _Tests | None = None
    negated: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    regular: bool = False
    partial: bool = False
    earlier: tuple[str, ...] = ()
    """The names that the alternatives before this one let through."""

    def operator(self, word: str, negated: bool) -> _Tests:
        """The tests that hold after an operator or a parenthesis."""
        if word == "(":
            return _Tests(self, negated, self.include, self.exclude, self.regular, partial=True)
        if word in ("-o", "-or", ","):
            start = self.outer or _Tests()
            self.earlier += self.include or ("*",)
            self.include, self.exclude, self.regular = start.include, start.exclude, start.regular
            self.partial = True
        elif word == ")" and (outer := self.outer):
            if not self.negated and not outer.include:
                outer.include = includes([*self.earlier, *(self.include or ("*",))])
            outer.partial = True
            return outer
        return self

    def test(self, name: str, value: str | None, negated: bool) -> None:
        pattern = includes([value]) if name == "-name" and value is not None else ()
        if pattern and negated and len(self.exclude) < MAX_PATTERNS:
            self.exclude += excludes(pattern)
        elif pattern and not negated and not self.include:
            self.include = pattern
        elif name == "-type" and type(value) is str and value == "f" and not negated:
            self.regular = True
        elif negated or name not in _ALWAYS_TRUE:
            self.partial = True


class _Action(Struct, frozen=True):
    """`-delete`, or a primary that starts `argv`, with what is certain of the files that get to it."""

    name: str
    tests: _Tests
    argv: Sequence[str] = ()
    many: bool = False


def find(reading: Reading) -> None:
    words = reading.operands
    at = 0
    while at < len(words) and type(words[at]) is str and words[at] in _LEADING:
        _add_plain_option(reading, words[at])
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
    if roots and not reading.has("-files0-from") and set(words[start:at]) <= {",", ")"}:
        roots += (".",)  # For bfs or BSD's find, what looked like starting points may be part of the expression.
    max_depth = depth(reading.values("-maxdepth"))
    for action in actions:
        _record_action(reading, action, roots or (".",), max_depth)


def _expression(reading: Reading, words: Sequence[str], at: int) -> list[_Action]:
    """Read the expression from `at` on, and return its actions."""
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
        elif word in _RUNS_COMMAND:
            end = _end_of_command(reading, words, at, plus=word.startswith("-exec"))
            _add_plain_option(reading, word)
            actions.append(_Action(word, replace(tests), words[at:end], end < len(words) and words[end] == "+"))
            tests.partial, at = True, end + 1
        elif (spec := reading.command.options.get(word)) is not None:
            values = words[at : at + spec.arity]
            at += spec.arity
            value = values[0] if values else None
            for several in filter(may_be_several, values):
                _could_be_a_primary(reading, several)
            reading.add_option(spec, value)
            if word == "-delete":
                actions.append(_Action(word, replace(tests)))
            tests.test(spec.names[0], value, negated)
        else:
            reading.understood = False
            if word == "-rm":  # In bfs, this is `-delete`.
                actions.append(_Action("-delete", replace(tests)))
            if word.startswith("-"):
                reading.options.append(Option((word,), listed=False))
            else:
                reading.unsure.append(len(reading.operands))
                reading.operands.append(word)
        negated = False
    return actions


def _end_of_command(reading: Reading, words: Sequence[str], start: int, plus: bool) -> int:
    """Where the command of an `-exec` ends: at `;`, or at `{} +` if `plus` allows that."""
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


def _record_action(reading: Reading, action: _Action, roots: tuple[str, ...], max_depth: int | None) -> None:
    # bfs takes `-L` anywhere among its arguments.
    tests, follows = action.tests, any(option.names[0] in ("-L", "-follow") for option in reading.options)
    # The command follows a link that find itself does not.
    opens_links = bool(action.argv) and not (tests.regular and reading.understood)
    follow: Literal["none", "files", "all"] = "all" if follows else "files" if opens_links else "none"
    if reading.understood:
        tree = Tree(tests.include, tests.exclude, (), max_depth, True, follow, False, tests.partial, "! -name {}")
    else:
        tree = Tree(follow=follow, partial=True)
    # If a starting point is a link, it may go into the directory that the link leads to.
    enters_links = follows or reading.has("-H") or not reading.understood
    entered = [root for root in roots if type(root) is str and enters_links]
    if action.name == "-delete":
        for root in roots:
            reading.file("delete", root, ("-delete",), tree)
        reading.files += [FileUse("delete", f"{root}/", ("-delete",), tree, if_folder=root) for root in entered]
        return
    found = Found((*roots, *(f"{root}/" for root in entered if root != ".")), tree, action.many)
    directory = Dynamic("the directory of each file") if _RUNS_COMMAND[action.name] else None
    reading.run([_substituted(word, found) for word in action.argv], directory=directory)


def _substituted(word: str, found: Found) -> str:
    """A word of an `-exec`, with its `{}` standing for the files that are found."""
    if isinstance(word, Dynamic):
        return Dynamic(word, word.prefix.partition("{")[0], word.splits)
    if word == "{}":
        return found
    return Dynamic(word, word.partition("{}")[0]) if "{}" in word else word


def _add_plain_option(reading: Reading, name: str) -> None:
    reading.options.append(Option((name,)))
    reading.given.add(name)


def _could_be_a_primary(reading: Reading, word: str) -> None:
    if not reading.open:
        reading.doubt(f"is given `{brief(word)}`, which is not known in advance and may be an action such as `-exec`")
    reading.open, reading.understood = True, False
