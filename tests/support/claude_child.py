"""Claude's child process, kept to a temporary home and a scripted model on loopback."""

import contextlib
import itertools
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "scripted-model"
USAGE = {"input_tokens": 15, "cache_creation_input_tokens": 5, "cache_read_input_tokens": 100}
OUTPUT_TOKENS = 30
_numbers = itertools.count()


def isolate(patch, home, url):
    """Set the environment that a child inherits. `patch` is a `MonkeyPatch`."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC", "CLAUDE", "XDG_")) or name.lower().endswith("_proxy"):
            patch.delenv(name)
    for name in ("HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR"):
        patch.setenv(name, str(home))
    patch.setenv("ANTHROPIC_BASE_URL", url)
    patch.setenv("ANTHROPIC_API_KEY", "dummy")
    for name in (
        "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_TELEMETRY",
    ):
        patch.setenv(name, "1")


def use(name, call_id=None, /, **args):
    call_id = call_id or f"toolu_{next(_numbers)}"
    return {"type": "tool_use", "id": call_id, "name": name, "input": args}


def results_in(request):
    """Return the results of tools that a request has after the model's last message."""
    latest = itertools.takewhile(lambda m: m["role"] != "assistant", reversed(request["messages"]))
    blocks = [b for m in latest if isinstance(m["content"], list) for b in m["content"]]
    return [block for block in blocks if block["type"] == "tool_result"]


def text_of(result):
    content = result.get("content", "")
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def _events(blocks):
    message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant"}
    message |= {"model": MODEL, "content": [], "usage": USAGE | {"output_tokens": 1}}
    yield "message_start", {"message": message}
    for index, block in enumerate(blocks or [{"type": "text", "text": "Done."}]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield "content_block_start", {"index": index, "content_block": block | empty}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    delta = {"stop_reason": "tool_use" if blocks else "end_turn"}
    yield "message_delta", {"delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        blocks = self.server.answer(request)
        if isinstance(blocks, int):
            error = {"type": "invalid_request_error", "message": "no good"}
            return self.reply(blocks, "application/json", json.dumps({"error": error}))
        events = [(name, json.dumps({"type": name, **data})) for name, data in _events(blocks)]
        parts = [f"event: {name}\ndata: {data}\n\n" for name, data in events]
        return self.reply(200, "text/event-stream", *parts)

    def reply(self, status, kind, *parts):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len("".join(parts).encode())))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for part in parts:
                self.server.before_sending(part)
                self.wfile.write(part.encode())

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def model_server(answer):
    """`answer` is given a request, and returns the blocks to ask for, or an error's status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.answer = [], answer
        server.before_sending = lambda event: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
