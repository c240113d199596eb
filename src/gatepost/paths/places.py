"""Where gatepost keeps its own files, which no agent may change."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from msgspec import Struct

from gatepost.paths.workspace import canonical, fold, within
from gatepost.scratch import SANDBOX_FOLDER

SYSTEM_POLICY = "/etc/gatepost/policy.toml"
_SANDBOX_STEMS = (f"/tmp/{SANDBOX_FOLDER}", f"/private/tmp/{SANDBOX_FOLDER}")
PROJECT_FOLDER = ".gatepost"
PROJECT_POLICY = f"{PROJECT_FOLDER}/policy.toml"


def platform_home() -> str:
    if sys.platform == "darwin":
        config = "~/Library/Application Support"
    else:
        config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return os.path.abspath(os.path.expanduser(f"{config}/gatepost"))


def gatepost_home() -> str:
    """The folder of the user's policy and of gatepost's state."""
    return os.path.abspath(os.path.expanduser(os.environ.get("GATEPOST_HOME") or platform_home()))


def user_policy() -> str:
    return f"{gatepost_home()}/policy.toml"


def managed_policy() -> str | None:
    return os.environ.get("GATEPOST_MANAGED_POLICY") or None


def default_audit_log() -> str:
    return f"{gatepost_home()}/audit.jsonl"


def trust_file() -> str:
    return f"{gatepost_home()}/trusted.json"


def history_folder() -> str:
    return f"{gatepost_home()}/history"


class Protected(Struct, frozen=True, cache_hash=True):
    """Policy files, state and audit logs, existing yet or not."""

    paths: tuple[str, ...] = ()
    """Each as it was given and as it resolves."""
    folded: tuple[str, ...] = ()
    log_stems: tuple[str, ...] = ()
    """A log's rotated files start with one of these."""

    @classmethod
    def around(cls, workspace: str, files: Iterable[str] = ()) -> Protected:
        """What is protected wherever gatepost runs, with the policy of `workspace` and with `files`."""
        folders = (os.path.dirname(SYSTEM_POLICY), gatepost_home(), platform_home(), f"{workspace}/{PROJECT_FOLDER}")
        policies = (SYSTEM_POLICY, user_policy(), trust_file(), f"{workspace}/{PROJECT_POLICY}", managed_policy())
        return cls().adding((*folders, *filter(None, policies), *files))

    def adding(self, files: Iterable[str] = (), logs: Iterable[str] = ()) -> Protected:
        log_paths = _as_given_and_resolved(logs)
        paths = tuple(dict.fromkeys((*self.paths, *_as_given_and_resolved(files), *log_paths)))
        return Protected(paths, tuple(map(fold, paths)), (*self.log_stems, *(f"{fold(log)}." for log in log_paths)))

    def covers(self, path: str) -> bool:
        """Whether the folded `path` is protected. A `.gatepost` folder is at any depth, as it marks a workspace."""
        if f"/{PROJECT_FOLDER}/" in f"{path}/" or path.startswith((*self.log_stems, *_SANDBOX_STEMS)):
            return True
        return path.startswith(self.folded) and any(within(path, own) for own in self.folded)

    def beneath(self, folder: str) -> list[str]:
        """The protected paths that lie beneath the folded `folder`."""
        return [path for path, own in zip(self.paths, self.folded, strict=True) if within(own, folder)]


def _as_given_and_resolved(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(way for path in paths for way in (os.path.abspath(os.path.expanduser(path)), canonical(path)))
