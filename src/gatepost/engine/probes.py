"""Questions about calls that nobody has made, which tools and adapters need answered. Users' callbacks see none."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from gatepost.actions import Read
from gatepost.engine.grants import apply_grants
from gatepost.engine.judging import judge
from gatepost.engine.safety import is_sensitive
from gatepost.engine.state import GateState, ToolCall
from gatepost.paths.disk import resolve
from gatepost.policies.answers import Answers
from gatepost.policies.policy import PolicyQuery, policy
from gatepost.rules.call import Call
from gatepost.steps import Step, Steps, run_blocking, run_eagerly
from gatepost.tools.spec import Tool, as_tuple
from gatepost.verdicts import STRICTNESS, Allow, Finding


class _AlreadyAllowed(Answers):
    """Stands for the answers of callbacks which a call has got past, and which are asked only once for each call."""

    def of(self, callback: object, step: Step, call: Call, depth: int) -> Steps[Allow]:
        yield from ()
        return Allow()


def readable(call: Call, state: GateState) -> Callable[[str], bool]:
    """A test of the files that a search comes upon: would the call have run, with no further ask, had it named one?"""
    whole = state.whole_policy

    def findings(probe: Call) -> list[Finding]:
        query = PolicyQuery(probe, state.root_mode, state.chosen_mode, _AlreadyAllowed(), None, lambda *_: "deny")
        found = run_eagerly(whole.findings(query))
        found = _awaited(found) if isinstance(found, Awaitable) else found
        return found if state.policy_only else apply_grants(found, probe, state.grants)

    def answered() -> set[tuple[str, str | None]]:
        return {(found.source, found.rule) for found in findings(call) if found.decision == "ask"}

    def may_read(path: str) -> bool:
        place = resolve(path, call.cwd)
        if place is None or not call.workspace.contains(place.path):
            return False
        action = Read(place.path, os.path.join(call.cwd, path))
        if (is_sensitive(action.given) or is_sensitive(place.path)) and not whole.names(action, place.path, call):
            return False
        fields = (field for field in as_tuple(call.tool.reads) if "." not in field)
        named = {field: [path] if isinstance(call.view.get(field), list) else path for field in fields}
        try:
            found = findings(replace(state.analyse(call.name, call.input | named, call.cwd), actions=(action,)))[0]
            if found.decision == "ask":
                return (found.source, found.rule) in call.remember("answered", answered)
        except Exception:  # a predicate broke, or the file's name is not valid input
            return False
        return found.decision == "allow"

    return may_read


def _awaited(findings: Awaitable[list[Finding]]) -> list[Finding]:
    """Await in a thread of its own, since the tool's thread may be running an event loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> list[Finding]:
        return await findings

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, wait()).result()


def strictest_folder(folders: Sequence[str], tool: Tool, input: Any, state: GateState) -> str:
    """Of the folders where a tool may start its relative paths, the first in which the call is most restricted."""
    folders = list(dict.fromkeys(map(os.path.realpath, folders)))
    if len(folders) == 1:
        return folders[0]
    whole = state.whole_policy
    rules = (entry.rule for entry in (*whole.entries(), *whole.entries_in(folders)))
    restrictions = policy(rules=[rule for rule in rules if rule.effect != "allow" and not rule.where], default="allow")
    state = state.with_only(restrictions).with_tools([replace(tool, check=None, destructive=False, change="")])

    def strictness(folder: str) -> int:
        return STRICTNESS[run_blocking(judge(ToolCall(tool.name, input, folder), state)).verdict.decision]

    return max(folders, key=strictness)
