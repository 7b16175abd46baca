"""A stand-in for OpenAI's API on loopback, which plays back the replies that it is given."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CAPTURED = Path(__file__).parents[1] / "data" / "llama-server"


def captured(name):
    return (CAPTURED / name).read_bytes()


def unanswered(request):
    """Return the ids of the calls that have no reply, which the real API refuses."""
    asked, answered = [], []
    for item in request.get("messages") or request.get("input", ()):
        asked += [call.get("id") for call in item.get("tool_calls") or ()]
        if item.get("type") in ("function_call", "custom_tool_call"):
            asked.append(item["call_id"])
        elif item.get("role") == "tool" and isinstance(item["content"], str):
            answered.append(item["tool_call_id"])
        elif item.get("type", "").endswith("_output") and isinstance(item["output"], str):
            answered.append(item["call_id"])
    return [each for each in asked if asked.count(each) != answered.count(each)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.requests.append(request)
        missing = unanswered(request)
        reply = {"error": {"message": f"no reply to {missing}"}} if missing else self.server.next()
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(400 if missing else 200)
        self.send_header(
            "Content-Type", "application/json" if body[:1] == b"{" else "text/event-stream"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def model_server(*replies):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.next = [], iter(replies).__next__
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def chat(*calls, **fields):
    message = {"role": "assistant", "content": None if calls else "Done.", "tool_calls": [*calls]}
    choice = {"index": 0, "finish_reason": "stop", "message": message | fields}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def chat_call(name, arguments="{}", id="call_1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def response(*items):
    return {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": [*items]}


def response_call(name, arguments="{}", call_id="call_1", **fields):
    item = {"type": "function_call", "id": "fc_1", "call_id": call_id}
    return item | {"name": name, "arguments": arguments} | fields


def streamed(whole):
    """Return a reply with no call in it as server-sent events."""
    if "choices" in whole:
        choice = {"index": 0, "finish_reason": "stop", "delta": whole["choices"][0]["message"]}
        events = [whole | {"object": "chat.completion.chunk", "choices": [choice]}]
    else:
        events = [{"type": f"response.{s}", "response": whole} for s in ("created", "completed")]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
