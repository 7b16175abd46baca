"""Counting a model call once when both the test runner and an adapter recorded it.

The runner's `witnessed` record always comes first, since the client has not read the reply by then.
"""

from __future__ import annotations

from .lines import Record
from .models import RequestedCall

_COUNTS = ("input_tokens", "output_tokens")


class Sighting:
    """A model call as the runner saw it. `record` also takes what later records add to it."""

    def __init__(self, record: Record) -> None:
        self.record = dict(record)
        self.requests: list[RequestedCall] = []
        self.is_repeated = False
        #: A failed try does not count: the client may retry, and a recording then leaves it out.
        self.is_counted = not record.get("error")

    def fill_in(self, reported: Record) -> None:
        """Take an adapter's counts for a reply that the runner could not read."""
        if self.record.get("unfinished") and not self.record.get("scripted"):
            self.record |= {n: reported[n] for n in (*_COUNTS, "cache_tokens") if n in reported}


class Witnessed:
    """The sightings that no `llm` record has repeated yet, and the streams that are open."""

    def __init__(self) -> None:
        self._waiting: list[Sighting] = []
        self._streams: dict[object, Sighting] = {}

    def add(self, record: Record) -> Sighting:
        sighting = Sighting(record)
        self._waiting.append(sighting)
        if record.get("unfinished") and isinstance(record.get("stream_id"), str):
            self._streams[record["stream_id"]] = sighting
        return sighting

    def complete(self, record: Record) -> Sighting | None:
        """Return the sighting of the stream that this record ends, if it ends one."""
        sighting = self._streams.pop(str(record.get("stream_id")), None)
        if sighting is not None:
            sighting.record |= {**record, "unfinished": False}
        return sighting

    def take_outsiders(self) -> list[Sighting]:
        """Remove and return those that were made outside any turn and tool call."""
        outsiders = [each for each in self._waiting if each.record.get("outside")]
        self._waiting = [each for each in self._waiting if not each.record.get("outside")]
        for each in outsiders:
            self._streams.pop(each.record.get("stream_id"), None)
        return outsiders

    def take_repeated_by(self, record: Record, requests: list[RequestedCall]) -> Sighting | None:
        """Remove the sighting that an `llm` record repeats. Of equally good ones, the latest."""
        scores = [(_likeness(each, record, requests), n) for n, each in enumerate(self._waiting)]
        score, place = max(scores, default=(0, 0))
        if not score:
            return None
        self._waiting[place].is_repeated = True
        return self._waiting.pop(place)


def _likeness(sighting: Sighting, record: Record, ours: list[RequestedCall]) -> int:
    """Return 0 if they are of two calls."""
    witnessed, theirs = sighting.record, sighting.requests
    same_turn = witnessed.get("turn_id") == record.get("turn_id")
    if witnessed.get("unfinished"):
        return 1 + same_turn
    # A caller may give up a reply that has arrived whole.
    if bool(witnessed.get("error")) != bool(record.get("error")) and not record.get("cancelled"):
        return 0
    if {each.call_id for each in theirs if each.call_id} & {each.call_id for each in ours}:
        return 20 + same_turn
    if ours and not {each.fn for each in theirs} & {each.fn for each in ours}:
        return 0
    # One count may differ, since a framework may leave out cached tokens or thoughts.
    stated = [name for name in _COUNTS if witnessed.get(name) and record.get(name)]
    equal = [name for name in stated if witnessed[name] == record[name]]
    if stated and not equal:
        return 0
    return 3 + same_turn + 2 * len(equal) + (len(theirs) == len(ours))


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
