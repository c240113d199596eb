"""Where other shells part from bash. `sh` may be dash, or zsh."""

from __future__ import annotations

import re

BASH_BUILTINS = frozenset(("builtin", "declare", "typeset", "let", "pushd", "popd", "shopt", "mapfile", "readarray"))
"""In another shell these may not exist, and then change nothing."""

_POSIX = ("sh", "dash", "ash")
# These patterns are rarely needed, so `re` compiles them on first use.
_BASH_ONLY = (
    r"\$['\[]|&>|(?<!\$)\(\(|\[\[|\[\^|\b(?:function|time)\b|\+=|[=<>]\(|\{[^\s{}]{0,256}(?:,|\.\.)|\]=|\w=~|\d\d[<>]|~[-+]"
    r"|\{[^\s{}]{256}"
)
_NOT_POSIX = r"[$(`=~^]|\*\*"


def reads_differently(dialect: str, text: str) -> bool:
    if dialect == "bash":
        return False
    text = text.replace("\\\n", "")
    return bool(re.search(_BASH_ONLY, text) or (dialect not in _POSIX and re.search(_NOT_POSIX, text)))
