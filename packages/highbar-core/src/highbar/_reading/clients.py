"""Finding the client's call that a server's record names, in a stream of records."""

from __future__ import annotations

from collections import OrderedDict

from .lines import Record
from .models import as_text, as_texts
from .senders import Inherited

_MAX_OPEN_CALLS = 10_000


class Clients:
    """In one file, a server's records come while the client's call is open.

    For several files, `expect` and then `learn` are given the records ahead of the reading.
    """

    def __init__(self) -> None:
        self._open: OrderedDict[str | None, Inherited] = OrderedDict()
        #: The calls that some record is known to serve. None while the call has not been found.
        self._served: dict[str | None, Inherited | None] = {}

    def expect(self, record: Record) -> None:
        if "serves" in record:
            call_id = as_text(record["serves"])
            if self._served.get(call_id) is None:
                self._served[call_id] = self._open.get(call_id)

    def is_served(self, call_id: str | None) -> bool:
        return call_id in self._served

    def learn(self, record: Record) -> None:
        if record["type"] == "tool_start":
            call_id = as_text(record.get("id"))
            pointers: tuple[str, ...] = ()
            if "degraded" in record:
                pointers = tuple(
                    p for p in as_texts(record["degraded"]) if p.startswith("/context")
                )
            client = Inherited(record.get("context", {}), pointers)
            if call_id in self._served:
                self._served[call_id] = client
            else:
                self._open[call_id] = client
                if len(self._open) > _MAX_OPEN_CALLS:
                    self._open.popitem(last=False)
        elif record["type"] == "tool" and not record.get("error"):
            # After a failure, such as a timeout, the server may have yet to begin.
            self._open.pop(as_text(record.get("id")), None)

    def client_of(self, record: Record) -> Inherited | None:
        """Return the context of the call that a record serves, if that call has been found."""
        if "serves" not in record:
            return None
        return self._served.get(as_text(record["serves"]))

    def fill_in(self, record: Record) -> None:
        """Give a server's record its client's context."""
        self.expect(record)
        client = self.client_of(record)
        if client is not None and (client.context or client.degraded):
            context, degraded = client.under(
                record.get("context", {}), as_texts(record.get("degraded"))
            )
            record["context"] = context
            if degraded:
                record["degraded"] = list(degraded)
        self.learn(record)
