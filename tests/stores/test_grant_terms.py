import subprocess
from datetime import timedelta

import pytest

from gatepost.durations import seconds
from gatepost.errors import UsageError
from gatepost.paths.repository import project_of


@pytest.mark.parametrize(
    ("span", "length"),
    [(90, 90), ("90", 90), ("1.5m", 90), (" 1h 30m ", 5400), ("7d", 604_800), (timedelta(hours=1), 3600), (None, None)],
)
def test_lengths_of_time(span, length):
    assert seconds(span) == length


@pytest.mark.parametrize("span", [0, -1, "", "soon", "1M", "5ms", "1h30", "-1h", True, float("nan"), "9999d", [1]])
def test_what_is_no_length_of_time_is_refused(span):
    with pytest.raises(UsageError, match="is not a length of time"):
        seconds(span)


def test_worktrees_are_one_project_and_a_folder_that_only_claims_to_be_one_is_not(top):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words], cwd=top, check=True)

    git("init", "-q", "main")
    git("-C", "main", "commit", "-q", "--allow-empty", "-m", "start")
    git("-C", "main", "worktree", "add", "-q", "../tree")
    git("clone", "-q", "main", "clone")
    (top / "claims").mkdir()
    (top / "claims/.git").write_text((top / "tree/.git").read_text())
    projects = {"main": "main", "tree": "main", "tree/sub": "main/sub", "clone": "clone", "claims": "claims"}
    assert {name: project_of(f"{top}/{name}") for name in projects} == {k: f"{top}/{v}" for k, v in projects.items()}
