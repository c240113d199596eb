"""The files and commands that text seems to name when it is not understood. Denies and asks are held against them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import filterfalse

from gatepost.actions import Dynamic, Mention, Run, Shape, Unknown, Use
from gatepost.paths.disk import lexical, resolve
from gatepost.paths.small_files import exists
from gatepost.regexes import regex
from gatepost.shell.analysis.limits import LimitReached
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.printing import MESSAGES
from gatepost.shell.catalogue import Catalogue

MAX_PATHS = 5000
MAX_SPELLINGS = 500
_FEW_TOKENS = 8
"""To look this many words up is quicker than to list a folder."""

_SENTENCE = regex(r"\s*[^\s@</~]\S*\s+\S")
_SCRIPTS = (".sh", ".bash", ".py")
_is_one_name = re.compile(r"[\w./+][\w./+-]*|--\w[\w-]*|-\w").fullmatch
"""Such a word can name a file only as a whole."""
_is_one_path = re.compile(r"[0-9A-Za-z_+]*+[./][0-9A-Za-z_./+-]*+").fullmatch
_are_bare_words = re.compile(r"[\w.+-]*", re.ASCII).fullmatch
_has_blank = re.compile(r"\s").search
_HOME = regex(r"\$HOME\b|\$\{HOME\}")
_SEPARATOR = regex(r"(?:\$\w+|[)}])/?|\\[nt]|[\s'\"`=,:;|&<>({\[\]@\\\0]+")
_QUOTING = str.maketrans("", "", "'\"\\")
_STATEMENT = regex(r"[;&|\n()`]")
_WORD = regex(r"[^\s'\",\[\]=!\\]+")


def files_named(line: Line, words: Sequence[str], text: str, cwd: str | None) -> tuple[Mention, ...]:
    """The files that `words` name, whole or as an option's value, and those found inside them or in `text`."""
    cwd = cwd or line.workspace.root
    is_plain = not text and len(words) <= MAX_PATHS and all(map(_is_one_name, words))
    mentions = []
    for path in dict.fromkeys(words) if is_plain else _paths_among(line, words, text, cwd):
        # A bare word such as `check` is taken for a file only if there is one.
        is_bare = "/" not in path and "." not in path
        if is_bare and not (line.changes or line.first_pass_changes or exists(f"{cwd}/{path}")):
            continue
        for place in line.places(path, cwd) or ():
            if place.kind != "missing" or not is_bare:
                mentions.append(Mention(place.path, lexical(path, cwd) if place.links else place.path))
    return tuple(mentions)


def are_paths(words: Sequence[str]) -> bool:
    """Whether `files_named` would take each of `words` for a path of its own, whatever is on the disk."""
    return len(set(words)) == len(words) and all(map(_is_one_path, words))


def files_at(paths: Sequence[str], cwd: str) -> tuple[Mention, ...]:
    """`files_named` for such words, in a line that has changed nothing."""
    mentions: tuple[Mention, ...] = ()
    for path in paths:
        if place := resolve(path, cwd):
            mentions += (Mention(place.path, lexical(path, cwd) if place.links else place.path),)
    return mentions


def _paths_among(line: Line, words: Sequence[str], text: str, cwd: str) -> list[str]:
    whole: list[str] = []
    texts = [text] if text else []
    for word in words:
        if _is_one_name(word):
            whole.append(word)
            continue
        texts.append(word)
        if type(word) is str and "\n" not in word:
            whole += _paths_in_word(word)
    paths = dict.fromkeys(whole)
    if texts:
        paths |= dict.fromkeys(_paths_in_text(line, "\n".join(texts), cwd))
    if len(paths) > MAX_PATHS:  # In so much text, most words with a slash are not paths.
        here = {entry.name for entry in line.lister.entries(cwd) or ()}
        paths = {path: None for path in paths if path[0] in "/~." or "/." in path or path.partition("/")[0] in here}
    if len(paths) > MAX_PATHS:
        raise LimitReached(f"the limit of {MAX_PATHS:,} paths in text that is not understood")
    return [line.workspace.home + path[1:] if path.startswith("~/") else path for path in paths]


def without_prose(words: Sequence[str], shape: Shape) -> Sequence[str]:
    """`words` less the sentences that are meant for people, such as the value of `--body`. They only speak of files."""
    if not _has_blank("".join(words)):
        return words
    prose = MESSAGES.union(*(o.names for o in shape.options if not MESSAGES.isdisjoint(o.names)))

    def is_prose(before: str, word: str) -> bool:
        name, _, value = word.partition("=")
        text = word if before in prose else value if f"--{name.removeprefix('--')}" in prose else ""
        return _SENTENCE.match(text) is not None

    return [word for before, word in zip(("", *words), words, strict=False) if not is_prose(before, word)]


def input_is_prose(shape: Shape) -> bool:
    """Whether the command is told to take such text from its standard input, as by `--body-file -`."""
    names = (name for option in shape.options if option.value == "-" for name in option.names)
    return any(name.endswith("-file") and name.removesuffix("-file") in MESSAGES for name in names)


def _paths_in_word(word: str) -> Iterator[str]:
    """`word` itself if it could be a path, and what follows `--name=`, `-x` or `@`."""
    spaced = " " in word
    for value in (word, word.partition("=")[2], word[2:] if word[:1] == "-" != word[1:2] else "", word.lstrip("@")):
        if value and value[0] != "-" and len(value) < 1024 and not (spaced and any(c in value for c in "();")):
            yield value


def _paths_in_text(line: Line, text: str, cwd: str) -> Iterator[str]:
    """The words of `text` that have a slash or are names in `cwd`, and the matches of its globs."""
    line.spend(5 * len(text))
    text = _HOME.sub("~", text)
    tokens = set(_SEPARATOR.split(text)) | set(_SEPARATOR.split(text.translate(_QUOTING)))
    if len(tokens) <= _FEW_TOKENS:
        here = {token for token in tokens if "/" not in token and exists(f"{cwd}/{token}")}
    else:
        here = {entry.name for entry in line.lister.entries(cwd) or ()}
    patterns = 0
    for token in sorted(token for token in tokens if token in here or "/" in token or "*" in token or "?" in token):
        if len(token) > 1024 or not any(map(str.isalnum, token)):
            continue
        if "*" not in token and "?" not in token:
            yield token
        elif not token.startswith(("/*", "*")) and (patterns := patterns + 1) <= 32:
            from gatepost.shell.analysis.globbing import expand_glob

            yield from expand_glob(line, [(token, False)], cwd, "bash")[0][:100]


def may_spell(run: Run, programs: Set[str]) -> bool:
    """False if `SpelledCommands` would certainly find none of `programs`. This is much quicker."""
    if run.stdin or not _are_bare_words("".join(run.argv[1:])):
        return True
    return not programs.isdisjoint(map(str.lower, run.argv[1:]))


def _statements(texts: Iterable[str]) -> list[tuple[str, ...]]:
    statements = dict.fromkeys(statement for text in texts if text for statement in _STATEMENT.split(text))
    return [tuple(_WORD.findall(statement)) for statement in statements]


class SpelledCommands:
    """The commands that an action's arguments or text spell, as `flock l git push` spells `git push`."""

    def __init__(self, action: Run | Unknown | Use, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        if not isinstance(action, Run):
            lists = _statements([action.text])
        elif action.stdin or not all(map(_is_one_name, action.argv[1:])):
            texts = [action.stdin, *filterfalse(_is_one_name, action.argv[1:])]
            lists = [action.argv[1:], *_statements(texts)]
        else:
            lists = [action.argv[1:]]
        self.programs: dict[str, list[tuple[tuple[str, ...], int]]] = {}
        for words in lists:
            for at, word in enumerate(words):
                folder, _, name = word.lower().rpartition("/")
                if not folder or folder == "." or folder.endswith("bin") or name.endswith(_SCRIPTS):
                    self.programs.setdefault(name, []).append((words, at))

    def has_accident(self) -> bool:
        """Whether any of the commands deletes a file or is destructive. Past the limit, one may be."""
        places = [(name, *at) for name, each in self.programs.items() if self._catalogue.has(name) for at in each]
        readings = (self._catalogue.read((name, *words[at + 1 : at + 64])) for name, words, at in places)
        return len(places) > MAX_SPELLINGS or any(
            each.destructive or any(use.access == "delete" and not use.if_exists for use in each.files)
            for each in readings
        )

    def shapes(self, program: str) -> Iterator[Shape]:
        """The arguments after each mention of `program`. Past the limit, they could be anything."""
        places = self.programs.get(program, ())
        if len(places) > MAX_SPELLINGS:
            yield Shape((program,), operands=(Dynamic("…", splits=True),), open=True)
            return
        for words, at in places:
            yield self._catalogue.read((program, *words[at + 1 : at + 64])).shape
