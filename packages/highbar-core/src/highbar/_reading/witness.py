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
        #: A try that the provider rejected does not count, since the client may retry and a
        #: recording leaves it out. A try that used tokens or was cancelled does count.
        has_used_tokens = any(record.get(name) for name in _COUNTS)
        self.is_counted = not record.get("error") or has_used_tokens or "cancelled" in record

    def fill_in(self, reported: Record) -> None:
        """Take an adapter's counts for a reply that the runner did not read to its end."""
        if self.record.get("unfinished") and not self.record.get("scripted"):
            names = ["input_tokens", "cache_tokens"]
            if "stream_id" not in self.record:  # an abandoned stream has no total
                names.append("output_tokens")
            self.record |= {name: reported[name] for name in names if name in reported}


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
        """Remove and return the sightings that were outside any turn and tool call."""
        outsiders = [each for each in self._waiting if each.record.get("outside")]
        self._waiting = [each for each in self._waiting if not each.record.get("outside")]
        for each in outsiders:
            self._streams.pop(each.record.get("stream_id"), None)
        return outsiders

    def take_repeated_by(self, record: Record, requests: list[RequestedCall]) -> Sighting | None:
        """Remove and return the sighting that an `llm` record repeats. In a tie, the latest."""
        scores = [(_likeness(each, record, requests), n) for n, each in enumerate(self._waiting)]
        score, place = max(scores, default=((), 0))
        if not score:
            return None
        self._waiting[place].is_repeated = True
        return self._waiting.pop(place)


def _likeness(sighting: Sighting, record: Record, ours: list[RequestedCall]) -> tuple[int, ...]:
    """Score how likely a sighting and an `llm` record are one call. `()` means they are not."""
    witnessed, theirs = sighting.record, sighting.requests
    same_turn = witnessed.get("turn_id") == record.get("turn_id")
    if witnessed.get("unfinished"):
        models = [str(each.get("model") or "") for each in (witnessed, record)]
        same_model = models[0] in models[1] or models[1] in models[0]
        is_cached = record.get("input_tokens") == 0 and not witnessed.get("scripted")
        return (0,) if same_turn and same_model and not is_cached else ()
    if witnessed.get("error") and not record.get("error"):
        return ()
    # The outcomes may differ: a caller may cancel a complete reply, or fail to parse it.
    same_outcome = bool(witnessed.get("error")) == bool(record.get("error"))
    if not (same_outcome or same_turn):
        return ()
    same_id = bool({each.call_id for each in theirs if each.call_id} & {x.call_id for x in ours})
    # One count may differ, since a framework may leave out cached tokens or thoughts.
    stated = [name for name in _COUNTS if witnessed.get(name) and record.get(name)]
    equal = [name for name in stated if witnessed[name] == record[name]]
    # A framework may read a request, which then has no id, from what the runner saw as text.
    is_from_text = not theirs and not any(each.call_id for each in ours)
    same_names = (
        not ours or is_from_text or {each.fn for each in theirs} & {each.fn for each in ours}
    )
    if not same_id and (not same_names or (stated and not equal)):
        return ()
    return same_id, same_outcome, len(equal), same_turn, len(theirs) == len(ours)


def not_yet_known(repeated: list[RequestedCall], known: list[RequestedCall]) -> list[RequestedCall]:
    """Return the requests that only the adapter listed, and update the `known` ones from it.

    They are paired by id and then by name, since the adapter may have made up a missing id.
    """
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
