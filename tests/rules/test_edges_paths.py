"""Path rules, path safety and the sandbox rule at the very edge of what they cover."""

import pytest
from msgspec.structs import replace

from gatepost import Gate, Rule, policy
from gatepost.actions import Delete, Dynamic, Read, Tree, Unknown
from gatepost.engine.judging import judge
from gatepost.engine.state import ToolCall
from gatepost.steps import run_blocking
from gatepost.tools.spec import Tool, Touch
from gatepost.verdicts import Finding

TOOLS = [
    Tool(name="peek", kind="readonly"),
    Tool(name="open", kind="readonly", reads="paths"),
    Tool(name="show", kind="readonly", reads="path", cwd="folder"),
    Tool(name="shell", kind="execute", command="command", destructive=True),
]


def check(workspace, tool, input, **rules):
    input = {"command": input} if isinstance(input, str) else input
    verdict = Gate(workspace, policy(**rules), tools=TOOLS).check(tool, input)
    assert not verdict.deciding.fault, verdict.reason
    return verdict


@pytest.mark.parametrize(
    ("allow", "command", "decision"),
    [
        ("Read(./.env)", "cat settings", "allow"),
        ("Read(./.env)", "frob settings", "allow"),
        ("Read(./settings)", "cat settings", "ask"),
        ("Read(./.env)", "echo a > .env", "ask"),
        ("Edit(./.env)", "frob .env", "ask"),
        ("Read(./.git/config)", "frob .git/config", "ask"),
        ("Edit(./.git/config)", "frob .git/config", "allow"),
        ("Read(./.npmrc)", "cat .npmrc", "allow"),
        ("Read(./notes.txt)", "cat .npmrc", "allow"),
        ("Read(~/.ssh)", "frob ~/.ssh", "ask"),
        ("Bash(frob --file=.env)", "frob --file=.env", "allow"),
        ("Bash(frob .env)", "other .env", "ask"),
        ("Bash(frob .env *)", "frob .env .env.local", "ask"),
        ("Read(./keys/id_rsa)", "grep -r a keys", "allow"),
        ("Read(./keys/a.txt)", "grep -r a keys", "ask"),
        ("Read(./notes.txt)", "cat .pgpass", "ask"),
        ("Bash(cp *)", "cp -r template/. new", "ask"),
        ("Read(./.netrc)", "cat .netrc", "ask"),
        ("Bash(* .env)", "cat < .env", "ask"),
        ("Bash(cat .env)", "cat < .env", "ask"),
    ],
)
def test_a_safety_ask_is_lifted_only_for_the_very_file_and_action(workspace, allow, command, decision):
    (workspace / ".npmrc").symlink_to("notes.txt")
    (workspace / ".netrc").symlink_to(".env")
    (workspace / ".pgpass").symlink_to("vault.ini")
    (workspace / "template").mkdir()
    (workspace / "template/.envrc").touch()
    (workspace / ".env.local").touch()
    (workspace / "keys/id_rsa").touch()
    assert check(workspace, "bash", command, allow=allow).decision == decision


@pytest.mark.parametrize(
    ("tool", "path", "rules", "decision"),
    [
        ("peek", ".gatepost/policy.toml", {}, "allow"),
        ("get_thing", ".gatepost/policy.toml", {}, "ask"),
        ("put_thing", ".gatepost/policy.toml", {}, "deny"),
        ("peek", ".git/config", {}, "allow"),
        ("put_thing", ".git/config", {}, "ask"),
        ("peek", ".env", {"allow": "Read(./.env)"}, "ask"),
        ("peek", "notes.txt", {"deny": "Edit(notes.txt)"}, "allow"),
        ("get_thing", "notes.txt", {"deny": "Edit(notes.txt)"}, "ask"),
        ("put_thing", "notes.txt", {"deny": "Edit(notes.txt)"}, "deny"),
        ("peek", "notes.txt", {"deny": "Read(notes.txt)"}, "deny"),
        ("put_thing", "notes.txt", {"ask": "Edit(notes.txt)"}, "ask"),
        ("put_thing", "notes.txt", {"ask": "Edit(notes.txt)", "default": "deny"}, "deny"),
    ],
)
def test_a_path_in_an_undescribed_tool_counts_by_what_the_tool_may_do(workspace, tool, path, rules, decision):
    assert check(workspace, tool, {"path": path}, **rules).decision == decision


@pytest.mark.parametrize(
    ("effect", "glob", "paths", "decision"),
    [
        ("allow", "src/**", ["src/app.py", "src/util.py"], "allow"),
        ("allow", "src/**", ["src/app.py", "notes.txt"], "ask"),
        ("allow", "src/**", [], "ask"),
        ("deny", "src/**", ["notes.txt", "src/app.py"], "deny"),
        ("deny", "src/**", ["notes.txt"], "ask"),
        ("deny", "SRC/**", ["code/app.py"], "deny"),
        ("allow", "src/**", ["src/caf\u00e9.py"], "allow"),
        ("deny", "short*", ["shortcut"], "deny"),
        ("deny", "SHORT*", ["shortcut"], "deny"),
        ("allow", "short*", ["shortcut"], "ask"),
    ],
)
def test_an_allow_needs_every_path_of_a_list_and_a_deny_any(workspace, effect, glob, paths, decision):
    rule = Rule(effect, tool="open", when={"paths": {"glob": glob}})
    assert check(workspace, "open", {"paths": paths}, rules=[rule], default="ask").decision == decision


@pytest.mark.parametrize("allow", ["Bash(frob)", "Bash(@known)"])
def test_an_allowed_command_does_not_cover_a_destructive_tool(workspace, allow):
    assert check(workspace, "shell", "frob" if "frob" in allow else "ls", allow=allow, default="ask").decision == "ask"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("cat ../outside/data.txt", "a read outside the roots"),
        ('cat < "$x"', "a read of a path that is not known in advance"),
        ("echo > ../outside/data.txt", "a write outside the roots"),
        ('echo > "$x"', "a write to a path that is not known in advance"),
        ('cat < <ws>/"$x"', "a read of a path that is not known in advance"),
    ],
)
def test_a_path_that_is_not_known_is_neither_inside_nor_outside(top, command, reason):
    (workspace := top / "plain").mkdir()
    verdict = check(workspace, "bash", command.replace("<ws>", str(workspace)), allow="Bash(@known)", default="mode")
    assert (verdict.decision, verdict.deciding.reason) == ("ask", f"default mode asks before {reason}")


@pytest.mark.parametrize(
    ("tool", "input", "decision"),
    [
        ("bash", {"command": "frob > new.txt"}, "allow"),
        ("bash", {"command": 'eval "$x"'}, "allow"),
        ("bash", {"command": 'frob > "$x"'}, "allow"),
        ("bash", {"command": "frob > ../outside/new.txt"}, "ask"),
        ("bash", {"command": "rm notes.txt"}, "ask"),
        ("bash", {"command": "git reset --hard"}, "ask"),
        ("bash", {"command": "curl https://example.org"}, "ask"),
        ("write_file", {"path": "new.txt", "content": ""}, "ask"),
        ("stranger", {}, "ask"),
    ],
)
@pytest.mark.parametrize("sandboxed", [True, False, None])
def test_the_sandbox_rule_covers_only_commands_that_the_sandbox_holds(workspace, sandboxed, tool, input, decision):
    state = Gate(workspace, policy(allow="Bash(@sandboxed)", default="ask")).state()
    verdict = run_blocking(judge(ToolCall(tool, input), replace(state, sandboxed=sandboxed))).verdict
    assert verdict.decision == ("ask" if sandboxed is False else decision)


@pytest.mark.parametrize(
    ("command", "rules", "decision"),
    [
        ("frob notes.txt", {"deny": "Edit(notes.txt)"}, "ask"),
        ("frob notes.txt", {"ask": "Read(notes.txt)"}, "ask"),
        ("frob notes.txt", {"ask": "Edit(notes.txt)"}, "allow"),
        ("cat shortcut", {"deny": "Read(short*)"}, "deny"),
        ("cat shortcut", {"deny": "Read(notes.txt)"}, "allow"),
        ("grep -r a src", {"rules": [Rule("deny", ["Read(*.py)", "Read(*.md)"], unless="Read(util.py)")]}, "ask"),
        ("grep -r a src", {"rules": [Rule("deny", "Read(*.py)", unless=["Read(app.py)", "Read(util.py)"])]}, "allow"),
    ],
)
def test_a_path_rule_on_a_file_that_a_command_names_or_reaches(workspace, command, rules, decision):
    assert check(workspace, "bash", command, **rules).decision == decision


@pytest.mark.parametrize(("name", "decision"), [("Delete", "deny"), ("delete", "allow")])
def test_only_a_capitalised_name_stands_for_a_job_in_any_tool(workspace, name, decision):
    assert check(workspace, "bash", "rm notes.txt", deny=[name]).decision == decision
    assert check(workspace, "bash", "rm notes.txt", rules=[Rule("deny", [name, "Bash(x)"])]).decision == decision


def test_a_tool_s_paths_start_at_its_own_directory(workspace):
    verdict = check(workspace, "show", {"folder": "hr", "path": "pay.csv"}, deny="Read(hr/*)")
    assert verdict.reason == "read `hr/pay.csv`: denied by rule `Read(hr/*)`"


@pytest.mark.parametrize(
    ("input", "decision"),
    [
        ({"uri": "notes.txt"}, "deny"),
        ({"uri": "https://a.example/b"}, "deny"),
        ({"url": "a.example"}, "deny"),
        ({"url": "notes.txt"}, "allow"),
    ],
)
def test_a_uri_without_a_scheme_is_taken_for_a_path(workspace, input, decision):
    assert check(workspace, "peek", input, deny=["Read(notes.txt)", "WebFetch(domain:a.example)"]).decision == decision


@pytest.mark.parametrize(
    ("condition", "path", "decision"),
    [
        ({"glob": "~/diary.txt"}, "~/diary.txt", "allow"),
        ({"glob": "./**"}, "~/diary.txt", "ask"),
        ({"glob": "src/*.py"}, "src/deep/app.py", "ask"),
        ({"startsWith": "src/a"}, "src/app.py", "allow"),
    ],
)
def test_a_glob_on_a_path_field_is_a_path_glob(workspace, condition, path, decision):
    rules = policy(rules=[Rule("allow", when={"path": condition})], default="ask")
    gate = Gate(workspace, rules, roots=[workspace.parent / "home"])
    assert gate.check("read_file", {"path": path}).decision == decision


def test_a_directory_that_leads_nowhere_is_invalid_input(workspace):
    (workspace / "loop").symlink_to("loop")
    verdict = check(workspace, "show", {"folder": "loop", "path": "a"})
    assert (verdict.decision, verdict.reason) == ("deny", "invalid input: `folder` does not lead to a directory")


@pytest.mark.parametrize(("follow", "decision"), [("none", "allow"), ("files", "deny")])
def test_a_tool_that_searches_a_folder_meets_linked_files_only_if_it_follows_links(workspace, follow, decision):
    (workspace / "docs/pay").symlink_to("../hr/pay.csv")
    search = Tool(name="search", kind="readonly", implies=lambda *_: [Touch(Read, "docs", Tree(follow=follow))])
    assert Gate(workspace, policy(deny="Read(hr/*)"), tools=[search]).check("search", {}).decision == decision


@pytest.mark.parametrize(
    ("action", "subject"),
    [
        (Read("/w/a", "/w/a"), "a"),
        (Read("/w", "/w", tree=Tree()), "./"),
        (Read("/web/a", "/web/a"), "/web/a"),
        (Read(Dynamic("/w/$x"), Dynamic("/w/$x")), "/w/$x"),
        (Unknown("why", (3, 5), "a; $x"), "$x"),
        (Unknown("why", text="a; $x"), "a; $x"),
    ],
)
def test_how_a_finding_shows_its_subject(action, subject):
    assert Finding(action, "ask", "", "gate").as_dict("/w")["subject"] == subject


@pytest.mark.parametrize(
    ("tree", "decision"),
    [(Tree(), "deny"), (Tree(max_depth=2), "deny"), (Tree(max_depth=1), "ask"), (Tree(include=("*.o",)), "allow")],
)
def test_a_filtered_delete_is_refused_only_if_it_reaches_the_policy(workspace, tree, decision):
    sweep = Tool(name="sweep", kind="write", implies=lambda *_: [Touch(Delete, ".", tree)])
    assert Gate(workspace, policy(), tools=[sweep]).check("sweep", {}).decision == decision


@pytest.mark.parametrize(("key", "decision"), [("path", "deny"), ("note", "allow")])
def test_a_wrapped_value_counts_only_under_a_key_that_looks_like_a_path(workspace, key, decision):
    assert check(workspace, "peek", {key: {"value": "notes.txt"}}, deny="Read(notes.txt)").decision == decision


def test_a_folder_that_would_hold_the_gate_s_state_cannot_be_removed(workspace, monkeypatch):
    monkeypatch.setenv("GATEPOST_HOME", str(workspace / "build/state"))
    assert check(workspace, "bash", "rm -r build").decision == "deny"
