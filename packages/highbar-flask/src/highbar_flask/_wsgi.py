"""WSGI middleware: every request is one turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from highbar import Highbar, http


class Middleware:
    """Wraps any WSGI app, and makes each of its requests one turn.

        app = highbar_flask.Middleware(app, hb=hb, exclude=["/health"])

    Args:
        app: The WSGI app.
        hb: What records its requests.
        exclude: Exact paths that get no turn, such as that of a health check.
    """

    def __init__(self, app: WSGIApplication, hb: Highbar, *, exclude: Iterable[str] = ()) -> None:
        self.app = app
        self._hb = hb
        # A WSGI server gives the bytes of a path as Latin-1.
        self._exclude = {path.encode().decode("latin-1") for path in http.read_exclude(exclude)}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Handle one request, and return the response's body.

        Args:
            environ: The request.
            start_response: The server's function that takes the status and the headers.
        """
        method = environ.get("REQUEST_METHOD", "")
        test_id = environ.get(http.ENVIRON_KEY)
        path = environ.get("PATH_INFO", "")
        excluded = (
            path in self._exclude or f"{environ.get('SCRIPT_NAME', '')}{path}" in self._exclude
        )
        exchange = http.begin(self._hb, environ, method, test_id, excluded=excluded)
        if exchange is None:
            return self.app(environ, start_response)

        def watched_start_response(
            status: str, headers: Any, *args: Any, **kwargs: Any
        ) -> Callable[..., object]:
            write = start_response(status, headers, *args, **kwargs)
            exchange.respond(status, headers)

            def watched_write(data: bytes) -> object:
                exchange.sending(len(data))
                return write(data)

            return watched_write

        with exchange:
            body = self.app(environ, watched_start_response)
        if type(body) in (list, tuple) or _is_file(body, environ.get("wsgi.file_wrapper")):
            exchange.end()  # none of the app's code is left to run
            return body
        return exchange.stream(body)


def _is_file(body: object, file_wrapper: object) -> bool:
    """Whether the body is a file, which the server can send directly unless we wrap it."""
    if file_wrapper is None:
        return False
    if isinstance(file_wrapper, type):
        return isinstance(body, file_wrapper)
    return hasattr(body, "fileno")  # uWSGI's wrapper is a function that returns the file itself
