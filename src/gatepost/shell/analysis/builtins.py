"""The builtins that change the shell or evaluate their arguments, as `dialects.BUILTINS` lists them."""

from __future__ import annotations

import re
from typing import TypeGuard

from msgspec.structs import replace

from gatepost.actions import Dynamic, Run
from gatepost.regexes import regex
from gatepost.shell.analysis.declarations import follow_declare, follow_unset  # noqa: F401
from gatepost.shell.analysis.directories import follow_cd, follow_popd, follow_pushd  # noqa: F401
from gatepost.shell.analysis.expansion import Expansion
from gatepost.shell.analysis.internal_commands import not_followed, record_run, split_options
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.mentions import files_named
from gatepost.shell.analysis.programs import follow_program
from gatepost.shell.analysis.state import UNKNOWN, Number, Outcome, State, any_status, merged, splits
from gatepost.shell.analysis.variables import checked_name, set_variable

_SAFE_SET_OPTIONS = frozenset(("errexit", "nounset", "pipefail", "xtrace", "verbose", "noclobber", "errtrace"))
_GLOB_OPTIONS = frozenset(("nullglob", "failglob", "dotglob", "globstar", "nocaseglob"))
_LISTING_OPTIONS = {"alias": "-p", "dirs": "-l -p -v", "hash": "-r -t -l", "jobs": "-l -p -r -s", "unalias": "-a"}
_ASSIGNING_FORMAT = regex(r"%[^a-zA-Z%]*[hjlLtz]*n")


def follow_no_op(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_run(line, command, state, free=True)
    return any_status(state)


def _harmless(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_run(line, command, state)
    return any_status(state)


def follow_listing(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    """`alias` and the like are harmless with certain options, and with operands that define nothing."""
    allowed = _LISTING_OPTIONS[command.argv[0]].split()
    plain = all(type(w) is str and (w in allowed or (w[:1] != "-" and "=" not in w)) for w in command.argv[1:])
    return (_harmless if plain else not_followed)(line, command, state)


def follow_wait(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = tuple(word for word in command.argv if not isinstance(word, Number))
    plain = all(type(word) is str and (word == "-n" or not word.startswith("-")) for word in words)
    return (_harmless if plain else not_followed)(line, command, state)


def follow_exit(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_run(line, command, state)
    return any_status(state) if _may_have_extra_arguments(line, command, state) else ([], [])


def _may_have_extra_arguments(line: Line, command: ExpandedCommand, state: State) -> bool:
    """Whether a builtin that takes one number may be given more. Bash then skips the rest of the line."""
    if too_many := len(command.argv) > 2 or any(map(splits, command.argv)):
        line.may_abort(state)
    return too_many


def follow_jump(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_run(line, command, state, free=True)
    _may_have_extra_arguments(line, command, state)
    line.spend(len(line.jumps))
    line.jumps += ((command.argv[0], state),)
    return any_status(state)  # outside a loop or a function, it does nothing


def follow_test(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = command.argv[1:]
    for word, following in zip(words, (*words[1:], ""), strict=False):
        may_be_v = word in ("-v", "-R") or (_is_unknown_text(word) and word.may_be_option)
        if splits(word) or (may_be_v and ("[" in following or _is_unknown_text(following))):
            record_run(line, command, state, known=False)
            line.unknown("`test -v` on a name with a subscript can run commands; quote each expansion", command.span)
            return any_status(state)
    return _harmless(line, command, state)


def _is_unknown_text(word: str) -> TypeGuard[Dynamic]:
    return isinstance(word, Dynamic) and not isinstance(word, Number)


def follow_printf(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    parsed = split_options(command.argv, "", "v")
    if parsed is None:
        return not_followed(line, command, state)
    options, words = parsed
    # `%n` assigns to the variable that its argument names.
    if (len(words) > 1 or any(map(splits, words))) and (
        isinstance(words[0], Dynamic) or _ASSIGNING_FORMAT.search(words[0].replace("%%", ""))
    ):
        return not_followed(line, command, state)
    record_run(line, command, state)
    return any_status(_assign_unknown(line, command, state, [value for _, value in options]))


def _assign_unknown(line: Line, command: ExpandedCommand, state: State, words: list[str]) -> State:
    """The state once each variable that `words` name has a value that is not known."""
    for word in words:
        if name := checked_name(line, word, command.span):
            state = set_variable(line, state, name, UNKNOWN, command.span)
        else:
            state = state.forget_variables()
    return state


def follow_read(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    """`read`, and `mapfile`, whose operand is an array."""
    is_read = command.argv[0] == "read"
    parsed = split_options(command.argv, "rs", "adnNptu") if is_read else split_options(command.argv, "t", "dnOsu")
    if parsed is None:
        return not_followed(line, command, state)
    # `IFS= read` only changes how this one line of input is cut.
    record_run(line, replace(command, env=tuple(pair for pair in command.env if pair[0] != "IFS")), state)
    arrays = [value for letter, value in parsed[0] if letter == "a"]
    for name in arrays if is_read else parsed[1]:
        state = state.with_array(name)
    return any_status(_assign_unknown(line, command, state, [*arrays, *parsed[1]]))


def follow_getopts(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    if len(command.argv) < 3 or type(command.argv[1]) is not str or command.argv[1].startswith("-"):
        return not_followed(line, command, state)
    record_run(line, command, state)
    return any_status(_assign_unknown(line, command, state, [command.argv[2]]))


def follow_let(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_run(line, command, state)
    expansion = Expansion(line, state)
    unfinished: list[State] = []
    for word in command.argv[1:]:
        before = expansion.state
        if not expansion.evaluate(word, command.span):
            unfinished += (before, expansion.state)
    return [expansion.state], merged(unfinished, [expansion.state])


def follow_set(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = list(command.argv[1:])
    record_run(line, command, state, known=bool(words))  # alone, it prints every variable
    while words and type(words[0]) is str and re.fullmatch(r"[-+][eEuxvCfo]+", words[0]):
        word = words.pop(0)
        if "f" in word:
            state = replace(state, plain_globs=False)
        for _ in range(word.count("o")):
            if words and words.pop(0) not in _SAFE_SET_OPTIONS:
                return not_followed(line, command, state)
    if not words:
        return any_status(state)
    if words[0] == "--" and type(words[0]) is str:
        words.pop(0)
    elif isinstance(words[0], Dynamic) or words[0].startswith(("-", "+")):
        return not_followed(line, command, state)
    return any_status(state.with_arguments(words, ordered=not command.order_varies))


def follow_shift(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_run(line, command, state)
    _may_have_extra_arguments(line, command, state)
    line.spend(8 * len(state.arguments or ()))
    count = command.argv[1] if len(command.argv) == 2 else "1" if len(command.argv) == 1 else ""
    arguments = state.arguments
    if arguments is None or type(count) is not str or not re.fullmatch(r"[0-9]{1,6}", count):
        return any_status(replace(state, arguments=None))
    if int(count) >= len(arguments):
        return any_status(state)
    return any_status(replace(state, arguments=(arguments[0], *arguments[1 + int(count) :])))


def follow_shopt(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    parsed = split_options(command.argv, "supq", "")
    changes = parsed is None or any(letter in "su" for letter, _ in parsed[0])
    if parsed is None or (changes and not _GLOB_OPTIONS.issuperset(parsed[1])):
        return not_followed(line, command, state)
    record_run(line, command, state)
    return any_status(replace(state, plain_globs=False) if changes else state)


def follow_eval(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    run = record_run(line, command, state, free=True)
    words = command.argv[2:] if command.argv[1:2] == ("--",) else command.argv[1:]
    if any(isinstance(word, Dynamic) for word in words):
        line.unknown("`eval` runs text that is not known in advance", command.span)
        return any_status(state.forget_variables())
    return line.follow_script(" ".join(words), state, command.span, run)


def follow_source(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    mentions = files_named(line, command.argv[1:], "", state.cwd)
    record_run(line, command, state, known=False, mentions=mentions)
    if any(isinstance(word, Dynamic) or word.startswith(("/dev/", "/proc/")) for word in command.argv[1:3]):
        line.unknown("the shell runs text that is not known in advance", command.span)
    return any_status(state.forget_variables())


def follow_trap(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = command.argv[2:] if command.argv[1:2] == ("--",) else command.argv[1:]
    if any(isinstance(word, Dynamic) for word in words):
        return not_followed(line, command, state)
    run = record_run(line, command, state)
    if len(words) > 1 and words[0] not in ("", "-", "-p"):
        line.traps += ((words[0], run, state),)
        if not {signal.upper() for signal in words[1:]} <= {"EXIT", "0"}:
            line.unknown("a trap can run between any two commands, and change what the second does", command.span)
    return any_status(state)


def _inner_command(command: ExpandedCommand, words: list[str], run: Run) -> ExpandedCommand:
    """The command that `command`, `builtin` or `exec` goes on to run."""
    text = command.text.partition(" ")[2].lstrip() if len(words) == len(command.argv) - 1 and not command.env else ""
    return replace(command, argv=tuple(words), text=text or " ".join(words), parent=run)


def follow_command(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    parsed = split_options(command.argv, "pvV" if command.argv[0] == "command" else "", "")
    if parsed is None:
        return not_followed(line, command, state)
    if not parsed[1] or any(letter in "vV" for letter, _ in parsed[0]):
        return _harmless(line, command, state)
    run = record_run(line, replace(command, env=()), state, free=True)
    with line.nested():
        succeeded, failed = line.dispatch(_inner_command(command, parsed[1], run), state)
    return succeeded, [*failed, state]


def follow_exec(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    parsed = split_options(command.argv, "cl", "a")
    if parsed is None:
        return not_followed(line, command, state)
    # With an option, the program may behave as another: a login shell, or any name that busybox answers to.
    run = record_run(line, replace(command, env=()), state, known=False, free=not parsed[0])
    if parsed[1]:
        follow_program(line, _inner_command(command, parsed[1], run), state.forget_variables() if parsed[0] else state)
    return any_status(state)
