"""`when`: conditions on a call's input."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property, reduce
from typing import Any

from gatepost.errors import PolicyError, nearest
from gatepost.paths.globs import PathGlob
from gatepost.paths.workspace import Workspace, fold
from gatepost.rules.matching import CERTAIN, Match, both, either, maybe
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import InvalidInput

OPERATORS = ("glob", "regex", "equals", "in", "startsWith", "contains", "not")
MISSING: Any = object()
_NOT_A_CONTAINER: Any = object()
_WRONG_TYPE = maybe("a field is not of the type that the rule expects")
_ABSENT = maybe("a field that the rule needs is missing")
_MAX_NOTS = 8


def value_at(input: Any, path: str) -> Any:
    """What is at a dot-path; `MISSING` if nothing is."""
    for name in path.split("."):
        if type(input) is list and name.isascii() and name.isdigit():
            input = input[int(name)] if int(name) < len(input) else MISSING
        elif type(input) is dict:
            input = input.get(name, MISSING)
        else:
            return MISSING if input is MISSING else _NOT_A_CONTAINER
    return input


class Condition:
    """One operator and its operand."""

    def __init__(self, spec: object, depth: int = 0) -> None:
        if not isinstance(spec, Mapping) or len(spec) != 1:
            raise PolicyError("a condition has exactly one operator", help='write one such as `{ equals = "x" }`')
        ((self.operator, self.operand),) = spec.items()
        if self.operator not in OPERATORS:
            raise PolicyError(f"`{self.operator}` is no operator", help=nearest(str(self.operator), OPERATORS))
        if depth > _MAX_NOTS:
            raise PolicyError(f"it is past the limit of {_MAX_NOTS} levels of `not`")
        self.inner = Condition(self.operand, depth + 1) if self.operator == "not" else None
        if self.operator in ("glob", "regex", "startsWith") and not isinstance(self.operand, str):
            raise PolicyError(f"`{self.operator}` takes a string")
        if self.operator == "in" and not isinstance(self.operand, list | tuple | set | frozenset):
            raise PolicyError("`in` takes a list")
        if self.operator == "regex":
            self._regexes = _compile(self.operand), _compile(f"(?i){self.operand}")
        elif not self.inner:
            self.operand = _own_copy(list(self.operand) if self.operator == "in" else self.operand)

    def test(self, value: Any, *, generous: bool, paths: Workspace | None = None) -> Match | None:
        """Whether `value` passes. `paths` is given for a declared path field, where a glob is a path glob."""
        if self.inner is not None:
            found = _ABSENT if value is MISSING else self.inner.test(value, generous=not generous, paths=paths)
            return CERTAIN if found is None else None if found.certain else found
        if value is MISSING:
            return None
        found = self._test(value, generous, paths)
        if paths and type(value) is str and (paths.worktrees or paths.claimed):
            in_root = paths.as_in_root(os.path.join(paths.root, value), claimed=generous)
            found = either(found, self._test(paths.relative(in_root), generous, paths))
        return found

    def _test(self, value: Any, generous: bool, paths: Workspace | None) -> Match | None:
        if self.operator == "equals":
            return _equal(value, self.operand, generous)
        if self.operator == "in":
            # Beside a choice of the value's type, one of another is no cause for doubt.
            alike = [choice for choice in self.operand if _json_type(choice) is _json_type(value)]
            return _any(_equal(value, choice, generous) for choice in alike or self.operand)
        if self.operator == "contains" and type(value) is list:
            return self._list_contains(value, generous)
        if type(value) is not str or not isinstance(self.operand, str):
            return _WRONG_TYPE
        return self._test_text(value, generous, paths)

    @cached_property
    def head(self) -> str:
        """What all text that passes starts with, folded."""
        if self.operator not in ("startsWith", "equals", "glob") or not isinstance(self.operand, str):
            return ""
        return fold(re.split(r"[*?\[]", self.operand)[0] if self.operator == "glob" else self.operand)

    def could_hold_after(self, start: str) -> bool:
        """Whether some text that begins with `start` could pass."""
        return self.head.startswith(fold(start)) or fold(start).startswith(self.head)

    def _list_contains(self, items: list[Any], generous: bool) -> Match | None:
        """An allow needs an item that equals the operand. For a deny, it is enough that an item's text holds it."""
        found = _any(_equal(item, self.operand, generous) for item in items)
        if not generous or not isinstance(self.operand, str):
            return found
        texts, wanted = [fold(item) for item in items if type(item) is str], fold(self.operand)
        if any(wanted in text for text in texts):
            return CERTAIN
        return found or (maybe("a list's items spell it together") if wanted in " ".join(texts) else None)

    def _test_text(self, text: str, generous: bool, paths: Workspace | None) -> Match | None:
        operand = self.operand
        if self.operator == "regex":
            return self._search(text, generous)
        if self.operator == "glob" and paths is not None:
            path = text if text.startswith("/") else paths.root if text == "." else f"{paths.root}/{text}"
            glob = self._path_glob
            return CERTAIN if (glob.generous(paths)(path) if generous else glob.matches(path, paths)) else None
        holds = _TEXT_TESTS[self.operator]
        return CERTAIN if holds(text, operand) or (generous and holds(fold(text), fold(operand))) else None

    @cached_property
    def _path_glob(self) -> PathGlob:
        return PathGlob(self.operand)

    def _search(self, text: str, generous: bool) -> Match | None:
        try:
            exact, any_case = self._regexes
            return CERTAIN if exact.search(text) or (generous and any_case.search(text)) else None
        except UnicodeError:
            return maybe("a field is not valid Unicode")


_TEXT_TESTS: Mapping[str, Callable[[str, str], bool]] = {
    "startsWith": str.startswith,
    "contains": str.__contains__,
    "glob": lambda text, glob: fnmatchcase(text, glob) or (glob.startswith("**/") and fnmatchcase(text, glob[3:])),
}


def parse_conditions(when: object) -> dict[str, Condition]:
    if not isinstance(when, Mapping) or not when:
        raise PolicyError("it must map fields to conditions", place="when", help='write `{ op = { glob = "get_*" } }`')
    conditions = {}
    for path, spec in when.items():
        try:
            if not isinstance(path, str) or not all(path.split(".")):
                raise PolicyError("that is not a dot-path", help="write one such as `to.iban`")
            conditions[path] = Condition(spec)
        except PolicyError as error:
            nested = isinstance(spec, Mapping) and all(isinstance(v, Mapping) for v in spec.values()) and spec
            if nested and not set(spec) & set(OPERATORS):
                error.help = f'quote a dot-path, as in `"{path}.{next(iter(spec))}"`'
            raise error.within(f"when.{path}") from None
    return conditions


def test_each(condition: Condition, values: list[Any], generous: bool, paths: Workspace | None) -> Match | None:
    """A declared field's list: an allow needs every item to pass, and a deny any."""
    result: Match | None = None if generous or not values else CERTAIN
    for value in values:
        result = (either if generous else both)(result, condition.test(value, generous=generous, paths=paths))
    return result


def _any(matches: Iterable[Match | None]) -> Match | None:
    return reduce(either, matches, None)


def _own_copy(operand: object) -> Any:
    try:
        return copy_input({"operand": operand})["operand"]
    except InvalidInput as error:
        raise PolicyError(f"the value cannot be compared with input: {error}") from None


def _equal(value: Any, wanted: Any, generous: bool) -> Match | None:
    if _json_type(value) is not _json_type(wanted):
        return _WRONG_TYPE
    if isinstance(wanted, list | tuple):
        same = len(value) == len(wanted)
        pairs = zip(value, wanted, strict=False)
    elif isinstance(wanted, Mapping):
        same = value.keys() == wanted.keys()
        pairs = zip(map(value.get, wanted), wanted.values(), strict=True)
    else:
        return CERTAIN if value == wanted or (generous and type(value) is str and fold(value) == fold(wanted)) else None
    result: Match | None = CERTAIN if same else None
    for item, other in pairs:
        result = result and both(result, _equal(item, other, generous))
    return result


def _json_type(value: object) -> type:
    kinds: tuple[tuple[Any, type], ...] = (
        (bool, bool),
        (int | float, float),
        (str, str),
        (list | tuple, list),
        (Mapping, dict),
    )
    return next((kind for types, kind in kinds if isinstance(value, types)), type(value))


def _compile(pattern: str) -> Any:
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
