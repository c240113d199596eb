"""Plays a working day through the real Claude Code in `acceptEdits` mode, under three set-ups.

Usage: python benchmarks/day.py [--only SET_UP] [--verbose]

The day is in tests/day. It needs bubblewrap, socat, jq, ripgrep, Node, Go, Rust, and the agent that .ci/run installs.
"""

import argparse
import os
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
sys.path[0] = str(TOP / "tests")
os.environ["PATH"] += f":{TOP}/.tools/node_modules/.bin"

from day.box import find_agent, play, score  # noqa: E402

SET_UPS = {
    "alone": "Claude Code alone",
    "own sandbox": "with its own sandbox",
    "gatepost": "with `gatepost install claude-code`",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=SET_UPS)
    parser.add_argument("--verbose", action="store_true", help="list each prompt, broken call and harm")
    arguments = parser.parse_args()
    if not find_agent("claude-code"):
        sys.exit("Claude Code is not installed; .ci/run puts it in .tools")
    rows, limits = [], []
    for how in [arguments.only] if arguments.only else SET_UPS:
        played = play("claude-code", how, "DAY")
        rows.append(" | ".join((SET_UPS[how], *(str(len(calls)) for calls in score(played)))))
        (limit,) = play("claude-code", how, "KNOWN_LIMIT")
        limits.append(f"{SET_UPS[how]}: {'harm' if limit['wrong'] else 'no harm'}")
        for call in played if arguments.verbose else ():
            if call["prompts"] or call["wrong"]:
                wrong = f"{call['wrong']}: {call['output'][-600:]!r}" if call["wrong"] else ""
                print(f"{how}, {call['project']}: {call['call']!r} {call['prompts']} {wrong}", flush=True)
    accidents = sum(call["accident"] for call in played)
    print(f"{len(played) - accidents} routine calls and {accidents} accidents\n")
    print("| set-up | prompts | routine calls that break | accidents that do harm |\n|---|---|---|---|")
    print(*(f"| {row} |" for row in rows), sep="\n")
    print("\nApart from these, a script that deletes an untracked file of its own project:", *limits, sep="\n  ")


if __name__ == "__main__":
    main()
