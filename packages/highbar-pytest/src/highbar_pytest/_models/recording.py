"""The format of a recording. Every release must read version 1.

The file is `{"version": 1, "calls": [...]}`, and its indentation and line ends do not matter. If
anything was hidden, `scrubbed` has the `redact`, `keep` and `omit` that applied. `vary` lists the
names that need a value, each of which stands in the file as `<vary name>`.

Order never depends on timing. Conversations are sorted by content, tools by name, and parallel
results as the model asked for them. Equal requests keep the order of their replies.

A call has these keys:

- `api`: `chat`, `responses`, `messages`, `gemini`, `converse` or `other`.
- `request`: the body. An upload is saved as its `sha256`.
- `path`: the URL's path, after the method unless that is POST. Without it, the base's path
  applies, or else any path matches.
- `base`: the earlier call, counted from 1, whose fields `request` does not repeat. In the
  conversation, "0:4" stands for that slice of the base's. `removed` lists the fields that are gone.
- `reply`: `status`, the `headers` that a client acts on, and `body` or a stream's `events`.

An event has `event` and `data`, without padding. `text` says where its `data` has a whole text, and
`pieces` gives the length of each piece that was sent, with any fields that changed. `resumes`
continues the event at that index.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import streams
from .canonical import Canonicals, canonical
from .exchange import Api, ModelRequest, Reply
from .layout import lay_out
from .wire import read_reply

VERSION = 1
#: How many of the latest requests are tried as the base of another.
_BASES = 16


class RecordingError(Exception):
    """Its message ends a sentence that begins with the file's name."""


@dataclass
class Entry:
    request: ModelRequest
    reply: Reply


@dataclass
class Recording:
    entries: list[Entry]
    #: The rules by which secrets were taken out of the requests, if any was.
    scrubbed: dict[str, Any] | None = None
    #: The names from `vary` that have a placeholder in this recording.
    vary: Sequence[str] = ()


def dumps(recording: Recording, canonicals: Canonicals | None = None) -> bytes:
    calls = []
    earlier: list[_Parts] = []
    canonicals = canonicals or Canonicals()
    for entry in recording.entries:
        parts = _Parts(entry.request, canonicals)
        call = {"api": entry.request.api.value, **_pack_request(parts, earlier)}
        base = earlier[call["base"] - 1].request.path if "base" in call else ""
        if entry.request.path != base:
            call = {"api": call["api"], "path": entry.request.path} | call
        calls.append(call | {"reply": pack_reply(entry.reply)})
        earlier.append(parts)
    head = {"version": VERSION, "scrubbed": recording.scrubbed, "vary": recording.vary}
    text = lay_out({name: value for name, value in head.items() if value} | {"calls": calls}) + "\n"
    return text.encode("utf-8", "backslashreplace")  # which is JSON's escape for a lone surrogate


def loads(content: bytes) -> Recording:
    if re.search(rb"^(<{7}|={7}|>{7})", content, re.MULTILINE):
        raise RecordingError("has merge-conflict markers")
    try:
        document = json.loads(content)  # from bytes, so that it skips a byte order mark
    except (ValueError, RecursionError) as error:
        raise RecordingError(f"is damaged: it is not valid JSON: {error}") from None
    if not isinstance(document, dict) or type(document.get("version")) is not int:
        raise RecordingError("is damaged: it has no format version")
    if document["version"] > VERSION:
        raise RecordingError(
            f"has format version {document['version']}, from a later highbar-pytest."
            f" This one reads version {VERSION}, so upgrade it"
        )
    if document["version"] < 1 or not isinstance(document.get("calls"), list):
        raise RecordingError("is damaged: it needs version 1 and a list of calls")
    entries: list[Entry] = []
    for number, call in enumerate(document["calls"], 1):
        try:
            request = _unpack_request(call, entries)
            entries.append(Entry(request, unpack_reply(request, call["reply"])))
        except KeyError as error:
            raise RecordingError(f"is damaged: call {number} lacks {error}") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise RecordingError(f"is damaged: in call {number}, {error}") from None
    scrubbed, vary = document.get("scrubbed"), document.get("vary", [])
    if not (_are_names(vary) and (scrubbed is None or _are_rules(scrubbed))):
        raise RecordingError("is damaged: its `scrubbed` or `vary` cannot be read")
    return Recording(entries, scrubbed, vary)


def _are_rules(rules: Any) -> bool:
    if not isinstance(rules, dict) or not isinstance(rules.get("omit"), dict):
        return False
    return all(map(_are_names, [rules.get("redact"), rules.get("keep"), *rules["omit"].values()]))


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


class _Parts:
    """A request's fields and the items of its conversation, in a form that can be compared."""

    def __init__(self, request: ModelRequest, canonicals: Canonicals) -> None:
        self.request = request
        self.items: list[str] = []
        self.fields: dict[str, Sequence[str]] = {}
        for name, value in request.body.items():
            if name == request.api.codec.conversation_field and isinstance(value, list):
                self.fields[name] = self.items = canonicals.of_shared_items(value)
            else:
                self.fields[name] = canonical(value)

    def same_fields(self, other: _Parts) -> set[str]:
        return {name for name, text in self.fields.items() if other.fields.get(name) == text}


def _pack_request(parts: _Parts, earlier: list[_Parts]) -> dict[str, Any]:
    """Return the request as a difference from whichever earlier request makes it shortest."""
    field = parts.request.api.codec.conversation_field
    body = parts.request.body

    def saving(base: _Parts) -> int:
        fields = [parts.fields[name] for name in parts.same_fields(base) - {field}]
        return sum(map(len, [*fields, *set(parts.items).intersection(base.items)]))

    candidates = [
        base for base in earlier[: -_BASES - 1 : -1] if base.request.api is parts.request.api
    ]
    # An item that is a string, which no API takes, would be read back as a slice like "0:4".
    if not candidates or (parts.items and str in set(map(type, body[field]))):
        return {"request": body}
    base = candidates[0]
    # Search for a better base only if this request does not continue the latest one.
    if not base.items or parts.items[: len(base.items)] != base.items:
        base = max(candidates, key=saving)
    same = parts.same_fields(base)
    changes = {name: value for name, value in body.items() if name not in same}
    if parts.items and field in changes:
        changes[field] = _pack_items(body[field], parts.items, base.items)
    packed = {"base": earlier.index(base) + 1, "request": changes}
    removed = [name for name in base.fields if name not in body]
    if removed:
        packed["removed"] = removed
    return packed


def _pack_items(items: list[Any], texts: list[str], base: list[str]) -> list[Any]:
    """Replace each run of items that the base has too by its bounds there, such as "0:4"."""
    packed: list[Any] = []
    start = stop = -1
    if base and texts[: len(base)] == base:  # as in most conversations
        packed, start, stop = [f"0:{len(base)}"], 0, len(base)
        items, texts = items[stop:], texts[stop:]
    for item, text in zip(items, texts, strict=True):
        if 0 <= stop < len(base) and base[stop] == text:
            stop += 1
            packed[-1] = f"{start}:{stop}"
        elif text in base:
            start = base.index(text)
            stop = start + 1
            packed.append(f"{start}:{stop}")
        else:
            stop = -1
            packed.append(item)
    return packed


def _unpack_request(call: dict[str, Any], earlier: list[Entry]) -> ModelRequest:
    api, changes = Api(call["api"]), call["request"]
    if not isinstance(changes, dict):
        raise ValueError("the request is not an object")
    if not isinstance(call.get("path", ""), str):
        raise ValueError("the path is not text")
    if "base" not in call:
        return ModelRequest(api, changes, path=call.get("path", ""))
    if not 1 <= call["base"] <= len(earlier):
        raise ValueError("the base is not an earlier call")
    base = earlier[call["base"] - 1].request.body
    body = base | changes
    for name in call.get("removed", ()):
        del body[name]
    field = api.codec.conversation_field
    if isinstance(changes.get(field), list):
        body[field] = []
        for item in changes[field]:
            if isinstance(item, str):
                start, stop = map(int, item.split(":"))
                if not 0 <= start < stop <= len(base[field]):
                    raise ValueError(f"the base has no items {item}")
                body[field] += base[field][start:stop]
            else:
                body[field].append(item)
    return ModelRequest(api, body, path=call.get("path", earlier[call["base"] - 1].request.path))


def pack_reply(reply: Reply) -> dict[str, Any]:
    head = {"status": reply.status} | ({"headers": reply.headers} if reply.headers else {})
    if reply.events is not None and reply.body is None:
        return head | {"events": streams.pack(reply.events)}
    return head | {"body": reply.body}


def unpack_reply(request: ModelRequest, packed: dict[str, Any], *, exact: bool = True) -> Reply:
    status = packed["status"]
    if type(status) is not int or not 200 <= status <= 999:
        raise ValueError(f"{status!r} is not an HTTP status")
    if "events" in packed:
        if not isinstance(packed["events"], list):
            raise ValueError("the events are not a list")
        return Reply(status, events=streams.unpack(packed["events"], exact=exact))
    body, headers = packed["body"], packed.get("headers", {})
    if not _are_names([*headers, *headers.values()]):
        raise ValueError("the headers are not texts")
    if isinstance(body, str):
        return read_reply(request, status, body.encode("utf-8", "surrogateescape"), headers)
    if not isinstance(body, dict | list):
        raise ValueError("the reply's body is neither JSON nor text")
    return Reply(status, body, headers=headers)
