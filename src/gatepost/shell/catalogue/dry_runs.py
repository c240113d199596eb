"""`--help` and a dry-run option make any command harmless."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.actions import Option
from gatepost.regexes import regex
from gatepost.shell.catalogue.reading import Reading, may_be_several

_HELP = frozenset(("--help", "-help"))
_DRY_RUN = frozenset(
    (
        *("--dry-run", "--dryrun", "--dry_run", "--dryRun", "-dry-run", "--dry", "--pretend", "--simulate"),
        *("--what-if", "--whatif", "--noop", "--no-act", "--preview-only"),
    )
)
_LETTER_TURNED_OFF = regex(r"-[a-z]*[hn]=.*")
_ON = (None, "true", "client", "server", "yes", "1")
_OFF = frozenset(("false", "null", "none", "no", "0"))


def spare_if_harmless(reading: Reading) -> None:
    """Take back what makes a command an accident, if it only prints its usage or says what it would do."""
    destroys = reading.destructive or reading.kind in ("destructive", "kills")
    if not (destroys or reading.secrets or reading.traits.needs != "nothing"):
        return
    if any(map(_LETTER_TURNED_OFF.fullmatch, reading.arguments)):
        return
    helps = _asks_for_help(reading)
    if helps and not reading.carried:  # Else the option is for the command that it carries.
        reading.secrets, reading.traits = [], replace(reading.traits, needs="nothing")
        if not reading.operands:  # Else `git clean --help` would delete `.`, which is its default operand.
            reading.files = [use for use in reading.files if use.access != "delete"]
    if destroys and (helps or (reading.traits.dry_run and _is_dry_run(reading))):
        reading.destructive, reading.other_effects = False, True
        reading.kind = "opaque" if reading.kind == "opaque" else "effects"


def _asks_for_help(reading: Reading) -> bool:
    if reading.command.syntax == "portable" and reading.operands:  # BSD's program takes it for one more operand.
        return reading.arguments[:1] == ("--help",)
    if reading.options and reading.options[-1] == Option(("-h",), listed=False):
        return reading.arguments[-1:] == ("-h",)  # With a word after it, it may name a host.
    return _is_on(reading, _HELP)


def _is_dry_run(reading: Reading) -> bool:
    if not _is_on(reading, _DRY_RUN):
        return False
    words = reading.arguments
    names = _DRY_RUN.union(*(option.names for option in reading.options if not _DRY_RUN.isdisjoint(option.names)))
    later = words[max((at + 1 for at, word in enumerate(words) if word.partition("=")[0] in names), default=0) :]
    # A later word may undo it: `--dry-run false`, `--no-dry-run` cut short, or `$flags`.
    undone = any(word.startswith("--no-d") and "--no-dry-run".startswith(word) for word in later)
    return not (undone or not _OFF.isdisjoint(later[:1]) or any(map(may_be_several, later)))


def _is_on(reading: Reading, names: frozenset[str]) -> bool:
    """Whether one of these options is given, and its last use does not turn it off."""
    values = [option.value for option in reading.options if not names.isdisjoint(option.names)]
    return bool(values) and values[-1] in _ON
