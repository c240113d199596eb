"""Mistakes in a valid rule, which keep it from matching what its author meant. Earlier releases accepted them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct

from gatepost.errors import nearest
from gatepost.rules.rule import Rule
from gatepost.rules.targets import MiswrittenRule
from gatepost.text import brief
from gatepost.tools.spec import Tool


class Mistake(Struct, frozen=True):
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"{self.problem}; {self.fix}"


def mistakes_in(rule: Rule, tools: Mapping[str, Tool]) -> Iterator[Mistake]:
    meanwhile = "it allows nothing" if rule.effect == "allow" else "the calls that it may be about ask"
    for name in rule.tool_names:
        if isinstance(name, MiswrittenRule) and name.glob not in tools and (name.meant or name.head in tools):
            fix = f"write `{brief(name.meant)}`" if name.meant else "to match a tool's input, use `tool` and `when`"
            yield Mistake(f"`{brief(name.glob)}` is read as a tool's name, so {meanwhile}", fix)
    for field in rule.absent_fields(tools):
        names = [name.glob for name in rule.tool_names]
        fields = [own for name in names for own in (tools[name].input_schema or {}).get("properties", ())]
        fix = nearest(field, fields) if "." not in field and fields else "name a field that it has"
        yield Mistake(f"the input of `{'`, `'.join(names)}` has no `{brief(field)}`, so {meanwhile}", fix)
