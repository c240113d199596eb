"""Turns a Claude Code settings file into a policy. An allow rule may come out narrower, but never wider."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from msgspec.structs import replace

from gatepost.audit import default_redactor
from gatepost.engine.state import GateState
from gatepost.errors import PolicyError, nearest
from gatepost.paths.globs import escape
from gatepost.shell.syntax import RESERVED
from gatepost.text import brief
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.verdicts import Decision
from gatepost.workbench import toml_text
from gatepost.workbench.importing import (
    EFFECTS,
    Imported,
    Skipped,
    Translation,
    as_policy,
    refuse_idle_wrapper,
    shown,
    skipped_for,
)

Scope = Literal["project", "user"]

_KEYS = (*EFFECTS, "defaultMode", "additionalDirectories")
_DENYING_KEY = re.compile(r"(?i)deny|denied|disallow|ignorePatterns")
_HOSTS_OWN_MODES = ("default", "manual", "acceptEdits", "auto", "bypassPermissions")
"""Claude Code goes on applying these. As a policy's mode, one would ask about commands that it runs unasked."""
_WINDOWS_PATH = re.compile(r"(?<![\w/])(?:[A-Za-z]:(?:\\|/(?!/))|/{1,2}[a-zA-Z]/(?:Users|Program|Windows))|^//[c-e]/")
_VARIABLES_ONLY = re.compile(r"""(?:[A-Za-z_]\w*=(?:"[^"]*"|'[^']*'|[^\s"'])*\s*)+\*?""")
_EXPANSION = re.compile(r"(?<!\\)(?:\$[\w{(@*#?!'-]|`)")
_PARAMETER = re.compile(r"([A-Za-z_]\w*)\s*:\s*(.+)", re.DOTALL)
_UNMATCHED_TOOLS = {"Write": "Edit", "MultiEdit": "Edit", "NotebookEdit": "Edit", "Glob": "Read", "Grep": "Read"}
"""Claude Code never matches a path on these tools. A deny on one still shows intent, so it becomes `Read` or `Edit`."""
_NAMING_FIELDS = {"Agent": "subagent_type", "Task": "subagent_type", "Skill": "skill"}
_PARAMETERS = {
    "Bash": ("run_in_background", "timeout", "description", "dangerouslyDisableSandbox"),
    "Read": ("offset", "limit", "pages"),
    "Edit": ("replace_all",),
    "WebFetch": ("prompt",),
}


def import_settings(settings: Any, name: str, scope: Scope, state: GateState) -> Imported:
    """Write the policy for the parsed `settings`. Raises `PolicyError` if they are not Claude Code's at all."""
    permissions = settings.get("permissions", {}) if isinstance(settings, dict) else None
    if not isinstance(permissions, dict):
        fix = 'the rules go in {"permissions": {"allow": […], "deny": […]}}'
        raise PolicyError("that is not a Claude Code settings file", place=name, help=fix)
    skipped = list(_other_keys(settings, permissions))
    imported: list[Translation] = []
    for effect in reversed(EFFECTS):  # Allows come first, since a lost ask only matters if something is allowed.
        grants = bool(imported) or permissions.get("defaultMode") in ("acceptEdits", "bypassPermissions")
        anchor = "~/.claude" if scope == "user" else "."
        rules, lost = _rules(permissions.get(effect, []), effect, anchor, grants, state)
        imported += rules
        skipped += lost
    if permissions.get("defaultMode") == "dontAsk":  # This mode denies whatever would prompt.
        imported = [replace(rule, effect="deny") if rule.effect == "ask" else rule for rule in imported]
    table: dict[str, Any] = {}
    skipped += _mode(permissions.get("defaultMode"), table)
    skipped += _roots(permissions.get("additionalDirectories", []), table)
    imported += list(_in_each_root(imported, table.get("roots", ())))
    head = [f"Imported from {name}."]
    if scope == "project":
        head.append("Allow rules work only in your own policy, where they hold for every project.")
    return as_policy(imported, skipped, head, state, table)


def _other_keys(settings: Mapping[str, Any], permissions: Mapping[str, Any]) -> Iterator[Skipped]:
    for key, value in permissions.items():
        if key not in _KEYS:
            help, denies = nearest(key, _KEYS), bool(value and _DENYING_KEY.match(key))
            yield Skipped(f"permissions.{brief(key)}", shown(value), "gatepost has no such setting", help, denies)
    for key in [key for key in settings if key in EFFECTS]:
        why = "it stands outside `permissions`"
        yield Skipped(key, shown(settings[key]), why, "move it there", key == "deny")
    for key, value in settings.items():
        for place, entries in () if key in ("permissions", "env", "hooks", *EFFECTS) else _denies_in(key, value):
            yield Skipped(place, shown(entries), "only `permissions` is imported", "write it as deny rules", True)
    if others := [key for key in settings if key not in ("permissions", "$schema", *EFFECTS)]:
        yield Skipped("other settings", shown(", ".join(others)), "only `permissions` is imported")


def _denies_in(key: str, value: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """The lists of things forbidden by other settings, such as `sandbox.filesystem.denyRead`."""
    if isinstance(value, list) and value and _DENYING_KEY.match(key):
        yield brief(key), value
    for inner, item in value.items() if isinstance(value, dict) and depth else ():
        yield from ((f"{brief(key)}.{place}", found) for place, found in _denies_in(inner, item, depth - 1))


def _rules(
    entries: Any, effect: Decision, anchor: str, grants: bool, state: GateState
) -> tuple[list[Translation], list[Skipped]]:
    """Translate one of the three lists. `grants` says whether the settings allow anything."""
    fatal = effect == "deny" or (effect == "ask" and grants)
    if not isinstance(entries, list):
        return [], [Skipped(f"permissions.{effect}", shown(entries), "it is not a list", fatal=fatal)] * bool(entries)
    imported: dict[str, Translation] = {}
    lost = []
    for at, entry in enumerate(entries):
        try:
            for found in _translate(entry, effect, anchor):
                refuse_idle_wrapper(found, state)
                if found.is_exception:
                    _add_exception(found.match, imported.values())
                else:
                    imported[repr(found)] = found  # A repeated rule undoes any `!` rule in between.
        except PolicyError as error:
            exception = isinstance(entry, str) and entry.partition("(")[2].startswith("!")
            lost.append(skipped_for(error, f"permissions.{effect}[{at}]", entry, fatal=fatal and not exception))
    return list(imported.values()), lost


def _add_exception(exception: str, earlier: Iterable[Translation]) -> None:
    rules = [rule for rule in earlier if rule.takes_exceptions and _applies_to(exception, rule.match)]
    if not rules:
        raise PolicyError("no rule before it can have an exception")
    for rule in rules:
        rule.exceptions.append(exception)


def _applies_to(exception: str, match: str) -> bool:
    """Whether an exception can apply to a rule. As in gitignore, `conf/*` has none for files in `conf`'s folders."""
    (head, _, spared), (other, _, path) = exception[:-1].partition("("), match[:-1].partition("(")
    (folder, _, name), spared_folder = path.rpartition("/"), spared.rpartition("/")[0]
    same_folder = bool(spared_folder) and folder in (spared_folder, f"**/{spared_folder.removeprefix('./')}")
    return head == other and (bool(name.strip("*")) or same_folder)


def _mode(mode: Any, table: dict[str, Any]) -> Iterator[Skipped]:
    place = "permissions.defaultMode"
    if mode == "dontAsk":
        table["default"] = "deny"
    elif mode == "plan":
        table["mode"] = "plan"
    elif mode in _HOSTS_OWN_MODES:
        why = "Claude Code goes on applying it, and as a policy's `mode` it would add prompts"
        yield Skipped(place, mode, why, "for another agent, write a `mode` yourself")
    elif mode is not None:
        choices = (*_HOSTS_OWN_MODES, "plan", "dontAsk")
        yield Skipped(place, shown(mode), "gatepost has no such mode", nearest(shown(mode), choices))


def _in_each_root(rules: list[Translation], roots: Iterable[str]) -> Iterator[Translation]:
    """Claude Code holds a deny or an ask on a relative path in each of its additional directories too."""
    for rule in rules:
        head, anchored, path = rule.match.partition("(./")
        for root in roots if anchored and rule.is_relative and rule.effect != "allow" else ():
            start = root if root.startswith(("/", "~")) else f"./{root}"
            yield replace(rule, match=f"{head}({escape(start.rstrip('/'))}/{path}", exceptions=[])


def _roots(folders: Any, table: dict[str, Any]) -> Iterator[Skipped]:
    for at, folder in enumerate(folders if isinstance(folders, list) else [[folders]]):
        plain = isinstance(folder, str) and folder and toml_text.is_writable(folder)
        if plain and not any(char in folder for char in "\\*\0$") and folder[1:2] != ":":
            table.setdefault("roots", []).append(folder)
        else:
            yield Skipped(f"permissions.additionalDirectories[{at}]", shown(folder), "it is not a path on this system")


def _translate(text: object, effect: Decision, anchor: str) -> list[Translation]:
    """Translate one rule, or raise `PolicyError`. `anchor` is where a path with one leading `/` starts."""
    if not isinstance(text, str) or not toml_text.is_writable(text):
        raise PolicyError("it is not text")
    if effect == "allow" and default_redactor(text) != text:
        raise PolicyError("it holds a secret", help="change that secret, as it is saved in plain text")
    tool, opened, rest = text.strip().partition("(")
    if opened and not rest.endswith(")"):
        raise PolicyError("it does not end with `)`")
    body = re.sub(r"\\([()\\])", r"\1", rest[:-1]).strip()  # Claude Code saves a rule with these escapes.
    if opened and not body:
        raise PolicyError("its parentheses are empty")
    readings = [_with_pattern(tool, body, effect, anchor) if opened else _whole_tool(tool, effect)]
    if tool == "Bash" and readings[0].when and body.endswith(":*"):  # `timeout:*` may be a command too.
        readings.append(Translation(effect, f"Bash({_command(body, effect)})"))
    return [found.checked() for found in readings]


def _whole_tool(tool: str, effect: Decision) -> Translation:
    if effect != "allow":
        return Translation(effect, tool)
    if re.search(r"[*?\[]", tool) and not re.fullmatch(r"mcp__[\w-]+?__[\w*-]+", tool):
        raise PolicyError("Claude Code ignores a wildcard in an allowed tool's name")
    if tool == "Bash":
        return Translation(effect, "Bash(*)")
    if tool in BUILT_IN_TOOLS:
        raise PolicyError("Claude Code has no such tool, and gatepost has")
    return Translation(effect, tool)


def _with_pattern(tool: str, body: str, effect: Decision, anchor: str) -> Translation:
    """Translate `Tool(body)`. The body is a command, a path, a host, a name or `parameter:value`."""
    parameter, tools = _PARAMETER.fullmatch(body), ("Agent", "Task") if tool in ("Agent", "Task") else (tool,)
    if tool.startswith("mcp__"):
        raise PolicyError("Claude Code skips an MCP rule that has parentheses", help="name the tool alone")
    patterned = tool in (*_PARAMETERS, *_UNMATCHED_TOOLS, "PowerShell", "Skill")
    if parameter and (parameter[1] in _PARAMETERS.get(tool, ()) or not (patterned or parameter[2] == "*")):
        if effect == "allow" and tool != "Bash":
            raise PolicyError("Claude Code matches a parameter only in a deny or an ask")
        if effect != "allow":
            note = "`*` matches text: a number or a flag in this field asks." * ("*" in parameter[2])
            return Translation(effect, tools=tools, when={parameter[1]: _condition(parameter[2])}, note=note)
    if tool == "Bash":
        return Translation(effect, f"Bash({_command(body, effect)})")
    if tool in ("Read", "Edit", *_UNMATCHED_TOOLS):
        return _file(tool, body, effect, anchor)
    if body == "*":
        return _whole_tool(tool, effect)
    if tool == "WebFetch":
        return Translation(effect, f"WebFetch({body})")
    if tool in _NAMING_FIELDS and " " not in (name := re.sub(r"[: ]\*$", "", body)):
        condition = _skill_condition(name, body) if tool == "Skill" and effect != "allow" else _text_condition(name)
        return Translation(effect, tools=tools, when={_NAMING_FIELDS[tool]: condition})
    raise PolicyError(f"gatepost has no patterns for `{tool}`", help=f"name `{tool}` alone, for every call of it")


def _condition(value: str) -> dict[str, Any]:
    if value in ("true", "false") or re.fullmatch(r"[0-9]{1,15}", value):
        return {"in": [value, int(value) if value.isdecimal() else value == "true"]}
    return _text_condition(value)


def _text_condition(value: str) -> dict[str, Any]:
    return {"glob": re.sub(r"[?\[]", r"[\g<0>]", value)} if "*" in value else {"equals": value}


def _skill_condition(name: str, body: str) -> dict[str, Any]:
    """A skill is called with or without a `/`, and `plugin:*` is all of a plugin's skills."""
    spelled = ".*".join(map(re.escape, name.removeprefix("/").split("*")))
    return {"regex": f"^/?{spelled}{'(:.*)?' * body.endswith(':*')}$"}


def _command(body: str, effect: Decision) -> str:
    """The pattern for a `Bash(…)` rule. Raises for the fragments of scripts that Claude Code sometimes saves."""
    # `dd if=:*` stops in the middle of a word. Whoever denied that meant the rest of the word too.
    gap = "" if effect != "allow" and re.search(r"\w[=./:]:\*$", body) else " "
    pattern = f"{body[:-2].rstrip()}{gap}*" if body.endswith(":*") else body
    first = pattern.split()[0]
    unquoted = re.sub(r"""("(?:[^"\\]|\\.)*")|'[^']*'""", lambda found: found[1] or "", pattern)
    bare = re.sub(r'"(?:[^"\\]|\\.)*"|\\.', "", unquoted)
    fragment = (first in RESERVED and first != "time") or first.startswith(("#", "__NEW_LINE", "@", "(", "EOF"))
    without_home = re.sub(r"(?<!\S)\$(?:HOME|\{HOME\})(?=[/\s]|$)", "", unquoted)
    mistakes = (
        (effect == "allow" and re.search(r"[^\S \t]", bare.replace("\n", "")), "it holds an unusual space"),
        (body == ":*", "its command is empty"),
        (fragment or "\n" in bare, "it is a piece of a script, not a command"),
        (_WINDOWS_PATH.search(pattern) or re.match(r"\S*\w\\\w", first), "it holds a Windows path"),
        (effect == "allow" and _VARIABLES_ONLY.fullmatch(pattern), "it sets a variable and names no command"),
        (_EXPANSION.search(without_home), "it depends on an expansion"),
    )
    if why := next((why for wrong, why in mistakes if wrong), None):
        raise PolicyError(why)
    return pattern


def _file(tool: str, body: str, effect: Decision, anchor: str) -> Translation:
    is_exception, path = body.startswith("!"), body.removeprefix("!")
    grants = effect == "allow" or is_exception
    if _WINDOWS_PATH.search(path) or re.search(r"\\[\w.\\]", path):
        raise PolicyError("it holds a Windows path", help="write the path as it is on this system")
    if grants and tool in _UNMATCHED_TOOLS:
        raise PolicyError(f"Claude Code never matches a path on `{tool}`", help=f"use `{_UNMATCHED_TOOLS[tool]}(…)`")
    if is_exception and (effect == "allow" or path.startswith(("/", "~"))):
        raise PolicyError("`!` works only on the relative paths of a deny or an ask")
    relative = not path.startswith(("/", "~/")) and path != "~"
    if not grants and re.fullmatch(r"\./(?!\.{1,2}(?:/|$)|\*+(?:/|$))[^/]+(?:/|/\*\*)?", path):
        path = f"**/{path[2:]}"  # Claude Code drops the `./`, and a bare name holds at any depth.
    if grants:
        path = path.replace("{", "\\{")  # Claude Code follows gitignore, which has no braces.
    if path.startswith("/") and not path.startswith("//"):
        path = anchor + path
    elif relative and not path.startswith(("./", "../", "**", "$")) and "/" in path.rstrip("/"):
        any_depth = not grants and re.fullmatch(r"[^/]+/\*\*", path)
        path = f"**/{path}" if any_depth else f"./{path}"
    note = f"Claude Code never matched this as `{tool}(…)`; here it holds." if tool in _UNMATCHED_TOOLS else ""
    takes_exceptions = relative and "*" in path.rpartition("/")[2]  # A folder that is denied as a whole has none.
    match = f"{_UNMATCHED_TOOLS.get(tool, tool)}({path})"
    return Translation(
        effect, match, note=note, is_exception=is_exception, takes_exceptions=takes_exceptions, is_relative=relative
    )
