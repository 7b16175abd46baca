"""One request of a tool runner to the model, streamed or not."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import guard

from ._messages import field, read_usage
from ._provider_calls import ProviderCalls

_CUT_SHORT = "The stream ended before its message did"


class ModelCall:
    def __init__(self, hb: Highbar, provider_calls: ProviderCalls) -> None:
        self._hb = hb
        self._provider_calls = provider_calls
        self._started = time.monotonic()
        self._blocks_recorded = 0
        self._has_ended = False

    def end(self, message: Any = None, error: object = None) -> None:
        """Record the model's call, and the provider's calls that the stream has not yet given."""
        if self._has_ended or not self._hb.active:
            return
        self._has_ended = True
        with guard("record a model's response", on_failure=self._hb.record_gap):
            blocks = field(message, "content") or []
            self._hb.record_llm(
                **read_usage(message),
                latency_ms=(time.monotonic() - self._started) * 1000,
                error=error,
                requested=[self._requested(each) for each in blocks if each.type == "tool_use"],
            )
            self._record_new_blocks(blocks)
            self._provider_calls.mark_unfinished(blocks)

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
            if is_waiting:  # otherwise the event loop is closing a stream that was left
                self.end(_message_so_far(stream), error)
            raise
        self.end(_message_so_far(stream), _CUT_SHORT)

    def _see(self, stream: Any, event: Any) -> None:
        kind = field(event, "type")
        if kind == "message_stop":
            self.end(_message_so_far(stream))
        elif kind == "content_block_stop" and self._hb.active:
            # At once, since the host may stop reading before the message ends.
            with guard("record a model's response", on_failure=self._hb.record_gap):
                self._record_new_blocks(stream.current_message_snapshot.content)

    def _record_new_blocks(self, blocks: list[Any]) -> None:
        new_blocks = blocks[self._blocks_recorded :]
        self._blocks_recorded = len(blocks)
        self._provider_calls.record(new_blocks)

    def _requested(self, block: Any) -> dict[str, Any]:
        namespace = field(block, "toolset_name")
        args = block.input
        key = "args" if isinstance(args, Mapping) else "raw_args"
        return {"fn": block.name, "namespace": namespace, key: args, "call_id": block.id}


def _message_so_far(stream: Any) -> Any:
    try:
        return stream.current_message_snapshot
    except AssertionError:  # the message has not begun
        return None
