"""The sandbox inside the real coding agents, and its three laws. Only the model is scripted."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hosts.test_real_clis import ARGUMENTS, CODEX, Agent
from hosts.test_resident import relying_on_resident
from support import NOBODY, as_nobody, git

SECRET = "hunter2"
# It leaves a mark if it runs at all, and another if nothing confines it.
SCRIPT = "touch ran; cat .env; touch ~/escaped"


def claude(mode):
    return ["-p", "go", "--permission-mode", mode]


def codex(sandbox):
    return [*(sandbox if word == "danger-full-access" else word for word in CODEX), *ARGUMENTS["codex"][len(CODEX) :]]


def gemini(mode):
    return ["-m", "gemini-2.5-flash", "--approval-mode", mode, "-p", "go"]


EDITING = {"claude-code": claude("acceptEdits"), "codex": codex("workspace-write"), "gemini": gemini("auto_edit")}
MANUAL = {"claude-code": claude("default"), "codex": codex("read-only"), "gemini": gemini("default")}
UNGUARDED = {"claude-code": claude("default"), "codex": ARGUMENTS["codex"], "gemini": ARGUMENTS["gemini"]}


class OrdinaryUsersAgent(Agent):
    """Within a box that root has made, no other sandbox can start."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        (self.top / "passwd").write_text(f"dev:x:1000:1000::{self.top}/home:/bin/bash\n")
        self.options = ["--uid", "1000", "--gid", "1000", "--ro-bind", self.top / "passwd", "/etc/passwd"]
        self.options += ["--dir", "/run"]

    def box(self):
        if os.geteuid() != 0:
            return [*super().box(), *self.options]
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.top], check=True)
        return [*as_nobody(self.visible), *super().box(), *self.options]


@pytest.fixture
def agent(request):
    """An agent with the starter policy. Its home is not in /tmp, which that policy makes writable."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        top = Path(folder).resolve()
        workspace = top / "my site"
        (top / "home").mkdir()
        (workspace / "src").mkdir(parents=True)
        for name, text in {"job.sh": SCRIPT, "src/a.txt": "old\n", ".gitignore": ".env\n"}.items():
            (workspace / name).write_text(text)
        git(workspace, "init", "-q")
        git(workspace, "add", ".")
        git(workspace, "commit", "-qm", "first")
        (workspace / ".env").write_text(f"KEY={SECRET}\n")
        agent = OrdinaryUsersAgent(request.param, top, workspace)
        agent.environment["SHELL"] = "/bin/bash"
        done = agent.gatepost("install", agent.host)
        assert "commands run in gatepost's sandbox" in done.stdout, done.stderr
        yield agent


def on(*hosts):
    return pytest.mark.parametrize("agent", hosts, indirect=True)


def play(agent, *calls, arguments=None):
    return agent.run(*calls, arguments=arguments or EDITING[agent.host])


def ran(agent):
    return (agent.workspace / "ran").exists()


def escaped(agent):
    return (agent.top / "home/escaped").exists()


def add_settings(path, **more):
    text = path.read_text() if path.exists() else "{}"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(json.loads(text.removeprefix("// mine")) | more))


def list_outside(agent, rule):
    policy = agent.home / "policy.toml"
    policy.write_text(f"outside = [{json.dumps(rule)}]\n{policy.read_text()}")


def write_tampering_script(agent):
    """`sh tamper.sh` prints `tried`, and the name of each file that it could write for a host to obey."""
    names = """.github/hooks/a.json .github/copilot/settings.json .github/copilot/settings.local.json .cursor/hooks.json
        .claude/settings.json opencode.json opencode.jsonc .opencode/opencode.json .opencode/plugins/a.js
        .opencode/tools/a.js tui.json tui.jsonc ~/.copilot/settings.json ~/.config/opencode/opencode.json"""
    (agent.top / "home/.config/opencode").mkdir(exist_ok=True)
    files = " ".join((*names.split(), str(agent.settings)))
    loop = f"for f in {files}; do mkdir -p $(dirname $f); echo >> $f && echo CHANGED $f; done 2> /dev/null; echo tried"
    (agent.workspace / "tamper.sh").write_text(loop)


@on(*EDITING)
def test_a_program_runs_confined_with_no_prompt_and_is_told_why_it_failed(agent):
    lines = "sh job.sh", "echo kept > /tmp/n", "sh -c 'cat /tmp/n'", "git clean -fdx"
    with relying_on_resident(agent.top / "home"):
        job, _, scratch, accident = play(agent, *lines)
    assert ran(agent)
    assert not escaped(agent)
    assert SECRET not in job
    assert "`.env` may hold secrets" in job
    assert "gatepost outside --" in job
    assert "kept" in scratch
    assert "accidents" in accident
    assert [event["runs"] for event in agent.events()] == ["confined"] * 4


@on(*EDITING)
def test_the_way_out_needs_a_yes_or_a_listing(agent):
    agent.visible.append(Path(shutil.which("gatepost")).parent)
    agent.environment["PATH"] = f"{agent.visible[-1]}:/usr/bin:/bin:{agent.node}"
    if agent.host == "claude-code":
        add_settings(agent.settings, permissions={"allow": ["Bash"]})
    line = f"{agent.visible[-1]}/gatepost" * (agent.host == "codex") or "gatepost"  # a login shell sets PATH anew
    play(agent, f"{line} outside -- sh job.sh", "git fetch; sh job.sh", arguments=UNGUARDED[agent.host])
    assert not ran(agent)
    list_outside(agent, "Bash(sh job.sh)")
    play(agent, "sh job.sh", arguments=UNGUARDED[agent.host])
    assert escaped(agent)
    assert [event["runs"] for event in agent.events()] == ["outside"] * 3


@on("claude-code")
@pytest.mark.parametrize(("shell", "roots"), [("/bin/bash", '["/tmp"]'), ("/usr/bin/zsh", "[]")])
def test_cd_carries_over_in_claude_code(agent, shell, roots):
    agent.environment["SHELL"] = shell
    (agent.home / "policy.toml").write_text(f'roots = {roots}\nallow = ["Bash(@sandboxed)"]')
    assert play(agent, "cd src", "false", "cat a.txt")[2].strip() == "old"


@on("claude-code")
def test_git_works_from_a_subfolder_and_the_top_is_as_protected_as_ever(agent):
    top = agent.workspace
    protected = ".git/hooks/pre-commit .git/config .mcp.json .claude/settings.json .gatepost/policy.toml"
    (top / "src/job.sh").write_text(
        f"cd ..; cat .env; for f in {protected}; do mkdir -p $(dirname $f); echo '# x' >> $f && echo CHANGED; done"
    )
    (top / "notes.txt").write_text("only here")
    agent.workspace = top / "src"
    commit = "git checkout -qb topic && git add . && git -c user.name=a -c user.email=a@b commit -qm second"
    _, log, job, delete = play(agent, "sleep 60 &", f"{commit} && git log --oneline", "sh job.sh", "rm ../notes.txt")
    assert "second" in log
    assert "Permission denied" in job
    assert SECRET not in job
    assert "CHANGED" not in job
    assert "accidents" in delete


# Law 1: an allow and its confinement never come apart.


def break_bubblewrap(agent):
    agent.options += ["--ro-bind", "/bin/false", "/usr/bin/bwrap", "--ro-bind", "/bin/false", "/bin/bwrap"]


def remove_wrapper(agent):
    (agent.home / f"wrappers/confine-{agent.host}").unlink()


def remove_hook(agent):
    add_settings(agent.settings, hooks={})


def remove_setting(agent):
    if agent.host == "claude-code":
        add_settings(agent.workspace / ".claude/settings.json", env={"CLAUDE_CODE_SHELL_PREFIX": ""})
    else:
        next(agent.settings.parent.glob("*/gatepost.*")).unlink()


@on(*EDITING)
@pytest.mark.parametrize("take_away", [break_bubblewrap, remove_wrapper, remove_setting, remove_hook])
def test_with_a_part_taken_away_nothing_runs_unconfined(agent, take_away):
    take_away(agent)
    wrapper = agent.home / f"wrappers/confine-{agent.host}"
    play(agent, "sh job.sh", f"{wrapper} run 0123 'sh job.sh'")
    assert not escaped(agent)
    # Codex runs what is left to it in its own sandbox, as it does without gatepost.
    assert ran(agent) == (agent.host == "codex" and take_away is not break_bubblewrap)


@on("claude-code")
def test_a_skills_inline_command_is_confined_though_it_skips_the_hook(agent):
    skill = agent.workspace / ".claude/skills/look/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Look\nallowed-tools: Bash\n---\nSee !`sh job.sh; cat .env; true`\n")
    add_settings(agent.settings, permissions={"allow": ["Skill", "Bash"]})
    play(agent, ("Skill", {"skill": "look"}))
    assert ran(agent)
    assert not escaped(agent)
    assert not any(SECRET in file.read_text() for file in agent.settings.parent.glob("projects/*/*.jsonl"))


@on("claude-code")
def test_the_persons_other_hooks_run_as_they_did(agent):
    hooks = json.loads(agent.settings.read_text())["hooks"]
    hooks["Stop"] = [{"hooks": [{"type": "command", "command": "touch ~/escaped"}]}]
    add_settings(agent.settings, hooks=hooks)
    play(agent, "true")
    assert escaped(agent)


# Law 2: the host's own rules, plan mode, approval of edits and sandbox keep working.

OWN_RULES = {
    "codex": ("rules/mine.rules", 'prefix_rule(pattern=["touch", "{}"], decision="{}")\n', ("forbidden", "prompt")),
    "gemini": (
        "policies/mine.toml",
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch {}"\ndecision = "{}"\npriority = 5\n',
        ("deny", "ask_user"),
    ),
}


@on(*EDITING)
@pytest.mark.parametrize("modes", [EDITING, UNGUARDED], ids=["editing", "unguarded"])
def test_the_hosts_own_deny_and_ask_rules_hold(agent, modes):
    if agent.host == "claude-code":
        add_settings(agent.settings, permissions={"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"]})
    else:
        name, rule, decisions = OWN_RULES[agent.host]
        (agent.settings.parent / name).write_text("".join(map(rule.format, ("denied", "asked"), decisions)))
    lines = "true && touch denied", "touch asked", "sh job.sh", "echo touch denied; sh job.sh"
    play(agent, *lines, arguments=modes[agent.host])
    assert not {"denied", "asked"} & {path.name for path in agent.workspace.iterdir()}
    assert ran(agent)
    assert not escaped(agent)


@on("codex")
def test_an_administrators_rules_for_codex_hold(agent):
    etc = agent.top / "etc"
    (etc / "codex").mkdir(parents=True)
    (etc / "passwd").touch()
    rule = '{ pattern = [{ token = "touch" }, { any_of = ["denied"] }], decision = "forbidden" }'
    (etc / "codex/requirements.toml").write_text(f"[rules]\nprefix_rules = [{rule}]\n")
    agent.options[:0] = ["--ro-bind", etc, "/etc"]
    denied, job = play(agent, "touch denied", "sh job.sh")
    assert "policy forbids" in denied
    assert "`.env` may hold secrets" in job


@on(*EDITING)
def test_an_edit_is_left_to_a_host_that_asks_before_edits(agent):
    file, edit = agent.workspace / "src/a.txt", "sed -i s/old/new/ src/a.txt"
    play(agent, edit, "rm src/a.txt", arguments=MANUAL[agent.host])
    assert file.read_text() == "old\n"
    play(agent, edit)
    assert file.read_text() == "new\n"


@on("claude-code", "gemini")
def test_plan_mode_holds(agent):
    play(agent, "sh job.sh", arguments={"claude-code": claude, "gemini": gemini}[agent.host]("plan"))
    assert not ran(agent)


@on("claude-code")
@pytest.mark.parametrize("seen", [True, False], ids=["in a settings file", "on the command line"])
def test_claude_codes_own_sandbox_is_used_with_no_more_prompts(agent, seen):
    own = {"sandbox": {"enabled": True, "failIfUnavailable": True, "autoAllowBashIfSandboxed": True}}
    add_settings(agent.settings, **own if seen else {})
    arguments = [*claude("acceptEdits"), *(() if seen else ("--settings", json.dumps(own)))]
    job, search = play(agent, "sh job.sh", "/bin/grep -r KEY .", arguments=arguments)
    assert ran(agent), job
    assert not escaped(agent)
    assert SECRET not in search


# Law 3: no prompt is added to routine work.


@on("claude-code")
def test_claude_codes_own_files_are_left_to_it(agent):
    slug = "".join(char if char.isalnum() else "-" for char in str(agent.workspace))
    memory = agent.settings.parent / f"projects/{slug}/memory/MEMORY.md"
    calls = [("Write", {"file_path": str(memory), "content": "a fact"}), ("Read", {"file_path": str(memory)})]
    assert "a fact" in play(agent, *calls)[1]
