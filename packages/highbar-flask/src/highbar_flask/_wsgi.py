"""WSGI middleware: every request is one turn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from highbar import Highbar, http

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment


class Middleware:
    """Wrap any WSGI app."""

    def __init__(self, app: WSGIApplication, hb: Highbar) -> None:
        self.app = app
        self._hb = hb

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        method, test = environ.get("REQUEST_METHOD", ""), environ.get(http.ENVIRON_KEY)
        exchange = http.begin(self._hb, environ, method, test)
        if exchange is None:
            return self.app(environ, start_response)

        def start(status: str, headers: Any, *args: Any, **kwargs: Any) -> Callable[..., object]:
            write = start_response(status, headers, *args, **kwargs)
            exchange.respond(status, headers)

            def watched_write(data: bytes) -> object:
                exchange.sending(len(data))
                return write(data)

            return watched_write

        with exchange:
            body = self.app(environ, start)
        if type(body) in (list, tuple) or _is_file(body, environ.get("wsgi.file_wrapper")):
            exchange.end()  # none of the app's code is left to run
            return body
        return exchange.stream(body)


def _is_file(body: object, wrapper: object) -> bool:
    """Whether this is a file that the server can send by itself, if it gets it unwrapped."""
    if isinstance(wrapper, type):
        return isinstance(body, wrapper)
    return wrapper is not None and hasattr(body, "fileno")  # uWSGI's returns the file itself
