"""Programs that apply a patch. The analysis reads the patch, to learn which files they change."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.actions import Dynamic
from gatepost.shell.catalogue.invocation import Patch
from gatepost.shell.catalogue.readers.filters import depth
from gatepost.shell.catalogue.reading import Reading

_UNSEEN = Patch(Dynamic("a patch that is not known in advance"))


def patch(reading: Reading) -> None:
    reading.use_operands(reading.operands)
    if reading.has("-d") and not reading.has("--dry-run"):
        reading.file("write", ".")
    for option in reading.each("-z", "-B", "-Y"):
        reading.file("write", Dynamic("a backup of each file"), option.names)
    how = Patch(
        None,
        reverse=reading.has("-R", "-t"),  # With `-t` it turns a patch round that seems to be reversed.
        forward=not reading.has("-R") or reading.has("-t"),
        access="read" if reading.has("--dry-run", "-o") and reading.understood else "write",
        target=reading.operands[0] if reading.operands else None,
    )
    _apply(reading, how, reading.operands[1:] or reading.values("-i")[-1:])


def git_apply(reading: Reading) -> None:
    reading.use_operands(reading.operands)
    if reading.understood and (reading.kind == "known" or reading.has("--cached")):
        return  # It changes no file of the work tree.
    folder = (reading.values("--directory") or [""])[-1]
    reverse = reading.has("-R")
    _apply(reading, Patch(None, by_git=True, folder=folder, forward=not reverse, reverse=reverse), reading.operands)


def git_am(reading: Reading) -> None:
    reading.use_operands(reading.operands)
    if reading.has("--continue", "--skip"):  # It goes on with the patches that it has put aside.
        reading.patches.append(_UNSEEN)
    elif not (reading.understood and reading.has("--abort", "--quit", "--show-current-patch")):
        _apply(reading, Patch(None, by_git=True), reading.operands)


def _apply(reading: Reading, how: Patch, sources: list[str]) -> None:
    strip = depth(reading.values("-p"))
    if not reading.understood or (strip is None and reading.has("-p")) or isinstance(how.folder, Dynamic):
        reading.patches.append(_UNSEEN)
        return
    reading.patches += [replace(how, source=None if word == "-" else word, strip=strip) for word in sources or ["-"]]
