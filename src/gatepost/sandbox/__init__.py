"""Limits what an allowed command can do, with the operating system's help."""

from __future__ import annotations

import sys

from gatepost.confinement import Sandbox
from gatepost.errors import UsageError, nearest
from gatepost.sandbox.bubblewrap import Bubblewrap
from gatepost.sandbox.failures import explain_failure
from gatepost.sandbox.sessions import end_session
from gatepost.sandbox.srt import Srt
from gatepost.text import brief

__all__ = ["Bubblewrap", "Srt", "end_session", "explain_failure", "open_sandbox"]

_BY_NAME: dict[str, type[Bubblewrap | Srt]] = {
    "auto": Bubblewrap if sys.platform == "linux" else Srt,
    "bubblewrap": Bubblewrap,
    "srt": Srt,
}


def default_sandbox() -> Sandbox:
    """This platform's sandbox, without the time that it takes to see that it works."""
    return _BY_NAME["auto"]()


def open_sandbox(choice: bool | str | Sandbox) -> Sandbox:
    """The chosen sandbox, once it has been seen to work. Raises `SandboxError` if it does not."""
    if choice is True:
        choice = "auto"
    if isinstance(choice, str) and choice in _BY_NAME:
        choice = _BY_NAME[choice]()
    if isinstance(choice, bool | str | type) or not (hasattr(choice, "probe") and hasattr(choice, "wrap")):
        raise UsageError(f"`{brief(str(choice))}` is not a sandbox", help=nearest(str(choice), _BY_NAME))
    choice.probe()
    return choice
