"""`gatepost wrapper`: what the script that `gatepost install` writes starts for each of a host's commands."""

from __future__ import annotations

from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence

from gatepost.cli.common import add_host_argument
from gatepost.cli.messages import note
from gatepost.confinement import Launch, SandboxError
from gatepost.errors import GatepostError, UsageError
from gatepost.foreground import become, run_in_foreground
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks import wrapper

_NOT_RUN = 126


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "`gatepost install HOST` sets this up. To confine a command yourself, use `gatepost run --sandbox`."
    add_host_argument(parser)
    parser.add_argument("words", nargs=REMAINDER, help="what the host gave the wrapper")


def main(arguments: Namespace) -> int:
    return run(arguments.host, arguments.words, _StartsHere())


class _StartsHere:
    def unconfined(self, argv: Sequence[str], variables: dict[str, str]) -> int:
        become(argv, variables)

    def confined(self, launch: Launch) -> tuple[int, str]:
        return run_in_foreground(launch.argv, launch.env)


def run(name: str, words: Sequence[str], start: wrapper.Starter) -> int:
    host = find_host(name)
    if not words:
        raise UsageError("there is no command to run")
    try:
        return wrapper.run(host, words, start)
    except SandboxError as error:
        fix = f"to go on without the sandbox, the user can run `gatepost install {host.name} --no-sandbox`"
        note(f"this command was not run: {error}", fix)
    except GatepostError as error:
        note(str(error))
    return _NOT_RUN
