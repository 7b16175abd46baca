"""What a span says of the record that ends it. The keys are those of `NAMES`."""

from __future__ import annotations

import functools
import json
from typing import Any

Record = dict[str, Any]

_OUTCOMES = ("paused", "unfinished", "interrupted", "cancelled", "unjudged", "flagged")


def facts_of(record: Record) -> Record:
    """Return what may go out although no content was asked for."""
    usage = record.get("usage", record)
    facts = {name: usage.get(name) for name in ("model", "provider")}
    facts |= {name: usage.get(name) for name in ("input_tokens", "output_tokens")}
    facts["cache_tokens"] = usage.get("cache_tokens", usage.get("cached_input_tokens"))
    facts["fn"] = record.get("fn")
    facts["call_id"] = None if record.get("call_id") is None else as_text(record["call_id"])
    facts["rule"] = record.get("rule") or ", ".join(record.get("flagged", ())) or None
    outcomes = (name for name in _OUTCOMES if record.get(name))
    facts["outcome"] = "refused" if "rule" in record else next(outcomes, None)
    return facts | {"error_type": _error_type(record)}


def content_of(record: Record) -> Record:
    content = {"reason": record.get("reason"), "degraded": record.get("degraded")}
    if "args" in record:
        content["args"] = as_text(record.get("raw_args", record["args"]))
    if "result" in record:
        content["result"] = as_text(record["result"])
    for name, field, role in (("input", "message", "user"), ("output", "response", "assistant")):
        if field in record:
            content[name] = _messages(role, [{"type": "text", "content": as_text(record[field])}])
    if "requested" in record:
        parts = [
            {"type": "tool_call", "id": x.get("call_id"), "name": x["fn"], "arguments": x["args"]}
            for x in record["requested"]
        ]
        content["output"] = _messages("assistant", parts)
    return content


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _messages(role: str, parts: list[Record]) -> str:
    return as_text([{"role": role, "parts": parts}])


def _error_type(record: Record) -> str | None:
    if "rule" in record:
        return "Refused"
    if record.get("unfinished"):
        return "Unfinished"
    if not record.get("error") or record.get("cancelled") or record.get("unjudged"):
        return str(record["status"]) if record.get("status", 0) >= 500 else None
    name = as_text(record["error"]).partition(":")[0]
    return name if name.isidentifier() and _is_an_exception(name) else "_OTHER"


@functools.lru_cache(maxsize=256)
def _is_an_exception(name: str) -> bool:
    """An error may be any text, so what stands before its colon may be content."""
    classes: list[type] = [BaseException]
    while classes:
        cls = classes.pop()
        if cls.__name__ == name:
            return True
        classes += type.__subclasses__(cls)
    return False
