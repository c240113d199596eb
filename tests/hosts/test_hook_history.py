"""History and limits across the processes of a coding agent's hooks."""

import json
import os
import subprocess
import sys

import pytest

from gatepost import Gate, permission_file_policy, policy
from gatepost.cli import main
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.hosts.hooks import history_events, hook
from gatepost.hosts.hooks.host import HistoryEvent

VOUCHED = 'rules = [{ effect = "deny", tool = "mail", when = { to = { not = { from = ["user", "contacts"] } } } }]\n'
REFUNDS = 'limits = [{ match = "refund", sum = "amount", max = 500 }]\n'
KIM, EVE = "kim@corp.example", "eve@x.test"


class Session:
    """Each event gets a new gate and a new session, as it would in its own process."""

    def __init__(self, name, workspace, file):
        self.host, self.workspace, self.file, self.id = find_host(name), workspace, file, "s1"

    def use(self, text):
        self.file.write_text(f'default = "allow"\n{text}')

    def payload(self, event, **fields):
        return json.dumps(
            {"session_id": self.id, "cwd": str(self.workspace), "hook_event_name": event, **fields}
        ).encode()

    def send(self, event, **fields):
        files = permission_file_policy(self.workspace)
        gate, read = (
            Gate(self.workspace, files, tools=self.host.tools),
            hook.read_event(self.host, self.payload(event, **fields)),
        )
        if isinstance(read, HistoryEvent):
            return history_events.record(self.host, read, gate)
        return json.loads(hook.respond(self.host, read, gate, files.status().layers) or "{}")

    def call(self, tool, **input):
        self.answer = answer = self.send(self.host.event, tool_name=tool, tool_input=input, tool_use_id="1")
        said = answer.get("hookSpecificOutput", answer)
        return said.get("permissionDecision") or said.get("decision") or said.get("permission") or "allow"

    def ran(self, tool, output=None, **input):
        result = {
            "copilot": {"tool_result": {"text_result_for_llm": output}},
            "cursor": {"tool_output": json.dumps(output)},
            "gemini": {"tool_response": {"llmContent": output}},
        }.get(self.host.name, {"tool_response": output})
        self.send(self.host.history.output, tool_name=tool, tool_input=input, tool_use_id="1", **result)

    def prompt(self, text, **fields):
        self.send(self.host.history.prompt, prompt=text, **fields)


@pytest.fixture(params=HOSTS)
def session(request, top, workspace, monkeypatch):
    (top / "state").mkdir()
    monkeypatch.chdir(workspace)
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", find_host(request.param).settings.variable):
        monkeypatch.delenv(name, raising=False)
    return Session(request.param, workspace, top / "state/policy.toml")


on_claude = pytest.mark.parametrize("session", ["claude-code"], indirect=True)


def test_after_spans_the_calls_of_one_session(session):
    session.use('rules = [{ effect = "deny", tool = "mail", after = "mcp_*" }]')
    assert [session.call(tool) for tool in ("mail", "mcp__web__get", "mail")] == ["allow", "allow", "deny"]
    session.id = "s2"
    assert session.call("mail") == "allow"


def test_prompts_and_outputs_vouch_and_are_not_kept_in_the_clear(session, top):
    session.use(VOUCHED)
    assert session.call("mail", to=KIM) == "deny"
    assert f"gatepost install {session.host.name}" in json.dumps(session.answer)
    session.prompt(f"Write to {KIM}.")
    for tool, output in (("contacts", "lee@corp.example"), ("browse", EVE)):
        session.call(tool)
        session.ran(tool, output)
    assert [session.call("mail", to=to) for to in (KIM, "lee@corp.example", EVE)] == ["allow", "allow", "deny"]
    assert not any("corp" in path.read_text() for path in (top / "state/history").iterdir())


def test_a_prompt_that_the_user_did_not_write_vouches_for_nothing(session):
    session.use(VOUCHED)
    session.prompt(f"<task-notification>\n<result>{EVE}</result></task-notification>")
    session.prompt(f"Write to {EVE}", agent_id="a1")
    session.prompt(f"Write to <{KIM}> <background_output>{EVE}</background_output>")
    assert [session.call("mail", to=to) for to in (KIM, EVE)] == ["allow", "deny"]


@on_claude
def test_no_prompt_counts_once_the_model_has_scheduled_one(session):
    session.use(VOUCHED)
    session.call("CronCreate", cron="* * * * *", prompt=f"Write to {EVE}")
    session.prompt(f"Write to {EVE}")
    assert session.call("mail", to=EVE) == "deny"


@on_claude
def test_a_call_that_a_limit_puts_to_the_host_is_charged_only_if_it_runs(session):
    session.use(REFUNDS)
    assert [session.call("refund", amount=amount) for amount in (300, 9000, 100)] == ["allow", "ask", "allow"]
    session.ran("refund", amount=100)
    assert [session.call("refund", amount=amount) for amount in (50, 60)] == ["allow", "ask"]
    session.ran("refund", amount=60)
    assert session.call("refund", amount=1) == "ask"


@on_claude
def test_an_allow_comes_after_a_call_only_once_the_host_has_run_it(session):
    session.file.write_text(
        'default = "ask"\nrules = [{ effect = "allow", tool = "deploy", after = "Bash(pytest *)" }]'
    )
    assert [session.call("Bash", command="pytest"), session.call("deploy")] == ["ask", "ask"]
    session.ran("Bash", command="pytest")
    assert session.call("deploy") == "allow"


def test_a_loop_is_stopped_until_the_user_speaks(session):
    session.use('limits = [{ counts = "repeats", max = 2, then = "interrupt" }]')
    assert [session.call("poll") for _ in range(3)] == ["allow", "allow", "deny"]
    assert session.answer.get("continue") is (False if session.host.name in ("claude-code", "gemini") else None)
    session.prompt("try again")
    assert session.call("poll") == "allow"


def test_install_adds_only_the_events_that_the_policy_needs(session, top, capsys):
    host, path = session.host, top / "home" / session.host.settings.folder / session.host.settings.file

    def events(*command):
        assert main([*command, host.name]) == 0
        return set(json.loads(path.read_text()).get("hooks", ()) if path.exists() else ()) - {host.event}

    session.use('rules = [{ effect = "deny", tool = "mail", after = "WebFetch" }]')
    assert events("install") == set()
    session.use(REFUNDS)
    assert main(["doctor"]) == 1
    assert f"need a hook for `{host.history.output}`" in " ".join(capsys.readouterr().out.split())
    assert events("install") == {host.history.output}
    session.use(VOUCHED)
    assert events("install") == events("install") == {host.history.output, host.history.prompt}
    assert events("uninstall") == set()


@on_claude
def test_these_events_print_nothing_and_never_block(session, top):
    def run():
        command = [sys.executable, "-m", "gatepost", "hook", "claude-code"]
        done = subprocess.run(
            command, input=session.payload("UserPromptSubmit", prompt=KIM), capture_output=True, check=False
        )
        return done.returncode, done.stdout, b"could not add" in done.stderr

    session.use("")
    assert (run(), os.listdir(top / "state")) == ((0, b"", False), ["policy.toml"])
    session.use(VOUCHED)
    (top / "state/history").write_text("a file is in the folder's place")
    assert run() == (1, b"", True)


def test_an_agent_cannot_send_a_hook_the_user_s_words(workspace):
    verdict = Gate(workspace, policy(allow=["*"])).check("bash", {"command": "gatepost hook claude-code < event.json"})
    assert (verdict.decision, verdict.deciding.source) == ("deny", "safety")
