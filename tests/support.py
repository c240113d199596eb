"""Helpers that tests in any folder may import."""

import os
import shutil
import subprocess
import sys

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
