"""Whether a secret that goes into a pipe comes out at its end. A command is taken to pass it on unless listed here."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gatepost.actions import Dynamic, Secret, Shape
from gatepost.secret_names import is_secret_variable
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.line import Line, Output
from gatepost.shell.analysis.redirects import redirected_output
from gatepost.shell.catalogue.invocation import Invocation
from gatepost.shell.syntax import tree

_PRINT_NONE_OF_IT = re.compile(r"wc|(?:md5|sha\d*|b2|ck)sum|md5|cmp|pbcopy|xclip|xsel|wl-copy|clip|chpasswd")
_TAKES_A_SECRET = re.compile(r"login|(?:--)?(?:[a-z-]+-)?stdin|--with-token|--passphrase-fd")
_ONLY_COUNTS = frozenset(("-q", "-c", "-l", "-L"))
_ONLY_KEYS = re.compile(r"(?:[\w.\[\]]+ *\| *)?(?:keys|keys_unsorted|length)(?:\[\])?")
_FIRST_FIELD = re.compile(r"(?:/[^/]*/ *)?\{ *print \$1(?: *\"[^\"]*\")? *;? *\}")
_REPLACES_VALUES = re.compile(r"s([/|#])=\.[*+]\$?\1[^&\\]*\1g?")
_PLAIN_ENDINGS = ("PATH", "HOME", "DIR", "ROOT", "SHELL", "TERM", "LANG", "LC_", "XDG_", "_ENV", "PORT", "VERSION")


def get_through(line: Line, readers: Sequence[tree.Command], secrets: tuple[Secret, ...]) -> tuple[Secret, ...]:
    """Those of `secrets` that the last of `readers` prints."""
    for reader in readers:
        if not isinstance(reader, tree.Simple) or not reader.words:
            break
        line.spend(8 * (reader.end - reader.start))
        program, *words = (Dynamic("…", "…") if word.literal is None else word.literal for word in reader.words)
        invocation = line.catalogue.read((program.rpartition("/")[2], *words))
        secrets = tuple(secret for secret in secrets if passes_on(invocation, secret))
        # zsh shows the most, as it writes to each of a command's files and to its pipe as well.
        end = redirected_output(Output(end=[]), reader.redirects, "zsh").end
        if end == "nowhere" and program != "tee" and reader is readers[-1]:
            return ()
        if end != [] or program == "tee":  # It has left the pipeline.
            break
    return secrets


def passes_on(invocation: Invocation, secret: Secret) -> bool:
    """Whether a command may print a secret that it gets on its standard input."""
    shape = invocation.shape
    programs, names = shape.programs, {name for option in shape.options for name in option.names}
    sends_it_away = invocation.needs in ("credentials", "daemon", "network")
    if sends_it_away or _PRINT_NONE_OF_IT.fullmatch(programs[0]) or ("sudo" in programs and "-S" in names):
        return False
    if not invocation.known:
        return not any(map(_TAKES_A_SECRET.fullmatch, (*names, *shape.operands[:3])))
    if ("grep" in programs or "rg" in programs) and not _ONLY_COUNTS.isdisjoint(names):
        return False
    if "jq" in programs and shape.operands and _ONLY_KEYS.fullmatch(shape.operands[0]):
        return False
    return secret.variable != "*" or not _leaves_out_secret_values(shape, names)


def _leaves_out_secret_values(shape: Shape, names: set[str]) -> bool:
    """Whether a filter on lines of `NAME=value` keeps only their names, or only variables that are no secrets."""
    programs, values = shape.programs, {option.names[0]: option.value for option in shape.options}
    script = values.get("-e") or "".join(shape.operands[:1])
    if "cut" in programs:
        return values == {"-d": "=", "-f": "1"}
    if "awk" in programs:
        return values.get("-F") == "=" and bool(_FIRST_FIELD.fullmatch(script))
    if "sed" in programs:
        return bool(_REPLACES_VALUES.fullmatch(script))
    if ("grep" not in programs and "rg" not in programs) or not names.isdisjoint(("-v", "-A", "-B", "-C", "-f")):
        return False
    if "-o" in names and re.fullmatch(r"\^?(?:\w|\[\^=\]|\[[\w-]+\]|[*+()|])+=?", script):
        return True
    patterns = [option.value or "" for option in shape.options if "-e" in option.names] or [script]
    return all(_picks_no_secret(part) for pattern in patterns for part in re.split(r"\\?\|", pattern))


def _picks_no_secret(pattern: str) -> bool:
    name = pattern.strip("^()=\\").upper()
    if not re.fullmatch(r"\w+", name) or is_secret_variable(name):
        return False
    return pattern.endswith("=") or name in variables.HARMLESS or name.endswith(_PLAIN_ENDINGS)
