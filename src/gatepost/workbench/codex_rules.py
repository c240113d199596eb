"""Turns a file of Codex's rules into a policy. An allow rule may come out narrower, but never wider."""

from __future__ import annotations

import io
import tokenize
from itertools import pairwise, product
from math import prod
from typing import Any

from gatepost.engine.state import GateState
from gatepost.errors import PolicyError
from gatepost.hosts.agents.codex import RuleCall, read_rules
from gatepost.verdicts import Decision
from gatepost.workbench.importing import Imported, Skipped, Translation, as_policy, prefix_rule, skipped_for

_EFFECTS: dict[str, Decision] = {"allow": "allow", "prompt": "ask", "forbidden": "deny", "deny": "deny"}
_ARGUMENTS = {
    "prefix_rule": {"pattern", "decision", "justification", "match", "not_match"},
    "network_rule": {"host", "protocol", "decision", "justification"},
    "host_executable": {"name", "paths"},
}
_MAX_PREFIXES = 1000


def import_codex_rules(text: str, name: str, state: GateState) -> Imported:
    try:
        calls = read_rules(text)
        _refuse_joined_strings(text)
    except SyntaxError as error:
        place = f"{name}:{error.lineno}" if error.lineno else name
        raise PolicyError(f"that is not a file of Codex's rules: {error.msg}", place=place) from error
    rules: list[Translation] = []
    skipped: list[Skipped] = []
    pinned = [call.arguments.get("name") for call in calls if call.arguments and call.name == "host_executable"]
    for call in calls:
        only_allows = False
        try:
            arguments = _arguments(call)
            only_allows = arguments.get("decision", "allow") == "allow"
            rules += _translate(call.name, arguments, pinned, state)
        except PolicyError as error:
            skipped.append(skipped_for(error, f"line {call.line}", call.text, fatal=not only_allows))
    head = [f"Imported from {name}.", "Codex runs what it allows outside its sandbox. For that here, use `outside`."]
    return as_policy(rules, skipped, head, state)


def _refuse_joined_strings(text: str) -> None:
    """Python would read `["git" "push"]` as one word. Starlark refuses it."""
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    for first, second in pairwise(token for token in tokens if token.type not in (tokenize.NL, tokenize.COMMENT)):
        if first.type == second.type == tokenize.STRING:
            raise SyntaxError("a comma is missing between two words", (None, second.start[0], None, None))


def _arguments(call: RuleCall) -> dict[str, Any]:
    """A rule with no decision allows, so a misspelled `decision` must not pass unseen."""
    if call.arguments is None:
        raise PolicyError("it is not a call with plain, named arguments", help="write its rules out one by one")
    if call.name not in _ARGUMENTS:
        raise PolicyError(f"gatepost has nothing like `{call.name}`")
    if unknown := sorted(call.arguments.keys() - _ARGUMENTS[call.name]):
        raise PolicyError(f"`{call.name}` has no argument `{unknown[0]}`", help="check its spelling")
    return call.arguments


def _translate(name: str, arguments: dict[str, Any], pinned: list[Any], state: GateState) -> list[Translation]:
    if name == "host_executable":
        return []
    if (effect := _EFFECTS.get(str(arguments.get("decision", "allow")))) is None:
        raise PolicyError("its decision is not `allow`, `prompt` or `forbidden`")
    note = str(arguments.get("justification", ""))
    if name == "network_rule":
        if effect == "allow":
            raise PolicyError("it is for one protocol, and gatepost's rule would be for all")
        return [Translation(effect, f"WebFetch(domain:{arguments.get('host')})", note=note).checked()]
    pattern = arguments.get("pattern")
    choices = [word if isinstance(word, list) else [word] for word in pattern] if isinstance(pattern, list) else []
    if not choices or not all(words and all(isinstance(word, str) for word in words) for words in choices):
        raise PolicyError("its pattern is not a list of words")
    if prod(map(len, choices)) > _MAX_PREFIXES:
        raise PolicyError(f"its alternatives are past the limit of {_MAX_PREFIXES:,} commands")
    if effect == "allow" and any(program in pinned for program in choices[0]):
        raise PolicyError("`host_executable` says which files that program may be, and gatepost cannot")
    return [prefix_rule(effect, words, note, state) for words in product(*choices)]
