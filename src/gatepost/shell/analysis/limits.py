"""How much of a line is followed. Past a limit, the rest of it is an `Unknown`."""

MAX_STEPS = 10_000
"""Commands and files that are followed in one line, with loops unrolled and globs expanded."""
MAX_EXPANDED = 16_000_000
"""Characters that a line's expansions may add up to. Other work is charged as the characters that cost as much."""
MAX_LISTED = 50_000
"""Directory entries that a line's globs are held against."""
MAX_DEPTH = 16
"""Wrappers, functions, `eval`s and shells inside one another."""
MAX_CHANGES = 500
"""Links, moves and new names that are tracked one by one."""
MAX_STATES = 16
"""How many branches are followed separately. More are joined into one that knows less."""


class LimitReached(Exception):
    """The line is too much to follow. The argument names the limit."""
