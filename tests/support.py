"""Helpers that tests in any folder may import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# The interpreter behind the virtual environment. A sandbox has a private /tmp, and a clone may lie there.
BASE_PYTHON = os.path.realpath(sys.executable)
NOBODY = 65534


def require(available, what):
    """Skip a test whose outside part is missing; in CI, where it must be there, fail."""
    if available:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True).stdout


def rust_toolchain():
    """The folder of Rust's own programs, or "". rustup finds it through the home folder, so ask before a test runs."""
    found = shutil.which("rustc") and subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True)
    return found.stdout.strip() if found else ""


def as_nobody(folders):
    """The words with which root runs a command as `nobody`, who can read `folders` though they lie in /root."""
    covers, mounts = {}, []
    for folder in sorted({Path(folder).resolve() for folder in folders}):
        if private := next((up for up in reversed((folder, *folder.parents)) if not up.stat().st_mode & 1), None):
            covers[private] = ["--tmpfs", private]
            between = [up for up in reversed(folder.parents) if up.is_relative_to(private)]
            mounts += [word for up in between for word in ("--dir", up)]
            for entry in folder.iterdir() if folder == private else [folder]:
                mounts += ["--ro-bind", entry, entry]
    options = ["--dev-bind", "/", "/", "--die-with-parent", *(word for cover in covers.values() for word in cover)]
    return [
        "bwrap",
        *options,
        *mounts,
        "--",
        "setpriv",
        f"--reuid={NOBODY}",
        f"--regid={NOBODY}",
        "--clear-groups",
        "--",
    ]


def with_own_tmp(function, *arguments):
    """Call a test module's function in a process with an empty /tmp.

    Where /tmp is a root, the sandbox would otherwise search out, and put placeholders in, other tests' folders.
    """
    require(shutil.which("bwrap"), "bubblewrap")
    tests = Path(__file__).resolve().parent
    needed = {str(tests.parent), sys.prefix, os.environ["HOME"]}
    keep = [word for path in needed if path.startswith("/tmp/") for word in ("--bind", path, path)]
    box = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", *keep, "--chdir", "/", "--"]
    file = function.__code__.co_filename
    call = f"import runpy, sys; sys.path.append({str(tests)!r}); runpy.run_path({file!r})[{function.__name__!r}]"
    command = [*box, sys.executable, "-c", f"{call}(*sys.argv[1:])"]
    ended = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, ""), ended.stderr


def claude_code():
    """Claude Code's own program, or None. Installed without its scripts, the command is only a placeholder."""
    if not (command := shutil.which("claude")):
        return None
    program = Path(command).resolve()
    packages = next((folder for folder in program.parents if folder.name == "node_modules"), program.parent)
    return next(packages.glob("@anthropic-ai/claude-code-linux-*/claude"), program)
