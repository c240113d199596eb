"""What a policy asks of a sandbox, and what a sandbox must offer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import Protocol

from msgspec import Struct

from gatepost.errors import GatepostError

_LOOPBACK = frozenset(("localhost", "127.0.0.1", "::1"))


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
    sensitive: tuple[str, ...] = ()
    """Those of `unreadable` that an allow rule would open, if it named the file."""
    session: str = ""
    """Commands with the same session share their processes, loopback, `/tmp` and copies of caches.

    A command with none leaves nothing running, and finds the caches read-only.
    """
    crowded: tuple[str, ...] = ()
    """Those of `unreadable` that are hidden whole only because they lie among very many protected files."""

    @property
    def allows_every_host(self) -> bool:
        return "*" in self.domains and not self.denied_domains

    @property
    def allows_loopback(self) -> bool:
        """Whether the machine's own services are allowed. They answer to each of these names, so none may be denied."""
        is_denied = any(fnmatchcase(name, glob) for name in _LOOPBACK for glob in self.denied_domains)
        return not is_denied and not _LOOPBACK.isdisjoint(self.domains)


class Launch(Struct, frozen=True):
    """How to start a process."""

    argv: tuple[str, ...]
    env: dict[str, str]
    pass_fds: tuple[int, ...] = ()


class FileSearch(Protocol):
    def __call__(self, top: str, question: str, wanted: Callable[[str], bool]) -> Sequence[str]:
        """The files and links beneath `top` whose paths are `wanted`, as the disk is now. Raises `SandboxError`.

        Answers may be remembered, so `question` must differ whenever `wanted` may. A folder that cannot be searched,
        but that a command could open, is among the paths with a final slash.
        """


class Sandbox(Protocol):
    name: str

    def probe(self) -> None:
        """Really start the sandbox, once. Raises `SandboxError`, which says how to fix it."""

    def wrap(self, argv: Sequence[str], cwd: str, confinement: Confinement) -> AbstractContextManager[Launch]:
        """How to start `argv` in the sandbox. The process must end before the context does."""
