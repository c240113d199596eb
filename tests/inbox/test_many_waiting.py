"""What a waiting call costs, and what wakes it."""

import asyncio
import os
import threading

import pytest
from stores.fixtures import eventually

from gatepost import Gate, Inbox
from gatepost.engine.grants import Grant
from gatepost.stores import open_store, sqlite_schema
from gatepost.stores.store import Store

CALLS = 40


def test_waiting_calls_hold_no_thread_or_descriptor_and_only_the_answered_one_is_woken(office, monkeypatch):
    looks, find_request = [], Store.find_request
    monkeypatch.setattr(Store, "find_request", lambda store, id: looks.append(id) or find_request(store, id))

    def held():
        return threading.active_count(), len(os.listdir("/dev/fd"))

    async def settled(count):
        entries = await asyncio.to_thread(office.pending, count)
        while True:
            seen = len(looks)
            await asyncio.sleep(0.3)
            if len(looks) == seen and {entry.id for entry in entries} <= set(looks):
                return {entry.call.command: entry.id for entry in entries}

    async def main():
        gate, inbox = Gate(office.workspace), Inbox(office.url)

        def start(number):
            session = gate.session(on_approval=inbox)
            return asyncio.create_task(session.authorize("bash", {"command": f"make {number}"}))

        calls = [start(0)]
        await settled(1)
        for_one = held()
        calls += map(start, range(1, CALLS))
        ids = await settled(CALLS)
        assert all(many <= one + 3 for many, one in zip(held(), for_one, strict=True))

        for number, scope in enumerate(("once", "session", "always")):
            looks.clear()
            office.desk.approve(ids[f"make {number}"], scope=scope)
            assert (await calls[number]).allowed
            await asyncio.sleep(0.2)
            assert set(looks) == {ids[f"make {number}"]}
        office.desk.approve(ids["make 3"], scope="project", rule="Bash(make *)")
        assert all(result.allowed for result in await asyncio.gather(*calls))

    asyncio.run(main())


def test_a_watcher_that_missed_changes_of_the_local_store_is_woken():
    store, heard = open_store(), threading.Event()
    with store.watch(heard.set, ("aaaaaaaaaaaa",)):
        assert heard.wait(10)
        heard.clear()
        store.add_grant(Grant(scope="always"))
        assert not heard.wait(0.3)
        store.database.run("INSERT INTO changes VALUES (?, 'other')", 2 * sqlite_schema._CHANGES_KEPT)
        assert heard.wait(10)
    assert store.database.run("SELECT count(*) FROM changes") == [(1,)]


class Counting(Inbox):
    calls = 0

    def __call__(self, request):
        self.calls += 1
        return super().__call__(request)


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_inbox_can_be_subclassed_or_called_by_another_approver(local, wrapped):
    inbox = Counting()
    session = local.session(on_approval=(lambda request: inbox(request)) if wrapped else inbox)
    assert local.answered("make", session)[0].allowed
    result = local.start("make", session)
    (entry,) = local.pending()
    session.cancel()
    assert (result.result(20).outcome, inbox.calls) == ("cancelled", 2)
    eventually(lambda: local.desk.store.find_request(entry.id).ending == "withdrawn")
