"""Redirects."""

from __future__ import annotations

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.analysis.expansion import Expansion
from gatepost.shell.analysis.files import Files
from gatepost.shell.analysis.state import UNKNOWN
from gatepost.shell.syntax.tree import Redirect

_DESCRIPTOR = regex(r"[0-9]+-?|-")
_EXPANDS_AGAIN = regex(r"[$`~*?\[{\\'\"<>]")
_PIPE_DESCRIPTOR = 63
"""The number in the name that stands for a process substitution."""


def follow_redirects(expansion: Expansion, redirects: tuple[Redirect, ...]) -> tuple[str | None, bool]:
    """Record what `redirects` do. Returns the text that they put on standard input, and whether one may fail."""
    stdin, may_fail = None, False
    for redirect in redirects:
        if redirect.operator in ("<<", "<<<"):
            text = expansion.text(redirect.target)
            stdin = stdin if redirect.fd else text
            expansion.line.odd_descriptors |= redirect.fd in (1, 2)
            continue
        targets = expansion.fields(redirect.target) or [""]
        if expansion.state.dialect != "bash" and redirect.target.literal is None:
            # A POSIX shell neither splits nor globs the word.
            whole = expansion.text(redirect.target)
            targets += [] if whole in targets else [whole]
        may_fail |= len(targets) > 1
        for target in targets:
            may_fail |= _follow_redirect(expansion, redirect, target)
            if redirect.operator[0] == "<" and not redirect.fd:
                stdin = UNKNOWN if isinstance(target, Dynamic) or target.startswith("/dev/") else ""
    return stdin, may_fail


def _follow_redirect(expansion: Expansion, redirect: Redirect, target: str) -> bool:
    line, operator = expansion.line, redirect.operator
    span = line.span(redirect.start, redirect.end)
    onto_output = redirect.fd in (1, 2) or (redirect.fd is None and operator[0] != "<")
    line.odd_descriptors |= redirect.fd == _PIPE_DESCRIPTOR
    if operator in ("<&", ">&"):
        if type(target) is str and _DESCRIPTOR.fullmatch(target):
            line.odd_descriptors |= onto_output and target not in ("1", "2")
            line.odd_descriptors |= target in ("1-", "2-")
            return target not in ("1", "2") or line.odd_descriptors
        if isinstance(target, Dynamic) or _EXPANDS_AGAIN.search(target):
            line.unknown(f"bash expands the word after `{operator}` twice", span)
    line.odd_descriptors |= operator[0] == "<" and onto_output
    files = Files(line, expansion.state, span)
    if operator[0] == "<":
        files.redirect("read", target)
    if ">" in operator:
        files.redirect("write", target)
    return target != "/dev/null" or (redirect.fd or 0) > 9
