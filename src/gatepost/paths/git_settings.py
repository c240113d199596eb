"""Reading git's configuration without starting git, which would cost a hook a fifth of its time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from gatepost.paths.repository import Checkout
from gatepost.paths.small_files import Files
from gatepost.regexes import regex

_SYSTEM_FILES = ("/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig")
_MAX_FILES = 100
_ITEM = regex(
    r'\[(?P<section>[\w.-]+)(?:\s+"(?:[^"\\\n]|\\.)*+")?\]'
    r'|(?P<key>[A-Za-z][\w-]*+)[ \t]*+(?:=(?P<value>(?:"(?:[^"\\\n]|\\[\s\S])*+"|\\[\s\S]|[^"#;\\\n])*+))?'
    r"|[#;].*+"
)
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b"}


def variables() -> tuple[tuple[str, str], ...]:
    """The part of the environment that bears on git's configuration."""
    names = ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_PARAMETERS"]
    if "GIT_CONFIG_COUNT" in os.environ:
        names += (name for name in os.environ if name.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")))
    return tuple((name, value) for name in names if (value := os.environ.get(name)))


def settings_of(checkout: Checkout, environment: Mapping[str, str], files: Files) -> Iterator[tuple[str, str]]:
    """Each setting that git may read there, as `section.key` in lower case, even if another overrides it.

    The files that hold them come as `include.path`, made absolute. An include counts whatever its condition.
    """
    home = os.path.expanduser("~")
    paths = [
        *_SYSTEM_FILES,
        f"{home}/.gitconfig",
        f"{environment.get('XDG_CONFIG_HOME', f'{home}/.config')}/git/config",
    ]
    paths += (environment[name] for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if name in environment)
    paths += (f"{checkout.common}/config", f"{checkout.git_folder}/config.worktree")

    def following_includes(settings: Iterator[tuple[str, str]], folder: str) -> Iterator[tuple[str, str]]:
        for key, value in settings:
            if key.startswith(("include.", "includeif.")) and key.endswith(".path"):
                paths.append(os.path.join(folder, os.path.expanduser(value)))
            else:
                yield key, value

    yield from following_includes(_in_environment(environment), checkout.top)
    for at, path in enumerate(paths):  # which grows on the way
        if at < _MAX_FILES:
            yield "include.path", path
            yield from following_includes(_in_file(files.text(path)), os.path.dirname(path))


def _in_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, key in environment.items():
        if name.startswith("GIT_CONFIG_KEY_"):
            yield key.lower(), environment.get(name.replace("_KEY_", "_VALUE_"), "")
    for key, value in re.findall(r"'([^'=]+)(?:'='|=)([^']*)'", environment.get("GIT_CONFIG_PARAMETERS", "")):
        yield key.lower(), value


def _in_file(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for item in _ITEM.finditer(text.replace("\r\n", "\n")):
        section = item["section"] or section
        if item["key"] and item["value"] is None:
            yield f"{section}.{item['key']}".lower(), "true"
        elif item["value"]:
            value = re.sub(r'(?s)"|\\(.)', lambda found: _ESCAPES.get(found[1], found[1] or ""), item["value"].strip())
            yield f"{section}.{item['key']}".lower(), value
