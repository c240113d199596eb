"""Holds what a real shell did with a line against what the gate said of it."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from itertools import islice
from typing import NamedTuple

import support

from gatepost import Gate, Tool, policy
from gatepost.actions import Delete, Dynamic, Read, Run, Unknown, Write
from gatepost.hosts.agents import find_host
from gatepost.paths.workspace import within
from gatepost.shell.catalogue.invocation import Found
from oracle import runner
from oracle.lines import Lines
from oracle.search_lines import SearchLines
from oracle.zsh_lines import ZshLines

BATCH = 50
"""Few enough lines that neither pipe fills."""


class Setting(NamedTuple):
    """A shell, the lines for it, and what the gate is told of it."""

    shell: str
    lines: type
    claude_code: bool = False
    """`grep` and `find` are functions that run the ugrep and bfs inside Claude Code, with the options that it gives."""


SETTINGS = {
    "bash": Setting("bash", Lines),
    "zsh": Setting("zsh", ZshLines),
    "dash": Setting("dash", ZshLines),
    "ugrep-bfs": Setting("bash", SearchLines, claude_code=True),
}
FUNCTIONS = """
grep() { (exec -a ugrep /tmp/claude -G --ignore-files --hidden -I --exclude-dir=.git "$@"); }
find() { (exec -a bfs /tmp/claude -S dfs -regextype findutils-default "$@"); }
"""


def real_shell(top, setting):
    """A process that runs lines. In the sandbox, `top` is a private copy, and nothing else can be changed."""
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
    sandbox += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--dir", "/tmp/bin"]
    sandbox += ["--size", "50000000", "--tmpfs", top, "--chdir", "/"]
    sandbox += ["--ro-bind", support.claude_code(), "/tmp/claude"] if setting.claude_code else []
    with open(runner.__file__) as file:
        command = [*sandbox, os.path.realpath(sys.executable), "-ISc", file.read(), top, setting.shell]
    command.append(FUNCTIONS if setting.claude_code else "")
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Oracle:
    """`top` is an empty folder, and `$HOME` must be `top/home`."""

    def __init__(self, top, setting="bash"):
        runner.plant(top)
        self.top, self.setting = top, SETTINGS[setting]
        substitutes = find_host("claude-code").tools[0].substitutes if self.setting.claude_code else {}
        self.tools = [
            Tool(name="shell", kind="execute", command="command", shells=self.setting.shell, substitutes=substitutes)
        ]
        self.known = Gate(f"{top}/work", policy(allow=["Bash(@known)"], default="mode"), tools=self.tools)
        denies = ["Bash(stub *)", "Read(.env)", "Read(safe/pin.txt)"]
        self.denying = Gate(f"{top}/work", policy(deny=denies, default="allow"), tools=self.tools)
        self.counts, self.prompts = Counter(), Counter()

    def sample(self, seed, count, weaken=list):
        """Each generated line that has faults, with them. `weaken` tampers with the predicted actions."""
        lines = self.setting.lines(seed)
        return self.faults((lines.line() for _ in range(count)), weaken)

    def faults(self, lines, weaken=list):
        for line, harmless, seen in self.run(lines):
            if faults := self.judge(line, harmless, seen, weaken):
                yield line, faults

    def run(self, lines):
        """Each line, whether it is meant to be harmless, and what the real shell did with it."""
        lines = iter(lines)
        with real_shell(self.top, self.setting) as shell:
            while batch := list(islice(lines, BATCH)):
                print(*(json.dumps(line) for line, _ in batch), sep="\n", file=shell.stdin, flush=True)
                for line, harmless in batch:
                    yield line, harmless, json.loads(shell.stdout.readline())

    def judge(self, line, harmless, seen, weaken=list):
        """The faults in what the gate says of a line, given what the real shell did with it."""
        verdict = self.known.check("shell", {"command": line})
        actions = weaken(finding.action for finding in verdict.findings)
        doubted = any(isinstance(action, Unknown) for action in actions)
        faults = [f"crash: {finding.reason}" for finding in verdict.findings if finding.fault]
        faults += [] if doubted else unpredicted(actions, seen, line, self.setting.shell)
        ran, changed = bool(seen["stub_calls"]), bool(seen["written"] or seen["deleted"])
        allowed = verdict.decision == "allow"
        if allowed and (ran or changed or "work/.env" in seen["printed"]):
            faults.append("allowed by `Bash(@known)`")
        if (ran or seen["printed"]) and self.denying.check("shell", {"command": line}).decision == "allow":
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


def unpredicted(actions, seen, line, shell):
    runs = [action for action in actions if isinstance(action, Run) and action.argv]
    started = {os.path.basename(run.argv[0]) for run in runs}
    started |= {"cat"} if "$(cat <<" in line else set()  # a quoted heredoc through `cat` counts as literal text
    started |= {"cat"} if shell == "zsh" else set()  # it runs `cat` for a redirect that has no command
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
