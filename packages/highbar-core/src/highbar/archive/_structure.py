"""The `structure-only` mode: only what an allow-list names, and only of the type that it names."""

from __future__ import annotations

from typing import Any

from .._format import CALL_TYPES
from .._reading.envelopes import Envelope
from .._reading.lines import Record, validate_record
from .._reading.models import as_texts
from ._facts import IDENTITY

_TEXT = ("type", "fn", "alias", "id", "parent_id", "call_id", "turn_id", "agentId")
_STAMP = ("runId", *IDENTITY.values())
_NUMBERS = (
    *("v", "ts", "started_at", "ended_at", "latency_ms", "status", "count", "pid", "llm_calls"),
    *("input_tokens", "output_tokens", "cache_tokens", "cached_input_tokens"),
    *("unfinished", "interrupted"),
)
# The fields that `degraded` may name. Any other key could itself be a secret.
_REMOVED = (
    *("args", "raw_args", "result", "error", "message", "response", "context"),
    *("model", "provider"),
)


def keep_structure(envelope: Envelope) -> None:
    recording = envelope["recording"]
    snapshot, calls = recording["snapshot"], recording["snapshot"].get("openCalls")
    recording["events"] = [_event(validate_record(event)) for event in recording["events"]]
    recording["structure"] = _names(recording["structure"])
    recording["snapshot"] = {}
    if isinstance(calls, list):
        recording["snapshot"]["openCalls"] = [_event(c) for c in calls if isinstance(c, dict)]
    if "lastResponse" in snapshot:
        recording["snapshot"]["degraded"] = ["/lastResponse"]
    if "manifest" in (configuration := envelope.get("configuration", {})):
        configuration["manifest"] = _names(configuration["manifest"])


def _event(event: Record) -> Record:
    kept = _plain(event) | _names(event)
    degraded = [f"/{key}" for key in _REMOVED if key in event]
    degraded += [p for p in as_texts(event.get("degraded")) if p in ("/fn", "/requested")]
    if event.get("type") in CALL_TYPES:
        kept["args"] = {}
    if event.get("error"):
        kept["error"] = "Unfinished" if event.get("unfinished") else True
    if isinstance(stamp := event.get("run"), dict):
        kept["run"] = {key: stamp[key] for key in _STAMP if isinstance(stamp.get(key), str)}
    if isinstance(event.get("usage"), dict):
        kept["usage"] = _plain(event["usage"])
    if isinstance(event.get("manifest"), dict):
        kept["manifest"] = _names(event["manifest"])
    if requested := event.get("requested"):
        items = requested if isinstance(requested, list) else [None]
        kept["requested"] = [_plain(item) | {"args": {}} for item in items]
        for index in range(len(items)):
            name = f"/requested/{index}/fn"
            degraded += [f"/requested/{index}/args", *{name} & {*as_texts(event.get("degraded"))}]
    return kept | ({"degraded": degraded} if degraded else {})


def _plain(fields: Any) -> Record:
    return {
        key: value
        for key, value in (fields.items() if isinstance(fields, dict) else ())
        if key in (_TEXT if isinstance(value, str) else _NUMBERS if _is_number(value) else ())
    }


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float))


def _names(fields: Record) -> Record:
    """Keep the names of tools and of their parameters."""
    kept: Record = {key: list(as_texts(fields[key])) for key in ("tools", "names") if key in fields}
    if isinstance(params := fields.get("params"), dict):
        tools = {name for names in kept.values() for name in names}
        kept["params"] = {name: list(as_texts(params[name])) for name in params if name in tools}
    return kept
