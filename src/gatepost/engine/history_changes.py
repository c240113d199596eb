"""What a call, the user's words and a tool's output each change in a history. Nothing here has a side effect."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from gatepost.actions import Unknown
from gatepost.engine.judging import working_folder
from gatepost.engine.limits import TOPICS, in_history, interrupts
from gatepost.engine.state import GateState, ToolCall
from gatepost.history import MAX_TEXT, USER, Change, History, Notes, topic_of_texts
from gatepost.rules.call import Call
from gatepost.rules.earlier import (
    BITS,
    CALLED,
    CONFIRMED,
    MATCHED,
    MAYBE,
    NO,
    SALT,
    UNSEEN,
    YES,
    HistoryNeeds,
    how_matched,
    salt_of,
)
from gatepost.rules.rule import Rule, parse_effect
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import InvalidInput, Validation

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Charge

_NEVER_SEEN = 2**40
"""In `UNSEEN`, for a tool whose outputs nobody counted."""
UNKNOWN_PAST = Change(incomplete=frozenset((CALLED, TOPICS["calls"], topic_of_texts(USER))))
"""For a session that goes on with a conversation of which it cannot learn what has happened."""


def analyse_past_call(given: ToolCall, state: GateState) -> Call:
    """A call that has already run. If its input cannot be analysed, it may have done anything."""
    try:
        input = copy_input(given.input)
        tool = state.tools.get(given.tool)
        is_users_code = tool and isinstance(tool.validate, Validation) and tool.validate.is_users_code
        return state.analyse(given.tool, input, working_folder(given, state), input if is_users_code else None)
    except InvalidInput as error:
        return replace(replace(state, tools={}).analyse(given.tool, {}), actions=(Unknown(str(error)),))


def still_holds(call: Call, charges: Sequence[Charge], needs: HistoryNeeds, history: History) -> bool:
    """Whether a verdict that was given on `call.history` would be the same on this later one."""
    if history is call.history:
        return True
    if any(how_matched(key, history) != how_matched(key, call.history) for key in needs.after):
        return False
    return all(charge.restricts or not in_history(charge, history).restricts for charge in charges)


def is_noted(call: Call, history: History) -> bool:
    """Whether a call would add nothing to this history, under a policy that has no `after`, `from` or limit."""
    bits = CONFIRMED
    for action in call.actions:
        bits |= BITS.get(type(action), 0)
    return (
        history.on(CALLED).get(call.name, 0) & bits == bits
        and history.on(UNSEEN).get(call.name) == _NEVER_SEEN
        and history.topics.keys().isdisjoint((MATCHED, TOPICS["repeats"], TOPICS["refusals"]))
        and not call.tool.aliases
    )


def for_passed_call(call: Call, charges: Sequence[Charge], needs: HistoryNeeds, history: History) -> Change:
    """The change for a call that may now run. It holds all that could make a later verdict stricter."""
    bits = sum({BITS.get(type(action), 0) for action in call.actions})
    names = [name for name in (call.name, *call.tool.aliases) if name.isprintable()]
    unseen = history.on(UNSEEN).get(call.name, 0) + 1 if needs.wants(call.name) else _NEVER_SEEN
    notes = {
        CALLED: {name: history.on(CALLED).get(name, 0) | bits for name in names},
        UNSEEN: {call.name: unseen} if call.name in names else {},
        MATCHED: _matches(call, needs, history, "deny"),
        **for_charges(charges, history).notes,
        TOPICS["repeats"]: _in_a_row("repeats", charges, history),
        TOPICS["refusals"]: dict.fromkeys(history.on(TOPICS["refusals"])),
    }
    return Change(_new_in(notes, history), incomplete=frozenset(() if call.name in names else (CALLED,)))


def for_confirmed_call(call: Call, needs: HistoryNeeds, history: History) -> Change:
    """The further change once nothing can stop the call, which is all that an allow rule's `after` goes by."""
    bits = history.on(CALLED).get(call.name)
    called = {} if bits is None else {call.name: bits | CONFIRMED}
    return Change(_new_in({CALLED: called, MATCHED: _matches(call, needs, history, "allow")}, history))


def for_refused_call(charges: Sequence[Charge], history: History) -> Change:
    """The change for a call that was refused. An interrupt ends a row of refusals, so that the session can go on."""
    refused = [charge for charge in charges if charge.limit.counts == "refusals"]
    counts = history.on(TOPICS["refusals"])
    refusals = {c.budget: counts.get(c.budget, 0) + c.amount for c in refused}
    ended = dict.fromkeys(charge.budget for charge in refused if interrupts(charge))
    notes = {TOPICS["repeats"]: _in_a_row("repeats", charges, history), TOPICS["refusals"]: refusals | ended}
    return Change(_new_in(notes, history))


def for_charges(charges: Iterable[Charge], history: History, sign: int = 1) -> Change:
    """The change that charges the session's own budgets or, with a `sign` of -1, gives that back."""
    topic = TOPICS["calls"]
    own = (charge for charge in charges if charge.limit.counts == "calls" and not charge.limit.window)
    return Change({topic: {c.budget: max(0, history.on(topic).get(c.budget, 0) + sign * c.amount) for c in own}})


def for_new_rules(needs: HistoryNeeds, history: History) -> Change:
    """The change after which every call is matched against these rules' `after`, whichever session makes it."""
    return Change(_new_in({MATCHED: {key: how_matched(key, history) for key in needs.after}}, history))


def for_user_text(text: str, history: History) -> Change:
    """The change for the user's words. They begin a new request, and so end any row of repeats or refusals."""
    rows = {topic: dict.fromkeys(history.on(topic)) for topic in (TOPICS["repeats"], TOPICS["refusals"])}
    return _for_texts(USER, text, rows, history)


def for_output(tool: str, output: Any, history: History) -> Change:
    """The change for a tool's output."""
    unseen = history.on(UNSEEN).get(tool, 0)
    counted = {tool: unseen - 1 or None} if 0 < unseen < _NEVER_SEEN else {}
    return _for_texts(tool, output, {UNSEEN: counted}, history) if tool.isprintable() else Change()


def _for_texts(source: str, value: Any, notes: Notes, history: History) -> Change:
    from gatepost.texts import digests_of

    lost = Change(_new_in(notes, history), incomplete=frozenset((topic_of_texts(source),)))
    try:
        texts = list(dict.fromkeys(filter(None, _texts_in(value))))
    except Exception:  # The output is any object of the tool's, which may hold itself or fail to print.
        return lost
    if sum(map(len, texts)) > MAX_TEXT:
        return lost
    if not texts:
        return Change(lost.notes)
    salt = salt_of(history) or os.urandom(16).hex()
    digests = [digests_of(text, salt) for text in texts]
    if sum(map(len, digests)) > MAX_TEXT:
        return lost
    return Change(_new_in({**notes, SALT: {salt: 1}}, history), {source: digests})


def _texts_in(value: Any) -> Iterator[str]:
    """Each text and number in an output, on its own, so that no value can span two of them."""
    if isinstance(value, str | int | float):
        yield from () if isinstance(value, bool) else (str(value),)
        yield from _texts_in(_unescaped(value)) if isinstance(value, str) else ()
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
    elif value is not None and not isinstance(value, bytes):
        dump = getattr(value, "model_dump", None)
        yield from _texts_in(dump() if callable(dump) else msgspec.to_builtins(value, enc_hook=_as_plain))


def _unescaped(text: str) -> Any:
    """The data in a JSON text whose escapes hide some of its words. Frameworks and MCP servers give outputs so."""
    if len(text) > MAX_TEXT or "\\" not in text or not text.lstrip().startswith(("[", "{")):
        return None
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None


def _as_plain(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


def _matches(call: Call, needs: HistoryNeeds, history: History, effect: str) -> dict[str, int]:
    """A string that was once needed is matched for good, since a rule may come back or belong to a child."""
    found = {}
    for key in needs.after.union(history.on(MATCHED)):
        found[key] = how = how_matched(key, history)
        if how == YES or not key.startswith(effect):
            continue
        rule = _rule_of(key)
        if effect == "allow":
            found[key] = YES if any(rule.allows(action, call) for action in call.actions) else how
        else:
            matches = filter(None, (rule.restricts(action, call) for action in call.actions))
            found[key] = max(how, max((YES if match.certain else MAYBE for match in matches), default=NO))
    return found


@lru_cache(maxsize=1024)
def _rule_of(key: str) -> Rule:
    effect, _, text = key.partition(" ")
    return Rule(parse_effect(effect), text)


def _in_a_row(counts: str, charges: Sequence[Charge], history: History) -> dict[str, int | None]:
    """The rows that this call adds to. It ends all others."""
    rows = history.on(TOPICS[counts])
    longer = {c.budget: rows.get(c.budget, 0) + c.amount for c in charges if c.limit.counts == counts}
    return {**dict.fromkeys(rows), **longer}


def _new_in(notes: Notes, history: History) -> Notes:
    """Those of the notes that change something, since most calls change nothing and need then write nothing."""
    new = {}
    for topic, values in notes.items():
        if values and (changed := {k: v for k, v in values.items() if history.on(topic).get(k) != v}):
            new[topic] = changed
    return new
