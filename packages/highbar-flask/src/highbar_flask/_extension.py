"""The Flask extension."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol
from wsgiref.types import StartResponse, WSGIEnvironment

from highbar import Highbar, http

from ._wsgi import Middleware


class FlaskApp(Protocol):
    """The parts of `flask.Flask` that are used here. This package must import without Flask."""

    extensions: dict[str, Any]

    def wsgi_app(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]: ...


class Tracing:
    """Makes each request to a Flask app one turn.

        highbar_flask.Tracing(app, hb=hb, exclude=["/health"])

    Args:
        app: The Flask app. In an app factory, leave it out and call `init_app` later.
        hb: What records its requests.
        exclude: Exact paths that get no turn, such as that of a health check.
    """

    def __init__(
        self, app: FlaskApp | None = None, *, hb: Highbar, exclude: Iterable[str] = ()
    ) -> None:
        self._hb = hb
        self._exclude = http.read_exclude(exclude)
        if app is not None:
            self.init_app(app)

    def init_app(self, app: FlaskApp) -> None:
        """Make each of the app's requests one turn.

        Args:
            app: The Flask app.
        """
        # Flask's request hooks would end the turn too early: teardown runs before a streamed
        # body is produced.
        traced = Middleware(app.wsgi_app, self._hb, exclude=self._exclude)
        app.wsgi_app = traced  # type: ignore[method-assign]
        app.extensions["highbar"] = self
