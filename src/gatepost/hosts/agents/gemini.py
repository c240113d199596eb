"""Gemini CLI."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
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
    SettingsLayout,
    read_usual_payload,
    setting,
    text_field,
    typed_prompt,
    usual_stop,
)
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
_ANCESTORS = 4
_INTERACTIVE = ("-i", "--prompt-interactive", "--acp", "--experimental-acp")


def _can_ask() -> bool:
    """Whether the Gemini that started this process has anyone to ask. True if /proc does not show one.

    A headless Gemini waits for ever on an ask, and its payload does not say that it is headless.
    """
    process = os.getppid()
    try:
        for _ in range(_ANCESTORS):
            with open(f"/proc/{process}/cmdline", errors="replace") as file:
                words = file.read().split("\0")
            program = next((word for word in words[1:] if not word.startswith("-")), "")
            if {"gemini", "gemini.js"} & {os.path.basename(words[0]), os.path.basename(program)}:
                return _is_interactive(process, {word.partition("=")[0] for word in words})
            with open(f"/proc/{process}/stat", errors="replace") as file:
                process = int(file.read().rpartition(")")[2].split()[1])
    except OSError:
        pass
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


def _answer(decision: Decision | None, reason: str) -> Payload:
    if decision is None:
        return {}  # given nothing, Gemini would read its answer from standard error
    return {"decision": decision, "reason": reason} | ({"systemMessage": reason} if decision == "ask" else {})


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    for path in dict.fromkeys((_SETTINGS.path(workspace), _SETTINGS.path(None))):
        data = read(path)
        if setting(data, "hooksConfig", "enabled") is False:
            yield UsageError("`hooksConfig.enabled` turns every hook off", place=path, help="remove that setting")
        disabled = setting(data, "hooksConfig", "disabled")
        if isinstance(disabled, list) and (hook.handler.get("name") or hook.handler["command"]) in disabled:
            yield UsageError("`hooksConfig.disabled` lists the hook", place=path, help="take it off that list")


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
    history=HistorySources(
        prompt="BeforeAgent", output="AfterTool", read_prompt=_read_prompt, read_output=_read_output
    ),
    stop=usual_stop,
    doctor_note=("Gemini CLI runs no hook in a folder that it does not trust", "see its `/permissions`"),
)
