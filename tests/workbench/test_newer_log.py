"""What each command says of an audit log that a newer release has written to."""

import json
import re
import signal
import subprocess
import sys

import pytest

# With `tool` and `input` it could also pass for a line of a batch file.
NEWER = b'{"v": 2, "kind": "call", "tool": "bash", "input": {"command": "make"}}\n'
READERS = ["audit", "audit --last 5", "audit report -o -", "replay --policy new.toml", "suggest"]


@pytest.fixture(autouse=True)
def mixed(log, write):
    write("new.toml", 'default = "allow"')
    log("ls")
    log.path.write_bytes(log.path.read_bytes() + NEWER)


@pytest.mark.parametrize("command", READERS)
def test_newer_events_are_skipped_under_that_name(cli, command):
    result = cli(*command.split())
    assert (result.status, result.err.count("skipped 1 event from a newer release")) == (0, 1)
    assert not re.search("torn|foreign|broken|altered", result.out + result.err, re.IGNORECASE)


@pytest.mark.parametrize("command", READERS[2:])
def test_json_counts_them(cli, command):
    result = json.loads(cli(*command.removesuffix("-o -").split(), "--json").out)
    assert (result["newer"], result["torn"], result["foreign"]) == (1, 0, 0)


@pytest.mark.parametrize("command", READERS)
def test_a_log_with_only_newer_events_is_an_error(cli, log, command):
    log.path.write_bytes(NEWER)
    result = cli(*command.split())
    assert result.status == 2
    assert "the log is from a newer release" in result.err


def test_verify_fails_without_calling_the_chain_broken(cli):
    result = cli("audit", "verify")
    assert result.status == 1
    assert re.match(r"not verified: .*audit.jsonl:2: the event is from a newer release", result.out)
    assert json.loads(cli("audit", "verify", "--json").out)["newer"] is True


def test_doctor_says_to_upgrade(cli):
    result = cli("doctor")
    assert result.status == 1
    assert re.search("the event is from a newer release.*fix: upgrade gatepost", " ".join(result.out.split()))


def test_a_call_that_cannot_be_logged_after_one_does_not_run(cli, project):
    result = cli("run", "--policy", "new.toml", "touch ran")
    assert (result.status, (project / "ran").exists()) == (126, False)
    assert "last event is from a newer release" in " ".join((result.out + result.err).split())


def test_following_warns_without_waiting_to_be_stopped():
    command = [sys.executable, "-m", "gatepost", "audit", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "skipped 1 event from a newer release" in process.stderr.readline()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stderr.read() == ""


@pytest.mark.parametrize("command", READERS[2:])
def test_the_version_is_read_before_the_rest_of_a_line(cli, log, command):
    log.path.write_bytes(log.path.read_bytes() + b'{"v": 2, "note": "\xff"}\n')
    result = json.loads(cli(*command.removesuffix("-o -").split(), "--json").out)
    assert (result["newer"], result["torn"], result["foreign"]) == (2, 0, 0)
