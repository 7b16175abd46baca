"""Parsing the arguments that a model wrote. Broken JSON is rejected, never repaired."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from typing import Any, NoReturn


def parse_arguments(raw: object) -> dict[str, Any]:
    """Return the arguments as a new dict, or raise `ValueError`.

    The error's message goes to the model and into the trace. It never quotes the arguments,
    which may hold a secret.
    """
    try:
        if isinstance(raw, Mapping):
            # A tool may change its arguments, and these are part of the caller's messages.
            return copy.deepcopy(dict(raw))
        value = _decode_if_text(raw)
        value = _decode_if_text(value)  # some servers encode the object twice
    except RecursionError:
        raise ValueError("the arguments are nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"the arguments are not one JSON object ({error})") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"the arguments must be a JSON object, not {type(value).__name__}")
    return value


def _decode_if_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    return json.loads(value, parse_constant=_reject_constant)


def _reject_constant(constant: str) -> NoReturn:
    """Python's parser would otherwise accept NaN and Infinity."""
    raise ValueError(f"{constant} is not JSON")
