"""Decides whether one rule string matches all that another does. Where that cannot be shown, the answer is no."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from functools import cache

from gatepost.actions import Fetch, Run
from gatepost.engine.safety import safety_findings
from gatepost.engine.state import GateState
from gatepost.paths.disk import lexical
from gatepost.paths.globs import PathGlob
from gatepost.policies.callbacks import BY_MODE
from gatepost.rules.call import Call
from gatepost.rules.command_patterns import STAR, joined
from gatepost.rules.matching import CERTAIN
from gatepost.rules.targets import ACTIONS_BY_NAME, Command, Domain, Paths, Target, ToolName
from gatepost.tools.spec import InvalidInput

_FILLERS = ("q", "zq9w8")
"""Unlikely words that replace a wildcard, to get a name that only another wildcard matches."""


class Overlap:
    """Compares two rule strings by making sample paths and commands from one, and matching the other against them."""

    def __init__(self, state: GateState) -> None:
        self._state = state
        self.sample_paths = cache(self._sample_paths)
        self.sample_calls = cache(self._make_sample_calls)
        self._path_test = cache(self._make_path_test)

    def covers(self, wide: Target, narrow: Target, wide_restricts: bool, narrow_restricts: bool) -> bool:
        """Whether `wide` matches all that `narrow` does. One that restricts (deny or ask) matches more loosely."""
        if isinstance(wide, ToolName):
            return _tool_covers(wide, narrow, wide_restricts, narrow_restricts)
        if isinstance(wide, Command) and isinstance(narrow, Command):
            if wide_restricts:
                return _matches_pattern(wide, narrow) or (not narrow_restricts and self._always_restricts(wide, narrow))
            return _matches_pattern(wide, narrow) and self._allows_as_much(wide, narrow)
        if isinstance(wide, Paths) and isinstance(narrow, Paths):
            if not set(narrow.kinds) <= set(wide.kinds):
                return False
            paths = self.sample_paths(narrow.glob.text, narrow_restricts)
            return wide.glob.text == narrow.glob.text or (
                bool(paths) and all(map(self._path_test(wide.glob, wide_restricts), paths))
            )
        if isinstance(wide, Domain) and isinstance(narrow, Domain):
            hosts = [narrow.pattern.replace("*", filler) for filler in _FILLERS]
            deeper = [f"a.{hosts[0]}"] if narrow.pattern == "*" or narrow.pattern.startswith("*.") else []
            return all(map(wide.fits, hosts + deeper))
        return wide is narrow  # There is only one `@known`, and one `@sandboxed`.

    def _make_path_test(self, glob: PathGlob, restricts: bool) -> Callable[[str], bool]:
        workspace = self._state.workspace
        return glob.generous(workspace) if restricts else lambda path: glob.matches(path, workspace)

    def _sample_paths(self, glob: str, restricts: bool) -> tuple[str, ...]:
        """Paths that stand for all that `glob` matches. There are none if it has braces, brackets or escapes."""
        if re.search(r"[\[{\\]", glob):
            return ()
        workspace, body = self._state.workspace, glob.rstrip("/") or "/"
        starts = [""]
        if body.startswith("**/") or ("/" not in body and body not in ("~", ".", "..")):
            starts += ["q/zq9w8/", *(["/zq9w8/"] if restricts else [])]
        ends = _without_wildcards(body, _FILLERS[0], deep=False), _without_wildcards(body, _FILLERS[1], deep=True)
        paths = (start + end for start in starts for end in ends)
        return tuple(lexical(re.sub("^~(?=/|$)", lambda _: workspace.home, path), workspace.root) for path in paths)

    def _make_sample_calls(self, target: Command) -> tuple[Call, ...]:
        pattern = target.pattern
        variables = "".join(f"{name}={shlex.quote('q'.join(value.pieces))} " for name, value in pattern.env.items())
        start = variables + shlex.join(word.replace(STAR, "q") for word in pattern.words.words)
        lines = (start, f"{start} q zq9w8", f"{start} $zq9w8") if pattern.words.open else (start,)
        try:
            return tuple(self._state.analyse("bash", {"command": line}) for line in lines)
        except InvalidInput:
            return ()

    def _always_restricts(self, wide: Command, narrow: Command) -> bool:
        """Whether `wide` stops what `narrow` allows though it is spelled otherwise: `rm -rf *` and `rm -fr x`."""
        if STAR in "".join(narrow.pattern.words.words) or not (calls := self.sample_calls(narrow)):
            return False
        runs = ((action, call) for call in calls for action in call.actions[:1])
        return all(isinstance(run, Run) and wide.possibly(run, call) is CERTAIN for run, call in runs)

    def _allows_as_much(self, wide: Command, narrow: Command) -> bool:
        """False if `narrow` allows more by spelling an option that writes, an inner command or a sensitive file."""
        for call in self.sample_calls(narrow):
            for action in call.actions:
                if narrow.certainly(action, call) and not wide.certainly(action, call):
                    return False
            if safety_findings(call, BY_MODE):
                return False
        return True


def _without_wildcards(glob: str, filler: str, *, deep: bool) -> str:
    """`glob` with `filler` in place of each wildcard. With `deep`, `**` becomes several folders."""
    globstar, folders = (f"{filler}/{filler}", f"{filler}/" * 3) if deep else (filler, "")
    fills = {"*": filler, "?": filler[0], "**": globstar, "**/": folders}
    return re.sub(r"\*\*/?|[*?]", lambda found: fills[found[0]], glob)


def _matches_pattern(wide: Command, narrow: Command) -> bool:
    """Whether `wide` matches the text of `narrow`, in which each wildcard can only be matched by a wildcard."""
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
    kinds = narrow.kinds if isinstance(narrow, Paths) else [{Command: Run, Domain: Fetch}.get(type(narrow))]
    return all(kind in ACTIONS_BY_NAME[wide.glob.lower()] for kind in kinds)
