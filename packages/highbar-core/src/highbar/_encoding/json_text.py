"""Between values and the JSON text that tools and models pass each other."""

from __future__ import annotations

import json

from .encoder import Encoder

_REPLY_ENCODER = Encoder(max_bytes=64_000_000, fallback=str)
_MAX_PARSED_LENGTH = 16_000_000


def structured(result: object) -> object:
    """Return text that is a JSON object or array as that, and anything else as it is.

    Args:
        result: What a tool returned.
    """
    if type(result) is not str or len(result) > _MAX_PARSED_LENGTH:
        return result
    if not result.lstrip().startswith(("{", "[")):
        return result
    try:
        return json.loads(result)
    except (ValueError, RecursionError):
        return result


def to_json(value: object) -> str:
    """Return any value as strict JSON for a model to read. This never raises.

    Args:
        value: It is converted as in a trace, but nothing is redacted, the limit is 64 MB,
            computed fields are included, and an object of an unknown class is given as its `str`.
    """
    return _REPLY_ENCODER.encode(value, "").text
