"""Codex."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.errors import UsageError
from gatepost.hosts.hooks.describing_tools import (
    fileless_tools,
    host_tool,
)
from gatepost.hosts.hooks.host import (
    HistorySources,
    HookEvent,
    Host,
    InstalledHook,
    Payload,
    SandboxSupport,
    SettingsLayout,
    is_program,
    read_usual_payload,
    setting,
)
from gatepost.hosts.hooks.patches import patch_effects
from gatepost.paths.workspace import find_workspace, upward
from gatepost.verdicts import Decision

_SETTINGS = SettingsLayout(folder=".codex", variable="CODEX_HOME", file="hooks.json", project_file="hooks.json")
_SYSTEM = "/etc/codex"
_EVENT_KEYS = {"PreToolUse": "pre_tool_use", "PostToolUse": "post_tool_use", "UserPromptSubmit": "user_prompt_submit"}
_NAMESPACES = ("collaboration", "multi_agent_v1")
_AGENT_TOOLS = (
    # A message to another agent can attach an image from the disk.
    *(host_tool(name, None, reads="items.path") for name in ("spawn_agent", "send_input")),
    *fileless_tools(None, "send_message followup_task interrupt_agent close_agent resume_agent"),
    *fileless_tools("readonly", "list_agents wait_agent"),
)


def _answer(decision: Decision | None, reason: str, input: Payload | None) -> Payload | None:
    """Codex takes an ask, or an allow with no new input, for a failure of the hook. So an ask must be a deny."""
    output: dict[str, Any] = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    if decision in (None, "allow"):
        output = {"permissionDecision": "allow", "updatedInput": input} if input else {}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else None


def _shells() -> tuple[str, ...]:
    """The model may name a shell in each call, and the hook is not told which. For any other name, Codex runs `sh`."""
    has_powershell = any(is_program(name) for name in ("pwsh", "powershell", "/usr/local/bin/pwsh"))
    return ("bash", "zsh", "sh", "pwsh") if has_powershell else ("bash", "zsh", "sh")


def _obstacles(hook: InstalledHook, workspace: str, read: Callable[[str], Any]) -> Iterator[UsageError]:
    import tomllib

    path = f"{_SETTINGS.user_folder()}/config.toml"
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = tomllib.loads(file.read())
    except FileNotFoundError:
        config = {}
    except (OSError, ValueError) as error:
        raise UsageError(f"it cannot be read: {error}", place=path, help="mend it") from error
    if False in (setting(config, "features", "hooks"), setting(config, "features", "codex_hooks")):
        yield UsageError("`[features]` turns every hook off", place=path, help="remove that setting")
    folder, name = os.path.split(hook.path)
    keys = (
        f"{way}/{name}:{_EVENT_KEYS[hook.event]}:{hook.group}:{hook.position}"
        for way in (folder, os.path.realpath(folder))
    )
    states = [setting(config, "hooks", "state", key) for key in keys]
    if any(setting(state, "enabled") is False for state in states):
        yield UsageError("it is switched off in Codex", help="start `codex`, type `/hooks`, and switch it on")
    elif all(setting(state, "trusted_hash") != fingerprint(hook) for state in states):
        fix = "start `codex`, type `/hooks`, and trust the gatepost hook"
        yield UsageError("Codex skips the hook, in silence, until you trust it", help=fix)


def fingerprint(hook: InstalledHook) -> str:
    """What Codex records when a person trusts a hook."""
    import hashlib

    handler = {"async": False, "timeout": 600} | hook.handler
    identity = {"event_name": _EVENT_KEYS[hook.event], "hooks": [handler]}
    identity |= {} if hook.matcher is None else {"matcher": hook.matcher}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _sandbox_obstacles(wrapper: str, workspace: str, event: HookEvent | None) -> Iterator[UsageError]:
    """The wrapper runs outside Codex's own sandbox, so it stands in for that only where it is much the same."""
    if event is None:
        return
    turn = _latest_turn(event.transcript)
    sandbox = setting(turn, "sandbox_policy") or {}
    if setting(turn, "approval_policy") == "untrusted":
        yield UsageError("it asks before commands that it does not know")
    elif sandbox.get("type") == "danger-full-access":
        return
    elif sandbox.get("type") != "workspace-write" or sandbox.get("network_access") or sandbox.get("writable_roots"):
        yield UsageError("its own sandbox is not the usual one")
    elif any(entry["access"] not in ("read", "write") for entry in _file_rules(turn)):
        yield UsageError("its own sandbox hides files")


def _file_rules(turn: Any) -> list[Any]:
    return setting(turn, "permission_profile", "file_system", "entries") or []


def _latest_turn(transcript: str | None) -> Any:
    """The settings of the turn in progress. The hook's payload does not give them."""
    import mmap

    with suppress(OSError, ValueError), open(transcript or "", "rb") as file:
        text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        at = len(text)
        while (at := text.rfind(b'"type":"turn_context"', 0, at)) >= 0:
            text.seek(text.rfind(b"\n", 0, at) + 1)
            if (record := json.loads(text.readline())).get("type") == "turn_context":
                return record.get("payload")
    return None


def _login_shell() -> str:
    import pwd

    shell = pwd.getpwuid(os.getuid()).pw_shell
    return shell if os.path.basename(shell) in ("bash", "zsh") else "bash"


def _rules(wrapper: str) -> str:
    patterns = ([wrapper], ["exec", wrapper])
    return "".join(
        f'prefix_rule(pattern={json.dumps(words, ensure_ascii=False)}, decision="allow")\n' for words in patterns
    )


class RuleCall(Struct, frozen=True):
    """One statement in a file of Codex's rules."""

    line: int
    text: str
    name: str = ""
    arguments: dict[str, Any] | None = None
    """None unless it is a call with plain, named arguments."""


def read_rules(text: str) -> list[RuleCall]:
    """The rules are written in Starlark, which has Python's syntax. Raises `SyntaxError`."""
    import ast

    try:
        statements = ast.parse(text).body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError("it cannot be parsed") from error
    calls, lines = [], text.split("\n")
    for statement in statements:
        call = RuleCall(statement.lineno, " ".join(lines[statement.lineno - 1 : statement.end_lineno]))
        match statement:
            case ast.Expr(ast.Call(ast.Name(name), [], keywords)):
                with suppress(ValueError, TypeError):
                    arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                    if "None" not in arguments and len(arguments) == len(keywords):  # no `**`, and no name twice
                        call = replace(call, name=name, arguments=arguments)
        calls.append(call)
    return calls


def _own_decision(workspace: str, texts: Sequence[str]) -> Decision | None:
    """A rule may match if the line has each of its words. So may any in a file that is more than plain rules."""
    line = re.sub(r"""['"\\]""", "", texts[0])
    try:
        patterns = (*_restricting_patterns(workspace), *_required_patterns())
        return "ask" if any(_has_words(line, pattern) for pattern in patterns) else None
    except (OSError, SyntaxError, ValueError, TypeError, KeyError, AttributeError):
        return "ask"


def _restricting_patterns(workspace: str) -> Iterator[Sequence[str | list[str]]]:
    import glob

    # Codex reads a project's folder at each level from the repository's top down to where it was started.
    projects = (f"{top}/{_SETTINGS.folder}" for top in (*upward(workspace), *upward(os.getcwd())))
    for folder in dict.fromkeys((_SETTINGS.user_folder(), *projects, _SYSTEM)):
        for path in glob.glob(f"{glob.escape(folder)}/rules/*.rules"):
            with open(path, encoding="utf-8-sig") as file:
                rules = [call.arguments or {"decision": "unknown"} for call in read_rules(file.read())]
            held = (rule for rule in rules if rule.get("decision", "allow") != "allow" and "host" not in rule)
            yield from (rule.get("pattern", ()) for rule in held)


def _required_patterns() -> Iterator[Sequence[str | list[str]]]:
    """An administrator's rules, which can only forbid or prompt."""
    import tomllib

    with suppress(FileNotFoundError), open(f"{_SYSTEM}/requirements.toml", encoding="utf-8-sig") as file:
        for rule in setting(tomllib.loads(file.read()), "rules", "prefix_rules") or ():
            yield [word.get("token") or word["any_of"] for word in rule["pattern"]]


def _has_words(line: str, pattern: Sequence[str | list[str]]) -> bool:
    choices = ([words] if isinstance(words, str) else words for words in pattern)
    return all(any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", line) for word in words) for words in choices)


HOST = Host(
    name="codex",
    title="Codex",
    program="codex",
    tools=(
        host_tool("Bash", "execute", "command", command="command"),
        host_tool("apply_patch", "write", "command", implies=lambda input, cwd: patch_effects(input, "command")),
        host_tool("view_image", "readonly", "path", reads="path"),
        *fileless_tools("readonly", "update_plan list_agent_models tool_search"),
        *fileless_tools("readonly", "request_user_input get_goal create_goal update_goal"),
        _AGENT_TOOLS[0],
        # Most of these reach a hook with their namespace glued to their name.
        *(
            replace(tool, name=space + tool.name, aliases=(tool.name,))
            for tool in _AGENT_TOOLS
            for space in _NAMESPACES
        ),
    ),
    shells=_shells,
    event="PreToolUse",
    read_payload=read_usual_payload,
    answer=_answer,
    can_ask=lambda: False,
    project=lambda: find_workspace(os.getcwd()),
    settings=_SETTINGS,
    obstacles=_obstacles,
    sandbox=SandboxSupport(
        tool="Bash",
        shell=_login_shell,
        obstacles=_sandbox_obstacles,
        rules_file="rules/gatepost.rules",
        rules=_rules,
        own_decision=_own_decision,
    ),
    history=HistorySources(prompt="UserPromptSubmit", output="PostToolUse"),
    uninstall_warning="Codex trusts hooks by their position\n  help: check your other hooks with `/hooks` in `codex`",
)
