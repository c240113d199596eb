"""With `/tmp` as a root, commands share the machine's, whatever has been left there."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from support import git, with_own_tmp

from gatepost import Gate, policy
from gatepost.confinement import Confinement
from gatepost.engine import crowded_folders
from gatepost.engine.crowded_folders import MOST_FILES, without_crowded_folders
from gatepost.sandbox import Bubblewrap


def session_in(workspace):
    return Gate(workspace, policy(), roots=["/tmp"], sandbox=True).sync_session()


def share_files_and_not_sockets(workspace):
    with socket.socket(socket.AF_UNIX) as listener, session_in(workspace) as session:

        def bash(line):
            return session.call("bash", {"command": line}).text.split()

        serve = "socat UNIX-LISTEN:/tmp/own,fork 'EXEC:echo own' & until test -S /tmp/own; do :; done"
        bash(f"echo one > /tmp/note; {serve}")
        assert session.call("read_file", {"path": "/tmp/note"}).text == Path("/tmp/note").read_text() == "one\n"
        listener.bind("/tmp/agent")
        listener.listen()
        connect = "socat -u UNIX:/tmp/own -; socat -u /dev/null UNIX:/tmp/agent 2>/dev/null || echo covered"
        assert bash(f"cat /tmp/note; {connect}") == ["one", "own", "covered"]
        # The gate refuses these commands if it sees them.
        Path("/tmp/move.sh").write_text("ls /tmp/gatepost-sandbox-* || mv /tmp/gatepost-sandbox-* /tmp/x")
        assert bash("sh /tmp/move.sh > /dev/null 2>&1 || echo hidden") == ["hidden"]


def test_its_files_are_shared_and_its_sockets_covered(agent):
    with_own_tmp(share_files_and_not_sockets, agent.path)


def work_beside_old_test_runs(workspace):
    for number in range(MOST_FILES + 1):
        (folder := Path(f"/tmp/runs/old/case{number}")).mkdir(parents=True)
        (folder / ".env").write_text("secret")
        (folder / "log").write_text("logged")
    Path(workspace, "values").write_text("secret")
    Path("/tmp/runs/old/case1/.env.local").symlink_to(f"{workspace}/values")
    git("/tmp/runs", "init", "library")
    Path("/tmp/runs/library/code").write_text("beside")
    git("/tmp/runs", "init")
    git("/tmp/runs", "config", "core.hooksPath", "checks")
    Path("/tmp/runs/checks").mkdir()
    Path("/tmp/runs/checks/pre-commit").touch()
    with session_in(workspace) as session:

        def run(script, before=""):
            Path(workspace, "job.sh").write_text(script)
            return session.call("bash", {"command": f"{before}sh '{workspace}/job.sh'"}).text

        assert int(run("grep -c ' /tmp/runs' /proc/self/mountinfo")) < 20
        assert run("cat /tmp/runs/library/code values 2>/dev/null; true") == "beside"
        assert run("mkdir /tmp/runs/new && echo made") == "made\n"
        assert "secret" not in run("cat /tmp/runs/old/case1/.env; mv /tmp/runs /tmp/x; cat /tmp/x/old/case1/.env")
        assert "Read-only" in run("echo x > /tmp/runs/checks/pre-commit")
        assert "first `cd` to its folder" in run("cat /tmp/runs/old/case1/log")
        assert run("cat log .env 2>/dev/null; true", "cd /tmp/runs/old/case1 && ") == "logged"


def test_old_test_runs_take_few_mounts_and_stay_protected(agent):
    with_own_tmp(work_beside_old_test_runs, agent.path)


def protect_too_many(mounts):
    # Each file takes a mount, and so does each folder above it.
    files = [f"/tmp/many/{number}/{'a/' * 18}key" for number in range(int(mounts) // 20)]
    for file in files:
        os.makedirs(os.path.dirname(file))
        Path(file).touch()
    with Bubblewrap().wrap(["echo", "ran"], "/", Confinement("/tmp", ("/tmp",), tuple(files))) as launch:
        ended = subprocess.run(launch.argv, env=launch.env, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (126, "")
    assert "more files to protect than `fs.mount-max` allows" in ended.stderr, ended.stderr


@pytest.mark.usefixtures("bubblewrap")
def test_more_files_than_the_kernel_can_mount_on_stop_the_command_with_the_reason():
    if int(mounts := Path("/proc/sys/fs/mount-max").read_text()) > 100_000:
        pytest.skip("this machine allows too many mounts to try")
    with_own_tmp(protect_too_many, mounts)


@pytest.mark.parametrize(
    ("in_use", "hidden"),
    [
        ([], "a/b"),
        ([""], "a/b"),
        (["a"], ""),
        (["a/c/log"], "a/b"),
        (["a/b"], ""),
        (["a/b/1/log"], "a/b/2 a/b/3 a/b/4"),
        (["a/b2"], "a/b"),
    ],
)
def test_each_file_is_kept_or_lies_in_a_hidden_folder_that_is_not_in_use(monkeypatch, in_use, hidden):
    monkeypatch.setattr(crowded_folders, "MOST_FILES", 2)
    tmp = os.path.realpath("/tmp")
    names = ".env a/.env a/.git/HEAD a/b/1/.env a/b/2/.env a/b/3/.env a/b/4/.env a/c/.env few/d/.env"
    files = [*(f"{tmp}/{name}" for name in names.split()), *(f"/w/a/{number}/.env" for number in range(5))]
    kept, folders = without_crowded_folders(files, [f"{tmp}/{name}".rstrip("/") for name in in_use])
    assert sorted(folders) == [f"{tmp}/{name}" for name in hidden.split()]
    assert sorted(kept) == sorted(file for file in files if not file.startswith(tuple(f"{f}/" for f in folders)))
