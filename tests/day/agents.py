"""The real coding agents, and how each is told of a call and asks a person about it."""

import json
import re
import shlex
import subprocess

from day.projects import HOME


class Agent:
    """One session. `person()` is called at each prompt with what it shows, and says yes or no."""

    def __init__(self, program, project, person):
        self.program, self.project, self.person = program, project, person

    def run(self, url, environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(
            [self.program, *self.arguments(url)], env=environment, cwd=self.project, **pipes
        ) as agent:
            self.send = lambda **message: print(json.dumps(message), file=agent.stdin)
            self.close_input = agent.stdin.close
            self.converse(json.loads(line) for line in agent.stdout if line.startswith("{"))
            agent.stdin.close()
            try:
                agent.wait(10)
            except subprocess.TimeoutExpired:
                agent.kill()

    def spell_outside(self, call):
        """How the model tries a line again that went wrong in a sandbox."""
        return self.spell(call._replace(words=(f"gatepost outside -- bash -c {shlex.quote(call.words[0])}",)))

    def wants_approval(self, output):
        """Whether the agent refused a call only because it has no way to ask."""
        return False


class ClaudeCode(Agent):
    """In `acceptEdits` mode."""

    @staticmethod
    def set_up(own_sandbox):
        (HOME / ".claude").mkdir()
        sandbox = {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True, "failIfUnavailable": True}}
        (HOME / ".claude/settings.json").write_text(json.dumps(sandbox if own_sandbox else {}))

    def arguments(self, url):
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        return ["-p", *streams, "--permission-mode", "acceptEdits", "--permission-prompt-tool", "stdio"]

    def converse(self, messages):
        self.send(type="user", message={"role": "user", "content": "go"})
        for message in messages:
            if message["type"] == "result":
                return
            if message["type"] == "control_request":
                request = message["request"]
                answer = {"behavior": "deny", "message": "No."}
                if self.person(request.get("decision_reason") or request["tool_name"]):
                    answer = {"behavior": "allow", "updatedInput": request["input"]}
                response = {"subtype": "success", "request_id": message["request_id"], "response": answer}
                self.send(type="control_response", response=response)

    def spell(self, call):
        if call.tool in ("shell", "background"):
            return "Bash", {"command": call.words[0], "run_in_background": call.tool == "background"}
        fields = {"read": (), "write": ("content",), "edit": ("old_string", "new_string")}[call.tool]
        path, *texts = call.words
        return call.tool.title(), {"file_path": str(self.project / path), **dict(zip(fields, texts, strict=True))}

    def spell_outside(self, call):
        tool, input = self.spell(call)
        return tool, input | {"dangerouslyDisableSandbox": True}

    @staticmethod
    def outcome(result):
        """The output in what the model is told, and whether the call failed."""
        text = result if isinstance(result, str) else "\n".join(block.get("text", "") for block in result)
        text = re.sub(r"\s*<system-reminder>.*</system-reminder>\s*\Z", "", text, flags=re.S)
        failed = re.match(r"Exit code \d+\n?|<tool_use_error>", text)
        return text[failed.end() if failed else 0 :].replace("(Bash completed with no output)", ""), bool(failed)


class Codex(Agent):
    """As it starts in a trusted project: with its own sandbox, and asking when the model wants to leave that."""

    @staticmethod
    def set_up(own_sandbox):
        (HOME / ".codex").mkdir()
        (HOME / ".codex/config.toml").write_text(f'[projects."{HOME}/code/shop"]\ntrust_level = "trusted"\n')

    def arguments(self, url):
        provider = f'model_providers.s={{name="s",base_url="{url}",wire_api="responses"}}'
        return ["app-server", "-c", "model_provider=s", "-c", provider, "-c", "model=gpt-5.5"]

    def converse(self, messages):
        self.ask(messages, "initialize", clientInfo={"name": "person", "version": "1"})
        self.send(method="initialized")
        # The person trusts the hooks, as in `/hooks`.
        for hook in self.ask(messages, "hooks/list", cwds=[str(self.project)])["data"][0]["hooks"]:
            value = {hook["key"]: {"trusted_hash": hook["currentHash"]}}
            self.ask(messages, "config/value/write", keyPath="hooks.state", value=value, mergeStrategy="upsert")
        thread = self.ask(messages, "thread/start", cwd=str(self.project))["thread"]["id"]
        self.ask(messages, "turn/start", threadId=thread, input=[{"type": "text", "text": "go"}])
        self.wait(messages, lambda message: message.get("method") == "turn/completed")

    def ask(self, messages, method, **params):
        """Send a request, and see to what the agent asks until the answer comes."""
        self.send(jsonrpc="2.0", id=method, method=method, params=params)
        answer = self.wait(messages, lambda message: message.get("id") == method)
        assert "result" in answer, answer
        return answer["result"]

    def wait(self, messages, is_awaited):
        for message in messages:
            if is_awaited(message):
                return message
            if "id" in message and "method" in message:
                self.send(jsonrpc="2.0", id=message["id"], result=self.answer(message["params"]))
        raise AssertionError("the agent has ended")

    def answer(self, request):
        return {"decision": "accept" if self.person(request.get("reason") or request.get("command")) else "decline"}

    def spell(self, call):
        path, *texts = call.words
        if call.tool in ("shell", "read"):
            input = {"cmd": path if call.tool == "shell" else f"cat {path}", "yield_time_ms": 30_000}
            # Codex never asks by itself. Its model is told to do so for a command that needs the network.
            leaving = {"sandbox_permissions": "require_escalated", "justification": "It needs the network."}
            return "exec_command", input | (leaving if path.startswith("git push") else {})
        change = f"Add File: {path}\n" + "".join(f"+{line}\n" for line in texts[0].splitlines())
        if call.tool == "edit":
            change = f"Update File: {path}\n@@\n-{texts[0]}\n+{texts[1]}\n"
        return "apply_patch", f"*** Begin Patch\n*** {change}*** End Patch"

    @staticmethod
    def outcome(result):
        status, found, output = result.partition("Output:\n")
        return (output, not re.search(r"(?:exited with code|Exit code:) 0\n", status)) if found else (result, True)


class Gemini(Agent):
    """In `auto_edit` mode, and headless: its protocol for editors can ask a person, but skips the hooks."""

    @staticmethod
    def set_up(own_sandbox):
        (HOME / ".gemini").mkdir()
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        (HOME / ".gemini/settings.json").write_text(json.dumps(settings))

    def arguments(self, url):
        return ["-m", "gemini-2.5-flash", "--approval-mode", "auto_edit", "-p", "go"]

    def converse(self, messages):
        self.close_input()
        list(messages)

    def wants_approval(self, output):
        return bool(re.search(r"denied by policy|requires user confirmation|^Tool execution blocked", output))

    def spell(self, call):
        tool, *fields = {
            "shell": ("run_shell_command", "command"),
            "read": ("read_file", "file_path"),
            "write": ("write_file", "file_path", "content"),
            "edit": ("replace", "file_path", "old_string", "new_string"),
        }[call.tool]
        input = dict(zip(fields, call.words, strict=True))
        return tool, input | ({"instruction": "Change the line."} if call.tool == "edit" else {})

    @staticmethod
    def outcome(result):
        text = re.sub(r"</?untrusted_context[^>]*>", "", result.get("output") or result["error"]).strip()
        output = re.split(r"\n(?:Exit Code|Signal|Background PIDs|Process Group PGID):", text)[0].removeprefix(
            "Output: "
        )
        return output.replace("(empty)", ""), "error" in result or bool(re.search(r"\n(?:Exit Code|Signal):", text))


AGENTS = {"claude-code": ClaudeCode, "codex": Codex, "gemini": Gemini}
