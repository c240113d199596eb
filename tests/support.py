"""Helpers that tests in any folder may import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# The interpreter behind the virtual environment. A sandbox has a private /tmp, and a clone may lie there.
BASE_PYTHON = os.path.realpath(sys.executable)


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


def claude_code():
    """Claude Code's own program, or None. Installed without its scripts, the command is only a placeholder."""
    if not (command := shutil.which("claude")):
        return None
    program = Path(command).resolve()
    packages = next((folder for folder in program.parents if folder.name == "node_modules"), program.parent)
    return next(packages.glob("@anthropic-ai/claude-code-linux-*/claude"), program)
