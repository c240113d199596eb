"""What a policy asks of a sandbox, and what a sandbox must offer."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from gatepost.errors import GatepostError


class SandboxError(GatepostError):
    """A sandbox was asked for and does not work."""


class Confinement(Struct, frozen=True):
    """What a sandboxed command may touch. All paths are canonical."""

    workspace: str
    roots: tuple[str, ...]
    """The only writable places, the workspace first."""
    unreadable: tuple[str, ...] = ()
    """Existing files and folders."""
    unwritable: tuple[str, ...] = ()
    """Paths, existing or not, that cannot be changed, created, removed or moved."""
    domains: tuple[str, ...] = ()
    """Hosts that the policy allows, such as `example.org`, `*.example.org` or `*`."""
    denied_domains: tuple[str, ...] = ()


class Launch(Struct, frozen=True):
    """How to start a process."""

    argv: tuple[str, ...]
    env: dict[str, str]
    pass_fds: tuple[int, ...] = ()


class Sandbox(Protocol):
    name: str

    def probe(self) -> None:
        """Really start the sandbox, once. Raises `SandboxError`, which says how to fix it."""

    def wrap(self, argv: Sequence[str], cwd: str, confinement: Confinement) -> AbstractContextManager[Launch]:
        """How to start `argv` in the sandbox. The process must end before the context does."""
