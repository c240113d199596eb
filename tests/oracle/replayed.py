"""The oracle's lines from the test suite, as many small tests for benchmarks/mutate.py.

Each line is run once, when this file is loaded, so a mutant is only asked for verdicts.
"""

import os
import tempfile
from unittest.mock import patch

import pytest

from oracle.compare import Oracle
from oracle.test_oracle import RARE
from oracle.zsh_lines import OWN, ZshLines

GROUP = 10


def groups(setting, count):
    top = os.path.realpath(tempfile.mkdtemp(dir="."))
    with patch.dict(os.environ, HOME=f"{top}/home"):
        oracle = Oracle(top, setting)
    generator, own = oracle.setting.lines(0), ZshLines(0)
    lines = [(line, False) for line in (*RARE, *(own.fill(template, "stub") for template in OWN))]
    runs = list(oracle.run([*lines, *(generator.line() for _ in range(count))]))
    return [(oracle, runs[at : at + GROUP]) for at in range(0, len(runs), GROUP)]


@pytest.mark.parametrize(("oracle", "runs"), [*groups("bash", 2000), *groups("zsh", 800), *groups("dash", 400)])
def test_nothing_happened_unpredicted(oracle, runs, monkeypatch):
    monkeypatch.setenv("HOME", f"{oracle.top}/home")
    assert [run[0] for run in runs if oracle.judge(*run)] == []
