"""The gate that a hook or a wrapper judges one call with. The resident keeps its policy from call to call."""

from __future__ import annotations

import os
import warnings
from functools import lru_cache

from gatepost.gate import Gate, QuietGate
from gatepost.hosts.hooks.host import Host
from gatepost.paths import places
from gatepost.paths.repository import checkout_at
from gatepost.paths.small_files import exists
from gatepost.paths.workspace import upward
from gatepost.policies.layers import FilePolicy, permission_file_policy, single_file_policy


def gate_for(host: Host, workspace: str, policy: FilePolicy, mode: str | None = None) -> Gate:
    """A gate is made for each call, since links, the host's settings and so its tools may have changed."""
    return QuietGate(workspace, policy, mode=mode, tools=host.tools_in())


def kept_policy(file: str | None, workspace: str) -> FilePolicy:
    """The policy of `file`, or else the user's and the project's. It reads a file again when that has changed."""
    warnings.simplefilter("ignore")  # `doctor` shows them
    managed = places.managed_policy()
    # A worktree has the policy of its main checkout, and its folder may be given to another repository.
    checkouts = (checkout_at(folder) for folder in upward(workspace) if exists(f"{folder}/.git"))
    repositories = tuple((checkout.top, checkout.common, checkout.is_linked) for checkout in checkouts)
    other_files = places.user_policy(), managed and _absolute(managed), repositories
    return _policy(file and _absolute(file), workspace, other_files)


@lru_cache(maxsize=16)
def _policy(file: str | None, workspace: str, other_files: object) -> FilePolicy:
    return permission_file_policy(workspace) if file is None else single_file_policy(file)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
