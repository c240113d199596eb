"""Writing, reading and verifying a log, also when things go wrong."""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import require

from gatepost.audit import AuditError, AuditLog, LogReader, chain, to_record, verify

SAMPLE = Path(__file__).parent / "samples/v1.jsonl"


@pytest.fixture
def path(top):
    return top / "logs/deep/audit[1].jsonl"


@pytest.fixture
def fill(path, event):
    def fill(ids, **options):
        log = AuditLog(path, **options)
        for call_id in ids:
            log.write(to_record(event(call_id=str(call_id))))
        return path.read_bytes().splitlines(keepends=True)

    return fill


def ids(path):
    return [entry.event.call_id for entry in LogReader(path)]


def test_the_log_and_its_new_folders_are_owner_only(path, fill):
    fill("a")
    assert [p.stat().st_mode & 0o777 for p in (path, *path.parents[:2])] == [0o600, 0o700, 0o700]
    path.chmod(0o666)
    fill("b")
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_hashes_are_as_documented(path, fill):
    previous = "0" * 64
    for seq, line in enumerate(fill("abc"), 1):
        record = json.loads(line)
        assert (record["seq"], record["prev"]) == (seq, previous)
        previous = hashlib.sha256(line.rpartition(b', "hash"')[0]).hexdigest()
        assert record["hash"] == previous
    assert verify(path).head == previous


def test_a_version_1_log_is_read_verified_and_continued(path, fill):
    shutil.copytree(SAMPLE.parent, path.parent)
    for file in path.parent.iterdir():
        file.rename(file.with_name(file.name.replace(SAMPLE.name, path.name)))
    reader = LogReader(path)
    assert [(e.event.outcome, e.event.approver) for e in reader] == [
        ("allowed", None),
        ("denied", "reviewer"),
        ("deferred", None),
    ]
    assert (reader.torn, reader.foreign) == (1, 0)
    fill("a")
    assert verify(path, anchor="d4c7724b63c66d5c7aa5e248fb7fbd71ae88c6ff6d9a34edafe944be4942f3d5").ok
    assert verify(path).events == 4


def resealed(line):
    return chain.seal({**json.loads(line), "tool": "other"}, chain.read_seal(line.strip()).follows)[0] + b"\n"


@pytest.mark.parametrize(
    ("change", "line", "problem"),
    [
        (lambda a, b, c, d: [a, b.replace(b"bash", b"bush"), c, d], 2, "altered"),
        (lambda a, b, c, d: [a, b, c, d.replace(b"bash", b"bush")], 4, "altered"),
        (lambda a, b, c, d: [a, b[:40] + b"\n", c, d], 2, "altered"),
        (lambda a, b, c, d: [a, b"{}\n", b, c, d], 2, "inserted"),
        (lambda a, b, c, d: [a, b, c, json.dumps(json.loads(d), separators=(",", ":")).encode()], 4, "altered"),
        (lambda a, b, c, d: [a, b, c, d, d.partition(b', "seq"')[0] + b"}"], 5, "inserted"),
        (lambda a, b, c, d: [a, c, d], 2, "event 2 was removed"),
        (lambda a, b, c, d: [b, c, d], 1, "event 1 was removed"),
        (lambda a, b, c, d: [a, c, b, d], 2, "moved"),
        (lambda a, b, c, d: [a, b, b, c, d], 3, "repeated"),
        (lambda a, b, c, d: [a, resealed(b), c, d], 3, "replaced"),
        (lambda a, b, c, d: [b"some other file\n"], 1, "no line"),
    ],
)
def test_verify_names_the_first_line_at_fault(path, fill, change, line, problem):
    path.write_bytes(b"".join(change(*fill("abcd"))))
    result = verify(path)
    assert (result.ok, result.file, result.line) == (False, str(path), line)
    assert problem in result.problem


def test_only_an_anchor_shows_a_cut_tail(path, fill):
    lines = fill("abc")
    head = verify(path).head
    fill("d")
    assert verify(path, anchor=head).ok
    path.write_bytes(b"".join(lines[:2]))
    assert verify(path).ok
    assert "cut short" in verify(path, anchor=head).problem


def test_a_line_torn_at_any_byte_is_kept_and_the_chain_goes_on(path, fill, event):
    (first,) = fill("a")
    lookalike = {"x": 1, "seq": 1, "prev": "0" * 64, "hash": "0" * 64}
    AuditLog(path).write(to_record(event(call_id="b", input=lookalike, reason="é")))
    whole = path.read_bytes()
    for size in range(len(first) + 1, len(whole)):
        path.write_bytes(whole[:size])
        fill("c")
        complete = size == len(whole) - 1
        reader = LogReader(path)
        assert "".join(entry.event.call_id for entry in reader) == ("abc" if complete else "ac")
        assert (reader.torn, reader.foreign) == (not complete, 0)
        assert path.read_bytes().startswith(whole[:size])
        assert verify(path).ok


def test_a_torn_line_cannot_be_changed_or_removed_later(path, fill):
    path.write_bytes(fill("a")[0] + b'{"v":1,"ty\n{"v')
    a, torn, again, b = fill("b")
    assert (verify(path).ok, verify(path).unsealed) == (True, 2)
    for lines in ([a, again, b], [a, b], [a, torn, b'{"w\n', b]):
        path.write_bytes(b"".join(lines))
        assert verify(path).line == 2


def test_a_log_saved_by_an_editor_reads_like_a_clean_one(path, fill):
    path.write_bytes(b"\xef\xbb\xbf" + b"".join(fill("ab")).replace(b"\n", b"\r\n\r\n"))
    fill("c")
    assert (ids(path), verify(path).ok, verify(path).unsealed) == (list("abc"), True, 0)


def test_foreign_lines_are_counted_and_the_rest_is_read(path, fill):
    a, b = fill("ab")
    foreign = [b"text\n", b"\xff\0\n", b"[1]\n", b"{}\n", b"[" * 100_000 + b"\n", a.replace(b'"v":1', b'"v":2')]
    path.write_bytes(b"".join([a, *foreign, a.replace(b'"allow"', b"7"), b]))
    reader = LogReader(path)
    assert [(entry.event.call_id, entry.line) for entry in reader] == [("a", 1), ("b", 9)]
    assert (reader.torn, reader.foreign, reader.newer) == (0, 6, 1)


NEWER = {
    "the same keys": lambda line, head: chain.seal({**json.loads(line), "v": 2}, head)[0],
    "other keys": lambda line, head: chain.seal({"kind": "call", "decision": 7, "v": 2}, head)[0],
    "another hash": lambda line, head: line.strip().replace(b'"v":1', b'"v":2'),
    "another seal": lambda line, head: b'{"v": 2, "signature": "abc"}',
}


@pytest.fixture(params=NEWER)
def newer_log(request, path, fill):
    """Two events of ours, and then one from a newer release."""
    a, b = fill("ab")
    path.write_bytes(a + b + NEWER[request.param](b, chain.read_seal(b.strip()).head) + b"\r\n")
    return path


def test_a_newer_event_is_counted_as_newer(newer_log):
    reader = LogReader(newer_log)
    for _ in range(2):
        assert [entry.event.call_id for entry in reader] == ["a", "b"]
        assert (reader.newer, reader.torn, reader.foreign) == (1, 0, 0)


def test_verify_stops_at_a_newer_event_and_calls_it_neither_sound_nor_altered(newer_log):
    result = verify(newer_log)
    assert (result.ok, result.newer, result.events, result.line, result.unsealed) == (False, True, 2, 3, 0)
    assert "from a newer release of gatepost: it has version 2" in result.problem


def test_a_change_before_a_newer_event_is_still_found(newer_log):
    newer_log.write_bytes(newer_log.read_bytes().replace(b"bash", b"bush", 1))
    result = verify(newer_log)
    assert (result.problem, result.line, result.newer) == ("the line was altered", 1, False)


@pytest.mark.parametrize("then", ["nothing", "a torn line", "a rotation", "it is full"])
def test_nothing_is_appended_after_a_newer_event(newer_log, fill, then):
    newer_log.write_bytes(newer_log.read_bytes() + b'{"v":2,"ki' * (then == "a torn line"))
    before = newer_log.read_bytes()
    holder = newer_log.rename(f"{newer_log}.{3:012}") if then == "a rotation" else newer_log
    with pytest.raises(AuditError, match="last event is from a newer release of gatepost: it has version 2"):
        fill("c", max_bytes=1 if then == "it is full" else 2**20)
    assert {file: data for file in newer_log.parent.iterdir() if (data := file.read_bytes())} == {holder: before}


@pytest.mark.parametrize("version", ["0", "-2", '"2"', "2.5", "true", "null", "[2]"])
def test_a_version_that_no_release_would_write_is_foreign(path, fill, version):
    path.write_bytes(fill("a")[0] + f'{{"v": {version}}}\n'.encode())
    fill("b")
    reader = LogReader(path)
    assert (len(list(reader)), reader.foreign, reader.newer, verify(path).ok) == (2, 1, 0, True)


def test_rotation_keeps_one_chain(path, fill):
    fill(range(20), max_bytes=1000)
    live, oldest, second, *rest = sorted(path.parent.iterdir())
    assert live == path
    assert all(file.name.startswith(f"{path.name}.") for file in (oldest, second, *rest))
    assert (ids(path), verify(path).events) == ([str(n) for n in range(20)], 20)
    oldest.unlink()
    assert (verify(path).file, verify(path).line) == (str(second), 1)
    assert verify(path, pruned=True).ok
    rest[0].unlink()
    assert verify(path, pruned=True).file == str(rest[1])


def test_a_writer_killed_while_rotating_breaks_nothing(path, fill):
    path.write_bytes(b"".join(fill("ab")) + b'{"v')
    path.rename(f"{path}.{2:012}")
    assert ids(path) == list("ab")
    fill("c")
    assert (verify(path).ok, verify(path).events) == (True, 3)


def test_a_reader_is_not_confused_by_rotation_meanwhile(path, fill):
    fill("abcde", max_bytes=1000)
    entries = iter(LogReader(path))
    next(entries)
    fill("fghijk", max_bytes=1000)
    assert "".join(entry.event.call_id for entry in entries) == "bcde"


def test_an_append_reads_only_the_tail_and_a_reader_keeps_one_line(path, fill, monkeypatch):
    fill(range(2000))
    read, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, size, offset: read.append(size) or pread(fd, size, offset))
    fill("a")
    assert 0 < sum(read) < 5000
    tracemalloc.start()
    assert sum(1 for _ in LogReader(path)) == verify(path).events == 2001
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_threads_share_a_log(path, event):
    log = AuditLog(path, max_bytes=5000)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: log.write(to_record(event(call_id=str(n)))), range(400)))
    assert (sorted(map(int, ids(path))), verify(path).events) == (list(range(400)), 400)


WRITER = """
import json, os, sys
from gatepost.audit import AuditLog
path, name, count, record = sys.argv[1:]
log = AuditLog(path, max_bytes=500_000)
os.write(1, b"ready\\n")
sys.stdin.read()
for n in range(int(count)):
    log.write({**json.loads(record), "call_id": f"{name}-{n}", "input": "x" * (n % 5 * 9000)})
    os.write(1, f"{name}-{n}\\n".encode())
"""


def test_sixteen_processes_append_while_half_are_killed(path, event):
    record = json.dumps(to_record(event()))
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, path, str(n), "100000" if n < 8 else "60", record],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        for n in range(16)
    ]
    assert [writer.stdout.readline() for writer in writers] == [b"ready\n"] * 16
    for writer in writers:
        writer.stdin.close()
    pause, written = random.Random(1), []
    for writer in writers[:8]:
        written.append(writer.stdout.readline())
        time.sleep(pause.random() / 100)
        writer.kill()
    assert verify(path).ok
    written = b"".join(written + [writer.stdout.read() for writer in writers]).decode().split()
    assert [writer.wait() for writer in writers] == [-signal.SIGKILL] * 8 + [0] * 8
    logged = ids(path)
    assert set(written) <= set(logged)
    assert len(set(logged)) == len(logged) == verify(path).events
    assert verify(path).ok


FILLER = """
import sys
from gatepost.audit import AuditError, AuditLog, verify
try:
    for n in range(100):
        AuditLog(sys.argv[1]).write({"input": "x" * 3000})
except AuditError as error:
    print(error.problem, verify(sys.argv[1]).unsealed, verify(sys.argv[1]).events - n, sep=",")
"""


@pytest.mark.parametrize(
    ("mount", "said"),
    [
        (["--size", "16384", "--tmpfs"], "no space left on device,0,0"),
        (["--ro-bind", "{}"], "read-only file system,0,1"),
    ],
)
def test_a_full_or_read_only_disk_is_a_clear_error_and_leaves_no_part_of_a_line(path, fill, mount, said):
    require(shutil.which("bwrap"), "bubblewrap")
    fill("a")
    mount = [word.format(path.parent) for word in mount]
    command = [
        "bwrap",
        "--unshare-all",
        "--dev-bind",
        "/",
        "/",
        *mount,
        path.parent,
        sys.executable,
        "-c",
        FILLER,
        path,
    ]
    assert subprocess.check_output(command, text=True) == f"cannot write the audit log: {said}\n"


@pytest.mark.parametrize(
    ("name", "why"), [("home", "is a directory"), ("pipe", "not a regular"), ("pipe/a", "not a dir")]
)
def test_a_path_that_cannot_be_a_log_is_a_clear_error(top, name, why):
    os.mkfifo(top / "pipe")
    with pytest.raises(AuditError, match=why):
        AuditLog(top / name).write({})


def test_a_missing_log_is_an_error_not_an_empty_one(top):
    with pytest.raises(AuditError, match="cannot read the audit log: no such file"):
        verify(top / "missing")
