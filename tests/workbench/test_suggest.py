import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatepost.workbench import toml_text

REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."


@pytest.fixture
def suggested(cli):
    def suggested(*words):
        result = cli("suggest", *words)
        assert result.status == 0, result.err
        return result.out, tomllib.loads(result.out).get("allow", [])

    return suggested


@pytest.mark.parametrize(
    ("commands", "rules"),
    [
        (["npm test"] * 3, ["npm test"]),
        (["npm test"] * 5 + ["npm test -- -u"], ["npm test"]),
        (["pytest a.py", "pytest -x b", "pytest c"], ["pytest *"]),
        (["python -m pytest a", "python -m pytest b"], ["python -m pytest *"]),
        (["python tools/gen.py --a", "python tools/gen.py --b"], ["python tools/gen.py *"]),
        (["uv run pytest a", "uv run pytest b"], ["uv run pytest *"]),
        (["git commit -m one", "git commit -m two"], ["git commit *"]),
        (["make test", "make lint"] * 2 + ["make deploy"], ["make lint", "make test"]),
        (["npm run build", "npm run lint"] * 2, ["npm run build", "npm run lint"]),
        (["git status"] * 2, ["git status"]),
        (["ls src", "cat a | head", "git status", "wc -l a"], ["@known"]),
        (["RUST_X=1 cargo test a", "RUST_X=1 cargo test b"], ["RUST_X=1 cargo test *"]),
        (["timeout 5 pytest", "bash -c pytest"], ["pytest"]),
        (["cat a | deploy-tool"], []),
        (["twice; twice"], []),
    ],
)
def test_the_fewest_and_narrowest_rules_are_chosen(suggested, batch, commands, rules):
    assert suggested(batch(commands))[1] == [f"Bash({rule})" for rule in rules]


@pytest.mark.parametrize(
    "before", ["", "[[rules]]\neffect = 'deny'\nmatch = 'x'", "rules = [{effect='deny', match='x'}]"]
)
def test_accidents_are_carved_out_of_a_wildcard(suggested, batch, cli, write, before):
    log = batch([f"fly apps --org={name}" for name in "abc"])
    path = write("new.toml", suggested(log, "--policy", write("old.toml", before))[0])
    assert [cli("check", "--policy", path, f"fly apps {words}").status for words in ("--org=d", "destroy a")] == [0, 3]
    assert cli("check", "--policy", path, "--tool", "x", "--input", "{}").status == (1 if before else 3)


@pytest.mark.parametrize(
    "command",
    [
        "python -c 'print(1)'",
        "python3.12 -uc pass",
        ".venv/bin/python -W ignore -c pass",
        "python - <<'E'\nprint(1)\nE",
        "python <<'E'\nprint(1)\nE",
        "python < script.py",
        "python manage.py shell -c 'import os'",
        "uv run python -c pass",
        "docker exec app sh -c id",
        "sudo python -c pass",
        "timeout 5 node -e 1",
        "node --eval=1",
        "perl -ne print a",
        "ruby -e 1",
        "deno eval 1",
        "psql -c 'drop table a'",
        *("python3.13t -c pass", "python manage.py shell -c x", "python manage.py shell < a.py", "rails runner X"),
        *("php artisan tinker --execute=x", "echo x | irb", "python -m asyncio", "erl -eval x", "nix-shell --run x"),
        *("my-wrapper python -c pass", "awk 'BEGIN{system(\"id\")}'", "node --import data:text/javascript,x a.js"),
        *("printenv GITHUB_TOKEN", "gh auth token", "aws ecr get-login-password", "./tool < ~/.bash_history"),
        'bash -c "$x"',
        "bash <<'E'\nid\nE",
        "git push --force origin main",
        "cat .env",
        "printenv",
        "cat a.sql | psql",
        "echo x > /etc/apt/sources.list",
        "rm -rf .",
        "grep -r x /",
    ],
)
def test_what_is_never_suggested_however_often_it_ran(suggested, batch, decide, command):
    text, rules = suggested(batch([command] * 5))
    assert rules == []
    assert decide(text, command) != "allow"


@pytest.mark.parametrize(
    ("shape", "unseen"),
    [
        ("python s{}.py", "python -c pass"),
        ("python -u s{}.py", "python -u other.py"),
        ("python -m m{}", "python -m other"),
        ("bash s{}.sh", "bash other.sh"),
        ("npx tool{}", "npx other"),
        ("npx -y tool{}", "npx -y other"),
        ("uv run S{}.py", "uv run other.py"),
        ("docker run Image{}", "docker run other"),
        ("docker compose -f f{}.yml up", "docker compose down -v"),
        ("git push origin B{}", "git push origin main --force"),
        ("git checkout B{}", "git checkout -- ."),
        ("git -c a.b={} frob", "git frob"),
        ("rm f{}.txt", "rm README.md"),
        ("mv f{0}.txt g{0}.txt", "mv README.md /dev/null"),
        ("curl https://h{}.example.org/", "curl https://other.example.com/"),
        ("pip install P{}", "pip install other"),
        ("python -m pip install P{}", "python -m pip install other"),
        ("npm install P{}", "npm install other"),
        ("make -j{} test", "make deploy"),
        ("sudo tool --n {}", "sudo tool --other"),
        ("ssh host cmd{}", "ssh host other"),
        ("docker run image --n {}", "docker run image sh"),
        ("yum -y list P{}", "yum remove other"),
        ("tmux new-session -d S{}", "tmux new-session other"),
        ("export V{}_PATH=x", "export LD_PRELOAD=x"),
        ("cd /opt/d{}", "cd /etc"),
        ("python manage.py -v {}", "python manage.py shell -c x"),
        ("./venv/bin/python3.13t S{}.py", "./venv/bin/python3.13t -c pass"),
        ("yarn node S{}.js", "yarn node -e 1"),
        ("my-wrapper python S{}.py", "my-wrapper python -c pass"),
        ("python -m cProfile S{}.py", "python -m cProfile other.py"),
        ("rustup run stable T{}", "rustup run stable other"),
        ("gh issue close {}", "gh issue close 99"),
        ("aws s3 cp F{} s3://b", "aws s3 cp F1 s3://other"),
    ],
)
def test_variety_never_widens_a_rule_to_something_dangerous(suggested, batch, decide, shape, unseen):
    text, _ = suggested(batch([shape.format(n) for n in range(1, 9)] * 2))
    assert decide(text, unseen) == "ask"


def test_no_rule_allows_a_recorded_call_that_was_given_code(suggested, batch, decide):
    inline = ["./tool <<'E'\nimport os\nE", "./other go --eval x"]
    text, _ = suggested(batch([*inline, *["./tool"] * 3, *(f"./other -{n}" for n in range(4))]))
    assert [decide(text, command) for command in inline] == ["ask", "ask"]


@pytest.mark.parametrize(
    "error",
    [
        REJECTED,
        "[Request interrupted by user for tool use]",
        "Permission to use Bash with command make ship has been denied.",
        "PreToolUse:Bash hook error: [guard]: not that",
        "Hook PreToolUse:Bash denied this tool",
    ],
)
def test_each_way_that_a_transcript_shows_a_refusal(suggested, transcript, error):
    assert suggested(transcript([("Bash", {"command": "make ship"}, error)] * 3))[1] == []


def test_a_key_that_nothing_names_is_in_no_rule_and_no_comment(cli, batch):
    key = "hunter2x9f8e7d6c5b4aQZ9f8e7d"
    found = cli("suggest", batch([f"send {key}"] * 3 + [f"./check {key} -{n}" for n in range(3)]), "--json").out
    assert [each["rule"] for each in json.loads(found)["rules"]] == ["Bash(./check *)"]
    assert "hunter2" not in found


def test_a_refusal_bars_the_call_and_every_wider_rule(suggested, log, decide):
    for name in ("a", "b", "c", "live"):
        log(f"pytest tests/{name}.py", times=2)
    log("cat a | pytest tests/live.py | tail", outcome="denied")
    for command in ("ls", "git status", "wc -l a"):
        log(command)
    text, rules = suggested(log.path)
    assert sorted(rules) == ["Bash(@known)", *(f"Bash(pytest tests/{name}.py)" for name in "abc")]
    assert decide(text, "pytest tests/live.py") == "ask"


def test_a_refusal_holds_for_other_spellings(suggested, log):
    log("/opt/bin/deploy prod", outcome="denied")
    log("deploy prod", times=3)
    assert suggested(log.path)[1] == []


def test_what_a_rule_once_denied_is_not_suggested(suggested, log):
    log("make clean", times=3, decision="deny", by="policy", outcome="denied", rules=("no-clean",))
    log("make test", times=3, by="auto", outcome="denied")  # nobody was there to ask
    assert suggested(log.path)[1] == ["Bash(make test)"]


def test_edits_give_the_mode_unless_one_was_refused(suggested, log, decide):
    for path in ("src/a.py", "src/b.py", "src/c.py", "docs/a.md", "README.md"):
        log(tool="write_file", input={"path": path, "content": ""})
    assert tomllib.loads(suggested(log.path)[0]) == {"mode": "accept-edits"}
    log(tool="write_file", input={"path": "Makefile", "content": ""}, outcome="denied")
    assert tomllib.loads(suggested(log.path)[0]) == {"allow": ["Edit(./src/**)"]}


def test_something_destructive_needs_a_persons_yes_and_stays_exact(suggested, log):
    log("git reset --hard", times=2)
    text, rules = suggested(log.path)
    assert rules == ["Bash(git reset --hard)"]
    assert "Risk: it destroys" in text


def test_a_transcripts_refusals_count(suggested, transcript):
    calls = [("Bash", {"command": "make test"}, "Exit code 1")] * 2 + [("Bash", {"command": "make ship"}, None)] * 2
    calls += [("WebFetch", {"url": f"https://docs.example.org/{n}"}, None) for n in range(2)]
    path = transcript([*calls, ("Bash", {"command": "make ship"}, REJECTED)])
    assert suggested(path)[1] == ["Bash(make test)", "WebFetch(domain:docs.example.org)"]


def test_a_call_in_both_a_log_and_a_transcript_is_still_a_one_off(suggested, transcript, log):
    log("make ship", tool="Bash", host="claude-code", call_id="toolu_0", by="policy", outcome="deferred")
    assert suggested(log.path, transcript([("Bash", {"command": "make ship"}, None)]))[1] == []


def test_answers_that_the_log_cannot_show_are_pointed_out(cli, log):
    for call_id in ("toolu_a", "toolu_b"):
        log("make ship", call_id=call_id, host="claude-code", by="policy", outcome="deferred")
    assert "2 prompts were left to a host" in cli("suggest", log.path).out


@pytest.mark.parametrize(
    "command",
    [
        "deploy --password hunter2pass",
        "API_TOKEN=hunter2pass deploy",
        "PASSWORD=hunter2pass; login $PASSWORD",
        "git clone https://me:hunter2pass@example.org/a.git",
        "curl -H 'Authorization: Bearer hunter2passhunter2pass' https://example.org/",
    ],
)
def test_a_secret_is_in_no_rule_and_no_comment(cli, batch, log, command):
    log(command, times=3)
    assert "hunter2" not in cli("suggest", batch([command] * 3), "--json").out
    assert not any("REDACTED" in rule for rule in tomllib.loads(cli("suggest", log.path).out).get("allow", []))


def test_tools_are_named_unless_they_take_code(suggested, batch):
    calls = [("mcp__wiki__get_page", {"id": 1}), ("mcp__box__do", {"command": "x"}), ("mcp__nb__execute", {"a": 1})]
    calls.append(("mcp__db__query", {"sql": "select 1"}))
    assert suggested(batch([{"tool": t, "input": i} for t, i in calls] * 2))[1] == ["mcp__wiki__get_page"]


def test_log_text_cannot_break_out_of_a_comment_or_a_string(suggested, batch, decide):
    command = "tool 'a\n\"Bash(*)\",\x1b[2J\u202e\\ *'"
    text, rules = suggested(batch([command] * 2))
    assert len(rules) == 1
    assert text.replace("\n", "").isprintable()
    assert (decide(text, command), decide(text, "tool other")) == ("allow", "ask")


@given(st.text())
def test_any_text_survives_toml(text):
    assert tomllib.loads(f"{toml_text.comment([text])}a = {toml_text.string(text)}") == {"a": text}


@pytest.mark.parametrize(
    ("name", "base", "keeps_comment"),
    [
        ("p.toml", '# mine\nmode = "default"\nallow = ["Bash(id)"]\ndeny = ["Bash(make clean)"]\n', True),
        (
            "p.toml",
            '\ufeff# mine\r\nallow = [\r\n"Bash(id)"]\r\n[[rules]]\r\neffect = "deny"\r\nmatch = "Bash(make clean)"',
            True,
        ),
        ("p.toml", '"allow" = ["Bash(id)"]\ndeny = ["Bash(make clean)"]\n', False),
        ("p.json", '{"allow": ["Bash(id)"], "rules": [{"effect": "deny", "match": "Bash(make clean)"}]}', False),
    ],
)
def test_the_output_is_the_whole_policy(suggested, batch, write, decide, name, base, keeps_comment):
    calls = batch(["make test", "make clean", "id", "id > a", "id > b/c", "id > d"] * 2)
    text, rules = suggested(calls, "--policy", write(name, base))
    assert rules == ["Bash(make test)", "Bash(id)"]
    assert [decide(text, line) for line in ("make test > x", "make clean")] == ["allow", "deny"]
    assert ("# mine" in text) == keeps_comment


def test_an_ask_rule_is_not_argued_with(suggested, batch, write):
    write(".gatepost/policy.toml", 'ask = ["Bash(make ship)"]')
    text, rules = suggested(batch(["make ship"] * 3))
    assert rules == []
    assert "3 would still ask, as an ask rule" in text


def test_the_number_of_rules_is_capped_and_the_figures_are_true(cli, batch, write):
    calls = batch([f"tool{n}" for n in range(30) for _ in range(2 + n)])
    found = json.loads(cli("suggest", calls, "--max-rules", 3, "--json").out)
    assert [rule["rule"] for rule in found["rules"]] == ["Bash(tool29)", "Bash(tool28)", "Bash(tool27)"]
    replayed = json.loads(cli("replay", calls, "--policy", write("new.toml", found["policy"]), "--json").out)
    assert replayed["newly_allowed"] == found["spared"] == 90


def test_one_rule_is_suggested_once_with_all_its_risks(suggested, batch):
    text, rules = suggested(batch(["eslint a.js", "eslint b.js", "eslint tests/a.js", "eslint tests/b.js"] * 2))
    assert rules == ["Bash(eslint *)"]
    assert "cannot see what this program does; it runs the project's own code" in text


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(
    "command",
    [
        "find src -name __pycache__ -exec rm -rf {} +",
        "find src -name '*.pyc' -delete",
        "find src -name '*.py' -exec sed -i s/a/b/ {} +",
        "git clean -fd src",
        "rm -rf src",
        "mv src old",
    ],
)
def test_no_rule_opens_a_whole_folder_of_sources(suggested, log, write, decide, command, exists):
    if exists:
        write("src/app.py", "")
    log(command, times=3)
    text, rules = suggested("--policy", write("../p.toml", 'allow = ["Bash(@known)"]\ndefault = "ask"'))
    assert not [rule for rule in rules if rule.startswith(("Delete(", "Edit(./src"))]
    assert decide(text, "delete_file", {"path": "src/app.py"}) == "ask"


def test_build_output_and_single_files_still_get_a_rule(suggested, log, write):
    log("rm -rf web/dist", times=3)
    log(tool="delete_file", input={"path": "a.log"}, times=3)
    policy = write("../p.toml", 'allow = ["Bash(@known)"]')
    assert {"Delete(./a.log)", "Delete(./web/dist)"} <= set(suggested("--policy", policy)[1])


def test_a_call_with_no_result_is_no_evidence(suggested, transcript):
    path = transcript([("Bash", {"command": "make ship"}, None)] * 3)
    assert suggested(path)[1] == ["Bash(make ship)"]
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "tool_result" not in line))
    assert suggested(path)[1] == []
