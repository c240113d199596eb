"""For each key of a policy file, what may make one file looser than another."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from gatepost.caching import cached_property
from gatepost.digests import exact_text
from gatepost.errors import UsageError
from gatepost.paths.workspace import Workspace
from gatepost.policies.approvers import Person, Scope
from gatepost.policies.documents import Document
from gatepost.policies.modes import MODES
from gatepost.rules.limits import Limit
from gatepost.rules.rule import Rule
from gatepost.tools.spec import Tool
from gatepost.verdicts import STRICTNESS
from gatepost.workbench.diff.containment import Containment, Part, parts_of
from gatepost.workbench.diff.trials import EVERY_KIND, Trial, Trials, on_file, shell

MAX_CHANGES = 1000
"""How many rule strings of one file may be missing from the other. Each is held against all the others."""
_DEFAULTS = ("allow", "mode", "ask", "deny")
_KINDS = ("readonly", "write", "execute")
_THEN = ("ask", "deny", "interrupt")
_LIMIT_TERMS = ("rule", "match", "id", "description", "max", "ceiling", "per", "window", "then")
"""Anything else about a limit must be the same in both files."""
_NOT_SHOWN = "no call was found that shows a difference, nor a proof that there is none"
_BESIDE_OTHER_FILES = "the default may do the same, but only a rule holds against another policy file"


class Suspect(Struct, frozen=True):
    """Something in a file that may loosen a verdict, and the calls that may show it."""

    document: Document
    place: str
    what: str
    trials: Iterable[Trial] = ()
    doubt: str = _NOT_SHOWN
    """What to say if none does."""
    rule: str | None = None
    """A call on which this rule has a say is the best to show."""
    measure: Literal["verdict", "dry run", "runs"] | tuple[Person, Scope] = "verdict"
    """What to compare. For a person, it is whether they may approve the call with that scope."""


class Side:
    """One of the two files."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.default, self.mode = document.default or "mode", document.mode or "default"

    @cached_property
    def parts(self) -> list[Part]:
        rules = zip(self.document.rules, self.document.places, strict=True)
        return [part for rule, place in rules for part in parts_of(rule, place, self._lifting(rule))]

    def _lifting(self, rule: Rule) -> list[Rule]:
        exceptions = self.document.exceptions if rule.effect == "ask" and rule.quorum == 1 else ()
        return [allow for name, allow in exceptions if name == rule.name]


class Step(Struct, frozen=True):
    """The step from one file to the other."""

    before: Side
    after: Side
    containment: Containment
    trials: Trials
    workspace: str

    def setting(self, key: str, trials: Iterable[Trial] = (), doubt: str = _NOT_SHOWN) -> Suspect:
        """A suspect for one key, placed in a file that has it."""
        document = self.after.document if key in self.after.document.table else self.before.document
        value = document.table.get(key)
        what = f"`{key} = {json.dumps(value)}`" if isinstance(value, str | bool) else f"`{key}`"
        return Suspect(document, key, what, trials, doubt)

    def of_parts(self, effects: Iterable[str], side: Side | None = None) -> Iterator[Trial]:
        """The plainest calls about one file's rules, by default the later one's."""
        parts = (part for part in (side or self.after).parts if part.rule.effect in effects)
        return (trial for part in parts for trial in islice(self.trials.of_part(part), 6))


def suspects(step: Step) -> Iterator[Suspect]:
    before, after = step.before.document.table, step.after.document.table
    for compare in dict.fromkeys(filter(None, COMPARISONS.values())):
        yield from compare(step)
    if exact_text(before) != exact_text(after):  # A key that stays the same may still bear on the ones that change.
        for key in (key for key in {**before, **after} if key not in COMPARISONS):
            yield step.setting(key, doubt="`diff` does not know what this key does")


def _rules(step: Step) -> Iterator[Suspect]:
    before, after, covers = step.before, step.after, step.containment.covers
    gone, added = _only_in(before, after), _only_in(after, before)

    def suspect(side: Side, part: Part, *, default_hides_it: bool) -> Suspect:
        about = " with ".join(f"`{text}`" for text in (part.text, part.tool and part.tool.glob) if text)
        what = f"the {part.rule.effect} rule" + (f" for {about}" if about else "")
        doubt = _BESIDE_OTHER_FILES if default_hides_it else _NOT_SHOWN
        return Suspect(side.document, part.place, what, step.trials.of_part(part), doubt, part.rule.name)

    for part in added:
        alike = (other for other in before.parts if other.rule.effect == part.rule.effect)
        # An ask rule outranks the default, so it lets a person approve what the default would deny.
        lifts = part.rule.effect == "allow" or (part.rule.effect == "ask" and before.default == "deny")
        if lifts and not any(covers(other, part) for other in alike):
            yield suspect(after, part, default_hides_it=before.default == "allow")
    for part in (part for part in gone if part.restricts):
        rule = part.rule
        # A deny that only may apply asks one person, so it does not replace a quorum.
        firm = (p for p in after.parts if STRICTNESS[p.rule.effect] >= STRICTNESS[rule.effect])
        if not any(other.rule.quorum >= rule.quorum and covers(other, part) for other in firm):
            yield suspect(before, part, default_hides_it=after.default == "deny")


def _only_in(side: Side, other: Side) -> list[Part]:
    shared = {part.identity for part in other.parts}
    parts = list({part.identity: part for part in side.parts if part.identity not in shared}.values())
    if len(parts) > MAX_CHANGES:
        problem = f"{len(parts):,} of its rule strings differ, which is past the limit of {MAX_CHANGES:,}"
        raise UsageError(problem, place=side.document.path, help="compare smaller steps, or use `gatepost replay`")
    return parts


def _default(step: Step) -> Iterator[Suspect]:
    before, after = step.before, step.after
    trials = [replace(trial, mode=mode) for mode in (None, *MODES) for trial in EVERY_KIND]
    change = _DEFAULTS.index(after.default) - _DEFAULTS.index(before.default)
    mode_counts = before.mode == "plan" or before.default == after.default == "mode"
    if change < 0:
        yield step.setting("default", trials)
    if mode_counts and MODES.index(after.mode) > MODES.index(before.mode):
        yield step.setting("mode", chain(trials, step.of_parts(("allow", "ask"))))
    elif change == 0 and not (after.document.default or after.document.mode):
        doubt = "without it, what no rule matches is left to other policy files or to a coding agent's own settings"
        yield from (step.setting(key, doubt=doubt) for key in ("mode", "default") if key in before.document.table)


def _exceptions(step: Step) -> Iterator[Suspect]:
    """`_rules` sees what they do to the file's own rules, but they are about the user's too."""
    known = {(name, allow.name) for name, allow in step.before.document.exceptions}
    for at, (name, allow) in enumerate(step.after.document.exceptions):
        if (name, allow.name) not in known:
            what, trials = f"the exception `{allow.name}` to `{name}`", step.trials.of_target(allow.targets[0])
            doubt = "it may be about an ask rule in another file"
            yield Suspect(step.after.document, f"exceptions[{at}]", what, trials, doubt, name)


def _outside(step: Step) -> Iterator[Suspect]:
    """A command that is no longer listed runs confined, which is no grant even if it then runs unasked."""
    listed = [rule.targets[0] for rule in step.before.document.outside]
    for at, rule in enumerate(step.after.document.outside):
        if not any(step.containment.target_covers(each, rule.targets[0], False) for each in listed):
            trials = (replace(each, tool="Bash", sandboxed=True) for each in step.trials.of_target(rule.targets[0]))
            what = f"`{rule.name}` outside the sandbox"
            yield Suspect(step.after.document, f"outside[{at}]", what, trials, measure="runs")


def _dry_run(step: Step) -> Iterator[Suspect]:
    if step.after.document.dry_run and not step.before.document.dry_run:
        trials = chain(step.of_parts(("deny", "ask")), EVERY_KIND)
        yield replace(step.setting("dry_run", trials), measure="dry run")


def _sealed(step: Step) -> Iterator[Suspect]:
    if step.before.document.sealed and not step.after.document.sealed:
        yield step.setting(
            "sealed", doubt="unless a managed policy is sealed, its users' own files and grants can allow"
        )


def _trusted_servers(step: Step) -> Iterator[Suspect]:
    for name in step.after.document.trust_annotations:
        if name not in step.before.document.trust_annotations:
            doubt = "it depends on what the server says of its tools"
            yield Suspect(step.after.document, "trust_annotations", f"trust in `{name}`", doubt=doubt)


def _redact(step: Step) -> Iterator[Suspect]:
    for at, pattern in enumerate(step.after.document.redact):
        if pattern not in step.before.document.redact:
            doubt = "it changes no verdict, but hides what it matches from the audit log"
            yield Suspect(step.after.document, f"redact[{at}]", f"the pattern `{pattern}`", doubt=doubt)


def _roots(step: Step) -> Iterator[Suspect]:
    known = Workspace.at(step.workspace, step.before.document.roots)
    for at, root in enumerate(step.after.document.roots):
        for path in Workspace.at(step.workspace, [root]).roots:
            if not known.contains(path):
                trials = on_file(f"{path.rstrip('/')}/notes.txt")
                yield Suspect(step.after.document, f"roots[{at}]", f"the root `{root}`", trials)


def _tools(step: Step) -> Iterator[Suspect]:
    before, after = step.before.document, step.after.document
    for name in {**before.tools, **after.tools}:
        if not _is_no_looser(before.tools.get(name), after.tools.get(name)):
            own = [step.trials.of_tool(name, each.tools[name]) for each in (after, before) if name in each.tools]
            trials = [replace(trial, mode=mode) for mode in (None, *MODES) for trial in own]
            yield Suspect(after if name in after.tools else before, f"tools.{name}", f"the tool `{name}`", trials)


def _is_no_looser(before: Tool | None, after: Tool | None) -> bool:
    if before is None or after is None:
        return False

    def rest(tool: Tool) -> dict[str, Any]:
        traits = asdict(replace(tool, description="", kind=None, destructive=False))
        return {name: set(value) if isinstance(value, tuple) else value for name, value in traits.items()}

    is_as_wary = _KINDS.index(after.kind or "") >= _KINDS.index(before.kind or "")
    return is_as_wary and bool(after.destructive) >= bool(before.destructive) and rest(before) == rest(after)


def _commands(step: Step) -> Iterator[Suspect]:
    before, after = step.before.document, step.after.document
    for name in {**before.commands, **after.commands}:
        if exact_text(before.commands.get(name)) != exact_text(after.commands.get(name)):
            trials = [shell(f"{name}{rest}") for rest in ("", " notes.txt", " notes.txt other.txt", " .env")]
            document = after if name in after.commands else before
            yield Suspect(document, f"commands.{name}", f"the command `{name}`", trials)


def _limits(step: Step) -> Iterator[Suspect]:
    before = step.before.document
    sharing = Counter(map(_budget, before.limits))
    for at, limit in enumerate(before.limits):
        firm = [other for other in step.after.document.limits if _holds_as_much(other, limit, step.containment)]
        # What is in the store, or was spent under another limit of the same budget, counts only under that name.
        keeps_count = bool(limit.window) or sharing[_budget(limit)] > 1
        if not any(not keeps_count or _budget(other) == _budget(limit) for other in firm):
            own = (trial for part in parts_of(limit.rule, "") for trial in islice(step.trials.of_part(part), 6))
            # A call that only the limit stops shows it best.
            calls = chain(step.of_parts(("allow",), step.before), step.of_parts(("allow",)), own)
            trials = () if firm else step.trials.past_limit(limit, calls)
            doubt = "the other file counts under another name or window, so what has been spent no longer counts"
            what = f"the limit `{limit.name}` of {limit.terms}"
            yield Suspect(before, f"limits[{at}]", what, trials, doubt if firm else _NOT_SHOWN, limit.name)


def _budget(limit: Limit) -> str:
    return exact_text((limit.id or sorted(limit.match), limit.sum, limit.window, limit.by, limit.counts))


def _holds_as_much(after: Limit, before: Limit, containment: Containment) -> bool:
    rests = [{name: own for name, own in vars(each).items() if name not in _LIMIT_TERMS} for each in (before, after)]
    lasts = after.window >= before.window if after.window and before.window else after.window == before.window
    wider = list(parts_of(after.rule, ""))
    return (
        rests[0] == rests[1]
        and lasts
        and after.ceiling <= before.ceiling
        and _THEN.index(after.then) >= _THEN.index(before.then)
        and all(any(containment.covers(wide, part) for wide in wider) for part in parts_of(before.rule, ""))
    )


def _approvers(step: Step) -> Iterator[Suspect]:
    before, after = step.before.document, step.after.document
    if not before.approvers:  # Anybody could answer.
        return
    if not after.approvers:
        suspect = step.setting("approvers", chain(step.of_parts(("ask",)), EVERY_KIND))
        yield replace(suspect, measure=(Person("anybody"), "once"))
    held = [each for at in range(len(before.approvers)) for each in _powers(before, at)]
    for at in range(len(after.approvers)):
        unproved: dict[tuple[str, str], tuple[Scope, Part]] = {}
        for who, scope, rest, part in _powers(after, at):
            alike = (own for *terms, own in held if terms == [who, scope, rest])
            if not any(own.text == "*" or step.containment.covers(own, part) for own in alike):
                unproved.setdefault((who, part.text), (scope, part))
        for (who, text), (scope, part) in unproved.items():
            is_group = who.lower().startswith("group:")
            person = Person(f"one of {who}", (who.partition(":")[2].strip(),)) if is_group else Person(who)
            trials = chain(step.trials.of_part(part), step.of_parts(("ask",)))
            what = f"the approver `{who}` for `{text}`"
            yield Suspect(after, f"approvers[{at}]", what, trials, measure=(person, scope))


def _powers(document: Document, at: int) -> Iterator[tuple[str, Any, str, Part]]:
    """Each name, scope and rule string of one entry, with whatever else the entry says."""
    entry = document.approvers[at]
    rest = exact_text({name: own for name, own in asdict(entry).items() if name not in ("who", "may", "scopes")})
    parts = list(parts_of(Rule("allow", entry.may), ""))
    scopes = dict.fromkeys(("once", *entry.scopes))
    return ((who, scope, rest, part) for who in entry.who for scope in scopes for part in parts)


COMPARISONS: Mapping[str, Callable[[Step], Iterator[Suspect]] | None] = {
    **dict.fromkeys(("version", "$schema", "tests")),
    "dry_run": _dry_run,
    "sealed": _sealed,
    **dict.fromkeys(("mode", "default"), _default),
    **dict.fromkeys(("allow", "ask", "deny", "rules"), _rules),
    "exceptions": _exceptions,
    "limits": _limits,
    "outside": _outside,
    "roots": _roots,
    "tools": _tools,
    "commands": _commands,
    "trust_annotations": _trusted_servers,
    "redact": _redact,
    "approvers": _approvers,
}
"""None is for a key that bears on no verdict. A key that is not here is undecided, and so counts as a grant."""
