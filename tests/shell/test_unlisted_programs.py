"""Most programs with no entry are read in a short way, which gives what the long way does."""

import random
import re
from pathlib import Path

from gatepost.shell import catalogue
from gatepost.shell.catalogue import BUILT_IN
from gatepost.shell.catalogue.readers import verbs

# Each word and option in that file, so that one which is added there is tried too.
WORDS = sorted(set(re.findall(r"-{0,2}[a-z][a-z0-9:-]*", Path(verbs.__file__).read_text())))
COMPANIONS = ["0", "d:d:d", "-v", "-V", "-c", "-", "--", "-x=", "--a=b=c", "", "my_passwd", "puts(os.environ)"]


def test_both_ways_agree(monkeypatch):
    quiet = [word for word in WORDS if not verbs.may_suggest_something(("tool", word))]
    assert {"list", "bucket", "--force"} <= set(quiet)
    in_tables = sorted(set().union(*(x for x in vars(verbs).values() if isinstance(x, frozenset))).intersection(quiet))
    lines = [("tool", word, other) for word in quiet for other in COMPANIONS]
    lines += [("tool", word, "x", "rm") for word in WORDS] + [("tool", word, "shutdown", "now") for word in quiet]
    lines += [(program, word, "x") for program in ("python", "git-log") for word in (*quiet, *COMPANIONS)]
    lines += [(word.lstrip("-"), other) for word in quiet for other in COMPANIONS]
    pick = random.Random(1).choices
    lines += [("tool", *pick(in_tables + COMPANIONS, k=4)) for _ in range(10_000)]
    short = [BUILT_IN.read(line) for line in lines]
    monkeypatch.setattr(catalogue, "may_suggest_something", lambda argv: True)
    assert [line for line, reading in zip(lines, short, strict=True) if BUILT_IN.read(line) != reading] == []
