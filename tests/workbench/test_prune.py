"""`gatepost audit prune` on a log. The shared store's is in tests/inbox."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatepost.audit import AuditLog, LogReader, verify


@pytest.fixture(params=[1, 1200, 10**6], ids=["one a file", "a few a file", "one file"])
def days(log, request):
    """An event for each of nine days, with a torn line among the first."""
    for day in range(1, 10):
        log(f"day {day}", time=f"2026-01-0{day}T10:00:00Z", sink=AuditLog(log.path, max_bytes=request.param))
        if day == 5:
            log.path.write_bytes(log.path.read_bytes() + b'{"v":1,"ty')
    return log.path


def commands(path):
    return [entry.event.input["command"] for entry in LogReader(path)]


def oldest_file(path):
    return min(path.parent.glob("audit.jsonl.*"), default=path)


def test_the_old_events_go_and_the_chain_goes_on(cli, days, log):
    head = verify(days).head
    assert cli("audit", "prune", "--before", "2025-01-01").out.endswith("UTC, and kept 9\n")
    assert verify(days).head == head
    assert cli("audit", "prune", "--before", "2026-01-06").out == (
        "removed 5 events from before 2026-01-06 00:00 UTC, and kept 4\n"
    )
    log("later")
    assert commands(days) == ["day 6", "day 7", "day 8", "day 9", "later"]
    assert cli("audit", "verify", "--anchor", head).out.startswith("intact: 5 events since the oldest were pruned")
    assert [file for file in days.parent.iterdir() if b"day 5" in file.read_bytes() or file.stat().st_mode & 0o77] == []
    assert cli("audit").err == ""
    assert "skipped" not in cli("suggest").err
    assert "Its oldest events were pruned." in cli("audit", "report", "-o", "-").out

    assert json.loads(cli("audit", "prune", "--before", "9999-01-01", "--json").out) == {"removed": 5, "kept": 0}
    assert (commands(days), verify(days).ok, cli("audit").status) == ([], True, 0)
    log("again")
    assert (commands(days), verify(days).ok) == (["again"], True)
    assert "or that event was pruned" in verify(days, anchor=head).problem


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda text: text.partition("\n")[2], "was removed or moved"),
        (lambda text: text.replace("day 7", "day 0"), "the line was altered"),
    ],
)
def test_a_pruned_log_still_shows_tampering(cli, days, change, problem):
    cli("audit", "prune", "--before", "2026-01-07")
    oldest_file(days).write_text(change(oldest_file(days).read_text()))
    assert problem in verify(days).problem


def test_a_broken_chain_is_kept_whole(cli, days):
    oldest_file(days).write_text(oldest_file(days).read_text().replace("day 1", "day 0"))
    result = cli("audit", "prune", "--before", "1s")
    assert (result.status, "nothing is pruned" in result.err, len(commands(days))) == (2, True, 9)
    assert "needs `--before`" in cli("audit", "prune").err


def test_an_age_that_may_mean_months_removes_nothing(cli, days):
    result = cli("audit", "prune", "--before", "6m")
    assert (result.status, "means minutes" in result.err, len(commands(days))) == (2, True, 9)


def test_a_gap_left_by_hand_is_noted(cli, log):
    log("make", times=3, sink=AuditLog(log.path, max_bytes=1))
    oldest_file(log.path).unlink()
    assert not verify(log.path).ok
    cli("audit", "prune", "--before", "1d")
    assert (verify(log.path).ok, len(commands(log.path))) == (True, 2)


def test_a_pruning_that_stops_midway_leaves_a_sound_log(cli, days, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", fail)
    assert cli("audit", "prune", "--before", "2026-01-08").status == 2
    assert (verify(days).ok, commands(days)[-2:], list(days.parent.glob(".pruning*"))) == (True, ["day 8", "day 9"], [])


def test_the_next_pruning_removes_what_a_killed_one_has_copied(cli, days, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(os, "replace", lambda *_: None)
        cli("audit", "prune", "--before", "2026-01-08")
    cli("audit", "prune", "--before", "9999-01-01")
    assert [
        file for file in days.parent.iterdir() if b"day 9" in file.read_bytes() or b"day 8" in file.read_bytes()
    ] == []


def test_no_event_that_is_written_meanwhile_is_lost(cli, days, log):
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(log, "new", times=150) for _ in range(2)]
        assert [cli("audit", "prune", "--before", f"2026-01-{day:02}").status for day in range(2, 11)] == [0] * 9
    assert [writer.result() for writer in writers] == [None, None]
    assert (commands(days), verify(days).ok) == (["new"] * 300, True)
