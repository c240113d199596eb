"""The `gatepost` command. Each subcommand is a module with `configure(parser)` and `main(arguments)`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from gatepost.cli.messages import ERROR, fail, message_of
from gatepost.errors import GatepostError, describe, nearest
from gatepost.text import visible

# Only the module of the command that is asked for is loaded.
COMMANDS = {
    "check": ("check", "judge a call without running it"),
    "run": ("run", "judge a shell line, ask if need be, audit it and run it"),
    "install": ("install", "put the gate into a coding agent"),
    "uninstall": ("install", "take the gate out of a coding agent"),
    "hook": ("hook", "answer a coding agent's hook"),
    "mcp": ("mcp", "put the gate in front of MCP servers"),
    "outside": ("outside", "run a command outside the sandbox, as a coding agent asks to"),
    "wrapper": ("wrapper", "run a coding agent's command where its hook decided"),
    "doctor": ("doctor", "show the policy layers, hooks, sandbox and log, with a fix for each problem"),
    "init": ("init", "write a first policy"),
    "allow": ("allow", "stop asking about the last call's kind, or about a rule of your own"),
    "trust": ("trust", "show what this project's policy would grant, and accept it"),
    "lint": ("lint", "find rules that cannot work or that allow too much"),
    "test": ("test", "run the tests in a policy file"),
    "diff": ("diff", "show what one policy file lets through that another does not"),
    "replay": ("replay", "judge recorded calls again, and show what would change"),
    "suggest": ("suggest", "print the rules that would have spared the prompts"),
    "import": ("import_", "print a coding agent's own rules as a policy"),
    "audit": ("audit", "list, sum up, verify, report on or prune the audit log"),
    "approvals": ("approvals", "list and answer the requests in the inbox"),
    "grants": ("grants", "list and revoke saved approvals"),
    "serve": ("serve", "serve the inbox on the web"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Escape what the terminal cannot show.
    return reporting_errors(lambda: _dispatch(words))


def reporting_errors(command: Callable[[], int]) -> int:
    """Run a command, and turn whatever it raises into a message and an exit status."""
    try:
        status = command()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has gone, as in `gatepost … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (GatepostError, OSError) as error:
        return fail(message_of(error))
    except MemoryError:
        return fail("out of memory")
    except Exception as error:
        if os.environ.get("GATEPOST_DEBUG"):
            raise
        return fail(f"internal error: {describe(error)}", "run again with GATEPOST_DEBUG=1, and report it")
    return status


def _dispatch(words: list[str]) -> int:
    if words and words[0] not in COMMANDS and not words[0].startswith("-"):
        return fail(f"`{words[0]}` is no command", nearest(words[0], (*COMMANDS, "--help")))

    arguments = parse(words)
    if arguments.version:
        from importlib.metadata import version

        print(f"gatepost {version('gatepost')}")
        return 0
    if arguments.subcommand is None:
        print(arguments.usage(), end="", file=sys.stderr)
        return ERROR
    status: int = import_module(f"gatepost.cli.{COMMANDS[arguments.subcommand][0]}").main(arguments)
    return status


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gatepost", description="A permission gate for AI agents.", allow_abbrev=False
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    parser.set_defaults(usage=parser.format_help)
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name in words[:1]:
            command.set_defaults(subcommand=name)  # One module may serve two commands.
            import_module(f"gatepost.cli.{module}").configure(command)
    arguments, extra = parser.parse_known_args(words)
    if extra:
        fix = "\n  help: put the whole shell line in quotes" * (arguments.subcommand in ("check", "run"))
        problem = f"unrecognized arguments: {visible(' '.join(extra))}{fix}"
        commands.choices.get(arguments.subcommand, parser).error(problem)
    return arguments
