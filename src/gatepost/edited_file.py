"""A person's own text file that gatepost edits: reading it, and saving it without losing anything."""

from __future__ import annotations

import os
import stat
import tempfile

from gatepost.errors import UsageError

MAX_BYTES = 8_000_000
"""Bytes."""
BOM = "\ufeff"


class EditedFile:
    """A file as it was when it was read. Change `text`, and then `save` it. One that is missing is empty."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._saved = self._read()
        try:
            text = self._saved.decode()
        except UnicodeError as error:
            raise self.refusal("it is not UTF-8 text", "save it as UTF-8") from error
        self.has_bom = text.startswith(BOM)
        self.text = self._original = text.removeprefix(BOM)

    def refusal(self, problem: str, help: str = "mend it, and run this again") -> UsageError:
        return UsageError(problem, place=self.path, help=f"{help}; the file was left as it is")

    def save(self) -> bool:
        """Put `text` in the file's place, in one step. False if there is nothing to change."""
        if self.text == self._original:
            return False
        content = (BOM * self.has_bom + self.text).encode()
        real = os.path.realpath(self.path)
        old = os.stat(real) if os.path.exists(real) else None
        if old and old.st_nlink > 1:
            raise self.refusal("it has other hard links, which would not follow", "make it a copy or a symbolic link")
        if old and not (old.st_mode & 0o222 and os.access(real, os.W_OK)):
            raise self.refusal("it is read-only", "make it writable")
        os.makedirs(os.path.dirname(real), exist_ok=True)
        descriptor, draft = tempfile.mkstemp(prefix=".gatepost-", dir=os.path.dirname(real))
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                if old:
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                os.fsync(descriptor)
            if self._read() != self._saved:
                raise self.refusal("another program changed it meanwhile", "run this again")
            os.replace(draft, real)
        except BaseException:
            os.unlink(draft)
            raise
        return True

    def _read(self) -> bytes:
        if not os.path.exists(self.path):
            return b""
        if not os.path.isfile(self.path):
            raise self.refusal("it is not a regular file")
        with open(self.path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise self.refusal(f"it is past the limit of {MAX_BYTES:,} bytes")
        return content
