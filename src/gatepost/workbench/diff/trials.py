"""Makes the calls that are likeliest to show what a rule does. The engine has the last word on each."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Delete, Read, Write
from gatepost.digests import exact_text
from gatepost.engine.state import GateState
from gatepost.policies.documents import Earlier
from gatepost.rules.command_patterns import STAR
from gatepost.rules.conditions import Condition, Operator, Terms
from gatepost.rules.limits import Limit
from gatepost.rules.matching import CERTAIN
from gatepost.rules.syntax import parse_target
from gatepost.rules.targets import Command, Domain, Paths, Target, ToolName
from gatepost.rules.values import MISSING, value_at
from gatepost.tools.spec import InvalidInput, Tool
from gatepost.verdicts import Mode
from gatepost.workbench.diff.containment import Part

MAX_EARLIER = 1000
"""How many calls may be acted out to reach a limit."""
_MAX_CHOICES = 40
_WORD = "x"
_BY_ROLE = {"command": "make", "url": "https://example.org/"}
_LINES = ("make", "ls", "git reset --hard", "gh auth token", "rm notes.txt", "rm -r __pycache__", "cat /usr/bin/env")
"""Commands of each class that a rule or a mode can name."""
_FILE_CALLS: Mapping[type, tuple[str, Mapping[str, str], str]] = {
    Read: ("read_file", {}, "cat {}"),
    Write: ("write_file", {"content": ""}, "echo > {}"),
    Delete: ("delete_file", {}, "rm {}"),
}


class Trial(Struct, frozen=True):
    """A call, with all that `gatepost check` would need to judge it."""

    tool: str
    input: Mapping[str, Any]
    context: Mapping[str, Any] = {}
    earlier: tuple[Earlier, ...] = ()
    mode: Mode | None = None
    sandboxed: bool = False


def shell(line: str) -> Trial:
    return Trial("bash", {"command": line})


def on_file(path: str, kinds: Iterable[type] = (Read, Write, Delete)) -> Iterator[Trial]:
    for tool, more, line in map(_FILE_CALLS.__getitem__, kinds):
        yield Trial(tool, {"path": path, **more})
        yield shell(line.format(shlex.quote(path)))  # The file tools refuse a path outside the roots.


EVERY_KIND = (
    *on_file("notes.txt"),
    *map(shell, _LINES),
    Trial("some_tool", {}),
    Trial("WebFetch", {"url": _BY_ROLE["url"]}),
    *on_file("/srv/notes.txt"),
)
"""A call for each row of the table of modes."""


class Trials:
    """Makes calls out of the strings and values that either policy has."""

    def __init__(self, state: GateState, parts: Sequence[Part]) -> None:
        self._state, self._call = state, state.analyse("bash", {"command": "true"})
        self._conditional = [part for part in parts if part.rule.is_conditional or part.lifted_by]
        self._has_sandbox = any("@sandboxed" in f"{part.text}{part.rule.unless}".lower() for part in parts)

    def of_part(self, part: Part) -> Iterator[Trial]:
        """Calls that the part is about, in which one thing after another varies, and then several at once."""
        near = [part, *islice((each for each in self._conditional if _may_meet(each, part)), _MAX_CHOICES)]
        calls = list(self._of_subjects(part))
        spared = (target for each in near for target in (*each.exceptions, *each.lifted_by.values()))
        calls += (call for target in spared for call in islice(self.of_target(target), 4))
        fields = self._choices(part.when, [each.when for each in near])
        context = self._choices(part.context, [each.context for each in near])
        pasts = [*self._pasts(part), (), *chain.from_iterable(map(self._pasts, near))]
        sandboxed = [False, True] if self._has_sandbox else [False]
        choices: list[list[Any]] = [
            calls,
            _distinct(pasts),
            [True, False],
            sandboxed,
            *fields.values(),
            *context.values(),
        ]
        for call, earlier, vouched, confined, *values in _combinations(choices):
            input = _filled(call.input, dict(zip(fields, values, strict=False)))
            trial = Trial(
                call.tool, input, _filled({}, dict(zip(context, values[len(fields) :], strict=True))), earlier
            )
            yield replace(self._vouched(trial, part) if vouched else trial, sandboxed=confined)

    def past_limit(self, limit: Limit, calls: Iterable[Trial]) -> Iterator[Trial]:
        """Each call that the limit counts, after as many like it as the limit lets by."""
        for call in calls:
            if limit.by and value_at(call.context, limit.by) is MISSING:
                call = replace(call, context=_filled(call.context, {limit.by: "someone"}))
            amounts = (limit.ceiling // 10**6 + 1, 1)
            inputs = [_filled(call.input, {limit.sum: amount}) for amount in amounts] if limit.sum else []
            for input in (call.input, *inputs):
                try:
                    charge = limit.charge(self._state.with_context(call.context).analyse(call.tool, dict(input)))
                except InvalidInput:
                    continue
                if charge and charge.amount and (count := limit.ceiling // charge.amount) <= MAX_EARLIER:
                    step = Earlier(tool=call.tool, input=input, refused=limit.counts == "refusals")
                    yield replace(call, input=input, earlier=(*call.earlier, *(step,) * count))

    def of_target(self, target: Target) -> Iterator[Trial]:
        if isinstance(target, Command):
            pattern = target.pattern
            variables = "".join(
                f"{name}={shlex.quote(_WORD.join(value.pieces))} " for name, value in pattern.env.items()
            )
            line = shlex.join(word.replace(STAR, _WORD) for word in pattern.words.words)
            lines = (line, f"{line} x", f"{line} x y", f"/opt/{line}", line.replace(" ", " x ", 1)) if line else _LINES
            yield from (shell(variables + each) for each in lines)
        elif isinstance(target, Paths):
            yield from (call for path in _paths(target.glob.text) for call in on_file(path, target.kinds))
        elif isinstance(target, Domain):
            url = f"https://{'example.org' if target.pattern == '*' else target.pattern.replace('*', _WORD)}/"
            yield from (Trial("WebFetch", {"url": url}), shell(f"curl {url}"))
        elif isinstance(target, ToolName):
            yield from map(self.of_tool, self._names(target))
            yield from EVERY_KIND if target.names_actions or target.glob == "*" else ()
        else:
            yield from map(shell, _LINES)

    def of_tool(self, name: str, tool: Tool | None = None) -> Trial:
        tool = tool or self._state.tools.get(name)
        required = dict.fromkeys((tool.input_schema or {}).get("required", ()), _WORD) if tool else {}
        declared = {field: _BY_ROLE.get(role, "notes.txt") for field, role in (tool.fields if tool else ())}
        return Trial(name, _filled(required, declared))

    def _names(self, target: ToolName) -> list[str]:
        made = re.sub(r"[*?]", _WORD, re.sub(r"\[(.)[^\]]*\]", r"\1", target.glob))
        made += f"__{_WORD}" * bool(re.fullmatch(r"mcp__(?:(?!__).)+", made))
        # A deny or an ask also fits a name in another letter case.
        return list(dict.fromkeys((*islice(filter(target.fits, self._state.tools), 4), made, made.upper())))

    def _of_subjects(self, part: Part) -> Iterator[Trial]:
        calls = list(self.of_target(part.subjects[0]) if part.subjects else (self.of_tool("some_tool"), *EVERY_KIND))
        if part.target and part.tool:
            for own in map(self.of_tool, self._names(part.tool)):
                tool = self._state.tools.get(own.tool)
                for (field, _), call in product(tool.fields[:1] if tool else (), calls):
                    yield replace(own, input=_filled(own.input, {field: next(iter(call.input.values()), _WORD)}))
                yield own
        yield from calls

    def _pasts(self, part: Part) -> list[tuple[Earlier, ...]]:
        calls = [next(self.of_target(parse_target(text, "allow"))) for text in part.rule.after]
        return [(Earlier(tool=call.tool, input=call.input),) for call in calls]

    def _choices(self, own: Mapping[str, Condition], near: list[Mapping[str, Condition]]) -> dict[str, list[Any]]:
        """For each field that some rule tests, values at the edges of those tests that pass the part's own."""
        values: defaultdict[str, list[Any]] = defaultdict(list)
        for field, condition in (pair for conditions in near for pair in conditions.items()):
            values[field] += _values(condition)
        return {
            field: _distinct([each for each in found if self._passes(each, own[field])] or found)
            if field in own
            else _distinct([MISSING, *found])
            for field, found in values.items()
        }

    def _passes(self, value: Any, condition: Condition) -> bool:
        """The operators that go by the session are met later, in `_vouched`."""
        terms = Terms(self._call, generous=False)
        alone = (each for each in condition.operators if not _goes_by_session(each))
        return all(each.test(value, terms) is CERTAIN for each in alone)

    def _vouched(self, trial: Trial, part: Part) -> Trial:
        """The call, with the context and the words that its `sameAs` and `from` ask for."""
        for field, condition in part.when.items():
            value = value_at(trial.input, field.replace("*", "0"))
            value = value[0] if isinstance(value, list) and value else value
            for each in condition.walk() if value is not MISSING else ():
                if each.name == "sameAs":
                    trial = replace(trial, context=_filled(trial.context, {each.operand: value}))
                elif each.name == "from":
                    call = self.of_tool(self._names(ToolName(source := min(each.operand)))[0])
                    said = Earlier(str(value)) if source == "user" else Earlier(None, call.tool, call.input, value)
                    trial = replace(trial, earlier=(*trial.earlier, said))
        return trial


def _may_meet(first: Part, second: Part) -> bool:
    """Whether two parts may be about one call. Those on two different tools' names are not."""
    one, other = first.tool_name, second.tool_name
    if one is None or other is None or one.names_actions or other.names_actions:
        return True
    return one.fits_generously(other.glob) or other.fits_generously(one.glob)


def _goes_by_session(operator: Operator) -> bool:
    return operator.name in ("from", "sameAs") or bool(operator.inner and operator.inner.uses("from", "sameAs"))


def _values(condition: Condition) -> list[Any]:
    """Values on both sides of each of its tests."""
    values: list[Any] = []
    for each in condition.operators:
        name, operand = each.name, each.operand
        if name in ("gt", "ge", "lt", "le"):
            values += (int(n) if n == int(n) else float(n) for n in (operand, operand + 1, operand - 1))
        elif name in ("equals", "in", "contains"):
            values += operand if name == "in" else [operand]
        elif name in ("startsWith", "endsWith"):
            values.append(operand + _WORD if name == "startsWith" else _WORD + operand)
        elif name == "glob":
            values += _paths(operand)[:1]
        elif name == "regex":
            plain = re.sub(r"\(\?\w+\)|\?:|\|[^)]*|\.[*+]|[$^()*+?]", "", operand[0].pattern)
            values.append(re.sub(r"\\(.)", lambda found: {"d": "1", "s": " ", "b": ""}.get(found[1], found[1]), plain))
        elif name == "sql":
            values += ("SELECT 1", "DROP TABLE t")
        elif name == "length":
            values += (_WORD * size for size in _values(operand) if type(size) is int and 0 <= size <= 10_000)
        elif each.inner:
            values += (value if name == "not" else [value] for value in _values(operand) if value is not MISSING)
    return [*values, _WORD, MISSING]


def _paths(glob: str) -> list[str]:
    """Some paths that a glob matches."""
    plain = re.sub(r"\{([^{},]*)[^{}]*\}", r"\1", glob.rstrip("/") or "/")
    shallow, deep = (re.sub(r"\*\*/", folder, plain) for folder in ("", "sub/"))
    paths = [re.sub(r"\\(.)|\*+|\?", lambda found: found[1] or _WORD, each) for each in (shallow, deep)]
    paths += (f"{paths[0]}/{_WORD}", f"sub/{paths[0]}", f"/srv/{paths[0]}")
    return [os.path.expanduser(path) for path in dict.fromkeys(paths)]


def _filled(table: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`table` with a value at each dot-path."""

    def put(into: Any, names: list[str], value: Any) -> Any:
        if not names:
            return value
        if names[0] in ("*", "0"):
            return [put(into[0] if isinstance(into, list) and into else None, names[1:], value)]
        members = into if isinstance(into, dict) else {}
        return {**members, names[0]: put(members.get(names[0]), names[1:], value)}

    filled = dict(table)
    for path, value in values.items():
        first, *rest = path.split(".")
        if value is not MISSING:
            filled[first] = put(filled.get(first), rest, value)
    return filled


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({exact_text(value): value for value in values}.values())[:_MAX_CHOICES]


def _combinations(choices: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    first = [each[0] for each in choices]
    one_varied = ((*first[:at], value, *first[at + 1 :]) for at, each in enumerate(choices) for value in each[1:])
    return chain([tuple(first)], one_varied, product(*choices))
