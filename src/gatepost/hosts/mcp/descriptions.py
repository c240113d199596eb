"""A server's tools and resources, as the gate sees them."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

from mcp import types
from msgspec.structs import replace

from gatepost.actions import Kind
from gatepost.engine.judging import judge
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import PolicyError, describe
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.hosts.mcp import filesystem
from gatepost.hosts.mcp.definitions import KEYS, Change, Definition
from gatepost.rules.rule import Rule
from gatepost.rules.syntax import parse_tool_name
from gatepost.rules.targets import ToolName
from gatepost.steps import run_blocking
from gatepost.tools.spec import Input, InvalidInput, Tool, Validation
from gatepost.verdicts import Cause


def tool_name(server: str, name: str) -> str:
    return f"mcp__{server}__{name}"


def spec_of(listed: types.Tool, server: str, state: GateState, *, is_filesystem: bool) -> Tool:
    """What the policy says of a tool, with the server's schema, and with its annotations as far as they count."""
    name, hints = tool_name(server, listed.name), listed.annotations or types.ToolAnnotations()
    tool = state.tools.get(name)
    if tool is None:
        kind: Kind = _trusted_kind(hints) if server in state.policy.settings.trust_annotations else "execute"
        tool = Tool(name=name, kind=kind, confined=False)
    changes: dict[str, Any] = {"input_schema": listed.input_schema, "validate": None}
    if is_filesystem:
        known = filesystem.traits(listed.name, frozenset(HostTool(listed.input_schema).parameters))
        changes |= {"implies": known.get("implies")} if tool.fields else known
    if hints.destructive_hint:
        changes["destructive"] = True
    try:
        return replace(tool, **changes)
    except PolicyError as error:
        return tool_that_refuses(name, describe(error))


def definition_of(listed: types.Tool) -> Definition:
    whole = listed.model_dump(by_alias=True, mode="json", exclude_none=True)
    return {key: whole[key] for key in KEYS if key in whole}


def as_accepted(change: Change) -> types.Tool:
    """What a client is shown of a changed tool. It gets no output schema, which results may no longer fit."""
    return types.Tool.model_validate({"inputSchema": {}, **change.before, "name": change.tool, "outputSchema": None})


def with_change(tool: Tool, change: Change) -> Tool:
    """The model goes by the earlier schema. Held to the new one, its call could never reach a person."""
    return replace(tool, change="; ".join(change.lines), validate=Validation(dict))


def _trusted_kind(hints: types.ToolAnnotations) -> Kind:
    if hints.read_only_hint:
        return "readonly"
    return "write" if hints.destructive_hint is False and hints.open_world_hint is False else "execute"


def tool_that_refuses(name: str, why: str) -> Tool:
    """A tool that takes no input, so that a call of it is denied and audited like any other."""

    def validate(input: Input) -> Input:
        raise InvalidInput(why)

    return Tool(name=name, kind="execute", validate=Validation(validate))


def is_wholly_denied(tool: Tool, state: GateState) -> bool:
    """Whether no input could get a call of `tool` through."""
    bare = Tool(name=tool.name, kind=tool.kind, destructive=tool.destructive is True)
    verdict = run_blocking(judge(ToolCall(tool.name, {}), state.with_tools([bare]))).verdict
    finding = verdict.deciding
    if verdict.decision != "deny" or finding.fault:
        return False
    entries = list(state.policy.entries())
    if finding.rule:
        rules = (entry.rule for entry in entries if entry.name == finding.rule and entry.rule.effect == "deny")
        return any(not rule.is_conditional and _is_about(rule, bare) for rule in rules)
    spared = any(entry.rule.effect != "deny" and _is_about(entry.rule, tool) for entry in entries)
    if finding.cause is Cause.MODE:  # plan mode spares only commands
        return not (tool.command and spared)
    return finding.cause is Cause.DEFAULT and not spared


def _is_about(rule: Rule, tool: Tool) -> bool:
    if rule.tool and not any(parse_tool_name(glob).fits_generously(tool.name) for glob in rule.tool):
        return False
    fits = (t.fits_generously(tool.name) if isinstance(t, ToolName) else bool(tool.fields) for t in rule.targets)
    return not rule.targets or any(fits)


def paths_of_uri(uri: str) -> list[str]:
    """Each path that a server may take a `file:` URI for. Empty for any other."""
    scheme, _, rest = uri.strip().partition(":")
    if scheme.lower() != "file":
        return []
    tidy = rest.translate({9: None, 10: None, 13: None, ord("\\"): "/"})  # as browsers' URL parser does
    ways = [rest, tidy, tidy.partition("#")[0].partition("?")[0]]
    # `file://a/b` is `/b` on the host `a`; but many servers just cut the prefix off.
    ways = [path for way in ways for path in _without_host(way)]
    return list(dict.fromkeys(filter(None, (*ways, *map(unquote, ways)))))


def _without_host(rest: str) -> list[str]:
    if not rest.startswith("//"):
        return [rest]
    return [rest[2:], "/" + rest[2:].partition("/")[2], rest[2:].lstrip("/")]
