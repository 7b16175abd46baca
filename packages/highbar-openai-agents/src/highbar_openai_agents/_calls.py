"""What the calls of every kind of tool share."""

from __future__ import annotations

import asyncio
import json
from time import monotonic
from typing import Any, TypeVar

from highbar.providers import to_json

T = TypeVar("T")

_TIMER_HEAD_START = 0.02  # seconds: the SDK sets its timer before the call begins


def copy_with(original: T, **changes: Any) -> T:
    """Return a shallow copy. Unlike `copy.copy`, this runs none of the SDK's set-up again."""
    copied = object.__new__(type(original))
    vars(copied).update(vars(original), **changes)
    return copied


def as_dict(item: Any) -> dict[str, Any]:
    """Return an item of a model's response as plain data."""
    return dict(json.loads(to_json(item)))


def variables_of(function: Any) -> dict[str, Any]:
    """Return the cells of a closure of the SDK's, by their names."""
    names = getattr(getattr(function, "__code__", None), "co_freevars", ())
    return dict(zip(names, getattr(function, "__closure__", None) or (), strict=True))


def name_timeout(error: BaseException, started: float, limit: float | None) -> BaseException:
    """The SDK ends a call that is out of time by cancelling it. Return the error to record."""
    if limit is None or not isinstance(error, asyncio.CancelledError):
        return error
    if monotonic() - started + _TIMER_HEAD_START < limit:
        return error
    return TimeoutError(f"timed out after {limit:g} seconds")
