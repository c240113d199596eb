"""A tree that is kept and watched gives what a fresh walk gives."""

import contextvars
import os
import random
import shutil
import sys
from contextlib import suppress

import pytest

from gatepost.sandbox import search

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports changes")


@pytest.fixture
def found(top):
    (top / "tree").mkdir()
    context = contextvars.copy_context()
    context.run(search.keep_trees)

    def find():
        with search.remembering_search() as look:
            return sorted(look(str(top / "tree"), "secrets", lambda path: path.endswith("/.env")))

    return lambda: context.run(find)


@pytest.mark.parametrize("seed", range(4))
def test_it_follows_every_kind_of_change(top, found, seed):
    chance, tree = random.Random(seed), top / "tree"

    def place():
        return top.joinpath(*chance.choices(["tree", "away"], [8, 1]), *chance.choices("ab", k=chance.randrange(4)))

    def swap():
        one, other = place(), place()
        one.rename(top / "aside")
        try:
            other.rename(one)
        finally:
            (top / "aside").rename(other)

    changes = [lambda: place().mkdir(parents=True), lambda: (place() / ".env").touch()] * 3
    changes += [lambda: (place() / ".env").unlink(), lambda: place().rename(place()), swap]
    changes += [lambda: shutil.rmtree(place() / "a")]
    seen = set()
    for _ in range(300):
        for change in chance.choices(changes, k=chance.randrange(4)):
            with suppress(OSError):
                change()
        expected = sorted(f"{folder}/.env" for folder, _, files in os.walk(tree) if ".env" in files)
        assert found() == expected
        seen.add(tuple(expected))
    assert len(seen) > 10


def test_only_changed_folders_are_looked_at_until_events_are_lost(top, found, monkeypatch):
    for name in "abc":
        (top / "tree" / name).mkdir()
    assert found() == found() == []
    looked, look_at = [], search._Tree._look_at
    monkeypatch.setattr(search._Tree, "_look_at", lambda *given: looked.append(given[1]) or look_at(*given))
    (top / "tree/a/.env").touch()
    assert (found(), looked) == ([f"{top}/tree/a/.env"], [f"{top}/tree/a"])
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for _ in range(int(limit.read()) // 2 + 1):
            os.mknod(top / "tree/b/x")
            os.unlink(top / "tree/b/x")
    (top / "tree/c/.env").touch()
    assert found() == [f"{top}/tree/a/.env", f"{top}/tree/c/.env"]
