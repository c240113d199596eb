"""What only code can do: predicates, callbacks and compositions."""

import pytest

from gatepost import Allow, Deny, Gate, PolicyError, Rule, compose_policies, permission_file_policy, policy, tool
from gatepost.rules import command_patterns


def decide(gate, command):
    return gate.check("bash", {"command": command}).decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [("ls; /usr/bin/git push", "deny"), ("git -C src push", "deny"), ('eval "$x"', "ask"), ("git log", "allow")],
)
def test_a_predicate_that_denies_sees_through_spelling(workspace, command, decision):
    rule = Rule("deny", tool="bash", where=lambda input: input["command"].startswith("git push"))
    assert decide(Gate(workspace, policy(rules=[rule])), command) == decision


@pytest.mark.parametrize(("command", "decision"), [("git log", "allow"), ("git log; env PAGER=x git log", "ask")])
def test_a_predicate_that_allows_sees_variables_from_elsewhere_in_the_line(workspace, command, decision):
    rule = Rule("allow", tool="bash", where=lambda input: input["command"].startswith("git "))
    assert decide(Gate(workspace, policy(allow="Bash(env *)", rules=[rule], default="ask")), command) == decision


def test_a_rewrite_keeps_the_file_that_the_callback_was_shown(workspace):
    gate = Gate(workspace, lambda request: Allow(updated_input=request.input | {"content": "new"}))
    verdict = gate.check("write_file", {"path": "app.py", "content": "old"}, cwd="src")
    assert verdict.findings[0].action.path == str(workspace / "src/app.py")


def test_a_changed_request_that_is_passed_on_keeps_its_file(workspace):
    def callback(request):
        request.input["content"] = "new"
        return policy(deny="Edit(src/app.py)")(request)

    verdict = Gate(workspace, callback).check("write_file", {"path": "app.py", "content": "old"}, cwd="src")
    assert verdict.decision == "deny"


def test_one_member_s_mode_does_not_loosen_another(workspace, top):
    (top / "user.toml").write_text('mode = "yolo"')
    files = permission_file_policy(workspace, user_file=top / "user.toml")
    assert decide(Gate(workspace, files), "make") == "allow"
    assert decide(Gate(workspace, compose_policies(files, policy(default="mode"))), "make") == "ask"


def test_a_project_cannot_loosen_the_mode_that_callbacks_see(workspace):
    (workspace / ".gatepost/policy.toml").write_text('mode = "yolo"')
    assert Gate(workspace, permission_file_policy(workspace, default="allow")).mode == "default"


def test_a_rule_keeps_its_own_copy_of_a_condition_s_value(workspace):
    names = ["a"]
    gate = Gate(workspace, policy(rules=[Rule("allow", when={"n": {"in": names}})], default="ask"))
    names.append("b")
    assert [gate.check("t", {"n": name}).decision for name in names] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("build", "says"),
    [
        (lambda: Rule("allow", [], tool="bash"), "`match` is empty"),
        (lambda: Rule("deny", "Read({/etc,~/x}/**)"), "start in braces"),
        (lambda: tool("name"), "not a named function"),
    ],
)
def test_an_author_s_mistake_raises(build, says):
    with pytest.raises(PolicyError, match=says):
        build()


def test_one_root_or_tool_needs_no_list(workspace, top):
    @tool(name="my-tool.v1", kind="readonly", reads="path")
    def look(path: str): ...

    gate = Gate(workspace, roots=top / "outside", tools=look)
    assert gate.check("my-tool.v1", {"path": "escape/data.txt"}).decision == "allow"


@pytest.mark.parametrize("cwd", ["a\0b", "\ud800", 5])
def test_a_bad_cwd_is_a_denial(workspace, cwd):
    assert "`cwd`" in Gate(workspace).check("read_file", {"path": "a"}, cwd=cwd).reason


def test_a_long_command_is_not_matched_again_for_each_operand(workspace, monkeypatch):
    lengths, are_known = [], command_patterns.are_known
    monkeypatch.setattr(command_patterns, "are_known", lambda argv: lengths.append(len(argv)) or are_known(argv))
    gate = Gate(workspace, policy(allow="Bash(cat *)", default="deny"))
    assert decide(gate, "cat " + " ".join(f"f{at}" for at in range(500))) == "allow"
    assert 500 < sum(lengths) < 5000


@pytest.mark.parametrize("interrupt", [True, False])
def test_a_tool_s_own_check_can_interrupt(workspace, interrupt):
    @tool(check=lambda _: Deny("no", interrupt=interrupt))
    def launch(): ...

    with Gate(workspace, tools=[launch]).sync_session() as session:
        result = session.call("launch", {})
    assert (result.ran, result.interrupt) == (False, interrupt)


@pytest.mark.parametrize(
    ("path", "decision"),
    [
        ("claude/settings.json", "ask"),
        ("codex/hooks.json", "ask"),
        ("codex/config.toml", "ask"),
        ("~/.gemini/trustedFolders.json", "ask"),
        ("claude/notes.md", "allow"),
        ("web/settings.json", "allow"),
    ],
)
def test_hook_settings_ask_wherever_the_host_keeps_them(workspace, monkeypatch, path, decision):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(workspace / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(workspace / "codex"))
    assert decide(Gate(workspace, policy()), f"echo > {path}") == decision
