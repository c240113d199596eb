"""The narrowest allow rules that would spare a call its asks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from gatepost.actions import Action, Delete, Dynamic, Fetch, FileAction, Read, Run, Use, Write
from gatepost.errors import PolicyError
from gatepost.paths.globs import escape
from gatepost.paths.workspace import Workspace, within
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import quote
from gatepost.rules.rule import Rule
from gatepost.rules.targets import ToolName
from gatepost.verdicts import Cause, Finding

_HEADS: dict[type, str] = {Read: "Read", Write: "Edit", Delete: "Delete"}


def rules_for(findings: Sequence[Finding], call: Call) -> tuple[str, ...] | None:
    """Rules that cover the actions of `findings` and little else. None if some action can have none."""
    if any(isinstance(finding.action, Run) and may_run_its_input(finding.action, call) for finding in findings):
        return None
    named = covering_rules(findings, call)
    return None if named is None or any(allows_far_more(action, call) for action in named.values()) else tuple(named)


def covering_rules(findings: Iterable[Finding], call: Call) -> dict[str, Action] | None:
    """The narrowest rules that cover `findings`, however wide those are, each with the action that it names."""
    named: dict[str, Action] = {}
    rules: list[Rule] = []
    for finding in findings:
        action = finding.action
        # Path safety wants the file itself named, whatever else covers it.
        if finding.cause is not Cause.SAFETY and any(rule.allows(action, call) for rule in rules):
            continue
        text = rule_for(action, call.workspace)
        try:
            rule = Rule("allow", text) if text else None
        except PolicyError:
            return None
        if rule is None or not rule.allows(action, call):
            return None
        rules.append(rule)
        named[rule.match[0]] = action
    return named


def allows_far_more(action: Action, call: Call) -> bool:
    """Whether even the narrowest rule for `action` would allow far more than it does."""
    if isinstance(action, Use):  # a tool's name stands for all its commands, paths and URLs
        return not action.idle and bool(call.tool.fields or call.tool.implies)
    if isinstance(action, FileAction):  # a folder's name stands for all that is in it
        return (action.tree is None or action.source is not None) and os.path.isdir(action.path)
    return False


def may_run_its_input(run: Run, call: Call) -> bool:
    """Whether a program may take orders from its input, which no rule spells: `Bash(python -)` runs any code."""
    if run.known:
        return False
    if run.stdin or any(isinstance(action, Read) and action.by is None for action in call.actions):
        return True
    while run.parent:
        run = run.parent
    start, end = run.span
    for line in (call.input.get(field) for field, role in call.tool.fields if role == "command"):
        if isinstance(line, str):
            before, after = line[:start].rstrip(" \t\n\\({"), line[end:].lstrip(" \t;)}")
            if (before.endswith(("|", "|&")) and not before.endswith("||")) or after.startswith("<<"):
                return True
    return False


def is_one_file(action: Action) -> bool:
    """Whether an action is on a single file that the call names. A rule that names it too lifts path safety's ask."""
    return isinstance(action, FileAction) and not action.tree and not action.mentions


def rule_for(action: Action, workspace: Workspace) -> str | None:
    """The rule for exactly this action, if there can be one."""
    if isinstance(action, Run):
        pairs = [(name, value) for name, value in action.env if name in action.must_spell]
        pairs = [(name, value) for name, value in pairs if not any(w.startswith(f"{name}=") for w in action.argv)]
        if any(isinstance(word, Dynamic) for word in (*action.argv, *(value for _, value in pairs))):
            return None
        return f"Bash({' '.join((*(f'{name}={quote(value)}' for name, value in pairs), *map(quote, action.argv)))})"
    if isinstance(action, FileAction):
        return (
            None if isinstance(action.path, Dynamic) else f"{_HEADS[type(action)]}({path_glob(action.path, workspace)})"
        )
    if isinstance(action, Fetch):
        return None if isinstance(action.host, Dynamic) else f"WebFetch(domain:{action.host})"
    if isinstance(action, Use) and not action.idle:
        return ToolName(action.tool).literal
    return "Bash(@known)" if isinstance(action, Use) and action.idle else None


def path_glob(path: str, workspace: Workspace) -> str:
    if path not in workspace.worktrees:  # a rule on a worktree as a whole must not be about the workspace
        path = workspace.as_in_root(path)
    for anchor, folder in ((".", workspace.root), ("~", workspace.home)):
        if within(path, folder) and folder != "/":
            return anchor + escape(path[len(folder) :])
    return escape(path)
