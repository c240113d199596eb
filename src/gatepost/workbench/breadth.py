"""Whether an allow rule amounts to running anything: shown by a command that it really allows."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from gatepost.actions import Dynamic, Run
from gatepost.engine.state import GateState
from gatepost.hosts.agents import HOSTS, host_tools
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import STAR
from gatepost.rules.rule import Rule
from gatepost.rules.targets import Command, Known, Sandboxed, ToolName
from gatepost.tools.spec import InvalidInput
from gatepost.workbench.programs import (
    CONSOLES,
    GOES_ELSEWHERE,
    INTERPRETERS,
    LAUNCHERS,
    ONLY_INFORMS,
    interpreters_in,
    launcher_of,
    program_at,
    program_name,
    script_end,
    waits_for_code,
)

_ANY, _FEEDS = "ANYTHING", "<<<"
_USUAL = (
    (_ANY.lower(),),
    *((name, options[0], _ANY) if options else (name, _ANY) for name, options in INTERPRETERS.items()),
    ("python3", "-c", _ANY),
    ("bash", _ANY),
    ("sh", _ANY),
    *((*launcher, _ANY) for launcher in LAUNCHERS),
)


def anything_allowed_by(rule: Rule, state: GateState) -> str | None:
    """A command that `rule` allows, in which the agent chooses the code that runs."""
    if rule.targets and not any(isinstance(target, Command | ToolName) for target in rule.targets):
        return None
    tools = ["bash"]
    if rule.tool or any(isinstance(target, ToolName) for target in rule.targets):
        tools = [name for name, tool in state.tools.items() if tool.command == "command"]
    for words in _probes(rule, state):
        line = " ".join(word if word == _FEEDS else shlex.quote(word) for word in words)
        for tool in tools:
            call = probe(state, line, tool)
            runs = [action for action in call.actions if not getattr(action, "free", False)] if call else []
            if call and runs and all(isinstance(run, Run) and rule.allows(run, call) for run in runs):
                return line
    return None


def probe(state: GateState, line: str, tool: str = "bash") -> Call | None:
    """A shell line as a call, to hold rules against."""
    try:
        return state.analyse(tool, {"command": line})
    except InvalidInput:
        return None


def with_all_hosts(state: GateState) -> GateState:
    """`state`, knowing the tools of every host too."""
    theirs = {tool.name: tool for host in reversed(HOSTS) for tool in host_tools(host)}
    return state.with_tools((theirs | dict(state.tools)).values())


def _probes(rule: Rule, state: GateState) -> Iterator[tuple[str, ...]]:
    for target in rule.targets or (None,):
        if isinstance(target, Command) and target.pattern.leading:
            yield from _completions(target, state)
        elif isinstance(target, Command):
            first = (*target.pattern.all_words, "")[0].replace(STAR, "")
            yield from _USUAL
            yield from ((first, *words[1:]) for words in _USUAL if words[0] == program_name(first))
            yield from _completions(target, state)
        elif not isinstance(target, Known | Sandboxed):
            yield from _USUAL


def _completions(target: Command, state: GateState) -> Iterator[tuple[str, ...]]:
    """The pattern with code in place of its first wildcard, or on its standard input, if code can stand there."""
    pattern = target.pattern
    words = pattern.all_words
    star = next((at for at, word in enumerate(words) if STAR in word), None)
    variables = tuple(f"{name}={''.join(value.pieces)}" for name, value in pattern.env.items())
    if star is None:
        yield from [(*variables, *words, _FEEDS, _ANY)] if words and waits_for_code(words) else ()
        return
    start = words[star].partition(STAR)[0]
    head = (*words[:star], start) if start and (star == 0 or start[0] != "-" or len(start) > 1) else words[:star]
    ending = "" if start else words[star].rpartition(STAR)[2]
    tail = tuple(filter(None, (ending, *(word.replace(STAR, "") for word in words[star + 1 :]))))
    if star and any(words[star - 1] in INTERPRETERS[program_name(words[at])] for at in interpreters_in(words[:star])):
        yield (*variables, *(word.replace(STAR, _ANY) for word in words))  # a `*` inside the code
    for command in (head, *_wrapped(head, state)):
        for rest in _endings(command):
            yield (*variables, *head, *rest, *tail)


def _wrapped(head: tuple[str, ...], state: GateState) -> list[tuple[str, ...]]:
    """`python`, for `timeout 5 python`."""
    call = probe(state, shlex.join(head)) if len(head) > 1 else None
    inner = (run.argv for run in (call.actions if call else ()) if isinstance(run, Run) and run.parent)
    return list(filter(None, (tuple(word for word in argv if not isinstance(word, Dynamic)) for argv in inner)))


def _endings(head: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if not head:
        yield (_ANY.lower(),)
        return
    for at in interpreters_in(head):
        options, gives_code = head[at + 1 :], INTERPRETERS[program_name(head[at])]
        if script_end((*head[at:], "-")) is None:  # no script is named yet
            if not any(option in (*gives_code, "-m") for option in options):
                yield (*gives_code[:1], _ANY)
            yield (_ANY,)
    program, *chosen = [word for word in head[program_at(head) :] if not word.startswith("-")] or [""]
    if (consoles := CONSOLES.get(program_name(program))) and (not chosen or chosen[0] in consoles):
        yield (_ANY,) if chosen else (consoles[0], _ANY)
    if launcher := launcher_of(head):
        rest = head[len(launcher) :]
        operands = sum(not word.startswith("-") for word in rest)
        if operands <= (launcher[0] in GOES_ELSEWHERE) and not set(rest) & set(ONLY_INFORMS):
            yield (_ANY,)
    else:
        named = (program_name(head[0]), *head[1:])
        yield from ((*words[len(head) :], _ANY) for words in LAUNCHERS if words[: len(head)] == named)
