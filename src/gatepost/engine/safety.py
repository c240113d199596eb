"""Path safety: the refusals that nothing lifts, and the asks that only a rule naming the very file does."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache, partial

from gatepost.actions import Action, Delete, Dynamic, Fetch, FileAction, Mention, Read, Run, Unknown, Use, Write
from gatepost.paths.places import PROJECT_FOLDER, PROJECT_POLICY, Protected
from gatepost.paths.repository import checkout_of, worktree_command
from gatepost.paths.sensitive import (
    GIT_HOOKS,
    holds_hooks,
    is_extensions_script,
    is_secret,
    may_be_moved_setting,
    runs_later,
)
from gatepost.paths.workspace import fold, within
from gatepost.policies.policy import Policy, PolicyQuery
from gatepost.rules.call import Call
from gatepost.rules.reach import PAST_THE_BOUND, in_reach, reached, sandbox_spares_contents
from gatepost.rules.targets import seems_to_read
from gatepost.steps import Steps
from gatepost.text import brief
from gatepost.verdicts import Cause, Decision, Finding

Named = Callable[[Action, str, Call], bool]
"""Whether an allow rule spells the very file."""

_OWN = "gatepost's policy, state or audit log"
_REMEMBERED_PATHS = 256
"""How many paths keep the answer that their name gives. An agent comes back to the same few files."""


class _Risk(StrEnum):
    PROTECTED = f"is {_OWN}"
    SECRET = "may hold secrets"
    RUNS_LATER = "can run code or change the gate later"


_LOOKS_ONLY = {"approvals": ("list",), "grants": ("list",)}
_CHANGES_THE_GATE = frozenset(("approvals", "grants", "install", "uninstall", "serve", "init", "allow", "trust"))
_RUNS_CALLS = frozenset(("run", "mcp", "wrapper"))
_SETS_THE_TERMS = ("--policy", "--mode", "--workspace", "--context")
_OWN_PROGRAM = r"(?:-m|.*/)?gatepost(?:[.@=].*)?"
_OWN_SCRIPTS = ("/gatepost/client.py", "/gatepost/__main__.py")
_LAUNCHERS = r"(?:python|pypy)[\d.]*|uvx?|pipx|poetry|pdm|hatch|pixi|pipenv|conda|mamba|micromamba"


def safety_findings(call: Call, policy: Policy) -> dict[int, Finding]:
    """Path safety's denies and asks, by the position of the action that each is about."""
    findings = {}
    for at, action in enumerate(call.actions):
        if type(action) is Run and (not (action.opaque or action.mentions) or _is_ordinary_run(action, call)):
            continue
        if type(action) is Read and _is_ordinary_read(action, call):
            continue
        if found := ("deny", call.refusals[at]) if at in call.refusals else _objection(action, call, policy.names):
            findings[at] = Finding(action, found[0], found[1], "safety", cause=Cause.SAFETY)  # type: ignore[arg-type]
    return findings


class _SafetyPolicy(Policy):
    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        yield from ()
        found = safety_findings(query.call, self)
        safe = (Finding(a, "allow", "its paths are safe", "safety", cause=Cause.SAFETY) for a in query.call.actions)
        return [found.get(at, finding) for at, finding in enumerate(safe)]


def path_safety_handler() -> Policy:
    """Answer as path safety does, and allow the rest."""
    return _SafetyPolicy()


def _is_ordinary_read(read: Read, call: Call) -> bool:
    """Whether there is certainly no objection to `read`. This and the next function only save time."""
    is_one_file = type(read.path) is str and read.path == read.given and not read.tree
    return is_one_file and not (call.refusals or read.mentions or is_sensitive(read.path))


def _is_ordinary_run(run: Run, call: Call) -> bool:
    for mention in run.mentions:
        if mention.given != mention.path or not _has_ordinary_name(mention.path, call.protected):
            return False
    return "gatepost" not in ("".join(run.argv) + run.stdin).lower()


@lru_cache(maxsize=_REMEMBERED_PATHS)
def _has_ordinary_name(path: str, protected: Protected) -> bool:
    """Whether it is no risk to name `path`, whatever the disk and the environment hold."""
    folded = fold(path)
    if protected.covers(folded) or is_sensitive(path) or _may_be_hook(folded) or path.endswith(_OWN_SCRIPTS):
        return False
    return not (may_be_moved_setting(folded) or runs_later(folded, path))


def _objection(action: Action, call: Call, named: Named) -> tuple[Decision, str] | None:
    found: tuple[Decision, str] | None = None
    if isinstance(action, Run):
        if action.opaque:
            found = _own_use(action, call)
    elif isinstance(action, FileAction):
        if type(action.path) is str:
            found = (type(action) is not Read and _refusal(action, call)) or _ask_about_file(action, call, named)
    elif isinstance(action, Fetch):
        return None
    elif "gatepost" in action.text.lower():
        found = _spelled_own_use(action, call)
    if found is None and action.mentions:
        found = _mentioned(action, call, named)
    return found


@lru_cache(maxsize=_REMEMBERED_PATHS)
def is_sensitive(path: str) -> bool:
    return is_secret(fold(path))


def _git_shows_it(path: str, call: Call) -> bool:
    """Whether this is a project's `.npmrc` just as git tracks it. Anyone who has the repository can read that."""
    folder, name = os.path.split(path)
    if name != ".npmrc" or is_secret(fold(folder)) or not call.workspace.contains(path):
        return False
    from gatepost.paths.git_index import read_index

    checkout = checkout_of(folder)
    if within(call.workspace.home, checkout.top):  # A repository of dot files may be private.
        return False
    index = call.remember(("index", checkout.top), lambda: read_index(checkout.top, checkout.git_folder))
    return index is not None and index.has_content_of(path)


def _refusal(action: FileAction, call: Call) -> tuple[Decision, str] | None:
    """Refuse a change to gatepost's own files, and ask about one that may reach them."""
    protected = call.protected
    for path in {action.path, action.given}:
        if protected.covers(fold(path)):
            return "deny", f"it is {_OWN}, which no agent may change"
    tree = None if sandbox_spares_contents(action, call) else action.tree
    filtered = tree is not None and bool(
        tree.include or tree.exclude or tree.exclude_dirs or tree.partial or tree.max_depth
    )
    if isinstance(action, Delete) and not filtered and (held := protected.beneath(fold(action.path))):
        if all(path.endswith((PROJECT_FOLDER, PROJECT_POLICY)) and _is_a_worktrees_copy(path, action) for path in held):
            return "ask", "it is the worktree that this agent was started in"
        return "deny", f"it holds {_OWN}, which no agent may remove"

    def is_own(path: str) -> bool:
        return protected.covers(fold(path)) and not (not filtered and _is_a_worktrees_copy(path, action))

    if tree and (why := in_reach(action, call, is_own, bound_counts=False)):
        certain = not tree.partial and (isinstance(action, Delete) or action.source is not None)
        return "deny" if certain else "ask", f"{why}, which is {_OWN}"
    if tree and protected.beneath(fold(action.path)) and not reached(action, call)[1]:
        return "ask", f"it may reach {_OWN}, as {PAST_THE_BOUND}"
    return None


def _is_a_worktrees_copy(path: str, action: FileAction) -> bool:
    """Whether this is a project's policy in a worktree that `action` removes whole. The project keeps its own."""
    return f"/{PROJECT_FOLDER}/" in f"{path}/" and _goes_with_its_worktree(path, action)


def _goes_with_its_worktree(path: str, action: FileAction) -> bool:
    if not isinstance(action, Delete) or (action.tree and action.tree.partial):
        return False
    if worktree_command(action.by) == "remove":  # git refuses to remove anything else
        return True
    checkout = checkout_of(os.path.dirname(path))
    return checkout.is_linked and within(checkout.top, action.path)


def _ask_about_file(action: FileAction, call: Call, named: Named) -> tuple[Decision, str] | None:
    changes = type(action) is not Read
    for path in (action.path,) if action.given == action.path else (action.path, action.given):
        if is_sensitive(path) and (changes or not _git_shows_it(action.path, call)):
            risk = _Risk.SECRET
        elif changes and call.runs_later(path):
            risk = _Risk.RUNS_LATER
        else:
            continue
        if not (named(action, path, call) or named(action, action.path, call)):
            return "ask", f"it {risk}"
    is_open = action.tree and not sandbox_spares_contents(action, call)
    return _ask_about_contents(action, call, named) if is_open else None


def _ask_about_contents(action: FileAction, call: Call, named: Named) -> tuple[Decision, str] | None:
    changes = type(action) is not Read

    def guarded(path: str) -> bool:
        folded = fold(path)
        if isinstance(action, Write):
            risky = call.runs_later(path)
        else:
            risky = changes and holds_hooks(folded) and not _goes_with_its_worktree(path, action)
        secret = is_secret(folded) and (changes or not _git_shows_it(path, call))
        return (risky or secret) and not named(action, path, call)

    why = in_reach(action, call, guarded, bound_counts=False)
    if why:
        return "ask", f"{why}, which is sensitive"
    if not (call.sandboxed or reached(action, call)[1]):  # The sandbox covers sensitive files, wherever they are.
        return "ask", f"it may reach a sensitive file, as {PAST_THE_BOUND}"
    return None


def _mentioned(action: Run | Use | Unknown | FileAction, call: Call, named: Named) -> tuple[Decision, str] | None:
    """Object to the files that an action names, when it is not known what it does with them."""
    if isinstance(action, Run):
        risks = _risks(action.mentions, call, True)
    else:  # all the doubtful actions of a line share its mentions
        may_write = not isinstance(action, Read) and not (isinstance(action, Use) and action.kind == "readonly")
        key = "mentions", id(action.mentions), may_write
        risks = call.remember(key, partial(_risks, action.mentions, call, may_write))
    for mention, risk in risks:
        shown = brief(call.workspace.relative(mention.given))
        if risk is _Risk.PROTECTED:
            writes = isinstance(action, Use) and not seems_to_read(action)
            return "deny" if writes else "ask", f"it names `{shown}`, which {risk}"
        if not (named(action, mention.given, call) or named(action, mention.path, call)):
            return "ask", f"it names `{shown}`, which {risk}"
    return None


def _risks(mentions: tuple[Mention, ...], call: Call, may_write: bool) -> list[tuple[Mention, _Risk]]:
    risks = []
    for mention in mentions:
        for path in {mention.path, mention.given}:
            folded = fold(path)
            if may_write and call.protected.covers(folded):
                return [(mention, _Risk.PROTECTED)]
            if is_secret(folded):
                risks.append((mention, _Risk.SECRET))
            elif may_write and _is_rarely_named_but_to_change_it(path, folded, call):
                risks.append((mention, _Risk.RUNS_LATER))
    return risks


def _is_rarely_named_but_to_change_it(path: str, folded: str, call: Call) -> bool:
    """Whether this runs later, and is no script or folder that commands are given in everyday work."""
    if runs_later(folded, path):
        return not (path.endswith(("/HEAD", "/.git")) or is_extensions_script(folded))
    return _may_be_hook(folded) and call.hook_files.covers(path, scripts=False)


def _may_be_hook(folded: str) -> bool:
    """Most commands name some file, so git's settings are read only for one whose name suggests a hook."""
    return "hook" in folded or folded.rpartition("/")[2] in GIT_HOOKS


def _own_use(run: Run, call: Call) -> tuple[Decision, str] | None:
    """An agent's use of gatepost itself."""
    program = run.shape.programs[0]
    if program == "gatepost":
        return _gatepost_command(run.argv[1:], run)
    scripts = [os.path.basename(each.given) for each in run.mentions if each.path.endswith(_OWN_SCRIPTS)]
    if not scripts and "gatepost" not in ("".join(run.argv) + run.stdin).lower():
        return None
    is_own = (os.path.basename(word) in scripts or re.fullmatch(_OWN_PROGRAM, word) for word in run.argv)
    at = next((at for at, found in enumerate(is_own) if found), None)
    if at is not None and re.fullmatch(_LAUNCHERS, program):
        words = run.argv[at + 1 :]
        if found := _gatepost_command(words[1:] if words[:1] == ("gatepost",) else words, run):
            return found
    return _spelled_own_use(run, call)


def _spelled_own_use(action: Run | Unknown | Use, call: Call) -> tuple[Decision, str] | None:
    for words, at in call.spelled_by(action).programs.get("gatepost", ()):
        if _gatepost_command(words[at + 1 : at + 64], action if isinstance(action, Run) else None):
            return "ask", "it spells a gatepost command that changes the gate"
    return None


def _gatepost_command(words: tuple[str, ...], run: Run | None) -> tuple[Decision, str] | None:
    if words[:1] in (("-h",), ("--help",), ("--version",)) or words[1:] in (("-h",), ("--help",)):
        return None
    operands = [word for word in words if not word.startswith("-")]
    command = operands[0] if operands else ""
    doubt = any(isinstance(word, Dynamic) for word in words)
    if command in _CHANGES_THE_GATE and not (len(words) > 1 and words[1] in _LOOKS_ONLY.get(command, ())):
        return "deny", "an agent may not answer approvals, change grants or change how the gate is installed"
    if command == "audit" and any(word.startswith("--before") for word in words):
        return "deny", "an agent may not prune the audit log"
    if command == "import" and any(word.startswith("--i") for word in words):
        return "deny", "an agent may not add rules to a policy"
    if command == "hook":
        return "deny", "an agent may not send gatepost a hook's event, which could pass for the user's words"
    if command == "mcp" and any(word.startswith("--ac") for word in words):
        return "deny", "an agent may not accept a change to an MCP tool"
    if command in _RUNS_CALLS:
        options = [word.partition("=")[0] for word in words if word.startswith("--") and len(word) > 2]
        another = any(name.startswith(option) for option in options for name in _SETS_THE_TERMS)
        moved = run is not None and any(name.startswith(("GATEPOST_", "XDG_", "HOME")) for name, _ in run.env)
        if another or moved:
            return "deny", "an agent may not run gatepost under another policy or context"
    if command == "mcp":
        return "ask", "as the proxy's client, an agent could answer its prompts and accept a change to a tool"
    may_prune = command == "audit" and len(words) > 1 and words[1] not in ("list", "summary", "verify", "report")
    if doubt and (isinstance(command, Dynamic) or command in ("run", "import") or may_prune):
        return "ask", "a word is not known in advance, and could make gatepost change the gate"
    return None
