"""Turns a Gemini CLI policy file into a policy. An allow rule may come out narrower, but never wider."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.engine.state import GateState
from gatepost.errors import PolicyError
from gatepost.hosts.agents.gemini import HOST
from gatepost.verdicts import STRICTNESS, Decision
from gatepost.workbench.importing import Imported, Skipped, Translation, as_policy, prefix_rule, skipped_for

_EFFECTS: dict[str, Decision] = {"allow": "allow", "ask_user": "ask", "deny": "deny"}
_SHELL_TOOLS = ("run_shell_command", "ShellTool")
_OWN_TOOLS = frozenset(tool.name for tool in HOST.tools)
_RENAMED_TOOLS = {"search_file_content": "grep_search"}
_KEYS = ("toolName", "mcpName", "decision", "priority", "commandPrefix", "commandRegex", "denyMessage", "deny_message")
_WIDENING_KEYS = ("allowRedirection", "allow_redirection", "allowCommandSubstitution", "allow_command_substitution")
"""Without these a rule allows less. Any other key narrows it, as `modes` and `argsPattern` do."""
_PLAIN_WORDS = re.compile(r"[\w@%+=:,./ -]+")
_FITS_ONLY_JSON = re.compile(r'(?<!\[)\^|[$"]|\\\\')


class _RankedRule(Struct, frozen=True):
    rule: Translation
    priority: float
    words: tuple[str, ...] | None = None
    """For a rule on commands, those that they start with."""
    is_widened: bool = False
    """It holds in more cases here than in Gemini CLI."""
    place: str = ""


def import_gemini_policy(table: dict[str, Any], name: str, state: GateState) -> Imported:
    entries = table.get("rule")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise PolicyError("that is not a Gemini CLI policy", place=name, help="its rules are `[[rule]]` tables")
    ranked: list[_RankedRule] = []
    skipped = [Skipped(key, key, "only `[[rule]]` is imported", fatal=True) for key in table if key != "rule"]
    for at, entry in enumerate(entries):
        try:
            ranked += (replace(each, place=f"rule[{at}]") for each in _translate(entry, state))
        except PolicyError as error:
            skipped.append(skipped_for(error, f"rule[{at}]", entry, fatal=entry.get("decision") != "allow"))
    for each in ranked:
        each.rule.exceptions.extend(other.rule.match for other in ranked if _is_carved_out(other, each))
    skipped += _lost_priorities(ranked)
    rules = [each.rule for each in ranked]
    if any(rule.effect == "deny" and rule.match == "Bash(*)" and not rule.exceptions for rule in rules):
        rules.append(Translation("deny", _SHELL_TOOLS[0]))  # `Bash(*)` only asks about `$x`, or a bare redirect.
    head = [f"Imported from {name}.", "gatepost has no priorities: the strictest rule that matches wins."]
    return as_policy(rules, skipped, head, state)


def _is_carved_out(looser: _RankedRule, stricter: _RankedRule) -> bool:
    """Whether Gemini lets a narrower rule on commands win over a stricter one."""
    if looser.words is None or stricter.words is None or len(looser.words) <= len(stricter.words):
        return False
    return _wins(looser, stricter) and not looser.is_widened and looser.words[: len(stricter.words)] == stricter.words


def _wins(looser: _RankedRule, stricter: _RankedRule) -> bool:
    return looser.priority > stricter.priority and STRICTNESS[looser.rule.effect] < STRICTNESS[stricter.rule.effect]


def _lost_priorities(ranked: list[_RankedRule]) -> Iterator[Skipped]:
    """The rules that win in Gemini CLI, and that a stricter one covers here."""
    for each in ranked:
        own = each.rule.match
        beaten = (other for other in ranked if own and _wins(each, other) and own not in other.rule.exceptions)
        if wider := next((other for other in beaten if fnmatchcase(own, other.rule.match)), None):
            why = f"the stricter `{wider.rule.match}` ({wider.place}) wins over `{own}`"
            yield Skipped(each.place, f"priority = {each.priority}", why, "give that rule an `except`")


def _translate(entry: dict[str, Any], state: GateState) -> list[_RankedRule]:
    effect, priority = _EFFECTS.get(str(entry.get("decision"))), entry.get("priority")
    if effect is None or not isinstance(priority, int | float):
        raise PolicyError("it needs a `priority`, and a `decision` of `allow`, `ask_user` or `deny`")
    note = str(entry.get("denyMessage", entry.get("deny_message", "")))
    if "mcpName" in entry and effect != "allow":  # Gemini's manual lets `toolName` be left out; its loader does not.
        entry = {"toolName": "*", **entry}
    if narrowing := [key for key in entry if key not in (*_KEYS, *_WIDENING_KEYS)]:
        if effect == "allow" or {"argsPattern", "toolAnnotations"} & entry.keys() or entry.get("modes") == ["plan"]:
            raise PolicyError(f"gatepost has nothing like its `{narrowing[0]}`", help="write the rule yourself")
        note = f"{note} In Gemini CLI, `{narrowing[0]}` narrowed this rule.".lstrip()
    ranked: list[_RankedRule] = []
    for tool in _texts(entry, "toolName"):
        if effect == "allow" and "mcpName" not in entry and not _is_geminis(tool):
            # It may well be another coding agent's name for a tool, such as `Bash`, which the rule would then allow.
            raise PolicyError("it does not name one tool or server that gatepost knows in Gemini CLI")
        if tool not in _SHELL_TOOLS or "mcpName" in entry:
            if {"commandPrefix", "commandRegex"} & entry.keys():
                raise PolicyError("it has a command, but is not about `run_shell_command`")
            rule = Translation(effect, _tool_name(tool, entry.get("mcpName"), effect), note=note)
            ranked.append(_RankedRule(rule.checked(), priority))
            if "mcpName" not in entry and tool != "*" and not _is_geminis(tool):  # It may be a subagent's name.
                when = {"agent_name": {"equals": tool}}
                ranked.append(_RankedRule(Translation(effect, tools=("invoke_agent",), when=when, note=note), priority))
        elif "commandPrefix" in entry:
            for prefix in _texts(entry, "commandPrefix"):
                if not (_PLAIN_WORDS.fullmatch(prefix) and prefix.split()):
                    raise PolicyError("its prefix is more than plain words", help="write the rule yourself")
                ranked.append(
                    _RankedRule(prefix_rule(effect, prefix.split(), note, state), priority, (*prefix.split(),))
                )
        elif "commandRegex" in entry:
            ranked.append(_RankedRule(_regex_rule(effect, str(entry["commandRegex"]), note), priority))
        else:
            ranked.append(_RankedRule(Translation(effect, "Bash(*)", note=note), priority, ()))
    # In a policy, `ShellTool` matches no call, so such a rule must not make an exception to a stricter one.
    is_widened = bool(narrowing) or "ShellTool" in _texts(entry, "toolName")
    return [replace(each, is_widened=is_widened) for each in ranked]


def _is_geminis(tool: str) -> bool:
    return tool in _OWN_TOOLS or tool in _RENAMED_TOOLS or (tool.startswith("mcp_") and "__" not in tool)


def _texts(entry: dict[str, Any], key: str) -> list[str]:
    value = entry.get(key)
    texts: list[Any] = value if isinstance(value, list) else [value]
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise PolicyError(f"its `{key}` is not text, or a list of texts")
    return texts


def _regex_rule(effect: Decision, pattern: str, note: str) -> Translation:
    """Gemini holds the pattern against each command's JSON. Here it may match anywhere in the line, which is more."""
    if effect == "allow" or _FITS_ONLY_JSON.search(pattern):
        raise PolicyError("its regex is matched against JSON", help="write it as a `Bash(…)` rule")
    return Translation(
        effect, tools=("Bash", _SHELL_TOOLS[0]), when={"command": {"regex": f"(?s){pattern}"}}, note=note
    ).checked()


def _tool_name(tool: str, server: object, effect: Decision) -> str:
    if server is not None:
        name = f"mcp__{server}__{tool.removeprefix(f'mcp_{server}_')}"
    elif tool.startswith("mcp_"):  # Any `_` in it may be the one between the server and the tool.
        name = f"mcp__{tool[4:].replace('_', '*')}".replace("**", "*")
    else:
        name = _RENAMED_TOOLS.get(tool, tool)
    if effect == "allow" and not re.fullmatch(r"[\w-]+|mcp__[\w-]+__\*", name):
        raise PolicyError("it does not name one tool or server for certain", help="name the server with `mcpName`")
    return name
