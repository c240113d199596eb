"""The builtins that change the shell or evaluate their arguments, as `dialects.BUILTINS` lists them."""

from __future__ import annotations

import os
import re
from typing import TypeGuard

from msgspec.structs import replace

from gatepost.actions import Dynamic, Run, Secret
from gatepost.paths.disk import lexical
from gatepost.paths.workspace import within
from gatepost.regexes import regex
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.expansion import Expansion, variable_secrets
from gatepost.shell.analysis.functions import at_any_later_time
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.mentions import files_named
from gatepost.shell.analysis.printing import note_echo
from gatepost.shell.analysis.programs import follow_program, record_builtin
from gatepost.shell.analysis.state import UNKNOWN, Number, Outcome, State, any_status, merged, splits, stored
from gatepost.shell.catalogue.invocation import Commits

_SAFE_SET_OPTIONS = frozenset(("errexit", "nounset", "pipefail", "xtrace", "verbose", "noclobber", "errtrace"))
_GLOB_OPTIONS = frozenset(("nullglob", "failglob", "dotglob", "globstar", "nocaseglob"))
_LISTING_OPTIONS = {"alias": "-p", "dirs": "-l -p -v", "hash": "-r -t -l", "jobs": "-l -p -r -s", "unalias": "-a"}
_ASSIGNING_FORMAT = regex(r"%[^a-zA-Z%]*[hjlLtz]*n")
_DECLARED = regex(r"([A-Za-z_]\w*)(\+?=|\Z)", re.ASCII)
_EVERY_VARIABLE = (Secret("environment", "*"),)
_TEST_OPERATOR = regex(r"-[a-z]{1,2}|[=!]?=")
_ONE_VARIABLE = regex(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::?-)?\}", re.ASCII)
_IMPLIED_FLAGS = {"export": "x", "readonly": "r"}


def not_followed(
    line: Line, command: ExpandedCommand, state: State, why: str = "can run commands or change what later ones mean"
) -> Outcome:
    """Give up on a builtin: it is an `Unknown`, after which no variable is known."""
    record_builtin(line, command, state, known=False)
    line.unknown(f"`{command.argv[0]}` {why}", command.span)
    return any_status(state.forget_variables())


def _split_options(argv: tuple[str, ...], flags: str, valued: str) -> tuple[list[tuple[str, str]], list[str]] | None:
    """A builtin's options, as letters and values, and its operands. None if it may have any other option."""
    options: list[tuple[str, str]] = []
    at = 1
    while at < len(argv):
        word = argv[at]
        if isinstance(word, Dynamic):
            return None if word.may_be_option else (options, list(argv[at:]))
        if word == "--" or len(word) < 2 or word[0] != "-":
            return options, list(argv[at + (word == "--") :])
        at += 1
        for position, letter in enumerate(word[1:], 2):
            if letter in flags:
                options.append((letter, ""))
                continue
            value = word[position:]
            if not value and at < len(argv):
                value, at = argv[at], at + 1
            if letter not in valued or (isinstance(value, Dynamic) and value.splits):
                return None
            options.append((letter, value))
            break
    return options, []


def follow_no_op(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_builtin(line, command, state, free=True)
    return any_status(state)


def _harmless(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_builtin(line, command, state)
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
    record_builtin(line, command, state)
    return any_status(state) if _may_have_extra_arguments(line, command, state) else ([], [])


def _may_have_extra_arguments(line: Line, command: ExpandedCommand, state: State) -> bool:
    """Whether a builtin that takes one number may be given more. Bash then skips the rest of the line."""
    if too_many := len(command.argv) > 2 or any(map(splits, command.argv)):
        line.may_abort(state)
    return too_many


def follow_jump(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_builtin(line, command, state, free=True)
    _may_have_extra_arguments(line, command, state)
    line.spend(len(line.jumps))
    line.jumps += ((command.argv[0], state),)
    return any_status(state)  # Outside a loop or a function, it does nothing.


def follow_test(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = command.argv[1:]
    for before, word, following in zip(command.argv, words, (*words[1:], ""), strict=False):
        may_be_v = word in ("-v", "-R") or (_is_unknown_text(word) and word.may_be_option)
        is_operand = _TEST_OPERATOR.fullmatch(before) or _TEST_OPERATOR.fullmatch(following)
        is_plain = is_operand and (isinstance(word, Commits) or _is_from_environment(word, state))
        if (splits(word) and not is_plain) or (may_be_v and ("[" in following or _is_unknown_text(following))):
            record_builtin(line, command, state, known=False)
            line.unknown("`test -v` on a name with a subscript can run commands; quote each expansion", command.span)
            return any_status(state)
    return _harmless(line, command, state)


def _is_from_environment(word: str, state: State) -> bool:
    """Whether `word` is just a variable that the line has not set, whose value is therefore the user's own."""
    found = _ONE_VARIABLE.fullmatch(word)
    name = (found[1] or found[2]) if found else "_"
    if state.dialect == "zsh" and (name in variables.SET_BY_ZSH or name in variables.ZSH_SETTINGS):
        return False
    return name not in state.variables and name not in variables.SET_BY_BASH and not name.startswith(("BASH", "OLDPWD"))


def _is_unknown_text(word: str) -> TypeGuard[Dynamic]:
    return isinstance(word, Dynamic) and not isinstance(word, Number)


def follow_printf(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    parsed = _split_options(command.argv, "", "v")
    if parsed is None:
        return not_followed(line, command, state)
    options, words = parsed
    # `%n` assigns to the variable that its argument names.
    if (len(words) > 1 or any(map(splits, words))) and (
        isinstance(words[0], Dynamic) or _ASSIGNING_FORMAT.search(words[0].replace("%%", ""))
    ):
        return not_followed(line, command, state)
    record_builtin(line, command, state, prints=() if options else command.secrets)
    note_echo(line, command)
    return any_status(_assign_unknown(line, command, state, [value for _, value in options]))


def _assign_unknown(line: Line, command: ExpandedCommand, state: State, words: list[str]) -> State:
    """The state once each variable that `words` name has a value that is not known."""
    for word in words:
        if name := variables.checked_name(line, word, command.span):
            state = variables.set_variable(line, state, name, UNKNOWN, command.span)
            line.hold_secrets([name], (*command.secrets, *command.input_secrets))
        else:
            state = state.forget_variables()
    return state


def follow_read(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    """`read`, and `mapfile`, whose operand is an array."""
    is_read = command.argv[0] == "read"
    parsed = _split_options(command.argv, "rs", "adnNptu") if is_read else _split_options(command.argv, "t", "dnOsu")
    if parsed is None:
        return not_followed(line, command, state)
    # `IFS= read` only changes how this one line of input is cut.
    record_builtin(line, replace(command, env=tuple(pair for pair in command.env if pair[0] != "IFS")), state)
    arrays = [value for letter, value in parsed[0] if letter == "a"]
    for name in arrays if is_read else parsed[1]:
        state = state.with_array(name)
    return any_status(_assign_unknown(line, command, state, [*arrays, *parsed[1]]))


def follow_getopts(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    if len(command.argv) < 3 or type(command.argv[1]) is not str or command.argv[1].startswith("-"):
        return not_followed(line, command, state)
    record_builtin(line, command, state)
    return any_status(_assign_unknown(line, command, state, [command.argv[2]]))


def follow_let(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_builtin(line, command, state)
    expansion = Expansion(line, state)
    unfinished: list[State] = []
    for word in command.argv[1:]:
        before = expansion.state
        if not expansion.evaluate(word, command.span):
            unfinished += (before, expansion.state)
    return [expansion.state], merged(unfinished, [expansion.state])


def follow_set(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = list(command.argv[1:])
    record_builtin(line, command, state, known=bool(words), prints=() if words else _EVERY_VARIABLE)
    line.traces |= any(word == "xtrace" or re.fullmatch(r"-\w*x\w*", word) for word in words)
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
    record_builtin(line, command, state)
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
    parsed = _split_options(command.argv, "supq", "")
    changes = parsed is None or any(letter in "su" for letter, _ in parsed[0])
    if parsed is None or (changes and not _GLOB_OPTIONS.issuperset(parsed[1])):
        return not_followed(line, command, state)
    record_builtin(line, command, state)
    return any_status(replace(state, plain_globs=False) if changes else state)


def follow_eval(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    run = record_builtin(line, command, state, free=True)
    words = command.argv[2:] if command.argv[1:2] == ("--",) else command.argv[1:]
    if any(isinstance(word, Dynamic) for word in words):
        line.unknown("`eval` runs text that is not known in advance", command.span)
        return any_status(state.forget_variables())
    defined = len(line.definitions)
    succeeded, failed = line.follow_script(" ".join(words), state, command.span, run)
    if state.dialect == "bash":
        return succeeded, failed
    # In other shells, an error anywhere in the text may end the `eval` there, and the line goes on.
    if len(line.definitions) > defined:
        line.differs(state.dialect, "an error can end `eval` between two definitions of a function", command.span)
    return succeeded, merged(failed, at_any_later_time(line, [state, *succeeded, *failed]))


def follow_source(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    mentions = files_named(line, command.argv[1:], "", state.cwd)
    record_builtin(line, command, state, known=False, mentions=mentions)
    if any(isinstance(word, Dynamic) or word.startswith(("/dev/", "/proc/")) for word in command.argv[1:3]):
        line.unknown("the shell runs text that is not known in advance", command.span)
    return any_status(state.forget_variables())


def follow_trap(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = command.argv[2:] if command.argv[1:2] == ("--",) else command.argv[1:]
    if any(isinstance(word, Dynamic) for word in words):
        return not_followed(line, command, state)
    run = record_builtin(line, command, state)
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
    parsed = _split_options(command.argv, "pvV" if command.argv[0] == "command" else "", "")
    if parsed is None:
        return not_followed(line, command, state)
    if not parsed[1] or any(letter in "vV" for letter, _ in parsed[0]):
        return _harmless(line, command, state)
    run = record_builtin(line, replace(command, env=()), state, free=True)
    with line.nested():
        succeeded, failed = line.dispatch(_inner_command(command, parsed[1], run), state)
    if state.dialect == "zsh" and command.argv[0] == "command":  # It runs a program, even if that is named `cd`.
        succeeded = merged(succeeded, [state])
    return succeeded, [*failed, state]


def follow_exec(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    parsed = _split_options(command.argv, "cl", "a")
    if parsed is None:
        return not_followed(line, command, state)
    # With an option, the program may behave as another: a login shell, or any name that busybox answers to.
    run = record_builtin(line, replace(command, env=()), state, known=False, free=not parsed[0])
    if parsed[1]:
        follow_program(line, _inner_command(command, parsed[1], run), state.forget_variables() if parsed[0] else state)
    return any_status(state)


def follow_declare(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    name = command.argv[0]
    # `-i` and `-n` make later assignments evaluate their values, and `-f` hands code to other shells.
    parsed = _split_options(command.argv, "aAglprux" if name not in _IMPLIED_FLAGS else "p", "")
    flags = "".join(letter for letter, _ in parsed[0]) + _IMPLIED_FLAGS.get(name, "") if parsed else ""
    pairs = [_declared_value(word, state, flags, name) for word in parsed[1]] if parsed else [None]
    settings = [pair for pair in pairs if pair]
    if len(settings) < len(pairs):
        return not_followed(line, command, state, "with these arguments can run commands")
    passed_on = [
        (variable, value)
        for variable, value in settings
        if ("x" in flags or variable in state.exported or variables.is_inherited(variable))
        and not variables.is_harmless(variable, value)
    ]
    exports = tuple((variable, value) for variable, value in passed_on if variables.affects_programs(variable))
    lists_all = not settings and len(command.text.split()) == len(command.argv)
    names = [variable for variable, _ in settings]
    listed = tuple(secret for each in names if "p" in flags for secret in variable_secrets(line, state, each))
    prints = _EVERY_VARIABLE if lists_all else listed
    record_builtin(line, command, state, known=not (passed_on or lists_all), exports=exports, prints=prints)
    line.hold_secrets(names, command.secrets)
    repeated = len(dict(settings)) < len(settings)  # In `export x=a x`, the second `x` has the new value.
    for variable, value in settings:
        value = UNKNOWN if repeated else value
        line.spend_on_states([state])
        value = variables.check_assignment(line, state, variable, value, command.span)
        state = _declare(state, name, flags, variable, value)
    return any_status(state)


def _declared_value(word: str, state: State, flags: str, builtin: str) -> tuple[str, str] | None:
    """The variable that `word` declares, and its value afterwards. None if bash may evaluate the word."""
    dynamic = isinstance(word, Dynamic)
    found = _DECLARED.match(word.prefix if isinstance(word, Dynamic) else word)
    if not found or (isinstance(word, Dynamic) and (word.splits or not found[2])):
        return None
    name = found[1]
    if not found[2]:
        return name, state.text_of(name) if builtin in _IMPLIED_FLAGS else UNKNOWN
    value = word[found.end() :]
    # An array's text is expanded again, subscripts and all.
    is_array = "a" in flags.lower() or name in state.typed or name in state.arrays
    may_be_array = is_array or name in variables.SET_BY_BASH or name.startswith("BASH")
    if may_be_array and (dynamic or value.startswith("(")):
        return None
    # zsh expands `~` and `=ls` here even when the word did not look like an assignment, as after `builtin`.
    expands = state.dialect == "zsh" and any(part.startswith(("~", "=")) for part in value.split(":"))
    return name, Dynamic(value) if dynamic or found[2] == "+=" or is_array or expands else value


def _declare(state: State, builtin: str, flags: str, name: str, value: str) -> State:
    """The state once `name` has its value and the attributes that `flags` give it."""
    if (builtin == "local" and state.local is None) or "p" in flags or ("g" in flags and state.local is not None):
        value = UNKNOWN  # The assignment fails, or sets another variable of this name.
    is_local = state.local is not None and builtin not in _IMPLIED_FLAGS
    # In zsh, a local variable takes the one that it hides out of the environment.
    hides_export = is_local and state.dialect == "zsh" and (name in state.exported or variables.is_inherited(name))
    if hides_export or any(flag in flags for flag in "Alu"):
        state = state.with_type(name)
    if "a" in flags:
        state = state.with_array(name)
    state = state.assign(name, stored(value))
    if "r" in flags:
        state = state.with_type(name)
    if "x" in flags:
        state = replace(state, exported=state.exported | {name})
    if state.local is not None and is_local:
        state = replace(state, local=state.local | {name})
    return state


def follow_unset(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    options, words = _split_options(command.argv, "fv", "") or ([], [UNKNOWN])
    record_builtin(line, command, state)
    functions = dict(state.functions)
    before = state
    for word in words:
        if ("f", "") not in options:
            state = _assign_unknown(line, command, state, [word])
            if type(word) is str and variables.is_name(word):
                # Without a local variable of this name, an outer one may take its place.
                hidden = {word} if state.local is not None else set()
                state = replace(state, exported=state.exported - {word}, typed=state.typed | hidden)
        if isinstance(word, Dynamic):
            line.unknown("a function that is not known in advance is removed", command.span)
        functions.pop(word, None)
    # Without `-f`, a function goes only if no variable has its name.
    states = [state] if functions == before.functions else [state, replace(state, functions=functions)]
    return states, states


def follow_cd(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    options, words = _split_options(command.argv, "LPe", "") or ([], [UNKNOWN])
    target = words[0] if len(words) == 1 else state.text_of("HOME") if not words else UNKNOWN
    if target == "-":
        target = state.text_of("OLDPWD")
    arrived, failed = _change_directory(line, state, target, physical=("P", "") in options)
    record_builtin(line, command, state, known=False, free=all(map(line.is_inside, arrived)))
    return arrived, failed


def follow_pushd(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = command.argv[1:]
    plain = len(words) == 1 and not words[0].startswith(("-", "+"))
    arrived, failed = _change_directory(line, state, words[0] if plain else UNKNOWN)
    record_builtin(line, command, state, known=False, free=all(map(line.is_inside, arrived)))
    return [replace(there, stack=(*state.stack[-32:], state.pwd) if plain else ()) for there in arrived], failed


def follow_popd(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    top = state.stack[-1] if state.stack and len(command.argv) == 1 and "DIRSTACK" not in state.variables else None
    arrived, failed = _change_directory(line, state, top or UNKNOWN)
    record_builtin(line, command, state, known=False, free=all(map(line.is_inside, arrived)))
    return [replace(there, stack=state.stack[:-1] if top else ()) for there in arrived], failed


def _change_directory(line: Line, state: State, target: str, *, physical: bool = False) -> Outcome:
    """The states in which the shell has arrived at `target`, and those in which it has failed to."""
    if target == "" and type(target) is str:
        return [state], [state]
    searched = not target.startswith(("/", "./", "../")) and target not in (".", "..")
    if searched and ("CDPATH" in state.variables or os.environ.get("CDPATH", ".") not in ("", ".")):
        target = UNKNOWN
    real = line.places(target, state.cwd)
    # Bash takes `..` off the path as it was spelled, and goes by the disk only if that fails.
    spelled = lexical(target, state.pwd or "/")
    logical = line.places(spelled, "/") if real is not None and ".." in target else real
    if real is None or logical is None:
        return [_arrive(line, state, None, None)], [state]
    ways = {place.path: place.path for place in real} | {p.path: p.path if physical else spelled for p in logical}
    path = real[0].path
    disturbed = any(within(path, change.path) or change.path in real[0].links for change in line.earlier_changes())
    certain = len(ways) == 1 and not disturbed and os.path.isdir(os.path.join(state.cwd or "/", target))
    failed = [] if certain and os.access(path, os.X_OK) else [state]
    arrived = [_arrive(line, state, cwd, pwd) for cwd, pwd in ways.items()]
    # If these variables are read-only, `cd` moves and yet fails.
    return arrived, failed if state.typed.isdisjoint(("PWD", "OLDPWD")) else [*failed, *arrived]


def _arrive(line: Line, state: State, cwd: str | None, pwd: str | None) -> State:
    line.spend_on_states([state])
    if cwd not in line.visited[-16:]:
        line.visited += (cwd,)
    return state.assign("OLDPWD", state.text_of("PWD")).in_directory(cwd, pwd)
