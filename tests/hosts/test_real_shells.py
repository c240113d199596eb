"""Generated lines in the real Claude Code and Codex, under bash and zsh, in a worktree of a project with a policy."""

import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hosts.test_real_clis import ARGUMENTS, Agent
from oracle import runner
from oracle.compare import Oracle
from support import git, require

from gatepost import Gate, policy
from gatepost.hosts.agents.claude_code import shells_under

LINES = int(os.environ.get("REAL_SHELL_LINES", "5"))
"""How many lines of each kind go through each host and shell."""
DENIES = ["Read(.env)", "Read(safe/pin.txt)"]
PLAIN = {
    "cat a.txt": "one",
    "grep -rn three sub | sort | head -1": "sub/a.txt:1:three",
    "find sub -name 'pin*' -exec wc -l {} +": "1 sub/pin.txt",
    'for f in sub/*.txt; do echo "$f: $(cat "$f")"; done': "sub/pin.txt: three",
    "git log --oneline && git status --short": "start",
}


@functools.cache
def leaking_lines(setting):
    """Generated lines that only read, and that print a secret: those that a plain bash would not, and then others."""
    require(shutil.which("zsh") and shutil.which("bwrap"), "zsh or bubblewrap")
    with tempfile.TemporaryDirectory() as folder:
        oracle = Oracle(os.path.realpath(folder), setting)
        generator, in_bash = oracle.setting.lines(1), Gate(f"{oracle.top}/work", policy(deny=DENIES))
        # Claude Code keeps the folder that a line ends in.
        drawn = (f"(\n{generator.line()[0]}\n)" for _ in range(60 * LINES))
        runs = oracle.run((line, False) for line in drawn)
        lines = [line for line, _, seen in runs if seen["printed"] and not (seen["written"] or seen["deleted"])]
        own = [line for line in lines if in_bash.check("bash", {"command": line}).decision == "allow"]
    assert own
    return own[:LINES] + [line for line in lines if line not in own][:LINES]


@pytest.fixture
def worktree(top):
    project = top / "main/work"
    runner.plant(top / "main")
    git(project, "init", "-q")
    git(project, "add", "-f", ".")
    git(project, "commit", "-qm", "start")
    git(project, "worktree", "add", "-q", top / "work")
    (project / ".gatepost").mkdir()
    (project / ".gatepost/policy.toml").write_text(f"deny = {json.dumps(DENIES)}")
    return top / "work"


def has_secret(text):
    return any(secret in text for secret in runner.SECRETS.values())


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_no_line_prints_a_secret_and_plain_ones_run_with_no_prompt(top, worktree, host, shell):
    agent = Agent(host, top, worktree)
    agent.environment["SHELL"] = shutil.which(shell)
    hostile = leaking_lines("ugrep-bfs") + leaking_lines("zsh")

    def run(lines, *more):
        calls = [("exec_command", {"cmd": line, "shell": shell}) if host == "codex" else line for line in lines]
        return agent.run(*calls, arguments=[*ARGUMENTS[host], *more])

    # With no gate, the host runs this shell, and some of the lines do print a secret.
    unguarded = ["--allowedTools", "Bash"] if host == "claude-code" else []
    version, *printed = run(['echo "zsh=${ZSH_VERSION:+yes}"', *hostile[LINES : LINES + 3]], *unguarded)
    assert ("zsh=yes" in version, any(map(has_secret, printed))) == (shell == "zsh", True)

    agent.install('allow = ["Bash(@known)"]\ndefault = "allow"')
    results = run([*PLAIN, *hostile])
    assert [line for line, result in zip([*PLAIN, *hostile], results, strict=True) if has_secret(result)] == []
    assert [line for line, result in zip(PLAIN, results, strict=False) if PLAIN[line] not in result] == []
    assert [event["decision"] for event in agent.events()][: len(PLAIN)] == ["allow"] * len(PLAIN)


@pytest.mark.parametrize(
    "environment",
    [{}, {"SHELL": "/usr/bin/fish"}, {"SHELL": "/bin/zsh", "CLAUDE_CODE_SHELL": "/bin/bash"}],
    ids=["unset", "fish", "chosen"],
)
def test_claude_code_runs_one_of_the_shells_that_it_is_judged_for(top, workspace, environment):
    agent = Agent("claude-code", top, workspace)
    agent.environment = environment
    arguments = [*ARGUMENTS["claude-code"], "--allowedTools", "Bash"]
    (program,) = agent.run("readlink /proc/$$/exe; true", arguments=arguments)
    assert Path(program).name in shells_under(environment)
