"""A command that fails on the sandbox is told why, and any other is not."""

import subprocess
import sys

import pytest
from support import BASE_PYTHON

from gatepost.confinement import Confinement
from gatepost.sandbox import explain_failure

CONFINEMENT = Confinement(
    "/w", ("/w",), ("/home/a/.ssh", "/w/.env", "/w/my hr"), ("/w/.git/config",), sensitive=("/home/a/.ssh", "/w/.env")
)


@pytest.mark.parametrize("name", [".env", "app/[id]/.env.local", "../home/.npmrc"])
def test_a_program_gets_a_sensitive_file_by_the_rule_that_the_refusal_gives(agent, name):
    agent.write({name: "KEY=1", "tls.key": "other"})
    script = f"{BASE_PYTHON} -c \"print(open('{name}').read())\""
    rule = agent.run(script).splitlines()[-1].split("`")[-2]
    session = agent.open(allow=[rule])
    assert agent.run(script, session) == "KEY=1\n"
    assert "`tls.key` may hold secrets" in agent.run("cat tls.key", session)


def test_a_variable_that_only_a_hidden_file_sets_is_traced_to_it(agent):
    agent.write({".env": "\ufeffexport DATABASE_URL=postgres://db\r\n"})
    load = "set -u; if test -f .env; then . ./.env; fi; echo $"
    assert "`Read(./.env)`" in agent.run(f"{load}DATABASE_URL")
    assert agent.run(f"{load}OTHER_URL").endswith("unbound variable\n[exit code 1]")


def test_no_rule_is_offered_for_a_denied_file(agent):
    agent.write({".env": "KEY=1"})
    said = agent.run("cat .env", agent.open(allow=["Read(./.env)"], deny=["Read(.env)"]))
    assert said.endswith("[exit code 1] `.env` is hidden by the sandbox, as the policy does not let it be read.")


def test_real_failures_are_told_apart(agent):
    assert "/home/new` is read-only in the sandbox" in agent.session.call("bash", {"command": "ls; touch ~/new"}).text
    assert "`.git/config` is protected" in agent.run("git init -q x; touch .git/config")
    assert agent.run("touch own; ./own").endswith("Permission denied\n[exit code 126]")


def test_gatepost_run_says_why_on_standard_error(agent):
    agent.write({".env": "KEY=1", "app.sh": "echo out; echo err >&2; cat .env", "../all.toml": 'default = "allow"'})
    command = [sys.executable, "-m", "gatepost", "run", "--policy", "../all.toml", "--sandbox", "sh app.sh"]
    ended = subprocess.run(command, cwd=agent.path, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (1, "out\n")
    assert ended.stderr.splitlines() == [
        "err",
        "cat: .env: Permission denied",
        "gatepost: `.env` may hold secrets, so the sandbox hides it. The user can open it with the allow rule "
        "`Read(./.env)`.",
    ]


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("Error: EACCES: permission denied, open '/w/.env'", "`Read(./.env)`"),
        ("open .env: permission denied", "`Read(./.env)`"),
        ("error: failed to read `.env`\n\nCaused by:\n  Permission denied (os error 13)", "`Read(./.env)`"),
        ("cat: .env: Operation not permitted", "`Read(./.env)`"),
        ('Load key "/home/a/.ssh/id_rsa": Permission denied', "`Read(/home/a/.ssh/id_rsa)`"),
        ("cat: ../home/a/.ssh/id_rsa: Permission denied", "`Read(/home/a/.ssh/id_rsa)`"),
        ("ls: cannot open directory 'my hr': Permission denied", "`my hr` is hidden"),
        ("cat: my hr/pay.csv: Permission denied", "`my hr/pay.csv` is hidden"),
        ("rm: cannot remove '.env': Device or resource busy", "`.env` may hold secrets"),
        ("error: could not write config file .git/config: Device or resource busy", "`.git/config` is protected"),
        ("npm error rofs EROFS: read-only file system, mkdir '/usr/lib/x'", "`/usr/lib/x` is read-only"),
        ("Error: Read-only file system (os error 30)", "write only in `/w`"),
        ("curl: (6) Could not resolve host: example.org", "no network"),
        ("npm error code EAI_AGAIN", "no network"),
        ("[Errno -3] Temporary failure in name resolution", "no network"),
        ("dial tcp: lookup example.org on 192.0.2.1:53: connect: network is unreachable", "no network"),
    ],
)
def test_the_messages_of_common_programs_are_understood(output, said):
    assert said in explain_failure(1, f"starting\n{output}\n", CONFINEMENT)
    assert explain_failure(0, output, CONFINEMENT) == ""


@pytest.mark.parametrize(
    "output",
    [
        "",
        "FAILED tests/test_env.py::test_loads - assert '.env' in []",
        "cat: .env.example: No such file or directory",
        "bash: ./run.sh: Permission denied",
        "loading .env\ngit@example.org: Permission denied (publickey).",
        "curl: (7) Failed to connect to localhost port 1 after 0 ms: Couldn't connect to server",
        "\0\x1b[31m permission denied '\0' " + "'a" * 100_000,
    ],
    ids=lambda output: output[:30].replace("\0", ""),
)
def test_an_ordinary_failure_gets_no_explanation(output):
    assert explain_failure(1, output, CONFINEMENT) == ""


def test_the_network_is_not_blamed_where_it_is_granted():
    assert explain_failure(6, "Could not resolve host: example.org", Confinement("/w", ("/w",), domains=("*",))) == ""
