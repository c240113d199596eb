"""`glob` and `grep`. They follow no links, and leave out the files that may not be read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import re2
from wcmatch import glob as wcglob

from gatepost.tools.files import MAX_EDIT, read_bytes
from gatepost.tools.ripgrep import files_holding
from gatepost.tools.spec import ToolContext, ToolError

MAX_RESULTS = 1000
MAX_LINE = 500
_LINE_ANCHORS = {r"\A": "^", r"\z": "$"}


def glob(context: ToolContext, pattern: str, path: str) -> str:
    flags = wcglob.GLOBSTAR | wcglob.DOTGLOB | wcglob.BRACE | wcglob.FORCEUNIX
    try:
        fits = wcglob.compile(pattern.removeprefix(f"{path}/").removeprefix("./"), flags=flags).match
    except Exception as error:  # wcmatch keeps its limit's exception private
        raise ToolError(f"`pattern` is not a usable glob: {error}") from error
    found = (file for file in _files(context, path) if fits(file[len(path) + 1 :]) and context.may_read(file))
    return _bounded(map(context.workspace.relative, found))


def grep(context: ToolContext, pattern: str, path: str) -> str:
    options = re2.Options()
    options.log_errors, options.never_nl = False, True
    # A whole file is searched at once, as a search of each line would take many times as long.
    by_line = re.sub(r"\\.", lambda escape: _LINE_ANCHORS.get(escape[0], escape[0]), pattern)
    try:
        regex = re2.compile(f"(?m){by_line}".encode(), options)
    except (re2.error, UnicodeError) as error:
        raise ToolError("`pattern` is not a valid regular expression (RE2 syntax)") from error

    def lines(file: str) -> Iterator[str]:
        try:
            data = read_bytes(file, MAX_EDIT)
        except OSError:
            return  # a link, a device, or a file that has gone
        for number, line in () if b"\0" in data else _matching_lines(regex, data):
            yield f"{context.workspace.relative(file)}:{number}:{line[:MAX_LINE].decode(errors='replace')}"

    # A file that the call names was judged with it.
    files = [path] if os.path.isfile(path) else filter(context.may_read, _candidates(context, pattern, path))
    return _bounded(line for file in files for line in lines(file))


def _matching_lines(regex: Any, data: bytes) -> Iterator[tuple[int, bytes]]:
    text = (data if data.endswith(b"\n") or not data else data + b"\n").replace(b"\r\n", b"\n")
    position = number = 0
    while (found := regex.search(text, position)) and found.start() < len(text):
        start, end = text.rfind(b"\n", 0, found.start()) + 1, text.index(b"\n", found.start())
        number += text.count(b"\n", position, start) + 1
        yield number, text[start:end]
        position = end + 1


def _candidates(context: ToolContext, pattern: str, top: str) -> Iterator[str]:
    """The files that may hold `pattern`, in the order of `_files`."""
    holding = files_holding(pattern, top, context.signal) if os.path.isdir(top) else None
    if holding is None:
        return _files(context, top)
    in_order = sorted(holding, key=lambda file: (os.path.dirname(file).split("/"), file))
    return takewhile(lambda _: not context.signal.cancelled, in_order)


def _files(context: ToolContext, top: str) -> Iterator[str]:
    if not os.path.isdir(top):
        raise ToolError(f"`{context.workspace.relative(top)}`: no such directory")
    for folder, folders, names in os.walk(top):
        if context.signal.cancelled:
            return
        folders[:] = sorted(name for name in folders if name != ".git")
        yield from (f"{folder}/{name}" for name in sorted(names))


def _bounded(results: Iterator[str]) -> str:
    shown = list(islice(results, MAX_RESULTS + 1))
    if len(shown) > MAX_RESULTS:
        shown[-1] = f"[cut at {MAX_RESULTS:,} results]"
    return "\n".join(shown) or "no matches"
