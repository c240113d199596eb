"""What the readers of sed, awk and jq share: the effects of a script beyond turning its input into its output."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from gatepost.actions import Dynamic
from gatepost.shell.catalogue.invocation import FileUse
from gatepost.shell.catalogue.reading import Reading, may_be_several
from gatepost.text import brief


class ScriptEffects(Struct, frozen=True):
    """The files that a script names and may read or write, and the commands that it may run."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    shell: tuple[str, ...] = ()
    """Lines that it may hand to `sh`."""
    doubts: tuple[str, ...] = ()
    """Why it may do something that is not listed here."""


NO_EFFECTS = ScriptEffects()


class Unreadable(Exception):
    """Ends a scan at a place past which the script cannot be read with certainty. Its argument is the doubt."""


class Scanner:
    """The base of each language's scanner, which collects the effects that it meets."""

    def __init__(self) -> None:
        self.reads: list[str] = []
        self.writes: list[str] = []
        self.shell: list[str] = []
        self.doubts: list[str] = []

    def effects(self) -> ScriptEffects:
        return ScriptEffects(
            reads=tuple(name for name in dict.fromkeys(self.reads) if name != "/dev/stdin"),
            writes=tuple(name for name in dict.fromkeys(self.writes) if name not in ("/dev/stdout", "/dev/stderr")),
            shell=tuple(dict.fromkeys(self.shell)),
            doubts=tuple(dict.fromkeys(self.doubts)),
        )


def follow_script(
    reading: Reading, parts: Sequence[str], analyse: Callable[[str], ScriptEffects], reads: str, writes: str
) -> None:
    """Record a script's effects. A rule covers its files only by spelling `reads` or `writes`, such as sed's `w`."""
    for part in parts:
        if isinstance(part, Dynamic):
            reading.doubt(f"runs the script `{brief(part)}`, which is not known in advance")
            return
    for option in reading.options:
        if not option.listed or (option.value is not None and may_be_several(option.value)):
            reading.doubt("has an option that is not understood, so its script is not certain")
            break
    effects = analyse("\n".join(parts))
    # In a script, `-` may be a file like any other.
    for name in effects.reads:
        reading.files.append(FileUse("read", name, (reads,)))
    for name in effects.writes:
        reading.file("write", name, (writes,))
    for line in effects.shell:
        reading.other_effects = True
        reading.shell(line)
    reading.doubts += effects.doubts
