"""What a command prints, where the line shows it: text that it puts in a pipe, and secrets that reach the screen."""

from __future__ import annotations

from itertools import pairwise, zip_longest

from gatepost.actions import Dynamic, Secret, Shape, outline
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.catalogue.invocation import Invocation

_KEEP_MESSAGES = ("git", "gh", "glab", "hg", "jj", "svn")
KEEP_PROSE = frozenset(("echo", "printf", *_KEEP_MESSAGES))
"""The programs for which `prose_of` finds anything."""
MESSAGES = frozenset(("-m", "--message", "--body", "--title", "--notes", "--description", "--subject", "--comment"))
"""The options whose value is text for people."""


def note_echo(line: Line, command: ExpandedCommand) -> None:
    """Note the text that `echo`, `printf` or `cat` puts in a pipe, since the next command may run it."""
    name, *words = command.argv
    if not line.output.readers or name not in ("echo", "printf", "cat"):
        return
    if name == "cat":
        text = None if words else line.input_of(command)
    elif name == "echo" and all(type(word) is str and word[:1] != "-" and "\\" not in word for word in words):
        text = " ".join(words)
    else:
        parts = [outline(word) for word in words if word not in ("-e", "-n", "--")]
        if name == "printf" and parts[1:]:
            line.spend(len(parts[0]) * len(parts))
            first, *values = parts
            slots = max(first.count("%s"), 1)
            parts = [_filled(first, values[at : at + slots]) for at in range(0, len(values), slots)]
        text = " ".join(parts).replace("\\n", "\n")
        text = Dynamic(text, outline=text)
    if text:
        line.spend(len(text) + 8 * len(line.echoed))
        line.echoed += (text,)


def _filled(form: str, values: list[str]) -> str:
    return "".join(piece + value for piece, value in zip_longest(form.split("%s"), values, fillvalue=""))


def prose_of(argv: tuple[str, ...], shape: Shape, stdin: str | None = None, *, to_file: bool) -> tuple[str, ...]:
    """The texts that a command only stores, for people to read. `to_file` says that its output goes to a file."""
    program, words = shape.programs[0], argv[1:]
    if program in ("echo", "printf"):
        return words if to_file else ()
    if program not in _KEEP_MESSAGES:
        return ()
    values = {option.value for option in shape.options if option.value and not MESSAGES.isdisjoint(option.names)}
    values |= {value for option, value in pairwise(words) if option in MESSAGES}
    # With no input the last text is empty, so a deny rule's phrase is also found across an empty argument.
    return (*(word for word in words if word in values or word.partition("=")[2] in values), stdin or "")


def printed_by(command: ExpandedCommand, invocation: Invocation) -> tuple[Secret, ...]:
    """The secrets that a program writes to its standard output."""
    secrets = (*invocation.secrets, *(command.secrets if invocation.prints_arguments else ()))
    if not command.input_secrets or not invocation.known:
        return secrets
    from gatepost.shell.analysis.filters import passes_on

    return (*secrets, *(secret for secret in command.input_secrets if passes_on(invocation, secret)))


def shown(line: Line, command: ExpandedCommand, secrets: tuple[Secret, ...]) -> tuple[Secret, ...]:
    """Those of `secrets`, which `command` prints, that reach the screen or a file."""
    if not (secrets or command.secrets):
        return ()
    traced = command.secrets if line.traces else ()
    output = line.output
    if secrets and output.readers:
        from gatepost.shell.analysis.filters import get_through

        secrets = get_through(line, output.readers, secrets)
    if isinstance(output.end, list):
        output.end.extend(secrets)
    return tuple(dict.fromkeys((*traced, *(secrets if output.end in ("screen", "file") else ()))))
