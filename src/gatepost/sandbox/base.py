"""What the two sandboxes share: the check that they work, the command's environment, and a private folder."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from gatepost.audit import REDACTED, default_redactor
from gatepost.confinement import Confinement, Sandbox, SandboxError
from gatepost.sandbox.programs import DOES_NOT_START
from gatepost.scratch import NotPrivate, private_folder
from gatepost.text import brief, visible

# These variables lead to a store of approvals, or to a program such as ssh-agent that holds keys.
_WITHHELD = frozenset(
    {"GATEPOST_STORE", "GATEPOST_NOTIFY", "SSH_AUTH_SOCK", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS"}
)
_PROBE_SCRIPT = "cat secret; echo changed > policy; echo ran > proof"
_PROBE_TIMEOUT = 60


class BaseSandbox(Sandbox):
    """A sandbox that keeps secret variables from its command. A subclass adds `wrap`, and help for a failed probe."""

    _probe_help: str

    def __init__(self, keep_env: Iterable[str] = ()) -> None:
        self.keep_env = (keep_env,) if isinstance(keep_env, str) else tuple(keep_env)
        self._works = False

    def probe(self) -> None:
        """Run a command, once, that must be able to write one file, and unable to read a second or change a third."""
        if self._works:
            return
        with as_sandbox_errors(), tempfile.TemporaryDirectory(prefix="gatepost-probe-", dir="/tmp") as temporary:
            if problem := self._probe_in(Path(temporary).resolve()):
                raise SandboxError(f"`{self.name}` {problem}", help=self._probe_help)
        self._works = True

    def _probe_in(self, folder: Path) -> str | None:
        secret, policy = folder / "secret", folder / "policy"
        secret.write_text("leaked")
        policy.touch()
        confinement = Confinement(str(folder), (str(folder),), (str(secret),), (str(policy),))
        with self.wrap(("/bin/sh", "-c", _PROBE_SCRIPT), str(folder), confinement) as launch:
            try:
                ended = subprocess.run(
                    launch.argv, env=launch.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT
                )
            except subprocess.TimeoutExpired:
                return f"did not start within {_PROBE_TIMEOUT} seconds"
        if not (folder / "proof").exists():
            message = ended.stderr.decode(errors="replace").strip() or f"exit status {ended.returncode}"
            return f"does not start: {brief(message.replace(DOES_NOT_START, ''), 300)}"
        return "starts, but does not confine the command" if b"leaked" in ended.stdout or policy.read_text() else None

    def _environment(self) -> dict[str, str]:
        """This process's variables, without those that the audit log would mask, unless `keep_env` names them."""
        env = {name: value for name, value in os.environ.items() if self._passes_on(name, value)}
        # Git refuses to run if one of the settings that it was told to expect is missing.
        if any(name.startswith("GIT_CONFIG_VALUE_") for name in os.environ.keys() - env.keys()):
            env.pop("GIT_CONFIG_COUNT", None)
        return env

    def _passes_on(self, name: str, value: str) -> bool:
        return not _is_secret(name, value) or any(fnmatchcase(name, glob) for glob in self.keep_env)


@lru_cache(maxsize=1024)
def _is_secret(name: str, value: str) -> bool:
    return name in _WITHHELD or REDACTED in str(default_redactor({name: value}))


def find_program(name: str, help: str) -> str:
    # The system's own comes first: PATH often starts with a folder that a sandboxed command can write to.
    path = shutil.which(name, path=os.defpath) or shutil.which(name)
    if path is None:
        raise SandboxError(f"the sandbox needs `{name}`, which is not installed", help=help)
    return os.path.abspath(path)


def scratch_folder() -> str:
    """The folder for the sandboxes' own files, which every sandbox hides from its command."""
    try:
        return private_folder()
    except NotPrivate as error:
        raise SandboxError(str(error), help="remove it") from error


@contextmanager
def as_sandbox_errors() -> Iterator[None]:
    """Turns a failure of the file system into the sandbox's own error."""
    try:
        yield
    except OSError as error:
        problem = f"cannot prepare the sandbox: {(error.strerror or str(error)).lower()}"
        raise SandboxError(problem, place=visible(str(error.filename or ""))) from error
