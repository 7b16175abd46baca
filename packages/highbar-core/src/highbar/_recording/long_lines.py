"""Cutting a record that a reader would refuse, since its values are too long together."""

from __future__ import annotations

import json
from typing import Any

from .._encoding.encoder import Encoder
from .._encoding.text import utf8_size
from .._format import FIELDS, MAX_LINE_SIZE, Content
from . import lines

#: A record has at most five fields that can be long.
_SHARE = MAX_LINE_SIZE // 6
_MAX_POINTERS = 1_000


def cut_to_fit(text: str) -> str:
    """Return some lines, each short enough to be read. Raise `ValueError` if one cannot be."""
    return "".join(map(_cut_line, text.splitlines(keepends=True)))


def _cut_line(line: str) -> str:
    if utf8_size(line) <= MAX_LINE_SIZE:
        return line
    record = json.loads(line)
    kind, pointers = record.pop("type"), record.pop("degraded", [])
    del record["v"], record["ts"]
    record.pop("types", None)
    cut = _cut_fields(record, "", _SHARE)
    if len(pointers) > _MAX_POINTERS:
        pointers = ["/".join(pointer.split("/")[:2]) for pointer in pointers]
    cut.degraded = tuple(dict.fromkeys([*pointers, *cut.degraded]))
    line = lines.record(kind, cut)
    if utf8_size(line) > MAX_LINE_SIZE:
        raise ValueError("a record is too long, even with its values cut")
    return line


def _cut_fields(fields: dict[str, Any], base: str, share: int) -> lines.JsonFragment:
    encoder = Encoder(max_bytes=share)
    parts = []
    for name, value in fields.items():
        pointer, content = f"{base}/{name}", FIELDS.get(name)
        encoded = None
        if content is Content.USER_OBJECT:
            encoded = encoder.encode_object(value, pointer, room=share)
        elif content is Content.LIST_OF_FIELDS:
            each = max(share // len(value), 1_000)
            items = [_cut_fields(item, f"{pointer}/{n}", each) for n, item in enumerate(value)]
            encoded = lines.as_array(list(map(lines.as_object, items)))
        elif content not in (Content.USER_DATA, Content.UNPARSED, Content.ERROR):
            encoded = encoder.encode(value, pointer, MAX_LINE_SIZE)
        parts.append(lines.field(name, encoded or encoder.encode(value, pointer)))
    return lines.join(*parts)
