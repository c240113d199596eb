"""Copies, moves and links: what is read or removed at the old name, and what arrives at the new one."""

from __future__ import annotations

import os

from msgspec.structs import replace

from gatepost.actions import Delete, Dynamic, Write
from gatepost.paths.disk import Change, Place, lexical
from gatepost.paths.workspace import within
from gatepost.shell.analysis.files import FileRecorder
from gatepost.shell.catalogue.invocation import WHOLE, FileUse, Transfer


class TransferRecorder(FileRecorder):
    """Records the actions of a `Transfer`, and the changes that later commands will find on disk."""

    def transfer(self, transfer: Transfer) -> None:
        targets = self.line.places(transfer.target, self.state.cwd)
        for source in transfer.sources:
            start = len(self.line.actions)
            self._leave(transfer, source)
            if targets is None:
                self.add_unknown(Write, transfer.target)
            elif isinstance(source, Dynamic):
                self._unknown_arrival(transfer, source, targets)
            else:
                destinations = self._destinations(transfer, source, targets)
                if transfer.kind == "move":
                    self._note_new_names(start, destinations)
                for destination in destinations:
                    self._arrive(transfer, source, destination)

    def _note_new_names(self, start: int, destinations: list[str]) -> None:
        """Tell each `Delete` from `start` on where its file goes."""
        actions = self.line.actions
        for at, action in enumerate(actions[start:], start):
            # Only a directory can get a name that ends in a slash.
            words = [word for word in destinations if getattr(action, "tree", None) or not word.endswith("/")]
            found = [self.line.places(word, self.state.cwd, follow=False) for word in words]
            if type(action) is Delete and all(found):
                actions[at] = replace(action, moved_to=tuple(place.path for places in found for place in places or ()))

    def _leave(self, transfer: Transfer, source: str) -> None:
        """Record what happens to `source` under its old name."""
        if transfer.kind == "move":
            self.use(FileUse("delete", source, tree=WHOLE))
        elif transfer.kind != "symlink":
            self.use(FileUse("read", source, tree=transfer.tree))
        if transfer.kind == "link":  # From now on, a write to the new name changes this file.
            self.use(FileUse("write", source, tree=transfer.tree))

    def _destinations(self, transfer: Transfer, source: str, targets: list[Place]) -> list[str]:
        """The names that `source` may get: the target itself, or a name inside it if it is a directory."""
        inside = f"{transfer.target.rstrip('/')}/{os.path.basename(source.rstrip('/'))}"
        if transfer.into is not None:
            return [inside if transfer.into else transfer.target]
        if len(transfer.sources) > 1:
            return [inside]
        if any(change.kind != "create" or within(change.path, targets[0].path) for change in self._affecting(targets)):
            return [inside, transfer.target]  # The target may or may not be a directory by then.
        if targets[0].kind == "folder":  # `ln -n` takes a link to a directory for a file.
            return [inside, transfer.target] if targets[0].links and transfer.kind != "copy" else [inside]
        return [transfer.target]

    def _affecting(self, targets: list[Place]) -> list[Change]:
        """The changes that could make a directory of a target, or unmake one."""
        path, exists = targets[0].path, targets[0].kind == "folder"
        return [
            change
            for change in self.line.earlier_changes()
            if len(targets) > 1
            or (within(path, change.path) and not (exists and change.kind in ("create", "fill")))
            or (not exists and within(change.path, path))
        ]

    def _arrive(self, transfer: Transfer, source: str, destination: str) -> None:
        """Record the write of `destination`, and that it is now a link or holds what `source` held."""
        if destination.startswith("/dev/") and transfer.kind == "copy" and self.is_stream("write", destination):
            return
        # A copy writes through a link that is in its way; the others replace it.
        places = self.line.places(destination, self.state.cwd, follow=transfer.kind == "copy")
        if places is None:
            self.add_unknown(Write, destination)
        given = lexical(destination, self.state.pwd or "/")
        for place in places or ():
            base = os.path.dirname(place.path) if transfer.kind == "symlink" else self.state.cwd
            origins = self.line.places(source, base, follow=transfer.kind == "symlink") or []
            whole = transfer.tree or (WHOLE if transfer.kind in ("move", "symlink") else None)
            folders = [o.path for o in origins if whole and (o.kind == "folder" or self._may_become_folder(o))]
            for folder in folders:
                self.add(Write, place, given, (), whole, folder)
            if not folders:
                self.add(Write, place, given)
            if transfer.kind == "symlink":
                self.line.record_change(Change("link", place.path, source))
            for origin in origins if transfer.kind != "symlink" else ():
                self._bring_contents(transfer, origin, place, bool(folders))

    def _may_become_folder(self, place: Place) -> bool:
        return place.kind == "missing" and any(within(c.path, place.path) for c in self.line.earlier_changes())

    def _bring_contents(self, transfer: Transfer, origin: Place, place: Place, is_tree: bool) -> None:
        """Record the links that come along from `origin`, and the files that earlier commands put there."""
        if transfer.kind != "copy" or transfer.tree:
            self.line.record_change(Change("carry", place.path, origin.path))
        if not is_tree:
            return
        # What the line has put in the source arrives too, though it is not on the disk yet.
        for change in self.line.earlier_changes():
            if within(change.path, origin.path) and change.path != origin.path and change.kind != "remove":
                path = place.path + change.path[len(origin.path) :]
                self.add(Write, Place(path, "missing"), path)
                if change.kind in ("carry", "fill", "link"):
                    self.add(Write, Place(path, "folder"), path, (), WHOLE, change.source or None)
        if transfer.kind == "copy":
            for link in self.line.walker.reach(place.path, WHOLE).links:
                if os.path.lexists(origin.path + link[len(place.path) :]):
                    self.use(FileUse("write", link))

    def _unknown_arrival(self, transfer: Transfer, source: Dynamic, targets: list[Place]) -> None:
        if transfer.kind == "symlink":
            self.line.unknown("a link whose target is not known in advance", self.span)
        if targets[0].kind == "folder" or transfer.tree or transfer.kind == "move":
            self.add_unknown(Write, Dynamic(f"{transfer.target.rstrip('/')}/{source}"))
        self.use(FileUse("write", transfer.target))
