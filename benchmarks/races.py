"""Races 200 calls for one budget, many times over, and counts the races that overspent it.

Usage: python benchmarks/races.py [ROUNDS]

It starts a PostgreSQL on loopback. In every second race between processes, half of them are killed on the way.
"""

import os
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from gatepost.stores.roles import set_up

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stores import racing
from stores.server import Server

FITTING = racing.MAX // racing.AMOUNT


def from_threads(folder, kind):
    session, start = racing.open_session(kind, folder), threading.Barrier(200)

    def call(_):
        start.wait()
        result = session.authorize("refund", {"amount": racing.AMOUNT})
        return "ran" if result.allowed else "over" if result.verdict.limits else result.text

    with ThreadPoolExecutor(200) as pool:
        return Counter(pool.map(call, range(200)))


def race(folder, number, kind, threads):
    if threads:
        outcomes, kills = from_threads(folder, kind), 0
    else:
        outcomes = Counter(racing.race(kind, folder, kills=(kills := 4 * (number % 2)), seed=number))
    ran = outcomes["ran"]
    charged = ran if kind == "memory" else racing.calls_charged(kind, folder)
    return {
        "races": 1,
        "overspent": int(ran > FITTING or ran > charged),
        "left room, with no kill": int(not kills and ran < FITTING),
        "processes killed": kills,
        "calls cut off": 200 - outcomes.total(),
        "of those, charged": charged - ran,
        "other denials": outcomes.total() - ran - outcomes["over"],
    }


def main(rounds=10):
    overspent = 0
    with closing(Server(durable=True)) as server:
        for label, kind, threads in (
            ("threads, one session", "memory", True),
            ("threads, SQLite", "store", True),
            ("processes, SQLite", "store", False),
            ("processes, PostgreSQL", "store", False),
            ("processes, a session's history file", "history", False),
        ):
            totals = Counter()
            for number in range(rounds):
                with tempfile.TemporaryDirectory() as folder:
                    url = next(iter(set_up(server.new_database()))).url if "PostgreSQL" in label else ""
                    os.environ.update(GATEPOST_HOME=f"{folder}/state", GATEPOST_STORE=url)
                    totals.update(race(folder, number, kind, threads))
            print(f"{label}: {dict(totals)}", flush=True)
            overspent += totals["overspent"]
    return bool(overspent)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
