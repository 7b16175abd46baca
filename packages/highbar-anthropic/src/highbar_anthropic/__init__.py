"""Traced tools for the Anthropic client: its tool runner, or a loop of your own."""

from ._dispatcher import Dispatcher
from ._instrument import instrument, uninstrument

__all__ = ["Dispatcher", "instrument", "uninstrument"]
