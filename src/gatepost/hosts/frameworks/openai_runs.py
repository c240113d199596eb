"""Tells which conversation a run of the OpenAI Agents SDK belongs to. The SDK gives an agent no name for that."""

from __future__ import annotations

import json
import weakref
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import agents

from gatepost.digests import digest_of
from gatepost.hosts.frameworks.bridge import BoundedDict, FrameworkBridge, HostCall, is_refusal
from gatepost.hosts.frameworks.conversations import Conversations, PastCall

Context = agents.RunContextWrapper[Any]


class Runs:
    """A run goes on a conversation if it resumes one of its calls, or has one in its input. Any other starts one."""

    def __init__(self, conversations: Conversations) -> None:
        self.conversations = conversations
        self._seen_to_start: set[int] = set()
        self._current: dict[int, tuple[FrameworkBridge, object, str]] = {}
        self._by_call: BoundedDict[str, object] = BoundedDict()
        self._prompts: BoundedDict[str, None] = BoundedDict()

    def note_turn(self, context: Context) -> None:
        if not context.usage.requests and context.turn_input and (run := run_id(context)) not in self._seen_to_start:
            self._seen_to_start.add(run)
            weakref.finalize(context.usage, self._seen_to_start.discard, run)
            items: list[Any] = context.turn_input
            for item in takewhile(lambda item: isinstance(item, dict) and item.get("role") == "user", reversed(items)):
                self._prompts[digest_of(item.get("content"))] = None

    def bridge_for(self, context: Context, call: HostCall) -> FrameworkBridge:
        if (run := run_id(context)) not in self._current:
            self._current[run] = self._find(context, call)
            weakref.finalize(context.usage, self._current.pop, run, None)
        bridge, conversation, opening = self._current[run]
        self._by_call[_key(opening, call)] = conversation
        return bridge

    def _find(self, context: Context, call: HostCall) -> tuple[FrameworkBridge, object, str]:
        items: list[Any] = [item for item in context.turn_input if isinstance(item, dict)]
        is_resumed, opening = run_id(context) not in self._seen_to_start, digest_of(items[:1])
        earlier = list(_calls_in(items))
        known = (self._by_call.get(_key(opening, each)) for each in ([call] if is_resumed else reversed(earlier)))
        conversation = next(filter(None, known), None) or object()
        refused = {item.get("call_id") for item in items if is_refusal(item.get("output"))}
        past = [PastCall(each.id, each.name, each.input, None if each.id in refused else True) for each in earlier]
        # A saved run does not show the calls that it made before its pause.
        bridge = self.conversations.find(conversation, context, lambda: None if is_resumed else past)
        if not is_resumed:
            self.conversations.hear(bridge, self._users_words(items))
        return bridge, conversation, opening

    def _users_words(self, items: list[Any]) -> Iterator[str]:
        """An older message counts only if it was once a run's prompt, since a summary may have the user's role too."""
        for item in items:
            if item.get("role") == "user" and digest_of(item.get("content")) in self._prompts:
                content = item.get("content")
                yield from [content] if isinstance(content, str) else (part.get("text") or "" for part in content)


def run_id(context: Context) -> int:
    """Identify a run by its usage counter, the one object that all its contexts share, even those of inner agents."""
    return id(context.usage)


def parse_arguments(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments  # The gate refuses input that is not an object.


def _calls_in(items: list[Any]) -> Iterator[HostCall]:
    for item in items:
        kind, _, ending = str(item.get("type", "")).rpartition("_")
        if ending == "call":
            name = ".".join(filter(None, (item.get("namespace"), item.get("name")))) or kind
            yield HostCall(
                name, parse_arguments(item["arguments"]) if "arguments" in item else None, item.get("call_id")
            )


def _key(opening: str, call: HostCall) -> str:
    """Some providers number their calls from 0 in every conversation, so the id alone will not do."""
    return digest_of(opening, call.id, call.name, call.input)
