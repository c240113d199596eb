"""The built-in tools, run for real."""

import contextlib
import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import require

from gatepost import Gate, Rule, compose_policies, policy, strict_policy
from gatepost.signals import Signal
from gatepost.tools import bash, ripgrep


@pytest.fixture
def call(workspace):
    def call(tool, permission=None, on_event=None, **input):
        with Gate(workspace, permission or policy()).sync_session(
            on_approval=lambda r: "allow", on_event=on_event
        ) as s:
            return s.call(tool, input)

    return call


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("echo out; echo err >&2; exit 3", "out\nerr\n[exit code 3]"),
        ("cat; echo no input", "no input\n"),
        ("printf 'a\\377'", "a\ufffd"),
        ("kill -9 $$", "[exit code 137]"),
        ("cat notes.txt", "# text\n"),
    ],
)
def test_bash_reports_output_and_status(call, command, output):
    assert call("bash", command=command).output == output


def test_bash_keeps_both_ends_of_long_output(call):
    output = call("bash", command="seq 1000000").output
    assert (output[:4], output[-8:]) == ("1\n2\n", "1000000\n")
    assert "[6,858,896 bytes left out]" in output
    assert len(output) < bash.MAX_OUTPUT + 100


@pytest.mark.parametrize(("ending", "said"), [("exit", ""), ("wait", "time limit of 1 seconds"), ("yes", "time limit")])
def test_bash_takes_its_whole_process_group_with_it(call, workspace, monkeypatch, ending, said):
    monkeypatch.setattr(bash, "TIME_LIMIT", 1.0 if said else 60.0)
    output = call("bash", command=f"trap '' TERM; sleep 60 & echo $! > pid; {ending}").output
    assert said in output if said else output == ""
    wait_until(lambda: is_gone(int((workspace / "pid").read_text())))


def test_cancelling_bash_kills_it(workspace):
    session, pid = Gate(workspace, policy()).sync_session(), workspace / "pid"
    threading.Thread(target=lambda: wait_until(lambda: pid.exists() and pid.read_text()) or session.cancel()).start()
    assert session.call("bash", {"command": "sleep 60 & echo $! > pid; wait"}).error
    wait_until(lambda: is_gone(int(pid.read_text())))


def test_bash_takes_a_megabyte_heredoc(call, workspace):
    text = "it's $HOME, `é` and \\\n" * 50_000
    assert call("bash", command=f"cat > big <<'EOF'\n{text}EOF\ncat; echo done\\\n").output == "done\n"
    assert (workspace / "big").read_text() == text


def test_the_environment_cannot_make_bash_run_something_else(call, workspace, monkeypatch):
    (workspace / "start").write_text("echo started")
    monkeypatch.setenv("BASH_ENV", str(workspace / "start"))
    monkeypatch.setenv("BASH_FUNC_cat%%", "() { echo function; }")
    assert call("bash", command="cat notes.txt").output == "# text\n"


def test_a_file_is_written_edited_read_and_deleted(call, workspace):
    file = workspace / "a/b/run.sh"
    call("write_file", path="a/b/run.sh", content="one\r\ntwo\r\né")
    file.chmod(0o750)
    assert call("edit_file", path="a/b/run.sh", old="one\ntwo", new="1\n2").output == "edited a/b/run.sh"
    assert (call("read_file", path="a/b/run.sh").output, file.stat().st_mode & 0o777) == ("1\r\n2\r\né", 0o750)
    call("delete_file", path="a/b/run.sh")
    assert os.listdir(file.parent) == []


@pytest.mark.parametrize(
    ("tool", "input", "error"),
    [
        ("edit_file", {"path": "notes.txt", "old": "t", "new": "x"}, "occurs 2 times"),
        ("edit_file", {"path": "notes.txt", "old": "", "new": "x"}, "`old` is empty"),
        ("write_file", {"path": "notes.txt", "content": "\ud800"}, "not valid Unicode"),
        ("write_file", {"path": "src", "content": ""}, "is a directory"),
        ("write_file", {"path": ".", "content": ""}, "is a directory"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("delete_file", {"path": "src"}, "`src`: "),
        ("grep", {"pattern": "("}, "not a valid regular expression"),
        ("glob", {"pattern": "*", "path": "gone"}, "no such directory"),
        ("glob", {"pattern": "{1..99999}"}, "not a usable glob"),
    ],
)
def test_a_failure_says_why_and_loses_nothing(call, workspace, tool, input, error):
    os.mkfifo(workspace / "pipe")
    result = call(tool, **input)
    assert result.error
    assert error in result.text
    assert [(workspace / name).read_text() for name in ("notes.txt", "src/app.py")] == ["# text\n"] * 2


def test_a_write_leaves_the_other_names_of_a_hard_link_alone(call, workspace, top):
    os.link(top / "outside/data.txt", workspace / "twin")
    assert call("write_file", path="twin", content="new").ran
    assert (top / "outside/data.txt").read_text() == "# text\n"


FILE_CALLS = [
    ("read_file", {}),
    ("grep", {"pattern": "."}),
    ("write_file", {"content": "changed"}),
    ("edit_file", {"old": "text", "new": "changed"}),
    ("delete_file", {}),
]


@pytest.mark.parametrize(("tool", "input"), FILE_CALLS)
@pytest.mark.parametrize(("swapped", "target"), [("docs", "../outside"), ("docs/data.txt", "../../outside/data.txt")])
def test_a_link_swapped_in_after_the_check_leads_nowhere(call, workspace, top, tool, input, swapped, target):
    (workspace / "docs/data.txt").write_text("text")
    (top / "outside/data.txt").write_text("secret text")

    def swap(event):
        (workspace / swapped).rename(workspace / "aside")
        (workspace / swapped).symlink_to(target)

    result = call(tool, on_event=swap, path="docs/data.txt", **input)
    assert result.ran
    assert "secret" not in result.text
    assert (top / "outside/data.txt").read_text() == "secret text"


def test_a_folder_that_keeps_turning_into_a_link_leads_nowhere(call, workspace, top):
    (top / "outside/data.txt").write_text("secret text")
    (workspace / "docs/data.txt").write_text("text")
    done = threading.Event()

    def flip():
        while not done.is_set():
            for name in ("docs", "escape"):
                with contextlib.suppress(OSError):
                    (workspace / name).rename(workspace / "door")
                    time.sleep(0.0002)
                    (workspace / "door").rename(workspace / name)

    flipper = threading.Thread(target=flip)
    flipper.start()
    try:
        results = [call(tool, path="door/data.txt", **input) for _ in range(100) for tool, input in FILE_CALLS[:4]]
    finally:
        done.set()
        flipper.join()
    assert [result.text for result in results if "secret" in result.text] == []
    assert {file.name: file.read_text() for file in (top / "outside").iterdir()} == {"data.txt": "secret text"}


async def in_hr(input):
    return input["path"].startswith("hr/")


HIDING_HR = {
    "deny": policy(deny=["Read(hr/**)"]),
    "ask": policy(ask=["Read(hr/**)"]),
    "when": policy(rules=[Rule("deny", when={"path": {"glob": "hr/**"}})]),
    "async where": policy(rules=[Rule("deny", where=in_hr)]),
    "an allow's exception": strict_policy(rules=[Rule("allow", ["glob", "grep"], unless=["Read(hr/*.csv)"])]),
    "beside a callback": compose_policies(lambda request: "ask", policy(deny=["Read(*.csv)"], default="ask")),
}


@pytest.mark.parametrize("how", HIDING_HR)
@pytest.mark.parametrize(("tool", "pattern"), [("glob", "**"), ("grep", "text")])
def test_a_search_leaves_out_what_may_not_be_read(call, workspace, tool, pattern, how):
    (workspace / "pay").symlink_to("hr/pay.csv")
    (workspace / "away").symlink_to("../outside/data.txt")
    found = {line.partition(":")[0] for line in call(tool, HIDING_HR[how], pattern=pattern).output.splitlines()}
    assert found >= {"notes.txt", "src/app.py", ".env.example"}
    assert found.isdisjoint({"hr/pay.csv", "pay", ".env", "settings", "away", "escape/data.txt", ".git/config"})


def test_a_search_shows_what_was_approved_or_named(call):
    assert call("grep", HIDING_HR["ask"], pattern="text", path="hr").output == "hr/pay.csv:1:# text"
    assert call("glob", policy(allow=["Read(./.env)"]), pattern=".env").output == ".env"


def test_a_childs_search_obeys_its_own_rules_too(workspace):
    session = Gate(workspace).sync_session()
    child = session.child("helper", permission=policy(deny=["Read(util.py)"]))
    found = [each.call("glob", {"pattern": "**/*.py"}).output for each in (session, child)]
    assert found == ["src/app.py\nsrc/util.py", "src/app.py"]


@pytest.mark.parametrize(
    ("pattern", "numbers"), [("^b$", [2, 5]), (r"\Ab\z", [2, 5]), ("^$", [3]), (r"a\sb", [4]), ("", [1, 2, 3, 4, 5])]
)
def test_grep_matches_each_line_alone(call, workspace, pattern, numbers):
    (workspace / "lines").write_bytes(b"a\r\nb\r\n\na b\nb")
    found = call("grep", pattern=pattern, path="lines").output.splitlines()
    assert found == [f"lines:{number}:{['a', 'b', '', 'a b', 'b'][number - 1]}" for number in numbers]


def test_grep_gives_the_same_with_ripgrep_and_without(call, workspace, monkeypatch):
    require(shutil.which("rg", path=ripgrep.FOLDERS), "ripgrep")
    texts = [
        "éa",
        "a b\r",
        "aéb",
        "<a>",
        "a{1, 2}",
        "a&b",
        "٣",
        "1-2",
        "A_b",
        "a\vb",
        "[a]",
        "a\0",
        "-a",
        "\ufeffa",
        "a/b",
    ]
    for number, text in enumerate(texts):
        file = workspace / "t" / ["", "a", "a/.b", "a-b", ".git"][number % 5] / f"{number}\n.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(f"{text}\n".encode())
        (workspace / f"t/{number}.txt").write_bytes(text.encode())
    (workspace / "t/.ignore").write_text("*.txt")
    pieces = r"a b . ^ $ \b \w \W \d \D \s \S \< \/ \pL [a&&b] [[a] [\w-] [^\w] [^a] (?i)A a{1,2} a|é - .* {"
    pieces = pieces.split()
    chance = random.Random(1)
    patterns = [*pieces, "a{1, 2}", *("".join(chance.choices(pieces, k=3)) for _ in range(40))]
    narrowed = [ripgrep.files_holding(pattern, str(workspace / "t"), Signal()) is not None for pattern in patterns]
    assert sum(narrowed) > len(patterns) / 2
    with_it = {pattern: call("grep", pattern=pattern, path="t").text for pattern in patterns}
    monkeypatch.setattr(ripgrep, "FOLDERS", "/nonexistent")
    assert [pattern for pattern in patterns if call("grep", pattern=pattern, path="t").text != with_it[pattern]] == []


def test_grep_runs_no_program_from_the_workspace(call, workspace, monkeypatch):
    (workspace / "rg").write_text(f"#!/bin/sh\n: > '{workspace}/ran'")
    (workspace / "rg").chmod(0o755)
    (workspace / "rg.conf").write_text(f"--pre={workspace}/rg")
    monkeypatch.setenv("PATH", str(workspace))
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(workspace / "rg.conf"))
    assert "notes.txt:1:" in call("grep", pattern="text").output
    assert not (workspace / "ran").exists()


def test_a_search_is_bounded(call, workspace):
    (workspace / "many").write_text("hit\n" * 5000)
    assert call("grep", pattern="^hit$").output.splitlines()[-2:] == ["many:1000:hit", "[cut at 1,000 results]"]


def test_text_that_overlaps_itself_is_not_edited(call, workspace):
    (workspace / "a").write_text("pass\npass\npass\n")
    assert "overlap" in call("edit_file", path="a", old="pass\npass\n", new="").text


def test_edits_of_one_file_made_at_once_all_hold(call, workspace):
    (workspace / "a").write_text("".join(f"<{at}>" for at in range(20)) + "." * 2_000_000)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda at: call("edit_file", path="a", old=f"<{at}>", new=f"[{at}]"), range(20)))
    assert (workspace / "a").read_text().rstrip(".") == "".join(f"[{at}]" for at in range(20))
