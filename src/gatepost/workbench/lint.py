"""Mistakes in a policy that loads: rules that can never decide, unknown names, void grants, and allows of anything."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Literal, TypeAlias

from msgspec import Struct

from gatepost.actions import Read
from gatepost.engine.safety import is_sensitive
from gatepost.engine.state import GateState
from gatepost.paths.places import user_policy
from gatepost.paths.sensitive import runs_later
from gatepost.paths.workspace import fold
from gatepost.policies.documents import Document
from gatepost.policies.layers import Layer, Status
from gatepost.policies.source_text import Source
from gatepost.rules.rule import Rule
from gatepost.rules.syntax import parse_target, parse_tool_name
from gatepost.rules.targets import Command, Paths, Target, ToolName
from gatepost.shell.catalogue import Catalogue
from gatepost.shell.syntax import RESERVED
from gatepost.text import brief
from gatepost.verdicts import STRICTNESS
from gatepost.workbench.breadth import anything_allowed_by, with_all_hosts
from gatepost.workbench.overlap import Overlap

Kind: TypeAlias = Literal["shadowed", "redundant", "never-matches", "unknown-tool", "ignored-grant", "runs-anything"]
_Found: TypeAlias = tuple[Kind, str, str]
"""A kind, a problem and its fix."""
_UNDESCRIBED = """WebSearch Skill SlashCommand LSP LS MultiEdit NotebookRead TodoRead BashOutput KillShell EnterWorktree
    ExitWorktree SendMessage CronCreate CronDelete CronList ListMcpResourcesTool ReadMcpResourceTool
    google_web_search save_memory activate_skill"""
"""Hosts' tools, of today or of earlier versions, that the gate has no description of."""

# Invisible characters beside ASCII, and a typesetter's dashes and quotes at the start of a word.
_PASTED = re.compile(
    r"(?<=[ (\w.-])[\u00ad\u200b-\u200f\u2060\ufeff]|(?<=[ (])(?:[\u2010-\u2015\u2212](?=\w)|[\u2018\u201c])",
    re.ASCII,
)


class Problem(Struct, frozen=True):
    kind: Kind
    place: str
    """The file and the line."""
    key: str
    """Such as `allow[2]`."""
    problem: str
    fix: str


class _Part(Struct, frozen=True):
    """One of a rule's strings."""

    target: Target
    text: str
    rule: Rule
    key: str
    document: Document
    order: int


def lint(status: Status, files: Container[str], state: GateState, more_tools: Iterable[str] = ()) -> list[Problem]:
    """The problems in `files`, which are among the layers. Managed rules count only as what may outrank theirs."""
    state = with_all_hosts(state)
    tools = {
        *state.tools,
        *more_tools,
        *_UNDESCRIBED.split(),
        *(name for layer in status.layers for name in layer.document.tools),
    }
    managed = [layer.document for layer in status.layers if layer.name == "managed"]
    problems = []
    for layer in (layer for layer in status.layers if layer.document.path in files):
        document, source = layer.document, Source(layer.document.path)
        found = list(_ignored(layer, status))
        void = {key for key, _ in found}
        rivals = _Rivals(document, [other for other in managed if other is not document], state)
        for key, rule in zip(document.places, document.rules, strict=True):
            own = [*_unknown_tools(rule, tools), *_never_matches(rule, state, rivals.overlap)]
            own += [] if key in void else rivals.outranking(rule)
            if rule.effect == "allow" and not any(kind == "shadowed" for kind, *_ in own):
                own += _too_wide(rule, state)
            found += ((key, each) for each in own)
        for test in document.tests:
            # Any unknown tool asks, so such a test passes whatever the rules say.
            if test.tool not in tools and not test.tool.startswith("mcp_") and (close := _closest(test.tool, tools)):
                problem = f"`{brief(test.tool)}` is no known tool, so the test proves nothing"
                found.append((test.place, ("unknown-tool", problem, _tool_fix(test.tool, close))))
        if document.default == "allow" and "default" not in void:
            fix = 'write `default = "mode"`, and allow what you need'
            found.append(("default", ("runs-anything", "the default `allow` lets any command run", fix)))
        placed = [Problem(kind, source.where(key), key, problem, fix) for key, (kind, problem, fix) in found]
        problems += sorted(placed, key=lambda each: int("0" + each.place[len(document.path) + 1 :]))
    return problems


def _ignored(layer: Layer, status: Status) -> Iterator[tuple[str, _Found]]:
    document = layer.document
    keys: defaultdict[str, list[str]] = defaultdict(list)
    for key, rule in zip(document.places, document.rules, strict=True):
        keys[rule.name] += [key] if rule.effect == "allow" else []
    for text in status.ignored:
        if (problem := text.removeprefix(f"{document.path}: ")) == text:
            continue
        named = re.match(r"the allow rule `(.*)` is ignored", problem, re.DOTALL)
        setting = re.match(r"the (mode|default)|`(\w+)`", problem)
        key = keys[named[1]].pop(0) if named and keys[named[1]] else (setting[1] or setting[2]) if setting else ""
        movable = layer.name == "project" and key != "sealed"
        yield (
            key,
            ("ignored-grant", problem, f"move it to your own policy, {user_policy()}" if movable else "remove it"),
        )


def _unknown_tools(rule: Rule, tools: set[str]) -> Iterator[_Found]:
    names = (*(t for t in rule.targets if isinstance(t, ToolName)), *map(parse_tool_name, rule.tool))
    for name in names:
        fits = name.fits if rule.effect == "allow" else name.fits_generously
        # Only its server knows what an MCP tool is called.
        if (
            name.glob.startswith(("mcp_", "*"))
            or any(map(fits, tools))
            or (name.names_actions and rule.effect != "allow")
        ):
            continue
        yield "unknown-tool", f"`{name.glob}` matches no known tool", _tool_fix(name.glob, _closest(name.glob, tools))


def _closest(name: str, tools: set[str]) -> str | None:
    by_lower = {tool.lower(): tool for tool in sorted(tools)}
    return next((by_lower[close] for close in difflib.get_close_matches(name.lower(), by_lower, 1, 0.75)), None)


def _tool_fix(name: str, close: str | None) -> str:
    guess = f"did you mean `{close}`?" if close else f"for a command, write `Bash({name} *)`;"
    return f"{guess} if the tool is your own, describe it under `[tools]` or pass `--tool {name}`"


def _never_matches(rule: Rule, state: GateState, overlap: Overlap) -> Iterator[_Found]:
    for text, target in zip(rule.match, rule.targets, strict=True):
        if found := _mistyped(text, target) or _dead_target(target, rule, state, overlap):
            yield "never-matches", f"`{brief(text)}` {found[0]}", found[1]
    tools = [state.tools.get(name) for name in rule.tool]
    if not tools or not all(tools):
        return
    names = ", ".join(f"`{name}`" for name in rule.tool)
    commands_only = rule.targets and all(isinstance(target, Command) for target in rule.targets)
    if commands_only and not any(tool and tool.command for tool in tools):
        yield "never-matches", f"{names} runs no command, so `match` never fits", "remove `tool`"
    schemas = [(tool.input_schema or {}).get("properties") for tool in tools if tool]
    fields = sorted({field for schema in schemas for field in schema or ()})
    for field, condition in (rule.when or {}).items() if all(schemas) else ():
        if field.partition(".")[0] not in fields and "not" not in condition:
            yield "never-matches", f"the input of {names} has no `{field}`", f"use one of {', '.join(fields)}"


def _mistyped(text: str, target: Target) -> tuple[str, str] | None:
    """What pasting from a page leaves in a rule, and habits from the shell."""
    if pasted := _PASTED.search(text):
        return f"has the character {unicodedata.name(pasted[0]).lower()}", "retype the rule in plain ASCII"
    glob = target.glob.text if isinstance(target, Paths) else ""
    if re.fullmatch(r"""(["']).*\1""", glob):
        return "has quotes, which count as part of the file's name", "remove them; a space needs none"
    if re.fullmatch(r"(?:[^\s{]*[./*][^\s{]*, )+[^\s{]+", glob):
        return "is one path, not a list", "write a rule for each, or `{a,b}`"
    return None


def _dead_target(target: Target, rule: Rule, state: GateState, overlap: Overlap) -> tuple[str, str] | None:
    allows = rule.effect == "allow"
    for text in rule.unless:
        spared = parse_target(text, rule.effect)
        if overlap.covers(spared, target, wide_restricts=allows, narrow_restricts=False):
            return f"is wholly carved out by `{brief(text)}`", "narrow the `except`, or remove the rule"
    if isinstance(target, Command):
        first = "".join(target.pattern.leading[:1])
        if first in RESERVED and first not in ("time", "[[") and not state.catalogue.has(first):
            return f"starts with `{first}`, which is shell syntax", "write rules for the commands inside it"
        if meant := _unswapped(target.pattern.leading[:2], state):
            return f"has two letters of `{meant}` swapped", f"write `{meant}`"
    if not isinstance(target, Paths):
        return None
    glob = target.glob.text
    if target.glob.misplaced(state.workspace):
        return "is an absolute path, but exists only under the workspace", f"write `.{glob}`"
    paths = overlap.samples(glob, False) if allows else ()
    changes = Read not in target.kinds
    if paths and changes and all(state.protected.covers(fold(path)) for path in paths):
        return "is about gatepost's own files, which no agent may change", "remove it"
    held = all(is_sensitive(path) or (changes and runs_later(fold(path), path)) for path in paths)
    if paths and held and not target.glob.names(paths[0], state.workspace):
        return (
            "is about sensitive files, which ask unless a rule names the very file",
            "name each file, with no wildcard",
        )
    return None


def _unswapped(words: tuple[str, ...], state: GateState) -> str | None:
    """`git push`, for `git psuh`. No looser guess is safe, since the catalogue lacks many real subcommands."""
    if len(words) < 2 or len(words[1]) < 4:
        return None
    (program, word), names = words, _command_names(state.catalogue)
    swaps = (f"{program} {word[:at]}{word[at + 1]}{word[at]}{word[at + 2 :]}" for at in range(len(word) - 1))
    return None if f"{program} {word}" in names else next((name for name in swaps if name in names), None)


@lru_cache(maxsize=1)
def _command_names(catalogue: Catalogue) -> frozenset[str]:
    return frozenset(command.name for command in catalogue.commands())


def _too_wide(rule: Rule, state: GateState) -> Iterator[_Found]:
    if example := anything_allowed_by(rule, state):
        fix = "name the script or module, as in `Bash(python -m pytest *)`, or use `Bash(@sandboxed)` in a sandbox"
        yield "runs-anything", f"`{brief(rule.name)}` amounts to running anything: it allows `{brief(example)}`", fix
    elif any(
        isinstance(t, Command) and t.pattern.words.words == ("sudo",) and t.pattern.words.open for t in rule.targets
    ):
        fix = "spell the command, as in `Bash(sudo systemctl restart app)`"
        yield "runs-anything", f"`{brief(rule.name)}` lets every allowed command run as root", fix


class _Rivals:
    """The rules that could make another needless: those of its own file, and managed denies and asks."""

    def __init__(self, document: Document, managed: list[Document], state: GateState) -> None:
        self.overlap = Overlap(state)
        self._own: defaultdict[Rule, list[_Part]] = defaultdict(list)
        self._by_start: defaultdict[object, list[_Part]] = defaultdict(list)
        order = 0
        for each in (*managed, document):
            for key, rule in zip(each.places, each.rules, strict=True):
                for text, target in zip(rule.match, rule.targets, strict=True):
                    part = _Part(target, text, rule, key, each, order := order + 1)
                    self._own[rule].append(part)
                    if rule.is_plain and (each is document or rule.effect != "allow"):
                        self._by_start[_start(target)].append(part)

    def outranking(self, rule: Rule) -> Iterator[_Found]:
        for part in self._own[rule]:
            rivals = (rival for start in _starts(part.target) for rival in self._by_start.get(start, ()))
            beating = [rival for rival in rivals if rival.rule is not rule and self._beats(rival, part)]
            if not beating:
                continue
            rival = max(beating, key=lambda each: STRICTNESS[each.rule.effect])
            own, other, effect = brief(part.text), brief(rival.text), rival.rule.effect
            where = rival.key if rival.document is part.document else f"{rival.document.path}, {rival.key}"
            if effect == rule.effect:
                yield "redundant", f"`{own}` adds nothing to `{other}` ({where})", "remove it"
            else:
                problem = f"`{own}` can never {rule.effect}: the {effect} rule `{other}` ({where}) outranks it"
                yield "shadowed", problem, f"remove it, or give that rule an `except` for `{own}`"

    def _beats(self, rival: _Part, part: _Part) -> bool:
        ahead = STRICTNESS[rival.rule.effect] - STRICTNESS[part.rule.effect]
        if ahead < 0 or not self._covers(rival, part):
            return False
        if ahead:
            return True
        # A rule with its own words for the model is there for them; so is an allow that names a sensitive file.
        if rival.document is not part.document or part.rule.description:
            return False
        if self._covers(part, rival) and part.rule.is_plain:
            return rival.order < part.order
        paths = self.overlap.samples(part.target.glob.text, False) if isinstance(part.target, Paths) else ()
        return part.rule.effect != "allow" or not any(is_sensitive(p) or runs_later(fold(p), p) for p in paths)

    def _covers(self, wide: _Part, narrow: _Part) -> bool:
        restricts = wide.rule.effect != "allow", narrow.rule.effect != "allow"
        if wide.text == narrow.text and (restricts[0] or not restricts[1]):
            return True
        return self.overlap.covers(
            wide.target, narrow.target, wide_restricts=restricts[0], narrow_restricts=restricts[1]
        )


def _start(target: Target) -> object:
    """What a rule is filed under, so that a long policy is not compared pair by pair."""
    if isinstance(target, Command):
        return tuple(takewhile(lambda word: not word.startswith("-"), target.pattern.leading))
    return (
        target.literal.lower()
        if isinstance(target, ToolName) and target.literal and not target.names_actions
        else type(target)
    )


def _starts(target: Target) -> Iterable[object]:
    start = _start(target)
    prefixes = [start[:end] for end in range(len(start))] if isinstance(start, tuple) else []
    return dict.fromkeys((ToolName, *prefixes, start))
