"""How long a confined command takes to start, as ratios measured in one run.

Usage: python benchmarks/sandbox.py [--files 500000] [--protected 600,1200,2400,9600]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gatepost import Gate, policy

FILES_PER_FOLDER = 10
RUNS = 5


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bash(session, command):
    result = session.call("bash", {"command": command})
    assert not result.error, result.text
    return result.text


def start_up(workspace):
    """The seconds that the first `true` in a tree takes, and the median of those after it."""
    time.sleep(2)  # The search lists a folder again while its last change is this recent.
    with Gate(workspace, policy(), sandbox="bubblewrap").sync_session() as session:
        times = [timed(lambda: bash(session, "true")) for _ in range(RUNS + 1)]
    return times[0], median(times[1:])


def protected_files(top, counts):
    """Each package has a secret, which is hidden, and a file that runs later, which is made read-only."""
    costs = []
    for count in (0, *counts):
        (workspace := top / f"protected-{count}").mkdir()
        for number in range(count // 2):
            (package := workspace / f"packages/{number}").mkdir(parents=True)
            (package / ".env").touch()
            (package / ".envrc").touch()
        seconds = start_up(workspace)[1]
        if count == 0:
            empty, python = seconds, median(timed(lambda: subprocess.run([sys.executable, "-c", ""])) for _ in range(9))
            print(f"an empty project: {seconds:.3f} s, {seconds / python:.1f} times `python -c pass`")
            continue
        costs.append((seconds - empty) / count)
        print(
            f"{count:,} protected files: {seconds:.2f} s, {seconds / empty:.1f} times an empty project; "
            f"each costs {costs[-1] / costs[0]:.2f} times what it does among {counts[0]:,}"
        )


def large_tree(top, files):
    for number in range(files // FILES_PER_FOLDER):
        (folder := top / f"large/src/{number // 1000}/{number // 30}/{number}").mkdir(parents=True)
        for name in range(FILES_PER_FOLDER):
            os.close(os.open(f"{folder}/module_{name}.py", os.O_CREAT))
    first, later = start_up(top / "large")
    walk = median(timed(lambda: sum(1 for _ in os.walk(top / "large"))) for _ in range(3))
    for name, seconds in (("the first command ever", first), ("later commands", later)):
        print(f"{files:,} files, {name}: {seconds:.2f} s, {seconds / walk:.2f} times `os.walk`")
    (folder / ".env").write_text("KEY=1")
    (top / "peek.sh").write_text(f"cat {folder}/.env")
    with Gate(top / "large", policy(), sandbox="bubblewrap").sync_session() as session:
        print("a new .env is hidden from the next command:", "Permission denied" in bash(session, "sh ../peek.sh"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=500_000)
    parser.add_argument("--protected", default="600,1200,2400,9600")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # The sandbox has a /tmp of its own.
        protected_files(Path(folder).resolve(), [int(count) for count in arguments.protected.split(",")])
        large_tree(Path(folder).resolve(), arguments.files)


if __name__ == "__main__":
    main()
