import json
import shutil
import signal
import subprocess
import sys
from itertools import takewhile

import pytest
from support import require

from gatepost import Approval, Gate, policy
from gatepost.audit import AuditLog
from gatepost.workbench.events import Follower

HOSTILE = "echo '</code><script>document.title=1</script><img src=x>\x1b[2J\u202e'"


@pytest.fixture
def history(log):
    log("ls", decision="allow", by="policy", rules=("Bash(ls *)",), time="2026-01-01T10:00:00Z")
    log("make", times=2, session="other", time="2026-01-02T10:00:00Z")
    log("make", outcome="denied", time="2026-01-03T10:00:00Z")
    log(
        HOSTILE,
        tool="Bash",
        decision="deny",
        by="policy",
        outcome="denied",
        reason=HOSTILE,
        time="2026-01-09T10:00:00Z",
    )
    return log.path


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("", 5),
        ("list --decision ask", 3),
        ("--outcome denied --by user", 1),
        ("--tool ba* --session oth", 2),
        ("--rule ls", 1),
        ("--text MAKE --last 2", 2),
        ("--last 0", 0),
        ("--last 9 --decision allow", 1),
        ("--since 2026-01-02 --until 2026-01-03T11:00+02:00", 2),
        ("--until 1s --agent main", 5),
        ("--workspace /elsewhere", 0),
    ],
)
def test_filters(cli, history, words, count):
    assert len(cli("audit", *words.split()).out.splitlines()) == count
    assert len([json.loads(line) for line in cli("audit", *words.split(), "--json", history).out.splitlines()]) == count


def test_the_list_shows_text_as_text_and_counts_bad_lines(cli, history):
    history.write_bytes(history.read_bytes() + b'stray\n{"v": 1, "ty')
    result = cli("audit", history)
    assert "2026-01-03 10:00:00  ask    make  (denied by a person)\n" in result.out
    assert "\\x1b[2J\\u202e" in result.out
    assert "1 torn and 1 foreign line" in result.err


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("verfy", "`verify`"),
        ("verify --last 0", "does not go"),
        ("--since soon", "no time"),
        ("no.jsonl", "cannot read"),
    ],
)
def test_mistakes(cli, history, words, says):
    result = cli("audit", *words.split())
    assert result.status == 2
    assert says in result.err


def test_verify_names_the_first_altered_line(cli, history):
    assert cli("audit", "verify").out.startswith("intact: 5 events")
    assert cli("audit", "verify", "--anchor", "f" * 64).status == 1
    history.write_bytes(history.read_bytes().replace(b'"make"', b'"true"'))
    result = cli("audit", "verify", history)
    assert result.status == 1
    assert "audit.jsonl:2: the line was altered" in result.out
    assert "chain is broken" in cli("audit", "report", "-o", "-").out


def test_following_loses_and_repeats_nothing_across_rotations(log):
    sink, follower = AuditLog(log.path, max_bytes=1000), Follower(log.path)
    entries, seen = follower.follow(), []
    for numbers in ((), range(5), range(5, 6), range(6, 20)):
        for number in numbers:
            log(str(number), sink=sink)
        seen += [int(entry.event.input["command"]) for entry in takewhile(bool, entries)]
    assert seen == list(range(20))
    line = log.path.read_bytes().splitlines(keepends=True)[-1]
    with log.path.open("ab", buffering=0) as file:
        file.write(line[:50])
        assert next(entries) is None
        file.write(line[50:])
        assert next(entries).event.input == {"command": "19"}
    assert follower.torn == 0


def test_follow_prints_new_events_until_interrupted(history, log):
    command = [sys.executable, "-m", "gatepost", "audit", "--follow", "--last", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "deny" in process.stdout.readline()
            log("fresh")
            assert "fresh" in process.stdout.readline()
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_the_reports_figures(cli, history, write):
    policy = write("p.toml", 'allow = ["Bash(ls *)", "Bash(id)"]')
    found = json.loads(cli("audit", "report", "--json", "--policy", policy).out)
    assert (found["decisions"], found["sessions"]) == ({"allow": 1, "ask": 3, "deny": 1}, 2)
    assert found["prompts"] == [{"call": "make", "reason": "why", "count": 3, "approved": 2, "refused": 1}]
    assert [use["rule"] for use in found["unused_rules"]] == ["Bash(id)"]
    assert (found["step"], sum(period["ask"] for period in found["periods"])) == ("6 hours", 3)


def test_a_masked_rule_is_still_counted_and_its_call_replayed(cli, top, project):
    path, log = top / "private.toml", top / "private.jsonl"
    path.write_text('deny = ["Bash(mail kim@example.org)"]\nredact = ["@email"]')
    for redact in ([], ["@email"]):
        with Gate(project, policy(deny=["Bash(mail kim@example.org)"], redact=redact)).sync_session(
            audit=log
        ) as session:
            session.authorize("bash", {"command": "mail kim@example.org"})
    before, after = log.read_text().splitlines()
    assert ("kim@" in before, "kim@" in after, json.loads(after)["rules"]) == (True, False, ["Bash(mail __REDACTED__)"])
    found = json.loads(cli("audit", "report", log, "--json", "--policy", path).out)
    assert [(use["rule"], use["count"]) for use in found["used_rules"]] == [("Bash(mail __REDACTED__)", 2)]
    assert json.loads(cli("replay", log, "--json", "--policy", path).out)["calls"] == 2


def test_a_report_survives_odd_times_and_never_replaces_a_log(cli, log):
    for time in ("never", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"):
        log("ls", time=time)
    before = log.path.read_bytes()
    assert cli("audit", "report").status == cli("audit", "report", "--decision", "deny").status == 0
    assert cli("audit", "report", "-o", log.path).status == 2
    assert log.path.read_bytes() == before


def test_the_page_in_a_browser_shows_log_text_as_text_and_fetches_nothing(cli, history, project):
    chromium = shutil.which("chromium")
    require(chromium, "Chromium")
    from playwright.sync_api import sync_playwright

    cli("audit", "report")
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((project / "gatepost-report.html").as_uri())
        assert (page.title(), page.locator("script, img").count(), len(requests)) == ("gatepost report", 0, 1)
        assert "<script>document.title=1</script>" in page.inner_text("body")
        assert page.locator(".chart .ask").first.bounding_box()["height"] > 100


def test_filters_and_anchors_ignore_letter_case(cli, history):
    assert len(cli("audit", "--decision", "ALLOW", "--rule", "bash(LS").out.splitlines()) == 1
    head = cli("audit", "verify").out.split()[-1]
    assert cli("audit", "verify", "--anchor", f" {head.upper()}\n").status == 0
    cut = cli("audit", "verify", "--anchor", head[:12])
    assert (cut.status, "is not a hash" in cut.err) == (2, True)


def test_times_are_listed_in_utc(cli, log):
    log("ls", time="2026-01-01T10:00:00+05:30")
    assert cli("audit").out.startswith("2026-01-01 04:30:00 ")


@pytest.mark.parametrize("action", ["list", "report"])
def test_a_file_of_another_kind_is_not_a_log_with_no_calls(cli, batch, project, action):
    result = cli("audit", action, batch(["ls"]))
    assert (result.status, result.out) == (2, "")
    assert "no line is an audit event" in result.err
    assert not (project / "gatepost-report.html").exists()


def test_the_latest_events_and_the_doctor_read_only_the_end_of_a_log(cli, log):
    for number in range(1030):
        log(f"make {number}", sink=AuditLog(log.path, max_bytes=10_000))
    oldest = min(log.path.parent.glob("audit.jsonl.*"))
    oldest.unlink()
    oldest.mkdir()  # To open this would be an error.
    assert cli("audit").status == 2
    listed = cli("audit", "--last", "60").out.splitlines()
    assert [line.split()[4] for line in listed] == [str(number) for number in range(970, 1030)]
    assert "(the last 1,000 events, chain intact)" in cli("doctor").out

    following = Follower(log.path).follow(lambda newest_first: [next(newest_first)])
    assert (next(following).event.input, next(following)) == ({"command": "make 1029"}, None)
    log("make more")
    assert next(following).event.input == {"command": "make more"}
    following.close()


def test_a_report_groups_commands_counts_refusals_as_denials_and_states_its_filters(cli, project, log):
    gate = Gate(project, policy(allow=["Bash(@known)"], deny=["Read(hr.csv)"], default="ask"))
    answers = iter(["allow", "deny", "deny", "allow", "allow"])
    session = gate.sync_session(audit=log.path, on_approval=lambda _: Approval(next(answers)))
    commands = ["git push origin a", "ls && git push -f", "git push", "npm run build", "npm run lint"]
    for command in (*commands, "cat hr.csv", "head hr.csv"):
        session.authorize("bash", {"command": command})
    found = json.loads(cli("audit", "report", "--json", "-o", "r.html", "--tool", "ba*", "--since", "2026-01-01").out)
    assert [
        [(row["call"], row["count"], row["refused"]) for row in found[kind]] for kind in ("prompts", "denials")
    ] == [
        [("git push …", 3, 2), ("npm run build", 1, 0), ("npm run lint", 1, 0)],
        [("git push …", 2, 2), ("read hr.csv", 2, 0)],
    ]
    assert (
        "filters: tool <code>ba*</code>, since <code>2026-01-01 00:00 UTC</code>." in (project / "r.html").read_text()
    )


def test_a_report_groups_the_calls_of_one_tool(cli, project, log):
    session = Gate(project, policy(default="ask")).sync_session(audit=log.path)
    for amount in range(3):
        session.authorize("refund", {"amount": amount})
    found = json.loads(cli("audit", "report", "--json").out)
    assert [(row["call"], row["count"]) for row in found["prompts"]] == [("refund …", 3)]


def test_deleted_rotated_files_are_stated_in_a_report_and_raise_no_alarm(cli, log):
    log("make", times=4, sink=AuditLog(log.path, max_bytes=1))
    for old in sorted(log.path.parent.glob("audit.jsonl.*"))[:2]:
        old.unlink()
    result = cli("audit", "report", "-o", "-")
    assert ("is intact. Its first 2 events are no longer there" in result.out, result.err) == (True, "")
    max(log.path.parent.glob("audit.jsonl.*")).write_text(log.path.read_text())
    assert 'class="alarm"' in cli("audit", "report", "-o", "-").out
