"""Record every Strands Agents tool call with highbar."""

from ._instrument import instrument, uninstrument

__all__ = ["instrument", "uninstrument"]
