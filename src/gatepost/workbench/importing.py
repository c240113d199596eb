"""What `import` does for every coding agent: it turns translated rules into a policy, and lists what is left out."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from gatepost.audit import default_redactor
from gatepost.engine.state import GateState
from gatepost.errors import PolicyError
from gatepost.rules.command_patterns import quote
from gatepost.rules.rule import Rule
from gatepost.shell.syntax import RESERVED
from gatepost.text import brief
from gatepost.verdicts import Decision
from gatepost.workbench import toml_text
from gatepost.workbench.accidents import classes_to_carve_out
from gatepost.workbench.arbitrary_code import arbitrary_command_allowed_by, idle_wrapper

EFFECTS: tuple[Decision, ...] = ("deny", "ask", "allow")


class Skipped(Struct, frozen=True):
    """An entry of the settings that is left out of the policy."""

    place: str
    entry: str
    why: str
    help: str = ""
    fatal: bool = False
    """Without it, the policy would let through what the settings stop."""


class Imported(Struct, frozen=True):
    """The policy's text, how many rules it has, and what was left out."""

    policy: str
    rules: int
    skipped: list[Skipped]
    notes: dict[str, list[str]]
    """The comments on rules in the text, by their `match`."""


class Translation(Struct, frozen=True):
    """One of a coding agent's rules in gatepost's terms."""

    effect: Decision
    match: str = ""
    tools: tuple[str, ...] = ()
    when: dict[str, Any] | None = None
    note: str = ""
    is_exception: bool = False
    """It is a `!` rule, which makes an exception to the rules before it."""
    takes_exceptions: bool = False
    is_relative: bool = False
    """Its path starts at each of Claude Code's working directories."""
    exceptions: list[str] = field(default_factory=list)

    def checked(self) -> Translation:
        """Raises `PolicyError` if the rule would not load."""
        Rule(self.effect, [self.match] if self.match else (), tool=self.tools, when=self.when)
        return self


def prefix_rule(effect: Decision, words: Sequence[str], note: str, state: GateState) -> Translation:
    """The rule for the commands that start with exactly these words."""
    if not all(word and toml_text.is_writable(word) for word in words):
        raise PolicyError("one of its words is empty, or is not text")
    if words[0] in RESERVED:
        raise PolicyError(f"`{words[0]}` is part of the shell's syntax, and gatepost's rules are about commands")
    if effect == "allow" and default_redactor(" ".join(words)) != " ".join(words):
        raise PolicyError("it holds a secret", help="change that secret, as it is saved in plain text")
    if effect == "allow" and "=" in words[0]:
        raise PolicyError("it starts with a variable")
    rule = Translation(effect, f"Bash({' '.join(map(quote, words))} *)", note=note).checked()
    refuse_idle_wrapper(rule, state)
    return rule


def refuse_idle_wrapper(rule: Translation, state: GateState) -> None:
    if rule.effect == "allow" and rule.match and (wrapper := idle_wrapper(Rule("allow", rule.match), state)):
        why = f"gatepost judges the command that `{wrapper}` starts, so this would allow nothing"
        raise PolicyError(why, help=f"allow those commands; `{wrapper}` needs no rule")


def skipped_for(error: PolicyError, place: str, entry: Any, *, fatal: bool) -> Skipped:
    return Skipped(place, shown(entry), default_redactor(error.problem.rpartition("`: ")[2]), error.help, fatal)


def as_policy(
    rules: list[Translation],
    skipped: list[Skipped],
    head: list[str],
    state: GateState,
    settings: Mapping[str, Any] | None = None,
) -> Imported:
    """Write the policy, beneath a comment of the lines in `head`."""
    lost = (f"NOT ENFORCED: {each.place} `{each.entry}`: {each.why}." for each in skipped if each.fatal)
    text = toml_text.comment([*head, *lost]) + toml_text.lines({"version": 1, **(settings or {})})
    text += "".join(_as_toml(rules, state))
    notes = {rule.match: own for rule in rules if rule.match and (own := _notes(rule, state))}
    return Imported(text, len(rules), skipped, notes)


def shown(entry: Any) -> str:
    """An entry on one line, with its secrets masked."""
    masked = default_redactor(entry)
    return brief(masked if isinstance(masked, str) else json.dumps(masked, default=str), 200)


def _as_toml(rules: list[Translation], state: GateState) -> Iterator[str]:
    """The plain rules as three lists, and then a `[[rules]]` table for each of the others."""
    for rule in rules:
        if rule.effect == "allow" and rule.match:
            rule.exceptions.extend(classes_to_carve_out(rule.match, state, guess=True))
    for effect in EFFECTS:
        if plain := [rule for rule in rules if rule.effect == effect and rule.match and not rule.exceptions]:
            yield "\n" + toml_text.rule_list(effect, ((rule.match, _notes(rule, state)) for rule in plain))
    for rule in (rule for rule in rules if rule.exceptions or not rule.match):
        parts = {"match": rule.match, "tool": rule.tools, "when": rule.when, "except": rule.exceptions}
        table = {"effect": rule.effect} | {key: value for key, value in parts.items() if value}
        yield f"\n{toml_text.comment(_notes(rule, state))}[[rules]]\n{toml_text.lines(table)}"


def _notes(rule: Translation, state: GateState) -> list[str]:
    allows = rule.effect == "allow" and rule.match
    if allows and (example := arbitrary_command_allowed_by(Rule("allow", rule.match), state)):
        return [f"Risk: this amounts to running anything, such as `{example}`."]
    return [rule.note] if rule.note else []
