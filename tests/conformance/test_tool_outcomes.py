"""The host and the model get back what they would from the same stack with no highbar in it."""

import asyncio
import contextlib
import copy
import re
from typing import NamedTuple

import pytest

import highbar
from conformance.agent import Agent, get_order, needs, requests


class Outcome(NamedTuple):
    """What a driver returned, or else what it raised."""

    replies: list | None = None
    error: BaseException | None = None


def comparable(outcome):
    """Exceptions compare by identity, so spell out what a host can see of one."""
    if outcome.error is None:
        return {"replies": outcome.replies}
    return {
        "type": type(outcome.error),
        "args": outcome.error.args,
        "cause": repr(outcome.error.__cause__),
    }


@pytest.fixture(params=["recording", "decorated", "off"])
def tracing(request):
    """Each takes another path: the adapter alone, with `@hb.tool` under it, and with no file."""
    return request.param


@pytest.fixture
def untraced_and_traced(tool_driver, hb, file, tracing, is_async, in_mode):
    """Run `calls` of one function with no highbar and then with it, and return both outcomes."""

    def run(hb, function, calls):
        with contextlib.closing(tool_driver(hb, [function])) as driver:
            try:
                return Outcome(replies=Agent(driver, is_async).run(*copy.deepcopy(calls)))
            except (Exception, asyncio.CancelledError) as error:
                return Outcome(error=error)

    def run_both(function, *calls):
        function = in_mode(function)
        untraced = run(None, function, calls)
        assert file.records("tool") == [], "the driver recorded with hb=None"
        if tracing == "off":
            return untraced, run(highbar.Highbar(), function, calls)
        if tracing == "decorated":
            function = hb.tool(function)
        with hb.turn():  # its end accounts for a call whose end the stack never reports
            return untraced, run(hb, function, calls)

    return run_both


def assert_recorded_as_not_succeeded(file, tracing):
    if tracing == "off":
        return
    records = file.records("tool")
    assert records, "no call was recorded"
    for record in records:
        assert record.get("error")  # an unfinished call has one too
        assert "result" not in record


RESULTS = {
    "structure": {"city": "Zürich", "items": [1, 2.5, None], "paid": True},
    "text": 'On its way to "Zürich".\n',
    "json-text": '{ "paid": true }',  # the trace has this as structure, but the host must not
    "none": None,
}


@pytest.mark.parametrize("kind", RESULTS)
def test_result(untraced_and_traced, kind):
    result = copy.deepcopy(RESULTS[kind])

    def look(at: str):
        """Look."""
        return result

    untraced, traced = untraced_and_traced(look, ("look", {"at": "sky"}))
    assert untraced.error is None
    assert traced == untraced
    assert result == RESULTS[kind], "the tool's own object was changed"
    if untraced.replies[0] is result:
        assert traced.replies[0] is result


def test_each_request_gets_its_own_reply(untraced_and_traced):
    order_ids = ["order-kiwi", "order-fig", "order-plum"]
    calls = [("get_order", {"order_id": order_id}) for order_id in order_ids]
    untraced, traced = untraced_and_traced(get_order, *calls)
    assert traced == untraced
    # A driver that returned nothing of use would pass every comparison.
    for order_id, reply in zip(order_ids, untraced.replies, strict=True):
        assert order_id in str(reply)


def test_tool_runs_once_with_the_same_arguments(untraced_and_traced):
    received = []

    def pack(items: list, note: str, gift: bool = False) -> None:
        """Pack a parcel."""
        received.append((items, note, gift))

    untraced_and_traced(pack, ("pack", {"items": [{"sku": "A1"}], "note": '{"to": "Ada"}'}))
    expected = ([{"sku": "A1"}], '{"to": "Ada"}', False)
    assert received == [expected, expected]


def check_tool_that_raises(error_type, untraced_and_traced):
    raised = []

    def refund(order_id: str) -> None:
        """Refund an order."""
        raised.append(error_type(f"no order {order_id}"))
        raise raised[-1] from OSError("the database is down")

    untraced, traced = untraced_and_traced(refund, ("refund", {"order_id": "7"}))
    assert untraced.error or untraced.replies, "the driver hid the failure"
    assert comparable(traced) == comparable(untraced)
    assert len(raised) == 2
    if untraced.error is raised[0]:
        assert traced.error is raised[1]


def test_exception(untraced_and_traced, file, tracing):
    check_tool_that_raises(LookupError, untraced_and_traced)
    assert_recorded_as_not_succeeded(file, tracing)


@pytest.mark.parametrize("is_async", [False], ids=["sync"])
def test_sync_tool_raises_cancellation(untraced_and_traced, file, tracing):
    """As one does whose own event loop is cancelled. `except Exception` does not see it."""
    check_tool_that_raises(asyncio.CancelledError, untraced_and_traced)
    assert_recorded_as_not_succeeded(file, tracing)


@pytest.mark.parametrize("is_async", [True], ids=["async"])
def test_async_tool_raises_cancellation(untraced_and_traced, file, tracing):
    """As one does that awaits a cancelled task, though nobody has cancelled the host."""
    check_tool_that_raises(asyncio.CancelledError, untraced_and_traced)
    assert_recorded_as_not_succeeded(file, tracing)


async def cancel_midway(tool_driver, hb, decorate):
    """Cancel the host's task while its tool waits, and return what happened, in order."""
    events = []
    entered = asyncio.Event()

    async def refund(order_id: str) -> None:
        """Wait for ever."""
        entered.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError as error:
            # The message of an anyio scope goes on with an address and a task's number.
            args = [re.sub(r"(?s)(cancel scope) .*", r"\1", str(arg)) for arg in error.args]
            events.append(("tool cancelled", args))
            raise

    with contextlib.closing(tool_driver(hb, [decorate(refund)])) as driver:
        task = asyncio.create_task(driver.arun(*requests(("refund", {"order_id": "7"}))))
        await asyncio.wait_for(entered.wait(), 30)
        task.cancel("the user left")
        try:
            await asyncio.wait_for(task, 30)
        except asyncio.CancelledError as error:
            events.append(("host cancelled", error.args))
    return events


@needs("can_cancel")
def test_host_cancels(tool_driver, hb, file, tracing):
    def as_it_is(function):
        return function

    untraced = asyncio.run(cancel_midway(tool_driver, None, as_it_is))
    assert {event for event, _ in untraced} == {"tool cancelled", "host cancelled"}
    if tracing == "off":
        hb = highbar.Highbar()
    decorate = hb.tool if tracing == "decorated" else as_it_is
    with hb.turn():  # its end accounts for a call whose end the stack never reports
        traced = asyncio.run(cancel_midway(tool_driver, hb, decorate))
    assert traced == untraced
    assert_recorded_as_not_succeeded(file, tracing)
