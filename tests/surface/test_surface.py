"""A program written against a release keeps working: its names, signatures, commands, flags, fields and routes."""

from pathlib import Path

from surface.facts import all_facts

RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()


def test_every_released_fact_still_holds(top, monkeypatch):
    monkeypatch.chdir(top)
    assert sorted(set(RELEASED) - set(all_facts())) == []
