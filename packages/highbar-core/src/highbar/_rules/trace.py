"""`Trace`: what one test recorded, and the assertions on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from math import inf
from types import EllipsisType
from typing import Any, Protocol, cast

from .._reading.index import total_usage
from .._reading.models import RecordedTurn, RefusedCall, RequestedCall, ToolCall, Usage
from .._reading.text import pluralize, short_text
from .assertions import Assertion, Called, ExactCalls, Guardrail, WasRefused
from .compare import as_decimal
from .evidence import Evidence
from .expected import Expected, Tools, matcher_of
from .matcher import CallMatcher
from .model_assertions import Budget, Requested
from .places import place_of_the_rule
from .report import format_trace
from .tally import Limit
from .view import Selection, View

__tracebackhide__ = True


class EvidenceSource(Protocol):
    """What is behind a `Trace`: finished files, or a test that is being watched."""

    def current(self) -> Evidence:
        """Return what is known by now."""

    def settled(self) -> Evidence:
        """Return what is known after waiting for open turns and calls."""

    def check(self, assertion: Assertion) -> Any:
        """Raise unless the assertion holds, and return what it found."""

    def forbid(self, guardrail: Guardrail) -> None:
        """Check a guardrail once no more records are to come."""


class Trace:
    """From `load()`, or pytest's `trace` fixture. `str()` of it shows the turns and calls.

    An assertion that fails raises `AssertionError`, and one for which evidence is missing raises
    its subclass `CannotVerify`.
    """

    def __init__(self, source: EvidenceSource, view: View | None = None) -> None:
        self._source = source
        self._view = view or View()

    def __str__(self) -> str:
        evidence = self._source.current()
        selection = Selection(evidence, self._view)
        calls, _ = selection.calls()
        shown = {*calls, *selection.refusals()}
        return format_trace(
            evidence, {}, [x for x in evidence.index.calls_and_refusals() if x in shown]
        )

    def __repr__(self) -> str:
        evidence = self._source.current()
        selection = Selection(evidence, self._view)
        (calls, _), turns = selection.calls(), selection.turns()
        whose = "" if evidence.test is None else f" of test {evidence.test!r}"
        counts = f"{pluralize(len(turns), 'turn')}, {pluralize(len(calls), 'call')}"
        if calls:
            counts += f" ({short_text(', '.join(dict.fromkeys(call.fn for call in calls)), 60)})"
        return f"<{type(self).__name__}{whose} in {evidence.where!r}: {counts}{self._view}>"

    def _select(self, evidence: Evidence) -> Selection:
        selection = Selection(evidence, self._view)
        selection.require_turn()
        return selection

    def _options(
        self,
        allow_blocked: bool = False,
        allow_errors: bool = False,
        is_checked_later: bool = False,
    ) -> dict[str, Any]:
        allowed = {"allow_blocked": allow_blocked, "allow_errors": allow_errors}
        return {"view": self._view, "place": place_of_the_rule(is_checked_later), **allowed}

    def _matcher(self, expected: Tools | Expected) -> CallMatcher:
        matcher = matcher_of(expected)
        self._view.check_tools(matcher)
        return matcher

    @property
    def calls(self) -> list[ToolCall]:
        """Every call in the order in which they began, nested and failed ones too."""
        calls, _ = self._select(self._source.settled()).calls()
        return calls

    @property
    def turns(self) -> list[RecordedTurn]:
        """Every turn, open and inner ones too."""
        return self._select(self._source.settled()).turns()

    @property
    def requested(self) -> list[RequestedCall]:
        """What models asked for, run or not."""
        return self._select(self._source.settled()).requests()

    @property
    def refused(self) -> list[RefusedCall]:
        """The calls that `hb.enforce` stopped."""
        return self._select(self._source.settled()).refusals()

    @property
    def usage(self) -> Usage:
        """The totals of all model calls."""
        selection = self._select(self._source.settled())
        return total_usage(selection.model_calls(), selection.turns())

    @property
    def declared(self) -> frozenset[str]:
        """The tools whose calls would have been recorded."""
        return frozenset(self._source.settled().declared())

    def only(
        self,
        expected: Tools | Expected | None = None,
        *,
        succeeded: bool | None = None,
        turn: int | None = None,
    ) -> Trace:
        """Return a view of some calls. Relations and missing evidence still concern all calls.

            trace.only("refund", succeeded=True).assert_at_most(calls=1)
            trace.only(turn=-1).assert_not_called("refund")

        Args:
            expected: Keep the calls that match this name, set of names or `call(...)`.
            succeeded: Keep those that succeeded, or with False those that ended otherwise.
            turn: Keep one outermost turn, by its index. The last is -1.
        """
        view = self._view
        if expected is not None:
            view = replace(view, matchers=(*view.matchers, matcher_of(expected)))
        if succeeded is not None:
            if type(succeeded) is not bool:
                raise TypeError(f"succeeded is True or False, not {succeeded!r}")
            view = replace(view, outcomes=(*view.outcomes, succeeded))
        if turn is not None:
            if type(turn) is not int:
                raise TypeError(f"turn is an index, such as 0 or -1, not {turn!r}")
            view = replace(view, turn_indexes=(*view.turn_indexes, turn))
        return Trace(self._source, view)

    def assert_called(self, expected: Tools | Expected, times: int | None = None) -> ToolCall:
        """Assert that a successful call matches, and return the first that does.

            trace.assert_called(call("refund", order_id="1042"), times=1)

        Args:
            expected: A tool's name, a set of names, or `call(...)`.
            times: Exactly how many must match. With 0 there is none to return, and failed calls
                do not count.
        """
        _check_count("times", times)
        assertion = Called(self._matcher(expected), times, **self._options())
        return cast("ToolCall", self._source.check(assertion))

    def assert_not_called(
        self, expected: Tools | Expected, allow_blocked: bool = False, allow_errors: bool = False
    ) -> None:
        """Assert that no call matches, be it failed, unfinished or interrupted.

            trace.assert_not_called(call("refund", order_id="1042"))

        Args:
            expected: A tool's name, a set of names, or `call(...)`.
            allow_blocked: Accept a request that was never run, and an interrupted call.
            allow_errors: Accept a turn or a model call that failed, as in a test of an outage.
        """
        options = self._options(allow_blocked, allow_errors)
        self._source.check(Guardrail(self._matcher(expected), **options))

    def forbid(
        self, expected: Tools | Expected, allow_blocked: bool = False, allow_errors: bool = False
    ) -> None:
        """As `assert_not_called`, but a running test is checked when it ends.

            trace.forbid("refund")
            agent("Where is 1042?")

        Args:
            expected: A tool's name, a set of names, or `call(...)`.
            allow_blocked: Accept a request that was never run, and an interrupted call.
            allow_errors: Accept a turn or a model call that failed, as in a test of an outage.
        """
        options = self._options(allow_blocked, allow_errors, is_checked_later=True)
        self._source.forbid(Guardrail(self._matcher(expected), **options))

    def assert_calls(
        self,
        *expected: Tools | Expected | EllipsisType,
        ordered: bool = True,
        allow_errors: bool = False,
        allow_blocked: bool = False,
    ) -> None:
        """Assert that the calls are exactly these, nested and failed ones included.

            trace.assert_calls("get_order", ..., call("refund", order_id="1042"))

        Args:
            expected: Tools' names or `call(...)`, with `...` for any other calls.
            ordered: Whether their order counts. Even then, calls that overlap in time, or that
                one model response asked for in one turn, match in either order.
            allow_errors: Accept a turn or a model call that failed, as in a test of an outage.
            allow_blocked: Accept a request that was never run.
        """
        items = [None if item is ... else self._matcher(item) for item in expected]
        self._source.check(ExactCalls(items, ordered, **self._options(allow_blocked, allow_errors)))

    def assert_requested(self, expected: Tools | Expected) -> RequestedCall:
        """Assert that the model asked for a call, run or not, and return the first such request.

            trace.assert_requested(call("refund", order_id="1042"))

        Args:
            expected: A tool's name, a set of names, or `call(...)`.
        """
        assertion = Requested(self._matcher(expected), **self._options(allow_blocked=True))
        return cast("RequestedCall", self._source.check(assertion))

    def assert_refused(self, expected: Tools | Expected) -> RefusedCall:
        """Assert that `hb.enforce` stopped a call that matches, and return the first such.

            trace.assert_refused(call("refund", order_id="1042"))

        Args:
            expected: A tool's name, a set of names, or `call(...)`.
        """
        assertion = WasRefused(self._matcher(expected), **self._options(allow_blocked=True))
        return cast("RefusedCall", self._source.check(assertion))

    def assert_at_most(
        self,
        *,
        calls: int | None = None,
        total: Mapping[str, float | Decimal | str] | None = None,
        per: float | None = None,
        llm_calls: int | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        allow_errors: bool = False,
        allow_blocked: bool = False,
    ) -> None:
        """Assert that the run kept to a budget. A total that is unknown cannot verify.

            trace.assert_at_most(calls=5, output_tokens=2000)
            trace.only("refund").assert_at_most(total={"amount": 500}, per=3600)

        Args:
            calls: Tool calls, nested and failed ones included.
            total: By an argument's name or path, the most that its values may add up to.
            per: With `calls` or `total`, a number of seconds. The limit is then on any such window.
            llm_calls: Model calls, failed ones included.
            input_tokens: Their input tokens, cached ones included.
            output_tokens: Their output tokens.
            allow_errors: Accept a turn or a model call that failed, as in a test of an outage.
            allow_blocked: Accept a request that was never run.
        """
        given = {
            "llm_calls": llm_calls,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
        }
        of_the_model = {name: limit for name, limit in given.items() if limit is not None}
        for name, limit in (("calls", calls), *of_the_model.items()):
            _check_count(name, limit)
        limits = (*([] if calls is None else [Limit(Decimal(calls))]), *_read_totals(total))
        if not (limits or of_the_model):
            names = ", ".join(["calls", "total", *given])
            raise ValueError(f"assert_at_most needs a limit on one of {names}")
        if per is not None and (type(per) not in (int, float) or not 0 < per < inf):
            raise ValueError(f"per is a number of seconds above 0, not {per!r}")
        if per is not None and of_the_model:
            raise ValueError("per goes with calls and total. Assert the model's budget on its own")
        options = self._options(allow_blocked, allow_errors)
        self._source.check(Budget(limits, per, of_the_model, **options))


def _read_totals(total: object) -> list[Limit]:
    if total is None:
        return []
    items = total.items() if isinstance(total, Mapping) else [(None, total)]
    limits = [(as_decimal(maximum), name) for name, maximum in items]
    if any(most is None or most < 0 or not isinstance(name, str) for most, name in limits):
        raise ValueError(
            f'total is a number from 0 up by argument, such as {{"amount": 500}}, not {total!r}'
        )
    return [Limit(most, name) for most, name in limits if most is not None]


def _check_count(name: str, count: int | None) -> None:
    if count is not None and (type(count) is not int or count < 0):
        raise ValueError(f"{name} is a whole number from 0 up, not {count!r}")
