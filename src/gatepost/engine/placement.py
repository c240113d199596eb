"""Where a line runs when its host can run it in the sandbox or outside. That is decided apart from whether it may."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, Delete, Dynamic, Fetch, Run, Unknown, Use, Write
from gatepost.caching import cached_property
from gatepost.confinement import Confinement
from gatepost.engine.state import GateState
from gatepost.paths.repository import checkout_of, in_repository, with_whole_checkout
from gatepost.paths.sensitive import GIT_SETTINGS, RESERVED_SETTINGS
from gatepost.paths.workspace import within
from gatepost.regexes import regex
from gatepost.rules.call import Call
from gatepost.rules.rule import allowed_and_denied_domains
from gatepost.text import brief
from gatepost.verdicts import Cause, Finding, stricter

_LOOPBACK = regex(r"(?:\w+://)?(?:(?:[\w-]+\.)*localhost|127\.\d+\.\d+\.\d+|0\.0\.0\.0|\[::1?\])(?:$|[:/])")
_NEEDS = {
    "credentials": "needs credentials",
    "daemon": "needs a service of this machine",
    "network": "needs the network",
    "privileges": "needs privileges",
    "settings": "changes git's settings",
}


class Placement(Struct, frozen=True):
    """A call, which is marked as confined or not, and what going outside adds to its findings."""

    call: Call
    asks: dict[int, str] = {}
    """Why an action asks whatever the policy allows, by its position."""
    carried: dict[int, str] = {}
    """Why an action asks unless a rule allows it outside, by its position."""

    def applied_to(self, findings: list[Finding], *, sealed: bool) -> list[Finding]:
        findings = list(findings)
        for at, reason in (self.carried | self.asks).items():
            finding = findings[at]
            if at in self.asks or not (finding.decision == "allow" and finding.rule):
                liftable = at not in self.asks and not sealed
                held = Finding(finding.action, "ask", reason, "sandbox", liftable=liftable, cause=Cause.SANDBOX)
                # The default may ask more firmly, but a host is left to answer the default's asks.
                is_firmer = finding.by_default and finding.decision == "ask" and not finding.liftable
                findings[at] = replace(held, liftable=False) if is_firmer else stricter(held, finding)
        return findings


def place(call: Call, state: GateState) -> Placement:
    """Decide where a host with a sandbox runs `call`. A line is confined unless one of its commands belongs outside."""
    line = _Line(call, state)
    reasons = dict(line.reasons())
    requested = line.requested()
    if not (reasons or requested):
        return Placement(call)
    why = next(iter(reasons.values()), "the agent asks for that")
    belonging = [run for run in line.runs if id(run) in reasons]
    wrappers = {id(outer) for run in belonging for outer in _with_wrappers(run) if outer is run or not outer.opaque}
    carried = {}
    for at, action in enumerate(call.actions):
        if isinstance(action, Unknown):
            carried[at] = f"{action.why}, and the line would run outside the sandbox, as {why}"
        elif isinstance(action, Run) and _may_run_anything(action) and id(action) not in wrappers:
            carried[at] = f"it would run outside the sandbox, as {why}"
            if not any(id(outer) in reasons for outer in _with_wrappers(action)):
                carried[at] += "; as two calls, this part would pass in the sandbox"
    asks = dict.fromkeys(requested, "the agent asks to run it outside the sandbox")
    return Placement(replace(call, sandboxed=False, memo={}), asks, carried)


class _Line:
    """The actions of one call, held against what the sandbox would give them."""

    def __init__(self, call: Call, state: GateState) -> None:
        self._call, self._state = call, state
        self._policy = state.placing_policy or state.whole_policy
        self.runs = [action for action in call.actions if isinstance(action, Run)]
        rules = self._policy.settings.outside
        self._listed = [run for run in self.runs if any(rule.allows(run, call) for rule in rules)]

    def reasons(self) -> Iterator[tuple[int, str]]:
        """The `id` of each action that belongs outside, and why it does."""
        for run in self._listed:
            yield id(run), f"the policy's `outside` lists `{brief(run.text, 60)}`"
        for run in self.runs:
            if run.needs and not self._sandbox_serves(run):
                yield id(run), f"`{brief(run.text, 60)}` {_NEEDS[run.needs]}"
        for action in self._call.actions:
            if isinstance(action, Write | Delete) and type(action.path) is str and not self._is_writable(action.path):
                shown = brief(self._call.workspace.relative(action.path), 60)
                yield id(action.by or action), f"`{shown}` is read-only there"

    def requested(self) -> list[int]:
        """The positions of the actions that the agent asks to run outside, unless the policy lists one of them."""
        call, flag = self._call, self._call.tool.leaves_sandbox
        if flag and call.view.get(flag) not in (None, False, "false") and not self._listed:
            return [at for at, action in enumerate(call.actions) if _needs_a_rule(action)]
        positions: list[int] = []
        granted = {id(outer) for run in self._listed for outer in _with_wrappers(run)}
        for request in (run for run in self.runs if _is_request(run) and id(run) not in granted):
            inside = [at for at, action in enumerate(call.actions) if _is_started_by(request, action)]
            positions += inside or [at for at, action in enumerate(call.actions) if action is request]
        return positions

    def _sandbox_serves(self, run: Run) -> bool:
        if run.needs == "settings":
            return self._is_in_new_repository(run)
        if run.needs != "network":
            return False
        hosts = self._hosts.get(id(run), ())
        return bool(hosts and all(map(_is_loopback, hosts))) or self._has_network

    @cached_property
    def _hosts(self) -> dict[int, list[str]]:
        hosts: dict[int, list[str]] = {}
        for action in self._call.actions:
            if isinstance(action, Fetch):
                hosts.setdefault(id(action.by), []).append(action.host)
        return hosts

    @cached_property
    def _has_network(self) -> bool:
        entered = [self._call.cwd, *(run.cwd for run in self.runs if run.cwd)]
        allowed, denied = allowed_and_denied_domains(
            entry.rule for entry in (*self._policy.entries(), *self._policy.entries_in(entered))
        )
        return Confinement("", (), domains=allowed, denied_domains=denied).allows_every_host

    def _is_in_new_repository(self, run: Run) -> bool:
        """Whether `run` is about a repository that this line makes. The sandbox protects only those that exist."""
        return run.cwd is not None and any(run is init or within(run.cwd, top) for init, top in self._new_repositories)

    @cached_property
    def _new_repositories(self) -> list[tuple[Run, str]]:
        named = {id(action.by): action.path for action in self._call.actions if isinstance(action, Write)}
        inits = [run for run in self.runs if run.needs == "settings" and ("init",) in run.shape.subcommands]
        tops = ((run, named.get(id(run), run.cwd)) for run in inits)
        return [
            (run, top)
            for run, top in tops
            if type(top) is str and self._is_writable(f"{top}/.git/config") and not os.path.lexists(f"{top}/.git")
        ]

    def _is_writable(self, path: str) -> bool:
        # A worktree that the line itself adds does not count, as the sandbox can open only a folder that exists.
        workspace = in_repository(with_whole_checkout(self._state.workspace))
        settings = (f"{git}/{name}" for git in self._git_folders for name in GIT_SETTINGS)
        tops = (workspace.root, *workspace.worktrees, *workspace.enclosing)
        hooks = (f"{top}/{name}" for top in tops for name in RESERVED_SETTINGS)
        is_open = workspace.contains(path) or within(path, "/tmp")  # If /tmp is no root, the sandbox has its own.
        locked = (*settings, *(_locked_for(file, path, workspace.roots) for file in hooks))
        return is_open and not any(within(path, protected) for protected in locked)

    @cached_property
    def _git_folders(self) -> set[str]:
        root = self._call.workspace.root
        return {f"{root}/.git", checkout_of(root).common}


def _locked_for(file: str, path: str, roots: tuple[str, ...]) -> str:
    """What the sandbox locks to protect a file of hook settings: that, or the folder that exists and lacks it."""
    folder = os.path.dirname(file)
    if not (file.endswith((".json", ".toml")) and within(path, folder)) or any(within(root, folder) for root in roots):
        return file
    return folder if os.path.isdir(folder) and not os.path.exists(file) else file


def _with_wrappers(run: Run | None) -> Iterator[Run]:
    while run is not None:
        yield run
        run = run.parent


def _may_run_anything(run: Run) -> bool:
    """Whether only confinement makes `run` safe. git's own commands can run no more than its `push` and `pull` can."""
    is_plain = not (run.opaque or run.must_spell) and run.shape.programs[0] in ("git", "cd", "pushd", "popd")
    return not (run.known or run.free or is_plain)


def _is_request(run: Run) -> bool:
    """Whether this is `gatepost outside -- COMMAND`."""
    return (
        run.shape.programs[:1] == ("gatepost",) and ("outside",) in run.shape.subcommands and bool(run.shape.operands)
    )


def _is_started_by(wrapper: Run, action: Action) -> bool:
    return isinstance(action, Run) and not action.free and any(run is wrapper for run in _with_wrappers(action.parent))


def _needs_a_rule(action: Action) -> bool:
    return isinstance(action, Unknown | Use) or (isinstance(action, Run) and not action.free)


def _is_loopback(host: str) -> bool:
    """A host that only starts like it counts too, as in `localhost:$PORT`. If that is wrong, the request just fails."""
    return _LOOPBACK.match(f"{host.prefix}?" if isinstance(host, Dynamic) else host) is not None
