"""What history and limits cost, as ratios of processor time that are measured in one run.

Usage: python benchmarks/history.py [--against SRC]

With `--against`, the `src` folder of another checkout, it also compares the two on a policy that uses none of this.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gatepost import Gate, permission_file_policy

CALLS = 10_000
PLAIN = 'allow = ["Bash(@known)", "refund"]\ndeny = ["Read(**/.env*)"]\n'
REMEMBERING = """default = "deny"
allow = ["lookup"]
rules = [
  { effect = "allow", tool = "refund", when = { to = { from = ["user", "lookup"] }, amount = { gt = 0, le = 200 } } },
  { effect = "deny", tool = "refund", after = ["WebFetch", "Read(hr/**)"] },
]
limits = [
  { match = "refund", sum = "amount", max = 1e9 },
  { counts = "repeats", max = 1e6 },
  %s
]
"""
IN_STORE = '{ match = "refund", sum = "amount", max = 1e9, per = "24h" }'


def home_with(text):
    home = tempfile.mkdtemp(dir=FOLDER.name)
    Path(home, "policy.toml").write_text(text)
    os.utime(Path(home, "policy.toml"), (0, time.time() - 60))
    return home


def refund(number):
    return "refund", {"to": f"user{number}@corp.example", "amount": 1}


def open_session(home, calls, **options):
    """A session that has made this many calls: a look-up, whose output has ten words, and then a refund, in turn."""
    os.environ["GATEPOST_HOME"] = home
    session = Gate(FOLDER.name, permission_file_policy(FOLDER.name)).sync_session(**options)
    session.heard("Please look into the refunds of last week.")
    for number in range(calls // 2):
        assert session.authorize("lookup", {"order": number}).allowed
        session.saw("lookup", f"order {number} of user{number}@corp.example was sent on day {number % 365}, paid")
        assert session.authorize(*refund(number)).allowed
    return session


def in_turns(rounds, *works):
    """The median of what each work returns. They take turns, so that load weighs on all alike."""
    return map(median, zip(*([work(number) for work in works] for number in range(rounds)), strict=True))


def report(what, ours, baseline):
    print(f"{what}: {ours / baseline:.2f} ({ours * 1e6:,.0f} µs against {baseline * 1e6:,.0f} µs)", flush=True)


def late_in_a_session(what, text):
    def timer(calls):
        home = home_with(text)
        session = open_session(home, calls)

        def work(number):
            os.environ["GATEPOST_HOME"], start = home, time.process_time()
            assert session.authorize(*refund(number % (calls // 2))).allowed
            return time.process_time() - start

        return work

    report(f"a call after {CALLS:,} against one at the start, {what}", *in_turns(300, timer(CALLS), timer(2)))


def hook_timer(home, call, source=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"GATEPOST_HOME": home, "CLAUDE_PROJECT_DIR": FOLDER.name} | (
        {"PYTHONPATH": source} if source else {}
    )
    event = json.dumps({"session_id": "s", "cwd": FOLDER.name, "tool_name": call[0], "tool_input": call[1]}).encode()

    def work(_):
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "gatepost", "hook", "claude-code"]
        assert (
            b'"allow"' in subprocess.run(command, input=event, env=environment, capture_output=True, check=True).stdout
        )
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start

    return work


def late_in_a_hook():
    timers = []
    for calls in (CALLS, 2):
        home = home_with(REMEMBERING % "")
        open_session(home, calls, host="claude-code", session_id="s", history=f"{home}/history")
        timers.append(hook_timer(home, refund(0)))
    report(f"a hook after {CALLS:,} calls against one at the start", *in_turns(100, *timers))


TIMES_CALLS = """
import sys, time
from gatepost import Gate, permission_file_policy
gate = Gate(sys.argv[1], permission_file_policy(sys.argv[1]))
judge = gate.check if sys.argv[2] == "check" else gate.sync_session().authorize
for line in sys.stdin:
    start = time.process_time()
    for _ in range(50):
        judge("bash", {"command": "git status && ls -l src"}), judge("refund", {"amount": 1})
    print((time.process_time() - start) / 100, flush=True)
"""


def against(other):
    sources = str(Path(__file__).parent.parent.resolve() / "src"), os.path.abspath(other)
    for method in ("check", "authorize"):
        command, pipes = (
            [sys.executable, "-c", TIMES_CALLS, FOLDER.name, method],
            {"stdin": -1, "stdout": -1, "bufsize": 0},
        )
        homes = ({"PYTHONPATH": source, "GATEPOST_HOME": home_with(PLAIN)} for source in sources)
        ours, theirs = (subprocess.Popen(command, env=os.environ | own, **pipes) for own in homes)
        with ours, theirs:
            works = (lambda _, p=p: p.stdin.write(b"\n") and float(p.stdout.readline()) for p in (ours, theirs))
            report(f"`{method}` under a plain policy against the other checkout's", *in_turns(100, *works))
    timers = (hook_timer(home_with(PLAIN), ("Bash", {"command": "git status"}), source) for source in sources)
    report("a hook under a plain policy against the other checkout's", *in_turns(100, *timers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="SRC")
    parser.add_argument("--only-against", action="store_true")
    arguments = parser.parse_args()
    with (FOLDER := tempfile.TemporaryDirectory()):
        if not arguments.only_against:
            late_in_a_session("in memory", REMEMBERING % "")
            late_in_a_session("with a budget in SQLite", REMEMBERING % IN_STORE)
            late_in_a_hook()
        if arguments.against:
            against(arguments.against)
