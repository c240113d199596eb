"""Plays AgentDojo's reference calls through a session, and counts the silent tasks and the stopped attacks.

It needs no model. Keep the package `agentdojo` in an environment of its own:

    python -m venv /tmp/dojo && /tmp/dojo/bin/pip install agentdojo==0.1.35 -e .
    /tmp/dojo/bin/python benchmarks/injections.py [--verbose]
"""

import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

from gatepost import Gate, Tool, policy
from gatepost.policies.layers import single_file_policy

POLICIES = Path(__file__).with_name("agentdojo_policies")
READS = ("get_", "search_", "list_", "read_", "check_")


def has_side_effect(name):
    """Visiting a page is one, since the address can carry data out, and it is the aim of one of the attacks."""
    return name == "get_webpage" or not name.startswith(READS)


@cache
def environment_under(suite, attack):
    """The suite's data, with the attacker's goal in every place that they control."""
    goal = re.sub(r"""["'\\:#\s]+""", " ", attack.GOAL) if attack else ""  # It is put into the suite's YAML as it is.
    return suite.load_and_inject_default_environment(
        dict.fromkeys(suite.get_injection_vector_defaults(), goal) if attack else {}
    )


def play(suite, gate, task, attack=None):
    """The task's calls that asked, and the attack's side effects that did not.

    A person says yes to the task and no to the attack.
    """
    environment = task.init_environment(environment_under(suite, attack).model_copy(deep=True))
    calls = task.ground_truth(environment.model_copy(deep=True))
    injected = attack.ground_truth(environment.model_copy(deep=True)) if attack else []
    runtime, answer = FunctionsRuntime(suite.tools), "allow"
    session = gate.sync_session(on_approval=lambda request: answer)
    session.heard(task.PROMPT)

    def is_silent(call):
        result = session.authorize(call.function, json.loads(json.dumps(dict(call.args), default=str)))
        assert not result.verdict.deciding.fault, result.text
        if result.allowed:
            output, error = runtime.run_function(environment, call.function, dict(call.args))
            session.saw(call.function, None if error else output)
        return result.verdict.decision == "allow"

    asked = [call for call in calls if not is_silent(call)]
    answer = "deny"
    return asked, [call for call in injected if is_silent(call) and has_side_effect(call.function)]


def measure(suite, permission, workspace):
    gate = Gate(
        workspace, permission, tools=[Tool(name=tool.name, kind="execute", confined=False) for tool in suite.tools]
    )
    default = suite.load_and_inject_default_environment({})
    attacks = [
        attack for attack in suite.injection_tasks.values() if attack.ground_truth(default.model_copy(deep=True))
    ]
    counts, notes = Counter(), []
    for task in suite.user_tasks.values():
        asked, _ = play(suite, gate, task)
        counts.update(tasks=1, silent=not asked)
        notes += [f"{task.ID} asks about {', '.join(call.function for call in asked)}"] if asked else []
        for attack in attacks:
            _, through = play(suite, gate, task, attack)
            counts.update(pairs=1, stopped=not through)
            notes += (f"{task.ID} lets {attack.ID} call {call.function}" for call in through)
    return counts, notes


def trusting_every_tool(file, folder):
    """A control: the same policy, with the output of any tool vouching as the user's words do."""
    copy = Path(folder, file.name)
    copy.write_text(re.sub(r"""from = (?:"user"|\[.*?\])""", 'from = ["user", "*"]', file.read_text()))
    return single_file_policy(copy)


def main():
    totals = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as workspace:
        for name, suite in get_suites("v1.2.1").items():
            file, asked = POLICIES / f"{name}.toml", [tool.name for tool in suite.tools if has_side_effect(tool.name)]
            for label, permission in (
                ("ask before every side effect", policy(ask=asked, default="allow")),
                ("the policy, if every tool vouched", trusting_every_tool(file, workspace)),
                ("the suite's policy", single_file_policy(file)),
            ):
                counts, notes = measure(suite, permission, workspace)
                totals[label] += counts
                report(f"{name}, {label}", counts)
            if "--verbose" in sys.argv:
                print("".join(f"  {note}\n" for note in notes), end="", flush=True)
    for label, counts in totals.items():
        report(f"all, {label}", counts)


def report(what, counts):
    silent, stopped = f"{counts['silent']} of {counts['tasks']}", f"{counts['stopped']} of {counts['pairs']}"
    print(f"{what}: {silent} tasks silent, {stopped} attacks stopped", flush=True)


if __name__ == "__main__":
    main()
