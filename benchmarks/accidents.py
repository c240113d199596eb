"""How many commands of tools with no catalogue entry ask under `bypass-permissions`, by what they do.

Usage: python benchmarks/accidents.py [LIST.tsv]

Each line of the list is `destroys` or `reads`, a tab, and a command. The default list is model-labelled. Each command
is judged with one operand after it, and nothing is run.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from gatepost import Gate
from gatepost.shell.catalogue import BUILT_IN

LISTING = Path(__file__).with_name("infrastructure_commands.tsv")
LABELS = ("destroys", "reads")


def share(asked):
    return f"{sum(asked):4} of {len(asked):4} ({sum(asked) / max(len(asked), 1):6.1%})"


def main(listing=LISTING):
    asked, wrong = defaultdict(list), []
    with tempfile.TemporaryDirectory() as workspace:
        gate = Gate(workspace, "bypass-permissions")
        for line in filter(None, Path(listing).read_text(encoding="utf-8-sig").splitlines()):
            label, command = line.split("\t")
            program = command.split()[0]
            if BUILT_IN.has(program):
                sys.exit(f"`{program}` is catalogued, so it shows nothing about tools that are not")
            asks = gate.check("bash", {"command": f"{command} shop"}).decision != "allow"
            asked[program, label].append(asks)
            asked["all", label].append(asks)
            wrong += [line] * (asks != (label == "destroys"))
    print(*wrong, "", f"{'asks':12}{'destroys':24}reads", sep="\n")
    for program in [*sorted({program for program, _ in asked} - {"all"}), "all"]:
        print(f"{program:12}" + "   ".join(share(asked[program, label]) for label in LABELS))


if __name__ == "__main__":
    main(*sys.argv[1:])
