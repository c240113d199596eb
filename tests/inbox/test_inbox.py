"""The inbox as a session's approver, on both stores."""

import asyncio
import json
import time

import pytest
from stores.fixtures import eventually
from stores.server import sql

from gatepost import Gate, Tool
from gatepost.errors import GatepostError, UsageError
from gatepost.inbox import Inbox, shown_request, waiting
from gatepost.stores import local_path
from gatepost.stores.trail import SharedTrail

SECRET = "ghp_" + "a1B2" * 9


def test_an_approval_lets_the_call_run_once_and_names_its_approver(office):
    session = office.session()
    result, _ = office.answered("make deploy", session, note="go on")
    assert (result.outcome, result.note, result.verdict.decision) == ("allowed", "go on", "ask")
    assert [(e["by"], e["approver"], e["note"]) for e in office.events] == [("user", "ada", "go on")]
    again = office.start("make deploy", session)
    office.desk.deny(office.pending()[0].id, note="once was enough")
    assert again.result().outcome == "denied"
    assert "once was enough" in again.result().text


def test_an_answer_reaches_only_the_session_that_asked(office):
    results = {name: office.start("make", office.session(session_id=name)) for name in "ab"}
    ids = {entry.record.session: entry.id for entry in office.pending(2)}
    office.desk.approve(ids["b"])
    assert results["b"].result().allowed
    office.desk.deny(ids["a"])
    assert not results["a"].result().allowed


def test_a_write_is_asked_about_again_if_it_would_now_remove_other_lines(office):
    file = office.workspace / "notes.txt"
    session = office.session(inbox={"expires": "1h"})
    result = office.start({"path": "notes.txt", "content": "new\n"}, session, "write_file")
    (first,) = office.pending()
    file.write_text("a day's work\n")
    office.desk.approve(first.id)
    (second,) = office.pending()
    assert second.call.diff.endswith("\n-a day's work\n+new\n")
    assert second.record.remaining < first.record.remaining
    office.desk.deny(second.id)
    assert result.result(20).outcome == "denied"


def test_an_edit_is_not_asked_about_again_for_a_change_elsewhere_in_its_file(local):
    result = local.start({"path": "notes.txt", "old": "text", "new": "prose"}, tool="edit_file")
    (entry,) = local.pending()
    (local.workspace / "notes.txt").write_text("title\n# text\n")
    local.desk.approve(entry.id)
    assert result.result(20).allowed


@pytest.mark.parametrize(
    ("input", "changes"),
    [
        ({"old_string": "t", "new_string": "T", "replace_all": True}, "-# text\n+# TexT\n"),
        ({"content": "# text"}, "-# text\n+# text\n\\ No newline at end of file\n"),
    ],
)
def test_a_diff_shows_every_replacement_and_a_lost_newline(local, input, changes):
    gate = Gate(local.workspace, tools=[Tool(name="change", kind="write", writes=["path"])])
    diffs = []
    session = gate.sync_session(on_approval=lambda request: diffs.append(request.diff) or "deny")
    session.authorize("change", {"path": "notes.txt", **input})
    assert diffs == [f"--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n{changes}"]


def test_an_expiry_is_not_a_refusal(office):
    result = office.start("make", office.session(inbox={"expires": 0.1})).result()
    assert (result.outcome, result.text.partition(",")[0]) == ("expired", "Nobody answered in time")
    assert [(event["outcome"], event["by"]) for event in office.events] == [("expired", "auto")]
    with pytest.raises(UsageError, match="has expired"):
        office.desk.approve(office.desk.store.recent(1)[0].id)


def test_a_cancelled_call_is_withdrawn(office):
    session = office.session()
    result = office.start("make", session)
    (entry,) = office.pending()
    session.cancel()
    assert result.result().outcome == "cancelled"
    with pytest.raises(UsageError, match="was withdrawn"):
        office.desk.approve(entry.id)


def test_an_async_session_waits_without_blocking_its_loop_and_withdraws_with_its_task(office):
    async def main():
        ids = asyncio.Queue()
        loop = asyncio.get_running_loop()
        inbox = Inbox(office.url, on_request=lambda id: loop.call_soon_threadsafe(ids.put_nowait, id))
        async with Gate(office.workspace).session(on_approval=inbox) as session:
            write = asyncio.create_task(session.call("write_file", {"path": "new.txt", "content": "hi"}))
            office.desk.approve(await ids.get())
            assert (await write).ran
            dropped = asyncio.create_task(session.call("bash", {"command": "make"}))
            id = await ids.get()
            dropped.cancel()
            await asyncio.wait([dropped])
            assert office.desk.store.find_request(id).ending == "withdrawn"

    asyncio.run(main())
    assert (office.workspace / "new.txt").read_text() == "hi"


def test_on_request_may_be_async_and_its_failure_is_logged_and_leaves_the_request_waiting(local, caplog):
    async def page(id):
        raise RuntimeError(f"no signal for {SECRET}")

    result = local.start("make", local.session(inbox={"on_request": page}))
    (entry,) = local.pending()
    assert eventually(lambda: caplog.messages) == [
        f"`on_request` raised RuntimeError: no signal for __REDACTED__; the request {entry.id} waits"
    ]
    local.desk.approve(entry.id)
    assert result.result(20).allowed


def test_a_request_that_somebody_else_ended_is_made_again(office):
    result = office.start("make")
    (first,) = office.pending()
    office.desk.store.end_request(first.id, "withdrawn")
    office.desk.approve(office.pending()[0].id)
    assert result.result().allowed


def test_the_approver_sees_the_real_call_and_no_lasting_record_holds_its_secret(office, urls, top):
    result = office.start(f"deploy --token {SECRET}")
    (entry,) = office.pending()
    assert (entry.call.command, entry.call.rules) == (f"deploy --token {SECRET}", ())
    office.desk.approve(entry.id, scope="session", note=f"rotate {SECRET}")
    assert result.result().allowed
    if office.url:
        kept = str([sql(urls.owner, f"SELECT * FROM {table}") for table in ("requests", "grants", "events")]).encode()
    else:
        kept = b"".join(path.read_bytes() for path in (top / "state").rglob("*") if path.is_file())
    assert b"deploy --token __REDACTED__" in kept
    assert SECRET.encode() not in kept


def test_a_session_s_own_redactor_masks_the_history_too(local):
    local.answered("make plum", local.session(redact=lambda value: json.loads(json.dumps(value).replace("plum", "x"))))
    assert local.desk.store.recent(1)[0].summary.text == "make x"


@pytest.mark.parametrize("value", ["\ud800", "\0", float("nan"), 2**70, b"\xff", {"a": [None]}])
def test_any_input_can_be_asked_about(office, value):
    session = Gate(office.workspace, tools=[Tool(name="odd", kind="execute")]).sync_session(
        on_approval=Inbox(office.url)
    )
    result = office.start({"value": value}, session, "odd")
    (entry,) = office.pending()
    json.dumps(entry.as_dict(), allow_nan=False)
    office.desk.approve(entry.id)
    assert result.result().allowed


def test_a_call_past_the_limit_is_refused_and_not_cut_short(local, monkeypatch):
    monkeypatch.setattr(shown_request, "MAX_BYTES", 5000)
    assert "past the inbox's limit" in local.start(f"make {'x' * 5000}").result().text


def test_a_damaged_request_hides_no_other_and_can_only_be_denied(fleet, postgres):
    digest = "encode(sha256('junk'), 'hex')"
    columns = "id, digest, call, summary, session, call_id"
    sql(postgres.agent, f"INSERT INTO requests ({columns}) VALUES ('aaaaaaaaaaaa', {digest}, 'junk', 'junk', '', '')")
    fleet.start("make")
    assert [entry.call.tool for entry in fleet.pending(2)] == ["?", "bash"]
    with pytest.raises(GatepostError, match="cannot have the scope"):
        fleet.desk.approve("aaaaaaaaaaaa")
    fleet.desk.deny("aaaaaaaaaaaa")


def test_a_damaged_local_store_denies_only_what_would_ask(local, top):
    (top / "state").mkdir()
    with open(local_path(), "w") as file:
        file.write("not a database " * 100)
    assert "the store is damaged" in local.start("make").result().text
    assert local.start({"path": "notes.txt"}, tool="read_file").result().allowed


def test_a_waiting_call_sits_out_a_crash_of_the_server(fleet, postgres):
    result = fleet.start("make")
    (entry,) = fleet.pending()
    postgres.server.stop("immediate")
    postgres.server.start()
    fleet.desk.approve(entry.id)
    assert result.result(20).allowed
    (event,) = map(json.loads, SharedTrail(fleet.desk.store).lines())
    assert (event["outcome"], event["approver"]) == ("allowed", "ada")


def test_while_the_server_is_down_calls_are_denied_with_that_reason_and_no_request_is_lost(
    fleet, postgres, monkeypatch
):
    monkeypatch.setattr(waiting, "OUTAGE", 0.2)
    session = fleet.session()
    waited = fleet.start("make", session)
    (entry,) = fleet.pending()
    postgres.server.stop()
    try:
        results = [waited, fleet.start("make test"), fleet.start({"path": "notes.txt"}, tool="read_file")]
        texts = [result.result(20).text for result in results]
    finally:
        postgres.server.start()
    assert all(text.startswith("Permission denied") and "the store is down" in text for text in texts), texts
    assert postgres.agent.split(":")[2].partition("@")[0] not in str([texts, fleet.events])
    fleet.desk.approve(entry.id)
    assert fleet.start("make", session).result(20).allowed


def test_a_waiting_call_does_not_poll_the_server(fleet, postgres):
    def latest():
        activity = (
            "SELECT max(query_start) FROM pg_stat_activity WHERE datname = current_database() AND usename <> 'owner'"
        )
        return sql(postgres.owner, activity)

    fleet.start("make")
    fleet.pending()
    eventually(lambda: (latest(), time.sleep(1.2))[0] == latest())
