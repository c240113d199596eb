"""`gatepost hook`: answer a coding agent's hook.

The hosts carry on when a hook fails, unless it exits with 2 and a reason. So every failure here ends that way, and
all that could fail to load is imported inside the guard.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from gatepost.cli.messages import ERROR
from gatepost.errors import GatepostError, UsageError, describe
from gatepost.text import brief

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from gatepost.session.approvals import Approver

DEADLINE = 20.0
"""Seconds. It must pass before the timeout that `install` gives the host."""
_RESERVE = 3.0
"""Seconds of the deadline that are left to record that a request expired, and to say so."""


def configure(parser: ArgumentParser) -> None:
    from gatepost.cli.common import add_host_argument, add_policy_options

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
        default=DEADLINE,
        metavar="SECONDS",
        help="block the call after this long (%(default)g)",
    )


def main(arguments: Namespace) -> int:
    where = arguments.policy, arguments.workspace, arguments.mode
    return serve(arguments.host, *where, arguments.deadline, arguments.inbox, arguments.context, arguments.sandbox)


def serve(
    host: str,
    policy_file: str | None = None,
    workspace: str | None = None,
    mode: str | None = None,
    deadline: float = DEADLINE,
    inbox: bool = False,
    context: list[str] | None = None,
    sandbox: bool = False,
) -> NoReturn:
    """Answer one event, and end the process."""
    try:
        if not 0 < deadline < 1e8:
            _block("`--deadline` must be a positive number of seconds")
        signal.signal(signal.SIGALRM, lambda *_: _block(f"no verdict within the deadline of {deadline:g} seconds"))
        signal.setitimer(signal.ITIMER_REAL, deadline)
        gc.disable()  # nearly all that this process builds, it needs to the end
        _load_msgspec()
        from gatepost.cli.exporting import exporting

        with exporting():
            answer = _answer(host, policy_file, workspace, mode, inbox, context, sandbox)
            signal.setitimer(signal.ITIMER_REAL, 0)
            sys.stdout.buffer.write(answer)
            sys.stdout.flush()
    except KeyboardInterrupt:
        _block("it was stopped before it had an answer")
    except BaseException as error:
        _block(describe(error))
    os._exit(0)  # the host is waiting, and nothing is left to tidy


def _load_msgspec() -> None:
    """Without the modules that it would load for nothing that a hook uses."""
    for name in ("textwrap", "msgspec.inspect", "msgspec.msgpack", "msgspec.toml", "msgspec.yaml"):
        _defer(name)
    _defer("platform", system=lambda: os.uname().sysname)  # all that `uuid` wants of it
    hidden = sys.modules.setdefault("typing_extensions", None) is None  # type: ignore[arg-type]
    import msgspec  # noqa: F401

    if hidden:
        del sys.modules["typing_extensions"]


def _defer(name: str, **known: object) -> None:
    """Stand in for a module until something but the `known` names is wanted of it."""

    def from_real(attribute: str) -> object:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in).update(known, __getattr__=from_real)
    sys.modules.setdefault(name, stand_in)


def _answer(
    name: str,
    policy_file: str | None,
    workspace: str | None,
    mode: str | None,
    inbox: bool,
    context: list[str] | None,
    sandbox: bool,
) -> bytes:
    import warnings

    from gatepost.cli.common import context_of, policy_for, workspace_of
    from gatepost.gate import Gate
    from gatepost.hosts.agents import find_host
    from gatepost.hosts.hooks import hook
    from gatepost.hosts.hooks.host import HistoryEvent
    from gatepost.hosts.hooks.wrapping import LineWrapping

    warnings.simplefilter("ignore")  # `doctor` shows them
    host = find_host(name)
    try:
        event = hook.read_event(host, sys.stdin.buffer.read(hook.MAX_EVENT + 1))
    except UsageError as error:
        hook.record_unread(host, error)
        raise
    root = hook.workspace_for(host, event) if workspace is None else workspace_of(workspace)
    policy = policy_for(policy_file, root)
    gate = Gate(root, policy, mode=mode, tools=host.tools_in())
    if isinstance(event, HistoryEvent):
        from gatepost.hosts.hooks.history_events import record

        try:
            record(host, event, gate, context_of(context))
        except (GatepostError, OSError) as error:  # With 2, the host would throw the user's prompt away.
            os.write(2, f"gatepost could not add to the session's history: {brief(describe(error), 1000)}\n".encode())
            os._exit(1)
        return hook.printed(host.answer(None, "", None))
    layers = None if mode else policy.status().layers
    values, approver = context_of(context), _inbox() if inbox else None
    wrapping = LineWrapping(host, event, gate.state(), policy_file, values) if sandbox else None
    return hook.respond(host, event, gate, layers, on_approval=approver, context=values, wrapping=wrapping)


def _inbox() -> Approver:
    from gatepost.inbox.waiting import Inbox

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the host has given up, so the request is withdrawn
    left = signal.getitimer(signal.ITIMER_REAL)[0]
    return Inbox(expires=max(left - _RESERVE, left / 2))


def _block(reason: str) -> NoReturn:
    try:
        message = f"gatepost blocked the call, as it could not judge it: {brief(reason, 1000)}\n"
        os.write(2, f"{message}  help: `gatepost doctor` checks the set-up\n".encode(errors="replace"))
    finally:
        os._exit(ERROR)
