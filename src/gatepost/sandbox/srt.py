"""Anthropic's sandbox runtime, for macOS and for a network filtered by domain.

On Linux srt filters the network, and our bubblewrap runs inside it to confine files. srt's own file rules for Linux
silently drop a path with a glob character, and put placeholder files in the workspace that break git.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from gatepost.confinement import Confinement, Launch, SandboxError
from gatepost.paths.workspace import within
from gatepost.sandbox.base import BaseSandbox, as_sandbox_errors, find_program, scratch_folder
from gatepost.sandbox.bubblewrap import under_bubblewrap
from gatepost.sandbox.caches import settings_for_new_caches
from gatepost.sandbox.git_wrapper import find_git, write_git_wrapper
from gatepost.sandbox.programs.git import Paths
from gatepost.sandbox.sessions import IDLE_LIMIT, command_folder, session_folder
from gatepost.text import visible

_INSTALL = (
    "install Node 20.11 or later, then `npm install -g @anthropic-ai/sandbox-runtime`; "
    "on Linux also `apt install bubblewrap socat ripgrep`, with user namespaces allowed"
)
_LINUX = sys.platform == "linux"
# These are the domains that srt's schema accepts. Anything else would make it refuse the whole file.
_DOMAIN = re.compile(r"localhost|(?:\*\.)?[\w-]+(?:\.[\w-]+)+|\[[0-9a-f:.]+\]", re.ASCII)
_GLOB_CHARACTER = re.compile(r"[*?\[\]]")
# The inner bubblewrap confines the files. It can mount its own /proc only if srt leaves the outer one uncovered.
_NETWORK_ONLY = {
    "filesystem": {"disabled": True, "denyRead": [], "allowWrite": [], "denyWrite": []},
    "enableWeakerNestedSandbox": True,
}


class Srt(BaseSandbox):
    """Confines with srt, whose proxy lets through the policy's domains. `keep_env` is as for `Bubblewrap`."""

    name = "srt"
    _probe_help = _INSTALL

    @contextmanager
    def wrap(self, argv: Sequence[str], cwd: str, confinement: Confinement) -> Iterator[Launch]:
        env = self._environment()
        srt: tuple[str, ...] = (find_program("srt", _INSTALL),)
        unwritable = (*confinement.unwritable, _installation(srt[0]))
        confinement = msgspec.structs.replace(confinement, unwritable=unwritable)
        path = env.get("PATH", os.defpath)
        with ExitStack() as stack:
            if _LINUX:
                # srt has namespaces of its own for each command, so no process can outlast one that needs its proxy.
                idle_limit = IDLE_LIMIT if confinement.allows_every_host else None
                inner = stack.enter_context(under_bubblewrap(argv, cwd, confinement, env, "shared", idle_limit))
                if confinement.allows_every_host:
                    yield inner
                    return
                argv, env = inner.argv, inner.env
                srt = (find_program("setpriv", "install util-linux"), "--pdeathsig", "TERM", *srt)
            # srt starts node, bash and socat outside the sandbox, so it must not look where the command can write.
            outer = {"PATH": _outside(path, confinement.roots)}
            with as_sandbox_errors():
                folder = outer["TMPDIR"] = stack.enter_context(command_folder())
                tmp = outer["CLAUDE_CODE_TMPDIR"] = _temporary_folder(confinement, folder)
                rules: dict[str, object] = {"network": network_rules(confinement), **_NETWORK_ONLY}
                if not _LINUX:
                    # srt cannot let a command listen on loopback without letting it reach the machine's services too.
                    network = {**network_rules(confinement), "allowLocalBinding": confinement.allows_loopback}
                    rules = {"network": network, "filesystem": file_rules(confinement, tmp)}
                    env |= settings_for_new_caches(f"{tmp}/gatepost-caches-{os.geteuid()}")
                    path = _with_git_wrapper(path, folder, confinement)
                settings, script = Path(folder, "settings.json"), Path(folder, "start.sh")
                settings.write_bytes(msgspec.json.encode(rules))
                # The command goes in a file, because srt would quote it repeatedly into one argument of limited length.
                start = f"cd {shlex.quote(cwd)} && PATH={shlex.quote(path)} exec {shlex.join(argv)}\n"
                script.write_bytes(os.fsencode(start))
            yield Launch((*srt, "--settings", str(settings), "--", "/bin/sh", str(script)), env | outer)


def _temporary_folder(confinement: Confinement, commands_folder: str) -> str:
    """The command's `$TMPDIR` on macOS: `/tmp` if that is in the roots, else the session's own."""
    if _exposes_scratch(confinement):
        return os.path.dirname(scratch_folder())
    folder = f"{session_folder(confinement.session) if confinement.session else commands_folder}/tmp"
    os.makedirs(folder, exist_ok=True)
    return folder


def _exposes_scratch(confinement: Confinement) -> bool:
    return any(within(scratch_folder(), root) for root in confinement.roots)


def _with_git_wrapper(path: str, folder: str, confinement: Confinement) -> str:
    """The search path, led by a folder with git's wrapper."""
    if (git := find_git(path)) is None:
        return path
    paths = Paths(list(confinement.unwritable), list(confinement.unreadable), [])
    write_git_wrapper(f"{folder}/bin", f"{folder}/bin", git, paths)
    return f"{folder}/bin:{path}"


def _installation(program: str) -> str:
    """The folder of srt and its dependencies. They run unconfined, and may be installed in the workspace."""
    before, modules, _ = os.path.realpath(program).partition("/node_modules/")
    return before + modules.rstrip("/")


def _outside(path: str, roots: Sequence[str]) -> str:
    """The search path without its relative folders and those inside `roots`."""
    folders = [folder for folder in path.split(":") if os.path.isabs(folder)]
    return ":".join(f for f in folders if not any(within(os.path.realpath(f), root) for root in roots)) or os.defpath


def network_rules(confinement: Confinement) -> dict[str, list[str]]:
    """srt's lists of domains. An allow is left out if srt cannot express it, or a deny that may overlap it."""
    allowed, denied = (
        [f"[{host}]" if ":" in host and host[0] != "[" else host for host in map(str.lower, hosts)]
        for hosts in (confinement.domains, confinement.denied_domains)
    )
    denied_globs = [glob for glob in denied if not _DOMAIN.fullmatch(glob)]
    safe = [host for host in allowed if not any(_may_overlap(host, glob) for glob in denied_globs)]
    return {
        "allowedDomains": [host for host in safe if _DOMAIN.fullmatch(host)],
        "deniedDomains": [host for host in denied if _DOMAIN.fullmatch(host)],
    }


def _may_overlap(host: str, glob: str) -> bool:
    """Whether some host could match both `glob` and `host`, which is a name or has the form `*.example.org`."""
    if not host.startswith("*"):
        return fnmatchcase(host, glob)
    ending = _GLOB_CHARACTER.split(glob)[-1]
    return ending.endswith(host[1:]) or (ending != glob and host.endswith(ending))


def file_rules(confinement: Confinement, tmp: str) -> dict[str, list[str]]:
    """srt's own rules for files, as used on macOS. It reads each path as a glob, and has no way to escape one."""
    for path in (*confinement.roots, *confinement.unreadable, *confinement.unwritable):
        if _GLOB_CHARACTER.search(path) or path != path.encode(errors="replace").decode():
            raise SandboxError(
                f"srt cannot confine `{visible(path)}`",
                help="rename it without `*`, `?`, `[` and `]`, or deny a folder above it",
            )
    scratch = [scratch_folder()] if _exposes_scratch(confinement) else []
    return {
        "allowWrite": [*confinement.roots, tmp],
        "denyRead": list(confinement.unreadable),
        "denyWrite": [*confinement.unwritable, *confinement.unreadable, *scratch],
    }
