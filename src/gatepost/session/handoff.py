"""A session's state as JSON, from which another process resumes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gatepost.engine.grants import Grant
from gatepost.engine.history_changes import UNKNOWN_PAST
from gatepost.engine.state import GateState
from gatepost.errors import UPGRADE, PolicyError, UsageError, from_newer_release
from gatepost.history import NO_HISTORY, Change, History
from gatepost.policies.modes import strictest_mode
from gatepost.rules.rule import Rule
from gatepost.session.tree import SessionTree
from gatepost.tools.inputs import copy_context
from gatepost.verdicts import AddRules, Decision, Mode

VERSION = 1


class _Handoff(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    v: Literal[1]
    session: str
    workspace: str
    mode: Mode | None
    dry_run: bool
    rules: list[tuple[Decision, str]]
    """The rules that the session's callback added."""
    granted: list[str]
    """The rules that people granted for the session."""
    remembered: list[str]
    """The fingerprints of the exact calls that people approved for the session."""
    context: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    expiring: tuple[Grant, ...] = ()
    """The grants that have an expiry or another limit, whole."""
    gate_mode: Mode | None = None
    """The mode that the session started in."""
    history: Change | msgspec.UnsetType = msgspec.UNSET
    """The first release left it out."""


def save(tree: SessionTree, gate: GateState, dry_run: bool, history: History) -> dict[str, Any]:
    lasting = [grant for grant in tree.grants if not grant.has_limits]
    handoff = _Handoff(
        v=1,
        session=tree.id,
        workspace=gate.workspace.root,
        mode=tree.root.mode,
        dry_run=dry_run,
        rules=[(entry.rule.effect, entry.rule.match[0]) for entry in tree.root.rules.entries],
        granted=list(dict.fromkeys(text for grant in lasting for text in grant.rules)),
        remembered=sorted({grant.fingerprint for grant in lasting if grant.fingerprint}),
        context=tree.context or msgspec.UNSET,
        expiring=tuple(grant for grant in tree.grants if grant.has_limits),
        gate_mode=gate.chosen_mode,
        history=history.as_change(),
    )
    # msgspec's own JSON cannot hold a folder's name that is not UTF-8.
    saved: dict[str, Any] = json.loads(json.dumps(msgspec.to_builtins(handoff)))
    return saved


def restore(saved: Mapping[str, Any], gate: GateState) -> tuple[SessionTree, bool, History]:
    """The session that `saved` describes, whether it was a dry run, and its history."""
    version = saved.get("v") if isinstance(saved, Mapping) else None
    if type(version) is int and version > VERSION:
        raise UsageError(from_newer_release("`resume`", version, VERSION), help=UPGRADE)
    try:
        handoff = msgspec.convert(saved, _Handoff)
        # A gate that was given another mode than the last one means it, and saved state does not loosen that.
        same_mode = gate.chosen_mode == handoff.gate_mode
        tree = SessionTree(handoff.session, strictest_mode(handoff.mode, None if same_mode else gate.chosen_mode))
        tree.context = copy_context(handoff.context or {})
        for effect, text in handoff.rules:
            tree.root.change_rules(AddRules(effect, (text,)))
        tree.grants = (
            *(Grant(id="", scope="session", rules=Rule("allow", text).match) for text in handoff.granted),
            *(Grant(id="", scope="session", fingerprint=digest) for digest in handoff.remembered),
            *(grant for grant in handoff.expiring if grant.has_limits),
        )
    except (msgspec.ValidationError, PolicyError, UnicodeError) as error:
        raise UsageError(f"`resume` is not what `handoff` returned: {error}") from error
    if handoff.workspace != gate.workspace.root:  # its rules are relative to that workspace
        raise UsageError(f"`resume` is from the workspace `{handoff.workspace}`, not `{gate.workspace.root}`")
    # Without a history, the session may have made any call.
    history = UNKNOWN_PAST if handoff.history is msgspec.UNSET else handoff.history
    return tree, handoff.dry_run, NO_HISTORY.with_changes(history)
