"""The builtins that change the shell or evaluate their arguments. The catalogue has the rest."""

from __future__ import annotations

import re
from collections.abc import Mapping

from msgspec.structs import replace

from gatepost.actions import Dynamic, Run
from gatepost.regexes import regex
from gatepost.shell.analysis import declarations, directories
from gatepost.shell.analysis.assignments import checked_name, set_variable
from gatepost.shell.analysis.expansion import Expansion
from gatepost.shell.analysis.line import Command, Line
from gatepost.shell.analysis.mentions import files_named
from gatepost.shell.analysis.programs import run_program
from gatepost.shell.analysis.shell_commands import DECLARATIONS, Builtin, either, record, split_options
from gatepost.shell.analysis.state import UNKNOWN, Number, Outcome, State, merged, splits

_SAFE_SET_OPTIONS = frozenset(("errexit", "nounset", "pipefail", "xtrace", "verbose", "noclobber", "errtrace"))
_GLOB_OPTIONS = frozenset(("nullglob", "failglob", "dotglob", "globstar", "nocaseglob"))
_ASSIGNING_FORMAT = regex(r"%[^a-zA-Z%]*[hjlLtz]*n")


def _idle(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state, free=True)
    return either(state)


def _harmless(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state)
    return either(state)


def _not_followed(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state, known=False)
    line.unknown(f"`{command.argv[0]}` can run commands or change what later ones mean", command.span)
    return either(state.forgetful(moved=False))


def _harmless_with(*allowed: str) -> Builtin:
    """A builtin that is harmless with these options and with operands that define nothing."""

    def builtin(line: Line, command: Command, state: State) -> Outcome:
        plain = all(type(w) is str and (w in allowed or (w[:1] != "-" and "=" not in w)) for w in command.argv[1:])
        return (_harmless if plain else _not_followed)(line, command, state)

    return builtin


def _wait(line: Line, command: Command, state: State) -> Outcome:
    words = tuple(word for word in command.argv if not isinstance(word, Number))
    plain = all(type(word) is str and (word == "-n" or not word.startswith("-")) for word in words)
    return (_harmless if plain else _not_followed)(line, command, state)


def _exit(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state)
    return either(state) if _has_too_many(line, command, state) else ([], [])


def _has_too_many(line: Line, command: Command, state: State) -> bool:
    """Whether a builtin that takes one number may have more, which drops the rest of the line."""
    if too_many := len(command.argv) > 2 or any(map(splits, command.argv)):
        line.may_abort(state)
    return too_many


def _leave(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state, free=True)
    _has_too_many(line, command, state)
    line.spend(len(line.jumps))
    line.jumps += ((command.argv[0], state),)
    return either(state)  # outside a loop or a function, it does nothing


def _test(line: Line, command: Command, state: State) -> Outcome:
    words = command.argv[1:]
    for word, following in zip(words, (*words[1:], ""), strict=False):
        may_be_v = word in ("-v", "-R") or (
            isinstance(word, Dynamic) and not isinstance(word, Number) and word.may_be_option
        )
        may_hold_code = "[" in following or (isinstance(following, Dynamic) and not isinstance(following, Number))
        if splits(word) or (may_be_v and may_hold_code):
            record(line, command, state, known=False)
            line.unknown("`test -v` on a name with a subscript can run commands; quote each expansion", command.span)
            return either(state)
    return _harmless(line, command, state)


def _printf(line: Line, command: Command, state: State) -> Outcome:
    parsed = split_options(command.argv, "", "v")
    if parsed is None:
        return _not_followed(line, command, state)
    options, words = parsed
    # `%n` assigns to the variable that its argument names.
    if (len(words) > 1 or any(map(splits, words))) and (
        isinstance(words[0], Dynamic) or _ASSIGNING_FORMAT.search(words[0].replace("%%", ""))
    ):
        return _not_followed(line, command, state)
    record(line, command, state)
    return either(_read_into(line, command, state, [value for _, value in options]))


def _read_into(line: Line, command: Command, state: State, words: list[str]) -> State:
    for word in words:
        if name := checked_name(line, word, command.span):
            state = set_variable(line, state, name, UNKNOWN, command.span)
        else:
            state = state.forgetful(moved=False)
    return state


def _reader(flags: str, valued: str) -> Builtin:
    def builtin(line: Line, command: Command, state: State) -> Outcome:
        parsed = split_options(command.argv, flags, valued)
        if parsed is None:
            return _not_followed(line, command, state)
        # `IFS= read` only changes how this one line of input is cut.
        record(line, replace(command, env=tuple(pair for pair in command.env if pair[0] != "IFS")), state)
        arrays = [value for letter, value in parsed[0] if letter == "a"]
        for name in arrays if command.argv[0] == "read" else parsed[1]:
            state = state.with_array(name)
        return either(_read_into(line, command, state, [*arrays, *parsed[1]]))

    return builtin


def _getopts(line: Line, command: Command, state: State) -> Outcome:
    if len(command.argv) < 3 or type(command.argv[1]) is not str or command.argv[1].startswith("-"):
        return _not_followed(line, command, state)
    record(line, command, state)
    return either(_read_into(line, command, state, [command.argv[2]]))


def _let(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state)
    expansion = Expansion(line, state)
    unfinished: list[State] = []
    for word in command.argv[1:]:
        before = expansion.state
        if not expansion.evaluate(word, command.span):
            unfinished += (before, expansion.state)
    return [expansion.state], merged(unfinished, [expansion.state])


def _set(line: Line, command: Command, state: State) -> Outcome:
    words = list(command.argv[1:])
    record(line, command, state, known=bool(words))  # alone, it prints every variable
    while words and type(words[0]) is str and re.fullmatch(r"[-+][eEuxvCfo]+", words[0]):
        word = words.pop(0)
        if "f" in word:
            state = replace(state, plain_globs=False)
        for _ in range(word.count("o")):
            if words and words.pop(0) not in _SAFE_SET_OPTIONS:
                return _not_followed(line, command, state)
    if not words:
        return either(state)
    if words[0] == "--" and type(words[0]) is str:
        words.pop(0)
    elif isinstance(words[0], Dynamic) or words[0].startswith(("-", "+")):
        return _not_followed(line, command, state)
    return either(state.given(words, ordered=not command.shuffled))


def _shift(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state)
    _has_too_many(line, command, state)
    line.spend(8 * len(state.arguments or ()))
    count = command.argv[1] if len(command.argv) == 2 else "1" if len(command.argv) == 1 else ""
    arguments = state.arguments
    if arguments is None or type(count) is not str or not re.fullmatch(r"[0-9]{1,6}", count):
        return either(replace(state, arguments=None))
    if int(count) >= len(arguments):
        return either(state)
    return either(replace(state, arguments=(arguments[0], *arguments[1 + int(count) :])))


def _shopt(line: Line, command: Command, state: State) -> Outcome:
    parsed = split_options(command.argv, "supq", "")
    changes = parsed is None or any(letter in "su" for letter, _ in parsed[0])
    if parsed is None or (changes and not _GLOB_OPTIONS.issuperset(parsed[1])):
        return _not_followed(line, command, state)
    record(line, command, state)
    return either(replace(state, plain_globs=False) if changes else state)


def _eval(line: Line, command: Command, state: State) -> Outcome:
    run = record(line, command, state, free=True)
    words = command.argv[2:] if command.argv[1:2] == ("--",) else command.argv[1:]
    if any(isinstance(word, Dynamic) for word in words):
        line.unknown("`eval` runs text that is not known in advance", command.span)
        return either(state.forgetful(moved=False))
    return line.script(" ".join(words), state, command.span, run)


def _source(line: Line, command: Command, state: State) -> Outcome:
    mentions = files_named(line, command.argv[1:], "", state.cwd or line.workspace.root)
    record(line, command, state, known=False, mentions=mentions)
    if any(isinstance(word, Dynamic) or word.startswith(("/dev/", "/proc/")) for word in command.argv[1:3]):
        line.unknown("the shell runs text that is not known in advance", command.span)
    return either(state.forgetful(moved=False))


def _trap(line: Line, command: Command, state: State) -> Outcome:
    words = command.argv[2:] if command.argv[1:2] == ("--",) else command.argv[1:]
    if any(isinstance(word, Dynamic) for word in words):
        return _not_followed(line, command, state)
    run = record(line, command, state)
    if len(words) > 1 and words[0] not in ("", "-", "-p"):
        line.traps += ((words[0], run, state),)
        if not {signal.upper() for signal in words[1:]} <= {"EXIT", "0"}:
            line.unknown("a trap can run between any two commands, and change what the second does", command.span)
    return either(state)


def _inner(command: Command, words: list[str], run: Run) -> Command:
    text = command.text.partition(" ")[2].lstrip() if len(words) == len(command.argv) - 1 and not command.env else ""
    return replace(command, argv=tuple(words), text=text or " ".join(words), parent=run)


def _command(line: Line, command: Command, state: State) -> Outcome:
    parsed = split_options(command.argv, "pvV" if command.argv[0] == "command" else "", "")
    if parsed is None:
        return _not_followed(line, command, state)
    if not parsed[1] or any(letter in "vV" for letter, _ in parsed[0]):
        return _harmless(line, command, state)
    run = record(line, replace(command, env=()), state, free=True)
    with line.deeper():
        succeeded, failed = line.dispatch(_inner(command, parsed[1], run), state)
    return succeeded, [*failed, state]


def _exec(line: Line, command: Command, state: State) -> Outcome:
    parsed = split_options(command.argv, "cl", "a")
    if parsed is None:
        return _not_followed(line, command, state)
    # With an option, the program may behave as another: a login shell, or any name that busybox answers to.
    run = record(line, replace(command, env=()), state, known=False, free=not parsed[0])
    if parsed[1]:
        run_program(line, _inner(command, parsed[1], run), state.forgetful(moved=False) if parsed[0] else state)
    return either(state)


BUILTINS: Mapping[str, Builtin] = {
    **dict.fromkeys(("true", ":", "false"), _idle),
    **dict.fromkeys(("break", "continue", "return"), _leave),
    **dict.fromkeys(("test", "["), _test),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("command", "builtin"), _command),
    **dict.fromkeys(("mapfile", "readarray"), _reader("t", "dnOsu")),
    **dict.fromkeys(DECLARATIONS, declarations.declare),
    **dict.fromkeys(("enable", "fc", "bind", "compgen", "complete", "compopt", "history", "fg"), _not_followed),
    "unset": declarations.unset,
    "cd": directories.cd,
    "pushd": directories.pushd,
    "popd": directories.popd,
    "dirs": _harmless_with("-l", "-p", "-v"),
    "alias": _harmless_with("-p"),
    "unalias": _harmless_with("-a"),
    "hash": _harmless_with("-r", "-t", "-l"),
    "jobs": _harmless_with("-l", "-p", "-r", "-s"),
    "wait": _wait,
    "exit": _exit,
    "printf": _printf,
    "read": _reader("rs", "adnNptu"),
    "getopts": _getopts,
    "let": _let,
    "set": _set,
    "shift": _shift,
    "shopt": _shopt,
    "eval": _eval,
    "trap": _trap,
    "exec": _exec,
}
