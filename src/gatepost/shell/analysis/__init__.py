"""From a shell line to the actions that it may take. Nothing is run: the line is followed along every branch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gatepost.actions import Action, Dynamic, FileAction, Mention, Run, Unknown
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.shell.analysis.dialects import KNOWN_SHELLS, dialects_of, not_known
from gatepost.shell.analysis.limits import LimitReached
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.mentions import files_named
from gatepost.shell.analysis.parsed_line import ParsedLine, follow_line
from gatepost.shell.analysis.plain import plain_actions
from gatepost.shell.analysis.state import UNKNOWN, State
from gatepost.shell.catalogue import Catalogue


def analyse(
    text: str,
    workspace: Workspace,
    cwd: str | None,
    catalogue: Catalogue,
    walker: Walker,
    shells: Sequence[str] = ("bash",),
    substitutes: Mapping[str, str] = {},
) -> list[Action]:
    """All that a fresh shell in the canonical `cwd` may do with `text`, whichever of `shells` it is."""
    if cwd and KNOWN_SHELLS.issuperset(shells):
        try:
            if plain := plain_actions(text, workspace, cwd, catalogue, walker, substitutes):
                return plain
        except LimitReached:
            pass  # The long way says which.
    variables = {"HOME": workspace.home, "PWD": cwd or UNKNOWN}
    # What bash would do with the text is the best guess for a shell that is not known, and denies are held against it.
    dialects = dict.fromkeys(dialect for shell in shells for dialect in dialects_of(shell) or ("bash",))
    actions: list[Action] = []
    for dialect in dialects:
        start = State(cwd, variables, pwd=cwd, dialect=dialect, substitutes=substitutes)
        line = _follow_from(start, text, workspace, catalogue, walker)
        for shell in shells:
            if not dialects_of(shell):
                line.unknown(not_known(shell), (0, len(text)))
        actions = _distinct([*actions, *_actions(line, cwd)]) if actions else _actions(line, cwd)
        if line.is_past_limit:
            break
    return actions


def _follow_from(start: State, text: str, workspace: Workspace, catalogue: Catalogue, walker: Walker) -> Line:
    line = _followed(ParsedLine(text, text, workspace, catalogue, walker), start)
    if line.order_unknown and line.changes:
        # In a pipeline, a job or a loop, a command may meet the links and names that a later one makes.
        first, line = line, ParsedLine(text, text, workspace, catalogue, walker)
        line.first_pass_changes = first.changes
        _followed(line, start)
        known = {(change.kind, change.path, change.source) for change in first.changes}
        if any(c.kind in ("link", "carry") and (c.kind, c.path, c.source) not in known for c in line.changes):
            line.unknown("links are made through links, in an order that is not known", (0, len(text)))
    return line


def _followed(line: Line, start: State) -> Line:
    """`line`, once it has been followed. What lies past a limit becomes an `Unknown`."""
    try:
        follow_line(line, start)
    except LimitReached as limit:
        line.unknown(f"past {limit}", (0, len(line.text)))
        line.is_past_limit, line.order_unknown = True, False  # Another pass would get no further.
    except RecursionError:
        line.unknown("past the limit of nesting", (0, len(line.text)))
    if line.streams_redirected and line.reopened_output:
        line.unknown("a stream is opened again after being pointed elsewhere", line.reopened_output)
    return line


def _actions(line: Line, cwd: str | None) -> list[Action]:
    """The line's actions, each once. One that could be about any file is given the files that the line names."""
    if line.has_repeats:
        line.actions = _distinct(line.actions)
    if not line.has_unknowns:
        return line.actions
    mentions: dict[Mention, None] = {}
    line.steps = line.spent = 0
    try:
        for folder in list(dict.fromkeys(filter(None, (cwd or line.workspace.root, *line.visited))))[:16]:
            mentions |= dict.fromkeys(files_named(line, (), "\n".join((line.text, *line.possible_paths)), folder))
    except LimitReached as limit:
        line.unknown(f"past {limit}", (0, len(line.text)))
    named = tuple(mentions)
    return [
        replace(action, mentions=named)
        if isinstance(action, Unknown) or (isinstance(action, FileAction) and isinstance(action.path, Dynamic))
        else action
        for action in line.actions
    ]


def _distinct(actions: list[Action]) -> list[Action]:
    return list({(action, _dynamic_words(action)): action for action in actions}.values())


def _dynamic_words(action: Action) -> tuple[tuple[int, str, bool], ...]:
    """Where an action has `Dynamic` words. Equality overlooks that, as they equal text that is spelled alike."""
    words = action.argv if isinstance(action, Run) else (action.path,) if isinstance(action, FileAction) else ()
    return tuple((at, word.prefix, word.splits) for at, word in enumerate(words) if isinstance(word, Dynamic))
