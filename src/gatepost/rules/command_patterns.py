"""The pattern in `Bash(…)`, and how an allow rule matches a command with it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from gatepost.actions import Dynamic, Run, are_known
from gatepost.caching import cached_property
from gatepost.errors import PolicyError
from gatepost.regexes import regex
from gatepost.rules.matching import Wildcard

# Words are matched as one text, with these marks for a gap between words, a wildcard, and a value not yet known.
# No argument holds a NUL, and no pattern holds any of the three.
GAP, STAR, UNKNOWN = "\0", "\1", "\2"
_TOKEN = regex(
    r"""(?P<blank>\s+)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)|(?P<bare>[^\s'"\\]+)""",
    re.DOTALL,
)
_OPERATOR = regex(r"&&|\|\||[;|&<>`]|\$\(")
_VARIABLE = regex(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_HOME = regex(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")


def wildcard(words: Sequence[str]) -> Wildcard:
    return Wildcard(tuple(GAP.join(words).split(STAR)))


def joined(argv: Sequence[str]) -> str:
    """A command's words as one text, in which only a wildcard can match what is not known in advance."""
    return GAP.join([word if type(word) is str else f"{getattr(word, 'prefix', '')}{UNKNOWN}" for word in argv])


class Words:
    """Some words of a pattern. A last word `*` stands for any more words, or none."""

    __slots__ = ("_more", "_only", "open", "words")

    def __init__(self, words: Sequence[str]) -> None:
        self.open = bool(words) and words[-1] == STAR
        self.words = tuple(words[:-1] if self.open else words)
        self._only = wildcard(self.words)
        self._more = wildcard(words) if self.open else None

    def fits(self, text: str) -> bool:
        return self._only.fits(text) or (self._more is not None and self._more.fits(text))

    def could_start(self, start: str) -> bool:
        return self._only.could_start(start) or (self._more is not None and self._more.could_start(start))


class CommandPattern:
    """The words and variables in `Bash(…)`. `allows` is the strict match, and `DenyPattern` the generous one."""

    def __init__(self, text: str) -> None:
        words = _split(text.strip().removesuffix(":*") + " *" if text.rstrip().endswith(":*") else text)
        self.env: dict[str, Wildcard] = {}
        while words and (variable := _VARIABLE.fullmatch(words[0])):
            self.env[variable[1]] = wildcard([variable[2]])
            words.pop(0)
        if not words and not self.env:
            raise PolicyError("the command is empty", help="write `Bash(*)` for every command")
        self.all_words = tuple(words)
        self.words = Words(words)
        self.exact = STAR not in "".join(words)
        self._options = frozenset(word.partition("=")[0].rstrip(STAR) for word in words if re.match("--?\\w", word))
        self._start = self.words.words if self.words.words and STAR not in "".join(self.words.words) else None
        """Its words before any last `*`, if they have no wildcard. Most patterns are like that."""
        self._anything = self.all_words == (STAR,) and not self.env

    @property
    def leading(self) -> tuple[str, ...]:
        """The words that every matching command starts with."""
        words = self.all_words
        return words[: next((at for at, word in enumerate(words) if STAR in word), len(words))]

    def allows(self, run: Run) -> bool:
        """Whether this certainly is `run`, or is a wrapper of it with `run` spelled out."""
        if self._fits(run):
            return not (self.env or run.must_spell) or self._spells_variables(run, run)
        outer = run.parent
        while outer is not None:
            if self._fits(outer) and (self._spells_inner(run) or outer.shape.programs[0] in _ALLOWED_WHOLE):
                return self._spells_variables(run, outer)
            outer = outer.parent
        return False

    @cached_property
    def sample(self) -> tuple[str, ...] | None:
        """Its words with a harmless one for each wildcard, if it has a wildcard before its end."""
        if STAR not in GAP.join(self.all_words).rstrip(STAR + GAP):
            return None
        program, *words = (word.replace(STAR, "x") for word in self.words.words)
        return (os.path.basename(program), *words)

    def spells_option(self, names: tuple[str, ...]) -> bool:
        """Whether the pattern has the option with these spellings: alone, with its value, or in a short cluster."""
        for word in self.all_words[1:]:
            spelled = word.partition(STAR)[0].partition("=")[0]
            cluster = re.match(r"-([A-Za-z]{1,3})(?![A-Za-z])", spelled)
            if spelled in names or (cluster and any(f"-{letter}" in names for letter in cluster[1])):
                return True
        return self.exact

    def _fits(self, run: Run) -> bool:
        fits = self._fits_words(run.argv) or (run.plain is not None and self._fits_words(run.plain))
        return fits and not (self._options and self._is_taken_back(run))

    def _fits_words(self, argv: tuple[str, ...]) -> bool:
        if self._start is not None and are_known(argv):
            return (argv[: len(self._start)] if self.words.open else argv) == self._start
        text = joined(argv)
        if not self.words.fits(text):
            return False
        # A word that splits may be no word at all.
        return UNKNOWN not in text or self.words.fits(joined([w for w in argv if not _may_vanish(w)]))

    def _is_taken_back(self, run: Run) -> bool:
        """Whether a word that the pattern does not spell undoes an option that it does, as `--no-dry-run` would."""
        undoing = [word for word in run.argv if word.startswith("--") and word not in self.all_words]
        if not undoing:
            return False
        names = self._options.union(*(o.names for o in run.shape.options if not self._options.isdisjoint(o.names)))
        opposites = [
            f"--{name[5:]}" if name.startswith("--no-") else f"--no-{name[2:]}" for name in names if name[1] == "-"
        ]
        for word in undoing:
            name, _, value = word.partition("=")
            if name in names and value.lower() in _OFF:
                return True
            if len(name) > len("--no-") and any(opposite.startswith(name) for opposite in opposites):
                return True
        return False

    def _spells_inner(self, run: Run) -> bool:
        text = joined(run.argv)
        starts = [at for at, word in enumerate(self.all_words) if at and run.argv[:1] == (word,)]
        return self.exact or any(Words(self.all_words[at:]).fits(text) for at in starts)

    def _spells_variables(self, run: Run, matched: Run) -> bool:
        if self._anything or not (self.env or run.must_spell):
            return True
        values = dict(run.env)
        if not all(name in values and value.fits(joined([values[name]])) for name, value in self.env.items()):
            return False
        # `export PATH=*` and `env FOO=1 make` spell a variable among their words.
        spelled = {word.partition("=")[0].removesuffix("+") for word in self.all_words if "=" in word or self.exact}
        given = {word.partition("=")[0].removesuffix("+") for word in matched.argv}
        takes_variables = matched is not run or matched.argv[:1] in _DECLARING
        if self.exact and takes_variables:
            spelled |= set(run.must_spell) - {name for name, _ in matched.env}
            given = spelled
        return all(
            name in self.env or (takes_variables and name in spelled and name in given) for name in run.must_spell
        )


def _may_vanish(word: str) -> bool:
    return isinstance(word, Dynamic) and word.splits and not word.prefix


_ALLOWED_WHOLE = ("rtk", "mise", "asdf", "pyenv", "rbenv")
"""A rule such as `Bash(rtk *)` covers all that these wrappers start, as it did before the catalogue had them."""
_OFF = ("false", "none", "no", "off", "0", "f")
_DECLARING = {(name,) for name in ("export", "declare", "typeset", "local", "readonly")}


def _split(text: str) -> list[str]:
    """A pattern's words, quotes removed, with `STAR` for each `*` that no backslash escapes."""
    if any(mark in text for mark in (GAP, STAR, UNKNOWN)):
        raise PolicyError("the command holds a control character", help="remove it")
    words: list[str] = []
    at, fresh = 0, True
    while at < len(text):
        token = _TOKEN.match(text, at)
        if token is None:
            raise PolicyError("a quote or a backslash is left open", help="close it, or escape it with `\\`")
        at = token.end()
        if token["blank"]:
            fresh = True
            continue
        piece = _piece(token, fresh)
        words[-1:] = [*words[-1:], piece] if fresh else [words[-1] + piece]
        fresh = False
    return words


def _piece(token: re.Match[str], starts_word: bool) -> str:
    if token["escaped"] is not None:
        return token["escaped"]
    if (bare := token["bare"]) is not None:
        if operator := _OPERATOR.search(bare):
            fix = "write one rule for each command; redirects are judged by `Read(…)` and `Edit(…)` rules"
            raise PolicyError(
                f"a command rule is about one simple command, so it cannot hold `{operator[0]}`", help=fix
            )
        bare = bare.replace("*", STAR)
        return _HOME.sub(lambda _: os.path.expanduser("~"), bare) if starts_word else bare
    text = token["single"] if token["single"] is not None else re.sub(r'\\(["$`\\])', r"\1", token["double"])
    return re.sub(r"\\\*|\*", lambda star: STAR if star[0] == "*" else "*", text)


def quote(word: str) -> str:
    """A pattern's word for exactly `word`."""
    if re.fullmatch(r"[\w@%+=:,./^{}-]+", word) and not word.endswith(":"):
        return word
    return '"' + re.sub(r'["$`\\*]', r"\\\g<0>", word) + '"'
