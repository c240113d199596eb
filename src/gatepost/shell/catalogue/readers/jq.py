"""jq: the files that it is given, and its filter, which cannot write or run but can load files and the environment."""

from __future__ import annotations

import re

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.readers.scripts import NO_EFFECTS, Scanner, ScriptEffects, Unreadable
from gatepost.shell.catalogue.reading import Reading, environment_secrets, may_be_several

_LOADERS = ("import", "include", "modulemeta")
_ENVIRONMENT = ("env", "ENV", "$ENV")  # jq 1.6 lets a blank follow the `$`.

_TOKEN = regex(r"(?s)\#[^\n]*|\.\.|[0-9]+\.?|[.$]?[A-Za-z_][A-Za-z0-9_]*|\S")
_VARIABLE = regex(r"(?<![\w.$\"])(?:env|\$ENV)(?:\.(\w+)|\s*$)")
_STRING_PART = regex(r'(?s)(?:[^"\\]|\\[^(])*("|\\\()?')
_OPENERS = {")": "(", "]": "[", "}": "{"}
_INTERPOLATION = "\\("
_NOT_UNDERSTOOD = "the jq filter is not understood"


def jq(reading: Reading) -> None:
    files = reading.operands
    if files and not reading.has("-f"):
        program, files = files[0], files if may_be_several(files[0]) else files[1:]
        # A filter cannot start a program. What is in doubt is what it prints, such as the environment.
        if isinstance(program, Dynamic) or analyse(program).doubts:
            reading.understood = False
        if type(program) is str and ("env" in program or "ENV" in program):
            reading.secrets += environment_secrets(_VARIABLE.findall(program))
    for file in files:
        if reading.has("--args", "--jsonargs") and type(file) is str:
            reading.file_if_exists("read", file)  # It is a file only if it comes before the option.
        else:
            reading.file("read", file)


def analyse(script: str) -> ScriptEffects:
    if not any(word in script for word in _LOADERS + _ENVIRONMENT):
        return NO_EFFECTS
    notes = Scanner()
    try:
        code = _code(script)
    except Unreadable as stop:
        return ScriptEffects(doubts=(str(stop),))
    for (before, _), (token, inside), (after, _) in zip([("", ""), *code], code, [*code[1:], ("", "")], strict=False):
        if inside == "{" and before in ("{", ",") and after == ":" and token.islower():
            continue  # An object's key.
        if token in _LOADERS:
            notes.doubts.append("the jq filter loads other files")
        elif token in _ENVIRONMENT and not re.fullmatch(r"\.\w+", after):
            notes.doubts.append("the jq filter may print the whole environment")
    return notes.effects()


def _code(script: str) -> list[tuple[str, str]]:
    """Each token outside strings and comments, with the innermost bracket that is open there."""
    code = []
    opened = [""]
    at = 0
    while match := _TOKEN.search(script, at):
        token, at = match[0], match.end()
        if token[0] == "#":
            if "\r" in token or token.endswith("\\"):
                raise Unreadable("the jq filter has a comment that versions of jq end differently")
            continue
        code.append((token, opened[-1]))
        if token == '"' or (token == ")" and opened[-1] == _INTERPOLATION):
            if token == ")":
                opened.pop()
            part = _STRING_PART.match(script, at)
            if not part or not part[1]:
                raise Unreadable(_NOT_UNDERSTOOD)
            at = part.end()
            if part[1] == _INTERPOLATION:
                opened.append(_INTERPOLATION)
        elif token in ("(", "[", "{"):
            opened.append(token)
        elif token in _OPENERS and opened.pop() != _OPENERS[token]:
            raise Unreadable(_NOT_UNDERSTOOD)
    return code
