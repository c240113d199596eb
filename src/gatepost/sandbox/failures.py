"""Tells a model why a command failed, when the sandbox was the cause."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from gatepost.confinement import Confinement
from gatepost.paths.globs import escape
from gatepost.paths.workspace import within
from gatepost.sandbox.programs.ports import listening_ports
from gatepost.text import brief

_MAX_OUTPUT = 30_000
_MAX_REASONS = 3
_DENIED = re.compile(r"permission denied|EACCES|not permitted|EPERM", re.I)
_READ_ONLY = re.compile(r"read-only file ?system|EROFS", re.I)
_BUSY = re.compile(r"resource busy|EBUSY|not permitted|EPERM|could not write config file", re.I)
_NO_NETWORK = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|temporary failure (?:in name resolution|resolving)"
    r"|could(?: not|n't) resolve (?:host|proxy)|getaddrinfo ENOTFOUND|dial tcp: lookup |dns error"
    r"|nodename nor servname|blocked by network allowlist|CONNECT tunnel failed, response 403"
    r"|network (?:connectivity is|was) disabled",
    re.I,
)
_REFUSED = re.compile(r"connection refused|ECONNREFUSED|failed to connect|could(?: not|n't) connect", re.I)
_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{1,4}(?:port\W{1,2})?(\d{1,5})\b")
_UNSET = re.compile(r"KeyError|not (?:set|defined|found|present)|unbound|undefined|missing|required", re.I)
_VARIABLE = re.compile(r"^(?:export )?([A-Z][A-Z0-9_]{2,60}) ?=[^=\n]", re.M)
_QUOTED = re.compile(r"""['"`‘]([^'"`‘’\n]{1,1000})['"`’]""")  # noqa: RUF001
_UNTIL_COLON = re.compile(r"(?<= )/[^:\n]{1,1000}(?=:)")
_WORD = re.compile(r"""[^\s'"`‘’:,;()]{1,1000}""")  # noqa: RUF001


def explain_failure(status: int, output: str, confinement: Confinement, cwd: str | None = None) -> str:
    """Why a confined command failed on the sandbox, a sentence to a line. Empty if it ran well or failed otherwise.

    It goes by the messages of common programs, and holds the paths and ports in them against `confinement`.
    """
    if status == 0:
        return ""
    lines = output[-_MAX_OUTPUT:].splitlines()
    reasons = [*_about_files(lines, confinement, cwd or confinement.workspace), *_about_network(lines, confinement)]
    reasons += _about_variables(lines, confinement, cwd or confinement.workspace)
    return "\n".join(list(dict.fromkeys(reasons))[:_MAX_REASONS])


def _about_files(lines: list[str], confinement: Confinement, cwd: str) -> Iterator[str]:
    unreadable, unwritable = set(confinement.unreadable), set(confinement.unwritable) - {confinement.workspace}
    for at, line in enumerate(lines):
        denied, read_only, busy = (pattern.search(line) for pattern in (_DENIED, _READ_ONLY, _BUSY))
        if not (denied or read_only or busy):
            continue
        # Some programs name the file first, and give the cause a few lines further down.
        text = line if "/" in line or not line.startswith(" ") else "\n".join(lines[max(0, at - 3) : at + 1])
        words = (*_QUOTED.findall(text), *text.split(": "), *_UNTIL_COLON.findall(text), *_WORD.findall(text))
        paths = [os.path.normpath(os.path.join(cwd, word)) for word in words if word and "\0" not in word]
        paths += map(os.path.realpath, paths[:50])
        if hidden := next((path for path in paths if _covering(path, unreadable)), None):
            yield _hidden(hidden, confinement)
        elif (read_only or busy) and (locked := next((p for p in paths if _covering(p, unwritable)), None)):
            yield f"`{_shown(locked, confinement)}` is protected, so the sandbox keeps it from being changed."
        elif read_only:
            outside = [path for path in paths if not any(within(path, root) for root in confinement.roots)]
            place = f"`{_shown(outside[0], confinement)}` is" if outside else "Protected files and all else are"
            roots = ", ".join(f"`{brief(root)}`" for root in confinement.roots[:_MAX_REASONS])
            yield f"{place} read-only in the sandbox, which lets a command write only in {roots} and $TMPDIR."


def _about_variables(lines: list[str], confinement: Confinement, cwd: str) -> Iterator[str]:
    """Many programs pass over a hidden `.env` in silence, and then miss a variable that it sets."""
    missed = {word for line in lines if _UNSET.search(line) for word in re.findall(r"\w+", line)}
    for path in confinement.sensitive if missed else ():
        folder, name = os.path.split(path)
        if name.startswith(".env") and within(cwd, folder) and os.path.isfile(path):
            with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
                if not missed.isdisjoint(_VARIABLE.findall(file.read(_MAX_OUTPUT))):
                    yield _hidden(path, confinement)


def _covering(path: str, tops: set[str]) -> str | None:
    """The one of `tops` that is `path`, or holds it."""
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return path or None


def _hidden(path: str, confinement: Confinement) -> str:
    shown = _shown(path, confinement)
    if _covering(path, set(confinement.crowded)):
        return f"`{shown}` is hidden, as it lies among too many protected files. To use it, first `cd` to its folder."
    if not _covering(path, set(confinement.sensitive)):
        return f"`{shown}` is hidden by the sandbox, as the policy does not let it be read."
    rule = f"Read({escape(shown if shown.startswith('/') else f'./{shown}')})"
    return f"`{shown}` may hold secrets, so the sandbox hides it. The user can open it with the allow rule `{rule}`."


def _shown(path: str, confinement: Confinement) -> str:
    return brief(path.removeprefix(f"{confinement.workspace}/"), 300)


def _about_network(lines: list[str], confinement: Confinement) -> Iterator[str]:
    if confinement.allows_every_host:
        return
    if any(map(_NO_NETWORK.search, lines)):
        yield "The sandbox gives this command no network to reach that host."
    if confinement.allows_loopback or not any(map(_REFUSED.search, lines)):
        return
    named = {int(port) for line in lines for port in _LOOPBACK_PORT.findall(line)}
    for port in sorted(named & listening_ports().keys()):
        yield (
            f"The service on port {port} runs outside the sandbox. "
            "The user can open it with the allow rule `WebFetch(domain:localhost)`."
        )
