"""Asks ripgrep which files hold a pattern. It only narrows `grep`'s search: none of its text reaches the model."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

from gatepost.signals import Signal

FOLDERS = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"
"""Not `PATH`, which often has a folder that an agent can write to: ripgrep runs unjudged, and outside any sandbox."""
_OPTIONS = "--no-config --no-ignore --hidden --glob=!.git/ --no-messages --crlf --encoding=none --null -l"
_ESCAPES = {
    "d": "[0-9]",
    "w": "[0-9A-Za-z_]",
    "s": r"[\t\f\r ]",
    "b": r"(?-u:\b)",
    "t": r"\t",
    "D": "[^0-9]",
    "W": "[^0-9A-Za-z_]",
    "S": r"[^\t\f\r ]",
}
"""What RE2 means by each of these escapes. To ripgrep they are about all of Unicode."""
_READ_DIFFERENTLY = re.compile(r"[\0\r\n]|\[\^?\]?(?:\\.|[^\]\\])*?(?:\[|&&|--|~~)|\{(?:,|[0-9,]*\s)")
"""Line ends, sets within a class, and braces that only ripgrep takes for a count."""
_LONGEST_PATTERN = 2000


def files_holding(pattern: str, top: str, signal: Signal) -> list[str] | None:
    """The files beneath `top` that the RE2 `pattern` matches in. None if ripgrep is missing, or cannot tell."""
    program, regex = shutil.which("rg", path=FOLDERS), _translated(pattern)
    if program is None or regex is None:
        return None
    command = [program, *_OPTIONS.split(), f"--regexp={regex}", "--", top]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    with process, signal.on_cancel(process.kill):
        found, complaint = process.communicate()
    # A file that cannot be read gives the status 2 as well, but no message.
    if complaint or process.returncode < 0:
        return None
    return [os.fsdecode(name) for name in found.split(b"\0")[:-1]]


def _translated(pattern: str) -> str | None:
    """`pattern` in ripgrep's syntax, if the two are known to agree on it."""
    if len(pattern) > _LONGEST_PATTERN or _READ_DIFFERENTLY.search(pattern):
        return None
    if any(letter.isalnum() and letter not in _ESCAPES for letter in re.findall(r"\\(.)", pattern)):
        return None
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1]) or f"\\x{{{ord(found[1]):x}}}", pattern)
