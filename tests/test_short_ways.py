"""What the engine skips to save time changes no verdict."""

import pytest

from gatepost import Gate, policy
from gatepost.engine import safety
from gatepost.paths import sensitive
from gatepost.rules import ruleset

PARTS = (
    *sensitive.SECRET_FOLDERS,
    *sensitive.SECRET_PATHS,
    *sensitive.SECRET_NAMES,
    *sensitive.RESERVED_SETTINGS,
    *sensitive.HOOK_FOLDERS,
    *sensitive.GIT_HOOKS,
    *(name for name, _ in sensitive.MOVED_BY),
    *("id_rsa", "a.pem", "lefthook.yml", "bare/HEAD", "/etc/profile", ".gatepost/policy.toml", "gatepost/client.py"),
    *("notes.txt", "src/app.py", "shortcut", "settings"),
)
LINES = ("cat {}", "grep -r x {}", "python ./{} install", "tool {}/inner.txt", "X=./{} ls", "tool {} gatepost install")


def findings(gate, lines):
    return [gate.check("bash", {"command": line}).findings for line in lines]


def test_path_safety_says_the_same_without_its_short_ways(workspace, monkeypatch):
    (workspace / ".netrc").symlink_to("notes.txt")
    gate = Gate(workspace, policy(default="allow"))
    lines = [line.format(part) for line in LINES for part in PARTS]
    quick = findings(gate, lines)
    assert {finding.decision for each in quick for finding in each} == {"allow", "ask", "deny"}
    monkeypatch.setattr(safety, "_is_ordinary_read", lambda *_: False)
    monkeypatch.setattr(safety, "_is_ordinary_run", lambda *_: False)
    assert findings(gate, lines) == quick


def test_a_file_stops_being_ordinary_once_a_variable_makes_it_a_hosts_settings(workspace, monkeypatch):
    gate, call = Gate(workspace, policy(default="allow")), {"command": "tool moved/settings.json"}
    assert gate.check("bash", call).decision == "allow"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(workspace / "moved"))
    assert gate.check("bash", call).decision == "ask"


@pytest.mark.parametrize(
    "rule",
    [
        *("Bash(@known)", "Bash(@sandboxed)", "Bash(*)", "Read(**)", "Edit(**)", "Delete(**)", "WebFetch(domain:*)"),
        *("Delete(@disposable)", "Edit(@scratch)", "Read(@toolchain)"),
    ],
)
def test_an_allow_rule_says_the_same_if_it_is_tried_on_every_kind_of_action(workspace, monkeypatch, rule):
    scratch = "/tmp/only-judged.txt"
    lines = ["cat notes.txt /usr/include/x.h > out.txt", f"cp {scratch} {scratch}.2; rm {scratch}", "true", "$x"]
    lines += ["curl https://example.org", "rm notes.txt"]

    def judged():
        return findings(Gate(workspace, policy(allow=rule, default="ask"), roots="/tmp"), lines)

    quick = judged()
    assert rule == "Bash(@sandboxed)" or any(finding.rule for each in quick for finding in each)
    monkeypatch.setattr(ruleset, "_may_cover", lambda *_: True)
    assert judged() == quick
