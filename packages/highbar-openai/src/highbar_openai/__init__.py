"""Traced tool dispatch for OpenAI's Chat Completions and Responses APIs."""

from ._dispatcher import Dispatcher
from ._trace_dispatch import trace_dispatch

__all__ = ["Dispatcher", "trace_dispatch"]
