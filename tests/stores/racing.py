"""Makes calls that race for one budget, from several processes, of which some may be killed on the way."""

import bisect
import os
import random
import subprocess
import sys
import threading
import time

from gatepost import Gate, Limit, policy

MAX, AMOUNT = 1000, 7


def open_session(kind, folder, **options):
    """`store` opens a session of its own under a limit with `per`. `history` joins one that is kept on disk."""
    limit = Limit("refund", sum="amount", max=MAX, per="1h" if kind == "store" else None, then="deny")
    shared = {"history": f"{folder}/history", "session_id": "one"} if kind == "history" else {}
    return Gate(folder, policy(limits=[limit])).sync_session(**shared, **options)


def calls_charged(kind, folder):
    """How many calls the budget has been charged for, going by the amounts that a dry run finds too large."""
    session = open_session(kind, folder, dry_run=True)

    def fits(calls):
        return session.authorize("refund", {"amount": MAX - calls * AMOUNT}).verdict.decision == "allow"

    return bisect.bisect_left(range(MAX // AMOUNT + 1), True, key=fits)


def race(kind, folder, *, processes=8, calls=200, kills=0, seed=0):
    """The outcome of each call that came to one."""
    command = [sys.executable, __file__, kind, str(folder), str(calls // processes)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    workers = [subprocess.Popen(command, **pipes) for _ in range(processes)]
    lines, chance = [], random.Random(seed)
    try:
        for worker in workers:
            assert worker.stdout.readline() == b"ready\n"
        for worker in workers:
            worker.stdin.close()

        def read(worker, killed_after):
            for number, line in enumerate(iter(worker.stdout.readline, b""), 1):
                lines.append(line.decode().strip())
                if number == killed_after:
                    time.sleep(chance.random() / 200)
                    worker.kill()

        ends = [chance.randint(1, 5) if at < kills else None for at in range(processes)]
        readers = [threading.Thread(target=read, args=pair) for pair in zip(workers, ends, strict=True)]
        for reader in readers:
            reader.start()
        for reader in readers:
            reader.join()
    finally:
        for worker in workers:
            with worker:
                worker.kill()
    return lines


def work(kind, folder, calls):
    sessions = [open_session(kind, folder) for _ in range(calls)]

    def call(session):
        result = session.authorize("refund", {"amount": AMOUNT})
        outcome = "ran" if result.allowed else "over" if result.verdict.limits else result.text
        os.write(1, f"{outcome}\n".encode())

    threads = [threading.Thread(target=call, args=(session,)) for session in sessions]
    print("ready", flush=True)
    sys.stdin.read()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    work(sys.argv[1], sys.argv[2], int(sys.argv[3]))
