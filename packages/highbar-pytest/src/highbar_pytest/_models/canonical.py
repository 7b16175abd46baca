"""One text for all the ways of writing the same JSON value."""

from __future__ import annotations

import json
from typing import Any


def canonical(value: Any) -> str:
    """Unlike `==`, this tells `true` from 1. Key order does not count, and 1.0 is 1."""
    value = json.loads(json.dumps(value), parse_float=_number)
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _number(text: str) -> float:
    number = float(text)
    if number.is_integer():
        return int(number)
    return number
