"""The record of every decision: events, redaction, and a hash-chained log."""

from typing import TYPE_CHECKING, Any

from gatepost.audit.event import AuditSink, Event, Redactor, to_record
from gatepost.audit.log import AuditError, AuditLog
from gatepost.audit.redaction import REDACTED, default_redactor

if TYPE_CHECKING:
    from gatepost.audit.reader import Entry, LogReader, Verification, verify

__all__ = [
    "REDACTED",
    "AuditError",
    "AuditLog",
    "AuditSink",
    "Entry",
    "Event",
    "LogReader",
    "Redactor",
    "Verification",
    "default_redactor",
    "to_record",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Load the reader only when one of its names is used, because a hook only writes."""
    if name not in __all__:
        raise AttributeError(f"module 'gatepost.audit' has no attribute '{name}'")
    from gatepost.audit import reader

    return getattr(reader, name)
