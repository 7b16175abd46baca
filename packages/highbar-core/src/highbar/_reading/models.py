"""Records as typed calls, requests and turns. A field of the wrong type counts as absent."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .lines import Record


def as_text(value: object) -> str | None:
    return str(value) if type(value) in (str, int) else None


def as_number(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e18 else None


def as_texts(value: object) -> tuple[str, ...]:
    return tuple(each for each in value if type(each) is str) if type(value) is list else ()


@dataclass(eq=False, slots=True)
class ToolCall:
    """One call. `result` is None also where none was seen: `has_result` tells."""

    fn: str
    args: dict[str, Any]
    result: Any = None
    error: Any = None
    has_result: bool = field(default=False, repr=False)
    unfinished: bool = field(default=False, repr=False)
    interrupted: bool = field(default=False, repr=False)
    started_at: float | None = field(default=None, repr=False)
    ended_at: float | None = field(default=None, repr=False)
    id: str | None = field(default=None, repr=False)
    parent_id: str | None = field(default=None, repr=False)
    call_id: str | None = field(default=None, repr=False)
    turn_id: str | None = field(default=None, repr=False)
    alias: str | None = field(default=None, repr=False)
    raw_args: Any = field(default=None, repr=False)
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    degraded: tuple[str, ...] = field(default=(), repr=False)
    late: bool = field(default=False, repr=False)  # it began after its turn had ended
    _first: int = field(default=0, repr=False)  # the places of its records among the others
    _last: int = field(default=0, repr=False)

    @property
    def succeeded(self) -> bool:
        return not (self.error or self.unfinished or self.interrupted)

    def _update(self, record: Record) -> None:
        ts = as_number(record.get("ts"))
        self.unfinished = record["type"] == "tool_start" or bool(record.get("unfinished"))
        self.interrupted = bool(record.get("interrupted"))
        self.args = record.get("args", {})
        self.result, self.has_result = record.get("result"), "result" in record
        self.error = record.get("error") or None
        started, ended = as_number(record.get("started_at")), as_number(record.get("ended_at"))
        self.started_at = ts if started is None else started
        self.ended_at = None if self.unfinished else ts if ended is None else ended
        self.id, self.parent_id = as_text(record.get("id")), as_text(record.get("parent_id"))
        self.call_id, self.turn_id = as_text(record.get("call_id")), as_text(record.get("turn_id"))
        self.alias, self.raw_args = as_text(record.get("alias")), record.get("raw_args")
        self.context, self.degraded = record.get("context", {}), as_texts(record.get("degraded"))


@dataclass(eq=False, slots=True)
class RequestedCall:
    """What a model asked for. `call` is the call that answered it, if one was recorded."""

    fn: str
    args: dict[str, Any]
    call_id: str | None = None
    call: ToolCall | None = field(default=None, repr=False)
    turn_id: str | None = field(default=None, repr=False)
    degraded: tuple[str, ...] = field(default=(), repr=False)
    _response: int = field(default=0, repr=False)  # the place of the model's record


@dataclass(eq=False, slots=True)
class RecordedTurn:
    """One message. It is `open` while its end has not been seen."""

    message: Any = None
    response: Any = None
    status: int | None = None
    error: Any = None
    open: bool = False
    id: str | None = field(default=None, repr=False)
    usage: dict[str, Any] = field(default_factory=dict, repr=False)
    started_at: float | None = field(default=None, repr=False)
    ended_at: float | None = field(default=None, repr=False)
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    _first: int = field(default=0, repr=False)
    _last: int = field(default=0, repr=False)

    @property
    def failed(self) -> bool:
        return bool(self.error) or (self.status or 0) >= 400

    def _update(self, record: Record) -> None:
        self.open = record["type"] == "turn_start"
        self.id, self.context = as_text(record.get("turn_id")), record.get("context", {})
        self.message = record.get("message", self.message)
        if self.open:
            self.started_at = as_number(record.get("ts"))
            return
        status, usage = record.get("status"), record.get("usage")
        self.response, self.error = record.get("response"), record.get("error") or None
        self.status = status if type(status) is int else None
        self.usage = usage if type(usage) is dict else {}
        self.ended_at = as_number(record.get("ts"))


@dataclass(frozen=True)
class Usage:
    """Totals over model calls. One with an unknown part is None."""

    llm_calls: int | None = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None


def requests_in(record: Record, place: int) -> list[RequestedCall]:
    """Read an `llm` record's `requested`. What is unreadable could be any tool's."""
    listed, degraded = record.get("requested") or [], as_texts(record.get("degraded"))
    items = listed if type(listed) is list else [None]
    requests = []
    for index, item in enumerate([*items, None] if "/requested" in degraded else items):
        fields = item if type(item) is dict else {}
        name, args, base = as_text(fields.get("fn")), fields.get("args", {}), f"/requested/{index}/"
        unsure = [pointer[len(base) - 1 :] for pointer in degraded if pointer.startswith(base)]
        if not name:
            unsure.append("/fn")
        if not name or type(args) is not dict:
            unsure.append("/args")
        requests.append(
            RequestedCall(
                name or "<unreadable>",
                args if type(args) is dict else {},
                as_text(fields.get("call_id")),
                turn_id=as_text(record.get("turn_id")),
                degraded=tuple(unsure),
                _response=place,
            )
        )
    return requests
