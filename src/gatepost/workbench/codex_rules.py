"""Turns a file of Codex's rules into a policy. An allow rule may come out narrower, but never wider."""

from __future__ import annotations

from itertools import product
from math import prod
from typing import Any

from gatepost.engine.state import GateState
from gatepost.errors import PolicyError
from gatepost.hosts.agents.codex import RuleCall, read_rules
from gatepost.verdicts import Decision
from gatepost.workbench.importing import Imported, Skipped, Translation, as_policy, prefix_rule, skipped_for

_EFFECTS: dict[str, Decision] = {"allow": "allow", "prompt": "ask", "forbidden": "deny", "deny": "deny"}
_MAX_PREFIXES = 1000


def import_codex_rules(text: str, name: str, state: GateState) -> Imported:
    try:
        calls = read_rules(text)
    except SyntaxError as error:
        place = f"{name}:{error.lineno}" if error.lineno else name
        raise PolicyError(f"that is not a file of Codex's rules: {error.msg}", place=place) from error
    rules: list[Translation] = []
    skipped: list[Skipped] = []
    pinned = [call.arguments.get("name") for call in calls if call.arguments and call.name == "host_executable"]
    for call in calls:
        only_allows = call.arguments is not None and call.arguments.get("decision", "allow") == "allow"
        try:
            rules += _translate(call, pinned, state)
        except PolicyError as error:
            skipped.append(skipped_for(error, f"line {call.line}", call.text, fatal=not only_allows))
    head = [f"Imported from {name}.", "Codex runs what it allows outside its sandbox. For that here, use `outside`."]
    return as_policy(rules, skipped, head, state)


def _translate(call: RuleCall, pinned: list[Any], state: GateState) -> list[Translation]:
    if call.arguments is None:
        raise PolicyError("it is not a call with plain, named arguments", help="write its rules out one by one")
    if call.name == "host_executable":
        return []
    if call.name not in ("prefix_rule", "network_rule"):
        raise PolicyError(f"gatepost has nothing like `{call.name}`")
    if (effect := _EFFECTS.get(str(call.arguments.get("decision", "allow")))) is None:
        raise PolicyError("its decision is not `allow`, `prompt` or `forbidden`")
    note = str(call.arguments.get("justification", ""))
    if call.name == "network_rule":
        if effect == "allow":
            raise PolicyError("it is for one protocol, and gatepost's rule would be for all")
        return [Translation(effect, f"WebFetch(domain:{call.arguments.get('host')})", note=note).checked()]
    pattern = call.arguments.get("pattern")
    choices = [word if isinstance(word, list) else [word] for word in pattern] if isinstance(pattern, list) else []
    if not choices or not all(words and all(isinstance(word, str) for word in words) for words in choices):
        raise PolicyError("its pattern is not a list of words")
    if prod(map(len, choices)) > _MAX_PREFIXES:
        raise PolicyError(f"its alternatives are past the limit of {_MAX_PREFIXES:,} commands")
    if effect == "allow" and any(program in pinned for program in choices[0]):
        raise PolicyError("`host_executable` says which files that program may be, and gatepost cannot")
    return [prefix_rule(effect, words, note, state) for words in product(*choices)]
