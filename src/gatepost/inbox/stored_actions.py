"""The engine's actions for a waiting call, in a form that JSON can hold.

An approver may be on another machine, without the agent's files or tools, and so cannot analyse the call. The request
therefore carries the actions themselves, and an approver's rule is matched against them just as the engine would.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from gatepost.actions import Action, Delete, Dynamic, Fetch, FileAction, Read, Run, Unknown, Use, Write
from gatepost.audit.jsonable import jsonable
from gatepost.errors import UsageError
from gatepost.paths.workspace import Checkouts, Workspace
from gatepost.rules.call import Call
from gatepost.tools.spec import Input, Tool
from gatepost.verdicts import label

A = TypeVar("A", bound=Struct)


class _Dynamic(Struct, frozen=True, omit_defaults=True):
    written: str
    prefix: str
    splits: bool = False


_Word: TypeAlias = str | _Dynamic
_Kind: TypeAlias = Literal["run", "read", "write", "delete", "fetch", "use", "unknown"]
_FILE_KINDS: dict[str, type[FileAction]] = {"read": Read, "write": Write, "delete": Delete}
# No allow rule looks at the first four, which can be large. The others have a place of their own below.
_NOT_IN_REST = (
    *("mentions", "stdin", "carried", "prose"),
    *("text", "argv", "plain", "env", "must_spell", "known", "parent", "by", "option"),
)
_ONLY_IF_SET = ("needs", "kills_by_name", "secrets", "moved_to")


class _Command(Struct, frozen=True, omit_defaults=True):
    text: str
    argv: tuple[_Word, ...]
    plain: tuple[_Word, ...] | None
    env: tuple[tuple[str, _Word], ...]
    must_spell: tuple[str, ...]
    known: bool
    parent: int | None
    rest: dict[str, Any] = {}
    """All other fields of the `Run`, so a field that is added to it is carried without a change here."""


class _Ask(Struct, frozen=True, omit_defaults=True):
    kind: _Kind
    subject: _Word
    command: int | None
    """The position of the command that it is, or that does it."""
    option: tuple[str, ...]
    rest: dict[str, Any] = {}


class StoredActions(Struct, frozen=True, kw_only=True):
    roots: tuple[str, ...] = ()
    home: str = ""
    commands: tuple[_Command, ...] = ()
    """Each once, after its parent."""
    asks: tuple[_Ask, ...] = msgspec.field(default=(), name="steps")
    sandboxed: bool | msgspec.UnsetType = msgspec.UNSET
    worktrees: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    """Only those that hold a path which asks, so that the text stays the same while others come and go."""
    view: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    """The fields that rules see otherwise than the input has them: defaults, and paths made canonical."""

    def unpack(self, tool: str, input: Input) -> tuple[list[Action], Call]:
        """The actions that ask, and a call for rules to be matched in."""
        try:
            runs: list[Run] = []
            for command in self.commands:
                runs.append(_unpack_run(command, runs))
            asks = [_unpack_ask(ask, runs) for ask in self.asks]
            workspace = Workspace(self.roots[0], self.roots, self.home, partial(Checkouts, (), self.worktrees or ()))
        except (IndexError, msgspec.ValidationError):
            raise UsageError("the request is damaged, so no rule can be made from it") from None
        return asks, Call(
            name=tool,
            tool=Tool(name=tool),
            input=input,
            view={**input, **(self.view or {})},
            actions=(*asks, *runs),
            sandboxed=self.sandboxed is True,
            workspace=workspace,
            cwd=workspace.root,
        )


def pack(asks: Iterable[Action], call: Call, *, whole: bool = True) -> StoredActions:
    """Without `whole`, this gives only the fields that the first release stored."""
    commands: list[_Command] = []
    positions: dict[int, int] = {}

    def word(text: str) -> _Word:
        return _Dynamic(str(text), text.prefix, whole and text.splits) if isinstance(text, Dynamic) else text

    def rest(action: Action) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(action).items() if name not in _NOT_IN_REST}
        fields = {name: value for name, value in fields.items() if value or name not in _ONLY_IF_SET}
        return cast("dict[str, Any]", msgspec.to_builtins(fields, enc_hook=str, order="sorted")) if whole else {}

    def position(run: Run | None) -> int | None:
        if run is not None and id(run) not in positions:
            argv, plain = tuple(map(word, run.argv)), None if run.plain is None else tuple(map(word, run.plain))
            env, parent = tuple((name, word(value)) for name, value in run.env), position(run.parent)
            positions[id(run)] = len(commands)
            commands.append(_Command(run.text, argv, plain, env, run.must_spell, run.known, parent, rest(run)))
        return positions.get(id(run))

    def ask(action: Action) -> _Ask:
        kind, subject = label(action)
        if isinstance(action, Run):
            return _Ask("run", word(subject), position(action), ())
        if isinstance(action, FileAction | Fetch):
            subject = action.path if isinstance(action, FileAction) else action.host
        elif whole and isinstance(action, Use) and action.idle:  # a rule on any of the line's commands allows this
            for run in call.actions:
                position(run if isinstance(run, Run) else None)
        by, option = getattr(action, "by", None), getattr(action, "option", ())
        return _Ask(cast("_Kind", kind), word(subject), position(by), option, rest(action))

    asks = list(asks)
    packed, workspace = tuple(map(ask, asks)), call.workspace
    stored = StoredActions(roots=workspace.own_roots, home=workspace.home, commands=tuple(commands), asks=packed)
    if not whole:
        return stored
    held = {call.workspace.worktree_of(action.path) for action in asks if isinstance(action, FileAction)}
    if worktrees := tuple(sorted(filter(None, held))):
        inside = (worktree for worktree in worktrees if worktree in call.workspace.roots)
        stored = replace(stored, roots=(*stored.roots, *inside), worktrees=worktrees)
    view = {name: value for name, value in call.view.items() if name not in call.input or value != call.input[name]}
    return replace(stored, sandboxed=call.sandboxed, view=jsonable(view) or msgspec.UNSET)


def _text(word: _Word) -> str:
    return word if isinstance(word, str) else Dynamic(word.written, word.prefix, word.splits)


def _rebuilt(kind: type[A], required: dict[str, Any], rest: dict[str, Any], **own: Any) -> A:
    return replace(msgspec.convert(required | rest, kind), **own)


def _unpack_run(command: _Command, runs: list[Run]) -> Run:
    return _rebuilt(
        Run,
        {"argv": (), "shape": {"programs": [""]}},
        command.rest,
        argv=tuple(map(_text, command.argv)),
        text=command.text,
        env=tuple((name, _text(value)) for name, value in command.env),
        must_spell=command.must_spell,
        plain=None if command.plain is None else tuple(map(_text, command.plain)),
        known=command.known,
        parent=None if command.parent is None else runs[command.parent],
    )


def _unpack_ask(ask: _Ask, runs: list[Run]) -> Action:
    subject, run = _text(ask.subject), None if ask.command is None else runs[ask.command]
    if kind := _FILE_KINDS.get(ask.kind):
        return _rebuilt(kind, {"path": "", "given": str(subject)}, ask.rest, path=subject, by=run, option=ask.option)
    if ask.kind == "fetch":
        return _rebuilt(Fetch, {"host": ""}, ask.rest, host=subject, by=run)
    if ask.kind == "use":
        return _rebuilt(Use, {"tool": str(subject)}, ask.rest)
    return run or _rebuilt(Unknown, {"why": ""}, ask.rest, text=subject, span=(0, 0))
