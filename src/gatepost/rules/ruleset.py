"""A set of rules, indexed so that a call meets only those that could be about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct

from gatepost.actions import Action, Delete, Fetch, Read, Run, Shape, Unknown, Use, Write, are_known
from gatepost.rules.call import Call
from gatepost.rules.deny_matching import program_names, tidy
from gatepost.rules.earlier import HistoryNeeds
from gatepost.rules.matching import Match, Predicate, both
from gatepost.rules.rule import Rule
from gatepost.rules.targets import Command, ToolName, spelled_shapes
from gatepost.shell.analysis.mentions import may_spell
from gatepost.steps import Steps
from gatepost.verdicts import Cause, Finding, stricter

Predicates: TypeAlias = dict[Rule, Predicate]
"""For each rule whose `where` was asked, the actions that it holds for."""

_KINDS: tuple[type, ...] = (Run, Read, Write, Delete, Fetch, Use, Unknown)
_PAST_TENSE = {"allow": "allowed", "ask": "held for approval", "deny": "denied"}


class Entry(Struct, frozen=True):
    """A rule in a set, with where it comes from and the words that its findings use."""

    rule: Rule
    source: str
    name: str
    reason: str


class _Node:
    """A node in a tree whose edges are the leading words of commands."""

    __slots__ = ("entries", "next")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.next: dict[str, _Node] = {}

    def add(self, words: Iterable[str], entry: Entry) -> None:
        node = self
        for word in words:
            node = node.next.get(word) or node.next.setdefault(word, _Node())
        node.entries.append(entry)

    def along(self, words: Iterable[str]) -> list[Entry]:
        node, found = self, []
        for word in words:
            if word not in node.next:
                break
            node = node.next[word]
            found += node.entries
        return found

    def beneath(self) -> Iterator[Entry]:
        yield from self.entries
        for node in self.next.values():
            yield from node.beneath()


class _Index:
    """Rules by the tool or the leading words that they are about. The rest are `general`."""

    def __init__(self) -> None:
        self.general: list[Entry] = []
        self.by_tool: dict[str, list[Entry]] = {}
        self.commands = _Node()
        self.is_selective = False
        """Some rules are not `general`."""

    def add(self, entry: Entry) -> None:
        rule = entry.rule
        allows = rule.effect == "allow"
        for target in rule.targets:
            if isinstance(target, Command) and (words := _leading_words(target, allows)):
                self.commands.add(words, entry)
            elif isinstance(target, ToolName) and target.literal and (allows or not target.names_actions):
                self.by_tool.setdefault(_tool_key(target.literal), []).append(entry)
            elif self.general[-1:] != [entry]:
                self.general.append(entry)
        if not rule.targets:
            self.general.append(entry)
        self.is_selective = bool(self.by_tool or self.commands.next)

    def for_tools(self, names: Iterable[str]) -> list[Entry]:
        return [entry for name in names for entry in self.by_tool.get(_tool_key(name), ())]


def _tool_key(name: str) -> str:
    return name.lower().replace("__", "_")


def _leading_words(target: Command, allows: bool) -> tuple[str, ...]:
    if allows:
        return target.pattern.leading
    pattern = target.deny_pattern
    return tuple(filter(None, (pattern.program, pattern.first_operand))) if pattern.program else ()


class RuleSet:
    def __init__(self, rules: Iterable[tuple[Rule, str]] = ()) -> None:
        """`rules` are pairs of a rule and where it comes from."""
        self.entries = tuple(_entry(rule, source) for rule, source in rules)
        self._allows, self._restrictions = _Index(), _Index()
        for entry in self.entries:
            (self._allows if entry.rule.effect == "allow" else self._restrictions).add(entry)
        self._general_allows = {
            kind: [entry for entry in self._allows.general if _may_cover(entry.rule, kind)] for kind in _KINDS
        }
        self.restricts = any(entry.rule.effect != "allow" for entry in self.entries)
        self._has_quorum = any(entry.rule.quorum > 1 for entry in self.entries)
        self.needs = HistoryNeeds.of_all(entry.rule.needs for entry in self.entries)
        self.consults = tuple(entry.rule for entry in self.entries if entry.rule.where)

    def consult(self, call: Call) -> Steps[Predicates]:
        """Ask the `where` of each rule that is otherwise about this call."""
        predicates: Predicates = {}
        for rule in self.consults:
            fits = rule.allows if rule.effect == "allow" else rule.restricts
            if any(fits(action, call) for action in call.actions):
                predicates[rule] = yield from rule.consult(call)
        return predicates

    def restriction(self, action: Action, call: Call, predicates: Predicates) -> tuple[Finding, bool] | None:
        """The strictest deny or ask on `action`, and whether any rule certainly matches."""
        entries = self._may_restrict(action, call)
        if not entries and type(action) is not Unknown:
            return None
        best, certain = None, False
        tried: set[Rule] = set()
        for entry in entries:
            if entry.rule in tried:
                continue
            tried.add(entry.rule)
            match = _restriction_match(entry.rule, action, call, predicates)
            if match is None:
                continue
            finding = _finding(entry, action, match)
            if finding.decision == "deny":
                return finding, True
            is_surer = best is not None and match.certain and not certain and finding.quorum >= best.quorum
            best = finding if best is None or is_surer else stricter(best, finding)
            certain |= match.certain
        if isinstance(action, Unknown):
            # No rule on a command is certain of an `Unknown`, so the first that may match says it all, bar a quorum.
            for entry in self._restrictions.commands.beneath() if best is None or self._has_quorum else ():
                adds = best is None or entry.rule.quorum > best.quorum
                if adds and (match := _restriction_match(entry.rule, action, call, predicates)):
                    best = _finding(entry, action, match)
                    if not self._has_quorum:
                        break
        return (best, certain) if best else None

    def permission(self, action: Action, call: Call, predicates: Predicates) -> Finding | None:
        """The finding of an allow rule that covers `action`."""
        general = self._general_allows[type(action)]
        for entry in self._indexed_allows(action, call) + general if self._allows.is_selective else general:
            rule = entry.rule
            if rule.allows(action, call) and (not rule.where or (rule in predicates and predicates[rule](action))):
                return Finding(action, "allow", entry.reason, entry.source, entry.name, cause=Cause.RULE)
        return None

    def names(self, action: Action, path: str, call: Call) -> bool:
        entries = self._indexed_allows(action, call) + self._allows.general
        return any(entry.rule.names(action, path, call) for entry in entries)

    def _indexed_allows(self, action: Action, call: Call) -> list[Entry]:
        index = self._allows
        found = index.for_tools((call.name,)) if index.by_tool else []
        if isinstance(action, Run):
            runs = [action]
        elif isinstance(action, Use):
            runs = [run for run in call.actions if isinstance(run, Run)]
        else:
            runs = [] if isinstance(action, Unknown) or action.by is None else [action.by]
        for run in runs:  # each wrapper is added to the list on the way
            found += index.commands.along(run.argv)
            if run.plain:
                found += index.commands.along(run.plain)
            if run.parent:
                runs.append(run.parent)
        return found

    def _may_restrict(self, action: Action, call: Call) -> list[Entry]:
        index = self._restrictions
        found = index.for_tools((call.name, *call.tool.aliases)) if index.by_tool else []
        found += index.general
        if not (programs := index.commands.next):
            return found
        if type(action) is Run:
            found += self._rules_for_shape(action.shape, action.argv[1:2])
            for run in action.carried:
                found += self._rules_for_shape(run.shape, run.argv[1:2])
            if action.opaque and may_spell(action, programs.keys()):
                found += self._rules_for_spelled(action, call)
        elif type(action) is Use and action.text:
            found += self._rules_for_spelled(action, call)
        return found

    def _rules_for_spelled(self, action: Run | Use, call: Call) -> list[Entry]:
        programs = [name for name in call.spelled_by(action).programs if name in self._restrictions.commands.next]
        shapes = (shape for program in programs for shape in spelled_shapes(action, program, call))
        return [entry for shape in shapes for entry in self._rules_for_shape(shape, ())]

    def _rules_for_shape(self, shape: Shape, also: tuple[str, ...]) -> list[Entry]:
        found: list[Entry] = []
        for program in program_names(shape.programs):
            if (node := self._restrictions.commands.next.get(program)) is None:
                continue
            words = sum(shape.subcommands, also) + shape.operands
            if not are_known(words):
                found += node.beneath()
                continue
            found += node.entries
            lowered = map(str.lower, tidy(words) if "/" in "".join(words) else words)
            for leaf in filter(None, map(node.next.get, lowered)):
                found += leaf.entries
        return found


def _may_cover(rule: Rule, kind: type) -> bool:
    return not rule.targets or any(kind in getattr(target, "kinds", _KINDS) for target in rule.targets)


def _restriction_match(rule: Rule, action: Action, call: Call, predicates: Predicates) -> Match | None:
    match = rule.restricts(action, call)
    if match and rule.where:
        return both(match, predicates[rule](action)) if rule in predicates else None
    return match


def _entry(rule: Rule, source: str) -> Entry:
    name = rule.name
    reason = f"{_PAST_TENSE[rule.effect]} by rule `{name}`"
    reason += f", which needs {rule.quorum} approvers" if rule.quorum > 1 else ""
    return Entry(rule, source, name, f"{reason}. {rule.description}" if rule.description else reason)


def _finding(entry: Entry, action: Action, match: Match) -> Finding:
    rule = entry.rule
    if match.certain:
        return Finding(
            action, rule.effect, entry.reason, entry.source, entry.name, cause=Cause.RULE, quorum=rule.quorum
        )
    reason = f"{rule.effect} rule `{entry.name}` may apply, as {match.why}"
    reason += f", and needs {rule.quorum} approvers" if rule.quorum > 1 else ""
    reason += f". {rule.description}" if rule.description else ""
    return Finding(action, "ask", reason, entry.source, entry.name, cause=Cause.POSSIBLE_RULE, quorum=rule.quorum)
