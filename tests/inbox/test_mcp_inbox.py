import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

SERVER = """
import os
from mcp.server import MCPServer

server = MCPServer("app")

@server.tool()
def store(why: str) -> str:
    return os.environ.get("GATEPOST_STORE", "unset")

server.run()
"""


def test_the_proxy_asks_through_the_inbox_and_withdraws_what_its_client_cancels(fleet, postgres):
    words = ["-m", "gatepost", "mcp", "--inbox", "--name", "app", "--", sys.executable, "-c", SERVER]
    env = os.environ | {"GATEPOST_STORE": postgres.agent}

    async def main():
        proxy = StdioServerParameters(command=sys.executable, args=words, env=env, cwd=fleet.workspace)
        async with asyncio.timeout(120), Client(proxy, cache=None) as client:
            dropped = asyncio.create_task(client.call_tool("store", {"why": "first"}))
            (first,) = await asyncio.to_thread(fleet.pending)
            dropped.cancel()
            call = asyncio.create_task(client.call_tool("store", {"why": "second"}))
            while not (found := fleet.desk.pending()) or found[0].id == first.id:
                await asyncio.sleep(0.05)
            assert (found[0].call.tool, found[0].call.input) == ("mcp__app__store", {"why": "second"})
            fleet.desk.approve(found[0].id)
            assert (await call).content[0].text == "unset"
            assert fleet.desk.store.find_request(first.id).ending == "withdrawn"

    asyncio.run(main())
