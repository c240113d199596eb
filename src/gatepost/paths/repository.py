"""A git repository's checkouts: the main one and its linked worktrees. A project is all of them.

Any folder can hold a `.git` file that points anywhere. So a link counts for allowing only if the repository and the
worktree name each other. A link that goes one way is enough for denying.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec import Struct

from gatepost.actions import Action, Run
from gatepost.paths.small_files import Files, exists, until_files_change
from gatepost.paths.workspace import Checkouts, Workspace, nearest_with, upward, within
from gatepost.text import visible


class Checkout(Struct, frozen=True):
    """A folder with a `.git` in it."""

    top: str
    git_folder: str
    common: str
    """The folder of what all the repository's checkouts share, such as its configuration."""
    is_linked: bool = False
    """It is a linked worktree, and its repository says so too."""
    others: tuple[str, ...] = ()
    """The tops of the repository's other checkouts."""
    claimed: tuple[str, ...] = ()
    """Folders that may be other checkouts, though the links do not bear that out."""

    @property
    def main(self) -> str | None:
        """The top of the main checkout. A bare repository has none."""
        return self.common.removesuffix("/.git") if self.common.endswith("/.git") else None


@until_files_change
def checkout_at(top: str, files: Files) -> Checkout:
    dot_git = f"{top.rstrip('/')}/.git"
    own = _linked(dot_git, files) or files.fact(os.path.realpath, dot_git)
    folder = os.path.dirname(own)
    common = os.path.dirname(folder) if folder.endswith("/worktrees") else own
    mutual: list[str] = []
    one_way: list[str] = []
    for name in files.names(f"{common}/worktrees"):
        record = f"{common}/worktrees/{name}"
        if (named := _linked(f"{record}/gitdir", files)).endswith("/.git"):
            (mutual if _linked(named, files) == record else one_way).append(os.path.dirname(named))
    is_linked = top in mutual
    main = [common.removesuffix("/.git")] if common.endswith("/.git") else []
    others = [other for other in (*main, *mutual) if other != top]
    if is_linked or own == dot_git:
        return Checkout(top, own, common, is_linked, tuple(others), tuple(one_way))
    return Checkout(top, own, common, claimed=(*others, *one_way))


def _linked(path: str, files: Files) -> str:
    """The canonical path that one of git's link files holds, or nothing."""
    target = files.text(path).partition("\n")[0].rstrip("\r").removeprefix("gitdir: ")
    return target and files.fact(os.path.realpath, os.path.join(os.path.dirname(path), target))


def checkout_of(path: str) -> Checkout:
    """The nearest checkout at or above `path`. If there is none, `path` stands for one with no worktrees."""
    return checkout_at(nearest_with(path, (".git",)))


def is_intact(checkout: Checkout) -> bool:
    """Whether git takes this for a repository. If it does not, it goes on to the folders above."""
    head = Files().text(f"{checkout.git_folder}/HEAD")
    if "GIT_DIR" in os.environ or not re.fullmatch(r"ref: refs/\S+\n|[0-9a-f]{40,64}\n", head):
        return False
    folders = (f"{checkout.common}/objects", f"{checkout.common}/refs")
    return all(os.path.isdir(f) and os.access(f, os.X_OK) and os.stat(f).st_uid == os.geteuid() for f in folders)


def project_of(workspace: str) -> str:
    """The name that a workspace shares with its git worktrees: its path in the main checkout."""
    checkout = checkout_of(workspace)
    main = (checkout.main or checkout.common) if checkout.is_linked else checkout.top
    return visible(main + workspace[len(checkout.top) :])


def worktree_command(action: Action | None) -> str | None:
    """The verb of a `git worktree` command, such as `add`."""
    if type(action) is not Run or action.shape.programs[0] != "git":
        return None
    words = (*action.shape.subcommands[0], *action.shape.operands)
    return words[1] if len(words) > 1 and words[0] == "worktree" else None


def planned_worktrees(actions: Iterable[Action], cwd: str) -> list[str]:
    """Where a shell line may put a worktree, which its later commands could read."""
    planned = []
    for run in actions:
        if type(run) is Run and "worktree" in run.argv and worktree_command(run) in ("add", "move"):
            planned += [os.path.realpath(os.path.join(run.cwd or cwd, word)) for word in run.shape.operands]
    return planned


def with_whole_checkout(workspace: Workspace) -> Workspace:
    """`workspace` with its checkout's top as a root. From a subfolder, git and a build both change files above it."""
    top = nearest_with(workspace.root, (".git",))
    if workspace.contains(top) or within(workspace.home, top):  # A repository of dot files is no project.
        return workspace
    return Workspace(workspace.root, (*workspace.roots, top), workspace.home)


def in_repository(workspace: Workspace, planned: Sequence[str] = ()) -> Workspace:
    """`workspace` with what its repository adds to it, for one call. `planned` are worktrees about to be made."""
    return Workspace(workspace.root, workspace.own_roots, workspace.home, partial(_checkouts, workspace.root, planned))


def _checkouts(root: str, planned: Sequence[str]) -> Checkouts:
    if not planned and exists(f"{root}/.git/HEAD") and not exists(f"{root}/.git/worktrees"):
        return Checkouts()  # It is the top of a repository that has no worktrees.
    top = nearest_with(root, (".git",))
    found = exists(f"{top}/.git")
    above = (folder for folder in upward(os.path.dirname(root)) if not found or within(folder, top))
    enclosing = [folder for folder in above if folder == top or exists(f"{folder}/.gatepost")]
    checkout = checkout_at(top) if found else Checkout(root, "", "")
    inner = root[len(checkout.top.rstrip("/")) :].rstrip("/")
    same = [other + inner for other in checkout.others]
    worktrees = tuple(path for path in same if not inner or (os.path.isdir(path) and os.path.realpath(path) == path))
    claimed = (*(path for path in same if path not in worktrees), *(p + inner for p in (*checkout.claimed, *planned)))
    # An agent is started in a worktree to keep it apart from the other checkouts, so those stay outside its roots.
    return Checkouts(() if checkout.is_linked else worktrees, worktrees, claimed, tuple(enclosing))
