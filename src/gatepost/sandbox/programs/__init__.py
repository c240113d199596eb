"""The small programs that run a sandbox: the launcher of one command, the keeper of a session, and git's wrapper.

They use only the standard library and each other. They start quickly that way, and the code that runs outside the
sandbox lies in a few folders, which the sandbox makes read-only.
"""

from __future__ import annotations

import os
import sys

DOES_NOT_START = "gatepost: the sandbox does not start: "
PYTHON = (os.path.realpath(sys.executable), "-I", "-S")
_PARENT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
OWN_CODE = (PYTHON[0], os.path.dirname(os.path.realpath(os.__file__)), _PARENT)
"""What these programs are made of."""


def command_for(program: str) -> tuple[str, ...]:
    """The command that runs the `main` function of one of these modules."""
    return (*PYTHON, "-c", f"import sys; sys.path.append({_PARENT!r}); from programs.{program} import main; main()")
