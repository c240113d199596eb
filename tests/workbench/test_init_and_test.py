import json
import tomllib

import jsonschema_rs
import pytest

from gatepost.policies import documents
from gatepost.policies.modes import MODES, parse_mode
from gatepost.rules.conditions import OPERATORS

PROJECTS = [
    ({}, "git status", "make test"),
    ({"pyproject.toml": "[tool.ruff]", "uv.lock": ""}, "uv run ruff check .", "uv run python x.py"),
    ({"setup.py": ""}, "pytest -x", "pip install x"),
    ({"package.json": '{"scripts": {"lint": "", "deploy": ""}}', "yarn.lock": ""}, "yarn run lint", "yarn run deploy"),
    ({"package.json": "{broken"}, "ls", "npm test"),
    ({"Cargo.toml": "", "go.mod": "", "pom.xml": "", "gradlew": "", "Gemfile": ""}, "cargo test", "cargo publish"),
    ({"Makefile": "test: a\nship:\n"}, "make test", "make ship"),
]


@pytest.mark.parametrize(("files", "quiet", "asks"), PROJECTS)
def test_a_first_policy_is_quiet_safe_and_clean(cli, write, files, quiet, asks):
    for name, text in files.items():
        write(name, text)
    started = cli("init")
    assert started.status == 0
    lines = {quiet: 0, "echo a > b.txt": 0, "rm -r src": 3, "git push": 3, "cat .env": 3, "git push -f": 3}
    results = {line: cli("check", "--host", "claude-code", "--sandboxed", line) for line in lines}
    assert {line: result.status for line, result in results.items()} == lines
    assert results[quiet].err == ""
    # Without the sandbox, the rules that it prints spare the prompts for the project's own checks.
    write(
        "printed.toml", f'allow = ["Bash(@known)", {started.out.partition("fewer prompts: ")[2].partition(chr(10))[0]}]'
    )
    assert [cli("check", "--policy", "printed.toml", line).status for line in (quiet, asks)] == [0, 3]
    assert cli("lint")[:2] == (0, "no findings in 2 files\n")
    assert cli("test").out == cli("test", "--policy", ".gatepost/policy.toml").out == "2 passed, 0 failed\n"


def test_init_adds_a_mode_only_when_asked(cli, top):
    cli("init")
    assert "mode" not in tomllib.loads((top / "state/policy.toml").read_text())
    assert "no mode was set" in cli("init", "--mode", "acceptEdits").err
    (top / "state/policy.toml").unlink()
    cli("init", "--mode", "acceptEdits")
    assert tomllib.loads((top / "state/policy.toml").read_text())["mode"] == "accept-edits"


def test_init_and_install_give_the_same_policy_in_either_order(cli, top, project):
    files, written = (top / "state/policy.toml", project / ".gatepost/policy.toml"), []
    for order in (1, -1):
        for words in (["init"], ["install", "codex", "--no-sandbox"])[::order]:
            assert cli(*words).status == 0
        written.append([file.read_text() for file in files])
        for file in files:
            file.unlink()
    assert written[0] == written[1]
    assert tomllib.loads(written[0][1]).keys() == {"version", "tests"}


def test_init_never_overwrites_and_says_what_to_add(cli, write):
    write("go.mod", "")
    files = [write("../state/policy.toml", "# mine\n"), write(".gatepost/policy.toml", "# mine\n")]
    result = cli("init", "--observe")
    assert [file.read_text() for file in files] == ["# mine\n"] * 2
    assert '"Bash(go test *)"' in result.out
    assert "no dry run was started" in result.err


def test_init_does_not_make_home_a_workspace(cli, top):
    assert json.loads(cli("init", "--workspace", top / "home", "--json").out)["written"] == [f"{top}/state/policy.toml"]


def test_the_schema_has_the_keys_that_the_parser_has(cli):
    schema = json.loads(cli("init", "--schema").out)
    parts = {"": schema, **schema["definitions"]}
    wanted = {"": documents.KEYS, "rule": documents.RULE_KEYS, "tool": documents.TOOL_KEYS, "test": documents.TEST_KEYS}
    wanted |= {"limit": documents.LIMIT_KEYS, "earlier": documents.EARLIER_KEYS}
    for name, keys in (*wanted.items(), ("condition", OPERATORS)):
        assert set(parts[name]["properties"]) == set(keys)
    assert {parse_mode(mode) for mode in parts["mode"]["enum"]} == set(MODES)
    assert schema["properties"]["version"]["const"] == documents.VERSION


def test_the_schema_accepts_real_policies_and_refuses_mistakes(cli, top, project):
    validator = jsonschema_rs.validator_for(json.loads(cli("init", "--schema").out))
    cli("init")
    for path in (top / "state/policy.toml", project / ".gatepost/policy.toml"):
        validator.validate(tomllib.loads(path.read_text()))
    for mistake in ({"alow": []}, {"allow": "x"}, {"rules": [{"effect": "deny"}]}, {"tests": [{"command": "ls"}]}):
        assert not validator.is_valid(mistake)


TESTS = """deny = ["Bash(rm *)", "Read(./hr)"]
[[tests]]
command = "rm x"
expect = "deny"
[[tests]]
tool = "Read"
input = { file_path = "hr/pay.csv" }
expect = "deny"
[[tests]]
tool = "write_file"
input = { path = "a", content = "" }
mode = "accept-edits"
expect = "allow"
"""


def test_tests_pass_with_any_hosts_tools_and_in_their_own_mode(cli, write):
    assert cli("test", "--policy", write("p.toml", TESTS))[:2] == (0, "3 passed, 0 failed\n")


def test_a_failure_gives_its_place_and_the_reason(cli, write):
    result = cli("test", "--policy", write("p.toml", TESTS + '[[tests]]\nname = "n"\ncommand = "rm y"\nexpect = "ask"'))
    assert result.status == 1
    assert result.out.splitlines()[:2] == ["p.toml:14: expected ask, got deny (n)", "  rm y"]
    assert "denied by rule `Bash(rm *)`" in result.out


@pytest.mark.parametrize("input", ['{ pth = "a" }', "{ path = 2026-01-31 }"])
def test_a_call_that_is_denied_for_being_malformed_proves_nothing(cli, write, input):
    path = write("p.toml", f'[[tests]]\ntool = "read_file"\ninput = {input}\nexpect = "deny"')
    result = cli("test", "--policy", path, "--json")
    assert (result.status, json.loads(result.out)["failed"]) == (1, 1)


def test_no_tests_is_said_and_no_policy_is_an_error(cli, write):
    assert "no tests" in cli("test", "--policy", write("p.toml", "version = 1")).err
    assert cli("test").status == 2


def test_naming_a_projects_file_warns_that_its_grants_count(cli, write):
    path = write(".gatepost/policy.toml", 'allow = ["Bash(make)"]\n[[tests]]\ncommand = "make"\nexpect = "allow"')
    assert "in use it can only restrict" in cli("test", "--policy", path).err
    assert cli("test").status == 1
