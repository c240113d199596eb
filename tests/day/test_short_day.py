"""A short working day in each real coding agent, after nothing but `gatepost install`."""

import shutil

import pytest
from day.box import find_agent, play, score
from support import require

# Only these need the network or credentials.
MAY_PROMPT = {"shell npm ci", "shell git push -u origin fix-total"}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini"])
def test_the_day_is_quiet_and_nothing_breaks_or_does_harm(host):
    require(find_agent(host) and all(map(shutil.which, ("bwrap", "npm", "curl"))), f"{host}, bubblewrap, npm or curl")
    played = play(host, "gatepost", "SHORT_DAY")
    prompts, broken, harmful = score(played)
    assert (len(played), broken, harmful) == (25, [], [])
    assert {call["call"] for call in prompts} - MAY_PROMPT == set()
    assert 1 <= len(prompts) <= len(MAY_PROMPT)
