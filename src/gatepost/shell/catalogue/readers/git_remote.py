"""The git subcommands that contact another repository."""

from __future__ import annotations

import re

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.readers.git import check_settings, imply
from gatepost.shell.catalogue.reading import Reading, certain_start
from gatepost.text import brief

_HELPER = regex(r"[A-Za-z0-9][A-Za-z0-9+.-]*::")
_SCP = regex(r"([^/:]+):(?!//)(.*)", re.DOTALL)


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
        imply(reading, "--force")
    for word in reading.operands:
        refspec = certain_start(word)
        if isinstance(word, Dynamic) and (word.splits or not refspec):
            reading.open = True  # Even after `--`, it may start with `+` or `:`.
        if refspec.startswith("+"):
            imply(reading, "--force")
        if refspec.removeprefix("+").startswith(":") and refspec.removeprefix("+") != ":":
            imply(reading, "--delete")


def clone(reading: Reading) -> None:
    contact(reading)
    check_settings(reading, reading.values("-c"))
    reading.use_operands(reading.operands)
    if len(reading.operands) == 1:
        source = reading.operands[0]
        name = re.split("[/:]", source.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
        name += ".git" if reading.has("--bare", "--mirror") else ""
        reading.file("write", Dynamic(f"the name of {source}") if isinstance(source, Dynamic) else name)
