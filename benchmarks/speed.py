"""The gate's speed, as ratios measured in one run. Nothing in the corpus is executed.

Usage: python benchmarks/speed.py AGENT_COMMANDS.jsonl.gz [--workspace DIR] [--only check,rules,audit]
"""

import argparse
import contextlib
import gzip
import json
import shlex
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from gatepost import Gate, policy
from gatepost.audit import AuditLog
from gatepost.engine import safety
from gatepost.shell.analysis import plain


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def medians(items, *works):
    """Each work's median time over `items`. They take turns in short runs, so that load weighs on all alike."""
    times = [[] for _ in works]
    for start in range(0, len(items), 100):
        for work, own in zip(works, times, strict=True):
            own += [timed(work, item) for item in items[start : start + 100]]
    return [median(own) for own in times]


def report(what, ours, baseline, name, target=""):
    figures = f"{ours * 1e6:,.1f} µs, {ours / baseline:.2f} × {name} ({baseline * 1e6:,.1f} µs)"  # noqa: RUF001
    print(f"{what}: {figures}{target and '; target '}{target}")


def check(commands, workspace):
    def split(command):
        with contextlib.suppress(ValueError):
            shlex.split(command)

    gate = Gate(workspace, policy(allow=["Bash(@known)"], default="mode"))

    def judge(command):
        gate.check("bash", {"command": command})

    report("Gate.check under Bash(@known)", *medians(commands * 3, judge, split), "shlex.split", "at most 2.5")
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.object(plain, "_MAX_REMEMBERED", 0))
        for name in ("is_sensitive", "_has_ordinary_name"):
            stack.enter_context(patch.object(safety, name, getattr(safety, name).__wrapped__))
        report("the same with no command or path remembered", *medians(commands, judge, split), "shlex.split")


def rules(commands, workspace):
    import cedarpy

    def prefixes(count):
        # Ten rules to a program, one in five of them a deny. The first ten are the ones that match.
        return [(f"tool{n // 10} job{n % 10}", "deny" if n % 5 == 4 else "allow") for n in range(count)]

    def ours(count):
        lists = {e: [f"Bash({p} *)" for p, effect in prefixes(count) if effect == e] for e in ("allow", "deny")}
        gate = Gate(workspace, policy(**lists, default="ask"))
        # Each gate gets words of its own, so that none gains from what another has read.
        return lambda command: gate.check("bash", {"command": f"{command}-{count}"}).decision == "allow"

    verbs = {"allow": "permit", "deny": "forbid"}
    statement = '{}(principal, action, resource) when {{ context.command like "{} *" }};'
    policies = cedarpy.PolicySet.from_str("\n".join(statement.format(verbs[e], p) for p, e in prefixes(1000)))
    request = {"principal": 'Agent::"a"', "action": 'Action::"run"', "resource": 'Tool::"bash"'}

    def cedar(command):
        return cedarpy.is_authorized(request | {"context": {"command": command}}, policies, []).allowed

    calls = [f"tool0 job{n % 12} --verbose target{n}" for n in range(3000)]
    few, some, many = ours(10), ours(1000), ours(10_000)
    assert list(map(some, calls[:24])) == list(map(cedar, calls[:24]))
    at_10, at_1000, at_10000, by_cedar = medians(calls, few, some, many, cedar)
    report("cedarpy with 1,000 rules", by_cedar, at_1000, "gatepost", "at least 15")
    report("10,000 command rules", at_10000, at_10, "10 rules", "at most 1.5")


def audit(commands, workspace):
    with tempfile.TemporaryDirectory() as folder:
        short, long = (AuditLog(Path(folder, name), max_bytes=2**40) for name in ("short", "long"))
        for number in range(200_000):
            long.write({"input": commands[number % len(commands)][:200]})
        on_long, on_short = medians([{"input": command} for command in commands[:2000]], long.write, short.write)
    report("audit append after 200,000 events", on_long, on_short, "on a new log", "about 1")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--workspace", default="/testbed")
    parser.add_argument("--only", default="check,rules,audit")
    arguments = parser.parse_args()
    with gzip.open(arguments.corpus, "rt") as file:
        commands = [json.loads(line)["input"]["command"] for line in file]
    for benchmark in (check, rules, audit):
        if benchmark.__name__ in arguments.only.split(","):
            benchmark(commands, arguments.workspace)


if __name__ == "__main__":
    main()
