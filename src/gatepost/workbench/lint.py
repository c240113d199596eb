"""Finds mistakes in a valid policy: rules that never decide, unknown tools, ignored grants and too wide allows."""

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
from gatepost.engine.overlap import Overlap
from gatepost.engine.safety import is_sensitive
from gatepost.engine.state import GateState
from gatepost.paths.places import user_policy
from gatepost.paths.sensitive import runs_later
from gatepost.paths.workspace import fold
from gatepost.policies.documents import Document
from gatepost.policies.layers import Layer, LayeredPolicy, Status
from gatepost.policies.source_text import Source
from gatepost.rules.command_patterns import STAR
from gatepost.rules.mistakes import mistakes_in
from gatepost.rules.rule import Rule
from gatepost.rules.syntax import parse_target
from gatepost.rules.targets import Command, MiswrittenRule, Paths, Target, ToolName
from gatepost.shell.catalogue import Catalogue
from gatepost.shell.syntax import RESERVED
from gatepost.text import brief
from gatepost.verdicts import STRICTNESS
from gatepost.workbench.accidents import DESTRUCTIVE, accidents_allowed_by
from gatepost.workbench.arbitrary_code import arbitrary_command_allowed_by, idle_wrapper, with_all_hosts
from gatepost.workbench.lint_conditions import earlier_tools, empty_ranges, mistakes_in_limit

Kind: TypeAlias = Literal[
    "shadowed", "redundant", "never-matches", "unknown-tool", "ignored-grant", "runs-anything", "allows-destructive"
]
_Found: TypeAlias = tuple[Kind, str, str]
"""A kind, a problem and its fix."""
_UNDESCRIBED_TOOLS = "ReadMcpResourceTool save_memory"
"""Hosts' tools, of today or of earlier versions, that the gate has no description of."""

# Invisible characters beside ASCII, and a typesetter's dashes and quotes at the start of a word.
_PASTED = re.compile(
    r"(?<=[ (\w.-])[\u00ad\u200b-\u200f\u2060\ufeff]|(?<=[ (])(?:[\u2010-\u2015\u2212](?=\w)|[\u2018\u201c])",
    re.ASCII,
)


class Problem(Struct, frozen=True):
    """One mistake in a policy file, and how to fix it."""

    kind: Kind
    place: str
    """The file and the line."""
    key: str
    """Such as `allow[2]`."""
    problem: str
    fix: str


class _RuleString(Struct, frozen=True):
    """One of the strings in a rule's `match`, and where it stands."""

    target: Target
    text: str
    rule: Rule
    key: str
    document: Document
    order: int


def lint(status: Status, files: Container[str], state: GateState, more_tools: Iterable[str] = ()) -> list[Problem]:
    """The problems in those layers whose paths are in `files`. Managed rules only count where they outrank."""
    state = with_all_hosts(state)
    declared = (name for layer in status.layers for name in layer.document.tools)
    tools = {*state.tools, *declared, *more_tools, *_UNDESCRIBED_TOOLS.split()}
    managed = [layer.document for layer in status.layers if layer.name == "managed"]
    restrictions = [rule for layer in status.layers for rule in layer.document.rules if rule.effect != "allow"]
    problems = []
    for layer in (layer for layer in status.layers if layer.document.path in files):
        document, source = layer.document, Source(layer.document.path)
        found = list(_ignored_in(layer, status))
        ignored = {key for key, _ in found}
        index = _RuleIndex(document, [other for other in managed if other is not document], state)
        for key, rule in zip(document.places, document.rules, strict=True):
            own = [*_unknown_tools(rule, tools), *_never_matches(rule, state, index.overlap)]
            own += [] if key in ignored else index.made_needless(rule)
            if rule.effect == "allow" and not any(kind == "shadowed" for kind, *_ in own):
                own += list(_too_wide(rule, state)) or _allows_destructive(rule, restrictions, state)
            found += ((key, each) for each in own)
        for at, limit in enumerate(document.limits):
            own = [*_unknown_tools(limit.rule, tools), *_never_matches(limit.rule, state, index.overlap)]
            own += (
                ("never-matches", m.problem, m.fix) for m in mistakes_in_limit(limit, document.limits[:at], state.tools)
            )
            found += ((f"limits[{at}]", each) for each in own)
        for at, rule in enumerate(() if "outside" in ignored else document.outside):
            own = [*_never_matches(rule, state, index.overlap), *_lets_anything_out(rule, state)]
            found += ((f"outside[{at}]", each) for each in own)
        found += _misspelled_exceptions(document, {rule.name for rule in restrictions if rule.effect == "ask"})
        for test in document.tests:
            # Any unknown tool asks, so such a test passes whatever the rules say.
            if test.tool not in tools and not test.tool.startswith("mcp_") and _closest(test.tool, tools):
                problem = f"`{brief(test.tool)}` is no known tool, so the test proves nothing"
                found.append((test.place, ("unknown-tool", problem, _tool_fix(test.tool, tools))))
        if document.default == "allow" and "default" not in ignored:
            fix = 'write `default = "mode"`, and allow what you need'
            found.append(("default", ("runs-anything", "the default `allow` lets any command run", fix)))
        placed = [Problem(kind, source.where(key), key, problem, fix) for key, (kind, problem, fix) in found]
        problems += sorted(placed, key=lambda each: int("0" + each.place[len(document.path) + 1 :]))
    return problems


def _ignored_in(layer: Layer, status: Status) -> Iterator[tuple[str, _Found]]:
    """The keys of the grants that this layer may not make, each with its problem."""
    for owner, key, problem in LayeredPolicy(status.layers, ()).ignored():
        if owner.document.path == layer.document.path:
            movable = layer.name == "project" and key != "sealed"
            trust = "" if key == "approvers" else ", or run `gatepost trust`"
            fix = f"move it to your own policy, {user_policy()}{trust}" if movable else "remove it"
            yield key, ("ignored-grant", problem, fix)


def _misspelled_exceptions(document: Document, asks: set[str]) -> Iterator[tuple[str, _Found]]:
    """A name that is like no rule's may be meant for a policy that is not loaded here, so it is left alone."""
    by_folded = {name.lower(): name for name in asks}
    for at, (name, _) in enumerate(document.exceptions):
        if name not in asks and (close := difflib.get_close_matches(name.lower(), by_folded, 1, 0.8)):
            fix = f"write `{brief(by_folded[close[0]])}`"
            yield f"exceptions[{at}]", ("never-matches", f"no ask rule is named `{brief(name)}`", fix)


def _unknown_tools(rule: Rule, tools: set[str]) -> Iterator[_Found]:
    for name in (*rule.tool_names, *earlier_tools(rule)):
        if isinstance(name, MiswrittenRule) and (name.meant or name.head in tools):
            continue  # That is reported with its own fix.
        fits = name.fits if rule.effect == "allow" else name.fits_generously
        may_be_mcp = name.glob.startswith(("mcp_", "*"))  # Only its server knows what an MCP tool is called.
        if not (may_be_mcp or any(map(fits, tools)) or (name.names_actions and rule.effect != "allow")):
            yield "unknown-tool", f"`{name.glob}` matches no known tool", _tool_fix(name.glob, tools)


def _closest(name: str, tools: set[str]) -> str | None:
    close = difflib.get_close_matches(name.lower(), {tool.lower() for tool in tools}, 1, 0.75)
    spellings = [tool for tool in tools if tool.lower() in close]  # Hosts differ in letter case alone.
    return next(iter(difflib.get_close_matches(name, spellings, 1, 0)), None)


def _tool_fix(name: str, tools: set[str]) -> str:
    close = _closest(name, tools)
    guess = f"did you mean `{close}`?" if close else f"for a command, write `Bash({name} *)`;"
    return f"{guess} if the tool is your own, describe it under `[tools]` or pass `--tool {name}`"


def _never_matches(rule: Rule, state: GateState, overlap: Overlap) -> Iterator[_Found]:
    for text, target in zip(rule.match, rule.targets, strict=True):
        if found := _mistyped(text, target) or _unmatchable(target, rule, state, overlap):
            yield "never-matches", f"`{brief(text)}` {found[0]}", found[1]
    for mistake in (*mistakes_in(rule, state.tools), *empty_ranges(rule)):
        yield "never-matches", mistake.problem, mistake.fix
    if rule.effect == "allow" and (wrapper := idle_wrapper(rule, state)):
        problem = f"`{brief(rule.name)}` does not allow the command that `{wrapper}` starts"
        yield "never-matches", problem, f"allow that command; `{wrapper}` needs no rule"
    tools = [state.tools.get(name) for name in rule.tool]
    if not tools or not all(tools):
        return
    names = ", ".join(f"`{name}`" for name in rule.tool)
    commands_only = rule.targets and all(isinstance(target, Command) for target in rule.targets)
    if commands_only and not any(tool and tool.command for tool in tools):
        yield "never-matches", f"{names} runs no command, so `match` never fits", "remove `tool`"


def _mistyped(text: str, target: Target) -> tuple[str, str] | None:
    """The problem and the fix for a character pasted from a web page, or for a path written as in a shell."""
    if pasted := _PASTED.search(text):
        return f"has the character {unicodedata.name(pasted[0]).lower()}", "retype the rule in plain ASCII"
    glob = target.glob.text if isinstance(target, Paths) else ""
    if re.fullmatch(r"""(["']).*\1""", glob):
        return "has quotes, which count as part of the file's name", "remove them; a space needs none"
    if re.fullmatch(r"(?:[^\s{]*[./*][^\s{]*, )+[^\s{]+", glob):
        return "is one path, not a list", "write a rule for each, or `{a,b}`"
    return None


def _unmatchable(target: Target, rule: Rule, state: GateState, overlap: Overlap) -> tuple[str, str] | None:
    """The problem and the fix for a rule string that has no typing mistake, but can never decide a call."""
    allows = rule.effect == "allow"
    for text in rule.unless:
        if overlap.covers(parse_target(text, rule.effect), target, wide_restricts=allows, narrow_restricts=False):
            return f"is wholly carved out by `{brief(text)}`", "narrow the `except`, or remove the rule"
    if isinstance(target, Command):
        first = "".join(target.pattern.leading[:1])
        if first in RESERVED and first not in ("time", "[[") and not state.catalogue.has(first):
            return f"starts with `{first}`, which is shell syntax", "write rules for the commands inside it"
        if meant := _with_letters_unswapped(target.pattern.leading[:2], state):
            return f"has two letters of `{meant}` swapped", f"write `{meant}`"
    if not isinstance(target, Paths):
        return None
    glob = target.glob.text
    if target.glob.misplaced(state.workspace):
        return "is an absolute path, but exists only under the workspace", f"write `.{glob}`"
    paths = overlap.sample_paths(glob, False) if allows else ()
    changes = Read not in target.kinds
    if paths and changes and all(state.protected.covers(fold(path)) for path in paths):
        return "is about gatepost's own files, which no agent may change", "remove it"
    sensitive = all(is_sensitive(path) or (changes and runs_later(fold(path), path)) for path in paths)
    if paths and sensitive and not target.glob.names(paths[0], state.workspace):
        fix = "name each file, with no wildcard"
        return "is about sensitive files, which ask unless a rule names the very file", fix
    return None


def _with_letters_unswapped(words: tuple[str, ...], state: GateState) -> str | None:
    """Correct `git psuh` to `git push`. No looser guess is safe, since the catalogue lacks many real subcommands."""
    if len(words) < 2 or len(words[1]) < 4:
        return None
    (program, word), names = words, _command_names(state.catalogue)
    swaps = (f"{program} {word[:at]}{word[at + 1]}{word[at]}{word[at + 2 :]}" for at in range(len(word) - 1))
    return None if f"{program} {word}" in names else next((name for name in swaps if name in names), None)


@lru_cache(maxsize=1)
def _command_names(catalogue: Catalogue) -> frozenset[str]:
    return frozenset(command.name for command in catalogue.commands())


def _too_wide(rule: Rule, state: GateState) -> Iterator[_Found]:
    if example := arbitrary_command_allowed_by(rule, state):
        fix = "name the script or module, as in `Bash(python -m pytest *)`, or use `Bash(@sandboxed)` in a sandbox"
        yield "runs-anything", f"`{brief(rule.name)}` amounts to running anything: it allows `{brief(example)}`", fix
    elif any(isinstance(target, Command) and target.pattern.all_words == ("sudo", STAR) for target in rule.targets):
        fix = "spell the command, as in `Bash(sudo systemctl restart app)`"
        yield "runs-anything", f"`{brief(rule.name)}` lets every allowed command run as root", fix


def _lets_anything_out(rule: Rule, state: GateState) -> Iterator[_Found]:
    if example := arbitrary_command_allowed_by(rule, state):
        problem = f"`{brief(rule.name)}` takes any code out of the sandbox, as in `{brief(example)}`"
        yield "runs-anything", problem, "name the script or the target, as in `Bash(make deploy)`"


def _allows_destructive(rule: Rule, restrictions: list[Rule], state: GateState) -> Iterator[_Found]:
    for found in accidents_allowed_by(rule, state):
        counts = found.kind == DESTRUCTIVE and not found.is_guess
        if counts and not any(other.restricts(found.run, found.call) for other in restrictions):
            problem = f"`{brief(rule.name)}` also allows destructive commands, such as `{brief(found.run.text)}`"
            yield "allows-destructive", problem, f'add `ask = ["{DESTRUCTIVE}"]`, or give the rule that as an `except`'
            return


class _RuleIndex:
    """Finds the rules that make a rule needless, among those of its own file and the managed denies and asks."""

    def __init__(self, document: Document, managed: list[Document], state: GateState) -> None:
        self.overlap = Overlap(state)
        self._own: defaultdict[Rule, list[_RuleString]] = defaultdict(list)
        self._by_key: defaultdict[object, list[_RuleString]] = defaultdict(list)
        order = 0
        for each in (*managed, document):
            for key, rule in zip(each.places, each.rules, strict=True):
                for text, target in zip(rule.match, rule.targets, strict=True):
                    part = _RuleString(target, text, rule, key, each, order := order + 1)
                    self._own[rule].append(part)
                    if rule.is_plain and (each is document or rule.effect != "allow"):
                        self._by_key[_index_key(target)].append(part)

    def made_needless(self, rule: Rule) -> Iterator[_Found]:
        for part in self._own[rule]:
            others = (other for key in _wider_keys(part.target) for other in self._by_key.get(key, ()))
            wider = [other for other in others if other.rule is not rule and self._replaces(other, part)]
            if not wider:
                continue
            other = max(wider, key=lambda each: STRICTNESS[each.rule.effect])
            own, wide, effect = brief(part.text), brief(other.text), other.rule.effect
            where = other.key if other.document is part.document else f"{other.document.path}, {other.key}"
            if effect == rule.effect:
                yield "redundant", f"`{own}` adds nothing to `{wide}` ({where})", "remove it"
            else:
                problem = f"`{own}` can never {rule.effect}: the {effect} rule `{wide}` ({where}) outranks it"
                yield "shadowed", problem, f"remove it, or give that rule an `except` for `{own}`"

    def _replaces(self, other: _RuleString, part: _RuleString) -> bool:
        """Whether `other` makes `part` needless. Of two that say the same, the later one is needless."""
        ahead = STRICTNESS[other.rule.effect] - STRICTNESS[part.rule.effect]
        if ahead < 0 or not self._covers(other, part):
            return False
        if ahead:
            return True
        # A covered rule is still of use if it has a description, or if it allows a sensitive file by name.
        if other.document is not part.document or part.rule.description:
            return False
        if self._covers(part, other) and part.rule.is_plain:
            return other.order < part.order
        paths = self.overlap.sample_paths(part.target.glob.text, False) if isinstance(part.target, Paths) else ()
        return part.rule.effect != "allow" or not any(is_sensitive(p) or runs_later(fold(p), p) for p in paths)

    def _covers(self, wide: _RuleString, narrow: _RuleString) -> bool:
        wide_restricts, narrow_restricts = wide.rule.effect != "allow", narrow.rule.effect != "allow"
        if wide.text == narrow.text and (wide_restricts or not narrow_restricts):
            return True
        return self.overlap.covers(wide.target, narrow.target, wide_restricts, narrow_restricts)


def _index_key(target: Target) -> object:
    """The key that a rule string is indexed by, so that a long policy is not compared pair by pair."""
    if isinstance(target, Command):
        return tuple(takewhile(lambda word: not word.startswith("-"), target.pattern.leading))
    if isinstance(target, ToolName) and target.literal and not target.names_actions:
        return target.literal.lower()
    return type(target)


def _wider_keys(target: Target) -> Iterable[object]:
    """The keys of all the rule strings that could cover this one."""
    key = _index_key(target)
    prefixes = [key[:end] for end in range(len(key))] if isinstance(key, tuple) else []
    return dict.fromkeys((ToolName, *prefixes, key))
