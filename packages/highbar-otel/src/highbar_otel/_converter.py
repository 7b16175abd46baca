"""Spans into the records of a trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ._attributes import Record
from ._fields import (
    call_fields,
    ending_fields,
    is_redacted,
    model_fields,
    tools_offered,
    turn_fields,
)
from ._names import AGENT, CHAT, TOOL
from ._otlp import Span

# The order of records with the same time. A span that took no time ends after it begins.
_END, _TURN_START, _MODEL_CALL, _CALL_START, _INSTANT_END = range(5)


def convert(given: Iterable[Span], doubt: str | None) -> Iterator[Record]:
    """Yield a trace. `doubt` is why calls may be missing from it, so that no guardrail passes."""
    tree = _Tree(given)
    timed = sorted((x for span in tree.spans for x in tree.records(span)), key=lambda x: x[0])
    head = {"v": 1, "ts": timed[0][0][0] / 1e9 if timed else 0}
    if doubt is not None:
        yield head | {"type": "gap", "adapter": "highbar-otel", "reason": doubt}
    if names := sorted({name for span in tree.spans for name in tools_offered(span)}):
        yield head | {"type": "tools", "names": names}
    for (time, *_), record in timed:
        known = {k: v for k, v in record.items() if v is not None and (v != [] or k == "result")}
        yield {"v": 1, "type": record["type"]} | known | {"ts": time / 1e9}


class _Tree:
    def __init__(self, given: Iterable[Span]) -> None:
        self._by_id = {span.id: span for span in given}
        self.spans = sorted(self._by_id.values(), key=lambda span: span.id)
        self._turns = {span for span in self.spans if span.operation == AGENT}
        self._sessions_inside: dict[Span, set[str]] = defaultdict(set)
        #: Where two instrumentors saw a model call, the inner spans of the outer one.
        self._repeats: dict[Span, list[Span]] = defaultdict(list)
        twice = []
        for span in self.spans:
            around = self._around(span)
            if (session := _session_of(span)) is not None:
                for outer in around:
                    self._sessions_inside[outer].add(session)
            kinds = [outer for outer in around if outer.operation]
            if span.operation == CHAT and kinds and kinds[0].operation == CHAT:
                self._repeats[kinds[0]].append(span)
            if span.operation and span.operation != AGENT and around and not kinds:
                self._turns.add(around[-1])  # a chain or a request, with no agent's span
            if span.operation == TOOL and kinds and _is_the_same_call(span, kinds[0]):
                twice.append((span, kinds[0]))
        for span, outer in twice:  # two instrumentors saw it
            outer.attributes, outer.error = (
                outer.attributes | span.attributes,
                outer.error or span.error,
            )
            span.operation = None
        for outer, inner in self._repeats.items():
            if len(inner) == 1:
                inner[0].attributes = outer.attributes | inner[0].attributes

    def records(self, span: Span) -> Iterator[tuple[tuple[int, int, int], Record]]:
        """Yield a span's records, each after what it is sorted by."""
        around = self._around(span)
        turn = next((outer.id for outer in around if outer in self._turns), None)
        session = self._session([span, *around])
        tags = {"turn_id": turn, "context": None if session is None else {"session_id": session}}
        end = (span.end, _END if span.end > span.start else _INSTANT_END, -len(around))
        if span in self._turns:
            tags |= {"turn_id": span.id}
            fields = turn_fields(span) | tags
            start = fields | {"type": "turn_start", "response": None, "parent_turn_id": turn}
            yield (span.start, _TURN_START, len(around)), start
            last = (span.end, _INSTANT_END, -len(around))
            yield last, fields | {"type": "turn", "error": span.error}
        elif span.operation == TOOL:
            parent = next((outer.id for outer in around if outer.operation == TOOL), None)
            start = call_fields(span) | {"id": span.id, "parent_id": parent} | tags
            yield (span.start, _CALL_START, len(around)), start | {"type": "tool_start"}
            times = {"started_at": span.start / 1e9, "ended_at": span.end / 1e9}
            yield end, start | ending_fields(span, start) | times
        elif span.operation == CHAT and span not in self._repeats:
            record = {"type": "llm", "id": span.id} | model_fields(span) | tags
            yield (span.end, _MODEL_CALL, 0), record

    def _around(self, span: Span) -> list[Span]:
        """Return its ancestors, the nearest first."""
        found = {span: None}
        while (outer := self._by_id.get(span.parent_id or "")) and outer not in found:
            found[span := outer] = None
        return list(found)[1:]

    def _session(self, spans: list[Span]) -> str | None:
        """Return the nearest one's, or else the one that all spans in a turn around it agree on.

        A sub-agent inside a tool is part of its caller's conversation, whatever id it has.
        """
        last_tool = max((n for n, x in enumerate(spans) if x.operation == TOOL), default=0)
        spans = [*spans[last_tool:], *spans[:last_tool]]
        if (session := next(filter(None, map(_session_of, spans)), None)) is not None:
            return session
        inside = (self._sessions_inside[span] for span in spans if span in self._turns)
        return next((min(each) for each in inside if len(each) == 1), None)


def _is_the_same_call(span: Span, outer: Span) -> bool:
    ours, theirs = ((each.get("fn"), each.get("call_id")) for each in (span, outer))
    return outer.operation == TOOL and ours == theirs and ours[1] is not None


def _session_of(span: Span) -> str | None:
    session = span.get("session_id")
    return None if session in (None, "") or is_redacted(session) else str(session)
