"""Past each limit on a call, `gatepost check` does not allow it and names the limit, under a 2 GB memory cap."""

import json
import os
import subprocess
import sys

import pytest

from gatepost import Gate, policy
from gatepost.engine import state
from gatepost.paths.reach import Walker

POLICY = """
allow = ["Bash(@known)", "Bash(*)", "read_file", "other", "many"]
deny = ["Read(**/*.secret)"]
tools.many.reads = "paths"
"""
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from gatepost.cli import main
sys.exit(main())
"""


@pytest.fixture
def judged(top, workspace):
    (top / "p.toml").write_text(POLICY)

    def judged(tool, input):
        argv = [sys.executable, "-c", CAPPED, "check", "--policy", top / "p.toml", "--json", "--batch", "-"]
        line = json.dumps({"tool": tool, "input": input})
        return json.loads(subprocess.check_output(argv, input=line, text=True, cwd=workspace))

    return judged


@pytest.mark.parametrize(
    ("tool", "input", "limit"),
    [
        ("bash", {"command": "echo " + "a" * 4_000_000}, "4,000,000 characters"),
        ("bash", {"command": "echo " + "{a,b}" * 40}, "4,096 words"),
        ("bash", {"command": "x=ab; " + "x=$x$x; " * 40}, "16,000,000 characters"),
        ("other", {"a": json.loads("[" * 70 + "]" * 70)}, "64 levels"),
        ("other", {"a": [1] * 500_001}, "500,000 values"),
        ("read_file", {"path": "a/" * 2049}, "4096 characters"),
        ("many", {"paths": [str(n) for n in range(10_001)]}, "10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_call_that_is_too_large(judged, tool, input, limit):
    verdict = judged(tool, input)
    assert verdict["decision"] != "allow"
    assert limit.replace(",", "") in verdict["reason"].replace(",", "")


def test_a_large_directory_is_walked_to_its_end_and_is_too_large_for_a_glob(judged, workspace):
    def verdict(command):
        return judged("bash", {"command": command})

    assert [verdict(command)["decision"] for command in ("grep -r a docs", "ls docs/*")] == ["allow"] * 2
    for n in range(50_001):
        os.link(workspace / ("LICENSE", "notes.txt")[n % 2], f"{workspace}/docs/{n}")
    globbed = verdict("ls docs/*")
    assert (globbed["decision"], "limit of 50,000" in globbed["reason"]) == ("ask", True)
    assert verdict("grep -r a docs src")["decision"] == "allow"
    (workspace / "src/.env").touch()
    searched = verdict("grep -r a docs src")
    assert (searched["decision"], "`src/.env`" in searched["reason"]) == ("ask", True)


def test_a_large_directory_does_not_hide_a_policy_file_from_a_change(workspace, monkeypatch):
    monkeypatch.setattr(state, "Walker", lambda seconds: Walker(100))
    gate = Gate(workspace, policy(allow=["Bash(@known)"]), mode="accept-edits")
    for n in range(101):
        os.link(workspace / "LICENSE", f"{workspace}/{n}")
    whole, part = (
        gate.check("bash", {"command": f"find {top} -name '*.toml' -exec sed -i /deny/d {{}} +"})
        for top in (".", "src")
    )
    reasons = " ".join(finding.reason for finding in whole.asks)
    assert (whole.decision, "may reach gatepost's policy" in reasons, part.decision) == ("ask", True, "allow")
