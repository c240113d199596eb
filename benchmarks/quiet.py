"""How many real commands need no prompt, and what causes the prompts that remain. Nothing is run.

Usage: python benchmarks/quiet.py CORPUS.jsonl.gz [WORKSPACE [HOME [HOST]]]
Each line of the corpus is a tool call, and those of the shell are judged. The workspace is /testbed unless given, and
neither it nor the home folder need exist. With HOST, such as `claude-code`, the calls have that coding agent's tools.
"""

import gzip
import json
import os
import sys
import time
from collections import Counter

from gatepost import Cause, Gate, policy
from gatepost.actions import Run, Unknown
from gatepost.engine.state import ToolCall
from gatepost.hosts.agents import host_tools

SETUPS = (("Bash(@known)", "default"), ("Bash(@known)", "accept-edits"), ("Bash(@sandboxed)", "default"))


def cause(finding):
    action = finding.action
    if isinstance(action, Unknown):
        return f"unknown: {action.why}"
    if isinstance(action, Run) and finding.cause is Cause.MODE:
        words = (action.shape.programs[0], *action.shape.subcommands[0]) if action.argv else action.must_spell
        return f"{'destructive' if action.destructive else 'run'}: {' '.join(words)}"
    return finding.reason


def commits(verdict):
    runs = (finding.action for finding in verdict.findings if isinstance(finding.action, Run))
    return any(run.shape.programs[0] == "git" and ("commit",) in run.shape.subcommands for run in runs)


def report(calls, workspace, tools, rule, mode):
    gate = Gate(workspace, policy(allow=[rule]), mode=mode, tools=tools)
    causes, crashes, slowest, quiet_commits = Counter(), 0, 0.0, 0
    for call in calls:
        start = time.process_time()
        verdict = gate.judge(ToolCall(call["tool"], call["input"]), sandboxed=rule == "Bash(@sandboxed)").verdict
        slowest = max(slowest, time.process_time() - start)
        crashes += any(finding.fault for finding in verdict.findings)
        if verdict.decision != "allow":
            causes[cause(verdict.deciding)] += 1
        else:
            quiet_commits += commits(verdict)
    share = 1 - causes.total() / len(calls)
    print(f"{rule} in {mode} mode: {share:.1%} need no prompt; {crashes} crashes; slowest {slowest:.2f} CPU s")
    if quiet_commits and rule == "Bash(@known)":
        print(f"  {share - quiet_commits / len(calls):.1%} if each repository had a commit hook")
    for name, count in causes.most_common(12):
        print(f"  {count:6,} {name}")


def main(corpus, workspace="/testbed", home=None, host=None):
    os.environ["HOME"] = home or os.environ["HOME"]
    tools = host_tools(host) if host else ()
    shells = {name for name, tool in Gate(workspace, tools=tools).tools.items() if tool.command}
    with gzip.open(corpus, "rt") as lines:
        calls = [call for call in map(json.loads, lines) if call["tool"] in shells]
    if not calls:
        sys.exit(f"no call is to a shell tool ({', '.join(sorted(shells))}); name the corpus's HOST")
    print(f"{len(calls):,} commands")
    for rule, mode in SETUPS:
        report(calls, workspace, tools, rule, mode)


if __name__ == "__main__":
    main(*sys.argv[1:])
