"""One call, ready to be judged; and the request that users' code sees of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from gatepost.actions import Action, Delete, FileAction, Kind, Run, Unknown, Use
from gatepost.paths.places import Protected
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.rules.faults import guarded
from gatepost.shell.analysis.mentions import SpelledCommands
from gatepost.shell.catalogue import Catalogue
from gatepost.steps import Step, Steps
from gatepost.tools.effects import Effects
from gatepost.tools.inputs import copy_input, rewrite_field
from gatepost.tools.spec import Input, SideEffect, Tool
from gatepost.verdicts import Mode

if TYPE_CHECKING:
    from gatepost.signals import Signal

T = TypeVar("T")
PATH_ROLES = ("reads", "writes", "deletes")
_STRANGER = Tool(name="unknown", kind="execute", confined=False)


class Scene(Struct, frozen=True):
    """All that a call is judged in, but for the policy."""

    workspace: Workspace
    cwd: str
    tools: Mapping[str, Tool]
    catalogue: Catalogue
    protected: Protected
    chosen_mode: Mode | None = None
    """From `mode=` or `set_mode`."""
    mode: Mode = "default"
    """The mode in force."""
    sandboxed: bool | None = False
    """Whether commands run in a sandbox. None if that is so for the tools that use the gate's own."""
    signal: Signal | None = None


class Call:
    __slots__ = (
        "_memory",
        "actions",
        "answers",
        "destructive",
        "effects",
        "input",
        "interrupts",
        "name",
        "scene",
        "tool",
        "walker",
    )

    def __init__(self, scene: Scene, name: str, input: Input, answers: Any) -> None:
        """Raises `InvalidInput`. `input` must be the gate's own copy."""
        self.scene, self.name, self.input, self.answers = scene, name, input, answers
        self.tool = tool = scene.tools.get(name, _STRANGER)
        self.walker = Walker()
        filled = tool.validate(input) if tool.validate else input
        self.effects = Effects(tool, filled, scene.workspace, scene.cwd, scene.catalogue, self.walker)
        self.destructive = tool.destructive is True
        self.actions = self.effects.complete(name, self.destructive)
        self.interrupts = False
        """The tool's own check denied the call, and ends the running request too."""
        self._memory: dict[object, Any] = {}

    def ask_if_destructive(self, test: Callable[[Input], Any]) -> Steps[None]:
        """For a tool whose `destructive` is a function of its input."""
        step = Step("the tool's `destructive`", test, (copy_input(self.effects.view),))
        self.destructive = bool((yield from guarded(step)))
        self.actions = self.effects.complete(self.name, self.destructive)

    @property
    def sandboxed(self) -> bool:
        return self.tool.sandboxed if self.scene.sandboxed is None else self.scene.sandboxed

    def remember(self, key: object, work: Callable[[], T]) -> T:
        """Do `work` once for this call."""
        if key not in self._memory:
            self._memory[key] = work()
        result: T = self._memory[key]
        return result

    def spelled_by(self, action: Run | Unknown | Use) -> SpelledCommands:
        key = id(action) if isinstance(action, Run) else action.text
        return self.remember(("spelled", key), lambda: SpelledCommands(action, self.scene.catalogue))

    def from_view(self, input: Input) -> Input:
        """Input made from a request's, in which paths start at the workspace and not at the call's `cwd`."""
        root = self.scene.workspace.root
        if self.scene.cwd == root and not self.tool.cwd:
            return input

        def anchored(path: str) -> str:
            return path if not path or path.startswith(("/", "~/")) else f"{root}/{path}"

        for field, role in self.tool.fields:
            if role in PATH_ROLES:
                input = rewrite_field(input, field.split("."), field, anchored)
        return input

    def request(self) -> Request:
        from gatepost.signals import Signal

        scene = self.scene
        paths = (scene.workspace.relative(a.path) for a in self.actions if isinstance(a, FileAction))
        return Request(
            tool_name=self.name,
            input=copy_input(self.effects.view),
            kind=self.tool.kind,
            side_effect=self.tool.side_effect,
            destructive=self.destructive or any(map(is_destructive, self.actions)),
            affected_paths=tuple(dict.fromkeys(paths)),
            actions=self.actions,
            mode=scene.mode,
            signal=scene.signal or Signal(),
            _call=self,
        )


class Request(Struct, frozen=True, kw_only=True):
    """What a callback or a policy is asked about."""

    tool_name: str
    input: Input
    """Its own copy, with declared paths canonical and workspace-relative."""
    kind: Kind | None
    side_effect: SideEffect
    destructive: bool
    affected_paths: tuple[str, ...]
    actions: tuple[Action, ...]
    mode: Mode
    signal: Signal
    _call: Call


def is_destructive(action: Action) -> bool:
    return action.destructive if isinstance(action, Run | Use) else isinstance(action, Delete)
