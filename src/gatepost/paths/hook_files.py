"""The files that run later because a setting names them. `sensitive.py` has those that can be told by name alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from gatepost.paths import git_settings
from gatepost.paths.repository import Checkout, checkout_at
from gatepost.paths.sensitive import GIT_HOOKS, HOOK_SETTINGS, MOVED_BY
from gatepost.paths.small_files import Files, exists, until_files_change
from gatepost.paths.workspace import Workspace, fold, within

_GIT_COMMANDS = r"core\.(?:fsmonitor|sshcommand|pager)|diff\.(?:external|textconv|command)|merge\.driver|filter\.\w+"
"""Settings whose value is a command that everyday git commands run."""
_SCRIPT = r".*\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|rb|pl|php|lua|ps1)|.*/[^./]+"
"""A word that names a program. A hook that reads the agent's notes does not make those run."""


class _Named(Struct, frozen=True):
    """What the settings that hold in one checkout name."""

    git_hooks: tuple[str, ...]
    """The files and folders that git runs as hooks or reads as configuration."""
    folded_hooks: tuple[str, ...]
    """The same, each with a final slash."""
    scripts: frozenset[str]
    """The programs in the commands of a coding agent's hooks and of git's settings, folded."""
    spelled_scripts: tuple[str, ...]


class HookFiles:
    """Looks up, for one call, what the settings of the repositories around each path name."""

    def __init__(self, workspace: Workspace) -> None:
        self._root, self._variables = workspace.root, git_settings.variables()
        self._tops: dict[str, tuple[str, ...]] = {"/": ()}
        self._named: dict[str, _Named] = {}

    def covers(self, path: str, *, scripts: bool = True) -> bool:
        """Whether `path` is a git hook, git's configuration or, with `scripts`, a program that a setting names."""
        folded = fold(path)
        # A hook may lie outside its project, so the workspace's settings count for every path.
        for top in {self._root, *self._tops_over(self._root), *self._tops_over(os.path.dirname(path))}:
            named = self._named.get(top) or self._named.setdefault(top, _named_in((top, self._variables)))
            if f"{folded}/".startswith(named.folded_hooks) or (scripts and folded in named.scripts):
                return True
        return False

    def git_hooks_of(self, folder: str) -> Iterator[str]:
        """The hooks and configuration of the repositories around `folder`, whether they exist yet or not."""
        return (path for top in self._tops_over(folder) for path in _named_in((top, self._variables)).git_hooks)

    def named_by(self, top: str) -> tuple[str, ...]:
        """All that the settings of the checkout at `top` name, whether it exists or not."""
        named = _named_in((top, self._variables))
        return (*named.git_hooks, *named.spelled_scripts)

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


@until_files_change
def _named_in(key: tuple[str, tuple[tuple[str, str], ...]], files: Files) -> _Named:
    """`key` is a checkout's top, or a workspace that is none, and git's variables."""
    top, checkout = key[0], files.fact(checkout_at, key[0])
    settings = list(git_settings.settings_of(checkout, dict(key[1]), files))
    is_checkout = files.fact(exists, f"{top}/.git")
    hooks = _git_hooks(checkout, [each for each in settings if is_checkout or each[1].startswith(("/", "~"))], files)
    scripts = tuple(_scripts(top, [value for name, value in settings if re.fullmatch(_GIT_COMMANDS, name)], files))
    return _Named(hooks, tuple(f"{fold(path)}/" for path in hooks), frozenset(map(fold, scripts)), scripts)


def _git_hooks(checkout: Checkout, settings: Iterable[tuple[str, str]], files: Files) -> tuple[str, ...]:
    top, folders, found = checkout.top, [f"{checkout.common}/hooks"], []
    for name, value in settings:
        if name == "core.hookspath":
            folders.append(os.path.join(top, os.path.expanduser(value)))
        elif name == "include.path":
            found.append(value)
    for folder in folders:
        # A folder that holds the whole checkout cannot be kept from the agent, but the hooks in it can.
        whole = within(top, files.fact(os.path.realpath, folder))
        names = GIT_HOOKS if whole else files.names(folder)
        found += [] if whole else [folder]
        found += (f"{folder}/{name}" for name in names if whole or os.path.islink(f"{folder}/{name}"))
    ways = (way for path in found for way in (os.path.normpath(path), files.fact(os.path.realpath, path)))
    return tuple(dict.fromkeys(way for way in ways if not within(top, way) and way != os.devnull))


def _scripts(top: str, commands: list[str], files: Files) -> Iterator[str]:
    home = os.path.expanduser("~")
    paths = [f"{folder}/{name}" for folder in (top, home) for name in HOOK_SETTINGS if name != ".mcp.json"]
    paths += (f"{os.environ[variable]}/{name}" for name, variable in MOVED_BY if variable in os.environ)
    paths += [f"{path}/{name}" for path in paths if path.endswith("/hooks") for name in files.names(path)]
    for text in map(files.text, paths):  # JSON, with comments or without, or TOML
        commands += re.findall(r"""\b(?:command|bash)"?\s*[:=]\s*("(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')""", text)
    for command in commands:
        for word in re.split(r"[\s;&|()=]+", re.sub(r"""[\\"']""", "", command).partition(">")[0]):
            start = re.match(r"\$\{?\w+_PROJECT_DIR\}?/|(~|\$\{?HOME\}?)/|", word)
            assert start is not None
            path = os.path.join(home if start[1] else top, word[start.end() :])
            if re.fullmatch(_SCRIPT, word) and not files.fact(os.path.isdir, path):
                yield from {os.path.normpath(path), files.fact(os.path.realpath, path)}
