"""Children can only tighten; and what runs is what was judged."""

import asyncio
import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost import AddRules, Allow, Approval, Gate, Rule, Tool, compose_policies, permission_file_policy, policy
from gatepost.policies.modes import MODES
from gatepost.verdicts import STRICTNESS

READ = "read_file", {"path": "notes.txt"}
CALLS = [
    READ,
    *(("read_file", {"path": path}) for path in (".env", "hr/pay.csv")),
    *(("write_file", {"path": path, "content": ""}) for path in ("src/b", "hr/b")),
    ("delete_file", {"path": "notes.txt"}),
    *(("bash", {"command": line}) for line in ("ls", "true", "cat hr/* > b", "rm -rf build", "$x", "curl a.example")),
    ("stranger", {}),
]
RULES = ["*", "bash", "Bash(@known)", "Bash(rm *)", "Read(hr/**)", "Read(./.env)", "Edit(**)", "Edit(src/**)"]

some_rules = st.lists(st.sampled_from(RULES), max_size=2)
defaults = st.sampled_from([None, "allow", "ask", "deny", "mode"])
modes = st.sampled_from([None, *MODES])
callbacks = st.sampled_from(
    [
        lambda request: "allow",
        lambda request: "allow" if request.mode == "plan" else "ask",
        lambda request: Allow(updated_permissions=[AddRules("allow", ["*"])]) if request.kind == "readonly" else "ask",
    ]
)
policies = st.builds(policy, allow=some_rules, ask=some_rules, deny=some_rules, default=defaults)
permissions = st.one_of(policies, callbacks, st.builds(compose_policies, policies, callbacks), modes)
tool_lists = st.none() | st.lists(st.sampled_from(["bash", "*_file", "read_file", "*"]), max_size=2)


@settings(max_examples=120)
@given(
    permission=permissions,
    mode=modes,
    terms=st.lists(st.tuples(permissions, tool_lists, modes), min_size=1, max_size=4),
)
def test_no_child_can_do_what_an_ancestor_may_not(workspace, permission, mode, terms):
    line = [Gate(workspace, permission, mode=mode).sync_session()]
    for own, tools, own_mode in terms:
        line.append(line[-1].child("child", permission=own, tools=tools, mode=own_mode))
    for session in line:  # so that the callbacks have added their rules
        session.authorize(*READ)
    for call in CALLS:
        strictness = [STRICTNESS[session.authorize(*call).verdict.decision] for session in line]
        assert strictness == sorted(strictness), call


def test_a_child_tightens_by_policy_tools_and_mode(bench):
    session = bench.open("accept-edits")
    assert bench.write(session.child("a", permission=policy(deny=["bash"]))).ran
    assert not bench.write(session.child("b", permission=policy(deny=["write_file"])).child("c", permission="yolo")).ran
    assert bench.write(session.child("d", mode="default")).verdict.decision == "ask"
    reader = session.child("e", tools=["read_file", "g*"]).child("f", tools=["*"])
    assert sorted(reader.tools) == ["glob", "grep", "read_file"]
    assert "does not have the tool `write_file`" in bench.write(reader).text


def test_a_child_follows_the_live_policy_and_mode(bench):
    session = bench.open(permission_file_policy(bench.workspace), mode="accept-edits")
    child = session.child("a", mode="yolo").child("b")
    assert bench.write(child).ran
    session.set_mode("plan")
    assert (child.mode, bench.write(child).ran) == ("plan", False)
    (bench.workspace / ".gatepost/policy.toml").write_text('deny = ["read_file"]')
    assert not bench.call(child, *READ).ran


def test_a_childs_rules_lift_its_own_asks_and_never_an_ancestors(bench):
    def callback(request):
        return Allow(updated_permissions=[AddRules("allow", ["*"])]) if request.kind == "readonly" else "ask"

    session = bench.open("accept-edits")
    child, sibling = (session.child(name, permission=bench.fn(callback)) for name in "ab")
    assert bench.call(child, *READ).ran
    assert (bench.write(child).ran, bench.write(sibling).ran) == (True, False)
    assert [bench.call(each, "bash", {"command": "ls"}).ran for each in (child, session)] == [False, False]


def test_the_rules_of_a_parents_rewriting_callback_are_the_parents(bench):
    def callback(request):
        return Allow(request.input | {"content": "rewritten"}, (), [AddRules("deny", ["read_file"])])

    session = bench.open(callback)
    assert bench.write(session.child("a", permission=policy())).ran
    assert bench.do(session, "handoff")["rules"] == [["deny", "read_file"]]


def test_a_childs_rewrite_is_judged_by_its_ancestors(bench):
    rewrite = bench.fn(lambda request: Allow({"path": "hr/b", "content": ""}))
    assert not bench.write(bench.open(policy(deny=["Edit(hr/**)"])).child("a", permission=rewrite)).ran
    assert not bench.exists("hr/b")


def spoil(value):
    """Change every part of `value` that can be changed."""
    for item in list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ():
        spoil(item)
    if isinstance(value, dict):
        value["spoilt"] = True
    elif isinstance(value, list):
        value.append("spoilt")


keys = st.sampled_from("abc")
values = st.recursive(
    st.integers(0, 9) | keys, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=5
)
inputs = st.dictionaries(keys, values)


@pytest.mark.parametrize("kind", ["session", "sync_session"])
@settings(max_examples=60)
@given(given_input=inputs, rewrite=st.none() | inputs, edit=st.none() | inputs)
def test_nobody_changes_what_runs_by_changing_input_in_place(workspace, kind, given_input, rewrite, edit):
    given_input, rewrite, edit = (copy.deepcopy(each) for each in (given_input, rewrite, edit))
    expected = copy.deepcopy(next(each for each in (edit, rewrite, given_input) if each is not None))
    held, ran, logged, approved = [given_input], [], [], []

    def meddle(*more):
        held.extend(more)
        spoil(held[:])

    def callback(request):
        meddle(request.input)
        return Allow(None if approved else rewrite)

    def approver(request):
        approved.append(True)
        meddle(request.input, request.verdict.input, rewrite)
        return Approval("allow", updated_input=edit)

    def on_event(event):
        logged.append(copy.deepcopy(event["input"]))
        meddle(event, edit)

    probe = Tool(name="probe", check=meddle, destructive=meddle, run=lambda input, context: ran.append(input))
    permission = compose_policies(callback, policy(rules=[Rule("deny", where=meddle)], default="ask"))
    session = getattr(Gate(workspace, permission, tools=[probe]), kind)(on_approval=approver, on_event=on_event)
    result = session.call("probe", given_input)
    result = asyncio.run(result) if kind == "session" else result
    assert ran == logged == [result.input] == [expected]


@pytest.mark.parametrize("source", ["chosen", "file", "parent", "parent's file"])
def test_a_child_s_allow_rule_earns_no_exception_from_an_ancestor_s_plan_mode(top, workspace, source):
    (top / "plan.toml").write_text('mode = "plan"\ndefault = "allow"\nallow = ["Bash(pwd)"]')
    from_file = permission_file_policy(workspace, user_file=top / "plan.toml")
    in_code = policy(allow=["Bash(pwd)"], default="allow")
    gate = Gate(workspace, from_file if source == "file" else in_code, mode="plan" if source == "chosen" else None)
    parent = gate.sync_session().child(
        "parent",
        permission=from_file if source == "parent's file" else None,
        mode="plan" if source == "parent" else None,
    )
    for session in (parent, parent.child("helper", permission=policy(allow=["Bash(@known)"]))):
        assert [session.authorize("bash", {"command": line}).allowed for line in ("ls", "pwd")] == [False, True]


def test_no_callback_hears_of_a_tool_that_an_ancestor_lacks(workspace):
    heard = []
    parent = Gate(workspace).sync_session().child("parent", tools=["grep"])
    result = parent.child("helper", permission=lambda request: heard.append(request) or "allow").authorize(*READ)
    assert (result.verdict.reason, heard) == ("the agent `main/parent/helper` does not have the tool `read_file`", [])
