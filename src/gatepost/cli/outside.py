"""`gatepost outside`: how an agent asks to run one command outside the sandbox.

The hook sees these words and asks. By the time that this runs, all is decided, and it only starts the command.
"""

from __future__ import annotations

import os
from argparse import REMAINDER, ArgumentParser, Namespace

from gatepost.errors import UsageError
from gatepost.foreground import become
from gatepost.sandbox.mounts import OWN_FOLDER


def configure(parser: ArgumentParser) -> None:
    parser.usage = "gatepost outside -- COMMAND [ARGUMENT ...]"
    parser.epilog = "A person is asked first, unless the policy's `outside` lists the command."
    parser.add_argument("words", nargs=REMAINDER, metavar="COMMAND")


def main(arguments: Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise UsageError("there is no command to run", help="write `gatepost outside -- COMMAND`")
    if os.path.isdir(OWN_FOLDER):
        raise UsageError(
            "this already runs in the sandbox, which nothing can leave",
            help="make `gatepost outside -- COMMAND` a tool call of its own, and not a part of a script",
        )
    become(words)
