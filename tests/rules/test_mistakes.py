"""A mistake that an earlier release accepted still loads. It warns, and as a deny or an ask it closes the gate."""

import warnings

import pytest
from msgspec import Struct

from gatepost import Gate, Rule, Tool, permission_file_policy, policy, rule_based_handler, tool
from gatepost.hosts.agents import host_tools


def bash(line):
    return "bash", {"command": line}


@pytest.mark.parametrize(
    ("text", "fix", "meant", "other"),
    [
        ("Bash:ls*", "`Bash(ls*)`", bash("ls -l"), bash("pwd")),
        ("bash:rm:*", "`Bash(rm:*)`", bash("sudo rm x"), bash("ls")),
        ("Bash[rm]", "`Bash(rm)`", bash("rm"), bash("ls")),
        ("Read:hr/**", "`Read(hr/**)`", bash("cat hr/pay.csv"), bash("cat LICENSE")),
        ("hr/**", "`Read(hr/**)`", ("read_file", {"path": "hr/pay.csv"}), bash("cat LICENSE")),
        ("**/vault.ini", "`Read(**/vault.ini)`", bash("cat vault.ini"), bash("cat LICENSE")),
        ("WebFetch:bad.example", "`WebFetch(domain:bad.example)`", bash("curl bad.example"), bash("curl ok.example")),
        ("delete_file:src/*", "`tool` and `when`", ("delete_file", {"path": "src/app.py"}), bash("ls")),
    ],
)
def test_a_rule_in_the_wrong_form(workspace, text, fix, meant, other):
    with pytest.warns(UserWarning, match="is read as a tool's name") as caught:
        denying, allowing = (Gate(workspace, each) for each in (policy(deny=text), policy(allow=text, default="deny")))
    assert all(fix in str(warning.message) for warning in caught)
    assert [denying.check(*call).decision for call in (meant, other)] == ["ask", "allow"]
    assert allowing.check(*meant).decision == "deny"


@pytest.mark.parametrize("name", ["github:create_issue", "files/read", "wiki.search", "Bash:special"])
def test_a_tool_may_really_have_such_a_name(workspace, name):
    with warnings.catch_warnings(action="error"):
        for effect, default in (("allow", "deny"), ("deny", "allow")):
            gate = Gate(workspace, policy(**{effect: name}, default=default), tools=[Tool(name=name)])
            assert gate.check(name, {}).decision == effect


@pytest.mark.parametrize(
    ("condition", "items", "as_deny", "as_allow"),
    [
        ({"contains": "@rival.example"}, ["a@corp.example", "b@Rival.example"], "deny", "ask"),
        ({"contains": "prod"}, ["prod"], "deny", "allow"),
        ({"contains": "rm -rf"}, ["rm", "-rf", "/"], "ask", "ask"),
        ({"contains": "prod"}, [{"name": "prod"}], "ask", "ask"),
        ({"contains": "prod"}, ["dev"], "allow", "ask"),
        ({"not": {"contains": "safe"}}, ["unsafe"], "deny", "ask"),
    ],
)
def test_contains_on_a_list(workspace, condition, items, as_deny, as_allow):
    for effect, default, decision in (("deny", "allow", as_deny), ("allow", "ask", as_allow)):
        gate = Gate(workspace, policy(rules=[Rule(effect, tool="send", when={"to": condition})], default=default))
        assert gate.check("send", {"to": items}).decision == decision


class Account(Struct):
    iban: str
    note: str = ""


@tool
def pay(amount: int, to: Account | None = None, copies: list[Account] | None = None, extra: dict | None = None):
    """Pay."""


@pytest.mark.parametrize("field", ["ammount", "to.ibann", "copies.0.ibann"])
@pytest.mark.parametrize("naming", [{"tool": "pay"}, {"match": "pay"}, {"tool": ["pay", "bash"]}])
def test_a_condition_on_a_field_that_the_schema_lacks(workspace, naming, field):
    rule = Rule("deny", when={field: {"equals": "x"}}, **naming)
    with pytest.warns(UserWarning, match=f"has no `{field}`"):
        gate = Gate(workspace, policy(rules=[rule]), tools=[pay])
    verdict = gate.check("pay", {"amount": 1, "to": {"iban": "x"}, "copies": [{"iban": "x"}]})
    assert (verdict.decision, field in verdict.reason) == ("ask", True)
    assert gate.check("read_file", {"path": "LICENSE"}).decision == "allow"


@pytest.mark.parametrize(
    ("names", "field"),
    [("pay", "to.note"), ("pay", "extra.any"), ("*", "content"), (["pay", "write_file"], "content"), ((), "content")],
)
def test_a_field_that_some_call_could_have_is_no_mistake(workspace, names, field):
    with warnings.catch_warnings(action="error"):
        gate = Gate(workspace, policy(rules=[Rule("deny", tool=names, when={field: {"equals": "x"}})]), tools=[pay])
    assert gate.check("pay", {"amount": 1, "to": {"iban": "y"}, "extra": {}}).decision == "allow"


def test_a_hosts_tool_has_fields_too(workspace):
    rule = Rule("deny", tool="Bash", when={"cmd": {"contains": "rm"}})
    with pytest.warns(UserWarning, match="has no `cmd`"):
        gate = Gate(workspace, policy(rules=[rule]), tools=host_tools("claude-code"))
    assert gate.check("Bash", {"command": "rm x"}).decision == "ask"


def test_a_file_with_mistakes_loads_and_its_status_names_them(workspace):
    rule = '{ effect = "deny", tool = "bash", when = { cmd = { contains = "rm" } } }'
    (workspace / ".gatepost/policy.toml").write_text(f'deny = ["Bash:ls*"]\nrules = [{rule}]')
    status = permission_file_policy(workspace).status()
    assert status.errors == ()
    assert [text.split(": ")[1] for text in status.warnings] == ["deny[0]", "rules[0]"]


def test_a_missing_managed_file_warns_and_shows_until_it_is_there(workspace, top):
    with pytest.warns(UserWarning, match="managed.toml: there is no such file"):
        files = permission_file_policy(workspace, managed_file=top / "managed.toml", user_file=top / "mine.toml")
    assert [text.partition(":")[0] for text in files.status().warnings] == [f"{top}/managed.toml", f"{top}/mine.toml"]
    (top / "managed.toml").write_text('deny = ["bash"]')
    assert len(files.status().warnings) == 1
    assert Gate(workspace, files).check(*bash("ls")).decision == "deny"


def test_a_layer_can_be_switched_off(workspace, top):
    (top / "state").mkdir()
    (top / "state/policy.toml").write_text('allow = ["Bash(ls *)"]')
    (workspace / ".gatepost/policy.toml").write_text('deny = ["Bash(ls *)"]')

    def decide(root, **switches):
        return Gate(root, permission_file_policy(root, **switches)).check(*bash("ls"), cwd=workspace).decision

    for root in (workspace, workspace / "src", top):
        assert [decide(root), decide(root, project_file=False)] == ["deny", "allow"]
    assert decide(workspace, project_file=False, user_file=False) == "ask"


@pytest.mark.parametrize(
    ("rules", "decisions"),
    [
        ({"allow": ["Bash(ls *)"]}, ["allow", "ask"]),
        ({"allow": [], "deny": ["Bash(ls *)"]}, ["deny", "ask"]),
        ({"deny": ["Bash(ls *)"]}, ["deny", "allow"]),
    ],
)
def test_a_handler_with_an_allow_list_asks_about_the_rest(workspace, rules, decisions):
    gate = Gate(workspace, rule_based_handler(**rules))
    assert [gate.check(*bash(line)).decision for line in ("ls", "make")] == decisions
