"""A fleet under stress: many sessions, racing approvers, SIGKILL, and a crash of PostgreSQL.

    python benchmarks/load.py [--sessions 1000] [--asks 10000] [--kills 20] [--sqlite]

It starts a PostgreSQL of its own on loopback, and signals only the processes that it started. Each answer carries a
ticket as its note. Agents and approvers write down what they do, apart from the store, and at the end those ledgers,
the store and the audit trail must agree. Exits 1 if they do not.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from gatepost import Desk, Gate, Inbox, Tool, UsageError
from gatepost.audit import LogReader, verify
from gatepost.stores import StoreDown, open_store

DENIED_SHARE = 0.1


class Ledger:
    """Lines that are each appended in one write, so that a kill leaves all of one or none."""

    def __init__(self, folder):
        self._path = Path(folder, "ledger")
        self._fd = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def add(self, kind, **facts):
        os.write(self._fd, json.dumps({"kind": kind, **facts}).encode() + b"\n")

    def read(self):
        found = defaultdict(list)
        for line in self._path.read_text().split("\n")[:-1]:
            facts = json.loads(line)
            found[facts["kind"]].append(facts)
        return found


def agent(options):
    """Some sessions, each of which goes on from where its last process was killed."""
    ledger = Ledger(options.folder)
    before = ledger.read()
    done = Counter(facts["session"] for facts in before["ran"] + before["refused"])
    audit = f"{options.folder}/events" if options.sqlite else None

    def work(number):
        events = []

        def run(input, _):
            ledger.add("ran", session=number, step=step, input=input, ticket=events[-1].get("note"))

        gate = Gate(options.folder, tools=[Tool(name="job", kind="execute", run=run)])
        inbox = Inbox(on_request=lambda id: ledger.add("asked", id=id))
        session = gate.sync_session(on_approval=inbox, on_event=events.append, audit=audit)
        for step in range(done[number], len(range(number, options.asks, options.sessions))):
            # Each call is made twice, so an approval that could be spent again would be.
            input, start = {"session": number, "call": step // 2}, time.monotonic()
            while not (result := session.call("job", input)).ran and events[-1]["by"] != "user":
                ledger.add("down" if "the store is down" in result.text else "fault", text=result.text)
                time.sleep(0.5)
            if not result.ran:
                ledger.add("refused", session=number, step=step, input=input, ticket=result.note)
            ledger.add("took", seconds=time.monotonic() - start)

    numbers = range(options.agent, options.sessions, options.processes)
    threads = [threading.Thread(target=work, args=(number,)) for number in numbers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def approver(options):
    """Tries to answer everything, as the others do."""
    ledger, desk = Ledger(options.folder), Desk(approver=f"approver {options.approver}")
    woken, parent = threading.Event(), os.getppid()
    while not Path(options.folder, "all are waiting").exists() and os.getppid() == parent:
        time.sleep(0.1)
    with desk.store.watch(woken.set):
        while os.getppid() == parent:
            woken.wait(1)
            woken.clear()
            with suppress(StoreDown):
                entries = desk.pending(40)
                for entry in random.sample(entries, min(len(entries), 10)):
                    ticket, allows = os.urandom(8).hex(), random.random() > DENIED_SHARE
                    ledger.add("tried", ticket=ticket, id=entry.id, input=entry.call.input, allows=allows)
                    try:
                        (desk.approve if allows else desk.deny)(entry.id, note=ticket)
                        ledger.add("answered", ticket=ticket, id=entry.id)
                    except UsageError:
                        ledger.add("beaten")


class Crew:
    """The processes of a run."""

    def __init__(self, options, folder, urls):
        self.folder, self._urls = folder, urls
        members = [("agent", n) for n in range(options.processes)] + [("approver", n) for n in range(options.approvers)]
        self.processes = {member: self._start(*member) for member in members}

    def _start(self, role, number):
        env = os.environ | {"GATEPOST_STORE": self._urls[role] or ""}
        command = [sys.executable, __file__, *sys.argv[1:], f"--{role}={number}", f"--folder={self.folder}"]
        return subprocess.Popen(command, env=env)

    def working(self, role):
        return [member for member, process in self.processes.items() if member[0] == role and process.poll() is None]

    def kill_one(self, role):
        members = self.working(role)
        for member in random.sample(members, min(len(members), 1)):
            self.processes[member].kill()
            self.processes[member].wait()
            self.processes[member] = self._start(*member)
        return bool(members)

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()


def stress(options, crew, server, store):
    """Until the agents are done, with the mishaps spread evenly over their progress."""
    mishaps = [("agent", "agent", "approver")[n % 3] for n in range(options.kills)]
    if server:
        mishaps.insert(len(mishaps) // 2, "postgresql")
    happened, deadline = Counter(), time.monotonic() + options.limit
    due = [(options.asks * (n + 1) // (len(mishaps) + 2), mishap) for n, mishap in enumerate(mishaps)]
    while crew.working("agent") and time.monotonic() < deadline and happened["waiting"] < options.sessions:
        time.sleep(0.2)
        happened["waiting"] = store.count_pending()
    Path(crew.folder, "all are waiting").touch()
    while crew.working("agent") and time.monotonic() < deadline:
        time.sleep(0.1)
        if due and store.database.perform(lambda run: run("SELECT count(*) FROM requests"))[0][0] >= due[0][0]:
            if (mishap := due.pop(0)[1]) == "postgresql":
                server.stop("immediate")
                time.sleep(1)
                server.start()
            happened[mishap] += mishap == "postgresql" or crew.kill_one(mishap)
    return happened


def reconcile(options, ledger, store, log):
    """The figures, and the counts that must be zero."""
    records = {record.id: record for record in store.recent(10**9) + [found.record for found in store.pending()]}
    spent = {r.answer.note: r.answer for r in records.values() if r.ending == "spent"}
    tried = {facts["ticket"]: facts for facts in ledger["tried"]}
    events = [entry.event for entry in LogReader(log)]
    logged = Counter((event.note, event.outcome, event.approver) for event in events)
    ended = ledger["ran"] + ledger["refused"]
    asked, chain = Counter(facts["id"] for facts in ledger["asked"]), verify(log)
    took = sorted(facts["seconds"] for facts in ledger["took"]) or [0]

    def answered_so(facts):
        ticket = facts["ticket"]
        meant = ticket in spent and (tried[ticket]["input"], tried[ticket]["allows"])
        return meant == (facts["input"], facts["kind"] == "ran")

    def audited(facts):
        outcome = "allowed" if facts["kind"] == "ran" else "denied"
        return facts["ticket"] in spent and logged[facts["ticket"], outcome, spent[facts["ticket"]].approver] == 1

    def kept(facts):
        return getattr(getattr(records.get(facts["id"]), "answer", None), "note", None) == facts["ticket"]

    figures = {
        "calls run": len(ledger["ran"]),
        "calls refused by an approver": len(ledger["refused"]),
        "requests": len(records),
        "requests found again after a kill or the outage": sum(count > 1 for count in asked.values()),
        "answers that lost a race": len(ledger["beaten"]),
        "tries denied as the store was down": len(ledger["down"]),
        "answers spent just before a kill or the outage, and asked for again": len(spent) - len(ended),
        "audit events verified": chain.events,
        "median seconds from call to result": round(statistics.median(took), 2),
        "99th percentile": round(took[len(took) * 99 // 100], 2),
    }
    faults = {
        "calls that never ended": options.asks - len({(facts["session"], facts["step"]) for facts in ended}),
        "requests lost": len(asked.keys() - records.keys()) + len(records) - len(spent),
        "answers lost or overwritten": sum(not kept(facts) for facts in ledger["answered"]),
        "calls run twice on one approval": len(ledger["ran"]) - len({facts["ticket"] for facts in ledger["ran"]}),
        "calls run unapproved, or ended by another call's answer": sum(not answered_so(facts) for facts in ended),
        "calls without exactly one audit event": sum(not audited(facts) for facts in ended),
        "breaks in the audit chain": int(not chain.ok or chain.events != len(events)),
        "denials for any other reason": len(ledger["fault"]),
    }
    return figures, faults


def coordinate(options):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(GATEPOST_HOME=f"{folder}/state", GATEPOST_STORE="")
        server, urls = None, {"agent": None, "approver": None}
        if not options.sqlite:
            sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
            from stores.server import Server

            from gatepost.stores.roles import set_up

            server = Server(durable=True)
            stack.callback(server.close)
            urls = dict(zip(urls, (login.url for login in set_up(server.new_database())), strict=True))
        store, start = open_store(urls["approver"]), time.monotonic()
        crew = Crew(options, folder, urls)
        try:
            happened = stress(options, crew, server, store)
        finally:
            crew.close()
        seconds, log = time.monotonic() - start, Path(folder, "events")
        if server:
            from gatepost.stores.trail import SharedTrail

            log.write_bytes(b"".join(SharedTrail(store).lines()))
        figures, faults = reconcile(options, Ledger(folder).read(), store, log)
    run = {
        "seconds": round(seconds),
        "asks a second": round(options.asks / seconds),
        "calls waiting at once before the first answer": happened["waiting"],
        "agent processes killed": happened["agent"],
        "approver processes killed": happened["approver"],
        "crashes of PostgreSQL": happened["postgresql"],
    }
    print(f"{options.asks:,} asks from {options.sessions} sessions in {options.processes} processes")
    for name, count in (run | figures | faults).items():
        print(f"{count:>8,}  {name}")
    return int(any(faults.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in {"sessions": 1000, "asks": 10_000, "processes": 8, "approvers": 3, "kills": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--limit", type=float, default=900, help="seconds after which it gives up (%(default)s)")
    parser.add_argument("--sqlite", action="store_true", help="use the local store, and an audit log")
    for name, kind in (("agent", int), ("approver", int), ("folder", str)):
        parser.add_argument(f"--{name}", type=kind, help=argparse.SUPPRESS)
    options = parser.parse_args()
    role = agent if options.agent is not None else approver if options.approver is not None else coordinate
    return role(options)


if __name__ == "__main__":
    sys.exit(main())
