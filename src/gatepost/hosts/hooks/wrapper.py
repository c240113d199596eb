"""What the wrapper does with a host's command: it runs it where the hook said, in the sandbox or outside."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from msgspec.structs import replace

from gatepost.confinement import Launch
from gatepost.engine.state import ToolCall
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.hosts.hooks import judged_lines
from gatepost.hosts.hooks.deferral import is_held
from gatepost.hosts.hooks.gates import gate_for, kept_policy
from gatepost.hosts.hooks.host import Host, WrappedCommand
from gatepost.hosts.hooks.judged_lines import JudgedLine
from gatepost.paths.workspace import find_workspace, within
from gatepost.rules.call import Call
from gatepost.sandbox import default_sandbox
from gatepost.sandbox.commands import ConfinedCall
from gatepost.secret_names import is_secret_name
from gatepost.text import visible

_TEXT = "GATEPOST_COMMAND"
"""The variable that gives the shell its text. Among the shell's arguments, `pkill -f` would find its own pattern."""
_HOW_TO_LEAVE = "If the command needs what the sandbox withholds, ask with a call of `gatepost outside -- COMMAND`."


class Starter(Protocol):
    """Starts a command in the process that the host started."""

    def unconfined(self, argv: Sequence[str], variables: dict[str, str]) -> int:
        """It gets `variables` besides those of that process."""

    def confined(self, launch: Launch) -> tuple[int, str]:
        """Gives the command's status and the end of what it wrote."""


def run(host: Host, words: Sequence[str], start: Starter) -> int:
    """Run the command that the host gave the wrapper as `words`. Raises if it must not run."""
    if host.sandbox.read_command:
        command = host.sandbox.read_command(words[-1])
        judged = judged_lines.take(judged_lines.key_of(command.session, command.line))
    elif len(words) > 1 and (judged := judged_lines.take(words[1])):
        command = WrappedCommand(line=judged.line, session=judged.session, text=judged.line)
    else:  # The host's rule lets this wrapper start, so it must run nothing on the model's word alone.
        raise UsageError("gatepost's hook has not judged this command", help="give the command itself to the tool")
    argv = (host.sandbox.shell(), "-c", f'\\eval "\\unset {_TEXT}; ${_TEXT}"')
    # gatepost's sandbox cannot start inside the host's, so there a line that was judged as confined is judged again.
    in_hosts_sandbox = judged_lines.in_hosts_sandbox()
    if judged and (not judged.confined or (in_hosts_sandbox and judged.asked)):
        return start.unconfined(argv, {_TEXT: command.text})
    gate = _gate(host, judged)
    state, given = gate.state(), ToolCall(host.sandbox.tool, {"command": command.line}, os.getcwd())
    if judged and not in_hosts_sandbox:
        as_judged = replace(state.with_context(judged.context), host_sandbox=True)
        call: Call | None = as_judged.analyse(given.tool, given.input, os.getcwd())
    else:
        call = _judged_here(gate, given, in_hosts_sandbox=in_hosts_sandbox)
    if call is None:
        return start.unconfined(argv, {_TEXT: command.text})
    paths = frozenset(map(os.fsdecode, judged.paths)) if judged else None
    return _run_confined(
        ConfinedCall(state.whole_policy, call, f"{host.name} {command.session}", paths), argv, command, start
    )


def _gate(host: Host, judged: JudgedLine | None) -> Gate:
    workspace = judged.workspace if judged else find_workspace(".")
    policy = kept_policy(judged.policy_file if judged else None, workspace)
    if errors := policy.status().errors:  # A broken policy would hide too little.
        raise errors[0]
    return gate_for(host, workspace, policy)


def _judged_here(gate: Gate, call: ToolCall, *, in_hosts_sandbox: bool) -> Call | None:
    """Judge a line that did not pass the hook as it will run, such as a skill's. None means that it is not confined.

    The host's own rules have let it through, and nobody can be asked here.
    """
    if gate.state().policy.settings.dry_run:
        return None
    judgement = gate.judge(call, host_sandbox=not in_hosts_sandbox)
    verdict = judgement.verdict
    if not judgement.call or verdict.decision == "deny" or (is_held(verdict) and in_hosts_sandbox):
        raise UsageError(
            f"this command was not run: {verdict.reason}", help="the user can run it in their own terminal"
        )
    if is_held(verdict):  # With no actions, it is given none of the files that it names.
        return replace(judgement.call, actions=())
    return judgement.call if verdict.runs == "confined" else None


def _run_confined(confined: ConfinedCall, argv: Sequence[str], command: WrappedCommand, start: Starter) -> int:
    # The host's own shell has read the start-up files. Read again, they would bring back the secrets that they set.
    argv = (argv[0], "-f", *argv[1:]) if "zsh" in os.path.basename(argv[0]) else argv
    confinement = confined.confinement()
    with _made_for_command(command.result_file, confinement.roots) as extra:
        confinement = replace(confinement, roots=(*confinement.roots, *extra))
        with default_sandbox().wrap(argv, os.getcwd(), confinement) as launch:
            env = {name: value for name, value in launch.env.items() if name != "BASH_ENV"}
            # The sandbox would withhold the variable if the line seems to hold a secret.
            status, output = start.confined(replace(launch, env=env | {_TEXT: _without_secrets(command)}))
    if why := confined.explain_failure(status, output):
        print(*(f"gatepost: {visible(line)}" for line in (*why.split("\n"), _HOW_TO_LEAVE)), sep="\n", file=sys.stderr)
    return status


def _without_secrets(command: WrappedCommand) -> str:
    """The text, in which the line does not get the secret variables that the host sets before it."""
    before, rest = command.text[: command.line_start], command.text[command.line_start :]
    names = dict.fromkeys(filter(is_secret_name, re.findall(r"(?a)\b([A-Za-z_]\w*)=", before)))
    return f"{before}\\unset {' '.join(names)} && {rest}" if names else command.text


@contextmanager
def _made_for_command(path: str | None, roots: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Make the file in which the host wants a result, if the command could not. It gives what must be writable."""
    if path is None or any(within(os.path.realpath(path), root) for root in roots):
        yield ()
        return
    open(path, "xb").close()
    try:
        yield (path,)
    finally:
        with suppress(FileNotFoundError):
            if not os.path.getsize(path):
                os.unlink(path)
