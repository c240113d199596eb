"""How many real commands need no prompt, and what causes the prompts that remain. Nothing is run.

Usage: python benchmarks/quiet.py CORPUS.jsonl.gz [WORKSPACE]
Each line of the corpus is a tool call with `input.command`. The workspace is /testbed unless given; it need not exist.
"""

import gzip
import json
import sys
import time
from collections import Counter

from gatepost import Cause, Gate, policy
from gatepost.actions import Run, Unknown
from gatepost.engine.state import ToolCall

SETUPS = (("Bash(@known)", "default"), ("Bash(@known)", "accept-edits"), ("Bash(@sandboxed)", "default"))


def cause(finding):
    action = finding.action
    if isinstance(action, Unknown):
        return f"unknown: {action.why}"
    if isinstance(action, Run) and finding.cause is Cause.MODE:
        words = (action.shape.programs[0], *action.shape.subcommands[0]) if action.argv else action.must_spell
        return f"{'destructive' if action.destructive else 'run'}: {' '.join(words)}"
    return finding.reason


def report(commands, workspace, rule, mode):
    gate = Gate(workspace, policy(allow=[rule]), mode=mode)
    causes, crashes, slowest = Counter(), 0, 0.0
    for command in commands:
        start = time.process_time()
        verdict = gate.judge(ToolCall("bash", {"command": command}), sandboxed=rule == "Bash(@sandboxed)").verdict
        slowest = max(slowest, time.process_time() - start)
        crashes += any(finding.fault for finding in verdict.findings)
        if verdict.decision != "allow":
            causes[cause(verdict.deciding)] += 1
    share = 1 - causes.total() / len(commands)
    print(f"{rule} in {mode} mode: {share:.1%} need no prompt; {crashes} crashes; slowest {slowest:.2f} CPU s")
    for name, count in causes.most_common(12):
        print(f"  {count:6,} {name}")


def main(corpus, workspace="/testbed"):
    with gzip.open(corpus, "rt") as lines:
        commands = [json.loads(line)["input"]["command"] for line in lines]
    print(f"{len(commands):,} commands")
    for rule, mode in SETUPS:
        report(commands, workspace, rule, mode)


if __name__ == "__main__":
    main(*sys.argv[1:])
