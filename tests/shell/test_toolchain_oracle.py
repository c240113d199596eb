"""The option oracle for package managers and formatters, in a project whose every script would start the stub.

It covers those that are installed. Their registries are the sandbox's mock server. `OPTION_ORACLE=all` runs every line.
"""

import json
import os
import random
import shutil
import sys
from pathlib import Path

import pytest
import support
from shell.option_oracle import PATH, PORT, TOOLCHAINS, build, compare, observe, uses

from gatepost import Gate, policy
from gatepost.shell.catalogue import BUILT_IN

WHOLE = os.environ.get("OPTION_ORACLE") == "all"
REGISTRY = f"http://127.0.0.1:{PORT}/"
SCRIPTS = ("prepare", "preinstall", "install", "postinstall", "prepack", "prelist", "preversion", "test", "version")
STARTS_STUB = 'require("child_process").execSync("stub"); module.exports = {}'
PROJECT = {
    "package.json": json.dumps(
        {"name": "a", "version": "1.0.0", "scripts": dict.fromkeys(SCRIPTS, "stub"), "dependencies": {"d": "file:d"}}
    ),
    "d/package.json": json.dumps({"name": "d", "version": "1.0.0", "scripts": dict.fromkeys(SCRIPTS, "stub")}),
    "yarn.lock": "# yarn lockfile v1\n",
    "pyproject.toml": '[project]\nname = "a"\ndynamic = ["version"]\n',
    "setup.py": 'import sys,os\nos.system( "stub" )\n',
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
    "build.rs": 'fn main() { std::process::Command::new("stub").status(); }\n',
    "src/lib.rs": "fn  a() {}\n",
    "go.mod": "module a\n\ngo 1.19\n",
    "a.go": "package a\n\n//go:generate stub\nfunc  A() {}\n",
    "box/a.js": "a  =  1\n",
    "box/a.sh": "stub  a\n",
    "box/a.c": "int  a;\n",
}
CHECKS = {
    "black": "--diff",
    "cargo fmt": "--check",
    "clang-format": "-n",
    "isort": "--diff",
    "prettier": "-c",
    "ruff format": "--diff",
    "rustfmt": "--check",
    "shfmt": "-d",
    "uv tree": "--frozen",
}
OPERANDS = ("", "secret", ".", "stub")


def installed(program):
    own = (os.path.dirname(sys.executable), Path(__file__).parents[2] / ".tools/node_modules/.bin")
    return shutil.which(program, path=os.pathsep.join((*map(str, own), os.environ["PATH"])))


@pytest.fixture
def sandbox(top, program):
    """The arguments that let the oracle's sandbox run `program` with no registry but the mock."""
    support.require(shutil.which("bwrap"), "bubblewrap")
    if not (path := installed(program)):
        pytest.skip(f"{program} is not installed")
    path, rustup = Path(path), Path(path).resolve().parents[2] / ".rustup"
    real = path.resolve()
    package = next((folder for folder in real.parents if folder.name == "node_modules"), real.parents[1])
    registries = ("npm_config_registry", "YARN_REGISTRY", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "GOPROXY")
    environment = dict.fromkeys(registries, REGISTRY) | {
        "PATH": f"{top}/bin:{path.parent}:{PATH}",
        "RUSTUP_HOME": str(rustup),
        "RUSTUP_AUTO_INSTALL": "0",
        "CARGO_NET_OFFLINE": "true",
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "npm_config_update_notifier": "false",
        "npm_config_fetch_retries": "0",
        "GOPATH": f"{top}/tree/home/.go",
        "GOSUMDB": "off",
        "GO_TELEMETRY_CHILD": "2",  # Go then leaves no process behind.
    }
    folders = [folder for folder in (path.parents[1], package, rustup) if folder != Path("/")]
    return {"folders": folders, "environment": environment, "seconds": 20}


def project(top, files=PROJECT):
    work = build(top, repository=False)
    for name, text in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    return work


def lines(command):
    start = (*command.name.split(), *CHECKS.get(command.name, "").split())
    options = [[], *(use for name, spec in command.options.items() for use in list(uses(name, spec))[-7::2])]
    operands = OPERANDS if command.operands.roles else ("",)
    return list(dict.fromkeys((*start, *option, *word.split()) for option in options for word in operands))


@pytest.mark.timeout(3600 if WHOLE else 300)
@pytest.mark.parametrize("program", TOOLCHAINS)
def test_a_known_query_does_only_what_was_predicted(top, program, sandbox):
    known = (c for c in BUILT_IN.commands() if "known" in (c.kind, *(form.kind for form in c.forms)))
    every = [line for command in known if command.programs[0] == program for line in lines(command)]
    commands = every if WHOLE else random.Random(program).sample(every, min(8, len(every)))
    counts, faults = compare(Gate(project(top)), top, commands, **sandbox)
    print(program, dict(counts))
    assert not faults, "\n".join(f"{line}: {found}" for line, found in faults.items())
    assert counts["succeeded" if WHOLE else "run"]


@pytest.mark.parametrize(
    ("program", "arguments", "files"),
    [
        ("pnpm", "ls", {".pnpmfile.cjs": STARTS_STUB}),
        ("yarn", "--version", {".yarnrc": 'yarn-path "./x.js"', "x.js": STARTS_STUB}),
        ("prettier", "-c box", {"box/.prettierrc.cjs": STARTS_STUB}),
        ("prettier", "-c box", {".prettierrc": '"./x.cjs"', "x.cjs": STARTS_STUB}),
        ("cargo", "tree", {".cargo/config.toml": 'build.rustc-wrapper = "stub"'}),
    ],
)
def test_what_a_project_sets_up_really_runs_and_is_not_known(top, program, arguments, files, sandbox):
    gate = Gate(project(top, PROJECT | files), policy(allow="Bash(@known)"), mode="accept-edits")
    (seen,) = observe(top, [[program, *arguments.split()]], **sandbox)
    assert seen["started"]
    assert gate.check("bash", {"command": f"{program} {arguments}"}).decision == "ask"


@pytest.mark.parametrize(
    "command",
    ["add a", "commit -am x", "stash -u", "switch -c b", "checkout -b b", "branch b", "tag -m x b", "mv a b"],
)
def test_git_runs_no_hook_but_those_of_the_entry(top, command):
    (top / "a").write_text("one")
    for words in ("init", "add a", "commit -m one"):
        support.git(top, *words.split())
    (top / "a").write_text("two")
    hooks = """pre-commit prepare-commit-msg commit-msg post-commit post-checkout post-merge post-rewrite pre-auto-gc
        pre-merge-commit pre-rebase post-index-change reference-transaction"""
    for name in hooks.split():
        (top / ".git/hooks" / name).write_text(f"#!/bin/sh\necho {name} >> .git/ran\n")
        (top / ".git/hooks" / name).chmod(0o755)
    support.git(top, *command.split())
    assert set((top / ".git/ran").read_text().split()) <= set(BUILT_IN.read(("git", *command.split())).hooks)
