"""How well a suggested policy carries over to agent runs that it has not seen.

    python benchmarks/suggest.py CORPUS --workspace DIR [--splits N]

CORPUS is a `check --batch` file whose lines name their `session`. Nothing in it is run.
"""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from gatepost.policies.layers import single_file_policy
from gatepost.workbench.checker import Checker
from gatepost.workbench.records import RecordReader
from gatepost.workbench.suggest import as_policy, suggest

MOST_RULES, LEAST_QUIET = 25, 0.75


def splits(sessions, count):
    yield "first half", sessions[: len(sessions) // 2]
    yield "second half", sessions[len(sessions) // 2 :]
    yield "every other", sessions[::2]
    for seed in range(count):
        yield f"random {seed}", random.Random(seed).sample(sessions, len(sessions) // 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus")
    parser.add_argument("--workspace", required=True)
    parser.add_argument("--splits", type=int, default=5, help="how many random splits, besides three fixed ones")
    arguments = parser.parse_args()
    records = list(RecordReader([arguments.corpus]))
    sessions = list(dict.fromkeys(record.session for record in records))
    met = True
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GATEPOST_HOME"] = folder

        def checker(text):
            path = Path(folder, "candidate.toml")
            path.write_text(text)
            return Checker(single_file_policy(path), arguments.workspace)

        print(f"{'learnt from':<12} {'rules':>5}  {'mode':<12} {'unseen calls':>12} {'no prompt':>9}")
        for name, seen in splits(sessions, arguments.splits):
            found = suggest((record for record in records if record.session in seen), checker("version = 1"))
            learnt = checker(as_policy(found))
            decisions = [learnt.judge(record).verdict.decision for record in records if record.session not in seen]
            quiet, mode = decisions.count("allow") / len(decisions), found.mode.rule if found.mode else "default"
            print(f"{name:<12} {len(found.rules):>5}  {mode:<12} {len(decisions):>12,} {quiet:>9.1%}")
            met &= len(found.rules) <= MOST_RULES and quiet >= LEAST_QUIET
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
