"""The sandbox for Linux, which runs a command under bubblewrap."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from gatepost.confinement import Confinement, Launch, SandboxError
from gatepost.sandbox.base import BaseSandbox, as_sandbox_errors, find_program
from gatepost.sandbox.mounts import mount_options
from gatepost.sandbox.placeholders import mount_points

_INSTALL = 'install bubblewrap 0.8 or later, as with `apt install bubblewrap`; on macOS use the sandbox "srt"'
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    # Without capabilities root cannot unmount, and without new user namespaces nobody can get them back.
    *("--cap-drop", "ALL", "--disable-userns"),
    *("--new-session", "--die-with-parent"),
)
_MAX_ARGUMENTS = 9000  # This is bubblewrap's own limit.


class Bubblewrap(BaseSandbox):
    """Confines with bubblewrap. The network is all or nothing. `keep_env` names variables to pass on, by glob."""

    name = "bubblewrap"
    _probe_help = (
        "it needs bubblewrap 0.8 or later, and user namespaces: see that `user.max_user_namespaces` is above 0, "
        "and that no AppArmor or container profile forbids them"
    )

    def __init__(self, network: bool = False, keep_env: Iterable[str] = ()) -> None:
        super().__init__(keep_env)
        self._network = network

    def wrap(self, argv: Sequence[str], cwd: str, confinement: Confinement) -> AbstractContextManager[Launch]:
        network = self._network or allows_every_host(confinement)
        return under_bubblewrap(argv, cwd, confinement, self._environment(), network=network)


def allows_every_host(confinement: Confinement) -> bool:
    return "*" in confinement.domains and not confinement.denied_domains


@contextmanager
def under_bubblewrap(
    argv: Sequence[str], cwd: str, confinement: Confinement, env: dict[str, str], *, network: bool
) -> Iterator[Launch]:
    """How to start `argv` under bubblewrap. With `network` it shares the network of the process that starts it."""
    program = find_program("bwrap", _INSTALL)
    roots = [root for root in confinement.roots if os.path.exists(root)]
    with mount_points(confinement.unwritable, roots) as read_only:
        with as_sandbox_errors():
            file_system = mount_options(roots, read_only, confinement.unreadable, network=network)
        command = (
            program,
            *_ISOLATION,
            *(() if network else ("--unshare-net",)),
            *file_system,
            *("--setenv", "TMPDIR", "/tmp", "--chdir", cwd, "--"),
            *argv,
        )
        if len(command) > _MAX_ARGUMENTS:
            raise SandboxError(
                f"too many paths to protect: bubblewrap takes at most {_MAX_ARGUMENTS} arguments",
                help="deny whole folders rather than the files in them",
            )
        yield Launch(command, env)
