"""Programs that start a command or a shell, where that is more than running their operands as they stand."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.entries import Traits
from gatepost.shell.catalogue.invocation import XargsInput
from gatepost.shell.catalogue.reading import Reading, after, certain_start, environment_secrets, may_be_several
from gatepost.text import brief

# The settings of `-o` that change neither how a script is parsed nor what its words expand to.
_PLAIN_SETTINGS = frozenset({"errexit", "nounset", "pipefail", "verbose", "xtrace"})
_STREAM = regex(r"(?:\.\./)*/*(?<=/)(?:dev|proc)/")
_INPUT = "<input of xargs>"
_RELEASE = regex(r"\w[\w-]*(?:@\w[\w.-]*)?")
_GREP_LETTERS = regex(r"-[rniwvF]+")
_RTK_PASSES_ON = """aws cargo curl diff docker find gh git glab go golangci-lint kubectl ls mypy pnpm psql pytest rg
    ruff tree wc""".split()  # noqa: SIM905


def nohup(reading: Reading) -> None:
    reading.use_operands(reading.operands)
    if reading.commands:
        reading.file("write", "nohup.out")  # If its output is a terminal.


def env(reading: Reading) -> None:
    words = reading.operands
    if reading.has("-S"):
        split = [word.strip("'\"") for text in reading.values("-S") for word in text.split()]
        words = [*split, *words]
    if words[:1] == ["-"]:
        words = words[1:]
    if not _run_with_variables(reading, words, reading.values("-C")) and not reading.has("--help", "--version"):
        reading.other_effects = True
        reading.secrets += [] if reading.has("-i") else environment_secrets([""])


def sudo(reading: Reading) -> None:
    through_shell = reading.has("-s", "-i")
    if through_shell and any("$" in word for word in reading.operands):
        reading.doubt("hands its command to a shell, which expands the variables in it")
    directories = [Dynamic("the user's home")] if reading.has("-i") else reading.values("-D")
    if not _run_with_variables(reading, reading.operands, directories) and through_shell:
        reading.shell(None)


def _run_with_variables(reading: Reading, words: Sequence[str], directories: Sequence[str]) -> bool:
    """Run the command that follows any `NAME=value` words, and say whether there is one."""
    variables = []
    for word in words:
        name, equals, _ = certain_start(word).partition("=")
        if not equals:
            break
        if may_be_several(word):
            reading.understood = False
        variables.append((name, after(word, len(name) + 1)))
    argv = words[len(variables) :]
    reading.run(argv, variables, directories[-1] if directories else None)
    return bool(argv)


def xargs(reading: Reading) -> None:
    argv = reading.operands or ["echo"]
    modes = reading.each("-I", "-i", "-J", "-L", "-l", "-n")
    replacing = reading.each("-I", "-i", "-J")
    if replacing:
        mark = "{}" if replacing[-1].value is None else replacing[-1].value
        if isinstance(mark, Dynamic) or not mark:
            reading.understood = False
        else:
            argv = [_marked(word, mark) for word in argv]
    # A later -L or -n cancels -I in some versions, and then the mark stays as it is written.
    if replacing and modes[-1] is not replacing[-1] and (modes[-1].names[0], modes[-1].value) != ("-n", "1"):
        reading.understood = False
    if not replacing or not reading.understood:
        argv = [*argv, XargsInput(_INPUT, splits=True)]
    reading.run(argv)


def _marked(word: str, mark: str) -> str:
    """A word of the command, which is not known in advance if xargs replaces `mark` in it."""
    if isinstance(word, Dynamic):
        return Dynamic(word, word.prefix.partition(mark[0])[0], may_be_several(word))
    if word == mark:
        return XargsInput(word)
    return Dynamic(word, word.partition(mark)[0]) if mark in word else word


def shell(reading: Reading) -> None:
    """`sh`, `bash` and the like, which run the text of `-c`, a file, or their standard input."""
    words = reading.operands
    if any(isinstance(name, Dynamic) or name not in _PLAIN_SETTINGS for name in reading.values("-o")):
        reading.understood = False
    has_text = reading.has("-c")
    if reading.dashes is None:
        # `+x` and `+o name` are options too, and `-` ends them.
        at = 0
        while at < len(words) and type(words[at]) is str and words[at].startswith(("+", "-")) and words[at] != "-":
            reading.understood = False
            has_text = has_text or "c" in words[at]
            at += 2 if words[at].endswith(("o", "O")) else 1
        words = words[at + 1 :] if words[at : at + 1] == ["-"] else words[at:]
    reading.doubt_unless_understood()
    if has_text and words:
        reading.shell(words[0], words[1:], reading.program)
    elif has_text or (reading.has("--help", "--version") and not words):
        return
    elif not words or reading.has("-s"):
        reading.shell(None, (reading.program, *words) if words else (), reading.program)
    elif reading.has("-n") and reading.understood:
        reading.file("read", words[0])
    else:
        reading.understood, reading.traits = False, Traits(verbs=True)
        if isinstance(words[0], Dynamic) or _STREAM.match(posixpath.normpath(words[0])):
            reading.doubt(f"runs `{brief(words[0])}`, whose text is not known in advance")


def su(reading: Reading) -> None:
    # What follows the user's name is handed to the shell.
    if len([word for word in reading.operands if word != "-"]) > 1:
        reading.understood = False
    reading.doubt_unless_understood()
    if not reading.has("-c", "--session-command"):
        reading.shell(None)


def watch(reading: Reading) -> None:
    reading.doubt_unless_understood()
    if line := " ".join(reading.operands):
        reading.shell(Dynamic(line) if any(isinstance(word, Dynamic) for word in reading.operands) else line)


def flock(reading: Reading) -> None:
    words = reading.operands
    if len(words) > 1:
        reading.file("write", words[0])
    if len(words) > 2 and words[1] in ("-c", "--command"):
        reading.doubt_unless_understood()
        reading.shell(words[2])
    else:
        reading.use_operands(words)


def chroot(reading: Reading) -> None:
    words = reading.operands
    if words and may_be_several(words[0]):
        reading.understood = False
    reading.run(words[1:], directory=words[0] if words else None)
    if len(words) == 1:
        reading.shell(None)


def strace(reading: Reading) -> None:
    for output in reading.values("-o"):
        if certain_start(output)[:1] in ("|", "!", ""):
            reading.shell(after(output, 1))
        else:
            reading.file("write", output, reading.spellings("-o"))
    reading.use_operands(reading.operands)


def mise(reading: Reading) -> None:
    """`mise exec node@22 -- COMMAND`. Any other way to name a tool may bring a plugin's code with it."""
    tools = reading.operands[: reading.dashes]
    if reading.dashes is None or not all(type(word) is str and _RELEASE.fullmatch(word) for word in tools):
        reading.understood = False
    _run_if_understood(reading, reading.operands[len(tools) :], Traits(verbs=True))


def rtk(reading: Reading) -> None:
    name, *words = reading.operands or [""]
    argv = []
    if name == "proxy":
        argv = words if words and not words[0].startswith("-") else []
    elif name == "read":
        argv = ["cat", *words] if not any(word.startswith("-") for word in words) else []
    elif name == "grep":  # It may hand the search to ripgrep, and has options of its own.
        plain = all(_GREP_LETTERS.fullmatch(word) or certain_start(word)[:1] not in ("-", "") for word in words)
        argv = ["grep", "-r", *words] if plain else []
    elif name == "git" and words[-1:] == ["add"]:
        argv = [name, *words, "."]
    elif (name in _RTK_PASSES_ON and (words or name != "ruff")) or (name == "npm" and words[:1] in (["run"], ["test"])):
        argv = [name, *words]
    runner = "text shell" if name in ("test", "err", "summary") else "command"
    _run_if_understood(reading, argv if type(name) is str else [], Traits(runner=runner))


def _run_if_understood(reading: Reading, argv: Sequence[str], otherwise: Traits) -> None:
    """Record the wrapped command, or else leave the wrapper as a program whose arguments may mean anything."""
    if argv and reading.understood:
        reading.run(argv)
    else:
        reading.understood, reading.traits = False, otherwise
