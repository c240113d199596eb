"""What a jq filter does beyond filtering. It cannot write or run, but it can load files and the environment."""

from __future__ import annotations

import re

from gatepost.shell.catalogue.scripts import NO_EFFECTS, Notes, ScriptEffects, Unreadable

_LOADERS = ("import", "include", "modulemeta")
_ENVIRONMENT = ("env", "ENV", "$ENV")  # jq 1.6 lets a blank follow the `$`.

_TOKEN = r"(?s)\#[^\n]*|\.\.|[0-9]+\.?|[.$]?[A-Za-z_][A-Za-z0-9_]*|\S"
_STRING_PART = r'(?s)(?:[^"\\]|\\[^(])*("|\\\()?'
_OPENERS = {")": "(", "]": "[", "}": "{"}
_INTERPOLATION = "\\("
_NOT_UNDERSTOOD = "the jq filter is not understood"


def analyse(script: str) -> ScriptEffects:
    if not any(word in script for word in _LOADERS + _ENVIRONMENT):
        return NO_EFFECTS
    notes = Notes()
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
    next_token, string_part = re.compile(_TOKEN).search, re.compile(_STRING_PART).match
    code = []
    opened = [""]
    at = 0
    while match := next_token(script, at):
        token, at = match[0], match.end()
        if token[0] == "#":
            if "\r" in token or token.endswith("\\"):
                raise Unreadable("the jq filter has a comment that versions of jq end differently")
            continue
        code.append((token, opened[-1]))
        if token == '"' or (token == ")" and opened[-1] == _INTERPOLATION):
            if token == ")":
                opened.pop()
            part = string_part(script, at)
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
