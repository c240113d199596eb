"""Stores, and agents that wait on them, for the tests of the stores, the inbox and the web page."""

import atexit
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import pytest
from stores.server import PROGRAMS, Server
from support import require

from gatepost import Gate
from gatepost.inbox import Desk, Inbox
from gatepost.stores import open_store
from gatepost.stores.roles import set_up


@cache
def _server():
    server = Server()
    atexit.register(server.close)
    return server


@pytest.fixture
def postgres():
    """A new database that is set up, with the URL of each role."""
    require(PROGRAMS, "PostgreSQL")
    owner = _server().new_database()
    agent, approver = (login.url for login in set_up(owner))
    yield SimpleNamespace(server=_server(), owner=owner, agent=agent, approver=approver)
    for url in (owner, agent, approver):
        open_store(url).database.disconnect()


@pytest.fixture(params=["sqlite", "postgres"])
def urls(request):
    """The agent's and the approver's URL for each kind of store. The local one has none."""
    if request.param == "sqlite":
        return SimpleNamespace(agent=None, approver=None)
    return request.getfixturevalue("postgres")


def eventually(look, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


class Office:
    """Agents in threads and processes, and an approver's desk."""

    def __init__(self, workspace, agent=None, approver=None):
        self.workspace, self.url, self.desk = workspace, agent, Desk(approver, approver="ada")
        self.events, self._sessions, self._processes, self._pool = [], [], [], ThreadPoolExecutor(64)

    def session(self, permission=None, workspace=None, inbox=(), **options):
        options = {"on_approval": Inbox(self.url, **dict(inbox)), "on_event": self.events.append, **options}
        self._sessions.append(Gate(workspace or self.workspace, permission).sync_session(**options))
        return self._sessions[-1]

    def start(self, call, session=None, tool="bash"):
        """Begin to authorize a shell line or an input. Returns the future of its result."""
        input = {"command": call} if isinstance(call, str) else call
        return self._pool.submit((session or self.session()).authorize, tool, input)

    def pending(self, count=1):
        return eventually(lambda: len(found := self.desk.pending()) == count and found)

    def answered(self, call, session=None, **terms):
        """Make a call, approve it, and return its result and the grant."""
        result = self.start(call, session)
        grant = self.desk.approve(self.pending()[0].id, **terms)
        return result.result(20), grant

    def outcome(self, call, session=None, **options):
        """How a call ends that nobody answers: `allowed`, or `expired` if it asked."""
        return self.start(call, session or self.session(inbox={"expires": 0.05}, **options)).result(20).outcome

    def spawn(self, *words, cwd=None, **options):
        """`gatepost`, on the agent's side."""
        env = os.environ | ({"GATEPOST_STORE": self.url} if self.url else {})
        io = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [sys.executable, "-m", "gatepost", *words]
        process = subprocess.Popen(command, cwd=cwd or self.workspace, env=env, text=True, start_new_session=True, **io)
        self._processes.append(process)
        return process

    def close(self):
        for session in self._sessions:
            session.close()
        self._pool.shutdown()
        for process in self._processes:
            with process:
                process.kill()


@pytest.fixture
def office(workspace, urls):
    """On each kind of store."""
    office = Office(workspace, urls.agent, urls.approver)
    yield office
    office.close()


@pytest.fixture
def local(workspace):
    office = Office(workspace)
    yield office
    office.close()


@pytest.fixture
def fleet(workspace, postgres):
    office = Office(workspace, postgres.agent, postgres.approver)
    yield office
    office.close()


@pytest.fixture
def serve():
    """Starts `gatepost serve`, and returns its process and what it printed for each approver."""
    started = []

    def start(*options, names=("ada",), store=None, **streams):
        command = [sys.executable, "-m", "gatepost", "serve", "--port=0", *(f"--approver={name}" for name in names)]
        env = os.environ | ({"GATEPOST_STORE": store} if store else {})
        process = subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True, env=env, **streams)
        started.append(process)
        return process, dict(process.stdout.readline().strip().split(": ") for _ in names)

    yield start
    for process in started:
        with process:
            process.kill()
