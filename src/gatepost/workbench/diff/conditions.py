"""Proves that one condition holds wherever another does. Where that cannot be shown, the answer is no."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gatepost.digests import exact_text
from gatepost.rules.call import Call
from gatepost.rules.conditions import Condition, Operator, Terms
from gatepost.rules.matching import CERTAIN
from gatepost.rules.values import json_type

_BOUNDS = {"gt": (1, 1), "ge": (1, 0), "lt": (-1, 1), "le": (-1, 0)}
"""For each comparison, its direction, and whether it leaves out the bound itself."""
_ON_THE_VALUE_ALONE = ("glob", "regex", "equals", "in", "startsWith", "endsWith", "contains", "sql", *_BOUNDS)


def implies(narrow: Condition, wide: Condition, call: Call, *, with_doubt: bool) -> bool:
    """With `with_doubt`, as for a deny, `wide` must also be in doubt or hold wherever `narrow` is in doubt."""
    return all(any(_implies(own, other, call, with_doubt) for own in narrow.operators) for other in wide.operators)


def _implies(narrow: Operator, wide: Operator, call: Call, with_doubt: bool) -> bool:
    name = wide.name
    if narrow.inner and wide.inner and narrow.name == name:
        if name != "not":
            return implies(narrow.inner, wide.inner, call, with_doubt=with_doubt)
        # `not` treats a missing field apart, unless it is about `exists`.
        alike = len({any(each.name == "exists" for each in side.operators) for side in (narrow.inner, wide.inner)}) == 1
        return alike and implies(wide.inner, narrow.inner, call, with_doubt=True)
    if narrow.name in _BOUNDS and name in _BOUNDS:
        (sign, strict), (wide_sign, wide_strict) = _BOUNDS[narrow.name], _BOUNDS[name]
        is_beyond = narrow.operand > wide.operand if sign > 0 else narrow.operand < wide.operand
        return sign == wide_sign and (is_beyond or (narrow.operand == wide.operand and strict >= wide_strict))
    if narrow.name in ("equals", "in") and name in _ON_THE_VALUE_ALONE:
        if not with_doubt:
            return all(wide.test(choice, Terms(call, False)) is CERTAIN for choice in _choices(narrow))
        return name in ("equals", "in") and _are_among(_choices(narrow), _choices(wide))
    if narrow.name != name:
        return False
    if name in ("startsWith", "endsWith"):
        return bool(getattr(narrow.operand, name.lower())(wide.operand))
    if name == "from":
        return bool(narrow.operand <= wide.operand)
    if name == "regex":
        return bool(narrow.operand[0].pattern == wide.operand[0].pattern)
    return exact_text(narrow.operand) == exact_text(wide.operand)


def _choices(operator: Operator) -> list[Any]:
    return list(operator.operand) if operator.name == "in" else [operator.operand]


def _are_among(some: list[Any], others: list[Any]) -> bool:
    """A value whose type no choice has is in doubt, so a choice of a new type would end that doubt."""
    is_subset = set(map(exact_text, some)) <= set(map(exact_text, others))
    return is_subset and (not some or set(map(json_type, some)) == set(map(json_type, others)))


def is_same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two conditions, as they are written, differ at most in the order of their choices."""

    def text(spec: Mapping[str, Any]) -> str:
        return exact_text({name: sorted(map(exact_text, own)) if name == "in" else own for name, own in spec.items()})

    return text(first) == text(second)
