"""What the workbench's commands share: options, progress and output."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from rich.console import Console
from rich.text import Text

from gatepost.cli.common import workspace_of
from gatepost.cli.messages import note
from gatepost.errors import UPGRADE, UsageError
from gatepost.paths.places import default_audit_log
from gatepost.session.display import console

T = TypeVar("T")


def add_log_options(parser: ArgumentParser) -> None:
    formats = "an audit log, a `check --batch` file or a Claude Code transcript; may be .gz, or - for standard input"
    parser.add_argument("logs", nargs="*", metavar="LOG", help=f"{formats}; default: gatepost's own audit.jsonl")
    parser.add_argument("--workspace", metavar="DIR", help="judge every call as made here; default: where it was made")
    parser.add_argument("--sandboxed", action="store_true", help="judge as if commands ran in a sandbox")
    add_json_option(parser)


def own_log() -> str:
    """The log that a command reads when it is given none."""
    path = default_audit_log()
    if not os.path.exists(path):
        fix = "calls are logged by `gatepost run`, hooks and the MCP proxy; or name a log"
        raise UsageError("there is no audit log yet", place=path, help=fix)
    return path


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def chosen_workspace(arguments: Namespace) -> str | None:
    return None if arguments.workspace is None else workspace_of(arguments.workspace)


def at_least(lowest: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise ArgumentTypeError(f"it must be a whole number, {lowest} or more")
        return int(text)

    return number


def print_json(value: Any, **more: Any) -> None:
    print(json.dumps({**msgspec.to_builtins(value), **msgspec.to_builtins(more)}))


def print_wrapped(out: Console, text: Text, hang: int) -> None:
    """On a terminal, break between words, and indent the later rows by `hang`. Elsewhere it stays one line."""
    if not out.is_terminal or out.width < hang + 20:
        out.print(text, soft_wrap=True)
        return
    for at, row in enumerate(text[hang:].wrap(out, out.width - hang)):
        out.print(Text.assemble(" " * hang if at else text[:hang], row), soft_wrap=True)


def print_file(text: str) -> None:
    """TOML and our HTML are UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


@contextmanager
def writing(path: str) -> Iterator[None]:
    """A write that fails, unlike an open, does not say of which file."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or path
        raise


@contextmanager
def working(doing: str) -> Iterator[Callable[[str], None]]:
    """A spinner on standard error, if that is a terminal. Gives a function that changes its text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots", doing)
    with Live(spinner, console=console(sys.stderr), transient=True, redirect_stdout=False, refresh_per_second=8):
        yield lambda text: spinner.update(text=text)


def counted(items: Iterable[T], show: Callable[[str], None], what: str) -> Iterator[T]:
    start = time.monotonic()
    for count, item in enumerate(items, 1):
        if count % 500 == 0:
            show(f"{count:,} {what} in {time.monotonic() - start:.0f} s")
        yield item


def report_skipped(torn: int, foreign: int, places: Sequence[str] = ()) -> None:
    if torn or foreign:
        where = f", at {', '.join(places)}{', …' * (torn + foreign > len(places))}" if places else ""
        note(f"warning: skipped {torn:,} torn and {plural(foreign, 'foreign line')}{where}")


def report_newer(count: int) -> None:
    if count:
        note(f"warning: skipped {plural(count, 'event')} from a newer release of gatepost; {UPGRADE}")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def near(path: str) -> str:
    """A path as it is best shown: relative, if it is beneath the current folder."""
    return path.removeprefix(f"{os.getcwd()}/")
