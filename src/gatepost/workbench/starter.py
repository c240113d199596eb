"""The first policies that `gatepost install` and `gatepost init` write."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from gatepost.edited_file import EditedFile
from gatepost.errors import GatepostError
from gatepost.paths.places import user_policy
from gatepost.paths.workspace import canonical
from gatepost.policies.documents import Document, parse_document
from gatepost.workbench.allowing import MARK
from gatepost.workbench.merging import amended, merged
from gatepost.workbench.toml_text import string, value

GRANTS = ("Bash(@known)", "Bash(@sandboxed)", "Delete(@disposable)", "Read(@toolchain)", "Edit(@scratch)")
ACCIDENTS = ("Bash(@destructive)", "Bash(@secret)", "Delete(**)")
_ALLOWED_RULE = rf'# ({MARK} on [\d-]+\.)\s+"(?:[^"\\\n]|\\.)*",'
_AWAITS_STARTER = "# While this line is here, `gatepost install` or `init` adds the starter policy to this file."
_USER_POLICY = """\
# Your gatepost policy. A change takes effect on the next call; try one with `gatepost check 'COMMAND'`.
# It names no `mode`, so a coding agent's own settings decide whatever these rules do not.
version = 1
{settings}roots = ["/tmp"]  # where commands may write, besides the project

allow = [
  "Bash(@known)",         # commands whose whole effect is understood, such as `git status` and `grep`
  "Bash(@sandboxed)",     # any other command, for as long as it runs in the sandbox
  "Delete(@disposable)",  # build output, scratch files, and files that git can restore
  "Read(@toolchain)",     # installed software and its sources
  "Edit(@scratch)",       # loose files in /tmp
]
# deny = ["Read(./secrets/**)"]

[[rules]]
id = "accidents"
effect = "ask"
match = ["Bash(@destructive)", "Bash(@secret)", "Delete(**)"]
except = ["Delete(@disposable)"]
"""
PROJECT_POLICY_TEXT = """\
# This project's gatepost policy. Commit it. It only restricts, until a person accepts it with `gatepost trust`.
version = 1

# Keys and .env files ask already. To shut files out altogether, or to hold a command for a person:
# deny = ["Read(./secrets/**)"]
# ask = ["Bash(make deploy *)"]

# `gatepost test` runs these.
[[tests]]
command = "git status && git push -f origin main"
expect = "ask"

[[tests]]
command = "cat .env"
expect = "ask"
"""


class Stack(Struct, frozen=True):
    """A language or build tool that a project uses, with its usual commands."""

    name: str
    checks: tuple[str, ...]
    """Command patterns that test, lint or build it."""


_BY_FILE = {
    "Cargo.toml": Stack("Rust", ("cargo test *", "cargo check *", "cargo build *", "cargo clippy")),
    "go.mod": Stack("Go", ("go test *", "go build *", "go vet *")),
    "pom.xml": Stack("Maven", ("mvn test", "mvn compile")),
    "gradlew": Stack("Gradle", ("./gradlew test", "./gradlew check")),
    "Gemfile": Stack("Ruby", ("bundle exec rspec *", "bundle exec rake test")),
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
    yield Stack("Python", (*checks, "python -m pytest *", *launched))


def _node(folder: Path) -> Iterator[Stack]:
    if not (folder / "package.json").is_file():
        return
    try:
        tasks = [task for task in _CHECKING_TASKS if task in json.loads(_read(folder / "package.json"))["scripts"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        tasks = []
    manager = next((manager for lock, manager in _NODE_MANAGERS.items() if (folder / lock).is_file()), "npm")
    checks = [*([f"{manager} test *"] if "test" in tasks else []), *(f"{manager} run {task} *" for task in tasks)]
    yield Stack("Node", tuple(checks))


def _make(folder: Path) -> Iterator[Stack]:
    targets = re.findall(r"(?m)^([\w-]+) *:(?!=)", _read(folder / "Makefile"))
    if checks := tuple(f"make {task}" for task in _CHECKING_TASKS if task in targets):
        yield Stack("Make", checks)


def create_user_policy(*, mode: str | None = None, observe: bool = False) -> bool:
    """Write the starter policy, unless the user has one. What `gatepost allow` or `import` began is kept in it."""
    settings = f"mode = {string(mode)}\n" if mode else ""
    settings += "dry_run = true  # while true, decisions are logged and not enforced\n" * observe
    text = _USER_POLICY.format(settings=settings)
    return create(user_policy(), text, folder_mode=0o700, file_mode=0o600) or _add_to_early_rules(text)


def leave_room_for_starter(file: EditedFile) -> None:
    """Call before adding to a policy. If it is the user's and would have got the starter, it then still will."""
    is_users = canonical(file.path) == canonical(user_policy())
    if is_users and (not os.path.lexists(file.path) or _has_only_allowed_rules(file.text)):
        file.text = f"{_AWAITS_STARTER}\n\n{file.text}"


def _has_only_allowed_rules(text: str) -> bool:
    """Whether a policy holds nothing but the rules of `gatepost allow`, each under its comment."""
    return bool(re.fullmatch(rf"(?:\s*(?:allow|outside) = \[(?:\s*{_ALLOWED_RULE})+\s*\])+\s*", text))


def _add_to_early_rules(starter: str) -> bool:
    """Returns False if the user's policy is one that a person wrote, or that has had the starter."""
    try:
        file = EditedFile(user_policy())
        table = parse_document(file.text.encode(), file.path).table
    except (GatepostError, OSError):  # The caller reports a broken policy.
        return False
    if _has_only_allowed_rules(file.text):
        rules = (rule for items in table.values() for rule in items)
        notes = {rule: [note] for rule, note in zip(rules, re.findall(_ALLOWED_RULE, file.text), strict=True)}
        file.text = merged(starter, file.path, table, notes)[0]
    elif line := re.search(rf"(?m)^{re.escape(_AWAITS_STARTER)}\s*", file.text):
        # A person may have edited this one, so the starter goes into it.
        text, wanted = file.text[: line.start()] + file.text[line.end() :], tomllib.loads(starter)
        settings = {key: wanted[key] for key in sorted((wanted.keys() - table.keys()) & {"version", "dry_run"})}
        notes = {rule: [note] for rule, note in re.findall(r'"(.*)", +# (.*)', starter)}
        file.text = merged(amended(text, file.path, settings, {}, {}), file.path, wanted, notes)[0]
    return file.save()


def lacking(documents: Sequence[Document]) -> list[str]:
    """What the starter has and these files have not, each as the text to add."""
    rules = [rule for document in documents for rule in document.rules]
    allowed = {text for rule in rules if rule.effect == "allow" for text in rule.match}
    held = {text for rule in rules if rule.effect != "allow" for text in rule.match}
    missing = []
    if grants := [text for text in GRANTS if text not in allowed]:
        missing.append(f"{', '.join(map(string, grants))} to `allow`")
    if not any("/tmp" in document.roots for document in documents):
        missing.append('"/tmp" to `roots`')
    if accidents := [text for text in ACCIDENTS if text not in held]:
        rule = f'effect = "ask", match = {value(accidents)}, except = ["Delete(@disposable)"]'
        missing.append(f"a `[[rules]]` table with {rule}")
    return missing
