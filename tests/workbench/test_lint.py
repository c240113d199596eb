import json
import re

import pytest


@pytest.fixture
def kinds(cli, write):
    def kinds(text, *words):
        result = cli("lint", "--policy", write("p.toml", text), "--json", *words)
        found = [(finding["key"], finding["kind"]) for finding in json.loads(result.out)["findings"]]
        assert result.status == bool(found)
        return found

    return kinds


def lists(**rules):
    return "".join(f"{effect} = {json.dumps(texts)}\n" for effect, texts in rules.items())


@pytest.mark.parametrize(
    "rule",
    [
        *("Bash", "bash", "*", "Bash(*)", "Bash(python *)", "Bash(python3:*)", "Bash(python*)", "Bash(py*)"),
        *("Bash(.venv/bin/python3.12 *)", "Bash(python -c *)", "Bash(python -u *)", "Bash(python -m *)"),
        *("Bash(python *.py)", "Bash(node *)", "Bash(node -e *)", "Bash(bash *)", "Bash(sh *)", "Bash(perl *)"),
        *("Bash(npx *)", "Bash(npx -y *)", "Bash(npm *)", "Bash(uv run *)", "Bash(uv run python *)", "Bash(docker *)"),
        *("Bash(ssh *)", "Bash(source *)", "Bash(sudo *)", "Bash(X=1 python *)", "Bash(* --version)", "Bash(deno *)"),
        *("Bash(sudo python *)", "Bash(docker exec app *)", "Bash(ssh host *)", "Bash(python -c 'print(2*3)')"),
        *("Bash(timeout 5 python *)", "Bash(env X=1 node *)", "Bash(python -W ignore *)", "Bash(python3.13t *)"),
        *("Bash(python)", "Bash(python3 -)", "Bash(python manage.py shell)", "Bash(python manage.py *)"),
        *("Bash(bin/rails runner *)", "Bash(python -m timeit *)", "Bash(nix-shell *)", "Bash(irb)"),
        "Bash(xargs python *)",
        *("Bash(uv run python manage.py *)", "Bash(bundle exec rails *)", "Bash(docker exec app python)"),
    ],
)
def test_an_allow_that_amounts_to_anything(kinds, rule):
    assert kinds(lists(allow=[rule])) == [("allow[0]", "runs-anything")]


def test_swapped_letters_in_a_subcommand(kinds):
    assert kinds(lists(deny=["Bash(git psuh *)", "Bash(git my-alias *)"])) == [("deny[0]", "never-matches")]


@pytest.mark.parametrize(("tool", "found"), [("raed_file", [("tests[0]", "unknown-tool")]), ("send_mail", [])])
def test_a_test_of_a_misspelt_tool(kinds, tool, found):
    assert kinds(f'[[tests]]\ntool = "{tool}"\ninput = {{}}\nexpect = "ask"') == found


def test_a_sound_policy_has_no_findings(kinds):
    allow = ["Bash(@known)", "Bash(@sandboxed)", "Bash(pytest *)", "Bash(python -m pytest *)", "Bash(python --version)"]
    allow += [
        "Bash(python tools/gen.py *)",
        "Bash(uv run pytest *)",
        "Bash(npm run *)",
        "Bash(npx tsc *)",
        "Bash(git *)",
    ]
    allow += ["Bash(sed *)", "Bash(sed -i *)", "Read(src/**)", "Read(src/.env)", "Edit(src/**)", "read_file", "Task*"]
    allow += ["mcp__wiki", "WebFetch(domain:*.example.org)", "WebFetch(domain:example.org)", "Bash(docker ps *)"]
    allow += [
        "Bash(python manage.py test *)",
        "Bash(timeout 5 python a.py *)",
        "Bash(node -v)",
        "Bash(bundle exec rspec)",
    ]
    allow += ["Bash(pip install flask *)", "Bash(uv run which python)", "Bash(java)", "Bash(flask run *)"]
    allow += ["WebSearch", "Bash(docker exec app pytest *)"]
    deny = ["Bash(git push --force *)", "Read(./hr/**)", "Edit(src/gen/**)", "mcp__wiki__delete", "Bash(rm -rf *)"]
    assert kinds(lists(allow=allow, ask=["Bash(git push *)", "Bash(@destructive)", "Delete"], deny=deny)) == []


@pytest.mark.parametrize(
    "pattern", ["git *", "git*", "git push *", "git stash:*", "gh pr *", "psql *", "sqlite3 *", "curl *", "fly *"]
)
def test_a_wildcard_that_covers_destructive_commands(kinds, pattern):
    rule = f"Bash({pattern})"
    assert kinds(lists(allow=[rule])) == [("allow[0]", "allows-destructive")]
    assert kinds(lists(allow=[rule], ask=["Bash(@destructive)"])) == []
    assert kinds(f'rules = [{{effect="allow", match="{rule}", except="Bash(@destructive)"}}]') == []


@pytest.mark.parametrize("pattern", ["git log *", "git reset --hard *", "git -C * status *", "make *", "pkill *"])
def test_a_wildcard_that_adds_nothing_destructive(kinds, pattern):
    assert kinds(lists(allow=[f"Bash({pattern})"])) == []


@pytest.mark.parametrize(
    ("wide", "narrow", "dead"),
    [
        ("Bash(git push *)", "Bash(git push origin *)", True),
        ("Bash(git push *)", "Bash(git push:*)", True),
        ("Bash(git *)", "Bash(git status)", True),
        ("Bash(git*)", "Bash(git status)", True),
        ("Bash(rm -rf *)", "Bash(rm -fr build)", True),
        ("Bash", "Bash(ls *)", True),
        ("Read(**/.env*)", "Read(./.env.example)", True),
        ("Read(secrets)", "Edit(secrets/*.txt)", True),
        ("Edit(src/**)", "Edit(src/**/*.py)", True),
        ("WebFetch(domain:*.example.org)", "WebFetch(domain:*.a.example.org)", True),
        ("mcp__wiki", "mcp__wiki__get_*", True),
        ("Bash(git push)", "Bash(git push *)", False),
        ("Bash(git push --force *)", "Bash(git push *)", False),
        ("Bash(X=1 make *)", "Bash(make test)", False),
        ("Edit(src/**)", "Read(src/**)", False),
        ("Read(./*.txt)", "Read(*.txt)", False),
        ("Read(src/*.py)", "Read(src/**/*.py)", False),
        ("WebFetch(domain:*.example.org)", "WebFetch(domain:example.org)", False),
        ("mcp__wiki__delete", "mcp__wiki", False),
    ],
)
def test_a_rule_that_a_stricter_one_covers(kinds, wide, narrow, dead):
    assert kinds(lists(deny=[wide, "Bash(@destructive)"], allow=[narrow])) == [("allow[0]", "shadowed")] * dead
    assert kinds(lists(ask=[wide, "Bash(@destructive)"], allow=[narrow])) == [("allow[0]", "shadowed")] * dead


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (lists(deny=["Bash(git push *)"], ask=["Bash(git push origin *)"]), [("ask[0]", "shadowed")]),
        (lists(allow=["Bash(ls *)", "Bash(ls:*)"]), [("allow[1]", "redundant")]),
        (lists(allow=["Bash(git log -1)", "Bash(git log *)"]), [("allow[0]", "redundant")]),
        (lists(allow=["raed_file"]), [("allow[0]", "unknown-tool")]),
        (lists(allow=["READ_FILE"], deny=["WRITE_FILE"]), [("allow[0]", "unknown-tool")]),
        (lists(deny=["Bash:ls*"]), [("deny[0]", "never-matches")]),
        ('rules = [{effect="deny", tool="Read", when={path={glob="hr/*"}}}]', [("rules[0]", "never-matches")]),
        (lists(allow=["Bash(timeout *)"]), [("allow[0]", "never-matches")]),
        (lists(deny=["rm"]), [("deny[0]", "unknown-tool")]),
        (lists(deny=["mine"]) + "[tools.mine]", []),
        (lists(allow=["Bash(for f in *)"]), [("allow[0]", "never-matches")]),
        (lists(allow=["Read(~/.ssh/**)"]), [("allow[0]", "never-matches")]),
        (lists(allow=["Edit(.gatepost/**)"]), [("allow[0]", "never-matches")]),
        (lists(deny=["Read(/p.toml)"]), [("deny[0]", "never-matches")]),
        ('default = "allow"', [("default", "runs-anything")]),
        ('allow = ["Bash(git log *)"]\nrules = [{effect="deny", match="Bash(git *)", except="Bash(git log *)"}]', []),
        ('rules = [{effect="deny", match="Bash(git log *)", except="Bash(git *)"}]', [("rules[0]", "never-matches")]),
        ('rules = [{effect="deny", tool="read_file", match="Bash(rm *)"}]', [("rules[0]", "never-matches")]),
        ('rules = [{effect="deny", tool="bash", when={cmd={contains="x"}}}]', [("rules[0]", "never-matches")]),
        (
            'rules = [{effect="allow", tool="bash", when={command={startsWith="python "}}}]',
            [("rules[0]", "runs-anything")],
        ),
    ],
)
def test_other_findings(kinds, text, found):
    assert kinds(text) == found


def test_own_tools_can_be_named(kinds):
    assert kinds(lists(allow=["lookup"]), "--tool", "lookup") == []


@pytest.mark.parametrize("words", [(), ("--policy", ".gatepost/policy.toml")])
def test_a_projects_grants_are_found_with_their_lines(cli, write, words):
    text = 'roots = ["/tmp"]\nmode = "yolo"\nallow = [  # "x"\n  "Bash(ls)",\n\n  "Bash(id)",\n]\ndeny = ["Bash(rm *)"]'
    write(".gatepost/policy.toml", text)
    result = cli("lint", *words)
    places = [line.split(": ")[:2] for line in result.out.splitlines() if line.endswith("[ignored-grant]")]
    wanted = ((1, "roots"), (2, "mode"), (4, "allow[0]"), (6, "allow[1]"))
    assert places == [[f".gatepost/policy.toml:{line}", key] for line, key in wanted]
    assert (result.status, result.out.count("fix: move it to your own policy")) == (1, 4)


def test_a_managed_deny_outranks_a_users_allow(kinds, write, monkeypatch):
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(write("managed.toml", lists(deny=["Bash(curl *)"]))))
    assert kinds(lists(allow=["Bash(curl example.org)"], deny=["Bash(curl -k *)"])) == [("allow[0]", "shadowed")]


def test_a_missing_or_broken_policy_is_an_error(cli, write):
    assert cli("lint").status == cli("lint", "--policy", "no.toml").status == 2
    assert "p.toml:1" in cli("lint", "--policy", write("p.toml", "alow = []")).err


@pytest.mark.parametrize(
    ("rule", "mistyped"),
    [
        ("Bash(git push \u2014force *)", True),
        ("Bash(git push\u200b *)", True),
        ("Bash(git commit -m \u201cwip\u201d)", True),
        ('Read("my notes")', True),
        ("Read(*.pem, *.key)", True),
        ("Bash(*\u200b*)", False),
        ("Read(Smith, John.pdf)", False),
        ("Read(plan \u2013 final.txt)", False),
    ],
)
def test_a_rule_that_was_pasted_or_mistyped(kinds, rule, mistyped):
    assert kinds(lists(deny=[rule])) == [("deny[0]", "never-matches")] * mistyped


def test_a_terminal_gets_whole_words_and_a_pipe_gets_whole_lines(cli, write, monkeypatch):
    policy = write("p.toml", lists(allow=["Bash(python *)"]))
    monkeypatch.setenv("COLUMNS", "40")
    piped = cli("lint", "--policy", policy).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown = re.sub(r"\x1b\[\d+m", "", cli("lint", "--policy", policy).out)
    assert len(piped.splitlines()) == 3
    assert shown.split() == piped.split()
    assert max(map(len, shown.splitlines())) <= 40


@pytest.mark.parametrize(
    ("name", "is_slip"), [("accidents", False), ("Accidents", True), ("accident", True), ("a rule elsewhere", False)]
)
def test_an_exception_with_a_slip_in_its_rules_name(kinds, name, is_slip):
    rule = 'rules = [{id = "accidents", effect = "ask", match = "Bash(@destructive)"}]\n'
    text = f'{rule}exceptions = [{{rule = "{name}", match = "Bash(git reset --hard)"}}]'
    assert kinds(text) == [("exceptions[0]", "never-matches")] * is_slip
