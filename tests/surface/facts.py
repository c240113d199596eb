"""The public surface of the installed gatepost, as a list of facts. Run this file to print them.

`released.txt` holds the facts of the last release. Add a new release's facts to it, and never remove one.
"""

import argparse
import inspect
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import gatepost
from gatepost.cli import main

# What the docs import, besides the `__all__` of `gatepost`, `gatepost.audit` and `gatepost.sandbox`.
DOCUMENTED = {
    "gatepost.actions": "Delete Dynamic Fetch FileAction Mention Option Read Run Shape Tree Unknown Use Write",
    "gatepost.confinement": "Confinement Launch Sandbox SandboxError",
    "gatepost.hosts.claude_agent_sdk": "protect",
    "gatepost.hosts.frameworks": "Interrupted",
    "gatepost.hosts.langchain": "Gatepost",
    "gatepost.hosts.openai_agents": "protect",
    "gatepost.hosts.pydantic_ai": "Gatepost",
}
MADE_ONLY_BY_GATEPOST = ("ApprovalRequest", "Request", "Session", "SyncSession")
POLICY = """
default = "ask"
allow = ["Bash(git *)", "Bash(git *)"]
deny = ["Bash(rm *)"]
tests = [{ command = "rm x", expect = "deny" }]
"""


def signature_facts(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (ValueError, NameError):  # an exception with no constructor of its own, or an annotation not yet loaded
        return
    for position, parameter in enumerate(parameters):
        if parameter.name.startswith("_"):
            continue
        where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
        yield f"{name} takes {parameter.name} {where}"
        if isinstance(parameter.default, str | int | float | tuple | None):
            yield f"{name} has the default {parameter.name}={parameter.default!r}"
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"{name} requires {required}"


def class_facts(name, kind, members=None):
    own = [base for base in kind.__mro__ if base.__module__.startswith("gatepost")]
    for member in members or sorted({key for base in own for key in vars(base) if not key.startswith("_")}):
        value = getattr(kind, member)
        yield f"{name} has {member}"
        if inspect.isfunction(value):
            yield f"{name}.{member} is {'async' if inspect.iscoroutinefunction(value) else 'blocking'}"
            yield from signature_facts(f"{name}.{member}", value)
    for base in kind.__mro__[1:] if issubclass(kind, BaseException) else ():
        yield f"{name} is a {base.__name__}"


def public_names():
    modules = {name: import_module(name).__all__ for name in ("gatepost", "gatepost.audit", "gatepost.sandbox")}
    for module, names in (modules | {module: names.split() for module, names in DOCUMENTED.items()}).items():
        yield from ((f"{module}.{name}", getattr(import_module(module), name)) for name in names)


def library_facts():
    for name, value in public_names():
        yield f"{name} exists"
        if inspect.isclass(value):
            # An adapter's methods are its framework's to name.
            yield from () if name.endswith(".Gatepost") else class_facts(name, value)
        if (inspect.isclass(value) or inspect.isfunction(value)) and value.__name__ not in MADE_ONLY_BY_GATEPOST:
            yield from signature_facts(name, value)
    files, requests = gatepost.permission_file_policy("."), []
    gatepost.Gate(".", lambda request: requests.append(request) or "allow").check("bash", {"command": "ls"})
    yield from class_facts("a file policy", type(files), ["check", "status"])
    yield from class_facts("a policy's status", type(files.status()))
    yield from class_facts("a signal", type(requests[0].signal))
    yield from class_facts("a coding agent", type(gatepost.create_agent("test")))
    options = "on_approval scopes audit redact on_event on_effect host session_id resume dry_run"
    for option in options.split():
        gatepost.Gate().sync_session(**{option: None})
        yield f"a session takes {option}"


def parser_for(words):
    with patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit) as parse:
        try:
            main(words)
        except SystemExit:
            return parse.call_args.args[0]


def parser_facts(command, parser):
    yield f"`{command}` is a command"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                if command == "gatepost":  # a command's options are loaded only when it is asked for
                    inner = parser_for([name, "--help"])._subparsers._group_actions[0].choices[name]
                yield from parser_facts(f"{command} {name}", inner)
            continue
        for flag in action.option_strings or [action.dest.upper()]:
            yield f"`{command}` takes {flag}{'' if action.nargs == 0 or not action.option_strings else ' VALUE'}"
            yield from (f"`{command}` takes {flag} {choice}" for choice in action.choices or ())


def command_facts():
    return parser_facts("gatepost", parser_for(["--version"]))


def field_facts(name, value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from field_facts(name, item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{name} gives {path}{key}"
            yield from field_facts(name, item, f"{path}{key}.")


def output_facts(line, input=""):
    done = subprocess.run(
        [sys.executable, "-m", "gatepost", *line.split()], input=input, capture_output=True, text=True
    )
    text, decoder = done.stdout.strip(), json.JSONDecoder()
    assert text, f"{line}: {done.stderr}"
    while text:
        value, end = decoder.raw_decode(text)
        yield from field_facts(f"`gatepost {line}`", value)
        text = text[end:].lstrip()


@contextmanager
def pending_request(command):
    session = gatepost.Gate().sync_session(on_approval=gatepost.Inbox())
    waiting = threading.Thread(target=session.authorize, args=("bash", {"command": command}))
    waiting.start()
    try:
        while not (pending := gatepost.Desk().pending()):
            time.sleep(0.02)
        yield pending[0].id
    finally:
        session.cancel()
        waiting.join()


def route_facts():
    serve = [sys.executable, "-m", "gatepost", "serve", "--port=0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        origin, token = server.stdout.readline().split()[-1].split("/?token=")

        def route(name, body=None, **parts):
            headers = {"Authorization": f"Bearer {token}", "Origin": origin, "Content-Type": "application/json"}
            url = origin + name.format(token=token, **parts)
            name = f"{'GET' if body is None else 'POST'} {name}"
            try:
                answer = urlopen(Request(url, None if body is None else json.dumps(body).encode(), headers))
            except HTTPError:
                return
            yield f"{name} answers {answer.headers.get_content_type()}"
            yield from (f"{name} takes {key}" for key in body or ())
            yield from field_facts(name, json.load(answer)) if "/api/" in name else ()

        try:
            for path in ("/?token={token}", "/inbox.js", "/inbox.css", "/icon.svg"):
                yield from route(path)
            with pending_request("make") as id:
                terms = {"scope": "always", "rule": ["Bash(make)"], "expires": "1h", "note": "yes"}
                yield from route("/api/requests/{id}/approve", terms, id=id)
            with pending_request("npm test") as id:
                yield from route("/api/state")
                yield from output_facts("approvals list --json")
                yield from output_facts("grants list --json")
                yield from route("/api/requests/{id}/deny", {"note": "no"}, id=id)
            yield from route("/api/grants/{id}/revoke", {}, id=gatepost.Desk().grants()[0].id)
        finally:
            server.kill()


def json_facts():
    yield from output_facts("init --json")
    Path(os.environ["GATEPOST_HOME"], "policy.toml").write_text(POLICY)
    Path("new.toml").write_text('default = "allow"')
    Path("settings.json").write_text('{"permissions": {"allow": ["Bash(ls *)", "Bash(a && b)"]}}')
    for host, tool in (("claude-code", "Bash"), ("codex", "Bash"), ("gemini", "run_shell_command")):
        for command in ("rm x", "pytest -q"):
            event = {"tool_name": tool, "tool_input": {"command": command}, "session_id": "s"}
            yield from output_facts(f"hook {host}", json.dumps(event))
    lines = "check make; lint; test; replay --policy new.toml; suggest; import settings.json; audit; audit verify"
    for line in (*lines.split("; "), "audit report"):
        yield from output_facts(f"{line} --json")
    yield from field_facts("a handoff", gatepost.Gate().sync_session().handoff())


def all_facts():
    """They must be gathered in a scratch folder, with a scratch `HOME` and `GATEPOST_HOME`."""
    return list(dict.fromkeys((*library_facts(), *command_facts(), *json_facts(), *route_facts())))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(HOME=f"{scratch}/home", GATEPOST_HOME=f"{scratch}/state")
        print("\n".join(all_facts()))
