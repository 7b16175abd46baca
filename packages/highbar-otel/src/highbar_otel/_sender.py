"""Records into spans, as they are made."""

from __future__ import annotations

from collections import OrderedDict
from time import time
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanKind, StatusCode, Tracer

from highbar import Highbar
from highbar.adapter import Interceptor

from ._attributes import Record, as_text, content_of, facts_of
from ._names import AGENT, CHAT, NAMES, TOOL

#: How many open spans are kept, and how many ended ones are remembered as parents of late work.
_LIMIT = 10_000


class _Node:
    """A turn, a call or a hand-off, for what is recorded inside it."""

    __slots__ = ("parent", "replaces", "session", "span", "turn_id")

    def __init__(self, span: Span, parent: _Node | None, record: Record) -> None:
        self.span = span
        self.parent = parent
        self.turn_id = record.get("turn_id")
        self.session = _session_in(record)
        #: A framework's id for the conversation, in whose place the app has tagged its own.
        self.replaces: object = None

    def conversation(self) -> Any:
        """A turn around it may have been tagged since it began."""
        session, outer = self.session, self.parent
        while outer is not None:
            if outer.session is not None and session in (None, outer.replaces):
                session = outer.session
            outer = outer.parent
        return session


# By id, and for all senders, since one `Highbar`'s call may be in another's turn. Each use is one
# step, so there is no lock for a fork or a signal handler to wait on.
_open: OrderedDict[str | None, _Node] = OrderedDict()
_ended: OrderedDict[str | None, _Node] = OrderedDict()


class Sender:
    def __init__(self, hb: Highbar, tracer: Tracer, content: bool) -> None:
        self._interceptor = Interceptor(hb)
        self._tracer = tracer
        self._content = content

    def take(self, record: Record) -> None:
        kind = record["type"]
        is_turn = kind in ("turn_start", "turn", "tag")
        key = record.get("turn_id" if is_turn else "id")
        client = _open.get(record.get("serves" if is_turn else "same_as"))
        if client is not None:  # both ends of a remote call are here, and it has one span
            _remember(key, client)
            _set(client.span, {name: facts_of(record)[name] for name in ("rule", "outcome")})
        elif kind in ("turn_start", "tool_start"):
            _open[key] = self._start(record, record["ts"])
            if len(_open) > _LIMIT:
                self._end(*_open.popitem(last=False), {"unfinished": True, "ts": time()})
        elif kind in ("turn", "tool", "refused"):
            if (node := _open.get(key)) is not None:
                _remember(key, node)  # first, since a late end may come in another thread just now
            if (node := _open.pop(key, None)) is not None:
                self._end(key, node, record)
            elif kind != "turn" and key not in _ended:  # a call that is over has only this record
                self._end(
                    key, self._start(record, record.get("started_at") or record["ts"]), record
                )
        elif kind == "llm" and "continues" not in record:
            began = record["ts"] - record.get("latency_ms", 0) / 1000
            self._end(None, self._start(record, began), record)
        elif kind == "tag" and (node := _find(key)) is not None:
            node.session = _session_in(record)
            node.replaces = record.get("replaces", {}).get("session_id", node.replaces)
        elif kind == "handoff":
            current = NonRecordingSpan(trace.get_current_span().get_span_context())
            _remember(key, self._parent_of(record) or _Node(current, None, record))

    def _parent_of(self, record: Record) -> _Node | None:
        """Return None for the app's current span."""
        turn_id, call_id = record.get("turn_id"), record.get("parent_id")
        if record["type"] == "turn_start":
            if sender := _find(record.get("handoff_id")):
                return sender
            turn_id = record.get("parent_turn_id")
        if record["type"] == "turn_start" or (record["type"] == "llm" and turn_id is None):
            call_id = self._interceptor.current_call.id  # their records do not name it
        call, turn = _find(call_id), _find(turn_id)
        return call if call and (turn is None or call.turn_id == turn_id) else turn

    def _start(self, record: Record, began: float) -> _Node:
        operation = {"turn_start": AGENT, "llm": CHAT}.get(record["type"], TOOL)
        subject = record.get("fn") or record.get("model")
        parent = self._parent_of(record)
        known = {"operation": operation, "fn": record.get("fn"), "model": record.get("model")}
        span = self._tracer.start_span(
            f"{operation} {subject}" if subject else operation,
            context=trace.set_span_in_context(parent.span) if parent else None,
            kind=SpanKind.CLIENT if operation == CHAT else SpanKind.INTERNAL,
            attributes=_named(known),  # for samplers
            start_time=_nanoseconds(began),
        )
        return _Node(span, parent, record)

    def _end(self, key: str | None, node: _Node, record: Record) -> None:
        span, node.span = node.span, NonRecordingSpan(node.span.get_span_context())
        if (session := _session_in(record)) is not None and session != node.replaces:
            node.session = session
        # Without its parent, or work that hands itself on for ever would be kept for ever.
        node.session, node.parent = node.conversation(), None
        _remember(key, node)
        if span.is_recording():
            facts = facts_of(record) | (content_of(record) if self._content else {})
            facts["session_id"] = None if node.session is None else as_text(node.session)
            _set(span, facts)
            if facts["error_type"]:
                text = record.get("error") or record.get("reason")
                span.set_status(StatusCode.ERROR, as_text(text) if text and self._content else None)
        span.end(_nanoseconds(record.get("ended_at") or record["ts"]))


def _find(key: str | None) -> _Node | None:
    return _open.get(key) or _ended.get(key)


def _remember(key: str | None, node: _Node) -> None:
    if key is not None:
        _ended[key] = node
    if len(_ended) > _LIMIT:
        _ended.popitem(last=False)


def _session_in(record: Record) -> Any:
    is_withheld = "/context/session_id" in record.get("degraded", ())
    return None if is_withheld else record.get("context", {}).get("session_id")


def _named(facts: Record) -> Record:
    return {NAMES[name][0]: value for name, value in facts.items() if value is not None}


def _set(span: Span, facts: Record) -> None:
    span.set_attributes(_named(facts))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
