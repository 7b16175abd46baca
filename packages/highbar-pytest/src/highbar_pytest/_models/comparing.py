"""The parts of a request that a replay compares with the recorded one."""

from __future__ import annotations

from typing import Any

from .canonical import canonical

#: These route, cache, label or bill a request. The model never sees them.
_UNSEEN = {
    *("cache_control", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("labels", "metadata", "requestMetadata", "safety_identifier", "service_tier", "user"),
}
#: The fields that hold tools and schemas.
_DEFINITIONS = {
    *("functions", "generationConfig", "output_config", "output_format", "outputConfig"),
    *("response_format", "text", "toolConfig", "tools"),
}
#: The lists inside `_DEFINITIONS` that may be built from a set, and so come in any order.
_UNORDERED = {"functionDeclarations", "functions", "required", "tools"}


def as_the_model_sees_it(body: dict[str, Any]) -> dict[str, Any]:
    return with_sorted_definitions({name: body[name] for name in body if name not in _UNSEEN})


def with_sorted_definitions(body: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _in_one_order(name, value) if name in _DEFINITIONS else value
        for name, value in body.items()
    }


def _in_one_order(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_one_order(key, item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_in_one_order("", item) for item in value]
    return sorted(items, key=_name_first) if name in _UNORDERED else items


def _name_first(item: Any) -> tuple[str, str]:
    """Sort by name first, so that a tool whose description changed keeps its place in a diff."""
    fields = item if isinstance(item, dict) else {}
    inner = fields.get("function") or fields.get("toolSpec") or fields
    return str(inner.get("name") if isinstance(inner, dict) else ""), canonical(item)
