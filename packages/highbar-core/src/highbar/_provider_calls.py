"""Recording the tools that the provider ran, such as a web search."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any

from ._call import Call
from ._client import Highbar, report_call
from ._codecs.reply import RUNNING, ModelReply, ProviderCall
from ._dispatch.request import ToolRequest
from ._encoding.json_text import structured
from ._guard import guard
from ._recording.call_state import NOT_GIVEN

_MAX_AWAITED_RESULTS = 1000


class ProviderCalls:
    """Records the provider's calls in replies. A result may come in a later reply than its call.

    Args:
        hb: What records them.
    """

    def __init__(self, hb: Highbar) -> None:
        self._hb = hb
        self._lock = threading.Lock()
        #: The latest calls whose result may come in a later part, by `ProviderCall.key`. The value
        #: is None if the call has already ended.
        self._awaited: dict[Hashable, Call | None] = {}

    def record(self, reply: ModelReply) -> None:
        """Record a reply's calls, and a gap for each part of unknown type, which may be a call.

        Args:
            reply: As a codec has read it.
        """
        self.record_part(reply)
        self.mark_unfinished(reply)

    def record_part(self, part: ModelReply) -> None:
        """Do as `record` does for the newest part of a stream, but leave running calls open.

        Args:
            part: As a codec has read it.
        """
        for found in part.provider_calls:
            if found.request is None:
                self._end(found)
            else:
                self._begin(found, found.request)
        for kind in dict.fromkeys(part.unknown_types):
            self._hb.record_gap(
                f"a reply has a part of the unknown type {kind!r}, which may be a tool's run."
                " Upgrade highbar-core"
            )

    def mark_unfinished(self, reply: ModelReply) -> None:
        """Record calls that have no result as unfinished. A later reply may still end them.

        Args:
            reply: The whole reply, once its stream has ended.
        """
        for found in reply.provider_calls:
            call = self._awaited.get(found.key)
            if found.status == RUNNING and call is not None:
                call.abandon()

    def _begin(self, found: ProviderCall, request: ToolRequest) -> None:
        call = report_call(
            self._hb,
            *(request.name, request.args, request.call_id, request.raw_args, request.namespace),
            join=False,
        )
        if found.status != RUNNING:
            _end_call(call, found.status, found.result, found.error)
        if found.key is not None:
            with self._lock:
                self._awaited[found.key] = None if _has_ended(found) else call
                if len(self._awaited) > _MAX_AWAITED_RESULTS:
                    del self._awaited[next(iter(self._awaited))]

    def _end(self, found: ProviderCall) -> None:
        with self._lock:
            is_awaited, call = found.key in self._awaited, self._awaited.get(found.key)
            if _has_ended(found):
                self._awaited.pop(found.key, None)
        if call is not None:
            if _has_ended(found):
                _end_call(call, found.status, found.result, found.error)
        elif not is_awaited or found.error or found.status == "failed":
            self._hb.record_gap(
                f"a reply has a {found.kind!r} without its call, so a tool's run is not recorded."
                " Let one dispatcher or runner see every whole reply"
            )


def _has_ended(found: ProviderCall) -> bool:
    return bool(found.error) or found.status in ("completed", "failed")


def record_provider_call(
    hb: Highbar,
    name: str,
    args: Any,
    *,
    call_id: str | None = None,
    raw_args: Any = None,
    status: str | None = "completed",
    result: Any = NOT_GIVEN,
    error: Any = None,
) -> Call | None:
    """Record a call of a tool that the provider ran, such as a web search.

    Return the call, so that an unfinished one can be ended later, or None if recording failed.

    Args:
        hb: What records it.
        name: The tool's name.
        args: An object, or the text that the model wrote.
        call_id: The provider's id for the call.
        raw_args: Arguments that the adapter has found unreadable. They are recorded as they are.
        status: The provider's word for how it stands. "completed" is a success and "failed" a
            failure. With any other, or None, the call is unfinished.
        result: What it returned. Leave it out if the provider does not say. JSON text is parsed.
        error: Its error, which makes it a failure whatever the status.
    """
    with guard("record a call that the provider ran", on_failure=hb.record_gap):
        args = structured(args)
        if isinstance(args, (str, list, int, float)):
            args, raw_args = None, args
        call = report_call(hb, name, args, call_id, raw_args, None, join=False)
        _end_call(call, status, result, error)
        return call
    return None


def _end_call(call: Call, status: str | None, result: Any, error: Any) -> None:
    call.result = structured(result)
    if isinstance(error, BaseException) or error:
        call.end(error=error)
    elif status == "failed":
        call.end(error="The provider reports a failure")
    elif status == "completed":
        call.end()
    else:
        call.abandon()
