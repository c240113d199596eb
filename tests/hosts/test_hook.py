"""The hook: what it tells each host, and that every failure blocks."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost import Approval, Gate, UsageError, permission_file_policy
from gatepost.hosts.agents import HOSTS, find_host, host_tools
from gatepost.hosts.hooks import hook

SHELLS = {name: find_host(name).sandbox.tool for name in HOSTS}
RULES = 'allow = ["Bash(@known)", "Bash(touch *)"]\nask = ["Bash(git push *)"]\ndeny = ["Read(hr/**)"]\n'


class Host:
    def __init__(self, top, workspace):
        self.workspace, self.policy, self.log = workspace, top / "state/policy.toml", top / "state/audit.jsonl"
        self.policy.parent.mkdir()
        self.policy.write_text(RULES)

    def event(self, host, call, **fields):
        tool, input = (SHELLS[host], {"command": call}) if isinstance(call, str) else call
        event = {"session_id": "s1", "cwd": str(self.workspace), "tool_name": tool, "tool_input": input}
        return json.dumps(event | {"hook_event_name": find_host(host).event} | fields).encode()

    def ask(self, call, host="claude-code", on_approval=None, **fields):
        """The decision and its reason, in this process."""
        policy = permission_file_policy(self.workspace)
        gate = Gate(self.workspace, policy, tools=host_tools(host))
        event = hook.read_event(find_host(host), self.event(host, call, **fields))
        return read(hook.respond(find_host(host), event, gate, policy.status().layers, on_approval=on_approval))

    def run(self, data, *words, python=(), **environment):
        command = [sys.executable, *python, "-m", "gatepost", "hook", *words]
        options = {"cwd": self.workspace, "env": os.environ | environment, "capture_output": True, "check": False}
        return subprocess.run(command, **{"input" if isinstance(data, bytes) else "stdin": data}, **options)

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


def read(printed):
    answer = json.loads(printed or "{}")
    answer |= answer.get("hookSpecificOutput", {})
    names = ("permissionDecision", "permissionDecisionReason"), ("decision", "reason"), ("permission", "agent_message")
    return next(((answer[decision], answer[reason]) for decision, reason in names if decision in answer), (None, None))


@pytest.fixture
def host(top, workspace, monkeypatch):
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    return Host(top, workspace)


def assert_blocked(done, why):
    assert (done.returncode, done.stdout) == (2, b"")
    assert why in done.stderr.decode()
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("call", "decision"),
    [
        ("git status && cat README.md", "allow"),
        ("touch a", "allow"),
        ("git status && make", None),
        ("cat ~/diary.txt", None),
        ("echo a > b", None),
        (("Read", {"file_path": "README.md"}), None),
        (("TodoWrite", {"todos": []}), None),
        (("Agent", {"prompt": "go"}), None),
        (("mcp__wiki__edit", {}), None),
        (("Bash", {"command": "touch a", "dangerouslyDisableSandbox": True}), None),
        ("make && git push", "ask"),
        ("cat .env", "ask"),
        ('cat "$FILE"', "ask"),
        ("make; cat hr/pay.csv", "deny"),
        ("gatepost uninstall claude-code", "deny"),
    ],
)
def test_with_no_default_named_only_rules_and_path_safety_speak(host, call, decision):
    assert host.ask(call)[0] == decision


@pytest.mark.parametrize(
    ("user", "project", "decisions"),
    [
        ("", "", [None, None, None]),
        ('mode = "accept-edits"', "", ["allow", "allow", "ask"]),
        ('default = "mode"', "", ["allow", "ask", "ask"]),
        ('default = "deny"', "", ["deny", "deny", "deny"]),
        ("", 'mode = "bypass-permissions"', [None, None, None]),
        ("", 'default = "allow"\nallow = ["Read", "Write", "Bash"]', [None, None, None]),
        ("", 'mode = "default"', [None, "ask", "ask"]),
        ("", 'mode = "plan"', [None, "deny", "deny"]),
    ],
)
def test_a_named_default_speaks_but_a_projects_never_allows(host, user, project, decisions):
    host.policy.write_text(user)
    (host.workspace / ".gatepost/policy.toml").write_text(project)
    calls = ("Read", {"file_path": "LICENSE"}), ("Write", {"file_path": "a"}), "make"
    assert [host.ask(call)[0] for call in calls] == decisions


def test_a_question_for_the_person_is_never_answered(host):
    host.policy.write_text('default = "allow"')
    assert [host.ask((tool, {}))[0] for tool in ("ExitPlanMode", "AskUserQuestion", "Skill")] == [None, None, "allow"]


@pytest.mark.parametrize(
    ("policy", "decision"),
    [('mode = "default"', None), ('mode = "bypass-permissions"', "allow"), ('allow = ["Skill", "WebSearch"]', "allow")],
)
def test_a_mode_alone_does_not_skip_the_hosts_question_about_a_skill_or_a_search(host, policy, decision):
    host.policy.write_text(policy)
    assert [host.ask((tool, {}))[0] for tool in ("Skill", "WebSearch")] == [decision, decision]


def test_in_the_hosts_plan_mode_only_reads_are_allowed(host):
    calls = "git status", "touch a", "cat .env", "cat hr/pay.csv"
    assert [host.ask(call, permission_mode="plan")[0] for call in calls] == ["allow", None, "ask", "deny"]


def test_a_dry_run_abstains_and_records_but_keeps_what_it_may_not_suspend(host, top, monkeypatch):
    host.policy.write_text(f'dry_run = true\nmode = "default"\n{RULES}')
    (top / "managed.toml").write_text('allow = ["Bash(ls *)"]\nask = ["Bash(npm *)"]\ndeny = ["Bash(curl *)"]')
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(top / "managed.toml"))
    calls = "ls", "git push", "cat hr/pay.csv", "npm i", "curl example.org", "touch .gatepost/policy.toml"
    assert [host.ask(call)[0] for call in calls] == [None, None, None, "ask", "deny", "deny"]
    assert [e["decision"] for e in host.events() if e["simulated"]] == ["allow", "ask", "deny"]


@pytest.mark.parametrize(
    ("name", "decisions"),
    [
        ("claude-code", ["allow", None, "ask", "deny"]),
        ("codex", [None, None, "deny", "deny"]),
        ("gemini", ["allow", None, "ask", "deny"]),
    ],
)
def test_each_host_is_answered_in_its_own_terms_and_audited(host, name, decisions):
    runs = [host.run(host.event(name, c, tool_use_id="c1"), name) for c in ("ls", "make", "git push", "cat hr/pay.csv")]
    assert [(read(done.stdout)[0], done.returncode, done.stderr) for done in runs] == [(d, 0, b"") for d in decisions]
    outcomes = ["allowed", "deferred", "denied" if name == "codex" else "deferred", "denied"]
    assert [event["outcome"] for event in host.events()] == outcomes
    assert {(e["host"], e["session"], e["call_id"]) for e in host.events()} == {(name, "s1", "c1")}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    ("words", "at_terminal", "decision"),
    [((), True, "ask"), (("-p", "go"), True, "deny"), ((), False, "deny"), (("--acp",), False, "ask")],
)
def test_gemini_is_asked_only_while_a_person_is_there(host, top, monkeypatch, words, at_terminal, decision):
    for name in ("CI", "GITHUB_ACTIONS"):
        monkeypatch.delenv(name, raising=False)
    (top / "event").write_bytes(host.event("gemini", "git push"))
    (top / "gemini").write_text(
        f"import os; os.system('''\"{sys.executable}\" -m gatepost hook gemini <event >answer''')"
    )
    keyboard, screen = os.openpty()
    with open(keyboard), open(screen):
        stream = screen if at_terminal else subprocess.DEVNULL
        subprocess.run([sys.executable, "gemini", *words], cwd=top, stdin=stream, stdout=stream, check=True)
    assert read((top / "answer").read_bytes())[0] == decision


def test_an_approver_takes_the_asks_that_would_go_to_the_host(host):
    assert host.ask("git push", on_approval=lambda request: "allow")[0] == "allow"
    assert host.ask("git push", "codex", on_approval=lambda request: "allow")[0] is None
    assert host.ask("git push", on_approval=lambda request: "deny")[0] == "deny"
    assert host.ask("make", on_approval=lambda request: "deny")[0] is None
    edit = Approval("allow", updated_input={"command": "git push -n"})
    assert host.ask("git push", on_approval=lambda request: edit)[0] == "deny"


def test_geminis_mcp_tools_go_by_the_names_that_the_other_hosts_use(host):
    host.policy.write_text('deny = ["mcp__my_wiki"]')
    context = {"server_name": "my_wiki", "tool_name": "edit"}
    assert host.ask(("mcp_my_wiki_edit", {}), "gemini", mcp_context=context)[0] == "deny"


@pytest.mark.parametrize("name", HOSTS)
def test_the_calls_directory_does_not_move_the_workspace(host, top, name):
    event = host.event(name, f"cat '{host.workspace}/hr/pay.csv'", cwd=str(top / "outside"))
    variables = (f"{start}_PROJECT_DIR" for start in ("CLAUDE", "COPILOT", "CURSOR", "GEMINI", "OPENCODE"))
    done = host.run(event, name, **dict.fromkeys(variables, str(host.workspace)))
    assert read(done.stdout)[0] == "deny"


@pytest.mark.parametrize("folder", ["../outside", "build"])
def test_nor_does_it_when_the_host_names_no_project(host, folder):
    (host.workspace / "build/.git").mkdir()
    event = host.event("claude-code", f"cat '{host.workspace}/hr/pay.csv'", cwd=str(host.workspace / folder))
    assert read(host.run(event, "claude-code").stdout)[0] == "deny"


@pytest.mark.parametrize(
    ("mode", "call", "decision"),
    [
        ("", "cat app.py", "deny"),
        ("", "cat util.py", "deny"),
        ("", "make > new.py", "ask"),
        ('mode = "accept-edits"', ("Write", {"file_path": "other.py"}), "allow"),
        ('mode = "accept-edits"', ("Write", {"file_path": "../notes.txt"}), "ask"),
    ],
)
def test_a_projects_policy_holds_for_a_host_started_beneath_it_and_loosens_nothing(host, mode, call, decision):
    host.policy.write_text(f'{mode}\ndeny = ["Read(./util.py)"]\nask = ["Edit(./new.py)"]')
    (host.workspace / ".gatepost/policy.toml").write_text('deny = ["Read(src/app.py)"]')
    below = str(host.workspace / "src")
    done = host.run(host.event("claude-code", call, cwd=below), "claude-code", CLAUDE_PROJECT_DIR=below)
    assert read(done.stdout)[0] == decision
    assert len(host.events()) == 1


@pytest.mark.parametrize("name", HOSTS)
def test_a_broken_policy_or_log_denies(host, name):
    host.policy.write_text("dry_run = true\nalow = []")
    decision, reason = host.ask("ls", name)
    assert (decision, "did you mean `allow`" in reason) == ("deny", True)
    host.policy.write_text(RULES)
    host.log.unlink()
    host.log.mkdir()
    decision, reason = host.ask("make", name)
    assert (decision, "could not be audited" in reason) == ("deny", True)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "not a JSON object"),
        (b"[]", "not a JSON object"),
        (b'{"tool_name": "\xff"}', "not a JSON object"),
        (b'{"a":' * 100_000, "not a JSON object"),
        (b" " * (hook.MAX_EVENT + 1), "past the limit"),
        (b'{"tool_name": "Bash"}', "lacks `tool_name` or `tool_input`"),
        (b'{"tool_name": "Bash", "tool_input": {}, "cwd": 1}', "`cwd`"),
        (b'{"hook_event_name": "BeforeTool"}', "answers `PreToolUse`"),
    ],
    ids=range(8),
)
def test_malformed_input_blocks(host, data, why):
    assert_blocked(host.run(data, "codex"), why)
    assert [(event["outcome"], why in event["reason"]) for event in host.events()] == [("denied", True)]


@pytest.mark.parametrize("name", SHELLS)
def test_a_lone_surrogate_is_denied_with_its_event(host, name):
    decision, reason = host.ask("ls \ud800", name)
    assert (decision, "not valid Unicode" in reason) == ("deny", True)
    assert [event["input"] for event in host.events()] == [{"command": "ls \\ud800"}]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ((), "required"),
        (("nohost",), "invalid choice"),
        (("gemini", "--polcy"), "unrecognized"),
        (("codex", "--mode", "x"), "is no mode"),
        (("codex", "--deadline", "nan"), "positive"),
    ],
)
def test_bad_arguments_block(host, words, why):
    assert_blocked(host.run(host.event("codex", "ls"), *words), why)


@pytest.mark.parametrize("failure", ["raise ImportError('broken')", "raise SystemExit(0)"])
def test_a_crash_at_import_blocks(host, top, failure):
    (top / "msgspec.py").write_text(failure)
    assert_blocked(host.run(host.event("gemini", "ls"), "gemini", PYTHONPATH=str(top)), "could not judge")


def test_input_that_never_ends_blocks_at_the_deadline(host):
    reading, writing = os.pipe()
    with open(reading), open(writing):
        assert_blocked(host.run(reading, "codex", "--deadline", "0.5"), "deadline of 0.5 seconds")


def test_a_megabyte_of_heredoc_and_a_byte_order_mark_are_fine(host):
    event = host.event("claude-code", f"wc -l <<'EOF'\n{'some text' * 120_000}\nEOF")
    assert read(host.run(b"\xef\xbb\xbf" + event + b"\r\n", "claude-code").stdout)[0] == "allow"


def test_unused_libraries_stay_off_the_path(host):
    done = host.run(host.event("claude-code", "git status"), "claude-code", python=("-X", "importtime"))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "msgspec" in loaded
    assert not loaded & {"asyncio", "rich", "subprocess", "sqlite3", "jsonschema_rs", "re2"}
    assert not loaded & {"gatepost.audit.reader", "gatepost.rules.conditions"}


FIELDS = "command file_path path dir_path glob include include_pattern prompt url ws old_string notebook_path"
PIECES = [
    "*** Add File: ",
    "*** Move to: ",
    "\n",
    "hr",
    "/",
    "..",
    "*",
    "{",
    ",",
    "}",
    "%00",
    "@",
    "~",
    "://",
    "\0",
    " ",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=6).map("".join).map(lambda t: t.lstrip("/.~"))
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("name", HOSTS)
def test_any_input_to_any_tool_is_judged_without_a_fault(host, name):
    host.policy.write_text('default = "deny"')
    tools = st.sampled_from([tool.name for tool in host_tools(name)[:9]])

    @settings(max_examples=120)
    @given(tools, st.fixed_dictionaries(dict.fromkeys(FIELDS.split(), TEXT)), st.sampled_from(FIELDS.split()), VALUES)
    def judged(tool, input, field, value):
        decision, reason = host.ask((tool, input | {"include": [input["include"]], "ws": {}} | {field: value}), name)
        assert decision == "deny"
        assert "could not be" not in reason

    judged()


@given(st.integers(0, 110), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_event_is_read_or_refused(at, cut, junk):
    whole = b'{"cwd":"/a","tool_name":"Bash","tool_input":{"command":"ls"},"mcp_context":{"server_name":"s"},"x":[1]}'
    try:
        assert hook.read_event(find_host("gemini"), whole[:at] + junk + whole[at + cut :]).tool
    except UsageError as error:
        assert "hook's input" in error.problem  # noqa: PT017


@pytest.mark.parametrize("line", ["make", "cat .env"])
def test_under_a_sealed_policy_a_host_that_cannot_ask_is_not_sent_to_the_user_s_file(host, top, monkeypatch, line):
    (top / "managed.toml").write_text('sealed = true\ndefault = "ask"\nallow = ["Bash(@known)"]')
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(top / "managed.toml"))
    decision, reason = host.ask(line, "codex")
    assert (decision, str(host.policy) in reason, "the managed policy is sealed" in reason) == ("deny", False, True)
