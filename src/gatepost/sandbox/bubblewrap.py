"""The sandbox for Linux, which runs a command under bubblewrap."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from gatepost.confinement import Confinement, Launch
from gatepost.sandbox.base import BaseSandbox, as_sandbox_errors, find_program, scratch_folder
from gatepost.sandbox.caches import WITHOUT_NETWORK, caches_to_copy, settings_for_copies
from gatepost.sandbox.git_wrapper import find_git, write_git_wrapper
from gatepost.sandbox.mounts import OWN_FOLDER, FileSystem
from gatepost.sandbox.programs import OWN_CODE, command_for
from gatepost.sandbox.programs.git import Paths
from gatepost.sandbox.programs.messages import HOLD_FD, encode
from gatepost.sandbox.programs.placeholders import Placeholders
from gatepost.sandbox.programs.plan import Network, Plan
from gatepost.sandbox.sessions import IDLE_LIMIT, command_folder, end_session, session_folder

_INSTALL = 'install bubblewrap 0.8 or later, as with `apt install bubblewrap`; on macOS use the sandbox "srt"'
_ISOLATION = (
    # A user namespace of its own also keeps a command from looking into the processes of the session's other commands.
    *("--unshare-user", "--unshare-uts", "--unshare-cgroup-try"),
    # Without capabilities root cannot unmount, and without new user namespaces nobody can get them back.
    *("--cap-drop", "ALL", "--disable-userns"),
    *("--new-session", "--die-with-parent"),
)
# The command is in a file, so that `pkill -f` finds only what it would outside. The shell itself says nothing.
# It enters its folder only after the mounts are made: a process that is in a folder already stays beneath them.
_START = """
echo >&{hold} && (read _) <&{hold} || exit 126
cd {cwd} && unset OLDPWD || exit 126
exec {hold}>&2 2>/dev/null
(exec {command} 2>&{hold} {hold}>&-)
exit $?
"""
_SYSTEM_GIT = "/usr/bin/git"


class Bubblewrap(BaseSandbox):
    """Confines with bubblewrap. Beyond loopback, the network is all or nothing.

    `keep_env` names variables to pass on, by glob. A session that is not used for `idle_limit` seconds ends.
    """

    name = "bubblewrap"
    _probe_help = (
        "it needs bubblewrap 0.8 or later, and user namespaces: see that `user.max_user_namespaces` is above 0, "
        "and that no AppArmor or container profile forbids them"
    )

    def __init__(self, network: bool = False, keep_env: Iterable[str] = (), *, idle_limit: float = IDLE_LIMIT) -> None:
        super().__init__(keep_env)
        self._network, self._idle_limit = network, idle_limit

    def wrap(self, argv: Sequence[str], cwd: str, confinement: Confinement) -> AbstractContextManager[Launch]:
        network: Network = "session and machine" if confinement.allows_loopback else "session"
        if self._network or confinement.allows_every_host:
            network = "shared"
        return under_bubblewrap(argv, cwd, confinement, self._environment(), network, self._idle_limit)

    def can_copy_caches(self) -> bool:
        """Whether a session gets writable copies of the caches here. That needs overlays in a user namespace."""
        with as_sandbox_errors(), tempfile.TemporaryDirectory(prefix="gatepost-probe-", dir="/tmp") as cache:
            confinement = Confinement("/", (), session=cache)
            argv, env = ("/bin/sh", "-c", ': > "$XDG_CACHE_HOME/proof"'), {"XDG_CACHE_HOME": cache}
            with under_bubblewrap(argv, "/", confinement, env, "session") as launch:
                ended = subprocess.run(launch.argv, env=launch.env, stdin=subprocess.DEVNULL, capture_output=True)
            end_session(confinement.session)
        return ended.returncode == 0


@contextmanager
def under_bubblewrap(
    argv: Sequence[str],
    cwd: str,
    confinement: Confinement,
    env: dict[str, str],
    network: Network,
    idle_limit: float | None = None,
) -> Iterator[Launch]:
    """How to start `argv` under bubblewrap. With no `idle_limit`, its processes and copies of caches end with it."""
    program, idle_limit = find_program("bwrap", _INSTALL), idle_limit if confinement.session else None
    roots = _real(root for root in confinement.roots if os.path.exists(root))
    unwritable = [*_real(confinement.unwritable), *OWN_CODE]
    with ExitStack() as stack:
        with as_sandbox_errors():
            own = stack.enter_context(command_folder())
            session = session_folder(confinement.session) if confinement.session else own
            kept_in = own if idle_limit is None else session
            os.makedirs(f"{session}/tmp", exist_ok=True)
            claims = f"{scratch_folder()}/claims-2"  # The number is the version of the claims' format.
            placeholders = Placeholders(claims, roots)
            stack.callback(placeholders.release)
            locked = placeholders.mount_points(unwritable)

            copied = caches_to_copy(env, roots) if confinement.session else []
            caches = {cache: f"{kept_in}/caches/{_name_for(cache)}" for cache in copied}
            file_system = FileSystem(roots, locked, caches)
            hidden = file_system.to_hide(_real(confinement.unreadable))
            for_git = Paths(locked, hidden, sorted(placeholders.held.intersection(locked)))
            start = _START.format(hold=HOLD_FD, cwd=shlex.quote(cwd), command=shlex.join(argv))
            Path(own, "start").write_bytes(os.fsencode(start))
            options = [
                *_ISOLATION,
                *file_system.options(f"{kept_in}/proc", f"{session}/tmp", network=network == "shared"),
                *_git_options(own, env.get("PATH", os.defpath), for_git),
                *("--ro-bind", f"{own}/start", f"{OWN_FOLDER}/start", "--remount-ro", OWN_FOLDER),
                *("--setenv", "TMPDIR", "/tmp", "--chdir", "/", "--", "/bin/sh", f"{OWN_FOLDER}/start"),
            ]
            plan = Plan(program, options, network, roots, unwritable, hidden, caches, claims, kept_in, idle_limit)
            Path(own, "plan").write_bytes(encode(dict(zip(Plan.__annotations__, plan, strict=True))))
        defaults = dict(settings_for_copies(env, confinement.workspace)) if caches else {}
        env = defaults | (WITHOUT_NETWORK if network == "session" else {}) | env
        if f"{confinement.workspace}/.git" in placeholders.held:  # Go takes the empty folder for a broken repository.
            env["GOFLAGS"] = f"-buildvcs=false {env.get('GOFLAGS', '')}"
        yield Launch((*command_for("launcher"), f"{own}/plan"), env)


def _real(paths: Iterable[str]) -> list[str]:
    return list(map(os.path.realpath, paths))


def _name_for(cache: str) -> str:
    # A cache that has been removed and made anew needs a new copy.
    return hashlib.sha256(os.fsencode(f"{cache} {os.stat(cache).st_ino}")).hexdigest()[:16]


def _git_options(folder: str, search_path: str, paths: Paths) -> list[str]:
    git, seen_at = find_git(search_path), f"{OWN_FOLDER}/bin"
    if git is None:
        return []
    # A mount holds if the command sets its own PATH. But a git from elsewhere may look for its parts beside itself.
    is_movable = git == _SYSTEM_GIT
    real = f"{OWN_FOLDER}/real/git" if is_movable else git
    write_git_wrapper(f"{folder}/bin", seen_at, real, paths)
    # Each file has its own mount, so that a job in the background keeps it when the folder is cleared away.
    options: list[str] = []
    for name in os.listdir(f"{folder}/bin"):
        options += ["--ro-bind", f"{folder}/bin/{name}", f"{seen_at}/{name}"]
    if is_movable:
        return [*options, "--ro-bind", git, real, "--ro-bind", f"{folder}/bin/git", git]
    return [*options, "--setenv", "PATH", f"{seen_at}:{search_path}"]
