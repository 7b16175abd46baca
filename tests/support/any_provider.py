"""A provider of every API on loopback. It calls a tool if it can, and uses 100 + 10 tokens."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from highbar.providers import Answer, ToolRequest
from highbar_pytest._models import wire
from highbar_pytest._models.exchange import Api, HttpRequest, Reply

_COUNTS = {
    "prompt_tokens|input_tokens|promptTokenCount|inputTokens": 100,
    "completion_tokens|output_tokens|candidatesTokenCount|outputTokens": 10,
}


def _reply(request):
    if request is None or request.api is Api.OTHER:
        return Reply(body={"data": [{"embedding": [0.5]}]})
    codec, answer = request.api.codec, Answer("m", "Hello.")
    if request.tool_names:
        answer = Answer(
            "m", calls=[ToolRequest(min(request.tool_names), {"order_id": "7"}, "call_1")]
        )
    text = json.dumps(codec.write_reply(answer))
    for names, count in _COUNTS.items():
        text = re.sub(f'"({names})": 0', rf'"\1": {count}', text)
    body = json.loads(text)
    if request.is_stream:
        return Reply(events=codec.write_stream(body, request.body))
    return Reply(body=body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.paths.append(self.path)
        request = wire.read_request(HttpRequest(self.command, server.url + self.path, {}, content))
        reply = server.errors.pop(0) if server.errors else _reply(request)
        status, headers, chunks = wire.write_reply(request.api if request else Api.OTHER, reply)
        self.send_response(status)
        for name, value in {**headers, "content-length": len(b"".join(chunks))}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(b"".join(chunks[:1]))
            server.may_go_on.wait(30)
            self.wfile.write(b"".join(chunks[1:]))

    do_GET = do_POST

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def any_provider():
    """Clear `may_go_on` to hold each stream after its first event."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.paths, server.errors, server.may_go_on = [], [], threading.Event()
        server.may_go_on.set()
        server.fail = lambda status, **headers: server.errors.append(
            Reply(status, {"error": {"message": "No"}}, headers=headers)
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_go_on.set()
            server.shutdown()
