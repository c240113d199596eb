"""The catalogue's format: an entry as it is written, and the lookups that it is compiled to."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from gatepost.actions import Option
from gatepost.errors import PolicyError, nearest
from gatepost.text import brief

KINDS = ("known", "wrapper", "effects", "destructive", "kills", "opaque")
NEEDS = ("credentials", "daemon", "network", "privileges", "settings", "nothing")
PRINTS = ("secret", "stored secret", "variables", "arguments", "nothing")
SYNTAXES = ("gnu", "portable", "pflag", "rustup", "queued", "ugrep", "posix", "go", "long", "words")
OPERAND_ROLES = ("text", "read", "write", "edit", "delete", "url", "command", "effect")
VALUE_ROLES = ("reads", "lists", "writes", "deletes", "urls", "directories", "runs", "shell")
OPTION_KEYS = ("options", *VALUE_ROLES, "changes_listed", "effects", "destructive", "doubts", "opaque")

OPTIONAL = -1
"""The arity of an option whose value, if it has one, is attached to it."""
_ARITIES = {"": 0, "=": 1, "==": 2, "=?": OPTIONAL}

_BEHAVIOUR: dict[str, type] = {
    **dict.fromkeys(("kind", "operands", "default", "reader", "needs", "prints", "runner", "remote"), str),
    **dict.fromkeys(("recursive", "dry_run", "verbs"), bool),
}
_FORM_KEYS: dict[str, type] = {**dict.fromkeys(("with", "without", "operand", "subcommand"), str), **_BEHAVIOUR}
_ENTRY_KEYS: dict[str, type] = {
    **dict.fromkeys(("aliases", "like", "forms"), list),
    **dict.fromkeys(("syntax", "number", "see_through", *OPTION_KEYS), str),
    **dict.fromkeys(("complete", "inherit"), bool),
    **_BEHAVIOUR,
    "hooks": str,
    "unless": dict,
}
_BUILT_IN_KEYS = ("reader", "hooks", "unless")
_TYPE_NAMES = {str: "a string", bool: "`true` or `false`", list: "a list", dict: "a table"}

Entry = Mapping[str, Any]


class OptionSpec(Struct, frozen=True):
    """An option as an entry describes it."""

    names: tuple[str, ...]
    arity: int
    """How many values it takes, or `OPTIONAL`."""
    roles: tuple[str, ...]
    """The keys that list it, other than `options`. Empty if it is harmless."""
    bare: Option
    """The option when it is given no value."""


class Operands(Struct, frozen=True):
    """The role of each operand: those of `first`, then `many` any number of times, then those of `last`."""

    first: tuple[str, ...] = ()
    many: str = ""
    last: tuple[str, ...] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.first, self.many, *self.last) if self.many else self.first


class Traits(Struct, frozen=True):
    """What an entry says of a command beyond its files. docs/catalogue.md explains the keys of the same names."""

    needs: str = "nothing"
    prints: str = "nothing"
    dry_run: bool = True
    verbs: bool = False
    runner: str = ""
    remote: str = ""


class Form(Struct, frozen=True):
    """What changes when a command is used in a certain way. None stands for no change."""

    triggers: frozenset[str]
    """The options that `with_options` names."""
    with_options: tuple[tuple[str, str | None], ...]
    """Each option that makes the form apply, and the pattern that its value has to fit, if there is one."""
    without: frozenset[str]
    operand: tuple[str, ...]
    subcommand: tuple[tuple[str, ...], ...]
    """Each run of patterns that the command's first words may fit."""
    kind: str | None
    operands: Operands | None
    recursive: bool | None
    default: str | None
    reader: str | None
    traits: dict[str, Any]


class Command(Struct, frozen=True):
    """A program or a subcommand, compiled from its entry. docs/catalogue.md explains the keys that most fields hold."""

    name: str
    programs: tuple[str, ...] = ()
    subcommands: tuple[tuple[str, ...], ...] = ((),)
    kind: str = "opaque"
    syntax: str = "gnu"
    options: dict[str, OptionSpec] = {}
    """By each spelling."""
    operands: Operands = Operands(many="text")
    forms: tuple[Form, ...] = ()
    recursive: bool = False
    default: str = ""
    reader: str = ""
    number: OptionSpec | None = None
    see_through: frozenset[str] = frozenset()
    unless: Mapping[str, str] = {}
    hooks: tuple[str, ...] = ()
    complete: bool = False
    inherit: bool = False
    group: bool = False
    """It has subcommands."""
    inert: bool = False
    """No argument can make it do harm."""
    traits: Traits = Traits()
    triggers: frozenset[str] = frozenset()
    """Derived: if each form needs some option, all of those."""

    def __post_init__(self) -> None:
        each = [form.triggers for form in self.forms]
        force_setattr(self, "triggers", frozenset().union(*each) if all(each) else frozenset())

    @property
    def can_destroy(self) -> bool:
        """Some arguments make it destructive."""
        return self.has_destructive_option or "destructive" in (self.kind, *(form.kind for form in self.forms))

    @property
    def has_destructive_option(self) -> bool:
        by_form = any(form.kind == "destructive" and form.triggers and not form.subcommand for form in self.forms)
        return by_form or any("destructive" in spec.roles for spec in self.options.values())


def check_entry(entry: object, *, built_in: bool) -> Entry:
    """`entry`, if it has only valid keys, each with a value of the right type."""
    table = _check_table(entry, _ENTRY_KEYS, built_in)
    for key in ("aliases", "like"):
        if not all(isinstance(name, str) for name in table.get(key, ())):
            raise PolicyError("expected a list of strings", place=key)
    for number, form in enumerate(table.get("forms", ())):
        try:
            _check_table(form, _FORM_KEYS, built_in)
        except PolicyError as error:
            raise error.within(f"forms[{number}]") from None
    return table


def _check_table(table: object, types: Mapping[str, type], built_in: bool) -> Entry:
    if not isinstance(table, Mapping):
        raise PolicyError("expected a table")
    for key, value in table.items():
        if key not in types or (key in _BUILT_IN_KEYS and not built_in):
            advice = nearest(str(key), (name for name in types if name not in _BUILT_IN_KEYS))
            if isinstance(value, Mapping):
                advice = 'a subcommand is a table of its own, such as `[commands."tool status"]`'
            raise PolicyError(f"unknown key `{brief(str(key))}`", help=advice)
        if not isinstance(value, types[key]):
            raise PolicyError(f"expected {_TYPE_NAMES[types[key]]}", place=key)
    for key, choices in (("kind", KINDS), ("syntax", SYNTAXES), ("needs", NEEDS), ("prints", PRINTS)):
        if key in table and table[key] not in choices:
            noun = key if key in ("kind", "syntax") else "value"
            raise PolicyError(f"unknown {noun} `{brief(table[key])}`", place=key, help=nearest(table[key], choices))
    for key in ("runner", "remote"):
        if table.get(key) and not re.fullmatch(r"(?:text |-- )?(?:command|shell)", table[key]):
            advice = "write `command` or `shell`, after `text` if an operand comes first, or after `--` if that does"
            raise PolicyError(f"`{brief(table[key])}` does not say where the command starts", place=key, help=advice)
    return table


def merge(entry: Entry, look_up: Callable[[str], Entry], seen: tuple[str, ...] = ()) -> Entry:
    """`entry` on top of those that it is `like`. Options and forms add up; other keys are replaced."""
    if "like" not in entry:
        return entry
    layers = []
    for name in entry["like"]:
        if name in seen:
            raise PolicyError(f"`{brief(name)}` is like itself", place="like")
        layers.append(merge(look_up(name), look_up, (*seen, name)))
    merged: dict[str, Any] = {}
    for layer in (*layers, entry):
        for key, value in layer.items():
            if key in merged and key in OPTION_KEYS:
                merged[key] = f"{merged[key]} {value}"
            elif key in merged and key == "forms":
                merged[key] = [*merged[key], *value]
            elif key in merged and key == "unless":
                merged[key] = merged[key] | value
            else:
                merged[key] = value
    return merged


def compile_entry(name: str, entry: Entry, spellings: Iterable[str], parent: Command | None, group: bool) -> Command:
    """The `Command` for a checked and merged entry. `spellings` are its name and aliases."""
    inherited = parent if parent is not None and parent.inherit else None
    complete = entry.get("complete", False)
    options = {**(inherited.options if inherited else _HELP_AND_VERSION if complete else {}), **_options(entry)}
    operands = _operands(entry.get("operands", ""))
    forms = []
    for number, form in enumerate(entry.get("forms", ())):
        try:
            forms.append(_form(form, options))
        except PolicyError as error:
            raise error.within(f"forms[{number}]") from None
    kind = entry.get("kind", "effects")
    if kind == "wrapper" and "command" not in operands.first and "reader" not in entry:
        raise PolicyError("a wrapper needs a `command` operand", place="operands", help='write `operands = "command"`')
    # The options of the inner command must not be taken for the wrapper's own.
    usual = "posix" if "command" in operands.first else parent.syntax if parent else "gnu"
    implied: dict[str, Any] = {"needs": parent.traits.needs} if parent else {"verbs": kind == "opaque"}
    paths = [spelling.split() for spelling in spellings]
    return Command(
        name=name,
        programs=tuple(dict.fromkeys(path[0] for path in paths)),
        subcommands=tuple(dict.fromkeys(tuple(path[1:]) for path in paths)),
        kind=kind,
        syntax=entry.get("syntax", usual),
        options=options,
        operands=operands,
        forms=tuple(forms),
        recursive=entry.get("recursive", False),
        default=entry.get("default", ""),
        reader=entry.get("reader", ""),
        number=_listed(entry["number"], options, "number") if "number" in entry else None,
        see_through=_first_spellings(entry, "see_through", options),
        unless=entry.get("unless", {}),
        hooks=tuple(entry.get("hooks", "").split()),
        complete=complete,
        inherit=entry.get("inherit", inherited is not None),
        group=group,
        inert=complete
        and not (forms or group or "reader" in entry)
        and set(operands.roles) <= {"text"}
        and not any(spec.roles for spec in options.values()),
        traits=Traits(**{**implied, **_traits(entry)}),
    )


def _traits(table: Entry) -> dict[str, Any]:
    return {key: table[key] for key in Traits.__struct_fields__ if key in table}


_HELP_AND_VERSION = {name: OptionSpec((name,), 0, (), Option((name,))) for name in ("--help", "--version")}


def _options(entry: Entry) -> dict[str, OptionSpec]:
    """The options that an entry lists, by each spelling. One that several keys list has all their roles."""
    specs: dict[str, OptionSpec] = {}
    for key in OPTION_KEYS:
        for written in entry.get(key, "").split():
            spelled, equals, rest = written.partition("=")
            names, arity = tuple(spelled.split("|")), _ARITIES.get(equals + rest)
            if arity is None or any(name[:1] != "-" or name in ("-", "--") for name in names):
                advice = "write `-a|--all`, `-n|--lines=` if it takes a value, or `--color=?` if it may"
                raise PolicyError(f"`{brief(written)}` is not an option", place=key, help=advice)
            if arity == 0 and key in VALUE_ROLES:
                raise PolicyError(f"`{brief(written)}` takes no value", place=key, help=f"write `{brief(written)}=`")
            roles: tuple[str, ...] = () if key == "options" else (key,)
            for name in names:
                if (earlier := specs.get(name)) is not None:
                    if (earlier.names, earlier.arity) != (names, arity):
                        raise PolicyError(f"`{brief(name)}` is listed in two different ways", place=key)
                    roles = tuple(dict.fromkeys(earlier.roles + roles))
            spec = OptionSpec(names, arity, roles, Option(names))
            for name in names:
                specs[name] = spec
    return specs


def _listed(name: str, options: Mapping[str, OptionSpec], place: str) -> OptionSpec:
    """The option that the key `place` of an entry refers to."""
    if name not in options:
        advice = nearest(name, options) if options else "add it to `options`"
        raise PolicyError(f"`{brief(name)}` is not among the command's options", place=place, help=advice)
    return options[name]


def _first_spellings(entry: Entry, key: str, options: Mapping[str, OptionSpec]) -> frozenset[str]:
    return frozenset(_listed(name, options, key).names[0] for name in entry.get(key, "").split())


def _operands(written: str) -> Operands:
    words = written.split()
    roles = [word.removesuffix("*") for word in words]
    for role in roles:
        if role not in OPERAND_ROLES:
            raise PolicyError(f"unknown role `{brief(role)}`", place="operands", help=nearest(role, OPERAND_ROLES))
    stars = [at for at, word in enumerate(words) if word.endswith("*")]
    if len(stars) > 1:
        raise PolicyError("only one role may have a `*`", place="operands")
    if "command" in roles and (stars or "command" in roles[:-1]):
        raise PolicyError("`command` must come last, and no role beside it may have a `*`", place="operands")
    if not stars:
        return Operands(tuple(roles))
    return Operands(tuple(roles[: stars[0]]), roles[stars[0]], tuple(roles[stars[0] + 1 :]))


def _form(form: Entry, options: Mapping[str, OptionSpec]) -> Form:
    written = (word.partition("=") for word in form.get("with", "").split())
    conditions = [(_listed(name, options, "with").names[0], value if sign else None) for name, sign, value in written]
    if not (conditions or form.get("without") or form.get("operand") or form.get("subcommand")):
        raise PolicyError("a form needs a condition", help="add `with`, `without`, `operand` or `subcommand`")
    return Form(
        triggers=frozenset(name for name, _ in conditions),
        with_options=tuple(conditions),
        without=_first_spellings(form, "without", options),
        operand=tuple(form.get("operand", "").split()),
        subcommand=tuple(tuple(words.split()) for words in form.get("subcommand", "").split(",") if words.strip()),
        kind=form.get("kind"),
        operands=_operands(form["operands"]) if "operands" in form else None,
        recursive=form.get("recursive"),
        default=form.get("default"),
        reader=form.get("reader"),
        traits=_traits(form),
    )
