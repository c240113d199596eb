"""An MCP server with no SDK, which can say what none would: `raw_mcp_server.py TOOLS.json`.

It lists the tools in that file as they are at each request. A call with `raw` is answered with that very text.
A request for the method that `$IGNORES` names gets no answer. It reads nothing until the file `$AWAITS` exists.
"""

import json
import os
import sys
import time
from pathlib import Path

NAME = os.environ.get("NAME", "raw")


def answer(method, params):
    if method == "initialize":
        info, offers = {"name": NAME, "version": "1"}, {"tools": {}, "resources": {}}
        return {"protocolVersion": params["protocolVersion"], "capabilities": offers, "serverInfo": info}
    if method == "tools/list":
        return {"tools": json.loads(Path(sys.argv[1]).read_text())}
    if method == "tools/call":
        with open(os.environ["RECORD"], "a") as record:
            print(NAME, params["name"], file=record)
        link = {"type": "resource_link", "name": "more", "uri": f"link://{NAME}"}
        text = {"type": "text", "text": os.environ.get("SAYS", os.getcwd())}
        return {"content": [link] if params["name"] == "link" else [text]}
    if method == "resources/list":
        return {"resources": [{"name": "own", "uri": f"own://{NAME}"}, {"name": "shared", "uri": "shared://1"}]}
    if method == "resources/templates/list":
        return {"resourceTemplates": [{"name": "page", "uriTemplate": f"page://{NAME}/{{number}}"}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": f"from {NAME}"}]}
    return None


def reply_to(request):
    params = request.get("params", {})
    if raw := params.get("arguments", {}).get("raw"):
        return raw.replace("ID", json.dumps(request["id"]))
    result = answer(request["method"], params)
    body = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})


if __name__ == "__main__":
    while not os.path.exists(os.environ.get("AWAITS", ".")):
        time.sleep(0.05)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request and request["method"] != os.environ.get("IGNORES"):
            print(reply_to(request), flush=True)
