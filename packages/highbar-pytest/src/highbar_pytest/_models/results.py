"""The results of parallel calls, which an agent may send in the order in which they ended."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

from .exchange import ModelRequest
from .recording import Entry
from .witness import what_it_says


class ResultOrder:
    """Sorts a request's tool results into the order in which the recorded replies asked for them.

    Any other result stays where it is: it is part of the prompt, or has no id and is matched to its
    call by position.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._places: dict[str, tuple[int, str]] = {}
        for entry in entries:
            asked = what_it_says(entry.request.api, entry.reply).asked()
            ids = [each.call_id for each in asked if each.call_id]
            for place in enumerate(ids if len(ids) > 1 else ()):
                # Some models use the same ids in every reply.
                self._places[place[1]] = min(place, self._places.get(place[1], place))

    def apply(self, request: ModelRequest) -> ModelRequest:
        field = request.api.codec.conversation_field
        if not self._places or not isinstance(request.body.get(field), list):
            return request
        items = self._sorted([self._with_sorted_parts(item) for item in request.body[field]])
        return replace(request, body=request.body | {field: items})

    def _with_sorted_parts(self, item: Any) -> Any:
        for name in ("content", "parts"):
            parts = item.get(name) if isinstance(item, dict) else None
            if isinstance(parts, list) and len(parts) > 1:
                ordered = self._sorted(parts)
                return item if ordered == parts else item | {name: ordered}
        return item

    def _sorted(self, items: list[Any]) -> list[Any]:
        ordered: list[Any] = []
        for are_results, group in groupby(items, lambda item: _call_of(item) in self._places):
            run = list(group)
            ordered += sorted(run, key=self._place_of) if are_results else run
        return ordered

    def _place_of(self, result: Any) -> tuple[int, str]:
        return self._places[_call_of(result)]


def _call_of(item: Any) -> str:
    """Return the id of the call that this is the result of, if it is one."""
    if not isinstance(item, dict):
        return ""
    if "output" in item:
        return str(item.get("call_id") or "")
    inner = item.get("toolResult") or item.get("functionResponse")
    if isinstance(inner, dict):
        return str(inner.get("toolUseId") or inner.get("id") or "")
    return str(item.get("tool_call_id") or item.get("tool_use_id") or "")
