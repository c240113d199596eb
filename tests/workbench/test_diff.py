"""`gatepost diff`, key by key."""

import json
import os

import pytest

from gatepost import Gate, permission_file_policy
from gatepost.cli import main
from gatepost.policies import documents
from gatepost.workbench.diff.keys import COMPARISONS


@pytest.fixture
def diff(top, workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)

    def run(old, new, *options):
        (top / "old.toml").write_text(old)
        (top / "new.toml").write_text(new)
        run.status = main(["diff", "../old.toml", "../new.toml", "--fail-on-grant", *options])
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in options else printed.out + printed.err

    return run


def rule(effect, text):
    return f'rules = [{{ effect = "{effect}", {text} }}]'


def refund(when):
    return rule("allow", f'tool = "refund", when = {{ {when} }}')


def limit(text):
    return f'{refund("amount = { le = 200 }")}\nlimits = [{{ match = "refund", {text} }}]'


def approver(text):
    return f"approvers = [{{ {text} }}]"


ASKS = 'rules = [{{ id = "{}", effect = "ask", match = "Bash(rm *)" }}]\n'
EXCEPTS = 'exceptions = [{ rule = "rm", match = "Bash(rm x)" }]'
LOOSER = [
    ("", 'allow = ["Bash(make *)"]', "ask (by default) → allow: make"),
    ('allow = ["Bash(git status)"]', 'allow = ["Bash(git *)"]', "→ allow: git"),
    ('allow = ["Bash(npm run test *)"]', 'allow = ["Bash(npm *)"]', "→ allow: npm"),
    ('deny = ["Bash(git push *)"]', 'deny = ["Bash(git push origin *)"]', "deny → ask (by default): git push"),
    ('deny = ["Read(./hr)"]', 'deny = ["Read(./hr/*.csv)"]', 'deny → allow: read_file {"path": "./hr"}'),
    ('deny = ["Read(*.{csv,tsv})"]', "", 'deny → allow: read_file {"path": "x.csv"}'),
    ('deny = ["Read(vault.ini)"]', 'deny = ["Edit(vault.ini)"]', "deny → allow: read_file"),
    ('allow = ["Edit(src/*.py)"]', 'allow = ["Edit(src/**)"]', "→ allow: write_file"),
    ('ask = ["Bash(git push *)"]', "", "ask → ask (by default): git push"),
    ('deny = ["wipe"]', 'ask = ["wipe"]', "deny → ask: wipe {}"),
    ('allow = ["mcp__wiki__get_*"]', 'allow = ["mcp__wiki"]', "→ allow: mcp__wiki__x {}"),
    ('allow = ["WebFetch(domain:a.example.org)"]', 'allow = ["WebFetch(domain:*.example.org)"]', "x.example.org"),
    ("", 'allow = ["Bash(@sandboxed)"]', "→ allow: make\n      with a sandbox"),
    (refund("amount = { le = 200 }"), refund("amount = { le = 500 }"), 'allow: refund {"amount": 500}'),
    (refund("amount = { lt = 200 }"), refund("amount = { le = 200 }"), 'allow: refund {"amount": 200}'),
    (refund("amount = { gt = 0, le = 9 }"), refund("amount = { le = 9 }"), 'allow: refund {"amount": 0}'),
    (refund('to = { in = ["a"] }'), refund('to = { in = ["b", "a"] }'), 'allow: refund {"to": "b"}'),
    (refund('"to.*" = { endsWith = "@a.org" }'), refund('"to.*" = { endsWith = ".org" }'), '{"to": ["x.org"]}'),
    (refund('to = { from = "user" }'), refund('to = { from = ["user", "contacts"] }'), "after contacts {} gave `x`"),
    (refund('to = { from = "user" }'), rule("allow", 'tool = "refund"'), "allow: refund {}"),
    ("", refund('to = { sameAs = "user" }'), 'with the context {"user": "x"}'),
    ("", refund('q = { sql = "read" }'), "SELECT 1"),
    ("", refund('id = { regex = "^A-\\\\d+$" }'), '{"id": "A-1"}'),
    (
        rule("allow", 'tool = "pay", context = { role = { equals = "finance" } }'),
        rule("allow", 'tool = "pay", context = { role = { in = ["finance", "support"] } }'),
        'with the context {"role": "support"}',
    ),
    (
        rule("deny", 'tool = "mail", after = ["web", "inbox"]'),
        rule("deny", 'tool = "mail", after = "inbox"'),
        "after web",
    ),
    (rule("deny", 'tool = "mail"'), rule("deny", 'tool = "mail", after = "web"'), "deny → ask (by default): mail {}"),
    (
        rule("deny", 'match = "Bash(git push *)"'),
        rule("deny", 'match = "Bash(git push *)", except = "Bash(git push -n *)"'),
        "deny → ask (by default): git push -n",
    ),
    (
        rule("allow", 'match = "Bash(git *)", except = "Bash(git push *)"'),
        'allow = ["Bash(git *)"]',
        "git push",
    ),
    (
        rule("ask", 'tool = "pay", quorum = 3'),
        rule("ask", 'tool = "pay", quorum = 2'),
        "(3 approvers) → ask (2 approvers)",
    ),
    (limit('sum = "amount", max = 500'), limit('sum = "amount", max = 900'), "after it ran 2 times"),
    (limit('max = 3, per = "1h", by = "user"'), limit('max = 4, per = "1h", by = "user"'), "after it ran 3 times"),
    (
        'allow = ["Bash(make x)"]\nlimits = [{ match = "Bash(make *)", max = 2 }]',
        'allow = ["Bash(make *)"]',
        "ask → allow: make x\n      after it ran 2 times",
    ),
    (limit('max = 2, then = "deny"'), limit("max = 2"), "deny → ask: refund"),
    (limit('max = 2, counts = "refusals"'), refund("amount = { le = 200 }"), "after it was refused 2 times"),
    (approver('who = "ada", may = "*"'), "", "(`anybody` may not approve) → ask (`anybody` may approve)"),
    (approver('who = "ada", may = "pay"'), approver('who = ["ada", "group:ops"], may = "pay"'), "one of group:ops"),
    (approver('who = "ada", may = "pay"'), approver('who = "ada", may = "*"'), "`ada` may approve"),
    (approver('who = "ada", may = "pay"'), approver('who = "ada", may = "pay", scopes = "always"'), "scope `always`"),
    (
        'allow = ["Bash(@sandboxed)", "Bash(make *)"]\noutside = ["Bash(make deploy)"]',
        'allow = ["Bash(@sandboxed)", "Bash(make *)"]\noutside = ["Bash(make *)"]',
        'allow (confined) → allow (outside): Bash {"command": "make"}',
    ),
    (ASKS.format("rm"), ASKS.format("rm") + EXCEPTS, "ask → ask (by default): rm x"),
    ('mode = "default"', 'mode = "accept-edits"', "→ allow: write_file"),
    ('mode = "plan"\ndefault = "ask"', 'default = "ask"', "deny → ask"),
    ('default = "deny"', 'default = "ask"', "deny → ask"),
    ('roots = ["/srv/a/b"]', 'roots = ["/srv/a"]', '→ allow: read_file {"path": "/srv/a/notes.txt"}'),
    ('tools.find = { kind = "execute" }', 'tools.find = { kind = "readonly" }', "→ allow: find {}"),
    (
        "tools.save = { kind = 'readonly', destructive = true }",
        "tools.save = { kind = 'readonly' }",
        "→ allow: save {}",
    ),
    ('deny = ["Bash(make *)"]', 'deny = ["Bash(make *)"]\ndry_run = true', "deny → allow (in a dry run): make"),
]


@pytest.mark.parametrize(("old", "new", "shown"), LOOSER)
def test_a_grant_is_shown_and_its_reverse_is_none(diff, old, new, shown):
    assert shown in diff(old, new)
    assert diff.status == 1
    reverse = diff(new, old, "--json")
    assert (reverse["grants"], diff.status) == ([], 0)
    assert all(each["call"] for each in reverse["restrictions"])


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ('allow = ["Read(**)"]', 'allow = ["Read(./.env)"]', 'read_file {"path": "./.env"}'),
        ('allow = ["Bash(sed *)"]', 'allow = ["Bash(sed -i s/a/b/ notes.txt)"]', "allow: sed -i"),
        ('allow = ["Bash(cat *)"]', 'allow = ["Bash(cat .env)"]', "allow: cat .env"),
        ('allow = ["*"]', 'allow = ["Edit(./.git/config)"]', ".git/config"),
        ('deny = ["Bash(git push --force *)"]', 'deny = ["Bash(git push *)"]', "git x push --force"),
        ('deny = ["Read(*)"]', 'deny = ["Read({q,zq9w8})"]', "deny → allow"),
        ('deny = ["Read(./code/app.py)"]', 'deny = ["Read(./cod*)"]', "undecided"),
        ('default = "deny"\nallow = ["pay"]', 'default = "deny"\nask = ["pay"]', "deny → ask: PAY {}"),
        (limit('max = 3, per = "1h"'), limit('max = 3, per = "1h", id = "new"'), "no longer counts"),
        (limit('max = 3, per = "2h"'), limit('max = 3, per = "1h"'), "undecided"),
        ('default = "deny"', 'default = "deny"\nask = ["pay"]', "deny → ask: pay {}"),
        ('mode = "default"', "", "left to other policy files or to a coding agent's own settings"),
        ("", EXCEPTS, "an ask rule in another file"),
        (ASKS.format("other") + EXCEPTS, ASKS.format("rm") + EXCEPTS, "ask → ask (by default): rm x"),
        ("sealed = true", "", "unless a managed policy is sealed"),
        ('redact = ["@email"]', 'redact = ["@email", ".+"]', "redact[1]: the pattern `.+`"),
        ("", 'trust_annotations = ["wiki"]', "what the server says of its tools"),
        ('allow = ["Bash(@known)"]', 'allow = ["Bash(@known)"]\n[commands.shipit]\nkind = "known"', "→ allow: shipit"),
    ],
)
def test_what_may_look_harmless_counts_as_a_grant(diff, old, new, shown):
    assert shown in diff(old, new).partition("Stricter")[0]
    assert diff.status == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('allow = ["a", "b"]\ndeny = ["c"]', 'version = 1\ndeny = ["c", "c"] # why\nallow = ["b", "a"]'),
        ('allow = ["a", "Bash(ls:*)"]', rule("allow", 'match = ["Bash(ls *)", "a"], id = "x"')),
        (rule("deny", 'match = "pay"'), rule("deny", 'tool = "pay", description = "No."')),
        (refund("a = { in = [1, 2] }, b = { lt = 1, gt = 0 }"), refund("b = { gt = 0, lt = 1 }, a = { in = [2, 1] }")),
        ('deny = ["Read(./hr)"]', 'deny = ["Read(hr/**)", "Read(./hr/pay.csv)"]'),
        ('roots = ["/srv", "/srv/a"]', 'roots = ["/srv/", "src"]\n[[tests]]\ncommand = "ls"\nexpect = "ask"'),
        ('redact = ["@email", "a+"]', 'redact = ["a+", "@email"]'),
        ("tools.a = { reads = ['x', 'y'] }", "tools.a = { reads = ['y', 'x'], description = 'Reads.' }"),
    ],
)
def test_the_same_policy_in_other_words_has_no_difference(diff, old, new):
    assert diff(old, new) == "no grants, no restrictions\n"


@pytest.mark.parametrize(
    ("old", "new", "layer", "other"),
    [
        ('default = "deny"\nask = ["pay"]', 'default = "deny"', "project", 'allow = ["pay"]'),
        ('default = "allow"', 'default = "deny"\nallow = ["pay"]', "user", 'default = "ask"'),
    ],
)
def test_a_rule_that_matters_only_beside_another_file_counts_as_a_grant(diff, top, workspace, old, new, layer, other):
    assert "holds against another policy file" in diff(old, new).partition("Stricter")[0]
    assert diff.status == 1
    (top / "other.toml").write_text(other)

    def decision(name):
        files = dict.fromkeys(("user_file", "project_file"), top / "other.toml") | {f"{layer}_file": top / name}
        return Gate(workspace, permission_file_policy(workspace, **files)).check("pay", {}).decision

    assert [decision("old.toml"), decision("new.toml")] == ["ask", "allow"]


def test_a_test_in_the_file_can_show_what_no_made_call_does(diff):
    new = refund('id = { regex = "^[A-Z]{3}$" }')
    assert "undecided" in diff("", new)
    assert 'allow: refund {"id": "ABC"}' in diff(
        "", new + '\ntests = [{ tool = "refund", input.id = "ABC", expect = "allow" }]'
    )


def test_check_gives_the_same_verdicts_on_a_call_that_is_shown(diff):
    (grant,) = diff(limit('max = 1, by = "user"'), limit('max = 2, by = "user"'), "--json")["grants"]
    call = grant["call"]
    words = ["--tool", call["tool"], "--input", json.dumps(call["input"]), "--context", json.dumps(call["context"])]
    words += (word for step in call["earlier"] for word in ("--earlier", json.dumps(step)))
    assert [main(["check", "--policy", f"../{name}.toml", *words]) for name in ("old", "new")] == [3, 0]
    assert (grant["key"], grant["old"]["decision"], grant["new"]["decision"]) == ("limits[0]", "ask", "allow")


def test_a_key_that_it_does_not_know_counts_as_a_grant(diff, monkeypatch):
    assert set(COMPARISONS) == set(documents.KEYS)
    monkeypatch.setattr(documents, "KEYS", (*documents.KEYS, "later"))
    for old, new in (("", "later = 1"), ("later = 1", ""), ("later = 1", 'later = 1\ndeny = ["a"]')):
        assert "`diff` does not know what this key does" in diff(old, new)
        assert diff.status == 1
    assert diff("later = 1", "later = 1") == "no grants, no restrictions\n"


def test_bad_input_and_pipes(diff, capsys):
    assert "new.toml:1" in diff("", "alow = []")
    assert "past the limit of 1,000" in diff("", f"allow = {[f'tool{n}' for n in range(1001)]}")
    assert diff.status == 2
    assert "\x1b" not in diff("", 'allow = ["Bash(echo \\u001b[2J)"]')
    assert main(["diff", "../old.toml", "../gone.toml"]) == 2
    read, write = os.pipe()
    os.write(write, b'\xef\xbb\xbfallow = ["a"]\r\n')
    os.close(write)
    assert main(["diff", os.devnull, f"/dev/fd/{read}"]) == 0
    os.close(read)
    assert capsys.readouterr().out.endswith("1 grant, no restrictions\n")
