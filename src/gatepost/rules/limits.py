"""A limit on how much some calls may spend, and what one call would be charged under it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Literal, TypeVar

from msgspec import Struct

from gatepost.digests import digest_of
from gatepost.durations import Duration, seconds
from gatepost.errors import GatepostError, PolicyError, nearest
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule, Strings, strings
from gatepost.rules.values import as_number, checked_path, value_at, values_at

T = TypeVar("T")

UNIT = 10**6
"""Amounts are counted in millionths, as whole numbers, so that sums are exact."""
MAX_AMOUNT = 10**12
_TOO_MUCH = Decimal(MAX_AMOUNT + 1)
_COUNTS = ("calls", "repeats", "refusals")
_THEN = ("ask", "deny", "interrupt")


class Limit:
    """A cap on the calls that fit `match`: on their number, or on the `sum` of a field. It cannot be changed."""

    source = "policy"
    """Where it comes from, for findings."""

    def __init__(
        self,
        match: Strings = "*",
        *,
        max: float,
        sum: str | None = None,
        counts: Literal["calls", "repeats", "refusals"] = "calls",
        per: Duration | None = None,
        by: str | None = None,
        then: Literal["ask", "deny", "interrupt"] = "ask",
        id: str | None = None,
        description: str | None = None,
    ) -> None:
        if not (match := strings(match, "match")):
            raise PolicyError("`match` is empty", help="leave it out to count every call")
        # A limit only restricts, so it is about a call whenever a deny rule would be.
        self.rule = Rule("deny", match, id=id, description=description)
        self.match, self.id, self.description, self.max, self.per = self.rule.match, id, description, max, per
        self.sum, self.by = _read("sum", sum, checked_path), _read("by", by, _context_key)
        self.window = _read("per", per, seconds)
        """In seconds. None for a limit on one session."""
        self.counts, self.then = _one_of("counts", counts, _COUNTS), _one_of("then", then, _THEN)
        if self.counts != "calls" and (sum, per, by) != (None, None, None):
            raise PolicyError(f"a limit on {self.counts} in a row takes no `sum`, `per` or `by`")
        number = as_number(max)
        if number is None or not 0 <= number <= MAX_AMOUNT:
            raise PolicyError(f"it must be a number from 0 to {MAX_AMOUNT:,}", place="max")
        self.ceiling = -_millionths(number.copy_negate())

    def __setattr__(self, name: str, value: object) -> None:
        if "ceiling" in vars(self):  # the last to be set
            raise AttributeError("a limit cannot be changed")
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"Limit({self.name!r}, max={self.max!r})"

    @property
    def name(self) -> str:
        """How findings and the audit log refer to it."""
        return self.rule.name

    @property
    def terms(self) -> str:
        """What it allows, in words."""
        if self.counts != "calls":
            return f"{self.max} {'identical calls' if self.counts == 'repeats' else 'refusals'} in a row"
        amount = f"{self.max} in `{self.sum}`" if self.sum else f"{self.max} call{'s' * (self.max != 1)}"
        period = "a session" if self.per is None else self.per if isinstance(self.per, str) else f"{self.window:g}s"
        return f"{amount}{f' for each `{self.by}`' if self.by else ''} in {period}"

    def placed(self, source: str, folder: str | None = None) -> Limit:
        """This limit as one of a policy file. A project's relative paths start at its `folder`."""
        placed = object.__new__(Limit)
        rule = self.rule if folder is None else self.rule.anchored_at(folder)
        vars(placed).update(vars(self), source=source, rule=rule)
        return placed

    def charge(self, call: Call) -> Charge | None:
        """What `call` would be charged, or None if this is not about it."""
        matches = {at: found for at, action in enumerate(call.actions) if (found := self.rule.restricts(action, call))}
        if not matches:
            return None
        certain = [at for at, found in matches.items() if found.certain]
        owner = value_at(call.context, self.by) if self.by else "all"
        amount, doubt = self._amount(call.view), ""
        if amount is None:
            doubt = f"`{self.sum}` is missing, negative or no number"
        elif type(owner) not in (str, int) or owner == "":
            doubt = f"the context has no `{self.by}`"
        # `max` and `then` are no part of this, so what was spent still counts when they change.
        terms = self.id or sorted(self.match), self.sum, self.window, self.by, str(owner)
        budget = digest_of(*((call.name, call.input) if self.counts == "repeats" else terms))[:32]
        return Charge(self, budget, 0 if doubt else amount or 0, tuple(certain or matches), bool(certain), doubt)

    def _amount(self, input: Mapping[str, Any]) -> int | None:
        if self.sum is None:
            return UNIT
        numbers = [as_number(value) for value in values_at(input, self.sum)]
        amounts = [_millionths(min(number, _TOO_MUCH)) for number in numbers if number is not None and number >= 0]
        if len(amounts) < len(numbers):
            return None
        return min(sum(amounts), _millionths(_TOO_MUCH))


class Charge(Struct, frozen=True):
    """What one call takes from one limit's budget, in millionths."""

    limit: Limit
    budget: str
    """A digest of the limit and of whose budget it is."""
    amount: int
    actions: tuple[int, ...]
    """The positions of the actions that the limit is about."""
    certain: bool
    """False if the limit only may be about the call. It is then charged all the same."""
    doubt: str = ""
    """Why it is not known whether the call fits the budget."""
    spent: int = 0

    @property
    def is_over(self) -> bool:
        return not self.doubt and self.spent + self.amount > self.limit.ceiling

    @property
    def restricts(self) -> bool:
        return self.is_over or bool(self.doubt)


def _millionths(number: Decimal) -> int:
    """Rounded up, and exact whatever the caller's decimal context is."""
    numerator, denominator = number.as_integer_ratio()
    return -(-numerator * UNIT // denominator)


def _read(key: str, value: Any, read: Callable[[Any], T]) -> T | None:
    try:
        return None if value is None else read(value)
    except GatepostError as error:
        raise PolicyError(error.problem, place=key, help=error.help) from None


def _context_key(key: object) -> str:
    if "*" in (path := checked_path(key)).split("."):
        raise PolicyError("it must name one key of the context")
    return path


def _one_of(key: str, value: object, choices: tuple[str, ...]) -> str:
    word = value.strip().lower() if isinstance(value, str) else None
    if word not in choices:
        raise PolicyError(f"`{value}` is not one of its values", place=key, help=nearest(str(value), choices))
    return str(word)
