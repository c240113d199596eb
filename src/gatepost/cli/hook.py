"""`gatepost hook`: answer a coding agent's hook.

The hosts carry on when a hook fails, unless it exits with 2 and a reason. So every failure here ends that way, and
all that could fail to load is imported inside a guard.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from gatepost import hook_terms
from gatepost.errors import GatepostError, UsageError, describe
from gatepost.text import brief

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from gatepost.hosts.hooks.attempts import Attempt
    from gatepost.session.approvals import Approver

_RESERVE = 3.0
"""Seconds of the deadline that are left to record that a request expired, and to say so."""


class Reply(NamedTuple):
    """How the hook's process is to end."""

    status: int
    output: bytes = b""
    errors: bytes = b""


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
    gc.disable()  # nearly all that this process builds, it needs to the end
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
        if attempt is None:
            from gatepost.hosts.hooks.attempts import Attempt

            attempt = Attempt(sys.stdin.buffer.read(hook_terms.MAX_EVENT + 1), os.urandom(8).hex(), started)
        return _answer(arguments, attempt)
    except KeyboardInterrupt:
        return _blocked(hook_terms.STOPPED)
    except BaseException as error:
        return _blocked(describe(error))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _answer(arguments: Namespace, attempt: Attempt) -> Reply:
    from msgspec.structs import replace

    from gatepost.cli.common import context_of, workspace_of
    from gatepost.hosts.agents import find_host
    from gatepost.hosts.hooks import hook
    from gatepost.hosts.hooks.gates import gate_for, kept_policy
    from gatepost.hosts.hooks.host import HistoryEvent
    from gatepost.hosts.hooks.wrapping import LineWrapping

    host, log = find_host(arguments.host), attempt.audit_log()
    try:
        event = hook.read_event(host, attempt.event)
    except UsageError as error:
        hook.record_unread(host, error, log)
        raise
    root = hook.workspace_for(host, event) if arguments.workspace is None else workspace_of(arguments.workspace)
    policy, context = kept_policy(arguments.policy, root), context_of(arguments.context)
    gate = gate_for(host, root, policy, arguments.mode)
    if isinstance(event, HistoryEvent):
        from gatepost.hosts.hooks.history_events import record

        try:
            record(host, event, gate, context)
        except (GatepostError, OSError) as error:  # With 2, the host would throw the user's prompt away.
            problem = f"gatepost could not add to the session's history: {brief(describe(error), 1000)}\n"
            return Reply(1, errors=problem.encode())
        return Reply(0, hook.printed(host.answer(None, "", None)))
    event = replace(event, call_id=event.call_id or attempt.call_id)
    layers = None if arguments.mode else policy.status().layers
    approver = _inbox() if arguments.inbox else None
    wrapping = LineWrapping(host, event, gate.state(), arguments.policy, context) if arguments.sandbox else None
    return Reply(
        0, hook.respond(host, event, gate, layers, on_approval=approver, context=context, wrapping=wrapping, log=log)
    )


def _inbox() -> Approver:
    from gatepost.inbox.waiting import Inbox

    for number in (signal.SIGTERM, signal.SIGINT):  # The host has given up, so the request is withdrawn.
        signal.signal(number, signal.default_int_handler)
    left = signal.getitimer(signal.ITIMER_REAL)[0]
    return Inbox(expires=max(left - _RESERVE, left / 2))


def _blocked(reason: str) -> Reply:
    return Reply(hook_terms.BLOCKS, errors=hook_terms.blocked_because(brief(reason, 1000)))
