"""Model calls: the members of an `llm` record, and a turn's totals of them."""

from __future__ import annotations

from _collections_abc import Mapping  # collections.abc, already loaded

from . import _records
from ._guard import report
from ._records import NOTHING
from ._values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from ._records import Fields

_TOTALS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_tokens": "cached_input_tokens",
}
_LABELS = ("model", "provider")
_FACTS = Values()


class Usage:
    """Running totals. A total with an unknown part, or a label in dispute, becomes None."""

    __slots__ = ("_calls", "_facts")

    def __init__(self) -> None:
        self._calls = 0
        self._facts: dict[str, Any] = {}

    def add(self, facts: dict[str, Any]) -> None:
        """Count one model call. No function call parts a read from its write, so no thread can."""
        known = self._facts
        self._calls += 1
        for key, total in _TOTALS.items():
            count = facts.get(key)
            known.setdefault(total, 0)
            known[total] = None if count is None or known[total] is None else known[total] + count
        for key in _LABELS:
            if known.setdefault(key, facts.get(key)) != facts.get(key):
                known[key] = None

    def fields(self) -> Fields:
        if not self._calls:
            return NOTHING
        usage = {key: value for key, value in self._facts.copy().items() if value is not None}
        return _records.member(_FACTS, "usage", {**usage, "llm_calls": self._calls})


def checked(**given: Any) -> dict[str, Any]:
    """Keep the facts that are known and of the right type."""
    facts = {}
    for key, value in given.items():
        if value is None:
            continue
        if key in _LABELS:
            wanted, fits = "text", isinstance(value, str)
        else:
            kinds = (int,) if key in _TOTALS else (int, float)
            wanted = "a count" if key in _TOTALS else "a duration"
            fits = isinstance(value, kinds) and type(value) is not bool and 0 <= value < 2**63
        if fits:
            facts[key] = value
        else:
            report(f"needs {key} as {wanted}, and left out the {type(value).__name__} it got")
    return facts


def fact_fields(facts: dict[str, Any]) -> Fields:
    return _records.join(*(_records.member(_FACTS, key, value) for key, value in facts.items()))


def requested_fields(values: Values, requested: Iterable[Any] | None) -> Fields:
    """Return the `requested` member. What cannot be read is marked, never passed over."""
    items: list[str] = []
    degraded: list[str] = []
    try:
        for request in [requested] if isinstance(requested, (Mapping, str)) else requested or ():
            text, pointers = _request(values, request, f"/requested/{len(items)}")
            items.append(f"{{{text[1:]}}}")
            degraded += pointers
    except Exception as error:
        report("needs requested as a list of {fn, args, call_id}", error)
        degraded.append("/requested")
    return f',"requested":[{",".join(items)}]' if items else "", tuple(degraded)


def _request(values: Values, request: Any, base: str) -> Fields:
    if not isinstance(request, Mapping):
        report(f"needs each of requested as {{fn, args, call_id}}, not {type(request).__name__}")
        name = _records.named(request if isinstance(request, str) else "", base)[1]
        return _records.join(name, (',"args":{}', (f"{base}/args",)))
    tool, named = _records.named(request.get("fn"), base)
    return _records.join(
        named,
        _records.arguments(values, tool, request.get("args"), request.get("raw_args"), base),
        _records.call_id(request.get("call_id"), base),
    )
