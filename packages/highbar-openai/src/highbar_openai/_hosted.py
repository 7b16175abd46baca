"""Calls that we do not run: the provider has run them, or the caller will."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import read_item, structured, to_json

from ._reading import get
from ._requests import Request

# The tools that the provider runs, and the field of an item that holds the result.
_RESULTS = {
    "code_interpreter": "outputs",
    "file_search": "results",
    "image_generation": "result",
    "mcp": "output",
    "web_search": "results",
}


def provider_tools(entry: Mapping[str, Any]) -> Iterator[str]:
    """Return the names that the provider's calls of this definition are recorded by."""
    kind = str(entry.get("type"))
    if kind == "mcp":
        allowed = entry.get("allowed_tools")
        yield from (allowed.get("tool_names") if isinstance(allowed, Mapping) else allowed) or ()
    else:
        yield from (name for name in _RESULTS if kind.startswith(name))  # web_search_preview too


def ran_at_provider(item: Any) -> bool:
    kind = get(item, "type")
    return bool(kind.endswith("_call") and kind.removesuffix("_call") in _RESULTS)


def as_request(item: Any) -> Request:
    return Request("responses", *read_item(json.loads(to_json(item))))


def record(hb: Highbar, item: Any) -> None:
    """Record a call that the provider ran."""
    request, status = as_request(item), get(item, "status")
    call = hb.start_call(
        request.name, request.args, call_id=request.call_id, raw_args=request.raw_args
    )
    if (result := get(item, _RESULTS[get(item, "type").removesuffix("_call")])) is not None:
        call.result = structured(result)
    call.error = get(item, "error") or (status == "failed" and "The provider reports a failure")
    if call.error or status in (None, "completed"):
        call.end()
    else:
        call.abandon()
