"""Files that nobody wrote by hand: what builds and package managers make, and what lies in the temp folder."""

from __future__ import annotations

import os
from functools import lru_cache

from gatepost.paths.workspace import canonical, within


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TOOL_FOLDERS = _names(
    """
    node_modules bower_components __pycache__ .mypy_cache .pytest_cache .ruff_cache .pytype .pyre .tox .nox .eggs
    .next .nuxt .svelte-kit .astro .angular .docusaurus .turbo .parcel-cache .vite .nyc_output .sass-cache .gradle
    .dart_tool .stack-work dist-newstyle .zig-cache zig-out DerivedData CMakeFiles elm-stuff storybook-static
    playwright-report htmlcov
    """
)
"""Only a tool puts anything in these."""
_OUTPUT_FOLDERS = _names("build _build .build dist out .output target bin obj coverage _site .cache test-results")
"""Builds write here, but a person or a script may too."""
_OUTPUT_NAMES = _names(".coverage coverage.xml coverage.out lcov.info .eslintcache .stylelintcache .DS_Store")
_OUTPUT_SUFFIXES = _names(".o .a .so .dylib .dll .exe .class .pyc .pyo .rlib .beam .gcda .gcno .tsbuildinfo .js.map")
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_DATA_SUFFIXES = _names(
    """
    .db .db3 .db-wal .sqlite .sqlite3 .sqlite-wal .duckdb .mdb .rdb .aof .wt .ibd .sql .dump .bak .tfstate .csv .tsv
    .ndjson .parquet .arrow .feather .xls .xlsx .docx .pkl .pickle .npy .npz .h5 .hdf5 .pt .pth .ckpt .safetensors
    .gguf .jsonl .ipynb
    """
)

_SYSTEM_SOFTWARE = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/opt/homebrew", "/home/linuxbrew/.linuxbrew"),
    *("/opt/conda/lib", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
)
_NOT_SOFTWARE = tuple(
    f"{prefix}/{name}/"
    for prefix in ("/usr", "/usr/local", "/opt/homebrew", "/home/linuxbrew/.linuxbrew")
    for name in ("etc", "var", "home")
)
"""Settings, databases and people's files, which lie among the software."""
_HOME_SOFTWARE = _names(
    """
    go/pkg/mod .cargo/registry .cargo/git/checkouts .rustup/toolchains .npm/_cacache .nvm/versions .volta/tools
    .local/share/pnpm/store Library/pnpm/store .pnpm-store .bun/install/cache .yarn/berry/cache .cache/yarn
    Library/Caches/Yarn .pyenv/versions .local/share/uv/python .cache/uv/archive-v0 .rbenv/versions .rvm/gems .gem/ruby
    .m2/repository .gradle/caches/modules-2 .ivy2/cache .sdkman/candidates .nuget/packages .pub-cache/hosted
    .hex/packages .asdf/installs .local/share/mise/installs
    """
)
_MOVED_SOFTWARE = {
    "GOMODCACHE": "",
    "GOROOT": "/src",
    "GOPATH": "/pkg/mod",
    "CARGO_HOME": "/registry",
    "RUSTUP_HOME": "/toolchains",
}
"""Variables that put a store elsewhere, and where it then lies beneath their value."""
_PACKAGE_FOLDERS = ("/node_modules/", "/site-packages/", "/dist-packages/")
_SETTINGS_NAMES = ("npmrc", "pip.conf", "settings.xml")
"""An installation's own settings can hold the password of a registry."""


def is_tool_folder(path: str) -> bool:
    """Whether all in this folder is a tool's cache or what a package manager installed."""
    name = os.path.basename(path)
    if name in _TOOL_FOLDERS or name.endswith(".egg-info"):
        return True
    if "env" in name:
        return os.path.isfile(f"{path}/pyvenv.cfg")
    return ("cache" in name or is_output_folder(path)) and os.path.isfile(f"{path}/CACHEDIR.TAG")


def is_output_folder(path: str) -> bool:
    name = os.path.basename(path)
    return name in _OUTPUT_FOLDERS or name.startswith("cmake-build-")


def is_output_file(path: str) -> bool:
    """Whether this is a compiled file, or a report that a tool makes again."""
    name = os.path.basename(path)
    if name in _OUTPUT_NAMES or name.endswith(tuple(_OUTPUT_SUFFIXES)):
        return True
    if not (os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4) in _PROGRAM_STARTS


def may_be_data(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name == "pg_version" or not _DATA_SUFFIXES.isdisjoint(f".{part}" for part in name.split(".")[1:])


def is_in_temp_folder(path: str) -> bool:
    folders = {canonical(folder) for folder in ("/tmp", os.environ.get("TMPDIR", "")) if folder.startswith("/")}
    return path not in folders and any(within(path, folder) for folder in folders - {"/"})


def is_installed_software(path: str, home: str) -> bool:
    """Whether `path` belongs to a toolchain or to an installed package."""
    if os.path.basename(path) in _SETTINGS_NAMES:
        return False
    folder = f"{path}/"
    if folder.startswith(_stores(home)) or any(part in folder for part in _PACKAGE_FOLDERS):
        return True
    in_system = any(within(path, top) for top in _SYSTEM_SOFTWARE)
    return (in_system and not folder.startswith((*_NOT_SOFTWARE, f"{home}/"))) or _is_in_virtual_environment(path)


@lru_cache(maxsize=8)
def _stores(home: str) -> tuple[str, ...]:
    """The package stores of the user with this home folder, each with a final slash."""
    moved = (os.environ.get(name, "") + inner for name, inner in _MOVED_SOFTWARE.items() if os.environ.get(name))
    return (*(f"{home}/{store}/" for store in _HOME_SOFTWARE), *(f"{store}/" for store in moved))


def _is_in_virtual_environment(path: str) -> bool:
    """Only its own folders count, as `python -m venv .` makes an environment of any folder."""
    for name in ("/lib/", "/lib64/", "/include/", "/bin/", "/pyvenv.cfg/"):
        top, found, _ = f"{path}/".partition(name)
        if found and os.path.isfile(f"{top}/pyvenv.cfg"):
            return True
    return False
