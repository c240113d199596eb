"""What the adapters share: a session, as seen from a host that has its own tools and its own way to pause."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.digests import digest_of
from gatepost.engine.probes import strictest_folder
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import GatepostError, UsageError
from gatepost.gate import Gate
from gatepost.hosts.frameworks.host_tools import HostTool, describe_tool, has_own_paths, with_absolute_paths
from gatepost.paths.workspace import PathLike
from gatepost.session.approvals import Approval, ApprovalRequest, Approver
from gatepost.session.options import CallOptions, Defer, HostLock, Refusal, SessionOptions
from gatepost.session.results import Result
from gatepost.session.sessions import Session, SyncSession, entry_of
from gatepost.tools.spec import Tool
from gatepost.verdicts import Verdict, label

GateOrSession: TypeAlias = Gate | Session | SyncSession
K = TypeVar("K")
V = TypeVar("V")

MAX_REMEMBERED = 10_000
NOT_STARTED = "The call was cancelled: the request was interrupted"


class MissingExtra(GatepostError, ImportError):
    """An adapter was imported without its framework."""


class Interrupted(GatepostError):
    """A policy ended the run with `Deny(interrupt=True)`. The session lives on."""

    def __init__(self, result: Result, messages: Sequence[Any] = ()) -> None:
        why = result.verdict.reason if result.verdict.decision == "deny" else "another call of its session was denied"
        super().__init__(f"the run was interrupted: {why}")
        self.result = result
        self.messages = list(messages)
        """The conversation so far, where the framework gives it."""


@contextmanager
def requiring_extra(name: str) -> Iterator[None]:
    """Wrap the imports that an optional dependency provides, so that a missing one says how to install it."""
    try:
        yield
    except ImportError as error:
        problem = f"this needs the `{name}` extra: {error}"
        raise MissingExtra(problem, help=f"pip install 'gatepost[{name}]'") from error


class HostCall(Struct, frozen=True):
    """A call, as its host gives it."""

    name: str
    input: Any
    id: str | None = None
    tool: HostTool | None = None
    """What the host says of its tool. None for one of gatepost's own, which the session runs."""
    folders: tuple[str, ...] = ()
    """Where the tool may start its relative paths, the likeliest first."""
    cwd: str | None = None
    """Where it does start them, if the host says."""

    @property
    def digest(self) -> str:
        change = self.tool.spec.change if self.tool and self.tool.spec else ""
        return digest_of(self.name, self.input, *([change] if change else []))


class AskedQuestion(Struct, frozen=True):
    """What a person was asked about. An approval holds for this alone. Paused LangGraph runs store it as JSON."""

    call_digest: str = msgspec.field(name="given")
    """A digest of the call as the host gave it."""
    asks_digest: str = msgspec.field(name="asked")
    """A digest of what would run, and of the actions that need approval."""
    reason: str

    @classmethod
    def of(cls, call: HostCall, verdict: Verdict) -> AskedQuestion:
        asks = sorted(label(finding.action) for finding in verdict.asks)
        return cls(call.digest, digest_of(verdict.input, asks, *sorted(verdict.limits)), verdict.reason)


class Reply(Struct, frozen=True):
    """A person's answer, given through the host's own prompt."""

    approval: Approval
    shown: AskedQuestion | None = None
    """None if the pause is not remembered. The host's prompt showed the call as it is given."""

    @property
    def refuses(self) -> bool:
        return self.approval.decision != "allow"

    def covers(self, call: HostCall, verdict: Verdict) -> bool:
        """Whether this answers the question that the call now raises."""
        if self.shown and self.shown.call_digest == call.digest:
            return self.shown.asks_digest == AskedQuestion.of(call, verdict).asks_digest
        return digest_of(verdict.input) == digest_of(call.input)  # the person wrote this input, or saw just it


class BoundedDict(dict[K, V]):
    """A dict that forgets its oldest item when full. Adapters keep paused calls in one, as some never resume."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        if len(self) > MAX_REMEMBERED:
            self.pop(next(iter(self)), None)


class FrameworkBridge:
    """Takes a host's calls through one session."""

    def __init__(self, source: GateOrSession, host: str, options: SessionOptions, cwd: PathLike | None = None) -> None:
        if isinstance(source, Gate):
            source = source.session(**cast("SessionOptions", {"host": host, **options}))
        elif not isinstance(source, Session | SyncSession):
            raise UsageError(f"`{type(source).__name__}` is not a gate or a session", help="pass `Gate(…)`")
        elif options:
            problem = f"`{next(iter(options))}` cannot be set on a session that is already open"
            raise UsageError(problem, help="give it to `gate.session(…)`, or pass the gate")
        self.session, self.entry = source, entry_of(source)
        self._cwd = None if cwd is None else os.path.abspath(cwd)
        self.known_calls: Counter[str | None] | None = None
        """For a conversation that may also go on elsewhere, how many calls of each id the session knows of."""

    def gate_state(self) -> GateState:
        """The gate's policy, workspace and tools at this moment."""
        return self.entry.setup.gate_state()

    @property
    def has_approver(self) -> bool:
        return self.entry.setup.on_approval is not None

    @property
    def dry_run(self) -> bool:
        return self.entry.setup.is_dry_run(self.gate_state())

    async def decide(
        self,
        call: HostCall,
        *,
        pause: Defer = False,
        reply: Reply | None = None,
        approver: Approver | None = None,
        hold: HostLock | None = None,
    ) -> Result:
        """Take a call through the session. If it is allowed, the host must run `result.input` and nothing else.

        An ask goes to the session's approver; failing that to `reply` or `approver`; failing that it is `deferred`
        if `pause` says so, and else denied. It is also deferred if `reply` was to another question.
        """
        given, options = self._prepare(call, pause, reply, approver)
        return self._finish(call, given, options, await self.entry.submit(given, replace(options, lock=hold)))

    def decide_blocking(self, call: HostCall, *, pause: Defer = False, reply: Reply | None = None) -> Result:
        given, options = self._prepare(call, pause, reply, None)
        return self._finish(call, given, options, self.entry.submit_blocking(given, options))

    def _prepare(
        self, call: HostCall, pause: Defer, reply: Reply | None, approver: Approver | None
    ) -> tuple[ToolCall, CallOptions]:
        refusal = tool = cwd = None
        if reply and reply.refuses:
            refusal = Refusal(reply.approval, reply.shown.reason if reply.shown else "")
        elif reply and not self.has_approver:

            async def answer(_: ApprovalRequest) -> Approval:
                return reply.approval

            def is_outdated(verdict: Verdict) -> bool:
                return verdict.decision == "ask" and not reply.covers(call, verdict)

            approver, pause = answer, is_outdated
        if call.tool:
            state = self.entry.state()
            tool = describe_tool(call.name, call.tool, state.tools)
            cwd = strictest_folder(self._folders(call, tool, state.workspace.root), tool, call.input, state)
        options = CallOptions(
            call_id=call.id, runs=not tool, defer=pause, comes_back=True, tool=tool, approver=approver, refusal=refusal
        )
        return ToolCall(call.name, call.input, cwd), options

    def _folders(self, call: HostCall, tool: Tool, workspace: str) -> Sequence[str]:
        """The folders in which the tool may start its relative paths."""
        if known := call.cwd or self._cwd:
            return (known,)
        if call.tool and isinstance(call.input, dict) and has_own_paths(tool, call.tool.filled(tool, call.input)):
            return call.folders[:1] or (workspace,)
        return call.folders or (os.getcwd(), workspace)

    def _finish(self, call: HostCall, given: ToolCall, options: CallOptions, result: Result) -> Result:
        """Where the tool's own folder was a guess, hand it absolute paths, so that it opens what was judged."""
        if result.outcome != "deferred" and self.known_calls is not None:
            self.known_calls[call.id] += 1
        if not (call.tool and options.tool and result.allowed) or call.cwd or self._cwd:
            return result
        return replace(
            result,
            input=with_absolute_paths(options.tool, call.tool.filled(options.tool, result.input), str(given.cwd)),
        )


def question(result: Result) -> dict[str, Any]:
    """What a paused call puts to a person, ready for JSON."""
    verdict = result.verdict
    input = msgspec.to_builtins(verdict.input, enc_hook=str)
    return {"tool": verdict.tool, "input": input, **verdict.as_dict()}


def is_refusal(output: object) -> bool:
    """Whether this reads like what a model is told of a call that the gate did not let run."""
    starts = ("Permission denied: ", "Nobody answered in time", "The call was cancelled: ")
    return isinstance(output, str) and output.startswith(starts)


def approvers_note(result: Result) -> str:
    """What the model should read beside an allowed call's output."""
    return f"Note from the approver: {result.note}" if result.note else ""
