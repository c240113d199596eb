"""How much of each corpus the shell parser understands, how fast, and how soon it answers hostile input.

Usage: python benchmarks/parser.py CORPUS.jsonl.gz ...
Each line of a corpus is a tool call with `input.command`. Nothing is run: `bash -n` only parses, in bubblewrap.
"""

import collections
import contextlib
import gzip
import json
import shlex
import statistics
import subprocess
import sys
import time

from gatepost.shell.syntax.cursor import MAX_LENGTH
from gatepost.shell.syntax.parser import parse
from gatepost.shell.syntax.tree import ParseError

# What comes first, what is repeated up to the size limit, and what comes last.
LARGE = [
    *(
        ("", unit, "")
        for unit in ("a ", "a;", "a|", "\n", "#\n", "\\a", "''", "$a", "${a}", "$(a)", "`a`", "a=1 ", "! ")
    ),
    *(
        ("", unit, "")
        for unit in ("(a);", "[[ a ]];", "f(){ a;};", ">a ", " \\\n", "{", "[", "{a,", "$(", "a=~", "$a{,")
    ),
    *(("a <<E\n", unit, "") for unit in ("some text\n", "E", "EE\n", "$a\n", "\\\n", "a\\\n", "\\\\")),
    ("a <<-E\n", "\t\n", ""),
    ("", "a <<E\nE\n", ""),
    ("$(a <<'E'\n", "(a) ", "\nE\n)"),
    ("$(a <<'E'\n", " #", "\nE\n)"),
    ("$((", "(", ""),
    ("$((", "$(a)", "))"),
    ("$'", "\\n", "'"),
    ("[[ a =~ (", "a", ") ]]"),
    ("$(a " * 45, "{a,", "}" + ")" * 45),
    ("${a:-" * 45, "a", "}" * 45),
    ("f() { " * 45, "é", "; }" * 45),
]


def seconds(function, text):
    start = time.perf_counter()
    with contextlib.suppress(ParseError, ValueError):
        function(text)
    return time.perf_counter() - start


def bash_refuses(commands):
    loop = """while IFS= read -rd '' text; do bash -n -c -- "$text" 2>&1 | grep -qv 'warning:'; echo $?; done"""
    done = subprocess.run(
        ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "bash", "-c", loop],
        input="".join(command.replace("\0", "") + "\0" for command in commands).encode(errors="replace"),
        capture_output=True,
        check=True,
    )
    return [status == b"0" for status in done.stdout.split()]


def report(path):
    with gzip.open(path, "rt") as lines:
        commands = [json.loads(line)["input"]["command"] for line in lines]
    refused = []
    for command in commands:
        try:
            parse(command)
        except ParseError as error:
            refused.append((command, error.why))
    invalid = bash_refuses([command for command, _ in refused])
    ours = statistics.median(seconds(parse, command) for command in commands)
    theirs = statistics.median(seconds(shlex.split, command) for command in commands)
    print(f"{path}: {len(commands):,} commands, {1 - len(refused) / len(commands):.2%} understood")
    print(f"  median {ours * 1e6:.1f} µs, {ours / theirs:.2f} times shlex.split")
    print(f"  {len(refused)} refused, of which bash -n refuses {sum(invalid)}; the others:")
    valid = collections.Counter(why for (_, why), bad in zip(refused, invalid, strict=True) if not bad)
    for why, count in valid.most_common():
        print(f"  {count:5} {why}")


def report_large():
    times = {
        (first, unit): seconds(parse, first + unit * ((MAX_LENGTH - len(first + last)) // len(unit)) + last)
        for first, unit, last in LARGE
    }
    print(f"slowest of {len(LARGE)} inputs of {MAX_LENGTH:,} characters:")
    for first, unit in sorted(times, key=times.get, reverse=True)[:5]:
        print(f"  {times[first, unit]:.2f} s  {first[:20]!r} then {unit!r} repeated")
    heredoc = "cat <<'E'\n" + "print('some text')\n" * 55_000 + "E"
    print(f"a 1 MB heredoc: {seconds(parse, heredoc) * 1e3:.1f} ms")


if __name__ == "__main__":
    for corpus in sys.argv[1:]:
        report(corpus)
    report_large()
