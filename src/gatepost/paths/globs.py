"""The path globs that rules are written in."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from gatepost.caching import cached_property
from gatepost.errors import PolicyError
from gatepost.paths.disk import lexical, resolve
from gatepost.paths.workspace import Workspace, fold, within
from gatepost.regexes import regex

MAX_ALTERNATIVES = 1000
"""How many globs the braces in one may stand for."""
_WILDCARD = regex(r"(?<!\\)(?:\\\\)*[*?\[{]")
_ESCAPE = regex(r"\\(.)", re.DOTALL)

Matcher = Callable[[str], bool]


class _SplitGlob(Struct, frozen=True):
    """A glob as a literal folder and a pattern for what follows it."""

    base: str
    """Absolute, or starting with `~` or `.`."""
    rest: str


class PathGlob:
    """A glob in a rule. An allow matches it strictly, with `matches`, and a deny or an ask with `generous`."""

    def __init__(self, text: str) -> None:
        _check(text)
        self.text = text
        body = text.rstrip("/") or "/"
        self._anywhere = body.startswith("**/") or ("/" not in text.rstrip("/") and body not in ("/", "~", ".", ".."))
        while body.endswith("/**"):  # A directory already covers what is in it.
            body = body[:-3] or "/"
        self._body = body
        # Brackets are as often part of a name (`app/[id]/page.tsx`) as a class of characters, so both count.
        spellings = dict.fromkeys((body, re.sub(r"(?<!\\)\[", r"\\[", body)))
        self._splits = tuple(self._split(spelling) for spelling in spellings)
        self._is_relative = self._splits[0].base[0] == "."
        self.is_anchored = self._is_relative and not self._anywhere
        """It starts at the workspace, and does not match at any depth."""
        if "{" in text:
            for split in self._splits:
                _full_matcher(split.rest)  # This raises if there are too many alternatives.

    def _split(self, body: str) -> _SplitGlob:
        if self._anywhere:
            return _SplitGlob(".", body if body.startswith("**/") else f"**/{body}")
        names = (body if body.startswith(("/", "~/")) or body == "~" else f"./{body}").split("/")
        literal = next((at for at, name in enumerate(names) if _WILDCARD.search(name)), len(names))
        return _SplitGlob(_ESCAPE.sub(r"\1", "/".join(names[:literal])) or "/", "/".join(filter(None, names[literal:])))

    @cached_property
    def _name(self) -> str | None:
        """The path that this spells, if it has no wildcard."""
        spelled = self._body if self.text == self._body else "*"
        return None if _WILDCARD.search(spelled.replace("[", "")) else _ESCAPE.sub(r"\1", spelled)

    def matches(self, path: str, workspace: Workspace) -> bool:
        """Whether the canonical `path` is certainly covered."""
        return self._matches(path, workspace) or self._in_worktree(self._matches, path, workspace)

    def _matches(self, path: str, workspace: Workspace) -> bool:
        for split in self._splits:
            base = _base(split.base, workspace)
            if not workspace.contains(base):
                # Outside the roots a link is the system's, as /tmp is on macOS. Inside, it could be the agent's.
                place = resolve(base)
                if place and not any(workspace.contains(link) for link in place.links):
                    base = place.path
            if _covers(base, split.rest, path):
                return True
        return False

    def names(self, path: str, workspace: Workspace) -> bool:
        """Whether this spells the very file, without wildcards."""
        return self._names(path, workspace) or self._in_worktree(self._names, path, workspace)

    def _in_worktree(self, test: Callable[[str, Workspace], bool], path: str, workspace: Workspace) -> bool:
        """Whether `path` is in another worktree, and passes the test that its namesake in the workspace would."""
        same = workspace.as_in_root(path) if self._is_relative else path
        return same != path and test(same, workspace)

    def _names(self, path: str, workspace: Workspace) -> bool:
        if self._name is None:
            return False
        if self._anywhere:
            return within(path, workspace.root) and path.endswith(f"/{self._name}")
        base = _base(self._splits[-1].base, workspace)
        return path in (base, os.path.join(os.path.realpath(os.path.dirname(base)), os.path.basename(base)))

    def generous(self, workspace: Workspace) -> Matcher:
        """A test of absolute paths that ignores letter case and follows the links in the glob as they are now."""
        own, root = self._generous(workspace), fold(workspace.root)
        others = {fold(other.root): other for other in self._other_worktrees(workspace)}
        if not others:
            return own
        tests: dict[str, Matcher] = {}  # made when needed, since that looks at the disk

        def matches(path: str) -> bool:
            if own(path):
                return True
            folded = fold(path)
            for folder, other in others.items():
                # For a workspace in `.claude/worktrees`, the main checkout's `.claude/**` is not about itself.
                if within(root, folder) and (within(folded, root) or within(root, folded)):
                    continue
                if within(folded, folder) or ".." in self._body:
                    test = tests.get(folder) or tests.setdefault(folder, self._generous(other))
                    if test(path):
                        return True
            return False

        return matches

    def _generous(self, workspace: Workspace) -> Matcher:
        starts = [(fold(base), rest, fold(rest)) for base, rest in self._starts(workspace)]
        root = fold(workspace.root)

        def matches(path: str) -> bool:
            folded = fold(path)
            for base, rest, folded_rest in starts:
                if not within(folded, base):
                    continue
                # Above the workspace, names are not the project's: `Read(build)` is not about /build/project.
                if base == "/" and self._anywhere and root != "/" and within(folded, root):
                    continue
                if _covers(base, folded_rest, folded) or ("[" in rest and _covers(path[: len(base)], rest, path)):
                    return True
            return False

        return matches

    def clues(self, workspace: Workspace) -> list[str]:
        """Pieces of text, of which every path that `generous` matches holds one once it is folded."""
        starts = (start for each in (workspace, *self._other_worktrees(workspace)) for start in self._starts(each))
        return sorted({("[" not in rest and _spelled_text(fold(rest))) or fold(base) for base, rest in starts})

    def may_match_beneath(self, folder: str, workspace: Workspace) -> bool:
        """Whether a deny or an ask with this glob could match anything in `folder`."""
        folded = fold(folder)
        everywhere = (workspace, *self._other_worktrees(workspace))
        bases = (fold(base) for each in everywhere for base, _ in self._starts(each))
        return any(within(base, folded) or within(folded, base) for base in bases)

    def search_roots(self, workspace: Workspace) -> Iterator[tuple[str, bool]]:
        """Where to look for the files that this covers, and whether a pattern picks among what is there."""
        for each in (workspace, *self._other_worktrees(workspace)):
            for base, rest in self._starts(each):
                if not (self._anywhere and base == "/"):
                    yield base, bool(rest) or (each is not workspace and within(workspace.root, base))

    def misplaced(self, workspace: Workspace) -> bool:
        """Whether this is absolute, yet what it starts with exists only under the workspace."""
        base = self._splits[0].base
        if not base.startswith("/") or base.startswith("//"):
            return False
        return not os.path.lexists(base) and os.path.lexists(workspace.root + base)

    def _other_worktrees(self, workspace: Workspace) -> list[Workspace]:
        folders = (*workspace.worktrees, *workspace.claimed) if self._is_relative else ()
        return [Workspace(folder, workspace.roots, workspace.home) for folder in folders]

    def _starts(self, workspace: Workspace) -> Iterator[tuple[str, str]]:
        """Each folder that the glob may start from, with its links resolved too, and the pattern for the rest."""
        for split in self._splits:
            base = _base(split.base, workspace)
            yield base, split.rest
            if self._anywhere:
                yield "/", split.rest
                name = split.rest.removeprefix("**/")
                place = None if _WILDCARD.search(name) else resolve(name, base)
                if place and place.links:
                    yield place.path, ""
            elif (place := resolve(base)) and place.links:
                yield place.path, split.rest


def escape(path: str) -> str:
    """A glob for exactly `path`."""
    return re.sub(r"[\\*?\[{]", r"\\\g<0>", path)


def _base(base: str, workspace: Workspace) -> str:
    if base == ".":
        return workspace.root
    return lexical(workspace.home + base[1:] if base[0] == "~" else base, workspace.root)


def _covers(base: str, rest: str, path: str) -> bool:
    if not within(path, base):
        return False
    if not rest or rest == "**/**":
        return True
    inner = path[len(base) :].lstrip("/")
    return bool(inner) and _compile(rest)(inner)


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> Matcher:
    name = pattern.removeprefix("**/")
    if name != pattern and not _WILDCARD.search(name.removesuffix("*")) and "\\" not in name:
        # The commonest globs, `name` and `name*` at any depth, need no pattern.
        needle = f"/{name[:-1]}" if name.endswith("*") else f"/{name}/"
        if not needle.endswith("/") or not name.endswith("*"):
            return lambda path: needle in f"/{path}/"
    # Nearly every file of a walk lacks some text that the pattern spells, which is far quicker to see.
    spelled = _spelled_text(pattern)
    return lambda path: spelled in path and _full_matcher(pattern)(path)


def _spelled_text(pattern: str) -> str:
    """The longest text that every match of `pattern` holds, as far as that is easy to see."""
    plain_start = re.split(r"[\[{\\]", pattern, maxsplit=1)[0]
    return max(re.split(r"[*?/]", plain_start), key=len)


@lru_cache(maxsize=4096)
def _full_matcher(pattern: str) -> Matcher:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    try:
        return glob.compile([pattern, f"{pattern}/**"], flags=flags, limit=2 * MAX_ALTERNATIVES).match
    except Exception as error:  # wcmatch keeps its limit's exception private.
        raise PolicyError(f"the braces in `{pattern}` stand for over {MAX_ALTERNATIVES} globs") from error


def _check(text: str) -> None:
    """Refuse a glob that would not match what its author meant."""
    mistakes = (
        (not text.strip(), "the path is empty", "write a glob, such as `src/**`"),
        ("\0" in text, "the path holds a NUL", "remove it"),
        (text.startswith("!"), f"`{text}` starts with `!`", "carve paths out with the rule's `except`"),
        (re.match(r"~[^/]", text) and "/" in text, f"`{text}` names another user's home", "write its absolute path"),
        (re.match(r"\$(\w+|\{\w+\})/", text), f"`{text}` starts with a variable", "write `~/` for home, or the path"),
        (re.search(r"\\[\w.]", text), f"`{text}` has a backslash before a name", "separate folders with `/`"),
        (re.search(r"[*?].*/\.\.(/|$)", text), f"`{text}` has `..` after a wildcard", "write the path without `..`"),
        (
            re.match(r"\{([^{}]*,)?(/|~[/,}]|\.\.?/)", text),
            f"`{text}` has its start in braces",
            "write a rule for each",
        ),
    )
    for wrong, problem, fix in mistakes:
        if wrong:
            raise PolicyError(problem, help=fix)
