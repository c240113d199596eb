"""Proves that one rule is about all that another is. Where that cannot be shown, the answer is no.

`Overlap` compares rule strings by samples, which a pattern can be written to fit. A proof here goes by the form of the
patterns, and takes from `Overlap` only what the catalogue knows of a command.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gatepost.actions import Run
from gatepost.caching import cached_property
from gatepost.digests import exact_text
from gatepost.engine.overlap import Overlap
from gatepost.engine.safety import is_sensitive
from gatepost.engine.state import GateState
from gatepost.paths.disk import lexical, resolve
from gatepost.rules.command_patterns import STAR
from gatepost.rules.conditions import Condition, parse_conditions
from gatepost.rules.matching import Wildcard
from gatepost.rules.rule import Rule
from gatepost.rules.syntax import parse_target, parse_tool_name
from gatepost.rules.targets import Command, Domain, Known, Paths, Target, ToolName
from gatepost.tools.spec import InvalidInput
from gatepost.workbench.diff.conditions import implies, is_same

_UNDERSTOOD = ("effect", "match", "tool", "when", "context", "after", "unless", "quorum", "id", "description", "where")
"""Any other argument of a rule must be the same in both."""
_MAX_NAMES = 32


class Part:
    """A rule with just one of its `match` strings and one of its `tool` names. A rule is the union of its parts."""

    def __init__(
        self, rule: Rule, place: str, match: tuple[str, Target] | None, tool: str | None, lifted_by: Sequence[Rule]
    ) -> None:
        """`lifted_by` are the entries of the file's `exceptions` that are about the rule."""
        self.lifted_by = {each.name: each.targets[0] for each in lifted_by}
        self.rule, self.place, self.restricts = rule, place, rule.effect != "allow"
        self.text = match[0] if match else ""
        self.target = match[1] if match else None
        self.tool = parse_tool_name(tool) if tool else None
        self.subjects = tuple(filter(None, (self.target, self.tool)))
        self.tool_name = next((each for each in self.subjects if type(each) is ToolName), None)
        self.after = frozenset(text.strip() for text in rule.after)

    @cached_property
    def when(self) -> Mapping[str, Condition]:
        return parse_conditions(self.rule.when, "when") if self.rule.when else {}

    @cached_property
    def context(self) -> Mapping[str, Condition]:
        return parse_conditions(self.rule.context, "context") if self.rule.context else {}

    @cached_property
    def exceptions(self) -> tuple[Target, ...]:
        return tuple(parse_target(text, "deny") for text in self.rule.unless)

    @cached_property
    def others(self) -> str:
        return exact_text({name: value for name, value in self.rule.arguments().items() if name not in _UNDERSTOOD})

    @cached_property
    def spares(self) -> frozenset[str]:
        """What the exceptions of a deny or an ask spare besides what they match. That depends on the whole rule."""
        targets, exceptions = self.rule.targets, self.exceptions
        names_program = any(isinstance(each, Command) and each.deny_pattern.program for each in targets)
        spared = {
            "mentions": any(isinstance(each, Paths) for each in exceptions)
            and bool(targets)
            and all(isinstance(each, Paths) for each in targets),
            "wrappers": any(isinstance(each, Command | Known) for each in exceptions)
            and not (names_program or self.rule.when),
        }
        return frozenset(name for name, holds in spared.items() if holds and self.restricts)

    @cached_property
    def identity(self) -> str:
        """It is equal for two parts that are written alike, but for their order, `id` and `description`."""
        rule, lists = self.rule, (self.after, self.rule.unless, self.spares, self.names_beside, self.lifted_by)
        own = rule.effect, rule.quorum, self.text.strip(), self.tool and self.tool.glob, rule.when, rule.context
        return exact_text((own, [sorted(each) for each in lists], self.others))

    @property
    def names_beside(self) -> Sequence[str]:
        """A condition on a field that none of the rule's tools has is in doubt, so those tools bear on each part."""
        return (*self.rule.match, *self.rule.tool) if self.restricts and self.rule.when else ()


def parts_of(rule: Rule, place: str, lifted_by: Sequence[Rule] = ()) -> Iterator[Part]:
    for match in tuple(zip(rule.match, rule.targets, strict=True)) or (None,):
        for tool in rule.tool or (None,):
            yield Part(rule, place, match, tool, lifted_by)


class Containment:
    """Compares the parts of rules. `state` has the workspace, and every tool that either policy may meet."""

    def __init__(self, state: GateState) -> None:
        self._state, self._overlap = state, Overlap(state)
        self._call = state.analyse("bash", {"command": "true"})
        self._declared = {field for tool in state.tools.values() for field, _ in tool.fields}
        self._aliases = {alias.lower() for tool in state.tools.values() for alias in tool.aliases}

    def covers(self, wide: Part, narrow: Part) -> bool:
        """Whether `wide` fits each action at least as surely as `narrow` does. Both must allow, or both restrict."""
        if wide.rule.effect == "deny" and not wide.rule.is_conditional and all(map(_is_everything, wide.subjects)):
            return True
        return (
            self._subjects_cover(wide, narrow)
            and wide.others == narrow.others
            and (not wide.after or frozenset() < narrow.after <= wide.after)
            and wide.spares <= narrow.spares
            and wide.lifted_by.keys() <= narrow.lifted_by.keys()
            and all(self._is_excepted(exception, narrow) for exception in wide.exceptions)
            and all(self._field_follows(field, wide, narrow) for field in wide.when)
            and all(self._follows(narrow.context.get(key), own, wide) for key, own in wide.context.items())
        )

    def _subjects_cover(self, wide: Part, narrow: Part) -> bool:
        if isinstance(narrow.target, Paths | Domain) or (isinstance(narrow.target, Command) and not wide.restricts):
            # These also lift path safety's ask, or say what the sandbox opens and hides.
            is_open = isinstance(narrow.target, Domain) and narrow.rule.is_plain and not wide.restricts
            if type(wide.target) is not type(narrow.target) or (is_open and not wide.rule.is_plain):
                return False
        # In `match`, a name such as `Bash` is about more than the tool that has it.
        is_special = wide.restricts and wide.tool and (wide.tool.names_actions or type(wide.tool) is not ToolName)
        if is_special and wide.tool and (not narrow.tool or narrow.tool.glob != wide.tool.glob):
            return False
        mine = [each for each in wide.subjects if not _is_everything(each)]
        return all(any(self.target_covers(each, own, wide.restricts) for own in narrow.subjects) for each in mine)

    def _is_excepted(self, exception: Target, narrow: Part) -> bool:
        """An allow's exceptions match as a deny does, and those of a deny as an allow does."""
        alike = (own for own in narrow.exceptions if getattr(own, "kinds", 0) == getattr(exception, "kinds", 0))
        return any(self.target_covers(own, exception, not narrow.restricts) for own in alike)

    def _field_follows(self, field: str, wide: Part, narrow: Part) -> bool:
        if field not in narrow.when:
            return False
        tools = self._state.tools
        if wide.restricts and field in set(narrow.rule.absent_fields(tools)) - set(wide.rule.absent_fields(tools)):
            return False
        if field.replace(".*", "") in self._declared:  # On a command or a path, an operator means more than it says.
            written: list[Any] = [wide.rule.when, narrow.rule.when]
            return is_same(written[0][field], written[1][field])
        return self._follows(narrow.when[field], wide.when[field], wide)

    def _follows(self, given: Condition | None, wanted: Condition, wide: Part) -> bool:
        return given is not None and implies(given, wanted, self._call, with_doubt=wide.restricts)

    def target_covers(self, wide: Target, narrow: Target, restricts: bool) -> bool:
        if isinstance(wide, ToolName) and isinstance(narrow, ToolName):
            return wide.glob == narrow.glob or self._name_covers(wide, narrow, restricts)
        if isinstance(wide, Command) and isinstance(narrow, Command):
            if wide.pattern.env != narrow.pattern.env:
                return False
            covers = self._command_stops if restricts else self._command_allows
            return wide.pattern.all_words == narrow.pattern.all_words or covers(wide, narrow)
        if isinstance(wide, Paths) and isinstance(narrow, Paths):
            has_kinds = set(narrow.kinds) <= set(wide.kinds)
            return has_kinds and (wide.glob.text == narrow.glob.text or self._glob_covers(wide, narrow, restricts))
        if isinstance(wide, Domain) and isinstance(narrow, Domain):
            is_subdomain = wide.pattern.startswith("*.") and narrow.pattern.endswith(wide.pattern[1:])
            is_named = "*" not in narrow.pattern and wide.fits(narrow.pattern)
            return wide.pattern in ("*", narrow.pattern) or is_subdomain or is_named
        return wide is narrow  # There is only one of each class, such as `@known`.

    def _name_covers(self, wide: ToolName, narrow: ToolName, restricts: bool) -> bool:
        is_special = narrow.names_actions or narrow.glob.lower() in self._aliases or type(narrow) is not ToolName
        if type(wide) is not ToolName or (restricts and is_special):
            return False
        if narrow.literal and not (restricts and narrow.glob.lower().startswith("mcp_")):
            return wide.fits(narrow.literal)
        glob = f"{wide.glob}__*" if re.fullmatch(r"mcp__(?:(?!__)[^*?\[])+", wide.glob) else wide.glob
        return re.fullmatch(r"[^*?\[]*\*", glob) is not None and narrow.glob.startswith(glob[:-1])

    def _command_allows(self, wide: Command, narrow: Command) -> bool:
        """A longer pattern can allow more, by spelling an option that writes, an inner command or a sensitive file."""
        if wide.pattern.sample is not None or not self._overlap.covers(wide, narrow, False, False):
            return False
        more = [word for word in narrow.pattern.words.words if word not in wide.pattern.all_words]
        if any(self._is_guarded(word.rpartition("=")[2]) for word in more):
            return False
        if narrow.pattern.exact:
            return True
        if narrow.pattern.sample is not None or any(word.startswith("-") or "=" in word for word in more):
            return False
        # A wrapper's rule covers an inner command that starts with one of its words.
        words = [word.replace(STAR, "x") for word in narrow.pattern.words.words]
        return not any(run.parent for word in more for run in self._runs([*words, word.replace(STAR, "x")]))

    def _command_stops(self, wide: Command, narrow: Command) -> bool:
        start, words = wide.pattern.words.words, narrow.pattern.all_words
        if not (start and wide.pattern.words.open and narrow.pattern.leading[: len(start)] == start):
            return False
        # A rule with a path or an option also doubts a command that has its operands among other words.
        has_operands = not all(word.startswith("-") for word in start[1:])
        return not (has_operands and any(re.search("^-|[/.]", word) for word in words[1:]))

    def _runs(self, words: Sequence[str]) -> list[Run]:
        try:
            actions = self._state.analyse("bash", {"command": shlex.join(words)}).actions
        except InvalidInput:
            return []
        return [action for action in actions if isinstance(action, Run)]

    def _is_guarded(self, spelled: str) -> bool:
        path = self._absolute(spelled)
        return is_sensitive(path) or self._call.runs_later(path)

    def _absolute(self, spelled: str) -> str:
        return lexical(os.path.expanduser(spelled), self._state.workspace.root)

    def _glob_covers(self, wide: Paths, narrow: Paths, restricts: bool) -> bool:
        outer, inner = _names_in(wide.glob.text), _names_in(narrow.glob.text)
        if outer is None or inner is None or outer[0] != inner[0]:
            return False
        is_anywhere = inner[0] == "." and not narrow.glob.is_anchored
        if is_anywhere and wide.glob.is_anchored and restricts:  # It also reaches outside the workspace.
            return False
        start = re.sub(r"[^/]*[*?].*", "", narrow.glob.text.removeprefix("**/"))
        place, base = (
            resolve(self._absolute(start)),
            resolve(self._absolute(re.sub(r"[^/]*[*?].*", "", wide.glob.text))),
        )
        if place is None or base is None or place.links != base.links:  # A rule's links are followed.
            return False
        names_file = not re.search(r"[*?]|/$", narrow.glob.text)
        if names_file and not restricts and (is_anywhere or self._is_guarded(narrow.glob.text)):
            return False
        return _names_cover(outer[1:], inner[1:])


def _is_everything(target: Target) -> bool:
    return isinstance(target, ToolName) and target.glob == "*"


def _names_in(glob: str) -> list[str] | None:
    """Where a glob starts, and then its names. None if it has more than `*` and `?`, or is very long."""
    body = glob.rstrip("/")
    if re.search(r"[\[{\\]|(?:^|/)\.\.(?:/|$)", glob) or body.count("/") > _MAX_NAMES:
        return None
    if glob.startswith(("/", "~/")) or body == "~":
        start, body = glob[0], body[1:]
    else:
        start, body = ".", body if "/" in body or body == "." else f"**/{body}"
    names = [name for name in body.split("/") if name not in ("", ".")]
    while names[-1:] == ["**"]:  # A folder covers what is in it.
        names.pop()
    return [start, *names]


def _names_cover(wide: Sequence[str], narrow: Sequence[str]) -> bool:
    """Whether `wide` matches `narrow` or a folder above it. A wildcard is matched only by a wildcard."""
    reached = {0}
    for name in wide:
        if name == "**":
            reached = set(range(min(reached), len(narrow) + 1))
            continue
        fits = Wildcard.of(name).fits
        reached = {at + 1 for at in reached if at < len(narrow) and narrow[at] != "**" and fits(narrow[at])}
        if not reached:
            return False
    return True
