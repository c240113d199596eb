"""Judging recorded calls again, each where it was made and with its host's tools."""

from __future__ import annotations

import json
import os
import warnings
from functools import lru_cache
from typing import Any

from gatepost.audit import default_redactor
from gatepost.engine.judging import Judgement
from gatepost.engine.state import ToolCall
from gatepost.gate import Gate
from gatepost.hosts.agents import HOSTS, host_tools
from gatepost.paths.workspace import find_workspace, within
from gatepost.policies.policy import Policy
from gatepost.text import brief
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.workbench.records import Record

_TELLING_FIELDS = ("command", "path", "file_path", "notebook_path", "url")


class Bench:
    """One policy, as it is now, for calls from any workspace."""

    def __init__(
        self, policy: Policy, workspace: str | None = None, *, mode: str | None = None, sandboxed: bool = False
    ) -> None:
        """With a `workspace`, every call is judged as if it had been made there."""
        self.policy = policy.current()
        self._chosen, self._mode, self._sandboxed = workspace, mode, sandboxed
        self._usual = workspace or find_workspace(".")
        self._gate = lru_cache(maxsize=64)(self._open_gate)
        self._gate(self._usual, None)  # a mistake in `mode` is raised now, not at the first call

    def judge(self, record: Record) -> Judgement:
        recorded, cwd = record.workspace, record.cwd
        if recorded is None and cwd and record.decision and not within(cwd, self._usual):
            recorded = cwd
        workspace = self._chosen or recorded or self._usual
        if recorded and cwd and within(cwd, recorded) and not within(cwd, workspace):
            cwd = os.path.relpath(cwd, recorded)
        try:
            gate = self._gate(workspace, record.host or host_of(record.tool))
        except ValueError:  # the workspace is no path, so the engine is left to refuse it as the call's folder
            gate, cwd = self._gate(self._usual, None), workspace
        return gate.judge(ToolCall(record.tool, record.input, cwd or None), sandboxed=self._sandboxed)

    def _open_gate(self, workspace: str, host: str | None) -> Gate:
        with warnings.catch_warnings(action="ignore"):  # lint reports these, once
            return Gate(workspace, self.policy, mode=self._mode, tools=host_tools(host) if host in HOSTS else ())


@lru_cache(maxsize=1024)
def host_of(tool: str) -> str | None:
    """The host whose tool this is, for a call that does not say. gatepost's own names come first."""
    if tool in BUILT_IN_TOOLS:
        return None
    return next((host for host in HOSTS if any(own.name == tool for own in host_tools(host))), None)


def summarise(tool: str, input: Any, limit: int = 100) -> str:
    """A call on one line, safe to show, with its secrets masked."""
    fields = input if isinstance(input, dict) else {}
    name = next((name for name in _TELLING_FIELDS if isinstance(fields.get(name), str)), None)
    if name is None:
        return brief(
            f"{tool} {json.dumps(default_redactor(input), ensure_ascii=False) if input else ''}".strip(), limit
        )
    text = default_redactor(fields[name])
    return brief(text if name == "command" else f"{tool} {text}", limit)
