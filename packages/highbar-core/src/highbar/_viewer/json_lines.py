"""The `--json` output: one object a line. Values are not truncated, and unknown ones are absent."""

from __future__ import annotations

import json
from typing import Any

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.models import RefusedCall, RequestedCall, ToolCall
from . import describe
from .status import Status
from .turn_view import TurnView


class JsonLinesOutput:
    def __init__(self, status: Status) -> None:
        self._status = status
        #: The fields that every object from the current file begins with.
        self._file_fields: dict[str, Any] = {}

    def begin_file(self, path: str, envelope: Envelope | None) -> None:
        self._file_fields = {"path": path}
        if envelope is not None:
            self._file_fields["run"] = envelope["run"]
            self._file_fields["privacy"] = envelope["privacy"]

    def show(self, view: TurnView) -> None:
        fields = self._file_fields | _view_fields(view)
        self._status.clear_progress()
        try:
            print(json.dumps(fields, allow_nan=False))
        except (ValueError, RecursionError):  # a number such as 1e999 is read as infinity
            self._status.report_problem(
                f"{self._file_fields['path']}: the turn {view.turn_id or ''} holds a number too"
                " large or a value too deep to print"
            )

    def finish(self) -> None:
        pass


def _view_fields(view: TurnView) -> dict[str, Any]:
    fields = _without_none(
        turn_id=view.turn_id, context=view.context, started_at=view.started_at, usage=view.usage
    )
    fields |= _without_none(host=view.host, under=view.parent and view.parent.turn_id)
    turn = view.turn
    if turn is not None:
        fields |= _without_none(
            message=turn.message,
            response=turn.response,
            status=turn.status,
            error=turn.error,
            ended_at=turn.ended_at,
        )
    flags = {
        "no turn": turn is None,
        "open": turn is not None and turn.open,
    }
    fields["marks"] = [name for name, is_set in flags.items() if is_set]
    fields["problems"] = describe.problems(view)
    if view.degraded:
        fields["degraded"] = view.degraded
    if view.handoff_id is not None:
        fields["handoff_id"] = view.handoff_id
    if view.handoffs:
        fields["handoffs"] = [
            _without_none(id=h.get("id"), name=h.get("name")) for h in view.handoffs
        ]
    fields["calls"] = [_call_fields(view, call) for call in view.calls]
    fields["not_run"] = [_request_fields(request) for request in view.not_run]
    return fields


def _call_fields(view: TurnView, call: ToolCall) -> dict[str, Any]:
    fields: dict[str, Any] = {"fn": call.fn, "args": call.args}
    if call.has_result:  # None is a result too
        fields["result"] = call.result
    fields |= _without_none(
        error=call.error,
        raw_args=call.raw_args,
        started_at=call.started_at,
        ended_at=call.ended_at,
        id=call.id,
        parent_id=call.parent_id,
        call_id=call.call_id,
        flagged=call.flagged or None,
        approved=call.approved or None,
        unjudged=call.unjudged,
    )
    if isinstance(call, RefusedCall):
        fields |= _without_none(
            refused=True, rule=call.rule or None, reason=call.reason or None, verified=call.verified
        )
    if call.context != view.context:
        fields["context"] = call.context
    if call.degraded:
        fields["degraded"] = call.degraded
    fields["marks"] = render.marks(call) + describe.call_notes(view, call)
    return fields


def _request_fields(request: RequestedCall) -> dict[str, Any]:
    fields = _without_none(fn=request.fn, args=request.args, call_id=request.call_id)
    if request.degraded:
        fields["degraded"] = request.degraded
    return fields


def _without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
