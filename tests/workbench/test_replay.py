import gzip
import json
import tracemalloc

import pytest

from gatepost import policy
from gatepost.audit import AuditLog
from gatepost.workbench import records
from gatepost.workbench.checker import Checker
from gatepost.workbench.records import Record
from gatepost.workbench.replay import replay

NEW = 'allow = ["Bash(make *)", "Bash(curl *)"]\ndeny = ["Bash(ls *)", "Read(./hr)"]\n'
CALL = b'{"tool": "bash", "input": {"command": "make"}}\n'


@pytest.fixture
def replayed(cli, write):
    def replayed(*words, new=NEW):
        result = cli("replay", *words, "--policy", write("new.toml", new), "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return replayed


def moves(result):
    return [(change["before"], change["after"], change["rule"], change["calls"]) for change in result["changes"]]


def test_changes_are_grouped_by_rule_with_the_newly_allowed_first(replayed, log):
    log("ls", times=5, decision="allow", by="policy")
    log("id", decision="allow", by="policy")
    log("make a")
    log("make b", outcome="denied")
    log("make ship", decision="deny", by="policy", outcome="denied", rules=("no-ship",))
    log("unchanged")
    result = replayed(log.path)
    assert moves(result) == [
        ("deny", "allow", "Bash(make *)", 1),
        ("ask", "allow", "Bash(make *)", 2),
        ("allow", "deny", "Bash(ls *)", 5),
        ("allow", "ask", "default mode asks before a shell command", 1),
    ]
    assert (result["changes"][0]["was"], result["changes"][1]["refused"]) == ("no-ship", 1)
    assert (result["calls"], result["changed"], result["newly_allowed"]) == (10, 9, 3)


def test_against_replaces_the_logged_decisions(replayed, log, write):
    log("make && curl example.org")
    assert moves(replayed(log.path, "--against", write("same.toml", NEW))) == []
    old = write("old.toml", 'allow = ["Bash(make *)"]')
    assert moves(replayed(log.path, "--against", old)) == [("ask", "allow", "Bash(curl *)", 1)]


def test_a_transcript_is_judged_with_its_hosts_tools_against_the_policy_in_force(replayed, transcript, project):
    result = replayed(transcript([("Read", {"file_path": f"{project}/hr/pay.csv"}, None), ("Glob", {}, None)]))
    assert moves(result) == [("allow", "deny", "Read(./hr)", 1)]
    assert (result["calls"], result["foreign"]) == (2, 0)


def test_each_call_is_judged_where_it_was_made_unless_a_workspace_is_given(replayed, log, project):
    log("cat pay.csv", cwd="/srv/other/hr", workspace="/srv/other")
    assert replayed(log.path)["after"]["deny"] == 1
    assert replayed(log.path, "--workspace", project)["after"]["deny"] == 1


def test_a_mask_makes_a_verdict_uncertain_only_where_it_is_judged(replayed, log, cli):
    log("deploy --password hunter2")
    log(tool="write_file", input={"path": "a", "content": "PASSWORD=hunter2"})
    result = replayed(log.path)
    assert (result["uncertain"], result["changed"]) == (1, 0)
    assert "a secret was masked" in cli("replay", log.path, "--policy", "new.toml").out
    looking = '[[rules]]\neffect = "deny"\nwhen = { content = { contains = "hunter" } }'
    assert replayed(log.path, new=looking)["uncertain"] == 2


def test_a_tool_that_only_its_program_described_is_uncertain(replayed, log):
    log(tool="lookup", input={}, decision="allow", by="policy")
    assert replayed(log.path)["changes"][0]["uncertain"] == 1


def test_torn_and_foreign_lines_are_counted_and_the_rest_is_read(cli, replayed, write, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE", 5000)
    foreign = [b"hello", b"[1]", b'{"a": 1}', b"\xff\xfe", b'{"type": "permission_decision", "v": 2}', b"x" * 12_000]
    odd = b'{"tool": "bash", "input": 7}\n{"tool": "bash", "input": {"command": "make"}, "cwd": "a\\u0000"}\n'
    path = write(
        "mixed.jsonl", b"\xef\xbb\xbf" + CALL[:-1] + b"\r\n\n" + b"\n".join(foreign) + b"\n" + odd + CALL + CALL[:9]
    )
    result = replayed(path)
    assert (result["calls"], result["newly_allowed"], result["torn"], result["foreign"]) == (4, 2, 1, 5)
    assert result["newer"] == 1
    assert "1 torn and 5 foreign lines" in cli("replay", path, "--policy", "new.toml").err


def test_gzip_is_read_as_far_as_it_goes(replayed, write):
    packed = gzip.compress(CALL * 3)
    assert replayed(write("a.jsonl.gz", packed))["calls"] == 3
    cut = replayed(write("cut.jsonl.gz", packed[:-4]))
    assert (cut["calls"], cut["torn"]) == (3, 1)


def test_rotated_files_are_read_once(replayed, log):
    log("make", times=9, sink=AuditLog(log.path, max_bytes=1000))
    files = sorted(log.path.parent.glob("audit.jsonl*"))
    assert len(files) > 1
    assert replayed(log.path)["calls"] == replayed(*files)["calls"] == 9


@pytest.mark.parametrize(
    ("name", "data", "says"),
    [
        ("no", None, "no such log"),
        (".", None, "directory"),
        ("a.json", b"[\n1\n]", "no line could be read"),
        ("a.gz", CALL, "unpacked"),
        ("a", "{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_log_that_cannot_be_read_is_a_clear_error(cli, write, name, data, says):
    if data:
        write(name, data)
    result = cli("replay", name, "--policy", write("new.toml", NEW))
    assert (result.status, result.out) == (2, "")
    assert says in result.err


def test_log_text_stays_text_and_secrets_stay_masked(cli, batch, write):
    out = cli("replay", batch(["make '\x1b[2J[bold]' --password hunter2"]), "--policy", write("new.toml", NEW)).out
    assert "make '\\x1b[2J[bold]' --password __REDACTED__" in out


def test_memory_does_not_grow_with_the_log(project):
    new, old = Checker(policy(allow="Bash(make *)", default="ask")), Checker(policy(default="ask"))

    def kept(count):
        calls = (Record(tool="bash", input={"command": f"make t{n}"}, session=str(n)) for n in range(count))
        tracemalloc.start()
        assert replay(calls, new, old, as_recorded=True).newly_allowed == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    kept(10)
    assert kept(2000) < kept(200) + 100_000


def test_a_refused_call_that_is_now_allowed_is_the_first_example(cli, log, write):
    for n in range(5):
        log(f"make t{n}")
    log("make ship", outcome="denied")
    result = cli("replay", log.path, "--policy", write("new.toml", 'allow = ["Bash(make *)"]'), "--json")
    (change,) = json.loads(result.out)["changes"]
    assert [example["call"] for example in change["examples"]] == ["make ship", "make t0", "make t1"]


def test_with_no_log_named_gatepost_s_own_is_read(cli, write, log):
    assert "no audit log yet" in cli("suggest").err
    log("make check", times=2)
    policy = write("next.toml", cli("suggest").out)
    assert json.loads(cli("replay", "--policy", policy, "--json").out)["newly_allowed"] == 2
