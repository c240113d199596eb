"""Most commands are spared the search for verbs. None in which the search would find something is."""

import re
from itertools import product
from pathlib import Path

from gatepost.shell.catalogue import BUILT_IN
from gatepost.shell.catalogue.readers import verbs

# Each word and option in that file, so that one which is added there is tried too.
WORDS = sorted(set(re.findall(r"-{0,2}[a-z][a-z0-9:-]+", Path(verbs.__file__).read_text())))
COMPANIONS = [
    "",
    "0",
    "d:d:d",
    "d:s:u --force",
    "-v",
    "-c rm",
    "rm x",
    "api_key",
    "db_pass",
    "'drop table t'",
    "value",
    "key",
]


def test_a_command_that_is_spared_is_read_as_it_would_be_otherwise(monkeypatch):
    def is_spared(*words):
        asked = []
        with monkeypatch.context() as patch:
            patch.setattr(verbs, "_may_tell", lambda reading: asked.append(may_tell(reading)))
            BUILT_IN.read(words)
        return asked == [False]

    may_tell = verbs._may_tell
    quiet = [word for word in WORDS if is_spared("tool", word)]
    assert {"list", "bucket", "--force"} <= set(quiet)
    named = set().union(*(table for table in vars(verbs).values() if isinstance(table, frozenset)))
    lines = [("tool", *pair) for pair in product(sorted(named.intersection(quiet)), repeat=2) if hash_of(pair) < 25]
    for word, companion in product(quiet, COMPANIONS):
        more = [companion.strip("'")] if "'" in companion else companion.split()
        lines += [("tool", word, *more), (word.lstrip("-"), "x", *more)]
    readings = [BUILT_IN.read(line) for line in lines]
    monkeypatch.setattr(verbs, "_may_tell", lambda reading: True)
    assert [line for line, reading in zip(lines, readings, strict=True) if BUILT_IN.read(line) != reading] == []


def hash_of(words):
    """A number below 100 that is the same in every run."""
    return sum("".join(words).encode()) % 100
