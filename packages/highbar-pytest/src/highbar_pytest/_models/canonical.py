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


class Canonicals:
    """Each request repeats its conversation so far, so each item's text is worked out once."""

    def __init__(self) -> None:
        self._by_repr: dict[str, str] = {}
        self._by_id: dict[int, str] = {}

    def of_kept_items(self, items: list[Any]) -> list[str]:
        """Quicker, for items that outlive this object and that requests share."""
        ids = list(map(id, items))
        new = [item for key, item in zip(ids, items, strict=True) if key not in self._by_id]
        self._by_id.update(zip(map(id, new), self.of_items(new), strict=True))
        return list(map(self._by_id.__getitem__, ids))

    def of_items(self, items: list[Any]) -> list[str]:
        known, keys = self._by_repr, list(map(repr, items))
        for key, item in zip(keys, items, strict=True):
            if key not in known:
                known[key] = canonical(item)
        return list(map(known.__getitem__, keys))
