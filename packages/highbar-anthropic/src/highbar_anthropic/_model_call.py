"""One request of a tool runner to the model, streamed or not."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from highbar import Highbar
from highbar.adapter import guard
from highbar.providers import CODECS, ModelReply, ProviderCalls, get_field

_read_reply = CODECS["messages"].read_reply
_CUT_SHORT = "The stream ended before its message did"


class ModelCall:
    def __init__(self, hb: Highbar, provider_calls: ProviderCalls) -> None:
        self._hb = hb
        self._provider_calls = provider_calls
        self._started = time.monotonic()
        self._calls_recorded = 0
        self._types_recorded = 0
        self._has_ended = False

    def end(self, message: Any = None, error: object = None) -> None:
        """Record the model's call, and the provider's calls that the stream has not yet given."""
        if self._has_ended or not self._hb.active:
            return
        self._has_ended = True
        with guard("record a model's response", on_failure=self._hb.record_gap):
            reply = _read_reply(message or {"content": []})
            usage = reply.usage or {}
            if error is not None:
                usage["output_tokens"] = None  # a failed stream's count is incomplete
            self._hb.record_llm(
                **usage,
                latency_ms=(time.monotonic() - self._started) * 1000,
                error=error,
                requested=[request.as_requested() for request in reply.asked()],
            )
            self._record_new_parts(reply)
            self._provider_calls.mark_unfinished(reply)

    def follow(self, stream: Any, events: Iterator[Any]) -> Iterator[Any]:
        try:
            for event in events:
                self._see(stream, event)
                yield event
        except GeneratorExit:
            raise  # it comes from the garbage collector, perhaps during another test
        except BaseException as error:
            self.end(_message_so_far(stream), error)
            raise
        self.end(_message_so_far(stream), _CUT_SHORT)

    async def afollow(self, stream: Any, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        is_waiting = True
        try:
            async for event in events:
                self._see(stream, event)
                is_waiting = False
                yield event
                is_waiting = True
        except BaseException as error:
            if is_waiting:  # otherwise the event loop is closing an abandoned stream
                self.end(_message_so_far(stream), error)
            raise
        self.end(_message_so_far(stream), _CUT_SHORT)

    def _see(self, stream: Any, event: Any) -> None:
        kind = get_field(event, "type")
        if kind == "message_stop":
            self.end(_message_so_far(stream))
        elif kind == "content_block_stop" and self._hb.active:
            # Record now, since the app may stop reading before the message ends.
            with guard("record a model's response", on_failure=self._hb.record_gap):
                self._record_new_parts(_read_reply({"content": _message_so_far(stream).content}))

    def _record_new_parts(self, so_far: ModelReply) -> None:
        calls, types = so_far.provider_calls, so_far.unknown_types
        new = ModelReply(
            provider_calls=calls[self._calls_recorded :],
            unknown_types=types[self._types_recorded :],
        )
        self._calls_recorded, self._types_recorded = len(calls), len(types)
        if so_far.listed_tools:
            self._hb.declare(*so_far.listed_tools)
        self._provider_calls.record_part(new)


def _message_so_far(stream: Any) -> Any:
    try:
        return stream.current_message_snapshot
    except AssertionError:  # the message has not begun
        return None
