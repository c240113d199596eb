"""`gatepost serve`: the inbox on the web."""

from __future__ import annotations

import ipaddress
import os
import socket
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from typing import TYPE_CHECKING

from gatepost.cli.common import add_approvers_policy
from gatepost.cli.messages import note
from gatepost.engine.authority import Authority
from gatepost.errors import AuthorityError, UsageError
from gatepost.inbox.desk import approvers_policy
from gatepost.stores import StoreDown, open_store
from gatepost.stores.records import local_user, person_named
from gatepost.text import brief
from gatepost.web.access import Access, SignInProvider, issue_tokens, origin_of

if TYPE_CHECKING:
    from gatepost.web.notifications import Notifier


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Prints a link for each approver. Whoever has a link can answer under that name."
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    parser.add_argument("--port", type=int, default=8377, help="0 for any that is free (%(default)s)")
    parser.add_argument("--approver", metavar="NAME", action="append", help="may be repeated; default: your user name")
    parser.add_argument("--url", help="the address at which approvers reach it, such as that of an HTTPS proxy")
    parser.add_argument("--remember", action="store_true", help="keep the links good across restarts")
    add_approvers_policy(parser)
    parser.add_argument("--notify", metavar="URL", action="append", help="announce requests at this Apprise URL")
    sign_in = parser.add_argument_group("sign-in by OpenID Connect", "The client's secret is GATEPOST_OIDC_SECRET.")
    sign_in.add_argument("--oidc-issuer", metavar="URL", help="the provider")
    sign_in.add_argument("--oidc-client", metavar="ID", help="the inbox's client id there")
    for what, claim in (("name", "email"), ("groups", "groups")):
        sign_in.add_argument(f"--oidc-{what}-claim", metavar="CLAIM", default=claim, help="default: %(default)s")


def main(arguments: Namespace) -> int:
    try:
        from gatepost.web.app import run
    except ImportError as error:
        raise UsageError("the web inbox needs Starlette and uvicorn", help="pip install 'gatepost[web]'") from error
    policy, provider, notifier = approvers_policy(arguments.policy), _provider(arguments), _notifier(arguments)
    with_links = arguments.approver or ([] if provider else [local_user()])
    _check_approvers(Authority(policy.current()), with_links, signs_in=provider is not None)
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
        digests, tokens = issue_tokens(with_links, remember=arguments.remember)
        for name in digests:
            link = f"{origins[0]}/?token={tokens[name]}" if name in tokens else "the earlier link still works"
            print(f"{name}: {link}", flush=True)
        if provider:
            print(f"Approvers sign in at {origins[0]}/", flush=True)
        with notifier.watching(open_store(), origins[0]) if notifier else nullcontext():
            run(Access(digests, origins, provider), policy, listener)
    return 0


def _check_approvers(authority: Authority, with_links: list[str], *, signs_in: bool) -> None:
    if signs_in and not authority.lists:
        fix = "name them in `[[approvers]]`, or anybody with an account at the provider could answer"
        raise UsageError("sign-in needs a policy that names approvers", help=fix)
    for name in with_links:
        try:
            authority.check_named(person_named(name))
        except AuthorityError as error:
            raise UsageError(error.problem, help=f"choose names with `--approver`; {error.help}") from error


def _provider(arguments: Namespace) -> SignInProvider | None:
    if not (arguments.oidc_issuer or arguments.oidc_client):
        return None
    if not (arguments.oidc_issuer and arguments.oidc_client):
        raise UsageError("`--oidc-issuer` and `--oidc-client` go together")
    try:
        from gatepost.web.sign_in import OpenIdProvider
    except ImportError as error:
        raise UsageError("sign-in needs Authlib", help="pip install 'gatepost[oidc]'") from error
    secret = os.environ.get("GATEPOST_OIDC_SECRET", "").strip() or None
    claims = {"name_claim": arguments.oidc_name_claim, "groups_claim": arguments.oidc_groups_claim}
    return OpenIdProvider(arguments.oidc_issuer.strip(), arguments.oidc_client, secret, **claims)


def _notifier(arguments: Namespace) -> Notifier | None:
    urls = [*(arguments.notify or ()), *os.environ.get("GATEPOST_NOTIFY", "").split()]
    if not urls:
        return None
    try:
        from gatepost.web.notifications import Notifier
    except ImportError as error:
        raise UsageError("notifications need Apprise", help="pip install 'gatepost[notify]'") from error
    return Notifier(urls)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0].lower()
        fix = "choose another `--port` or `--host`"
        raise UsageError(f"cannot listen on `{brief(host)}:{port}`: {why}", help=fix) from error
