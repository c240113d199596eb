"""Policies, layers and callbacks where two of them meet."""

import json

import pytest

from gatepost import (
    AddRules,
    Allow,
    Ask,
    Deny,
    Gate,
    RemoveRules,
    Rule,
    compose_policies,
    mode_handler,
    permission_file_policy,
    policy,
)
from gatepost.errors import PolicyError
from gatepost.rules.syntax import MAX_LENGTH
from gatepost.tools.spec import Tool

READ = "read_file", {"path": "notes.txt"}
WRITE = "write_file", {"path": "notes.txt", "content": ""}
RUN = "bash", {"command": "frob"}


def layered(workspace, **layers):
    files = {f"{name}_file": workspace.parent / f"{name}.json" for name in ("user", "project", *layers)}
    for name, table in layers.items():
        files[f"{name}_file"].write_text(json.dumps(table))
    return permission_file_policy(workspace, **files)


def decisions(gate):
    verdicts = [gate.check(*call) for call in (READ, WRITE, RUN)]
    assert not any(verdict.deciding.fault for verdict in verdicts)
    return " ".join(verdict.decision for verdict in verdicts)


@pytest.mark.parametrize(
    ("layers", "chosen", "mode", "expected"),
    [
        ({}, "accept-edits", "accept-edits", "allow allow ask"),
        ({"user": {"mode": "plan"}}, "accept-edits", "accept-edits", "allow allow ask"),
        ({"user": {"default": "allow"}}, "default", "default", "allow allow allow"),
        ({"user": {"default": "allow"}, "project": {"mode": "yolo"}}, None, "default", "allow allow allow"),
        ({"user": {"mode": "yolo"}, "project": {"mode": "accept-edits"}}, None, "accept-edits", "allow allow ask"),
        ({"user": {"mode": "yolo"}, "project": {"default": "ask"}}, None, "bypass-permissions", "ask ask ask"),
        ({"project": {"mode": "yolo", "default": "allow"}}, None, "default", "allow ask ask"),
        ({"project": {"mode": "plan"}}, "yolo", "plan", "allow deny deny"),
        ({"managed": {"mode": "accept-edits"}}, "yolo", "accept-edits", "allow allow ask"),
        ({"managed": {"sealed": True}}, "yolo", "default", "allow ask ask"),
        ({"managed": {"sealed": True}}, "plan", "plan", "allow deny deny"),
        ({"managed": {"sealed": True, "default": "allow"}}, "yolo", "default", "allow allow allow"),
        ({"user": {"sealed": True}}, "yolo", "bypass-permissions", "allow allow allow"),
    ],
)
def test_the_strictest_mode_and_default_hold(workspace, layers, chosen, mode, expected):
    gate = Gate(workspace, layered(workspace, **layers), mode=chosen)
    assert (gate.mode, decisions(gate)) == (mode, expected)


@pytest.mark.parametrize(
    ("project", "ignored"),
    [
        ({"deny": ["frob"], "ask": ["other"]}, None),
        ({"mode": "plan"}, None),
        ({"default": "mode"}, None),
        ({"default": "ask"}, None),
        ({"mode": "yolo"}, "the mode `bypass-permissions`"),
        ({"default": "allow"}, "the default `allow`"),
        ({"allow": ["frob"]}, "the allow rule `frob`"),
        ({"dry_run": True}, "`dry_run`"),
    ],
)
def test_only_what_has_no_effect_is_listed_as_ignored(workspace, top, project, ignored):
    note = f"{top}/project.json: {ignored} is ignored, as a project's policy can only restrict"
    assert layered(workspace, project=project).status().ignored == ((note,) if ignored else ())


def test_a_composed_policy_follows_a_changed_file(workspace, top):
    gate = Gate(workspace, compose_policies(layered(workspace, user={"default": "allow"}), policy()))
    assert decisions(gate) == "allow allow allow"
    (top / "user.json").write_text('{"default": "allow", "mode": "plan"}')
    assert (gate.mode, decisions(gate)) == ("plan", "allow deny deny")


def test_a_composed_policy_lists_an_allow_only_if_every_member_has_it():
    both = compose_policies(policy(allow=["a", "b"], ask="c"), policy(allow="a", deny="d"))
    assert {entry.name for entry in both.entries()} == {"a", "c", "d"}


@pytest.mark.parametrize(
    ("mine", "other", "shared"),
    [
        ({"roots": ["../outside"]}, {}, "deny"),
        ({}, {"roots": ["../outside"]}, "deny"),
        (*[{"roots": ["../outside"]}] * 2, "allow"),
    ],
)
def test_a_root_counts_only_if_every_member_grants_it(workspace, top, mine, other, shared):
    members = []
    for name, table in (("mine", mine), ("other", other)):
        (top / f"{name}.json").write_text(json.dumps(table))
        members.append(permission_file_policy(workspace, user_file=top / f"{name}.json"))
    gate = Gate(workspace, compose_policies(*members))
    assert gate.check("read_file", {"path": "../outside/data.txt"}).decision == shared


@pytest.mark.parametrize(("default", "expected"), [(None, "allow allow allow"), ("mode", "allow ask ask")])
def test_a_child_s_policy_without_a_default_leaves_the_matter_to_its_parent(workspace, default, expected):
    assert decisions(Gate(workspace, policy(default=default).for_child(), mode="default")) == expected


def test_a_child_s_file_policy_keeps_its_default(workspace):
    child = layered(workspace, user={"default": "deny"}).current().for_child()
    assert decisions(Gate(workspace, child)) == "deny deny deny"


def test_plan_mode_as_a_handler_denies_a_trusted_tool_that_only_reads(workspace):
    gate = Gate(workspace, mode_handler("plan"), tools=[Tool(name="look", reads="path")])
    assert gate.check("look", {"path": "notes.txt"}).decision == "deny"


@pytest.mark.parametrize(
    "answer",
    [
        Allow(effects=({"type": "note"},), updated_permissions=(AddRules("ask", ("a",)), RemoveRules(("b",)))),
        Allow(updated_input={"command": "other"}),
        Ask("why"),
        Deny("why"),
        Deny("why", interrupt=True),
    ],
)
def test_a_policy_called_as_a_callback_passes_on_all_of_its_member_s_answer(workspace, answer):
    heard = []
    inner = compose_policies(lambda _: answer)
    Gate(workspace, lambda request: heard.append(inner(request)) or "allow").check(*RUN)
    assert heard == [answer]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [("deny", "denied by the permission callback"), ("ask", "the permission callback asks for approval")],
)
def test_a_bare_answer_still_has_a_reason(workspace, answer, reason):
    assert Gate(workspace, lambda _: answer).check(*RUN).reason == reason


@pytest.mark.parametrize("path", ["docs/a.md", "<ws>/docs/a.md"])
def test_a_rewritten_path_starts_at_the_workspace_whatever_the_call_s_directory(workspace, path):
    gate = Gate(workspace, lambda _: Allow({"path": path.replace("<ws>", str(workspace))}))
    assert gate.check(*READ, cwd="src").input == {"path": f"{workspace}/docs/a.md"}


@pytest.mark.parametrize(
    ("permission", "source", "rule"),
    [
        ("default", "mode", None),
        (policy(default="ask"), "default", None),
        (policy(ask="Bash(frob)"), "policy", "Bash(frob)"),
    ],
)
def test_a_finding_says_where_it_came_from(workspace, permission, source, rule):
    finding = Gate(workspace, permission).check(*RUN).deciding
    assert (finding.decision, finding.source, finding.rule, finding.liftable) == ("ask", source, rule, rule is None)


def test_among_equal_findings_a_rule_s_gives_the_reason(workspace):
    verdict = Gate(workspace, policy(deny="Bash(frob)", default="deny")).check("bash", {"command": "a; frob; b"})
    assert verdict.reason == "run `frob`: denied by rule `Bash(frob)`"


def test_what_stands_beside_a_refusal_is_not_shown_as_allowed(workspace):
    verdict = Gate(workspace, policy()).check("bash", {"command": "frob > .gatepost/policy.toml"})
    assert sorted(finding.decision for finding in verdict.findings) == ["ask", "deny"]


@pytest.mark.parametrize("rules", [["read_file"], "read_file", [Rule("deny", "a"), None]])
def test_what_is_not_a_rule_is_refused(rules):
    with pytest.raises(PolicyError, match="not a rule"):
        policy(rules=rules)


def test_a_file_that_is_nested_too_deeply_denies_with_that_reason(workspace, top):
    (top / "user.json").write_text("[" * 200_000)
    verdict = Gate(workspace, layered(workspace)).check(*READ)
    assert verdict.decision == "deny"
    assert "nested too deeply" in verdict.reason


@pytest.mark.parametrize(
    ("inline", "expected"),
    [({"inline_rules": [Rule("deny", "read_file")]}, "deny ask ask"), ({"default": "deny"}, "deny deny deny")],
)
def test_inline_rules_and_an_inline_default_each_count_alone(workspace, inline, expected):
    assert decisions(Gate(workspace, permission_file_policy(workspace, **inline))) == expected


def test_with_no_file_and_nothing_inline_there_is_no_layer(top):
    assert permission_file_policy(top).status().layers == ()


def test_a_call_that_no_callback_saw_can_be_denied_by_a_policy_called_as_one(workspace):
    inner = policy(default="deny")
    verdict = Gate(workspace, lambda request: inner(request)).check(*RUN)
    assert (verdict.decision, verdict.deciding.fault) == ("deny", False)


def test_an_interrupt_is_heard_behind_an_earlier_allow(workspace):
    heard = []
    inner = compose_policies(lambda _: "allow", lambda _: Deny("stop", interrupt=True))
    Gate(workspace, lambda request: heard.append(inner(request)) or "allow").check(*RUN)
    assert heard == [Deny("stop", interrupt=True)]


def test_callbacks_that_undo_each_other_s_rewrites_close_the_gate(workspace):
    def first(request):
        return Allow({"command": "c"}) if request.input["command"] == "b" else "allow"

    verdict = Gate(workspace, compose_policies(first, lambda _: Allow({"command": "b"}))).check(*RUN)
    assert (verdict.decision, verdict.deciding.fault) == ("deny", True)
    assert "keep rewriting" in verdict.reason


def test_a_rewritten_command_is_not_taken_for_a_path(workspace):
    gate = Gate(workspace, lambda _: Allow({"command": "other"}))
    assert gate.check(*RUN, cwd="src").input == {"command": "other"}


def test_a_rewritten_path_stays_as_given_when_the_call_is_made_in_the_workspace(workspace):
    assert Gate(workspace, lambda _: Allow({"path": "docs/a.md"})).check(*READ).input == {"path": "docs/a.md"}


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: compose_policies(dict), "is not a policy"),
        (lambda: policy(deny=5), "a string or a list of strings"),
        (lambda: policy(deny={"a": 1}), "a string or a list of strings"),
        (lambda: policy(deny=f"Bash({'a' * MAX_LENGTH})"), "past the limit"),
        (lambda: Rule("deny", when={1: {"equals": 1}}), "not a dot-path"),
    ],
)
def test_an_author_s_mistake_is_named(build, problem):
    with pytest.raises(PolicyError, match=problem):
        build()


@pytest.mark.parametrize(("tool", "input"), [("", {}), ("send", {"to": "notes.txt"}), ("send", {"to": 5})])
def test_invalid_input_is_denied_and_is_no_fault(workspace, tool, input):
    verdict = Gate(workspace, policy(), tools=[Tool(name="send", reads="to.path")]).check(tool, input)
    assert (verdict.decision, verdict.deciding.fault) == ("deny", False)
    assert verdict.reason.startswith("invalid input")


def test_a_callback_s_ask_is_one_that_a_rule_could_lift(workspace):
    liftable = {
        answer: Gate(workspace, lambda _, a=answer: a).check(*RUN).deciding.liftable
        for answer in ("allow", "ask", "deny")
    }
    assert liftable == {"allow": False, "ask": True, "deny": False}


def test_a_policy_called_as_a_callback_does_not_rewrite_input_that_it_only_judged(workspace):
    inner = policy()
    assert Gate(workspace, lambda request: inner(request)).check(*READ, cwd="src").input == READ[1]


def test_a_policy_file_s_test_has_a_command_or_an_input_but_not_both(workspace):
    (error,) = layered(workspace, user={"tests": [{"command": "ls", "input": {}, "expect": "ask"}]}).status().errors
    assert "either `command` or `tool`" in str(error)


def test_a_dry_run_does_not_lift_the_denial_of_invalid_input(workspace):
    with Gate(workspace, policy()).sync_session(dry_run=True) as session:
        assert session.authorize("read_file", {"path": 5}).outcome == "denied"


def test_a_child_s_composed_policy_still_restricts(workspace):
    assert decisions(Gate(workspace, compose_policies(lambda _: "deny").for_child())) == "deny deny deny"


def test_a_deny_on_a_tool_s_name_keeps_its_classes_of_letters(workspace):
    gate = Gate(workspace, policy(deny="[!a-z]*"))
    assert [gate.check(name, {}).decision for name in ("Task", "task")] == ["deny", "allow"]


@pytest.mark.parametrize("answer", [Allow(effects=[{}]), Allow(updated_permissions=["a"])])
def test_an_allow_that_cannot_be_used_closes_the_gate_and_says_why(workspace, answer):
    verdict = Gate(workspace, lambda _: answer).check(*RUN)
    assert verdict.decision == "deny"
    assert "cannot be used" in verdict.reason


@pytest.mark.parametrize(
    ("layers", "why"),
    [
        ({"user": {"sealed": True}}, "only a managed policy can seal"),
        ({"managed": {"sealed": True}, "user": {"allow": ["a"]}}, "the managed policy is sealed"),
    ],
)
def test_an_ignored_setting_says_why(workspace, layers, why):
    (note,) = layered(workspace, **layers).status().ignored
    assert note.endswith(why)


def test_a_user_s_dry_run_suspends_no_managed_rule(workspace):
    files = layered(workspace, managed={"deny": ["read_file"]}, user={"dry_run": True, "deny": ["write_file"]})
    with Gate(workspace, files).sync_session() as session:
        assert [session.authorize(*call).outcome for call in (READ, WRITE)] == ["denied", "allowed"]


def test_a_policy_called_as_a_callback_leaves_safety_s_asks_to_the_gate(workspace):
    heard = []
    gate = Gate(workspace, lambda request: heard.append(policy()(request)) or "allow")
    assert (gate.check("read_file", {"path": ".env"}).decision, heard) == ("ask", [Allow()])


def test_a_rule_s_name_shows_its_conditions():
    assert Rule("deny", tool="pay", when={"to": {"equals": "a"}}).name == "pay when to"
