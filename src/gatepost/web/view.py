"""Builds the JSON that the page shows: the requests that pass its filter, the recent decisions and the grants."""

from __future__ import annotations

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from gatepost.engine.grants import Grant
from gatepost.inbox import Desk, Entry
from gatepost.inbox.descriptions import grant_terms, quorum_terms, who_asks
from gatepost.inbox.desk import read_entry
from gatepost.stores.records import StoredRequest
from gatepost.stores.store import not_pending_error
from gatepost.text import visible
from gatepost.web.call_view import shown_call, values_in

PAGE = 100
RECENT = 20
_REQUEST_ID = re.compile(r"[0-9a-f]{12}")


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    """What a page asks for."""

    after: str = ""
    """The version of the store that it has seen. The answer waits a while for a newer one."""
    known: frozenset[str] = frozenset()
    """The requests that it shows. Their calls are not sent again, and it is told how each of them ended."""
    text: str = ""
    agent: str = ""
    project: str = ""
    pages: Annotated[int, Meta(ge=1)] = 1


def state(desk: Desk, query: Query) -> dict[str, Any]:
    every = list(map(read_entry, desk.store.pending()))
    matching = sorted((entry for entry in every if _passes(entry, query)), key=lambda entry: not entry.waiting)
    shown, grants = desk.with_authority(matching[: query.pages * PAGE]), desk.grants()[::-1]
    over = filter(_REQUEST_ID.fullmatch, query.known - {entry.id for entry in every})
    return {
        "approver": desk.approver,
        "total": len(every),
        "matching": len(matching),
        "pending": [_status(entry) | ({} if entry.id in query.known else _request(entry)) for entry in shown],
        "ended": {id: _outcome(desk.store.find_request(id)) for id in over},
        "notice": "" if matching else _why_not_found(desk, query.text.strip().lower()),
        "agents": sorted({visible(who_asks(entry.call)) for entry in every}),
        "projects": sorted({visible(entry.call.project) for entry in every} - {""}),
        "recent": list(map(_decision, desk.store.recent(RECENT))),
        "grants": list(map(_grant, grants, desk.may_revoke(grants))),
    }


def _passes(entry: Entry, query: Query) -> bool:
    """Whether a request is of the chosen agent and project, and holds each word of the text."""
    call = entry.call
    if query.agent not in ("", visible(who_asks(call))) or query.project not in ("", visible(call.project)):
        return False
    if not (words := query.text.casefold().split()):
        return True
    values = (text for _, text in values_in("", [call.input, call.context or {}]))
    text = "\n".join((entry.id, call.tool, who_asks(call), call.project, call.cwd, *values)).casefold()
    return all(word in text for word in words)


def _why_not_found(desk: Desk, text: str) -> str:
    """A notification's link searches for its request's id, and may be opened after the request is over."""
    record = desk.store.find_request(text) if _REQUEST_ID.fullmatch(text) else None
    return not_pending_error(text, record).problem if record and record.status != "pending" else ""


def _status(entry: Entry) -> dict[str, Any]:
    """All about a request that can change while it is pending."""
    return {
        "id": entry.id,
        "waiting": entry.waiting,
        "remaining": entry.record.remaining,
        "quorum": quorum_terms(entry.quorum, entry.approved_by) if entry.quorum > 1 else "",
        "obstacle": entry.obstacle or "",
        "mayDeny": entry.may_deny,
        "ownScopes": entry.scopes,
    }


def _request(entry: Entry) -> dict[str, Any]:
    return {"created": entry.record.created, **shown_call(entry.call)}


def _outcome(record: StoredRequest | None) -> dict[str, str]:
    if record and record.answer:
        who = record.answer.approver if record.status == "denied" else ", ".join(record.answer.approvers)
        return {"status": record.status, "text": visible(f"{record.status.capitalize()} by {who}")}
    status = record.status if record else "expired"
    words = {"withdrawn": "Withdrawn by the agent", "lifted": "Covered by a grant"}
    return {"status": status, "text": words.get(status, "Expired")}


def _decision(record: StoredRequest) -> dict[str, Any]:
    summary, answer = record.summary, record.answer
    details = [f"{summary.tool} for {summary.agent} ({summary.requester})"]
    if answer:
        who = answer.approver if record.status == "denied" else ", ".join(answer.approvers)
        details += [f"by {who}", *[answer.scope] * (answer.scope != "once")]
        details += [f"“{answer.note}”"] * bool(answer.note)
    return {
        "status": record.status,
        "text": visible(summary.text),
        "details": visible(" · ".join(details)),
        "at": record.changed,
    }


def _grant(grant: Grant, may_revoke: bool) -> dict[str, Any]:
    what, *details = grant_terms(grant)
    details += [f"by {visible(grant.approver)}"] * bool(grant.approver)
    return {"id": grant.id, "text": what, "details": " · ".join(details), "mayRevoke": may_revoke}
