"""The narrowest change to a policy file that would stop an ask, or why no change would."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from gatepost.actions import Action, Delete, FileAction, Read, Run, Tree, Unknown, Use, Write
from gatepost.engine.proposals import allows_far_more, may_run_its_input, rule_for
from gatepost.engine.safety import is_sensitive, safety_findings
from gatepost.errors import PolicyError, UsageError
from gatepost.paths.places import PROJECT_POLICY, user_policy
from gatepost.paths.sensitive import holds_hooks
from gatepost.paths.workspace import Workspace, fold, within
from gatepost.policies.policy import Policy, policy
from gatepost.rules.call import Call
from gatepost.rules.reach import reached
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import Entry
from gatepost.text import brief
from gatepost.verdicts import Cause, Finding

MAX_NAMED = 8
"""How many sensitive files in one folder are named one by one."""


class NoRemedy(UsageError):
    """Nothing that `gatepost allow` may add would stop the ask."""


class Remedy(Struct, frozen=True):
    """Rule strings to add to a policy."""

    allow: tuple[str, ...] = ()
    outside: tuple[str, ...] = ()
    exceptions: tuple[tuple[Entry, str], ...] = ()
    """An ask rule, and what it is to leave alone."""

    @property
    def is_for_project(self) -> bool:
        """Whether a project's own rule asks, which only that project's policy can change."""
        return any(entry.source != user_policy() for entry, _ in self.exceptions)


def remedy_for(
    asks: Iterable[Finding],
    call: Call,
    in_force: Policy,
    anchor: Workspace | None = None,
    widen: Callable[[Run, Call], str | None] = lambda run, call: None,
) -> Remedy:
    """What would allow these actions and little else. Raises `NoRemedy`.

    Paths are written as from `anchor`. `widen` may give a wider rule for a command that only a default asks about.
    """
    if in_force.settings.sealed:
        raise NoRemedy("the managed policy is sealed", help="ask its administrator for a rule")
    anchor = anchor or call.workspace
    allow: list[str] = []
    exceptions = []
    leaving: list[tuple[Run, str]] = []
    for finding in asks:
        action, entry = finding.action, asking_rule(finding, in_force)
        run = action if isinstance(action, Run) else action.by if isinstance(action, Write) else None
        wide = widen(run, call) if run and finding.by_default else None
        text = wide if wide and _covers(wide, action, call, anchor) else _narrowest(action, call, anchor)
        allow += _naming(finding, text, call, anchor) if finding.cause is Cause.SAFETY else [text]
        exceptions += [(entry, text)] if entry else []
        if finding.cause is Cause.SANDBOX and not finding.liftable and isinstance(action, Run):
            leaving.append((action, text))
    # One listed command takes the whole line out, and it should not be the `tail` of `make deploy | tail`.
    outside = [text for _, text in sorted(leaving, key=lambda pair: pair[0].known)[:1]]
    return Remedy(tuple(dict.fromkeys(allow)), tuple(outside), tuple(dict.fromkeys(exceptions)))


def asking_rule(finding: Finding, in_force: Policy) -> Entry | None:
    """The ask rule that needs an exception, if a rule asks. Raises `NoRemedy` if what asks cannot be given one."""
    if finding.limits:
        raise NoRemedy(f"no rule lifts the limit `{brief(finding.limits[0])}`", help="raise the limit")
    if finding.rule is None:
        if finding.liftable or finding.by_default or finding.cause in (Cause.SAFETY, Cause.SANDBOX):
            return None
        raise NoRemedy(f"no rule lifts this: {finding.reason}")
    named = [entry for entry in in_force.entries() if (entry.source, entry.name) == (finding.source, finding.rule)]
    entry = next((entry for entry in named if entry.rule.effect == "ask"), None)
    rule, fix = f"the rule `{brief(finding.rule)}`", f"change it in {finding.source}"
    if named and entry is None:
        raise NoRemedy(f"{rule} denies, and may apply", help="write the call so that it clearly does not")
    if entry is None or not (entry.source == user_policy() or entry.source.endswith(f"/{PROJECT_POLICY}")):
        raise NoRemedy(f"{rule} is neither in your own policy nor in this project's", help=fix)
    if entry.rule.quorum > 1:
        raise NoRemedy(f"{rule} needs {entry.rule.quorum} approvers", help=fix)
    if entry.rule.when and isinstance(finding.action, Use):
        raise NoRemedy(f"{rule} goes by the tool's input, and an exception would be for any input", help=fix)
    return entry


def _narrowest(action: Action, call: Call, anchor: Workspace) -> str:
    if isinstance(action, Unknown):
        raise NoRemedy(f"no rule can name what cannot be analysed: {action.why}", help="write the line more plainly")
    named: Action | None = action
    if isinstance(action, FileAction) and not _is_all_of_its_path(action, call):
        named = action.by  # A rule on the path would cover all that is there, and the command's rule does not.
    if named is None or (may_run_its_input(named, call) if isinstance(named, Run) else allows_far_more(named, call)):
        problem = "even the narrowest rule would allow far more than this call"
    elif (text := rule_for(named, anchor)) and _covers(text, action, call, anchor):
        return text
    else:
        problem = "no rule can name just this call"
    raise NoRemedy(problem, help="give `gatepost allow` a wider rule of your own")


def _is_all_of_its_path(action: FileAction, call: Call) -> bool:
    workspace = call.workspace
    if type(action.path) is not str or within(workspace.root, action.path) or within(workspace.home, action.path):
        return False
    if action.tree is None:
        return not allows_far_more(action, call)
    return isinstance(action, Read) or (isinstance(action, Delete) and action.tree == Tree())


def _covers(text: str, action: Action, call: Call, anchor: Workspace) -> bool:
    try:
        return Rule("allow", text).allows(action, _seen_from(anchor, call))
    except PolicyError:
        return False


def _seen_from(anchor: Workspace, call: Call) -> Call:
    return call if anchor.root == "/" else call.seen_from(anchor.root)


def _naming(finding: Finding, text: str, call: Call, anchor: Workspace) -> list[str]:
    """`text`, with rules that name those of the files which path safety would otherwise still ask about."""
    at, view = call.actions.index(finding.action), _seen_from(anchor, call)

    def lifts(texts: list[str]) -> bool:
        return at not in safety_findings(view, policy(allow=[text, *texts]))

    files = [rule_for(file, anchor) or text for file in islice(_guarded_files(finding.action, call), MAX_NAMED)]
    if not lifts(files):
        raise NoRemedy(f"no rule lifts this: {finding.reason}")
    for file in list(files):
        if lifts(others := [other for other in files if other != file]):
            files = others
    return [text, *files]


def _guarded_files(action: Action, call: Call) -> Iterator[FileAction]:
    if isinstance(action, FileAction) and action.tree:
        for path in reached(action, call)[0]:
            runs_later = call.runs_later(path) if isinstance(action, Write) else holds_hooks(fold(path))
            if is_sensitive(path) or (runs_later and not isinstance(action, Read)):
                yield type(action)(path, path)
    for mention in getattr(action, "mentions", ()):
        if call.runs_later(mention.path):
            yield Write(mention.path, mention.given)
        elif is_sensitive(mention.path) or is_sensitive(mention.given):
            yield Read(mention.path, mention.given)
