"""Record the tool calls of an MCP client or server with highbar."""

from ._instrument import instrument, uninstrument
from ._middleware import Middleware

__all__ = ["Middleware", "instrument", "uninstrument"]
