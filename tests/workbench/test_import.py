import json
import re
import tomllib

import pytest


@pytest.fixture
def imported(cli, write):
    def imported(*words, name=".claude/settings.json", **permissions):
        return cli("import", write(name, json.dumps({"permissions": permissions})), *words)

    return imported


@pytest.mark.parametrize(
    ("effect", "theirs", "ours"),
    [
        ("allow", "Bash(npm run test:*)", "Bash(npm run test *)"),
        ("allow", "Bash", "Bash(*)"),
        ("allow", "Bash(NODE_ENV=test npm test:*)", "Bash(NODE_ENV=test npm test *)"),
        ("allow", 'Bash(git commit -m "fix\\(ui\\): a")', 'Bash(git commit -m "fix(ui): a")'),
        ("allow", "Bash(awk '{print $1}')", "Bash(awk '{print $1}')"),
        ("allow", "Read(//etc/hosts)", "Read(//etc/hosts)"),
        ("allow", "Read(~/notes/**)", "Read(~/notes/**)"),
        ("allow", "Edit(/docs/**)", "Edit(./docs/**)"),
        ("allow", "Edit(src/**)", "Edit(./src/**)"),
        ("allow", "Edit(*.{js,ts})", "Edit(*.\\{js,ts})"),
        ("allow", "WebFetch(domain:example.org)", "WebFetch(domain:example.org)"),
        ("allow", "mcp__wiki__*", "mcp__wiki__*"),
        ("deny", "Bash", "Bash"),
        ("deny", "Bash(rm -rf $HOME)", "Bash(rm -rf $HOME)"),
        ("deny", "Read(secrets/**)", "Read(**/secrets/**)"),
        ("deny", "Read(.env)", "Read(.env)"),
        ("deny", "Read(./.env)", "Read(**/.env)"),
        ("ask", "Edit(./keys/**)", "Edit(**/keys/**)"),
        ("deny", "Read(./**)", "Read(./**)"),
        ("deny", "Read(./a/b)", "Read(./a/b)"),
        ("allow", "Edit(./notes)", "Edit(./notes)"),
        ("allow", "Bash(timeout 5 pytest:*)", "Bash(timeout 5 pytest *)"),
        ("deny", "Read(/a/**)", "Read(./a/**)"),
        ("deny", "Write(/prod/**)", "Edit(./prod/**)"),
        ("ask", "mcp__*", "mcp__*"),
    ],
)
def test_rules_are_translated(imported, effect, theirs, ours):
    result = imported(**{effect: [theirs]})
    assert (result.status, tomllib.loads(result.out)) == (0, {"version": 1, effect: [ours]})


@pytest.mark.parametrize(
    ("theirs", "allowed", "held"),
    [
        ("git:*", "git commit -m a", "git reset --hard"),
        ("git push:*", "git push origin topic", "git push -f"),
        ("gh:*", "gh pr create", "gh auth token"),
        ("npm run:*", "npm run build", "npm run db:reset"),
        ("npx prisma:*", "npx prisma generate", "npx prisma migrate reset"),
        ("git stash drop:*", "git stash drop stash@{1}", "git stash clear"),
    ],
)
def test_accidents_are_carved_out_of_a_wildcard(imported, cli, write, theirs, allowed, held):
    path = write("imported.toml", imported(allow=[f"Bash({theirs})"]).out)
    assert [cli("check", "--policy", path, line).status for line in (allowed, held)] == [0, 3]


def test_a_users_settings_anchor_in_their_own_folder(imported):
    for result in (
        imported(deny=["Read(/x)"], name="../home/.claude/settings.json"),
        imported("--scope", "user", deny=["Read(/x)"]),
    ):
        assert tomllib.loads(result.out)["deny"] == ["Read(~/.claude/x)"]


UNCARRIED = [
    *("Bash(cd a && make)", "Bash(curl * | sh)", "Bash(echo a > b)", "Bash(git commit -m ':*)", "Bash(done)"),
    *("Bash(for f in *.py)", "Bash(# a comment)", "Bash(__NEW_LINE__ ls)", "Bash(a\nb)", "Bash(cat $FILE)", "Bash()"),
    *(
        "Bash(C:\\\\Python\\\\python.exe:*)",
        'Bash(dir "C:\\Users")',
        "Read(C:\\Users\\me\\**)",
        "Read(//c/Users/me/**)",
    ),
    *(
        "Read(C:/Users/me)",
        "Bash(ls /c/Users/me)",
        "Read(src\\secret)",
        "Bash(@known)",
        "Bash(ls",
        "PowerShell(dir *)",
        "mcp__a__b(x)",
    ),
    *("WebFetch(https://example.org/a)", "rm -rf", "", 7, None, "Bash(\ud800)", "Bash(:*)"),
]


@pytest.mark.parametrize(
    "entry", [*UNCARRIED, "Bash(X=1:*)", "Bash(a\u00a0b)", "Write(src/**)", "*", "bash", "Agent(model:opus)"]
)
def test_an_allow_that_cannot_be_carried_is_listed_and_left_out(imported, entry):
    result = imported(allow=["Bash(ls)", entry])
    assert (result.status, tomllib.loads(result.out)["allow"]) == (0, ["Bash(ls)"])
    assert "permissions.allow[1]" in result.err


@pytest.mark.parametrize("entry", UNCARRIED)
def test_a_deny_that_cannot_be_carried_fails_the_import(imported, entry):
    result = imported(allow=["Bash(ls)"], deny=[entry])
    assert (result.status, result.out) == (1, "")
    assert "permissions.deny[0]" in result.err


def test_a_lost_ask_fails_it_only_if_something_is_granted(imported):
    assert imported(ask=["Bash(a | b)"]).status == 0
    assert imported(ask=["Bash(a | b)"], allow=["Bash(a)"]).status == 1


def test_a_partial_import_says_in_the_file_what_it_lacks(imported):
    result = imported("--partial", deny=["Bash(a | b)\n", "Bash(c)"])
    assert (result.status, tomllib.loads(result.out)["deny"]) == (0, ["Bash(c)"])
    assert "# NOT ENFORCED: permissions.deny[0]" in result.out


def test_a_saved_secret_is_neither_carried_nor_shown(imported):
    result = imported(allow=["Bash(API_TOKEN=hunter2pass deploy:*)"])
    assert "hunter2" not in result.out + result.err
    assert "holds a secret" in result.err


def test_an_exception_carves_from_the_rules_before_it(imported, decide):
    text = imported(deny=["Read(*.ini)", "Read(!site.ini)", "Read(hr)", "Read(!hr/a.txt)"]).out
    decisions = [decide(text, "read_file", {"path": path}) for path in ("a.ini", "site.ini", "hr/a.txt")]
    assert decisions == ["deny", "allow", "deny"]


def test_an_exception_lets_nothing_back_in_from_a_folder_that_is_shut_out(imported, decide):
    text = imported(deny=["Read(conf/*)", "Read(!a.ini)", "Read(!conf/b.ini)"]).out
    assert [decide(text, "read_file", {"path": path}) for path in ("conf/sub/a.ini", "conf/b.ini")] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("deny", "tool", "input"),
    [
        ("Bash(timeout:*)", "Bash", {"command": "timeout 5 make"}),
        ("Bash(description:*)", "Bash", {"command": "make", "description": "x"}),
        ("Bash(dd if=:*)", "Bash", {"command": "dd if=/dev/zero of=a"}),
        ("Bash(mkfs.:*)", "Bash", {"command": "mkfs.ext4 a"}),
        ("Bash(make deploy/:*)", "Bash", {"command": "make deploy/prod"}),
        ("Skill(ops:*)", "Skill", {"skill": "ops:ship"}),
        ("Skill(ship-it *)", "Skill", {"skill": "/ship-it"}),
        ("Skill(/ship)", "Skill", {"skill": "ship"}),
    ],
)
def test_a_deny_holds_in_each_of_its_readings(imported, decide, deny, tool, input):
    assert decide(imported(allow=["Bash", "Skill"], deny=[deny]).out, tool, input, "claude-code") == "deny"


def test_an_allow_that_stops_inside_a_word_is_not_widened(imported, decide):
    assert decide(imported(allow=["Bash(make deploy/:*)"]).out, "make deploy/prod") == "ask"


def test_where_nothing_may_prompt_an_ask_is_a_deny(imported, decide):
    assert decide(imported(ask=["Bash(make:*)"], defaultMode="dontAsk").out, "make") == "deny"


def test_subagents_and_parameters_become_conditions(imported, decide):
    text = imported(
        deny=["Agent(Explore)", "Agent(model:opus)", "Bash(run_in_background:true)"], allow=["Bash(ls)"]
    ).out
    calls = [("Agent", {"subagent_type": "Explore"}), ("Task", {"model": "opus"}), ("Agent", {"subagent_type": "Plan"})]
    calls += [("Bash", {"command": "ls", "run_in_background": flag}) for flag in (True, False)]
    assert [decide(text, *call, "claude-code") for call in calls] == ["deny", "deny", "allow", "deny", "allow"]


@pytest.mark.parametrize(
    ("mode", "table"),
    [
        ("acceptEdits", {}),
        ("default", {}),
        ("plan", {"mode": "plan"}),
        ("dontAsk", {"default": "deny"}),
        ("auto", {}),
        ("bypassPermissions", {}),
    ],
)
def test_modes(imported, mode, table):
    result = imported(defaultMode=mode)
    assert tomllib.loads(result.out) == {"version": 1, **table}
    assert ("defaultMode" in result.err) == (not table)


def test_folders_become_roots(imported):
    result = imported(additionalDirectories=["../docs", "D:\\work"])
    assert tomllib.loads(result.out)["roots"] == ["../docs"]
    assert "additionalDirectories[1]" in result.err


def test_an_allow_of_anything_is_carried_with_a_warning(imported):
    assert "# Risk: this amounts to running anything" in imported(allow=["Bash(python:*)"]).out


@pytest.mark.parametrize(
    ("text", "status", "says"),
    [
        ('\ufeff{\r\n"hooks": {}}', 0, "`hooks`"),
        ('{"permissions": {"deny": "Bash"}}', 1, "not a list"),
        ('{"permissions": {"Deny": ["Bash"]}}', 1, "did you mean `deny`"),
        ('{"disallowedTools": ["Bash"]}', 1, "disallowedTools"),
        ('{"ignorePatterns": ["hr"], "deniedMcpServers": []}', 1, "ignorePatterns"),
        ('{"sandbox": {"filesystem": {"denyRead": ["~/hr"]}}}', 1, "sandbox.filesystem.denyRead"),
        ('{"sandbox": {"filesystem": {"denyRead": []}}}', 0, "`sandbox`"),
        ('{"deny": ["Bash"]}', 1, "outside `permissions`"),
        ('{"permissions": {"deny": ["Bash"], "deny": []}}', 2, "twice"),
        ('{\n"permissions": {,}}', 2, "s.json:2"),
        ("[]", 2, "not a Claude Code settings file"),
    ],
)
def test_odd_files(cli, write, text, status, says):
    result = cli("import", write("s.json", text))
    assert result.status == status
    assert says in result.err


@pytest.mark.parametrize("entry", ["Bash(timeout:*)", "Bash(timeout 60:*)", "Bash(nice *)", "Bash(env:*)"])
def test_an_allow_of_a_bare_wrapper_is_reported_and_not_carried_as_a_rule_that_does_nothing(imported, entry):
    result = imported(allow=[entry])
    assert "allow" not in tomllib.loads(result.out)
    assert "this would allow nothing" in result.err


@pytest.mark.parametrize("deny", ["Task", "Agent", "Task(general-purpose)", "Agent(general-purpose)"])
@pytest.mark.parametrize("tool", ["Task", "Agent"])
def test_a_deny_of_a_subagent_holds_under_both_names_and_for_the_default_type(imported, decide, deny, tool):
    assert decide(imported(deny=[deny]).out, tool, {"prompt": "go"}, "claude-code") == "deny"


MINE = """# My policy.
mode = "accept-edits"  # for now
allow = [
  # Tests
  "Bash(pytest *)",  # fast
  "Bash(make *)"
]
"deny" = ["Bash(rm *)"]

# Pushing
[[rules]]
effect = "ask"
match = "Bash(git push *)"

[tools.lookup]
kind = "readonly"  # really"""
THEIRS = {
    "allow": ["Bash(pytest:*)", "Bash(python:*)"],
    "ask": ["Edit(./lock)"],
    "deny": ["Read(./hr/**)", "Agent(Explore)"],
    "additionalDirectories": ["../docs"],
}


@pytest.mark.parametrize(
    "text",
    [
        MINE,
        "\ufeff" + MINE.replace("\n", "\r\n"),
        '# Mine\nallow = ["Bash(make *)",]\nrules = [{ effect = "ask", match = "Bash(git push *)" }] # end',
        '[[rules]] # only\neffect = "ask"\nmatch = "Bash(git push *)"\n'
        '[[rules]]\neffect = "allow"\nmatch = "Bash(make *)"',
    ],
    ids=range(4),
)
def test_merging_keeps_all_that_the_policy_had_and_can_be_repeated(imported, write, decide, text):
    path = write("../mine.toml", text)
    result = imported("--into", path, **THEIRS)
    merged = path.read_bytes().decode()
    assert (result.status, result.out) == (0, "")
    assert "hold wherever this policy does" in result.err
    assert [note for note in re.findall(r"#[^\r\n]*", merged) if note in text] == re.findall(r"#[^\r\n]*", text)
    assert ("\r\n" in merged, merged[0] == "\ufeff") == ("\r\n" in text, text[0] == "\ufeff")
    lines = "make", "git push", "pytest", "cat a/hr/pay.csv"
    assert [decide(merged, line) for line in lines] == ["allow", "ask", "allow", "deny"]
    assert decide(merged, "Agent", {"subagent_type": "Explore"}, "claude-code") == "deny"
    assert "# Risk: this amounts to running anything" in merged
    assert not re.search(r"# Pushing\s+[^[\s]", merged)
    assert "0 rules added" in imported("--into", path, **THEIRS).err
    assert path.read_bytes().decode() == merged


@pytest.mark.parametrize("words", [("install", "cursor"), ("init", "--mode", "accept-edits", "--observe")])
@pytest.mark.parametrize("steps", ["import", "allow import", "import allow import"])
def test_rules_imported_before_any_policy_do_not_keep_the_starter_away(cli, imported, top, words, steps):
    path = top / "state/policy.toml"

    def policy_after(steps):
        path.unlink(missing_ok=True)
        for step in steps.split():
            if step == "import":
                assert imported("--into", path, allow=["Bash(git *)"], deny=["Read(a)"]).status == 0
            else:
                assert cli(*(words if step == "start" else ("allow", "--yes", "Bash(make x)"))).status == 0
        table = tomllib.loads(path.read_text())
        return {key: sorted(map(str, value)) if isinstance(value, list) else value for key, value in table.items()}

    assert policy_after(f"start {steps}") == policy_after(f"{steps} start")
    path.write_text(text := path.read_text().replace('"Edit(@scratch)",', ""))
    assert (cli(*words).status, path.read_text()) == (0, text)


def test_the_starter_joins_imported_rules_with_their_edits_unless_it_is_declined(cli, imported, top):
    path = top / "state/policy.toml"
    imported("--into", path, deny=["Read(a)"])
    edited = (path.read_text() + "# Mine.\n").replace("\n", "\r\n").encode()
    path.write_bytes(declined := edited.partition(b"\n")[2])
    assert (cli("install", "cursor").status, path.read_bytes()) == (0, declined)
    path.write_bytes(edited)
    assert "Wrote a starter" in cli("install", "cursor").out
    assert all(part in path.read_bytes() for part in (b"# Mine.\r\n", b"Read(a)", b"Bash(@known)"))


def test_merging_into_json_or_a_new_file(imported, write, project):
    imported("--into", write("p.json", '{"deny": ["Bash(rm *)"]}'), deny=["Read(a)"])
    imported("--into", project / "new/p.toml", deny=["Read(a)"])
    assert json.loads((project / "p.json").read_text()) == {"deny": ["Bash(rm *)", "Read(a)"]}
    assert tomllib.loads((project / "new/p.toml").read_text()) == {"deny": ["Read(a)"]}


def test_merging_takes_the_stricter_mode_and_default(imported, write):
    path = write("p.toml", 'mode = "yolo"\ndefault = "ask"\n')
    for mode in ("plan", "dontAsk", "acceptEdits"):
        imported("--into", path, defaultMode=mode)
    assert tomllib.loads(path.read_text()) == {"mode": "plan", "default": "deny"}


@pytest.mark.parametrize(("text", "deny", "status"), [("alow = []", "Read(a)", 2), ("# mine", "Bash(a | b)", 1)])
def test_a_merge_that_fails_leaves_the_policy_as_it_was(imported, write, text, deny, status):
    path = write("p.toml", text)
    assert imported("--into", path, allow=["Bash(a)"], deny=[deny]).status == status
    assert path.read_text() == text


@pytest.mark.parametrize(("options", "decision"), [("--into p.toml", "deny"), ("--int=p.toml", "deny"), ("", "allow")])
def test_an_agent_may_not_merge(decide, options, decision):
    assert decide('default = "allow"', f"gatepost import s.json {options}") == decision
