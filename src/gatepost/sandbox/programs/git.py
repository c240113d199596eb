"""Stands in for git inside the sandbox, and has it work around the protected paths, which it could not change or read.

For the length of one git command, such paths are ignored if they are untracked, and marked `skip-worktree` if they
are tracked. A sparse checkout leaves them out of whatever rewrites the files. This is a convenience: the mounts protect
the paths from any git, and it has no more rights than the command that runs it.

It is run as a script, without the other modules. Arguments: the real git, the file that lists the paths, the name that
git was called by, and git's own arguments.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

_REWRITES_FILES = frozenset(
    ("checkout", "switch", "restore", "reset", "rebase", "merge", "pull", "cherry-pick", "revert", "stash", "bisect")
)
_READS_FILES = frozenset(
    ("status", "add", "stage", "commit", "diff", "diff-files", "diff-index", "describe", "grep", "ls-files", "clean")
)
_TAKES_A_VALUE = frozenset(("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"))
_DELETES_OR_RENAMES = r"-[a-z]*[dDmM][a-z]*|--delete|--move"
_SPARSE = ("core.sparseCheckout=true", "core.sparseCheckoutCone=false", "sparse.expectFilesOutsideOfPatterns=true")
_SETTINGS = r"^(alias\..*|core\.excludesfile|core\.sparsecheckout)$"
_RECORD = "gatepost-skipped"
_AT_WORK_IN = "GATEPOST_GIT"
"""The variable that tells a git which git starts that its repository is already seen to."""


class Paths(NamedTuple):
    """What the sandbox protects, and which of the unwritable paths are only placeholders."""

    unwritable: list[str]
    unreadable: list[str]
    placeholders: list[str]


class Entry(NamedTuple):
    """What git's index says of a file."""

    content: str
    is_skipped: bool


def main() -> None:
    real, listing, called, *words = sys.argv[1:]
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _TAKES_A_VALUE else 1
    status = None
    if os.path.basename(called) == "git" and at < len(words) and "GIT_INDEX_FILE" not in os.environ:
        # If anything is amiss before git has run, plain git says so best.
        with suppress(OSError, ValueError, EOFError, subprocess.CalledProcessError), ExitStack() as stack:
            if words[at] == "branch" and any(re.fullmatch(_DELETES_OR_RENAMES, word) for word in words[at:]):
                status = _change_branch([real, *words[:at]], words[at:])
            elif command := _adapted(stack, [real, *words[:at]], words[at:], listing):
                status = _run(command)
    if status is None:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(real, [called, *words])
    sys.exit(status if status >= 0 else 128 - status)


def _run(command: Sequence[str]) -> int:
    with subprocess.Popen(command, close_fds=False) as git:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: git.send_signal(received))
        return git.wait()


def _change_branch(git: list[str], words: list[str]) -> int:
    """git rewrites its settings when a branch goes, and fails to. That does not matter if they never named it."""
    settings = _output(*git, "config", "--name-only", "--get-regexp", r"^branch\..+\.", check=False).split()
    ended = subprocess.run([*git, *words], stderr=subprocess.PIPE)
    branches = _output(*git, "for-each-ref", "--format=branch.%(refname:strip=2)", "refs/heads", check=False).split()
    said, status = ended.stderr, ended.returncode
    if {name.rpartition(".")[0] for name in settings} <= set(branches):
        said = re.sub(rb"error: could not (?:write|lock) config file .*\n.*of config-file failed\n", b"", said)
        status = 0 if ended.stderr and not said else status
    sys.stderr.buffer.write(said)
    return status


def _output(*command: str, given: Iterable[str] = (), check: bool = True) -> str:
    text = os.fsencode("".join(f"{item}\0" for item in given))
    return os.fsdecode(subprocess.run(command, input=text, capture_output=True, check=check).stdout)


def _adapted(stack: ExitStack, git: list[str], words: list[str], listing: str) -> list[str] | None:
    """The command to run in place of git's, with the repository made ready until `stack` closes."""
    found = _output(*git, "config", "-z", "--get-regexp", _SETTINGS, check=False).split("\0")
    settings = {name: value for name, _, value in (item.partition("\n") for item in found)}
    verb = words[0]
    if verb not in _REWRITES_FILES | _READS_FILES:
        verb = settings.get(f"alias.{verb}", "").partition(" ")[0]
    if verb not in _REWRITES_FILES | _READS_FILES:
        return None
    top, folder = _output(*git, "rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
    with open(listing, "rb") as file:
        paths = Paths(*(_relative(group, top) for group in marshal.load(file)))
    if not any(paths) or os.environ.get(_AT_WORK_IN) == top:
        return None
    os.environ[_AT_WORK_IN] = top
    state = folder if os.access(folder, os.W_OK) else _copy_of_state(stack, folder)
    repository = _Repository([git[0], "-C", top, f"--git-dir={folder}", f"--work-tree={top}"], top, state, paths)
    is_sparse = settings.get("core.sparsecheckout", "false").lower() not in ("false", "no", "off", "0")
    sparse, left_behind = stack.enter_context(repository.skipping(verb in _REWRITES_FILES and not is_sparse))
    ignored = [*paths.placeholders, *left_behind]
    ignored += (path for path in paths.unreadable if verb != "status" or os.path.isdir(f"{top}/{path}"))
    ignored += paths.unwritable if verb in ("clean", "stash") else ()
    options = [*(_SPARSE if sparse else ()), f"core.excludesFile={_ignore_file(stack, ignored, settings)}"]
    if verb == "clean":  # Only these patterns hold against `-x`, and `-X` removes just what they match.
        sign = "!" if any(re.fullmatch(r"-[a-z]*X[a-z]*", word) for word in words) else ""
        words = [words[0], *(f"--exclude={sign}{_pattern(path)}" for path in ignored), *words[1:]]
    return [*git, *(word for option in options for word in ("-c", option)), *words]


def _copy_of_state(stack: ExitStack, folder: str) -> str:
    """A temporary folder with the index and our record, so that files can be marked in a read-only repository."""
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryDirectory(prefix="gatepost-index-"))
    for name in ("index", _RECORD):
        with suppress(FileNotFoundError):
            shutil.copy2(f"{folder}/{name}", copy)
    os.environ["GIT_INDEX_FILE"] = f"{copy}/index"
    stack.callback(os.environ.pop, "GIT_INDEX_FILE")
    return copy


def _relative(paths: Iterable[str], top: str) -> list[str]:
    inner = (path[len(top) + 1 :] for path in paths if path.startswith(f"{top}/"))
    return [path for path in inner if ".git" not in path.split("/") and "\n" not in path]


def _pattern(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)


def _ignore_file(stack: ExitStack, paths: Iterable[str], settings: dict[str, str]) -> str:
    """A temporary file with the person's own global patterns, and one for each of `paths`."""
    default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
    own = b""
    with suppress(OSError), open(os.path.expanduser(settings.get("core.excludesfile", default)), "rb") as file:
        own = file.read()
    with open(f"{os.environ.get('TMPDIR') or '/tmp'}/gatepost-ignore-{os.urandom(8).hex()}", "xb") as temporary:
        stack.callback(os.unlink, temporary.name)
        temporary.write(own + os.fsencode("".join(f"\n{_pattern(path)}" for path in paths)))
    return temporary.name


class _Repository:
    """One checkout. Commands that run at once share its marks, and the last to end takes them off.

    Its record holds `marked`, the paths that we have marked; `patterns`, what the file of sparse patterns held before;
    and `behind`, each path that git would have changed, with its content in the index and its state on disk back then.
    """

    def __init__(self, git: list[str], top: str, folder: str, paths: Paths) -> None:
        self._git, self._top, self._folder, self._paths = git, top, folder, paths
        self._record_file, self._patterns_file = f"{folder}/{_RECORD}", f"{folder}/info/sparse-checkout"

    @contextmanager
    def skipping(self, sparse: bool) -> Iterator[tuple[bool, list[str]]]:
        """Have git skip the hidden files and those left behind, and with `sparse` all that are protected.

        Gives whether a sparse checkout is ready, and the files that earlier commands had to leave behind.
        """
        if not (sparse or self._paths.unreadable or os.path.exists(self._record_file)):
            yield False, []
            return
        protected = {*self._paths.unreadable, *self._paths.unwritable}
        with ExitStack() as in_use:
            with self._record() as record:
                user = in_use.enter_context(open(self._record_file, "rb"))
                fcntl.flock(user, fcntl.LOCK_SH)
                before = self._index()
                self._forget_caught_up(record, before)
                behind = _beneath(record["behind"], protected)
                # A sparse checkout could overwrite or remove a file that the person has marked to keep it as it is.
                marked = {path for path in before if before[path].is_skipped}.difference(record["marked"])
                if sparse := sparse and marked == set(_beneath(marked, protected)):
                    self._write_patterns(record, protected)
                skipped = protected if sparse else {*self._paths.unreadable, *behind}
                new = [path for path in _beneath(before, skipped) if not before[path].is_skipped]
                record["marked"] += new
            try:
                self._mark("--skip-worktree", new)
                yield sparse, behind
            finally:
                with self._record() as record:
                    if sparse:
                        self._note_changes(record, before, protected)
                    with suppress(BlockingIOError):
                        fcntl.flock(user, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        self._take_off_marks(record)
                    in_use.close()

    @contextmanager
    def _record(self) -> Iterator[dict[str, Any]]:
        """The record, to read and change while no other command does."""
        with ExitStack() as stack:
            lock = os.open(self._folder, os.O_RDONLY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            file = stack.enter_context(open(self._record_file, "a+b"))
            file.seek(0)
            record = marshal.loads(text) if (text := file.read()) else {"marked": [], "behind": {}}
            yield record
            file.truncate(0)
            marshal.dump(record, file, 4)

    def _index(self) -> dict[str, Entry]:
        lines = (line.partition("\t") for line in _output(*self._git, "ls-files", "-zst").split("\0"))
        return {path: Entry(facts[2:], facts[0] == "S") for facts, _, path in lines if facts.endswith(" 0")}

    def _mark(self, option: str, paths: Sequence[str]) -> None:
        if paths:
            _output(*self._git, "update-index", option, "-z", "--stdin", given=paths)

    def _write_patterns(self, record: dict[str, Any], skipped: Iterable[str]) -> None:
        os.makedirs(os.path.dirname(self._patterns_file), exist_ok=True)
        with open(self._patterns_file, "a+b") as file:
            file.seek(0)
            record.setdefault("patterns", file.read())
            file.truncate(0)
            file.write(os.fsencode("/*" + "".join(f"\n!{_pattern(path)}" for path in skipped)))

    def _take_off_marks(self, record: dict[str, Any]) -> None:
        if (patterns := record.pop("patterns", None)) is not None:
            with open(self._patterns_file, "wb") as file:
                file.write(patterns)
            if not patterns:
                os.unlink(self._patterns_file)
        if record["marked"]:
            self._mark("--no-skip-worktree", list(self._index().keys() & record["marked"]))
            record["marked"] = []

    def _note_changes(self, record: dict[str, Any], before: dict[str, Entry], skipped: set[str]) -> None:
        after = self._index()
        paths = _beneath(before.keys() | after.keys(), skipped)
        record["marked"] += (path for path in paths if path not in before)
        changed = [path for path in paths if _content(before, path) != _content(after, path)]
        for path in changed:
            record["behind"].setdefault(path, (_content(before, path), self._on_disk(path)))
        self._forget_caught_up(record, after)
        if names := ", ".join(f"`{path}`" for path in sorted(changed) if path in record["behind"]):
            advice = "the index has the new version, which `git restore` can check out outside the sandbox"
            print(f"gatepost: git left {names} unchanged on disk, being protected; {advice}", file=sys.stderr)

    def _forget_caught_up(self, record: dict[str, Any], index: dict[str, Entry]) -> None:
        """A file is no longer behind once the index has come back to it, or a person has changed it."""
        record["behind"] = {
            path: (content, on_disk)
            for path, (content, on_disk) in record["behind"].items()
            if content != _content(index, path) and on_disk == self._on_disk(path)
        }

    def _on_disk(self, path: str) -> int | None:
        file = f"{self._top}/{path}"
        return os.stat(file).st_ctime_ns if os.path.isfile(file) and path not in self._paths.placeholders else None


def _content(index: dict[str, Entry], path: str) -> str | None:
    return index[path].content if path in index else None


def _beneath(paths: Iterable[str], tops: set[str]) -> list[str]:
    """Those of `paths` that are among `tops`, or inside one."""

    @cache
    def holds(folder: str) -> bool:
        return bool(folder) and (folder in tops or holds(folder.rpartition("/")[0]))

    return [path for path in paths if path in tops or holds(path.rpartition("/")[0])]


if __name__ == "__main__":
    main()
