"""Path globs: strict for an allow, generous for a deny."""

import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gatepost.errors import PolicyError
from gatepost.paths import globs
from gatepost.paths.globs import PathGlob, escape
from gatepost.paths.workspace import Checkouts, Workspace, fold


@pytest.fixture
def project(workspace, top):
    (top / "elsewhere").symlink_to("outside")
    (top / "back").symlink_to(workspace / "escape")
    return Workspace.at(workspace)


def at(project, path):
    return os.path.normpath(os.path.join(project.root, path))


@pytest.mark.parametrize(
    ("glob", "path", "strictly", "generously"),
    [
        ("~", "../home/diary.txt", True, True),
        ("~", "notes.txt", False, False),
        ("~/", "../home/diary.txt", True, True),
        ("~/*.txt", "../home/diary.txt", True, True),
        ("..", "../outside/data.txt", True, True),
        ("/", "/srv/a", True, True),
        ("/**", "/srv/a", True, True),
        ("/s*/a", "/srv/a", True, True),
        ("*/app.py", "src/app.py", True, True),
        ("*/a", "/srv/a", False, False),
        ("src/[!a-z]pp.py", "lib/App.py", False, False),
        ("/*/a", "a", False, False),
        ("/**/app.py", "src/app.py", True, True),
        ("**", ".", True, True),
        ("src/**", "src", True, True),
        ("src/*", "src", False, False),
        ("src/a*", "src/b/app.py", False, False),
        ("src/a*", "docs/app.py", False, False),
        ("app*", "src/app.py", True, True),
        ("app*", "src/myapp.py", False, False),
        ("**/src/*", "a/src/b", True, True),
        ("**/src/*", "a/src", False, False),
        ("data.txt", "../outside/data.txt", False, True),
        ("./data.txt", "../outside/data.txt", False, False),
        ("SRC/*.PY", "src/App.py", False, True),
        ("src/[!a-z]pp.py", "src/App.py", True, True),
        ("src/[!a-z]pp.py", "src/app.py", False, False),
        ("caf\u00e9", "CAFE\u0301", False, True),
        ("shortcut", "vault.ini", False, True),
        ("code/*.py", "src/app.py", False, True),
        ("code/*.py", "src/app.md", False, False),
        ("escape/*", "../outside/data.txt", False, True),
        ("../elsewhere/*", "../outside/data.txt", True, True),
        ("../back/*", "../outside/data.txt", False, True),
    ],
)
def test_what_a_glob_covers(project, glob, path, strictly, generously):
    glob, path = PathGlob(glob), at(project, path)
    assert (glob.matches(path, project), glob.generous(project)(path)) == (strictly, generously)


@pytest.mark.parametrize(
    ("glob", "path", "named"),
    [
        (".env", ".env", True),
        (".env", "src/.env", True),
        (".env", "src/prod.env", False),
        (".env", "../outside/.env", False),
        ("./.env", ".env", True),
        ("./.env", "src/.env", False),
        ("app/[id]/.env", "app/[id]/.env", True),
        ("app/[id]/.env", "app/i/.env", False),
        ("../elsewhere/.env", "../outside/.env", True),
        ("./settings", ".env", False),
        (".env*", ".env*", False),
        ("./.env/**", ".env", False),
        ("./.env/", ".env", False),
    ],
)
def test_only_a_glob_without_wildcards_names_a_file(project, glob, path, named):
    assert PathGlob(glob).names(at(project, path), project) is named


@pytest.mark.parametrize(
    ("glob", "folder", "may"),
    [
        ("hr/*.csv", ".", True),
        ("hr/*.csv", "HR/old", True),
        ("hr/*.csv", "docs", False),
        ("*.csv", "../outside", True),
        ("code/*.py", "src", True),
    ],
)
def test_which_folders_may_hold_a_match(project, glob, folder, may):
    assert PathGlob(glob).may_match_beneath(at(project, folder), project) is may


@pytest.mark.parametrize(
    ("glob", "roots"),
    [
        ("*.csv", {(".", True)}),
        ("hr/pay.csv", {("hr/pay.csv", False)}),
        ("/*.csv", {("/", True)}),
        ("notes.txt", {(".", True)}),
        ("shortcut", {(".", True), ("vault.ini", False)}),
        ("code/*.py", {("code", True), ("src", True)}),
    ],
)
def test_where_to_look_for_what_a_glob_covers(project, glob, roots):
    assert set(PathGlob(glob).search_roots(project)) == {(at(project, path), picks) for path, picks in roots}


@pytest.mark.parametrize(
    ("glob", "misplaced"),
    [("/hr/*", True), ("//hr/*", False), ("hr/*", False), ("/*", False), ("/etc/*", False), ("/nowhere/*", False)],
)
def test_an_absolute_glob_that_was_meant_for_the_workspace(project, glob, misplaced):
    assert PathGlob(glob).misplaced(project) is misplaced


@pytest.mark.parametrize("name", ["a*b", "a?b", "{a,b}", "[ab]"])
def test_an_escaped_name_covers_only_itself(project, name):
    glob = PathGlob(escape(name))
    assert [other for other in (name, "axb", "a") if glob.matches(at(project, other), project)] == [name]


@pytest.mark.parametrize("glob", [" ", "a\0", "!a", "~bob/a", "$HOME/a", "a\\b", "*/../a", "{/a,b}", "{1..9999}"])
def test_a_glob_that_would_not_do_what_it_seems_to_is_refused(glob):
    with pytest.raises(PolicyError):
        PathGlob(glob)


def test_a_name_may_start_with_a_tilde(project):
    assert PathGlob("~backup").matches(at(project, "~backup"), project)


def test_a_bare_name_covers_any_depth_when_the_workspace_is_the_root():
    assert PathGlob("app.py").generous(Workspace.at("/"))("/srv/app.py")


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=5).map("".join)


@given(
    pattern=joined("a", "b", ".", "/a", "*", "?", "**/a", "/**/b", "[ab]", "[!a]", "{a,b/a}", "{,b}", "\\*", "\\["),
    paths=st.lists(joined("a", "b", "a/a", "b/b", ".a", "*", "["), min_size=10),
)
def test_the_short_cuts_match_what_the_pattern_does(pattern, paths):
    assume(not pattern.startswith("/"))
    assert list(map(globs._compile(pattern), paths)) == list(map(globs._full_matcher(pattern), paths))


@pytest.mark.parametrize(
    "glob",
    ["hr", "hr/**", "./hr/pay.csv", "*.CSV", "**/h?/*", "h[r]/pay.*", "{hr,x}/pay.csv", "**", "code/../hr", "café"],
)
def test_every_match_holds_a_clue(project, top, glob):
    project = Workspace(project.root, project.roots, project.home, lambda: Checkouts(worktrees=(str(top / "other"),)))
    pattern = PathGlob(glob)
    paths = [f"{root}/{name}" for root in (project.root, top / "other") for name in ("HR/Pay.csv", "cafe\u0301/a")]
    matched = list(filter(pattern.generous(project), paths))
    assert len(matched) >= 2
    assert all(any(clue in fold(path) for clue in pattern.clues(project)) for path in matched)
