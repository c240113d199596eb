"""Whether a project makes a command do more than its words say: a git hook, a plugin, or a toolchain of its own.

Such a command is known only in a project that does not. In doubt, the project is taken to.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from glob import escape, iglob

from msgspec.structs import replace

from gatepost.actions import Run, Tree, Write
from gatepost.paths import git_settings
from gatepost.paths.disk import Change
from gatepost.paths.git_index import read_index
from gatepost.paths.ignore_files import is_ignored
from gatepost.paths.places import PROJECT_POLICY
from gatepost.paths.repository import Checkout, checkout_of, is_intact
from gatepost.paths.sensitive import HOOK_SETTINGS
from gatepost.paths.small_files import MAX_BYTES, Files, exists
from gatepost.paths.workspace import fold, upward, within
from gatepost.shell.analysis.line import Line
from gatepost.shell.catalogue.invocation import Invocation

_STASH = ".git/refs/stash"
"""A change to this file stands for all that `git stash` puts back as it was."""
_PYTHON_MODULES = "Python's modules"
_INSTALLED = ("node_modules", "site-packages", ".git")
_OFF = r"(?i)false|no|off|0"
_SIGNING = {"commit": ("commit.gpgsign",), "tag": ("tag.gpgsign", "tag.forcesignannotated")}
_GIT_PROGRAMS = {
    r"filter\.(?:clean|smudge|process)": r"git-lfs (?:clean|smudge|filter-process)(?: --skip)?(?: -- %f)?",
    r"core\.fsmonitor": rf"{_OFF}|true",
    r"hook\.command|trailer\.(?:cmd|command)|gc\.recentobjectshook|core\.worktree": "",
}
"""Settings that make git run a program or work elsewhere, and the values with which they do not."""


def in_project(line: Line, cwd: str | None, invocation: Invocation) -> Invocation:
    """`invocation`, which is known if nothing in the project around `cwd` adds to what the catalogue says of it."""
    line.spend(20_000)
    if cwd is not None and _is_plain(line, cwd, invocation):
        return replace(invocation, known=True, wrapper=bool(invocation.commands))
    return replace(invocation, understood=bool(invocation.hooks))


def record_edit(line: Line, cwd: str, run: Run, hooks: tuple[str, ...]) -> None:
    """Add the write to the repository that makes a known git command an edit."""
    top = checkout_of(cwd).top
    path = f"{top}/.git/index" if "post-index-change" in hooks else f"{top}/.git/refs"
    if not any(type(action) is Write and action.by is run and action.given == path for action in line.actions):
        line.actions.append(Write(path, path, run.span, run))
    if run.shape.subcommands[0][0] == "stash":
        line.record_change(Change("create", f"{top}/{_STASH}"))


def _is_plain(line: Line, cwd: str, invocation: Invocation) -> bool:
    if invocation.hooks:
        return _git_only_edits(line, cwd, invocation)
    if any(change.path.endswith(_STASH) for change in line.earlier_changes()):
        return False
    return not any(_settings_in_the_way(line, cwd, invocation))


def _may_change(line: Line, path: str) -> bool:
    """Whether an earlier command may have put something at `path`."""
    changes = (change for change in line.earlier_changes() if change.kind != "remove")
    ways = {fold(path), fold(os.path.realpath(path))} if line.earlier_changes() else ()
    return any(
        within(fold(change.path), way) or (change.kind != "create" and within(way, fold(change.path)))
        for change in changes
        for way in ways
    )


def _in_any_case(name: str) -> str:
    """A pattern for `name` on a file system that ignores letter case."""
    return "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in name)


def _git_only_edits(line: Line, cwd: str, invocation: Invocation) -> bool:
    checkout, verb = checkout_of(cwd), invocation.shape.subcommands[0][0]
    # Beneath the checkout's top, a folder with a `HEAD` is a bare repository with hooks of its own.
    inner = (folder for folder in upward(cwd) if within(folder, checkout.top) or not exists(f"{checkout.top}/.git"))
    if not line.workspace.contains(checkout.top) or any(exists(f"{folder}/HEAD") for folder in inner):
        return False
    if "GIT_DIR" in os.environ or "GIT_WORK_TREE" in os.environ:
        return False
    # If the nearest repository is damaged, git uses the next one up.
    outer = (checkout_of(folder) for folder in upward(os.path.dirname(checkout.top)) if exists(f"{folder}/.git"))
    if any(_git_runs_something(line, each, verb, invocation.hooks) for each in (checkout, *outer)):
        return False
    return verb != "stash" or _stash_spares_the_gate(line, checkout, invocation)


def _git_runs_something(line: Line, checkout: Checkout, verb: str, names: tuple[str, ...]) -> bool:
    folders = [f"{checkout.common}/hooks"]
    for key, value in git_settings.settings_of(checkout, dict(git_settings.variables()), Files()):
        if key == "core.hookspath":
            folders.append(os.path.join(checkout.top, os.path.expanduser(value)))
        elif _names_a_program(key, value, verb) or (key == "include.path" and _may_change(line, value)):
            return True
    hooks = (os.path.normpath(f"{folder}/{name}") for folder in folders for name in names)
    return any(os.access(hook, os.X_OK) or _may_change(line, hook) for hook in hooks)


def top_of_checkout(line: Line, cwd: str) -> str | None:
    """What `git rev-parse --show-toplevel` prints in `cwd`, if that is certain."""
    checkout = checkout_of(cwd)
    between = (folder for folder in upward(cwd) if within(folder, checkout.top))
    if line.earlier_changes() or not is_intact(checkout) or any(exists(f"{folder}/HEAD") for folder in between):
        return None
    line.spend(20_000)
    settings = git_settings.settings_of(checkout, dict(git_settings.variables()), Files())
    moved = any(key == "core.worktree" or (key == "core.bare" and not re.fullmatch(_OFF, v)) for key, v in settings)
    return None if moved or "GIT_WORK_TREE" in os.environ else checkout.top


def _names_a_program(key: str, value: str, verb: str) -> bool:
    if key in _SIGNING.get(verb, ()):
        return not re.fullmatch(_OFF, value)
    return any(re.fullmatch(name, key) and not re.fullmatch(plain, value) for name, plain in _GIT_PROGRAMS.items())


def _stash_spares_the_gate(line: Line, checkout: Checkout, invocation: Invocation) -> bool:
    """Whether the project's policy and the hosts' hook settings would stay as they are."""
    top = checkout.top
    folders = {top, line.workspace.root} if within(line.workspace.root, top) else {top}
    paths = [
        path for folder in folders for name in (PROJECT_POLICY, *HOOK_SETTINGS) if exists(path := f"{folder}/{name}")
    ]
    index = read_index(top, checkout.git_folder) if paths else None
    line.spend(16 * len(index.blobs) if index else 0)
    takes_new_files = _may_change(line, f"{top}/.git/index") or any("-u" in o.names for o in invocation.shape.options)

    def stays(path: str) -> bool:
        if index is None:
            return False
        if tracked := [path] if index.tracks(path) else index.tracked_beneath(path):
            return all(index.has_content_of(file) and index.has_nothing_staged_beside(file) for file in tracked)
        return not takes_new_files or is_ignored(path, top)

    return all(map(stays, paths))


def _settings_in_the_way(line: Line, cwd: str, invocation: Invocation) -> Iterator[bool]:
    """For each file that the program may take settings from, whether they fit a pattern of its entry's `unless`."""
    starts, trees = [cwd], []
    for use in invocation.files:
        word = checkout_of(cwd).top if use.from_repository_root else use.word
        places = line.places(word, cwd)
        yield places is None
        for place in places or ():
            starts.append(place.path)
            trees += [place.path] if use.tree and place.kind != "file" else []
    workspace, changes = line.workspace, line.earlier_changes()
    # The user's own settings are trusted, as long as the agent cannot write them unasked.
    folders = {f for start in starts for f in upward(start) if f != workspace.home or workspace.contains(f)}
    line.spend((200 + 32 * len(changes)) * len(folders) * len(invocation.unless))
    for key, pattern in invocation.unless.items():
        if key == _PYTHON_MODULES:
            yield _hides_python_modules(line, cwd)
            continue
        name, _, table = key.partition(" ")
        for folder in folders:
            wanted = f"{escape(folder)}/{_in_any_case(name) if '*' in name else name}"
            yield _may_change(line, f"{folder}/{name}") or any(fnmatchcase(c.path, wanted) for c in changes)
            yield from (_fits(path, table, pattern) for path in iglob(wanted, include_hidden=True))
    yield from (_settings_beneath(line, top, invocation.unless) for top in trees)


def _settings_beneath(line: Line, top: str, unless: Mapping[str, str]) -> bool:
    names = {key: _in_any_case(key.partition(" ")[0]) for key in unless}
    tree = Tree(include=tuple(dict.fromkeys(map(os.path.basename, names.values()))), exclude_dirs=_INSTALLED)
    reach = line.walker.reach(top, tree)
    line.spend(256 * len(reach.files))
    changes = [change for change in line.earlier_changes() if within(change.path, top) and change.kind != "remove"]
    if not reach.complete or any(change.kind != "create" for change in changes):
        return True

    def named(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        return ((path, key) for path in paths for key, name in names.items() if fnmatchcase(path, f"*/{name}"))

    return any(named(change.path for change in changes)) or any(
        _fits(path, key.partition(" ")[2], unless[key]) for path, key in named((*reach.files, *reach.links))
    )


def _fits(path: str, table: str, pattern: str) -> bool:
    """Whether the file has a match. TOML and JSON are rewritten as indented JSON, so no spelling hides a key."""
    if not pattern or not os.path.isfile(path) or os.path.getsize(path) >= MAX_BYTES:
        return True
    text = "\n".join(Files().text(path).removeprefix("\ufeff").splitlines())
    if path.lower().endswith((".toml", ".json")):
        import json
        import tomllib

        try:
            value = tomllib.loads(text) if path.lower().endswith(".toml") else json.loads(text)
            for name in filter(None, table.split(".")):
                value = value.get(name, {})
        except (ValueError, AttributeError, RecursionError):
            return True
        text = json.dumps(value, indent=1, default=str)
    return re.search(pattern, text, re.MULTILINE) is not None


def _hides_python_modules(line: Line, cwd: str) -> bool:
    """Whether a file in `cwd` would be imported in place of one of Python's own, as a worker process does."""
    entries = line.walker.entries(cwd)
    paths = [entry.path for entry in entries or () if entry.is_file() or exists(f"{entry.path}/__init__.py")]
    paths += (change.path for change in line.earlier_changes() if within(change.path, cwd))
    names = (
        re.split("[./]", fold(path[len(cwd) + 1 :]))[0] for path in paths if not path.endswith((".md", ".txt", ".json"))
    )
    return entries is None or not sys.stdlib_module_names.isdisjoint(names)
