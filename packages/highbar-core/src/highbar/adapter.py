"""Helpers for the authors of tool adapters. Middleware builds on `highbar.http`."""

from __future__ import annotations

import json

from ._client import Highbar
from ._context import FINDERS
from ._definitions import Definition, read_definition, read_item
from ._guard import describe_error, guard
from ._signature import Signature
from ._values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ._calls import Call

__all__ = [
    "Definition",
    "Signature",
    "add_call_finder",
    "check_highbar",
    "describe_error",
    "guard",
    "read_definition",
    "read_item",
    "structured",
    "to_json",
]

_FOR_A_MODEL = Values(limit=64_000_000, fallback=str)
_MAX_PARSED = 16_000_000  # characters


def add_call_finder(find: Callable[[], Call | None]) -> None:
    """Tell core how to find an adapter's open call, where it cannot be a `with` block.

    `find` returns the call that the running code is inside, or None. Add it once in a process.
    """
    FINDERS.append(lambda: call._span if (call := find()) is not None else None)


def check_highbar(hb: object) -> None:
    """Raise `TypeError` at set-up if an adapter's first argument is no `Highbar`."""
    if not isinstance(hb, Highbar):
        raise TypeError(f"the first argument is a highbar.Highbar, not a {type(hb).__name__}")


def structured(result: object) -> object:
    """Return text that is a JSON object or array as that, and anything else as it is."""
    if type(result) is str and len(result) <= _MAX_PARSED and result.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(result)
        except (ValueError, RecursionError):
            pass
    return result


def to_json(value: object) -> str:
    """Return any value as strict JSON for a model to read. This never raises.

    Values are converted as in a trace, but nothing is redacted, the limit is 64 MB, computed
    fields are included, and an object of an unknown class is given as its `str`.
    """
    return _FOR_A_MODEL.snapshot(value, "")[0]
