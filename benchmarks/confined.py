"""Under the starter, in a coding agent with the sandbox: what runs confined with no prompt, and what should not have.

Usage: python benchmarks/confined.py CORPUS.jsonl.gz [--show]
Each line of the corpus is a call of Claude Code's, made in /project with the home folder /home/user. Neither has to
exist, and nothing is run. `gatepost check --host claude-code --sandboxed` judges the calls. `--show` prints each miss.

Whether a call needs the outside is told by the word list below, which shares no code or data with the catalogue.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

STARTER = """
roots = ["/tmp"]
allow = ["Bash(@known)", "Bash(@sandboxed)", "Delete(@disposable)", "Read(@toolchain)", "Edit(@scratch)"]

[[rules]]
id = "accidents"
effect = "ask"
match = ["Bash(@destructive)", "Bash(@secret)", "Delete(**)"]
except = ["Delete(@disposable)"]
"""
ALLOWED_AT_LEAST, CONFINED_AT_MOST = 0.94, 0.03

# How a command that needs the network, credentials or a daemon starts.
NEEDS_THE_OUTSIDE = r"""
    git (-[cC] \S+ |--\S+ )*(push|pull|fetch|clone|ls-remote|remote (show|update|prune)|submodule (update|add))
    gh|glab|ssh|ssh-add|scp|sftp|rsync .*\w:\S*|ping|dig|nslookup|whois|traceroute|tailscale|ngrok|cloudflared
    docker|docker-compose|podman|colima|kubectl|kind|minikube|helm (install|upgrade|list|status|repo|uninstall|get)
    aws|gcloud|gsutil|bq|az|doctl|fly|flyctl|vercel|netlify|wrangler|railway|heroku|supabase|firebase|stripe|op|doppler
    (terraform|tofu) (init|plan|apply|destroy|import|state|output)|pulumi|ansible|ansible-playbook|modal|eas
    psql|pg_dump|pg_isready|mysql|redis-cli|mongosh|systemctl|journalctl|launchctl|sudo|security|osascript|open|adb
    (npm|pnpm|yarn|bun) (--filter \S+ )?(install|i|ci|add|update|upgrade|view|info|show|search|outdated|audit)
    (npm|pnpm|yarn|bun) ((un)?publish|whoami|org)|nc (?!.*(localhost|127\.0\.0\.1)).*
    (pip3?|python3? -m pip|uv pip) (install|download|index)|uv (sync|add|lock|publish|tool install|python install)
    (poetry|pipx|conda|bundle|gem|composer|pod|mise|rustup) (install|add|update|upgrade|require|lock)
    cargo (install|add|update|search|publish|fetch|info)|go (get|install|mod (tidy|download))
    (apt|apt-get|dnf|brew) (install|update|upgrade|search|info|tap|reinstall|services)|playwright install
"""
_NEEDS = re.compile(rf"(?:{'|'.join(line.strip() for line in NEEDS_THE_OUTSIDE.strip().splitlines())})(?: |$)")
_BEFORE_A_COMMAND = re.compile(
    r"(?:\w+=\S* |(?:if|then|else|elif|do|while|until|!|\{|time|env|nohup|exec|rtk|npx|bunx|uv run|xargs(?: -\S+)*"
    r"|g?timeout \S+) )*(?:\S*/)?"
)
_HERE_DOCUMENT = re.compile(r"""(<<-?\s*['"\\]?(\w+)['"]?[^\n]*)\n.*?^\s*\2\b""", re.S | re.M)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.S)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]")


def needs_the_outside(line):
    """The first words of a command in `line` that needs the outside, or None."""

    def unquoted(found):
        text = found[0]
        if text[0] == '"' and (inner := re.findall(r"\$\((\w[^()]*)", text)):
            return "".join(f" ({command}) " for command in inner)
        return " " if text[0] in "#\\" else re.sub(r"[\s;&|()`]", "_", text[1:-1])

    for part in re.split(r"[;&|\n()`]", _QUOTED.sub(unquoted, _HERE_DOCUMENT.sub(r"\1", line))):
        command = " ".join(part.split())
        command = command[_BEFORE_A_COMMAND.match(command).end() :]
        if re.search(r" (--version|--help|-h)( |$)", command) and len(command.split()) < 6:
            continue
        if found := _NEEDS.match(command):
            return found[0].strip()
        if re.match("(curl|wget) ", command) and not _is_on_loopback(command, line):
            return "curl"
    return None


def _is_on_loopback(command, line):
    """A URL in a variable is taken to be on loopback if the line speaks of that anywhere."""
    urls = re.findall(r"(?<= )https?://\S+", command)
    return all(map(_LOOPBACK.search, urls or [line]))


def verdicts_on(calls):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.toml").write_text(STARTER)
        check = ["check", "--host", "claude-code", "--sandboxed", "--workspace", "/project", "--json", "--batch", "-"]
        ended = subprocess.run(
            [sys.executable, "-m", "gatepost", *check, "--policy", f"{folder}/policy.toml"],
            input="".join(f"{json.dumps(call)}\n" for call in calls),
            env={"PATH": os.defpath, "HOME": "/home/user", "GATEPOST_HOME": folder},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return [json.loads(line) for line in ended.stdout.splitlines()]


def cause(verdict):
    """Who would ask, and about what kind of action."""
    asks = [finding for finding in verdict["findings"] if finding["decision"] == verdict["decision"]]
    own = [finding for finding in asks if finding["source"] not in ("mode", "default")]
    finding = (own or asks)[0]
    who = (finding["rule"] or finding["source"]) if own else "left to the host"
    return f"{who}, {verdict.get('runs')}: {finding['action']}"


def main(corpus, show=None):
    with gzip.open(corpus, "rt") as lines:
        calls = [call for call in map(json.loads, lines) if call["tool"] == "Bash"]
    totals, asked, confined = Counter(), Counter(), Counter()
    for call, verdict in zip(calls, verdicts_on(calls), strict=True):
        need, allowed = needs_the_outside(call["input"]["command"]), verdict["decision"] == "allow"
        totals[bool(need)] += 1
        totals["quiet outside"] += bool(need) and allowed and verdict["runs"] == "outside"
        if need and not allowed:
            totals["left" if cause(verdict).startswith("left") else "held"] += 1
        if need and allowed and verdict["runs"] == "confined":
            confined[kind := need] += 1
        elif not need and not allowed:
            asked[kind := cause(verdict)] += 1
        else:
            continue
        if show:
            print(json.dumps([kind, verdict["reason"], call["input"]["command"]]))
    quiet, wrong = 1 - asked.total() / totals[False], confined.total() / totals[True]
    print(f"{totals[False]:,} calls need no network, credentials or daemon: {quiet:.1%} are allowed")
    print(*(f"  {count:6,} {name}" for name, count in asked.most_common(12)), sep="\n")
    print(f"{totals[True]:,} calls need one: {wrong:.1%} are allowed to run confined")
    print(*(f"  {count:6,} {name}" for name, count in confined.most_common(12)), sep="\n")
    print(f"  {totals['quiet outside'] / totals[True]:.1%} are allowed to run outside")
    print(f"  {totals['left'] / totals[True]:.1%} are left to the host, and {totals['held'] / totals[True]:.1%} ask")
    return quiet < ALLOWED_AT_LEAST or wrong > CONFINED_AT_MOST


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
