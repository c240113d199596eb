"""Builds the diff that shows a person what an edit would change."""

from __future__ import annotations

from gatepost.actions import Write
from gatepost.rules.call import Call
from gatepost.text import visible
from gatepost.tools.spec import Input, ToolError

MAX_BYTES = 1_000_000
MAX_COMPARED_LINES = 2000
"""difflib takes quadratic time, so a longer changed stretch is shown as all removed and all added."""
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def diff_of(call: Call) -> str | None:
    """A unified diff, for a tool that writes one file from `content`, or from an old and a new text."""
    from gatepost.tools.files import edited, read_bytes

    writes = [action for action in call.actions if isinstance(action, Write)]
    if call.tool.command or len(writes) != 1:
        return None
    input, path = call.input, writes[0].path
    old, new = (input.get(name, input.get(f"{name}_string")) for name in ("old", "new"))
    try:
        before = read_bytes(path, MAX_BYTES + 1)
    except FileNotFoundError:
        before = b""
    except OSError:
        return None
    try:
        if len(before) > MAX_BYTES:
            return None
        if isinstance(old, str) and isinstance(new, str):
            everywhere = input.get("replace_all") is True and old and old.encode() in before
            changed = before.replace(old.encode(), new.encode()) if everywhere else edited(before, old, new)
            after = changed.decode(errors="replace")
        elif not isinstance(after := input.get("content"), str):  # type: ignore[assignment]
            return None
    except (ToolError, UnicodeError):
        return None
    return _unified(before.decode(errors="replace"), after, visible(call.workspace.relative(path)))


def is_stale(diff: str | None, call: Call) -> bool:
    """Whether the file has changed so that the call would now add or remove other lines than `diff` shows."""

    def changes(diff: str) -> list[str]:
        return [line for line in diff.split("\n") if line.startswith(("+", "-"))]

    return diff is not None and changes(diff) != changes(diff_of(call) or "")


def fields_in_diff(input: Input) -> tuple[str, ...]:
    """The fields of the input whose text a diff shows: the old and the new text, or else the content."""
    pair = tuple(name if name in input else f"{name}_string" for name in ("old", "new"))
    return pair if all(isinstance(input.get(name), str) for name in pair) else ("content",)


def _unified(before: str, after: str, name: str) -> str:
    """A unified diff. Lines that both texts start or end with are set aside first, save three of context."""
    import difflib
    import re

    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = max(same - 3, 0)
    shared = 0
    while shared < min(len(old), len(new)) - same and old[-1 - shared] == new[-1 - shared]:
        shared += 1
    old, new = (lines[start : len(lines) - max(shared - 3, 0)] for lines in (old, new))
    if min(len(old), len(new)) > MAX_COMPARED_LINES:
        lines = [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(difflib.unified_diff(old, new))[2:]

    def renumbered(line: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line) if line[0] == "@" else line

    body = (line if line.endswith("\n") else line + _NO_NEWLINE for line in map(renumbered, lines))
    return f"--- a/{name}\n+++ b/{name}\n{''.join(body)}"
