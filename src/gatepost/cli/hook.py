"""`gatepost hook`: answer a coding agent's hook.

The hosts carry on when a hook fails, unless it exits with 2 and a reason. So every failure here ends that way, and
all that could fail to load is imported inside a guard.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import TYPE_CHECKING, NoReturn

from gatepost import hook_terms
from gatepost.errors import describe
from gatepost.hook_terms import Reply
from gatepost.text import brief

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from gatepost.hosts.hooks.attempts import Attempt


def configure(parser: ArgumentParser) -> None:
    try:
        from gatepost.cli.common import add_host_argument, add_policy_options
    except BaseException as error:
        hook_terms.finish(*_blocked(describe(error)))

    parser.epilog = "Reads the host's event on standard input. `gatepost install HOST` sets this up."
    add_host_argument(parser)
    add_policy_options(parser)
    parser.add_argument(
        "--inbox", action="store_true", help="leave asks in the inbox, until shortly before the deadline"
    )
    parser.add_argument("--sandbox", action="store_true", help="have commands run in the sandbox, as `install` set up")
    parser.add_argument(
        "--deadline",
        type=float,
        default=hook_terms.DEADLINE,
        metavar="SECONDS",
        help="block the call after this long (%(default)g)",
    )


def main(arguments: Namespace) -> int:
    serve(arguments, None)


def serve(arguments: Namespace, attempt: Attempt | None) -> NoReturn:
    """Answer one event, and end the process. With no `attempt`, the event is on standard input."""
    try:
        from gatepost.cli.exporting import exporting

        with exporting():
            reply = answer(arguments, attempt)
    except BaseException as error:
        reply = _blocked(describe(error))
    hook_terms.finish(*reply)


def answer(arguments: Namespace, attempt: Attempt | None) -> Reply:
    """The reply to one event. If the deadline passes first, this process ends."""
    deadline, started = arguments.deadline, attempt.started if attempt else time.time()
    if not 0 < deadline < 1e8:
        return _blocked("`--deadline` must be a positive number of seconds")
    try:
        signal.signal(signal.SIGALRM, lambda *_: hook_terms.block(hook_terms.too_late(deadline)))
        signal.setitimer(signal.ITIMER_REAL, min(deadline, max(started + deadline - time.time(), 1e-6)))
        from gatepost.cli.hook_reply import reply_to
        from gatepost.hosts.hooks.attempts import Attempt

        if attempt is None:
            attempt = Attempt(sys.stdin.buffer.read(hook_terms.MAX_EVENT + 1), os.urandom(8).hex(), started)
        return reply_to(arguments, attempt)
    except KeyboardInterrupt:
        return _blocked(hook_terms.STOPPED)
    except BaseException as error:
        return _blocked(describe(error))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _blocked(reason: str) -> Reply:
    return hook_terms.BLOCKS, b"", hook_terms.blocked_because(brief(reason, 1000))
