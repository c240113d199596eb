"""`gatepost grants`: list and revoke saved approvals."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from gatepost.cli.common import add_approvers_policy
from gatepost.engine.grants import Grant
from gatepost.inbox import Desk
from gatepost.inbox.descriptions import grant_terms, timestamp
from gatepost.stores import existing_store
from gatepost.text import visible


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="show the grants in force", allow_abbrev=False)
    listing.add_argument("--json", action="store_true", help="one JSON object a line")
    revoke = actions.add_parser("revoke", help="end a grant at once")
    revoke.add_argument("id", metavar="ID")
    add_approvers_policy(revoke)


def main(arguments: Namespace) -> int:
    if arguments.action == "revoke":
        grant = Desk(policy=arguments.policy).revoke(arguments.id)
        print(f"Revoked {grant.id}, which allowed {grant_terms(grant)[0]}")
        return 0
    grants = Desk().grants() if existing_store() else []
    for grant in grants:
        if arguments.json:
            print(json.dumps(_as_dict(grant)))
        else:
            what, *rest = grant_terms(grant)
            by = f" by {visible(grant.approver)}" if grant.approver else ""
            print(f"{grant.id}  {what}\n{'':14}{'; '.join(rest)}; granted{by} at {timestamp(grant.created)}")
    if not (grants or arguments.json):
        print("There are no grants.")
    return 0


def _as_dict(grant: Grant) -> dict[str, Any]:
    return {
        **{name: getattr(grant, name) for name in ("id", "scope", "rules", "summary")},
        **{name: getattr(grant, name) or None for name in ("project", "session", "approver")},
        "created": timestamp(grant.created),
        "expires": None if grant.expires is None else timestamp(grant.expires),
    }
