"""The web inbox's server.

It sets no cookie. The page sends its token in a header instead, because no other site can make a browser do that, and
because a cookie would also go to other ports of this machine, where an agent's own server may listen.
"""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.resources import files

import msgspec
import uvicorn
from msgspec import Struct
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from gatepost.engine.authority import Authority
from gatepost.engine.grants import Scope
from gatepost.errors import AuthorityError, GatepostError, PolicyError, UsageError, describe
from gatepost.inbox import Desk
from gatepost.policies.approvers import Person
from gatepost.policies.policy import Policy
from gatepost.stores import StoreError, open_store
from gatepost.stores.records import person_named
from gatepost.text import visible
from gatepost.web import view
from gatepost.web.access import Access, SignInProvider

MAX_BODY = 200_000
_LONGEST_WAIT = 5.0
"""Seconds that a page waits for a change. The reply then shows that the server is alive, and which agents are."""
_SCRIPTS = ("inbox.js", "api.js", "call.js", "card.js", "dom.js")
_ASSETS = {**dict.fromkeys(_SCRIPTS, "text/javascript"), "inbox.css": "text/css", "icon.svg": "image/svg+xml"}
_STATUSES = ((StoreError, 503), (PolicyError, 503), (AuthorityError, 403), (GatepostError, 409))
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
}


class _ApproveBody(Struct, frozen=True, forbid_unknown_fields=True):
    """The body of a request to approve a call."""

    scope: Scope = "once"
    rule: list[str] | None = None
    expires: str | None = None
    note: str = ""


class _DenyBody(Struct, frozen=True, forbid_unknown_fields=True):
    """The body of a request to deny a call."""

    note: str = ""


class _SignInBody(Struct, frozen=True, forbid_unknown_fields=True):
    """What the provider sent the page back with, and the verifier that the page kept."""

    code: str
    state: str
    verifier: str


class _StoreChanges:
    """Wakes the waiting pages when the store changes. `version` is a random name for its present state."""

    def __init__(self) -> None:
        self.version = os.urandom(8).hex()
        self.closing = False
        self._changed = asyncio.Event()

    def announce(self) -> None:
        self.version = os.urandom(8).hex()
        self._changed.set()
        self._changed = asyncio.Event()

    async def after(self, version: str | None) -> str:
        if version == self.version and not self.closing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _LONGEST_WAIT)
        return self.version


class _Endpoints:
    """What the server does for each route of its API. Each returns what to send as JSON."""

    def __init__(self, access: Access, policy: Policy, changes: _StoreChanges) -> None:
        self._access, self._policy, self._changes = access, policy, changes

    async def state(self, request: Request) -> object:
        await self._desk(request)
        if request.method == "POST":  # An address would be too long for a proxy, with the id of every card in it.
            query = msgspec.json.decode(await request.body(), type=view.Query)
        else:
            given = request.query_params
            query = view.Query(given.get("after", ""), frozenset(given.get("known", "").split(",")))
        version = await self._changes.after(query.after)
        state = await run_in_threadpool(view.state, await self._desk(request), query)
        return {"version": version, "signedIn": self._access.signed_in(_token(request)) is not None, **state}

    async def approve(self, request: Request) -> object:
        desk, id = await self._desk(request), request.path_params["id"]
        terms = msgspec.structs.asdict(msgspec.json.decode(await request.body(), type=_ApproveBody))
        grant = await run_in_threadpool(desk.approve, id, **terms)
        return {"grant": grant and grant.id, "pending": await run_in_threadpool(desk.find, id) is not None}

    async def deny(self, request: Request) -> object:
        desk = await self._desk(request)
        note = msgspec.json.decode(await request.body(), type=_DenyBody).note
        await run_in_threadpool(desk.deny, request.path_params["id"], note=note)
        return {}

    async def revoke(self, request: Request) -> object:
        await run_in_threadpool((await self._desk(request)).revoke, request.path_params["id"])
        return {}

    async def begin_sign_in(self, request: Request) -> object:
        url, verifier = await self._provider().begin(f"{self._access.origins[0]}/")
        return {"url": url, "verifier": verifier}

    async def finish_sign_in(self, request: Request) -> object:
        body = msgspec.json.decode(await request.body(), type=_SignInBody)
        person = await self._provider().finish(f"{self._access.origins[0]}/", body.code, body.state, body.verifier)
        await run_in_threadpool(self._admit, person, signed_in=True)
        return {"token": self._access.sign_in(person)}

    async def sign_out(self, request: Request) -> object:
        self._access.sign_out(_token(request))
        return {}

    def health(self, request: Request) -> Response:
        """Whether the inbox can be used. It needs no token, and so says no more than which part fails."""
        checks: dict[str, Callable[[], object]] = {
            "store": open_store().count_pending,
            "policy": lambda: Authority(self._policy.current()),
        }
        for part, check in checks.items():
            try:
                check()
            except GatepostError:
                return _json(503, {"status": "failing", "part": part})
        return _json(200, {"status": "ok"})

    def _provider(self) -> SignInProvider:
        if self._access.provider is None:
            raise UsageError("this inbox has no sign-in", help="open the link that `gatepost serve` printed")
        return self._access.provider

    async def _desk(self, request: Request) -> Desk:
        """The desk of whoever sent the request, if the policy names them at this moment."""
        signed_in, name = self._access.signed_in(_token(request)), self._access.approver(_token(request))
        if signed_in is None and name is None:
            raise _NoToken
        person = signed_in or person_named(name)
        await run_in_threadpool(self._admit, person, signed_in=signed_in is not None)
        return Desk(approver=person.name, groups=person.groups, policy=self._policy)

    def _admit(self, person: Person, *, signed_in: bool) -> None:
        authority = Authority(self._policy.current())
        if signed_in and not authority.lists:  # Anybody at all may have an account with the provider.
            raise AuthorityError("the policy names no approvers, so nobody can sign in")
        authority.check_named(person)


class _NoToken(Exception):
    """The request has no token, or one that is no longer good."""


def _create_app(access: Access, policy: Policy, changes: _StoreChanges) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        with open_store().watch(lambda: loop.call_soon_threadsafe(changes.announce)):
            yield

    def api(path: str, handler: Callable[[Request], Awaitable[object]], *methods: str) -> Route:
        """A route that gives the handler's result or error as JSON."""

        async def endpoint(request: Request) -> Response:
            sign_in = access.provider is not None
            try:
                return _json(200, await handler(request))
            except _NoToken:
                return _error(401, "sign in" if sign_in else "open the link that `gatepost serve` printed", sign_in)
            except (msgspec.DecodeError, UnicodeError) as error:
                return _error(400, f"the request is not valid: {error}")
            except GatepostError as error:
                status = next(status for kind, status in _STATUSES if isinstance(error, kind))
                return _error(status, error.problem if status == 403 else describe(error), sign_in)

        return Route(f"/api/{path}", endpoint, methods=["POST", *methods])

    async def page(request: Request) -> Response:
        # The page holds no data, so it is sent without a token too. Its script then tries the one the browser kept.
        known = access.provider is not None or access.approver(request.query_params.get("token", "")) is not None
        return Response(_static("inbox.html"), 200 if known else 401, {"WWW-Authenticate": "Bearer"}, "text/html")

    async def asset(request: Request) -> Response:
        name = request.url.path[1:]
        return Response(_static(name), media_type=_ASSETS[name])

    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = _refusal(request, access) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    endpoints = _Endpoints(access, policy, changes)
    routes = [
        Route("/", page),
        *(Route(f"/{name}", asset) for name in _ASSETS),
        Route("/healthz", endpoints.health),
        api("state", endpoints.state, "GET"),
        api("requests/{id}/approve", endpoints.approve),
        api("requests/{id}/deny", endpoints.deny),
        api("grants/{id}/revoke", endpoints.revoke),
        api("sign-in/begin", endpoints.begin_sign_in),
        api("sign-in/finish", endpoints.finish_sign_in),
        api("sign-out", endpoints.sign_out),
    ]
    return BaseHTTPMiddleware(Starlette(routes=routes, lifespan=lifespan), guard)


def run(access: Access, policy: Policy, listener: socket.socket) -> None:
    """Serve the inbox on `listener` until the process is told to stop. `policy` says who may answer."""
    changes = _StoreChanges()

    class Server(uvicorn.Server):
        """Answers the waiting pages when it stops, or each would hold it up."""

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            changes.closing = True
            changes.announce()
            await super().shutdown(sockets)

    app = _create_app(access, policy, changes)
    # An access log would hold the tokens of the links.
    config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False, ws="none", lifespan="on")
    Server(config).run([listener])


def _refusal(request: Request, access: Access) -> Response | None:
    """The error for a request that names another host, comes from another site or is too large."""
    headers = request.headers
    # This stops DNS rebinding. A load balancer's probe names the machine by any address, and learns nothing.
    if headers.get("host", "").lower() not in access.hosts and request.scope["path"] != "/healthz":
        return _error(421, "this is not the inbox's address; behind a proxy, give `gatepost serve` its `--url`")
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") or (
        "origin" in headers and headers["origin"] not in access.origins
    )
    if foreign and (request.method, request.scope["path"]) != ("GET", "/"):  # Any site may link to the page.
        return _error(403, "requests from other sites are refused")
    if "transfer-encoding" in headers or int(headers.get("content-length", "0")) > MAX_BODY:
        return _error(413, f"a request must state its length, and the limit is {MAX_BODY:,} bytes")
    return None


def _token(request: Request) -> str:
    kind, _, token = request.headers.get("authorization", "").partition(" ")
    return token if kind.lower() == "bearer" else ""


def _static(name: str) -> bytes:
    return files("gatepost.web").joinpath("static", name).read_bytes()


def _json(status: int, body: object) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


def _error(status: int, problem: str, sign_in: bool = False) -> Response:
    """With `sign_in`, the page may offer to sign in."""
    return _json(status, {"error": visible(problem), "signIn": sign_in})
