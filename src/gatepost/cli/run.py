"""`gatepost run`: one shell line through the whole pipeline."""

from __future__ import annotations

import os
import signal
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from gatepost.cli.common import add_inbox_options, add_policy_options, inbox_of, open_gate, starting_folder
from gatepost.cli.messages import fail, note
from gatepost.paths.places import default_audit_log
from gatepost.session.approvals import Approval, ApprovalRequest, Approver
from gatepost.tools.bash import exit_status, started
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.spec import Input, ToolContext

NOT_ALLOWED = 126


def configure(parser: ArgumentParser) -> None:
    parser.epilog = f"Exits as the command did, or {NOT_ALLOWED} if it was not allowed."
    parser.add_argument("command", metavar="COMMAND", help="a shell line, in quotes")
    add_policy_options(parser)
    add_inbox_options(parser)
    parser.add_argument("--audit", metavar="FILE", help="default: audit.jsonl in gatepost's own folder")
    parser.add_argument("--sandbox", action="store_true", help="run it in a sandbox built from the policy")
    parser.add_argument("--sandbox-with", choices=("bubblewrap", "srt"), help="run it in this sandbox")


def main(arguments: Namespace) -> int:
    attached = replace(BUILT_IN_TOOLS["bash"], run=_run_attached)
    gate = open_gate(arguments, tools=[attached], sandbox=arguments.sandbox_with or arguments.sandbox)
    session = gate.sync_session(
        on_approval=inbox_of(arguments) or _approver(),
        scopes=("once", "project", "always"),  # this session ends with the command
        audit=arguments.audit or default_audit_log(),
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # like Ctrl-C, it cancels a call that waits
    with session:
        result = session.call("bash", {"command": arguments.command}, cwd=starting_folder(gate))
    if not result.ran:
        note(result.text)
        return NOT_ALLOWED
    if result.error:
        fail(result.text.removeprefix("Error: "))
        return NOT_ALLOWED
    return int(result.output)


def _approver() -> Approver | None:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY))
    except OSError:
        return None

    def ask(request: ApprovalRequest) -> Approval:
        from gatepost.session.terminal import terminal_approver

        return terminal_approver(request)

    return ask


def _run_attached(input: Input, context: ToolContext) -> int:
    """Run on this terminal, for as long as it takes, as the person's own shell would."""
    received: list[int] = []
    with started(context, input["command"]) as process:

        def pass_on(number: int, _: object) -> None:
            received.append(number)
            if context.sandbox:
                process.terminate()  # srt does not end on SIGINT
            elif number != signal.SIGINT:  # Ctrl-C reaches a plain command from the terminal
                process.send_signal(number)

        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        heeded = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]  # `nohup` still holds
        before = {number: signal.signal(number, pass_on) for number in heeded}
        status = exit_status(process.wait())
    for number, handler in before.items():
        signal.signal(number, handler)
    # A signal ends the sandbox and the command with it, though srt then exits as if all went well.
    return exit_status(-received[0]) if context.sandbox and received else status
