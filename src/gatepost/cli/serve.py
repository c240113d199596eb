"""`gatepost serve`: the inbox on the web."""

from __future__ import annotations

import ipaddress
import socket
from argparse import ArgumentParser, Namespace

from gatepost.cli.messages import note
from gatepost.errors import UsageError
from gatepost.stores import StoreDown, open_store
from gatepost.stores.records import local_user
from gatepost.text import brief
from gatepost.web.access import Access, issue_tokens, origin_of


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Prints a link for each approver. Whoever has a link can answer under that name."
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    parser.add_argument("--port", type=int, default=8377, help="0 for any that is free (%(default)s)")
    parser.add_argument("--approver", metavar="NAME", action="append", help="may be repeated; default: your user name")
    parser.add_argument("--url", help="the address at which approvers reach it, such as that of an HTTPS proxy")
    parser.add_argument("--remember", action="store_true", help="keep the links good across restarts")


def main(arguments: Namespace) -> int:
    try:
        from gatepost.web.app import run
    except ImportError as error:
        raise UsageError("the web inbox needs Starlette and uvicorn", help="pip install 'gatepost[web]'") from error
    public = [origin_of(arguments.url)] if arguments.url else []
    try:
        if not open_store().database.may_answer():
            raise UsageError("this login to the store cannot answer", help="set `GATEPOST_STORE` to an approver's URL")
    except StoreDown as error:
        note(f"warning: {error}")
    with _listen(arguments.host, arguments.port) as listener:
        address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        if address.is_unspecified and not public:
            raise UsageError(f"`--host {address}` needs `--url`", help="give the address that approvers will open")
        names = [f"[{address}]" if address.version == 6 else str(address), *["localhost"] * address.is_loopback]
        origins = [*public, *(origin_of(f"http://{name}:{port}") for name in names if not address.is_unspecified)]
        if not address.is_loopback and not origins[0].startswith("https:"):
            note("warning: tokens and calls will cross the network unencrypted; put HTTPS or a VPN in front")
        digests, tokens = issue_tokens(arguments.approver or [local_user()], remember=arguments.remember)
        for name in digests:
            link = f"{origins[0]}/?token={tokens[name]}" if name in tokens else "the earlier link still works"
            print(f"{name}: {link}", flush=True)
        run(Access(digests, origins), listener)
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0].lower()
        fix = "choose another `--port` or `--host`"
        raise UsageError(f"cannot listen on `{brief(host)}:{port}`: {why}", help=fix) from error
