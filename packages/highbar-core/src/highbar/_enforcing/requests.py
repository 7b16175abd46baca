"""Which model response asked for a call, and what else it asked for."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from .._reading.lines import Record
from .._reading.models import RequestedCall, SupposedCall, ToolCall, names_of, requests_in

_MAX_RESPONSES = 100

#: By a response's id, the place in it of a call's request, or of an enclosing call's. A place is
#: text if the request came in a record that continues the response.
ResponsePlaces = Mapping[str, int | str]


def place_of(model_call: Record, number: int) -> ResponsePlaces:
    """Return a request's place in its response, by the id of that response."""
    if "continues" in model_call:
        return {model_call["continues"]: f"{model_call['id']}/{number}"}
    return {model_call["id"]: number}


class Request:
    def __init__(self, asked: RequestedCall, responses: ResponsePlaces) -> None:
        self.asked = asked
        self.responses = responses
        #: Whether a call has claimed it, and whether that call is in the history or refused.
        self.is_taken = self.is_answered = False


class OpenRequests:
    """What models have asked for in an outermost turn, by response, the latest last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._responses: dict[str, list[Request]] = {}

    def add(self, model_call: Record) -> None:
        new = [Request(x, place_of(model_call, n)) for n, x in enumerate(requests_in(model_call))]
        response_id = model_call.get("continues") or model_call["id"]
        with self._lock:
            kept = [x for x in self._responses.items() if not all(r.is_answered for r in x[1])]
            self._responses = dict(kept[-_MAX_RESPONSES:])
            self._responses[response_id] = [*self._responses.get(response_id, ()), *new]

    def take(self, call: ToolCall | RequestedCall) -> Request | None:
        """Return the request that a call answers. Ids may repeat or be missing."""

        def likeness(request: Request) -> tuple[bool, bool]:
            asked = request.asked
            is_same = all(call.args.get(name) == value for name, value in asked.args.items())
            return asked.call_id is not None and asked.call_id == call.call_id, is_same

        with self._lock:
            fitting = [
                request
                for requests in reversed(self._responses.values())
                for request in requests
                if not request.is_taken and _may_answer(call, request.asked)
            ]
            found = max(fitting, key=likeness, default=None)
            if found is not None:
                found.is_taken = True
            return found

    def siblings(self, responses: ResponsePlaces) -> dict[ToolCall, ResponsePlaces]:
        found: dict[ToolCall, ResponsePlaces] = {}
        for response_id, own_place in responses.items():
            for request in self._responses.get(response_id, ()):
                if request.responses[response_id] != own_place and not request.is_answered:
                    asked = request.asked
                    call = SupposedCall(asked.fn, asked.args, turn_id=asked.turn_id)
                    call.degraded, call.namespace = asked.degraded, asked.namespace
                    call.aliases = asked.aliases
                    found[call] = request.responses
        return found


def _may_answer(call: ToolCall | RequestedCall, asked: RequestedCall) -> bool:
    """Match by id where both have one, since middleware may run another tool under that id."""
    if call.call_id is not None and asked.call_id is not None:
        return call.call_id == asked.call_id
    return asked.fn in names_of(call)
