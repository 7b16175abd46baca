"""A model's response, which the child reports a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context

from highbar import Highbar
from highbar.adapter import ToolSpec
from highbar.providers import CODECS, ProviderCalls, ToolRequest

from ._tools import OUTPUT_TOOL, Json


class Response:
    def __init__(self, message: Json, context: Context, is_streamed: bool) -> None:
        self.id = message.get("id")
        self.context = context
        self.is_streamed = is_streamed
        self.error: object = None
        self._usage = dict(message.get("usage") or {})
        if message.get("stop_reason") is None:
            self._usage.pop("output_tokens", None)  # it counts only the start
        self._model = message.get("model")
        self.blocks: list[Json] = []
        #: Its record's id, and how many blocks are recorded. A sub-agent's response may go on.
        self._record_id: str | None = None
        self._recorded = 0

    def add_usage(self, usage: Json) -> None:
        self._usage |= {name: count for name, count in usage.items() if count is not None}

    def record(self, hb: Highbar, describe: Callable[[str], ToolSpec], at: ProviderCalls) -> None:
        def requested(request: ToolRequest) -> Json:
            spec = describe(request.name)
            return request.as_requested() | {"fn": spec.name, "aliases": spec.aliases}

        blocks, self._recorded = self.blocks[self._recorded :], len(self.blocks)
        message = {"model": self._model, "usage": self._usage, "content": blocks}
        reply = CODECS["messages"].read_reply(message)
        asked = [requested(each) for each in reply.asked() if each.name != OUTPUT_TOOL]
        usage = {} if self._model == "<synthetic>" else reply.usage or {}
        if self._record_id is None:
            self._record_id = hb.record_llm(**usage, error=self.error, requested=asked)
        elif asked:
            hb.record_llm(requested=asked, continues=self._record_id)
        at.record(reply)
