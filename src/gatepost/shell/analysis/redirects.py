"""Redirects: the files that they open, and what they do to standard input and output."""

from __future__ import annotations

from gatepost.actions import Dynamic, Fetch
from gatepost.paths.urls import normal_host
from gatepost.regexes import regex
from gatepost.shell.analysis.expansion import Expansion
from gatepost.shell.analysis.files import FileRecorder
from gatepost.shell.analysis.line import Output
from gatepost.shell.analysis.state import UNKNOWN
from gatepost.shell.catalogue.invocation import Access, FileUse
from gatepost.shell.syntax.tree import Redirect

_ACCESSES: dict[str, Access] = {"<": "read", ">": "write"}
_DESCRIPTOR = regex(r"[0-9]+-?|-")
_EXPANDS_AGAIN = regex(r"[$`~*?\[{\\'\"<>]")
_SOCKET = regex(r"/dev/(?:tcp|udp)/([^/]*)")
_PIPE_DESCRIPTOR = 63
"""The number in the name that stands for a process substitution."""


def follow_redirects(expansion: Expansion, redirects: tuple[Redirect, ...]) -> tuple[str | None, bool]:
    """Record what `redirects` do. Returns the text that they put on standard input, and whether one may fail."""
    stdin, may_fail = None, False
    for redirect in redirects:
        if redirect.operator in ("<<", "<<<"):
            text = expansion.text(redirect.target)
            stdin = stdin if redirect.fd else text
            expansion.line.streams_redirected |= redirect.fd in (1, 2)
            continue
        targets = expansion.fields(redirect.target) or [""]
        if expansion.state.dialect == "dash" and redirect.target.literal is None:
            # A POSIX shell neither splits nor globs the word.
            whole = expansion.text(redirect.target)
            targets += [] if whole in targets else [whole]
        may_fail |= len(targets) > 1
        for target in targets:
            may_fail |= _follow_redirect(expansion, redirect, target)
            if redirect.operator[0] == "<" and not redirect.fd:
                stdin = UNKNOWN if isinstance(target, Dynamic) or target.startswith("/dev/") else ""
    return stdin, may_fail


def redirected_output(output: Output, redirects: tuple[Redirect, ...], dialect: str) -> Output:
    """Where standard output goes after `redirects`."""
    ways = [output] if output.readers else []
    for redirect in redirects:
        if ">" in redirect.operator and redirect.fd in (None, 1):
            target = redirect.target.literal or ""
            is_stream = redirect.operator == ">&" or target.startswith("/dev/")
            output = Output(end="nowhere" if target == "/dev/null" else "screen" if is_stream else "file")
            ways.append(output)
    if dialect == "zsh":  # zsh writes to the pipe and to each of the files, so the way that shows most counts.
        return min(ways, key=lambda way: (way.end != "screen", bool(way.readers), way.end == "nowhere"), default=output)
    return output


def is_input(redirect: Redirect) -> bool:
    """Whether a redirect changes standard input."""
    return redirect.fd == 0 or (redirect.fd is None and redirect.operator[0] == "<")


def _follow_redirect(expansion: Expansion, redirect: Redirect, target: str) -> bool:
    """Record one redirect to the expanded `target`, and say whether it may fail."""
    line, operator = expansion.line, redirect.operator
    span = line.span(redirect.start, redirect.end)
    onto_output = redirect.fd in (1, 2) or (redirect.fd is None and operator[0] != "<")
    line.streams_redirected |= redirect.fd == _PIPE_DESCRIPTOR
    if operator in ("<&", ">&"):
        if type(target) is str and _DESCRIPTOR.fullmatch(target):
            line.streams_redirected |= onto_output and target not in ("1", "2")
            line.streams_redirected |= target in ("1-", "2-")
            return target not in ("1", "2") or line.streams_redirected
        if isinstance(target, Dynamic) or _EXPANDS_AGAIN.search(target):
            line.unknown(f"bash expands the word after `{operator}` twice", span)
    line.streams_redirected |= operator[0] == "<" and onto_output
    socket = _SOCKET.match(target) if target.startswith("/dev/") else None
    for access in (access for sign, access in _ACCESSES.items() if sign in operator):
        if socket and not (isinstance(target, Dynamic) and len(target.prefix) <= socket.end()):
            line.actions.append(Fetch(normal_host(socket[1]) or Dynamic(target), span))
        else:
            FileRecorder(line, expansion.state, span).use(FileUse(access, target))
    return target != "/dev/null" or (redirect.fd or 0) > 9
