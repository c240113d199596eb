"""Conditions on a value: those of `when`, on a call's input, and those of `context`."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.caching import cached_property
from gatepost.errors import PolicyError, nearest
from gatepost.paths.globs import PathGlob
from gatepost.paths.workspace import fold
from gatepost.rules.call import Call
from gatepost.rules.earlier import USES_TEXTS, comes_from, spellings_of
from gatepost.rules.matching import CERTAIN, Match, both, either, maybe
from gatepost.rules.syntax import parse_tool_name
from gatepost.rules.values import MISSING, WRONG_TYPE, as_number, checked_path, equal, exists, json_type, value_at
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import InvalidInput

_ABSENT = maybe("a field that the rule needs is missing")
_MAX_DEPTH = 8


class Terms(Struct, frozen=True):
    """How a value is tested."""

    call: Call
    generous: bool
    """As for a deny or an ask, which ignores letter case."""
    is_path: bool = False
    """The value is a declared path, so a glob is a path glob."""


class Condition:
    """A table of operators, which must all hold."""

    def __init__(self, spec: object, depth: int = 0) -> None:
        if not isinstance(spec, Mapping) or not spec:
            raise PolicyError("a condition is a table of operators", help='write one such as `{ equals = "x" }`')
        if depth > _MAX_DEPTH:
            raise PolicyError(f"it is past the limit of {_MAX_DEPTH} levels of conditions")
        self.operators = tuple(Operator(name, operand, depth) for name, operand in spec.items())

    def test(self, value: Any, terms: Terms) -> Match | None:
        return _all(each.test(value, terms) for each in self.operators)

    def test_each(self, values: list[Any], terms: Terms) -> Match | None:
        """An allow needs every one of `values` to pass, and a deny any. With no values, neither holds."""
        matches = (self.test(value, terms) for value in values)
        return _any(matches) if terms.generous or not values else _all(matches)

    def walk(self) -> Iterator[Operator]:
        """Its operators, at any depth."""
        for each in self.operators:
            yield each
            yield from each.inner.walk() if each.inner else ()

    def uses(self, *names: str) -> bool:
        return any(each.name in names for each in self.walk())


class Operator:
    """One operator and its operand."""

    def __init__(self, name: str, operand: Any, depth: int) -> None:
        if name not in OPERATORS:
            raise PolicyError(f"`{name}` is no operator", help=nearest(str(name), OPERATORS))
        read, self._test = OPERATORS[name]
        self.name, self.inner = name, None if read else Condition(operand, depth + 1)
        try:
            self.operand: Any = read(operand) if read else self.inner
        except TypeError as wanted:
            raise PolicyError(f"`{name}` takes {wanted}") from None

    def test(self, value: Any, terms: Terms) -> Match | None:
        if value is MISSING and self.name not in ("not", "exists"):
            return None
        found, workspace = self._test(self, value, terms), terms.call.workspace
        if terms.is_path and type(value) is str and not self.inner and (workspace.worktrees or workspace.claimed):
            in_root = workspace.as_in_root(os.path.join(workspace.root, value), claimed=terms.generous)
            found = either(found, self._test(self, workspace.relative(in_root), terms))
        return found

    @cached_property
    def head(self) -> str:
        """What all text that passes starts with, folded."""
        if self.name not in ("startsWith", "equals", "glob") or not isinstance(self.operand, str):
            return ""
        return fold(re.split(r"[*?\[]", self.operand)[0] if self.name == "glob" else self.operand)

    def could_hold_after(self, start: str) -> bool:
        """Whether some text that begins with `start` could pass."""
        return self.head.startswith(fold(start)) or fold(start).startswith(self.head)

    @cached_property
    def path_glob(self) -> PathGlob:
        return PathGlob(self.operand)


def parse_conditions(table: object, key: str) -> dict[str, Condition]:
    """The conditions of a rule's `when` or `context`, by dot-path."""
    if not isinstance(table, Mapping) or not table:
        raise PolicyError("it must map fields to conditions", place=key, help='write `{ op = { glob = "get_*" } }`')
    conditions = {}
    for path, spec in table.items():
        try:
            conditions[checked_path(path)] = Condition(spec)
        except PolicyError as error:
            nested = isinstance(spec, Mapping) and all(isinstance(v, Mapping) for v in spec.values()) and spec
            if nested and not set(spec) & set(OPERATORS):
                error.help = f'quote a dot-path, as in `"{path}.{next(iter(spec))}"`'
            raise error.within(f"{key}.{path}") from None
    return conditions


def _any(matches: Iterable[Match | None]) -> Match | None:
    return reduce(either, matches, None)


def _all(matches: Iterable[Match | None]) -> Match | None:
    result: Match | None = CERTAIN
    for match in matches:
        if (result := both(result, match)) is None:
            break
    return result


# Each of these reads an operand, or raises a `TypeError` that says what it takes.


def _json(operand: object) -> Any:
    try:
        return copy_input({"operand": operand})["operand"]
    except InvalidInput as error:
        raise PolicyError(f"the value cannot be compared with input: {error}") from None


def _string(operand: object) -> str:
    if not isinstance(operand, str):
        raise TypeError("a string")
    return operand


def _choices(operand: object) -> Any:
    if not isinstance(operand, list | tuple | set | frozenset):
        raise TypeError("a list")
    return _json(list(operand))


def _number(operand: object) -> Any:
    if (number := as_number(operand)) is None:
        raise TypeError("a number")
    return number


def _flag(operand: object) -> bool:
    if not isinstance(operand, bool):
        raise TypeError("true or false")
    return operand


def _context_key(operand: object) -> str:
    if not isinstance(operand, str) or "*" in checked_path(operand).split("."):
        raise TypeError("the name of a key of the context")
    return operand


def _sql_kind(operand: object) -> str:
    if operand != "read":
        raise TypeError('only `"read"`')
    return "read"


def _sources(operand: object) -> frozenset[str]:
    names = [operand] if isinstance(operand, str) else operand
    if not isinstance(names, list | tuple | set | frozenset) or not names:
        raise TypeError('`"user"`, a tool\'s name, or a list of those')
    return frozenset(parse_tool_name(name).glob for name in names)


def _regexes(operand: object) -> tuple[Any, Any]:
    """The pattern as it is, and for any letter case."""
    return compile_regex(_string(operand)), compile_regex(f"(?i){operand}")


def compile_regex(pattern: str) -> Any:
    """A user's regex, on RE2."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeError) as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else "not valid Unicode"
        raise PolicyError(
            f"the regex is not valid: {detail}", help="RE2 has no look-around or back-references"
        ) from None


# Each of these tests a value. It returns `CERTAIN`, None for no match, or `maybe(why)` if it cannot tell.

_Test = Callable[[Operator, Any, Terms], Match | None]


def _equals(own: Operator, value: Any, terms: Terms) -> Match | None:
    return equal(value, own.operand, terms.generous)


def _is_in(own: Operator, value: Any, terms: Terms) -> Match | None:
    # Beside a choice of the value's type, one of another is no cause for doubt.
    alike = [choice for choice in own.operand if json_type(choice) is json_type(value)]
    return _any(equal(value, choice, terms.generous) for choice in alike or own.operand)


def _on_text(holds: Callable[[str, str], bool]) -> _Test:
    def test(own: Operator, value: Any, terms: Terms) -> Match | None:
        if type(value) is not str or not isinstance(own.operand, str):
            return WRONG_TYPE
        found = holds(value, own.operand) or (terms.generous and holds(fold(value), fold(own.operand)))
        return CERTAIN if found else None

    return test


_has_text = _on_text(str.__contains__)
_fits_glob = _on_text(lambda text, glob: fnmatchcase(text, glob) or (glob[:3] == "**/" and fnmatchcase(text, glob[3:])))


def _contains(own: Operator, value: Any, terms: Terms) -> Match | None:
    """In a list, an allow needs an item that equals the operand. For a deny, it is enough that an item holds it."""
    if type(value) is not list:
        return _has_text(own, value, terms)
    found = _any(equal(item, own.operand, terms.generous) for item in value)
    if not terms.generous or not isinstance(own.operand, str):
        return found
    texts, wanted = [fold(item) for item in value if type(item) is str], fold(own.operand)
    if any(wanted in text for text in texts):
        return CERTAIN
    return found or (maybe("a list's items spell it together") if wanted in " ".join(texts) else None)


def _glob(own: Operator, value: Any, terms: Terms) -> Match | None:
    if not terms.is_path or type(value) is not str:
        return _fits_glob(own, value, terms)
    workspace, glob = terms.call.workspace, own.path_glob
    path = value if value.startswith("/") else workspace.root if value == "." else f"{workspace.root}/{value}"
    return CERTAIN if (glob.generous(workspace)(path) if terms.generous else glob.matches(path, workspace)) else None


def _regex(own: Operator, value: Any, terms: Terms) -> Match | None:
    if type(value) is not str:
        return WRONG_TYPE
    try:
        exact, any_case = own.operand
        return CERTAIN if exact.search(value) or (terms.generous and any_case.search(value)) else None
    except UnicodeError:
        return maybe("a field is not valid Unicode")


def _on_number(holds: Callable[[Any, Any], bool]) -> _Test:
    def test(own: Operator, value: Any, terms: Terms) -> Match | None:
        if (number := as_number(value)) is None:
            return maybe("a field is not a number")
        return CERTAIN if holds(number, own.operand) else None

    return test


def _exists(own: Operator, value: Any, terms: Terms) -> Match | None:
    found = exists(value)
    return WRONG_TYPE if found is None else CERTAIN if found == own.operand else None


def _length(own: Operator, value: Any, terms: Terms) -> Match | None:
    length: Condition = own.operand
    return length.test(len(value), terms) if type(value) in (str, list, dict) else WRONG_TYPE


def _on_items(combine: Callable[[Iterable[Match | None]], Match | None]) -> _Test:
    def test(own: Operator, value: Any, terms: Terms) -> Match | None:
        return combine(own.operand.test(item, terms) for item in value) if type(value) is list else WRONG_TYPE

    return test


def _not(own: Operator, value: Any, terms: Terms) -> Match | None:
    inner: Condition = own.operand
    if value is MISSING and not any(each.name == "exists" for each in inner.operators):
        return _ABSENT
    found = inner.test(value, replace(terms, generous=not terms.generous))
    return CERTAIN if found is None else None if found.certain else found


def _only_reads(own: Operator, value: Any, terms: Terms) -> Match | None:
    from gatepost.sql import Effect, effect_on_any_server

    if type(value) is not str:
        return WRONG_TYPE
    effect = terms.call.remember(("sql", value), lambda: effect_on_any_server(value))
    return (
        CERTAIN
        if effect is Effect.READS
        else maybe("the SQL is not understood")
        if effect is Effect.NOT_KNOWN
        else None
    )


def _comes_from(own: Operator, value: Any, terms: Terms) -> Match | None:
    if value is None or value in ([], {}) or (type(value) is str and not re.search(r"\w", value)):
        return None
    if type(value) is not str and as_number(value) is None:
        return WRONG_TYPE
    terms.call.memo[USES_TEXTS] = True
    return comes_from(spellings_of(value), own.operand, terms.call.history, generous=terms.generous)


def _same_as(own: Operator, value: Any, terms: Terms) -> Match | None:
    wanted = value_at(terms.call.context, own.operand)
    if not exists(wanted) or wanted == "":  # an empty name must not pass for the name of nobody
        return maybe(f"the context has no `{own.operand}`")
    return equal(value, wanted, terms.generous)


OPERATORS: Mapping[str, tuple[Callable[[object], Any] | None, _Test]] = {
    "glob": (_string, _glob),
    "regex": (_regexes, _regex),
    "equals": (_json, _equals),
    "in": (_choices, _is_in),
    "startsWith": (_string, _on_text(str.startswith)),
    "endsWith": (_string, _on_text(str.endswith)),
    "contains": (_json, _contains),
    "gt": (_number, _on_number(operator.gt)),
    "ge": (_number, _on_number(operator.ge)),
    "lt": (_number, _on_number(operator.lt)),
    "le": (_number, _on_number(operator.le)),
    "exists": (_flag, _exists),
    "from": (_sources, _comes_from),
    "sql": (_sql_kind, _only_reads),
    "sameAs": (_context_key, _same_as),
    "length": (None, _length),
    "every": (None, _on_items(_all)),
    "some": (None, _on_items(_any)),
    "not": (None, _not),
}
"""For each operator: how to read its operand, or None if that is a condition, and how to test a value."""
