"""What a span says, as the fields of a record. What it does not say is marked as unknown."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ._attributes import Record, as_text
from ._names import TOOL
from ._otlp import Span

# As we, Strands, OpenInference, Logfire and the collector's redaction processor leave a value.
_REDACTED = re.compile(r"[\[<]redacted|__redacted__|\[scrubbed due to|\*{4}", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*["\d])')
_MAX_DEPTH = 100  # what lies deeper is not searched, and so is unknown


def call_fields(span: Span) -> Record:
    """Return those of its start."""
    name = span.get("fn") or span.name.removeprefix(TOOL).strip()
    fields = _request(name, span.get("args"), span.get("call_id") or _tool_message(span)[1])
    fields["degraded"] += [x for x in _as_list(span.get("degraded")) if x not in fields["degraded"]]
    return fields | {"partial": ["/args"]}  # a span has what the model sent, and no defaults


def ending_fields(span: Span, start: Record) -> Record:
    outcome, rule = span.get("outcome"), span.get("rule")
    if outcome == "refused":
        return {"type": "refused", "rule": rule, "reason": span.get("reason")}
    if outcome == "paused":
        return {"type": "refused", "paused": True}
    result, _, has_failed = _tool_message(span)
    fields = {"type": "tool", "result": result, "error": span.error or has_failed or None}
    if outcome in ("unfinished", "interrupted", "unjudged"):
        fields[outcome] = True
    elif span.has_an_exception and not fields["error"]:
        fields |= {"unjudged": True, "error": "its span has an exception, and no status"}
    is_cut = isinstance(result, str) and _JSON_START.match(result)  # or it would have been parsed
    unknown = ["/result"] if is_cut or (result is None and not fields["error"]) else []
    degraded = [*start["degraded"], *unknown, *_redacted(result, "/result")]
    return fields | {"flagged": str(rule).split(", ") if rule else None, "degraded": degraded}


def model_fields(span: Span) -> Record:
    fields = {name: span.get(name) for name in ("model", "provider")}
    for name in ("input_tokens", "output_tokens", "cache_tokens"):
        fields[name] = int(count) if (count := str(span.get(name))).isdecimal() else None
    requests = []
    for key in span.keys("requests"):
        base = key.removesuffix("function.name")
        parts = ("function.name", "function.arguments", "id")
        requests.append(_request(*(span.attributes.get(base + each) for each in parts)))
    for part in () if requests else _parts(span.get("output")):
        if isinstance(use := part.get("toolUse"), dict):
            requests.append(_request(use.get("name"), use.get("input"), use.get("toolUseId")))
        elif part.get("type") == "tool_call":
            requests.append(_request(part.get("name"), part.get("arguments"), part.get("id")))
    degraded = [f"/requested/{n}{p}" for n, x in enumerate(requests) for p in x.pop("degraded")]
    fields |= {"latency_ms": (span.end - span.start) / 1e6, "error": span.error}
    return fields | {"requested": requests, "degraded": degraded}


def turn_fields(span: Span) -> Record:
    fields = {"message": _last_text(span.get("input")), "response": _last_text(span.get("output"))}
    degraded = [*_redacted(fields, ""), *(f"/{x}" for x in fields if fields[x] is None)]
    # Nothing says that the message is a user's own, and not a model's.
    return fields | {"filled_in": True, "degraded": degraded}


def tools_offered(span: Span) -> Iterator[str]:
    schemas = [_parsed(span.attributes[key]) for key in span.keys("tool_schemas")]
    for tool in (*_as_list(span.get("tools")), *schemas):
        # A provider runs its own tools, and those have no span.
        if isinstance(tool, dict) and tool.get("type", "function") == "function":
            function = tool.get("function")
            tool = (function if isinstance(function, dict) else tool).get("name")
        if isinstance(tool, str):
            yield tool


def is_redacted(value: object) -> bool:
    return isinstance(value, str) and _REDACTED.search(value) is not None


def _request(name: object, given: object, call_id: object) -> Record:
    fields: Record = {"fn": as_text(name or "<unnamed>"), "args": _parsed(given)}
    if call_id:
        fields["call_id"] = as_text(call_id)
    degraded = list(_redacted(fields, "")) + ["/fn"] * (not name)
    if not isinstance(fields["args"], dict):
        fields |= {"args": {}} if given is None else {"args": {}, "raw_args": given}
        degraded = [each for each in degraded if not each.startswith("/args")] + ["/args"]
    return fields | {"degraded": degraded}


def _tool_message(span: Span) -> tuple[Any, object, bool]:
    """Return a result out of its framework's wrapper, with any id and failure that this states."""
    result = _parsed(span.get("result"))
    if result is None:
        parts = _parts(span.get("output"))
        result = next((_parsed(x["response"]) for x in parts if "response" in x), None)
    match result:
        case {"type": "tool", "data": {"content": content, "tool_call_id": call_id} as data}:
            return _parsed(content), call_id, data.get("status") == "error"  # LangChain
        case {"isError": True}:  # MCP
            return result, None, True
        case [{"text": content} | {"json": content} as block] if len(block) == 1:  # Strands
            result = _parsed(content)
    return result, None, False


def _parts(messages: object) -> Iterator[Record]:
    for message in _as_list(messages):
        if isinstance(message, dict):
            parts = _as_list(message.get("parts", [message]))
            yield from (part for part in parts if isinstance(part, dict))


def _last_text(given: object) -> str | None:
    """Return plain text as it is, and of a conversation the last message's. Else it is unknown."""
    value = _parsed(given)
    if isinstance(value, dict):  # a graph's state
        value = value.get("messages")
    if not isinstance(value, list):
        return value if isinstance(value, str) and not _JSON_START.match(value) else None
    match value[-1:]:
        case [[str(), str(text)] | {"data": {"content": str(text)}}]:  # as LangChain has them
            return text
        case [{"role": _}]:
            value = value[-1:]
    texts = [
        x.get("text", x.get("content")) for x in _parts(value) if x.get("type", "text") == "text"
    ]
    return "\n".join(each for each in texts if isinstance(each, str)) or None


def _as_list(given: object) -> list[Any]:
    return value if isinstance(value := _parsed(given), list) else []


def _parsed(given: object) -> Any:
    """Text that is a JSON object or array is taken as that."""
    if isinstance(given, str) and given.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(given, parse_constant=str)
        except (ValueError, RecursionError):
            pass
    return given


def _redacted(value: object, pointer: str) -> Iterator[str]:
    if is_redacted(value) or pointer.count("/") > _MAX_DEPTH:
        yield pointer
    elif isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            step = str(key).replace("~", "~0").replace("/", "~1")
            yield from _redacted(item, f"{pointer}/{step}")
