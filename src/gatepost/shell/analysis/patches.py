"""The files that a patch names. Any line that could be a header counts as one, so the hunks need not be parsed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from gatepost.actions import Dynamic
from gatepost.paths.disk import MAX_PATH
from gatepost.paths.workspace import nearest_with
from gatepost.regexes import regex
from gatepost.shell.analysis.files import FileRecorder
from gatepost.shell.analysis.line import ExpandedCommand
from gatepost.shell.catalogue.invocation import Access, FileUse, Patch
from gatepost.shell.catalogue.reading import joined

MAX_BYTES = 4_000_000

# patch skips indentation, an `X` before each line, and the `- ` that mail puts before a dash.
_HEADER = regex(
    r"(?m)^[ \tX]*+(?:- )*+(?P<kind>--- |\+\+\+ |\*\*\* |Index:|diff --git |@@ |(?:rename|copy) \w+ |\w+ file mode )"
    r"(?P<rest>.*)"
)
_QUOTED = regex(r'"((?:[^"\\]|\\.)*)"')
_ESCAPE = regex(rb"\\([0-7]{1,3}|.)")
_ESCAPED = bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v")
_GAP = regex(r"\s+|\Z")
_BARE_NAME = regex(r"(?m)^\+\+\+ [^/\s]*(?:\s|\Z)")
_BOTH_NAMES = regex(r"(?m)^--- (.*)\n\+\+\+ (.*)")
_HUNK_RANGE = regex(r"\d+(?:,\d+)? (?:\*{4}|-{4})\s*")
# Mail may be encoded, and a series of patches only lists other files.
_HIDES_NAMES = regex(
    r"(?im)\0|^content-transfer-encoding:(?!\s*[78]bit\s*$)|^content-type:(?:.|\n[ \t]){0,999}flowed"
    r"|^# This series applies"
)
_MAKES_LINK = regex(r"(?m)^[ \tX]*(?:\w+ (?:file )?mode|index \S+) +0*12\d{4}")
_NEW_NAME = regex(r"(?:rename|copy) (?:to|new) ")
_REMOVES = regex(r"\+\+\+ \s*/dev/null|@@ .* \+0,0 |--- 0 -|deleted file|rename (?:from|old)")
_CREATES = regex(r"(?:---|\*\*\*) \s*/dev/null|@@ -0,0 |\*\*\* 0 \*|new file|rename (?:to|new)")


class PatchRecorder(FileRecorder):
    """Records what a command does to the files that its patch names."""

    def apply(self, patch: Patch, command: ExpandedCommand) -> None:
        text = self._text(patch, command)
        if text is None or _HIDES_NAMES.search(text):
            accesses: tuple[Access, ...] = ("write", "delete") if patch.access == "write" else ("read",)
            for access in accesses:
                self.use(FileUse(access, Dynamic("the files that the patch names")))
            return
        self.line.spend(len(text))
        if _MAKES_LINK.search(text) and patch.access == "write":
            self.line.unknown("the patch makes a symbolic link", self.span)
        uses = list(dict.fromkeys(self._named_files(text, patch)))
        if patch.target is not None:
            removal = [FileUse("delete", patch.target)] if any(use.access == "delete" for use in uses) else []
            uses = removal + (uses if _NEW_NAME.search(text) else [])
        for use in uses:
            self.use(use)

    def _named_files(self, text: str, patch: Patch) -> Iterator[FileUse]:
        cwd = self.state.cwd or "/"
        in_subfolder = patch.by_git and nearest_with(cwd, (".git",)) != cwd
        # git guesses how many folders to take off if a name has none, or starts with the folder that git is in.
        usual = not (in_subfolder or _BARE_NAME.search(text))
        for access, name, left_off in chain(_uses(text, patch), _left_behind(text, patch, usual)):
            self.line.spend(256 + len(name) * (1 + name.count("/")))
            for path in _paths(name, patch, left_off, usual):
                word = joined(patch.folder, path) if patch.folder else path
                yield FileUse(access, word)
                if in_subfolder:  # The names in git's own format start at the top of the repository.
                    yield FileUse(access, word, from_repository_root=True)

    def _text(self, patch: Patch, command: ExpandedCommand) -> str | None:
        """The patch, if it is certain to be the same when the command runs."""
        source = command.stdin_file if patch.source is None else patch.source
        if source is None:
            return command.stdin if type(command.stdin) is str and command.stdin else None
        places = self.line.places(source, self.state.cwd)
        if not places or len(places) > 1 or self.may_appear(path := places[0].path) or not os.path.isfile(path):
            return None
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError:
            return None
        return os.fsdecode(data) if len(data) <= MAX_BYTES else None


def _uses(text: str, patch: Patch) -> Iterator[tuple[Access, str, int]]:
    """What may be done to each name in the patch, and how many of its folders the patch has already left off."""
    current: list[tuple[str, int]] = []  # The names of the file that the patch has come to.
    after_hunk = False
    for header in _HEADER.finditer(text):
        kind, rest = header["kind"], header["rest"]
        is_hunk = kind == "@@ " or _HUNK_RANGE.fullmatch(rest) is not None
        names = () if is_hunk or kind.endswith("mode ") else _names(rest, both=kind == "diff --git ")
        found = [(name, int(kind.startswith(("rename", "copy")))) for name in names if name != "/dev/null"]
        if kind == "diff --git " or (after_hunk and not is_hunk):
            current = []
        current += found
        after_hunk = is_hunk
        yield from ((access, *name) for name in found for access in ("read", patch.access))
        removes = (patch.forward and _REMOVES.match(kind + rest)) or (patch.reverse and _CREATES.match(kind + rest))
        if removes and patch.access == "write":
            yield from (("delete", *name) for name in (found if kind.startswith("rename") else current))


def _left_behind(text: str, patch: Patch, usual: bool) -> Iterator[tuple[Access, str, int]]:
    """The names that git removes because the old and the new name of a file differ, with no `rename` line."""
    for pair in _BOTH_NAMES.findall(text) if patch.by_git else ():
        old, new = (set(_names(rest, both=False)) - {"/dev/null"} for rest in (pair[::-1] if patch.reverse else pair))
        kept = {path for name in new for path in _paths(name, patch, 0, usual)}
        yield from (("delete", name, 0) for name in old if kept.isdisjoint(_paths(name, patch, 0, usual)))


def _names(rest: str, *, both: bool) -> Iterator[str]:
    """The names that the rest of a header may hold. `both` is for `diff --git`, which has the old name and the new."""
    for quoted in _QUOTED.findall(rest):
        yield os.fsdecode(_ESCAPE.sub(_unescaped, os.fsencode(quoted))).partition("\0")[0]
    rest = (_QUOTED.sub("", rest) if both else rest).lstrip()
    if rest.startswith('"'):
        return
    # A name may hold spaces, and a date or the other name may follow it after one.
    gaps = list(_GAP.finditer(rest if both else rest.partition("\t")[0], 0, MAX_PATH))
    yield from (rest[: gap.start()] for gap in gaps if gap.start())
    if both:
        yield from (rest[gap.end() :] for gap in gaps if gap.end() < len(rest))


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8) % 256]) if code[:1] in b"01234567" else code.translate(_ESCAPED)


def _paths(name: str, patch: Patch, left_off: int, usual: bool) -> list[str]:
    """The paths that the program may make of a name. git's `usual` way is to take one folder off."""
    parts = re.split("/+", name)
    if patch.strip is not None:
        counts: Iterable[int] = (max(patch.strip - left_off, 0),)
    elif not patch.by_git:
        counts = (0, len(parts) - 1)
    else:
        counts = (1 - left_off,) if usual else range(len(parts))
    return [path for count in counts if (path := "/".join(parts[count:]))]
