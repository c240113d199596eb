"""A shell line in, actions out."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gatepost.actions import Action, Dynamic, FileAction, Mention, Run, Unknown
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.shell.analysis.limits import LimitReached
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.mentions import files_named
from gatepost.shell.analysis.plain import NotPlain, PlainLine, plain_words
from gatepost.shell.analysis.state import UNKNOWN, State
from gatepost.shell.catalogue import Catalogue

if TYPE_CHECKING:
    from gatepost.shell.analysis.parsed_line import Walk


def analyse(text: str, workspace: Workspace, cwd: str | None, catalogue: Catalogue, walker: Walker) -> list[Action]:
    """All that a fresh bash in the canonical `cwd` may do with `text`."""
    start = State(cwd, {"HOME": workspace.home, "PWD": cwd or UNKNOWN}, pwd=cwd)
    if words := plain_words(text):
        line = PlainLine(text, workspace, catalogue, walker)
        line.words = words
        try:
            line.whole_line(start)
        except NotPlain:
            pass
        else:
            return _with_mentions(line, line.actions, cwd) if line.doubtful else line.actions
    return _walked(text, workspace, start, catalogue, walker)


def _walked(text: str, workspace: Workspace, start: State, catalogue: Catalogue, walker: Walker) -> list[Action]:
    walk = _walk_class()
    line = walk(text, workspace, catalogue, walker)
    line.whole_line(start)
    if line.unordered and line.sited:
        # In a pipeline, a job or a loop, a command may meet the links and names that a later one makes.
        first, line = line, walk(text, workspace, catalogue, walker)
        line.foreseen = first.sited
        line.whole_line(start)
        known = {(change.kind, change.path, change.source) for change in first.sited}
        if any(c.kind in ("link", "carry") and (c.kind, c.path, c.source) not in known for c in line.sited):
            line.unknown("links are made through links, in an order that is not known", (0, len(text)))
    actions = _distinct(line.actions) if line.repeated else line.actions
    return _with_mentions(line, actions, start.cwd) if line.doubtful else actions


@cache
def _walk_class() -> type[Walk]:
    from gatepost.shell.analysis.parsed_line import Walk

    return Walk


def _distinct(actions: list[Action]) -> list[Action]:
    return list({(action, _dynamic_words(action)): action for action in actions}.values())


def _dynamic_words(action: Action) -> tuple[tuple[int, str, bool], ...]:
    """What equality overlooks, as a `Dynamic` word equals any text that is spelled alike."""
    words = action.argv if isinstance(action, Run) else (action.path,) if isinstance(action, FileAction) else ()
    return tuple((at, word.prefix, word.splits) for at, word in enumerate(words) if isinstance(word, Dynamic))


def _with_mentions(line: Line, actions: list[Action], cwd: str | None) -> list[Action]:
    """Hand the files that the line names to each action that could be about any of them."""
    mentions: dict[Mention, None] = {}
    line.steps = line.expanded = 0
    try:
        for folder in list(dict.fromkeys(filter(None, (cwd or line.workspace.root, *line.visited))))[:16]:
            mentions |= dict.fromkeys(files_named(line, (), "\n".join((line.text, *line.hints)), folder))
    except LimitReached as limit:
        actions = [*actions, Unknown(f"past {limit}", (0, len(line.text)), line.text)]
    named = tuple(mentions)
    return [
        replace(action, mentions=named)
        if isinstance(action, Unknown) or (isinstance(action, FileAction) and isinstance(action.path, Dynamic))
        else action
        for action in actions
    ]
