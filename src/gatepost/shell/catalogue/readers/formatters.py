"""Formatters in check mode, and other programs that read the source files of one language beneath their operands."""

from __future__ import annotations

import posixpath
import re

from gatepost.actions import Tree
from gatepost.shell.catalogue.invocation import FileUse
from gatepost.shell.catalogue.reading import Reading, certain_start

_PYTHON = "*.py *.pyi *.pyw *.ipynb *.md pyproject.toml ruff.toml .ruff.toml"
_SOURCES = {
    "black": _PYTHON,
    "isort": f"{_PYTHON} *.pyx *.pxd",
    "ruff": _PYTHON,
    "cargo": "*.rs",
    "rustfmt": "*.rs",
    "go": "*.go",
    "gofmt": "*.go",
    "prettier": """*.js *.?js *.js? *.ts *.?ts *.tsx *.json* *.*css *.less *.htm* *.vue *.md* *.markdown *.y*ml
        *.graphql* *.gql *.hbs *.handlebars *.webmanifest *.*json .babelrc .eslintrc .prettierrc .swcrc""",
}
"""The files that each program picks from a directory. One that is not here may read any."""


def _sources(reading: Reading) -> Tree:
    names = tuple(_SOURCES.get(reading.program, "").split())
    skipped = ("node_modules",) if reading.program == "prettier" else ()
    return Tree(names, exclude_dirs=skipped, follow="files", partial=True)


def check(reading: Reading) -> None:
    words = (*reading.operands, *(option.value or "" for option in reading.options))
    # Some take further arguments from `@file`, or options after an operand.
    if any(certain_start(word)[:1] == "@" for word in words) or any(w[:1] == "-" != w for w in reading.operands):
        reading.understood = False
    if any(type(word) is not str for word in words):
        reading.other_effects = True
    for word in reading.operands or reading.command.default.split():
        reading.file("read", word, (), _sources(reading))
        if type(word) is not str:
            continue
        if reading.program == "rustfmt":  # It goes on to the modules that the file declares.
            reading.file("read", posixpath.dirname(word) or ".", (), _sources(reading))
        elif reading.program == "prettier" and (pattern := re.search(r"[][*?{}()!\\]", word)):
            _prettier_glob(reading, word, pattern.start())


def _prettier_glob(reading: Reading, word: str, start: int) -> None:
    """prettier expands a pattern itself, and reads only the kinds of file that it can format."""
    if ".." in word[start:] or re.search(r"[{(,|]/|^\{|\\", word):
        reading.understood = False
    elif word[0] != "!":
        reading.file("read", word[: word.rfind("/", 0, start) + 1] or ".", (), _sources(reading))


def whole_project(reading: Reading) -> None:
    """The operands are names of packages, which may lie anywhere in the project."""
    reading.use_operands(reading.operands)
    reading.files.append(FileUse("read", ".", (), _sources(reading), from_repository_root=True))
    for word in reading.operands:
        if type(word) is str and word.startswith(("/", "..")):
            reading.file("read", word.partition("...")[0], (), _sources(reading))
