"""`doctor`."""

import sys

import pytest

from gatepost.audit import AuditLog
from gatepost.cli import main
from gatepost.hosts.agents import HOSTS, find_host


@pytest.fixture
def doctor(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    for name in HOSTS:
        monkeypatch.delenv(find_host(name).settings.variable, raising=False)

    def run():
        capsys.readouterr()
        status, lines = main(["doctor"]), capsys.readouterr().out.splitlines()
        for at, line in enumerate(lines):
            assert not line.startswith(("  problem", "  note")) or lines[at + 1].strip().startswith("fix: ")
        return status, "\n".join(lines)

    return run


def test_a_sound_set_up_shows_layers_hooks_sandbox_and_log(doctor, top, workspace):
    main(["install", "claude-code"])
    (workspace / ".gatepost/policy.toml").write_text('allow = ["Bash"]')
    AuditLog(top / "state/audit.jsonl").write({"v": 1})
    status, text = doctor()
    assert status == 0
    for part in ("user: ", "project: ", "`Bash` is ignored", "ok       Claude Code: ~/.claude/", "Sandbox", "1 event,"):
        assert part in text


@pytest.mark.parametrize(
    ("host", "file", "change", "problem"),
    [
        ("gemini", "state/policy.toml", lambda text: "alow = []", "did you mean `allow`"),
        ("gemini", "state/audit.jsonl/x", lambda text: "", "cannot be written"),
        ("gemini", "home/.gemini/settings.json", lambda text: text[:-3], "is not JSON"),
        ("gemini", "home/.gemini/settings.json", lambda text: f"\ufeff{text}", "byte order mark"),
        ("gemini", "home/.gemini/settings.json", lambda text: text.replace(sys.executable, "/old/python"), "is gone"),
        ("codex", "home/.codex/hooks.json", lambda text: text.replace("/client", "/x/gatepost/client"), "its script"),
        ("gemini", "home/.gemini/settings.json", lambda text: text.replace('"*"', '"glob"'), "only the tools"),
        ("gemini", "home/.gemini/settings.json", lambda text: text.replace(" || exit 2", ""), "would go through"),
        ("gemini", "site[old]/.gemini/settings.json", lambda _: '{"hooksConfig": {"enabled": false}}', "hook off"),
        ("gemini", "site[old]/.gemini/settings.json", lambda _: '{"hooksConfig": {"disabled": ["gatepost"]}}', "lists"),
        ("claude-code", "site[old]/.claude/settings.json", lambda _: '{"disableAllHooks": true}', "hook off"),
        ("codex", "home/.codex/config.toml", lambda _: "", "until you trust it"),
        ("codex", "home/.codex/config.toml", lambda _: "[features]\nhooks = false", "hook off"),
        ("codex", "home/.codex/config.toml", lambda _: "[", "cannot be read"),
    ],
)
def test_each_problem_is_named_with_a_fix(doctor, top, host, file, change, problem):
    main(["install", host])
    path = top / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(change(path.read_text() if path.exists() else ""))
    status, text = doctor()
    assert (status, problem in text, "Audit log" in text) == (1, True, True)


def test_an_altered_log_is_a_problem(doctor, top):
    log = top / "state/audit.jsonl"
    AuditLog(log).write({"decision": "deny"})
    log.write_text(log.read_text().replace("deny", "allow"))
    status, text = doctor()
    assert (status, "the chain is broken" in text) == (1, True)
