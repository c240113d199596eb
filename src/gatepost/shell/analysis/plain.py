"""A short way for the commonest lines: a program or a pipeline with literal words, which is seen only to read files.

It only saves time. It gives what following the parsed line would, and leaves every other line to that.
What the words of the latest commands say is remembered. The disk is looked at afresh for each call.
"""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from functools import lru_cache

from msgspec import Struct

from gatepost.actions import Action, Read, Run, Shape
from gatepost.paths.disk import lexical, resolve
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.shell.analysis.branches import may_change_tracking
from gatepost.shell.analysis.dialects import BUILTINS, ZSH_BUILTINS
from gatepost.shell.analysis.files import FileRecorder
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.mentions import are_paths, files_at, files_named, without_prose
from gatepost.shell.analysis.printing import KEEP_PROSE, prose_of
from gatepost.shell.analysis.state import State
from gatepost.shell.catalogue import Catalogue
from gatepost.shell.catalogue.invocation import FileUse, Invocation
from gatepost.shell.syntax import RESERVED

_MAX_LENGTH = 1000
_MAX_REMEMBERED = 256
"""How many commands keep what their words say. An agent runs the same few tests again and again."""
_PIPE = " | "
_NOT_ESCAPABLE = r"[ !#%-\[\]-_a-~]"
_BARE = r"(?<= )(?!=)[0-9A-Za-z_./+,:@%=^-]++(?!['\"])"
_SINGLE_QUOTED = r"(?<=')[ -&(-~]*+(?=')"
_DOUBLE_QUOTED = rf'(?<=")(?:{_NOT_ESCAPABLE}++|\\{_NOT_ESCAPABLE})*+(?=")'
# Each word is captured without its quotes. In a plain command, nothing is left between the words.
_split_at_words = re.compile(rf" ['\"]?+({_BARE}|{_SINGLE_QUOTED}|{_DOUBLE_QUOTED})['\"]?").split
"""Nothing in such a word can expand. zsh would expand one that starts with `=`."""
_program_in = lru_cache(maxsize=128)(re.compile(r"(?:[\w.-]++/)*+([a-z][a-z0-9._-]*+)", re.ASCII).fullmatch)
_NEED_THE_PARSER = frozenset((*BUILTINS, *ZSH_BUILTINS, *RESERVED))


class _Command(Struct, frozen=True):
    """What the words of a plain command say, wherever it runs and whatever is on the disk."""

    argv: tuple[str, ...]
    shape: Shape
    known: bool
    prose: tuple[str, ...]
    reads: tuple[FileUse, ...]
    are_simple: bool
    """Each of `reads` is just a `Read` of its word, unless that leads to a folder."""
    opaque_words: Sequence[str] | None = None
    """The arguments that may name files. None if the command is understood."""
    are_paths: bool = False
    """Each of `opaque_words` is taken for a path as it stands."""


def plain_actions(
    text: str, workspace: Workspace, cwd: str, catalogue: Catalogue, walker: Walker, substitutes: Container[str]
) -> list[Action] | None:
    """The actions of a plain line, which are the same in each dialect. None for any other line."""
    if len(text) > _MAX_LENGTH or "/dev/" in text or "/proc/" in text:
        return None
    remembered: dict[str, _Command] = catalogue.plain_commands
    actions: list[Action] = []
    at, line = 0, None  # Most commands need no `Line`.
    for written in text.split(_PIPE):  # A cut inside quotes leaves a piece that is not plain.
        if (command := remembered.get(written)) is None:
            if (command := _read(written, catalogue)) is None:
                return None
            if len(remembered) >= _MAX_REMEMBERED:
                remembered.clear()
            remembered[written] = command
        if command.argv[0] in substitutes:
            return None
        span = at, at + len(written)
        if command.opaque_words is None:
            run = Run(command.argv, command.shape, span, written, known=command.known, prose=command.prose, cwd=cwd)
        elif at:  # It may run what comes down the pipe.
            return None
        else:
            if command.are_paths:
                mentions = files_at(command.opaque_words, cwd)
            else:
                line = Line(text, text, workspace, catalogue, walker, actions=actions)
                mentions = files_named(line, command.opaque_words, "", cwd)
            run = Run(
                command.argv, command.shape, span, written, opaque=True, mentions=mentions, prose=command.prose, cwd=cwd
            )
        actions.append(run)
        for use in command.reads:
            place = resolve(use.word, cwd) if command.are_simple else None
            if place and not (use.tree and place.kind == "folder"):
                actions.append(Read(place.path, lexical(use.word, cwd) if place.links else place.path, span, run))
            elif at:
                return None
            else:
                line = line or Line(text, text, workspace, catalogue, walker, actions=actions)
                FileRecorder(line, State(cwd, {}, pwd=cwd), span, run).use(use)
        at += len(written) + len(_PIPE)
    return None if line and line.has_unknowns else actions


def _read(written: str, catalogue: Catalogue) -> _Command | None:
    """None if the command is not plain, or does more than read files."""
    pieces = _split_at_words(" " + written)
    argv = tuple(pieces[1::2])
    if any(pieces[::2]) or argv[0] in _NEED_THE_PARSER or not (program := _program_in(argv[0])):
        return None
    name = program[1]
    invocation = catalogue.read(argv if argv[0] == name else (name, *argv[1:]))
    shape, reads = invocation.shape, invocation.files
    only_files = Invocation(shape, invocation.understood, invocation.known, files=reads)
    if invocation != only_files or shape.equivalents:
        return None
    prose: tuple[str, ...] = ()
    if shape.programs[0] in KEEP_PROSE:
        if may_change_tracking(shape):
            return None
        prose = prose_of(argv, shape, to_file=False)
    are_simple = True
    for use in reads:
        if use.access != "read":
            return None
        if not (type(use.word) is str and use.word and use == FileUse("read", use.word, (), use.tree)):
            are_simple = False
    if invocation.understood and argv[0] == name:
        return _Command(argv, shape, invocation.known, prose, reads, are_simple)
    if are_paths(argv[1:]):
        return _Command(argv, shape, False, prose, reads, are_simple, argv[1:], are_paths=True)
    return _Command(argv, shape, False, prose, reads, are_simple, without_prose(argv[1:], shape))
