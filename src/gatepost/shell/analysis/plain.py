"""A short way for the commonest lines: a program or a pipeline with literal words, which is seen only to read files.

It only saves time. It gives what following the parsed line would, and leaves every other line to that.
"""

from __future__ import annotations

import re
from collections.abc import Container

from gatepost.actions import Read, Run
from gatepost.paths.disk import lexical, resolve
from gatepost.shell.analysis.dialects import BUILTINS, ZSH_BUILTINS
from gatepost.shell.analysis.files import FileRecorder
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.mentions import files_named, without_prose
from gatepost.shell.analysis.printing import KEEP_PROSE
from gatepost.shell.analysis.state import State
from gatepost.shell.catalogue.invocation import FileUse, Invocation
from gatepost.shell.syntax import RESERVED

_MAX_LENGTH = 1000
_NOT_ESCAPABLE = r"[ !#%-\[\]-_a-~]"
_WORD = rf"""(?!=)[\w./+,:@%=^-]++|'[ -&(-~]*+'|"(?:{_NOT_ESCAPABLE}++|\\{_NOT_ESCAPABLE})*+\""""
"""Nothing in such a word can expand. zsh would expand one that starts with `=`."""
_PROGRAM = r"(?:[\w.-]++/)*+([a-z][a-z0-9._-]*+)"
_command_at = re.compile(rf"({_PROGRAM}(?: (?:{_WORD}))*+)(?: \| (?=.)|\Z)", re.ASCII).match
_words_in = re.compile(r"""'([^']*)'|"([^"]*)"|([^ ]+)""").findall
_NEED_THE_PARSER = frozenset((*BUILTINS, *ZSH_BUILTINS, *RESERVED))


def follow_if_plain(line: Line, cwd: str, substitutes: Container[str]) -> bool:
    """Add the actions of a plain line, which are the same in each dialect. On False, `line` is of no further use."""
    text, at = line.text, 0
    if len(text) > _MAX_LENGTH or "/dev/" in text or "/proc/" in text:
        return False
    while found := _command_at(text, at):
        command, name = found.groups()
        if name in _NEED_THE_PARSER or name in substitutes:
            return False
        argv = tuple(map("".join, _words_in(command)) if "'" in command or '"' in command else command.split(" "))
        invocation = line.catalogue.read(argv if argv[0] == name else (name, *argv[1:]))
        shape, span = invocation.shape, found.span(1)
        only_files = Invocation(shape, invocation.understood, invocation.known, files=invocation.files)
        if invocation != only_files or shape.equivalents or shape.programs[0] in KEEP_PROSE:
            return False
        if invocation.understood and argv[0] == name:
            run = Run(argv, shape, span, command, known=invocation.known, cwd=cwd)
        elif at:  # It may run what comes down the pipe.
            return False
        else:
            mentions = files_named(line, without_prose(argv[1:], shape), "", cwd)
            run = Run(argv, shape, span, command, opaque=True, mentions=mentions, cwd=cwd)
        line.actions.append(run)
        for use in invocation.files:
            word = use.word
            if use == FileUse("read", word) and type(word) is str and word and (place := resolve(word, cwd)):
                line.actions.append(Read(place.path, lexical(word, cwd), span, run))
            elif use.access == "read" and not at:
                FileRecorder(line, State(cwd, {}, pwd=cwd), span, run).use(use)
            else:
                return False
        if (at := found.end()) == len(text):
            return not line.has_unknowns
    return False
