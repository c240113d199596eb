"""Run generated lines in a real shell, inside bubblewrap, and hold what happens against what the gate predicts.

Usage: python benchmarks/oracle.py [LINES [SEED [bash|zsh|dash|ugrep-bfs]]]
Prints each line with a fault, then the totals. Exits 1 if there was a fault.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from oracle.compare import Oracle


def main(count=100_000, seed=1, setting="bash"):
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        top = os.path.realpath(folder)
        os.environ["HOME"] = f"{top}/home"
        os.environ["PATH"] += f":{Path(__file__).resolve().parent.parent}/.tools/node_modules/.bin"
        oracle = Oracle(top, setting)
        for line, faults in oracle.sample(seed, count):
            print(f"{line!r}\n    {'; '.join(faults).replace(top, '')}", flush=True)
    counts = oracle.counts
    print(f"{setting}, seed {seed}, {time.monotonic() - start:.0f} s")
    for name, number in counts.items():
        print(f"{number:9,} {name}")
    print(f"{counts['harmless and allowed'] / counts['harmless']:.1%} of the harmless lines are allowed; the others:")
    for reason, number in oracle.prompts.most_common(10):
        print(f"{number:9,} {reason}")
    return bool(counts["faulty"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
