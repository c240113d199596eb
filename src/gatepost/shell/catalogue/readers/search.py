"""How far grep, rg and diff reach beneath a directory."""

from __future__ import annotations

from fnmatch import fnmatchcase

from msgspec.structs import asdict, replace

from gatepost.actions import OverridableTree, Tree
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import WHOLE, FileUse
from gatepost.shell.catalogue.readers import filters
from gatepost.shell.catalogue.readers.filters import MAX_PATTERNS, WITH_EXCLUDE_OPTION, excludes, includes
from gatepost.shell.catalogue.reading import Reading, certain_start, suffixed

_GREP_TREE = Tree(skip_file="--exclude={}", skip_dir="--exclude-dir={}")
_BRACES = regex(r"([^{}]*)\{([^{}]*)\}([^{}]*)")


def grep(reading: Reading) -> None:
    walks = reading.command.name == "rgrep" or reading.has("-r", "-R")
    if not walks and all(type(v) is str and v in ("read", "skip") for v in reading.values("-d")):
        reading.use_operands(reading.operands)
        return
    follow = reading.has("-R") or not reading.understood
    tree = replace(_GREP_TREE, follow="all" if follow else "none")
    if reading.understood and reading.has("--include", "--exclude", "--exclude-dir", "--exclude-from"):
        tree = _grep_tree(reading, tree)
    reading.use_operands(reading.operands, tree, ".")


def ugrep(reading: Reading) -> None:
    """ugrep also searches the files directly in a directory, and takes `-3` for a depth and not for context."""
    for option in reading.each("-f", "--exclude-from"):
        if type(option.value) is str and option.value.startswith("="):  # It takes `-f=x` for `-f x`.
            reading.file("read", option.value[1:], option.names)
    globs = reading.values("--include")
    walks = (
        reading.has("-r", "-R", "--depth", *(f"-{digit}" for digit in "123456789"))
        or not reading.understood
        or any(type(value) is not str or value not in ("read", "skip") for value in reading.values("-d"))
        or any(type(glob) is not str or "/" in glob for glob in globs)
    )
    follows = reading.has("-R") or not reading.understood or any(v != "recurse" for v in reading.values("-d"))
    tree = replace(_GREP_TREE, max_depth=None if walks else 1, follow="all" if walks and follows else "none")
    if reading.understood:
        tree = _ugrep_tree(reading, tree)
    # A `-` stands for standard input, and leaves the default in place.
    operands = [word for at, word in enumerate(reading.operands) if word != "-" or at < len(reading.roles.first)]
    reading.use_operands(operands, tree, "." if walks else "")
    if walks and reading.has("-f") and not reading.has("-e") and len(operands) == 1:
        reading.file("read", ".", (), tree)  # That operand may be a pattern too.
    if not reading.understood:  # Any operand may be a file, or the value of an option.
        reading.files += [FileUse("read", word, (), tree) for word in (*operands[:1], ".")]


def _ugrep_tree(reading: Reading, tree: Tree) -> Tree:
    """An exclusion wins over an `--include`, whatever their order, but not over a `!` line of a `.gitignore` file."""
    included, excluded, folders = (reading.values(name) for name in ("--include", "--exclude", "--exclude-dir"))
    if reading.has("--exclude-from") or any(certain_start(g)[:1] in "!^" for g in (*included, *excluded, *folders)):
        return tree  # Any of these may bring a file back.
    tree = replace(tree, include=includes(included))
    if not (excluded or folders):
        return tree
    folders = [word.rstrip("/") if type(word) is str else word for word in folders]
    return replace(OverridableTree(**asdict(tree)), exclude=excludes(excluded), exclude_dirs=excludes(folders))


def _grep_tree(reading: Reading, tree: Tree) -> Tree:
    """The last filter that fits a file wins. One that fits none is searched, unless the first is an `--include`."""
    given = reading.each("--include", "--exclude", "--exclude-from")
    included: list[str] = []
    excluded: list[str] = []
    for option in reversed(given):
        pattern = option.value if option.value is not None else ""
        if option.names[0] == "--include":
            included.append(filters.name_part(pattern))  # BSD's grep also tries it on the whole path.
        elif option.names[0] == "--exclude" and not _may_overlap(pattern, included):
            excluded.append(pattern)
    include = includes(reversed(included)) if given and given[0].names[0] == "--include" else ()
    exclude = excludes(reversed(excluded))
    directories = [word.rstrip("/") if type(word) is str else word for word in reading.values("--exclude-dir")]
    exclude_dirs = excludes(directories)
    kept = len(exclude) + (len(included) if include else 0)
    partial = kept < len(given) or len(exclude_dirs) < len(directories)
    return replace(tree, include=include, exclude=exclude, exclude_dirs=exclude_dirs, partial=partial)


def _may_overlap(pattern: str, others: list[str]) -> bool:
    """Whether a file that `pattern` excludes may fit one of `others`, which would bring it back."""
    if len(others) > MAX_PATTERNS:
        return True
    return any("*" in pattern or not filters.is_portable(other) or fnmatchcase(pattern, other) for other in others)


def ripgrep(reading: Reading) -> None:
    """Work out which files rg searches from its globs, its types and its options for hidden and ignored files."""
    # Version 13 lets --engine go without a value, and then reads the next word as an option.
    if any(certain_start(engine)[:1] in ("", "-") for engine in reading.values("--engine")):
        reading.understood = False
        reading.doubt_unless_understood()
    globs, types = reading.values("-g"), reading.values("-t")
    chosen = [glob for glob in globs if _includes_files(glob)]
    folded = any(map(_includes_files, reading.values("--iglob")))
    # A file that a glob, a type or an ignore file picks out is searched even if it is hidden.
    picked = chosen or folded or types or reading.has("--ignore-file")
    tree = Tree(
        hidden=bool(picked or reading.has("-.") or len(reading.each("-u")) > 1 or not reading.understood),
        follow="all" if reading.has("-L") else "none",
        ignored=bool(chosen or folded or not reading.understood or any(map(_changes_ignoring, reading.given))),
        partial=True,  # Ignore files may leave out more.
        skip_file="-g '!{}'",
        skip_dir="-g '!{}'",
    )
    if reading.understood and not folded:
        if chosen:
            names = [] if reading.has("--glob-case-insensitive") else [n for g in chosen for n in _glob_names(g)]
        else:
            names = [] if reading.has("--type-add") else [n for t in types for n in filters.names_of_type(t)]
        last_chosen = max((at for at, glob in enumerate(globs) if _includes_files(glob)), default=-1)
        dropped = [glob[1:].removeprefix("**/") for glob in globs[last_chosen + 1 :] if _is_as_written(glob)]
        tree = replace(
            tree,
            include=includes(names),
            exclude=excludes(dropped),
            exclude_dirs=excludes(glob.removesuffix("/") for glob in dropped),
            max_depth=filters.depth(reading.values("-d")),
        )
    reading.use_operands(reading.operands, tree, ".")
    if reading.understood and reading.files and "." not in reading.operands and not reading.has("-f"):
        reading.files = [replace(use, unless_piped=use.word == ".") for use in reading.files]


def _changes_ignoring(option: str) -> bool:
    return option == "-u" or option.startswith(("--no-ignore", "--ignore-file"))


def _includes_files(glob: str) -> bool:
    return not certain_start(glob).startswith("!")


def _is_as_written(glob: str) -> bool:
    """Whether ripgrep takes a glob as it stands. It reads it as a line of an ignore file, which may be a comment."""
    return type(glob) is str and not glob.startswith("#") and glob == glob.strip()


def _glob_names(glob: str) -> list[str]:
    """Patterns for the names of the files that one of ripgrep's globs picks."""
    if not _is_as_written(glob):
        return ["*"]
    braces = _BRACES.fullmatch(glob)
    whole = [braces[1] + middle + braces[3] for middle in braces[2].split(",")] if braces else [glob]
    return ["*" if "**" in (name := each.rpartition("/")[2]) or "{" in each else name for each in whole]


def diff(reading: Reading) -> None:
    skipped = excludes(reading.values("-x")) if reading.understood else ()
    max_depth = None if reading.has("-r") or not reading.understood else 1
    # It is partial because diff usually reads only the names that both sides have.
    tree = replace(WITH_EXCLUDE_OPTION, exclude=skipped, exclude_dirs=skipped, max_depth=max_depth, partial=True)
    tree = replace(tree, follow="none" if reading.has("--no-dereference") else "all")
    reading.files = [use if "-X" in use.option else replace(use, tree=tree) for use in reading.files]
    reading.use_operands(reading.operands, tree)


def zgrep(reading: Reading) -> None:
    # GNU's takes options after operands too; BSD's goes into directories, given `-r`.
    if any(certain_start(word)[:1] in ("-", "") for word in reading.operands[1:]):
        reading.understood = False
    reading.use_operands(reading.operands, None if reading.understood else WHOLE)
    for word in reading.operands[1:]:
        reading.file_if_exists("read", suffixed(word, ".gz"))


def ag(reading: Reading) -> None:
    hidden = reading.program == "ack" or reading.has("--hidden", "-u") or not reading.understood
    tree = Tree(hidden=hidden, follow="all" if reading.has("-f", "--follow") else "none", partial=True)
    reading.use_operands(reading.operands, tree, ".")
    if len(reading.operands) == 1 and reading.understood:
        reading.files = [replace(use, unless_piped=True) for use in reading.files]
