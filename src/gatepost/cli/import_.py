"""`gatepost import`: print the rules of a coding agent as a policy, or add them to one."""

from __future__ import annotations

import os
import tomllib
from argparse import ArgumentParser, Namespace
from json import JSONDecodeError
from typing import Any

from gatepost.cli.common import add_options, workspace_of
from gatepost.cli.messages import fail, note
from gatepost.cli.output import home_path, plural, print_file, print_json, progress
from gatepost.edited_file import EditedFile
from gatepost.engine.state import GateState
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.hosts.hooks.json_text import read_json
from gatepost.paths.places import PROJECT_POLICY
from gatepost.paths.workspace import canonical
from gatepost.policies.documents import MAX_BYTES, decode_file, parse_document
from gatepost.policies.source_text import Source
from gatepost.workbench.arbitrary_code import with_all_hosts
from gatepost.workbench.claude_settings import Scope, import_settings
from gatepost.workbench.codex_rules import import_codex_rules
from gatepost.workbench.gemini_policies import import_gemini_policy
from gatepost.workbench.importing import Imported
from gatepost.workbench.merging import merged
from gatepost.workbench.starter import leave_room_for_starter

_USERS_FOLDERS = ("~/.claude", "~/.codex/rules", "~/.gemini/policies")


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Lists on standard error what it leaves out. Exits 1, with no policy, if that is a deny."
    parser.add_argument(
        "file", metavar="FILE", help="Claude Code's settings.json, Codex's .rules file or Gemini CLI's policy .toml"
    )
    scope = "whose settings they are, which decides where `/path` starts; default: user if the file is in ~/.claude"
    parser.add_argument("--scope", choices=("project", "user"), help=scope)
    into = "add the rules to this policy file, and keep all that it has; default: print them"
    parser.add_argument("--into", metavar="POLICY", help=into)
    parser.add_argument("--partial", action="store_true", help="print the rest even if a deny cannot be carried over")
    add_options(parser, "--workspace", "--json")


def main(arguments: Namespace) -> int:
    path = arguments.file
    folder = canonical(os.path.dirname(os.path.abspath(path)))
    scope: Scope = "user" if folder in map(canonical, _USERS_FOLDERS) else "project"
    state = with_all_hosts(Gate(workspace_of(arguments.workspace)).state())
    with progress("importing"):
        imported = _import(path, arguments.scope or scope, state)
        parse_document(imported.policy.encode(), "the imported policy")  # Never print a policy that does not load.
    for each in imported.skipped:
        level = "error" if each.fatal else "warning"
        note(f"{level}: {each.place}: `{each.entry}` is not carried over: {each.why}", each.help)
    failed = not arguments.partial and any(each.fatal for each in imported.skipped)
    count = f"{plural(imported.rules, 'rule')} imported"
    if arguments.into and not failed:
        count = _merge(imported, arguments.into, arguments.scope or scope)
    if arguments.json:
        print_json(imported, policy=None if failed else imported.policy)
    elif not (failed or arguments.into):
        print_file(imported.policy)
    if failed:
        fix = "mend those entries, or pass `--partial` and write them by hand"
        fail("nothing is imported, as the policy would let through what the settings stop", fix)
    else:
        note(f"{count}, {len(imported.skipped):,} left out")
    return int(failed)


def _merge(imported: Imported, path: str, scope: Scope) -> str:
    """Add the rules to the policy file at `path`, and say what came of it."""
    file, addition = EditedFile(path), tomllib.loads(imported.policy)
    leave_room_for_starter(file)
    file.text, added = merged(file.text, path, addition, imported.notes)
    file.save()
    grants = {"allow", "roots"} & addition.keys() or any(r["effect"] == "allow" for r in addition.get("rules", ()))
    if grants and canonical(path).endswith(f"/{PROJECT_POLICY}"):
        note(
            "warning: a project's policy can only restrict, so its allow rules and roots are ignored",
            "`gatepost trust` accepts them",
        )
    elif grants and scope == "project":
        note("warning: these were one project's allow rules, and now hold wherever this policy does")
    return f"{plural(added, 'rule')} added to {home_path(path)}, {imported.rules - added:,} already there"


def _import(path: str, scope: Scope, state: GateState) -> Imported:
    """The file's ending says whose it is."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"the file is past the limit of {MAX_BYTES:,} bytes", place=path)
    if path.lower().endswith(".toml"):
        return import_gemini_policy(decode_file(data, path)[1], path, state)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeError as error:
        raise UsageError("the file is not UTF-8 text", place=path, help="save it as UTF-8") from error
    if path.lower().endswith(".rules"):
        return import_codex_rules(text, path, state)
    return import_settings(_read_settings(text, path), path, scope, state)


def _read_settings(text: str, path: str) -> Any:
    try:
        return read_json(text)
    except ValueError as error:
        if isinstance(cause := error.__cause__, JSONDecodeError):
            raise Source(path, cause.doc).syntax_error("JSON", cause) from error
        raise UsageError(str(error), place=path) from error
