"""git's settings, many of which name a program that git will run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import FileUse
from gatepost.shell.catalogue.options import parse
from gatepost.shell.catalogue.reading import Reading, certain_start
from gatepost.text import brief

_HARMLESS = regex(
    r"(?:color|advice|column)\.[\w.-]+|user\.(?:name|email)|init\.defaultbranch|pull\.(?:rebase|ff)"
    r"|core\.(?:quotepath|autocrlf|safecrlf|eol|filemode|abbrev|ignorecase|longpaths|whitespace)"
    r"|diff\.(?:noprefix|mnemonicprefix|renames|renamelimit|algorithm|context|colormoved)"
    r"|log\.(?:date|decorate|follow)|status\.(?:short|branch|showuntrackedfiles)|grep\.linenumber"
    r"|merge\.(?:conflictstyle|ff)|rebase\.(?:autostash|autosquash)|fetch\.prune|push\.autosetupremote|gc\.auto",
    re.IGNORECASE | re.ASCII,
)
_TURNED_OFF = frozenset(
    {"core.pager=cat", "core.pager=", "core.editor=true", "core.fsmonitor=false", "commit.gpgsign=false"}
)
_LOOKS = ("--get", "--get-all", "--get-regexp", "--get-urlmatch", "-l")
_CHANGES = ("--add", "--replace-all", "--unset", "--unset-all", "--rename-section", "--remove-section", "-e")
_VERBS = {"get": False, "list": False, "set": True, "unset": True, "rename-section": True, "remove-section": True}


def check_settings(reading: Reading, settings: Iterable[str]) -> None:
    """Doubt each `key=value` that is not known to be harmless."""
    for setting in settings:
        key, equals, _ = certain_start(setting).partition("=")
        certain = not isinstance(setting, Dynamic)
        if not ((certain or equals) and _HARMLESS.fullmatch(key)) and not (certain and setting in _TURNED_OFF):
            reading.doubt(f"is given the setting `{brief(setting)}`, which may make it run another program")


def config(reading: Reading) -> None:
    words = reading.operands
    # Options end at the first operand, so `git config key --get` sets the key. After a verb they go on.
    if words and words[0] in _VERBS:
        reading.operands = words[:1]
        parse(reading, words, 1)
        words = reading.operands
    if any(isinstance(word, Dynamic) for word in words):
        reading.accounted = False
    if words[:1] == ["edit"]:
        reading.doubt("starts an editor")
    if words and words[0] in _VERBS:
        changes, words = _VERBS[words[0]], words[1:]
    else:
        changes = len(words) > 1 and not reading.has(*_LOOKS)
    if reading.has(*_CHANGES) or not reading.understood or words[:1] == ["edit"]:
        changes = True
    if not changes:
        for name in reading.values("-f"):
            reading.file("read", name, reading.spellings("-f"))
        return
    reading.accounted = False
    sections = reading.has("--rename-section", "--remove-section") or "-section" in "".join(reading.operands[:1])
    harmless = bool(words) and type(words[0]) is str and _HARMLESS.fullmatch(words[0]) and reading.understood
    _write(reading, harmless=bool(harmless) and not sections)


def _write(reading: Reading, harmless: bool) -> None:
    if reading.has("-f"):
        for name in reading.values("-f"):
            reading.file("write", name, reading.spellings("-f"))
    elif harmless:
        return
    elif reading.has("--global"):
        reading.file("write", os.path.expanduser("~/.gitconfig"))
    elif reading.has("--system"):
        reading.file("write", "/etc/gitconfig")
    else:
        reading.files.append(FileUse("write", ".git/config", from_repository_root=True))
