"""Records as typed calls, requests and turns. A field of the wrong type counts as absent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from .lines import Record


def as_text(value: object) -> str | None:
    """Return an id or a name as text. Some writers give those as integers."""
    if type(value) in (str, int):
        return str(value)
    return None


def as_number(value: Any) -> float | None:
    if type(value) in (int, float) and abs(value) < 1e18:
        return value  # type: ignore[no-any-return]
    return None


def as_types(value: object) -> dict[str, str]:
    if type(value) is not dict:
        return {}
    return {pointer: name for pointer, name in value.items() if type(name) is str}


def as_texts(value: object) -> tuple[str, ...]:
    if type(value) is not list:
        return ()
    return tuple(each for each in value if type(each) is str)


class Surroundings(Protocol):
    """The trace that a call is part of."""

    def turn_of(self, call: ToolCall) -> RecordedTurn | None: ...

    def ended_before(self, call: ToolCall) -> Sequence[ToolCall]: ...


class _PartOfATrace:
    """Holds a call's trace outside its fields, so that `dataclasses.asdict` does not copy it."""

    __slots__ = ("_surroundings",)
    _surroundings: Surroundings | None

    def _trace(self) -> Surroundings:
        surroundings: Surroundings | None = getattr(self, "_surroundings", None)
        if surroundings is None:
            raise LookupError("this call is not part of a trace. Take it from trace.calls")
        return surroundings


@dataclass(eq=False, slots=True)
class ToolCall(_PartOfATrace):
    """One tool call. `has_result` tells a `result` of None from a result that was not seen."""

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
    namespace: str | None = field(default=None, repr=False)
    stubbed: bool = field(default=False, repr=False)  # a test's stub ran in the tool's place
    bypassed: bool = field(default=False, repr=False)  # its function was called directly
    aliases: tuple[str, ...] = field(default=(), repr=False)  # all other names, `alias` first
    partial: tuple[str, ...] = field(default=(), repr=False)
    types: dict[str, str] = field(default_factory=dict, repr=False)
    unjudged: Any = field(default=None, repr=False)  # why `is_error` gave no answer
    #: The enforced rules that the call broke: it ran in report mode, or it ran by approval.
    flagged: tuple[str, ...] = field(default=(), repr=False)
    approved: tuple[str, ...] = field(default=(), repr=False)

    @property
    def succeeded(self) -> bool:
        return not (self.error or self.unfinished or self.interrupted or self.unjudged)

    @property
    def turn(self) -> RecordedTurn | None:
        """The turn that it was made in."""
        return self._trace().turn_of(self)

    @property
    def earlier(self) -> list[ToolCall]:
        """The calls that ended before it began, oldest first."""
        return list(self._trace().ended_before(self))


class SupposedCall(ToolCall):
    """A call that has not run, and is judged as if it had succeeded. Its result is not known."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class RefusedCall(SupposedCall):
    """A call that an enforced rule stopped. `verified` is False if that was for lack of proof."""

    rule: str = ""
    reason: str = field(default="", repr=False)
    verified: bool = field(default=True, repr=False)

    @property
    def succeeded(self) -> bool:
        return False


def set_surroundings(call: ToolCall, surroundings: Surroundings | None) -> None:
    part: _PartOfATrace = call
    part._surroundings = surroundings


@dataclass(eq=False, slots=True)
class RequestedCall:
    """What a model asked for. `call` is the call that answered it, if one was recorded."""

    fn: str
    args: dict[str, Any]
    call_id: str | None = None
    call: ToolCall | None = field(default=None, repr=False)
    turn_id: str | None = field(default=None, repr=False)
    degraded: tuple[str, ...] = field(default=(), repr=False)
    namespace: str | None = field(default=None, repr=False)
    refusal: RefusedCall | None = field(default=None, repr=False)
    aliases: tuple[str, ...] = field(default=(), repr=False)


@dataclass(eq=False, slots=True)
class RecordedTurn:
    """The handling of one message. It is `open` while its end has not been seen."""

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
    degraded: tuple[str, ...] = field(default=(), repr=False)
    agent_run: bool = field(default=False, repr=False)  # a framework's run began it
    #: Where its message is from: "app", "run" (a framework's run) or "outer turn".
    message_from: str | None = field(default=None, repr=False)

    @property
    def failed(self) -> bool:
        return bool(self.error) or (self.status or 0) >= 400


@dataclass(frozen=True)
class Usage:
    """Totals over model calls. A total is None if any call's count is unknown."""

    llm_calls: int | None = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None


def names_of(call: ToolCall | RequestedCall) -> list[str]:
    """Return each name by which a test or a filter may mean this call's tool."""
    names = [call.fn, *call.aliases]
    if call.namespace is not None:
        names.append(f"{call.namespace}.{call.fn}")
    return names


_USUAL_FIELDS = frozenset(
    {"v", "type", "ts", "fn", "args", "result", "error", "started_at", "ended_at", "source_file"}
    | {"id", "parent_id", "call_id", "turn_id", "context"}
)


def update_call(call: ToolCall, record: Record) -> None:
    """Set a call's fields from its latest record."""
    get = record.get
    call.unfinished = record["type"] == "tool_start" or bool(get("unfinished"))
    call.args = get("args", {})
    call.result = get("result")
    call.has_result = "result" in record
    call.error = get("error") or None
    call.started_at = _time(record, "started_at")
    call.ended_at = None if call.unfinished else _time(record, "ended_at")
    call.id = as_text(get("id"))
    call.parent_id = as_text(get("parent_id"))
    call.call_id = as_text(get("call_id"))
    call.turn_id = as_text(get("turn_id"))
    call.context = get("context", {})
    # Most records have no other fields, and reading those would double the time.
    if call.degraded or call.partial or call.raw_args or not _USUAL_FIELDS.issuperset(record):
        _update_unusual_fields(call, record)


def _update_unusual_fields(call: ToolCall, record: Record) -> None:
    call.interrupted = bool(record.get("interrupted"))
    if record.get("unjudged"):
        call.unjudged, call.error = call.error or True, None
    call.flagged, call.approved = as_texts(record.get("flagged")), as_texts(record.get("approved"))
    call.stubbed = bool(record.get("stubbed"))
    call.raw_args = record.get("raw_args")
    call.alias = as_text(record.get("alias"))
    call.aliases = ()
    if call.alias is not None:
        call.aliases = (call.alias, *as_texts(record.get("aliases")))
    call.bypassed = bool(record.get("bypassed"))
    call.partial = as_texts(record.get("partial"))
    call.types = as_types(record.get("types"))
    call.namespace = as_text(record.get("namespace"))
    call.degraded = as_texts(record.get("degraded"))


def read_refusal(record: Record) -> RefusedCall:
    call = RefusedCall(record["fn"], {}, verified=not record.get("unverified"))
    update_call(call, record)
    call.rule, call.reason = as_text(record.get("rule")) or "", as_text(record.get("reason")) or ""
    return call


def _time(record: Record, name: str) -> float | None:
    """Return a time, or where the record lacks it, when the record was written."""
    seconds = as_number(record.get(name))
    if seconds is None:
        return as_number(record.get("ts"))
    return seconds


def update_turn(turn: RecordedTurn, record: Record) -> None:
    """Set a turn's fields from its start or its end."""
    turn.open = record["type"] == "turn_start"
    turn.id = as_text(record.get("turn_id"))
    turn.context = record.get("context", {})
    turn.message = record.get("message", turn.message)
    turn.agent_run = bool(record.get("agent_run"))
    if "message" in record:
        turn.degraded = ()
    if "message" in record or "/message" in as_texts(record.get("degraded")):
        turn.message_from = "run" if record.get("filled_in") else "app"
    turn.degraded += as_texts(record.get("degraded"))
    if turn.open:
        turn.started_at = as_number(record.get("ts"))
        return
    turn.ended_at = as_number(record.get("ts"))
    turn.response = record.get("response")
    turn.error = record.get("error") or None
    status, usage = record.get("status"), record.get("usage")
    turn.status = status if type(status) is int else None
    turn.usage = usage if type(usage) is dict else {}


def requests_in(record: Record) -> list[RequestedCall]:
    """Read an `llm` record's `requested`. What is unreadable could be a request for any tool."""
    items = record.get("requested") or []
    degraded = as_texts(record.get("degraded"))
    if type(items) is not list:
        items = [None]
    if "/requested" in degraded:
        items = [*items, None]
    turn_id = as_text(record.get("turn_id"))
    requests = []
    for number, item in enumerate(items):
        base = f"/requested/{number}"
        pointers = [p.removeprefix(base) for p in degraded if p.startswith(f"{base}/")]
        requests.append(_read_request(item, pointers, turn_id))
    return requests


def _read_request(item: object, degraded: list[str], turn_id: str | None) -> RequestedCall:
    fields = item if type(item) is dict else {}
    name, args = as_text(fields.get("fn")), fields.get("args", {})
    alias = as_text(fields.get("alias"))
    if not name:
        degraded.append("/fn")
    if not name or type(args) is not dict:
        degraded.append("/args")
    return RequestedCall(
        name or "<unreadable>",
        args if type(args) is dict else {},
        as_text(fields.get("call_id")),
        turn_id=turn_id,
        degraded=tuple(degraded),
        namespace=as_text(fields.get("namespace")),
        aliases=(alias, *as_texts(fields.get("aliases"))) if alias else (),
    )
