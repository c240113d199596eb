"""Gemini CLI."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from stat import S_ISCHR
from typing import Any

from msgspec.structs import replace

from gatepost.actions import Action, Dynamic, Fetch, Mention, Read, Tree, Write
from gatepost.errors import UsageError
from gatepost.hosts.hooks.describing_tools import (
    JS_SPACE,
    fileless_tools,
    host_tool,
    listing_start,
    names_picked_by,
    optional_text,
    with_fields,
)
from gatepost.hosts.hooks.host import (
    HistorySources,
    HookEvent,
    Host,
    InstalledHook,
    Payload,
    SandboxSupport,
    SettingsLayout,
    read_usual_payload,
    setting,
    text_field,
    typed_prompt,
    usual_stop,
)
from gatepost.hosts.hooks.processes import running
from gatepost.hosts.hooks.settings import readable_settings
from gatepost.paths.disk import MAX_PATH, lexical
from gatepost.paths.urls import host_of
from gatepost.shell.catalogue.readers.filters import includes, name_part
from gatepost.tools.effects import MAX_PATHS
from gatepost.tools.inputs import checked_text
from gatepost.tools.spec import Input, InvalidInput, Touch
from gatepost.verdicts import Decision

_SETTINGS = SettingsLayout(
    folder=".gemini",
    variable="GEMINI_CLI_HOME",
    variable_is_home=True,
    file="settings.json",
    project_file="settings.json",
    minute=60_000,
    extras={"name": "gatepost"},
    has_comments=True,
)
_SYSTEM = "/etc/gemini-cli"
_SHELL_TOOL = "run_shell_command"
_OWN_SANDBOX = (("tools", "sandbox"), ("security", "toolSandboxing"))
_POLICY_OPTIONS = frozenset(("--policy", "--admin-policy", "--allowed-tools"))
_PROGRAMS = ("gemini", "gemini.js")
_INTERACTIVE = ("-i", "--prompt-interactive", "--acp", "--experimental-acp")


def _can_ask() -> bool:
    """Whether the Gemini that started this process has anyone to ask. True if /proc does not show one.

    A headless Gemini waits for ever on an ask, and its payload does not say that it is headless.
    """
    gemini = running(*_PROGRAMS)
    with suppress(OSError):
        return not gemini or _is_interactive(gemini.id, gemini.options)
    return True


def _is_interactive(process: int, options: set[str]) -> bool:
    if options.intersection(_INTERACTIVE):
        return True
    if options & {"-p", "--prompt"} or "true" in (os.environ.get("CI"), os.environ.get("GITHUB_ACTIONS")):
        return False
    # By kind and not by name, since a terminal from outside a container has no name in it.
    streams = (os.stat(f"/proc/{process}/fd/{fd}") for fd in (0, 1))
    return all(S_ISCHR(stream.st_mode) and stream.st_rdev != os.stat(os.devnull).st_rdev for stream in streams)


def _read_payload(payload: Payload) -> HookEvent:
    event, server = read_usual_payload(payload), payload.get("mcp_context")
    # Gemini's own name for an MCP tool, `mcp_server_tool`, is ambiguous, and is not what the other hosts' rules spell.
    parts = (text_field(server, "server_name"), text_field(server, "tool_name")) if isinstance(server, dict) else ()
    return replace(event, tool="mcp__{}__{}".format(*parts)) if parts and all(parts) else event


def _read_prompt(payload: Payload) -> str:
    """Gemini CLI adds to a prompt the content of each file that it names with `@`."""
    return typed_prompt(payload).partition("--- Content from referenced")[0]


def _read_output(payload: Payload) -> Any:
    response = payload.get("tool_response")
    return None if setting(response, "error") else setting(response, "llmContent")


def _answer(decision: Decision | None, reason: str, input: Payload | None) -> Payload:
    """Never empty text, as Gemini would then read its answer from standard error."""
    answer: dict[str, Any] = {"decision": decision, "reason": reason} if decision else {}
    answer |= {"systemMessage": reason} if decision == "ask" else {}
    return answer | ({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": input}} if input else {})


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    for path in dict.fromkeys((_SETTINGS.path(workspace), _SETTINGS.path(None))):
        data = read(path)
        if setting(data, "hooksConfig", "enabled") is False:
            yield UsageError("`hooksConfig.enabled` turns every hook off", place=path, help="remove that setting")
        disabled = setting(data, "hooksConfig", "disabled")
        if isinstance(disabled, list) and (hook.handler.get("name") or hook.handler["command"]) in disabled:
            yield UsageError("`hooksConfig.disabled` lists the hook", place=path, help="take it off that list")


def _sandbox_obstacles(wrapper: str, workspace: str, event: HookEvent | None) -> Iterator[UsageError]:
    settings = list(_settings(workspace))
    if os.environ.get("SANDBOX") or any(setting(data, *keys) for data in settings for keys in _OWN_SANDBOX):
        yield UsageError("its own sandbox is on", help="to use gatepost's in its place, turn that off")
    has_other_policies = any(data.get(key) for data in settings for key in ("policyPaths", "adminPolicyPaths"))
    gemini = running(*_PROGRAMS) if event else None
    if has_other_policies or (gemini and gemini.options & _POLICY_OPTIONS):
        yield UsageError("it takes its rules from other places", help="move them to its `policies` folder")
    # Such a rule would also hold back the wrapper, where a narrower one may allow the line.
    if any(pattern is None for _, pattern in _restrictions(workspace)):
        fix = "name the commands that it is about"
        yield UsageError("a rule or a `tools` list of its own holds back every command that it does not name", help=fix)


def _settings(workspace: str) -> Iterator[Any]:
    return readable_settings((f"{_SYSTEM}/settings.json", _SETTINGS.path(workspace), _SETTINGS.path(None)), _SETTINGS)


def _restrictions(workspace: str) -> Iterator[tuple[Decision, str | None]]:
    """Gemini's deny and ask rules on commands, each with a pattern for the input as JSON, or None for any command."""
    import glob
    import tomllib

    for data in _settings(workspace):
        core, allowed, excluded, confirmed = (
            [str(name).replace("ShellTool", _SHELL_TOOL) for name in setting(data, "tools", key) or ()]
            for key in ("core", "allowed", "exclude", "confirmationRequired")
        )
        is_narrowed = any(name.startswith(f"{_SHELL_TOOL}(") for name in (*core, *allowed))
        if is_narrowed or (core and _SHELL_TOOL not in core) or _SHELL_TOOL in excluded:
            yield "deny", None
        if _SHELL_TOOL in confirmed:
            yield "ask", None
    home = glob.escape(_SETTINGS.user_folder())
    folders = (_SYSTEM, home, f"{home}/extensions/*", f"{glob.escape(workspace)}/{_SETTINGS.folder}")
    for path in (path for folder in folders for path in glob.glob(f"{folder}/policies/*.toml")):
        try:
            with open(path, encoding="utf-8-sig") as file:
                rules = tomllib.loads(file.read()).get("rule", ())
            found = [(rule["decision"], _pattern_of(rule)) for rule in rules if _is_about_commands(rule)]
        except (OSError, ValueError, KeyError, TypeError, AttributeError, re.error):
            found = [("ask_user", None)]
        yield from (("deny" if said == "deny" else "ask", pattern) for said, pattern in found if said != "allow")


def _is_about_commands(rule: dict[str, Any]) -> bool:
    names = rule.get("toolName", "*")
    fits = {"*", _SHELL_TOOL, "ShellTool"}.intersection([names] if isinstance(names, str) else names)
    return bool(fits) and "mcpName" not in rule and rule.get("modes") != ["plan"]


def _pattern_of(rule: dict[str, Any]) -> str | None:
    if prefixes := rule.get("commandPrefix"):
        listed = [prefixes] if isinstance(prefixes, str) else prefixes
        return "|".join(rf"{re.escape(_as_json(prefix)[1:-1])}(?!\w)" for prefix in listed)
    pattern = rule.get("commandRegex") or rule.get("argsPattern")
    return re.compile(pattern).pattern if pattern else None


def _own_decision(workspace: str, texts: Sequence[str]) -> Decision | None:
    inputs = [f'{{"command":{_as_json(text)}}}' for text in texts]
    found = {said for said, pattern in _restrictions(workspace) if any(re.search(pattern or "", i) for i in inputs)}
    return "deny" if "deny" in found else "ask" if found else None


def _as_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _rules(wrapper: str) -> str:
    """Each has the lowest priority of the user's tier, and none holds in plan mode."""
    start = shlex.quote(wrapper)
    allowed = ((f"{start} run", '"default", '), (f"exec {start} run", '"default", '), (f"{start} edit", ""))
    return "".join(
        f'\n[[rule]]\ntoolName = "{_SHELL_TOOL}"\ncommandPrefix = {_as_json(prefix)}\n'
        f'decision = "allow"\npriority = 0\nmodes = [{modes}"autoEdit"]\n'
        for prefix, modes in allowed
    )


def _listing(input: Input, cwd: str) -> Iterator[Touch]:
    return (listing_start(path, input) for path in _readings(optional_text(input, "dir_path") or "."))


def _search(input: Input, cwd: str) -> Iterator[Touch]:
    glob = optional_text(input, "include_pattern")
    # It runs ripgrep, git grep, grep or its own code. They agree only on how a name ends, and not on its case.
    names = names_picked_by(glob) if glob and glob[0] not in "!:" else ()
    tree = Tree(include=tuple(map(_any_case, includes(map(name_part, names)))), exclude_dirs=(".git",), partial=True)
    return (Touch(Read, path, tree) for path in _readings(optional_text(input, "dir_path") or "."))


def _read(input: Input, cwd: str) -> Iterator[Touch]:
    return (Touch(Read, path) for path in _readings(input["file_path"])[1:])


def _write(input: Input, cwd: str) -> Iterator[Touch]:
    return (Touch(Write, path) for path in _readings(input["file_path"])[1:])


def _replace(input: Input, cwd: str) -> Iterator[Touch | Action]:
    yield from _write(input, cwd)
    path = input["file_path"]
    if input.get("old_string") and not path.startswith("/") and not os.path.exists(lexical(path, cwd)):
        # Gemini then looks through the project for a file whose path ends like this one.
        yield Write(Dynamic(path), Dynamic(path), mentions=(Mention(lexical(path, cwd), lexical(path, cwd)),))


def _readings(path: str) -> list[str]:
    """`path`, then what else Gemini may take it for: it drops a leading `@` or `file://`, and decodes `%` escapes."""
    ways = [path, f"./{path}"] if path.startswith("~") else [path]
    if path.startswith("@"):
        ways.append(path[1:].lstrip("/\\") or path)
    if path.startswith("file://"):
        ways.append("/" + path[7:].partition("/")[2])
    if "%" in path:
        from urllib.parse import unquote

        for _ in range(3):  # a path may be resolved, and so decoded, more than once
            ways += map(unquote, ways.copy())
    return list(dict.fromkeys(ways))


def _read_many(input: Input, cwd: str) -> Iterator[Touch | Action]:
    """Each of `include` is a glob that ignores case, or a file's very name."""
    import glob

    patterns = input.get("include")
    if type(patterns) is not list or not all(type(each) is str and 0 < len(each) <= MAX_PATH for each in patterns):
        raise InvalidInput("`include` must be a list of paths or globs")
    for pattern in (checked_text(each, "include").replace("\\", "/") for each in patterns):
        parts = pattern.split("/")
        plain = next((at for at, part in enumerate(parts) if re.search(r"[*?\[{(]", part)), len(parts))
        top, rest = "/".join(parts[:plain]) or ("/" if pattern[0] == "/" else "."), "/".join(parts[plain:])
        tops = dict.fromkeys((top, *glob.glob(_any_case(top), root_dir=cwd, include_hidden=True)))
        if rest and os.path.isfile(lexical(pattern, cwd)):
            yield Touch(Read, pattern)
        elif not rest:
            yield from (Touch(Read, path) for path in tops)
        elif ".." in rest or re.search(r"\(|^\{.*/|\{.*\.[,}]|\.\{", rest.replace("*.{", "*{")):
            yield Read(Dynamic(pattern), Dynamic(pattern))
        else:
            tree = Tree(include=tuple(map(_any_case, includes(names_picked_by(rest)))), follow="all", partial=True)
            tree = tree if "**" in rest else replace(tree, max_depth=rest.count("/") + 1)
            yield from (Touch(Read, path, tree) for path in tops)


def _any_case(pattern: str) -> str:
    return "".join(f"[{c.lower()}{c.upper()}]" if c.lower() != c.upper() else c for c in pattern)


def _prompt_urls(input: Input, cwd: str) -> Iterator[Action]:
    """Gemini fetches each word of the prompt that holds `://`."""
    urls = dict.fromkeys(word for word in re.split(f"[{JS_SPACE}]+", optional_text(input, "prompt")) if "://" in word)
    if not urls and not input.get("url"):
        raise InvalidInput("`prompt` holds no URL")
    if len(urls) > MAX_PATHS:
        raise InvalidInput(f"`prompt` is past the limit of {MAX_PATHS:,} URLs")
    return (Fetch(host_of(url)) for url in urls)


_TOOLS = (
    host_tool("run_shell_command", "execute", "command", command="command", cwd="dir_path"),
    host_tool("read_file", "readonly", "file_path", reads="file_path", implies=_read),
    host_tool("write_file", "write", "file_path", writes="file_path", implies=_write),
    host_tool("replace", "write", "file_path", writes="file_path", implies=_replace),
    host_tool("read_many_files", "readonly", implies=_read_many),
    host_tool("grep_search", "readonly", implies=_search),
    *(host_tool(name, "readonly", implies=_listing) for name in ("glob", "list_directory")),
    host_tool("web_fetch", "readonly", url="url", implies=_prompt_urls),
    *fileless_tools("readonly", "ask_user enter_plan_mode write_todos update_topic complete_task"),
    *fileless_tools("readonly", "list_background_processes read_background_output google_web_search"),
    *fileless_tools(None, "invoke_agent activate_skill exit_plan_mode"),
)
_FIELDS = {
    "run_shell_command": "command description dir_path is_background delay_ms additional_permissions",
    "read_file": "file_path start_line end_line",
    "write_file": "file_path content",
    "replace": "file_path instruction old_string new_string allow_multiple",
}

HOST = Host(
    name="gemini",
    title="Gemini CLI",
    program="gemini",
    tools=with_fields(_TOOLS, _FIELDS),
    shells=lambda: ("bash",),
    event="BeforeTool",
    read_payload=_read_payload,
    answer=_answer,
    can_ask=_can_ask,
    project=lambda: os.getenv("GEMINI_PROJECT_DIR"),
    settings=_SETTINGS,
    obstacles=_obstacles,
    sandbox=SandboxSupport(
        tool=_SHELL_TOOL,
        obstacles=_sandbox_obstacles,
        rules_file="policies/gatepost.toml",
        rules=_rules,
        own_decision=_own_decision,
    ),
    history=HistorySources(
        prompt="BeforeAgent", output="AfterTool", read_prompt=_read_prompt, read_output=_read_output
    ),
    stop=usual_stop,
    doctor_note=("Gemini CLI runs no hook in a folder that it does not trust", "see its `/permissions`"),
)
