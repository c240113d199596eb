"""Runs a coding agent against a scripted model on loopback: `cli_model.py HOST CALLS COMMAND…`.

The model makes each of CALLS (JSON pairs of a tool and its input) in turn. What it got back is printed as JSON.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def claude_code(request, next_call):
    blocks = [b for m in request.get("messages", ()) if isinstance(m["content"], list) for b in m["content"]]
    call = next_call([b.get("content") for b in blocks if b["type"] == "tool_result"], request.get("tools"))
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": os.urandom(4).hex(), "role": "assistant", "model": "x", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message | {"type": "message"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def codex(request, next_call):
    results = [item["output"] for item in request["input"] if item.get("type", "").endswith("_call_output")]
    call = next_call(results, request.get("tools"))
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    if call and isinstance(call[2], str):
        item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], "input": call[2]}
    elif call:
        namespace, _, name = call[1].rpartition("::")
        item = {"type": "function_call", "call_id": call[0], "name": name, "arguments": json.dumps(call[2])}
        item |= {"namespace": namespace} if namespace else {}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def gemini(request, next_call):
    parts = [part for content in request.get("contents", ()) for part in content["parts"]]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    call = next_call(results, request.get("tools"))
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": "done"}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def chat_completions(request, next_call):
    call = next_call([m["content"] for m in request["messages"] if m["role"] == "tool"], request.get("tools"))
    delta = {"role": "assistant", "content": "done"}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}],
        }
    choices = {"delta": delta}, {"delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "x"}
    return [chunk | {"choices": [{"index": 0, **choice}]} for choice in choices]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = self.server.answer(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


def serve(host, next_call):
    """Start the model, and return its address and the agent's environment.

    `next_call(results, tools)` gives the id, tool and input of the call that follows, or None to end the turn.
    """
    events = {"claude-code": claude_code, "codex": codex, "gemini": gemini}.get(host, chat_completions)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    # A request without tools is one on the side, for a title or a summary.
    server.answer = lambda request: events(request, lambda results, tools: next_call(results, tools) if tools else None)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    return url, os.environ | {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_OFFLINE": "true",
        "MODEL_URL": url,
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def main(host, calls, *command):
    calls, seen = json.loads(calls), {"results": [], "tools": []}

    def next_call(results, tools):
        seen.update(results=[r if isinstance(r, str) else json.dumps(r) for r in results], tools=tools)
        return (f"call_{len(results)}", *calls[len(results)]) if len(results) < len(calls) else None

    url, environment = serve(host, next_call)
    command = [word.replace("<url>", url) for word in command]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    except subprocess.TimeoutExpired as late:
        done = late
    print(json.dumps(seen | {"printed": ((done.stdout or b"") + (done.stderr or b"")).decode(errors="replace")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
