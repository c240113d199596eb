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

from gatepost.engine.grants import Scope
from gatepost.errors import AuthorityError, GatepostError, describe
from gatepost.inbox import Desk
from gatepost.stores import StoreError, open_store
from gatepost.text import visible
from gatepost.web import view
from gatepost.web.access import Access

MAX_BODY = 200_000
_LONGEST_WAIT = 15.0
"""Seconds that a page waits for a change. An agent's death changes nothing in the store, so it is seen after this."""
_ASSETS = {"inbox.js": "text/javascript", "inbox.css": "text/css", "icon.svg": "image/svg+xml"}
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


def _create_app(access: Access, changes: _StoreChanges) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        with open_store().watch(lambda: loop.call_soon_threadsafe(changes.announce)):
            yield

    def api(handler: Callable[[Request, Desk], Awaitable[object]]) -> Callable[[Request], Awaitable[Response]]:
        """Make an endpoint that needs an approver's token, and gives the handler's result or error as JSON."""

        async def endpoint(request: Request) -> Response:
            kind, _, token = request.headers.get("authorization", "").partition(" ")
            approver = access.approver(token) if kind.lower() == "bearer" else None
            if approver is None:
                return _error(401, "open the link that `gatepost serve` printed")
            try:
                return _json(200, await handler(request, Desk(approver=approver)))
            except (msgspec.DecodeError, UnicodeError) as error:
                return _error(400, f"the request is not valid: {error}")
            except GatepostError as error:
                return _error(
                    503 if isinstance(error, StoreError) else 403 if isinstance(error, AuthorityError) else 409,
                    describe(error),
                )

        return endpoint

    async def page(request: Request) -> Response:
        # The page holds no data, so it is sent without a token too. Its script then tries the one the browser kept.
        known = access.approver(request.query_params.get("token", "")) is not None
        return Response(_static("inbox.html"), 200 if known else 401, {"WWW-Authenticate": "Bearer"}, "text/html")

    async def asset(request: Request) -> Response:
        name = request.url.path[1:]
        return Response(_static(name), media_type=_ASSETS[name])

    async def state(request: Request, desk: Desk) -> object:
        version = await changes.after(request.query_params.get("after"))
        known = frozenset(request.query_params.get("known", "").split(","))
        return {"version": version, **await run_in_threadpool(view.state, desk, known)}

    async def approve(request: Request, desk: Desk) -> object:
        terms = msgspec.structs.asdict(msgspec.json.decode(await request.body(), type=_ApproveBody))
        grant = await run_in_threadpool(desk.approve, request.path_params["id"], **terms)
        return {"grant": grant and grant.id}

    async def deny(request: Request, desk: Desk) -> object:
        note = msgspec.json.decode(await request.body(), type=_DenyBody).note
        await run_in_threadpool(desk.deny, request.path_params["id"], note=note)
        return {}

    async def revoke(request: Request, desk: Desk) -> object:
        await run_in_threadpool(desk.revoke, request.path_params["id"])
        return {}

    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = _refusal(request, access) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    routes = [
        Route("/", page),
        *(Route(f"/{name}", asset) for name in _ASSETS),
        Route("/api/state", api(state)),
        Route("/api/requests/{id}/approve", api(approve), methods=["POST"]),
        Route("/api/requests/{id}/deny", api(deny), methods=["POST"]),
        Route("/api/grants/{id}/revoke", api(revoke), methods=["POST"]),
    ]
    return BaseHTTPMiddleware(Starlette(routes=routes, lifespan=lifespan), guard)


def run(access: Access, listener: socket.socket) -> None:
    """Serve the inbox on `listener` until the process is told to stop."""
    changes = _StoreChanges()

    class Server(uvicorn.Server):
        """Answers the waiting pages when it stops, or each would hold it up."""

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            changes.closing = True
            changes.announce()
            await super().shutdown(sockets)

    app = _create_app(access, changes)
    # An access log would hold the tokens of the links.
    config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False, ws="none", lifespan="on")
    Server(config).run([listener])


def _refusal(request: Request, access: Access) -> Response | None:
    """The error for a request that names another host, comes from another site or is too large."""
    headers = request.headers
    if headers.get("host", "").lower() not in access.hosts:  # This stops DNS rebinding.
        return _error(421, "this is not the inbox's address; behind a proxy, give `gatepost serve` its `--url`")
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") or (
        "origin" in headers and headers["origin"] not in access.origins
    )
    if foreign and (request.method, request.scope["path"]) != ("GET", "/"):  # Any site may link to the page.
        return _error(403, "requests from other sites are refused")
    if "transfer-encoding" in headers or int(headers.get("content-length", "0")) > MAX_BODY:
        return _error(413, f"a request must state its length, and the limit is {MAX_BODY:,} bytes")
    return None


def _static(name: str) -> bytes:
    return files("gatepost.web").joinpath("static", name).read_bytes()


def _json(status: int, body: object) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


def _error(status: int, problem: str) -> Response:
    return _json(status, {"error": visible(problem)})
