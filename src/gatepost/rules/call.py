"""A tool call with its actions, which is what rules are matched against."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from gatepost.actions import Action, Delete, Run, Secret, Unknown, Use
from gatepost.history import NO_HISTORY, History
from gatepost.paths.places import Protected
from gatepost.paths.reach import Walker
from gatepost.paths.repository import in_repository, planned_worktrees
from gatepost.paths.sensitive import runs_later
from gatepost.paths.workspace import Workspace, fold
from gatepost.secret_names import is_secret_name
from gatepost.shell.analysis.mentions import SpelledCommands
from gatepost.shell.catalogue import BUILT_IN, Catalogue
from gatepost.tools.inputs import rewrite_field
from gatepost.tools.spec import PATH_ROLES, Input, Tool
from gatepost.verdicts import Runs

if TYPE_CHECKING:
    from gatepost.paths.hook_files import HookFiles

T = TypeVar("T")
_NO_SPAN = (0, 0)


class Call(Struct, frozen=True, eq=False):
    """One call after its analysis. `GateState.analyse` makes it."""

    name: str
    tool: Tool
    input: Input
    """The gate's own copy of the input, as it was given."""
    actions: tuple[Action, ...]
    workspace: Workspace
    cwd: str
    view: Input = {}
    """The input as rules and users' code see it: defaults filled in, and declared paths relative to the workspace."""
    arguments: Input = {}
    """The input as the tool gets it, with declared paths absolute."""
    refusals: dict[int, str] = {}
    """Why a tool that must stay inside the roots may not take an action, by the action's position."""
    destructive: bool = False
    sandboxed: bool = False
    """It has commands, and they would run in a sandbox."""
    host_sandbox: bool = False
    """Its host runs them in the sandbox unless they belong outside. `sandboxed` then says which it is."""
    kept_variables: tuple[str, ...] = ()
    """Globs for the secret variables that the sandbox would pass on."""
    tools: Mapping[str, Tool] = {}
    """All that the gate knows, by name."""
    catalogue: Catalogue = BUILT_IN
    protected: Protected = Protected()
    context: Input = {}
    """What the application says about the run."""
    history: History = NO_HISTORY
    walker: Walker = field(default_factory=Walker)
    reach_within: str = ""
    """If set, a recursive action counts as reaching only the files in this folder."""
    memo: dict[object, Any] = {}

    def remember(self, key: object, work: Callable[[], T]) -> T:
        """Do `work` once for this call, however many rules need its result."""
        if key not in self.memo:
            self.memo[key] = work()
        result: T = self.memo[key]
        return result

    @property
    def runs(self) -> Runs | None:
        return "confined" if self.sandboxed else "outside" if self.host_sandbox else None

    def sandbox_holds(self, action: Action) -> bool:
        """Whether `action` is part of a line that its host confines, so that the sandbox can answer doubts about it."""
        return self.host_sandbox and self.sandboxed and getattr(action, "span", _NO_SPAN) != _NO_SPAN

    def confines(self, run: Run) -> bool:
        """Whether to count on `run` being confined. Where every command is, one that would fail there is not."""
        return self.sandboxed and (self.host_sandbox or run.needs is None)

    def is_destructive(self, action: Run | Use) -> bool:
        """Whether a command or a tool loses work or data. Confined, a command can kill only the sandbox's processes."""
        return action.destructive or (isinstance(action, Run) and action.kills_by_name and not self.confines(action))

    def prints_secret(self, run: Run) -> bool:
        """Whether `run` would print a credential that confinement has not taken away."""
        return bool(run.secrets) and not (self.confines(run) and all(map(self._is_withheld, run.secrets)))

    def _is_withheld(self, secret: Secret) -> bool:
        if secret.source != "environment":
            return secret.source == "file"
        name = secret.variable
        # A sandbox removes a variable such as `WEBHOOK_URL` only if its value looks like a secret.
        is_kept = any(name == "*" or fnmatchcase(name, glob) for glob in self.kept_variables)
        return not is_kept and (name == "*" or is_secret_name(name))

    def spelled_by(self, action: Run | Unknown | Use) -> SpelledCommands:
        """The commands that seem to be spelled in text which the analysis does not understand."""
        key = "spelled", id(action) if isinstance(action, Run) else action.text
        return self.remember(key, partial(SpelledCommands, action, self.catalogue))

    def spells_accident(self, unknown: Unknown) -> bool:
        """Whether the line seems to spell a command that deletes or destroys, besides the deletes that it shows."""

        def work() -> bool:
            text = unknown.text
            for start, end in {action.span for action in self.actions if isinstance(action, Delete)}:
                text = text[:start] + ";" * len(text[start:end]) + text[end:]
            return SpelledCommands(replace(unknown, text=text), self.catalogue).has_accident()

        return self.remember(("accident", unknown.text), work)

    @property
    def hook_files(self) -> HookFiles:
        from gatepost.paths.hook_files import HookFiles  # most calls change no file

        return self.remember(HookFiles, lambda: HookFiles(self.workspace))

    def runs_later(self, path: str) -> bool:
        """Whether what is written at `path` is later run, going by its name or by the settings that name it."""
        return runs_later(fold(path), path) or self.hook_files.covers(path)

    def seen_from(self, folder: str) -> Call:
        """This call as a rule that is anchored at `folder` sees it."""

        def move() -> Call:
            moved = in_repository(replace(self.workspace, root=folder), planned_worktrees(self.actions, self.cwd))
            workspace = moved.with_worktrees_inside(self.workspace.checkouts.roots)
            return replace(self, workspace=workspace, view=self.view_with(workspace.relative), memo={})

        return self if folder == self.workspace.root else self.remember(("seen from", folder), move)

    def view_with(self, spell: Callable[[str], str]) -> Input:
        """`view`, with each declared path as `spell` gives it from the absolute one."""
        view = self.arguments
        for name, role in self.tool.fields:
            if role in PATH_ROLES:
                view = rewrite_field(view, name.split("."), name, spell)
        return view

    def from_view(self, input: Input) -> Input:
        """Turn a changed `view` back into input. Its paths start at the workspace, and not at the call's `cwd`."""
        root = self.workspace.root
        if self.cwd == root and not self.tool.cwd:
            return input

        def anchored(path: str) -> str:
            return path if not path or path.startswith(("/", "~/")) else f"{root}/{path}"

        for name, role in self.tool.fields:
            if role in PATH_ROLES:
                input = rewrite_field(input, name.split("."), name, anchored)
        return input
