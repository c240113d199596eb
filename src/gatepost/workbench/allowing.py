"""Drafts the change to one policy file that stops a kind of ask, and tries it out before anything is written."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

from msgspec.structs import replace

from gatepost.actions import Read, Run
from gatepost.audit import REDACTED
from gatepost.edited_file import EditedFile
from gatepost.engine.judging import Judgement
from gatepost.engine.remedies import NoRemedy, Remedy, remedy_for
from gatepost.engine.state import GateState
from gatepost.paths.places import PROJECT_POLICY, gatepost_home, user_policy
from gatepost.paths.repository import checkout_of, in_repository
from gatepost.paths.workspace import Workspace, find_workspace
from gatepost.policies.documents import Document, parse_document
from gatepost.policies.layers import Layer, LayeredPolicy
from gatepost.policies.policy import Policy
from gatepost.policies.projects import ProjectPolicies
from gatepost.policies.trust import grants_in, is_trusted
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import Entry
from gatepost.text import brief
from gatepost.verdicts import Cause, Finding, Verdict
from gatepost.workbench import merging, toml_text
from gatepost.workbench.accidents import classes_to_carve_out
from gatepost.workbench.arbitrary_code import arbitrary_command_allowed_by
from gatepost.workbench.candidates import candidates
from gatepost.workbench.trusting import TrustFile

MAX_CHANGES = 20
"""A person would not read more."""
MARK = "Added by `gatepost allow`"


class Draft:
    """The user's policy, or a project's, with what has been added to it so far."""

    def __init__(self, layers: Sequence[Layer], workspace: str, *, project: bool) -> None:
        self._layers, self._workspace = layers, workspace
        self.folder = find_workspace(workspace) if project else None
        """The project's folder in this checkout, if the policy is a project's."""
        self.path = _policy_of(self.folder) if self.folder else user_policy()
        self._file = EditedFile(self.path)
        self._trust = TrustFile() if project else None
        self.changes: list[tuple[str, str]] = []
        """Each rule string that was added, after its key. For an exception, that is `except` and the rule's name."""
        self.opened: list[str] = []
        """What path safety said of the files that the changes open."""
        self._notes = [f"{MARK} on {date.today()}."]
        if project and grants_in(self.document) and not is_trusted(self.document):
            problem = "it holds grants that you have not trusted, and a new one would put them in force too"
            raise self._file.refusal(problem, "see them with `gatepost trust`, or leave out `--project`")

    @property
    def document(self) -> Document:
        return parse_document(self._file.text.encode(), self.path)

    @property
    def anchor(self) -> Workspace:
        """Where its paths start. The user's policy holds in every project, so there a file is named in full."""
        return in_repository(Workspace.at(self.folder)) if self.folder else Workspace.at("/")

    def policy(self) -> Policy:
        """The policy that would be in force."""
        folder = "." if self.folder in (None, self._workspace) else str(self.folder)
        own = Layer("project" if self.folder else "user", self.document, folder, trusted=bool(self.folder))
        layers = (*(layer for layer in self._layers if layer.document.path != self.path), own)
        files = tuple(layer.document.path for layer in layers)
        return LayeredPolicy(layers, files, ProjectPolicies(self._workspace, files))

    def add(self, remedy: Remedy) -> None:
        if remedy.is_for_project and not self.folder:
            raise NoRemedy("the project's own rule asks, so only its policy can stop that", help="add `--project`")
        for text in remedy.allow:
            self._append("allow", text, text, "allow")
        for text in remedy.outside:
            self._append("outside", text, text, "outside")
        for entry, text in remedy.exceptions:
            self._except(entry, text)
        if len(self.changes) > MAX_CHANGES:
            raise NoRemedy(f"it would take more than {MAX_CHANGES} rules", help="give a wider rule of your own")

    def save(self) -> None:
        os.makedirs(gatepost_home(), mode=0o700, exist_ok=True)
        self._file.save()
        if self._trust:
            self._trust.accept([self.document])

    def _append(self, key: str, item: object, text: str, change: str) -> None:
        if REDACTED in text or not toml_text.is_writable(text):
            raise NoRemedy("the log does not hold the call as it was made", help="give a rule of your own")
        edited, added = merging.merged(self._file.text, self.path, {key: [item]}, {text: self._notes})
        self._file.text = edited
        self.changes += [(change, text)] * added

    def _except(self, entry: Entry, text: str) -> None:
        change, document = f"except {entry.name}", self.document
        own = zip(document.places, document.rules, strict=True)
        places = [place for place, rule in own if (rule.name, rule.effect) == (entry.name, "ask")]
        # In an `except`, a rule on reads covers changes too. In a project's rule, it would count without trust.
        if self.folder or text.startswith(("Read(", "Edit(")) or len(places) != 1 or places[0].startswith("ask"):
            self._append("exceptions", {"rule": entry.name, "match": text}, text, change)
        elif (change, text) not in self.changes:
            number = int(places[0].removeprefix("rules[").removesuffix("]"))
            self._file.text = merging.with_exception(self._file.text, self.path, number, text, {text: self._notes})
            self.changes.append((change, text))


def _policy_of(folder: str) -> str:
    """A project's policy in its main checkout, which holds in every worktree."""
    checkout = checkout_of(folder)
    if checkout.is_linked and checkout.main:
        folder = checkout.main + folder[len(checkout.top) :]
    path = f"{folder}/{PROJECT_POLICY}"
    if os.path.realpath(path) != path:  # A repository could point it at the user's own policy, or at any file.
        raise NoRemedy("it is behind a symbolic link", place=path, help="make it a plain file in a plain folder")
    return path


def allow_kind_of(draft: Draft, judge: Callable[[Policy], Judgement]) -> Verdict:
    """Add to `draft` until the call that `judge` judges is allowed, since one ask may hide another."""
    while True:
        judgement = judge(draft.policy())
        verdict, call, state, made = judgement.verdict, judgement.call, judgement.state, len(draft.changes)
        if verdict.decision == "deny" or call is None:
            raise NoRemedy(f"the call is denied, and no allow outranks that: {verdict.reason}")
        if not (open_findings := _not_covered(verdict)):
            return verdict

        guarded = (replace(verdict, findings=(f,)).reason for f in open_findings if f.cause is Cause.SAFETY)
        draft.opened += (reason for reason in guarded if reason not in draft.opened)
        draft.add(remedy_for(open_findings, call, state.policy, draft.anchor, partial(_wider, state)))
        if len(draft.changes) == made:
            raise NoRemedy(f"no rule lifts this: {brief(verdict.reason, 600)}")


def _wider(state: GateState, run: Run, call: Call) -> str | None:
    """A rule for this command with any arguments, if `suggest` would offer it and it lets in no accident."""
    text = next((each.rule for each in candidates(run, call, approved=False, masked=None) if each.width == 1), None)
    if text is None or arbitrary_command_allowed_by(Rule("allow", text), state):
        return None
    return None if classes_to_carve_out(text, state, guess=False) else text


def _not_covered(verdict: Verdict) -> list[Finding]:
    """What asks, and what a host would go on asking about because only a mode allows it."""
    return [f for f in verdict.findings if f.decision == "ask" or (f.by_default and not isinstance(f.action, Read))]
