"""Each event names the policy that judged its call."""

import os
import subprocess
import sys

from gatepost import Approvers, Gate, Rule, compose_policies, mode_handler, permission_file_policy, policy


def digest_in_event(workspace, permission):
    events = []
    Gate(workspace, permission).sync_session(on_event=events.append).authorize("bash", {"command": "make"})
    return events[0]["policy"]


def test_it_follows_what_the_files_say_and_not_their_layout_or_place(workspace, top):
    def digest(text, name="one.toml", project=""):
        (top / name).write_bytes(text.encode())
        (workspace / ".gatepost/policy.toml").write_text(project)
        files = permission_file_policy(workspace, user_file=top / name)
        assert digest_in_event(workspace, files) == files.digest
        return files.digest

    text = 'allow = ["Bash(make *)"]\n'
    assert digest(text) == digest(f"\ufeff# Builds.\r\n\r\n{text}", "two.toml")
    others = [digest(text.replace("allow", "deny")), digest(text, project="dry_run = true"), digest("", project=text)]
    assert len({digest(text), *others, digest(f"{text}[")}) == 5


def test_it_changes_when_a_file_does_during_a_session(workspace):
    events = []
    session = Gate(workspace, permission_file_policy(workspace)).sync_session(on_event=events.append)
    for text in ("", 'deny = ["bash"]', ""):
        (workspace / ".gatepost/policy.toml").write_text(f"version = 1\n{text}")
        session.authorize("bash", {"command": "make"})
    assert events[0]["policy"] == events[2]["policy"] != events[1]["policy"]


def test_policies_in_code_differ_by_every_part(workspace):
    def first(request):
        return "allow"

    def second(request):
        return "allow"

    rules = [{}, {"quorum": 2}, {"when": {"a": {"equals": 1}}}, {"when": {"a": {"equals": "1"}}}, {"where": first}]
    policies = [
        None,
        mode_handler("plan"),
        mode_handler("yolo"),
        first,
        second,
        policy(),
        policy(default="ask"),
        compose_policies(first, second),
    ]
    policies += [policy(approvers=[Approvers("ada", "*")]), *(policy(rules=[Rule("ask", "x", **r)]) for r in rules)]
    assert len({digest_in_event(workspace, permission) for permission in policies}) == len(policies)


def test_it_is_the_same_in_every_process():
    code = "from gatepost import *; print(policy(rules=[Rule('ask', 'x', where=callable)], deny=['a', 'b']).digest)"
    runs = [{**os.environ, "PYTHONHASHSEED": seed} for seed in "12"]
    assert len({subprocess.check_output([sys.executable, "-c", code], env=env) for env in runs}) == 1
