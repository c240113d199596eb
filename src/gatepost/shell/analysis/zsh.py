"""Where the builtins and functions of zsh do more than those of bash, or something else. None of it is followed."""

from __future__ import annotations

from itertools import cycle, pairwise

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.analysis.dialects import BUILTINS, ZSH_BUILTINS
from gatepost.shell.analysis.state import State, is_number, splits

_HOOKS = frozenset(
    ("chpwd", "command_not_found_handler", "more", "pager", "periodic", "zsh_directory_name", "zshexit"),
)
_SHARED_OPTIONS = {
    "builtin": "",
    "cd": "LP",
    "command": "vV",
    "declare": "ax",
    "exec": "",
    "export": "",
    "local": "ax",
    "printf": "v",
    "pushd": "",
    "read": "rsd",
    "typeset": "ax",
    "unset": "fv",
}
"""The options of each builtin that mean the same in zsh as in bash."""
_COUNTING = frozenset(("break", "continue", "exit", "return", "shift"))
_BINARY_TEST = regex(r"[=!]?=|[<>]|-(?:[ao]|eq|ne|[lg][te]|[no]t|ef)")
_CONVERSION = regex(r"%[-+ #0-9.']*(.?)")
_SPELLS_PERCENT = regex(r"\\(?:0?0?45|[xuU]0*25|%)")


def is_hook(name: str) -> bool:
    """Whether zsh calls a function of this name of its own accord. A pager is called for a bare `< file`."""
    return name in _HOOKS or name.startswith("TRAP")


def unlike_bash(argv: tuple[str, ...], state: State) -> str | None:
    """What holds in zsh, if a command may do something there that it does not in bash."""
    name, words = argv[0], argv[1:]
    if name in ZSH_BUILTINS:
        return f"`{name}` is part of the shell"
    if name in _SHARED_OPTIONS and not _has_only_options(words, _SHARED_OPTIONS[name]):
        return f"`{name}` has other options"
    if not all(map(is_number, _evaluated(name, words))):
        return f"`{name}` evaluates a word that stands for a number, which can run commands"
    if name == "exec" and words and (words[0] in BUILTINS or words[0] in ZSH_BUILTINS or words[0] in state.functions):
        return "`exec` runs builtins and functions too"
    if name in ("trap", "readonly") and state.local is not None:
        return f"what `{name}` does lasts only until its function returns"
    if name == "dirs" and any(not word.startswith("-") for word in words):
        return "`dirs` replaces the stack of directories"
    return None


def _has_only_options(words: tuple[str, ...], letters: str) -> bool:
    """Whether the options at the start of `words` are among `letters`. In zsh, `+` can start one too."""
    takes_value = False
    for word in words:
        if takes_value:
            takes_value = False
        elif isinstance(word, Dynamic) or word == "--" or not word.startswith(("-", "+")):
            break
        elif word[0] == "+" or not set(word[1:]) <= set(letters):
            return False
        else:
            takes_value = word[-1] in "dv" and letters in ("v", "rsd")
    return True


def _evaluated(name: str, words: tuple[str, ...]) -> tuple[str, ...]:
    """The arguments that a builtin may evaluate as arithmetic."""
    if name in _COUNTING:
        return words
    if name in ("test", "["):
        return _tested_as_descriptors(words[:-1] if name == "[" else words)
    if name == "printf":
        return _printed_as_numbers(words)
    return ()


def _tested_as_descriptors(words: tuple[str, ...]) -> tuple[str, ...]:
    """The arguments of `test` that may follow `-t`. A binary operator with words on both sides is taken as one."""
    return tuple(
        word
        for at, (before, word) in enumerate(pairwise(words), 2)
        if (before == "-t" or (isinstance(before, Dynamic) and before.may_be_option and not is_number(before)))
        and not (_BINARY_TEST.fullmatch(word) and at < len(words))
    )


def _printed_as_numbers(words: tuple[str, ...]) -> tuple[str, ...]:
    """The arguments of `printf` that its format does not certainly take as text."""
    if words[:1] == ("-v",):
        words = words[2:]
    elif words and words[0].startswith("-v"):
        words = words[1:]
    if words[:1] == ("--",):
        words = words[1:]
    if not words:
        return ()
    format, values = words[0], words[1:]
    kinds = [kind for kind in _CONVERSION.findall(format) if kind != "%"]
    if not set(kinds) <= set("bcqsdiouxXeEfgG") or _SPELLS_PERCENT.search(format):
        return values
    if any(map(splits, values)):
        return values if set(kinds) - set("bcqs") else ()
    return tuple(value for kind, value in zip(cycle(kinds), values) if kind not in "bcqs")
