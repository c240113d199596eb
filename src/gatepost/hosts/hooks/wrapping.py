"""The hook's part in confining a host's commands: it sends each line through the wrapper, a script that confines it.

Claude Code and OpenCode start the wrapper themselves. Elsewhere the hook rewrites the line, and a rule of the host's
lets the wrapper start without a prompt. Those rules go by its first word: `run`, `edit`, or `ask`, which has none.
Copilot CLI can have no such rule, so there the hook's allow lets it start.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import Any

from gatepost.actions import Delete, Run, Write, named_paths
from gatepost.engine.state import GateState
from gatepost.errors import UsageError
from gatepost.hosts.hooks import judged_lines
from gatepost.hosts.hooks.host import HookEvent, Host, Payload
from gatepost.paths import places
from gatepost.paths.workspace import within
from gatepost.policies.policy import Policy
from gatepost.rules.file_classes import Disposable
from gatepost.rules.targets import Sandboxed
from gatepost.verdicts import Decision, Verdict


def wrapper_of(host: Host) -> str:
    return f"{places.gatepost_home()}/wrappers/confine-{host.name}"  # Gemini CLI refuses a program named `gemini`.


def rules_file_of(host: Host) -> str:
    return f"{host.settings.user_folder()}/{host.sandbox.rules_file}"


def why_not_confined(host: Host, workspace: str, event: HookEvent | None) -> Iterator[UsageError]:
    """What keeps the host from running commands in the sandbox: this call's, or with no `event`, any."""
    if host.sandbox.ruled_out:
        yield UsageError(host.sandbox.ruled_out)
    wrapper = wrapper_of(host)
    for path in (wrapper, rules_file_of(host)) if host.sandbox.rules_file else (wrapper,):
        if not os.path.isfile(path):
            yield UsageError(f"`{path}` is gone", help=f"run `gatepost install {host.name}`")
    yield from host.sandbox.obstacles(wrapper, workspace, event)


class LineWrapping:
    """The wrapper's part in one call. Judge the call as `confines` says, and then pass the answer through `answer`."""

    def __init__(
        self, host: Host, event: HookEvent, state: GateState, policy_file: str | None, context: dict[str, Any] | None
    ) -> None:
        self._host, self._event, self._state, self._policy_file, self._context = (
            host,
            event,
            state,
            policy_file,
            context,
        )
        tool, input = state.tools.get(event.tool), event.input
        line = input.get("command") if tool and tool.command and isinstance(input, dict) else None
        self._line = line if type(line) is str else None
        is_possible = self._line is not None and not state.policy.settings.dry_run
        self.confines = is_possible and not any(why_not_confined(host, state.workspace.root, event))
        if event.starts_commands:  # They must not find a refused line waiting.
            judged_lines.withdraw(host.sandbox.session(event))

    def holds_back_allow(self, verdict: Verdict) -> bool:
        """Whether an allow would take the host's approval of edits away."""
        return self._event.asks_before_edits and _edits_by_class(verdict, self._state.policy)

    def answer(self, decision: Decision | None, verdict: Verdict) -> tuple[Decision | None, Payload | None]:
        """Tell the wrapper where the line is to run. Gives the decision for the host, and any new input."""
        host, line, confined = self._host, self._line, verdict.runs == "confined"
        if line is None or decision == "deny":
            return decision, None
        if host.sandbox.variable:
            self._leave(line, verdict, decision)
            return decision, None
        commands = [finding.action.text for finding in verdict.findings if isinstance(finding.action, Run)]
        own = host.sandbox.own_decision(self._state.workspace.root, (line, *commands))
        if own == "deny" and decision == "ask":  # A person's yes to the hook's ask would override that rule.
            return "deny", None
        if not confined:
            return decision, None
        wrapper, key = shlex.quote(wrapper_of(host)), self._leave(line, verdict, decision)
        if decision == "allow" and not (own or host.sandbox.needs_allow):
            word = "edit" if _edits_by_class(verdict, self._state.policy) else "run"
            text = f"{wrapper} {word} {key} {shlex.quote(line)}"
        elif host.sandbox.needs_allow or _is_whole(line):  # Copilot CLI puts no bracket around a line.
            # The shell never comes to the line, but the host's rules and prompt see it as they would without gatepost.
            text = f"exec {wrapper} run {key}\n{line}"
        else:
            text = f"{wrapper} ask {key} {shlex.quote(line)}"
        return decision, {**self._event.input, "command": text}

    def _leave(self, line: str, verdict: Verdict, decision: Decision | None) -> str:
        judged = judged_lines.JudgedLine(
            line=line,
            session=self._host.sandbox.session(self._event),
            confined=verdict.runs == "confined",
            asked=decision == "ask",
            workspace=self._state.workspace.root,
            policy_file=self._policy_file and os.path.abspath(self._policy_file),
            context=self._context,
            paths=frozenset(map(os.fsencode, named_paths(finding.action for finding in verdict.findings))),
        )
        return judged_lines.leave(judged, self._event.call_id)


def _edits_by_class(verdict: Verdict, policy: Policy) -> bool:
    """Whether a call changes files, other than scratch files, that only a class such as `@sandboxed` allows."""
    rules = {
        finding.rule
        for finding in verdict.findings
        if isinstance(action := finding.action, Write | Delete)
        and (type(action.path) is not str or within(action.path, verdict.workspace) or not within(action.path, "/tmp"))
    }
    entries = (entry for entry in policy.entries() if entry.name in rules) if rules else ()
    return any(isinstance(target, Sandboxed | Disposable) for entry in entries for target in entry.rule.targets)


def original_line(host: Host, text: str) -> str:
    """The line that the hook rewrote as `text`. Any other text is given back as it is."""
    wrapper = shlex.quote(wrapper_of(host))
    if text.startswith(f"exec {wrapper} "):
        return text.partition("\n")[2]
    return shlex.split(text)[-1] if text.startswith(f"{wrapper} ") else text


def _is_whole(line: str) -> bool:
    """Whether a line parses by itself. One that does not could close a bracket that the host puts around it."""
    import subprocess

    checked = subprocess.run(["bash", "-n"], input=line.encode(), capture_output=True, env={"PATH": os.defpath})
    return checked.returncode == 0
