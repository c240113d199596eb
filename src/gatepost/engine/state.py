"""The two values that the engine takes: a call, and all else that bears on its verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.caching import cached_property
from gatepost.engine.grants import Grant
from gatepost.engine.inheritance import NO_RULES, ChildLimits, InheritedPolicy
from gatepost.history import NO_HISTORY, History
from gatepost.paths.places import Protected
from gatepost.paths.reach import MAX_SECONDS, Walker
from gatepost.paths.repository import in_repository, planned_worktrees, with_whole_checkout
from gatepost.paths.workspace import PathLike, Workspace
from gatepost.policies.modes import strictest_mode
from gatepost.policies.policy import Policy, RulePolicy
from gatepost.rules.call import Call
from gatepost.rules.ruleset import RuleSet
from gatepost.shell.catalogue import BUILT_IN, Catalogue
from gatepost.signals import Signal
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.effects import Effects
from gatepost.tools.inputs import copy_context
from gatepost.tools.spec import UNKNOWN_TOOL, Input, Tool
from gatepost.verdicts import Mode

_ALLOW_ALL = RulePolicy(NO_RULES, "allow")


def _nothing_spent(budgets: Sequence[str]) -> Mapping[str, int]:
    return {}


class ToolCall(Struct, frozen=True):
    """A call as it arrives. Nothing in it has been checked."""

    tool: Any
    input: Any
    cwd: PathLike | None = None
    """Where its relative paths start, if that is not the workspace."""
    signal: Signal | None = None


class GateState(Struct, frozen=True, kw_only=True, dict=True):
    """All that bears on a verdict, besides the call. The same call in the same state gets the same verdict."""

    policy: Policy
    """The gate's policy as it now stands."""
    workspace: Workspace
    tools: Mapping[str, Tool]
    catalogue: Catalogue
    protected: Protected
    chosen_mode: Mode | None
    """The mode from `mode=` or `set_mode`, if there is one."""
    root_mode: Mode
    """The mode that the policy makes of that choice. A child may be in a stricter one."""
    sandboxed: bool | None = False
    """Whether commands would run in a sandbox. None means that only the tools which use the gate's sandbox would."""
    host_sandbox: bool = False
    """The host runs a line in the sandbox, unless the verdict says that it runs outside."""
    placing_policy: Policy | None = None
    """The policy that decides where a line runs, while another is asked whether it may."""
    kept_variables: tuple[str, ...] = ()
    """Globs for the secret variables that the sandbox would pass on."""
    session_rules: RuleSet = NO_RULES
    """The rules that the root session's callback has added."""
    children: tuple[ChildLimits, ...] = ()
    """The sessions between the root and the caller, outermost first."""
    grants: tuple[Grant, ...] = ()
    fetch_grants: Callable[[], Sequence[Grant]] | None = None
    """Gets the grants in a store. That may block, so the engine asks for them only when a call would ask."""
    context: Input = {}
    """What the application, and never the model, says about the run: who is asking, say."""
    host: str | None = None
    """The name of the program that the calls come from."""
    fetch_spending: Callable[[Sequence[str]], Mapping[str, int]] = _nothing_spent
    """Gets what has been spent of some budgets in a store. That may block too, and only limits with `per` need it."""
    history: History = NO_HISTORY
    """What the session remembers of its earlier calls."""
    policy_only: bool = False
    """Only the policy can ask, and no rule lifts its asks. Path safety still refuses."""

    @classmethod
    def of(cls, policy: Policy, workspace: Workspace, tools: Mapping[str, Tool], mode: Mode | None) -> GateState:
        """The state that a policy's settings give, for a gate with this workspace, these tools and this mode."""
        settings = policy.settings
        return cls(
            policy=policy,
            workspace=Workspace.at(workspace.root, (*workspace.roots, *settings.roots)),
            tools={**BUILT_IN_TOOLS, **settings.tools, **tools},
            catalogue=BUILT_IN.extended(settings.commands) if settings.commands else BUILT_IN,
            protected=Protected.around(workspace.root, settings.files),
            chosen_mode=mode,
            root_mode=policy.mode(mode) or "default",
        )

    @cached_property
    def mode(self) -> Mode:
        """The mode in force for the caller."""
        return strictest_mode(self.root_mode, *(c.mode for c in self.children)) if self.children else self.root_mode

    @cached_property
    def is_planning(self) -> bool:
        """Whether plan mode holds: for the caller's session, or because one of its policies names it."""
        if "plan" in (self.root_mode, self.policy.mode(self.chosen_mode)):
            return True
        return any(child.is_planning(self.chosen_mode) for child in self.children)

    @cached_property
    def whole_policy(self) -> Policy:
        """The gate's policy together with all that sessions add to it."""
        if self.children or self.session_rules.entries:
            return InheritedPolicy(self.policy, self.session_rules, self.children)
        return self.policy

    def in_mode(self, chosen: Mode | None) -> GateState:
        return replace(self, chosen_mode=chosen, root_mode=self.policy.mode(chosen) or "default")

    def with_context(self, context: Mapping[str, Any] | None) -> GateState:
        return self if context is None else replace(self, context=copy_context(context))

    def with_tools(self, tools: Iterable[Tool]) -> GateState:
        """This state with more tools, which replace any of the same name."""
        return replace(self, tools={**self.tools, **{tool.name: tool for tool in tools}})

    def with_only(self, policy: Policy, mode: Mode = "default", chosen: Mode | None = None) -> GateState:
        """This state with another policy, and with nothing that a session added to the first."""
        state = replace(self, placing_policy=self.placing_policy or self.whole_policy)
        return replace(state, policy=policy, root_mode=mode, chosen_mode=chosen, session_rules=NO_RULES, children=())

    def in_dry_run(self) -> GateState:
        """What a dry run still enforces: managed policy, and path safety's refusals."""
        return replace(self.with_only(self.policy.settings.enforced_in_dry_run or _ALLOW_ALL), policy_only=True)

    def analyse(self, name: str, input: Input, cwd: str | None = None, validated: Input | None = None) -> Call:
        """Work out a call's actions. Raises `InvalidInput`. `validated` spares the tool's validation."""
        tool, cwd = self.tools.get(name, UNKNOWN_TOOL), cwd or self.workspace.root
        walker = Walker(seconds=MAX_SECONDS)
        if validated is None:
            validated = tool.validate(input) if tool.validate else input
        has_commands, destructive = bool(tool.command), tool.destructive is True
        in_host = self.host_sandbox and has_commands
        given = with_whole_checkout(self.workspace) if in_host else self.workspace
        workspace = in_repository(given)
        if tool.confined and not has_commands and workspace.worktrees:
            workspace = self._within_one_worktree(workspace, cwd)
        effects = Effects(tool, validated, workspace, cwd, self.catalogue, walker)
        if has_commands and (planned := planned_worktrees(effects.actions, cwd)):
            workspace = in_repository(given, planned)
        sandboxed = in_host or (has_commands and (tool.sandboxed if self.sandboxed is None else self.sandboxed))
        return Call(
            name,
            tool,
            input,
            effects.complete(name, destructive),
            workspace,
            cwd,
            effects.view,
            effects.arguments,
            effects.refusals,
            destructive,
            sandboxed,
            in_host,
            self.kept_variables,
            self.tools,
            self.catalogue,
            self.protected,
            self.context,
            self.history,
            walker,
        )

    def _within_one_worktree(self, workspace: Workspace, cwd: str) -> Workspace:
        """The roots are a promise to the application, so a confined tool gets only the worktree it is called in."""
        entered = workspace.worktree_of(cwd)
        return workspace.with_worktrees_inside(tuple(root for root in workspace.checkouts.roots if root == entered))
