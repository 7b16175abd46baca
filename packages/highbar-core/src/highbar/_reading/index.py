"""What a run of records tells: each call and turn once, however many records it took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .._format import CALL_TYPES
from .lines import Record
from .models import (
    RecordedTurn,
    RequestedCall,
    ToolCall,
    Usage,
    as_number,
    as_text,
    as_texts,
    requests_in,
)

_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens")


class Declarations:
    """The tools that writers have announced, with their parameters where those are known."""

    def __init__(self) -> None:
        self.params: dict[str, set[str] | None] = {}

    def add(self, record: Record) -> None:
        """Take in a `hello` or a `tools` record."""
        params = record.get("params")
        for name in as_texts(record.get("tools" if record["type"] == "hello" else "names")):
            known = self.params.setdefault(name, None)
            if type(params) is dict and name in params:
                self.params[name] = {*(known or ()), *as_texts(params[name])}

    def structure(self) -> dict[str, Any]:
        """Return them as a recording holds them."""
        params = {name: sorted(known) for name, known in self.params.items() if known is not None}
        return {"tools": list(self.params), "params": params}


class RecordIndex:
    def __init__(self) -> None:
        self.size = 0
        self.is_one_file = True
        self._all_have_starts = True
        self.turns: list[RecordedTurn] = []
        self.model_calls: list[Record] = []
        self._calls: list[ToolCall] = []
        self._requests: list[RequestedCall] = []
        self._calls_by_id: dict[str | None, ToolCall] = {}
        self._turns_by_id: dict[str | None, RecordedTurn] = {}

    def add(self, record: Record) -> None:
        self.size += 1
        kind = record["type"]
        if kind in CALL_TYPES:
            self._add_call(record)
        elif kind in ("turn", "turn_start"):
            self._add_turn(record)
        elif kind == "llm":
            self.model_calls.append(record)
            self._requests += requests_in(record, self.size)

    def _add_call(self, record: Record) -> None:
        call = self._calls_by_id.get(as_text(record.get("id")))
        ends = record["type"] == "tool" and not record.get("unfinished")
        # A second end under one id is another call: better one too many than one too few.
        if call is None or call.fn != record["fn"] or (ends and not call.unfinished):
            call = ToolCall(record["fn"], {}, _first=self.size)
            turn = self._turns_by_id.get(as_text(record.get("turn_id")))
            call.late = turn is not None and not turn.open
            self._calls.append(call)
            self._all_have_starts &= record["type"] == "tool_start"
        elif not call.unfinished:  # a turn ended in another thread just as the call did
            return
        call._update(record)
        call._last = self.size
        if call.id is not None:
            self._calls_by_id[call.id] = call

    def _add_turn(self, record: Record) -> None:
        turn = self._turns_by_id.get(as_text(record.get("turn_id")))
        if turn is None:
            self.turns.append(turn := RecordedTurn(_first=self.size))
        turn._update(record)
        turn._last = self.size
        if turn.id is not None:
            self._turns_by_id[turn.id] = turn

    def goes_by_time(self) -> bool:
        """Whether times tell the calls' order better than their records do: clocks get set."""
        if self.is_one_file and self._all_have_starts:
            return False
        return all(call.started_at is not None for call in self._calls)

    def calls(self) -> list[ToolCall]:
        """Return the calls in the order in which they began."""
        if not self.goes_by_time():
            return self._calls.copy()
        return sorted(self._calls, key=lambda call: call.started_at or 0)

    def parent(self, call: ToolCall) -> ToolCall | None:
        return self._calls_by_id.get(call.parent_id)

    def turn_of(self, call: ToolCall) -> RecordedTurn | None:
        return self._turns_by_id.get(call.turn_id)

    def requests(self) -> list[RequestedCall]:
        """Return what models asked for, each with the call that answered it.

        Ids may repeat or be missing, so the surest pairs are made first, and no call twice.
        One with other arguments answers only a request that came before it.
        """
        unpaired: dict[tuple[str, str | None], list[ToolCall]] = defaultdict(list)
        for call in self._calls if self._requests else ():
            unpaired[call.fn, call.call_id].append(call)
        for request in self._requests:
            request.call = None
        for by_id, by_args in ((True, True), (True, False), (False, True), (False, False)):
            for request in self._requests:
                if request.call is not None or (by_id and request.call_id is None):
                    continue
                calls = unpaired[request.fn, request.call_id if by_id else None]
                fitting = (
                    call
                    for call in calls
                    if (
                        _holds(call.args, request.args)
                        if by_args
                        else call._last > request._response
                    )
                )
                request.call = next(fitting, None)
                if request.call is not None:
                    calls.remove(request.call)
        return self._requests.copy()

    def usage(self) -> Usage:
        """Total the model calls, or with none of those what the turns say of themselves."""
        if self.model_calls:
            names = (*_COUNTS[:2], "cache_tokens")
            return Usage(len(self.model_calls), *_totals(self.model_calls, names))
        stated = [turn.usage for turn in self.turns if turn.usage]
        return Usage(*_totals(stated, ("llm_calls", *_COUNTS))) if stated else Usage()


def _holds(args: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return all(key in args and args[key] == value for key, value in wanted.items())


def _totals(records: list[Record], names: Iterable[str]) -> list[int | None]:
    columns = ([as_number(record.get(name)) for record in records] for name in names)
    return [None if None in counts else int(sum(filter(None, counts))) for counts in columns]
