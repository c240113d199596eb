"""What each choice of shell costs in prompts: the commands that bash alone would let through, and it does not.

Usage: python benchmarks/shells.py WORKSPACE CORPUS.jsonl.gz...
Nothing is run. Each policy has a deny, so that any doubt about a line becomes a prompt.
"""

import gzip
import json
import sys
from collections import Counter

from gatepost import Gate, policy
from gatepost.hosts.agents import find_host

CHOICES = (
    ("claude-code", ("bash",)),
    ("claude-code", ("zsh",)),
    ("claude-code", ("bash", "zsh")),
    ("codex", ("bash", "zsh", "sh")),
)
POLICIES = {
    "allow all, with a deny": policy(deny=["Read(secrets/**)"], default="allow"),
    "`Bash(@known)`": policy(allow=["Bash(@known)"], deny=["Read(secrets/**)"], default="mode"),
}


def report(workspace, commands, rules):
    gate = Gate(workspace, rules)
    quiet = [command for command in commands if gate.check("bash", command).decision == "allow"]
    print(f"  {len(quiet):,} need no prompt in gatepost's own bash")
    for host, shells in CHOICES:
        gate = Gate(workspace, rules, tools=find_host(host).tools_in(shells))
        verdicts = (gate.check("Bash", command) for command in quiet)
        causes = Counter(verdict.deciding.reason for verdict in verdicts if verdict.decision != "allow")
        print(f"  {causes.total():6,} of those prompt in {host} with {' or '.join(shells)}")
        for reason, count in causes.most_common(6):
            print(f"  {count:12,} {reason[:160]}")


def main(workspace, *corpora):
    for corpus in corpora:
        with gzip.open(corpus, "rt") as lines:
            calls = map(json.loads, lines)
            commands = [{"command": call["input"]["command"]} for call in calls if call["tool"].lower() == "bash"]
        for name, rules in POLICIES.items():
            print(f"{corpus}: {len(commands):,} commands, {name}")
            report(workspace, commands, rules)


if __name__ == "__main__":
    main(*sys.argv[1:])
