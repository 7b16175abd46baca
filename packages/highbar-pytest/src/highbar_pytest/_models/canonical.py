"""One text for all the ways of writing the same JSON value."""

from __future__ import annotations

import json
import marshal
from itertools import repeat
from typing import Any


def canonical(value: Any) -> str:
    """Return JSON text that ignores key order and has 1.0 as 1. Unlike `==`, `true` is not 1."""
    value = json.loads(json.dumps(value), parse_float=_number)
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _number(text: str) -> float:
    number = float(text)
    if number.is_integer():
        return int(number)
    return number


class Canonicals:
    """A cache of `canonical` for conversation items, which every later request repeats."""

    def __init__(self) -> None:
        self._by_bytes: dict[bytes, str] = {}
        self._by_id: dict[int, str] = {}
        self._kept: list[Any] = []  # so that no id is used again

    def of_shared_items(self, items: list[Any]) -> list[str]:
        """Like `of_items`, but quicker when requests share their item objects, as saved ones do."""
        ids = list(map(id, items))
        new = [item for key, item in zip(ids, items, strict=True) if key not in self._by_id]
        self._kept += new
        self._by_id.update(zip(map(id, new), self.of_items(new), strict=True))
        return list(map(self._by_id.__getitem__, ids))

    def of_items(self, items: list[Any]) -> list[str]:
        # `marshal` is fast and tells True from 1. Its version 2 gives equal values equal bytes.
        known, keys = self._by_bytes, list(map(marshal.dumps, items, repeat(2)))
        for key, item in zip(keys, items, strict=True):
            if key not in known:
                known[key] = canonical(item)
        return list(map(known.__getitem__, keys))
