"""The description of a tool."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import force_setattr

from gatepost.actions import Action, FileAction, Kind, Tree
from gatepost.caching import cached_property
from gatepost.confinement import Confinement, Sandbox
from gatepost.errors import PolicyError, UsageError, nearest
from gatepost.paths.workspace import Workspace
from gatepost.signals import Signal

SideEffect: TypeAlias = Literal["pure", "idempotent", "non_idempotent"]
Input: TypeAlias = dict[str, Any]
FieldNames: TypeAlias = str | Sequence[str]
PATH_ROLES = ("reads", "writes", "deletes")
ROLES = ("command", *PATH_ROLES, "url")


class InvalidInput(Exception):
    """A call's input does not fit its tool. The message names the field."""


class ToolError(Exception):
    """A tool could not do its job. The message is for the model."""


class ToolContext(Struct, frozen=True):
    """What a running tool may need besides its input."""

    workspace: Workspace
    cwd: str
    signal: Signal
    may_read: Callable[[str], bool]
    """Whether the policy leaves a file that the tool comes upon open to it."""
    sandbox: Sandbox | None = None
    confinement: Callable[[], Confinement] | None = None
    explain_failure: Callable[[int, str], str] = lambda status, output: ""
    """From a command's status and output, why it failed on the sandbox. Empty if it did not."""


class Touch(Struct, frozen=True):
    """A file action whose path is yet to be resolved."""

    kind: type[FileAction]
    path: str
    tree: Tree | None = None
    """What it reaches, if `path` is a directory."""


class Tool(Struct, frozen=True, kw_only=True, eq=False, dict=True):
    """What the gate needs to know of a tool. Fields are named by dot-path, and may hold a string or a list of them."""

    name: str
    description: str = ""
    input_schema: Mapping[str, Any] | None = None
    """JSON Schema."""
    kind: Kind | None = None
    """None for a tool that its host trusts."""
    side_effect: SideEffect = "non_idempotent"
    destructive: bool | Callable[[Input], Any] = False
    check: Callable[[Input], Any] | None = None
    """The tool's own check. It may ask or deny; `"allow"` or None leaves the call to the policy."""
    command: FieldNames = ()
    reads: FieldNames = ()
    writes: FieldNames = ()
    deletes: FieldNames = ()
    url: FieldNames = ()
    cwd: str | None = None
    """The field that names the directory in which the tool works."""
    confined: bool = True
    """Its paths must be inside the roots, and it does not write through links. Off for a tool that a host owns."""
    recursive: bool = True
    """Given a directory, it may act on all beneath it."""
    implies: Callable[[Input, str], Iterable[Touch | Action]] | None = None
    """From its input and directory, what it does that no field spells: the files of a patch, the URLs in a prompt."""
    shells: Sequence[str] = ("bash",)
    """The shells that may run its commands. A line is allowed only if it is safe in each."""
    substitutes: Mapping[str, str] = {}
    """For a program that its shell may replace with another, the catalogue's entry for that other."""
    sandboxed: bool = False
    """`run` starts its commands in the gate's sandbox."""
    leaves_sandbox: str | None = None
    """The field with which an agent asks its host to run the commands outside the sandbox."""
    run: Callable[[Input, ToolContext], Any] | None = None
    validate: Callable[[Input], Input] | None = None
    """Checks input in place of `input_schema`, and returns it with its defaults filled in."""
    aliases: tuple[str, ...] = ()
    """Its other names. A deny or ask rule that spells one of them holds for it too."""
    change: str = ""
    """How its definition differs from the one that a person knows. While it does, every call asks and shows this."""
    fields: tuple[tuple[str, str], ...] = ()
    """Derived: each declared field, with its role."""

    def __post_init__(self) -> None:
        place = f"tool `{self.name}`"
        if not isinstance(self.name, str) or not self.name:
            raise PolicyError("a tool needs a name")
        for key, value, choices in (("kind", self.kind, Kind), ("side_effect", self.side_effect, SideEffect)):
            if value is not None and value not in get_args(choices):
                raise PolicyError(f"`{value}` is no {key}", place=place, help=nearest(str(value), get_args(choices)))
        force_setattr(self, "shells", as_tuple(self.shells))
        if not self.shells:
            raise PolicyError("`shells` is empty", place=place, help='name at least one, such as "bash"')
        fields = tuple((name, role) for role in ROLES for name in as_tuple(getattr(self, role)))
        properties = (self.input_schema or {}).get("properties")
        for name, role in fields:
            if properties is not None and name.partition(".")[0] not in properties:
                problem = f"`{role}` names `{name}`, which is not in its input"
                raise PolicyError(problem, place=place, help=nearest(name, properties))
        force_setattr(self, "fields", fields)
        if self.validate is None and self.input_schema is not None:
            force_setattr(self, "validate", Validation(_schema_validator(self.input_schema, place)))
        elif self.validate and not isinstance(self.validate, Validation):
            force_setattr(self, "validate", Validation(self.validate, is_users_code=True))

    @cached_property
    def has_users_code(self) -> bool:
        """Whether users' code must be run to find the actions of a call."""
        return callable(self.destructive) or (isinstance(self.validate, Validation) and self.validate.is_users_code)


class Validation(Struct, frozen=True):
    """A tool's `validate`. Rules see what it returns, so anything but input would hide the call from them."""

    validate: Callable[[Input], Input]
    is_users_code: bool = False
    """If so, it may take long, and a session races it against cancellation."""

    def __call__(self, input: Input) -> Input:
        filled = self.validate(input)
        if type(filled) is not dict:
            getattr(filled, "close", lambda: None)()  # a coroutine
            raise UsageError("a tool's `validate` must return the input, and cannot be async", help="use `check`")
        return filled


def as_tuple(names: FieldNames) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _schema_validator(schema: Mapping[str, Any], place: str) -> Callable[[Input], Input]:
    import jsonschema_rs

    def refuse(uri: str) -> Any:
        raise ValueError("a schema may not refer to other documents")

    try:
        validator = jsonschema_rs.validator_for(dict(schema), retriever=refuse, mask="the value")
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise PolicyError(f"its input schema is not valid: {str(error).splitlines()[0]}", place=place) from error
    properties = schema.get("properties", {}).items()
    defaults = {name: spec["default"] for name, spec in properties if isinstance(spec, dict) and "default" in spec}

    def validate(input: Input) -> Input:
        try:
            validator.validate(input)
        except jsonschema_rs.ValidationError as error:
            field = ".".join(map(str, error.instance_path))
            raise InvalidInput(f"`{field}`: {error.message}" if field else error.message) from error
        except ValueError as error:
            raise InvalidInput(f"it is not JSON: {error}") from error
        return defaults | input

    return validate


UNKNOWN_TOOL = Tool(name="unknown", kind="execute", confined=False)
"""What the gate takes a tool for when nobody has described it."""
