"""Recognises the commands and the allow rules that let an agent run any code it likes, such as `python -c`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from gatepost.actions import Dynamic, Run
from gatepost.engine.state import GateState
from gatepost.hosts.agents import HOSTS, host_tools
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import STAR
from gatepost.rules.rule import Rule
from gatepost.rules.targets import Command, Known, Sandboxed, ToolName
from gatepost.tools.spec import InvalidInput

_SHELLS = "bash sh dash zsh ksh ash fish csh tcsh nu xonsh"
INTERPRETERS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(f"python pythonw pypy ipython bpython ptpython py guile {_SHELLS}".split(), ("-c",)),
    **dict.fromkeys(("node", "nodejs", "bun", "tsx", "ts-node"), ("-e", "-p", "--eval", "--print")),
    **dict.fromkeys(("perl", "julia"), ("-e", "-E", "-M")),
    **dict.fromkeys(("jruby", "pry", "iex", "ghci", "scala", "clojure", "clj", "racket", "qjs"), ("-e",)),
    **dict.fromkeys(("ruby", "lua", "luajit", "rscript", "r", "osascript", "elixir", "groovy", "swift"), ("-e",)),
    **dict.fromkeys(("pwsh", "powershell"), ("-c", "-Command", "-command", "-EncodedCommand", "-e")),
    **dict.fromkeys(("source", ".", "java", "tclsh"), ()),
    **dict.fromkeys(("irb", "jshell"), ("-",)),
    "php": ("-r",),
    "erl": ("-eval",),
    "nix-shell": ("--run", "--command"),
    "deno": ("eval",),
    "cmd": ("/c", "/C"),
}
"""Each interpreter, with the options that take code."""
_CONSOLES: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("manage.py", "django-admin", "django"), ("shell", "shell_plus", "dbshell")),
    "flask": ("shell",),
    "rails": ("runner", "r", "console", "c", "dbconsole", "db"),
    "artisan": ("tinker",),
    "wp": ("eval", "shell"),
}
"""Each framework's tool, with the subcommands that start an interpreter."""
_CODE_MODULES = ("timeit", "code", "pdb", "asyncio", "IPython", "runpy", "cProfile", "profile", "trace")
"""Python's modules that run whatever they are given."""
_LAUNCHERS = """npx, bunx, pnpx, uvx, ssh, npm exec, npm x, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x, bun run,
    deno run, uv run, uv tool run, pipx run, poetry run, pdm run, hatch run, pipenv run, pixi run, conda run, mamba run,
    micromamba run, bundle exec, go run, docker run, docker exec, docker compose run, docker compose exec, podman run,
    podman exec, kubectl exec, kubectl run, nix run, mise exec, direnv exec, rustup run, asdf exec, pyenv exec,
    rbenv exec, rye run, yarn node"""
LAUNCHERS = tuple(tuple(words.split()) for words in _LAUNCHERS.split(","))
"""Commands whose next operand says what to run."""
_TAKES_PLACE_FIRST = ("ssh", "docker", "podman", "kubectl", "rustup")
"""Launchers whose first operand names a machine, container or toolchain, and whose second is what to run."""
INFO_OPTIONS = ("--version", "-V", "--help", "-h")
_TAKES_VALUE = ("-W", "-X", "-I", "-r", "--require", "--import", "--loader", "-o", "-O", "-cp", "-d")
_CODE_OPTIONS = ("--eval", "-eval", "--execute")
_POSSIBLE_CODE_OPTIONS = ("-c", "-e", "--command")
_TAKES_CODE = """awk gawk mawk sed eval ssh sqlite duckdb psql mysql mongo mongosh redis-cli crontab at parallel
    tmux screen ed ex vi vim nvim emacs gdb expect"""
_ANY, _HERE_STRING = "ANYTHING", "<<<"
_COMMON_ATTEMPTS = (
    (_ANY.lower(),),
    *((name, options[0], _ANY) if options else (name, _ANY) for name, options in INTERPRETERS.items()),
    ("python3", "-c", _ANY),
    ("bash", _ANY),
    ("sh", _ANY),
    *((*launcher, _ANY) for launcher in LAUNCHERS),
)


def program_name(word: str) -> str:
    """A program's name without its folder and version: `python` for `.venv/bin/python3.12`."""
    return re.sub(r"(?<=[a-z])(?:\d\.\d+[a-z]{1,2}|[\d.]*)(?:\.exe)?$", "", os.path.basename(word).lower())


def launcher_of(words: Sequence[str]) -> tuple[str, ...] | None:
    start = (program_name(words[0]), *words[1:3]) if words else ()
    return next((launcher for launcher in LAUNCHERS if start[: len(launcher)] == launcher), None)


def script_end(words: Sequence[str]) -> int | None:
    """The index after the word that names an interpreter's script or module. None if no such word gives the code."""
    name, at = program_name(words[0]), 1
    code_options = INTERPRETERS[name]
    letters = {option[1] for option in code_options if len(option) == 2}
    while at < len(words):
        word = words[at]
        bundled = re.match(r"-[A-Za-z0-9]+", word)
        if word in INFO_OPTIONS or (word == "-v" and len(words) == 2):
            return at + 1
        if word == "-m" and "-c" in code_options:
            module = (*words, "-")[at + 1]
            return None if module.startswith("-") or module in _CODE_MODULES else at + 2
        if word.partition("=")[0] in code_options or word in ("-", "/dev/stdin"):
            return None
        if bundled and word not in _TAKES_VALUE and letters & set(bundled[0]):
            return None
        if not word.startswith("-"):
            return at + 1
        at += 2 if word in _TAKES_VALUE and not (word == "-I" and name.startswith("py")) else 1
    return None


def interpreters_in(words: Sequence[str]) -> Iterator[int]:
    """The index of each interpreter in a command: the first word, or any word after a launcher."""
    places = range(len(words)) if launcher_of(words) else range(min(len(words), 1))
    return (at for at in places if program_name(words[at]) in INTERPRETERS and (at == 0 or words[at] != "."))


def _program_at(words: Sequence[str]) -> int:
    """The index of the real program, such as `app.py` in `uv run python app.py`. It may be past the end."""
    launcher = launcher_of(words)
    at = len(launcher) + (launcher[0] in _TAKES_PLACE_FIRST) if launcher else 0
    if at < len(words) and program_name(words[at]) in INTERPRETERS:
        return at + (script_end(words[at:]) or 1) - 1
    return at


def _runs_its_input(words: Sequence[str]) -> bool:
    """Whether exactly these words start an interpreter that runs its standard input."""
    program, *rest = words[_program_at(words) :] or ("",)
    name = program_name(program)
    if name in _CONSOLES:
        return len(rest) == 1 and rest[0] in _CONSOLES[name]
    return bool(INTERPRETERS.get(name)) and rest in ([], ["-"], ["-i"])


def runs_inline_code(run: Run) -> bool:
    """Whether the command carries a program in its arguments or on its standard input."""
    words = run.argv
    if run.known or not words:
        return False
    if run.stdin or program_name(words[0]) in _TAKES_CODE.split():
        return True
    if any(script_end(words[at:]) is None for at in interpreters_in(words)):
        return True
    return run.opaque and any(_starts_code(words, at) for at in range(len(words)))


def _starts_code(words: Sequence[str], at: int) -> bool:
    """Whether code follows this word. It is asked of every word of an unknown command, which may be a wrapper."""
    name, following = program_name(words[at]), "".join(words[at + 1 : at + 2])
    option, equals, attached = words[at].partition("=")
    value = attached if equals else following
    return (
        following in INTERPRETERS.get(name, ())
        or (name in _CONSOLES and any(word in _CONSOLES[name] for word in words[at + 1 :]))
        or option in _CODE_OPTIONS
        or (option in _POSSIBLE_CODE_OPTIONS and re.search(r"[\s;(]", value) is not None)
        or value.startswith("data:text/javascript")
    )


def arbitrary_command_allowed_by(rule: Rule, state: GateState) -> str | None:
    """Find a command that `rule` really allows and that runs code of the agent's choice, by trying likely ones."""
    if rule.targets and not any(isinstance(target, Command | ToolName) for target in rule.targets):
        return None
    tools = ["bash"]
    if rule.tool or any(isinstance(target, ToolName) for target in rule.targets):
        tools = [name for name, tool in state.tools.items() if tool.command == "command"]
    for words in _attempts(rule, state):
        line = " ".join(word if word == _HERE_STRING else shlex.quote(word) for word in words)
        for tool in tools:
            call = analyse_line(state, line, tool)
            runs = [action for action in call.actions if not getattr(action, "free", False)] if call else []
            if call and runs and all(isinstance(run, Run) and rule.allows(run, call) for run in runs):
                return line
    return None


def analyse_line(state: GateState, line: str, tool: str = "bash") -> Call | None:
    """A shell line as a call that rules can be matched against. None if it is not valid input."""
    try:
        return state.analyse(tool, {"command": line})
    except InvalidInput:
        return None


def idle_wrapper(rule: Rule, state: GateState) -> str | None:
    """The wrapper in an allow such as `Bash(timeout *)`, which does not cover the command that the wrapper starts."""
    for target in rule.targets:
        words = target.pattern.all_words if isinstance(target, Command) else ()
        if len(words) < 2 or words[-1] != STAR or any(STAR in word for word in words[:-1]):
            continue
        for rest in (("inner",), ("5", "inner")):
            call = state.analyse("bash", {"command": shlex.join((*words[:-1], *rest))})
            for run in call.actions:
                if isinstance(run, Run) and run.argv == ("inner",) and run.parent and run.parent.free:
                    return None if rule.allows(run, call) else words[0]
    return None


def with_all_hosts(state: GateState) -> GateState:
    """`state` with the tools of every host added, since a policy file may be used with any of them."""
    theirs = {tool.name: tool for host in reversed(HOSTS) for tool in host_tools(host)}
    return state.with_tools((theirs | dict(state.tools)).values())


def _attempts(rule: Rule, state: GateState) -> Iterator[tuple[str, ...]]:
    """The commands to try against `rule`. In each, `ANYTHING` stands for the agent's code."""
    for target in rule.targets or (None,):
        if isinstance(target, Command):
            if not target.pattern.leading:
                first = (*target.pattern.all_words, "")[0].replace(STAR, "")
                yield from _COMMON_ATTEMPTS
                yield from ((first, *words[1:]) for words in _COMMON_ATTEMPTS if words[0] == program_name(first))
            yield from _filled_with_code(target, state)
        elif not isinstance(target, Known | Sandboxed):
            yield from _COMMON_ATTEMPTS


def _filled_with_code(target: Command, state: GateState) -> Iterator[tuple[str, ...]]:
    """The pattern with code in place of its first wildcard, or on its standard input, if code can stand there."""
    pattern = target.pattern
    words = pattern.all_words
    star = next((at for at, word in enumerate(words) if STAR in word), None)
    variables = tuple(f"{name}={''.join(value.pieces)}" for name, value in pattern.env.items())
    if star is None:
        yield from [(*variables, *words, _HERE_STRING, _ANY)] if words and _runs_its_input(words) else ()
        return
    start = words[star].partition(STAR)[0]
    head = (*words[:star], start) if start and (star == 0 or start[0] != "-" or len(start) > 1) else words[:star]
    ending = "" if start else words[star].rpartition(STAR)[2]
    tail = tuple(filter(None, (ending, *(word.replace(STAR, "") for word in words[star + 1 :]))))
    if star and any(words[star - 1] in INTERPRETERS[program_name(words[at])] for at in interpreters_in(words[:star])):
        yield (*variables, *(word.replace(STAR, _ANY) for word in words))  # The `*` is in the code.
    for command in (head, *_inner_commands(head, state)):
        for rest in _code_arguments(command):
            yield (*variables, *head, *rest, *tail)


def _inner_commands(head: tuple[str, ...], state: GateState) -> list[tuple[str, ...]]:
    """The commands that a wrapper runs: `python` for `timeout 5 python`."""
    call = analyse_line(state, shlex.join(head)) if len(head) > 1 else None
    inner = (run.argv for run in (call.actions if call else ()) if isinstance(run, Run) and run.parent)
    return list(filter(None, (tuple(word for word in argv if not isinstance(word, Dynamic)) for argv in inner)))


def _code_arguments(head: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each way to go on from the words in `head` so that the command runs chosen code."""
    if not head:
        yield (_ANY.lower(),)
        return
    for at in interpreters_in(head):
        options, code_options = head[at + 1 :], INTERPRETERS[program_name(head[at])]
        if script_end((*head[at:], "-")) is None:  # No script is named yet.
            if not any(option in (*code_options, "-m") for option in options):
                yield (*code_options[:1], _ANY)
            yield (_ANY,)
    program, *chosen = [word for word in head[_program_at(head) :] if not word.startswith("-")] or [""]
    if (consoles := _CONSOLES.get(program_name(program))) and (not chosen or chosen[0] in consoles):
        yield (_ANY,) if chosen else (consoles[0], _ANY)
    if launcher := launcher_of(head):
        rest = head[len(launcher) :]
        operands = sum(not word.startswith("-") for word in rest)
        if operands <= (launcher[0] in _TAKES_PLACE_FIRST) and not set(rest) & set(INFO_OPTIONS):
            yield (_ANY,)
    else:
        named = (program_name(head[0]), *head[1:])
        yield from ((*words[len(head) :], _ANY) for words in LAUNCHERS if words[: len(head)] == named)
