"""Record the tool calls and model calls of the Claude Agent SDK."""

from ._instrument import instrument, uninstrument

__all__ = ["instrument", "uninstrument"]
