"""The `*** Begin Patch` format, in which Codex and Copilot CLI edit files."""

from __future__ import annotations

from collections.abc import Iterator

from gatepost.actions import Action, Delete, FileAction, Unknown, Write
from gatepost.hosts.hooks.describing_tools import JS_SPACE
from gatepost.tools.inputs import require_text
from gatepost.tools.spec import Input, InvalidInput, Touch

_RUST_SPACE = JS_SPACE.replace("\ufeff", "\x85")
_HEADERS: dict[str, type[FileAction]] = {
    "*** Add File": Write,
    "*** Update File": Write,
    "*** Delete File": Delete,
    "*** Move to": Write,
}
_MARKERS = ("*** Begin Patch", "*** End Patch", "*** End of File")


def patch_effects(input: Input, field: str) -> Iterator[Touch | Action]:
    """What the patch in `field` does. Headers may be trimmed, so a context line that looks like one counts as one."""
    updated: list[Touch] = []
    found = False
    for line in require_text(input, field).split("\n"):
        header, _, rest = line.strip(_RUST_SPACE).partition(":")
        if header == "*** Environment ID":
            yield Unknown("the patch is for another environment", text=line)
        elif line.startswith("*** ") and header not in (*_HEADERS, *_MARKERS):
            yield Unknown("the patch has a header that is not known", text=line)
        if header not in _HEADERS:
            continue
        found = True
        paths = dict.fromkeys((rest.removeprefix(" "), rest.lstrip(_RUST_SPACE)))
        touches = [Touch(_HEADERS[header], path) for path in paths]
        if header == "*** Move to":
            yield from (Touch(Delete, source.path) for source in updated)
        updated = touches if header == "*** Update File" else []
        yield from touches
    if not found:
        raise InvalidInput(f"`{field}` is no patch that names a file")
