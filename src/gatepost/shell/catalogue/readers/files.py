"""Programs that give files new names, or whose files are not simply their operands."""

from __future__ import annotations

import posixpath

from gatepost.actions import Dynamic, Tree
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import WHOLE, Transfer, TransferKind
from gatepost.shell.catalogue.readers.filters import includes
from gatepost.shell.catalogue.reading import Reading, after, certain_start, joined, may_be_several

_DD_SETTINGS = "bs cbs conv count ibs iflag iseek obs oflag oseek seek skip status"
_SET_ID = regex(r"[+=][a-zA-Z]*s|[2-7][0-7]{3}")
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")


def copy(reading: Reading) -> None:
    tree = None
    if reading.has("-r", "-a") or reading.open:
        tree = Tree(follow="all") if reading.has("-L") else WHOLE
    _note_privileges(reading, reading.values("-m"))
    linking = reading.command.name != "install"  # The `-s` of install strips symbols instead.
    _transfer(reading, "symlink" if linking and reading.has("-s") else "link" if reading.has("-l") else "copy", tree)


def chmod(reading: Reading) -> None:
    if reading.roles.first:
        _note_privileges(reading, reading.operands[:1])
    reading.use_operands(reading.operands, WHOLE if reading.has("-R") else None)


def _note_privileges(reading: Reading, modes: list[str]) -> None:
    """Note a mode that sets the user or group ID, which does more than change the file."""
    if any(isinstance(mode, Dynamic) or _SET_ID.search(mode) for mode in modes):
        reading.other_effects = True


def move(reading: Reading) -> None:
    _transfer(reading, "move")


def link(reading: Reading) -> None:
    # With -r the source is named from the current directory, as a hard link's is, and not from the link's.
    kind: TransferKind = "symlink" if reading.has("-s") and not reading.has("-r") else "link"
    if len(reading.operands) == 1 and not reading.has("-t") and not may_be_several(reading.operands[0]):
        _add(reading, Transfer(kind, (reading.operands[0],), ".", True))
    else:
        _transfer(reading, kind)


def _transfer(reading: Reading, kind: TransferKind, tree: Tree | None = None) -> None:
    """Record operands in the order of `cp`: sources and then a target, unless `-t` gives the target."""
    sources, targets = reading.operands, reading.values("-t")[-1:]
    into = True if targets else False if reading.has("-T") else None
    if not targets and sources:
        targets = sources[-1:]
        sources = sources if may_be_several(sources[-1]) else sources[:-1]
    if not sources:
        return
    (target,) = targets
    if reading.has("--parents"):
        for source in sources:
            _add(reading, Transfer(kind, (source,), joined(target, source), False, tree))
    else:
        _add(reading, Transfer(kind, tuple(sources), target, into, tree))
    # BSD's cp copies what is in `dir/`, not the directory itself.
    contents = tuple(source for source in sources if tree and type(source) is str and source.endswith("/"))
    if contents and into is None:
        _add(reading, Transfer(kind, contents, target, False, tree))
    for option in reading.each("-b", "--backup", "-S")[:1]:
        reading.file("write", Dynamic(f"a backup of {target}"), option.names)


def _add(reading: Reading, transfer: Transfer) -> None:
    for word in (*transfer.sources, transfer.target):
        reading.note_path(word)
    reading.transfers.append(transfer)


def checklists(reading: Reading) -> None:
    """`md5sum -c` and the like, whose operands list the files to read."""
    for word in reading.operands or ["-"]:
        reading.listed_files("read", word, reading.spellings("-c"))


def dd(reading: Reading) -> None:
    for word in reading.operands:
        key, equals, _ = certain_start(word).partition("=")
        if equals and key == "if":
            reading.file("read", after(word, 3))
        elif equals and key == "of":
            target = after(word, 3)
            reading.file("write", target)
            if isinstance(target, Dynamic) or ("/dev/" in target and target not in _SINKS):
                reading.destructive = True
        elif not equals or key not in _DD_SETTINGS.split():
            reading.understood = False
        if may_be_several(word) or (isinstance(word, Dynamic) and not equals):  # It may be `of=/dev/sda`.
            reading.destructive = True


def split(reading: Reading) -> None:
    reading.use_operands(reading.operands)
    csplit = reading.program == "csplit"
    prefixes = reading.values("-f") if csplit else reading.operands[1:]
    prefix = prefixes[-1] if prefixes else "x"
    directory, start = posixpath.split(prefix)
    if isinstance(prefix, Dynamic) or not reading.understood or (csplit and reading.has("-b")):
        reading.file("write", Dynamic(f"{prefix}*", certain_start(prefix)))
    else:
        reading.file("write", directory or ".", (), Tree(includes([f"{start}*"]), max_depth=1, partial=True))


def mktemp(reading: Reading) -> None:
    """The template stands for the name of the new file. One in the system's temporary folder needs no rule."""
    directories = reading.values("-p", "--tmpdir")
    if reading.has("-u"):
        return
    if directories:
        reading.file("write", joined(directories[-1], (reading.operands or ["tmp.XXXXXXXXXX"])[0]))
    elif not reading.has("-t", "--tmpdir"):
        for template in reading.operands:
            reading.file("write", template)


def cargo_lock(reading: Reading) -> None:
    """Cargo brings its lock file up to date before it answers a question about dependencies."""
    reading.use_operands(reading.operands)
    if not reading.has("--locked", "--frozen", "--no-deps"):
        reading.file("write", "Cargo.lock")
