"""`gatepost audit --since today`, and the summary of a day."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

YES, BY_HOST, BY_HOOK = (
    {"permissionDecision": {"decision": "accept", "source": source}} for source in ("user_temporary", "config", "hook")
)
NO = {"toolDenialKind": "user-rejected", "toolDenialByPerson": True}


@pytest.fixture
def day(hook, top, project):
    """Put calls to Claude Code's hook, and write the transcript that has its decision on each."""

    def play(*calls):
        lines = []
        for at, (call, decision) in enumerate(calls):
            hook(call)
            use = {"type": "tool_use", "id": f"toolu_{at}", "name": "Bash", "input": {}}
            result = {"type": "tool_result", "tool_use_id": f"toolu_{at}", "content": "x"}
            lines.append({"type": "assistant", "message": {"content": [use]}})
            if decision:
                lines.append({"type": "api-request-blob", "sessionId": "abc", "message": {"content": [result]}})
                lines.append({"type": "user", "message": {"content": [result]}, **decision})
        path = top / "home/.claude/projects/slug/abc.jsonl"
        path.parent.mkdir(parents=True)
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))

    return play


@pytest.fixture
def zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("zone", ["EAST-13", "WEST+9:30"], indirect=True)
def test_a_day_starts_at_local_midnight(cli, log, zone):
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    for name, seconds in (("old", -86401), ("early", -86400), ("late", -1), ("new", 0)):
        log(name, time=(midnight + timedelta(seconds=seconds)).astimezone(UTC).isoformat())
    assert cli("audit", "--since", "Today").out.startswith(f"{midnight:%Y-%m-%d} 00:00:00  ask    new")
    listed = cli("audit", "--since", "yesterday", "--until", "today").out.splitlines()
    assert [line.split()[3] for line in listed] == ["early", "late"]
    assert json.loads(cli("audit", "summary", "--json").out)["calls"] == 1


def test_the_summary_tells_who_asked_and_what_was_answered(cli, day, hook):
    edit = "Write", {"file_path": "a.txt", "content": "x"}
    day(
        *[("ls", BY_HOOK), (edit, BY_HOST), ("make a", YES), ("make b", NO), ("cat .env", YES)],
        *[("git reset --hard", NO), ("git clean -fd", None), ("gatepost trust", None), ("make c", None)],
    )
    hook("git reset --hard", host="codex")
    courses = json.loads(cli("audit", "summary", "--json").out)["courses"]
    assert {course: (part["calls"], part["answers"]) for course, part in courses.items()} == {
        "silent": (2, {}),
        "asked by the host": (2, {"yes": 1, "no": 1}),
        "asked by gatepost": (4, {"yes": 1, "no": 1, "not shown": 1, "nobody answered": 1}),
        "denied": (1, {}),
        "left to the host": (1, {}),
    }
    shown = cli("audit", "summary").out
    assert "2 asked by the host: 1 yes, 1 no\n         1  make a  (yes)\n         1  make b  (no)\n" in shown


def test_the_three_rules_save_the_prompts_that_they_count(cli, day, hook):
    times = {"pytest -q": 5, "cat .env": 4, "git push origin a": 3, "make lint": 2, "make ship": 6, "git clean -fd": 6}
    calls = [(line, YES) for line, count in times.items() for _ in range(count)]
    day(*calls, ("make ship", NO), ("git clean -fd", NO), *[("make quiet", BY_HOST)] * 9)
    rules = json.loads(cli("audit", "summary", "--json").out)["rules"]
    assert [rule["prompts"] for rule in rules] == [5, 4, 3]
    for rule in rules:
        assert cli("allow", "--yes", *rule["options"], rule["rule"]).status == 0
    assert [hook(line).decision for line in times] == ["allow", "allow", "allow", None, None, "ask"]


def test_the_last_ask_is_not_a_call_that_the_host_ran_silently(cli, day):
    day(("make a", YES), (("Write", {"file_path": "a.txt", "content": "x"}), BY_HOST), ("make b", BY_HOST))
    assert "Bash(make a" in cli("allow", "--last", "--yes").out
