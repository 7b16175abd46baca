"""The events of a stream, and the errors among them."""

from __future__ import annotations

from collections.abc import Iterator

from .reply import FAILED, Event, Json


def json_events(events: list[Event]) -> Iterator[Json]:
    """Yield each event's object. An event named "error" always gives one with that key."""
    for event in events:
        data = event.data
        if event.name == "error" or (isinstance(data, dict) and data.get("type") == "error"):
            if not (isinstance(data, dict) and data.get("error")):
                data = {"error": data or FAILED}
            yield data
        elif isinstance(data, dict):
            yield data
        elif event.name != "ping" and data not in (None, "", "[DONE]"):
            raise ValueError("an event is no JSON object")
