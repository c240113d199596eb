"""`gatepost trust`."""

import json

import pytest
from support import git

from gatepost import Gate, permission_file_policy

PATH = ".gatepost/policy.toml"
GRANTS = 'allow = ["Bash(make *)"]\n'


def test_trust_holds_until_the_content_changes_or_it_is_revoked(cli, hook, write):
    write(PATH, GRANTS)
    assert hook("make x").decision is None
    assert "`gatepost trust`" in cli("check", "make x").err
    assert "--revoke" in cli("trust", "--yes").out
    assert hook("make x").decision == "allow"
    write(PATH, f"\ufeff# A comment.\r\n\r\n{GRANTS}")
    assert (hook("make x").decision, "is trusted" in cli("trust").out) == ("allow", True)
    write(PATH, f'{GRANTS}deny = ["Bash(ls *)"]\n')
    assert (hook("make x").decision, hook("ls").decision) == (None, "deny")
    assert "has changed since you trusted it" in cli("trust", "--yes").out
    assert hook("make x").decision == "allow"
    assert cli("trust", "--revoke").status == 2
    assert cli("trust", "--revoke", "--yes").status == 0
    assert (hook("make x").decision, hook("ls").decision) == (None, "deny")


def test_all_that_it_grants_is_shown_and_as_text(cli, write):
    write(
        PATH,
        'mode = "bypass-permissions"\ndry_run = true\nroots = ["~"]\noutside = ["Bash(make a)"]\ndeny = ["Bash(no)"]\n'
        'exceptions = [{ rule = "accidents", match = "Delete(b)" }]\ntrust_annotations = "wiki"\n'
        '[[rules]]\neffect = " Allow"\nid = "harmless\\u001b[2K"\nmatch = "Bash(sh *)"\n[tools.pay]\nkind = "readonly"',
    )
    shown = cli("trust").out
    parts = ("bypass-permissions", "dry_run", '"~"', "Bash(make a)", "Delete(b)", "wiki", "Bash(sh *)", "pay = {")
    assert [part for part in parts if part not in shown] == []
    assert "Bash(no)" not in shown
    assert "\x1b" not in shown


def test_trust_is_for_the_repository_and_not_for_a_copy_or_a_link(cli, hook, project, top, write):
    git(project, "init", "-q")
    write(PATH, GRANTS)
    git(project, "add", PATH)
    git(project, "commit", "-qm", "start")
    git(project, "worktree", "add", "-q", str(top / "fix"))
    git(top, "clone", "-q", str(project), "copy")
    (top / "link/.git").mkdir(parents=True)
    (top / "link/.gatepost").symlink_to(project / ".gatepost")
    cli("trust", "--yes")
    assert [hook("make x", at=top / name).decision for name in ("fix", "copy", "link")] == ["allow", None, None]


def test_its_paths_start_at_the_project_when_the_agent_starts_in_a_subfolder(cli, project, write):
    write(PATH, 'allow = ["Edit(./out/**)"]\nroots = ["vendor"]')
    write("web/a.txt", "")
    cli("trust", "--yes")
    gate = Gate(project / "web", permission_file_policy(project / "web"), roots=[project / "out"])
    paths = ("../out/a", "out/a")
    assert [gate.check("write_file", {"path": path, "content": ""}).decision for path in paths] == ["allow", "ask"]
    assert str(project / "vendor") in gate.state().workspace.roots


def test_a_running_gate_follows_the_users_trust_unless_it_leaves_out_their_layer(cli, project, write):
    write(PATH, GRANTS)
    gates = [Gate(project, permission_file_policy(project, user_file=user)) for user in (None, False)]
    for words, decision in ((["--yes"], "allow"), (["--revoke", "--yes"], "ask")):
        cli("trust", *words)
        assert [gate.check("bash", {"command": "make x"}).decision for gate in gates] == [decision, "ask"]


def test_a_trusted_project_lifts_no_deny_no_managed_ask_and_no_default_deny(cli, hook, write, own_policy, monkeypatch):
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(write("../managed.toml", 'ask = ["Bash(make a)"]')))
    own_policy.write_text('default = "deny"\ndeny = ["Bash(make b)"]')
    lifts = "".join(f'[[exceptions]]\nrule = "Bash(make {x})"\nmatch = "Bash(make {x})"\n' for x in "ab")
    write(PATH, f'{GRANTS}ask = ["Bash(npm *)"]\n{lifts}')
    cli("trust", "--yes")
    lines = ("make a", "make b", "make c", "npm test")
    assert [hook(line).decision for line in lines] == ["ask", "deny", "allow", "deny"]


def test_a_sealed_policy_voids_trust(cli, hook, write, monkeypatch):
    write(PATH, GRANTS)
    cli("trust", "--yes")
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(write("../managed.toml", "sealed = true")))
    assert (hook("make x").decision, "is sealed" in cli("trust", "--yes").err) == (None, True)


@pytest.mark.parametrize(("text", "problem"), [('{"v": 2, "policies": 1}', "newer release"), ("{", "is broken")])
def test_a_file_of_trust_that_cannot_be_read_trusts_nothing_and_is_kept(cli, hook, write, top, text, problem):
    write(PATH, GRANTS)
    cli("trust", "--yes")
    stored = top / "state/trusted.json"
    assert json.loads(stored.read_text())["v"] == 1
    stored.write_text(text)
    assert (hook("make x").decision, problem in cli("trust", "--yes").err) == (None, True)
    assert stored.read_text() == text


def test_an_agent_cannot_write_the_file_of_trust(hook, top):
    assert hook(f"echo x > {top}/state/trusted.json").decision == "deny"
