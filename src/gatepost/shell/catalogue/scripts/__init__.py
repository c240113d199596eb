"""What a script in a small language (sed, awk, jq) does beyond turning its input into its output."""

from __future__ import annotations

from msgspec import Struct


class ScriptEffects(Struct, frozen=True):
    reads: tuple[str, ...] = ()
    """Files that the script names and may read."""
    writes: tuple[str, ...] = ()
    """Files that the script names and may write."""
    shell: tuple[str, ...] = ()
    """Lines that it may hand to `sh`."""
    doubts: tuple[str, ...] = ()
    """Why it may do something that is not listed here."""


NO_EFFECTS = ScriptEffects()
STANDARD_OUTPUTS = frozenset({"/dev/stdout", "/dev/stderr"})


class Unreadable(Exception):
    """Ends a scan at a place past which the script cannot be read with certainty. Its argument is the doubt."""


class Notes:
    """The effects that a scan has met so far."""

    def __init__(self) -> None:
        self.reads: list[str] = []
        self.writes: list[str] = []
        self.shell: list[str] = []
        self.doubts: list[str] = []

    def effects(self) -> ScriptEffects:
        return ScriptEffects(
            reads=tuple(name for name in dict.fromkeys(self.reads) if name != "/dev/stdin"),
            writes=tuple(name for name in dict.fromkeys(self.writes) if name not in STANDARD_OUTPUTS),
            shell=tuple(dict.fromkeys(self.shell)),
            doubts=tuple(dict.fromkeys(self.doubts)),
        )
