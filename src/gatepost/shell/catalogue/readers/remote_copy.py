"""rsync and scp, each of whose operands is a local path or one on another host."""

from __future__ import annotations

import re

from msgspec.structs import replace

from gatepost.actions import Dynamic, Tree
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import ARRIVING, PART, Transfer
from gatepost.shell.catalogue.readers.filters import WITH_EXCLUDE_OPTION, excludes
from gatepost.shell.catalogue.reading import Reading, certain_start, joined, may_be_several

_REMOTE = regex(r"(?:(?:rsync|scp)://([^/]*)/|((?:[^/:@]*@)?\[[^/]*\]|[^/:]+):)")
_PLAIN_SSH_SETTING = regex(
    r"(?:BatchMode|Compression|ConnectTimeout|IdentitiesOnly|LogLevel|Port|ServerAlive\w+|StrictHostKeyChecking|User)="
    r"|UserKnownHostsFile=/dev/null$",
    re.IGNORECASE,
)


def rsync(reading: Reading) -> None:
    tree = None
    if reading.has("-a", "-r", "-d") or not reading.understood:
        # The first rule that fits a name wins, so any other kind of rule may undo an `--exclude`.
        plain = reading.understood and not reading.has("--include", "--include-from", "--exclude-from", "-f")
        patterns = reading.values("--exclude") if plain else []
        patterns = [] if "!" in patterns or any(certain_start(p)[:1] in ("", "+") for p in patterns) else patterns
        folders = excludes(p.removesuffix("/") if type(p) is str else p for p in patterns)
        follow = "all" if reading.has("-L", "-k", "--copy-unsafe-links") else "none"
        tree = replace(WITH_EXCLUDE_OPTION, exclude=excludes(patterns), exclude_dirs=folders, follow=follow)
    if reading.has("-n") and reading.understood:
        reading.destructive = False
        _local(reading, reading.operands)
        return
    sources, target = _copy(reading, tree)
    for source in sources if reading.has("--remove-source-files") else ():
        reading.file("delete", source, ("--remove-source-files",), tree)
    for option in reading.options:
        if target and option.names[0].startswith("--del"):
            reading.file("delete", target, option.names, PART)


def scp(reading: Reading) -> None:
    if not all(_PLAIN_SSH_SETTING.match(setting) for setting in reading.values("-o")):
        reading.doubt("is given a setting that may make it run another program")
    for host in reading.values("-J"):
        reading.url(Dynamic(host) if isinstance(host, Dynamic) or "," in host else f"ssh://{host}/")
    _copy(reading, Tree(follow="all") if reading.has("-r") or not reading.understood else None)


def _local(reading: Reading, words: list[str]) -> list[str]:
    """Those of `words` that may be local paths. The hosts of the others are recorded."""
    local = []
    for word in words:
        remote = _REMOTE.match(certain_start(word))
        if remote:
            reading.url(f"ssh://{remote[1] or remote[2]}/")
            reading.traits = replace(reading.traits, needs="credentials")
        if not remote or may_be_several(word):
            local.append(word)
    return local


def _copy(reading: Reading, tree: Tree | None) -> tuple[list[str], str | None]:
    """Record the copy, and return its local sources and its target, if that is local."""
    words = reading.operands
    sources, targets = _local(reading, words[:-1]), _local(reading, words[-1:])
    if words and may_be_several(words[-1]):
        sources.append(words[-1])
    elif len(words) < 2:  # It only lists names.
        return [], None
    if not targets:
        for source in sources:
            reading.file("read", source, (), tree)
        return sources, None
    (target,) = targets
    for source in sources:
        # With a slash at its end a directory stands for what is in it. Without, rsync always puts it inside the target.
        for into in (None,) if tree is None else (False,) if source.endswith("/") else (None, True):
            reading.transfers.append(Transfer("copy", (source,), target, into, tree))
    if reading.has("-R", "--files-from"):
        reading.file("write", target, (), ARRIVING)
    for source in words[:-1]:
        if _REMOTE.match(certain_start(source)):
            _download(reading, source, target, recursive=tree is not None)
    return sources, target


def _download(reading: Reading, source: str, target: str, recursive: bool) -> None:
    name = re.split("[:/]", source)[-1]
    if isinstance(source, Dynamic) or not re.fullmatch(r"\.?\w[\w.+-]*", name):  # The other host expands wildcards.
        reading.file("write", target, (), ARRIVING)
        return
    reading.file("write", target)
    reading.file("write", joined(target, name), (), ARRIVING if recursive else None)
