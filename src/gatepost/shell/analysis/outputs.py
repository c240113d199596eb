"""What is known of the output of a command in `$(…)`: that it is a commit's name, or which path it is."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence

from gatepost.actions import Action, Run, Write
from gatepost.paths.disk import Change
from gatepost.paths.workspace import within
from gatepost.regexes import regex
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.state import COMMITS, UNKNOWN, State
from gatepost.shell.catalogue.invocation import Commits
from gatepost.shell.syntax.tree import Command, Simple

_RANDOM = "\N{MULTIPLICATION SIGN}"
"""Stands for each letter that mktemp picks. The analysis matches no pattern against text that is not ASCII."""
_TEMPLATE = regex(r"(.*[^X]|)(X{3,})")
_FROM_HEAD = regex(r"HEAD(?:[~^]\d*)*")
_END = r"(?:\0|\w[\w/-]*(?:\.[\w-]+)*)(?:[~^]\d*)*"
_REVISION = regex(rf"{_END}(?:\.{{2,3}}(?:{_END})?|:[\w./-]+)?", re.ASCII)
_ONLY_NAMES = {
    "merge-base": ("-a", "--octopus", "--fork-point"),
    "rev-parse": ("--verify", "-q", "--short"),
    "rev-list": ("-n", "--max-parents", "--first-parent", "--before", "--since", "--until", "--reverse", "--count"),
}
"""The git commands that print nothing but commits' names or a count, and the options with which they still do."""


def only_run(line: Line, command: Command, added: Sequence[Action]) -> Run | None:
    """The known program that `command` is, if all its output is the program's own. `added` are its actions."""
    if not isinstance(command, Simple) or not all(
        redirect.fd == 2 and redirect.target.literal == "/dev/null" for redirect in command.redirects
    ):
        return None
    runs = [action for action in added if type(action) is Run and action.parent is line.parent]
    is_own = runs and command.words and runs[-1].argv[:1] == (command.words[0].literal,)
    return runs[-1] if is_own and runs[-1].known and not runs[-1].free else None


def output_of(line: Line, state: State, commands: Sequence[Command], added: Sequence[Action]) -> str:
    """The value of a substitution of `commands`, whose actions are `added`."""
    run = only_run(line, commands[0], added) if len(commands) == 1 else None
    if run and run.shape.programs[0] == "mktemp":
        return _temporary_name(line, state, run)
    if run and run.argv == ("git", "rev-parse", "--show-toplevel") and state.cwd:
        from gatepost.shell.analysis.projects import top_of_checkout

        return top_of_checkout(line, state.cwd) or UNKNOWN
    return COMMITS if run and run.shape.programs[0] == "git" and _prints_commits(run) else UNKNOWN


def as_commits(written: str, pieces: Sequence[str]) -> Commits | None:
    """The word that `pieces` make, if it is a revision or a range whose unknown parts are all names of commits."""
    if not all(piece is COMMITS or (type(piece) is str and "\0" not in piece) for piece in pieces):
        return None
    shape = "".join("\0" if piece is COMMITS else piece for piece in pieces)
    if "\0" not in shape or "./" in shape or len(shape) > 512 or not _REVISION.fullmatch(shape):
        return None
    word = Commits(written, shape.partition("\0")[0])
    word.if_none = shape.replace("\0", "")
    return word


def _prints_commits(run: Run) -> bool:
    shape = run.shape
    verb, options = (
        " ".join(shape.subcommands[0]),
        {option.names[0] for option in shape.options[shape.global_options :]},
    )
    if verb not in _ONLY_NAMES or not options.issubset(_ONLY_NAMES[verb]):
        return False
    # Unless it is to verify them, rev-parse prints the words that it does not understand.
    echoes = verb == "rev-parse" and options.isdisjoint(("--verify", "--short"))
    plain = (_FROM_HEAD.fullmatch(word) if echoes else word[:1] != "^" and ":" not in word for word in shape.operands)
    return all(plain) and not (verb == "rev-parse" and "--" in run.argv)


def _temporary_name(line: Line, state: State, run: Run) -> str:
    """The path that mktemp prints, if it is sure to succeed. If it failed, `"$dir"/*` would be all of `/`."""
    options = {option.names[0]: option.value for option in run.shape.options}
    (template,) = run.shape.operands or ("tmp.XXXXXXXXXX",)
    folders = [option.value for option in run.shape.options if option.names[0] in ("-p", "--tmpdir")]
    in_temp = "-t" in options or not run.shape.operands or folders == [None]
    parts, suffix = _TEMPLATE.fullmatch(template), options.get("--suffix") or ""
    if not parts or not all(type(word) is str for word in run.argv) or "TMPDIR" in state.variables:
        return UNKNOWN
    if not options.keys() <= {"-d", "-q", "-p", "-t", "--tmpdir", *(["--suffix"] if sys.platform == "linux" else [])}:
        return UNKNOWN
    if (
        len(folders) + ("-t" in options) > 1
        or "" in folders
        or "/" in suffix + (template if folders or in_temp else "")
    ):
        return UNKNOWN
    folder = folders[0] if any(folders) else (os.environ.get("TMPDIR") or "/tmp") if in_temp else ""
    path = os.path.join(folder or "", parts[1] + _RANDOM * len(parts[2]) + suffix)
    places = line.places(path, state.cwd, follow=False)
    if not places or len(places) > 1 or places[0].kind != "missing" or not _can_create_in(line, places[0].path):
        return UNKNOWN
    if not in_temp or any(folders):  # A file in the temp folder needs no rule until something is written to it.
        line.actions.append(Write(places[0].path, places[0].path, run.span, run))
    line.record_change(Change("create", places[0].path))
    return path


def _can_create_in(line: Line, path: str) -> bool:
    folder = os.path.dirname(path)
    if any(within(folder, change.path) and change.kind != "create" for change in line.earlier_changes()):
        return False
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK) and os.statvfs(folder).f_bavail > 0
