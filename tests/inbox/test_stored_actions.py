"""An approver's rule fares against a stored request just as it would in the engine."""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from gatepost import Gate, Inbox, Rule, policy
from gatepost.inbox import shown_request
from gatepost.inbox.stored_actions import StoredActions, pack
from gatepost.stores import open_store
from gatepost.stores.records import Summary

LINES = [
    "git status", "git push -n --no-dry-run", "git push --dry-run", "rm -rf build", "make $x", 'make "$x"', "cd src",
    "FOO=1 timeout 5 make check", "sed -i s/a/b/ notes.txt", "curl https://a.example.org", 'eval "$x"', "cat $f > out",
]  # fmt: skip
RULES = [
    "bash", "Bash(*)", "Bash(@known)", "Bash(@sandboxed)", "Bash(git *)", "Bash(git push -n *)", "Bash(make * )",
    "Bash(make ?*)", "Bash(cd *)", "Bash(FOO=1 make *)", "Bash(sed *)", "Bash(sed -i *)", "Bash(rm *)", "Edit(**)",
    "Read(**)", "Delete(build)", "WebFetch(domain:*.example.org)",
]  # fmt: skip


@pytest.mark.parametrize("sandboxed", [False, True])
@pytest.mark.parametrize("line", LINES)
def test_a_rule_covers_the_stored_actions_just_when_it_covers_the_real_ones(workspace, line, sandboxed):
    call = replace(Gate(workspace).state(), sandboxed=sandboxed).analyse("bash", {"command": line})
    asks = [action for action in call.actions if not getattr(action, "free", False)]
    stored = msgspec.json.decode(msgspec.json.encode(pack(asks, call)), type=StoredActions)
    stored_asks, stored_call = stored.unpack("bash", call.input)
    for rule in (Rule("allow", text) for text in RULES):
        assert [rule.allows(a, stored_call) for a in stored_asks] == [rule.allows(a, call) for a in asks], rule


def test_an_approval_given_before_an_upgrade_is_taken_after_it(local):
    """The sample is the text that b8d1b8b filed for this call."""
    text = (Path(__file__).parents[1] / "samples/request-v1.json").read_text().strip()
    text = text.replace("<home>", str(Path.home()))
    summary = Summary(tool="bash", text="", agent="main", requester="ci@runner", workspace="/srv/app")
    with open_store().request(text, summary, session="s", call_id="c") as id:
        local.desk.approve(id, scope="session", rule="Bash(git push *)")
    inbox = Inbox(requester="ci@runner", expires=5)
    session = Gate("/srv/app", policy(default="ask")).sync_session(on_approval=inbox)
    assert session.authorize("bash", json.loads(text)["input"]).outcome == "allowed"


def test_a_request_from_a_newer_release_says_so():
    assert "from a newer release of gatepost" in shown_request.read('{"tool": 1, "v": 2}').reason
    assert shown_request.read('{"tool": 1, "v": 1}').reason == "the request is damaged"
