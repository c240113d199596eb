"""Whether one rule string covers all that another does. Where that cannot be shown, the answer is no."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from functools import cache

from gatepost.actions import Delete, Read, Run, Write
from gatepost.engine.safety import safety_findings
from gatepost.engine.state import GateState
from gatepost.paths.disk import lexical
from gatepost.paths.globs import PathGlob
from gatepost.policies.callbacks import BY_MODE
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import STAR, joined
from gatepost.rules.matching import CERTAIN
from gatepost.rules.targets import Command, Domain, Paths, Target, ToolName
from gatepost.workbench.breadth import probe

# What a wildcard is replaced by to get a name that only another wildcard matches.
_FILLERS = ("q", "zq9w8")
_JOBS = {"bash": Command, "webfetch": Domain}
_FILE_JOBS: dict[str, set[type]] = {
    "read": {Read},
    "edit": {Write, Delete},
    "write": {Write, Delete},
    "delete": {Delete},
}


class Overlap:
    def __init__(self, state: GateState) -> None:
        self._state = state
        self.samples = cache(self._samples)
        self._calls = cache(self._probes)
        self._test = cache(self._path_test)

    def covers(self, wide: Target, narrow: Target, *, wide_restricts: bool, narrow_restricts: bool) -> bool:
        if isinstance(wide, ToolName):
            return _tool_covers(wide, narrow, wide_restricts, narrow_restricts)
        if isinstance(wide, Command) and isinstance(narrow, Command):
            if wide_restricts:
                return _fits(wide, narrow) or (not narrow_restricts and self._always_restricts(wide, narrow))
            return _fits(wide, narrow) and self._allows_as_much(wide, narrow)
        if isinstance(wide, Paths) and isinstance(narrow, Paths):
            if not set(narrow.kinds) <= set(wide.kinds):
                return False
            paths = self.samples(narrow.glob.text, narrow_restricts)
            return wide.glob.text == narrow.glob.text or (
                bool(paths) and all(map(self._test(wide.glob, wide_restricts), paths))
            )
        if isinstance(wide, Domain) and isinstance(narrow, Domain):
            hosts = [narrow.pattern.replace("*", filler) for filler in _FILLERS]
            deeper = [f"a.{hosts[0]}"] if narrow.pattern == "*" or narrow.pattern.startswith("*.") else []
            return all(map(wide.fits, hosts + deeper))
        return wide is narrow  # `@known` and `@sandboxed`

    def _path_test(self, glob: PathGlob, generous: bool) -> Callable[[str], bool]:
        workspace = self._state.workspace
        return glob.generous(workspace) if generous else lambda path: glob.matches(path, workspace)

    def _samples(self, glob: str, generous: bool) -> tuple[str, ...]:
        """Paths that stand for all that `glob` matches. None if it has braces, brackets or escapes."""
        if re.search(r"[\[{\\]", glob):
            return ()
        workspace, body = self._state.workspace, glob.rstrip("/") or "/"
        starts = [""]
        if body.startswith("**/") or ("/" not in body and body not in ("~", ".", "..")):
            starts += ["q/zq9w8/", *(["/zq9w8/"] if generous else [])]
        paths = (
            start + re.sub(r"\*\*/?|[*?]", _filling(filler, deep), body)
            for start in starts
            for filler, deep in zip(_FILLERS, (False, True), strict=True)
        )
        return tuple(lexical(re.sub("^~(?=/|$)", lambda _: workspace.home, path), workspace.root) for path in paths)

    def _probes(self, target: Command) -> tuple[Call, ...]:
        return tuple(call for line in _lines(target) if (call := probe(self._state, line)))

    def _always_restricts(self, wide: Command, narrow: Command) -> bool:
        """As `rm -rf *` does `rm -fr build`."""
        if STAR in "".join(narrow.pattern.words.words) or not (calls := self._calls(narrow)):
            return False
        runs = ((action, call) for call in calls for action in call.actions[:1])
        return all(isinstance(run, Run) and wide.possibly(run, call) is CERTAIN for run, call in runs)

    def _allows_as_much(self, wide: Command, narrow: Command) -> bool:
        """Not so where the narrow rule spells an option that writes, an inner command or a sensitive file."""
        for call in self._calls(narrow):
            for action in call.actions:
                if narrow.certainly(action, call) and not wide.certainly(action, call):
                    return False
            if safety_findings(call, BY_MODE):
                return False
        return True


def _filling(filler: str, deep: bool) -> Callable[[re.Match[str]], str]:
    fills = {
        "*": filler,
        "?": filler[0],
        "**": f"{filler}/{filler}" if deep else filler,
        "**/": f"{filler}/" * 3 * deep,
    }
    return lambda found: fills[found[0]]


def _lines(target: Command) -> Iterator[str]:
    pattern = target.pattern
    variables = "".join(f"{name}={shlex.quote('q'.join(value.pieces))} " for name, value in pattern.env.items())
    line = variables + shlex.join(word.replace(STAR, "q") for word in pattern.words.words)
    yield line
    if pattern.words.open:
        yield from (f"{line} q zq9w8", f"{line} $zq9w8")


def _fits(wide: Command, narrow: Command) -> bool:
    """A wildcard of `narrow` is a character that only a wildcard of `wide` matches."""
    if wide.pattern.env != narrow.pattern.env and wide.pattern.all_words != (STAR,):
        return False
    if wide.pattern.env and not narrow.pattern.env:
        return False
    forms = (narrow.pattern.all_words, narrow.pattern.words.words)
    return all(wide.pattern.words.fits(joined(words)) for words in forms)


def _tool_covers(wide: ToolName, narrow: Target, wide_restricts: bool, narrow_restricts: bool) -> bool:
    if wide.glob == "*":
        # An allow that names a file also lifts path safety's ask.
        return wide_restricts or not isinstance(narrow, Paths | Command)
    if isinstance(narrow, ToolName):
        if narrow_restricts and narrow.names_actions and not wide.names_actions:
            return False
        names = [narrow.glob.replace("*", filler).replace("?", filler[0]) for filler in _FILLERS]
        names += [f"{narrow.glob}__q"] if re.fullmatch(r"mcp__(?:(?!__).)+", narrow.glob) else []
        fits = wide.fits_generously if wide_restricts else wide.fits
        return wide.glob == narrow.glob or ("[" not in narrow.glob and all(map(fits, names)))
    if not (wide_restricts and wide.names_actions):
        return False
    job = wide.glob.lower()
    if isinstance(narrow, Paths):
        return job in _FILE_JOBS and all(kind in _FILE_JOBS[job] for kind in narrow.kinds)
    return isinstance(narrow, _JOBS.get(job, ()))
