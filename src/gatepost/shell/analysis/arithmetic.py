"""Which arithmetic is safe. Bash runs any command in a subscript, even one that is in a variable's value."""

from __future__ import annotations

import re
from itertools import accumulate

from gatepost.regexes import regex
from gatepost.shell.analysis.state import State, is_number
from gatepost.shell.analysis.variables import NUMBERS

_TOKEN = regex(r"(?P<number>\d[\w#@]*)|(?P<name>[A-Za-z_]\w*)|[-+*/%<>=!~&|^?:,()\s]", re.ASCII)
_PLAIN_ASSIGNMENT = regex(r"\s*([A-Za-z_]\w*)\s*=(?!=)", re.ASCII)
_ASSIGNS = regex(r"\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)")
# One operand after another, with no operator that can skip one, and none that can fail but division by a constant.
_OPERAND = r"[\s(]*+(?:[A-Za-z_]\w*+(?:\+\+|--)?|(?:\+\+|--|[-!])?[A-Za-z_]\w*+|-?(?:0|[1-9]\d{0,17}))(?!\w)[\s)]*+"
_OPERATOR = r"(?:[-+*](?![-+*=])|[<>]=?|[=!]=|[/%](?=\s*[1-9]))"
_VALID = regex(rf"(?a)\s*+(?:[A-Za-z_]\w*+\s*+[-+*]?=(?!=))?{_OPERAND}(?:{_OPERATOR}{_OPERAND})*+")
MAX_LENGTH = 4096


def assigned_by(expression: str, state: State) -> list[str] | None:
    """The variables that `expression` may set. None unless it reads nothing but numbers."""
    if len(expression) > MAX_LENGTH:
        return None
    assigned: list[str] = []
    # A comma inside parentheses or a conditional may never be reached, so only outer ones separate statements.
    for statement in [expression] if "(" in expression or "?" in expression else expression.split(","):
        target = _PLAIN_ASSIGNMENT.match(statement)
        at = target.end() if target else 0
        while at < len(statement):
            token = _TOKEN.match(statement, at)
            if not token:
                return None
            start, at = token.span()
            if name := token["name"]:
                if name not in assigned and not _holds_number(state, name):
                    return None
                if _ASSIGNS.match(statement, at) or statement[:start].rstrip().endswith(("++", "--")):
                    if name not in assigned and state.variables.get(name) == "" and not is_valid(expression, state):
                        return None  # The variable may stay empty.
                    assigned.append(name)
        if target:
            assigned.append(target[1])
    return assigned if (state.typed | state.arrays).isdisjoint(assigned) else None


def is_valid(expression: str, state: State) -> bool:
    """Whether bash certainly evaluates all of an expression of plain numbers, without an error."""
    depths = list(accumulate((char == "(") - (char == ")") for char in expression))
    if not _VALID.fullmatch(expression) or depths[-1] or min(depths) < 0:
        return False
    values = (state.variables.get(name) for name in re.findall(r"[A-Za-z_]\w*", expression))
    return not any(type(value) is str and re.match(r"-?0\d", value) for value in values)  # `08` is an error.


def _holds_number(state: State, name: str) -> bool:
    if state.dialect == "dash":  # It does not evaluate a variable's text, and stops at any but a number.
        return True
    value = state.variables.get(name)
    return (name in NUMBERS and state.dialect == "bash") or (value is not None and (value == "" or is_number(value)))
