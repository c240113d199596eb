"""What git's index says of the files in a checkout. It is read here, since running git could run a project's code."""

from __future__ import annotations

import os
import re
from hashlib import sha1
from stat import S_ISLNK, S_ISREG

from msgspec import Struct

MAX_BYTES = 100_000_000
"""The largest index that is read, and the largest file that is compared with it."""
_FIXED = 62
"""The bytes of an entry before its path: 40 of file times and the like, 20 of the blob's name, and 2 of flags."""
_UNMERGED, _EXTENDED = 0x3000, 0x4000


class Index(Struct, frozen=True):
    top: str
    blobs: dict[bytes, bytes]
    """The name of each tracked file's content, by its path from `top`. Empty for a file in a conflict."""
    extensions: bytes

    def tracks(self, path: str) -> bool:
        return self._name(path) in self.blobs

    def tracked_beneath(self, folder: str) -> list[str]:
        start = (self._name(folder) + b"/").lstrip(b"/")
        return [f"{self.top}/{os.fsdecode(name)}" for name in self.blobs if name.startswith(start)]

    def has_content_of(self, path: str) -> bool:
        """Whether git holds the file or link at `path`, byte for byte."""
        if not (blob := self.blobs.get(self._name(path))):
            return False
        try:
            content = os.fsencode(os.readlink(path)) if S_ISLNK(os.lstat(path).st_mode) else _content(path)
        except OSError:
            return False
        return content is not None and sha1(b"blob %d\0%s" % (len(content), content)).digest() == blob

    def has_nothing_staged_beside(self, path: str) -> bool:
        """Whether the folder of `path` is as last committed. git marks the cached tree of one that is not with -1."""
        name = re.escape(self._name(path).rpartition(b"/")[0].rpartition(b"/")[2])
        counts = re.findall((name or rb"(?s)\ATREE....") + rb"\0(-?\d+) \d+\n", self.extensions)
        return bool(counts) and b"-1" not in counts

    def _name(self, path: str) -> bytes:
        return os.fsencode(path[len(self.top) + 1 :])


def read_index(top: str, git_folder: str) -> Index | None:
    """The index of the checkout at `top`. None if it is damaged, split, or not of a SHA-1 repository."""
    try:
        data = _content(f"{git_folder}/index")
    except FileNotFoundError:
        return Index(top, {}, b"")
    except OSError:
        return None
    if not data or data[:7] != b"DIRC\0\0\0" or data[7:8] not in (b"\2", b"\3", b"\4"):
        return None
    try:
        blobs, end = _entries(data)
    except (ValueError, IndexError):
        return None
    return None if data.startswith(b"link", end) else Index(top, blobs, data[end:])


def _entries(data: bytes) -> tuple[dict[bytes, bytes], int]:
    """The entries of an index, and where they end."""
    blobs, at, name = {}, 12, b""
    for _ in range(int.from_bytes(data[8:12])):
        flags = data[at + 60] << 8 | data[at + 61]
        start = at + _FIXED + (2 if flags & _EXTENDED else 0)
        blob = b"" if flags & _UNMERGED else data[at + 40 : at + 60]
        if data[7] == 4:  # A path is the one before it, less some bytes at its end, and then its own.
            cut = data[start] & 127
            while data[start] & 128 and cut < len(name):
                start += 1
                cut = (cut + 1) << 7 | data[start] & 127
            end = data.index(0, start + 1)
            name, at = name[: len(name) - cut] + data[start + 1 : end], end + 1
        else:
            end = data.index(0, start)
            name, at = data[start:end], at + ((end - at + 8) & ~7)
        if min(len(name), 0xFFF) != flags & 0xFFF:
            raise ValueError("the entry is not laid out as expected")
        blobs[name] = blob
    return blobs, at


def _content(path: str) -> bytes | None:
    found = os.stat(path)
    if not S_ISREG(found.st_mode) or found.st_size > MAX_BYTES:
        return None
    with open(path, "rb") as file:
        return file.read()
