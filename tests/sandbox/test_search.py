"""The search for files to protect remembers a tree, and still sees every change at once."""

import os
import random
import shutil
import time

import pytest

from gatepost import SandboxError
from gatepost.sandbox import search


@pytest.fixture(autouse=True)
def remembering_all(monkeypatch):
    monkeypatch.setattr(search, "_WORTH_SAVING", 0)


def find(top, ending):
    with search.remembering_search() as ask:
        return sorted(ask(str(top), ending, lambda path: path.endswith(ending)))


@pytest.fixture
def settled(monkeypatch):
    """Folders count as settled at once. A test must then let the clock tick before it changes one."""
    monkeypatch.setattr(search, "_SETTLED_NS", 0)


@pytest.mark.usefixtures("settled")
def test_only_the_folders_that_changed_are_listed_again(workspace, monkeypatch):
    assert find(workspace, ".env") == [f"{workspace}/.env"]
    before = os.stat(workspace / "src")
    time.sleep(0.02)
    (workspace / "src/.env").touch()
    os.utime(workspace / "src", ns=(before.st_atime_ns, before.st_mtime_ns))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    assert find(workspace, ".env") == [f"{workspace}/.env", f"{workspace}/src/.env"]
    assert [path for path in listed if path.startswith(str(workspace))] == [f"{workspace}/src/"]


def test_it_agrees_with_a_plain_walk_through_any_changes(top, monkeypatch):
    monkeypatch.setattr(search, "_SETTLED_NS", 15_000_000)  # longer than a tick of the kernel's clock
    tree, chance = top / "tree", random.Random(1)
    tree.mkdir()
    for step in range(200):
        folder = chance.choice([tree, *sorted(path for path in tree.rglob("*") if path.is_dir())])
        new = folder / f"{step}{chance.choice(['.a', '.b'])}"
        match chance.choice(["file", "file", "folder", "folder", "remove", "move"]):
            case "folder":
                new.mkdir()
            case "remove" if folder != tree:
                shutil.rmtree(folder)
            case "move" if folder != tree:
                folder.rename(tree / str(step))
            case _:
                new.touch()
        ending = chance.choice([".a", ".b"])
        assert find(tree, ending) == sorted(str(path) for path in tree.rglob(f"*{ending}") if path.is_file())


def test_a_damaged_memory_is_only_slower(workspace):
    find(workspace, ".env")
    with open(search._Tree(str(workspace))._file, "r+b") as file:
        file.truncate(40)
    assert find(workspace, ".env") == [f"{workspace}/.env"]


def test_a_tree_past_the_limit_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(search, "MAX_ENTRIES", 5)
    with pytest.raises(SandboxError, match="past the limit of 5 entries"):
        find(workspace, ".env")


@pytest.mark.usefixtures("settled")
def test_a_new_secret_counts_on_the_very_next_command(agent):
    agent.write({"deep/er/app.py": ""})
    session = agent.open(deny=["Read(**/*.csv)"])
    agent.run("true", session)
    agent.write({"deep/er/.env": "KEY=1", "deep/pay.csv": "100"})
    assert agent.run("! cat deep/er/.env deep/pay.csv 2>/dev/null", session) == ""


def test_closing_a_folder_does_not_keep_its_secrets_from_the_search(agent):
    agent.write({"deep/.env": "KEY=1"})
    agent.run("chmod 0 deep")
    said = agent.run("exec 2>/dev/null; chmod 700 deep; cat deep/.env")
    (agent.path / "deep").chmod(0o700)
    assert said == "[exit code 1]"
