"""Root and other users get their namespaces in different ways. So a run as root repeats these tests as `nobody`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import require, rust_toolchain

HERE = Path(__file__).resolve().parent
RUST = rust_toolchain()
FILES = ("caches", "confinement", "failures", "git", "search", "sessions")


def reachable(folders):
    """bubblewrap's options that let any user read `folders`, though they lie in a private one such as /root."""
    covers, mounts = {}, []
    for folder in sorted({Path(folder).resolve() for folder in folders}):
        if private := next((up for up in reversed((folder, *folder.parents)) if not up.stat().st_mode & 1), None):
            covers[private] = ["--tmpfs", private]
            between = [up for up in reversed(folder.parents) if up.is_relative_to(private)]
            mounts += [word for up in between for word in ("--dir", up)]
            for entry in folder.iterdir() if folder == private else [folder]:
                mounts += ["--ro-bind", entry, entry]
    return [*(word for cover in covers.values() for word in cover), *mounts]


@pytest.mark.timeout(900)
def test_all_holds_for_an_ordinary_user():
    if os.geteuid() != 0:
        pytest.skip("this run is an ordinary user's already")
    require(shutil.which("bwrap"), "bubblewrap")
    needed, path = [sys.base_prefix, sys.prefix, HERE.parents[1]], os.environ["PATH"]
    if RUST:
        needed.append(RUST)
        path = f"{RUST}/bin:{path}"
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--"]
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not srt"]
    tests += [HERE / f"test_{name}.py" for name in FILES]
    command = ["bwrap", "--dev-bind", "/", "/", *reachable(needed), "--", *as_nobody, *tests]
    env = {"PATH": path, "USER": "nobody", "CI": os.environ.get("CI", ""), "HYPOTHESIS_STORAGE_DIRECTORY": "/dev/null"}
    ended = subprocess.run(command, env=env, cwd=HERE.parents[1], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
