"""`@tool`: a tool's description, derived from a typed function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, get_type_hints, overload

import msgspec

from gatepost.actions import Kind
from gatepost.errors import PolicyError
from gatepost.text import brief
from gatepost.tools.inputs import convert
from gatepost.tools.spec import FieldNames, Input, SideEffect, Tool, ToolContext, Validation


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    kind: Kind | None = None,
    side_effect: SideEffect | None = None,
    destructive: bool | Callable[[Input], Any] = False,
    check: Callable[[Input], Any] | None = None,
    command: FieldNames = (),
    reads: FieldNames = (),
    writes: FieldNames = (),
    deletes: FieldNames = (),
    url: FieldNames = (),
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **traits: Any) -> Any:
    """Make a `Tool` of a function, sync or async. A parameter of type `ToolContext` is filled in, and is not input."""
    if function is None:
        return lambda function: _from_function(function, traits)
    return _from_function(function, traits)


def _from_function(function: Callable[..., Any], traits: dict[str, Any]) -> Tool:
    name = traits.get("name") or getattr(function, "__name__", None)
    if not callable(function) or name is None:
        raise PolicyError(f"`{brief(repr(function))}` is not a named function", help='name a tool with `name="…"`')
    try:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters.values()
        if odd := [p.name for p in parameters if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]:
            raise TypeError(f"`{odd[0]}` is not a plain named parameter")
        contexts = [p.name for p in parameters if hints.get(p.name) is ToolContext]
        inputs = [p for p in parameters if p.name not in contexts]
        fields = [_field(parameter, hints.get(parameter.name, Any)) for parameter in inputs]
        shape = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
        _, definitions = msgspec.json.schema_components([shape], schema_hook=_schema_of)
        defaults = {p.name: msgspec.to_builtins(p.default, enc_hook=str) for p in inputs if p.default is not p.empty}
    except (NameError, TypeError) as error:
        problem = f"its input cannot be described: {error}"
        raise PolicyError(
            problem,
            place=f"tool `{name}`",
            help="give each parameter a type that JSON can hold, or a dataclass of them",
        ) from error
    schema = definitions.pop(next(key for key, value in definitions.items() if value.get("title") == name))
    for field, default in defaults.items():
        schema["properties"][field]["default"] = default

    def validate(input: Input) -> Input:
        convert(input, shape, _decode)
        return defaults | input  # a rule must see the value that the function will get

    def arguments(input: Input, context: ToolContext) -> dict[str, Any]:
        return msgspec.structs.asdict(convert(input, shape, _decode)) | dict.fromkeys(contexts, context)

    async def run_async(input: Input, context: ToolContext) -> Any:
        return await function(**arguments(input, context))

    def run(input: Input, context: ToolContext) -> Any:
        return function(**arguments(input, context))

    derived: dict[str, Any] = {
        "name": name,
        "description": inspect.getdoc(function) or "",
        "side_effect": "pure" if traits.get("kind") == "readonly" else "non_idempotent",
    }
    return Tool(
        **derived | {key: value for key, value in traits.items() if value is not None},
        input_schema=schema | ({"$defs": definitions} if definitions else {}),
        validate=Validation(
            validate, is_users_code=bool(definitions)
        ),  # each is a class, which may have code of its own
        run=run_async if inspect.iscoroutinefunction(function) else run,
    )


def _field(parameter: inspect.Parameter, kind: Any) -> Any:
    if parameter.default is parameter.empty:
        return parameter.name, kind
    return parameter.name, kind, msgspec.field(default_factory=lambda: parameter.default)


def _schema_of(kind: type) -> dict[str, Any]:
    if issubclass(kind, PurePath):
        return {"type": "string"}
    raise TypeError(f"JSON cannot hold a `{kind.__name__}`")


def _decode(kind: type, value: Any) -> Any:
    if not isinstance(value, str):
        raise TypeError("Expected `str`")
    return kind(value)
