"""The files that run later because a setting names them. `sensitive.py` has those that can be told by name alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from gatepost.paths import git_settings
from gatepost.paths.repository import checkout_at
from gatepost.paths.sensitive import HOOK_SETTINGS, MOVED_BY
from gatepost.paths.small_files import Files, exists, until_files_change
from gatepost.paths.workspace import Workspace, fold, within

_GIT_HOOKS = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change"""
_GIT_COMMANDS = r"core\.(?:fsmonitor|sshcommand|pager)|diff\.(?:external|textconv|command)|merge\.driver|filter\.\w+"
"""Settings whose value is a command that everyday git commands run."""
_SCRIPT = r".*\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|rb|pl|php|lua|ps1)|.*/[^./]+"
"""A word that names a program. A hook that reads the agent's notes does not make those run."""


class HookFiles:
    """Looks up, for one call, what the settings of the repositories around each path name."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._variables = workspace, git_settings.variables()
        self._tops: dict[str, tuple[str, ...]] = {"/": ()}
        self._hooks: dict[str, tuple[str, ...]] = {}
        self._scripts: dict[str, frozenset[str]] = {}

    def is_git_hook(self, path: str) -> bool:
        """Whether git would run `path` as a hook, or read it as configuration."""
        folded = f"{fold(path)}/"
        for top in self._tops_for(path):
            if top not in self._hooks:
                self._hooks[top] = tuple(f"{fold(own)}/" for own in _git_hooks((top, self._variables)))
            if folded.startswith(self._hooks[top]):
                return True
        return False

    def is_script(self, path: str) -> bool:
        """Whether the command of a coding agent's hook, or of a git setting, names `path`."""
        for top in (self._workspace.root, *self._tops_for(path)):
            if top not in self._scripts:
                self._scripts[top] = frozenset(map(fold, _scripts((top, self._variables))))
            if fold(path) in self._scripts[top]:
                return True
        return False

    def git_hooks_of(self, folder: str) -> Iterator[str]:
        """The hooks and configuration of the repositories around `folder`, whether they exist yet or not."""
        return (path for top in self._tops_over(folder) for path in _git_hooks((top, self._variables)))

    def _tops_for(self, path: str) -> tuple[str, ...]:
        """A hook may lie outside its repository, so the workspace's counts for every path."""
        root = self._workspace.root
        return (*self._tops_over(os.path.dirname(path)), *(self._tops_over(root) or (root,)))

    def _tops_over(self, folder: str) -> tuple[str, ...]:
        if folder not in self._tops:
            tops: tuple[str, ...] = ()
            here = ""
            for name in filter(None, folder.split("/")):
                if (here := f"{here}/{name}") not in self._tops:
                    if not exists(here):
                        break
                    self._tops[here] = (*tops, here) if exists(f"{here}/.git") else tops
                tops = self._tops[here]
            self._tops[folder] = tops
        return self._tops[folder]


_Key = tuple[str, tuple[tuple[str, str], ...]]
"""A checkout's top, and git's variables."""


@until_files_change
def _git_hooks(key: _Key, files: Files) -> tuple[str, ...]:
    top, checkout = key[0], checkout_at(key[0])
    files.names(f"{top}/.git")  # the folder may yet become a repository
    folders, found = [f"{checkout.common}/hooks"], []
    for name, value in git_settings.settings_of(checkout, dict(key[1]), files):
        if name == "core.hookspath":
            folders.append(os.path.join(top, os.path.expanduser(value)))
        elif name == "include.path":
            found.append(value)
    for folder in folders:
        # A folder that holds the whole checkout cannot be kept from the agent, but the hooks in it can.
        whole = within(top, os.path.realpath(folder))
        names = _GIT_HOOKS.split() if whole else files.names(folder)
        found += [] if whole else [folder]
        found += (f"{folder}/{name}" for name in names if whole or os.path.islink(f"{folder}/{name}"))
    ways = (way for path in found for way in (os.path.normpath(path), os.path.realpath(path)))
    return tuple(dict.fromkeys(way for way in ways if not within(top, way) and way != os.devnull))


@until_files_change
def _scripts(key: _Key, files: Files) -> tuple[str, ...]:
    top, home = key[0], os.path.expanduser("~")
    settings = git_settings.settings_of(checkout_at(top), dict(key[1]), files)
    commands = [value for name, value in settings if re.fullmatch(_GIT_COMMANDS, name)]
    paths = [f"{folder}/{name}" for folder in (top, home) for name in HOOK_SETTINGS if name != ".mcp.json"]
    paths += (f"{os.environ[variable]}/{name}" for name, variable in MOVED_BY.items() if variable in os.environ)
    for text in map(files.text, paths):  # JSON, with comments or without, or TOML
        commands += re.findall(r"""\bcommand"?\s*[:=]\s*("(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')""", text)
    return tuple(_files_named(commands, top, home))


def _files_named(commands: Iterable[str], top: str, home: str) -> Iterator[str]:
    for command in commands:
        for word in re.split(r"[\s;&|()=]+", re.sub(r"""[\\"']""", "", command).partition(">")[0]):
            start = re.match(r"\$\{?\w+_PROJECT_DIR\}?/|(~|\$\{?HOME\}?)/|", word)
            assert start is not None
            path = os.path.join(home if start[1] else top, word[start.end() :])
            if re.fullmatch(_SCRIPT, word) and not os.path.isdir(path):
                yield from {os.path.normpath(path), os.path.realpath(path)}
