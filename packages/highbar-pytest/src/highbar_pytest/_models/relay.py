"""A server on loopback, for the requests that cannot be answered where they are made.

There is one for the whole run, since a pool's process may outlive the test that started it.
"""

from __future__ import annotations

import base64
import contextvars
import os
import socketserver
import threading
import urllib.error
import urllib.request
import warnings
from collections.abc import Callable
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

from . import wire
from .exchange import HttpReply, HttpRequest
from .hooks.bodies import ENCODING_HEADERS, lower_case
from .intercept import Interceptor, as_seen

_HOP_HEADERS = ("accept-encoding", "connection", "content-length", "host", "transfer-encoding")
#: The `sender` part of a relay URL: a child process with a base URL, one without, or a fork.
CHILD, CHILD_WITH_DEFAULT, _FORK = "child", "default", "fork"
_lock = threading.Lock()
_relays: list[Relay] = []


def relay_for(interceptor: Interceptor) -> Relay:
    with _lock:
        # A fork that runs tests itself, as under pytest-forked, needs its own relay.
        if not _relays or (_relays[-1].pid != os.getpid() and interceptor.ask_parent is None):
            _relays.append(Relay())
        if not (interceptor.is_for_leftovers and hasattr(_relays[-1], "interceptor")):
            _relays[-1].interceptor = interceptor
        return _relays[-1]


def serve(interceptor: Interceptor) -> None:
    """Send the requests of child processes, even those of earlier tests, to this interceptor."""
    if _relays:
        _relays[-1].interceptor = interceptor


def fork_with_relay(fork: Callable[[], int], interceptor: Interceptor) -> int:
    relay = relay_for(interceptor)
    with warnings.catch_warnings():  # the relay's thread is no cause for a warning
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        pid = fork()
    if pid == 0:
        interceptor.ask_parent = lambda http: _send(
            replace(http, url=relay.url_for(http.url, _FORK)), {}
        )
    return pid


class Relay(socketserver.ThreadingTCPServer):
    """A URL here is `/secret/sender/origin/path`. The secret keeps other local programs out."""

    daemon_threads = True
    request_queue_size = 128
    interceptor: Interceptor

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pid = os.getpid()
        self.address = "127.0.0.1", self.server_address[1]
        self._secret = os.urandom(16).hex()
        self.origin = f"http://127.0.0.1:{self.address[1]}"
        #: For each request from this process: its context, which has its turn, and its interceptor.
        self._senders: dict[str, tuple[contextvars.Context, Interceptor | None]] = {}
        threading.Thread(target=self.serve_forever, name="highbar-relay", daemon=True).start()

    def keep_context(self, interceptor: Interceptor) -> str:
        """Remember the current context, and return a `sender` for one request from this process."""
        sender = os.urandom(8).hex()
        self._senders[sender] = contextvars.copy_context(), interceptor
        return sender

    def url_for(self, url: str, sender: str) -> str:
        return self.origin + self.path_for(url, sender)

    def path_for(self, url: str, sender: str) -> str:
        if url.startswith(f"{self.origin}/{self._secret}/"):
            return url.removeprefix(self.origin)
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc}"
        encoded = base64.b16encode(origin.encode()).decode()
        return f"/{self._secret}/{sender}/{encoded}{url[len(origin) :]}"

    def reply_to(self, http: HttpRequest) -> HttpReply:
        parts = http.url.removeprefix(self.origin).split("/", 4)
        _, secret, sender, origin, path = [*parts, "", "", "", ""][:5]
        if secret != self._secret:
            return HttpReply(404, {}, [])
        http = replace(http, url=f"{base64.b16decode(origin).decode()}/{path}")
        context, own = self._senders.pop(sender, (contextvars.Context(), None))
        return context.run(self._reply, http, sender, own)

    def _reply(self, http: HttpRequest, sender: str, own: Interceptor | None) -> HttpReply:
        interceptor = own or self.interceptor
        found = interceptor.begin(http) if own or interceptor.is_on else None
        if isinstance(found, HttpReply):
            return found
        if problem := _why_not_to_send(http, sender):
            return interceptor.refuse(
                f"highbar cannot send on a child process's request: {problem}"
            )
        with interceptor.sending(found):
            reply = _send(http, None)
        if found is not None:
            interceptor.received(found, reply.status, reply.headers, reply.chunks[0])
        return reply


def _why_not_to_send(http: HttpRequest, sender: str) -> str | None:
    is_signed = http.headers.get("authorization", "").startswith("AWS4")
    if is_signed and sender in (CHILD, CHILD_WITH_DEFAULT):
        return "its AWS signature is for another address. Use a Bedrock API key"
    # We set the child's base URL, which overrides any in its `.env` file. So a key that is not in
    # our environment may be meant for another provider.
    if sender == CHILD_WITH_DEFAULT and set(wire.keys_in(http.headers)).isdisjoint(
        os.environ.values()
    ):
        return (
            f"it is not known whether {urlsplit(http.url).hostname} is the provider that it means."
            " Set its key or its base URL, such as OPENAI_BASE_URL, in the tests' environment"
        )
    return None


def _send(http: HttpRequest, proxies: dict[str, str] | None) -> HttpReply:
    headers = {name: value for name, value in http.headers.items() if name not in _HOP_HEADERS}
    request = urllib.request.Request(http.url, http.content or None, headers, method=http.method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    with as_seen():
        try:
            response: Any = opener.open(request)
        except urllib.error.HTTPError as error:
            response = error
    with response:
        received = lower_case(response.headers.items())
        kept = {name: received[name] for name in received if name not in ENCODING_HEADERS}
        return HttpReply(response.status, kept, [response.read()])


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        headers = lower_case(self.headers.items())
        try:
            reply = self.server.reply_to(
                HttpRequest(self.command, self.path, headers, self._body())
            )
        except OSError:  # the model cannot be reached, and so the client loses its connection
            return
        content = b"".join(reply.chunks)
        self.send_response_only(reply.status)
        ours = {"content-length": str(len(content)), "connection": "close"}
        for name, value in {**reply.headers, **ours}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_GET = do_PATCH = do_PUT = do_POST

    def _body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *args: Any) -> None:
        pass
