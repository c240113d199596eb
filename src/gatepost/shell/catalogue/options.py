"""The one option parser: it sorts a command's words into options, their values and operands."""

from __future__ import annotations

from collections.abc import Sequence

from gatepost.actions import Dynamic, Option, Shape
from gatepost.shell.catalogue.entries import OPTIONAL, OptionSpec
from gatepost.shell.catalogue.invocation import Commits
from gatepost.shell.catalogue.reading import Reading, after, certain_start, may_be_several

_ONE_DASH = ("go", "long")
"""The syntaxes in which a long option may have a single dash."""


def parse(reading: Reading, words: Sequence[str], at: int) -> None:
    """Sort `words[at:]` into `reading.options` and `reading.operands`."""
    command, operands = reading.command, reading.operands
    if command.syntax == "queued":
        words, at = _unbundle_all(reading, words, at), 0
    options_first = command.syntax in ("posix", "go")
    end = len(words)
    while at < end:
        word = words[at]
        if type(word) is not str:
            if is_option(reading, word):
                at = take_option(reading, words, at)
                continue
            # Names of commits are no options. If there are none, the next word may be one, as it may be anyway.
            if isinstance(word, Dynamic) and word.may_be_option and (options_first or not isinstance(word, Commits)):
                could_be_any_option(reading)
        elif word.startswith("-") and word != "-":
            if word == "--":
                reading.dashes = len(operands)
                operands += words[at + 1 :]
                return
            if (spec := command.options.get(word)) and not spec.arity:  # The commonest case needs no more parsing.
                reading.add_option(spec)
                at += 1
            else:
                at = take_option(reading, words, at)
            continue
        if options_first:
            operands += words[at:]
            return
        operands.append(word)
        at += 1


def unlisted_shape(argv: Sequence[str]) -> Shape:
    """What `parse` makes of a program with no entry, if its words are known in advance and none is `--`."""
    operands: list[str] = []
    options, unsure, may_be_value = [], [], False
    for word in argv[1:]:
        if word.startswith("-") and word != "-":
            name, equals, value = word.partition("=")
            options.append(Option((name,), value if equals else None, False))
            may_be_value = not equals
            continue
        if may_be_value:
            unsure.append(len(operands))
        operands.append(word)
        may_be_value = False
    return Shape((argv[0],), tuple(options), tuple(operands), unsure=frozenset(unsure))


def is_option(reading: Reading, word: str) -> bool:
    """Whether `word` is an option whose name is known in advance."""
    if not isinstance(word, Dynamic):
        return word[:1] == "-" and word not in ("-", "--")
    start = word.prefix
    if start[:1] != "-":
        return False
    if start[:2] == "--" or reading.command.syntax in _ONE_DASH:
        return "=" in start
    # With nothing certain after the letter, the value may be empty, and then the next word is taken for it.
    spec = reading.command.options.get(start[:2])
    return spec is not None and (spec.arity == OPTIONAL or (spec.arity > 0 and len(start) > 2))


def could_be_any_option(reading: Reading) -> None:
    reading.open = True
    if not reading.command.inert:
        reading.understood = False


def take_option(reading: Reading, words: Sequence[str], at: int) -> int:
    """Read the option at `at`, and return where the next argument starts."""
    command, word = reading.command, words[at]
    if type(word) is str and (spec := command.options.get(word)) is not None:
        return _take_values(reading, spec, None, words, at)
    start = certain_start(word)
    if start[1] == "-" or command.syntax in _ONE_DASH or not command.options:
        return _take_long(reading, words, at)
    if command.number is not None and start[1:].isdecimal():
        return _take_values(reading, command.number, after(word, 1), words, at)
    return _take_cluster(reading, words, at)


def unbundled(reading: Reading, letters: str, words: Sequence[str], at: int) -> tuple[list[str], int]:
    """The separate options for letters whose values follow from `at`, as in `tar cfC x.tar src`, and their end."""
    spread = []
    for letter in letters:
        spread.append("-" + letter if letter != "-" else "---")
        spec = reading.command.options.get("-" + letter)
        if spec is not None and spec.arity > 0 and at < len(words):
            spread.append(words[at])
            at += 1
    return spread, at


def _unbundle_all(reading: Reading, words: Sequence[str], at: int) -> list[str]:
    """`words[at:]` with each group of letters taken apart."""
    spread: list[str] = []
    while at < len(words) and words[at] != "--":
        word = words[at]
        at += 1
        start = certain_start(word)
        if len(start) < 2 or start[0] != "-" or start[1] == "-":
            spread.append(word)
        elif isinstance(word, Dynamic):
            could_be_any_option(reading)
        else:
            options, at = unbundled(reading, word[1:], words, at)
            spread += options
    return [*spread, *words[at:]]


def _take_long(reading: Reading, words: Sequence[str], at: int) -> int:
    """Read `--name` or `--name=value`, where the name may be abbreviated or unlisted."""
    command, word = reading.command, words[at]
    name, equals, _ = certain_start(word).partition("=")
    value = after(word, len(name) + 1) if equals else None
    if command.syntax == "ugrep" and value is not None and not certain_start(value):
        reading.understood = False  # If the value is empty, the next word is taken for it.
    spec = command.options.get(name)
    if spec is None and command.syntax in _ONE_DASH:
        spec = command.options.get(name[1:])
    if spec is not None:
        candidates, certain = [spec], True
    elif command.options and name.startswith("--") and len(name) > 2:
        candidates = list({s.names: s for full, s in command.options.items() if full.startswith(name)}.values())
        certain = command.complete and len(candidates) == 1
    else:
        candidates, certain = [], False
    if certain and (candidates[0].arity or value is None):
        return _take_values(reading, candidates[0], value, words, at)
    # What it may stand for is recorded too, so that a deny of `--force` holds for `--forc`.
    reading.understood = False
    if len(candidates) == 1 and candidates[0].arity > 0:
        return _take_values(reading, candidates[0], value, words, at, listed=False)
    for candidate in candidates:
        reading.add_option(candidate, value, listed=False)
    if not candidates:
        reading.options.append(Option((name,), value, listed=False))
    if value is None:
        _may_take_next(reading, words, at)
    elif may_be_several(value):
        reading.open = True
    return at + 1


def _take_cluster(reading: Reading, words: Sequence[str], at: int) -> int:
    """Read a group of letters such as `-rf`. The first that takes a value ends the group."""
    command, word = reading.command, words[at]
    letters = certain_start(word)
    sure = True
    for position in range(1, len(letters)):
        name = "-" + letters[position]
        spec = command.options.get(name)
        if spec is None:
            reading.options.append(Option((name,), listed=False))
            reading.understood = sure = False
        elif spec.arity:
            rest = position + 1
            if rest == len(letters) and type(word) is str:
                return _take_values(reading, spec, None, words, at)
            if command.syntax in ("pflag", "rustup") and letters[rest : rest + 1] == "=":
                rest += 1
            return _take_values(reading, spec, after(word, rest), words, at)
        else:
            reading.add_option(spec)
    if not sure:
        _may_take_next(reading, words, at)
    return at + 1


def _take_values(
    reading: Reading, spec: OptionSpec, attached: str | None, words: Sequence[str], at: int, listed: bool = True
) -> int:
    """Record the option at `at` with its values, attached or following, and return where the next argument starts."""
    values = [] if attached is None else [attached]
    at += 1
    while len(values) < spec.arity and at < len(words):
        values.append(words[at])
        if reading.operands and reading.command.syntax == "portable":
            reading.late_values.append(words[at])
        at += 1
    if len(values) < spec.arity:
        reading.understood = False
    for value in values:
        if type(value) is not str and may_be_several(value):
            could_be_any_option(reading)
    reading.add_option(spec, values[-1] if values else None, listed)
    return at


def _may_take_next(reading: Reading, words: Sequence[str], at: int) -> None:
    """Note that the operand after the unlisted option at `at` may really be its value."""
    if at + 1 < len(words) and (word := words[at + 1]) != "--" and not is_option(reading, word):
        reading.unsure.append(len(reading.operands))
