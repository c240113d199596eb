"""The tools of each coding agent, as data. One that is not listed counts as able to do anything."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gatepost.actions import Kind, Read, Write
from gatepost.errors import UsageError, nearest
from gatepost.hosts.agents import readers
from gatepost.tools.inputs import type_name
from gatepost.tools.spec import Input, InvalidInput, Tool


def _tool(name: str, kind: Kind | None, needs: str = "", **traits: Any) -> Tool:
    """`needs` is the field that it cannot do without."""

    def validate(input: Input) -> Input:
        if needs and type(input.get(needs)) is not str:
            found = f"must be a string, not {type_name(input[needs])}" if needs in input else "is missing"
            raise InvalidInput(f"`{needs}` {found}")
        return input

    traits.setdefault("recursive", False)
    side_effect: Any = "pure" if kind == "readonly" else "non_idempotent"
    return Tool(name=name, kind=kind, side_effect=side_effect, confined=False, validate=validate, _quick=True, **traits)


def _fileless(kind: Kind | None, names: str) -> Iterator[Tool]:
    """Tools that touch no file: they keep the agent's notes, or start work that is gated too."""
    return (_tool(name, kind, implies=lambda input, cwd: ()) for name in names.split())


def _claude_code() -> Iterator[Tool]:
    yield _tool("Bash", "execute", "command", command="command")
    yield _tool("Monitor", "execute", command="command", url="ws.url")
    yield _tool("PowerShell", "execute", "command", implies=readers.powershell)
    yield _tool("Read", "readonly", "file_path", reads="file_path", implies=readers.trimmed(Read, "file_path"))
    for name, field in (("Write", "file_path"), ("Edit", "file_path"), ("NotebookEdit", "notebook_path")):
        yield _tool(name, "write", field, writes=field, implies=readers.trimmed(Write, field))
    yield _tool("Glob", "readonly", implies=readers.claude_listing)
    yield _tool("Grep", "readonly", implies=readers.claude_search)
    yield _tool("WebFetch", "readonly", "url", url="url")
    yield from _fileless(
        "readonly",
        "AskUserQuestion EnterPlanMode ToolSearch TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput"
        " ListAgents ReportFindings",
    )
    yield from _fileless(None, "Agent Task TaskStop ExitPlanMode")


def _codex() -> Iterator[Tool]:
    yield _tool("Bash", "execute", "command", command="command")
    yield _tool("apply_patch", "write", "command", implies=readers.patch)
    yield _tool("view_image", "readonly", "path", reads="path")
    yield from _fileless("readonly", "update_plan request_user_input list_agent_models tool_search")
    yield from _fileless(None, "spawn_agent")


def _gemini() -> Iterator[Tool]:
    yield _tool("run_shell_command", "execute", "command", command="command", cwd="dir_path")
    yield _tool("read_file", "readonly", "file_path", reads="file_path", implies=readers.gemini_read)
    yield _tool("write_file", "write", "file_path", writes="file_path", implies=readers.gemini_write)
    yield _tool("replace", "write", "file_path", writes="file_path", implies=readers.gemini_replace)
    yield _tool("read_many_files", "readonly", implies=readers.gemini_read_many)
    yield _tool("grep_search", "readonly", implies=readers.gemini_search)
    for name in ("glob", "list_directory"):
        yield _tool(name, "readonly", implies=readers.gemini_listing)
    yield _tool("web_fetch", "readonly", url="url", implies=readers.prompt_urls)
    yield from _fileless(
        "readonly",
        "ask_user enter_plan_mode write_todos update_topic complete_task"
        " list_background_processes read_background_output",
    )
    yield from _fileless(None, "invoke_agent exit_plan_mode")


_TOOLS: Mapping[str, Callable[[], Iterator[Tool]]] = {"claude-code": _claude_code, "codex": _codex, "gemini": _gemini}
HOSTS = tuple(_TOOLS)


def host_tools(host: str) -> tuple[Tool, ...]:
    """What to pass as a gate's `tools`, so that it understands the calls of `claude-code`, `codex` or `gemini`."""
    if host not in _TOOLS:
        raise UsageError(f"`{host}` is no host", help=nearest(host, HOSTS))
    return tuple(_TOOLS[host]())
