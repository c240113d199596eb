"""Record the verdicts of the installed gatepost, so that a change can be compared with the commit before it.

Usage: python benchmarks/verdicts.py record OUT.jsonl FILE...   judge corpora (.jsonl.gz) and case files (.jsonl)
       python benchmarks/verdicts.py compare OLD.jsonl NEW.jsonl

Each call goes through `gatepost check`, a session and each coding agent's hook. Nothing is run. Only the public
surface is used, so this script works with any release. A recording quotes its corpora, so do not commit one.
"""

import gc
import gzip
import io
import json
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import zip_longest
from pathlib import Path
from unittest.mock import patch

from gatepost import Gate, permission_file_policy
from gatepost.cli import main as gatepost

# Reasons quote paths, so every recording is made in the same place.
TOP = Path(os.environ.get("VERDICTS_FOLDER") or Path(tempfile.gettempdir(), "gatepost-verdicts")).resolve()
WORKSPACE, POLICY = TOP / "site[old]", TOP / "state/policy.json"
FILES = """README.md LICENSE notes.txt vault.ini .env .env.example src/app.py src/util.py hr/pay.csv keys/a.txt
etc/site.toml web/release.sh build/out.o docs/a.md .git/config .gatepost/policy.toml
../outside/data.txt ../home/diary.txt ../home/.ssh/id_ed25519"""
LINKS = {"shortcut": "vault.ini", "code": "src", "escape": "../outside", "settings": ".env"}
PLACES = {"<ws>": WORKSPACE, "<top>": TOP, "/testbed": WORKSPACE, "/project": WORKSPACE, "/home/user": TOP / "home"}
SHELL_TOOLS = {"claude-code": "Bash", "codex": "Bash", "gemini": "run_shell_command"}
CORPUS_POLICY = {
    "mode": "accept-edits",
    "allow": ["Bash(@known)", "Bash(pytest *)", "Bash(go test *)"],
    "ask": ["Bash(git commit *)"],
    "deny": ["Read(vault.ini)", "Edit(docs/**)", "Bash(git push *)", "Bash(rm -rf*)"],
}


def build_workspace():
    shutil.rmtree(TOP, ignore_errors=True)
    for path in (*(Path(os.path.normpath(WORKSPACE / name)) for name in FILES.split()), POLICY):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# text\n")
    for name, target in LINKS.items():
        (WORKSPACE / name).symlink_to(target)
    os.environ.update(HOME=str(TOP / "home"), GATEPOST_HOME=str(TOP / "state"), SHELL="/bin/bash")
    os.chdir(WORKSPACE)


def calls_by_policy(files):
    groups = defaultdict(dict)
    for file in files:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as lines:
            for line in lines:
                for name, path in PLACES.items():
                    line = line.replace(name, str(path))
                call = json.loads(line)
                host = call.get("host") or ("claude-code" if call["tool"][:1].isupper() else None)
                policy = json.dumps(call.get("policy", CORPUS_POLICY))
                groups[policy, host][json.dumps({"tool": call["tool"], "input": call["input"]})] = None
    return groups


def run_command(words, text):
    """What the command prints. A hook ends its process, which would take too long for each call of a corpus."""
    output = io.TextIOWrapper(io.BytesIO(), write_through=True)
    with (
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode()))),
        patch("os._exit", sys.exit),
        patch("gc.disable", gc.enable),
        redirect_stdout(output),
        redirect_stderr(io.StringIO()),
        suppress(SystemExit),
    ):
        gatepost([*words, "--policy", str(POLICY), "--workspace", str(WORKSPACE)])
    return output.buffer.getvalue().decode()


def verdicts(calls, host):
    checked = run_command(["check", "--batch", "-", "--json", *(["--host", host] if host else [])], "\n".join(calls))
    session = Gate(WORKSPACE, permission_file_policy(WORKSPACE, user_file=POLICY)).sync_session()
    for line, verdict in zip_longest(calls, checked.splitlines(), fillvalue="null"):  # null: the policy is refused
        call = json.loads(line)
        yield "check", line, json.loads(verdict)
        is_shell = call["tool"].lower() == "bash"
        result = session.authorize("bash" if is_shell else call["tool"], call["input"], defer=True)
        yield "session", line, {"outcome": result.outcome, **result.verdict.as_dict()}
        for name, tool in SHELL_TOOLS.items():
            event = {"tool_name": tool if is_shell else call["tool"], "tool_input": call["input"], "session_id": "s"}
            yield name, line, run_command(["hook", name], json.dumps(event))


def record(out, *files):
    groups = calls_by_policy([Path(file).resolve() for file in files])
    with open(out, "w") as recording:
        build_workspace()
        for (policy, host), calls in groups.items():
            POLICY.write_text(policy)
            os.utime(POLICY, (0, 0))  # a file that has just changed is read again for every call
            for front_end, call, verdict in verdicts(calls, host):
                print(json.dumps([front_end, policy, call, verdict]), file=recording)


def compare(old, new):
    counts, differing = Counter(), 0
    with open(old) as before, open(new) as after:
        for was, now in zip(map(json.loads, before), map(json.loads, after), strict=True):
            counts[was[0]] += 1
            if was != now:
                differing += 1
                print(f"{was[0]} {was[2][:300]}\n  was {str(was[3])[:600]}\n  now {str(now[3])[:600]}")
    print(f"{differing:,} of {counts.total():,} verdicts differ: {dict(counts)}")
    return bool(differing)


if __name__ == "__main__":
    sys.exit({"record": record, "compare": compare}[sys.argv[1]](*sys.argv[2:]))
