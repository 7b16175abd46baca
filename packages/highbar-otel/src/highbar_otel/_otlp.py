"""Files of OTLP JSON into spans."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ._names import NAMES, OPERATIONS, TOOL

_SIGNALS = {"resourceSpans", "resourceLogs", "resourceMetrics"}
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_UNSET = (None, 0, "STATUS_CODE_UNSET")
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")


class Span:
    def __init__(self, given: dict[str, Any]) -> None:
        trace_id, parent = _hex(given["traceId"]), given.get("parentSpanId")
        self.id = f"{trace_id}-{_hex(given['spanId'])}"
        self.parent_id = f"{trace_id}-{_hex(parent)}" if parent else None
        self.name = str(given.get("name", ""))
        self.start, self.end = int(given["startTimeUnixNano"]), int(given["endTimeUnixNano"])
        if not 0 <= self.start <= self.end < 2**64:
            raise ValueError("these are no times of a span")
        self.attributes: dict[str, Any] = {}
        for event in given.get("events") or ():
            for key, value in _pairs(event.get("attributes")).items():
                is_qualified = key.startswith(("gen_ai.", "exception."))
                self.attributes[key if is_qualified else f"{event.get('name')}/{key}"] = value
        self.attributes |= _pairs(given.get("attributes"))
        kinds = (OPERATIONS.get(str(self.attributes.get(key))) for key in NAMES["operation"])
        self.operation = next(filter(None, kinds), TOOL if self.name.startswith(TOOL) else None)
        status = given.get("status") or {}
        self.has_an_exception = "exception.type" in self.attributes and status.get("code") in _UNSET
        self.error = self.get("error_type")
        if self.error or self.get("status") == "error" or status.get("code") in _ERROR_CODES:
            text = status.get("message") or self.attributes.get("exception.message")
            self.error = text or self.error or True

    def get(self, name: str) -> Any:
        """Return the first of an entry of `NAMES` that it has."""
        values = map(self.attributes.get, NAMES[name])
        return next((value for value in values if value is not None), None)

    def keys(self, name: str) -> list[str]:
        """Return its attributes that are items of a flattened list."""
        return [key for key in self.attributes if fnmatchcase(key, NAMES[name][0])]


def read_file(path: str) -> tuple[list[Span], list[int]]:
    """Return the spans and the numbers of the damaged lines. Raise `ValueError` if not OTLP."""
    data = Path(path).read_bytes()
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    text = re.sub("[\udc80-\udcff]", "\0", text)  # so that a line with a bad byte is no JSON
    spans, damaged, is_otlp = [], [], False
    for line, batch in _documents(text):
        if not isinstance(batch, dict) or (batch and _SIGNALS.isdisjoint(batch)):
            damaged.append(line)
            continue
        is_otlp = is_otlp or bool(batch)
        try:
            for resource in batch.get("resourceSpans") or ():
                for scope in resource.get("scopeSpans") or ():
                    for given in scope.get("spans") or ():
                        try:
                            spans.append(Span(given))
                        except _MALFORMED:
                            damaged.append(line)
        except _MALFORMED:
            damaged.append(line)
    if damaged and not is_otlp:
        raise ValueError('not OTLP JSON, in which each object has "resourceSpans"')
    return spans, list(dict.fromkeys(damaged))


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value, of one line or many, with its line. None stands for damage."""
    decode, line, start, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while found := _NOT_BLANK.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decode(text, start)
        except (ValueError, RecursionError):
            value, end = None, text.find("\n{", start) + 1 or len(text)
        yield line, value


def _hex(given: str) -> str:
    if re.fullmatch("([0-9a-fA-F]{16}){1,2}", given):
        return given.lower()
    data = base64.b64decode(given, altchars=b"-_", validate=True)
    if len(data) not in (8, 16):
        raise ValueError("this is no id")
    return data.hex()


def _pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value")) for pair in pairs or ()}


def _value(given: Any) -> Any:
    kind, value = next(iter((given or {None: None}).items()))
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values") or ()]
    if kind == "kvlistValue":
        return _pairs(value.get("values"))
    return int(value) if kind == "intValue" else value
