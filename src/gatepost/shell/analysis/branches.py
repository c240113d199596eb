"""The branch that `git push` or `git push origin HEAD` would change, so that a deny of that branch holds."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.actions import Run, Shape
from gatepost.paths.repository import checkout_of
from gatepost.paths.small_files import Files
from gatepost.shell.analysis.line import Line

_SWITCHES = (("checkout",), ("switch",))
_NAMES_A_NEW_BRANCH = ("-b", "-B", "-c", "-C", "--orphan")


def with_current_branch(line: Line, shape: Shape, cwd: str | None) -> Shape:
    """`shape` with the branch's name for `HEAD` among its equivalent operands, if that name can be told."""
    remotes = [remote for remote, branch in shape.equivalents if branch == "HEAD"]
    if not remotes or not (branch := _branch_of_the_line(line) or _branch_on_disk(line, cwd)):
        return shape
    return replace(shape, equivalents=(*shape.equivalents, (remotes[0], branch)))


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
