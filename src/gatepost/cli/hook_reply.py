"""The work of `gatepost hook`, apart from its guard against failures."""

from __future__ import annotations

import signal
from argparse import Namespace

from msgspec.structs import replace

from gatepost.cli.common import context_of, workspace_of
from gatepost.errors import GatepostError, UsageError, describe
from gatepost.hook_terms import Reply
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks import hook
from gatepost.hosts.hooks.attempts import Attempt
from gatepost.hosts.hooks.gates import gate_for, kept_policy
from gatepost.hosts.hooks.history_events import record
from gatepost.hosts.hooks.host import HistoryEvent
from gatepost.hosts.hooks.wrapping import LineWrapping
from gatepost.session.approvals import Approver
from gatepost.text import brief

_RESERVE = 3.0
"""Seconds of the deadline that are left to record that a request expired, and to say so."""


def reply_to(arguments: Namespace, attempt: Attempt) -> Reply:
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
        try:
            record(host, event, gate, context)
        except (GatepostError, OSError) as error:  # With 2, the host would throw the user's prompt away.
            problem = f"gatepost could not add to the session's history: {brief(describe(error), 1000)}\n"
            return 1, b"", problem.encode()
        return 0, hook.printed(host.answer(None, "", None)), b""
    event = replace(event, call_id=event.call_id or attempt.call_id)
    layers = None if arguments.mode else policy.status().layers
    approver = _inbox() if arguments.inbox else None
    wrapping = LineWrapping(host, event, gate.state(), arguments.policy, context) if arguments.sandbox else None
    output = hook.respond(host, event, gate, layers, on_approval=approver, context=context, wrapping=wrapping, log=log)
    return 0, output, b""


def _inbox() -> Approver:
    from gatepost.inbox.waiting import Inbox

    for number in (signal.SIGTERM, signal.SIGINT):  # The host has given up, so the request is withdrawn.
        signal.signal(number, signal.default_int_handler)
    left = signal.getitimer(signal.ITIMER_REAL)[0]
    return Inbox(expires=max(left - _RESERVE, left / 2))
