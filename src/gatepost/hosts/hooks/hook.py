"""A coding agent's hook: its event in, its answer out."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from gatepost.actions import FileAction, Run
from gatepost.audit import AuditLog, Event
from gatepost.engine.judging import judge
from gatepost.engine.state import ToolCall
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.history import USER
from gatepost.hook_terms import MAX_EVENT
from gatepost.hosts.hooks.deferral import HostDeferral
from gatepost.hosts.hooks.host import HistoryEvent, HookEvent, Host, Payload, text_field
from gatepost.hosts.hooks.wrapping import LineWrapping
from gatepost.paths import places
from gatepost.paths.workspace import canonical, find_workspace, within
from gatepost.policies.layers import Layer
from gatepost.rules.targets import Known
from gatepost.session.approvals import Approver
from gatepost.session.recording import Recorder
from gatepost.session.sessions import SyncSession, entry_of
from gatepost.steps import run_blocking
from gatepost.stores import shared_url
from gatepost.text import brief

_MAX_REASON = 4000


def read_event(host: Host, data: bytes) -> HookEvent | HistoryEvent:
    if len(data) > MAX_EVENT:
        raise UsageError(f"the hook's input is past the limit of {MAX_EVENT:,} bytes")
    try:
        payload = _decode(data.removeprefix(b"\xef\xbb\xbf"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the hook's input is not a JSON object: {brief(str(error))}") from error
    name = text_field(payload, "hook_event_name")
    if host.has_other_hook(payload):
        return HistoryEvent("", canonical("."), {})  # It adds nothing, and gets no decision.
    if name and host.history and name in (host.history.prompt, host.history.output):
        return HistoryEvent(name, canonical(text_field(payload, "cwd") or "."), payload)
    if name not in (None, host.event):
        raise UsageError(f"`gatepost hook {host.name}` answers `{host.event}`, not `{brief(str(name))}`")
    return host.read_payload(payload)


def _decode(data: bytes) -> Payload:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except msgspec.DecodeError:
        # msgspec refuses a lone surrogate, which hosts in JavaScript do send. The slower parser lets it be judged.
        from gatepost.hosts.hooks.json_text import read_json

        return msgspec.convert(read_json(data.decode()), dict[Any, Any])


def record_unread(host: Host, error: UsageError, log: AuditLog) -> None:
    """Audit a call that is blocked because its event cannot be read. Nothing is known of it but why."""
    unknown: dict[str, Any] = {"session": "", "agent": "", "call_id": "", "tool": "", "input": None, "cwd": os.getcwd()}
    event = Event(**unknown, host=host.name, decision="deny", by="auto", outcome="denied", reason=error.problem)
    run_blocking(Recorder({"audit": log}, shared_url()).record(event))


def workspace_for(host: Host, event: HookEvent | HistoryEvent) -> str:
    project = host.project()
    return canonical(project) if project else _guessed_workspace(event.cwd)


def _guessed_workspace(cwd: str) -> str:
    """The project that this process is in, unless the call is made in a wholly different one."""
    started, called = find_workspace(os.getcwd()), find_workspace(cwd)
    return started if _is_project(started) and (within(called, started) or not _is_project(called)) else called


def _is_project(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{marker}") for marker in (".gatepost", ".git"))


def respond(
    host: Host,
    event: HookEvent,
    gate: Gate,
    layers: tuple[Layer, ...] | None,
    *,
    on_approval: Approver | None = None,
    context: dict[str, Any] | None = None,
    wrapping: LineWrapping | None = None,
    log: AuditLog | None = None,
) -> bytes:
    """Judge and audit the call, and give what to print. With `on_approval`, asks go there and not to the host."""
    host_asks = on_approval is None and host.can_ask()
    deferral = HostDeferral(
        layers, event, host_asks=host_asks, dry_run=gate.state().policy.settings.dry_run, wrapping=wrapping
    )
    open_session = partial(
        gate.sync_session,
        host=host.name,
        session_id=event.session_id,
        scopes=None if event.session_id else ("once", "project", "always"),  # the next hook could not find its grant
        history=places.history_folder() if event.session_id else None,
        audit=log or places.default_audit_log(),
        on_approval=on_approval,
        context=context,
    )
    confines = bool(wrapping and wrapping.confines)
    session = open_session(host_sandbox=confines)
    if confines and host.sandbox.needs_allow and _goes_without_wrapper(session, event, deferral):
        session = open_session(host_sandbox=False)
    result = session.authorize(event.tool, event.input, cwd=event.cwd, call_id=event.call_id, defer=deferral)
    decision = deferral.decision(result)
    reason = result.text if decision == "deny" else result.verdict.reason
    if result.allowed and result.input != event.input:
        decision, reason = "deny", f"a person approved this input instead; call again with it: {result.input}"
    reason = "\n".join(brief(line, _MAX_REASON) for line in reason.split("\n", 3))
    cannot_ask = decision == "deny" and result.verdict.decision == "ask" and not (host_asks or on_approval)
    if decision == "ask" or (cannot_ask and result.text.endswith(result.verdict.reason)):  # and nothing else failed
        from gatepost.hosts.hooks.prompts import prompt

        leaves = confines and host_asks and host.sandbox.needs_allow
        verdict = replace(result.verdict, runs="outside") if leaves else result.verdict
        reason = prompt(verdict, entry_of(session).state(), event.cwd, host_asks=host_asks)
    if decision in ("ask", "deny") and _lacks_texts(session):
        reason += f"\nNo prompt of this session has reached gatepost. The user can run `gatepost install {host.name}`."
    told, input = wrapping.answer(decision, result.verdict) if wrapping else (decision, None)
    if told != decision:
        reason = f"{result.verdict.reason}\nIt is not put to a person, as a deny rule of {host.title}'s may match it."
    answer = host.answer(told, f"gatepost: {reason}", input)
    if answer is not None and result.interrupt and host.stop:
        answer = {**answer, **host.stop(f"gatepost: {reason}")}
    return printed(answer)


def _goes_without_wrapper(session: SyncSession, event: HookEvent, deferral: HostDeferral) -> bool:
    """Whether a line that would be confined is judged and run as with no sandbox, in a host that `needs_allow`.

    That is so for an ask, which loses its rewrite, unless the line would then pass with no ask. It is also so for a
    line that is left to the host and is wholly understood, since there the wrapper would only add a prompt.
    """
    entry = entry_of(session)
    state, grants = entry.state(), entry.setup.grants
    stored = partial(grants.in_store, state.workspace.root) if grants.has_store() else None
    state = replace(state, sandboxed=False, host_sandbox=True, fetch_grants=stored)
    given = ToolCall(event.tool, event.input, event.cwd)
    judgement = run_blocking(judge(given, state))
    if not judgement.call or judgement.verdict.runs != "confined":
        return False
    if deferral.prompts(judgement.verdict):
        unconfined = run_blocking(judge(given, replace(state, host_sandbox=False))).verdict
        return unconfined.decision == "deny" or deferral.prompts(unconfined)
    outside = replace(judgement.call, sandboxed=False)
    commands = (action for action in outside.actions if not isinstance(action, FileAction))
    understood = all((isinstance(each, Run) and each.free) or Known().certainly(each, outside) for each in commands)
    return understood and deferral.leaves_to_host(judgement.verdict)


def printed(answer: Payload | None) -> bytes:
    return b"" if answer is None else msgspec.json.encode(answer) + b"\n"


def _lacks_texts(session: SyncSession) -> bool:
    """Whether the policy goes by the user's words, and no hook has passed any on."""
    state = entry_of(session).state()
    return "user" in state.policy.needs.sources and USER not in state.history.texts
