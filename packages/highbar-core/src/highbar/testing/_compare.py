"""Whether a recorded value is the one expected: yes, no, or it cannot be told."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from .._encoding.converters import ARRAY, OBJECT, VALUE, converter_for
from .._encoding.encoder import Encoder
from .._encoding.fast_path import SCALARS
from .._encoding.text import pointer_step
from .._reading.text import escape_controls, short_json, short_text, truncate

ABSENT: Any = object()


@dataclass(frozen=True)
class Miss:
    """Why something is not known to match. If it is not `certain`, it may match all the same."""

    pointer: str
    certain: bool
    expected: Any = ABSENT
    actual: Any = ABSENT
    problem: str = ""

    def __str__(self) -> str:
        place = short_text(self.pointer.removeprefix("/args/").lstrip("/").replace("/", "."), 80)
        if self.problem:
            return f"{place} {self.problem}".strip()
        got = "nothing" if self.actual is ABSENT else short_json(self.actual, 120)
        return f"{place}: expected {shown(self.expected)}, got {got}"


def shown(expected: Any) -> str:
    if type(expected) in SCALARS:
        return short_json(expected, 120)
    name = getattr(expected, "__name__", None) if callable(expected) else None
    return truncate(escape_controls(str(name or repr(expected))), 120)


def worst(misses: Iterable[Miss | None]) -> Miss | None:
    """One part that certainly differs settles it, whatever is unknown of the others."""
    doubt = None
    for miss in misses:
        if miss is not None and miss.certain:
            return miss
        doubt = doubt or miss
    return doubt


class Comparison:
    """Compares with the values of one record. `wide` lets `42` and `"42"` match each other."""

    def __init__(self, degraded: tuple[str, ...], wide: bool) -> None:
        self._degraded = degraded
        self._wide = wide

    def of(self, expected: Any, actual: Any, pointer: str) -> Miss | None:
        is_any = expected is getattr(sys.modules.get("unittest.mock"), "ANY", ABSENT)
        if is_any and actual is not ABSENT:
            return None
        if self._degraded and any(f"{pointer}/".startswith(f"{p}/") for p in self._degraded):
            return _degraded(pointer)
        if actual is ABSENT:
            return Miss(pointer, True, expected)
        try:
            return self._compare(expected, actual, pointer)
        except Exception as error:
            problem = f"made {shown(expected)} raise {escape_controls(repr(error))} on {short_json(actual, 80)}"
            return Miss(pointer, False, problem=problem)

    def _compare(self, expected: Any, actual: Any, pointer: str) -> Miss | None:
        miss = Miss(pointer, True, expected, actual)
        if type(expected) in SCALARS or isinstance(expected, Decimal):
            return None if self._same(expected, actual) else miss
        if isinstance(expected, datetime) and expected == _moment(actual):  # in any time zone
            return None
        kind, read = converter_for(type(expected))
        if kind == VALUE:
            return self._compare(read(expected), actual, pointer)
        if kind == OBJECT:
            return self._members(read(expected), actual, pointer) if type(actual) is dict else miss
        if kind == ARRAY:
            items = list(read(expected))
            if type(actual) is not list or len(items) != len(actual):
                return miss
            if isinstance(expected, Set) and not self._holds_degraded(pointer):
                unmatched = (all(self.of(item, each, pointer) for each in actual) for item in items)
                return miss if any(unmatched) else None
            pairs = enumerate(zip(items, actual, strict=True))
            return worst(self.of(item, each, f"{pointer}/{n}") for n, (item, each) in pairs)
        if self._holds_degraded(pointer):
            return _degraded(pointer)
        return None if self._accepts(expected, actual) else miss

    def _members(self, expected: Mapping[Any, Any], actual: Any, pointer: str) -> Miss | None:
        named = ((_key(key), item) for key, item in expected.items())
        return worst(
            self.of(item, actual.get(key, ABSENT), f"{pointer}/{pointer_step(key)}")
            for key, item in named
        )

    def _holds_degraded(self, pointer: str) -> bool:
        return any(each.startswith(f"{pointer}/") for each in self._degraded)

    def _same(self, expected: Any, actual: Any) -> bool:
        if isinstance(expected, bool) or isinstance(actual, bool):
            as_text = self._wide and str(expected).lower() == str(actual).lower()
            return expected is actual or as_text
        one_is_text = isinstance(expected, str) != isinstance(actual, str)
        if isinstance(expected, Decimal) or (self._wide and one_is_text):
            number = _number(expected)
            return number is not None and number == _number(actual)
        return bool(expected == actual)

    def _accepts(self, expected: Any, actual: Any) -> bool:
        """Ask a pattern, a class, a predicate, or an object that has its own `==`."""
        if isinstance(expected, re.Pattern):
            if not isinstance(actual, str):
                return self._wide and expected.search(json.dumps(actual)) is not None
            return expected.search(actual) is not None
        if isinstance(expected, type):
            if not any(issubclass(kind, expected) for kind in (*SCALARS, dict, list)):
                raise TypeError("a trace holds only JSON's types")
            return isinstance(actual, expected)
        if callable(expected):
            return bool(expected(actual))
        if expected == actual:
            return True
        number = _number(actual) if self._wide and isinstance(actual, str) else None
        return number is not None and bool(expected == float(number))


def _degraded(pointer: str) -> Miss:
    problem = (
        "is degraded (cut, redacted, omitted or described) in the trace."
        " Match on another value, or change max_value_bytes, redact or omit"
    )
    return Miss(pointer, False, problem=problem)


def _key(key: object) -> str:
    if type(key) is str:
        return key
    text = Encoder().encode(key, "").text
    return json.loads(text) if text[0] == '"' else text


def _moment(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None


def _number(value: object) -> Decimal | None:
    try:
        number = Decimal(str(value)) if isinstance(value, (str, int, float, Decimal)) else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() else None
