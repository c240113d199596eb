"""Puts the wrapper that works around protected paths in front of a command's git."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from gatepost.sandbox.programs import PYTHON, git
from gatepost.sandbox.programs.messages import encode


def find_git(search_path: str) -> str | None:
    found = shutil.which("git", path=search_path)
    return found and os.path.realpath(found)


def write_git_wrapper(folder: str, seen_at: str, real_git: str, paths: git.Paths) -> None:
    """Write `git` and the files that it needs into `folder`, which the command will find at `seen_at`."""
    wrapper = shlex.join((*PYTHON, f"{seen_at}/wrapper.py", real_git, f"{seen_at}/paths"))
    python, plain = shlex.quote(PYTHON[0]), shlex.quote(real_git)
    script = f'#!/bin/sh\ntest -x {python} && exec {wrapper} "$0" "$@"\nexec {plain} "$@"\n'
    os.mkdir(folder)
    shutil.copyfile(git.__file__, f"{folder}/wrapper.py")
    Path(folder, "paths").write_bytes(encode(tuple(paths)))
    Path(folder, "git").write_bytes(os.fsencode(script))
    os.chmod(f"{folder}/git", 0o700)
