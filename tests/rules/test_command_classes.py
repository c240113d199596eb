"""`Bash(@destructive)` and `Bash(@secret)` in rules and in a sandbox, and rules that mean what people meant."""

import tomllib

import pytest

from gatepost import Gate, Rule, policy
from gatepost.actions import Run
from gatepost.engine.state import ToolCall
from gatepost.shell.catalogue import BUILT_IN

ACCIDENTS = ["Bash(@destructive)", "Bash(@secret)"]


def decide(workspace, line, *, sandboxed=False, sandbox=None, **rules):
    gate = Gate(workspace, policy(**rules), sandbox=sandbox)
    if sandbox:
        return gate.check("bash", {"command": line}).decision
    return gate.judge(ToolCall("bash", {"command": line}), sandboxed=sandboxed).verdict.decision


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("git reset --hard", "deny"),
        ("git push $flags", "deny"),
        ("timeout 5 gh auth token", "deny"),
        ("git status", "allow"),
        ('eval "$a"', "allow"),
        ("$program delete", "allow"),
    ],
)
def test_the_classes_match_what_the_analysis_shows_and_no_unknown(workspace, line, expected):
    assert decide(workspace, line, deny=ACCIDENTS) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [("git stash", "allow"), ("git clean -fd docs", "ask"), ("git credential fill", "ask"), ("ssh a dropdb b", "ask")],
)
def test_an_exception_carves_the_classes_out_of_an_allow(workspace, line, expected):
    rule = Rule("allow", ["Bash(git *)", "Bash(ssh *)"], unless=ACCIDENTS)
    assert decide(workspace, line, rules=[rule], default="ask") == expected
    assert decide(workspace, line, allow=rule.match, default="ask") == "allow"


def test_a_class_may_be_allowed_or_excepted_from_a_deny(workspace):
    assert decide(workspace, "git clean -fd docs", allow=["Bash(@destructive)"], default="deny") == "allow"
    assert decide(workspace, "git status", allow=["Bash(@destructive)"], default="deny") == "deny"
    assert decide(workspace, "gh auth token", rules=[Rule("deny", "Bash(gh *)", unless="Bash(@secret)")]) == "allow"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pkill node", "allow"),
        ("kill $(pgrep node)", "allow"),
        ("uv run pkill node", "allow"),
        ("echo $API_KEY; env; set", "allow"),
        ("pass show a", "allow"),
        ("ssh a pkill node", "ask"),
        ("docker exec a env", "ask"),
        ("gh auth token", "ask"),
        ("echo $(gh auth token)", "ask"),
        ("TOKEN=$(./login); echo $TOKEN", "ask"),
        ("echo $WEBHOOK_URL", "ask"),
        ("sops -d a.yaml", "ask"),
        ("git reset --hard", "ask"),
    ],
)
def test_confinement_takes_away_only_what_it_hides(workspace, line, expected):
    assert decide(workspace, line, ask=ACCIDENTS) == "ask"
    assert decide(workspace, line, ask=ACCIDENTS, sandboxed=True) == expected
    assert decide(workspace, line, allow=["Bash(@sandboxed)"], default="ask", sandboxed=True) == expected


@pytest.mark.parametrize(("line", "expected"), [("echo $NPM_TOKEN", "ask"), ("env", "ask"), ("echo $A_TOKEN", "allow")])
def test_a_variable_that_the_sandbox_keeps_is_still_a_secret(workspace, line, expected):
    class Keeping:
        name, keep_env = "keeping", ("NPM_*",)

        def probe(self):
            pass

        def wrap(self, argv, cwd, confinement):
            raise AssertionError("nothing is run")

    assert decide(workspace, line, allow=["Bash(@sandboxed)"], default="ask", sandbox=Keeping()) == expected


@pytest.mark.parametrize(
    ("needs", "commands"),
    [
        (
            "credentials",
            "git push, git pull, gh pr list, gh weird, ssh a, aws ec2 weird, rsync a b:c, uv run gh",
        ),
        ("daemon", "docker ps, docker compose up, psql -l, redis-cli ping"),
        ("network", "curl a.org, npm ci, pip install a"),
        (None, "git status, rsync a b, gh --version, docker run --help, terraform fmt, make, npm test, anytool"),
    ],
)
def test_a_run_says_what_it_needs(workspace, needs, commands):
    gate = Gate(workspace)
    for line in commands.split(", "):
        run = gate.check("bash", {"command": line}).findings[0].action
        assert isinstance(run, Run)
        assert run.needs == needs, line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("uv run git push", "deny"),
        ("npx -y git@2 push", "deny"),
        ("bundle exec git -C a push", "deny"),
        ("ssh a 'cd b && git push'", "deny"),
        ("docker exec -u a b git push", "deny"),
        ("kubectl exec a -- sh -c 'ssh b git push'", "deny"),
        ("anytool run git push", "ask"),
        ("ssh a git push --dry-run", "ask"),
        ("uv run git status", "allow"),
    ],
)
def test_a_deny_sees_what_is_carried(workspace, line, expected):
    rule = Rule("deny", "Bash(git push *)", unless="Bash(git push --dry-run *)")
    assert decide(workspace, line, rules=[rule]) == expected


@pytest.mark.parametrize("line", ["uv run pytest -q", "uv run rm -r build", "ssh a 'make; cat /etc/b > $c'"])
def test_what_is_carried_needs_no_allow_of_its_own(workspace, line):
    assert decide(workspace, line, allow=["Bash(uv run *)", "Bash(ssh a *)"], default="deny") == "allow"


@pytest.mark.parametrize("pattern", ["git push origin main", "git push origin main *", "git push * main"])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("origin HEAD:main", "deny"),
        ("origin topic:refs/heads/main", "deny"),
        ("origin refs/heads/main", "deny"),
        ("origin topic main", "deny"),
        ('origin "HEAD:$branch"', "ask"),
        ("origin --all", "ask"),
        ("origin main:topic", "allow"),
        ("origin HEAD:refs/heads/main-menu", "allow"),
        ("origin HEAD:refs/tags/main", "allow"),
    ],
)
def test_a_deny_of_a_branch_holds_for_every_refspec(workspace, pattern, arguments, expected):
    assert decide(workspace, f"git push {arguments}", deny=[f"Bash({pattern})"]) == expected


@pytest.mark.parametrize(
    ("branch", "line", "expected"),
    [
        ("main", "git push", "deny"),
        ("main", "git push -u origin HEAD", "deny"),
        ("main", "git push origin --tags", "allow"),
        ("main", "git switch -c topic && git push origin HEAD", "allow"),
        ("topic", "git push", "allow"),
        ("topic", "git checkout main && git push", "deny"),
    ],
)
def test_a_deny_of_a_branch_holds_when_it_is_the_current_one(workspace, branch, line, expected):
    (workspace / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")
    assert decide(workspace, line, deny=["Bash(git push origin main *)"]) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("psql -c 'DROP TABLE a'", "deny"),
        ("psql -c 'DROP\n  TABLE a'", "deny"),
        ("{ psql; } <<< 'drop table a'", "deny"),
        ("echo 'drop table a' | tee a.log | psql", "deny"),
        ("psql <<E\nselect 1;\nDROP\n  TABLE a;\nE", "deny"),
        ("cat <<E | mysql\ndrop table a;\nE", "deny"),
        ("cat <<E | docker exec -i a psql\ndrop table a;\nE", "deny"),
        ("anytool <<< 'drop table a'", "deny"),
        ("cat > a.md <<E\ndrop table a\nE", "allow"),
        ("git commit -am 'Drop table a'", "allow"),
        ("git commit -m \"$(cat <<'E'\nDrop table a\nE\n)\"", "allow"),
        ("gh pr comment 1 --body 'drop table a'", "allow"),
        ("gh pr create -t a --body-file - <<E\ndrop table a\nE", "allow"),
        ("echo 'drop table a' >> a.md", "allow"),
        ("echo 'drop table a' | psql > a.md", "deny"),
        ("tee a.md <<E\ndrop table a\nE", "allow"),
        ("git commit -F - <<E\ndrop table a\nE", "allow"),
    ],
)
def test_a_denied_phrase_is_seen_where_it_would_run(workspace, line, expected):
    assert decide(workspace, line, deny=["Bash(*drop table*)"]) == expected


def test_a_rule_that_names_the_program_is_about_its_message_too(workspace):
    assert decide(workspace, "git commit -m 'WIP totals'", deny=["Bash(git commit *wip*)"]) == "deny"


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("git -C * status *", "git -C src status -s", "allow"),
        ("git -C * status *", "git -C src branch -D status", "ask"),
        ("git -C * status *", "git -C src push origin status", "ask"),
        ("git -C * status *", "git -C src rm status", "ask"),
        ("git -C * stash *", "git -C src stash pop", "allow"),
        ("git push * main", "git push origin main", "allow"),
        ("git push * main", "git push -f origin main", "ask"),
        ("git * main", "git log main", "allow"),
        ("git * main", "git reset --hard main", "ask"),
        ("* --version", "anytool delete a --version", "ask"),
        ("ssh * uptime", "ssh a rm -r b uptime", "ask"),
        ("git -C * reset --hard *", "git -C src reset --hard HEAD", "allow"),
        ("kubectl -n * get *", "kubectl -n a get pods -o yaml", "allow"),
        ("kubectl -n * get *", "kubectl -n a get secret b -o yaml", "ask"),
        ("gh * status *", "gh auth status -t", "ask"),
        ("op read op://*/password", "op read op://a/password", "allow"),
        ("docker exec * env", "docker exec a env", "allow"),
        ("git *", "git reset --hard", "allow"),
        ("git reset*", "git reset --hard", "allow"),
    ],
)
def test_a_wildcard_in_the_middle_stands_for_a_value(workspace, pattern, line, expected):
    assert decide(workspace, line, allow=[f"Bash({pattern})"], default="ask") == expected


def test_a_policy_written_before_a_program_had_an_entry_keeps_its_own():
    catalogue = BUILT_IN.extended(
        tomllib.loads("""
            psql = { kind = "known", operands = "text*" }
            fly = {}
            "fly status" = { kind = "known" }
            "gh status" = { kind = "destructive" }
            "aws s3 ls" = { kind = "known", operands = "text" }
        """)
    )
    assert all(catalogue.read(tuple(line.split())).known for line in ("psql a b c", "fly status", "aws s3 ls a"))
    assert catalogue.read(("gh", "status")).destructive
    assert BUILT_IN.read(("gh", "status")).known
