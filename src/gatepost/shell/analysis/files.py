"""From the files that a command names to actions on canonical paths."""

from __future__ import annotations

import os

from msgspec.structs import replace

from gatepost.actions import Delete, Dynamic, Fetch, FileAction, Read, Run, Span, Tree, Write
from gatepost.paths.disk import Change, Place, lexical
from gatepost.paths.reach import admits
from gatepost.paths.urls import file_of, host_of, normal_host
from gatepost.paths.workspace import nearest_with, within
from gatepost.regexes import regex
from gatepost.shell.analysis.line import PIPE_PATH, Line
from gatepost.shell.analysis.state import State
from gatepost.shell.catalogue.invocation import FileUse, Found, Transfer

ALL = Tree()
_ACTIONS = {"read": Read, "write": Write, "delete": Delete}
_SINKS = frozenset(("/dev/null", "/dev/zero"))
_OUTPUTS = frozenset(("/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", PIPE_PATH))
_SOURCES = _SINKS | {PIPE_PATH, "/dev/stdin", "/dev/fd/0", "/dev/random", "/dev/urandom"}
_SOCKET = regex(r"/dev/(?:tcp|udp)/([^/]*)")


class Files:
    """Records what one command, or one redirect, does to files."""

    __slots__ = ("by", "line", "span", "state")

    def __init__(self, line: Line, state: State, span: Span, by: Run | None = None) -> None:
        self.line = line
        self.state = state
        self.span = span
        self.by = by

    def use(self, use: FileUse) -> None:
        word, tree = use.word, use.tree
        if isinstance(word, Found):
            tree = word.tree if tree is None else _both(word.tree, tree)
            for root in word.roots:
                self.use(replace(use, word=root, tree=tree))
            return
        if not word or (word.startswith("/dev/") and self._is_stream(use.access, word)):
            return
        cwd = self.state.cwd
        if use.if_folder is not None and not self._may_be_folder(use.if_folder):
            return
        if tree and self.by and self.by.must_spell:  # a variable can change what git or ripgrep leaves out
            tree = replace(tree, hidden=True, ignored=True, tracked=False, untracked=False)
        elif tree and use.spared and cwd:
            from glob import escape

            tree = replace(tree, exclude_paths=tuple(os.path.join(escape(cwd), each) for each in use.spared))
        if use.from_repository_root and cwd:
            cwd = nearest_with(cwd, (".git",))
        # Removing a link leaves its target alone.
        places = self.line.places(word, cwd, follow=use.access != "delete")
        if places is None:
            self._unknown(_ACTIONS[use.access], word, use.option)
            return
        given = lexical(word, (cwd if use.from_repository_root else self.state.pwd) or "/")
        for place in places:
            if not (use.if_exists and place.kind == "missing" and not self._may_appear(place.path)):
                self._add(_ACTIONS[use.access], place, given, use.option, tree)

    def redirect(self, access: str, word: str) -> None:
        socket = _SOCKET.match(word) if word.startswith("/dev/") else None
        if socket and not (isinstance(word, Dynamic) and len(word.prefix) <= socket.end()):
            self.line.actions.append(Fetch(normal_host(socket[1]) or Dynamic(word), self.span))
        else:
            self.use(FileUse("read" if access == "read" else "write", word))

    def fetch(self, url: str) -> None:
        path = file_of(url)
        if path is None:
            self.line.actions.append(Fetch(host_of(url), self.span, self.by))
        else:
            self.use(FileUse("read", path))
            self.line.unknown("a `file:` URL can be read or written", self.span)

    def transfer(self, transfer: Transfer) -> None:
        targets = self.line.places(transfer.target, self.state.cwd)
        for source in transfer.sources:
            self._take(transfer, source)
            if targets is None:
                self._unknown(Write, transfer.target)
            elif isinstance(source, Dynamic):
                self._unknown_arrival(transfer, source, targets)
            else:
                for destination in self._destinations(transfer, source, targets):
                    self._arrive(transfer, source, destination)

    def _is_stream(self, access: str, word: str) -> bool:
        if type(word) is not str or access == "delete":
            return False
        if access == "write" and word in _OUTPUTS:
            self.line.reopened_output = self.span
            return True
        return word in (_SOURCES if access == "read" else _SINKS)

    def _may_be_folder(self, word: str) -> bool:
        places = self.line.places(word, self.state.cwd)
        return places is None or any(place.kind == "folder" or self._may_appear(place.path) for place in places)

    def _may_appear(self, path: str) -> bool:
        return any(within(path, change.path) or within(change.path, path) for change in self.line.pending())

    def _unknown(self, kind: type[FileAction], word: str, option: tuple[str, ...] = ()) -> None:
        path = word if isinstance(word, Dynamic) else Dynamic(word)
        self.line.doubtful = True
        self.line.actions.append(kind(path, path, self.span, self.by, option))
        if kind is not Read:
            self.line.change(Change("fill", "/"))

    def _add(
        self,
        kind: type[FileAction],
        place: Place,
        given: str,
        option: tuple[str, ...] = (),
        tree: Tree | None = None,
        source: str | None = None,
    ) -> None:
        line, path = self.line, place.path
        line.step()
        if tree and not source and (place.kind == "file" or (place.kind == "missing" and not self._may_appear(path))):
            tree = None
        if tree and not (tree.hidden and tree.ignored) and any(map(_may_unhide, line.pending())):
            tree = replace(tree, hidden=True, ignored=True, untracked=False)
        if tree:  # the rules go through these files for each action
            line.spend(128 * len(line.walker.reach(source or path, tree).files))
        line.actions.append(kind(path, given, self.span, self.by, option, tree, source))
        if kind is Delete:
            line.change(Change("remove", path))
        elif kind is Write:
            line.change(Change("fill" if tree and tree.partial else "create", path))
        if tree and tree.follow != "none" and not source:
            self._through_links(kind, path, option, tree)

    def _through_links(self, kind: type[FileAction], top: str, option: tuple[str, ...], tree: Tree) -> None:
        """Add what the links beneath `top` lead to, those that the line makes too."""
        links = list(self.line.walker.reach(top, tree).links)
        for change in self.line.pending():
            if change.kind in ("link", "carry") and within(change.path, top) and change.path != top:
                links.append(change.path)
            if change.kind == "carry" and (within(change.path, top) or within(top, change.path)):
                carried = self.line.walker.reach(change.source, ALL).links
                links += (change.path + link[len(change.source) :] for link in carried)
        onward = replace(tree, max_depth=None) if tree.follow == "all" else None
        for link in links:
            places = self.line.places(link, "/")
            if places is None:
                self._unknown(kind, link, option)
            for place in places or ():
                wanted = onward if place.kind == "folder" else admits(tree, os.path.basename(link))
                if wanted and not self._has(kind, place.path):
                    self._add(kind, place, link, option, onward)

    def _has(self, kind: type[FileAction], path: str) -> bool:
        self.line.spend(4 * len(self.line.actions))
        return any(type(a) is kind and a.by is self.by and a.path == path for a in self.line.actions)

    def _take(self, transfer: Transfer, source: str) -> None:
        if transfer.kind == "move":
            self.use(FileUse("delete", source, tree=ALL))
        elif transfer.kind != "symlink":
            self.use(FileUse("read", source, tree=transfer.tree))
        if transfer.kind == "link":  # from now on, a write to the new name changes this file
            self.use(FileUse("write", source, tree=transfer.tree))

    def _destinations(self, transfer: Transfer, source: str, targets: list[Place]) -> list[str]:
        inside = f"{transfer.target.rstrip('/')}/{os.path.basename(source.rstrip('/'))}"
        if transfer.into is not None:
            return [inside if transfer.into else transfer.target]
        if len(transfer.sources) > 1:
            return [inside]
        if any(change.kind != "create" or within(change.path, targets[0].path) for change in self._near(targets)):
            return [inside, transfer.target]  # it may be a directory by then, or not
        if targets[0].kind == "folder":  # `ln -n` takes a link to a directory for a file
            return [inside, transfer.target] if targets[0].links and transfer.kind != "copy" else [inside]
        return [transfer.target]

    def _near(self, targets: list[Place]) -> list[Change]:
        """The changes that could make a directory of a target, or unmake one."""
        path, exists = targets[0].path, targets[0].kind == "folder"
        return [
            change
            for change in self.line.pending()
            if len(targets) > 1
            or (within(path, change.path) and not (exists and change.kind in ("create", "fill")))
            or (not exists and within(change.path, path))
        ]

    def _arrive(self, transfer: Transfer, source: str, destination: str) -> None:
        if destination.startswith("/dev/") and transfer.kind == "copy" and self._is_stream("write", destination):
            return
        # A copy writes through a link that is in its way; the others replace it.
        places = self.line.places(destination, self.state.cwd, follow=transfer.kind == "copy")
        if places is None:
            self._unknown(Write, destination)
        given = lexical(destination, self.state.pwd or "/")
        for place in places or ():
            base = os.path.dirname(place.path) if transfer.kind == "symlink" else self.state.cwd
            origins = self.line.places(source, base, follow=transfer.kind == "symlink") or []
            whole = transfer.tree or (ALL if transfer.kind in ("move", "symlink") else None)
            folders = [o.path for o in origins if whole and (o.kind == "folder" or self._may_fill(o))]
            for folder in folders:
                self._add(Write, place, given, (), whole, folder)
            if not folders:
                self._add(Write, place, given)
            if transfer.kind == "symlink":
                self.line.change(Change("link", place.path, source))
            for origin in origins if transfer.kind != "symlink" else ():
                self._carry(transfer, origin, place, bool(folders))

    def _may_fill(self, place: Place) -> bool:
        return place.kind == "missing" and any(within(c.path, place.path) for c in self.line.pending())

    def _carry(self, transfer: Transfer, origin: Place, place: Place, is_tree: bool) -> None:
        if transfer.kind != "copy" or transfer.tree:
            self.line.change(Change("carry", place.path, origin.path))
        if not is_tree:
            return
        # What the line has put in the source arrives too, though it is not on the disk yet.
        for change in self.line.pending():
            if within(change.path, origin.path) and change.path != origin.path and change.kind != "remove":
                path = place.path + change.path[len(origin.path) :]
                self._add(Write, Place(path, "missing"), path)
                if change.kind in ("carry", "fill", "link"):
                    self._add(Write, Place(path, "folder"), path, (), ALL, change.source or None)
        if transfer.kind == "copy":
            for link in self.line.walker.reach(place.path, ALL).links:
                if os.path.lexists(origin.path + link[len(place.path) :]):
                    self.use(FileUse("write", link))

    def _unknown_arrival(self, transfer: Transfer, source: Dynamic, targets: list[Place]) -> None:
        if transfer.kind == "symlink":
            self.line.unknown("a link whose target is not known in advance", self.span)
        if targets[0].kind == "folder" or transfer.tree or transfer.kind == "move":
            self._unknown(Write, Dynamic(f"{transfer.target.rstrip('/')}/{source}"))
        self.use(FileUse("write", transfer.target))


def _may_unhide(change: Change) -> bool:
    from gatepost.paths.ignore_files import IGNORE_FILES

    name = os.path.basename(change.path)
    return (
        change.kind in ("fill", "carry")
        or name in (*IGNORE_FILES, "exclude", "ignore", ".git")
        or "/.git/" in change.path
    )


def _both(found: Tree, own: Tree) -> Tree:
    """What a recursive command reaches from the paths that `find` gives it: anything, if they may be directories."""
    return replace(
        own,
        follow="all" if found.follow != "none" else own.follow,
        partial=True,
        hidden=True,
        ignored=True,
        max_depth=None,
    )
