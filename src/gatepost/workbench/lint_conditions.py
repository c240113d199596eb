"""Finds mistakes in limits, and in the conditions that can never hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gatepost.rules.conditions import Condition, parse_conditions
from gatepost.rules.limits import Limit
from gatepost.rules.mistakes import Mistake
from gatepost.rules.rule import Rule
from gatepost.rules.syntax import parse_tool_name
from gatepost.rules.targets import ToolName
from gatepost.text import brief
from gatepost.tools.spec import Tool


def earlier_tools(rule: Rule) -> Iterator[ToolName]:
    """The tools that the rule's `after` and `from` name."""
    yield from (target for target in rule.earlier if isinstance(target, ToolName))
    yield from map(parse_tool_name, sorted(rule.needs.sources - {"user"}))


def empty_ranges(rule: Rule) -> Iterator[Mistake]:
    for key, table in (("when", rule.when), ("context", rule.context)):
        for field, condition in parse_conditions(table, key).items() if table else ():
            if any(map(_is_empty, (condition, *(each.inner for each in condition.walk() if each.inner)))):
                fix = "all the operators in a table must hold, so write two rules for a value outside a range"
                yield Mistake(f"no number lies between the bounds on `{brief(field)}`", fix)


def _is_empty(condition: Condition) -> bool:
    lower = [each for each in condition.operators if each.name in ("gt", "ge")]
    upper = [each for each in condition.operators if each.name in ("lt", "le")]
    return any(
        low.operand > high.operand or (low.operand == high.operand and (low.name, high.name) != ("ge", "le"))
        for low in lower
        for high in upper
    )


def mistakes_in_limit(limit: Limit, before: Sequence[Limit], tools: Mapping[str, Tool]) -> Iterator[Mistake]:
    """`before` are the limits above it in its file."""
    if limit.sum and Rule("deny", limit.match, when={limit.sum: {"exists": True}}).absent_fields(tools):
        problem = f"the input of `{'`, `'.join(limit.match)}` has no `{brief(limit.sum)}`, so every call asks"
        yield Mistake(problem, "give `sum` a field that it has")
    terms = limit.id, limit.sum, limit.window, limit.by
    if limit.id and any((o.id, o.sum, o.window, o.by) == terms and set(o.match) != set(limit.match) for o in before):
        yield Mistake(f"another limit has the id `{brief(limit.id)}`, so the two share one budget", "rename one")
