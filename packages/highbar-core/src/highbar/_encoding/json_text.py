"""Between values and the JSON text that tools and models pass each other."""

from __future__ import annotations

from .encoder import Encoder
from .text import parse_json_text

_REPLY_ENCODER = Encoder(max_bytes=64_000_000, fallback=str)


def structured(result: object) -> object:
    """Parse text that holds a JSON object or array. Return anything else unchanged.

    Args:
        result: What a tool returned.
    """
    parsed = parse_json_text(result) if type(result) is str else None
    if parsed is None:
        return result
    return parsed


def to_json(value: object) -> str:
    """Return any value as strict JSON for a model to read. This never raises.

    Args:
        value: It is converted as in a trace, but nothing is redacted, the limit is 64 MB,
            computed fields are included, and an object of an unknown class is given as its `str`.
    """
    return _REPLY_ENCODER.encode(value, "").text
