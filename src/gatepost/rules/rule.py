"""A rule, and when it applies to an action. Few rules have conditions, so that code is loaded when one does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

from gatepost.actions import Action, FileAction, Run, Unknown
from gatepost.caching import cached_property
from gatepost.errors import PolicyError, nearest
from gatepost.rules.call import Call
from gatepost.rules.earlier import NO_NEEDS, HistoryNeeds, comes_after, key_of
from gatepost.rules.matching import CERTAIN, Match, Predicate, both, either, maybe
from gatepost.rules.reach import in_reach, is_confined_read
from gatepost.rules.syntax import parse_target, parse_tool_name
from gatepost.rules.targets import Command, Domain, Known, Paths, Target, ToolName
from gatepost.steps import Steps
from gatepost.tools.spec import Input, Tool
from gatepost.verdicts import STRICTNESS, Decision

if TYPE_CHECKING:
    from gatepost.rules.conditions import Condition

Strings = str | Iterable[str]


class Rule:
    """An effect on the actions that fit all of the parts that are given. It cannot be changed once built."""

    effect: Decision
    match: tuple[str, ...]
    tool: tuple[str, ...]
    when: Mapping[str, Any] | None
    context: Mapping[str, Any] | None
    where: Callable[[Input], Any] | None
    unless: tuple[str, ...]
    after: tuple[str, ...]
    id: str | None
    description: str | None
    quorum: int
    """For an ask, how many different people must approve."""
    targets: tuple[Target, ...]
    _folder: str | None = None
    """For a project's rule, the project's folder, which may be relative to the workspace."""
    _lifted_by: tuple[Rule, ...] = ()
    """For an ask rule, allow rules that stand for the exceptions which a policy's `exceptions` add to it."""

    def __init__(
        self,
        effect: Decision,
        match: Strings = (),
        *,
        tool: Strings = (),
        when: Mapping[str, Any] | None = None,
        where: Callable[[Input], Any] | None = None,
        unless: Strings = (),
        id: str | None = None,
        description: str | None = None,
        context: Mapping[str, Any] | None = None,
        quorum: int = 1,
        after: Strings = (),
    ) -> None:
        self.effect = parse_effect(effect)
        self.quorum = _parse_quorum(quorum, self.effect)
        self.match, self.tool, self.unless = strings(match, "match"), strings(tool, "tool"), strings(unless, "except")
        self.when, self.context, self.where, self.id, self.description = when, context, where, id, description
        self.after = strings(after, "after")
        if not (self.match or self.tool or self.after or when is not None or context is not None or where is not None):
            raise PolicyError("the rule says nothing of what it is about", help='give it `match`, or `tool = "*"`')
        for key, given in (("match", match), ("tool", tool), ("after", after)):
            if isinstance(given, list | set | frozenset) and not given:  # left out, it would mean everything
                raise PolicyError(f"`{key}` is empty", help="name something, or remove the rule")
        if where is not None and not callable(where):
            raise PolicyError("`where` must be a function of the input")
        for key, text in (("id", id), ("description", description)):
            if text is not None and not isinstance(text, str):
                raise PolicyError(f"`{key}` must be a string")
        self._conditions, self._on_context = _parsed(when, "when"), _parsed(context, "context")
        self._tools = tuple(map(parse_tool_name, self.tool))
        self._exceptions = tuple(parse_target(text, "deny") for text in self.unless)
        self.earlier = tuple(parse_target(text, self.effect) for text in self.after)
        """What `after` is about."""
        self.needs = self._needs() if self.after or self._conditions or self._on_context else NO_NEEDS
        self._says_more = bool(self._tools or self._conditions or self._exceptions or self._on_context or self.after)
        self.targets = tuple(parse_target(text, self.effect) for text in self.match)

    def _needs(self) -> HistoryNeeds:
        conditions = (*self._conditions.values(), *self._on_context.values())
        sources = (each.operand for condition in conditions for each in condition.walk() if each.name == "from")
        return HistoryNeeds(frozenset(key_of(text, self.effect) for text in self.after), frozenset().union(*sources))

    def __setattr__(self, name: str, value: object) -> None:
        if "targets" in vars(self):  # the last to be set
            raise AttributeError("a rule cannot be changed")
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"Rule({self.effect!r}, {self.name!r})"

    def arguments(self) -> dict[str, Any]:
        """What it was built from, by the names of the constructor's parameters."""
        derived = ("targets", "earlier", "needs")
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name not in derived}

    @property
    def name(self) -> str:
        """How findings and the audit log refer to it."""
        parts = [", ".join(self.match or self.tool)]
        parts += [f"when {', '.join(self._conditions)}"] if self._conditions else []
        parts += [f"for context {', '.join(self._on_context)}"] if self._on_context else []
        parts += [f"after {', '.join(self.after)}"] if self.after else []
        parts += [f"where {getattr(self.where, '__name__', '…')}"] if self.where else []
        return self.id or " ".join(filter(None, parts))

    @property
    def is_plain(self) -> bool:
        """Whether `match` is all that it says."""
        return not (self.tool or self.is_conditional)

    @property
    def is_conditional(self) -> bool:
        """Whether it may leave alone a call that its `match` and `tool` fit."""
        return bool(self.when or self.context or self.after or self.where or self.has_exceptions)

    @property
    def has_exceptions(self) -> bool:
        return bool(self.unless or self._lifted_by)

    @property
    def tool_names(self) -> tuple[ToolName, ...]:
        """The names of tools in `tool` and in `match`."""
        return (*self._tools, *(target for target in self.targets if isinstance(target, ToolName)))

    def anchored_at(self, folder: str) -> Rule:
        """This rule, with its relative paths starting at `folder` alone."""
        return self._copy(_folder=folder)

    def excepting(self, allows: Iterable[Rule]) -> Rule:
        """This ask rule, less the actions that one of `allows` covers."""
        return self._copy(_lifted_by=(*self._lifted_by, *allows))

    def _copy(self, **changes: object) -> Rule:
        copy = object.__new__(Rule)
        vars(copy).update(vars(self), **changes)
        return copy

    def views_of(self, call: Call) -> list[Call]:
        """The call as this rule sees it from each folder that it is anchored at."""
        if self._folder is not None:
            return [call if self._folder == "." else call.seen_from(self._folder)]
        return [call, *map(call.seen_from, call.workspace.enclosing)] if self._is_seen_from_above else [call]

    @cached_property
    def _is_seen_from_above(self) -> bool:
        if any(condition.uses("not") for condition in self._conditions.values()):
            return False  # Seen from above, all of the workspace would fit a `not`.
        return bool(self._conditions) or any(isinstance(t, Paths) and t.glob.is_anchored for t in self.targets)

    def allows(self, action: Action, call: Call) -> bool:
        """Whether this certainly covers `action`, leaving `where` aside."""
        if self._folder is not None:
            (call,) = self.views_of(call)
        for target in self.targets:
            if target.certainly(action, call):
                return not self._says_more or self._other_parts_allow(action, call)
        return not self.targets and self._other_parts_allow(action, call)

    def names(self, action: Action, path: str, call: Call) -> bool:
        """Whether this allow rule spells the very file at `path`, for what `action` does to it."""
        if self._folder is not None:
            (call,) = self.views_of(call)
        named = any(isinstance(target, Paths | Command) and target.names(action, path, call) for target in self.targets)
        return named and self.where is None and self._other_parts_allow(action, call)

    def restricts(self, action: Action, call: Call) -> Match | None:
        """How well this deny or ask rule fits `action`, leaving `where` aside."""
        if self._lifted_by and any(rule.allows(action, call) for rule in self._lifted_by):
            return None
        own, *from_above = self.views_of(call)
        found = self._restricts(action, own)
        if from_above and not any(target.certainly(action, own) for target in self._exceptions):
            for view in from_above:
                found = either(found, self._restricts(action, view))
        return found

    def _restricts(self, action: Action, call: Call) -> Match | None:
        named = reduce(either, (tool.may_name(call) for tool in self._tools), None) if self._tools else CERTAIN
        if named is None:
            return None
        found = None if self.targets else CERTAIN
        for target in self.targets:
            found = either(found, target.possibly(action, call))
        found = both(found, named)
        if found and self._exceptions:
            found = self._without_exceptions(found, action, call)
        if self._conditions:
            from gatepost.rules.field_matching import restricting

            for field, condition in self._conditions.items():
                found = found and both(found, restricting(field, condition, action, call) or self._doubt(field, call))
        return found and both(found, self._in_session(call)) if self._on_context or self.after else found

    def absent_fields(self, tools: Mapping[str, Tool]) -> list[str]:
        """The fields in `when` that none of the tools which this names can have, going by their schemas."""
        names = self.tool_names
        if not (self._conditions and names) or (not self._tools and len(names) < len(self.targets)):
            return []
        from gatepost.tools.schemas import lacks_field

        schemas = [tools[name.glob].input_schema if name.glob in tools else None for name in names]
        return [field for field in self._conditions if all(lacks_field(schema, field) for schema in schemas)]

    def _doubt(self, field: str, call: Call) -> Match | None:
        """A condition that does not hold is in doubt if it never could, as its field is misspelt."""
        from gatepost.rules.values import MISSING, values_at

        if MISSING in values_at(call.view, field) and field in self.absent_fields(call.tools):
            return maybe(f"it has a condition on `{field}`, which the tool's input does not have")
        return None

    def consult(self, call: Call) -> Steps[Predicate]:
        """Ask `where` about the call."""
        from gatepost.rules.field_matching import consult

        assert self.where is not None
        return consult(self.where, call, allows=self.effect == "allow")

    def _other_parts_allow(self, action: Action, call: Call) -> bool:
        if self._tools and not any(tool.fits(call.name) for tool in self._tools):
            return False
        if self._conditions:
            from gatepost.rules.field_matching import allowing

            if not all(allowing(field, condition, action, call) for field, condition in self._conditions.items()):
                return False
        if (self._on_context or self.after) and self._in_session(call) is not CERTAIN:
            return False
        return not any(_exception_may_apply(target, action, call) for target in self._exceptions)

    def _in_session(self, call: Call) -> Match | None:
        """How well the parts hold that are about the session, and so are the same for each action."""
        found = comes_after(self.needs.after, call.history) if self.after else CERTAIN
        if found and self._on_context:
            from gatepost.rules.field_matching import on_context

            generous = self.effect != "allow"
            found = both(found, call.remember(self, lambda: on_context(self._on_context, call, generous=generous)))
        return found

    def _without_exceptions(self, found: Match, action: Action, call: Call) -> Match | None:
        """What is left of a match once the rule's exceptions, which must certainly match, are carved out."""
        if any(target.certainly(action, call) for target in self._exceptions):
            return None
        if isinstance(action, Run) and action.free and self._is_about_all_but_some_commands():
            return None
        if isinstance(action, Run) and any(t.certainly(run, call) for t in self._exceptions for run in action.carried):
            return maybe("its exception covers only the command inside this one")
        paths = [target for target in self._exceptions if isinstance(target, Paths)]
        tests = [target.test(call) for target in self.targets if isinstance(target, Paths)]
        if not paths or len(tests) < len(self.targets) or not tests or isinstance(action, Unknown):
            return found
        workspace = call.workspace

        def off_limits(path: str, given: str | None = None) -> bool:
            hit = any(test(path) or (given is not None and test(given)) for test in tests)
            return hit and not any(t.excepts(action) and t.glob.matches(path, workspace) for t in paths)

        if not isinstance(action, FileAction):
            return found if any(off_limits(m.path, m.given) for m in getattr(action, "mentions", ())) else None
        if found.certain or action.tree is None:
            return found
        why = in_reach(action, call, off_limits, bound_counts=not is_confined_read(action, call))
        return maybe(why) if why else None

    def _is_about_all_but_some_commands(self) -> bool:
        """Whether it is like `Bash(*)` except `Bash(git *)`, which is not about the `cd` or `timeout` around git."""
        named = any(isinstance(target, Command) and target.deny_pattern.program for target in self.targets)
        return not named and not self._conditions and any(isinstance(t, Command | Known) for t in self._exceptions)


def bash_command(pattern: str, effect: Decision, *, id: str | None = None, description: str | None = None) -> Rule:
    """The rule `Bash(pattern)`."""
    return Rule(effect, f"Bash({pattern})", id=id, description=description)


def file_path(glob: str, effect: Decision, *, id: str | None = None, description: str | None = None) -> Rule:
    """A rule on reading, writing and deleting what fits `glob`."""
    heads = ("Read", "Edit", "Delete") if parse_effect(effect) == "allow" else ("Read",)
    return Rule(effect, [f"{head}({glob})" for head in heads], id=id, description=description)


def outside_rule(text: str) -> Rule:
    """An item of `outside`. It lets commands out of the sandbox, so it matches them as strictly as an allow does."""
    rule = Rule("allow", (text,))
    if not isinstance(rule.targets[0], Command):
        raise PolicyError(f"`{rule.name}` is no pattern for a command", help="write one such as `Bash(make deploy)`")
    return rule


def allowed_and_denied_domains(rules: Iterable[Rule]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The domains that a sandbox may open, and those that it must not. It cannot test a rule's conditions."""
    domains = [(rule, target.pattern) for rule in rules for target in rule.targets if isinstance(target, Domain)]
    allowed = tuple(domain for rule, domain in domains if rule.effect == "allow" and rule.is_plain)
    return allowed, tuple(domain for rule, domain in domains if rule.effect != "allow")


def parse_effect(effect: object) -> Decision:
    word = effect.strip().lower() if isinstance(effect, str) else None
    if word not in STRICTNESS:
        raise PolicyError(f"`{effect}` is no effect", help=nearest(str(effect), STRICTNESS))
    return cast("Decision", word)


def is_quorum(value: object) -> bool:
    return type(value) is int and value >= 1


def _parse_quorum(quorum: int, effect: Decision) -> int:
    if not is_quorum(quorum):
        raise PolicyError("`quorum` must be a whole number from 1 up")
    if quorum > 1 and effect != "ask":
        raise PolicyError("only a rule that asks can have a `quorum`", help='write `effect = "ask"`')
    return quorum


def strings(value: object, key: str) -> tuple[str, ...]:
    """Read an argument that may be one string or several."""
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise PolicyError(f"`{key}` must be a string or a list of strings")
    return tuple(value)


def _parsed(conditions: object, key: str) -> dict[str, Condition]:
    if conditions is None:
        return {}
    from gatepost.rules.conditions import parse_conditions

    return parse_conditions(conditions, key)


def _exception_may_apply(target: Target, action: Action, call: Call) -> bool:
    """Whether an allow rule's exception may be about `action`, or about the command behind it."""
    behind = getattr(action, "by", None)
    if target.possibly(action, call):
        return True
    return behind is not None and bool(
        call.remember(("touches", target, id(behind)), lambda: target.possibly(behind, call))
    )
