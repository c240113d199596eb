"""Parsing rule strings, such as `Bash(git log *)`, into targets."""

from __future__ import annotations

import re

from gatepost.actions import Delete, Read, Write
from gatepost.errors import PolicyError, nearest
from gatepost.paths.urls import normal_host
from gatepost.rules.file_classes import Disposable, Scratch, Toolchain
from gatepost.rules.targets import (
    DESTRUCTIVE,
    SECRET,
    Command,
    Domain,
    FileKinds,
    Known,
    MiswrittenRule,
    Paths,
    Sandboxed,
    Target,
    ToolName,
)
from gatepost.text import brief
from gatepost.verdicts import Decision

MAX_LENGTH = 10_000
_FILE_HEADS: dict[str, FileKinds] = {"read": (Read,), "edit": (Write,), "write": (Write,), "delete": (Delete,)}
_FILE_CLASSES: dict[str, tuple[str, Target]] = {
    "@disposable": ("Delete", Disposable()),
    "@scratch": ("Edit", Scratch()),
    "@toolchain": ("Read", Toolchain()),
}
_HEADS = ("Bash", "Read", "Edit", "Write", "Delete", "WebFetch")
_CLASSES: dict[str, Target] = {
    "@known": Known(),
    "@sandboxed": Sandboxed(),
    "@destructive": DESTRUCTIVE,
    "@secret": SECRET,
}


def parse_target(text: object, effect: Decision) -> Target:
    """What the rule string `text` is about, in a rule with this effect."""
    if not isinstance(text, str):
        raise PolicyError(f"a rule must be a string, not `{brief(repr(text))}`", help="write one such as `Bash(ls *)`")
    try:
        return _parse(text.strip(), effect)
    except PolicyError as error:
        raise PolicyError(f"`{brief(text)}`: {error.problem}", help=error.help) from None


def parse_tool_name(text: object) -> ToolName:
    if not isinstance(text, str) or not re.fullmatch(r"[\w*?\[\]!.:/@+-]+", text):
        fix = "write a tool's name, or a rule such as `Bash(git status)` or `Read(src/**)`"
        raise PolicyError("that is not a tool's name", help=fix)
    return _miswritten(text) or ToolName(text)


def _miswritten(text: str) -> MiswrittenRule | None:
    """A name that is more likely a path, or a rule with another mark in place of its parentheses."""
    if text.startswith((".", "/", "**/")) or (text.endswith("/**") and ":" not in text):
        head, mark, rest = "Read", ":", text
    else:
        head, mark, rest = re.split(r"([:\[/]|$)", text, maxsplit=1)
    known = next((own for own in _HEADS if own.lower() == head.lower()), None)
    if not rest or not (known or mark == ":"):
        return None
    body = rest.removesuffix("]") if mark == "[" else rest
    meant = f"WebFetch(domain:{body.removeprefix('domain:')})" if known == "WebFetch" else f"{known}({body})"
    try:
        return MiswrittenRule(text, head, meant, _parse(meant, "deny")) if known else MiswrittenRule(text, head)
    except PolicyError:
        return MiswrittenRule(text, head)


def _parse(text: str, effect: Decision) -> Target:
    if len(text) > MAX_LENGTH:
        raise PolicyError(f"it is past the limit of {MAX_LENGTH:,} characters")
    head, parenthesis, rest = text.partition("(")
    if not parenthesis:
        return parse_tool_name(text)
    if not rest.endswith(")"):
        raise PolicyError("it does not end with `)`", help="close the parenthesis")
    kind, body = head.strip().lower(), rest[:-1].strip()
    if ")" in body and re.match(rf"""(?i)[^()'"\\]*\)[\s,;]*(?:{"|".join(_HEADS)})\(""", body):
        raise PolicyError("it is several rules in one string", help="give each rule its own quotes")
    if kind == "bash":
        return _command(body)
    if kind in _FILE_HEADS:
        if found := _file_class(kind, body):
            return found
        return Paths(body, _FILE_HEADS[kind], restricts=effect != "allow", asks=effect == "ask")
    if kind == "webfetch":
        return _domain(body, effect)
    fix = f"{nearest(head.strip(), _HEADS)} (to match a tool's input, use `tool` and `when`)"
    raise PolicyError(f"`{head.strip()}` takes no pattern", help=fix)


def _command(body: str) -> Target:
    if not body.startswith("@"):
        return Command(body)
    if body.lower() not in _CLASSES:
        raise PolicyError(f"`{body}` is no class of commands", help=nearest(body, _CLASSES))
    return _CLASSES[body.lower()]


def _file_class(head: str, body: str) -> Target | None:
    """The class that `body` names. Any other word with an `@` is a file's name, as `@types` is."""
    if body.lower() not in _FILE_CLASSES:
        return None
    own_head, target = _FILE_CLASSES[body.lower()]
    if head != own_head.lower():
        raise PolicyError(f"`{body}` is a class of `{own_head}`", help=f"write `{own_head}({body.lower()})`")
    return target


def _domain(body: str, effect: Decision) -> Domain:
    label, _, pattern = body.partition(":")
    marked = pattern.strip().replace("*", "w0ld")  # so that the rest is read as any host is
    host = normal_host(marked) if label.strip().lower() == "domain" else None
    if not host:
        raise PolicyError("it does not name a host", help="write `WebFetch(domain:example.org)`, with no port or path")
    return Domain(host.replace("w0ld", "*"), asks=effect == "ask")
