"""A session's own copies of the caches: overlays, which show the real cache and keep changes to themselves."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from contextlib import suppress

from . import linux
from .messages import MERGED

# With the last two off, the kernel lets the real cache gain files beneath a folder that the session made as well.
_OPTIONS = "userxattr,index=off,xino=off"


class CacheCopies:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_overlay: dict[str, bool] = {}

    def prepare(self, caches: Mapping[str, str]) -> list[str]:
        """Bring each cache's copy up to date with the real one. Returns the caches that cannot have a copy."""
        with self._lock:
            for cache, copy in caches.items():
                if copy not in self._is_overlay:
                    self._is_overlay[copy] = _mount(cache, copy)
                elif self._is_overlay[copy]:
                    _drop_outdated(cache, f"{copy}/changes")
                    # This makes the kernel forget what it has looked up, such as that a package was missing.
                    linux.mount("", f"{copy}/{MERGED}", linux.REMOUNT)
            return [cache for cache, copy in caches.items() if not self._is_overlay[copy]]

    def close(self) -> None:
        with self._lock:
            for copy in self._is_overlay:
                with suppress(OSError):
                    linux.unmount(f"{copy}/{MERGED}")


def _mount(cache: str, copy: str) -> bool:
    """Mount the overlay, if the kernel and the file systems allow one."""
    for name in ("changes", "work", MERGED):
        os.makedirs(f"{copy}/{name}", exist_ok=True)
    lower = os.open(cache, os.O_PATH)  # A path with a comma or a colon cannot stand in the options.
    try:
        layers = f"lowerdir=/proc/self/fd/{lower},upperdir={copy}/changes,workdir={copy}/work"
        linux.mount("overlay", f"{copy}/{MERGED}", kind="overlay", options=f"{layers},{_OPTIONS}")
    except OSError:
        return False
    finally:
        os.close(lower)
    return True


def _drop_outdated(cache: str, changes: str) -> None:
    """Remove the session's version of each file that has changed in the real cache since, as an index does."""
    for folder, children, names, fd in os.fwalk(changes):
        real = cache + folder[len(changes) :]
        children[:] = [child for child in children if os.path.isdir(f"{real}/{child}")]
        with suppress(OSError):
            for name in set(names).intersection(os.listdir(real)):
                if os.lstat(f"{real}/{name}").st_ctime_ns > os.lstat(name, dir_fd=fd).st_ctime_ns:
                    os.unlink(name, dir_fd=fd)
