"""Counting a model call once when both the test runner and an adapter recorded it.

The runner's `witnessed` record always comes first, since the client has not read the reply by then.
"""

from __future__ import annotations

from typing import NamedTuple

from .lines import Record
from .models import RequestedCall

_COUNTS = ("input_tokens", "output_tokens")


class _ModelCall(NamedTuple):
    record: Record
    requests: list[RequestedCall]


class Witnessed:
    """The `witnessed` records that no `llm` record has repeated yet."""

    def __init__(self) -> None:
        self._waiting: list[_ModelCall] = []

    def add(self, record: Record, requests: list[RequestedCall]) -> None:
        self._waiting.append(_ModelCall(record, requests))

    def take_requests_repeated_by(
        self, record: Record, requests: list[RequestedCall]
    ) -> list[RequestedCall] | None:
        """Remove the witnessed record that an `llm` record repeats, and return its requests.

        Return None if there is no such record. Of several that fit equally, the latest is taken.
        """
        if not self._waiting:
            return None
        reported = _ModelCall(record, requests)
        scores = [(_likeness(each, reported), place) for place, each in enumerate(self._waiting)]
        score, place = max(scores)
        if not score:
            return None
        return self._waiting.pop(place).requests


def _likeness(waiting: _ModelCall, reported: _ModelCall) -> int:
    """Return 0 if they are of two calls."""
    witnessed, theirs = waiting
    record, ours = reported
    if bool(witnessed.get("error")) != bool(record.get("error")):
        return 0
    same_turn = witnessed.get("turn_id") == record.get("turn_id")
    if {each.call_id for each in theirs if each.call_id} & {each.call_id for each in ours}:
        return 10 + same_turn
    if ours and not {each.fn for each in theirs} & {each.fn for each in ours}:
        return 0
    stated = [name for name in _COUNTS if witnessed.get(name) and record.get(name)]
    if any(witnessed[name] != record[name] for name in stated):
        return 0
    return 1 + same_turn + 2 * len(stated) + (len(theirs) == len(ours))


def not_yet_known(repeated: list[RequestedCall], known: list[RequestedCall]) -> list[RequestedCall]:
    """Return the requests that only the adapter listed. It may have made up a missing id."""
    repeated, known = repeated.copy(), known.copy()
    for field in ("call_id", "fn"):
        for request in repeated.copy():
            value = getattr(request, field)
            twin = next((each for each in known if value and getattr(each, field) == value), None)
            if twin is not None:
                # The adapter's name and id are those that its call will have.
                twin.fn = request.fn
                twin.namespace = request.namespace
                twin.call_id = request.call_id
                known.remove(twin)
                repeated.remove(request)
    return repeated
