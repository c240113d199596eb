"""The `Host` record, which holds all that is particular to one coding agent."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from gatepost.errors import UsageError
from gatepost.paths.workspace import canonical
from gatepost.tools.spec import Tool
from gatepost.verdicts import Cause, Decision, Verdict

Payload: TypeAlias = Mapping[str, Any]
"""The JSON object that a host sends its hook."""


class HookEvent(Struct, frozen=True, kw_only=True):
    """One call, in the same form whichever host it came from."""

    tool: str
    input: Any
    cwd: str
    session_id: str | None
    call_id: str | None
    planning: bool
    """The host is in its own plan mode."""
    may_allow: bool = True
    """False if an allow would skip more than a prompt about what the gate has judged."""
    host_knows_more: bool = False
    """The host may ask about this call for what the gate cannot see, so a mode's table is no ground to skip that."""
    starts_commands: bool = False
    """The host may run commands for this call that skip the hook, as it does those in a skill."""
    asks_before_edits: bool = False
    transcript: str | None = None
    """The file in which the host records the session."""

    def may_pass_on(self, verdict: Verdict) -> bool:
        """Whether the host may be told to skip its own prompt."""
        if self.host_knows_more and verdict.deciding.cause is Cause.MODE and verdict.decision == "allow":
            return self.may_allow and verdict.mode == "bypass-permissions"
        return self.may_allow


class HistoryEvent(Struct, frozen=True):
    """An event that has no call to judge, and only adds to the session's history."""

    name: str
    cwd: str
    payload: Payload


class SettingsLayout(Struct, frozen=True, kw_only=True):
    """Where a host keeps its hooks, and how it wants them written."""

    folder: str
    variable: str = ""
    """The environment variable that moves the user's folder."""
    variable_is_home: bool = False
    """That variable names the folder above `folder`, and not `folder` itself."""
    file: str
    project_file: str
    project_folder: str = ""
    """Its folder in a project, if that is not `folder`."""
    is_flat: bool = False
    """The file has a `version`, and an event lists its hooks directly, not in groups."""
    minute: int = 60
    """One minute, in the unit of the host's timeouts."""
    extras: Mapping[str, Any] = {}
    """More keys for the hook's entry."""
    has_comments: bool = False
    reads_bom: bool = False
    plugin: str = ""
    """For a host with no hooks, the file of the plugin that reads these settings and runs the hook."""

    def user_folder(self) -> str:
        moved = os.environ.get(self.variable)
        if moved and not self.variable_is_home:
            return os.path.abspath(moved)
        if self.folder.startswith(".config/") and (config := os.environ.get("XDG_CONFIG_HOME")):
            return os.path.abspath(config + self.folder.removeprefix(".config"))
        return os.path.abspath(os.path.join(moved or os.path.expanduser("~"), self.folder))

    def path(self, project: str | None) -> str:
        """The file for `project`, or else the user's."""
        if project:
            return f"{project}/{self.project_folder or self.folder}/{self.project_file}"
        return f"{self.user_folder()}/{self.file}"


def typed_prompt(payload: Payload) -> str:
    """The part of a prompt that a person typed.

    A subagent's prompt is a model's. Hosts also send notices as prompts, each in a tag such as `<task-notification>`.
    """
    prompt = payload.get("prompt")
    if type(prompt) is not str or payload.get("agent_id"):
        return ""
    return re.split(r"<(?:[a-z]+[-_][\w-]+|channel)[\s>]", prompt, maxsplit=1)[0]


class HistorySources(Struct, frozen=True, kw_only=True):
    """The hook events that carry what a session may have to remember."""

    prompt: str
    output: str
    """It comes after a tool call has run."""
    read_prompt: Callable[[Payload], str] = typed_prompt
    read_output: Callable[[Payload], Any] = lambda payload: payload.get("tool_response")
    prompting_tools: tuple[str, ...] = ()
    """The tools with which the model can have a prompt sent later. No event tells such a prompt from the user's."""


class WrappedCommand(Struct, frozen=True, kw_only=True):
    """A command as it comes to the wrapper."""

    line: str
    session: str
    text: str
    """What the shell is to run: the line, with whatever the host has put around it."""
    line_start: int = 0
    """The place in `text` before which the host only sets the shell up."""
    result_file: str | None = None
    """A new file that `text` must be able to write for the host."""


class SandboxSupport(Struct, frozen=True, kw_only=True):
    """How a host comes to run its commands through the wrapper, the script that confines them.

    Either a `variable` names the wrapper to the host, or the hook rewrites each line. Then the host gets `rules`
    that let the wrapper start, or else it `needs_allow`.
    """

    tool: str
    """The one that runs shell lines."""
    ruled_out: str = ""
    """Why the host can have no sandbox, if so."""
    shell: Callable[[], str] = lambda: "bash"
    obstacles: Callable[[str, str, HookEvent | None], Iterable[UsageError]] = lambda wrapper, workspace, event: ()
    """What in its own settings keeps commands out of the sandbox, given the wrapper, the workspace and any call."""
    session: Callable[[HookEvent], str] = lambda event: event.session_id or ""
    denies_files: Callable[[Any], bool] = lambda settings: False
    """Whether its settings deny files by rules that hold for its tools, but not for a script in the sandbox."""

    variable: str = ""
    script_start: str = ""
    """The wrapper's first lines."""
    read_command: Callable[[str], WrappedCommand] | None = None

    rules_file: str = ""
    """Its path in the user's folder."""
    rules: Callable[[str], str] = str
    """The text of that file, given the wrapper."""
    needs_allow: bool = False
    """The host asks about the wrapper unless the hook allows, and drops the rewrite when the hook asks."""
    own_decision: Callable[[str, Sequence[str]], Decision | None] = lambda workspace, texts: None
    """The strictest of the host's deny and ask rules that may match a line or its commands. It errs towards a match."""


class InstalledHook(Struct, frozen=True):
    """gatepost's hook, as a settings file holds it."""

    path: str
    group: int
    position: int
    """Its place in the group. In a flat file, each hook is a group of its own."""
    matcher: Any
    handler: dict[str, Any]
    program: str
    options: str
    """What a person added to the command."""
    event: str

    @property
    def confines(self) -> bool:
        return "--sandbox" in self.options.split()

    @property
    def sees_all(self) -> bool:
        return self.matcher in (None, "", "*", ".*")


class Host(Struct, frozen=True, kw_only=True):
    """One coding agent."""

    name: str
    title: str
    program: str
    """The command that starts it."""
    tools: tuple[Tool, ...]
    """A tool that is not listed counts as able to do anything. To judge a call, use `tools_in`."""
    common_names: tuple[str, ...] = ()
    """Those that anyone's tool may have, such as `sql`. A call of one is not taken for this host's by its name."""
    shells: Callable[[], tuple[str, ...]]
    """The shells that may run its commands, as far as this process can tell."""
    event: str
    """The name of the hook event that comes before a tool call."""
    read_payload: Callable[[Payload], HookEvent]
    has_other_hook: Callable[[Payload], bool] = lambda payload: False
    """Whether the agent that sent the event runs this hook beside another of gatepost's that judges it."""
    answer: Callable[[Decision | None, str, Payload | None], Payload | None]
    """What the hook prints for a decision, its reason and any new input. With no decision, the host decides."""
    can_ask: Callable[[], bool]
    """Whether it can put a hook's ask to the person."""
    project: Callable[[], str | None]
    """Its project folder. The event's `cwd` will not do, as the model can move that."""
    settings: SettingsLayout
    obstacles: Callable[[InstalledHook, str, Callable[[str], Any]], Iterable[UsageError]]
    """What in its own settings keeps the hook from running, given the workspace and a reader of settings files."""
    history: HistorySources | None = None
    stop: Callable[[str], Payload] | None = None
    """What to add to a denial so that the host also ends its turn, given the reason. None if it has no way to."""
    sandbox: SandboxSupport
    doctor_note: tuple[str, str] | None = None
    """A caveat for `doctor` to show once the hook is installed, and its fix."""
    uninstall_warning: str = ""
    """Shown when the hook is removed from beside other hooks."""

    def is_on_machine(self) -> bool:
        return is_program(self.program) or os.path.isdir(self.settings.user_folder())

    def tools_in(self, shells: Sequence[str] = ()) -> tuple[Tool, ...]:
        """Its tools, with their commands run by one of `shells`. Left out, those are the ones that it may use here."""
        shells = shells or self.shells()
        return tuple(replace(tool, shells=shells) if tool.command else tool for tool in self.tools)


def read_usual_payload(payload: Payload) -> HookEvent:
    """Read the fields that most hosts have taken over from Claude Code."""
    tool = text_field(payload, "tool_name")
    if not tool or "tool_input" not in payload:
        raise UsageError("the hook's input lacks `tool_name` or `tool_input`")
    return HookEvent(
        tool=tool,
        input=payload["tool_input"],
        cwd=canonical(text_field(payload, "cwd") or "."),
        session_id=text_field(payload, "session_id"),
        call_id=text_field(payload, "tool_use_id"),
        planning=payload.get("permission_mode") == "plan",
        transcript=text_field(payload, "transcript_path"),
    )


def usual_stop(reason: str) -> Payload:
    return {"continue": False, "stopReason": reason}


def text_field(payload: Payload, name: str) -> str | None:
    value = payload.get(name)
    if value is not None and (type(value) is not str or "\0" in value or len(value) > 4096):
        raise UsageError(f"`{name}` in the hook's input is not a name or a path")
    return value


def setting(value: Any, *keys: str) -> Any:
    """The value beneath these keys in a host's settings, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_program(name: str) -> bool:
    """Whether a path, or a bare name on `PATH`, leads to a program. `shutil.which` is slow for a hook to import."""
    paths = [name] if "/" in name else (f"{folder}/{name}" for folder in os.get_exec_path())
    return any(os.path.isfile(path) and os.access(path, os.X_OK) for path in paths)
