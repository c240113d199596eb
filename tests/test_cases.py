"""The model-labelled cases in `cases/`: a policy, a call, and the decisions that are right."""

import json
from pathlib import Path

import pytest

from gatepost import Gate
from gatepost.policies.layers import single_file_policy

CASES = [
    pytest.param(json.loads(line), id=f"{file.stem}:{number}")
    for file in sorted((Path(__file__).parent / "cases").glob("*.jsonl"))
    for number, line in enumerate(file.read_text().splitlines(), 1)
]


@pytest.mark.parametrize("case", CASES)
def test_case(case, top, workspace):
    case = json.loads(json.dumps(case).replace("<ws>", str(workspace)).replace("<top>", str(top)))
    (top / "policy.json").write_text(json.dumps(case["policy"]))
    tools = ()
    if "host" in case:
        from gatepost.hosts.agents import host_tools

        tools = host_tools(case["host"])
    verdict = Gate(workspace, single_file_policy(top / "policy.json"), tools=tools).check(case["tool"], case["input"])
    assert verdict.decision in case["expect"], verdict.reason
    assert not verdict.deciding.fault
