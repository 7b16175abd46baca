"""The model and the tokens of a whole response."""

from __future__ import annotations

from typing import Any

from ._fields import get_field

# Where providers put the number of cached tokens, inside `usage`.
_CACHED_TOKEN_PATHS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("input_tokens_details", "cached_tokens"),
    ("input_token_details", "cached_tokens"),  # the Realtime API
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("num_cached_tokens",),  # Mistral
    ("cached_tokens",),
)


def read_usage(response: Any, input_field: str, output_field: str) -> dict[str, Any]:
    """Return keywords for `hb.record_llm`."""
    usage = get_field(response, "usage")
    return {
        "model": get_field(response, "model"),
        "input_tokens": get_field(usage, input_field),
        "output_tokens": get_field(usage, output_field),
        "cache_tokens": _cached_tokens(usage),
    }


def _cached_tokens(usage: Any) -> Any:
    """A server may fill one place with 0 and count in another, so 0 is the last resort."""
    reported = None
    for path in _CACHED_TOKEN_PATHS:
        count = get_field(usage, *path)
        if count:
            return count
        if count is not None:
            reported = count
    return reported
