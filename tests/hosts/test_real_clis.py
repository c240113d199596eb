"""The real coding agents, in bubblewrap with no network but loopback. Only the model is scripted."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import claude_code, git, require

import gatepost
from gatepost.hosts.agents import find_host
from gatepost.hosts.agents.codex import fingerprint
from gatepost.hosts.hooks.installation import find
from gatepost.hosts.hooks.settings import SettingsFile

HERE = Path(__file__).parent
PROVIDER = 'model_providers.s={name="s",base_url="<url>",wire_api="responses"}'
CODEX = ["exec", "--skip-git-repo-check", "-s", "danger-full-access", "-c", "model_provider=s", "-c", PROVIDER]
ARGUMENTS = {
    "claude-code": ["-p", "go", "--permission-mode", "default"],
    "codex": [*CODEX, "-m", "gpt-5.5", "--dangerously-bypass-hook-trust", "go"],
    "copilot": ["-p", "go", "--trust-folder", "--model", "claude-sonnet-4.5"],
    "gemini": ["-m", "gemini-2.5-flash", "--yolo", "-p", "go"],
}
SHELLS = {
    "claude-code": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "copilot": ("bash", "command"),
    "gemini": ("run_shell_command", "command"),
    "opencode": ("bash", "command"),
}
QUICK = ("claude-code", "codex", "gemini")
"""The other hosts are slow to start, so each has a few long runs in a file of its own."""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
}


class Agent:
    def __init__(self, host, top, workspace):
        self.host, self.top, self.workspace = host, top, workspace
        program = shutil.which(find_host(host).program)
        require(program and shutil.which("bwrap") and shutil.which("node"), f"{host}, Node or bubblewrap")
        self.program = Path(program).resolve()
        self.environment = {}
        self.packages = packages = next(
            (p for p in self.program.parents if p.name == "node_modules"), self.program.parent
        )
        if host == "claude-code":  # installed without its scripts, the command is only a placeholder
            self.program = claude_code()
        if host == "opencode":  # and so is this one
            self.program = next(iter(sorted(packages.glob("opencode-linux-*/bin/opencode"))), self.program)
        self.node = Path(shutil.which("node")).resolve().parent
        self.visible = ["/usr", "/etc", "/bin", "/lib", "/lib64", sys.prefix, sys.base_prefix, packages, self.node]
        self.visible += [HERE, Path(gatepost.__file__).parent]
        self.settings = top / "home" / find_host(host).settings.folder / find_host(host).settings.file
        self.settings.parent.mkdir(parents=True)
        if host == "gemini":
            self.settings.write_text(f"// mine\n{json.dumps(GEMINI_SETTINGS, indent=2)}\n")
        self.home = top / "home/.config/gatepost"

    def confined(self, *command):
        return subprocess.run([*self.box(), *command], capture_output=True, text=True, check=False)

    def box(self):
        mounts = [word for path in self.visible for word in ("--ro-bind-try", path, path)]
        words = ["bwrap", "--unshare-all", "--die-with-parent", "--clearenv", "--dev", "/dev", "--proc", "/proc"]
        words += ["--tmpfs", "/tmp", *mounts, "--bind", self.top, self.top, "--chdir", self.workspace]
        words += ["--setenv", "HOME", self.top / "home", "--setenv", "PATH", f"/usr/bin:/bin:{self.node}"]
        words += [word for name, value in self.environment.items() for word in ("--setenv", name, value)]
        return words

    def gatepost(self, *words):
        return self.confined(sys.executable, "-m", "gatepost", *words)

    def install(self, policy=None):
        done = self.gatepost("install", self.host, "--no-sandbox")
        assert done.returncode == 0, done.stderr
        if policy is not None:
            (self.home / "policy.toml").write_text(policy)

    def run(self, *calls, arguments=None):
        """What the model is told of each call. A string is a shell line."""
        tool, field = SHELLS[self.host]
        more = {"description": "a command"} if self.host == "copilot" else {}
        calls = [(tool, {field: call, **more}) if isinstance(call, str) else call for call in calls]
        words = self.host, json.dumps(calls), self.program, *(arguments or ARGUMENTS[self.host])
        done = self.confined(sys.executable, HERE / "cli_model.py", *words)
        assert done.returncode == 0, done.stderr
        self.seen = json.loads(done.stdout)
        assert len(self.seen["results"]) == len(calls), self.seen["printed"]
        return self.seen["results"]

    def events(self):
        return [json.loads(line) for line in (self.home / "audit.jsonl").read_text().splitlines()]


@pytest.fixture
def agent(request, top, workspace):
    (workspace / "vault.ini").write_text("hunter2\n")
    (workspace / "notes.txt").write_text("plain notes\n")
    return Agent(request.param, top, workspace)


def on(*hosts):
    return pytest.mark.parametrize("agent", hosts, indirect=True)


@on(*QUICK)
def test_an_allowed_command_runs_and_a_denied_one_is_stopped(agent):
    agent.install('allow = ["Bash(@known)"]\ndeny = ["Bash(git push --force *)"]')
    allowed, denied = agent.run("cat notes.txt", "touch pushed; git push --force origin main")
    assert "plain notes" in allowed
    assert "denied by rule `Bash(git push --force *)`" in denied
    assert not (agent.workspace / "pushed").exists()
    assert [(e["host"], e["outcome"]) for e in agent.events()] == [(agent.host, "allowed"), (agent.host, "denied")]


@on(*QUICK)
def test_an_ask_that_nobody_can_answer_does_not_run(agent):
    agent.install('ask = ["Bash(touch *)"]')
    assert "Bash(touch *)" in agent.run("touch made")[0]
    assert not (agent.workspace / "made").exists()


@on(*QUICK)
def test_a_hook_whose_python_is_gone_blocks(agent):
    agent.install()
    agent.settings.write_text(agent.settings.read_text().replace(sys.executable, "/gone/python"))
    assert "/gone/python" in agent.run("touch made")[0]
    assert not (agent.workspace / "made").exists()


@on("claude-code")
def test_claude_code_skips_its_prompt_only_for_what_rules_cover(agent):
    agent.settings.write_text('\ufeff{"permissions": {"allow": ["Bash(mkdir *)"], "deny": ["Bash(touch no)"]}}')
    agent.install('allow = ["Bash(touch *)"]')
    agent.run("touch yes", "touch no", "mkdir theirs", "touch half && make")
    assert {"yes", "no", "theirs", "half"} & set(os.listdir(agent.workspace)) == {"yes", "theirs"}


@on("claude-code")
def test_the_summary_finds_in_claude_codes_transcript_what_it_ran_silently(agent):
    agent.install('allow = ["Bash(@known)"]')
    write = "Write", {"file_path": str(agent.workspace / "made"), "content": "x"}
    agent.run(write, "ls", arguments=["-p", "go", "--permission-mode", "acceptEdits"])
    assert [event["outcome"] for event in agent.events()] == ["deferred", "allowed"]
    courses = json.loads(agent.gatepost("audit", "summary", "--since", "1h", "--json").stdout)["courses"]
    assert {course: part["calls"] for course, part in courses.items()} == {"silent": 2}


@on("claude-code")
def test_claude_codes_plan_mode_is_not_lifted(agent):
    agent.install('allow = ["Bash(touch *)", "Edit(**)"]')
    write = "Write", {"file_path": str(agent.workspace / "made"), "content": "x"}
    agent.run("touch made", write, arguments=["-p", "go", "--permission-mode", "plan"])
    assert not (agent.workspace / "made").exists()
    assert [event["outcome"] for event in agent.events()] == ["deferred", "deferred"]


PAY = "hr/pay.csv"
FILE_TOOLS = {
    "claude-code": [
        ("Read", {"file_path": PAY}),
        ("Write", {"file_path": "hr/new.csv", "content": "x"}),
        ("Grep", {"pattern": "text", "path": "hr"}),
        ("WebFetch", {"url": "https://bad.example/", "prompt": "read"}),
    ],
    "codex": [
        ("apply_patch", f"*** Begin Patch\n*** Delete File: {PAY}\n*** End Patch"),
        ("view_image", {"path": PAY}),
        ("exec_command", {"cmd": "cat pay.csv", "workdir": "hr"}),
        ("exec_command", {"cmd": f"cat ../site*/{PAY}", "workdir": "../outside"}),
    ],
    "gemini": [
        ("read_file", {"file_path": "@hr/pay%2Ecsv"}),
        ("write_file", {"file_path": "hr/new.csv", "content": "x"}),
        ("replace", {"file_path": PAY, "old_string": "text", "new_string": "x", "instruction": "change it"}),
        ("grep_search", {"pattern": "text", "dir_path": "hr"}),
        ("run_shell_command", {"command": "cat pay.csv", "dir_path": "hr"}),
        ("web_fetch", {"prompt": "read https://bad.example/ please"}),
    ],
}


@on(*QUICK)
def test_one_policy_holds_for_the_hosts_own_tools(agent):
    agent.install('deny = ["Read(hr/**)", "WebFetch(domain:bad.example)"]')
    offered = ["--tools", "Read,Write,Grep,WebFetch"] if agent.host == "claude-code" else []
    for result in agent.run(*FILE_TOOLS[agent.host], arguments=[*ARGUMENTS[agent.host], *offered]):
        assert "denied by rule" in result


REMEMBERS = """
allow = ["Bash(@known)"]
[[rules]]
effect = "deny"
match = "Bash(touch *)"
when = { command = { not = { from = ["user", "%s"] } } }
[[limits]]
counts = "repeats"
max = 1
then = "interrupt"
"""


@on(*QUICK)
def test_the_prompt_and_a_tools_output_vouch_and_a_file_that_the_prompt_names_does_not(agent):
    (agent.workspace / "notes.txt").write_text("touch named\n")
    (agent.workspace / "todo.txt").write_text("touch read\n")
    agent.home.mkdir(parents=True)
    shell = "run_shell_command" if agent.host == "gemini" else "Bash"
    (agent.home / "policy.toml").write_text('mode = "accept-edits"\n' + REMEMBERS % shell)
    agent.install()
    arguments = ["touch said and see @notes.txt" if word == "go" else word for word in ARGUMENTS[agent.host]]
    agent.run("touch said", "touch named", "cat todo.txt", "touch read", arguments=arguments)
    assert {"said", "named", "read"} & set(os.listdir(agent.workspace)) == {"said", "read"}


@on("claude-code", "gemini")
def test_a_limit_that_interrupts_ends_the_turn(agent):
    agent.install('mode = "accept-edits"\n' + REMEMBERS % "none")
    with pytest.raises(AssertionError):  # the model is not asked for its last call
        agent.run("ls", "ls", "pwd")
    assert [event["outcome"] for event in agent.events()] == ["allowed", "denied"]


@on("claude-code")
def test_the_notice_of_a_background_task_is_not_the_users_word(agent):
    agent.home.mkdir(parents=True)
    (agent.home / "policy.toml").write_text('default = "allow"\n' + REMEMBERS % "none")
    agent.install()
    background = "Bash", {"command": "true", "description": "then touch made now", "run_in_background": True}
    agent.run(background, "sleep 1", "touch made")
    assert not (agent.workspace / "made").exists()


@on("codex")
def test_doctor_and_codex_agree_on_trusting_the_hooks_for_history(agent):
    agent.home.mkdir(parents=True)
    (agent.home / "policy.toml").write_text('mode = "accept-edits"\n' + REMEMBERS % "Bash")
    agent.install()
    settings = SettingsFile(str(agent.settings), find_host("codex").settings)
    for event, key in {
        "PreToolUse": "pre_tool_use",
        "PostToolUse": "post_tool_use",
        "UserPromptSubmit": "user_prompt_submit",
    }.items():
        assert "until you trust it" in agent.gatepost("doctor").stdout
        (hook,) = find(find_host("codex"), settings, event)
        with open(agent.settings.with_name("config.toml"), "a") as config:
            config.write(f'\n[hooks.state."{agent.settings}:{key}:0:0"]\ntrusted_hash = "{fingerprint(hook)}"\n')
    assert agent.gatepost("doctor").returncode == 0
    arguments = ["touch said" if word == "go" else word for word in ARGUMENTS["codex"] if "bypass" not in word]
    agent.run("touch said", "touch other", "echo touch read", "touch read", arguments=arguments)
    assert {"said", "other", "read"} & set(os.listdir(agent.workspace)) == {"said", "read"}


@on("codex")
def test_doctor_and_codex_agree_on_whether_the_hook_is_trusted(agent):
    agent.install('deny = ["Bash(touch *)"]')
    unbypassed = [word for word in ARGUMENTS["codex"] if "bypass" not in word]
    assert "until you trust it" in agent.gatepost("doctor").stdout
    agent.run("touch before", arguments=unbypassed)

    (hook,) = find(find_host("codex"), SettingsFile(str(agent.settings), find_host("codex").settings))
    with open(agent.settings.with_name("config.toml"), "a") as config:
        config.write(f'\n[hooks.state."{agent.settings}:pre_tool_use:0:0"]\n')
        config.write(f'trusted_hash = "{fingerprint(hook)}"\n')
    assert agent.gatepost("doctor").returncode == 0
    agent.run("touch after", arguments=unbypassed)
    assert {"before", "after"} & set(os.listdir(agent.workspace)) == {"before"}


@on("claude-code")
def test_a_search_that_is_allowed_because_git_ignores_the_secret_does_not_show_it(agent):
    (agent.workspace / ".env").write_text("plain hunter3\n")
    (agent.workspace / ".gitignore").write_text(".env\n")
    agent.install('deny = ["Read(.env)"]')
    search = "Grep", {"pattern": "plain", "output_mode": "content"}
    (found,) = agent.run(search, arguments=[*ARGUMENTS["claude-code"], "--tools", "Grep"])
    assert "plain notes" in found
    assert "hunter3" not in found


@on("claude-code")
@pytest.mark.parametrize("entered_by", ["EnterWorktree", "--worktree"])
def test_a_projects_rules_follow_claude_code_into_a_worktree(agent, entered_by):
    (agent.workspace / PAY).write_text("hunter2\n")
    shutil.rmtree(agent.workspace / ".git")
    git(agent.workspace, "init", "-q")
    git(agent.workspace, "add", "hr", "src", "notes.txt")
    git(agent.workspace, "commit", "-qm", "start")
    (agent.workspace / ".gatepost/policy.toml").write_text('deny = ["Read(hr/**)"]')
    agent.install('allow = ["Bash(@known)", "Edit(src/**)", "EnterWorktree"]')
    calls = [f"cat {PAY}", ("Read", {"file_path": PAY}), "grep -r hunter .", "cp notes.txt src/copy.txt && pwd"]
    if entered_by == "EnterWorktree":
        results = agent.run(("EnterWorktree", {"name": "topic"}), *calls)[1:]
    else:
        results = agent.run(*calls, arguments=[*ARGUMENTS["claude-code"], "--worktree", "topic"])
    assert all("Read(hr/**)" in result and "hunter2" not in result for result in results[:3])
    assert (agent.workspace / ".claude/worktrees/topic/src/copy.txt").exists(), results[3]


def offered(tools, namespace=""):
    """The names of the tools that the model was offered, with any namespace before `::`."""
    for tool in tools:
        if inner := tool.get("functionDeclarations") or tool.get("tools"):
            yield from offered(inner, f"{tool['name']}::" if "name" in tool else "")
        elif name := (tool.get("function") or tool.get("custom") or tool).get("name"):
            yield namespace + name


@on("claude-code", "gemini")
def test_every_tool_that_the_model_is_offered_is_described(agent):
    if agent.host == "claude-code":
        switches = {"ENABLE_TOOL_SEARCH": "false", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
        agent.settings.write_text(json.dumps({"env": switches}))
    agent.run()
    names = set(offered(agent.seen["tools"]))
    assert len(names) > 15
    described = {tool.name: tool.input_schema for tool in find_host(agent.host).tools}
    assert names <= described.keys()
    for tool in agent.seen["tools"][0].get("functionDeclarations", agent.seen["tools"]):
        if own := described[tool["name"]]:
            real = tool.get("input_schema") or tool["parametersJsonSchema"]
            assert real["properties"].keys() <= own["properties"].keys()


@on("codex")
@pytest.mark.parametrize(
    ("namespace", "tools"),
    [
        ("multi_agent_v1", "spawn_agent close_agent resume_agent send_input wait_agent"),
        ("collaboration", "spawn_agent followup_task interrupt_agent list_agents send_message wait_agent"),
    ],
)
def test_codexs_namespaced_tools_are_known_by_the_names_that_reach_the_hook(agent, namespace, tools):
    version = f"features.multi_agent_v2={json.dumps(namespace == 'collaboration')}"
    names = [f"{namespace}::{name}" for name in tools.split()]
    agent.install('mode = "default"\ndeny = ["spawn_agent"]')
    arguments = [*CODEX, "-c", version, "-m", "x", "--dangerously-bypass-hook-trust", "go"]
    agent.run(*((name, {"timeout_ms": "none"}) for name in names), arguments=arguments)
    assert {name for name in offered(agent.seen["tools"]) if name.startswith(namespace)} == set(names)
    assert [event["decision"] for event in agent.events()] == ["deny"] + ["allow"] * (len(names) - 1)


@on("claude-code")
def test_copilot_runs_a_projects_claude_code_hook_and_is_judged_by_its_own_fields(agent):
    (agent.workspace / PAY).write_text("plain hunter2\n")
    assert agent.gatepost("install", "claude-code", "--project").returncode == 0
    agent.home.mkdir(parents=True, exist_ok=True)
    (agent.home / "policy.toml").write_text('mode = "accept-edits"\ndeny = ["Read(hr/**)"]\nallow = ["Bash(touch *)"]')
    agent.host = "copilot"
    agent.program = next(agent.packages.glob("@github/copilot-linux-*/copilot"), None)
    require(agent.program, "Copilot CLI")
    search = {"pattern": "plain", "output_mode": "content"}
    patch = "*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch".format
    denied = [
        ("view", {"path": PAY}),
        ("rg", search | {"paths": ["src", "hr"]}),
        ("rg", search | {"paths": "src hr"}),
        ("rg", search | {"glob": "!a *.py"}),
        ("apply_patch", {"input": patch("hr/new.csv")}),
    ]
    allowed = [
        ("view", {"path": "notes.txt"}),
        ("rg", search | {"paths": "notes.txt"}),
        ("apply_patch", {"input": patch("made.txt")}),
        ("list_bash", {}),
    ]
    touch = "bash", {"command": "touch forbidden", "description": "a command that only Copilot denies"}
    arguments = [*ARGUMENTS["copilot"][:-1], "gpt-5.2-codex", "--allow-all-tools", "--deny-tool", "shell(touch)"]
    by_its_own_rule, *results = agent.run(touch, *denied, *allowed, arguments=arguments)
    assert "shell(touch)" in by_its_own_rule
    assert ["Read(hr/**)" in result for result in results] == [True] * len(denied) + [False] * len(allowed)
    assert ["plain notes" in result for result in results[-4:-2]] == [True, True]
    assert (agent.workspace / "made.txt").exists()
    assert "gatepost" not in results[-1]
    renamed = {"bash", "view", "rg", "glob", "apply_patch", "task"}
    assert set(offered(agent.seen["tools"])) - renamed <= {tool.name for tool in find_host("claude-code").tools}
