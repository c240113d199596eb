"""How a deny or ask rule matches a command, however the command is spelled."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import combinations

from gatepost.actions import Dynamic, Option, Run, Shape
from gatepost.rules.command_patterns import GAP, STAR, CommandPattern, Words, joined, wildcard
from gatepost.rules.matching import CERTAIN, Match, both, either, maybe

_NOT_KNOWN = maybe("a word is not known in advance")
_OPTION = maybe("an option that is not catalogued may stand for the rule's")
_MAX_UNSURE = 6
_PHRASE = f"(?<={STAR})[^{GAP}{STAR}][^{STAR}]*[^{GAP}{STAR}](?={STAR})"


@lru_cache(maxsize=1024)
def program_names(programs: tuple[str, ...]) -> tuple[str, ...]:
    """A program's names, with and without a version: `python3.11` is also `python3` and `python`."""
    names = []
    for name in programs:
        names.append(name)
        while len(name) < 64 and name[-1:].isdecimal() and (name := re.sub(r"[.-]?\d+$", "", name)):
            names.append(name)
    return tuple(names)


class DenyPattern:
    """A command pattern that sees through the program's path, letter case, and the order and spelling of options."""

    def __init__(self, pattern: CommandPattern) -> None:
        self._env = pattern.env
        words = pattern.all_words
        first = os.path.basename(words[0]).lower() if words and not words[0].startswith(STAR) else "".join(words[:1])
        self._program = wildcard([first])
        self.program = self._program.literal
        """None if it has a wildcard."""
        self._text = Words((first, *words[1:])) if words else Words(())
        self._any_case = Words(_join_phrases([_lowered(word) for word in (first, *words[1:])]))
        self._has_phrase = bool(re.search(_PHRASE, GAP.join(words)))
        self._arguments = words[1:]
        self._open = bool(words) and words[-1].endswith(STAR)
        self.first_operand = None
        """A word that every matching command has among its subcommand and operands."""
        if len(words) > 1 and re.fullmatch(r"\w[\w-]*", words[1]):
            self.first_operand = words[1].lower()

    def match(self, run: Run) -> Match | None:
        variables: Match | None = CERTAIN
        values = dict(run.env) if self._env else {}
        for name, wanted in self._env.items():
            value = values.get(name)
            fits = None if value is None else _NOT_KNOWN if isinstance(value, Dynamic) else _when(wanted.fits(value))
            variables = both(variables, fits)
        if variables is None or not self._text.words:
            return variables
        # A rule that names no program is about what runs, and not about a message that has the same words.
        prose = frozenset(run.prose if self._has_phrase and not self._program.pieces[0] else ())
        words = (run.shape.programs[0], *(word for word in run.argv[1:] if word not in prose))
        if self._text.fits(joined(words)) or self._any_case.fits(joined([_lowered(word) for word in words])):
            return variables
        if self._has_phrase and self._fits_as_phrase(words, "" if run.stdin in prose else run.stdin):
            return variables
        found = self.match_shape(run.shape)
        if found and self._arguments[-2:] == ("--", STAR) and run.shape.subcommands != ((),) and "--" not in run.argv:
            # `git checkout -- *` is about files, and `git checkout main` may not be.
            found = maybe("its operands may be those that the rule has after `--`") if run.shape.operands else None
        return both(variables, found)

    def _fits_as_phrase(self, words: Sequence[str], stdin: str) -> bool:
        """Whether the pattern fits with single spaces, and with the text that feeds the command as one more word."""
        texts = [*map(_lowered, words), *filter(None, [stdin.lower()])]
        return self._any_case.fits(joined([" ".join(text.split()) if type(text) is str else text for text in texts]))

    def programs_among(self, names: Collection[str]) -> list[str]:
        """Those of `names` that are this pattern's program. One that starts with a wildcard has no program to spell."""
        if self.program is not None:
            return [self.program] if self.program and self.program in names else []
        return list(filter(self._program.fits, names)) if self._program.pieces[0] else []

    def match_shape(self, shape: Shape) -> Match | None:
        if self._text.words[:1] == (STAR,):  # as in `* --force*`: any command will do
            return self._match_arguments(shape, (STAR, *self._arguments))
        if not any(self._program.fits(name) for name in program_names(shape.programs)):
            return None
        bare_star = not self._arguments and self._open
        return self._match_arguments(shape, (STAR,) if bare_star else self._arguments)

    def _match_arguments(self, shape: Shape, words: Sequence[str]) -> Match | None:
        options: Match | None = CERTAIN
        operands: list[str] = []
        used: set[Option] = set()
        at, ended = 0, False
        while at < len(words):
            word, at = words[at], at + 1
            if word == "--" and not ended:
                ended = True
            elif ended or len(word) < 2 or word[0] != "-":
                operands.append(word)
            else:
                following = words[at] if at < len(words) else None
                found, took = _find_option(shape, word, following, used)
                if found is None and shape.open:
                    # Whether the option takes the next word is not known either, so only what came before counts.
                    return both(_NOT_KNOWN, _match_operands(shape, Words((*operands, STAR))))
                options = both(options, found)
                at += took
        if self._open and (not operands or not operands[-1].endswith(STAR)):
            operands.append(STAR)
        if (
            STAR not in words
            and not self._open
            and not used.issuperset(shape.options[_global_option_count(shape, operands) :])
        ):
            options = both(options, maybe("it differs only in its options"))
        wanted = Words([word.lower() for word in tidy(operands)])
        found = options and _match_operands(shape, wanted)
        # `rm -rf x build` does all that `rm -rf build` does; `make check install` is just another command.
        about_files = any("/" in word or "." in word for word in operands) or (used and shape.subcommands == ((),))
        if options and not found and about_files and wanted.words and all(_has(shape, word) for word in wanted.words):
            found = maybe("it has the rule's words among others")
        return both(options, found)


def _lowered(word: str) -> str:
    """`word` in lower case, unless it is an option: `-d` and `-D` are two."""
    return word if type(word) is not str or word.lstrip(STAR).startswith("-") else word.lower()


def _join_phrases(words: Sequence[str]) -> list[str]:
    """`words` with each phrase between wildcards made one word: `*drop table*` may stand inside an argument."""
    return re.sub(_PHRASE, lambda phrase: phrase[0].replace(GAP, " "), GAP.join(words)).split(GAP)


def _global_option_count(shape: Shape, operands: list[str]) -> int:
    """How many options come before the subcommand, and so leave what the command is unchanged."""
    return shape.global_options if operands else 0


def _when(holds: bool) -> Match | None:
    return CERTAIN if holds else None


def tidy(words: Sequence[str]) -> list[str]:
    """Words without the spellings of one path: `./build/` is `build`."""
    kept: list[str] = []
    for word in words:
        if word == STAR and kept[-1:] == [STAR]:
            continue
        plain = type(word) is str and "/" in word and STAR not in word and "://" not in word
        kept.append(os.path.normpath(re.sub("^/+", "/", word)) if plain else word)
    return kept


def _find_option(shape: Shape, word: str, following: str | None, used: set[Option]) -> tuple[Match | None, int]:
    """Whether the command has the option or options in `word`, and how many more words of the pattern that took."""
    name, equals, value = word.partition("=")
    fits = wildcard([name]).fits
    named = [option for option in shape.options if any(map(fits, option.names))]
    if named:
        return _with_value(shape, named, value if equals else None, following, used)
    if word.startswith("--"):
        stem = name.partition(STAR)[0]
        similar = (
            not option.listed and (stem.startswith(given) or (given[1] != "-" and stem[2:3] in given[1:]))
            for option in shape.options
            for given in option.names[:1]
            if len(given) > 1 and given != "--"
        )
        return _OPTION if any(similar) else None, 0
    return _find_letters(shape, word[1:], following, used)


def _find_letters(shape: Shape, letters: str, following: str | None, used: set[Option]) -> tuple[Match | None, int]:
    result: Match | None = CERTAIN
    for at, letter in enumerate(letters):
        if letter == STAR:
            continue
        named = [option for option in shape.options if f"-{letter}" in option.names]
        if any(option.value is not None for option in named):
            found, took = _with_value(shape, named, letters[at + 1 :] or None, following, used)
            return both(result, found), took
        unlisted = [option for option in shape.options if not option.listed]
        named += (o for o in unlisted if o.names[0][:2] != "--" and letter in o.names[0][1:])
        used.update(named)
        if not named:
            result = both(result, _OPTION if any(o.names[0][:3] == f"--{letter.lower()}" for o in unlisted) else None)
    return result, 0


def _with_value(
    shape: Shape, named: list[Option], value: str | None, following: str | None, used: set[Option]
) -> tuple[Match | None, int]:
    used.update(named)
    values = [option.value for option in named if option.value is not None]
    took = 0
    if value is None:
        if not values or following is None or following == STAR or following.startswith("-"):
            return CERTAIN, 0
        value, took = following, 1
    elif not values and not all(option.listed for option in named):
        values = [shape.operands[at] for at in shape.unsure]  # `--env prod` for `--env=prod`
    wanted = wildcard([value.lower()])
    result = _when(not values and value == STAR)
    for given in values:
        result = either(result, _NOT_KNOWN if isinstance(given, Dynamic) else _when(wanted.fits(given.lower())))
    # The value may have been optional, and the pattern's next word an operand.
    if result is None and took and any(wanted.fits(word.lower()) for word in shape.operands):
        return maybe("it differs only in an option's value"), 0
    return result, took


def _match_operands(shape: Shape, wanted: Words) -> Match | None:
    """Match the subcommand and operands. A word after an unlisted option is tried as its value too."""
    result = None
    for subcommand in shape.subcommands:
        for operands in (shape.operands, *shape.equivalents):
            result = either(result, _match_words((*subcommand, *operands), wanted))
    if result is not None:
        return result
    unsure = sorted(shape.unsure)
    if len(unsure) > _MAX_UNSURE:
        return _when(all(_has(shape, word) for word in wanted.words)) and _OPTION
    for subcommand in shape.subcommands:
        for dropped in (some for size in range(len(unsure)) for some in combinations(unsure, size + 1)):
            kept = (word for at, word in enumerate(shape.operands) if at not in dropped)
            if _match_words((*subcommand, *kept), wanted):
                return maybe("a word before it may be an option's value")
    return None


def _has(shape: Shape, word: str) -> bool:
    given = (*(name for subcommand in shape.subcommands for name in subcommand), *tidy(shape.operands))
    fits = wildcard([word]).fits
    return any(isinstance(other, Dynamic) or fits(other.lower()) for other in given)


def _match_words(words: Sequence[str], wanted: Words) -> Match | None:
    if wanted.fits(joined(tidy(words)).lower()) or wanted.fits(joined(words).lower()):
        return CERTAIN
    first = next((at for at, word in enumerate(words) if isinstance(word, Dynamic)), None)
    if first is None:
        return None
    known = GAP.join(tidy(words[:first])).lower()
    word = words[first]
    assert isinstance(word, Dynamic)
    start = f"{known}{GAP}" * bool(first) + ("" if "/" in word.prefix else word.prefix.lower())
    vanishes = word.splits or word.may_be_option
    return _NOT_KNOWN if wanted.could_start(start) or (vanishes and wanted.fits(known)) else None
