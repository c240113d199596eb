"""Where package managers and compilers keep their caches, which a build must be able to write to."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gatepost.sandbox.programs.files import inside, outermost


class _Cache(NamedTuple):
    program: str
    """The cache is made, if it is missing, for a machine that has this program."""
    variables: tuple[str, ...]
    """What may name its folder, with any path beneath that. The first that is set wins."""
    default: str = ""
    """Its folder otherwise, under the home folder. With none, it lies in the first cache."""


_PNPM_STORE = _Cache(
    "pnpm",
    ("pnpm_config_store_dir", "npm_config_store_dir", "PNPM_HOME/store", "XDG_DATA_HOME/pnpm/store"),
    ".local/share/pnpm/store",
)
_CACHES = (
    _Cache("sh", ("XDG_CACHE_HOME",), ".cache"),
    _Cache("npm", ("npm_config_cache",), ".npm"),
    _PNPM_STORE,
    _Cache("uv", ("UV_CACHE_DIR",)),
    _Cache("pip", ("PIP_CACHE_DIR",)),
    _Cache("go", ("GOCACHE",)),
    _Cache("go", ("GOMODCACHE", "GOPATH/pkg/mod"), "go/pkg/mod"),
    _Cache("cargo", ("CARGO_HOME/registry",), ".cargo/registry"),
    _Cache("cargo", ("CARGO_HOME/git",), ".cargo/git"),
)
_MUST_BE_WRITABLE = ("npm_config_cache", "UV_CACHE_DIR", "PIP_CACHE_DIR", "GOCACHE")
WITHOUT_NETWORK = {
    **{f"{program}_config_prefer_offline": "true" for program in ("npm", "pnpm")},
    **{f"{program}_config_fetch_retries": "0" for program in ("npm", "pnpm")},
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "CARGO_NET_RETRY": "0",
}
"""With these, programs use what is cached though it is old, and fail at once on what is not, rather than in minutes."""


def caches_to_copy(env: Mapping[str, str], roots: Sequence[str]) -> list[str]:
    """The caches outside the roots. Those that a build would have made are made now, as it will not be able to."""
    folders = set()
    for cache in _CACHES:
        if (folder := _folder(cache, env)) and not inside(folder := os.path.realpath(folder), set(roots)):
            with suppress(OSError):
                if not os.path.isdir(folder) and shutil.which(cache.program, path=env.get("PATH")):
                    os.makedirs(folder)
            folders.add(folder)
    return outermost(filter(os.path.isdir, folders))


def settings_for_copies(env: Mapping[str, str], workspace: str) -> Iterator[tuple[str, str]]:
    """The variables with which programs use a cache that they cannot make hard links from."""
    yield "UV_LINK_MODE", "copy"
    # pnpm would start a new store in the project. Before version 11 it reads a variable that npm warns about.
    if (store := _folder(_PNPM_STORE, env)) and os.path.isdir(store):
        yield "pnpm_config_store_dir", store
        if os.path.exists(f"{workspace}/pnpm-lock.yaml"):
            yield "npm_config_store_dir", store


def settings_for_new_caches(folder: str) -> dict[str, str]:
    """For a system with no overlays: the variables that move into `folder` each cache that is no use if read-only."""
    return {variable: f"{folder}/{variable.lower()}" for variable in _MUST_BE_WRITABLE}


def _folder(cache: _Cache, env: Mapping[str, str]) -> str | None:
    for variable, slash, beneath in (name.partition("/") for name in cache.variables):
        value = env.get(variable) or env.get(variable.upper(), "")
        if os.path.isabs(value := value.partition(os.pathsep)[0] if variable == "GOPATH" else value):
            return value + slash + beneath
    return f"{env['HOME']}/{cache.default}" if cache.default and os.path.isdir(env.get("HOME", "")) else None
