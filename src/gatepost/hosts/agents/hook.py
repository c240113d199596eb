"""A coding agent's hook: its event in, its answer out."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from gatepost.actions import FileAction
from gatepost.errors import UsageError
from gatepost.hosts.agents import claude_code, gemini
from gatepost.hosts.agents.deferral import HostDeferral, is_held
from gatepost.paths import places
from gatepost.paths.workspace import canonical, find_workspace, within
from gatepost.text import brief, visible
from gatepost.verdicts import STRICTNESS

if TYPE_CHECKING:
    from gatepost.gate import Gate
    from gatepost.policies.layers import Layer
    from gatepost.session.approvals import Approver
    from gatepost.session.results import Result
    from gatepost.verdicts import Decision

MAX_EVENT = 32_000_000
"""Bytes."""
_MAX_REASON = 4000


class HookEvent(Struct, frozen=True):
    """One call, whichever host it came from."""

    tool: str
    input: Any
    cwd: str
    session_id: str | None
    call_id: str | None
    planning: bool
    may_allow: bool


class Dialect(Struct, frozen=True):
    """How one host speaks to its hooks."""

    event: str
    answer: Callable[[Decision | None, str], dict[str, Any] | None]
    can_ask: Callable[[], bool]
    """Whether it can put a hook's ask to the person."""
    project: Callable[[], str | None]
    """Its project folder. The event's `cwd` will not do, as the model can move that."""


def _claude_answer(decision: Decision | None, reason: str) -> dict[str, Any] | None:
    return claude_code.answer(decision, reason) or None


def _codex_answer(decision: Decision | None, reason: str) -> dict[str, Any] | None:
    # Codex takes an allow or an ask for a failure of the hook, and goes on.
    return None if decision in (None, "allow") else claude_code.answer("deny", reason)


def _gemini_answer(decision: Decision | None, reason: str) -> dict[str, Any]:
    if decision is None:
        return {}  # given nothing, Gemini would read its answer from standard error
    return {"decision": decision, "reason": reason} | ({"systemMessage": reason} if decision == "ask" else {})


DIALECTS: Mapping[str, Dialect] = {
    "claude-code": Dialect("PreToolUse", _claude_answer, lambda: True, lambda: os.getenv("CLAUDE_PROJECT_DIR")),
    "codex": Dialect("PreToolUse", _codex_answer, lambda: False, lambda: find_workspace(os.getcwd())),
    "gemini": Dialect("BeforeTool", _gemini_answer, gemini.can_ask, lambda: os.getenv("GEMINI_PROJECT_DIR")),
}


def read_event(host: str, data: bytes) -> HookEvent:
    if len(data) > MAX_EVENT:
        raise UsageError(f"the hook's input is past the limit of {MAX_EVENT:,} bytes")
    try:
        event = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"the hook's input is not a JSON object: {brief(str(error))}") from error
    expected = DIALECTS[host].event
    if (name := _field(event, "hook_event_name")) not in (None, expected):
        raise UsageError(f"`gatepost hook {host}` answers `{expected}`, not `{brief(str(name))}`")
    tool = _field(event, "tool_name")
    if not tool or "tool_input" not in event:
        raise UsageError("the hook's input lacks `tool_name` or `tool_input`")
    if isinstance(server := event.get("mcp_context"), dict):
        # Gemini's own name for it, `mcp_server_tool`, is ambiguous, and is not what the other hosts' rules spell.
        parts = _field(server, "server_name"), _field(server, "tool_name")
        tool = "mcp__{}__{}".format(*parts) if all(parts) else tool
    return HookEvent(
        tool=tool,
        input=event["tool_input"],
        cwd=canonical(_field(event, "cwd") or "."),
        session_id=_field(event, "session_id"),
        call_id=_field(event, "tool_use_id"),
        planning=claude_code.is_planning(event),
        may_allow=claude_code.may_allow(event),
    )


def _field(event: Mapping[str, Any], name: str) -> str | None:
    value = event.get(name)
    if value is not None and (type(value) is not str or "\0" in value or len(value) > 4096):
        raise UsageError(f"`{name}` in the hook's input is not a name or a path")
    return value


def workspaces_for(host: str, event: HookEvent) -> tuple[str, ...]:
    """The host's project folder, after any project around it whose policy must still hold."""
    project = DIALECTS[host].project()
    if not project:
        return (_guessed_workspace(event.cwd),)
    project, around = canonical(project), find_workspace(project)
    return (
        (around, project) if around != project and os.path.lexists(f"{around}/{places.PROJECT_POLICY}") else (project,)
    )


def _guessed_workspace(cwd: str) -> str:
    """The project that this process is in, unless the call is made in a wholly different one."""
    started, called = find_workspace(os.getcwd()), find_workspace(cwd)
    return started if _is_project(started) and (within(called, started) or not _is_project(called)) else called


def _is_project(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{marker}") for marker in (".gatepost", ".git"))


def strictest(gates: Sequence[Gate], event: HookEvent) -> Gate:
    """The first of the gates that restricts the call most, so that a policy above a project loosens nothing in it."""

    def strictness(gate: Gate) -> tuple[int, bool]:
        verdict = gate.check(event.tool, event.input, cwd=event.cwd)
        return STRICTNESS[verdict.decision], is_held(verdict)

    return gates[0] if len(gates) == 1 else max(gates, key=strictness)


def respond(
    host: str, event: HookEvent, gate: Gate, layers: tuple[Layer, ...] | None, *, on_approval: Approver | None = None
) -> bytes:
    """Judge and audit the call, and give what to print. With `on_approval`, asks go there and not to the host."""
    dialect = DIALECTS[host]
    host_asks = on_approval is None and dialect.can_ask()
    deference = HostDeferral(gate, layers, host_asks=host_asks, may_allow=event.may_allow, planning=event.planning)
    session = gate.sync_session(
        host=host,
        session_id=event.session_id,
        scopes=None if event.session_id else ("once", "project", "always"),  # or the next hook would not find it
        audit=places.default_audit_log(),
        on_approval=on_approval,
    )
    result = session.authorize(event.tool, event.input, cwd=event.cwd, call_id=event.call_id, defer=deference)
    decision = deference.decision(result)
    reason = result.text if decision == "deny" else result.verdict.reason
    if result.allowed and result.input != event.input:
        decision, reason = "deny", f"a person approved this input instead; call again with it: {result.input}"
    reason = "\n".join(brief(line, _MAX_REASON) for line in reason.split("\n", 3))
    if decision == "deny" and result.verdict.decision == "ask" and not (host_asks or on_approval):
        reason += f"\n{visible(_how_to_grant(gate, event, result))}"
    answer = dialect.answer(decision, f"gatepost: {reason}")
    return b"" if answer is None else msgspec.json.encode(answer) + b"\n"


def _how_to_grant(gate: Gate, event: HookEvent, result: Result) -> str:
    from gatepost.engine.proposals import rules_for
    from gatepost.rules.call import Call

    asks = [finding for finding in result.verdict.findings if finding.decision == "ask"]
    lead = "This agent cannot put gatepost's question to a person. Tell the user that they can run it themselves"
    if held := next((finding for finding in asks if finding.rule), None):
        return f"{lead}, or narrow the rule `{brief(held.rule or '')}` in {held.source}."
    scene = msgspec.structs.replace(gate._stand()[1], cwd=event.cwd)
    # Path safety's ask is lifted only by naming a file that the call itself names.
    liftable = all(f.liftable or (f.source == "safety" and _is_one_file(f.action)) for f in asks)
    rules = rules_for(asks, Call(scene, event.tool, result.input, None)) if liftable else None
    listed = ", ".join(msgspec.json.encode(rule).decode() for rule in rules or ())
    if not listed or len(listed) > _MAX_REASON:
        return f"{lead}; `gatepost check` shows what keeps a rule from allowing it."
    return f"{lead}, or add {listed} to `allow` in {places.user_policy()}."


def _is_one_file(action: object) -> bool:
    return isinstance(action, FileAction) and not action.tree and not action.mentions
