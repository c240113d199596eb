"""The hook events that only add to a session's history: the user's prompt, and a tool's output."""

from __future__ import annotations

from typing import Any

from gatepost.engine.state import ToolCall
from gatepost.gate import Gate
from gatepost.history import USER
from gatepost.hosts.hooks.host import HistoryEvent, Host, Payload, setting, text_field
from gatepost.hosts.hooks.wrapping import original_line
from gatepost.paths import places
from gatepost.policies.policy import Policy
from gatepost.rules.earlier import CALLED
from gatepost.session.entry import SessionEntry
from gatepost.session.sessions import entry_of


def needed_events(host: Host, policy: Policy) -> list[str]:
    """Those of the host's events that this policy has a use for."""
    if host.history is None:
        return []
    needs, counts = policy.needs, {limit.counts for limit in policy.limits}
    prompt = "user" in needs.sources or counts - {"calls"}
    # Only the event after a call tells that a person said yes at the host's prompt.
    output = needs.sources - {"user"} or "calls" in counts or any(key.startswith("allow") for key in needs.after)
    return [event for event, needed in ((host.history.prompt, prompt), (host.history.output, output)) if needed]


def record(host: Host, event: HistoryEvent, gate: Gate, context: dict[str, Any] | None = None) -> None:
    payload = event.payload
    session_id = text_field(payload, "session_id") or text_field(payload, "conversation_id")  # Cursor's name for it
    if not session_id or event.name not in needed_events(host, gate.state().policy):
        return
    assert host.history is not None
    session = gate.sync_session(host=host.name, session_id=session_id, history=places.history_folder(), context=context)
    entry = entry_of(session)
    if event.name == host.history.prompt:
        if (text := users_words(host, payload, entry)).strip():
            entry.record(USER, text)
    else:
        call = host.read_payload(payload)
        input = call.input
        if call.tool == host.sandbox.tool and type(text := setting(input, "command")) is str:
            input = {**input, "command": original_line(host, text)}
        entry.note_run(ToolCall(call.tool, input, call.cwd))
        entry.record(call.tool, host.history.read_output(payload))


def users_words(host: Host, payload: Payload, entry: SessionEntry) -> str:
    """As much of a prompt as is certainly the user's own."""
    assert host.history is not None
    may_be_the_models = not entry.state().history.on(CALLED).keys().isdisjoint(host.history.prompting_tools)
    return "" if may_be_the_models else host.history.read_prompt(payload)
