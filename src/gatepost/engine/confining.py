"""What a policy asks of the sandbox that runs an allowed command."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import PurePath

from gatepost.actions import Action, Delete, Read, Run, Tree, Write, named_paths
from gatepost.confinement import Confinement, FileSearch
from gatepost.engine.crowded_folders import without_crowded_folders
from gatepost.engine.safety import is_sensitive
from gatepost.paths import git_settings, sensitive
from gatepost.paths.places import PROJECT_FOLDER, PROJECT_POLICY, gatepost_home, platform_home
from gatepost.paths.repository import Checkout, checkout_of
from gatepost.paths.small_files import Files
from gatepost.paths.workspace import canonical, fold, within
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule, allowed_and_denied_domains
from gatepost.rules.ruleset import Entry
from gatepost.rules.targets import Paths

_HOME_SECRETS = (*sensitive.SECRET_FOLDERS, *sensitive.SECRET_PATHS, *sensitive.SECRET_NAMES)
_LISTS_FILES = frozenset(("ls", "find", "tree", "du"))
# Other known commands, such as `ruff check`, may keep a cache in the workspace.
_KEEPS_NO_CACHE = _LISTS_FILES | {
    *("cat", "head", "tail", "wc", "sort", "uniq", "cut", "tr", "grep", "rg", "awk", "sed", "jq", "xargs", "stat"),
    *("file", "echo", "printf", "pwd", "basename", "dirname", "diff", "cp", "tar", "zip"),
}
_MAKES_FILES = frozenset(("mkdir", "touch", "cat", "echo", "printf", "ls"))
_GIT_ONLY_READS = frozenset((verb,) for verb in ("status", "diff", "log", "show", "ls-files", "ls-tree", "rev-parse"))


def confinement(
    policy: Policy, call: Call, search: FileSearch, session: str = "", judged_paths: Container[str] | None = None
) -> Confinement:
    """What the sandbox must enforce on `call`, which has been allowed.

    If it has been analysed again since, `judged_paths` are those that it named then. No other is opened to it.
    """

    def named_by(actions: Iterable[Action]) -> list[str]:
        return [path for path in named_paths(actions) if judged_paths is None or path in judged_paths]

    workspace, shared_git = call.workspace, _shared_git_folder(call)
    searched = (*workspace.roots, *workspace.worktrees, *shared_git)
    entered = [call.cwd, *(action.cwd for action in call.actions if isinstance(action, Run) and action.cwd)]
    # A file that only asks is open to a call that named it and was allowed. A denied file is never open.
    named = named_by(call.actions)
    in_use = (*searched, *workspace.enclosing, workspace.home, *entered, *named)
    files, crowded = without_crowded_folders(_notable_files(searched, call, search), in_use)
    projects = [file.removesuffix(f"/{PROJECT_POLICY}") for file in files if file.endswith(f"/{PROJECT_POLICY}")]
    # Others may be at work in the other worktrees, so a command can write only in those that it goes into.
    used = [tree for tree in workspace.worktrees if any(within(path, tree) for path in (*entered, *named))]
    roots = (*workspace.own_roots, *(tree for tree in used if tree in workspace.roots), *shared_git)
    # A rule that lets a secret be written does not let it be read.
    read = named_by(a for a in call.actions if not (isinstance(a, Write | Delete) and policy.names(a, a.path, call)))

    secrets = (*(f"{workspace.home}/{name}" for name in _HOME_SECRETS), *filter(is_sensitive, files))
    closed = [path for path in _real(secrets) if not policy.names(Read(path, path), path, call)]
    sensitive_parts = [part for path in closed for part in _all_but(path, read)]
    # gatepost's own folder holds the inbox, in which waiting calls are not masked.
    homes = _real((gatepost_home(), platform_home()))
    unreadable = [home for home in homes if not any(within(root, home) for root in workspace.roots)]
    unreadable += _real(file for file in files if file.endswith("/"))  # They could not be searched.
    unreadable += crowded
    tops = (workspace.root, *filter(workspace.contains, workspace.enclosing))
    unwritable = [*_own_files(call, files), *(f"{top}/{PROJECT_FOLDER}" for top in tops)]
    unwritable += (f"{top}/.git/{name}" for top in tops for name in sensitive.GIT_SETTINGS)
    unwritable += (f"{folder}/{name}" for folder in shared_git for name in sensitive.GIT_SETTINGS)
    settings = (f"{top}/{name}" for top in (*tops, *used) for name in sensitive.reserved_settings(workspace.home))
    new = _new_paths(call)  # A placeholder would be in the way of `mkdir .github`.
    unwritable += (p for p in settings if not any(within(p, o) for o in new) or any(within(o, p) for o in new))
    unwritable += _existing_that_run_later(files, named, call)
    unwritable += tops if _leaves_alone(tops[-1], call) else ()  # It then needs and sees no placeholders.
    hooks = (path for top in (*tops, *used) for path in _hook_folders(top, call))
    unwritable += (path for path in hooks if not any(within(own, path) for own in named))
    for rule, target in _path_rules((*policy.entries(), *policy.entries_in([*entered, *projects]))):
        if rule.effect == "ask" and Read in target.kinds:
            asked = named_by(a for a in call.actions if rule.where is None and rule.restricts(a, call))
            covered = _real(_denied(rule, target, call, search))
            unreadable += (part for path in covered for part in _all_but(path, asked))
        elif rule.effect == "deny" and Write in target.kinds:
            denied = list(_denied(rule, target, call, search))
            unwritable += denied
            unreadable += _real(denied) if Read in target.kinds else ()
    entries = (*policy.entries(), *policy.entries_in(entered))
    hidden = _outermost((*unreadable, *sensitive_parts))
    return Confinement(
        workspace.root,
        roots,
        hidden,
        _outermost(map(os.path.realpath, unwritable)),
        *allowed_and_denied_domains(entry.rule for entry in entries),
        tuple(sorted(set(hidden).difference(unreadable))),
        session,
        tuple(crowded),
    )


def _shared_git_folder(call: Call) -> tuple[str, ...]:
    """The repository that a linked worktree or a submodule commits to, if that is outside the roots."""
    checkout, workspace = checkout_of(call.workspace.root), call.workspace
    is_needed = workspace.contains(checkout.top) and not workspace.contains(checkout.common)
    return (checkout.common,) if is_needed and (checkout.is_linked or _is_submodule(checkout)) else ()


def _is_submodule(checkout: Checkout) -> bool:
    """Any `.git` file can point into another repository, so the folder there must name the checkout in return."""
    if "/.git/" not in checkout.common:
        return False
    settings = dict(git_settings.settings_of(checkout, {}, Files()))
    return os.path.realpath(os.path.join(checkout.common, settings.get("core.worktree", ""))) == checkout.top


def _notable_files(tops: Iterable[str], call: Call, search: FileSearch) -> list[str]:
    """The files that their path alone marks as secret, as gatepost's own, as running later, or as a repository's."""

    def is_notable(path: str) -> bool:
        folded = fold(path)
        if path.endswith("/HEAD") or sensitive.is_secret(folded) or sensitive.runs_later(folded, path):
            return True
        return call.protected.covers(folded)

    moved = [canonical(os.environ[name]) for _, name in sensitive.MOVED_BY if name in os.environ]
    question = _question(call.protected.folded, call.protected.log_stems, moved)
    return [file for top in _outermost(tops) for file in search(top, question, is_notable)]


def _question(*facts: object) -> str:
    """A name for a search that depends on `facts`. It changes too when gatepost is installed anew."""
    return repr((os.stat(sensitive.__file__).st_mtime_ns, *facts))


def _leaves_alone(root: str, call: Call) -> bool:
    """Whether the line is known to change nothing in `root`."""
    runs = [action for action in call.actions if isinstance(action, Run)]
    # git leaves out the placeholders by itself, and is quicker next time if it can refresh its index.
    lists_files = any(run.shape.programs[0] in _LISTS_FILES for run in runs)

    def leaves_alone(action: Action) -> bool:
        if isinstance(action, Run) and action.shape.programs[0] == "git":
            return lists_files and action.known and action.shape.subcommands[0] in _GIT_ONLY_READS
        if isinstance(action, Run):
            return action.free or (action.known and action.shape.programs[0] in _KEEPS_NO_CACHE)
        if isinstance(action, Write | Delete) and type(action.path) is str:
            return not (within(action.path, root) or within(root, action.path))
        return isinstance(action, Read)

    return bool(runs) and not within("/tmp", root) and all(map(leaves_alone, call.actions))


def _new_paths(call: Call) -> set[str]:
    """The missing paths that a line makes, if each file that it writes is known by name and has been judged."""

    def is_exact(action: Action) -> bool:
        if isinstance(action, Run):
            return action.free or (action.known and action.shape.programs[0] in _MAKES_FILES)
        return isinstance(action, Read) or (isinstance(action, Write) and type(action.path) is str and not action.tree)

    written = (action.path for action in call.actions if isinstance(action, Write))
    return {path for path in written if not os.path.lexists(path)} if all(map(is_exact, call.actions)) else set()


def _real(paths: Iterable[str]) -> Iterator[str]:
    return map(os.path.realpath, filter(os.path.exists, paths))


def _all_but(path: str, named: list[str]) -> Iterator[str]:
    """`path`, less what is named. Naming one file of a folder does not open the others."""
    if path in named:
        return
    if not os.path.isdir(path) or not any(within(own, path) for own in named):
        yield path
        return
    for entry in list(os.scandir(path)):
        if not entry.is_symlink():
            yield from _all_but(entry.path, named)


def _own_files(call: Call, files: list[str]) -> Iterator[str]:
    """Policy, state and logs, with rotated logs and the policies of projects further down."""
    protected = call.protected
    yield from protected.paths
    for file in files:
        project, marker, _ = file.partition(f"/{PROJECT_FOLDER}/")
        if protected.covers(fold(file)):
            yield project + marker.rstrip("/")


def _existing_that_run_later(files: list[str], named: list[str], call: Call) -> Iterator[str]:
    """Files that run later, and the settings of each repository, except in a folder that the call may delete."""
    git_folders = [file.removesuffix("/HEAD") for file in files if file.endswith("/HEAD") and "/.git/" in file]
    tops = {path.removesuffix("/.git") for path in (*files, *git_folders) if path.endswith("/.git")}
    tops |= {call.workspace.root, *call.workspace.enclosing}
    paths = [file for file in files if sensitive.runs_later(fold(file), file)]
    paths += filter(os.path.lexists, (path for top in tops for path in call.hook_files.named_by(top)))
    opened = {up for path in named for up in (path, *map(str, PurePath(path).parents))}
    paths = [path for path in paths if path not in opened]
    for folder in git_folders:
        if os.path.isdir(f"{folder}/objects"):
            paths += (f"{folder}/{name}" for name in sensitive.GIT_SETTINGS)
        elif os.path.isfile(f"{folder}/gitdir"):  # It belongs to a linked worktree.
            paths.append(f"{folder}/config.worktree")
    # To change such a file gains nothing over deleting its folder and making a new one.
    whole = (action for action in call.actions if isinstance(action, Delete) and action.tree == Tree())
    deleted = tuple(f"{action.path}/" for action in whole if type(action.path) is str)
    return (path for path in paths if not path.startswith(deleted))


def _hook_folders(top: str, call: Call) -> Iterator[str]:
    """The places in which a new file would be run later."""
    yield from call.hook_files.git_hooks_of(top)
    yield from _real(f"{top}/{name}" for name in (*sensitive.HOOK_FOLDERS, *sensitive.EXTENSION_FOLDERS))


def _path_rules(entries: Iterable[Entry]) -> Iterator[tuple[Rule, Paths]]:
    for entry in entries:
        yield from ((entry.rule, target) for target in entry.rule.targets if isinstance(target, Paths))


def _denied(rule: Rule, target: Paths, call: Call, search: FileSearch) -> Iterator[str]:
    """The files and folders that a deny or ask rule covers, as the disk is now."""
    views, kind = rule.views_of(call), target.kinds[0]
    tests = [target.test(view) for view in views]

    def fits(path: str) -> bool:
        return any(test(path) for test in tests)

    def covered(path: str) -> bool:
        return fits(path) and rule.restricts(kind(os.path.realpath(path), path), call) is not None

    bases = sorted({root for view in views for root in target.glob.search_roots(view.workspace)})
    places = [(view.workspace.root, view.workspace.roots, view.workspace.checkouts) for view in views]
    question = _question(target.glob.text, bases, call.workspace.home, places)
    for base, picks in bases:
        if not picks and not (rule.has_exceptions and os.path.isdir(base)):
            yield from [os.path.realpath(base)] if covered(base) else []
            continue
        for path in search(base, question, fits):
            if not (path.endswith("/") or covered(path)):
                continue
            # Hiding a whole folder also hides what is put in it later.
            while not rule.has_exceptions and len(folder := os.path.dirname(path)) > len(base) and fits(folder):
                path = folder
            yield os.path.realpath(path)


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (kept and within(path, kept[-1])):
            kept.append(path)
    return tuple(kept)
