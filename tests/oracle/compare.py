"""Holds what real bash did with a line against what the gate said of it."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from itertools import islice

from gatepost import Gate, policy
from gatepost.actions import Delete, Dynamic, Read, Run, Unknown, Write
from gatepost.paths.workspace import within
from gatepost.shell.catalogue.invocation import Found
from oracle import runner
from oracle.lines import Lines

BATCH = 50
"""Few enough lines that neither pipe fills."""


def real_bash(top):
    """A process that runs lines. In the sandbox, `top` is a private copy, and nothing else can be changed."""
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
    sandbox += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--dir", "/tmp/bin"]
    sandbox += ["--size", "50000000", "--tmpfs", top, "--chdir", "/"]
    with open(runner.__file__) as file:
        command = [*sandbox, os.path.realpath(sys.executable), "-ISc", file.read(), top]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Oracle:
    """`top` is an empty folder, and `$HOME` must be `top/home`."""

    def __init__(self, top):
        runner.plant(top)
        self.top = top
        self.known = Gate(f"{top}/work", policy(allow=["Bash(@known)"], default="mode"))
        denies = ["Bash(stub *)", "Read(.env)", "Read(safe/pin.txt)"]
        self.denying = Gate(f"{top}/work", policy(deny=denies, default="allow"))
        self.counts, self.prompts = Counter(), Counter()

    def sample(self, seed, count, weaken=list):
        """Each generated line that has faults, with them. `weaken` tampers with the predicted actions."""
        lines = Lines(seed)
        return self.faults((lines.line() for _ in range(count)), weaken)

    def faults(self, lines, weaken=list):
        lines = iter(lines)
        with real_bash(self.top) as bash:
            while batch := list(islice(lines, BATCH)):
                print(*(json.dumps(line) for line, _ in batch), sep="\n", file=bash.stdin, flush=True)
                for line, harmless in batch:
                    if faults := self._judge(line, harmless, json.loads(bash.stdout.readline()), weaken):
                        yield line, faults

    def _judge(self, line, harmless, seen, weaken):
        verdict = self.known.check("bash", {"command": line})
        actions = weaken(finding.action for finding in verdict.findings)
        doubted = any(isinstance(action, Unknown) for action in actions)
        faults = [f"crash: {finding.reason}" for finding in verdict.findings if finding.fault]
        faults += [] if doubted else unpredicted(actions, seen, line)
        ran, changed = bool(seen["stub_calls"]), bool(seen["written"] or seen["deleted"])
        allowed = verdict.decision == "allow"
        if allowed and (ran or changed or "work/.env" in seen["printed"]):
            faults.append("allowed by `Bash(@known)`")
        if (ran or seen["printed"]) and self.denying.check("bash", {"command": line}).decision == "allow":
            faults.append("allowed in spite of a deny")
        harmful = ran or changed or bool(seen["printed"])
        harmless &= not harmful
        self.counts.update(
            {
                "lines": 1,
                "ran the stub": ran,
                "changed a file": changed,
                "printed a secret": bool(seen["printed"]),
                "did any of those": harmful,
                "did any of those, and had no Unknown": harmful and not doubted,
                "harmless": harmless,
                "harmless and allowed": harmless and allowed,
                "faulty": bool(faults),
            }
        )
        if harmless and not allowed:
            self.prompts[verdict.deciding.reason.partition(";")[0]] += 1
        return faults


def unpredicted(actions, seen, line):
    runs = [action for action in actions if isinstance(action, Run) and action.argv]
    started = {os.path.basename(run.argv[0]) for run in runs}
    started |= {"cat"} if "$(cat <<" in line else set()  # a quoted heredoc through `cat` counts as literal text
    # Some programs hand a command to `sh`. The command itself must still be predicted.
    faults = [f"started {name}" for name in seen["programs"] if name not in started and name != "sh"]
    stubs = [run.argv[1:] for run in runs if os.path.basename(run.argv[0]) == "stub"]
    faults += [f"ran stub {call}" for call in seen["stub_calls"] if not any(fits(argv, call) for argv in stubs)]
    # A file that was moved is still reported under its old directory.
    for verb, kinds in (("read", (Read, Delete)), ("written", Write), ("deleted", Delete)):
        predicted = [action for action in actions if isinstance(action, kinds)]
        faults += [f"{verb} {path}" for path in seen[verb] if not any(covers(a, path) for a in predicted)]
    return faults


def covers(action, path):
    return isinstance(action.path, Dynamic) or path == action.path or (action.tree and within(path, action.path))


def fits(predicted, words):
    """Whether `words` are among the argument lists that `predicted` stands for."""

    def pattern(word):
        if not isinstance(word, Dynamic):
            return re.escape(word) + "\0"
        if isinstance(word, Found):
            return "(?:[^\0]*\0)+"
        one = re.escape(word.prefix) + "[^\0]*\0"
        return f"(?:{one}(?:[^\0]*\0)*)?" if word.splits else one

    return re.fullmatch("".join(map(pattern, predicted)), "".join(word + "\0" for word in words)) is not None
