"""The example shop's scripted model behind the Chat Completions API, on loopback."""

import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from shop import scripted_model


def _answer(messages: list[dict[str, Any]]) -> dict[str, Any]:
    asked = next(each["content"] for each in messages if each["role"] == "user")
    results = [json.loads(each["content"]) for each in messages if each["role"] == "tool"]
    step = scripted_model.next_step(asked, results)
    if isinstance(step, str):
        return {"role": "assistant", "content": step}
    functions = ({"name": name, "arguments": json.dumps(args)} for name, args in step)
    calls = [
        {"id": f"call_{n}", "type": "function", "function": function}
        for n, function in enumerate(functions, len(results))
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"index": 0, "finish_reason": "stop", "message": _answer(request["messages"])}
        reply = {"object": "chat.completion", "model": scripted_model.NAME, "choices": [choice]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args: object) -> None:
        pass


@contextlib.contextmanager
def scripted_server() -> Iterator[str]:
    """Yield the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
