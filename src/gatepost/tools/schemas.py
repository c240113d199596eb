"""What a tool's JSON Schema says of which fields its input can have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_MAX_STEPS = 200
"""A schema may refer to itself."""


def lacks_field(schema: Mapping[str, Any] | None, path: str) -> bool:
    """Whether the schema lists the input's fields, and the dot-path leads to none of them."""
    if schema is None:
        return False
    steps = 0

    def lacks(part: Any, names: list[str]) -> bool:
        nonlocal steps
        if not names or not isinstance(part, Mapping) or (steps := steps + 1) > _MAX_STEPS:
            return False
        if isinstance(reference := part.get("$ref"), str):
            return lacks(_referred(schema, reference), names)
        branches = [branch for key in ("allOf", "anyOf", "oneOf") for branch in part.get(key, ())]
        if not all(lacks(branch, names) for branch in branches):
            return False
        if part.get("additionalProperties") not in (None, False) or {"patternProperties", "if"} & part.keys():
            return False
        if not isinstance(properties := part.get("properties"), Mapping):
            if "items" in part and (names[0].isdigit() or names[0] == "*"):
                return lacks(part["items"], names[1:])
            return bool(branches) or part.get("type") == "null"
        return ".".join(names) not in properties and (
            names[0] not in properties or lacks(properties[names[0]], names[1:])
        )

    return lacks(schema, path.split("."))


def _referred(schema: Any, reference: str) -> Any:
    for name in reference.split("/")[1:]:
        schema = schema.get(name) if isinstance(schema, Mapping) else None
    return schema if reference.startswith("#") else None
