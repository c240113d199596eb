"""Root and other users get their namespaces in different ways. So a run as root repeats these tests as `nobody`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import as_nobody, require, rust_toolchain

HERE = Path(__file__).resolve().parent
RUST = rust_toolchain()
FILES = ("caches", "confinement", "failures", "git", "search", "sessions")


@pytest.mark.timeout(900)
def test_all_holds_for_an_ordinary_user():
    if os.geteuid() != 0:
        pytest.skip("this run is an ordinary user's already")
    require(shutil.which("bwrap"), "bubblewrap")
    needed, path = [sys.base_prefix, sys.prefix, HERE.parents[1]], os.environ["PATH"]
    if RUST:
        needed.append(RUST)
        path = f"{RUST}/bin:{path}"
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not srt"]
    tests += [HERE / f"test_{name}.py" for name in FILES]
    command = [*as_nobody(needed), *tests]
    env = {"PATH": path, "USER": "nobody", "CI": os.environ.get("CI", ""), "HYPOTHESIS_STORAGE_DIRECTORY": "/dev/null"}
    ended = subprocess.run(command, env=env, cwd=HERE.parents[1], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
