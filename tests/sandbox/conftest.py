"""A project under each real sandbox, and servers of our own for it to try."""

import contextlib
import functools
import http.server
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import msgspec
import pytest
from support import BASE_PYTHON, require

from gatepost import Gate, policy
from gatepost.confinement import Confinement
from gatepost.sandbox import Bubblewrap, Srt, open_sandbox

# Prints, for each statement it is given, whether it worked.
ATTEMPTS = """
import ctypes, os, shutil, socket, subprocess, sys, urllib.request
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print("done")
    except OSError:
        print("refused")
"""


class Project:
    def __init__(self, top):
        self.top = top
        self.path = top / "it's a $site[old]*"
        for name in ("src/app.py", ".env", "hr/pay.csv", "deep/er/vault.ini", ".gatepost/policy.toml", "../out/a"):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text("# text\n")
        self.confinement = Confinement(str(self.path), (str(self.path),))
        self.confine(
            unreadable=self.paths(".env", "hr", "deep/er/vault.ini"),
            unwritable=self.paths(".gatepost/policy.toml", "conf/new.toml", "rules.toml", "src/generated"),
        )

    def paths(self, *names):
        return tuple(os.path.normpath(self.path / name) for name in names)

    def confine(self, **changes):
        self.confinement = msgspec.structs.replace(self.confinement, **changes)

    def listing(self):
        return {str(path): path.is_file() and path.read_bytes() for path in self.top.rglob("*")}

    def wrap(self, sandbox, *argv):
        return sandbox.wrap(argv, str(self.path), self.confinement)

    def run(self, sandbox, *argv, **options):
        with self.wrap(sandbox, *argv) as launch:
            return subprocess.run(launch.argv, env=launch.env, capture_output=True, text=True, **options)

    def attempt(self, sandbox, *statements):
        """Those of the Python statements that worked."""
        ended = self.run(sandbox, BASE_PYTHON, "-c", ATTEMPTS, *statements)
        assert ended.returncode == 0, ended.stderr
        return [s for s, result in zip(statements, ended.stdout.split(), strict=True) if result == "done"]


@pytest.fixture(scope="session")
def projects():
    # Not under /tmp, where everything is hidden anyway and a refusal would prove nothing. Kept to the end, because
    # another worker's sandbox may be about to cover a socket in it.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield folder


@pytest.fixture
def project(projects):
    return Project(Path(tempfile.mkdtemp(dir=projects)).resolve())


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def bubblewrap():
    require(shutil.which("bwrap"), "bubblewrap")
    return Bubblewrap()


@pytest.fixture
def srt():
    require(shutil.which("srt"), "srt")
    return Srt()


@pytest.fixture(params=["bubblewrap", "srt"])
def sandbox(request):
    return request.getfixturevalue(request.param)


class Agent:
    """Sessions of a gate with a sandbox, in which commands are allowed and people say yes."""

    def __init__(self, path, sandbox, stack):
        self.path, self.sandbox, self._stack = path, sandbox, stack
        self.session = self.open()

    def open(self, path=None, session_id=None, roots=(), **rules):
        gate = Gate(path or self.path, policy(**rules), roots=roots, sandbox=self.sandbox)
        return self._stack.enter_context(gate.sync_session(on_approval=lambda request: "allow", session_id=session_id))

    def run(self, script, session=None):
        """The output of a script whose text the gate never sees, so that the sandbox alone limits it."""
        file = self.path.parent / "script.sh"
        file.write_text(script)
        return (session or self.session).call("bash", {"command": f"bash -e {shlex.quote(str(file))}"}).text

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)


@functools.cache
def probed(kind):
    return open_sandbox(kind)


@pytest.fixture
def agent(request, projects, monkeypatch):
    """An empty project with a home folder beside it, under bubblewrap or the sandbox that the parameter names."""
    kind = getattr(request, "param", "bubblewrap")
    request.getfixturevalue(kind)
    top = Path(tempfile.mkdtemp(dir=projects)).resolve()
    for name in ("home", "my project"):
        (top / name).mkdir()
    monkeypatch.setenv("HOME", str(top / "home"))
    with contextlib.ExitStack() as stack:
        yield Agent(top / "my project", probed(kind), stack)


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never came true"
            time.sleep(0.02)
        return result

    return wait


@pytest.fixture
def server():
    """A web server on loopback, which lists the paths that it was asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
