"""WSGI middleware for highbar, and the Flask extension. Neither imports Flask."""

from ._extension import Tracing
from ._wsgi import Middleware

__all__ = ["Middleware", "Tracing"]
