"""Telling values apart exactly."""

from __future__ import annotations

import hashlib
import json
from typing import Any


def digest_of(*values: Any) -> str:
    return hashlib.sha256(exact_text(values).encode()).hexdigest()


def exact_text(value: Any) -> str:
    """Text that tells apart values which `==` does not, such as 1 and true."""
    return json.dumps(value, sort_keys=True, default=repr)
