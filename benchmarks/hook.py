"""What a coding agent waits for, as `gatepost install` sets it up, against `python -c pass` in the same run.

Usage: python benchmarks/hook.py [--runs 60] [--files 200000]
The lines below are only judged. The one command that runs is `true`. Linux only.

Processor time is that of the process which the host starts, with its children, and of the resident, its workers and
the sandbox's keeper. The starter policy makes /tmp a root, so each secret or repository in it adds to a command's cost.
"""

import argparse
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import mean, median

FILES_PER_FOLDER = 10
RESIDENT, KEEPER = b"gatepost.resident", b"programs.keeper"
LINES = [
    "git status --short",
    "cat src/module_{n}.py | head -40",
    "python -m pytest -q tests/test_{n}.py 2>&1 | tail -20",
    "grep -n 'def name_{n}' src/app.py",
    "cd src && sed -i 's/old_{n}/new/' app.py && git diff --stat",
    "git push --force origin topic-{n}",
    "for name in a b {n}; do wc -l $name.txt; done",
    "npm run build -- --tag {n}",
]


class Host:
    """Starts the hook and the wrapper as Claude Code does."""

    def __init__(self, top):
        self.top, self.home = top, top / "home"
        self.home.mkdir()
        self.env = {"HOME": str(self.home), "PATH": f"{os.defpath}:{self.home}/bin"}
        self.env |= {"SHELL": "/bin/bash", "LANG": "C.UTF-8", "CLAUDE_CODE_SESSION_ID": top.name}
        self.run([sys.executable, "-m", "gatepost", "install", "claude-code"], top)
        settings = json.loads((self.home / ".claude/settings.json").read_text())
        self.env |= settings["env"]
        self.hook_command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        self.result_file = Path(f"/tmp/claude-{top.name}-cwd")
        self.policy, self.calls = self.home / ".config/gatepost/policy.toml", 0

    def run(self, argv, folder, input="", **variables):
        options = {"input": input, "cwd": folder, "env": self.env | variables, "capture_output": True, "text": True}
        ended = subprocess.run(argv, **options)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def hook(self, line, folder, **variables):
        self.calls += 1
        event = {"hook_event_name": "PreToolUse", "session_id": self.top.name, "cwd": str(folder), "tool_name": "Bash"}
        event |= {"tool_use_id": f"call-{self.calls}", "tool_input": {"command": line}}
        argv = ["/bin/sh", "-c", self.hook_command]
        return self.run(argv, folder, json.dumps(event), CLAUDE_PROJECT_DIR=str(folder), **variables)

    def shell_text(self, line):
        return f"eval {shlex.quote(line)} < /dev/null && pwd -P >| {self.result_file}"

    def confined(self, line, folder):
        assert '"allow"' in self.hook(line, folder)
        return self.shell([self.env["CLAUDE_CODE_SHELL_PREFIX"]], line, folder)

    def shell(self, start, line, folder):
        output = self.run([*start, self.shell_text(line)], folder)
        self.result_file.unlink()
        return output

    def processes(self, *names):
        for process in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                is_named = any(name in Path(f"/proc/{process}/cmdline").read_bytes() for name in names)
                if is_named and bytes(self.home) in Path(f"/proc/{process}/environ").read_bytes():
                    yield int(process)

    def processor_time(self):
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for process in self.processes(RESIDENT, KEEPER):
            with suppress(OSError):
                seconds += time.clock_gettime(~process << 3 | 2)  # This is what `clock_getcpuclockid` gives.
        return seconds

    def measure(self, runs, *works):
        """Each work's median wall time and mean processor time. They take turns, so that load weighs on all alike."""
        found = [([], []) for _ in works]
        for number in range(runs):
            for work, (wall, processor) in zip(works, found, strict=True):
                before, start = self.processor_time(), time.perf_counter()
                work(number)
                wall.append(time.perf_counter() - start)
                processor.append(self.processor_time() - before)
        return [(median(wall), mean(processor)) for wall, processor in found]

    def python(self, _):
        self.run([sys.executable, "-c", "pass"], self.top)


@contextmanager
def installed():
    from gatepost.sandbox import end_session

    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # The starter policy makes /tmp writable.
        host = Host(Path(folder).resolve())
        try:
            yield host
        finally:
            end_session(f"claude-code {host.top.name}")
            for process in host.processes(RESIDENT):
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGTERM)


def report(what, ours, python, target=""):
    (wall, processor), (its_wall, its_processor) = ours, python
    ratios = f"{wall / its_wall:.2f} in wall time, {processor / its_processor:.2f} in processor time"
    print(f"{what}: {ratios} ({wall * 1000:.0f} ms against {its_wall * 1000:.0f}){target and f'; target {target}'}")


def project(top, name, files):
    (folder := top / name).mkdir()
    subprocess.run(["git", "init", "-q", folder], check=True)
    for number in range(files // FILES_PER_FOLDER):
        (inner := folder / f"src/{number // 1000}/{number // 30}/{number}").mkdir(parents=True)
        for name in range(FILES_PER_FOLDER):
            os.mknod(f"{inner}/module_{name}.py")
    return folder


def hooks(host, folder, runs):
    def hook(number, **variables):
        host.hook(LINES[number % len(LINES)].format(n=number), folder, **variables)

    starter = host.policy.read_text()
    # Ten rules to a program, one in five of them a deny. With the starter's five, that makes 10,000.
    rules = [(f"Bash(tool{n // 10} job{n % 10} *)", "deny" if n % 5 == 4 else "allow") for n in range(9995)]
    many = "".join(f'\n[[rules]]\neffect = "{effect}"\nmatch = "{rule}"\n' for rule, effect in rules)
    for name, text in (("10,000 rules", starter + many), ("the starter", starter)):
        host.policy.write_text(text)
        time.sleep(2.1)  # A policy is read again for each call while its last change is this recent.
        host.measure(3, hook)
        report(f"the hook with {name}", *host.measure(runs, hook, host.python), "2")
    alone = host.measure(runs // 6, lambda number: hook(number, GATEPOST_RESIDENT="off"), host.python)
    report("the hook with the starter and no resident", *alone)
    assert len((host.policy.parent / "audit.jsonl").read_text().splitlines()) == host.calls


def confined(host, folder, files, runs):
    def plain(_):
        host.shell(["/bin/bash", "-c"], "true", folder)

    def through_gatepost(_):
        host.confined("true", folder)

    time.sleep(2.1)
    (first, _), (python, _) = host.measure(1, through_gatepost, host.python)
    print(f"the first confined `true` among {files:,} files: {first / python:.0f} in wall time ({first:.1f} s)")
    host.measure(2, through_gatepost)
    ours, without, python = host.measure(runs, through_gatepost, plain, host.python)
    added = [a - b for a, b in zip(ours, without, strict=True)]
    report(f"all that is added to a confined `true` among {files:,} files", added, python, "8")
    (folder / "src/0/0/0/.env").write_text("KEY=1")
    (folder / "peek.sh").write_text("cat src/0/0/0/.env 2>&1; true")
    print("a new .env is hidden from the next command:", "Permission denied" in host.confined("sh peek.sh", folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--files", type=int, default=200_000)
    arguments = parser.parse_args()
    with installed() as host:
        folders = {files: project(host.top, f"project-{files}", files) for files in (100, arguments.files)}
        hooks(host, folders[100], arguments.runs)
        print(f"/tmp holds {sum(len(inner) + len(files) for _, inner, files in os.walk('/tmp')):,} entries")
        for files, folder in folders.items():
            confined(host, folder, files, arguments.runs // 2)


if __name__ == "__main__":
    main()
