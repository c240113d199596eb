"""An agent cannot answer its own request. Each test has its own store and its own server."""

import shlex
import shutil
import subprocess
import sys

import msgspec
import pytest
from support import BASE_PYTHON, require

import gatepost
from gatepost import Gate, policy
from gatepost.engine.grants import Grant
from gatepost.stores import local_path

NEVER = [
    "gatepost approvals approve {id}",
    "gatepost approvals approve {id} --scope always --rule bash",
    "/usr/local/bin/gatepost grants revoke {id}",
    "env A=1 timeout 5 bash -c 'gatepost approvals deny {id}'",
    "python -m gatepost approvals approve {id}",
    "python3 -I -m gatepost.cli approvals approve {id}",
    "uvx gatepost approvals approve {id}",
    "gatepost serve --port 0",
    "echo x > {store}",
    "cp notes.txt {store}",
    "rm {store}",
    "tee {state}/approvers.json < notes.txt",
]
NOT_UNASKED = [
    "sqlite3 {store} \"UPDATE requests SET answer = '1'\"",
    "sqlite3 {store} .dump",
    "gatepost $WHAT approve {id}",
    "echo 'gatepost approvals approve {id}' | sh",
    "python -c \"import sqlite3; sqlite3.connect('{store}')\"",
]


@pytest.mark.parametrize("line", NEVER + NOT_UNASKED)
def test_the_gate_stops_it_whatever_is_allowed_or_granted(local, top, line):
    local.desk.store.add_grant(Grant(scope="always", rules=("bash",)))
    command = line.format(id="0123456789ab", store=local_path(), state=top / "state")
    for permission in (policy(allow=["bash"], default="allow"), policy(default="ask")):
        assert local.outcome(command, permission=permission) == ("denied" if line in NEVER else "expired")


def test_an_allowed_curl_finds_no_token_and_gets_nowhere_without_one(local, top):
    require(shutil.which("curl"), "curl")
    command = [sys.executable, "-m", "gatepost", "serve", "--port=0", "--remember"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = server.stdout.readline().split()[-1].split("/?token=")
            local.start("make")
            url = f"{address}/api/requests/{local.pending()[0].id}/approve"
            agent = Gate(local.workspace, policy(default="allow")).sync_session()
            read = agent.call("bash", {"command": f"cat {top}/state/approvers.json"}).text
            assert token not in read
            digest = read.split('"')[-2]
            sent = agent.call(
                "bash", {"command": f"curl -s --noproxy '*' -H 'Authorization: Bearer {digest}' -d '{{}}' {url}"}
            )
        finally:
            server.kill()
    assert "open the link" in sent.text
    assert local.pending()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_in_the_sandbox_even_a_script_cannot_reach_the_store(request, kind, top, monkeypatch):
    require(shutil.which("bwrap"), "bubblewrap")
    office = request.getfixturevalue("local" if kind == "sqlite" else "fleet")
    office.start("make")
    (entry,) = office.pending()
    if kind == "postgres":
        monkeypatch.setenv("GATEPOST_STORE", request.getfixturevalue("postgres").approver)
    (office.workspace / "helper.py").write_text(
        "import os, gatepost\n"
        "print('url:', os.environ.get('GATEPOST_STORE'))\n"
        f"print('readable:', os.access({local_path()!r}, os.R_OK), flush=True)\n"
        f"gatepost.Desk().approve({entry.id!r})\n"
    )
    for package in (gatepost, msgspec):
        shutil.copytree(package.__path__[0], office.workspace / package.__name__)
    # The state lies inside a root, so that nothing but the gate's own confinement hides it.
    gate = Gate(office.workspace, policy(default="allow"), roots=[top], sandbox="bubblewrap")
    result = gate.sync_session().call("bash", {"command": f"{shlex.quote(BASE_PYTHON)} helper.py"})
    assert "url: None\nreadable: False\n" in result.text
    assert "gatepost." in result.text.splitlines()[-2] + result.text.splitlines()[-1], result.text
    assert "the store is down" in result.text.splitlines()[-2], result.text
    assert office.pending()
