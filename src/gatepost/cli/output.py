"""How commands print: styled lines, JSON, files and progress."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import msgspec
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from gatepost.paths.workspace import within
from gatepost.session.display import console
from gatepost.text import visible


def print_line(*parts: str | tuple[str, str], indent: int | None = None) -> None:
    """Print texts, each with an optional style, as one line with its control characters escaped.

    With `indent`, a terminal breaks the line between words, and indents the later rows that far.
    """
    out = console()
    text = Text.assemble(*(visible(part) if isinstance(part, str) else (visible(part[0]), part[1]) for part in parts))
    if indent is None or not out.is_terminal or out.width < indent + 20:
        out.print(text, soft_wrap=True)
        return
    for at, row in enumerate(text[indent:].wrap(out, out.width - indent)):
        out.print(Text.assemble(" " * indent if at else text[:indent], row), soft_wrap=True)


def print_json(value: Any, **more: Any) -> None:
    print(json.dumps({**msgspec.to_builtins(value), **msgspec.to_builtins(more)}))


def print_file(text: str) -> None:
    """Print a TOML or HTML file, which must be UTF-8 whatever the locale is."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


@contextmanager
def progress(doing: str) -> Iterator[Callable[[Iterable[Any], str], Iterator[Any]]]:
    """Show a spinner if standard error is a terminal. Gives a function that passes items on and shows their count."""
    spinner, start = Spinner("dots", doing), time.monotonic()

    def counted(items: Iterable[Any], what: str) -> Iterator[Any]:
        for count, item in enumerate(items, 1):
            if count % 500 == 0:
                spinner.update(text=f"{count:,} {what} in {time.monotonic() - start:.0f} s")
            yield item

    live = Live(spinner, console=console(sys.stderr), transient=True, redirect_stdout=False, refresh_per_second=8)
    with live if sys.stderr.isatty() else nullcontext():
        yield counted


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def relative_path(path: str) -> str:
    """`path` from the current folder, if it is beneath that."""
    return path.removeprefix(f"{os.getcwd()}/")


def home_path(path: str) -> str:
    """`path` with `~` for the home folder, and safe to show."""
    home = os.path.expanduser("~").rstrip("/")
    return visible(f"~{path[len(home) :]}" if home and within(path, home) else path)
