"""An approver that asks at the terminal."""

from __future__ import annotations

import os
import select
import termios
import threading
from collections.abc import Sequence

from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from gatepost.durations import seconds
from gatepost.errors import GatepostError, UsageError, describe
from gatepost.paths.repository import project_of
from gatepost.session import display
from gatepost.session.approvals import Approval, ApprovalRequest
from gatepost.session.diffs import fields_in_diff
from gatepost.stores.grants import checked_rules
from gatepost.stores.records import local_user
from gatepost.text import visible

_ONE_AT_A_TIME = threading.Lock()
"""Several sessions may ask at once, and an answer must not go to another's question."""


def terminal_approver(request: ApprovalRequest) -> Approval:
    """Show the call on the controlling terminal, whatever standard input is, and wait for an answer."""
    while not _ONE_AT_A_TIME.acquire(timeout=0.05):
        if request.signal.cancelled:
            return Approval("deny")
    try:
        return _ask_at_terminal(request)
    finally:
        _ONE_AT_A_TIME.release()


def _ask_at_terminal(request: ApprovalRequest) -> Approval:
    try:
        terminal = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)
    except OSError as error:
        raise UsageError("there is no terminal to ask at") from error
    with open(terminal, "w", encoding="utf-8") as screen:
        out = display.console(screen)
        out.width = os.get_terminal_size(terminal).columns or out.width
        out.print(Text(f"\n{visible(request.agent)} asks to use {visible(request.tool_name)}\n", "bold"))
        _show_request(out, request)
        return replace(_Dialogue(terminal, out, request).answer(), approver=local_user())


class _Dialogue:
    """Asks until the person answers. Before that, they may edit the rule that a grant would save, or its expiry."""

    def __init__(self, terminal: int, out: Console, request: ApprovalRequest) -> None:
        self._terminal, self._out, self._request = terminal, out, request
        self._rule: tuple[str, ...] | None = None
        self._expires: str | None = None

    def answer(self) -> Approval:
        while True:
            scopes = self._request.scopes if self._rule is None else self._request.scopes_with_rule
            grant_scopes = [scope for scope in scopes if scope != "once"]
            self._show_terms(grant_scopes)
            choices = ", ".join(f"[{word[0]}]{word[1:]}" for word in ("yes", "no", *grant_scopes))
            typed, _, note = (self._ask(f"Allow? {choices}; a note may follow: ") or "").partition(" ")
            word, note = typed.lower().rstrip(",:"), note.strip()
            if word in ("", "n", "no"):
                return Approval("deny", note)
            if word in ("y", "yes"):
                return Approval("allow", note)
            try:
                if scope := next((scope for scope in grant_scopes if word in (scope, scope[0])), None):
                    if note and typed.lower() == word:  # A sentence such as "always use make" must not grant.
                        raise UsageError(f"to grant with a note, start with `{word},`; to refuse, start with `n`")
                    return Approval("allow", note, scope=scope, rule=self._rule, expires=self._expires)
                if word in ("e", "edit") and self._request.scopes_with_rule:
                    self._edit_rules()
                elif word in ("x", "expiry") and grant_scopes:
                    expires = note or self._ask("For how long, such as 30m or 7d? Enter for no limit: ") or None
                    seconds(expires)
                    self._expires = expires
            except GatepostError as error:
                self._out.print(Text(visible(describe(error)), "red"))

    def _show_terms(self, grant_scopes: Sequence[str]) -> None:
        """Say what a grant would allow, and what can be changed about it."""
        request = self._request
        edit = "[e]dit the rule" if self._rule or request.rules else "writ[e] a rule"
        changes = [edit] * bool(request.scopes_with_rule) + ["set an e[x]piry"] * bool(grant_scopes)
        if grant_scopes:
            saved = ", ".join(self._rule or request.rules) or "this exact call"
            until = f" (for {self._expires})" if self._expires else ""
            self._out.print(Text(visible(f"A grant would allow: {saved}{until}"), "dim"))
        if "project" in grant_scopes and (project := project_of(request.verdict.workspace)) != request.cwd:
            self._out.print(Text(f"The project is {project}", "dim"))
        if changes:
            self._out.print(Text(f"You can first {' or '.join(changes)}.", "dim"))

    def _edit_rules(self) -> None:
        rules = []
        for rule in self._rule or self._request.rules or ("",):
            lead = f"Replace {visible(rule)} (Enter keeps it, - drops it)" if rule else "Rule, such as Bash(make *)"
            rules.append(self._ask(f"{lead}: ") or rule)
        if edited := [rule for rule in rules if rule not in ("", "-")]:
            asking = [finding.action for finding in self._request.findings if finding.decision == "ask"]
            self._rule = checked_rules(edited, asking, self._request.subject.call)

    def _ask(self, question: str) -> str | None:
        # What was typed before the question could be read is no answer to it.
        termios.tcdrain(self._terminal)
        termios.tcflush(self._terminal, termios.TCIFLUSH)
        self._out.print(Text(question, "bold"), end="", soft_wrap=True)
        line = _read_line(self._terminal, self._request)
        return line and line.strip()


def _show_request(out: Console, request: ApprovalRequest) -> None:
    verdict = request.verdict
    if request.diff:
        # The diff replaces the fields that hold the text, but any other may change what the tool does with it.
        others = {name: value for name, value in request.input.items() if name not in fields_in_diff(request.input)}
        display.show_call(out, replace(verdict, input=others))
        display.show_diff(out, request.diff)
    else:
        display.show_call(out, verdict)
    if request.cwd != verdict.workspace:
        out.print(Text(f"  in {visible(request.cwd)}", "dim"))
    display.show_reasons(out, verdict)


def _read_line(terminal: int, request: ApprovalRequest) -> str | None:
    """The next line that is typed, or None at the end of input or once the request is cancelled."""
    typed = b""
    while not request.signal.cancelled:
        if select.select([terminal], [], [], 0.05)[0]:
            more = os.read(terminal, 4096)
            typed += more
            if not more:
                break
            if typed.endswith((b"\n", b"\r")):
                return typed.decode(errors="replace")
    os.write(terminal, b"\n")
    return None
