"""The options that select what is shown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from .._reading.lines import Record, tag_of
from .._reading.models import RefusedCall, RequestedCall, ToolCall, names_of
from .._reading.text import short_text, whole_text
from .._store.keys import Where, differs, matches
from .turn_view import TurnView, went_wrong

_JSON_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{0,4}|.)")
#: A word with two letters in a row cannot be part of a number, so the store holds it as text.
_WORD = re.compile(r"[a-z0-9_-]*[a-z_]{2}[a-z0-9_-]*")
#: Values that are shown as words, but that the store does not hold as text.
_NOT_TEXT = ("true", "false", "null", "-infinity", "nan")


@dataclass(frozen=True)
class Filters:
    """`test` applies to records, before they are grouped. The others apply to views."""

    test: str | None = None
    tool: str | None = None
    failed: bool = False
    grep: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    where: Where = ()

    def matches_record(self, record: Record) -> bool:
        return self.test is None or tag_of(record) == self.test

    def asks_for_empty_turns(self) -> bool:
        return self.failed or self.tool is not None or self.grep is not None

    def needle(self) -> str | None:
        """Return a word that the stored records of any match hold, in some letter case."""
        for text in (self.test, self.tool and self.tool.rpartition(".")[2], self.grep):
            words = _WORD.findall(_JSON_ESCAPE.sub(" ", (text or "").casefold()))
            words = [word for word in words if not any(word in each for each in _NOT_TEXT)]
            if words:
                return str(max(words, key=len))
        return None

    def narrow(self, view: TurnView) -> bool:
        """Return whether a view matches. Calls in no turn are filtered one by one, in place."""
        if not (self.asks_for_empty_turns() or self.since or self.until or self.where):
            return True
        if view.turn is not None:
            return self._matches(view)
        calls = [call for call in view.calls if self._matches(_part(view, [call], []))]
        not_run = [each for each in view.not_run if self._matches(_part(view, [], [each]))]
        if not (calls or not_run or self._matches(replace(view, calls=[], requests=[]))):
            return False
        answered = [each for each in view.requests if each.call or each.refusal]
        view.calls, view.requests = calls, answered + not_run
        return True

    def _matches(self, view: TurnView) -> bool:
        if self.where and not self._has_values(view):
            return False
        return self._has_tool_or_failure(view) and self._is_in_time(view) and self._has_text(view)

    def rules_out(self, view: TurnView) -> bool:
        """Whether a view has another value than `--where` wants, and is hidden even by a match."""
        return differs(self.where, view.context, view.degraded)

    def _has_values(self, view: TurnView) -> bool:
        """Whether the view, or any of its calls, has all the values that `--where` wants."""
        parts = [(call.context, call.degraded) for call in view.calls]
        if view.turn is not None or not parts:
            parts.append((view.context, view.degraded))
        return any(matches(self.where, *part) for part in parts)

    def _has_tool_or_failure(self, view: TurnView) -> bool:
        if self.tool is None:
            return not self.failed or view.went_wrong()
        calls = [call for call in view.calls if self.tool in names_of(call)]
        if self.failed:  # a call that was not run did not fail
            return any(map(went_wrong, calls))
        return bool(calls) or any(self.tool in names_of(request) for request in view.not_run)

    def _is_in_time(self, view: TurnView) -> bool:
        if self.since is None and self.until is None:
            return True
        if view.started_at is None:
            return False
        if self.since is not None and view.started_at < self.since.timestamp():
            return False
        return self.until is None or view.started_at <= self.until.timestamp()

    def _has_text(self, view: TurnView) -> bool:
        if self.grep is None:
            return True
        wanted = self.grep.casefold()
        # In JSON, a quote or a line break is escaped.
        forms = {wanted, whole_text([wanted])[2:-2]}
        texts = (whole_text(value).casefold() for value in _values_in(view) if value is not None)
        return any(form in text for text in texts for form in forms)

    def as_options(self) -> str:
        """Return the filters as on a command line, or "" if there are none."""
        options = []
        for name in ("test", "tool", "grep", "since", "until"):
            value = getattr(self, name)
            if isinstance(value, datetime):
                value = value.isoformat()
            if value is not None:
                options.append(f"--{name} {short_text(value, 60)}")
        options += [f"--where {short_text('='.join(each), 80)}" for each in self.where]
        if self.failed:
            options.append("--failed")
        return " ".join(options)


def _part(view: TurnView, calls: list[ToolCall], not_run: list[RequestedCall]) -> TurnView:
    started_at = calls[0].started_at if calls else view.started_at
    return replace(view, calls=calls, requests=not_run, model_calls=[], started_at=started_at)


def _values_in(view: TurnView) -> Iterator[object]:
    yield view.context
    if view.turn is not None:
        yield from (view.turn.message, view.turn.response, view.turn.error)
    for call in view.calls:
        yield from (call.fn, call.args, call.raw_args, call.result, call.error, call.context)
        yield from (f"{name}={whole_text([value])[1:-1]}" for name, value in call.args.items())
        yield from (*call.flagged, *call.approved, call.unjudged)
        if isinstance(call, RefusedCall):
            yield from (call.rule, call.reason)
    for request in view.not_run:
        yield from (request.fn, request.args)
    yield from (record.get("error") for record in view.model_calls)
    yield from (record.get("name") for record in view.handoffs)


def read_time(text: str) -> datetime:
    """Read ISO 8601 or epoch seconds. With no time zone it is UTC, as the viewer's times are."""
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        moment = datetime.fromtimestamp(float(text), UTC)
    return moment.replace(tzinfo=moment.tzinfo or UTC)
