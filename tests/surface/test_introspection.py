"""Editors and documentation tools can read the signatures of the audit log's and the sandboxes' public names."""

import inspect
import typing

import pytest

from gatepost import audit, sandbox

PUBLIC = [getattr(module, name) for module in (audit, sandbox) for name in module.__all__]


@pytest.mark.parametrize("public", [value for value in PUBLIC if inspect.isclass(value) or inspect.isfunction(value)])
def test_signatures_and_type_hints_can_be_read(public):
    methods = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    for part in (public, *(method for _, method in methods)):
        parameters, hints = inspect.signature(part).parameters, typing.get_type_hints(part)
        if inspect.isfunction(part) and part.__module__.startswith("gatepost"):
            assert set(parameters) - {"self"} <= set(hints)
