"""`gatepost mcp`: the gate in front of an MCP server."""

from __future__ import annotations

import os
from argparse import REMAINDER, ArgumentParser, Namespace

from gatepost.cli.common import add_options, open_gate, session_options
from gatepost.cli.messages import note
from gatepost.errors import UsageError
from gatepost.hosts.mcp.names import checked_name, host_of_url, name_from_text, name_of_command


def configure(parser: ArgumentParser) -> None:
    parser.usage = "gatepost mcp [options] -- SERVER [ARGUMENT ...]\n       gatepost mcp [options] --url URL"
    parser.epilog = "The client talks to it on standard input and output. Rules name its tools mcp__NAME__tool."
    parser.add_argument("server", nargs=REMAINDER, metavar="SERVER", help="the command that starts the server")
    parser.add_argument("--url", help="a server that speaks streamable HTTP")
    parser.add_argument("--token-env", metavar="VARIABLE", help="with --url: the variable that holds a bearer token")
    parser.add_argument("--name", help="the server's name in rules; default: from its command or host")
    add_options(parser, "--policy", "--workspace", "--mode", "--context", "--inbox", "--expires")
    parser.add_argument("--cwd", metavar="DIR", help="where the server starts relative paths; they then stay relative")
    add_options(parser, "--audit")


def main(arguments: Namespace) -> int:
    import asyncio

    from gatepost.hosts.frameworks.bridge import FrameworkBridge, requiring_extra

    command = arguments.server[1:] if arguments.server[:1] == ["--"] else arguments.server
    name, token = _name(arguments, command), _token(arguments)
    with requiring_extra("mcp"):
        from mcp import StdioServerParameters

        from gatepost.hosts.mcp.proxy import serve
        from gatepost.hosts.mcp.upstream import Upstream

    bridge = FrameworkBridge(open_gate(arguments), "mcp", session_options(arguments), arguments.cwd)
    # The client set this environment for the server, so the server gets all of it but the store's login.
    env = {name: value for name, value in os.environ.items() if name != "GATEPOST_STORE"}
    target = arguments.url or StdioServerParameters(command=command[0], args=command[1:], env=env)
    folders = [os.path.abspath(path) for path in map(os.path.expanduser, command[1:]) if os.path.isdir(path)]
    note(f"rules name this server's tools `mcp__{name}__…`")
    asyncio.run(serve(Upstream(name, target, token), bridge, folders))
    return 0


def _name(arguments: Namespace, command: list[str]) -> str:
    if bool(command) == bool(arguments.url):
        raise UsageError("name one server", help="put its command after `--`, or give `--url`")
    host = host_of_url(arguments.url) if arguments.url else None
    if arguments.name is not None:
        return checked_name(arguments.name)
    return name_from_text(host) if host else name_of_command(command)


def _token(arguments: Namespace) -> str | None:
    variable = arguments.token_env
    if variable is None:
        return None
    if not arguments.url:
        raise UsageError("`--token-env` goes with `--url`")
    if not (token := os.environ.get(variable, "").strip()):
        raise UsageError("the variable that `--token-env` names is not set", help="give its name, not the token")
    return token
