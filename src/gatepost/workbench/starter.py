"""The first policies that `gatepost install` and `gatepost init` write. Only the user's can hold grants."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from gatepost.workbench.toml_text import rule_list, string

INSTALL_POLICY = """\
# gatepost's policy. A change takes effect on the next call; try one with `gatepost check 'COMMAND'`.
# It names no `mode` or `default`, so a coding agent's own settings decide whatever these rules do not.
version = 1

allow = [
  "Bash(@known)",  # commands whose whole effect is understood, such as `git status` and `grep`
  # "Bash(pytest *)",
]
ask = [
  # "Bash(git push *)",
]
deny = [
  "Bash(git push --force *)",
  # "Read(**/.env*)",
]
"""


class Stack(Struct, frozen=True):
    """A language or build tool that a project uses, with its usual commands."""

    name: str
    checks: tuple[str, ...]
    """Command patterns that test, lint or build it."""
    publish: str = ""
    """The command that releases it, which cannot be undone."""


_BY_FILE = {
    "Cargo.toml": Stack("Rust", ("cargo test *", "cargo check *", "cargo build *", "cargo clippy"), "cargo publish"),
    "go.mod": Stack("Go", ("go test *", "go build *", "go vet *")),
    "pom.xml": Stack("Maven", ("mvn test", "mvn compile"), "mvn deploy"),
    "gradlew": Stack("Gradle", ("./gradlew test", "./gradlew check"), "./gradlew publish"),
    "Gemfile": Stack("Ruby", ("bundle exec rspec *", "bundle exec rake test"), "gem push"),
}
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini")
_PYTHON_RUNNERS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}
_NODE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_CHECKING_TASKS = ("test", "lint", "check", "typecheck", "build")


def create(path: str, text: str, *, folder_mode: int = 0o777, file_mode: int = 0o666) -> bool:
    """Write a policy file. Returns False if something, even a dangling link, already has its name."""
    os.makedirs(os.path.dirname(path), folder_mode, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, file_mode)
    except FileExistsError:
        return False
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        os.unlink(path)  # Half a policy may be valid and lack its denies, and the next attempt would keep it.
        raise OSError(error.errno, error.strerror, path) from error
    return True


def stacks_in(folder: Path) -> list[Stack]:
    found = [stack for name, stack in _BY_FILE.items() if (folder / name).is_file()]
    return [*_python(folder), *_node(folder), *found, *_make(folder)]


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""


def _python(folder: Path) -> Iterator[Stack]:
    if not any((folder / name).is_file() for name in _PYTHON_FILES):
        return
    settings = "\n".join(_read(folder / name) for name in _PYTHON_FILES)
    checks = ["pytest *", *(check for check in ("ruff check *", "mypy *") if check.split()[0] in settings)]
    runner = next((runner for lock, runner in _PYTHON_RUNNERS.items() if (folder / lock).is_file()), None)
    launched = [f"{runner} run {check}" for check in checks if runner]
    yield Stack("Python", (*checks, "python -m pytest *", *launched), f"{runner} publish" if runner else "twine upload")


def _node(folder: Path) -> Iterator[Stack]:
    if not (folder / "package.json").is_file():
        return
    try:
        tasks = [task for task in _CHECKING_TASKS if task in json.loads(_read(folder / "package.json"))["scripts"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        tasks = []
    manager = next((manager for lock, manager in _NODE_MANAGERS.items() if (folder / lock).is_file()), "npm")
    checks = [*([f"{manager} test *"] if "test" in tasks else []), *(f"{manager} run {task} *" for task in tasks)]
    yield Stack("Node", tuple(checks), f"{manager} publish")


def _make(folder: Path) -> Iterator[Stack]:
    targets = re.findall(r"(?m)^([\w-]+) *:(?!=)", _read(folder / "Makefile"))
    if checks := tuple(f"make {task}" for task in _CHECKING_TASKS if task in targets):
        yield Stack("Make", checks)


def grants(stacks: list[Stack]) -> list[str]:
    return ["Bash(@known)", *(f"Bash({check})" for stack in stacks for check in stack.checks)]


def user_policy_text(stacks: list[Stack], *, observe: bool) -> str:
    known, *checks = grants(stacks)
    rules = [(known, ["Commands whose whole effect is understood, such as `git status` and `grep`."])]
    warning = ["These run the project's own code, which the agent can edit. Only a sandbox confines that."]
    rules += ((check, [] if at else warning) for at, check in enumerate(checks))
    return f"""\
# Your own gatepost policy. It holds in every project, and it is where grants go.
# Whatever it leaves out asks first: other commands, deletes, secrets, the network, files outside the workspace.
version = 1
mode = "accept-edits"  # edits inside the workspace need no prompt; write "default" to be asked
dry_run = {str(observe).lower()}  # while true, decisions are logged and not enforced

{rule_list("allow", rules)}"""


def project_policy_text(stacks: list[Stack]) -> str:
    asks = ["Bash(git push *)", *(f"Bash({stack.publish} *)" for stack in stacks if stack.publish)]
    return f"""\
# This project's gatepost policy. Commit it. It can only restrict: allow rules here are ignored.
version = 1

# A person decides on these, whatever their own policy allows.
ask = [{", ".join(map(string, asks))}]

# Keys and .env files ask already. To shut files out altogether:
# deny = ["Read(./secrets/**)"]

[[rules]]
id = "no-force-push"
effect = "deny"
match = "Bash(git push --force *)"
description = "Push a new commit instead."

# `gatepost test` runs these.
[[tests]]
command = "git status && git push -f origin main"
expect = "deny"

[[tests]]
command = "cat .env"
expect = "ask"
"""
