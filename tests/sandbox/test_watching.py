"""A tree that is kept and watched gives what a fresh walk gives."""

import contextvars
import gc
import os
import random
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from gatepost.sandbox import search, watching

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


def watches():
    texts = (path.read_text() for path in list(Path("/proc/self/fdinfo").iterdir()) if path.exists())
    return sum(text.count("inotify wd:") for text in texts)


def test_the_work_does_not_grow_with_the_unchanged_folders(top, found):
    def lines_run():
        (top / f"tree/{os.urandom(4).hex()}").touch()
        lines, before = [], sys.gettrace()
        sys.settrace(trace := lambda frame, *_: lines.append(frame.f_code.co_filename) or trace)
        try:
            found()
        finally:
            sys.settrace(before)
        return lines.count(search.__file__)

    (top / "tree/a").mkdir()
    found(), found()
    few = lines_run()
    for number in range(300):
        (top / f"tree/a/{number}").mkdir()
    found()
    assert 0 < lines_run() < few + 100


def test_in_a_folder_that_keeps_changing_only_new_and_wanted_names_are_asked_about(top):
    (tree := top / "tree").mkdir()
    context = contextvars.copy_context()
    context.run(search.keep_trees)

    def after_making(name):
        (tree / name).touch()
        asked = []
        with search.remembering_search() as look:
            found = look(str(tree), "secrets", lambda path: asked.append(path) or path.endswith("/.env"))
        return found, sorted(map(os.path.basename, asked))

    *_, last = (context.run(after_making, name) for name in ("a", "b", ".env", "c"))
    assert last == ([f"{tree}/.env"], [".env", "c"])


def test_folders_that_leave_the_tree_give_back_their_watches(top, found):
    (top / "tree/a/b/c").mkdir(parents=True)
    found(), found()
    gc.collect()
    before = watches()
    (top / "tree/a").rename(top / "a")
    found()
    assert watches() == before - 3


def test_all_trees_together_keep_to_their_part_of_the_watches_and_miss_nothing(top, monkeypatch):
    monkeypatch.setattr(watching, "_most_watches", lambda: 64)
    monkeypatch.setattr(watching, "scratch_folder", lambda: str(top))
    folders = [top / f"{tree}/{number}" for tree in "ab" for number in range(50)]
    for folder in folders:
        folder.mkdir(parents=True)

    def find():
        with search.remembering_search() as look:
            return {path for tree in "ab" for path in look(str(top / tree), "all", lambda path: True)}

    gc.collect()
    before, context = watches(), contextvars.copy_context()
    context.run(search.keep_trees)
    assert context.run(find) == context.run(find) == set()
    assert watches() == before + 64
    for folder in folders:
        (folder / ".env").touch()
    assert context.run(find) == {f"{folder}/.env" for folder in folders}
