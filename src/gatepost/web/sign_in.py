"""Sign-in to the web inbox by OpenID Connect, with the authorization code flow and PKCE.

There is no cookie here either. The page keeps the PKCE verifier while its tab visits the provider, and the state and
the nonce are derived from that. So only the tab that began a sign-in can finish it, and until then the server
keeps nothing.
"""

from __future__ import annotations

import hmac
import ipaddress
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from authlib.integrations.starlette_client import OAuth

from gatepost.errors import AuthorityError, UsageError, describe
from gatepost.policies.approvers import Person
from gatepost.text import brief, visible


class OpenIdProvider:
    """The provider that says who an approver is, and which groups they are in."""

    def __init__(self, issuer: str, client: str, secret: str | None, *, name_claim: str, groups_claim: str) -> None:
        if not _is_safe_address(issuer):
            fix = "write the provider's issuer, such as `https://login.example.org/realms/staff`"
            raise UsageError(f"`{brief(issuer)}` is not an HTTPS address", help=fix)
        self._name_claim, self._groups_claim = name_claim, groups_claim
        self._client: Any = OAuth().register(
            "provider",
            client_id=client,
            client_secret=secret,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256"},
        )

    async def begin(self, redirect: str) -> tuple[str, str]:
        """The address to send the browser to, and the verifier that its tab must bring back."""
        verifier = secrets.token_urlsafe(48)
        with _as_refusal():
            offered = (await self._client.load_server_metadata()).get("scopes_supported", ())
            scopes = ["openid", *(scope for scope in ("email", "profile", "groups") if scope in offered)]
            derived = {name: _derived(name, verifier) for name in ("state", "nonce")}
            begun = await self._client.create_authorization_url(
                redirect, scope=" ".join(scopes if offered else ("openid", "email")), code_verifier=verifier, **derived
            )
        return begun["url"], verifier

    async def finish(self, redirect: str, code: str, state: str, verifier: str) -> Person:
        if not hmac.compare_digest(state.encode(), _derived("state", verifier).encode()):
            raise AuthorityError("this sign-in was not begun in this tab")
        with _as_refusal():
            token = await self._client.fetch_access_token(redirect, code=code, code_verifier=verifier)
            claims = token["userinfo"] = await self._client.parse_id_token(token, _derived("nonce", verifier))
            is_short = self._name_claim not in claims or self._groups_claim not in claims
            if is_short and "userinfo_endpoint" in self._client.server_metadata:
                claims = {**await self._client.userinfo(token=token), **claims}
        return self._person(claims)

    def _person(self, claims: Mapping[str, Any]) -> Person:
        name, groups = claims.get(self._name_claim), claims.get(self._groups_claim)
        if not isinstance(name, str) or not name.strip():
            raise AuthorityError(
                f"the provider gave no `{self._name_claim}`", help="choose another `--oidc-name-claim`"
            )
        if self._name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise AuthorityError(f"the provider has not verified the address `{brief(name)}`")
        listed = groups if isinstance(groups, list) else [groups]
        return Person(visible(name), tuple(group for group in listed if isinstance(group, str)))


def _is_safe_address(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
        return parts.scheme == "https" and bool(parts.hostname)
    return False


def _derived(name: str, verifier: str) -> str:
    return sha256(f"{name}:{verifier}".encode()).hexdigest()


@contextmanager
def _as_refusal() -> Iterator[None]:
    """Whatever goes wrong between here and the provider, nobody is signed in."""
    try:
        yield
    except Exception as error:
        raise AuthorityError(f"the provider did not sign you in: {brief(describe(error), 200)}") from error
