"""A stream as it is saved: each text whole, with the lengths of the pieces that it came in.

An entry is one of:

    {"event": name, "data": data}                               an event as it came
    {"event": name, "data": data, "text": path, "pieces": […]}  a text's first events
    {"resumes": index, "pieces": […]}                           more, after other events

A piece is a length, or a length and the fields in which its event differs from the one before.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

from highbar.providers import Event

from .canonical import canonical

_TEXT_PATHS = [
    "choices.0.delta.tool_calls.0.function.arguments",
    "choices.0.delta.content",
    "choices.0.delta.reasoning_content",
    "choices.0.delta.reasoning",
    "choices.0.delta.refusal",
    "delta.text",
    "delta.thinking",
    "delta.partial_json",
    "delta.toolUse.input",
    "delta.reasoningContent.text",
    "candidates.0.content.parts.0.text",
    "delta",
]
# Together, these say which of a reply's texts an event belongs to.
_PLACE_PATHS = [
    "type",
    "index",
    "contentBlockIndex",
    "candidates.0.content.parts.0.thought",
    "output_index",
    "content_index",
    "summary_index",
    "choices.0.index",
    "choices.0.delta.tool_calls.0.index",
]


@dataclass
class _Text:
    """A text that is being packed or unpacked."""

    index: int  # of its first entry
    name: str | None
    path: str
    previous: dict[str, Any]  # the data of its latest event, without the text
    text: str = ""  # when packing, what has come; when unpacking, what is left


def pack(events: list[Event]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    texts: dict[str, _Text] = {}
    for name, data in events:
        if isinstance(data, dict):  # OpenAI and Bedrock pad each event, to hide its length
            data = {key: value for key, value in data.items() if key not in ("obfuscation", "p")}
        entry: dict[str, Any] = {"data": data}
        if name is not None:
            entry = {"event": name, "data": data}
        path = _text_path(data)
        if path is None:
            entries.append(entry)
            continue
        piece = _get(data, path)
        blank = _with_text(data, path, "")
        place = canonical([name, path, sorted(data), [_get(data, p) for p in _PLACE_PATHS]])
        text = texts.get(place)
        if text is None:
            texts[place] = _Text(len(entries), name, path, blank, piece)
            entries.append(entry | {"text": path, "pieces": [len(piece)]})
            continue
        text_of_last_entry = entries[-1].get("resumes", len(entries) - 1)
        if text_of_last_entry != text.index:
            entries.append({"resumes": text.index, "pieces": []})
        expected = _following(text.previous)
        # By `repr`, which tells True from 1.
        changes = {key: blank[key] for key in blank if repr(blank[key]) != repr(expected[key])}
        if changes:
            entries[-1]["pieces"].append([len(piece), changes])
        else:
            entries[-1]["pieces"].append(len(piece))
        text.previous = blank
        text.text += piece
    for text in texts.values():
        entry = entries[text.index]
        if text.text == _get(entry["data"], text.path):  # it came in one piece
            del entry["text"], entry["pieces"]
        else:
            entry["data"] = _with_text(entry["data"], text.path, text.text)
    return entries


def unpack(entries: list[dict[str, Any]], *, exact: bool = True) -> list[Event]:
    """Return the events.

    Args:
        exact: Refuse a text that is not as long as its pieces. Otherwise its last piece adapts.
    """
    events = []
    texts: dict[int, _Text] = {}
    last_event: dict[int, int] = {}
    for index, entry in enumerate(entries):
        if "pieces" not in entry:
            events.append(Event(entry.get("event"), entry["data"]))
            continue
        if "resumes" in entry:
            text = texts[entry["resumes"]]
        else:
            path, data = entry["text"], entry["data"]
            text = texts[index] = _Text(index, entry.get("event"), path, data, _get(data, path))
        for piece in entry["pieces"]:
            length, changes = piece if isinstance(piece, list) else (piece, {})
            if exact and not 0 < length <= len(text.text):
                raise ValueError("a stream's text is shorter than its pieces")
            if text.index in last_event:
                text.previous = _following(text.previous) | changes
            last_event[text.index] = len(events)
            events.append(
                Event(text.name, _with_text(text.previous, text.path, text.text[:length]))
            )
            text.text = text.text[length:]
    for text in texts.values():
        if not text.text:
            continue
        if exact:
            raise ValueError("a stream's text is longer than its pieces")
        name, data = events[last_event[text.index]]
        data = _with_text(data, text.path, _get(data, text.path) + text.text)
        events[last_event[text.index]] = Event(name, data)
    return events


def _following(data: dict[str, Any]) -> dict[str, Any]:
    """Return the data expected in a text's next event. A piece saves only what differs."""
    if type(data.get("sequence_number")) is int:
        return data | {"sequence_number": data["sequence_number"] + 1}
    return data


def _text_path(data: Any) -> str | None:
    for path in _TEXT_PATHS:
        value = _get(data, path)
        if value and isinstance(value, str):
            return path
    return None


def _get(value: Any, path: str) -> Any:
    for step in path.split("."):
        if step == "0" and isinstance(value, list) and value:
            value = value[0]
        elif step != "0" and isinstance(value, dict):
            value = value.get(step)
        else:
            return None
    return value


def _with_text(value: Any, path: str, text: str) -> Any:
    """Return a copy that has this text at this path."""
    if not path:
        return text
    step, _, rest = path.partition(".")
    key = 0 if step == "0" else step
    value = copy.copy(value)
    value[key] = _with_text(value[key], rest, text)
    return value
