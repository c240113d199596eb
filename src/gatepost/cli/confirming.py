"""What `allow` and `trust` share: a person's yes before the gate is loosened."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator

from gatepost.errors import UsageError
from gatepost.policies.layers import FilePolicy, Layer


def add_yes(parser: ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask; needed where there is no terminal")


def confirmed(question: str, *, yes: bool) -> bool:
    if yes:
        return True
    sys.stdout.flush()
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("nothing was changed, as there is no terminal to ask at", help="add `--yes`")
    try:
        agreed = input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        agreed = False
    if not agreed:
        print("Nothing was changed.")
    return agreed


def unsealed_layers(policy: FilePolicy) -> tuple[Layer, ...]:
    """The policy's layers. Raises if one is broken, or if a managed one would void whatever is granted."""
    status = policy.status()
    if status.errors:
        raise status.errors[0]
    if path := next(_sealing(status.layers), None):
        problem = "the managed policy is sealed, so nothing that you allow or trust would count"
        raise UsageError(problem, place=path, help="ask its administrator for a rule")
    return status.layers


def _sealing(layers: Iterable[Layer]) -> Iterator[str]:
    return (layer.document.path for layer in layers if layer.name == "managed" and layer.document.sealed)
