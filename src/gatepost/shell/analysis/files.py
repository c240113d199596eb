"""From the files that a command names to actions on canonical paths."""

from __future__ import annotations

import os

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Delete, Dynamic, Fetch, FileAction, OverridableTree, Read, Run, Span, Tree, Write
from gatepost.paths.disk import Change, Place, lexical
from gatepost.paths.reach import admits
from gatepost.paths.urls import file_of, host_of
from gatepost.paths.workspace import nearest_with, within
from gatepost.regexes import regex
from gatepost.shell.analysis.line import PIPE_PATH, Line
from gatepost.shell.analysis.state import State
from gatepost.shell.catalogue.invocation import WHOLE, Commits, FileUse, Found

_ACTIONS = {"read": Read, "write": Write, "delete": Delete}
_COMMIT_NAME = regex(r"(?:/|\.\.)[0-9a-f]+(?:(?:\.\.|[~^:])[^/]*)?$")
_SINKS = frozenset(("/dev/null", "/dev/zero"))
_OUTPUTS = frozenset(("/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", PIPE_PATH))
_SOURCES = _SINKS | {PIPE_PATH, "/dev/stdin", "/dev/fd/0", "/dev/random", "/dev/urandom"}


class FileRecorder(Struct):
    """Adds to the line what one command, or one redirect, does to files."""

    line: Line
    state: State
    span: Span
    by: Run | None = None

    def use(self, use: FileUse) -> None:
        """Add an action for each place that the word may lead to."""
        word, tree = use.word, use.tree
        if isinstance(word, Found):
            tree = word.tree if tree is None else _reach_from_found(word.tree, tree)
            if use.tree and use.access == "delete" and _picks_only_below_roots(word):
                tree = replace(tree, beneath=word.tree.include)
            for root in word.roots:
                self.use(replace(use, word=root, tree=tree))
            return
        if not word or (word.startswith("/dev/") and self.is_stream(use.access, word)):
            return
        cwd = self.state.cwd
        if use.if_folder is not None and not self._may_be_folder(use.if_folder):
            return
        if tree and self.by and self.by.must_spell:  # A variable can change what git or ripgrep leaves out.
            tree = replace(tree, hidden=True, ignored=True, tracked=False, untracked=False)
        elif tree and use.spared and cwd:
            from glob import escape

            tree = replace(tree, exclude_paths=tuple(os.path.join(escape(cwd), each) for each in use.spared))
        if use.from_repository_root and cwd:
            cwd = nearest_with(cwd, (".git",))
        # Removing a link leaves its target alone.
        places = self.line.places(word, cwd, follow=use.access != "delete")
        if places is None:
            self.add_unknown(_ACTIONS[use.access], word, use.option)
            return
        given = lexical(word, (cwd if use.from_repository_root else self.state.pwd) or "/")
        for place in places:
            if not (use.if_exists and place.kind == "missing" and not self.may_appear(place.path)):
                self.add(_ACTIONS[use.access], place, given, use.option, tree)

    def fetch(self, url: str) -> None:
        path = file_of(url)
        if path is None:
            self.line.actions.append(Fetch(host_of(url), self.span, self.by))
        else:
            self.use(FileUse("read", path))
            self.line.unknown("a `file:` URL can be read or written", self.span)

    def is_stream(self, access: str, word: str) -> bool:
        """Whether `word` is a device such as `/dev/null`, whose use is not an action."""
        if type(word) is not str or access == "delete":
            return False
        if access == "write" and word in _OUTPUTS:
            self.line.reopened_output = self.span
            return True
        return word in (_SOURCES if access == "read" else _SINKS)

    def _may_be_folder(self, word: str) -> bool:
        if isinstance(word, Commits) and self.state.cwd:
            entries, changes = self.line.walker.entries(self.state.cwd), self.line.earlier_changes()
            paths = (*(entry.path for entry in entries or ()), *(change.path for change in changes))
            return entries is None or any(c.kind == "fill" for c in changes) or any(map(_COMMIT_NAME.search, paths))
        places = self.line.places(word, self.state.cwd)
        return places is None or any(place.kind == "folder" or self.may_appear(place.path) for place in places)

    def may_appear(self, path: str) -> bool:
        """Whether an earlier command may have changed something at, above or beneath `path`."""
        changes = self.line.earlier_changes()
        return bool(changes) and any(within(path, change.path) or within(change.path, path) for change in changes)

    def add_unknown(self, kind: type[FileAction], word: str, option: tuple[str, ...] = ()) -> None:
        """Add an action on a file that is not known in advance. Unless it is a read, any name may have changed."""
        path = word if isinstance(word, Dynamic) else Dynamic(word)
        self.line.has_unknowns = True
        self.line.actions.append(kind(path, path, self.span, self.by, option))
        if kind is not Read:
            self.line.record_change(Change("fill", "/"))

    def add(
        self,
        kind: type[FileAction],
        place: Place,
        given: str,
        option: tuple[str, ...] = (),
        tree: Tree | None = None,
        source: str | None = None,
    ) -> None:
        """Add one action on a resolved place, and note what it changes on disk."""
        line, path = self.line, place.path
        line.step()
        if tree and not source and (place.kind == "file" or (place.kind == "missing" and not self.may_appear(path))):
            tree = None
        if tree and not (tree.hidden and tree.ignored) and any(map(_may_change_ignore_rules, line.earlier_changes())):
            tree = replace(tree, hidden=True, ignored=True, untracked=False)
        if isinstance(tree, OverridableTree) and any(map(_may_change_ignore_rules, line.earlier_changes())):
            tree = replace(tree, exclude=(), exclude_dirs=())
        if tree:  # The rules go through these files for each action. The walker's own bound covers the first time.
            if (walk := (source or path, tree)) in line.walked:
                # Each copy gives the files new paths, of which the rules remember nothing.
                line.spend((64 if source else 16) * len(line.walker.reach(*walk).files))
            line.walked.add(walk)
        line.actions.append(kind(path, given, self.span, self.by, option, tree, source))
        if kind is Delete:
            line.record_change(Change("remove", path))
        elif kind is Write:
            line.record_change(Change("fill" if tree and tree.partial else "create", path))
        if tree and tree.follow != "none" and not source:
            self._add_link_targets(kind, path, option, tree)

    def _add_link_targets(self, kind: type[FileAction], top: str, option: tuple[str, ...], tree: Tree) -> None:
        """Add actions on what the links beneath `top` lead to, including the links that the line itself makes."""
        links = list(self.line.walker.reach(top, tree).links)
        for change in self.line.earlier_changes():
            if change.kind in ("link", "carry") and within(change.path, top) and change.path != top:
                links.append(change.path)
            if change.kind == "carry" and (within(change.path, top) or within(top, change.path)):
                carried = self.line.walker.reach(change.source, WHOLE).links
                links += (change.path + link[len(change.source) :] for link in carried)
        onward = replace(tree, max_depth=None) if tree.follow == "all" else None
        for link in links:
            places = self.line.places(link, "/")
            if places is None:
                self.add_unknown(kind, link, option)
            for place in places or ():
                # The walk has already told which of its own links an `OverridableTree` admits.
                admitted = isinstance(tree, OverridableTree) or admits(tree, os.path.basename(link))
                wanted = onward if place.kind == "folder" else admitted
                if wanted and not self._already_added(kind, place, onward):
                    self.add(kind, place, link, option, onward)

    def _already_added(self, kind: type[FileAction], place: Place, tree: Tree | None) -> bool:
        """An action on the same folder does not count if it has other filters, as those of grep and ugrep differ."""
        self.line.spend(4 * len(self.line.actions))
        same = (a for a in self.line.actions if type(a) is kind and a.by is self.by and a.path == place.path)
        return any(place.kind == "file" or action.tree == tree for action in same)


def _may_change_ignore_rules(change: Change) -> bool:
    from gatepost.paths.ignore_files import IGNORE_FILES

    names = (*IGNORE_FILES, "exclude", "ignore", ".git")
    return change.kind in ("fill", "carry") or os.path.basename(change.path) in names or "/.git/" in change.path


def _picks_only_below_roots(found: Found) -> bool:
    """Whether `find` goes through no link, and the names that it picks fit none of its starting points."""
    names = (os.path.basename(root.rstrip("/")) or "/" for root in found.roots)
    picks = Tree(found.tree.include)
    is_plain = found.tree.follow != "all" and all(type(root) is str for root in found.roots)
    return is_plain and not any(admits(picks, name) for name in names)


def _reach_from_found(found: Tree, own: Tree) -> Tree:
    """What a recursive command reaches from the paths that `find` gives it: anything, if they may be directories."""
    follow = "all" if found.follow != "none" else own.follow
    return replace(own, follow=follow, partial=True, hidden=True, ignored=True, max_depth=None)
