"""From a tool's input to the actions of the call."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from functools import partial

from gatepost.actions import Action, Delete, Dynamic, Fetch, FileAction, Mention, Read, Run, Tree, Unknown, Use, Write
from gatepost.paths.disk import MAX_PATH, lexical, resolve
from gatepost.paths.reach import Walker
from gatepost.paths.small_files import exists
from gatepost.paths.urls import file_of, host_of
from gatepost.paths.workspace import Workspace, within
from gatepost.shell.analysis import analyse
from gatepost.shell.catalogue import Catalogue
from gatepost.text import brief
from gatepost.tools.inputs import checked_text, rewrite_field, strings_in
from gatepost.tools.spec import Input, InvalidInput, Tool, Touch

MAX_PATHS = 10_000
_ACTION_BY_ROLE: Mapping[str, type[FileAction]] = {"reads": Read, "writes": Write, "deletes": Delete}
_PATH_LIKE = (
    r"(?:^|[_-])(?:paths?|files?|file_?(?:name|path)s?|dir|dirs|directory|directories|folders?|source|sources|src"
    r"|destination|dest|dst|target|cwd|root|uri)$"
)
_URL_LIKE = r"(?:^|[_-])(?:urls?|uris?|href|endpoint)$"
_PATH_WRAPPER_KEYS = ("value", "name", "text", "location", "from", "to")
_COMMAND_LIKE = ("command", "commands", "cmd", "script")


class Effects:
    """What one call would do, and its input in the forms that rules and tools get."""

    __slots__ = ("_cwd", "_input", "_tool", "_workspace", "actions", "arguments", "refusals", "view")

    def __init__(
        self, tool: Tool, input: Input, workspace: Workspace, cwd: str, catalogue: Catalogue, walker: Walker
    ) -> None:
        self._tool, self._workspace, self._cwd = tool, workspace, cwd
        self.actions: list[Action] = []
        self.refusals: dict[int, str] = {}
        """Why path safety refuses an action, by its position."""
        self._input = self.view = self.arguments = input
        """Declared paths are canonical in both: workspace-relative in the view, absolute in the arguments."""
        if tool.cwd:
            self._each(tool.cwd, self._enter)
        for field, role in tool.fields:
            if role == "command" and type(text := self.view.get(field)) is str:
                text = checked_text(text, field)
                self.actions += analyse(text, workspace, self._cwd, catalogue, walker, tool.shells, tool.substitutes)
            elif role == "command":
                self._nested_lines(field, catalogue, walker)
            elif role == "url":
                self._each(field, self._url)
            else:
                self._paths(field, _ACTION_BY_ROLE[role])
        for implied in tool.implies(input, self._cwd) if tool.implies else ():
            if isinstance(implied, Touch):
                self._touch(implied, walker)
            else:
                self.actions.append(implied)

    def complete(self, name: str, destructive: bool) -> tuple[Action, ...]:
        """The actions, with a `Use` of the tool if they show less than its description does."""
        tool, actions = self._tool, self.actions
        if not tool.fields and not tool.implies:
            return (_undescribed(name, tool, self.view, destructive, self._workspace, self._cwd),)
        if tool.command and not destructive and tool.kind != "write":
            for action in actions:
                if (type(action) is Run and not action.free) or type(action) is Unknown:
                    return tuple(actions)
            return (*actions, Use(name, idle=bool(actions) or self._has_command()))
        shown = set(map(type, actions))
        does_more = (
            not actions
            or (destructive and Delete not in shown)
            or tool.kind == "execute"
            or (tool.kind == "write" and shown.isdisjoint((Write, Delete)))
        )
        return (
            (*actions, Use(name, "execute" if tool.command else tool.kind, destructive))
            if does_more
            else tuple(actions)
        )

    def _has_command(self) -> bool:
        return any(role == "command" and type(self.view.get(field)) is str for field, role in self._tool.fields)

    def _each(self, field: str, visit: Callable[[str], str]) -> None:
        rewrite_field(self._input, field.split("."), field, visit)

    def _nested_lines(self, field: str, catalogue: Catalogue, walker: Walker) -> None:
        if type(self.view.get(field)) is list:  # It could be one command's words or several lines.
            raise InvalidInput(f"`{field}` must be a string, not a list")
        self._each(field, partial(self._analyse_line, catalogue, walker))

    def _analyse_line(self, catalogue: Catalogue, walker: Walker, text: str) -> str:
        tool = self._tool
        self.actions += analyse(text, self._workspace, self._cwd, catalogue, walker, tool.shells, tool.substitutes)
        return text

    def _enter(self, folder: str) -> str:
        place = resolve(self._at_home(folder), self._cwd)
        if place is None:
            raise InvalidInput(f"`{self._tool.cwd}` does not lead to a directory")
        self._cwd = place.path
        return folder

    def _at_home(self, path: str) -> str:
        if path != "~" and not path.startswith("~/"):
            return path
        if not self._tool.confined and exists(f"{self._cwd}/~"):  # Some hosts take `~` for a name like any other.
            raise InvalidInput(f"`{brief(path)}` is ambiguous, as a file here is named `~`; give the whole path")
        return self._workspace.home + path[1:]

    def _url(self, url: str) -> str:
        path = file_of(url)
        if path is None:
            self.actions.append(Fetch(host_of(url)))
        elif isinstance(path, Dynamic):
            self.actions.append(Read(path, path))
        else:
            self._file(Read, path, "url", self._tree())
        return url

    def _paths(self, field: str, kind: type[FileAction]) -> None:
        names = field.split(".")
        found: list[str] = []
        tree = self._tree()

        def judge(path: str) -> str:
            found.append(self._file(kind, self._at_home(path), field, tree))
            return path

        self._each(field, judge)
        absolute, relative = iter(found), map(self._workspace.relative, found)
        self.arguments = rewrite_field(self.arguments, names, field, lambda _: next(absolute))
        self.view = rewrite_field(self.view, names, field, lambda _: next(relative))

    def _tree(self) -> Tree | None:
        return Tree() if self._tool.recursive else None

    def _touch(self, touch: Touch, walker: Walker) -> None:
        path = self._file(touch.kind, checked_text(touch.path, "path"), "path", touch.tree)
        if touch.tree and touch.tree.follow != "none":
            for link in walker.reach(path, touch.tree).links:
                self._file(touch.kind, link, "path", touch.tree)

    def _file(self, kind: type[FileAction], path: str, field: str, beneath: Tree | None) -> str:
        if not path or len(path) > MAX_PATH:
            raise InvalidInput(
                f"`{field}` is empty" if not path else f"`{field}` is past the limit of {MAX_PATH} characters"
            )
        if len(self.actions) >= MAX_PATHS:
            raise InvalidInput(f"`{field}` is past the limit of {MAX_PATHS:,} paths")
        place = resolve(path, self._cwd)
        if place is None:
            raise InvalidInput(f"`{field}`: `{brief(path)}` has links that cannot be followed")
        if self._tool.confined:
            if not self._workspace.contains(place.path):
                self.refusals[len(self.actions)] = "it is outside the workspace and its other roots"
            elif kind is not Read and any(map(self._redirects, place.links)):
                self.refusals[len(self.actions)] = "the path goes through a symbolic link; name the real file"
        tree = beneath if place.kind == "folder" else None
        given = lexical(path, self._cwd)
        self.actions.append(kind(place.path, given, tree=tree))
        # A host may take `..` off before it follows links, and so reach another file.
        other = resolve(given) if ".." in path and not self._tool.confined else None
        if other and other.path != place.path:
            self.actions.append(kind(other.path, given, tree=beneath if other.kind == "folder" else None))
        return place.path

    def _redirects(self, link: str) -> bool:
        """Whether a link redirects the path. One that only leads to a root, as /tmp does on macOS, does not."""
        target = os.path.realpath(link)
        return self._workspace.contains(link) or not any(within(root, target) for root in self._workspace.roots)


def _undescribed(name: str, tool: Tool, input: Input, destructive: bool, workspace: Workspace, cwd: str) -> Use:
    """The `Use` of a tool that declares no fields, with what its input seems to name."""
    mentions: list[Mention] = []
    hosts, commands = [], []
    for key, text in dict.fromkeys(strings_in(_flattened(input))):
        field = _snake_case(key)
        path = _loose_file_of(text) or text
        if field in _COMMAND_LIKE:
            commands.append(text)
        elif re.search(_URL_LIKE, field) and path is text and ("://" in text or not field.endswith("uri")):
            hosts.append(host_of(text))
        elif text and (path is not text or re.search(_PATH_LIKE, field)) and len(text) <= MAX_PATH:
            if len(mentions) >= MAX_PATHS:
                raise InvalidInput(f"`{key[:80]}` is past the limit of {MAX_PATHS:,} paths")
            path = workspace.home + path[1:] if path == "~" or path.startswith("~/") else path
            given = lexical(path, cwd)
            # Some tools take `..` off before they follow links, and some after.
            for place in {resolve(path, cwd), resolve(given)}:
                mentions.append(Mention(place.path if place else given, given))
    return Use(name, tool.kind, destructive, False, tuple(mentions), tuple(hosts), "\n".join(commands))


def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()


def _flattened(value: object) -> object:
    """`value` with a wrapped path, as in `{"path": {"value": …}}`, also put straight under its key."""
    if type(value) is list:
        return list(map(_flattened, value))
    if type(value) is not dict:
        return value
    return {
        key: [_flattened(item), *(text for name, text in strings_in(item) if name in _PATH_WRAPPER_KEYS)]
        if type(item) in (dict, list) and re.search(_PATH_LIKE, _snake_case(key))
        else _flattened(item)
        for key, item in value.items()
    }


def _loose_file_of(text: str) -> str | None:
    """The path that a lenient client would take from a `file:` URL."""
    path = file_of(text)
    if not isinstance(path, Dynamic):
        return path
    from urllib.parse import unquote

    return unquote(re.sub(r"(?is)^file:(?://[^/]*)?|[?#].*", "", text.replace("\\", "/")))
