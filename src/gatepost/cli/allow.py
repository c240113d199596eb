"""`gatepost allow`: stop asking about the last call's kind, or about what a rule of the person's own covers."""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from gatepost.audit import Event, LogReader
from gatepost.cli import logs
from gatepost.cli.common import workspace_of
from gatepost.cli.confirming import add_yes, confirmed, unsealed_layers
from gatepost.cli.messages import note
from gatepost.cli.output import home_path, print_line
from gatepost.confinement import Confinement
from gatepost.engine.judging import Judgement
from gatepost.engine.remedies import Remedy
from gatepost.engine.safety import is_sensitive
from gatepost.engine.state import GateState
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.history import NO_HISTORY
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.hosts.hooks.prompts import what_and_why
from gatepost.paths.places import history_folder
from gatepost.paths.workspace import find_workspace
from gatepost.policies.layers import permission_file_policy
from gatepost.policies.policy import Policy
from gatepost.rules.rule import Rule, allowed_and_denied_domains, outside_rule
from gatepost.session.history_file import HistoryFile
from gatepost.workbench import own_rules
from gatepost.workbench.allowing import MARK, Draft, allow_kind_of
from gatepost.workbench.arbitrary_code import with_all_hosts
from gatepost.workbench.checker import Checker, summarise_call
from gatepost.workbench.events import time_of
from gatepost.workbench.prompt_log import Fates
from gatepost.workbench.records import record_of
from gatepost.workbench.simulation import SimulatedSession


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Shows the change, and asks before it makes it. It takes effect on the next call."
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("rule", nargs="?", metavar="RULE", help="such as 'Bash(make test *)'")
    which.add_argument("--last", action="store_true", help="the last call that was asked about or left to the host")
    parser.add_argument("--project", action="store_true", help="only in this project; default: in every project")
    parser.add_argument("--outside", action="store_true", help="with RULE: also run its commands outside the sandbox")
    add_yes(parser)


def main(arguments: Namespace) -> int:
    if arguments.last and arguments.outside:
        raise UsageError("`--outside` goes with a rule", help="`--last` finds out by itself where the call must run")
    event = _last_ask() if arguments.last else None
    workspace = (event.workspace or find_workspace(event.cwd)) if event else workspace_of(None)
    draft = Draft(unsealed_layers(permission_file_policy(workspace)), workspace, project=arguments.project)
    if event:
        notes = _for_call(draft, event)
    else:
        rule = outside_rule(arguments.rule) if arguments.outside else Rule("allow", arguments.rule.strip())
        draft.add(Remedy(rule.match, outside=rule.match * arguments.outside))
        notes = _for_rule(draft, rule, workspace)
    if not draft.changes:
        print("The policy already allows this, so there is nothing to change.")
        if event and event.host in HOSTS:
            print(f"If {find_host(event.host).title} goes on asking, its own settings are the cause.")
        return 0
    _show(draft, [*notes, *_opened_to_programs(draft, workspace)])
    if not confirmed("Make this change?", yes=arguments.yes):
        return 1
    draft.save()
    print(f"Changed {home_path(draft.path)}. It holds from the next call.")
    again = ", and then run `gatepost trust`" * arguments.project
    print(f'To undo this, delete what stands under "{MARK}" there{again}.')
    # A new policy file can itself be in a call's reach, as it is in that of `git clean`.
    if event and (verdict := _judge(event, permission_file_policy(workspace)).verdict).decision != "allow":
        note(f"warning: the call is still not allowed: {verdict.reason}")
    return 0


def _last_ask() -> Event:
    fates = Fates()
    for event in (entry.event for entry in LogReader(logs.default_log()).newest_first()):
        if fates.of(event).may_have_asked(event):
            return event
    raise UsageError("no call in the audit log was asked about", help="give a rule, such as 'Bash(make test)'")


def _judge(event: Event, policy: Policy) -> Judgement:
    """Judge a logged call again, with what its session remembers."""
    past = SimulatedSession()
    past.history = HistoryFile(history_folder(), event.host, event.session, NO_HISTORY).current()
    return Checker(policy).judge(record_of(event, ""), past)


def _for_call(draft: Draft, event: Event) -> list[str]:
    when = f"{at.astimezone():%Y-%m-%d %H:%M}" if (at := time_of(event)) else "no known time"
    print_line((f"The last call that was asked about or left to the host, at {when} in {home_path(event.cwd)}:", "dim"))
    print_line((f"  {summarise_call(event.tool, event.input, 2000)}", "bold"))
    before = _judge(event, draft.policy())
    if before.call and before.verdict.decision == "ask" and not before.verdict.deciding.by_default:
        print_line(f"  T{what_and_why(before.verdict, before.call)[1:]}", indent=2)
    print()
    verdict = allow_kind_of(draft, partial(_judge, event))
    notes = [f"It lifts this check: {reason}." for reason in draft.opened]
    if verdict.runs == "outside":
        notes.append("Such a call then runs outside the sandbox, with your credentials and the network.")
    if event.host in HOSTS:
        notes.append(f"{find_host(event.host).title} will still ask wherever its own settings insist.")
    return notes


def _for_rule(draft: Draft, rule: Rule, workspace: str) -> list[str]:
    def state() -> GateState:
        with warnings.catch_warnings(action="ignore"):  # `gatepost lint` reports these.
            return with_all_hosts(Gate(draft.folder or workspace, draft.policy()).state())

    own_rules.check_rule(rule, state())
    made = -1
    while made != len(draft.changes):  # One ask may hide another.
        made = len(draft.changes)
        draft.add(own_rules.remedy_for_rule(rule, state()))
    return list(own_rules.warnings_on(rule, state()))


def _opened_to_programs(draft: Draft, workspace: str) -> Iterator[str]:
    """What the new rules give to each program in the sandbox, and not only to the call that was asked about."""
    rules = [Rule("allow", text) for change, text in draft.changes if change == "allow"]
    if any(rule.name.startswith("Read(") and is_sensitive(f"/{rule.name[5:-1]}") for rule in rules):
        yield "Any program in the sandbox can then read that file too."
    network = Confinement(workspace, (), domains=allowed_and_denied_domains(rules)[0])
    if network.allows_every_host or network.allows_loopback:
        reached = "the whole network" if network.allows_every_host else "every service on this machine's loopback"
        yield f"Any program in the sandbox can then reach {reached}, unless a rule denies part of it."


def _show(draft: Draft, notes: list[str]) -> None:
    where = f"in {home_path(draft.folder)}, its worktrees and its subfolders" if draft.folder else "in every project"
    print_line(f"{home_path(draft.path)} would say, for calls {where}:")
    for change, text in draft.changes:
        key, _, name = change.partition(" ")
        print_line(f"  {key:<7} ", (text, "bold"), f"  from the rule `{name}`" if name else "")
    for text in notes:
        print_line((text, "yellow"), indent=0)
