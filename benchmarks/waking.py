"""How long it takes to wake one waiting call, by how many are waiting, and what each of them holds meanwhile.

    python benchmarks/waking.py [--sqlite] [--waiting 10 100 1000] [--answers 60]

For each number, one process keeps that many async sessions waiting in a store of its own. This process answers in each
store in turn, so that they all meet the same noise. A time runs from the start of `Desk.approve` to the start of the
tool. At the end every request is approved. Exits 1 unless each call then ran exactly once.
"""

import argparse
import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from gatepost import Desk, Gate, Inbox, Tool


async def agents(waiting, answers, folder):
    """Each of the first calls to run is replaced by a new one, so the number that wait stays the same."""
    numbers = iter(range(waiting + answers))

    async def run(input, _):
        print(input["number"], time.monotonic(), flush=True)

    gate, inbox = Gate(folder, tools=[Tool(name="job", kind="execute", run=run)]), Inbox()

    async def work():
        async with gate.session(on_approval=inbox) as session:
            for number in numbers:
                await session.call("job", {"number": number})

    await asyncio.gather(*(work() for _ in range(waiting)))


class Crowd:
    """A process of waiting calls, and the desk that answers them."""

    def __init__(self, waiting, options, server, stack):
        self.waiting, self.calls, self.times, self.ran = waiting, waiting + options.answers, [], Counter()
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = server.new_database() if server else ""
        os.environ.update(GATEPOST_HOME=f"{folder}/state", GATEPOST_STORE=url)
        self._desk = Desk()
        command = [sys.executable, __file__, f"--waiting={waiting}", f"--answers={options.answers}", f"--in={folder}"]
        self._process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(self._process.kill)

    def settle(self):
        while self._desk.store.count_pending() < self.waiting:
            time.sleep(0.02)

    def held(self):
        """The process's threads and descriptors, once all its calls have had their first look at the store."""
        self.settle()
        counts = None
        while counts != (counts := [len(os.listdir(f"/proc/{self._process.pid}/{kind}")) for kind in ("task", "fd")]):
            time.sleep(2)
        return counts

    def time_one(self):
        id = random.choice(self._desk.store.pending_records()).id
        time.sleep(0.05 + random.random() * 0.05)  # The local store is polled, so no answer may keep step with that.
        start = time.monotonic()
        self._desk.approve(id)
        number, woken = self._process.stdout.readline().split()
        self.times.append(1000 * (float(woken) - start))
        self.ran[int(number)] += 1
        self.settle()

    def finish(self):
        """Approve the rest, and return how many calls never ran, and how many ran twice."""
        for record in self._desk.store.pending_records():
            self._desk.approve(record.id)
        self.ran.update(int(line.split()[0]) for line in self._process.stdout)
        return len(set(range(self.calls)) - self.ran.keys()), sum(count > 1 for count in self.ran.values())


def measure(options):
    with ExitStack() as stack:
        server = None
        if not options.sqlite:
            sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
            from stores.server import Server

            server = Server(durable=True)
            stack.callback(server.close)
        crowds = [Crowd(waiting, options, server, stack) for waiting in options.waiting]
        held = [crowd.held() for crowd in crowds]
        for _ in range(options.answers):
            for crowd in crowds:
                crowd.time_one()
        faults = [crowd.finish() for crowd in crowds]
    print("waiting  median ms  ratio  threads  descriptors  lost  run twice")
    for crowd, (threads, descriptors), (lost, twice) in zip(crowds, held, faults, strict=True):
        median = statistics.median(crowd.times)
        ratio = median / statistics.median(crowds[0].times)
        print(f"{crowd.waiting:7}  {median:9.1f}  {ratio:5.2f}  {threads:7}  {descriptors:11}  {lost:4}  {twice:9}")
    return int(any(map(any, faults)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--waiting", type=int, nargs="+", default=[10, 100, 1000], help="default: %(default)s")
    parser.add_argument("--answers", type=int, default=60, help="how many are timed for each (%(default)s)")
    parser.add_argument("--sqlite", action="store_true", help="use the local store")
    parser.add_argument("--in", dest="folder", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.folder:
        return asyncio.run(agents(options.waiting[0], options.answers, options.folder))
    return measure(options)


if __name__ == "__main__":
    sys.exit(main())
