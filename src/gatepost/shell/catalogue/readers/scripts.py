"""sed, awk and jq: their scripts go to an analyser, and the rest of their operands are files."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import FileUse
from gatepost.shell.catalogue.readers.files import suffixed
from gatepost.shell.catalogue.reading import Reading, certain_start, spills
from gatepost.shell.catalogue.scripts import NO_EFFECTS, ScriptEffects
from gatepost.shell.catalogue.scripts import sed as sed_scripts
from gatepost.text import brief

_ONLY_CHANGE_OUTPUT = frozenset(("-n", "-E"))
_SUFFIX = regex(r"(?:\.[^/]*)?")
_ASSIGNMENT = regex(r"[A-Za-z_][A-Za-z0-9_]*=")


def sed(reading: Reading) -> None:
    files = reading.operands
    if (
        reading.understood
        and not reading.strays
        and reading.given <= _ONLY_CHANGE_OUTPUT
        and files
        and type(files[0]) is str
    ):
        _run_script(reading, files[:1], sed_scripts.analyse, "r", "w")
        for file in files[1:]:
            reading.file("read", file)
    else:
        _sed_with_options(reading)


def _sed_with_options(reading: Reading) -> None:
    files = reading.operands
    in_place = reading.each("-i")
    suffixes = [option.value for option in in_place if option.value]
    # Whether the first operand may come straight after a bare -i.
    last = bool(in_place) and (reading.options[-1] is in_place[-1] or bool(reading.strays))
    separate_suffix = last and in_place[-1].value is None and bool(files)
    scripts = reading.values("-e")
    if separate_suffix and type(files[0]) is str and _SUFFIX.fullmatch(files[0]):
        # BSD's -i takes the next word for its suffix. To GNU's sed, that word is an empty script or a mistake.
        suffix, *files = files
        suffixes += [suffix] if suffix else []
        if suffix and reading.has("-e", "-f"):
            _edit_if_exists(reading, suffix)
        elif files and not reading.has("-e", "-f"):
            _edit_if_exists(reading, files[0])
    elif separate_suffix and len(files) > 1 and not scripts:
        _bsd_script(reading, files[1])
    if reading.strays and files:
        _bsd_script(reading, files[0])
        reading.files += [FileUse("read", word, if_exists=True) for word in reading.strays if type(word) is str]
    if not reading.has("-e", "-f"):
        scripts, files = files[:1], files if files and spills(files[0]) else files[1:]
    _run_script(reading, scripts, sed_scripts.analyse, "r", "w")
    for file in files:
        reading.file("read", file)
        if in_place:
            reading.file("write", file, in_place[0].names)
            for suffix in suffixes[-1:]:
                backup = Dynamic(f"a backup of {file}") if "*" in suffix else suffixed(file, suffix)
                reading.file("write", backup, in_place[0].names)


def _edit_if_exists(reading: Reading, word: str) -> None:
    if type(word) is str and word:
        reading.files += [
            FileUse("read", word, if_exists=True),
            FileUse("write", word, reading.spellings("-i"), if_exists=True),
        ]


def _bsd_script(reading: Reading, word: str) -> None:
    """`word` is a file to GNU's sed and the script to BSD's. `web/a.py` is then a harmless write of `eb/a.py`."""
    if type(word) is str and "w" in word:
        for name in sed_scripts.analyse(word).writes:
            ordinary = not name.startswith(("/", ".")) and "/." not in name
            reading.files.append(FileUse("write", name, ("w",), if_exists=ordinary))


def awk(reading: Reading) -> None:
    from gatepost.shell.catalogue.scripts.awk import analyse

    scripts, files = reading.values("-e"), reading.operands
    if not reading.has("-e", "-f", "-E"):
        scripts, files = files[:1], files[1:]
    elif files and isinstance(files[0], Dynamic) and reading.open:
        scripts = [*scripts, files[0]]
    _run_script(reading, scripts, analyse, "getline", ">")
    if any("ENVIRON" in script for script in scripts):
        reading.accounted = False  # As `env` does, it can print every variable.
    for file in files:
        if certain_start(file).startswith("/inet"):
            reading.doubt(f"opens a network connection for `{brief(file)}`")
        elif spills(file) or not _ASSIGNMENT.match(certain_start(file)):
            reading.file("read", file)


def jq(reading: Reading) -> None:
    from gatepost.shell.catalogue.scripts.jq import analyse

    files = reading.operands
    if files and not reading.has("-f"):
        program, files = files[0], files if spills(files[0]) else files[1:]
        # A filter cannot start a program. What is in doubt is what it prints, such as the environment.
        effects = NO_EFFECTS if isinstance(program, Dynamic) else analyse(program)
        if isinstance(program, Dynamic) or effects.doubts:
            reading.understood = False
        for name in effects.reads:
            reading.file("read", name)
    for file in files:
        if reading.has("--args", "--jsonargs") and type(file) is str:
            reading.files.append(FileUse("read", file, if_exists=True))  # A file only if it comes before the option.
        else:
            reading.file("read", file)


def _run_script(
    reading: Reading, parts: Sequence[str], analyse: Callable[[str], ScriptEffects], reads: str, writes: str
) -> None:
    """`reads` and `writes` are how the script spells those, which a rule must too if it is to cover them."""
    for part in parts:
        if isinstance(part, Dynamic):
            reading.doubt(f"runs the script `{brief(part)}`, which is not known in advance")
            return
    for option in reading.options:
        if not option.listed or (option.value is not None and spills(option.value)):
            reading.doubt("has an option that is not understood, so its script is not certain")
            break
    effects = analyse("\n".join(parts))
    # In a script, `-` may be a file like any other.
    for name in effects.reads:
        reading.files.append(FileUse("read", name, (reads,)))
    for name in effects.writes:
        reading.file("write", name, (writes,))
    for line in effects.shell:
        reading.accounted = False
        reading.shell(line)
    for why in effects.doubts:
        reading.add("doubts", why)
