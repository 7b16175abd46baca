"""For adapters that read a model's replies: a codec for each API, and a dispatcher's parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._client import withdraw_request
from ._codecs import CODECS, NO_TOOL_TYPES, Codec
from ._codecs.fields import get_field
from ._codecs.messages import anthropic_provider_tools, read_content
from ._codecs.messages_requests import ToolUse
from ._codecs.reply import Answer, Event, ModelReply, OfferedTool, ProviderCall, declared_name
from ._codecs.responses import read_openai
from ._codecs.responses_builtins import command_error, openai_provider_tools, read_item
from ._dispatch.definitions import read_definition
from ._dispatch.request import ToolRequest
from ._encoding.json_text import structured, to_json
from ._guard import describe_error
from ._provider_calls import ProviderCalls, record_provider_call
from ._tools.mcp_results import read_mcp_result

__all__ = [
    "CODECS",
    "NO_TOOL_TYPES",
    "Answer",
    "Codec",
    "Event",
    "ModelReply",
    "OfferedTool",
    "ProviderCall",
    "ProviderCalls",
    "ToolRequest",
    "ToolUse",
    "Toolbox",
    "anthropic_provider_tools",
    "command_error",
    "declared_name",
    "describe_error",
    "get_field",
    "openai_provider_tools",
    "read_content",
    "read_definition",
    "read_item",
    "read_mcp_result",
    "read_openai",
    "record_provider_call",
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
