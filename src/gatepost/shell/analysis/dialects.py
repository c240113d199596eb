"""The builtins that the analysis follows, and where other shells differ from bash. `sh` may be dash or zsh."""

from __future__ import annotations

from gatepost.regexes import regex
from gatepost.shell.syntax import DECLARATIONS

_OWN_FUNCTION = "cd command eval exec exit getopts let popd printf pushd set shift shopt source test trap unset wait"
BUILTINS = {
    **{name: f"follow_{name}" for name in _OWN_FUNCTION.split()},
    "[": "follow_test",
    ".": "follow_source",
    "builtin": "follow_command",
    **dict.fromkeys(DECLARATIONS, "follow_declare"),
    **dict.fromkeys(("read", "mapfile", "readarray"), "follow_read"),
    **dict.fromkeys(("alias", "dirs", "hash", "jobs", "unalias"), "follow_listing"),
    **dict.fromkeys(("true", ":", "false"), "follow_no_op"),
    **dict.fromkeys(("break", "continue", "return"), "follow_jump"),
    **dict.fromkeys(("enable", "fc", "bind", "compgen", "complete", "compopt", "history", "fg"), "not_followed"),
}
"""The function in `builtins.py` for each builtin. It is given by name, so that other lines need not load that file."""

BASH_BUILTINS = frozenset(("builtin", "declare", "typeset", "let", "pushd", "popd", "shopt", "mapfile", "readarray"))
"""In another shell these may not exist, and then change nothing."""

_POSIX = ("sh", "dash", "ash")
_BASH_ONLY = regex(
    r"\$['\[]|&>|(?<!\$)\(\(|\[\[|\[\^|\b(?:function|time)\b|\+=|[=<>]\(|\{[^\s{}]{0,256}(?:,|\.\.)|\]=|\w=~|\d\d[<>]|~[-+]"
    r"|\{[^\s{}]{256}"
)
_NOT_POSIX = regex(r"[$(`=~^]|\*\*")


def reads_differently(dialect: str, text: str) -> bool:
    """Whether `text` has syntax that `dialect` may not read as bash does. The parser knows only bash."""
    if dialect == "bash":
        return False
    text = text.replace("\\\n", "")
    return bool(_BASH_ONLY.search(text) or (dialect not in _POSIX and _NOT_POSIX.search(text)))
