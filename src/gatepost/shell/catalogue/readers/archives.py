"""tar, zip and the compressors."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from gatepost.actions import Dynamic, Tree
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import ARRIVING, WHOLE, FileUse
from gatepost.shell.catalogue.options import could_be_any_option, is_option, take_option, unbundled
from gatepost.shell.catalogue.readers.filters import MAX_PATTERNS, WITH_EXCLUDE_OPTION, excludes
from gatepost.shell.catalogue.reading import Reading, certain_start, joined, suffixed
from gatepost.text import brief

_REMOTE = regex(r"[^/]+:")
# For each compressor: the suffix that it adds, and the names under which it expands to a file and to standard output.
_COMPRESSORS = {
    "gzip": (".gz", "gunzip", "zcat"),
    "bzip2": (".bz2", "bunzip2", "bzcat"),
    "xz": (".xz", "unxz", "xzcat"),
    "zstd": (".zst", "unzstd", "zstdcat"),
}
_TARBALLS = {".gz": ".tgz", ".bz2": ".tbz2", ".xz": ".txz", ".zst": ".tzst"}


def tar(reading: Reading) -> None:
    members, directories = _tar_arguments(reading)
    packs = reading.has("-c", "-r", "-u")
    for archive in reading.values("-f"):
        if not reading.has("--force-local") and _REMOTE.match(certain_start(archive)):
            reading.doubt(f"starts a remote shell to reach `{brief(archive)}`")
        if not reading.has("-c"):
            reading.file("read", archive)
        if packs and archive != "-":
            reading.file("write", archive, reading.spellings("-f"))
    if packs:
        for member, skipped in members:
            _pack(reading, member, skipped if reading.understood else ())
        if reading.has("-T") and reading.has("--remove-files"):
            reading.change_listed_files(("--remove-files",))
    if reading.has("-x") and not reading.has("-O"):
        reading.other_effects = True
        for directory in dict.fromkeys(directories):
            reading.file("write", directory, reading.spellings("-x"), ARRIVING)
        if reading.has("-P", "--transform"):
            reading.file("write", Dynamic("the paths in the archive"), reading.spellings("-x"))
    elif not packs and not reading.has("-t", "-x", "--help", "--version"):
        reading.understood = False


def _tar_arguments(reading: Reading) -> tuple[list[tuple[str, tuple[str, ...]]], list[str]]:
    """Each member with the `--exclude` patterns before it, and the directories that `-C` puts members in."""
    words, reading.operands = reading.operands, []
    if words and type(words[0]) is str and not words[0].startswith("-"):
        options, at = unbundled(reading, words[0], words, 1)
        words = [*options, *words[at:]]
    members, directories = [], []
    directory = "."
    skipped: tuple[str, ...] = ()
    at = 0
    while at < len(words):
        word = words[at]
        if reading.dashes is None and is_option(reading, word):
            at = take_option(reading, words, at)
            option = reading.options[-1]
            if option.value is not None and option.names[0] == "-C":
                directory = _in_directory(directory, option.value)
            elif option.value is not None and option.names[0] == "--exclude" and len(skipped) < MAX_PATTERNS:
                skipped += excludes([option.value])
            continue
        at += 1
        if reading.dashes is None and word == "--":
            reading.dashes = len(reading.operands)
            continue
        if reading.dashes is None and isinstance(word, Dynamic) and word.may_be_option:
            could_be_any_option(reading)
        reading.operands.append(word)
        members.append((_in_directory(directory, word), skipped))
        directories.append(directory)
        if type(word) is str and word.startswith("@"):  # BSD's tar adds what is in that archive.
            reading.files.append(FileUse("read", _in_directory(directory, word[1:]), if_exists=True))
    return members, [*directories, directory]


def _in_directory(directory: str, path: str) -> str:
    if len(directory) > 4096:  # Longer than any path can be.
        return Dynamic(path)
    return path if (type(directory) is str and directory == ".") or path.startswith("/") else joined(directory, path)


def _pack(reading: Reading, member: str, skipped: tuple[str, ...]) -> None:
    """Record that tar reads `member`, except for the files that fit a pattern in `skipped`."""
    follow, partial = "all" if reading.has("-h") else "none", reading.has("--exclude", "--exclude-vcs", "-X")
    tree = replace(WITH_EXCLUDE_OPTION, exclude=skipped, exclude_dirs=skipped, follow=follow, partial=partial)
    reading.file("read", member, (), tree)
    if reading.has("--remove-files"):
        reading.file("delete", member, ("--remove-files",), tree)


def compressor(reading: Reading) -> None:
    """gzip, bzip2, xz and zstd, which replace each file with its compressed or expanded form."""
    name = reading.command.name
    family = [row for packer, row in _COMPRESSORS.items() if name == packer or name in row]
    # A user's entry may be `like` one of these, with a suffix of its own.
    suffix, expander, printer = family[0] if family else (Dynamic(".*"), "", "")
    expands = name in (expander, printer) or reading.has("-d", "-t", "-l")
    prints = name == printer or reading.has("-c", "-t", "-l")
    keeps = not reading.has("--rm") if suffix == ".zst" else reading.has("-k") or prints
    tree = WHOLE if reading.has("-r") else None
    for output in reading.values("-o") if name == printer or reading.has("-f") else ():
        reading.file("delete", output, ("-o",))  # It is removed first, and stays so if the input is bad.
    for file in reading.operands:
        if file == "-":
            continue
        reading.file("read", file, (), tree)
        if expands and family and type(file) is str and not file.endswith(suffix):
            reading.file_if_exists("read", file + suffix)
        if not prints and not reading.has("-o"):
            result = _expanded(file, suffix) if expands else suffixed(file, suffix)
            reading.file("write", result if reading.understood else Dynamic(f"the output for {file}"))
        if not keeps:
            reading.file("delete", file, (), tree)


def _expanded(file: str, suffix: str) -> str:
    if type(file) is str and suffix in _TARBALLS and file.endswith(suffix):
        return file.removesuffix(suffix)
    if type(file) is str and suffix in _TARBALLS and file.endswith(_TARBALLS[suffix]):
        return file.removesuffix(_TARBALLS[suffix]) + ".tar"
    return Dynamic(f"the output for {file}")


def zip_(reading: Reading) -> None:
    if not reading.operands:
        return
    archive, *members = reading.operands
    if archive != "-":
        reading.file("write", archive if "." in archive.rpartition("/")[2] else suffixed(archive, ".zip"))
    tree = None
    if reading.has("-r") or not reading.understood:
        tree = Tree(follow="none" if reading.has("-y") else "all", partial=reading.has("-x"))
    members += [Dynamic("the files that its input lists")] if reading.has("-@") else []
    for member in map(_globbed, members):
        reading.file("read", member, (), tree)
        if reading.has("-m"):
            reading.file("delete", member, reading.spellings("-m"), tree)


def unzip(reading: Reading) -> None:
    if not reading.operands:
        return
    archive, *rest = reading.operands
    reading.file("read", _globbed(archive))
    if type(archive) is str and not archive.endswith(".zip"):
        reading.file_if_exists("read", archive + ".zip")
    if reading.program == "zipinfo" or (reading.understood and reading.has("-l", "-t", "-p", "-c", "-v")):
        return
    reading.other_effects = True
    for directory in [*reading.values("-d"), *_late_directories(rest)] or ["."]:
        reading.file("write", directory, (), ARRIVING)
    if not reading.understood:  # `-:` lets a member climb out of the directory.
        reading.file("write", Dynamic("the paths in the archive"))


def _late_directories(words: Sequence[str]) -> list[str]:
    """`-d` is the one option with a value that unzip also takes after the archive."""
    found = []
    for at, word in enumerate(words):
        if isinstance(word, Dynamic):
            found += [".", word] if word.may_be_option else []
        elif word.startswith("-d"):
            found += [word[2:]] if word[2:] else words[at + 1 : at + 2]
    return found


def _globbed(word: str) -> str:
    """`word`, or a `Dynamic` one if it has wildcards, which zip and unzip expand themselves."""
    return Dynamic(word) if type(word) is str and any(char in word for char in "*?[") else word
