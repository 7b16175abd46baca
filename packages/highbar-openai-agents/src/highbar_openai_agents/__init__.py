"""Record every tool call and handoff of the OpenAI Agents SDK with highbar."""

from ._instrument import instrument, uninstrument

__all__ = ["instrument", "uninstrument"]
