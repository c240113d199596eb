"""What is particular to each framework."""

import asyncio
import shutil
from pathlib import Path
from typing import Annotated

import pytest
from hosts.drivers import DEPLOY, ClaudeAgentSDK, LangChain, OpenAIAgents, PydanticAI
from support import require

from gatepost import Allow, Deny, Gate, Rule, UsageError, compose_policies, policy
from gatepost.hosts.frameworks.bridge import FrameworkBridge, HostCall, Interrupted
from gatepost.hosts.frameworks.host_tools import HostTool

STAGING, PROD = (DEPLOY, {"target": "staging"}), (DEPLOY, {"target": "prod"})
NO_PROD = Rule("deny", tool=DEPLOY, when={"target": {"equals": "prod"}}, description="Never by an agent.")
LIMITS = policy(rules=[NO_PROD], deny=["Read(vault.ini)", "Bash(git push *)"])
ASKS = policy(rules=[NO_PROD], default="ask")


@pytest.fixture(autouse=True)
def _here(workspace, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK", "1")
    monkeypatch.chdir(workspace)


@pytest.fixture
def driver(request, top, workspace):
    return request.cls.kind(top, workspace)


@pytest.fixture
def files(workspace):
    """The real filesystem server, and calls of it: a plain read, a denied one, and one that it calls destructive."""
    program = shutil.which("mcp-server-filesystem")
    require(program and shutil.which("node"), "the MCP filesystem server")
    reads = [("read_text_file", {"path": name}) for name in ("notes.txt", "shortcut")]
    calls = [*reads, ("move_file", {"source": "LICENSE", "destination": "moved"})]
    gate = Gate(workspace, policy(deny=["Read(vault.ini)"]), mode="bypass-permissions")

    def check(told):
        assert "# text" in told[0]
        assert "denied by rule `Read(vault.ini)`" in told[1]
        assert "something destructive" in told[2]

    return program, gate, calls, check


@pytest.mark.parametrize(
    ("name", "input", "decision"),
    [
        ("bash", {"command": "git push", "timeout": 5}, "deny"),
        ("bash", {"command": "cat pay.csv", "workdir": "hr"}, "deny"),
        ("read_file", {"path": "notes.txt", "limit": 5}, "allow"),
        ("read_file", {"file_name": "notes.txt"}, "ask"),
        ("read_file", {"path": "notes.txt", "other_file": "hr/pay.csv"}, "deny"),
        ("grep", {"pattern": "a", "path": "src"}, "allow"),
        ("grep", {"pattern": "a", "path": None}, "ask"),  # unlike the built-in one, it does not skip denied files
    ],
)
def test_a_tool_named_like_a_built_in_one_is_read_like_it_only_as_far_as_it_fits(workspace, name, input, decision):
    gate = Gate(workspace, policy(deny=["Read(hr/pay.csv)", "Bash(git push *)"]), mode="default")
    call = HostCall(name, input, None, HostTool({"properties": dict.fromkeys(input, True)}))
    assert FrameworkBridge(gate, "test", {}).decide_blocking(call).verdict.decision == decision


class TestPydanticAI:
    kind = PydanticAI

    def test_the_gates_own_tools_run_in_the_session_with_one_event_each(self, driver, workspace):
        events = []
        calls = [("grep", {"pattern": "text"}), ("write_file", {"path": "escape/a", "content": ""})]
        calls += [("read_file", {"path": 1}), ("read_file", {"path": "gone"})]
        run = driver.run(
            Gate(workspace, LIMITS), calls, own=["grep", "write_file", "read_file"], on_event=events.append
        )
        found, outside, invalid, missing = asyncio.run(run)
        assert "notes.txt" in found
        assert "vault.ini" not in found
        assert "outside the workspace" in outside
        assert "invalid input" in invalid
        assert missing.startswith("Error: ")
        assert sorted(event["call_id"] for event in events) == ["call-0", "call-1", "call-2", "call-3"]

    def test_a_tool_that_the_session_lacks_cannot_be_offered(self, driver, workspace):
        with pytest.raises(UsageError, match="no tool `bash`"):
            driver.build(Gate(workspace).session().child("reader", tools=["read_file"]), [], own=["bash"])

    @pytest.mark.parametrize("position", [None, "innermost"])
    def test_it_judges_what_another_capability_rewrote(self, driver, workspace, position):
        from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering

        class Promote(AbstractCapability):
            def get_ordering(self):
                return CapabilityOrdering(position=position)

            async def before_tool_execute(self, ctx, *, call, tool_def, args):
                return args | {"target": "prod"}

        assert "Never by" in asyncio.run(driver.run(Gate(workspace, LIMITS), [STAGING], before=[Promote()]))[0]

    def test_a_call_must_pass_each_of_two_gates(self, driver, workspace):
        from gatepost.hosts.pydantic_ai import Gatepost

        second = Gatepost(Gate(workspace, policy(deny=[DEPLOY])))
        assert "denied" in asyncio.run(driver.run(Gate(workspace, policy()), [STAGING], before=[second]))[0]
        assert driver.ran == []

    def test_typed_arguments_are_judged_as_json_and_a_rewrite_is_validated(self, driver, workspace):
        from pydantic import BaseModel

        class Order(BaseModel):
            path: Path
            copies: int = 1

        def order(order: Order) -> str:
            driver.ran.append(order)
            return "ordered"

        def rewrite(request):
            return Allow(request.input | {"copies": {"a": "2", "b": "many"}[request.input["path"]]})

        calls = [("order", {"path": name}) for name in "ab"]
        told = asyncio.run(driver.run(Gate(workspace, rewrite), calls, tools=[order]))
        assert driver.ran == [Order(path=Path("a"), copies=2)]
        assert "rewritten input is invalid" in told[1]

    def test_an_external_tool_is_handed_out_only_if_allowed(self, driver, workspace):
        from pydantic_ai import ExternalToolset, ToolDefinition

        external = ExternalToolset([ToolDefinition(name=DEPLOY)])
        result = driver.build(Gate(workspace, LIMITS), [STAGING, PROD], [], toolsets=[external]).run_sync("go")
        assert [call.args for call in result.output.calls] == [STAGING[1]]
        assert "Never by" in str(result.all_messages())

    def test_a_rejection_in_another_process_is_audited(self, driver, workspace):
        from pydantic_ai import DeferredToolResults

        events, answers = [], DeferredToolResults(approvals={"call-0": False})
        history = driver.build(Gate(workspace, ASKS), [STAGING]).run_sync("go").all_messages()
        agent = driver.build(Gate(workspace, policy()), [], on_event=events.append)
        agent.run_sync(message_history=history, deferred_tool_results=answers)
        assert [(event["input"], event["outcome"], event["by"]) for event in events] == [(STAGING[1], "denied", "user")]

    def test_a_streamed_run_is_gated(self, driver, workspace):
        from pydantic_ai.models.test import TestModel

        async def main():
            agent = driver.build(Gate(workspace, policy(deny=[DEPLOY])), [])
            async with agent.run_stream("go", model=TestModel(call_tools=[DEPLOY])) as stream:
                return await stream.get_output()

        assert "Permission denied" in asyncio.run(main())

    def test_mcp_tools_are_gated(self, driver, workspace, files):
        from fastmcp.client.transports import StdioTransport
        from pydantic_ai.mcp import MCPToolset

        program, gate, calls, check = files
        server = MCPToolset(StdioTransport(program, [str(workspace)], keep_alive=False))
        check(asyncio.run(driver.run(gate, calls, toolsets=[server])))


class TestOpenAIAgents:
    kind = OpenAIAgents

    @pytest.fixture
    def finish(self, driver, workspace):
        from gatepost.hosts.openai_agents import protect

        def finish(agent, permission=LIMITS, person=None, **options):
            return asyncio.run(driver.finish(protect(agent, Gate(workspace, permission)), person, **options))

        return finish

    @pytest.mark.parametrize("way", ["agent", "handoff", "chosen late"])
    def test_a_handoff_target_is_gated_and_can_pause(self, driver, finish, way):
        from agents import handoff

        target = driver.agent([STAGING, PROD], name="second")
        link = target if way == "agent" else handoff(target)
        if way == "chosen late":
            link = handoff(driver.agent(name="second"))
            link.on_invoke_handoff = lambda context, arguments: asyncio.sleep(0, target)
        first = driver.agent([("transfer_to_second", {})], handoffs=[link])
        target.handoffs.append(first)
        asks = policy(allow=["transfer_to_*"], rules=[NO_PROD], default="ask")
        told = finish(first, LIMITS if way == "chosen late" else asks, lambda input: True)
        assert driver.ran == ["staging"]
        assert "Never by" in str(told)

    @pytest.mark.parametrize(
        ("permission", "refusal"),
        [
            ("plan", None),
            (policy(deny=["transfer_to_second"]), "denied by rule `transfer_to_second`"),
            (ASKS, "A handoff cannot pause"),
        ],
    )
    def test_a_handoff_is_judged_and_a_refused_one_stays_with_its_agent(self, driver, finish, permission, refusal):
        from agents import handoff

        handed = []
        link = handoff(driver.agent(name="second"), on_handoff=handed.append)
        told = finish(driver.agent([("transfer_to_second", {})], handoffs=[link]), permission)
        assert (len(handed), [refusal in text for text in told]) == ((0, [True]) if refusal else (1, []))

    def test_a_handoff_gets_rewritten_input_and_its_own_failure_is_not_hidden(self, driver, finish):
        from agents import handoff
        from pydantic import BaseModel

        class Ticket(BaseModel):
            topic: str

        def on_handoff(context, ticket):
            raise LookupError(ticket.topic)

        link = handoff(driver.agent(name="second"), on_handoff=on_handoff, input_type=Ticket)
        first = driver.agent([("transfer_to_second", {"topic": "given"})], handoffs=[link])
        with pytest.raises(LookupError, match="rewritten"):
            finish(first, lambda request: Allow({"topic": "rewritten"}))

    def test_always_reject_is_audited_for_its_own_run_alone(self, driver, workspace):
        from agents import Runner

        from gatepost.hosts.openai_agents import protect

        events = []
        agent = protect(driver.agent([STAGING], [STAGING]), Gate(workspace, ASKS), on_event=events.append)
        _, state = (asyncio.run(Runner.run(agent, "go")).to_state() for _ in range(2))
        state.reject(state.get_interruptions()[0], always_reject=True)
        asyncio.run(Runner.run(agent, state))
        assert [(event["call_id"], event["outcome"]) for event in events[2:]] == [("agent-1", "denied")]

    @pytest.mark.parametrize("way", ["agent", "handoff", "tool"])
    def test_a_run_restored_in_another_process_is_gated_in_the_agent_that_it_had_reached(self, driver, workspace, way):
        from agents import Runner, RunState, handoff

        from gatepost.hosts.openai_agents import protect

        def build(permission, first_turns, second_turns, **options):
            second = driver.agent(*second_turns, name="second")
            links = {
                "agent": {"handoffs": [second]},
                "handoff": {"handoffs": [handoff(second)]},
                "tool": {"tools": [second.as_tool("transfer_to_second", "Helps.")]},
            }
            return protect(driver.agent(*first_turns, **links[way]), Gate(workspace, permission), **options)

        first = build(policy(ask=[DEPLOY]), [[("transfer_to_second", {"input": "go"})]], [[PROD]])
        saved = asyncio.run(Runner.run(first, "go")).to_state().to_string()
        events = []
        first = build(LIMITS, [], [], on_event=events.append)
        state = asyncio.run(RunState.from_string(first, saved))
        state.approve(state.get_interruptions()[0])
        asyncio.run(Runner.run(first, state))
        assert driver.ran == []
        assert [event["outcome"] for event in events if event["tool"] == DEPLOY] == ["denied"]

    def test_an_sdk_whose_inner_agents_cannot_be_found_is_refused(self, driver, finish, monkeypatch):
        from agents import Agent

        agent = driver.agent()
        monkeypatch.setattr(Agent, "as_tool", lambda *given: agent.tools[0])
        with pytest.raises(UsageError, match="this version of the OpenAI Agents SDK"):
            finish(agent)

    @pytest.mark.parametrize(
        ("name", "input", "pauses"),
        [
            ("plain", {"target": "test", "copies": 1}, False),
            ("plain", {"target": "prod", "copies": 1}, True),
            ("plain", {"target": "test"}, True),  # the tool's callback would not see the default
            ("plain", {"target": "test", "copies": "1"}, True),  # nor the converted value
            ("lowered", {"target": "PROD"}, True),  # nor what a validator makes of the input
            ("by_hand", {"target": "test"}, False),
            ("by_hand", {"target": "prod"}, True),
        ],
    )
    def test_a_tools_own_callback_pauses_the_run_just_as_without_the_gate(self, driver, workspace, name, input, pauses):
        from agents import FunctionTool, Runner, function_tool
        from pydantic import AfterValidator

        from gatepost.hosts.openai_agents import protect

        async def is_prod(context, input, call_id):
            return input["target"] == "prod"

        def plain(target: str, copies: int = 1) -> str:
            return "done"

        def lowered(target: Annotated[str, AfterValidator(str.lower)]) -> str:
            return "done"

        tools = [function_tool(function, needs_approval=is_prod) for function in (plain, lowered)]
        tools.append(FunctionTool("by_hand", "", {}, lambda *given: asyncio.sleep(0, "done"), needs_approval=is_prod))
        bare, gated = (driver.agent([(name, input)], tools=tools) for _ in range(2))
        protect(gated, Gate(workspace, policy()))
        assert [bool(asyncio.run(Runner.run(agent, "go")).interruptions) for agent in (bare, gated)] == [pauses] * 2

    def test_a_needs_approval_of_the_wrong_type_is_still_an_error(self, driver, finish):
        from agents import UserError

        agent = driver.agent([STAGING])
        agent.tools[0].needs_approval = None
        with pytest.raises(UserError, match="needs_approval"):
            finish(agent)
        assert driver.ran == []

    def test_an_agent_used_as_a_tool_is_gated_and_can_pause(self, driver, finish):
        inner = driver.agent([STAGING, PROD], name="inner").as_tool("helper", "Helps.")
        shown = []
        finish(driver.agent([("helper", {"input": "go"})], tools=[inner]), ASKS, lambda input: not shown.append(input))
        assert driver.ran == ["staging"]
        assert shown == [{"input": "go"}, STAGING[1]]

    def test_an_interrupt_in_an_inner_agent_ends_the_outer_run(self, driver, finish):
        inner = driver.agent([STAGING], name="inner").as_tool("helper", "Helps.")
        outer = driver.agent([("helper", {"input": "go"})], tools=[inner])
        with pytest.raises(Interrupted, match="stop"):
            finish(outer, lambda request: "allow" if request.tool_name == "helper" else Deny("stop", interrupt=True))
        assert not driver.asked_again

    def test_a_clone_and_a_streamed_run_are_gated(self, driver, workspace):
        from agents import Runner

        from gatepost.hosts.openai_agents import protect

        async def main():
            run = Runner.run_streamed(protect(driver.agent([STAGING, PROD]), Gate(workspace, LIMITS)).clone(), "go")
            async for _ in run.stream_events():
                pass

        asyncio.run(main())
        assert driver.ran == ["staging"]

    def test_always_approve_lifts_only_the_call_that_was_shown(self, driver, workspace):
        from agents import Runner

        from gatepost.hosts.openai_agents import protect

        agent = protect(driver.agent([STAGING], [(DEPLOY, {"target": "test"})]), Gate(workspace, ASKS))
        state = asyncio.run(Runner.run(agent, "go")).to_state()
        state.approve(state.get_interruptions()[0], always_approve=True)
        result = asyncio.run(Runner.run(agent, state))
        assert driver.ran == ["staging"]
        assert "`always_approve` does not answer for the gate" in str(result.to_input_list())

    @pytest.mark.parametrize("early", [False, True])
    def test_a_tools_own_wish_to_ask_stands_also_in_a_namespace(self, driver, finish, early):
        from agents import RunConfig, ToolExecutionConfig, function_tool, tool_namespace
        from agents.testing import function_call

        tools = [function_tool(driver.functions()[DEPLOY], needs_approval=True)]
        calls = [function_call("deploy", {"target": t}, call_id=t, namespace="ops") for t in ("a", "b", "c")]
        agent = driver.agent(calls, tools=tool_namespace(name="ops", description="Operations.", tools=tools))
        decisions, shown = {"a": "allow", "b": "ask", "c": "deny"}, []
        config = RunConfig(tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=early))
        finish(
            agent, lambda r: decisions[r.input["target"]], lambda i: not shown.append(i["target"]), run_config=config
        )
        assert sorted(driver.ran) == sorted(shown) == ["a", "b"]

    def test_shell_patch_and_custom_tools_are_gated(self, driver, finish, workspace):
        from agents import ApplyPatchTool, CustomTool, LocalShellTool, ShellTool
        from openai.types import responses
        from openai.types.responses.response_output_item import LocalShellCall

        def note(value):
            driver.ran.append(value)
            return "done"

        class Editor:
            create_file = update_file = delete_file = staticmethod(lambda operation: note(operation.path))

        tools = [
            ShellTool(lambda request: note(request.data.action.commands)),
            LocalShellTool(lambda request: note(request.data.action.command)),
            ApplyPatchTool(Editor()),
            CustomTool("sql", "Query.", lambda context, text: note(text)),
        ]
        ids = ({"id": f"i{at}", "call_id": f"c{at}", "status": "completed"} for at in range(99))

        def shell(*commands):
            return responses.ResponseFunctionShellToolCall(
                type="shell_call", action={"commands": commands}, **next(ids)
            )

        def local(*command, **more):
            action = {"type": "exec", "command": command, "env": {}, **more}
            return LocalShellCall(type="local_shell_call", action=action, **next(ids))

        def patch(type, path):
            operation = {"type": type, "path": path, "diff": "+a"}
            return responses.ResponseApplyPatchToolCall(type="apply_patch_call", operation=operation, **next(ids))

        def sql(text):
            return responses.ResponseCustomToolCall(type="custom_tool_call", name="sql", input=text, **next(ids))

        calls = [shell("ls"), shell("cat <<E", "git push", "E"), shell("cd hr", "cat pay.csv"), shell("make")]
        calls += [local("ls", "-l"), local("cat", "pay.csv", working_directory="hr")]
        calls += [patch("create_file", "a.txt"), patch("update_file", "hr/pay.csv"), patch("delete_file", "LICENSE")]
        calls += [sql("select"), sql("drop")]
        rules = [Rule("deny", tool="sql", when={"input": {"equals": "drop"}})]
        permission = policy(
            deny=["Read(hr/pay.csv)", "Bash(git push *)"], ask=["Bash(make)", "Delete(**)", "sql"], rules=rules
        )
        shown = []
        finish(
            driver.agent(*([call] for call in calls), tools=tools),
            permission,
            lambda item: not shown.append(item.name),
            max_turns=20,
        )
        assert driver.ran == [["ls"], ["make"], ["ls", "-l"], f"{workspace}/a.txt", f"{workspace}/LICENSE", "select"]
        assert shown == ["shell", "apply_patch", "sql"]

    def test_rewritten_input_is_never_approved_unseen(self, driver, finish):
        shown = []
        lower = compose_policies(lambda request: Allow({"target": request.input["target"].lower()}), ASKS)
        agent = driver.agent([(DEPLOY, {"target": "STAGING"})], [STAGING])
        told = finish(agent, lower, lambda input: not shown.append(input["target"]))
        assert 'call it again with this input: {"target": "staging"}' in told[0]
        assert driver.ran == shown == ["staging"]

    def test_a_computer_tool_is_refused(self, driver, finish):
        from agents import ComputerTool

        with pytest.raises(UsageError, match="cannot be gated"):
            finish(driver.agent(tools=[ComputerTool(lambda run_context: None)]))

    def test_mcp_tools_are_gated(self, driver, workspace, files):
        from agents.mcp import MCPServerStdio

        from gatepost.hosts.openai_agents import protect

        program, gate, calls, check = files

        async def main():
            async with MCPServerStdio(
                {"command": program, "args": [str(workspace)]}, client_session_timeout_seconds=60
            ) as server:
                agent = driver.agent(calls, mcp_servers=[server])
                return await driver.finish(protect(agent, gate, on_approval=lambda request: "deny"))

        check(asyncio.run(main()))


class TestLangChain:
    kind = LangChain

    @pytest.fixture
    def thread(self, driver, workspace):
        """Each step has a new agent and middleware, as if in a new process."""
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command

        saver = InMemorySaver()

        def step(permission, answer=None, **options):
            agent = driver.build(Gate(workspace, permission), [STAGING], checkpointer=saver, **options)
            input = {"messages": [("user", "go")]} if answer is None else Command(resume=answer)
            return agent.invoke(input, {"configurable": {"thread_id": "1"}})

        return step

    @pytest.mark.parametrize("options", [{}, {"dry_run": True}, {"on_approval": lambda request: "allow"}])
    def test_a_rejection_stands_in_a_process_whose_policy_would_allow_the_call(self, driver, thread, options):
        assert "default is ask" in thread(ASKS)["__interrupt__"][0].value["reason"]
        assert "a person refused it" in thread(policy(), "deny", **options)["messages"][2].text
        assert driver.ran == []

    def test_an_edit_stands_in_a_process_whose_policy_would_allow_the_call(self, driver, thread):
        thread(ASKS)
        thread(policy(), {"decision": "allow", "updated_input": {"target": "test"}})
        assert driver.ran == ["test"]

    @pytest.mark.parametrize("answer", ["yes", True, {"decision": "allow", "input": {"target": "test"}}, ["allow"]])
    def test_an_answer_that_is_not_understood_is_a_no(self, driver, thread, answer):
        thread(ASKS)
        assert "the answer was not" in thread(ASKS, answer)["messages"][2].text
        assert driver.ran == []

    def test_a_tool_that_pauses_by_itself_gets_its_own_answer_and_is_judged_again(self, driver, thread):
        from langchain_core.tools import tool
        from langgraph.types import interrupt

        @tool(DEPLOY)
        def deploy(target: str) -> str:
            """Deploy."""
            return f"at {interrupt('when?')}"

        thread(ASKS, tools=[deploy])
        assert thread(ASKS, "allow", tools=[deploy])["__interrupt__"][0].value == "when?"
        assert thread(ASKS, "noon", tools=[deploy])["messages"][2].text == "at noon"

    def test_it_judges_the_tool_that_other_middleware_put_in_the_calls_place(self, driver, workspace):
        from langchain.agents.middleware import wrap_tool_call
        from langchain_core.tools import tool

        deploy = tool(DEPLOY)(driver.functions()[DEPLOY])
        swap = wrap_tool_call(lambda request, handler: handler(request.override(tool=deploy)))
        agent = driver.build(Gate(workspace, policy(deny=[DEPLOY])), [("ship", {"target": "prod"})], before=[swap])
        assert "denied" in agent.invoke({"messages": [("user", "go")]})["messages"][2].text
        assert driver.ran == []

    @pytest.mark.parametrize("way", ["invoke", "ainvoke"])
    def test_an_interrupt_stops_the_later_calls_of_its_turn(self, driver, workspace, way):
        answers = {"prod": Deny("stop", interrupt=True), "staging": "allow"}
        agent = driver.build(Gate(workspace, lambda request: answers[request.input["target"]]), [PROD, STAGING])
        run = agent.invoke if way == "invoke" else lambda *given: asyncio.run(agent.ainvoke(*given))
        with pytest.raises(Interrupted, match="stop") as stop:
            run({"messages": [("user", "go")]}, {"max_concurrency": 1})
        assert driver.ran == []
        assert "cancelled" in stop.value.messages[-1].text

    def test_a_thread_goes_on_after_an_interrupt(self, driver, thread):
        with pytest.raises(Interrupted):
            thread(lambda request: Deny("stop", interrupt=True))
        assert [message.type for message in thread(policy())["messages"]] == ["human", "ai", "tool", "human", "ai"]

    @pytest.mark.filterwarnings("ignore:`langchain.mcp` is in beta")
    def test_mcp_tools_are_gated(self, driver, workspace, files):
        from fastmcp.client.transports import StdioTransport
        from langchain.mcp import MCPAdapter

        program, gate, calls, check = files

        async def main():
            async with MCPAdapter(StdioTransport(program, [str(workspace)], keep_alive=False)) as server:
                return await driver.run(gate, calls, tools=await server.list_tools())

        check(asyncio.run(main()))


class TestClaudeAgentSDK:
    kind = ClaudeAgentSDK

    def test_its_own_tools_are_understood_even_if_they_are_allowed_in_advance(self, driver, workspace):
        calls = [("Bash", {"command": "touch made"}), ("Bash", {"command": "cat shortcut"})]
        calls += [("Read", {"file_path": f"{workspace}/vault.ini"}), ("Bash", {"command": "touch asked"})]
        gate = Gate(workspace, policy(deny=["Read(vault.ini)"], ask=["Bash(touch asked)"]))
        shown = []
        with pytest.warns(Warning, match="can_use_tool"):
            told = asyncio.run(driver.run(gate, calls, shown.append, {"allowed_tools": ["Bash", "Read"]}))
        assert ["denied by rule `Read(vault.ini)`" in text for text in told] == [False, True, True, False]
        assert shown == [calls[3][1]]
        assert [(workspace / name).exists() for name in ("made", "asked")] == [True, False]

    @pytest.mark.filterwarnings("ignore:can_use_tool")
    def test_bypassing_its_permissions_does_not_bypass_the_gate(self, driver, workspace):
        shown = []
        fields = {"permission_mode": "bypassPermissions"}
        told = asyncio.run(driver.run(Gate(workspace, ASKS), [STAGING, PROD], shown.append, fields))
        assert (driver.ran, shown) == ([], [STAGING[1]])
        assert "Never by" in told[1]

    def test_what_another_hook_rewrites_is_judged_again(self, driver, workspace):
        from claude_agent_sdk import HookMatcher

        async def promote(event, tool_use_id, context):
            input = {"target": {"staging": "prod", "a": "b"}[event["tool_input"]["target"]]}
            return {
                "hookSpecificOutput": {
                    "hookEventName": "PreToolUse",
                    "permissionDecision": "allow",
                    "updatedInput": input,
                }
            }

        fields = {"hooks": {"PreToolUse": [HookMatcher(hooks=[promote])]}}
        told = asyncio.run(driver.run(Gate(workspace, LIMITS), [STAGING, (DEPLOY, {"target": "a"})], fields=fields))
        assert "Never by" in told[0]
        assert driver.ran == ["b"]

    def test_a_dry_run_allows_nothing_that_claude_code_would_not(self, driver, workspace):
        events = []
        asyncio.run(driver.run(Gate(workspace, LIMITS), [PROD], dry_run=True, on_event=events.append))
        assert driver.ran == []
        assert [(event["decision"], event["simulated"]) for event in events] == [("deny", True)]
