"""A session's state as JSON, from which another process resumes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from gatepost.engine.inheritance import Level
from gatepost.errors import PolicyError, UsageError
from gatepost.policies.modes import strictest_mode
from gatepost.session.tree import SessionTree
from gatepost.stores.records import Grant
from gatepost.verdicts import AddRules, Decision, Mode

if TYPE_CHECKING:
    from gatepost.gate import Gate


class _State(Struct, frozen=True, forbid_unknown_fields=True):
    v: Literal[1]
    session: str
    workspace: str
    mode: Mode | None
    dry_run: bool
    rules: list[tuple[Decision, str]]
    granted: list[str]
    remembered: list[str]
    expiring: tuple[Grant, ...] = ()
    gate_mode: Mode | None = None
    """The one that the session started in."""


def save(family: SessionTree, root: Level, gate: Gate, dry_run: bool) -> dict[str, Any]:
    granted = [text for _, text in family.granted]
    remembered = sorted(family.remembered)
    rules, gate_mode = list(root.own), gate._stand()[1].chosen_mode
    state = _State(
        1, family.id, gate.workspace, root.mode, dry_run, rules, granted, remembered, family.expiring, gate_mode
    )
    saved: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(state))
    return saved


def restore(saved: Mapping[str, Any], root: Level, gate: Gate) -> tuple[SessionTree, bool]:
    """Put `saved` back into `root`. Returns the family, and whether it was a dry run."""
    try:
        state = msgspec.convert(saved, _State)
        family = SessionTree(state.session)
        for effect, text in state.rules:
            root.own.apply(AddRules(effect, (text,)))
        family.granted.apply(AddRules("allow", state.granted))
    except (msgspec.ValidationError, PolicyError) as error:
        raise UsageError(f"`resume` is not what `handoff` returned: {error}") from error
    if state.workspace != gate.workspace:  # its rules are relative to that workspace
        raise UsageError(f"`resume` is from the workspace `{state.workspace}`, not `{gate.workspace}`")
    family.remembered.update(state.remembered)
    family.expiring = state.expiring
    # A gate that was given another mode than the last one means it: saved state does not loosen that.
    root.mode = state.mode if root.mode == state.gate_mode else strictest_mode(state.mode, root.mode)
    return family, state.dry_run
