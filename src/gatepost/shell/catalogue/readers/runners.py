"""Finding the command that a runner such as `npx`, or a program such as `ssh`, is given to run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from gatepost.actions import outline
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import Carried
from gatepost.shell.catalogue.reading import Reading

_VARIABLE = regex(r"[A-Za-z_]\w*=")
_PACKAGE = regex(r"(?:@[\w.-]+/)?([\w.-]+)(?:\[[\w,-]*\])?(?:(?:@|==)[^/\s]*)?")


def carry(reading: Reading) -> None:
    """Record the command that starts where the entry's `runner` or `remote` says."""
    remote, words = bool(reading.traits.remote), reading.arguments
    *before, role = (reading.traits.remote or reading.traits.runner).split()
    operands = [] if before == ["--"] and "--" in words else list(islice(reading.likely_operands(), len(before) + 1))
    if len(operands) > len(before):
        words = words[operands[-1][0] :]
    else:
        words = words[words.index("--") + 1 :] if "--" in words else ()
    while role == "command" and words and _VARIABLE.match(words[0]):
        words = words[1:]
    if words:
        reading.carried.append(carried(words, remote=remote, shell=role == "shell"))
    elif role == "shell" and reading.stdin:
        reading.carried.append(Carried(outline(reading.stdin), remote))


def carried(words: Sequence[str], *, remote: bool, shell: bool = False, guessed: bool = False) -> Carried:
    """The command in `words`. They are joined for a `shell`, as is a first word that is itself several."""
    if shell or " " in outline(words[0]):
        return Carried(" ".join(map(outline, words)), remote, guessed)
    package = _PACKAGE.fullmatch(words[0]) if type(words[0]) is str else None
    return Carried((package[1] if package else words[0], *words[1:]), remote, guessed)
