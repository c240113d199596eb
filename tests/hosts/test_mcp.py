"""`gatepost mcp`, between the SDK's client and real servers."""

import asyncio
import functools
import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from support import require

from gatepost import Gate, Rule, Tool, UsageError, policy
from gatepost.cli import main
from gatepost.hosts.mcp.descriptions import is_wholly_denied
from gatepost.hosts.mcp.names import name_of_command

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
YES = types.ElicitResult(action="accept", content={"allow": True})
pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")


class Proxy:
    def __init__(self, top, workspace):
        self.workspace, self.policy, self.record = workspace, top / "policy.toml", top / "record"
        self.log = top / "state/audit.jsonl"
        self.record.touch()

    @asynccontextmanager
    async def __call__(self, policy, words=("--", *SERVER), **options):
        self.policy.write_text(policy)
        arguments = ["-m", "gatepost", "mcp", "--name", "app", "--policy", str(self.policy), *map(str, words)]
        environment = os.environ | {"RECORD": str(self.record)}
        command = StdioServerParameters(command=sys.executable, args=arguments, env=environment, cwd=self.workspace)
        async with asyncio.timeout(120), Client(command, cache=None, **options) as self.client:
            yield self.client

    async def call(self, tool, **input):
        result = await self.client.call_tool(tool, input)
        return ("refused: " if result.is_error else "") + "\n".join(part.text for part in result.content)

    async def names(self):
        return {tool.name for tool in (await self.client.list_tools()).tools}

    @property
    def ran(self):
        return self.record.read_text().splitlines()

    @property
    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def proxy(top, workspace):
    return Proxy(top, workspace)


def coroutine(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@coroutine
async def test_context_history_and_limits_hold_across_its_calls(proxy):
    rules = """
        default = "deny"
        allow = ["mcp__app__look"]
        limits = [{ match = "mcp__app__deploy", max = 2, then = "deny" }]
        [[rules]]
        effect = "allow"
        tool = "mcp__app__deploy"
        when = { target = { from = "mcp__app__look" } }
        [[rules]]
        effect = "allow"
        tool = "mcp__app__store"
        when = { where = { sameAs = "user" } }
        [[rules]]
        effect = "deny"
        tool = "mcp__app__store"
        after = "mcp__app__resources/read"
    """
    async with proxy(rules, ("--context", "user=ada", "--", *SERVER)) as client:
        assert {"deploy", "store"} <= await proxy.names()
        await proxy.call("deploy", target="ran look")
        await proxy.call("look", path="a")
        for target in ("prod", "ran look", "look", "ran"):
            await proxy.call("deploy", target=target)
        for where in ("bob", "ada"):
            await proxy.call("store", where=where)
        await client.read_resource("note://1")
        await proxy.call("store", where="ada")
    assert proxy.ran == ["look a", "deploy ran look", "deploy look", "store ada"]


@coroutine
async def test_tools_are_judged_validated_hidden_and_audited(proxy, workspace):
    rules = """
        allow = ["mcp__app__look", "mcp__app__odd", "Edit(docs)"]
        deny = ["mcp__app__wipe", "Read(vault.ini)"]
        [tools.mcp__app__store]
        kind = "write"
        writes = ["where"]
    """
    async with proxy(rules):
        assert await proxy.names() == {"deploy", "look", "store", "slow", "grow", "die", "odd"}
        assert "denied by rule `mcp__app__wipe`" in await proxy.call("wipe")
        assert await proxy.call("look", path="notes.txt") == "ran look"
        assert "denied by rule `Read(vault.ini)`" in await proxy.call("look", path="shortcut")
        assert "invalid input: `path`" in await proxy.call("look", path=["vault.ini"])
        assert "has no such tool" in await proxy.call("Wipe")
        assert "schema is not valid" in await proxy.call("odd", value=1)
        assert await proxy.call("store", where="docs/b.md") == "ran store"
        assert "denied by rule `Read(vault.ini)`" in await proxy.call("store", where="docs/../vault.ini")
        assert 'add "mcp__app__deploy" to `allow`' in await proxy.call("deploy", target="a")
        assert proxy.ran == ["look notes.txt", f"store {workspace}/docs/b.md"]
        assert [event["outcome"] == "allowed" for event in proxy.events] == [0, 1, 0, 0, 0, 0, 1, 0, 0]
        assert {event["host"] for event in proxy.events} == {"mcp"}

        proxy.policy.write_text('allow = ["mcp__app__deploy"]')
        assert await proxy.call("deploy", target="a") == "ran deploy"
        proxy.policy.write_text("allow = [")
        assert "policy.toml" in await proxy.call("deploy", target="b")
        proxy.policy.write_text('dry_run = true\ndeny = ["mcp__app"]')
        assert "wipe" in await proxy.names()
        assert await proxy.call("wipe") == "ran wipe"
        assert (proxy.events[-1]["decision"], proxy.events[-1]["simulated"]) == ("deny", True)

        # Annotations only tighten, until the policy trusts them.
        proxy.policy.write_text('mode = "bypass-permissions"')
        assert await proxy.call("deploy", target="c") == "ran deploy"
        assert "something destructive" in await proxy.call("wipe")
        proxy.policy.write_text('trust_annotations = ["whatever it says", "other"]')
        assert "needs approval" in await proxy.call("look", path="notes.txt")
        proxy.policy.write_text('trust_annotations = ["app"]\ndeny = ["Read(vault.ini)"]')
        assert await proxy.call("look", path="notes.txt") == "ran look"
        assert "denied by rule" in await proxy.call("look", path="vault.ini")
        assert "needs approval" in await proxy.call("deploy", target="d")

        assert "deploy b" not in proxy.ran
        proxy.policy.write_text('allow = ["mcp__app"]')
        for tool in ("die", "grow"):
            with pytest.raises(MCPError, match="the server `app` has stopped"):
                await proxy.call(tool)


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
@coroutine
async def test_an_ask_is_put_to_the_clients_user(proxy, mode):
    answers = {
        "yes": types.ElicitResult(action="accept", content={"allow": True, "note": "be quick"}),
        "no": types.ElicitResult(action="accept", content={"allow": False, "note": "not today"}),
        "unseen": types.ElicitResult(action="accept", content={}),
        "declined": types.ElicitResult(action="decline"),
        "closed": types.ElicitResult(action="cancel"),
        "frozen": YES,
        "two\nlines\u202e": types.ElicitResult(action="decline"),
    }
    messages = []

    async def person(context, params):
        messages.append(params.message)
        if target == "frozen":
            proxy.policy.write_text('deny = ["mcp__app"]')
        if target == "declined":
            proxy.policy.write_text('allow = ["mcp__app"]')
        return answers[target]

    told = {}
    async with proxy("version = 1", mode=mode, elicitation_callback=person):
        for target in answers:
            proxy.policy.write_text("version = 1")
            told[target] = await proxy.call("deploy", target=target)
    assert proxy.ran == ["deploy yes"]
    assert told["yes"] == "ran deploy\nNote from the approver: be quick"
    assert "not today" in told["no"]
    assert "denied by rule" in told["frozen"]
    assert messages[-1].splitlines()[:2] == ["gatepost: allow `mcp__app__deploy`?", '  target: "two\\nlines\\u202e"']
    settled = [(event["outcome"], event["by"]) for event in proxy.events if event["outcome"] != "deferred"]
    assert settled == [("allowed", "user"), *[("denied", "user")] * 4, ("denied", "policy"), ("denied", "user")]


@coroutine
async def test_an_open_prompt_keeps_no_other_call_waiting(proxy, workspace):
    rules = """
        allow = ["Edit(docs)"]
        deny = ["Read(vault.ini)"]
        [tools.mcp__app__store]
        kind = "write"
        writes = ["where"]
    """
    asked, answers = asyncio.Queue(), asyncio.Queue()

    async def person(context, params):
        asked.put_nowait(params)
        return await answers.get()

    async with proxy(rules, mode="legacy", elicitation_callback=person):
        first = asyncio.create_task(proxy.call("store", where="a"))
        await asked.get()
        queued = asyncio.create_task(proxy.call("store", where="b"))
        assert await proxy.call("store", where="docs/c") == "ran store"
        (workspace / "a").symlink_to("vault.ini")
        for _ in range(2):
            answers.put_nowait(YES)
        assert "denied by rule" in await first
        assert await queued == "ran store"
    assert proxy.ran == [f"store {workspace}/docs/c", f"store {workspace}/b"]


@pytest.mark.parametrize("server", [SERVER, [*SERVER, "--old"]])
@coroutine
async def test_a_servers_own_question_fails_and_is_not_shown(proxy, server):
    async def nobody(context, params):
        raise AssertionError

    async with proxy('allow = ["mcp__app"]', ["--", *server], elicitation_callback=nobody):
        with pytest.raises(MCPError, match="licitation not supported"):
            await proxy.call("deploy", target="?")


@coroutine
async def test_one_approval_runs_one_call(proxy):
    async def nobody(context, params):
        raise AssertionError

    async def attempt(target, ticket=None):
        answer = {"input_responses": {"gatepost": YES}, "request_state": ticket} if ticket else {}
        result = await client.session.call_tool("deploy", {"target": target}, allow_input_required=True, **answer)
        return getattr(result, "request_state", None)

    async with proxy("version = 1", elicitation_callback=nobody) as client:
        ticket = await attempt("a")
        assert await attempt("a", ticket) is None
        assert await attempt("a", ticket)
        assert await attempt("other", await attempt("a"))
        assert await attempt("a", "made up")
        ticket = await attempt("b")
        assert (await asyncio.gather(attempt("b", ticket), attempt("b", ticket))).count(None) == 1
    assert proxy.ran == ["deploy a", "deploy b"]


@pytest.mark.parametrize(("mode", "server"), [("legacy", SERVER), ("auto", [*SERVER, "--old"])])
@coroutine
async def test_the_rest_passes_between_the_two_revisions(proxy, workspace, mode, server):
    heard = asyncio.Queue()

    async def progress(done, total, message):
        heard.put_nowait((done, total, message))

    async def news(message):
        heard.put_nowait(message.method)

    rules = 'allow = ["mcp__app"]\ndeny = ["Read(vault.ini)"]'
    async with proxy(rules, ["--", *server], mode=mode, message_handler=news) as client:
        assert client.instructions == "Be kind."
        assert [resource.name for resource in (await client.list_resources()).resources] == ["first"]
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["greet"]
        assert (await client.get_prompt("greet", {"who": "you"})).messages[0].content.text == "hello you"
        completion = await client.complete(types.PromptReference(name="greet"), {"name": "who", "value": "a"})
        assert completion.completion.values == ["ada"]

        for uri in ("note://1", (workspace / "notes.txt").as_uri(), "file:///not/on/this/disk.txt"):
            assert (await client.read_resource(uri)).contents[0].text == "the text"
        here = workspace.as_uri()
        for uri in (
            f"{here}/vault.ini",
            f"{here}/shortcut",
            f"{here}/%76ault.ini?x#y",
            "FILE://vault.ini",
            f"file://localhost{workspace}/vault.ini",
        ):
            with pytest.raises(MCPError, match="denied by rule"):
                await client.read_resource(uri)

        slow = asyncio.create_task(client.call_tool("slow", progress_callback=progress))
        while await heard.get() != (1, 2, "half way"):
            pass
        slow.cancel()
        while "cancelled" not in proxy.ran:
            await asyncio.sleep(0.02)

        async def grow():
            await proxy.call("grow")
            awaited = {"notifications/tools/list_changed", "notifications/resources/updated"}
            while awaited:
                awaited.discard(await heard.get())

        if mode == "legacy":
            await client.subscribe_resource("note://1")
            await grow()
            await client.unsubscribe_resource("note://1")
        else:
            async with client.listen(tools_list_changed=True, resource_subscriptions=["note://1"]):
                await grow()
        assert await proxy.call("grown") == "ran grown"


@coroutine
async def test_a_server_over_http(proxy, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "sesame")
    monkeypatch.setenv("RECORD", str(proxy.record))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with subprocess.Popen([*SERVER, "--http"], stdout=subprocess.PIPE, text=True) as server:
        try:
            words = ["--url", f"http://127.0.0.1:{server.stdout.readline().strip()}/mcp", "--token-env", "APP_TOKEN"]
            async with proxy('allow = ["mcp__app"]\ndeny = ["mcp__app__wipe"]', words):
                assert await proxy.call("deploy", target="a") == "ran deploy"
                assert "denied by rule" in await proxy.call("wipe")
                assert set(proxy.ran) == {"token Bearer sesame", "deploy a"}
                server.kill()
                server.wait()
                with pytest.raises(MCPError, match="the server `app` has stopped"):
                    await proxy.call("deploy", target="b")
        finally:
            server.kill()


@pytest.mark.parametrize("served", [".", "hr"])
@coroutine
async def test_the_filesystem_server_cannot_be_made_to_read_a_denied_file(proxy, workspace, served):
    program = shutil.which("mcp-server-filesystem")
    require(program and shutil.which("node"), "the MCP filesystem server")
    hr = workspace / "hr"
    (hr / "team").mkdir()
    for name in ("pay.csv", "team/café.txt", "team/KPI.txt"):
        (hr / name).write_text("hunter2")
    (hr / "open.txt").write_text("plain")
    (hr / "link").symlink_to("pay.csv")
    (hr / "door").symlink_to("team")
    (hr / "é").symlink_to("pay.csv")
    rules = 'allow = ["mcp__app"]\ndeny = ["Read(./hr/pay.csv)", "Read(./hr/team/café.txt)", "Read(./hr/team/KPI.txt)"]'
    near = "hr/" if served == "." else ""
    async with proxy(rules, ["--", program, workspace / served]):
        assert await proxy.call("read_text_file", path=f"{near}open.txt") == "plain"
        assert "pay.csv" in await proxy.call("list_directory", path=str(hr))
        names = ["pay.csv", "link", "team/../pay.csv", "gone/../pay.csv", "pay.csv/", "door/café.txt"]
        names += ["team/cafe\u0301.txt", "team/\u212aPI.txt", "e\u0301"]  # the server takes these for the same names
        for path in (start + name for name in names for start in (near, f"{hr}/", f"~/../{workspace.name}/hr/")):
            for tool in ("read_file", "read_text_file", "read_media_file"):
                assert "Permission denied" in await proxy.call(tool, path=path), path
            assert "Permission denied" in await proxy.call("read_multiple_files", paths=[f"{near}open.txt", path])
            assert "Permission denied" in await proxy.call("edit_file", path=path, edits=[], dryRun=True)
            assert "Permission denied" in await proxy.call("move_file", source=path, destination=f"{near}moved")
        for folder in ("team", "door", "."):
            assert "Permission denied" in await proxy.call(
                "move_file", source=near + folder, destination=f"{near}moved"
            )
        assert "Successfully" in await proxy.call("move_file", source=f"{near}open.txt", destination=f"{near}moved")

        # A read that is sent while a link is being moved into its way.
        (hr / "box").mkdir()
        (hr / "box/link").symlink_to("../pay.csv")
        move = proxy.call("move_file", source=f"{near}box", destination=f"{near}crate")
        told = await asyncio.gather(move, *(proxy.call("read_text_file", path=f"{near}crate/link") for _ in range(8)))
        assert "hunter2" not in str(told)


@pytest.mark.parametrize(
    ("permission", "hidden"),
    [
        (policy(deny=["mcp__app"]), True),
        (policy(deny=["mcp__app__*"], allow=["mcp__app__save"]), True),
        (policy(deny=["mcp__other", "Edit(**)"]), False),
        (policy(rules=[Rule("deny", tool="mcp__app__save", when={"path": {"equals": "a"}})]), False),
        (policy(rules=[Rule("deny", "mcp__app", unless=["Edit(docs)"])]), False),
        (policy(default="deny", allow=["mcp__app__other"]), True),
        (policy(default="deny", allow=["Edit(docs)"]), False),
        (policy(default="deny", ask=["mcp__app"]), False),
        (policy(default="deny", rules=[Rule("allow", tool="mcp__app__*", when={"path": {"equals": "a"}})]), False),
        ("plan", True),
        ("default", False),
    ],
)
def test_only_a_tool_that_no_input_could_get_through_is_hidden(workspace, permission, hidden):
    tool = Tool(name="mcp__app__save", kind="write", writes="path")
    assert is_wholly_denied(tool, Gate(workspace, permission).state()) is hidden


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@latest /srv", "filesystem"),
        ("/opt/bin/mcp-server-filesystem .", "filesystem"),
        ("uvx mcp-server-git==1.0", "git"),
        ("python3.12 -m wiki_mcp_server", "wiki"),
        ("uv run tools/my__notes.py", "my-notes"),
    ],
)
def test_the_name_comes_from_the_command(command, name):
    assert name_of_command(command.split()) == name


def test_a_runners_option_is_not_taken_for_the_name():
    with pytest.raises(UsageError, match="--name"):
        name_of_command(["uv", "--directory", "wiki", "run", "main.py"])


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([], "name one server"),
        (["--url", "http://127.0.0.1/", "--", "server"], "name one server"),
        (["--url", "example.org"], "must start with"),
        (["--url", "http://[::1"], "is not a URL"),
        (["--name", "a__b", "--", "server"], "cannot be the server's name"),
        (["--token-env", "X", "--", "server"], "goes with `--url`"),
        (["--", "./no-such-program"], "did not answer: `./no-such-program`: no such file"),
        (["--", "false"], "the server `false` did not answer: connection closed"),
    ],
)
def test_what_cannot_start_is_a_clear_error(words, problem, capfd, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    assert main(["mcp", *words]) == 2
    printed = capfd.readouterr()
    assert problem in printed.err
    assert printed.out == ""
