"""Record every LangChain and LangGraph tool call with highbar."""

from ._handler import CallbackHandler
from ._instrument import instrument, uninstrument

__all__ = ["CallbackHandler", "instrument", "uninstrument"]
