"""What users stored with an earlier release still opens. Audit and store samples lie with their own tests."""

import json
from pathlib import Path

import msgspec
import pytest

from gatepost import Gate, UsageError
from gatepost.cli import main
from gatepost.hosts.frameworks.bridge import AskedQuestion

SAMPLES = Path(__file__).parent / "samples"


def test_a_version_1_policy(workspace, capsys):
    assert main(["test", "--policy", str(SAMPLES / "policy-v1.toml"), "--workspace", str(workspace)]) == 0
    assert "8 passed, 0 failed" in capsys.readouterr().out


def test_a_version_1_handoff():
    session = Gate("/srv/app").sync_session(resume=json.loads((SAMPLES / "handoff-v1.json").read_text()))
    calls = [("bash", {"command": command}) for command in ("make check", "npm test", "make")]
    calls += [("write_file", {"path": path, "content": ""}) for path in ("a.txt", "LICENSE")]
    assert [session.authorize(*call).allowed for call in calls] == [True, True, False, True, False]
    assert session.id == "0123456789abcdef"


def test_a_handoff_holds_a_workspace_whose_name_is_not_utf_8():
    gate = Gate("/srv/caf\udce9")
    saved = json.loads(json.dumps(gate.sync_session().handoff()))
    assert gate.sync_session(resume=saved).id == saved["session"]
    with pytest.raises(UsageError, match="not what `handoff` returned"):
        gate.sync_session(resume=saved | {"mode": "\udce9"})


def test_a_policy_from_a_newer_release_says_so_whatever_keys_it_has(top, capsys):
    (top / "new.toml").write_text("version = 2\nnew_key = true\n")
    assert main(["check", "--policy", str(top / "new.toml"), "ls"]) == 2
    assert "from a newer release of gatepost" in capsys.readouterr().err


def test_a_handoff_from_a_newer_release_says_so_whatever_keys_it_has():
    with pytest.raises(UsageError, match="from a newer release of gatepost: it has version 2"):
        Gate().sync_session(resume={"new_key": True, "v": 2})


def test_the_question_in_a_version_1_paused_graph():
    question = msgspec.convert({"given": "a", "asked": "b", "reason": "c"}, AskedQuestion)
    assert (question.call_digest, question.asks_digest) == ("a", "b")
