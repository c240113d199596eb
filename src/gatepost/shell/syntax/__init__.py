"""From shell text to a tree. `parser.parse` is the way in, and `tree` has the nodes that it builds."""

RESERVED = frozenset(
    "! [[ ]] { } case coproc do done elif else esac fi for function if in select then time until while".split()  # noqa: SIM905
)
DECLARATIONS = frozenset(("declare", "export", "local", "readonly", "typeset"))
"""The builtins whose arguments bash reads as assignments."""
