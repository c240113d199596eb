"""Masks the secrets in a value before it is logged."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from gatepost.audit.jsonable import jsonable, put_unique
from gatepost.audit.secrets import find_secrets
from gatepost.policies.masks import mask_regex
from gatepost.secret_names import is_secret_name
from gatepost.text import visible
from gatepost.tools.inputs import strings_in

REDACTED = "__REDACTED__"
"""The text that replaces a secret. It means nothing to a shell, a glob or a URL, so a masked command still parses."""
_LONGEST_QUOTE = 120


def default_redactor(value: Any) -> Any:
    """A copy of a JSON-like value, with secrets masked by the name of their key and by their shape."""
    return _mask(jsonable(value))


def mask_patterns(value: Any, patterns: Sequence[str]) -> Any:
    """A JSON value with all that a policy's patterns match in its strings, numbers and keys masked."""
    if not patterns:
        return value
    if isinstance(value, str):
        return _without(value, _matches(value, patterns))
    if type(value) in (int, float) and any(_matches(str(value), patterns)):  # A model may send a card's number so.
        return mask_patterns(str(value), patterns)
    if isinstance(value, list):
        return [mask_patterns(item, patterns) for item in value]
    if isinstance(value, dict):
        masked: dict[str, Any] = {}
        for key, item in value.items():
            put_unique(masked, mask_patterns(key, patterns), mask_patterns(item, patterns))
        return masked
    return value


def mask_cut_secrets(reason: str, input: Any, patterns: Sequence[str]) -> str:
    """A reason quotes only the start of a long command. A secret that is cut there can be told only from the input."""
    if "…" not in reason:
        return reason
    texts = (text for _, text in strings_in(jsonable(input)))
    found = (text[start:end] for text in texts for start, end in chain(find_secrets(text), _matches(text, patterns)))
    secrets = "".join(f"\0{visible(secret)}" for secret in set(found))
    cuts = (cut.start() for cut in re.finditer("…", reason))
    spans = ((start, end) for end in cuts for start in range(max(0, end - _LONGEST_QUOTE), end))
    return _without(reason, ((start, end) for start, end in spans if f"\0{reason[start:end]}" in secrets))


def _matches(text: str, patterns: Sequence[str]) -> Iterator[tuple[int, int]]:
    return (found.span() for pattern in patterns for found in mask_regex(pattern).finditer(text))


def _mask(value: Any) -> Any:
    if isinstance(value, str):
        return _mask_text(value)
    if isinstance(value, list):
        return [
            _hide(item) if _is_secret_argument(before, item) else _mask(item)
            for before, item in zip([None, *value], value, strict=False)
        ]
    if isinstance(value, dict):
        # Variables and headers often come as {"name": "API_KEY", "value": "…"}.
        label = value.get("name", value.get("key"))
        masked: dict[str, Any] = {}
        for key, item in value.items():
            name = label if key == "value" and isinstance(label, str) else key
            put_unique(masked, _mask_text(key), _hide(item) if is_secret_name(name) else _mask(item))
        return masked
    return value


def _is_secret_argument(before: object, item: object) -> bool:
    """Whether `item` is the value of a secret option in an argument list, such as `["--password", "x"]`."""
    if not (isinstance(before, str) and isinstance(item, str)) or item.startswith("-"):
        return False
    return before.startswith("--") and before.replace("-", "_").isidentifier() and is_secret_name(before)


def _hide(value: Any) -> Any:
    """Replace a whole value, unless it only says that a secret is set or not set."""
    return value if value is None or isinstance(value, bool) or value == "" else REDACTED


def _mask_text(text: str) -> str:
    return _without(text, find_secrets(text))


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join(pieces) + text[done:]
