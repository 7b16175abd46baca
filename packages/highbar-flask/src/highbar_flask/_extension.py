"""The Flask extension."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._wsgi import Middleware

if TYPE_CHECKING:
    from flask import Flask

    from highbar import Highbar


class Tracing:
    """`Tracing(app, hb=hb)`, or `Tracing(hb=hb).init_app(app)` in an app factory."""

    def __init__(self, app: Flask | None = None, *, hb: Highbar) -> None:
        self._hb = hb
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        """Make each of the app's requests one turn."""
        # Request hooks would not do: teardown runs before a streamed body is produced.
        app.wsgi_app = Middleware(app.wsgi_app, self._hb)  # type: ignore[method-assign]
        app.extensions["highbar"] = self
