"""Grants and times in words, for the command line and the web page alike."""

from __future__ import annotations

import time
from collections.abc import Sequence

from gatepost.engine.grants import Grant
from gatepost.inbox.shown_request import ShownRequest
from gatepost.text import visible


def timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def length_of(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(round(seconds), 0)} s"


def who_asks(call: ShownRequest) -> str:
    return f"{call.agent}{f' of {call.host}' if call.host else ''} ({call.requester})"


def quorum_terms(quorum: int, approved_by: Sequence[str]) -> str:
    so_far = f"so far {visible(', '.join(approved_by))}" if approved_by else "none so far"
    return f"needs {quorum} approvers ({so_far})"


def grant_terms(grant: Grant) -> list[str]:
    """What it allows, where, and until when if it ends."""
    what = ", ".join(grant.rules) or f"exactly this call: {grant.summary}"
    where = f"in session {grant.session}" if grant.session else f"in {grant.project or 'every project'}"
    until = [] if grant.expires is None else [f"for another {length_of(grant.expires - time.time())}"]
    return [visible(what), visible(where), *until]
