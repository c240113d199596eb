"""The shells that the analysis knows, and the builtins that it follows."""

from __future__ import annotations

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

_ZSH_WORDS = """
    - autoload bindkey bye chdir compadd comparguments compcall compctl compdescribe compfiles compgroups compquote
    compset comptags comptry compvalues disable echotc echoti emulate end float foreach functions getln integer limit
    logout nocorrect noglob print private pushln r repeat run-help sched setopt time ttyctl unfunction unhash unlimit
    unsetopt vared which-command zcompile zformat zle zmodload zparseopts zregexparse zstyle
"""
ZSH_BUILTINS = frozenset(_ZSH_WORDS.split())
"""The builtins, reserved words and aliases of zsh that bash lacks. None of them is followed."""

_DIALECTS = {"bash": ("bash",), "zsh": ("zsh",), "dash": ("dash",), "sh": ("bash", "dash"), "ash": ("bash", "dash")}
KNOWN_SHELLS = frozenset(_DIALECTS)


def dialects_of(shell: str) -> tuple[str, ...]:
    """The dialects that the shell of this name may speak. Empty for one that the analysis does not know."""
    return _DIALECTS.get(shell, ())


def not_known(shell: str) -> str:
    return f"it may be run by `{shell}`, a shell that gatepost does not understand"
