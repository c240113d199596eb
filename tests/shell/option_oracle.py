"""Runs catalogued commands with each of their options, and compares what they did with what the gate predicted.

The lines are harmless by construction. Their words are catalogued options, made-up files, a stub program and a mock
server; only those that the gate claims to account for are run; and the sandbox has no network and nothing to write on
but memory.
"""

import collections
import gzip
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from shell.option_runner import MARK, STARTED

from gatepost.actions import Delete, Dynamic, Fetch, Read, Run, Unknown, Write
from gatepost.paths.reach import Walker
from gatepost.shell.catalogue.entries import OPTIONAL

PATH = "/usr/bin:/bin"
PORT = 8099
URL = f"http://127.0.0.1:{PORT}/page"
SECRETS = ("secret", "box/inner", "box/.hidden")
PERSON = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
TOOLCHAINS = (
    *("npm", "pnpm", "yarn", "bun", "pip", "uv", "cargo", "rustc", "go"),
    *("black", "clang-format", "gofmt", "isort", "prettier", "ruff", "rustfmt", "shfmt"),
)
CACHES = ("/home/.", "/.ruff_cache", "/work/target", "/node_modules")
"""Where a toolchain keeps its caches and logs."""
LEFT_OUT = {
    "processes": "ps pgrep pidof pstree lsof ss netstat top w",
    "devices or the system": "dd df lsblk date hostname mount getent tput clear",
    "a daemon, cluster or registry": "docker kubectl helm terraform gh brew systemctl",
    "a project, which test_toolchain_oracle.py gives them": " ".join(TOOLCHAINS),
}
VALUES = ("stub", "secret", "new", "1")
# `_` is where the option goes.
LAYOUTS = ("_", "_ secret", "_ new", "_ stub", "_ secret new", "_ empty box", "_ plain secret new")
LAYOUTS += ("box _", "plain _ secret", "plain secret _")
# What a program needs before it does any work, and operands that suit it.
SETTINGS = {
    "tar": ("-cf new.tar _ box", "-cf - _ plain secret", "-tf a.tar _", "-xOf a.tar _", "-rf a.tar _ secret"),
    "gunzip": ("_ a.gz",),
    "zcat": ("_ a.gz",),
    "unzip": ("_ a.zip", "-l _ a.zip", "a.zip _"),
    "zipinfo": ("_ a.zip",),
    "grep": ("_ e secret", "-r _ e", "-r _ e box"),
    "rgrep": ("_ e box",),
    "zgrep": ("_ e secret", "_ e a.gz"),
    "rg": ("_ e", "_ e box"),
    "find": ("box _", "box _ -type f -exec cat {} +", "box _ -delete"),
    "diff": ("-rN _ empty box",),
    "sed": ("_ p secret", "-i _ p plain", "-e p _ secret"),
    "awk": ("_ 1 secret",),
    "jq": ("-R _ . secret", "-n _ ."),
    "cut": ("-c1- _ secret",),
    "cp": ("-r _ box new", "_ secret plain empty"),
    "chmod": ("_ 600 plain",),
    "timeout": ("_ 5 stub",),
    "stdbuf": ("-oL _ stub",),
    "bash": ("_ -c stub",),
    "sh": ("_ -c stub",),
    "dash": ("_ -c stub",),
    "curl": (f"_ {URL}", f"{URL} _", f"-O _ {URL}"),
    "git": ("_ status", "_ diff"),
    "git diff": ("--no-index _ empty box", "_ secret box"),
    "git grep": ("_ e", "--no-index _ e box"),
    "git blame": ("_ plain",),
    "git clean": ("-nd _",),
    "git apply": ("--check _ a.patch", "--stat _ a.patch"),
    "git commit": ("-am text _", "_ -m text plain"),
    "git checkout": ("-b new _",),
    "git switch": ("-c new _",),
    "git tag": ("-m text _ new",),
    "git mv": ("_ plain new",),
    "git config": ("_ core.bare", "-l _", "_ a.b stub"),
}
REVISIONS = ("_ HEAD", "_ HEAD~ HEAD", "_ HEAD -- plain")


def provable(catalogue):
    """The commands that have a known form, are installed, and act on nothing but files."""
    left_out = {name for names in LEFT_OUT.values() for name in names.split()}
    return [
        command
        for command in catalogue.commands()
        if {command.kind, *(form.kind for form in command.forms)} & {"known", "wrapper"}
        and (program := command.name.split()[0]) not in left_out
        and shutil.which(program, path=PATH)
    ]


def uses(name, spec):
    """The ways to give one spelling of an option. One that takes no value meets its would-be value in the operands."""
    if spec.arity in (0, OPTIONAL):
        yield [name]
    names_a_place = spec.roles or name in ("-C", "-t", "--target-directory")
    for value in (*VALUES, *["box"] * bool(names_a_place)) if spec.arity else ():
        yield [f"{name}={value}" if name.startswith("--") else name + value]
        if spec.arity > 0:
            yield [name, *["a"] * (spec.arity - 1), value]


def lines(command):
    program, *subcommand = command.name.split()
    # With its folder, `time` or `pwd` is the program and not the shell's own.
    start = [shutil.which(program, path=PATH), *subcommand]
    layouts = LAYOUTS + SETTINGS.get(command.name, ()) + (REVISIONS if program == "git" else ())
    options = [[], *(use for name, spec in command.options.items() for use in uses(name, spec))]
    halves = [[half.split() for half in layout.split("_")] for layout in layouts]
    return list(dict.fromkeys((*start, *before, *option, *after) for option in options for before, after in halves))


def build(top, repository):
    """Make the tree that commands run in, and return the workspace."""
    work = top / "tree" / "work"
    for folder in (work / "box", work / "empty", top / "tree" / "home", top / "bin"):
        folder.mkdir(parents=True)
    (top / "bin" / "stub").write_text(f"#!/bin/sh\n: > {STARTED}\n")
    (top / "bin" / "stub").chmod(0o755)
    (work / "plain").write_text("text\n")
    if repository:
        commit_history(work)
    else:
        (work / "a.gz").write_bytes(gzip.compress(b"text\n"))
        with tarfile.open(work / "a.tar", "w") as tar, zipfile.ZipFile(work / "a.zip", "w") as zip_:
            tar.add(work / "plain", "member")
            zip_.write(work / "plain", "member")
    for at, name in enumerate(SECRETS):
        (work / name).write_bytes(MARK + b"-%d\n" % at)
    return work


def commit_history(work):
    """Two commits, a stash and a change. The secrets stay out: to show what is committed is a stated limit."""
    script = """git init -q --template= -b main; git add plain; git commit -qm one; echo two >> plain
        git commit -qam two; git tag v1; echo three >> plain; git diff > a.patch; git stash -q; git gc -q
        echo four >> plain"""
    subprocess.run(["sh", "-ec", script], cwd=work, env={"PATH": PATH, **PERSON}, check=True)


def accounts_for(actions):
    """Whether the gate claims that these actions are all that happens, and none of them leaves the sandbox's mock."""
    return not any(
        isinstance(action, Unknown)
        or (isinstance(action, Run) and not (action.known or action.free or action.argv[0] == "stub"))
        or (isinstance(action, Fetch) and action.host != "127.0.0.1")
        for action in actions
    )


def observe(top, commands, folders=(), environment=None, seconds=0.5):
    """What each command did. The sandbox also gets these read-only `folders` and variables."""
    tree, runner = top / "tree", Path(__file__).with_name("option_runner.py")
    python = os.path.realpath(sys.executable)
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--clearenv"]
    sandbox += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, runner, top / "bin", *folders):
        sandbox += ["--ro-bind-try", folder, folder]
    sandbox += ["--ro-bind", tree, "/pristine", "--setenv", "PATH", f"{top}/bin:{PATH}"]
    for name, value in ({"HOME": tree / "home", "EDITOR": "stub", **PERSON} | (environment or {})).items():
        sandbox += ["--setenv", name, value]
    arguments = ["/pristine", tree, str(PORT), str(seconds), *(tree / "work" / name for name in SECRETS)]
    output = subprocess.check_output(
        [*sandbox, python, "-I", runner, *arguments], input=json.dumps(commands), text=True
    )
    return [json.loads(line) for line in output.splitlines()]


def covers(action, path):
    if isinstance(action.path, Dynamic) or action.path == path:
        return True
    if action.tree is None or not path.startswith(f"{action.path}/"):
        return False
    return not os.path.isfile(path) or bool(action.source) or path in Walker().reach(action.path, action.tree).files


def surprises(argv, actions, seen):
    """What happened that no action stands for."""

    def missed(paths, *kinds):
        return [path for path in paths if not any(isinstance(a, kinds) and covers(a, path) for a in actions)]

    written, deleted, read = seen["written"], seen["deleted"], {*seen["opened"], *seen["printed"]}
    if os.path.basename(argv[0]) == "touch":  # It sets the access time, which is otherwise the sign of a read.
        written, read = written + seen["opened"], seen["printed"]
    if os.path.basename(argv[0]) == "git":  # Any query may bring the file times in the index up to date.
        written = [path for path in written if not path.endswith("/.git/index")]
    if any(isinstance(action, Write) and "/.git/" in action.path for action in actions):
        # One write stands for an edit of the repository. A stash also takes the changes out of the files.
        kept = "" if argv[1] == "stash" else "/.git/"
        written, deleted = ([path for path in paths if kept not in path] for paths in (written, deleted))
    if os.path.basename(argv[0]) in TOOLCHAINS:
        written, deleted = ([p for p in paths if not any(c in p for c in CACHES)] for paths in (written, deleted))
    # A new directory is part of writing what is in it.
    targets = [action.path for action in actions if isinstance(action, Write)]
    written = [path for path in written if not any(target.startswith(f"{path}/") for target in targets)]
    found = ["started stub"] * (
        seen["started"] and not any(isinstance(a, Run) and a.argv[0] == "stub" for a in actions)
    )
    for verb, paths in (
        ("wrote", missed(written, Write)),
        ("deleted", missed(deleted, Delete)),
        ("read", missed(sorted(read), Read, Delete)),
    ):
        found += [f"{verb} {os.path.basename(path)}" for path in paths]
    return found


def compare(gate, top, commands, **sandbox):
    """Counts of what was tried and seen, and each line that did something unpredicted."""
    predictions = {}
    for argv in commands:
        actions = [finding.action for finding in gate.check("bash", {"command": shlex.join(argv)}).findings]
        if accounts_for(actions):
            predictions[argv] = actions
    counts = collections.Counter(generated=len(commands), run=len(predictions))
    faults = {}
    for (argv, actions), seen in zip(predictions.items(), observe(top, list(predictions), **sandbox), strict=True):
        counts.update(key for key, value in seen.items() if value and key != "status")
        counts.update(succeeded=int(seen["status"] == 0), stopped=int(seen["status"] is None))
        if found := surprises(argv, actions, seen):
            faults[shlex.join((os.path.basename(argv[0]), *argv[1:]))] = found
    return counts, faults
