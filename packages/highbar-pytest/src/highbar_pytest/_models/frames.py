"""AWS's binary event stream, in which Bedrock streams a reply."""

from __future__ import annotations

import json
import struct
from zlib import crc32

from highbar.providers import Event

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = 12  # the frame's length, its headers' length, and a checksum of both
_TEXT = 7  # the type of every header that Bedrock sends


def read_frames(content: bytes) -> tuple[list[Event], bytes]:
    """Return the events of the whole frames, and what is left after them."""
    events, start = [], 0
    while len(content) - start >= _PRELUDE:
        length, headers_length, checksum = struct.unpack_from(">III", content, start)
        if checksum != crc32(content[start : start + 8]) or start + length > len(content):
            break
        frame = content[start + _PRELUDE : start + length - 4]
        headers = _read_headers(frame[:headers_length])
        name = headers.get(":event-type") or headers.get(":exception-type")
        events.append(Event(name, json.loads(frame[headers_length:] or b"{}")))
        start += length
    return events, content[start:]


def _read_headers(data: bytes) -> dict[str, str]:
    headers = {}
    while data:
        name, data = data[1 : 1 + data[0]], data[1 + data[0] :]
        kind, length = struct.unpack_from(">BH", data)
        if kind != _TEXT:
            break
        headers[name.decode()], data = data[3 : 3 + length].decode(), data[3 + length :]
    return headers


def write_frame(event: Event) -> bytes:
    kind = "exception" if str(event.name).endswith("Exception") else "event"
    fields = {
        f":{kind}-type": str(event.name),
        ":content-type": "application/json",
        ":message-type": kind,
    }
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _TEXT, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(event.data).encode()
    lengths = struct.pack(">II", _PRELUDE + len(headers) + len(payload) + 4, len(headers))
    frame = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))
