"""One policy file: TOML, or JSON with the same keys."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from gatepost.errors import UPGRADE, PolicyError, UsageError, from_newer_release, nearest
from gatepost.policies.approvers import Approvers
from gatepost.policies.masks import checked_mask
from gatepost.policies.modes import Default, parse_default, parse_mode
from gatepost.rules.rule import Rule, outside_rule, parse_effect
from gatepost.shell.catalogue import BUILT_IN
from gatepost.text import brief
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.inputs import copy_context, type_name
from gatepost.tools.spec import ROLES, Tool
from gatepost.verdicts import Decision, Mode

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Limit

T = TypeVar("T")

VERSION = 1
MAX_BYTES = 4_000_000
MAX_RULES = 50_000
MAX_KEY_DOTS = 64
"""The time and memory that tomllib takes grow with the square of this."""
_SETTINGS = ("version", "mode", "default", "dry_run", "sealed", "roots", "trust_annotations", "redact", "$schema")
_LISTS = ("allow", "ask", "deny", "rules", "exceptions", "limits", "outside")
KEYS = (*_SETTINGS, *_LISTS, "approvers", "tools", "commands", "tests")
RULE_KEYS = ("effect", "match", "tool", "when", "context", "after", "except", "quorum", "id", "description")
EXCEPTION_KEYS = ("rule", "match")
APPROVER_KEYS = ("who", "may", "scopes")
TOOL_KEYS = ("kind", "side_effect", "destructive", "description", "cwd", *ROLES)
TEST_KEYS = ("name", "command", "tool", "input", "mode", "context", "earlier", "expect")
_RULE_LISTS = ("match", "tool", "except", "after")
LIMIT_KEYS = ("match", "sum", "counts", "max", "per", "by", "then", "id", "description")
EARLIER_KEYS = ("heard", "command", "tool", "input", "output", "refused")


class Earlier(Struct, frozen=True):
    """Something that is taken to have come before a call: the user's words, or another call."""

    heard: str | None = None
    tool: str = ""
    input: Mapping[str, Any] = {}
    output: Any = None
    refused: bool = False


class PolicyTest(Struct, frozen=True):
    """A call, and the decision that the file's author expects."""

    tool: str
    input: Mapping[str, Any]
    expect: Decision
    place: str
    name: str | None = None
    mode: Mode | None = None
    context: Mapping[str, Any] = {}
    earlier: tuple[Earlier, ...] = ()


class Document(Struct, frozen=True):
    """What one policy file says."""

    path: str
    mode: Mode | None = None
    default: Default | None = None
    dry_run: bool = False
    sealed: bool = False
    roots: tuple[str, ...] = ()
    trust_annotations: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    places: tuple[str, ...] = ()
    """Where each rule stands, such as `deny[0]`."""
    outside: tuple[Rule, ...] = ()
    redact: tuple[str, ...] = ()
    tools: Mapping[str, Tool] = {}
    commands: Mapping[str, object] = {}
    tests: tuple[PolicyTest, ...] = ()
    approvers: tuple[Approvers, ...] = ()
    exceptions: tuple[tuple[str, Rule], ...] = ()
    """The name of an ask rule, and an allow rule that covers what it is not to ask about."""
    table: Mapping[str, Any] = {}
    """The file as it was parsed, without its comments and layout."""
    limits: tuple[Limit, ...] = ()

    @property
    def asks_by_default(self) -> bool:
        """Whether its author chose that what no rule matches is put to a person."""
        return self.mode in ("plan", "default") or self.default in ("ask", "mode")


def parse_document(data: bytes, path: str) -> Document:
    """Raises `PolicyError`, with the file, the place and the fix."""
    text, table = decode_file(data, path)
    try:
        return _document(table, path)
    except PolicyError as error:
        from gatepost.policies.source_text import Source

        raise error.within(Source(path, text).where(error.place, error.problem)) from None


def decode_file(data: bytes, path: str) -> tuple[str, Any]:
    """The text of a TOML or JSON file, and what it holds."""
    if len(data) > MAX_BYTES:
        raise PolicyError(f"the file is past the limit of {MAX_BYTES:,} bytes", place=path)
    kind = "JSON" if path.lower().endswith(".json") else "TOML"
    try:
        text = data.decode("utf-8-sig")
        if kind == "JSON":
            import json

            return text, json.loads(text, object_pairs_hook=_without_repeats) if text.strip() else {}
        if not _has_deep_key(text):
            import tomllib

            return text, tomllib.loads(text)
    except UnicodeError as error:
        raise PolicyError("the file is not UTF-8 text", place=path, help="save it as UTF-8") from error
    except RecursionError as error:
        raise PolicyError("the file is nested too deeply", place=path) from error
    except ValueError as error:
        from gatepost.policies.source_text import Source

        raise Source(path, text).syntax_error(kind, error) from error
    raise PolicyError(f"a key is past the limit of {MAX_KEY_DOTS} dots", place=path)


def _has_deep_key(text: str) -> bool:
    part = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
    return text.count(".") > MAX_KEY_DOTS and bool(re.search(f"(?:{part}){{{MAX_KEY_DOTS + 1}}}", text))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:  # the second would silently replace the first, and drop its rules
            raise ValueError(f"the key `{key}` stands twice")
        table[key] = value
    return table


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        raise error.within(place) from None


def _table(value: object, keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise PolicyError(f"it must be a table, not {type_name(value)}")
    for key in value if keys else ():
        if keys and key not in keys:
            raise PolicyError(f"unknown key `{brief(key)}`", help=_key_fix(key, keys))
    return value


def _key_fix(key: str, keys: tuple[str, ...]) -> str:
    if keys is KEYS and key == "permissions":
        return "`allow`, `ask` and `deny` stand at the top; `gatepost import` converts Claude Code's settings"
    misplaced = keys is not KEYS and key in KEYS
    return "in TOML, the file's own keys go above its first table" if misplaced else nearest(brief(key), keys)


def _field(table: Mapping[str, Any], key: str, read: Callable[[Any], T], otherwise: Any) -> T:
    with _at(key):
        return read(table[key]) if key in table else otherwise


def _of_type(kind: type[T], wanted: str) -> Callable[[Any], T]:
    def read(value: Any) -> T:
        if type(value) is not kind:
            raise PolicyError(f"it must be {wanted}, not {f'`{value}`' if type(value) is float else type_name(value)}")
        return value

    return read


_flag, _text = _of_type(bool, "true or false"), _of_type(str, "a string")


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        fix = "in TOML, head each entry with double brackets" if isinstance(value, dict) else "put it in brackets"
        raise PolicyError(f"it must be a list, not {type_name(value)}", help=fix)
    return value


def _texts(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(_text, _list(value)))


def _some_texts(value: Any) -> list[str]:
    return list(_texts(value))  # `Rule` refuses an empty list, and takes an empty tuple as left out


def _items(table: Mapping[str, Any], key: str, read: Callable[[Any, str], T]) -> dict[str, T]:
    items = {}
    for at, value in enumerate(_field(table, key, _list, [])):
        with _at(place := f"{key}[{at}]"):
            items[place] = read(value, place)
    return items


def _document(value: object, path: str) -> Document:
    # The version comes first, since a newer one may have keys that this release does not know.
    version = _field(_table(value), "version", _of_type(int, "a whole number"), VERSION)
    if version > VERSION:
        raise PolicyError(from_newer_release("the file", version, VERSION), place="version", help=UPGRADE)
    if version < VERSION:
        fix = f"write {VERSION}"
        raise PolicyError(f"this gatepost reads version {VERSION}, not {version}", place="version", help=fix)
    table = _table(value, KEYS)
    if table.get("approvers") == []:  # it reads as "nobody", and would mean "anybody"
        raise PolicyError("`approvers` is empty", help="name somebody, or remove it to let anybody answer")
    if _count_rules([table.get(key) for key in _LISTS]) > MAX_RULES:
        raise PolicyError(f"the file is past the limit of {MAX_RULES:,} rules")
    rules: dict[str, Rule] = {}
    for effect in ("deny", "ask", "allow"):
        rules |= _items(table, effect, lambda text, _, effect=effect: Rule(effect, (text,)))  # type: ignore[misc]
    rules |= _items(table, "rules", lambda entry, _: _rule(entry))
    commands = _field(table, "commands", _table, {})
    if commands:
        BUILT_IN.extended(commands)
    return Document(
        path,
        mode=_field(table, "mode", parse_mode, None),
        default=_field(table, "default", parse_default, None),
        dry_run=_field(table, "dry_run", _flag, False),
        sealed=_field(table, "sealed", _flag, False),
        roots=tuple(_items(table, "roots", lambda root, _: _root(root)).values()),
        trust_annotations=_field(table, "trust_annotations", _texts, ()),
        rules=tuple(rules.values()),
        places=tuple(rules),
        redact=tuple(_items(table, "redact", lambda pattern, _: checked_mask(_text(pattern))).values()),
        outside=tuple(_items(table, "outside", lambda text, _: outside_rule(text)).values()),
        tools={name: _tool(name, entry) for name, entry in _field(table, "tools", _table, {}).items()},
        commands=commands,
        tests=tuple(_items(table, "tests", _test).values()),
        approvers=tuple(_items(table, "approvers", lambda entry, _: _approvers(entry)).values()),
        exceptions=tuple(_items(table, "exceptions", lambda entry, _: _exception(entry)).values()),
        table=table,
        limits=tuple(_items(table, "limits", lambda entry, _: _limit(entry)).values()),
    )


def _count_rules(lists: list[Any]) -> int:
    """An entry of `[[rules]]` counts once for each string in its lists."""
    entries = [entry for each in lists if isinstance(each, list) for entry in each]
    inner = (entry.get(key) for entry in entries if isinstance(entry, dict) for key in _RULE_LISTS)
    return len(entries) + sum(len(strings) - 1 for strings in inner if isinstance(strings, list) and strings)


def _root(value: object) -> str:
    root = _text(value)
    if root.startswith("$"):
        raise PolicyError(f"`{brief(root)}` starts with a variable", help="write `~/` for home, or the path")
    if not root or re.search("[\0*\ud800-\udfff]", root):
        raise PolicyError(
            f"`{root}` is not a directory's path", help="a root is a plain path, and covers all beneath it"
        )
    return root


def _rule(value: object) -> Rule:
    table = _table(value, RULE_KEYS)
    if "effect" not in table:
        raise PolicyError("the rule has no `effect`", help='add `effect = "allow"`, `"ask"` or `"deny"`')
    return Rule(
        table["effect"],
        _field(table, "match", _some_texts, ()),
        tool=_field(table, "tool", _some_texts, ()),
        when=_field(table, "when", _table, None),
        context=_field(table, "context", _table, None),
        after=_field(table, "after", _some_texts, ()),
        unless=_field(table, "except", _texts, ()),
        id=_field(table, "id", _text, None),
        description=_field(table, "description", _text, None),
        quorum=_field(table, "quorum", _of_type(int, "a whole number"), 1),
    )


def _exception(value: object) -> tuple[str, Rule]:
    table = _table(value, EXCEPTION_KEYS)
    if len(table) < len(EXCEPTION_KEYS):
        raise PolicyError("an entry of `exceptions` needs `rule` and `match`", help="`rule` names an ask rule")
    return _field(table, "rule", _text, ""), Rule("allow", _field(table, "match", _text, ""))


def _approvers(value: object) -> Approvers:
    table = _table(value, APPROVER_KEYS)
    if "who" not in table or "may" not in table:
        raise PolicyError("an entry of `approvers` needs `who` and `may`", help='`may = ["*"]` covers every call')
    return Approvers(**{key: _field(table, key, _texts, ()) for key in table})


def _limit(value: object) -> Limit:
    from gatepost.rules.limits import Limit

    table = _table(value, LIMIT_KEYS)
    if "max" not in table:
        raise PolicyError("the limit has no `max`", help="add one such as `max = 500`")
    return Limit(**table)


def _tool(name: str, value: object) -> Tool:
    with _at(f"tools.{name}"):
        table = _table(value, TOOL_KEYS)
        if name in BUILT_IN_TOOLS:
            raise PolicyError(f"`{name}` is a built-in tool, which cannot be described again")
        roles: dict[str, Any] = {role: _field(table, role, _texts, ()) for role in ROLES}
        shown = (
            "write" if roles["writes"] or roles["deletes"] else "readonly" if roles["reads"] or roles["url"] else None
        )
        traits: dict[str, Any] = {
            "kind": _field(table, "kind", _text, "execute" if roles["command"] or not shown else shown).lower(),
            "side_effect": _field(table, "side_effect", _text, "non_idempotent").lower(),
            "destructive": _field(table, "destructive", _flag, False),
            "description": _field(table, "description", _text, ""),
            "cwd": _field(table, "cwd", _text, None),
        }
        return Tool(name=name, confined=False, **roles, **traits)


def _test(value: object, place: str) -> PolicyTest:
    table = _table(value, TEST_KEYS)
    if ("command" in table) == ("tool" in table) or ("command" in table and "input" in table) or "expect" not in table:
        raise PolicyError("a test has `expect`, and either `command` or `tool` with `input`")
    return PolicyTest(
        tool=_field(table, "tool", _text, "bash"),
        input=_input(table),
        expect=_field(table, "expect", parse_effect, "deny"),
        place=place,
        name=_field(table, "name", _text, None),
        mode=_field(table, "mode", parse_mode, None),
        context=_field(table, "context", _context, {}),
        earlier=tuple(_items(table, "earlier", lambda entry, _: parse_earlier(entry)).values()),
    )


def parse_earlier(value: object) -> Earlier:
    table = _table(value, EARLIER_KEYS)
    if table.keys() == {"heard"}:
        return Earlier(heard=_field(table, "heard", _text, ""))
    if "heard" in table or ("command" in table) == ("tool" in table) or {"command", "input"} <= table.keys():
        raise PolicyError("an earlier step has only `heard`, or else either `command` or `tool` with `input`")
    tool, refused = _field(table, "tool", _text, "bash"), _field(table, "refused", _flag, False)
    return Earlier(tool=tool, input=_input(table), output=table.get("output"), refused=refused)


def _input(table: Mapping[str, Any]) -> dict[str, Any]:
    return (
        {"command": _field(table, "command", _text, "")} if "command" in table else _field(table, "input", _table, {})
    )


def _context(value: object) -> dict[str, Any]:
    try:
        return copy_context(_table(value))
    except UsageError as error:
        raise PolicyError(error.problem) from None
