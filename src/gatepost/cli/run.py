"""`gatepost run`: judge a shell line, ask if need be, audit it and run it."""

from __future__ import annotations

import os
import signal
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from gatepost.cli.common import add_options, open_gate, session_options, starting_folder
from gatepost.cli.exporting import exporting
from gatepost.cli.messages import fail, note
from gatepost.session.approvals import Approval, ApprovalRequest, Approver
from gatepost.tools.attached import copied_output
from gatepost.tools.bash import Output, exit_status, started
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.spec import Input, ToolContext

NOT_ALLOWED = 126


def configure(parser: ArgumentParser) -> None:
    parser.epilog = f"Exits as the command did, or {NOT_ALLOWED} if it was not allowed."
    parser.add_argument("command", metavar="COMMAND", help="a shell line, in quotes")
    add_options(parser, "--policy", "--workspace", "--mode", "--context", "--inbox", "--expires", "--audit")
    parser.add_argument("--sandbox", action="store_true", help="run it in a sandbox built from the policy")
    parser.add_argument("--sandbox-with", choices=("bubblewrap", "srt"), help="run it in this sandbox")


def main(arguments: Namespace) -> int:
    attached = replace(BUILT_IN_TOOLS["bash"], run=_run_attached)
    gate = open_gate(arguments, tools=[attached], sandbox=arguments.sandbox_with or arguments.sandbox)
    options = session_options(arguments)
    options["on_approval"] = options["on_approval"] or _terminal_approver()
    options["scopes"] = ("once", "project", "always")  # A grant for the session would end with this command.
    options["on_event"] = _print_note if arguments.inbox else None
    session = gate.sync_session(**options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Like Ctrl-C, it then cancels a waiting call.
    with exporting(), session:
        result = session.call("bash", {"command": arguments.command}, cwd=starting_folder(gate))
    if not result.ran:
        note(result.text)
        return NOT_ALLOWED
    if result.error:
        fail(result.text.removeprefix("Error: "))
        return NOT_ALLOWED
    return int(result.output)


def _print_note(event: dict[str, Any]) -> None:
    """Print an approval's note before the command runs. That of a refusal is part of the refusal's text."""
    if event["outcome"] == "allowed" and event.get("note"):
        note(f"Note from the approver: {event['note']}")


def _terminal_approver() -> Approver | None:
    """None if there is no terminal. The code that draws a question is loaded only when one is asked."""
    try:
        os.close(os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY))
    except OSError:
        return None

    def ask(request: ApprovalRequest) -> Approval:
        from gatepost.session.terminal import terminal_approver

        return terminal_approver(request)

    return ask


def _run_attached(input: Input, context: ToolContext) -> int:
    """Run the command on this terminal with no time limit, as the person's own shell would."""
    received: list[int] = []
    output = Output()
    with ExitStack() as stack:
        streams = stack.enter_context(copied_output(output)) if context.sandbox else {}
        process = stack.enter_context(started(context, input["command"], **streams))

        def pass_on(number: int, _: object) -> None:
            received.append(number)
            if context.sandbox:
                process.terminate()  # srt does not end on SIGINT.
            elif number != signal.SIGINT:  # Ctrl-C reaches a plain command from the terminal.
                process.send_signal(number)

        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        caught = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]  # `nohup` still holds.
        before = {number: signal.signal(number, pass_on) for number in caught}
        status = exit_status(process.wait())
    for number, handler in before.items():
        signal.signal(number, handler)
    # A signal ends the sandbox and the command with it, though srt then exits as if all went well.
    if context.sandbox and received:
        return exit_status(-received[0])
    for reason in context.explain_failure(status, output.text()).splitlines():
        note(reason)
    return status
