"""`gatepost approvals`: list and answer the requests in the inbox."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from rich.text import Text

from gatepost.cli.common import add_approvers_policy
from gatepost.cli.messages import note
from gatepost.cli.output import print_line
from gatepost.engine.grants import SCOPES
from gatepost.errors import UsageError
from gatepost.inbox import Desk, Entry
from gatepost.inbox.descriptions import grant_terms, length_of, quorum_terms, who_asks
from gatepost.session import display
from gatepost.stores import existing_store, open_store, shared_url
from gatepost.stores.store import VERSION
from gatepost.text import visible


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, summary: str) -> ArgumentParser:
        return actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)

    listing = action("list", "show what is pending")
    listing.add_argument("--json", action="store_true", help="one JSON object a line")
    approve, deny = action("approve", "let a call run"), action("deny", "refuse a call")
    approve.add_argument("--scope", choices=SCOPES, default="once", help="how far the approval reaches (once)")
    approve.add_argument("--rule", action="append", help="save this rule instead of those proposed; may be repeated")
    approve.add_argument("--expires", metavar="TIME", help="how long the grant lasts, such as 30m or 7d")
    for answer in (approve, deny):
        answer.add_argument("id", metavar="ID")
        answer.add_argument("--note", default="", help="for the model to read")
    for each in (listing, approve, deny):
        add_approvers_policy(each)
    action("setup", "make the tables and logins of a shared store")
    action("migrate", "bring a shared store's tables up to date")


def main(arguments: Namespace) -> int:
    if arguments.action == "list":
        _list(Desk(policy=arguments.policy).pending() if existing_store() else [], arguments.json)
    elif arguments.action == "approve":
        terms = {name: getattr(arguments, name) for name in ("scope", "rule", "expires", "note")}
        desk = Desk(policy=arguments.policy)
        grant = desk.approve(arguments.id, **terms)
        left = desk.find(arguments.id)
        waits = f"; it still waits, as it {quorum_terms(left.quorum, left.approved_by)}" if left else ""
        print(f"Approved {visible(arguments.id)}{waits}")
        for made in (made for made in desk.grants() if made.id == grant.id) if grant else ():
            print(f"Grant {made.id} allows {'; '.join(grant_terms(made))}")
    elif arguments.action == "deny":
        Desk(policy=arguments.policy).deny(arguments.id, note=arguments.note)
        print(f"Denied {visible(arguments.id)}")
    elif arguments.action == "setup":
        _set_up(_owners_url())
    else:
        _migrate(_owners_url())
    return 0


def _list(entries: list[Entry], as_json: bool) -> None:
    for number, entry in enumerate(entries):
        if as_json:
            print(json.dumps(entry.as_dict()))
        else:
            print(end="\n" * bool(number))
            _show(entry)
    if not (entries or as_json):
        print("Nothing is pending.")


def _show(entry: Entry) -> None:
    out, call, remaining = display.console(), entry.call, entry.record.remaining
    print_line((entry.id, "bold"), "  ", f"{who_asks(call)} asks to use {call.tool}")
    if call.command is not None:
        for row in display.command_rows(call.command, call.deciding_spans, "yellow", max(out.width - 2, 20)):
            out.print(row, soft_wrap=True)
    for name, value in call.other_fields.items():
        for row in display.field_rows(name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)):
            out.print(Text.assemble("  ", row), soft_wrap=True)
    if call.diff:
        display.show_diff(out, call.diff)
    print_line((f"  in {call.cwd}{f', of the project {call.project}' * (call.project != call.cwd)}", "dim"))
    if call.context:
        print_line((f"  context: {json.dumps(call.context, ensure_ascii=False)}", "dim"))
    print_line(f"  why: {call.reason}")
    if entry.quorum > 1:
        print_line(f"  it {quorum_terms(entry.quorum, entry.approved_by)}")
    if entry.obstacle:
        print_line((f"  {entry.obstacle}", "yellow"))
    scopes = [scope for scope in call.scopes if scope in entry.scopes]
    if len(scopes) > 1:
        saved = ", ".join(call.rules) or "this exact call"
        print_line((f"  scopes: {', '.join(scopes)}; would save: {saved}", "dim"))
    if more := [scope for scope in call.scopes_with_rule if scope in entry.scopes and scope not in scopes]:
        print_line((f"  with a --rule of your own: {', '.join(more)}", "dim"))
    if remaining is not None:
        print_line((f"  expires in {length_of(remaining)}", "dim"))
    if not entry.waiting:
        print_line(("  its process is gone; an answer is kept for its next try at this call", "dim"))


def _owners_url() -> str:
    url = shared_url()
    if url is None:
        raise UsageError("`GATEPOST_STORE` is not set", help="set it to the PostgreSQL URL of the database's owner")
    open_store(url)  # This gives a clear error if psycopg is missing.
    return url


def _migrate(url: str) -> None:
    from gatepost.stores.roles import migrate

    found = migrate(url)
    print(f"The store already has version {VERSION}." if found == VERSION else f"Migrated to version {VERSION}.")


def _set_up(url: str) -> None:
    from gatepost.stores.roles import set_up

    for whom, login in zip(("agents", "approvers"), set_up(url), strict=True):
        if login.url:
            print(f"# for {whom}\nGATEPOST_STORE='{login.url}'")
        else:
            note(f"the role `{login.role}`, for {whom}, was there already and keeps its password")
