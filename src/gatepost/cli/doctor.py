"""`gatepost doctor`: what is set up, what is wrong, and how to mend it."""

from __future__ import annotations

import os
import shutil
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gatepost.audit.reader import verify_end
from gatepost.cli.common import add_options, policy_for, workspace_of
from gatepost.cli.output import home_path, plural, print_line
from gatepost.errors import UPGRADE, GatepostError
from gatepost.gate import Gate
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.hosts.hooks.history_events import needed_events
from gatepost.hosts.hooks.host import Host, InstalledHook
from gatepost.hosts.hooks.installation import find, obstacles
from gatepost.hosts.hooks.settings import SettingsFile
from gatepost.hosts.hooks.wrapping import why_not_confined
from gatepost.paths import places
from gatepost.paths.workspace import within
from gatepost.policies.layers import permission_file_policy
from gatepost.sandbox import Bubblewrap, open_sandbox
from gatepost.shell.analysis.dialects import dialects_of
from gatepost.stores import StoreDown, existing_store
from gatepost.workbench import starter

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}
_LINES_VERIFIED = 1000


class Line(Struct, frozen=True):
    """One thing that the doctor found, with the fix if it needs one."""

    state: Literal["ok", "note", "problem"]
    text: str
    fix: str = ""


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits 1 if there is a problem."
    add_options(parser, "--workspace")


def main(arguments: Namespace) -> int:
    workspace, problems = workspace_of(arguments.workspace), 0
    sections = {
        f"Policy for {home_path(workspace)}": _policy(workspace),
        "Hooks": (line for name in HOSTS for line in _hooks(find_host(name), workspace)),
        "Sandbox": _sandbox(),
        "Inbox and grants": _store(),
        "Audit log": _log(),
    }
    for title, section in sections.items():
        print_line((title, "bold"))
        for line in _catching_errors(section):
            problems += line.state == "problem"
            print_line((f"  {line.state:<9}", _COLOURS[line.state]), line.text, indent=11)
            if line.fix:
                print_line(f"{'':<11}fix: {line.fix}", indent=16)
    print(f"\n{plural(problems, 'problem')}." if problems else "\nNo problems.")
    return 1 if problems else 0


def _catching_errors(section: Iterator[Line]) -> Iterator[Line]:
    """Turn an error in a section into a line, so that the other sections are still shown."""
    try:
        yield from section
    except GatepostError as error:
        yield _problem(error)
    except OSError as error:
        yield Line("problem", f"{error.filename}: {(error.strerror or str(error)).lower()}", "make it readable")


def _problem(error: GatepostError, lead: str = "") -> Line:
    place = f"{home_path(error.place)}: " if error.place else ""
    return Line("problem", f"{lead}{place}{error.problem}", error.help or "mend that file")


def _policy(workspace: str) -> Iterator[Line]:
    if not os.path.isdir(workspace):
        yield Line("problem", "there is no such folder", "check `--workspace`")
    policy = permission_file_policy(workspace)
    status = policy.status()
    for layer in status.layers:
        document = layer.document
        facts = [plural(len(document.rules), "rule"), *(["sealed"] if document.sealed else [])]
        facts += ["trusted"] * layer.trusted
        facts += (f"{key} {getattr(document, key)}" for key in ("mode", "default") if getattr(document, key))
        yield Line("ok", f"{layer.name}: {home_path(document.path)} ({', '.join(facts)})")
    yield from (_problem(error, "every call is denied: ") for error in status.errors)
    fix = "remove it, or move it to a layer that may grant it; `gatepost trust` lets a project's policy grant"
    yield from (Line("note", text, fix) for text in status.ignored)
    if status.errors:
        return
    if not status.layers:
        yield Line("note", "there is no policy file", "run `gatepost init`, or `gatepost install HOST`")
    else:
        yield Line("ok", f"audit events name this policy as {policy.digest}")
        for text in starter.lacking([layer.document for layer in status.layers]):
            yield Line("note", "the starter policy has more, for fewer prompts and accidents", f"add {text}")
    with warnings.catch_warnings(record=True, action="always") as caught:
        dry_run = Gate(workspace, policy).state().policy.settings.dry_run
    yield from (Line("note", *str(warning.message).split("; ", 1)) for warning in caught or ())
    if dry_run:
        yield Line("note", "this is a dry run: verdicts are recorded, and not enforced", "remove `dry_run`")


def _hooks(host: Host, workspace: str) -> Iterator[Line]:
    layout = host.settings
    lines, hooks, history = [], [], needed_events(host, policy_for(None, workspace).current())
    shared = f"{workspace}/{layout.project_folder or layout.folder}/{layout.file}"
    for path in dict.fromkeys((layout.path(None), shared, layout.path(workspace))):
        try:
            settings = SettingsFile(path, layout)
            for hook in find(host, settings):
                hooks.append(hook.handler["command"])
                lead = f"{host.title}: {home_path(path)}"
                errors = obstacles(host, settings, hook, workspace, history)
                problems = [_problem(error, f"{host.title if error.place else lead}: ") for error in errors]
                lines += problems or [Line("ok", lead)]
                lines += _confining(host, hook, workspace)
        except GatepostError as error:
            lines.append(_problem(error, f"{host.title}: "))
    yield from lines
    if hooks and host.doctor_note:
        yield Line("note", *host.doctor_note)
    if hooks:
        yield _shells(host)
    if len(set(hooks) if layout.plugin else hooks) > 1:  # The plugin runs the same hook only once.
        fix = f"run `gatepost uninstall {host.name} --project`"
        yield Line("note", f"{host.title}: a call may be logged twice", fix)
    if lines:
        return
    if host.is_on_machine():
        yield Line("note", f"{host.title}: no hook", f"run `gatepost install {host.name}`")
    else:
        yield Line("ok", f"{host.title}: not on this machine")


def _confining(host: Host, hook: InstalledHook, workspace: str) -> Iterator[Line]:
    if host.sandbox.ruled_out:
        text = f"{host.title}: commands run outside the sandbox: {host.sandbox.ruled_out}"
        yield Line("note", text, f"keep {host.title}'s own prompts or sandbox on")
        return
    if not hook.confines:
        yield Line("note", f"{host.title}: commands run outside the sandbox", f"run `gatepost install {host.name}`")
        return
    if hindrance := next(why_not_confined(host, workspace, None), None):
        yield Line("note", f"{host.title}: commands run outside the sandbox: {hindrance.problem}", hindrance.help)
        return
    try:
        open_sandbox(True)
    except GatepostError as error:
        fix = f"{error.help}; or run `gatepost install {host.name} --no-sandbox`"
        yield Line("problem", f"{host.title}: no command that belongs in the sandbox runs: {error.problem}", fix)
        return
    yield Line("ok", f"{host.title}: commands run in the sandbox")
    if any(within(os.path.realpath(path), workspace) for path in (sys.prefix, __file__)):
        text = "gatepost is installed in this workspace, where a confined command can change it"
        yield Line("note", text, f"install it elsewhere, as with pipx, and run `gatepost install {host.name}` again")


def _shells(host: Host) -> Line:
    shells = host.shells()
    if unknown := next((shell for shell in shells if not dialects_of(shell)), None):
        text = (
            f"{host.title}: commands may run in {unknown}, which gatepost does not understand, so no rule on commands"
        )
        return Line("problem", f"{text} allows them", f"keep {unknown} where {host.title} does not find it")
    return Line("ok", f"{host.title}: commands run in {' or '.join(shells)}")


def _sandbox() -> Iterator[Line]:
    try:
        sandbox = open_sandbox(True)
        yield Line("ok", f"{sandbox.name} works")
        if isinstance(sandbox, Bubblewrap) and not sandbox.can_copy_caches():
            fix = "use Linux 5.11 or later, with /tmp on a file system that is not itself an overlay"
            yield Line("note", "caches are read-only in the sandbox, so some builds fail there", fix)
    except GatepostError as error:  # It is a problem only for a host that uses it, and that host's line says so.
        yield Line("note", error.problem, error.help)


def _store() -> Iterator[Line]:
    store = existing_store()
    if store is None:
        yield Line("ok", "none yet")
        return
    try:
        facts = f"{plural(store.count_pending(), 'request')} pending, {plural(len(store.grants()), 'grant')}"
    except StoreDown as error:
        yield Line("problem", f"what needs it is denied: {error}", "bring it back; nothing here needs a restart")
        return
    yield Line("ok", f"{home_path(store.database.name)} ({facts})")
    if store.database.shared and store.database.may_answer():
        yield Line("note", "this login can answer requests", "where agents run, use the agents' URL")


def _log() -> Iterator[Line]:
    path = places.default_audit_log()
    shown, nearest = home_path(path), path
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    right_kind = os.path.isfile(path) if nearest == path else os.path.isdir(nearest)
    if not (right_kind and os.access(nearest, os.W_OK)):
        fix = f"make {home_path(nearest)} a {'file' if nearest == path else 'folder'} that you can write"
        yield Line("problem", f"every call is denied: {shown} cannot be written", fix)
    elif not shutil.disk_usage(nearest).free:
        yield Line("problem", f"every call is denied: the disk that holds {shown} is full", "free some space")
    elif nearest != path:
        yield Line("ok", f"{shown} (no events yet)")
    elif (chain := verify_end(path, _LINES_VERIFIED)).ok:
        part = "the last " * (chain.gone > chain.noted)
        yield Line("ok", f"{shown} ({part}{plural(chain.events, 'event')}, chain intact)")
    elif chain.newer:
        yield Line("problem", f"{shown}: {chain.problem}", f"{UPGRADE}; no call runs while such an event is the last")
    else:
        fix = "see `gatepost audit verify`; to start a new chain, move the log and its rotated files away"
        yield Line("problem", f"{shown}: the chain is broken", fix)
