"""`gatepost init`: write a first policy."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from pathlib import Path

from gatepost.cli.common import add_options, workspace_of
from gatepost.cli.messages import note
from gatepost.cli.output import print_json, relative_path
from gatepost.errors import UsageError
from gatepost.paths.places import PROJECT_POLICY, user_policy
from gatepost.paths.workspace import canonical, within
from gatepost.policies.layers import permission_file_policy
from gatepost.policies.modes import parse_mode
from gatepost.text import visible
from gatepost.workbench import starter, toml_text


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Writes your own policy, with the grants, and the project's, with the limits. Overwrites neither."
    parser.add_argument("--observe", action="store_true", help="start in a dry run: log decisions, enforce none")
    parser.add_argument("--schema", action="store_true", help="write nothing; print the policy's JSON Schema")
    parser.add_argument("--mode", help="give your policy a mode, which then decides in a coding agent's place")
    add_options(parser, "--workspace", "--json")


def main(arguments: Namespace) -> int:
    if arguments.schema:
        print(files("gatepost.workbench").joinpath("policy.schema.json").read_text("utf-8"), end="")
        return 0
    workspace = workspace_of(arguments.workspace)
    if not os.path.isdir(workspace):
        raise UsageError(f"there is no folder `{workspace}`", help="check `--workspace`")
    stacks, own = starter.stacks_in(Path(workspace)), user_policy()
    mode = None if arguments.mode is None else parse_mode(arguments.mode)
    written = {own: starter.create_user_policy(mode=mode, observe=arguments.observe)}
    # A `.gatepost` folder in or above home would make all of home one workspace.
    if not within(canonical("~"), workspace):
        path = os.path.join(workspace, PROJECT_POLICY)
        written[path] = starter.create(path, starter.PROJECT_POLICY_TEXT)
    status = permission_file_policy(workspace).status()
    have = {rule.match for layer in status.layers if layer.name == "user" for rule in layer.document.rules}
    checks = [f"Bash({check})" for stack in stacks for check in stack.checks]
    missing = [rule for rule in (*starter.GRANTS, *checks) if (rule,) not in have]
    for error in status.errors:
        note(f"warning: {error}")
    if arguments.observe and not written[own]:
        note("warning: no dry run was started, as your policy exists", f"put `dry_run = true` at the top of {own}")
    if mode and not written[own]:
        note("warning: no mode was set, as your policy exists", f'put `mode = "{mode}"` at the top of {own}')
    if arguments.json:
        kept = [path for path, new in written.items() if not new]
        found = {"found": [stack.name for stack in stacks], "written": [path for path in written if path not in kept]}
        print_json(found, kept=kept, missing=missing)
        return 0
    if stacks:
        print(f"found  {', '.join(stack.name for stack in stacks)}")
    for path, new in written.items():
        role = "your grants, for every project" if path == own else "this project's limits; commit it"
        print(f"{'wrote' if new else 'kept '}  {visible(relative_path(path))}  ({role})")
    for text in starter.lacking([layer.document for layer in status.layers if layer.name == "user"]):
        print(f"For fewer prompts and accidents, add to your own policy: {text}")
    if checks := [rule for rule in missing if rule in checks]:
        print(f"If you work without the sandbox, add to `allow` for fewer prompts: {toml_text.value(checks)[1:-1]}")
    print("Try it:  gatepost check 'git status'")
    print("Use it:  gatepost install  (for each coding agent on this machine)")
    return 0
