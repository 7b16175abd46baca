"""A provider of all three APIs on loopback. It asks for two orders, and then answers."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from highbar.testing import call
from highbar_pytest._models.exchange import Api, ModelRequest
from highbar_pytest._models.script import Script

LOOKUPS = [call("get_order", order_id="1042"), call("get_order", order_id="1043")]
ANSWER = "Both are on their way, olé."
APIS = {"completions": Api.CHAT, "responses": Api.RESPONSES, "messages": Api.MESSAGES}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        body = json.loads(text)
        self.server.requests.append(body)
        api = APIS[self.path.partition("?")[0].rpartition("/")[2]]
        script = Script()
        script.model.reply(ANSWER if "in transit" in text else LOOKUPS)
        reply = script.answer(ModelRequest(api, body))

        content_type, content = "application/json", json.dumps(reply.body)
        if reply.events is not None:
            content_type, content = "text/event-stream", "".join(map(_as_text, reply.events))
        self.send_response(reply.status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *args):
        pass


def _as_text(event):
    name = f"event: {event.name}\n" if event.name else ""
    data = event.data if isinstance(event.data, str) else json.dumps(event.data)
    return f"{name}data: {data}\n\n"


@contextlib.contextmanager
def shop_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
