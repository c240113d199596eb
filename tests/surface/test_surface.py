"""A program written against a release keeps working: its names, signatures, commands, flags, fields and routes."""

import inspect
from pathlib import Path

from surface.facts import all_facts, public_names

RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()


def test_every_released_fact_still_holds(top, monkeypatch):
    monkeypatch.chdir(top)
    assert sorted(set(RELEASED) - set(all_facts())) == []


def test_every_public_class_and_function_has_a_signature():
    callables = {name: value for name, value in public_names() if inspect.isclass(value) or inspect.isfunction(value)}
    own = [value for value in callables.values() if not (inspect.isclass(value) and issubclass(value, Exception))]
    assert all(isinstance(inspect.signature(value), inspect.Signature) for value in own)
    assert "expires" in inspect.signature(callables["gatepost.Approval"]).parameters
