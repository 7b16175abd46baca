"""A call that a client in another process records too. A reader of both counts it once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .adapter_call import AdapterCall
from .call_state import CallState, Outcome

_MAX_LENGTH = 500


class ServedCall(AdapterCall):
    """It has a turn of its own, which gives the client's tag to all that the tool does."""

    __slots__ = ()

    def close(self, outcome: Outcome) -> None:
        try:
            super().close(outcome)
        finally:
            if self.turn is not None:
                self.turn.end()


def make_link(call: CallState) -> dict[str, Any]:
    link: dict[str, Any] = {"id": call.id}
    if call.turn is not None and not {"/context", "/context/test"} & set(call.tags.degraded):
        link["test"] = call.turn.context.get("test")
    return read_link(link)


def read_link(link: Mapping[str, Any]) -> dict[str, Any]:
    """Return the usable parts of a link. Any client may have written it."""
    usable = {}
    for key, types in (("id", (str,)), ("test", (str, int))):
        value = link.get(key)
        if type(value) in types and 0 < len(str(value)) <= _MAX_LENGTH and str(value).isprintable():
            usable[key] = value
    return usable
