import itertools
import json
from collections import namedtuple

import pytest

from gatepost import Gate, permission_file_policy
from gatepost.audit import AuditLog, Event, to_record
from gatepost.cli import main
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks.hook import respond

Output = namedtuple("Output", "status out err")
Told = namedtuple("Told", "decision reason")


@pytest.fixture
def project(top, monkeypatch):
    """An empty repository, which is also the current folder."""
    project = top / "app"
    (project / ".git").mkdir(parents=True)
    monkeypatch.chdir(project)
    monkeypatch.setenv("GATEPOST_DEBUG", "1")
    return project


@pytest.fixture
def cli(project, capsys):
    def run(*words):
        status = main([str(word) for word in words])
        return Output(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(project):
    def write(name, text):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def decide(cli, write):
    """What a policy's text says to a shell line, or to a tool's call."""

    def decide(policy, call, input=None, host=None):
        what = [call] if input is None else ["--tool", call, "--input", json.dumps(input)]
        hosted = ["--host", host] if host else []
        result = cli("check", "--policy", write("../decide.toml", policy), "--json", *hosted, *what)
        return json.loads(result.out)["decision"]

    return decide


@pytest.fixture
def batch(write):
    def batch(commands, name="calls.jsonl"):
        calls = (call if isinstance(call, dict) else {"tool": "bash", "input": {"command": call}} for call in commands)
        return write(name, "".join(json.dumps(call) + "\n" for call in calls))

    return batch


@pytest.fixture
def log(project, top):
    """Append an event to the default audit log. Unless told otherwise, it is an ask that a person approved."""

    def append(command=None, *, times=1, sink=None, **fields):
        usual = {"session": "s", "agent": "main", "call_id": "1", "tool": "bash", "input": {"command": command}}
        usual |= {"cwd": str(project), "workspace": str(project), "reason": "why"}
        usual |= {"decision": "ask", "by": "user", "outcome": "allowed"}
        for _ in range(times):
            (sink or AuditLog(append.path)).write(to_record(Event(**usual | fields)))

    append.path = top / "state" / "audit.jsonl"
    return append


@pytest.fixture
def transcript(write, project):
    """A Claude Code transcript of `(tool, input, result)`; the result is an error's text, or None for success."""

    def transcript(calls):
        common = {"sessionId": "abc", "cwd": str(project)}
        lines = [{"type": "summary", "summary": "x"}, {**common, "type": "user", "message": {"content": "go"}}]
        for at, (name, input, error) in enumerate(calls):
            use = {"type": "tool_use", "id": f"toolu_{at}", "name": name, "input": input}
            result = {"type": "tool_result", "tool_use_id": f"toolu_{at}", "content": error or "ok"}
            lines.append({**common, "type": "assistant", "message": {"content": [{"type": "text", "text": "x"}, use]}})
            lines.append({**common, "type": "user", "message": {"content": [result | {"is_error": bool(error)}]}})
        return write("transcript.jsonl", "".join(json.dumps(line) + "\n" for line in lines))

    return transcript


STARTER = """\
# Mine.
roots = ["/var/scratch"]
allow = [
  "Bash(@known)",  # understood
  "Bash(@sandboxed)",
  "Delete(@disposable)",
]

# These lose work.
[[rules]]
id = "accidents"
effect = "ask"
match = ["Bash(@destructive)", "Bash(@secret)", "Delete(**)"]
except = ["Delete(@disposable)"]  # spare
"""


@pytest.fixture
def own_policy(top):
    """The user's policy file, with rules like the starter's."""
    path = top / "state" / "policy.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(STARTER)
    return path


@pytest.fixture
def hook(project, own_policy):
    """Put a shell line, or a tool and its input, to a host's hook. Gives the decision and the reason."""
    numbers = itertools.count()

    def ask(call, *, host="claude-code", at=project):
        shell = "run_shell_command" if host == "gemini" else "Bash"
        tool, input = (shell, {"command": call}) if isinstance(call, str) else call
        payload = {"session_id": "abc", "cwd": str(at), "tool_name": tool, "tool_input": input}
        record, policy = find_host(host), permission_file_policy(at)
        event = record.read_payload(payload | {"tool_use_id": f"toolu_{next(numbers)}"})
        gate = Gate(at, policy, tools=record.tools_in(("bash",)))
        answer = json.loads(respond(record, event, gate, policy.status().layers) or "{}")
        inner = answer.get("hookSpecificOutput", {})
        reason = inner.get("permissionDecisionReason", answer.get("reason"))
        return Told(inner.get("permissionDecision", answer.get("decision")), reason)

    return ask
