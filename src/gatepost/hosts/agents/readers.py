"""What the hosts' tools do beyond what their fields spell. Where a host may read input two ways, both count."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from gatepost.actions import Action, Delete, Dynamic, Fetch, FileAction, Mention, Read, Tree, Unknown, Write
from gatepost.paths.disk import MAX_PATH, lexical
from gatepost.paths.urls import host_of
from gatepost.shell.catalogue.readers.filters import excludes, includes, name_part, names_of_type
from gatepost.tools.effects import MAX_PATHS
from gatepost.tools.inputs import checked_text, type_name
from gatepost.tools.spec import Input, InvalidInput, Touch

_JS_SPACE = (
    " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
_RUST_SPACE = _JS_SPACE.replace("\ufeff", "\x85")
_HEADERS: dict[str, type[FileAction]] = {
    "*** Add File": Write,
    "*** Update File": Write,
    "*** Delete File": Delete,
    "*** Move to": Write,
}
_MARKERS = ("*** Begin Patch", "*** End Patch", "*** End of File")


def patch(input: Input, cwd: str) -> Iterator[Touch | Action]:
    """Codex's patch format. Codex trims its headers, so a context line that looks like one counts as one."""
    updated: list[Touch] = []
    found = False
    for line in input["command"].split("\n"):
        header, _, rest = line.strip(_RUST_SPACE).partition(":")
        if header == "*** Environment ID":
            yield Unknown("the patch is for another environment", text=line)
        elif line.startswith("*** ") and header not in (*_HEADERS, *_MARKERS):
            yield Unknown("the patch has a header that is not known", text=line)
        if header not in _HEADERS:
            continue
        found = True
        paths = dict.fromkeys((rest.removeprefix(" "), rest.lstrip(_RUST_SPACE)))
        touches = [Touch(_HEADERS[header], path) for path in paths]
        if header == "*** Move to":
            yield from (Touch(Delete, source.path) for source in updated)
        updated = touches if header == "*** Update File" else []
        yield from touches
    if not found:
        raise InvalidInput("`command` is no patch that names a file")


def powershell(input: Input, cwd: str) -> Iterator[Action]:
    text = checked_text(input["command"], "command")
    words = dict.fromkeys(re.findall(r"[^\s'\"`;|&<>(){},=]+", text.replace("\\", "/")))
    if len(words) > MAX_PATHS:
        raise InvalidInput(f"`command` is past the limit of {MAX_PATHS:,} words")
    paths = (lexical(_at_home(word), cwd) for word in words if len(word) <= MAX_PATH)
    mentions = tuple(Mention(os.path.realpath(path), path) for path in paths)
    yield Unknown("PowerShell is not analysed", (0, len(text)), text, mentions)


def trimmed(kind: type[FileAction], field: str) -> Callable[[Input, str], Iterable[Touch]]:
    """Claude Code takes the spaces off a path."""

    def implies(input: Input, cwd: str) -> Iterable[Touch]:
        path = input[field].strip(_JS_SPACE)
        return () if path == input[field] else (Touch(kind, _at_home(path or ".")),)

    return implies


def claude_listing(input: Input, cwd: str) -> Iterator[Touch]:
    yield _listed(_at_home(_text(input, "path").strip(_JS_SPACE) or "."), input)


def gemini_listing(input: Input, cwd: str) -> Iterator[Touch]:
    return (_listed(path, input) for path in _gemini_paths(_text(input, "dir_path") or "."))


def _listed(folder: str, input: Input) -> Touch:
    """A read of the folder where a listing starts, and not of the files in it. A pattern can move that start."""
    plain = re.split(r"[*?\[{]", _text(input, "pattern"), maxsplit=1)[0]
    return Touch(Read, os.path.join(folder, os.path.dirname(plain)))


def claude_search(input: Input, cwd: str) -> Iterator[Touch]:
    words = re.split(f"[{_JS_SPACE}]+", _text(input, "glob"))
    globs = [glob for word in words for glob in ([word] if "{" in word and "}" in word else word.split(",")) if glob]
    yield Touch(Read, _at_home(_text(input, "path").strip(_JS_SPACE) or "."), _searched(globs, _text(input, "type")))


def gemini_search(input: Input, cwd: str) -> Iterator[Touch]:
    glob = _text(input, "include_pattern")
    # It runs ripgrep, git grep, grep or its own code. They agree only on how a name ends, and not on its case.
    names = _names(glob) if glob and glob[0] not in "!:" else ()
    tree = Tree(include=tuple(map(_any_case, includes(map(name_part, names)))), exclude_dirs=(".git",), partial=True)
    return (Touch(Read, path, tree) for path in _gemini_paths(_text(input, "dir_path") or "."))


def _searched(globs: list[str], file_type: str) -> Tree:
    """What ripgrep reaches with these globs, of which the last that fits a file decides."""
    chosen = [at for at, glob in enumerate(globs) if glob[0] != "!"]
    dropped = [glob[1:].removeprefix("**/") for glob in globs[max(chosen, default=-1) + 1 :]]
    return Tree(
        include=includes([name for at in chosen for name in _names(globs[at])] if chosen else names_of_type(file_type)),
        exclude=excludes(dropped),
        exclude_dirs=(".git", *excludes(glob.removesuffix("/") for glob in dropped)),
        ignored=bool(chosen),  # a glob picks files out even if git ignores them
        partial=True,  # ignore files
        skip_file='glob: "!{}"',
        skip_dir='glob: "!{}"',
    )


def _names(glob: str) -> list[str]:
    """Patterns for the names of the files that a glob picks."""
    braces = re.fullmatch(r"([^{}]*)\{([^{}/]*,[^{}/]*)\}([^{}]*)", glob) if len(glob) < 256 else None
    whole = [braces[1] + middle + braces[3] for middle in braces[2].split(",")] if braces else [glob]
    names = [each.rpartition("/")[2] for each in whole]
    plain = glob == glob.strip() and glob[0] != "#" and not any("{" in each for each in whole)
    return [name if plain and "*" in name and "**" not in name else "*" for name in names]


def gemini_read(input: Input, cwd: str) -> Iterator[Touch]:
    return (Touch(Read, path) for path in _gemini_paths(input["file_path"])[1:])


def gemini_write(input: Input, cwd: str) -> Iterator[Touch]:
    return (Touch(Write, path) for path in _gemini_paths(input["file_path"])[1:])


def gemini_replace(input: Input, cwd: str) -> Iterator[Touch | Action]:
    yield from gemini_write(input, cwd)
    path = input["file_path"]
    if input.get("old_string") and not path.startswith("/") and not os.path.exists(lexical(path, cwd)):
        # Gemini then looks through the project for a file whose path ends like this one.
        yield Write(Dynamic(path), Dynamic(path), mentions=(Mention(lexical(path, cwd), lexical(path, cwd)),))


def _gemini_paths(path: str) -> list[str]:
    """`path`, then what else Gemini may take it for: it drops a leading `@` or `file://`, and decodes `%` escapes."""
    ways = [path, f"./{path}"] if path.startswith("~") else [path]
    if path.startswith("@"):
        ways.append(path[1:].lstrip("/\\") or path)
    if path.startswith("file://"):
        ways.append("/" + path[7:].partition("/")[2])
    if "%" in path:
        from urllib.parse import unquote

        for _ in range(3):  # a path may be resolved, and so decoded, more than once
            ways += map(unquote, ways.copy())
    return list(dict.fromkeys(ways))


def gemini_read_many(input: Input, cwd: str) -> Iterator[Touch | Action]:
    """Each of `include` is a glob that ignores case, or a file's very name."""
    import glob

    patterns = input.get("include")
    if type(patterns) is not list or not all(type(each) is str and 0 < len(each) <= MAX_PATH for each in patterns):
        raise InvalidInput("`include` must be a list of paths or globs")
    for pattern in (checked_text(each, "include").replace("\\", "/") for each in patterns):
        parts = pattern.split("/")
        plain = next((at for at, part in enumerate(parts) if re.search(r"[*?\[{(]", part)), len(parts))
        top, rest = "/".join(parts[:plain]) or ("/" if pattern[0] == "/" else "."), "/".join(parts[plain:])
        tops = dict.fromkeys((top, *glob.glob(_any_case(top), root_dir=cwd, include_hidden=True)))
        if rest and os.path.isfile(lexical(pattern, cwd)):
            yield Touch(Read, pattern)
        elif not rest:
            yield from (Touch(Read, path) for path in tops)
        elif ".." in rest or re.search(r"\(|^\{.*/|\{.*\.[,}]|\.\{", rest.replace("*.{", "*{")):
            yield Read(Dynamic(pattern), Dynamic(pattern))
        else:
            tree = Tree(include=tuple(map(_any_case, includes(_names(rest)))), follow="all", partial=True)
            tree = tree if "**" in rest else replace(tree, max_depth=rest.count("/") + 1)
            yield from (Touch(Read, path, tree) for path in tops)


def _any_case(pattern: str) -> str:
    return "".join(f"[{c.lower()}{c.upper()}]" if c.lower() != c.upper() else c for c in pattern)


def prompt_urls(input: Input, cwd: str) -> Iterator[Action]:
    """Gemini fetches each word of the prompt that holds `://`."""
    urls = dict.fromkeys(word for word in re.split(f"[{_JS_SPACE}]+", _text(input, "prompt")) if "://" in word)
    if not urls and not input.get("url"):
        raise InvalidInput("`prompt` holds no URL")
    if len(urls) > MAX_PATHS:
        raise InvalidInput(f"`prompt` is past the limit of {MAX_PATHS:,} URLs")
    return (Fetch(host_of(url)) for url in urls)


def _text(input: Input, field: str) -> str:
    value = input.get(field)
    if value is not None and type(value) is not str:
        raise InvalidInput(f"`{field}` must be a string, not {type_name(value)}")
    return value or ""


def _at_home(path: str) -> str:
    return os.path.expanduser("~") + path[1:] if path == "~" or path.startswith("~/") else path
