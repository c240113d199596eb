"""One of Claude Code's permission rules, in gatepost's terms. An allow may come out narrower, never wider."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct

from gatepost.audit import default_redactor
from gatepost.errors import PolicyError
from gatepost.rules.rule import Rule
from gatepost.shell.syntax import RESERVED
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.verdicts import Decision
from gatepost.workbench.toml_text import is_writable

_WINDOWS_PATH = re.compile(r"(?<![\w/])(?:[A-Za-z]:(?:\\|/(?!/))|/{1,2}[a-zA-Z]/(?:Users|Program|Windows))|^//[c-e]/")
_VARIABLES_ONLY = re.compile(r"""(?:[A-Za-z_]\w*=(?:"[^"]*"|'[^']*'|[^\s"'])*\s*)+\*?""")
_EXPANSION = re.compile(r"(?<!\\)(?:\$[\w{(@*#?!'-]|`)")
_PARAMETER = re.compile(r"([A-Za-z_]\w*)\s*:\s*(.+)", re.DOTALL)
_FILE_TOOLS = {"Read": "Read", "Edit": "Edit"}
_IDLE_FILE_TOOLS = {"Write": "Edit", "MultiEdit": "Edit", "NotebookEdit": "Edit", "Glob": "Read", "Grep": "Read"}
"""Claude Code never matches a path on these. As a deny, each still says what its author meant."""
_NAMING_FIELDS = {"Agent": "subagent_type", "Task": "subagent_type", "Skill": "skill"}
_SIDE_FIELDS = {
    "Bash": ("run_in_background", "timeout", "description", "dangerouslyDisableSandbox"),
    "Read": ("offset", "limit", "pages"),
    "Edit": ("replace_all",),
    "WebFetch": ("prompt",),
}


class Translation(Struct, frozen=True):
    match: str = ""
    tools: tuple[str, ...] = ()
    when: dict[str, Any] | None = None
    note: str = ""
    carves: bool = False
    """It is a `!` rule, which makes an exception to the rules before it."""
    carvable: bool = False


def translate(text: object, effect: Decision, anchor: str) -> list[Translation]:
    """`anchor` is the folder that a path with one leading `/` starts in. Raises `PolicyError` with why not."""
    if not isinstance(text, str) or not is_writable(text):
        raise PolicyError("it is not text")
    if effect == "allow" and default_redactor(text) != text:
        raise PolicyError("it holds a secret", help="change that secret, as it is saved in plain text")
    tool, opened, rest = text.strip().partition("(")
    if opened and not rest.endswith(")"):
        raise PolicyError("it does not end with `)`")
    body = re.sub(r"\\([()\\])", r"\1", rest[:-1]).strip()  # the escapes with which Claude Code saves a rule
    if opened and not body:
        raise PolicyError("its parentheses are empty")
    readings = [_with_pattern(tool, body, effect, anchor) if opened else _whole_tool(tool, effect)]
    if tool == "Bash" and readings[0].when and body.endswith(":*"):  # `timeout` is a parameter, and a command too
        readings.append(Translation(f"Bash({_command(body, effect)})"))
    for found in readings:
        Rule(effect, [found.match] if found.match else (), tool=found.tools, when=found.when)
    return readings


def _whole_tool(tool: str, effect: Decision) -> Translation:
    if effect != "allow":
        return Translation(tool)
    if re.search(r"[*?\[]", tool) and not re.fullmatch(r"mcp__[\w-]+?__[\w*-]+", tool):
        raise PolicyError("Claude Code ignores a wildcard in an allowed tool's name")
    if tool == "Bash":
        return Translation("Bash(*)")
    if tool in BUILT_IN_TOOLS:
        raise PolicyError("Claude Code has no such tool, and gatepost has")
    return Translation(tool)


def _with_pattern(tool: str, body: str, effect: Decision, anchor: str) -> Translation:
    parameter = _PARAMETER.fullmatch(body)
    if tool.startswith("mcp__"):
        raise PolicyError("Claude Code skips an MCP rule that has parentheses", help="name the tool alone")
    patterned = tool in (*_SIDE_FIELDS, *_IDLE_FILE_TOOLS, "PowerShell", "Skill")
    if parameter and (parameter[1] in _SIDE_FIELDS.get(tool, ()) or not (patterned or parameter[2] == "*")):
        if effect == "allow" and tool != "Bash":
            raise PolicyError("Claude Code matches a parameter only in a deny or an ask")
        if effect != "allow":
            note = "`*` matches text: a number or a flag in this field asks." * ("*" in parameter[2])
            return Translation(tools=_names(tool), when={parameter[1]: _condition(parameter[2])}, note=note)
    if tool == "Bash":
        return Translation(f"Bash({_command(body, effect)})")
    if tool in _FILE_TOOLS or tool in _IDLE_FILE_TOOLS:
        return _file(tool, body, effect, anchor)
    if body == "*":
        return _whole_tool(tool, effect)
    if tool == "WebFetch":
        return Translation(f"WebFetch({body})")
    if tool in _NAMING_FIELDS and " " not in (name := re.sub(r"[: ]\*$", "", body)):
        condition = _skill_condition(name, body) if tool == "Skill" and effect != "allow" else _text_condition(name)
        return Translation(tools=_names(tool), when={_NAMING_FIELDS[tool]: condition})
    raise PolicyError(f"gatepost has no patterns for `{tool}`", help=f"name `{tool}` alone, for every call of it")


def _names(tool: str) -> tuple[str, ...]:
    return ("Agent", "Task") if tool in ("Agent", "Task") else (tool,)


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
    # `dd if=:*` stops in the middle of a word. Whoever denied that meant the rest of the word too.
    gap = "" if effect != "allow" and re.search(r"\w[=./:]:\*$", body) else " "
    pattern = f"{body[:-2].rstrip()}{gap}*" if body.endswith(":*") else body
    first = pattern.split()[0]
    unquoted = re.sub(r"""("(?:[^"\\]|\\.)*")|'[^']*'""", lambda found: found[1] or "", pattern)
    bare = re.sub(r'"(?:[^"\\]|\\.)*"|\\.', "", unquoted)
    fragment = (first in RESERVED and first != "time") or first.startswith(("#", "__NEW_LINE", "@", "(", "EOF"))
    mistakes = (
        (effect == "allow" and re.search(r"[^\S \t]", bare.replace("\n", "")), "it holds an unusual space"),
        (body == ":*", "its command is empty"),
        (fragment or "\n" in bare, "it is a piece of a script, not a command"),
        (_WINDOWS_PATH.search(pattern) or re.match(r"\S*\w\\\w", first), "it holds a Windows path"),
        (effect == "allow" and _VARIABLES_ONLY.fullmatch(pattern), "it sets a variable and names no command"),
        (
            _EXPANSION.search(re.sub(r"(?<!\S)\$(?:HOME|\{HOME\})(?=[/\s]|$)", "", unquoted)),
            "it depends on an expansion",
        ),
    )
    if why := next((why for wrong, why in mistakes if wrong), None):
        raise PolicyError(why)
    return pattern


def _file(tool: str, body: str, effect: Decision, anchor: str) -> Translation:
    carves, path = body.startswith("!"), body.removeprefix("!")
    grants = effect == "allow" or carves
    if _WINDOWS_PATH.search(path) or re.search(r"\\[\w.\\]", path):
        raise PolicyError("it holds a Windows path", help="write the path as it is on this system")
    if grants and tool in _IDLE_FILE_TOOLS:
        raise PolicyError(f"Claude Code never matches a path on `{tool}`", help=f"use `{_IDLE_FILE_TOOLS[tool]}(…)`")
    if carves and (effect == "allow" or path.startswith(("/", "~"))):
        raise PolicyError("`!` works only on the relative paths of a deny or an ask")
    relative = not path.startswith(("/", "~/")) and path != "~"
    if grants:
        path = path.replace("{", "\\{")  # gitignore has no braces
    if path.startswith("/") and not path.startswith("//"):
        path = anchor + path
    elif relative and not path.startswith(("./", "../", "**", "$")) and "/" in path.rstrip("/"):
        any_depth = not grants and re.fullmatch(r"[^/]+/\*\*", path)
        path = f"**/{path}" if any_depth else f"./{path}"
    head = _FILE_TOOLS.get(tool) or _IDLE_FILE_TOOLS[tool]
    note = "" if tool in _FILE_TOOLS else f"Claude Code never matched this as `{tool}(…)`; here it holds."
    # Nothing can be let back in from a folder that is itself shut out.
    return Translation(
        f"{head}({path})", note=note, carves=carves, carvable=relative and "*" in path.rpartition("/")[2]
    )
