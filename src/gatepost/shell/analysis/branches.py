"""What a git command does to branches, where that depends on the repository and not on its words alone."""

from __future__ import annotations

import re
from functools import cache

from msgspec.structs import replace

from gatepost.actions import Run, Shape
from gatepost.paths.repository import checkout_of
from gatepost.paths.small_files import Files
from gatepost.shell.analysis.line import Line

_SWITCHES = (("checkout",), ("switch",))
_NAMES_A_NEW_BRANCH = ("-b", "-B", "-c", "-C", "--orphan")
_MAKE_BRANCHES = (*_SWITCHES, ("branch",), ("worktree", "add"))
_CHANGES_A_BRANCH = ("-d", "-m", "-M", "-c", "-C")
_TRACKS_NOTHING = ("--no-track", "--no-guess", "-d", "--orphan")


def with_current_branch(line: Line, shape: Shape, cwd: str | None) -> Shape:
    """`shape` with the branch's name for `HEAD` among its equivalent operands, if that name can be told."""
    remotes = [remote for remote, branch in shape.equivalents if branch == "HEAD"]
    if not remotes or not (branch := _branch_of_the_line(line) or _branch_on_disk(line, cwd)):
        return shape
    return replace(shape, equivalents=(*shape.equivalents, (remotes[0], branch)))


def may_change_tracking(shape: Shape) -> bool:
    return shape.programs[0] == "git" and shape.subcommands[0] in _MAKE_BRANCHES


def changes_tracking(line: Line, shape: Shape, cwd: str | None) -> bool:
    """Whether the command makes, renames or deletes a branch that tracks another, which git notes in its settings."""
    if not may_change_tracking(shape) or cwd is None or line.is_remote:
        return False
    verb, given = shape.subcommands[0], {option.names[0] for option in shape.options}
    line.spend(20_000)
    common, names = checkout_of(cwd).common, shape.operands[verb == ("worktree", "add") :]
    settings = Files().text(f"{common}/config")
    if verb == ("branch",) and not given.isdisjoint(_CHANGES_A_BRANCH):
        current = () if "-d" in given or len(names) > 1 else (_branch_on_disk(line, cwd),)
        return any(f'[branch "{name}"]' in settings for name in (*names, *current))
    if not names or not given.isdisjoint(_TRACKS_NOTHING):
        return False
    remotes = re.findall(r'^\[remote "(.*)"\]', settings, re.M)
    if verb == ("branch",) or not given.isdisjoint(_NAMES_A_NEW_BRANCH):
        is_start = verb != ("branch",) or (len(names) == 2 and given <= {"-f", "-q"})
        return is_start and names[-1].startswith(tuple(f"{remote}/" for remote in remotes))
    # Given a name that only a remote has, git makes a branch that tracks it.
    packed = cache(lambda: Files().text(f"{common}/packed-refs"))

    def exists(ref: str) -> bool:
        return bool(Files().text(f"{common}/refs/{ref}")) or f" refs/{ref}\n" in packed()

    is_remote = any(exists(f"remotes/{remote}/{names[0]}") for remote in remotes)
    return len(names) == 1 and names[0] != "HEAD" and is_remote and not exists(f"heads/{names[0]}")


def _branch_of_the_line(line: Line) -> str | None:
    """The branch that an earlier command has switched to."""
    line.spend(8 * len(line.actions))
    for run in reversed(line.actions):
        if isinstance(run, Run) and run.shape.programs[0] == "git" and run.shape.subcommands[0] in _SWITCHES:
            names = [option.value for option in run.shape.options if option.names[0] in _NAMES_A_NEW_BRANCH]
            if names or (len(run.shape.operands) == 1 and not run.destructive):
                return (*names, *run.shape.operands)[0]
    return None


def _branch_on_disk(line: Line, cwd: str | None) -> str | None:
    if cwd is None or line.is_remote:
        return None
    return Files().text(f"{checkout_of(cwd).git_folder}/HEAD").partition("ref: refs/heads/")[2].strip()
