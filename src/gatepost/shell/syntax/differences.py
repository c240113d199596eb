"""Syntax that the parser reads as bash does, and that zsh or dash may read in another way.

The parser looks these up as it goes, so quoted text never fits one. Syntax that the other shell refuses is not listed,
as that shell then does less than the tree says.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

from gatepost.regexes import regex

Place: TypeAlias = Literal[
    "command", "keyword", "parenthesis", "background", "redirect", "test", "dollar", "braced", "operand", "escape"
]
"""Where a pattern is tried: at the start of that syntax, and not past its end if it is a test, `${…}` or an operand."""

_NUMBER = r"\s*-?(?:\d+|\$\w+)\s*"
_PLAIN_BRACED = (
    r"\$\{#?(?:\w+|[-@*#?$!])(?:\[(?:[@*]|\$?\w+)\])?"
    rf"(?:\}}|:?[-=?+]|[#%/]|:{_NUMBER}(?::{_NUMBER})?\}})"
)
_LONG_DESCRIPTOR = regex(r"\d\d"), "a descriptor has one digit"

DIFFERENCES: Mapping[str, Mapping[Place, tuple[tuple[re.Pattern[str], str], ...]]] = {
    "zsh": {
        "command": (
            (regex(r"\{"), "`{` before a name starts a group"),
            (regex(r"[\w.\\\n\x80-\U0010ffff]++(?:\+?=|\[)"), "more names can be assigned to"),
        ),
        "parenthesis": ((regex(r"(?<=[^\s;&|()`])\(|(?<=\\\n)\("), "`(` straight after a word starts a glob"),),
        "background": ((regex(r"&(?:\\\n)*!"), "`&!` is one operator"),),
        "redirect": (
            _LONG_DESCRIPTOR,
            (regex(r"(?<=\d)&>"), "a digit before `&>` is a descriptor"),
            (regex(r"\d?&?>>?[&|]?(?:\\\n)*!"), "`>!` is one operator"),
            (regex(r"\d?<[\d\\\n]*-[\d\\\n]*>"), "`<1-9>` is a glob"),
            (regex(r"\d?[<>]&\s*\d+-"), "`>&1-` writes a file"),
        ),
        "test": (
            (regex(r"(?s).*(?<!\$)\([^)]*[#;&<>\n]|.*=\("), "parentheses in a test can run commands"),
            (regex(r"(?s).*-t\s+(?!\d+\s)"), "`-t` evaluates its operand"),
        ),
        "dollar": (
            (regex(r"\$(?:\w++|[-@*#?$!])\["), "`$x[…]` is a subscript; write `${x}[…]`"),
            (regex(r"\$(?:\w++|[-@*#?$!]):[\"']*[aAcefFghlPqQrsStuwW&]"), "`$x:r` is a modifier; write `${x}:r`"),
            (regex(r"\$(?:[~=^+]|#[^\s;&|)\]\"]|#\"\S)"), "`$~x`, `$=x`, `$^x`, `$+x` and `$#x` are expansions"),
            (regex(r"\$(?:\d\d|\w*[^\W\x00-\x7f])"), "a name after `$` is longer; put it in braces"),
        ),
        "braced": (
            (regex(rf"(?!{_PLAIN_BRACED})"), "this form of `${…}` means something else"),
            (regex(r"\$\{(?:\d+|[-@*#?$!])(?:\[[^]]*\])?:?="), "`${1:=…}` can assign to an argument"),
        ),
        "operand": ((regex(r"(?s).*[()|<>]"), "the word in `${…}` can be a glob that runs commands"),),
        "escape": ((regex(r"\\[^abefnrtv\\'\"0-7x]"), "`$'…'` has other escapes"),),
    },
    "dash": {
        "keyword": ((regex(r"\(\(|function"), "`((` and `function` are not keywords"),),
        "redirect": (_LONG_DESCRIPTOR, (regex("&>"), "`&>` starts a job; write `>FILE 2>&1`")),
        "test": ((regex(r"(?s).*[|&;<>()\n]"), "`[[` is a plain command; write `[ … ]`"),),
        "dollar": ((regex(r"\$\["), "`$[…]` is plain text"),),
    },
}
"""For each shell and place, the patterns that mark a difference, and what holds in that shell."""
