"""Spans and metrics, as a collector on loopback receives them from real processes."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

# A busy machine may need longer than a command gives the collector.
PATIENT = (
    "import sys, gatepost.cli.exporting as e; e._LAST_EXPORT = 60; from gatepost.cli import main; sys.exit(main())"
)
PROGRAM = """
import asyncio
from opentelemetry import trace
from gatepost import Gate, policy
from gatepost.cli import exporting

async def approve(request):
    await asyncio.sleep(0.2)
    return "allow"

async def main():
    gate = Gate(".", policy(allow=["look"], ask=["refund"]))
    with trace.get_tracer("app").start_as_current_span("turn"):
        async with gate.session(on_approval=approve) as session:
            for tool in ("look", "look", "refund"):
                assert (await session.authorize(tool, {"order": "plum"})).allowed
        await gate.session(telemetry=False).authorize("look", {})

exporting._LAST_EXPORT = 60
with exporting.exporting():
    asyncio.run(main())
"""


@pytest.fixture
def collector():
    got = SimpleNamespace(spans=[], metrics={}, bodies=b"")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            got.bodies += (body := self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/v1/traces":
                for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                    got.spans += (span for scope in resource.scope_spans for span in scope.spans)
            else:
                for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                    got.metrics |= {each.name: each for scope in resource.scope_metrics for each in scope.metrics}
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        got.port = server.server_port
        yield got
        server.shutdown()


def python(workspace, port, *words, input="", **variables):
    env = {name: value for name, value in os.environ.items() if not name.upper().startswith(("OTEL_", "HTTP_PROXY"))}
    env |= {"GATEPOST_TELEMETRY": "1", "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"} | variables
    options = {"cwd": workspace, "env": env, "input": input, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *words], check=False, **options)


def attributes(item):
    return {pair.key.removeprefix("gatepost."): pair.value.string_value for pair in item.attributes}


def denied_call(workspace):
    (workspace / ".gatepost/policy.toml").write_text('deny = ["Bash(make *)"]')
    return json.dumps({"session_id": "s1", "tool_name": "Bash", "tool_input": {"command": "make plum"}})


def test_a_program_s_decisions_and_waits_arrive_beneath_its_own_span(workspace, collector):
    assert python(workspace, collector.port, "-c", PROGRAM).stderr == ""
    first, second, wait, refund, turn = collector.spans
    assert [(span.name, span.parent_span_id) for span in (first, second, wait, refund)] == [
        *[("gatepost.decision", turn.span_id)] * 2,
        ("gatepost.wait", refund.span_id),
        ("gatepost.decision", turn.span_id),
    ]
    assert attributes(refund).items() >= {"tool": "refund", "decision": "ask", "by": "user"}.items()
    assert wait.end_time_unix_nano - wait.start_time_unix_nano >= 0.2e9
    counts = collector.metrics["gatepost.decisions"].sum.data_points
    assert {attributes(point)["tool"]: point.as_int for point in counts} == {"look": 2, "refund": 1}
    (waits,) = collector.metrics["gatepost.wait.duration"].histogram.data_points
    assert (waits.count, waits.sum >= 0.2) == (1, True)
    assert [point.as_int for point in collector.metrics["gatepost.waiting"].sum.data_points] == [0]
    assert b"plum" not in collector.bodies


@pytest.mark.parametrize("words", [("hook", "claude-code"), ("run", "make plum")])
def test_a_command_sends_its_decision_before_it_ends(workspace, collector, words):
    python(workspace, collector.port, "-c", PATIENT, *words, input=denied_call(workspace))
    assert [attributes(span)["outcome"] for span in collector.spans] == ["denied"]
    assert ("gatepost.decision.duration" in collector.metrics, b"plum" in collector.bodies) == (True, False)


def test_a_policys_patterns_are_masked_in_the_rules_of_a_span(top, workspace, collector):
    (top / "own.toml").write_text('deny = ["Bash(make plum)"]\nredact = ["plum"]')
    python(workspace, collector.port, "-c", PATIENT, "run", "--policy", str(top / "own.toml"), "make plum")
    assert (b"Bash(make __REDACTED__)" in collector.bodies, b"plum" in collector.bodies) == (True, False)


def test_a_collector_that_never_answers_changes_no_verdict(workspace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hook = ("-m", "gatepost", "hook", "claude-code")
        done = python(workspace, silent.getsockname()[1], *hook, input=denied_call(workspace))
    assert (done.returncode, json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"]) == (0, "deny")


@pytest.mark.parametrize("name", ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_BSP_MAX_QUEUE_SIZE"])
def test_a_setting_that_the_exporter_refuses_is_a_clear_error(workspace, collector, name):
    done = python(workspace, collector.port, "-m", "gatepost", "run", "true", **{name: "-1"})
    assert (done.returncode, "OpenTelemetry cannot start" in done.stderr) == (2, True)
