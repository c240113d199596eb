"""Removes a log's oldest events, and says so in its chain.

The note of a pruning is sealed like an event, and is written first. So a chain may start late only as far as a note in
it allows, and a pruning that is killed midway leaves a log that still verifies.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from gatepost.audit.chain import read_seal
from gatepost.audit.event import PRUNING, VERSION, now
from gatepost.audit.files import lines_backwards, locked, rotated_name, rotated_numbers, strip_line
from gatepost.audit.log import AuditLog


def pruning_note(through: int, by: str) -> dict[str, Any]:
    """The note that the lines numbered up to `through` are being removed."""
    return {"v": VERSION, "type": PRUNING, "time": now(), "through": through, "by": by}


def prune(log: AuditLog, through: int, by: str) -> None:
    """Remove the lines whose `seq` is up to `through`, oldest first. Writers wait meanwhile."""
    log.write(pruning_note(through, by))
    copy = os.path.join(os.path.dirname(log.path), f".pruning-{os.path.basename(log.path)}")
    while True:
        with locked(log.open()) as fd:
            if not log.is_still_at_path(os.fstat(fd)):
                continue
            with suppress(FileNotFoundError):  # A pruning that was killed has left its copy of some events.
                os.unlink(copy)
            for name in (*(rotated_name(log.path, number) for number in rotated_numbers(log.path)), log.path):
                if not _drop_start(name, through, copy):
                    return
            return


def _drop_start(name: str, through: int, copy: str) -> bool:
    """Remove those lines from one file, by way of `copy`. Returns whether the whole file is gone."""
    with open(name, "rb") as file:
        if _first_number(lines_backwards(file.fileno())) <= through:
            os.unlink(name)
            return True
        while _first_number([strip_line(line := file.readline())]) <= through:
            pass
        status = os.fstat(file.fileno())
        with open(copy, "xb", opener=partial(os.open, mode=0o600)) as kept:
            try:
                kept.write(line)
                shutil.copyfileobj(file, kept)
                kept.flush()
                os.fsync(kept.fileno())
                if status.st_uid != os.geteuid():  # Its owner's calls are denied unless they can still write to it.
                    os.fchown(kept.fileno(), status.st_uid, status.st_gid)
                os.replace(copy, name)
            except BaseException:
                os.unlink(copy)
                raise
    return False


def _first_number(lines: Iterable[bytes]) -> int:
    """The `seq` of the first of these lines that is sealed, or 0."""
    return next((seal.head.seq for seal in map(read_seal, lines) if seal), 0)
