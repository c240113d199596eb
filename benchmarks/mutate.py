"""Weaken the decision core or the shell analysis one small change at a time, and list what no test notices.

Usage: python benchmarks/mutate.py RESULTS.jsonl [--shell] [--mutants N] [--seed N] [--budget SECONDS] [--again FILE]

It works on a scratch copy, with tests that only ask for verdicts. The tests are collected once; each mutant is a
fork in which one function's code is swapped, so tables and whatever ran at import stay whole. A mutant meets the
tests that reach its line, for `--budget` CPU seconds at most: `outlasted` means that some were left untried.
`--again` takes the mutants that an earlier run on the same source did not kill.
"""

import argparse
import ast
import copy
import gc
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from importlib import import_module
from itertools import chain, zip_longest
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parent.parent
CORE = [
    "engine/*.py",
    "policies/*.py",
    "rules/*.py",
    "paths/*.py",
    "tools/effects.py",
    "tools/inputs.py",
    "gate.py",
    "verdicts.py",
]
LEFT_OUT = {"confine", "proposals"}
# These are three times as likely to be drawn.
FAVOURED = {"targets", "command_patterns", "deny_matching", "ruleset", "safety", "policy", "judging", "modes", "layers"}
FAVOURED |= {"fields", "globs", "disk"}
TESTS = ["tests/rules", "tests/paths", "tests/test_gate.py", "tests/test_cases.py"]
SHELL = ["shell/analysis/*.py", "shell/syntax/*.py"]
SHELL_TESTS = [f"tests/shell/test_{name}.py" for name in ("walk", "parser", "shells", "patches", "plain", "secrets")]
SHELL_TESTS += [f"tests/shell/test_{name}.py" for name in ("everyday", "accidents", "service_queries")]
SHELL_TESTS += ["tests/test_cases.py", "tests/oracle/replayed.py"]
HANG_SECONDS = 10

OPERATORS = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn}
OPERATORS |= {ast.NotIn: ast.In, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
NAMES = {"any": "all", "all": "any", "min": "max", "max": "min"}
DECISIONS = ("allow", "ask", "deny")


class Mutant(NamedTuple):
    file: str
    function: ast.FunctionDef
    position: int  # of the node, in `ast.walk(function)`
    new: ast.AST
    line: int
    name: str


def weakenings(node):
    """Yield what may stand in place of `node`."""
    match node:
        case ast.If() | ast.IfExp():
            yield from (changed(node, test=ast.Constant(value)) for value in (True, False))
        case ast.BoolOp(op, values):
            yield changed(node, op=ast.Or() if isinstance(op, ast.And) else ast.And())
            for dropped in values:
                rest = [value for value in values if value is not dropped]
                yield changed(node, values=rest) if rest[1:] else rest[0]
        case ast.Compare(ops=[first, *rest]):
            yield changed(node, ops=[OPERATORS[type(first)](), *rest])
        case ast.UnaryOp(ast.Not(), operand):
            yield operand
        case ast.Name(name, ast.Load()) if name in NAMES:
            yield changed(node, id=NAMES[name])
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value) if value in DECISIONS:
            yield from (ast.Constant(other) for other in DECISIONS if other != value)
        case ast.Return(value) if value and not isinstance(value, ast.Constant):
            yield ast.Return(ast.Constant(None))
        case ast.Expr(ast.Call() | ast.Yield() | ast.YieldFrom()) | ast.AugAssign() | ast.Raise() | ast.Continue():
            yield ast.Pass()


def changed(node, **fields):
    return type(node)(**{**dict(ast.iter_fields(node)), **fields})


def shown(node):
    return f"if {ast.unparse(node.test)}" if isinstance(node, ast.If | ast.IfExp) else ast.unparse(node)


def mutants_of(file):
    tree = ast.parse(Path(file).read_text())
    members = chain.from_iterable(node.body if isinstance(node, ast.ClassDef) else [node] for node in tree.body)
    for function in members:
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        body = {node for statement in function.body for node in ast.walk(statement)}
        for position, node in enumerate(ast.walk(function)):
            for new in weakenings(node) if node in body else ():
                line = getattr(node, "test", node).lineno
                place = f"{Path(file).relative_to(Path('src/gatepost').resolve())}:{line}:{node.col_offset}"
                yield Mutant(file, function, position, new, line, f"{place} {shown(node)}  =>  {shown(new)}")


def draw(options):
    files = [
        file
        for glob in (SHELL if options.shell else CORE)
        for file in sorted(Path("src/gatepost").resolve().glob(glob))
    ]
    mutants = [mutant for file in files if file.stem not in LEFT_OUT for mutant in mutants_of(str(file))]
    print(f"{len(mutants)} possible mutants", flush=True)
    if options.again:
        earlier = map(json.loads, options.again.read_text().splitlines())
        alive = {result["mutant"] for result in earlier if result["outcome"] != "killed"}
        mutants = [mutant for mutant in mutants if mutant.name in alive]
    chance = random.Random(options.seed)
    mutants.sort(key=lambda mutant: chance.expovariate(3 if Path(mutant.file).stem in FAVOURED else 1))
    return mutants[: options.mutants]


def codes_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def install(mutant, functions):
    """Give the live function the mutant's code."""
    tree = ast.parse(Path(mutant.file).read_text())
    (function,) = (
        node for node in ast.walk(tree) if type(node) is type(mutant.function) and node.lineno == mutant.function.lineno
    )
    old = list(ast.walk(function))[mutant.position]

    class Swap(ast.NodeTransformer):
        def visit(self, node):
            return ast.copy_location(copy.deepcopy(mutant.new), old) if node is old else self.generic_visit(node)

    Swap().visit(function)
    module = compile(ast.fix_missing_locations(tree), mutant.file, "exec")
    codes = {(code.co_qualname, code.co_firstlineno): code for code in codes_in(module)}
    for live in functions[mutant.file]:
        code = live.__code__
        if code.co_name == function.name:
            live.__code__ = codes.get((code.co_qualname, code.co_firstlineno), code)  # ValueError if it cannot fit


def in_fork(work):
    """Return `work()` from a child process, or None if the child dies."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
            with open(writer, "w") as pipe:
                json.dump(work(), pipe)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer or "null")


def passes(test):
    test.repr_failure = lambda *_, **__: "failed"  # Drawing a traceback costs more than the test.
    return not any(report.failed for report in runtestprotocol(test, log=False, nextitem=None))


class Campaign:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, options):
        self.options, self.mutants = options, draw(options)
        self.files = {mutant.file for mutant in self.mutants}
        self.killers = defaultdict(Counter)

    def pytest_runtestloop(self, session):
        self.tests = session.items
        for file in self.files:  # Some are only loaded when a line needs them.
            import_module(
                ".".join(Path(file).relative_to(Path("src").resolve()).with_suffix("").parts).removesuffix(".__init__")
            )
        self.functions, self.caches = defaultdict(list), []
        for value in gc.get_objects():
            if type(value) is FunctionType:
                self.functions[value.__code__.co_filename].append(value)
            elif type(value).__name__ == "_lru_cache_wrapper" and value.__wrapped__.__module__.startswith("gatepost"):
                self.caches.append(value)
        if not all(self.functions[file] for file in self.files) or session.testsfailed:
            pytest.exit("the tests failed to load, or do not import every file that has a mutant", 1)
        # pytest's numbered folders get slower to make as they pile up.
        self.folders = Path("folders").resolve()
        session.config._tmp_path_factory.mktemp = lambda name, **_: Path(tempfile.mkdtemp("", name, self.folders))
        gc.freeze()
        self.traces = self.apart(self.trace) or pytest.exit("the tests fail without any mutant", 1)
        outcomes = Counter()
        with self.options.results.open("w") as results:
            for mutant in self.mutants:
                outcome, test = self.judge(mutant)
                outcomes[outcome] += 1
                print(json.dumps({"mutant": mutant.name, "outcome": outcome, "by": test}), file=results, flush=True)
        print(f"\n{dict(outcomes)}")
        return True

    def apart(self, work):
        self.folders.mkdir()
        answer = in_fork(work)
        shutil.rmtree(self.folders)
        return answer

    def run(self, test):
        for cache in self.caches:
            cache.cache_clear()
        return passes(test)

    def trace(self):
        """For each test, its CPU seconds and the lines of each file that it reaches."""

        def on_line(frame, event, argument):
            lines[frame.f_code.co_filename].add(frame.f_lineno)
            return on_line

        traces = []
        for test in self.tests:
            lines, start = defaultdict(set), time.process_time()
            sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename in self.files else None)
            passed = self.run(test)
            sys.settrace(None)
            if not passed:
                raise AssertionError(test.nodeid)
            traces.append((time.process_time() - start, {file: list(seen) for file, seen in lines.items()}))
        return traces

    def order(self, mutant):
        """The tests that reach the line: earlier killers, then each way through the function in turn, slow last."""
        ways = defaultdict(list)
        span = range(mutant.function.lineno, mutant.function.end_lineno + 1)
        for number, (_, lines) in enumerate(self.traces):
            if mutant.line in lines.get(mutant.file, ()):
                way = frozenset(line for line in lines[mutant.file] if line in span)
                ways[way, self.tests[number].originalname].append(number)
        for numbers in ways.values():
            random.Random(self.options.seed).shuffle(numbers)
        numbers = [number for turn in zip_longest(*ways.values()) for number in turn if number is not None]
        return sorted(numbers, key=lambda n: (self.traces[n][0] > 0.2, -self.killers[mutant.file][n]))

    def judge(self, mutant):
        if not (numbers := self.order(mutant)):
            return "unreached", None
        outcome, number = self.apart(partial(self.attempt, mutant, numbers)) or ("killed", None)
        if number is None:
            return outcome, None
        self.killers[mutant.file][number] += 1
        return outcome, self.tests[number].nodeid

    def attempt(self, mutant, numbers):
        try:
            install(mutant, self.functions)
        except (SyntaxError, ValueError):
            return "invalid", None
        start = time.process_time()
        for number in numbers:
            if time.process_time() - start > self.options.budget:
                return "outlasted", None
            signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)  # Its default action ends the process.
            if not self.run(self.tests[number]):
                return "killed", number
        return "survived", None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=lambda text: Path(text).resolve())
    parser.add_argument("--shell", action="store_true", help="mutate the shell's parser and analysis instead")
    parser.add_argument("--mutants", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--again", type=lambda text: Path(text).resolve())
    parser.add_argument("--tests", nargs="+", help="some of the default tests; none may run commands")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("src", "tests"):
            shutil.copytree(ROOT / folder, Path(scratch, folder), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", scratch)
        os.chdir(scratch)
        sys.path.insert(0, str(Path("src").resolve()))
        tests = options.tests or (SHELL_TESTS if options.shell else TESTS)
        flags = ["-q", "-s", "--assert=plain", "--tb=no", "-p", "no:cacheprovider", "-p", "no:logging"]
        return pytest.main([*flags, *tests], plugins=[Campaign(options)])


if __name__ == "__main__":
    sys.exit(main())
