"""Helpers for adapters that read a model's replies: dispatchers, and tools that a provider runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._client import withdraw_request
from ._dispatch.definitions import read_definition
from ._dispatch.request import ToolRequest
from ._dispatch.results import result_reader
from ._encoding.json_text import structured, to_json
from ._guard import describe_error
from ._provider_calls import read_item, record_provider_call
from ._provider_items import ProviderItems, command_error

__all__ = [
    "ProviderItems",
    "ToolRequest",
    "Toolbox",
    "command_error",
    "describe_error",
    "read_definition",
    "read_item",
    "record_provider_call",
    "result_reader",
    "structured",
    "to_json",
    "withdraw_request",
]

if TYPE_CHECKING:
    from ._dispatch.toolbox import Toolbox
else:

    def __getattr__(name: str) -> type:
        """Load `Toolbox` on first use, since it needs asyncio and most adapters do not need it."""
        if name == "Toolbox":
            from ._dispatch.toolbox import Toolbox

            return Toolbox
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
