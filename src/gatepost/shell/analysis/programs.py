"""The `Run` action of a command, and for a program all else that the catalogue says it does."""

from __future__ import annotations

import os

from msgspec.structs import replace

from gatepost.actions import Dynamic, Mention, Option, Run, Secret, Shape, outline
from gatepost.paths.disk import resolve
from gatepost.regexes import regex
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.branches import changes_tracking, with_current_branch
from gatepost.shell.analysis.carried import record_with_carried
from gatepost.shell.analysis.files import FileRecorder
from gatepost.shell.analysis.line import ExpandedCommand, Line, Output
from gatepost.shell.analysis.mentions import files_named, input_is_prose, without_prose
from gatepost.shell.analysis.printing import note_echo, printed_by, prose_of, shown
from gatepost.shell.analysis.state import UNKNOWN, Number, State, splits, stored
from gatepost.shell.catalogue.invocation import InnerCommand, Invocation, Script, either

_SYSTEM_FOLDERS = frozenset(("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"))
_INTERPRETER = regex(r"(?:python|pypy|node|nodejs|deno|bun|perl|ruby|php|lua|tclsh|(?:ba|da|z|k|c|tc|fi)?sh)[\d.]*")
_GIVES_CODE = regex(r"-[a-zA-Z]*[cemEr]|--(?:eval|print|version|help)|-[Vvhp]$")
_OTHER_NAMES = {".": ("source",), "source": (".",), "[": ("test",), "typeset": ("declare",)}
_LIST_PROCESSES = ("pgrep", "pidof", "ps", "lsof")
_BY_NUMBER = frozenset(("-p", "--pid", "--ppid", "-P", "--parent"))
_ONE_PORT = regex(r':[\d$"]')
_TO_FILE = Output(end="file")
_STREAM = ("/dev/fd/", "/dev/stdin", "/proc/self/fd/")


def follow_in_shell(line: Line, command: ExpandedCommand, state: State) -> None:
    """Follow a program that the shell itself starts, and for which it may run a substitute."""
    follow_program(line, command, state, state.substitutes.get(command.argv[0]))


def follow_program(line: Line, command: ExpandedCommand, state: State, substitute: str | None = None) -> None:
    """Ask the catalogue what the command does, add its `Run`, and follow its files and the commands that it starts."""
    argv = command.argv
    if type(argv[0]) is not str:
        line.unknown("the command's name is not known in advance", command.span)
        return
    name, trusted, plain = argv[0], True, None
    if "/" in name or not name.islower():
        # `./git` or `GIT` may be anything, so what the catalogue says of it can only count against it.
        base = os.path.basename(name)
        trusted = base == base.lower() and (base == name or _is_system_program(name, line))
        name = base.lower()
        plain = (name, *argv[1:]) if trusted else None
    if (size := sum(map(len, argv))) > 4096 and name != "echo" and line.catalogue.has(name):
        line.spend(32 * size)  # A script for sed or awk is read a character at a time.
    invocation = _read(line, argv if name == argv[0] else (name, *argv[1:]), line.input_of(command), substitute)
    line.spend(300 * invocation.sql_size)
    if invocation.directories:
        for directory in invocation.directories:
            state = _in_directory(line, state, directory)
        trusted &= line.is_inside(state)
    invocation = _in_its_place(line, command, state, invocation) if trusted else invocation
    if invocation.plain_arguments is not None and trusted:
        plain = (name, *invocation.plain_arguments)
    run = _run_action(line, command, state, invocation, trusted, plain)
    run = record_with_carried(line, command, state, run, invocation.carried, follow_program)
    note_echo(line, command)
    for variable, value in command.env:
        if variable in run.must_spell and not run.free:
            variables.follow_value(line, state, variable, value, run)
    if invocation.files or invocation.transfers or invocation.urls or invocation.hooks or invocation.patches:
        _follow_files(line, command, state, invocation, run)
    for doubt in invocation.doubts:
        line.unknown(doubt, command.span)
    for inner in invocation.commands:
        _follow_inner(line, command, state, invocation, run, inner)
    for script in invocation.scripts:
        _follow_script(line, command, state, run, script)
    if run.opaque and not invocation.scripts and _INTERPRETER.fullmatch(name) and _runs_a_stream(line, command):
        line.unknown(f"`{name}` runs code that another command makes", command.span)


def _in_its_place(line: Line, command: ExpandedCommand, state: State, invocation: Invocation) -> Invocation:
    """What the catalogue says, made more exact by the project around the command or by the pipe into it."""
    if invocation.unless or invocation.hooks:
        from gatepost.shell.analysis.projects import in_project

        return in_project(line, state.cwd, invocation)
    if command.listing and command.reads_pipe and invocation.shape.programs[0] == "xargs":
        from gatepost.shell.analysis.listings import fed_to_xargs

        return fed_to_xargs(line, invocation, command.listing)
    return invocation


def _read(line: Line, argv: tuple[str, ...], stdin: str | None, substitute: str | None) -> Invocation:
    invocation = line.catalogue.read(argv, stdin)
    if substitute is None:
        return invocation
    line.has_repeats = True
    return either(invocation, line.catalogue.read_as(substitute, argv))


def _is_system_program(path: str, line: Line) -> bool:
    """Whether `path` is in a folder of the system's, which an agent working inside the roots cannot write to."""
    place = resolve(folder) if (folder := os.path.dirname(path)) in _SYSTEM_FOLDERS else None
    return place is not None and not line.workspace.contains(place.path)


def _must_spell(command: ExpandedCommand) -> tuple[str, ...]:
    """The variables set on a command that its allow rule has to spell."""
    return tuple(name for name, value in command.env if not variables.is_harmless(name, value))


def _environment(line: Line, command: ExpandedCommand, state: State) -> tuple[tuple[str, str], ...]:
    """The variables that the line gives a command: those exported earlier, then its own."""
    if not state.exported:
        return command.env
    line.spend(64 * len(state.exported))
    own = dict(command.env)
    return (*((name, state.text_of(name)) for name in sorted(state.exported) if name not in own), *command.env)


def _run_action(
    line: Line,
    command: ExpandedCommand,
    state: State,
    invocation: Invocation,
    trusted: bool,
    plain: tuple[str, ...] | None,
) -> Run:
    """The `Run` of a program. It is `trusted` if it is certainly the catalogued one, and stays inside the roots."""
    unspelled = _must_spell(command) if command.env else ()
    opaque = not (invocation.understood and trusted)
    wrapper = invocation.wrapper and trusted and all(_stays_inside(line, state, inner) for inner in invocation.commands)
    mentions: tuple[Mention, ...] = ()
    if opaque or unspelled:
        words = [value for _, value in command.env]
        words += without_prose(command.argv[1:], invocation.shape) if opaque else ()
        text = command.stdin if opaque and not input_is_prose(invocation.shape) else None
        mentions = files_named(line, words, text or "", state.cwd)
    elif invocation.transfers:
        targets = [source for move in invocation.transfers if move.kind == "symlink" for source in move.sources]
        mentions = files_named(line, targets, "", state.cwd)
    shape = with_current_branch(line, invocation.shape, state.cwd) if invocation.shape.equivalents else invocation.shape
    secrets = shown(line, command, printed_by(command, invocation))
    fed = outline(line.input_of(command) or "") if invocation.runs_input else ""
    return Run(
        command.argv,
        shape,
        command.span,
        command.text,
        _environment(line, command, state),
        unspelled,
        plain,
        invocation.known and trusted and not (unspelled or secrets) and (wrapper or not invocation.wrapper),
        # A wrapper hands its variables on, so they are for the inner command's rule to spell.
        wrapper and not secrets and (not unspelled or bool(invocation.commands)),
        invocation.destructive,
        command.parent,
        opaque,
        mentions,
        (opaque and command.stdin) or fed,
        invocation.needs or ("settings" if changes_tracking(line, shape, state.cwd) else None),
        invocation.kills_by_name or _kills_what_was_listed(line, invocation),
        secrets,
        prose=prose_of(command.argv, shape, command.stdin, to_file=line.output == _TO_FILE),
        cwd=state.cwd,
    )


def _kills_what_was_listed(line: Line, invocation: Invocation) -> bool:
    """Whether this is `kill` of processes that the line has picked by name, as in `kill $(pgrep node)`."""
    shape = invocation.shape
    if shape.programs[0] != "kill" or all(type(word) is str or isinstance(word, Number) for word in shape.operands):
        return False
    line.spend(len(line.actions))
    runs = (action for action in line.actions if isinstance(action, Run))
    return any(run.shape.programs[0] in _LIST_PROCESSES and not _picks_one_process(run) for run in runs)


def _picks_one_process(run: Run) -> bool:
    """Whether a listing is by number, or by port, which is how a development server is stopped."""
    if run.shape.programs[0] == "lsof":
        return "-p" in run.argv or any(map(_ONE_PORT.search, run.argv))
    return not _BY_NUMBER.isdisjoint(run.argv)


def record_builtin(
    line: Line,
    command: ExpandedCommand,
    state: State,
    *,
    known: bool = True,
    free: bool = False,
    mentions: tuple[Mention, ...] = (),
    exports: tuple[tuple[str, str], ...] = (),
    prints: tuple[Secret, ...] = (),
) -> Run:
    """Add the `Run` of a builtin or function. `exports` are variables that it sets and that its rule has to spell."""
    name, *words = command.argv
    options = tuple(Option((word,), listed=False) for word in words if type(word) is str and word.startswith("-"))
    shape = Shape(
        (name, *_OTHER_NAMES.get(name, ())),
        options,
        tuple(word for word in words if type(word) is not str or not word.startswith("-")),
        open=any(isinstance(word, Dynamic) and word.may_be_option for word in words),
    )
    unspelled = (*_must_spell(command), *(name for name, _ in exports))
    env = (*_environment(line, command, state), *exports)
    secrets = shown(line, command, prints)
    run = Run(
        command.argv,
        shape,
        command.span,
        command.text,
        env,
        unspelled,
        known=(known or free) and not (unspelled or secrets),
        free=free and not (unspelled or secrets),
        parent=command.parent,
        mentions=mentions,
        secrets=secrets,
        prose=prose_of(command.argv, shape, command.stdin, to_file=line.output == _TO_FILE),
        cwd=state.cwd,
    )
    line.actions.append(run)
    for name, value in (*command.env, *exports):
        if name in unspelled:
            variables.follow_value(line, state, name, value, run)
    return run


def _follow_files(line: Line, command: ExpandedCommand, state: State, invocation: Invocation, run: Run) -> None:
    files = FileRecorder(line, state, command.span, run)
    for use in invocation.files:
        if not (use.unless_piped and command.reads_pipe):
            files.use(use)
    for transfer in invocation.transfers:
        from gatepost.shell.analysis.transfers import TransferRecorder

        TransferRecorder(line, state, command.span, run).transfer(transfer)
    if invocation.hooks and run.known and state.cwd:
        from gatepost.shell.analysis.projects import record_edit

        record_edit(line, state.cwd, run, invocation.hooks)
    for patch in invocation.patches:
        from gatepost.shell.analysis.patches import PatchRecorder

        PatchRecorder(line, state, command.span, run).apply(patch, command)
    for url in invocation.urls:
        files.fetch(url)
    for first, last in command.globs:
        if _uses_of(invocation, first) != _uses_of(invocation, last):
            line.unknown("the order of a glob's matches decides what is done to each", command.span)


def _uses_of(invocation: Invocation, word: str) -> set[str]:
    roles: set[str] = {use.access for use in invocation.files if use.word == word}
    return roles | {"source" for transfer in invocation.transfers if word in transfer.sources}


def _in_directory(line: Line, state: State, directory: str) -> State:
    places = line.places(directory or ".", state.cwd)
    cwd = places[0].path if places and len(places) == 1 else None
    return state.in_directory(cwd, cwd)


def _stays_inside(line: Line, state: State, inner: InnerCommand) -> bool:
    return inner.directory is None or line.is_inside(_in_directory(line, state, inner.directory))


def _follow_inner(
    line: Line, outer: ExpandedCommand, state: State, invocation: Invocation, run: Run, inner: InnerCommand
) -> None:
    """Follow a command that a program such as `timeout` or `xargs` starts."""
    import shlex

    if not inner.argv:
        return
    if inner.directory is not None:
        state = _in_directory(line, state, inner.directory)
    env = (*outer.env, *inner.env)
    if not invocation.wrapper or (invocation.shape.programs[0] == "env" and invocation.shape.options):
        # `sudo` and `env -i` drop variables, so a shell further in cannot count on them.
        state = replace(state, variables=dict.fromkeys(state.variables, UNKNOWN))
        outer_env = ((name, value if name in variables.HARMLESS else Dynamic(value)) for name, value in outer.env)
        env = (*outer_env, *inner.env)
    words = (*(f"{name}={value}" for name, value in inner.env), *inner.argv)
    text = " ".join(shlex.quote(word) if type(word) is str else word for word in words)
    line.step()
    with line.nested():
        follow_program(line, replace(outer, argv=inner.argv, text=text, env=env, parent=run, reads_pipe=False), state)


def _follow_script(line: Line, command: ExpandedCommand, state: State, run: Run, script: Script) -> None:
    """Follow the text that a program hands to a new shell."""
    text = script.text
    if text is None:
        # Even when the text is there to read, its own commands can consume some of it.
        line.unknown("a shell runs whatever comes on its standard input", command.span)
        text = outline(line.input_of(command) or "") if line.is_carried else command.stdin
    if text is None or isinstance(text, Dynamic):
        return
    shell = state.child_shell(command.env)
    if line.pwd_may_be_stale(state):  # A new shell works out afresh where it is.
        shell = shell.in_directory(None, None)
    if not run.free:  # Another program starts this shell, with arguments and variables of its own.
        shell = shell.forget_variables()
    if script.arguments and not command.order_varies and not any(map(splits, script.arguments)):
        many = any(isinstance(word, Dynamic) and word == "{}" for word in script.arguments)
        shell = replace(shell, arguments=None if many else tuple(map(stored, script.arguments)))
    fed, traces = line.fed, line.traces
    line.fed = None if script.text is None else line.input_of(command)
    line.traces = any("-x" in option.names for option in run.shape.options) and script.dialect == run.shape.programs[0]
    variables.follow_new_shell(line, script.dialect, text, shell, run)
    line.fed, line.traces = fed, traces


def _runs_a_stream(line: Line, command: ExpandedCommand) -> bool:
    """Whether an interpreter takes its code from a pipe, as in `curl … | python`."""
    for word in command.argv[1:]:
        if word.startswith(_STREAM):
            return command.stdin is None
        if word == "-":
            break
        if not word.startswith("-") or _GIVES_CODE.match(word):
            return False
    if command.stdin is not None:
        return isinstance(command.stdin, Dynamic)
    return line.stdin_may_be_pipe and not _takes_the_input(command.parent)


def _takes_the_input(parent: Run | None) -> bool:
    """xargs reads the pipe itself, unless it is given a file, and leaves its command no input."""
    if parent is None or parent.shape.programs[0] != "xargs":
        return False
    return not any("-a" in option.names for option in parent.shape.options)
