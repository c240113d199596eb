"""A policy's own patterns of text to keep out of the audit log."""

from __future__ import annotations

from functools import cache
from typing import Any

from gatepost.errors import PolicyError, nearest
from gatepost.text import brief

_LETTERS = r"A-Za-z\x{C0}-\x{52F}"
"""Latin, Greek and Cyrillic. Scripts that have no spaces would lose the words around an address too."""
NAMED = {"@email": rf"[{_LETTERS}\d_%+][{_LETTERS}\d_%+.-]*@(?:[{_LETTERS}\d-]+\.)+[{_LETTERS}]{{2,}}"}


def checked_mask(pattern: str) -> str:
    """`pattern`, if it is a regex or the name of one."""
    if pattern.startswith("@") and pattern[1:].isalpha() and pattern not in NAMED:
        raise PolicyError(f"there is no pattern `{brief(pattern)}`", help=nearest(pattern, NAMED))
    if pattern not in NAMED and mask_regex(pattern).search(""):
        raise PolicyError(f"`{brief(pattern)}` matches empty text", help="write `+` in place of `*`")
    return pattern


@cache
def mask_regex(pattern: str) -> Any:
    from gatepost.rules.conditions import compile_regex  # a hook need not load this for a plain policy

    return compile_regex(NAMED.get(pattern, pattern))
