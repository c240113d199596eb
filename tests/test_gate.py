"""The gate's own surface: input, tools, callbacks and handlers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pytest

import gatepost
from gatepost import (
    Allow,
    Ask,
    Deny,
    Gate,
    PolicyError,
    Tool,
    UsageError,
    composite_handler,
    mode_handler,
    path_safety_handler,
    policy,
    rule_based_handler,
    tool,
)
from gatepost.actions import Read, Run, Tree
from gatepost.verdicts import label

MAKE = ("bash", {"command": "make"})


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("name", "input", "says"),
    [
        ("read_file", {}, "`path` is missing"),
        ("read_file", {"path": 5}, "`path` must be a string, not a number"),
        ("read_file", {"path": ""}, "`path` is empty"),
        ("read_file", {"path": "a\0b"}, "`path` holds a NUL"),
        ("read_file", {"path": "a\ud800"}, "`path` is not valid Unicode"),
        ("read_file", {"path": "a/" * 3000}, "`path` is past the limit"),
        ("read_file", {"path": "loop"}, "`path`: `loop` has links that cannot be followed"),
        ("write_file", {"path": "a"}, "`content` is missing"),
        ("bash", {"command": ["ls"]}, "`command` must be a string, not a list"),
        ("bash", {"command": "ls\0"}, "`command` holds a NUL"),
        ("bash", {"command": "ls", "sandbox": False}, "no field `sandbox`"),
        ("bash", "ls", "`input` must be an object"),
        ("other", nested(100), "limit of 64 levels"),
        ("other", {1: 2}, "must be strings"),
        (None, {}, "`tool`"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_invalid_input_is_a_denial_that_names_the_field(workspace, name, input, says):
    (workspace / "loop").symlink_to("loop")
    verdict = Gate(workspace, policy(allow=["*"])).check(name, input)
    assert verdict.decision == "deny"
    assert says in verdict.reason


def test_a_call_s_cwd_only_resolves_its_operands(workspace):
    gate = Gate(workspace, policy(deny=["Read(hr/**)"], allow=["Bash(@known)"], default="mode"))
    places = ["hr", "src", "../outside"]
    assert [gate.check("bash", {"command": "cat pay.csv"}, cwd=cwd).decision for cwd in places] == [
        "deny",
        "allow",
        "ask",
    ]


def test_a_gate_cannot_be_changed_and_serves_many_threads(workspace):
    gate = Gate(workspace, policy(allow=["Bash(@known)"], deny=["Read(vault.ini)"], default="mode"))
    with pytest.raises(AttributeError):
        gate.mode = "yolo"
    commands = ["cat vault.*", "git log | head", "make"] * 100
    with ThreadPoolExecutor(8) as pool:
        decisions = list(pool.map(lambda command: gate.check("bash", {"command": command}).decision, commands))
    assert decisions == ["deny", "allow", "ask"] * 100


def test_every_export_loads():
    assert all(getattr(gatepost, name) for name in gatepost.__all__)


class TestToolDecorator:
    @pytest.fixture
    def deploy(self):
        @tool(kind="write", writes="log")
        def deploy(service: str, stage: Literal["dev", "live"] = "live", log: Path = Path("deploy.log")) -> str:
            """Ship a service."""
            return service

        return deploy

    def test_the_spec_comes_from_the_function(self, deploy):
        assert (deploy.name, deploy.description, deploy.kind) == ("deploy", "Ship a service.", "write")
        assert deploy.input_schema["required"] == ["service"]
        assert deploy.input_schema["properties"]["stage"]["enum"] == ["dev", "live"]

    @pytest.mark.parametrize(
        ("input", "field"),
        [
            ({}, "service"),
            ({"service": 1}, "service"),
            ({"service": "a", "stage": "x"}, "stage"),
            ({"service": "a", "x": 1}, "x"),
        ],
    )
    def test_input_is_validated(self, workspace, deploy, input, field):
        assert f"`{field}`" in Gate(workspace, policy(), tools=[deploy]).check("deploy", input).reason

    @pytest.mark.parametrize(
        "rule", [gatepost.Rule("deny", when={"stage": {"equals": "live"}}), gatepost.Rule("deny", "Edit(*.log)")]
    )
    def test_rules_see_the_defaults(self, workspace, deploy, rule):
        assert (
            Gate(workspace, policy(rules=[rule]), tools=[deploy]).check("deploy", {"service": "a"}).decision == "deny"
        )

    def test_a_plain_function_is_host_trusted(self, workspace):
        def clock() -> int:
            return 0

        assert Gate(workspace, tools=[clock]).check("clock", {}).decision == "allow"

    def test_mistakes_raise(self, workspace, deploy):
        with pytest.raises(PolicyError, match="did you mean `path`"):
            tool(reads="paht")(lambda path: None)
        with pytest.raises(PolicyError, match="did you mean `readonly`"):
            tool(kind="read-only")(lambda: None)
        with pytest.raises(PolicyError, match="not a plain named parameter"):
            tool(lambda *words: None)
        with pytest.raises(PolicyError, match="two tools are named"):
            Gate(workspace, tools=[deploy, deploy])

    def test_a_foreign_schema_is_enforced(self, workspace):
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
        gate = Gate(workspace, tools=[Tool(name="t", input_schema=schema)])
        assert gate.check("t", {"n": 1}).decision == "allow"
        assert "`n`" in gate.check("t", {"n": "1"}).reason


class TestCallbacks:
    def test_the_request(self, workspace):
        seen = []
        gate = Gate(workspace, lambda request: seen.append(request) or "allow", mode="accept-edits")
        gate.check("read_file", {"path": "./code/app.py"})
        gate.check("bash", {"command": "rm notes.txt"})
        read, shell = seen
        assert (read.tool_name, read.input, read.kind, read.side_effect) == (
            "read_file",
            {"path": "src/app.py"},
            "readonly",
            "pure",
        )
        assert (read.destructive, read.affected_paths, read.mode) == (False, ("src/app.py",), "accept-edits")
        assert [(type(action), action.path) for action in read.actions] == [(Read, f"{workspace}/src/app.py")]
        assert (shell.destructive, shell.affected_paths, shell.signal.cancelled) == (True, ("notes.txt",), False)
        assert isinstance(shell.actions[0], Run)
        assert shell.actions[0].argv == ("rm", "notes.txt")

    @pytest.mark.parametrize(("answer", "decision"), [(Ask("why?"), "ask"), (Deny("why?"), "deny")])
    def test_its_message_is_the_reason(self, workspace, answer, decision):
        verdict = Gate(workspace, lambda request: answer).check(*MAKE)
        assert (verdict.decision, verdict.reason) == (decision, "why?")

    def test_an_object_with_check_is_a_policy(self, workspace):
        class Mine:
            def check(self, request):
                return policy(deny=["Bash(make *)"]).check(request)

        gate = Gate(workspace, Mine())
        assert [gate.check("bash", {"command": command}).decision for command in ("make", "ls")] == ["deny", "allow"]

    def test_an_async_one_needs_acheck(self, workspace):
        async def slow(request):
            await asyncio.sleep(0)
            return await composite_handler(inner)(request)

        async def inner(request):
            return "ask"

        gate = Gate(workspace, slow)
        assert asyncio.run(gate.acheck(*MAKE)).decision == "ask"
        with pytest.raises(UsageError, match="acheck"):
            gate.check(*MAKE)

    def test_it_cannot_lift_path_safety(self, workspace):
        for path, decision in ((".env", "ask"), ("../outside/data.txt", "deny")):
            assert Gate(workspace, lambda request: "allow").check("read_file", {"path": path}).decision == decision
            gate = Gate(workspace, lambda request, path=path: Allow({"path": path}))
            assert gate.check("read_file", {"path": "notes.txt"}).decision == decision

    def test_rewriters_chain_and_an_earlier_callback_sees_the_end(self, workspace):
        def append(word):
            return lambda request: Allow({"command": f"{request.input['command']} {word}"})

        assert Gate(workspace, composite_handler(append("a"), append("b"))).check(*MAKE).input == {
            "command": "make a b"
        }
        picky = lambda request: "deny" if "b" in request.input["command"] else "allow"  # noqa: E731
        assert Gate(workspace, composite_handler(picky, append("b"))).check(*MAKE).decision == "deny"

    @pytest.mark.parametrize(
        "allow",
        [Allow(effects=[{"kind": "x"}]), Allow(effects=[{"type": object()}]), Allow(updated_permissions=["bash"]),
         Allow(updated_permissions=[gatepost.AddRules("allow", ["Bash("])]), Allow(updated_input="ls")],
    )  # fmt: skip
    def test_an_allow_that_cannot_be_used_denies(self, workspace, allow):
        assert Gate(workspace, lambda request: allow).check(*MAKE).decision == "deny"

    def test_something_that_is_no_policy_raises(self, workspace):
        with pytest.raises(PolicyError, match="not a policy"):
            Gate(workspace, ["bash"])


class TestHandlers:
    @pytest.mark.parametrize("wrap", [lambda handler: handler, lambda handler: lambda request: handler(request)])
    @pytest.mark.parametrize(
        ("handler", "decisions"),
        [
            (mode_handler("accept-edits"), "allow ask"),
            (mode_handler("plan"), "deny deny"),
            (path_safety_handler(), "allow allow"),
            (rule_based_handler(ask=["write_file"], deny=["Bash(make *)"]), "ask deny"),
            (composite_handler(mode_handler("default"), rule_based_handler(deny=["bash"])), "ask deny"),
            (
                composite_handler(mode_handler("default"), rule_based_handler(deny=["bash"]), strategy="first-wins"),
                "ask ask",
            ),
            (
                composite_handler(path_safety_handler(), rule_based_handler(deny=["bash"]), strategy="first-wins"),
                "allow deny",
            ),
        ],
    )
    def test_they_answer_alike_directly_and_from_a_callback(self, workspace, wrap, handler, decisions):
        gate = Gate(workspace, wrap(handler))
        calls = [("write_file", {"path": "a", "content": ""}), MAKE]
        assert " ".join(gate.check(*call).decision for call in calls) == decisions

    def test_mistakes_raise(self):
        with pytest.raises(PolicyError, match="did you mean `first-wins`"):
            composite_handler(policy(), strategy="first_wins")
        with pytest.raises(PolicyError, match="nothing to compose"):
            composite_handler()


@pytest.mark.parametrize("line", ['eval "$x"', "cd src && make", "timeout 5 make"])
def test_the_reason_for_an_allow_is_not_that_of_a_part_which_needs_no_rule(workspace, line):
    assert Gate(workspace, policy()).check("bash", {"command": line}).reason.endswith("the default is allow")


def test_no_tool_may_change_the_sandboxes_own_files_though_tmp_is_a_root(workspace):
    gate = Gate(workspace, "bypass-permissions", roots=["/tmp"])
    paths = ("/tmp/gatepost-sandbox-1000/commands/a/plan", "/tmp/gatepost-notes")
    assert [gate.check("write_file", {"path": path, "content": ""}).decision for path in paths] == ["deny", "allow"]


def test_a_recursive_read_of_the_whole_disk_is_shown_with_one_slash():
    shown = [label(Read(path, path, tree=Tree()), "/srv") for path in ("/", "/etc", "/srv")]
    assert shown == [("read", "/"), ("read", "/etc/"), ("read", "./")]
