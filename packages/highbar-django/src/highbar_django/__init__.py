"""Django middleware for highbar."""

from ._middleware import Middleware

__all__ = ["Middleware"]
