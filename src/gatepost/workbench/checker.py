"""Judges recorded calls again, each in the workspace where it was made and with its host's tools."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from gatepost.audit import default_redactor
from gatepost.engine.judging import Judgement
from gatepost.engine.state import ToolCall
from gatepost.gate import Gate
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.paths.workspace import find_workspace, within
from gatepost.policies.documents import Earlier
from gatepost.policies.policy import Policy
from gatepost.rules.earlier import NO_NEEDS
from gatepost.text import brief
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.workbench.records import Record
from gatepost.workbench.simulation import SimulatedBudgets, SimulatedSession

MAX_SESSIONS = 1000
"""How many of a log's sessions are followed at once."""
_MAIN_FIELDS = ("command", "path", "file_path", "notebook_path", "url")


class Checker:
    """Judges calls from any workspace and host under one policy, which does not reload meanwhile."""

    def __init__(
        self, policy: Policy, workspace: str | None = None, *, mode: str | None = None, sandboxed: bool = False
    ) -> None:
        """With a `workspace`, every call is judged as if it had been made there."""
        self.policy = policy.current()
        self._forced_workspace, self._mode, self._sandboxed = workspace, mode, sandboxed
        self._default_workspace = workspace or find_workspace(".")
        self._no_past, self._budgets = SimulatedSession(), SimulatedBudgets()
        self._sessions: dict[object, SimulatedSession] = {}
        self._gate = lru_cache(maxsize=64)(self._open_gate)
        self._gate(self._default_workspace, None, ())  # This raises a mistake in `mode` before any log is read.

    def judge(self, record: Record, past: SimulatedSession | None = None) -> Judgement:
        """Judge a call. If it is moved to another workspace, it keeps its folder relative to the workspace."""
        recorded, cwd = record.workspace, record.cwd
        if recorded is None and cwd and record.decision and not within(cwd, self._default_workspace):
            recorded = cwd
        workspace = self._forced_workspace or recorded or self._default_workspace
        if recorded and cwd and within(cwd, recorded) and not within(cwd, workspace):
            cwd = os.path.relpath(cwd, recorded)
        host, sandboxed = record.host or host_of(record.tool), self._sandboxed or record.runs is not None
        try:
            gate = self._gate(workspace, host, record.shells)
        except ValueError:  # The workspace is not a valid path. Given as `cwd`, it makes the engine deny the call.
            gate, cwd = self._gate(self._default_workspace, None, ()), workspace
        call, past = ToolCall(record.tool, record.input, cwd or None), past or self._no_past
        return gate.judge(
            call,
            sandboxed=sandboxed,
            host_sandbox=sandboxed and (host in HOSTS or record.runs == "outside"),
            context=record.context,
            history=past.history,
            fetch_spending=past.budgets.spent,
        )

    def judge_after(self, record: Record, earlier: Iterable[Earlier]) -> Judgement:
        """Judge a call as if it came after these steps, in one session."""
        past = SimulatedSession()
        past.simulate(earlier, lambda tool, input: self.judge(replace(record, tool=tool, input=input), past))
        return self.judge(record, past)

    def judge_next(self, record: Record) -> Judgement:
        """Judge a log's next call by what this policy would have made of the earlier ones."""
        if not (self.policy.limits or self.policy.needs != NO_NEEDS):
            return self.judge(record)
        key = record.host, record.session
        past = self._sessions[key] = self._sessions.pop(key, SimulatedSession(self._budgets))
        if len(self._sessions) > MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        self._budgets.now = max(self._budgets.now, record.time)
        judgement = self.judge(record, past)
        # A framework's pause is followed by another event for the same call. A coding agent's prompt is not.
        if not record.deferred or record.host in (None, *HOSTS):
            decision = judgement.verdict.decision
            past.note(
                judgement, ran=decision == "allow" or (decision == "ask" and not (record.refused or record.stopped))
            )
        return judgement

    def _open_gate(self, workspace: str, host: str | None, shells: tuple[str, ...]) -> Gate:
        tools = find_host(host).tools_in(shells) if host in HOSTS else ()
        with warnings.catch_warnings(action="ignore"):  # `gatepost lint` reports these.
            return Gate(workspace, self.policy, mode=self._mode, tools=tools)


@lru_cache(maxsize=1024)
def host_of(tool: str) -> str | None:
    """The host that has a tool of this name. None if no host has, or if it is one of gatepost's own tools."""
    if tool in BUILT_IN_TOOLS:
        return None
    hosts = (host for host in map(find_host, HOSTS) if tool not in host.common_names)
    return next((host.name for host in hosts if any(own.name == tool for own in host.tools)), None)


def summarise_call(tool: str, input: Any, limit: int = 100) -> str:
    """A call on one line, safe to show, with its secrets masked."""
    fields = input if isinstance(input, dict) else {}
    name = next((name for name in _MAIN_FIELDS if isinstance(fields.get(name), str)), None)
    if name is None:
        text = json.dumps(default_redactor(input), ensure_ascii=False) if input else ""
        return brief(f"{tool} {text}".strip(), limit)
    text = default_redactor(fields[name])
    return brief(text if name == "command" else f"{tool} {text}", limit)
