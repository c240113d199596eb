"""`gatepost mcp`: the gate in front of MCP servers."""

from __future__ import annotations

import logging
import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from functools import lru_cache

from msgspec.structs import replace

from gatepost.cli.common import add_options, open_gate, session_options
from gatepost.cli.exporting import exporting
from gatepost.cli.messages import note
from gatepost.engine.state import GateState
from gatepost.errors import UsageError
from gatepost.hosts.mcp.config import ServerSettings, read_servers
from gatepost.hosts.mcp.definitions import Definitions
from gatepost.hosts.mcp.names import checked_name, host_of_url, name_from_text, name_of_command
from gatepost.paths.places import Protected
from gatepost.session.sessions import Session, open_session

_OPEN_CONFIGS = "GATEPOST_MCP_CONFIGS"
"""The files that the proxies above this process have open, so that a file which lists its own proxy ends."""
_FORMS = ("[options] -- SERVER [ARGUMENT ...]", "[options] --url URL", "[options] --config FILE", "--accept NAME")


def configure(parser: ArgumentParser) -> None:
    parser.usage = "\n       ".join(f"gatepost mcp {form}" for form in _FORMS)
    parser.epilog = "The client talks to it on standard input and output. Rules name its tools mcp__NAME__tool."
    parser.add_argument("server", nargs=REMAINDER, metavar="SERVER", help="the command that starts the server")
    parser.add_argument("--url", help="a server that speaks streamable HTTP")
    parser.add_argument("--token-env", metavar="VARIABLE", help="with --url: the variable that holds a bearer token")
    parser.add_argument("--name", help="the server's name in rules; default: from its command or host")
    parser.add_argument(
        "--config", metavar="FILE", help="all the servers in a client's mcpServers file, in one session"
    )
    parser.add_argument("--accept", metavar="NAME", help="show how this server's tools have changed, and accept that")
    parser.add_argument("--yes", action="store_true", help="with --accept: do not ask")
    add_options(parser, "--policy", "--workspace", "--mode", "--context", "--inbox", "--expires")
    parser.add_argument("--cwd", metavar="DIR", help="where the server starts relative paths; they then stay relative")
    add_options(parser, "--audit")


def main(arguments: Namespace) -> int:
    import asyncio

    from gatepost.hosts.frameworks.bridge import FrameworkBridge, requiring_extra

    command = arguments.server[1:] if arguments.server[:1] == ["--"] else arguments.server
    if sum(map(bool, (command, arguments.url, arguments.config, arguments.accept))) != 1:
        raise UsageError("name one server, or one file", help="put a command after `--`, or give `--url` or `--config`")
    if arguments.accept:
        return _accept(checked_name(arguments.accept), confirmed=arguments.yes)
    settings = _from_config(arguments) if arguments.config else [_from_options(arguments, command)]
    with requiring_extra("mcp"):
        from gatepost.hosts.mcp.proxy import serve
        from gatepost.hosts.mcp.servers import Servers

    bridge = FrameworkBridge(_session(arguments), "mcp", {}, arguments.cwd)
    whose = "the servers'" if arguments.config else "this server's"
    note(f"rules name {whose} tools {', '.join(f'`mcp__{server.name}__…`' for server in settings)}")
    for name in ("mcp.client", "client"):  # The SDK's client logs a traceback for whatever a server gets wrong.
        logging.getLogger(name).addHandler(logging.NullHandler())
    with exporting():
        asyncio.run(serve(Servers(settings, _warn, prefixed=bool(arguments.config)), bridge))
    return 0


def _warn(message: str) -> None:
    note(f"warning: {message}")


def _session(arguments: Namespace) -> Session:
    """The file of servers says what runs, and under which name, so it is protected as a policy file is."""
    gate = open_gate(arguments)

    @lru_cache(maxsize=1)
    def with_config(protected: Protected) -> Protected:
        return protected.adding([arguments.config] if arguments.config else [])

    def gate_state() -> GateState:
        state = gate.state()
        return replace(state, protected=with_config(state.protected))

    return open_session(Session, gate_state, None, {"host": "mcp", **session_options(arguments)})


def _from_config(arguments: Namespace) -> list[ServerSettings]:
    for option in ("name", "token_env", "cwd"):
        if getattr(arguments, option) is not None:
            raise UsageError(
                f"`--{option.replace('_', '-')}` is for one server", help="with `--config`, the file says it"
            )
    path = os.path.expanduser(arguments.config)
    above = os.environ.get(_OPEN_CONFIGS, "").splitlines()
    if os.path.realpath(path) in above:
        raise UsageError("it lists a proxy for itself", place=path, help="keep the servers in a file of their own")
    marker = {_OPEN_CONFIGS: "\n".join((*above, os.path.realpath(path)))}
    return [replace(server, env={**server.env, **marker}) for server in read_servers(path, _warn)]


def _from_options(arguments: Namespace, command: list[str]) -> ServerSettings:
    host = host_of_url(arguments.url) if arguments.url else None
    if arguments.name is not None:
        name = checked_name(arguments.name)
    else:
        name = name_from_text(host) if host else name_of_command(command)
    return ServerSettings(name, tuple(command), url=arguments.url or None, headers=_headers(arguments))


def _headers(arguments: Namespace) -> dict[str, str]:
    variable = arguments.token_env
    if variable is None:
        return {}
    if not arguments.url:
        raise UsageError("`--token-env` goes with `--url`")
    if not (token := os.environ.get(variable, "").strip()):
        raise UsageError("the variable that `--token-env` names is not set", help="give its name, not the token")
    if not (token.isascii() and token.isprintable()):
        raise UsageError("the token holds a character that HTTP does not allow")
    return {"Authorization": f"Bearer {token}"}


def _accept(server: str, *, confirmed: bool) -> int:
    from gatepost.cli.output import plural, print_line

    record = Definitions(server)
    if not os.path.exists(record.path):
        raise UsageError(f"no proxy has seen a server named `{server}`", help="give the NAME in `mcp__NAME__tool`")
    if not (changes := record.waiting()):
        print(f"no tool of `{server}` has changed")
        return 0
    for change in changes:
        print_line((f"mcp__{server}__{change.tool}", "bold"))
        for line in change.lines:
            print_line(f"  {line}", indent=4)
    if not confirmed:
        if not sys.stdin.isatty():
            raise UsageError("there is no terminal to ask on", help="pass `--yes` to accept these changes")
        print("Accept? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print("nothing was accepted")
            return 1
    for change in changes:
        record.accept(change)
    print(f"accepted {plural(len(changes), 'changed tool')}")
    return 0
