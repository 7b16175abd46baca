"""A model's arguments as an object. What is broken is never repaired."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from typing import Any, NoReturn


def parse(raw: object) -> dict[str, Any]:
    """Raise `ValueError`, with words for the model that quote none of the arguments."""
    try:
        value = _decode(_decode(raw))  # some servers encode the object twice
        if value is None:
            return {}
        if isinstance(value, Mapping):
            return copy.deepcopy(dict(value)) if value is raw else dict(value)
    except RecursionError:
        raise ValueError("the arguments are nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"the arguments are not one JSON object ({error})") from None
    raise ValueError(f"the arguments must be a JSON object, not {type(value).__name__}")


def _decode(value: object) -> object:
    if not isinstance(value, str):
        return value
    return json.loads(value, parse_constant=_refuse) if value.strip() else None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
