"""git: its operands, which may be revisions, paths or patterns, and its settings, many of which name a program."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from gatepost.actions import Dynamic, Tree, outline
from gatepost.regexes import regex
from gatepost.secret_names import is_secret_name
from gatepost.shell.catalogue.invocation import PART, WHOLE, Access, Commits, FileUse, Found
from gatepost.shell.catalogue.options import parse
from gatepost.shell.catalogue.readers.filters import MAX_PATTERNS, includes, name_part
from gatepost.shell.catalogue.reading import Reading, certain_start, may_be_several
from gatepost.text import brief

_TRACKED = Tree(tracked=True, skip_file="':!*{}'", skip_dir="':!*{}/*'")
# What git tracks already, `git diff` shows anyway. Only a new file is exposed by being added.
_NEW = replace(_TRACKED, tracked=False, untracked=True, ignored=False, exclude_dirs=(".git",), partial=True)
_SOME_TRACKED = Tree(tracked=True, partial=True)
_INDEX = FileUse("write", ".git/index", from_repository_root=True)
# The path of `REV:path`, `:path` or `:2:path`. A colon in braces is part of the revision, as in `main@{10:30}`.
_OBJECT_PATH = regex(r"(?::[0-3]:|(?:[^:{]|\{[^}]*+\})*+:)(.+)", re.DOTALL)
_RANGE = regex(r"\.{2,3}(?!/)")
_WILDCARD = regex(r"[*?[\\]")
_EXCLUSION = regex(r":(?:[!^]|\(exclude\))(?:\./)?(.*?)/?", re.DOTALL)
_PLAIN_PATTERN = regex(r"(?![!^:])[^][\\?/]+(?:/[^][\\?/]+)*")
_FROM_TOP = regex(r":(?:/|\(top\))(.+)", re.DOTALL)

_HARMLESS_SETTING = regex(
    r"(?:color|advice|column)\.[\w.-]+|user\.(?:name|email)|init\.defaultbranch|pull\.(?:rebase|ff)"
    r"|core\.(?:quotepath|autocrlf|safecrlf|eol|filemode|abbrev|ignorecase|longpaths|whitespace)"
    r"|diff\.(?:noprefix|mnemonicprefix|renames|renamelimit|algorithm|context|colormoved)"
    r"|log\.(?:date|decorate|follow)|status\.(?:short|branch|showuntrackedfiles)|grep\.linenumber"
    r"|merge\.(?:conflictstyle|ff)|rebase\.(?:autostash|autosquash)|fetch\.prune|push\.autosetupremote|gc\.auto",
    re.IGNORECASE | re.ASCII,
)
_TURNED_OFF = frozenset(
    {"core.pager=cat", "core.pager=", "core.editor=true", "core.fsmonitor=false", "commit.gpgsign=false"}
)
_LISTS_REFS = ("-l", "-n", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
_CONFIG_QUERIES = ("--get", "--get-all", "--get-regexp", "--get-urlmatch", "-l")
_CONFIG_CHANGES = ("--add", "--replace-all", "--unset", "--unset-all", "--rename-section", "--remove-section", "-e")
_CONFIG_VERBS = ("get", "list", "set", "unset", "rename-section", "remove-section")
_HELPER = regex(r"[A-Za-z0-9][A-Za-z0-9+.-]*::")
_SCP = regex(r"([^/:]+):(?!//)(.*)", re.DOTALL)


def leading_options(reading: Reading) -> None:
    if "-c" in reading.given:
        _check_settings(reading, reading.values("-c"))


def revisions(reading: Reading, tree: Tree | None = None) -> None:
    """Operands before `--` are revisions or paths, and those after it are paths."""
    # `git stash show` sorts its arguments by their first character, which can part an option from its value.
    if any(option.value and option.value.startswith("--output") for option in reading.options):
        reading.understood = False
    dashes = len(reading.operands) if reading.dashes is None else reading.dashes
    for at, word in enumerate(reading.operands):
        if isinstance(word, Commits) and at < dashes:
            word = word.if_none
        if isinstance(word, Found):
            reading.other_effects = True
        if type(word) is not str:
            reading.file("read", word, (), tree)
            continue
        if word:
            reading.files.append(FileUse("read", word, (), tree, if_exists=at < dashes))
        if top := _FROM_TOP.match(word):
            reading.files.append(FileUse("read", top[1], if_exists=True, from_repository_root=True))
        elif ":" in word and at < dashes:
            _read_objects(reading, word)
    if reading.command.name not in ("git blame", "git cat-file"):
        for lines in reading.values("-L"):
            if isinstance(lines, Dynamic):
                reading.other_effects = True
            else:
                reading.file("read", lines.rpartition(":")[2], ("-L",))


def _read_objects(reading: Reading, word: str, tree: Tree | None = None) -> None:
    """Record the files that `REV:path`, or a range of two such words, names."""
    ends = _RANGE.split(word)
    for name in ends if len(ends) == 2 and all(":" in end for end in ends) else [word]:
        if path := _OBJECT_PATH.match(name):
            relative = path[1].startswith(("./", "../"))
            reading.files.append(FileUse("read", path[1], (), tree, from_repository_root=not relative))


def diff(reading: Reading) -> None:
    # git looks for --no-index before it parses options, and turns it on for a path outside the repository.
    on_disk = reading.has("--no-index") or any(option.value == "--no-index" for option in reading.options)
    if on_disk:
        for word in reading.operands:
            reading.file("read", word, (), WHOLE)
        return
    revisions(reading)
    # It does the same outside a repository. It then compares two directories, or a file with its namesake in one.
    words = reading.operands
    if any(isinstance(word, Commits) for word in words):
        rest = [word.if_none if isinstance(word, Commits) else word for word in words]
        if len(words) == 2 and not reading.has("--cached"):  # A directory may have a commit's name.
            reading.files += (FileUse("read", w, (), WHOLE, if_exists=True, if_folder=Commits("")) for w in rest)
        words = list(filter(None, rest))
    if len(words) == 2 and not reading.has("--cached"):
        for word, other in (words, words[::-1]):
            if type(word) is str and word:
                reading.files.append(FileUse("read", word, (), WHOLE, if_exists=True, if_folder=other))
                namesake = f"{word}/{other.rpartition('/')[2]}"
                if type(other) is str and other.rpartition("/")[2] not in ("", ".", ".."):
                    reading.files.append(FileUse("read", namesake, if_exists=True, if_folder=word))


def grep(reading: Reading) -> None:
    words, dashes = reading.operands, reading.dashes
    start = 0 if reading.has("-e", "-f") else 1
    if dashes is not None and dashes < start:  # That `--` only protects the pattern, and another may follow.
        dashes = words.index("--", 1) if "--" in words[1:] else None
    if any(map(may_be_several, words[:start])):
        reading.other_effects = True
    on_disk = reading.has("--no-index", "--untracked") or not reading.understood
    tree = replace(_TRACKED, tracked=False) if on_disk else _TRACKED
    either, paths = (words[start:], []) if dashes is None else (words[start:dashes], words[dashes:])
    exclusions = [word for word in either if _is_exclusion(word)]
    for word in either:
        if type(word) is not str:
            reading.other_effects = True
        elif word in exclusions:
            continue
        elif word.startswith(":") or _WILDCARD.search(word):
            _pathspecs(reading, "read", [word, *exclusions], tree)
        elif word:
            reading.file_if_exists("read", word, (), tree)
            _read_objects(reading, word, tree)
    # Without `--`, every operand may be a revision, and then all of the current directory is searched.
    paths = [path for path in paths if path != "--"]
    here = ["."] if all(map(_is_exclusion, paths)) else []
    _pathspecs(reading, "read", [*here, *paths, *(exclusions if dashes is None else ())], tree)


def _is_exclusion(word: str) -> bool:
    return type(word) is str and _EXCLUSION.fullmatch(word) is not None


def _excluded_paths(reading: Reading, words: Sequence[str]) -> tuple[str, ...]:
    """Patterns for the files that the exclusions among `words` certainly leave out."""
    if not reading.understood or any(option.names[0].endswith("-pathspecs") for option in reading.options):
        return ()
    spared: list[str] = []
    for word in words:
        exclusion = _EXCLUSION.fullmatch(word) if type(word) is str else None
        if exclusion and _PLAIN_PATTERN.fullmatch(path := exclusion[1]):
            # A directory's name covers what is in it, but a wildcard has to match a file's whole path.
            spared += [] if word.endswith("/") else [path]
            spared += [] if "*" in path else [f"{path}/*"]
    return tuple(spared[:MAX_PATTERNS])


def _pathspecs(reading: Reading, access: Access, words: Sequence[str], tree: Tree | None) -> None:
    """Record an access to git's pathspecs. One with a wildcard or magic may reach anything beneath its fixed part."""
    reach = replace(tree or _TRACKED, partial=True)
    chosen = [word for word in words if not _is_exclusion(word)]
    start = len(reading.files)
    for word in chosen or ([":/"] if words else []):
        if isinstance(word, Dynamic):
            reading.file(access, word, (), tree)
        elif word.startswith(":"):
            reading.files.append(FileUse(access, ".", (), reach, from_repository_root=True))
        elif wildcard := _WILDCARD.search(word):
            directory = word[: word.rfind("/", 0, wildcard.start()) + 1] or "."
            if ".." in word[wildcard.start() :].split("/"):
                directory = Dynamic(word)
            name = word.rpartition("/")[2]
            include = includes([name_part(name)]) if "*" in name else ()
            reading.file(access, directory, (), replace(reach, include=include))
        else:
            reading.file(access, word, (), tree if tree is None or len(chosen) == len(words) else reach)
    if spared := _excluded_paths(reading, words):
        reading.files[start:] = [replace(use, spared=spared) for use in reading.files[start:]]


def archive(reading: Reading) -> None:
    _pathspecs(reading, "read", reading.operands[1:] or ["."], _TRACKED)


def add(reading: Reading) -> None:
    if reading.understood and (reading.has("-n") or (reading.has("-u") and not reading.has("-A"))):
        reading.use_operands(reading.operands)
    else:
        tree = replace(_NEW, ignored=reading.has("-f") or not reading.understood)
        _pathspecs(reading, "read", reading.operands or ([":/"] if reading.has("-A", "-i") else []), tree)
    reading.files.append(_INDEX)


def stash(reading: Reading) -> None:
    if reading.has("-u", "-a"):
        paths = reading.operands if reading.dashes is not None else []  # Without `--`, they may be a message.
        _pathspecs(reading, "read", paths or [":/"], replace(_NEW, ignored=reading.has("-a") or not reading.understood))
    reading.use_operands([word for word in reading.operands if not _is_exclusion(word)])


def remove(reading: Reading) -> None:
    if not (reading.has("--cached", "-n") and reading.understood):
        _pathspecs(reading, "delete", reading.operands, _TRACKED if reading.has("-r") else None)


def clean(reading: Reading) -> None:
    _pathspecs(reading, "delete", reading.operands or ["."], PART)


def restore(reading: Reading) -> None:
    _pathspecs(reading, "write", reading.operands, _SOME_TRACKED)


def checkout(reading: Reading) -> None:
    """`git checkout` overwrites files if it is given paths, and its first operand may be a branch or a path."""
    words, dashes = reading.operands, reading.dashes
    if dashes is not None:
        paths = words[dashes:]
    elif reading.has("-b", "-B", "--orphan"):
        paths = []
    else:
        paths = words[1:]
        if words and _is_no_revision(words[0]):
            paths = words
        elif words and words[0] not in ("", "-"):
            # If there is such a file, its changes are lost: git removes it and writes it anew.
            reading.files.append(FileUse("delete", words[0], (), _SOME_TRACKED, if_exists=True))
            reading.files.append(FileUse("write", words[0], (), _SOME_TRACKED, if_exists=True))
    if paths:
        reading.destructive = True
        _pathspecs(reading, "write", paths, _SOME_TRACKED)


def _is_no_revision(word: str) -> bool:
    """Whether `word` is to be taken for a path: it is not known, or it breaks the rules for the name of a ref."""
    if isinstance(word, Dynamic):
        return True
    return word.startswith((".", "/", ":")) or word.endswith("/") or "/." in word or bool(_WILDCARD.search(word))


def refs(reading: Reading) -> None:
    """`git branch` and `git tag` make a ref if they are given a name and no option that asks for a list."""
    reading.use_operands(reading.operands)
    reading.edits = bool(reading.operands) and not reading.has(*_LISTS_REFS)
    if reading.edits and any(isinstance(word, Dynamic) for word in reading.operands[:1]):
        reading.other_effects = True


def branch(reading: Reading) -> None:
    refs(reading)
    if reading.has("-D"):
        _imply(reading, "-d")
        _imply(reading, "-f")
    elif reading.has("-d") and reading.has("-f"):
        _imply(reading, "-D")


def _imply(reading: Reading, name: str) -> None:
    """Add an option that the command has the effect of without spelling it, so that a deny of the option holds."""
    spec = reading.command.options[name]
    if not reading.has(spec.names[0]):
        reading.add_option(spec)


def for_each_submodule(reading: Reading) -> None:
    # The first word is shell text, and any others are its arguments.
    words, directory = reading.operands, Dynamic("each submodule")
    if words and isinstance(words[0], Dynamic):
        reading.shell(words[0])
    elif len(words) > 1 and re.fullmatch(r"[\w./-]+", words[0]):
        reading.run(words, directory=directory)
    elif words:
        text = words[0] if len(words) == 1 else f'{words[0]} "$@"'
        reading.run(["sh", "-c", text, *words], directory=directory)


def _check_settings(reading: Reading, settings: Iterable[str]) -> None:
    """Doubt each `key=value` that is not known to be harmless."""
    for setting in settings:
        key, equals, _ = certain_start(setting).partition("=")
        certain = not isinstance(setting, Dynamic)
        if not ((certain or equals) and _HARMLESS_SETTING.fullmatch(key)) and not (certain and setting in _TURNED_OFF):
            reading.doubt(f"is given the setting `{brief(setting)}`, which may make it run another program")


def config(reading: Reading) -> None:
    words = reading.operands
    # Options end at the first operand, so `git config key --get` sets the key. After a verb they go on.
    if words and words[0] in _CONFIG_VERBS:
        reading.operands = words[:1]
        parse(reading, words, 1)
        words = reading.operands
    if any(isinstance(word, Dynamic) for word in words):
        reading.other_effects = True
    if words[:1] == ["edit"]:
        reading.doubt("starts an editor")
    if words and words[0] in _CONFIG_VERBS:
        changes, words = words[0] not in ("get", "list"), words[1:]
    else:
        changes = len(words) > 1 and not reading.has(*_CONFIG_QUERIES)
    if reading.has(*_CONFIG_CHANGES) or not reading.understood or words[:1] == ["edit"]:
        changes = True
    if not changes:
        for name in reading.values("-f"):
            reading.file("read", name, reading.spellings("-f"))
        if any("." in key and (is_secret_name(key) or key.lower().endswith(".extraheader")) for key in words[:1]):
            reading.prints_secret()
        return
    reading.other_effects = True
    if not reading.has("-f"):
        reading.traits = replace(reading.traits, needs="settings")
    sections = reading.has("--rename-section", "--remove-section") or "-section" in "".join(reading.operands[:1])
    harmless = bool(words) and type(words[0]) is str and _HARMLESS_SETTING.fullmatch(words[0]) and reading.understood
    _write_config(reading, harmless=bool(harmless) and not sections)


def _write_config(reading: Reading, harmless: bool) -> None:
    if reading.has("-f"):
        for name in reading.values("-f"):
            reading.file("write", name, reading.spellings("-f"))
    elif harmless:
        return
    elif reading.has("--global"):
        reading.file("write", os.path.expanduser("~/.gitconfig"))
    elif reading.has("--system"):
        reading.file("write", "/etc/gitconfig")
    else:
        reading.files.append(FileUse("write", ".git/config", from_repository_root=True))


def contact(reading: Reading) -> None:
    """Record the host of a repository that is given as a URL. The name of a remote shows no host."""
    repositories = reading.operands if reading.has("--multiple") else reading.operands[:1]
    for repository in (*repositories, *reading.values("--repo")):
        start = certain_start(repository)
        if _HELPER.match(start):
            reading.doubt(f"runs a helper program to reach `{brief(repository)}`")
        elif "://" in start and not start.startswith("file://"):
            reading.url(repository)
        elif scp := _SCP.match(start):
            reading.url(f"ssh://{scp[1]}/{scp[2]}")


def push(reading: Reading) -> None:
    contact(reading)
    if reading.has("--mirror"):
        _imply(reading, "--force")
    for word in reading.operands:
        refspec = certain_start(word)
        if isinstance(word, Dynamic) and (word.splits or not refspec):
            reading.open = True  # Even after `--`, it may start with `+` or `:`.
        if refspec.startswith("+"):
            _imply(reading, "--force")
        if refspec.removeprefix("+").startswith(":") and refspec.removeprefix("+") != ":":
            _imply(reading, "--delete")
    remote, *refspecs = reading.operands or reading.values("--repo")[-1:] or ["origin"]
    branches = [_destination(refspec) for refspec in refspecs[:MAX_PATTERNS]]
    if reading.has("--all", "--mirror") or refspecs[MAX_PATTERNS:]:
        branches.append(Dynamic("any branch"))
    elif not refspecs and not reading.has("--tags"):
        branches.append("HEAD")
    reading.equivalents += [(remote, "HEAD" if branch == "@" else branch) for branch in branches]


def _destination(refspec: str) -> str:
    """The branch that a push changes, by its short name."""
    name = outline(refspec).removeprefix("+").rpartition(":")[2].removeprefix("refs/").removeprefix("heads/")
    start = re.split(r"\*|\$\{", name)[0]
    return name if name and start == name else Dynamic(name, start)


def clone(reading: Reading) -> None:
    contact(reading)
    _check_settings(reading, reading.values("-c"))
    reading.use_operands(reading.operands)
    if len(reading.operands) == 1:
        source = reading.operands[0]
        name = re.split("[/:]", source.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
        name += ".git" if reading.has("--bare", "--mirror") else ""
        reading.file("write", Dynamic(f"the name of {source}") if isinstance(source, Dynamic) else name)
