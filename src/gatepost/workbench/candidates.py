"""Lists the allow rules that could lift one ask, from the exact rule to the widest that is safe to suggest."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from gatepost.actions import Action, Delete, Dynamic, Fetch, FileAction, Read, Run, Use, Write
from gatepost.audit import REDACTED, default_redactor
from gatepost.engine.proposals import path_glob, rule_for
from gatepost.errors import PolicyError
from gatepost.paths.workspace import within
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import quote
from gatepost.rules.rule import Rule
from gatepost.shell.catalogue import Catalogue
from gatepost.shell.catalogue.invocation import Found
from gatepost.workbench import arbitrary_code
from gatepost.workbench.arbitrary_code import INFO_OPTIONS, interpreters_in, program_name
from gatepost.workbench.toml_text import is_writable

MAX_RULE_LENGTH = 160
"""A longer command is unlikely to come again, and its rule would be hard to review."""
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
_RUNS_TESTS = re.compile(r"(?:^|[^a-z])(?:py|unit|vi|run|c|nose)?tests?(?:$|[^a-z])|^(?:jest|mocha|rspec|phpunit)$")
_CHECKS_CODE = re.compile(r"lint|check|build|fmt|format|^(?:mypy|pyright|tsc|black|isort|flake|prettier|rubocop)$")
_PRINTS_VARIABLES = ("env", "set", "export", "declare")
_NAMES_SECRETS = re.compile(r"(?:[a-z]+-)*(?:token|secrets?|credentials?|password)(?:-[a-z]+)*")
"""Subcommands that print a secret, as in `gh auth token` and `aws ecr get-login-password`."""
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_CODE_FIELDS = frozenset(("code", "script", "sql", "expression", "function", "javascript"))
_CHANGES_USER = ("sudo", "doas", "su")
_TASK_RUNNERS = "make just task rake gradle gradlew mvn mvnw npm pnpm yarn bun invoke nox tox".split()  # noqa: SIM905
_TASK_RUNNERS += _CHANGES_USER
_ACTS_ELSEWHERE = re.compile(
    r"\b(?:install|i|uninstall|upgrade|get|publish|deploy|release|push|upload|apply|delete|destroy|drop|remove|rm|prune"
    r"|purge|reset|flush|kill|pkill|killall|exec|run|api|login|merge|curl|wget|scp|rsync|nc|chmod|chown|dd"
    r"|(?<!git )add|(?<= )(?:create|close|edit|comment|update|put|set|send|cp|mv|sync|stop|restart|config))$"
)
_RUNS_CODE = re.compile(r"(?i)(?:^|[_.-])(?:exec|execute|eval|evaluate|run|shell|bash|repl|script|terminal)(?:$|[_.-])")
_PICKS_FILES = ("find", "fd", "git", "rsync", "tar", "unzip")
_MADE_AGAIN = frozenset(
    (
        *("build", "dist", "out", "target", "node_modules", "coverage", "htmlcov", "__pycache__", ".cache"),
        *(".next", ".turbo", ".tox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
    )
)
"""The folders that may be deleted whole. A rule holds in every project, where any other name may be source code."""
_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/private/tmp")


@dataclass(frozen=True)
class Candidate:
    """A rule that might be suggested. Two are equal if their rules are, though different calls show different risks."""

    rule: str
    width: int = field(compare=False)
    """0 for an exact rule. The higher it is, the more the rule allows that was never seen."""
    risk: str = field(default="", compare=False)


KNOWN = Candidate("Bash(@known)", 3)
ACCEPT_EDITS = Candidate("accept-edits", 3, "any file inside the workspace can be changed, scripts and tests too")


@lru_cache(maxsize=4096)
def allow_rule(text: str) -> Rule | None:
    try:
        return Rule("allow", text)
    except PolicyError:
        return None


def candidates(action: Action, call: Call, *, approved: bool, masked: str | None) -> Iterator[Candidate]:
    """Rules that would allow `action`. `masked` is the call's text with its secrets masked, if it has any."""
    for candidate in _for_action(action, call, approved):
        text = candidate.rule
        presentable = len(text) <= MAX_RULE_LENGTH and is_writable(text) and not _may_hold_secret(candidate, masked)
        if presentable and (rule := allow_rule(text)) and rule.allows(action, call):
            yield candidate


def _may_hold_secret(candidate: Candidate, masked: str | None) -> bool:
    if _shows_secret(candidate.rule):
        return True
    if masked is None or not candidate.rule.startswith("Bash(") or candidate == KNOWN:
        return False
    # A variable can put a secret into any word, so the rule may only have words that are in the masked text.
    return not candidate.width or any(word not in masked for word in candidate.rule[5:-2].split())


@lru_cache(maxsize=4096)
def _shows_secret(text: str) -> bool:
    return REDACTED in text or without_secrets(text) != text


def without_secrets(text: str) -> str:
    """Mask secrets as the log does, and any long mix of letters and digits too, because a policy gets shared."""
    return _LONG_WORD.sub(
        lambda word: REDACTED if len(re.findall(r"[A-Za-z]\d", word[0])) > 1 else word[0], default_redactor(text)
    )


def _for_action(action: Action, call: Call, approved: bool) -> Iterator[Candidate]:
    if isinstance(action, Run):
        yield from _for_run(action, call, approved)
    elif isinstance(action, FileAction | Fetch):
        if isinstance(action, FileAction):
            if type(action.path) is not str or _covers_too_much(action.path, call):
                return
            yield from _for_file(action, call, approved)
        elif exact := rule_for(action, call.workspace):
            yield Candidate(exact, 1, "data can be sent to this host, as well as fetched")
        if action.by:
            yield from _for_run(action.by, call, approved)
    elif isinstance(action, Use):
        yield from _for_tool(action, call, approved)


def _for_tool(use: Use, call: Call, approved: bool) -> Iterator[Candidate]:
    if use.idle:
        yield KNOWN
        return
    takes_code = call.tool.command or use.text or _CODE_FIELDS & set(call.input) or _RUNS_CODE.search(use.tool)
    name = rule_for(use, call.workspace)
    if name and not takes_code and (approved or not use.destructive):
        yield Candidate(name, 1, "" if use.kind == "readonly" else "any input is allowed")


def _covers_too_much(path: str, call: Call) -> bool:
    """Whether a rule for this path would cover the whole of the workspace, of home or of a system folder."""
    workspace = call.workspace
    if within(workspace.root, path) or within(workspace.home, path):
        return True
    return path.count("/") < 2 and not workspace.contains(path)


def _changes_only_part(action: FileAction) -> bool:
    """Whether this changes some of the files in a folder. A rule for the folder would cover them all.

    The folder may have gone since, so this goes by the command as well as by what is on disk.
    """
    if isinstance(action, Read):
        return False
    tree, run = action.tree, action.by
    if tree and (tree.partial or tree.include or tree.exclude or tree.exclude_dirs or tree.tracked or tree.max_depth):
        return True
    return run is not None and (run.shape.programs[0] in _PICKS_FILES or any(isinstance(w, Found) for w in run.argv))


def _may_be_folder(action: FileAction) -> bool:
    if action.tree or action.by is None:
        return action.tree is not None
    shape = action.by.shape
    return shape.programs[0] not in ("rm", "unlink") or any("--recursive" in option.names for option in shape.options)


def _for_file(action: FileAction, call: Call, approved: bool) -> Iterator[Candidate]:
    """Rules for the file itself, for its folder, and for the top folder of the workspace that it is in."""
    if _changes_only_part(action):
        return
    workspace, path = call.workspace, action.path
    inside = workspace.contains(path)
    temporary = not (inside or within(path, workspace.home)) and any(within(path, tmp) for tmp in _TEMPORARY_FOLDERS)
    if isinstance(action, Delete):
        risk = "it is deleted without a question, with all that is in it if it is a folder"
    else:
        risk = "" if inside else "it is outside the workspace"
    # Hidden files elsewhere, such as a shell's history, hold secrets under names that path safety does not know.
    plain_read = isinstance(action, Read) and "/." not in path
    may_name = inside or temporary or plain_read or (approved and not isinstance(action, Delete))
    if isinstance(action, Delete) and _may_be_folder(action):
        names = workspace.relative(path).split("/")
        may_name &= temporary or names[0] in _MADE_AGAIN or names[-1] in _MADE_AGAIN
    if may_name and (exact := rule_for(action, workspace)):
        yield Candidate(exact, 0, risk)
    if isinstance(action, Delete) or not (inside or temporary or isinstance(action, Read)):
        return
    head, folder = "Edit" if isinstance(action, Write) else "Read", os.path.dirname(path)
    top = os.path.join(workspace.root, workspace.relative(path).split("/")[0]) if inside else folder
    for width, wider in ((1, folder), (2, top)):
        if wider != path and not _covers_too_much(wider, call) and (inside or "/." not in wider):
            yield Candidate(f"{head}({path_glob(wider, workspace)}/**)", width, risk)
            if top == folder:
                return


def _for_run(run: Run, call: Call, approved: bool) -> Iterator[Candidate]:
    if arbitrary_code.runs_inline_code(run) or (call.is_destructive(run) and not approved):
        return
    if run.known:
        yield KNOWN
    words, risk = run.plain or run.argv, _risk(run, call)
    variables = [(name, value) for name, value in run.env if name in run.must_spell]
    variables = [pair for pair in variables if not any(word.startswith(f"{pair[0]}=") for word in words)]
    if not words or run.secrets or _prints_secrets(words) or any(isinstance(value, Dynamic) for _, value in variables):
        return
    assignments = [f"{name}={quote(value)}" for name, value in variables]
    if not any(isinstance(word, Dynamic) for word in words):
        yield Candidate(f"Bash({' '.join((*assignments, *map(quote, words)))})", 0, risk)
    if (prefix := command_prefix(words, call.catalogue)) and _can_widen(run, prefix, call):
        rule = f"Bash({' '.join((*assignments, *map(quote, prefix)))} *)"
        yield Candidate(rule, 1, risk or ("" if run.known else "any arguments are allowed"))


def _prints_secrets(words: tuple[str, ...]) -> bool:
    if words[0] == "printenv" or (len(words) == 1 and words[0] in _PRINTS_VARIABLES):
        return True
    return any(map(_NAMES_SECRETS.fullmatch, takewhile(_SUBCOMMAND.fullmatch, words[1:])))


def command_prefix(words: tuple[str, ...], catalogue: Catalogue) -> tuple[str, ...] | None:
    """The first words of a command, which say what it does: `git log` in `git log -5 src`. None if unclear."""
    launcher = arbitrary_code.launcher_of(words)
    end = len(launcher) + 1 if launcher else 1
    for at in interpreters_in(words):
        named = arbitrary_code.script_end(words[at:])
        if named is None:
            return None
        end = max(end, at + named)
    if end > len(words) or (end > 1 and words[end - 1].startswith("-")):
        return None
    name, groups = os.path.basename(words[0]), _with_subcommands(catalogue)
    shape = catalogue.read((name, *words[1:])).shape
    if end == 1 and catalogue.read((name,)).understood and name not in _TASK_RUNNERS and name not in groups:
        return words[:1]
    path = next((path for path in shape.subcommands if path and words[1 : len(path) + 1] == path), ())
    if path and name not in _TASK_RUNNERS and not launcher and " ".join((name, *path)) not in groups:
        end = 1 + len(path)
        if catalogue.read((name, *path)).understood:
            return words[:end]
    # A plain word may be a subcommand or a task, so it is kept. After a test runner, words only pick tests.
    while end < len(words) and not _RUNS_TESTS.search(os.path.basename(words[end - 1])):
        if type(words[end]) is not str or not _SUBCOMMAND.fullmatch(words[end]):
            break
        end += 1
    prefix = words[:end]
    if any(isinstance(word, Dynamic) for word in prefix):
        return None
    return None if (end == 1 and name in _TASK_RUNNERS) or " ".join((name, *prefix[1:])) in groups else prefix


def _can_widen(run: Run, prefix: tuple[str, ...], call: Call) -> bool:
    """Whether `PREFIX *` is safe to suggest. It would also allow destructive forms, and their deletes and fetches."""
    named = (program_name(prefix[0]), *prefix[1:])
    ends_in_interpreter = program_name(prefix[-1]) in arbitrary_code.INTERPRETERS
    if call.is_destructive(run) or ends_in_interpreter or any(word in INFO_OPTIONS for word in run.argv):
        return False
    # `PROGRAM *` is only for a program that is fully understood, or is plainly one of the project's tools.
    own_tool = _RUNS_TESTS.search(named[0]) or _CHECKS_CODE.search(named[0]) or prefix[0].startswith("./")
    if len(prefix) == 1 and not (run.known or own_tool):
        return False
    if any(launcher[: len(named)] == named for launcher in arbitrary_code.LAUNCHERS):
        return False
    starts = (" ".join(named[: at + 1]) for at, word in enumerate(named) if word != "run")
    if named[-1] == "run" or named[0] in _CHANGES_USER or any(map(_ACTS_ELSEWHERE.search, starts)):
        return False
    if any(isinstance(action, Delete | Fetch) and action.by is run for action in call.actions):
        return False
    paths = (" ".join((program, *path)) for program in run.shape.programs for path in run.shape.subcommands)
    return _with_destructive_forms(call.catalogue).isdisjoint(paths)


@lru_cache(maxsize=8)
def _with_subcommands(catalogue: Catalogue) -> frozenset[str]:
    return frozenset(command.name for command in catalogue.commands() if command.group)


@lru_cache(maxsize=8)
def _with_destructive_forms(catalogue: Catalogue) -> frozenset[str]:
    return frozenset(
        command.name
        for command in catalogue.commands()
        if any(form.kind == "destructive" for form in command.forms)
        or any("destructive" in option.roles for option in command.options.values())
    )


def _risk(run: Run, call: Call) -> str:
    """The most serious warning that applies to a rule for this command, if any does."""
    words = run.plain or run.argv
    name = program_name(words[0]) if words else ""
    own = {type(action) for action in call.actions if isinstance(action, FileAction | Fetch) and action.by is run}
    script = "/" in "".join(words[:1]) or (any(True for _ in interpreters_in(words)) and "-m" not in words)
    risks = (
        (call.is_destructive(run), "it destroys work or data"),
        (name in _CHANGES_USER, "it runs as another user"),
        (Delete in own, "it deletes files"),
        (Fetch in own, "it reaches the network"),
        (run.known and Write in own, "it changes files inside the workspace"),
        (run.known or any(word in INFO_OPTIONS for word in words), ""),
        (script, "it runs a script that the agent may be able to edit, and a script can do anything"),
        (name in _TASK_RUNNERS or any(map(_RUNS_TESTS.search, words[:3])), "it runs the project's own code"),
        (any(_ACTS_ELSEWHERE.fullmatch(word) for word in words[:2] if word != "add"), "it acts beyond the workspace"),
        (run.opaque, "gatepost cannot see what this program does"),
    )
    return next((risk for holds, risk in risks if holds), "")
