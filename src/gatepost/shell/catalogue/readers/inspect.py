"""`ps` and the pagers, whose options are not written the usual way."""

from __future__ import annotations

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.reading import Reading, certain_start
from gatepost.text import brief

_BSD_LETTERS = regex(r"[aefuwxE]+|\d+")
_GO_TO = regex(r"\+(?:\d*[gGF]?|/[\w .-]*)")


def processes(reading: Reading) -> None:
    """`ps` prints each process's environment, secrets included, if `e` is among letters that it reads BSD's way."""
    values = [option.value for option in reading.options if option.value is not None]
    users = reading.values("-u")
    bsd = reading.has("-x") or any(user.startswith("x") for user in users)
    if any(isinstance(word, Dynamic) for word in (*reading.operands, *users)):
        reading.other_effects = True
    elif (
        any("e" in word.lower() for word in reading.operands)
        or any("env" in value for value in values)
        or (bsd and (reading.has("-e") or any("e" in user for user in users)))
    ):
        reading.other_effects = True
        # A word such as `grep` is not a group of letters that ps knows.
        if all(_BSD_LETTERS.fullmatch(word) for word in reading.operands):
            reading.prints_secret()


def pager(reading: Reading) -> None:
    """A word that starts with `+` is typed at the pager, and options may follow it."""
    for word in reading.operands:
        if certain_start(word).startswith("+"):
            reading.understood = False
            if not _GO_TO.fullmatch(word):
                reading.doubt(f"is given the command `{brief(word)}`, which may start a shell")
    reading.use_operands(reading.operands)
