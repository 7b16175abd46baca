"""Receivers of Celery's signals.

Celery sends a task's retry, callbacks, next step in a chain and chord body between `task_prerun`
and `task_postrun`. So their hand-offs are written before the turn that sends them ends.
"""

from __future__ import annotations

import sys
from typing import Any

from celery import signals  # type: ignore[import-untyped]
from celery.exceptions import Ignore, Retry  # type: ignore[import-untyped]

from highbar import Highbar, Turn
from highbar.adapter import check_highbar, guard

_HEADER = "highbar_handoff"

_hb: Highbar | None = None
# The open turns, by request, since a redelivered task can run twice at once under one id. They are
# not kept on the request, which the task may copy or serialize.
_running: dict[object, tuple[Highbar, Turn]] = {}


def instrument(hb: Highbar) -> None:
    """Follow the tasks of every Celery app in this process. Call it in senders and in workers.

        app = Celery("shop")
        highbar_celery.instrument(hb)

    Args:
        hb: What records them. It replaces that of an earlier call.
    """
    global _hb
    check_highbar(hb)
    _hb = hb
    # Celery ignores a receiver that is already connected.
    signals.before_task_publish.connect(_hand_off)
    signals.task_prerun.connect(_begin_turn)
    signals.task_postrun.connect(_end_turn)
    signals.task_revoked.connect(_release)
    with guard("put a Celery task's turn around its receivers", on_failure=hb.record_gap):
        _move(signals.task_prerun, _begin_turn, to_the_end=False)


def _move(signal: Any, receiver: object, to_the_end: bool) -> None:
    """Make a receiver the first or the last. Celery runs them in the order of connection."""
    with signal.lock:
        entries = list(signal.receivers)
        entries.sort(key=lambda entry: (entry[0][0] == id(receiver)) == to_the_end)
        signal.receivers[:] = entries


def uninstrument() -> None:
    """Stop following tasks."""
    global _hb
    _hb = None  # the receivers stay connected, so that a running task still ends its turn


def _hand_off(sender: str, headers: dict[str, Any], **_: object) -> None:
    hb = _hb
    if hb is None or not hb.active:
        return
    with guard("hand off a Celery task", on_failure=hb.record_gap):
        headers[_HEADER] = hb.hand_off(sender)  # replaces the old token that a retry carries


def _begin_turn(task: Any, **_: object) -> None:
    hb = _hb
    if hb is None or not hb.active:
        return
    with guard("begin a Celery task's turn", on_failure=hb.record_gap):
        request = task.request
        if request.is_eager:  # it was not sent, and runs inside its caller's turn
            turn = hb.turn(message=task.name)
        else:
            turn = hb.resume(_token_of(request), message=task.name)
        _running[request] = (hb, turn.__enter__())
        _move(signals.task_postrun, _end_turn, to_the_end=True)  # the app may have connected more


def _end_turn(task: Any, state: str | None, retval: object, **_: object) -> None:
    running = None
    # No gap is needed: a turn that stays open cannot be verified.
    with guard("find a Celery task's turn"):
        running = _running.pop(task.request, None)
    if running is None:
        return
    hb, turn = running
    with guard("end a Celery task's turn", on_failure=hb.record_gap):
        error = _failure(state, retval)
        if error is None:
            turn.__exit__(None, None, None)
        else:
            turn.__exit__(type(error), error, error.__traceback__)


def _release(sender: Any, request: Any, terminated: bool, expired: bool, **_: object) -> None:
    """End the hand-off of a task that a worker discards."""
    hb = _hb
    if hb is None or not hb.active:
        return
    if terminated:  # the task had begun, so only its own turn can show that it stopped
        return
    with guard("end a revoked Celery task's hand-off", on_failure=hb.record_gap):
        token = _token_of(request)
        if token is None:
            return
        with hb.resume(token, message=sender.name) as turn:
            turn.response = "expired" if expired else "revoked"


def _token_of(request: Any) -> object:
    # A header is an attribute of the request, or is in its `headers`, by the message's protocol.
    return request.get(_HEADER) or (request.headers or {}).get(_HEADER)


def _failure(state: str | None, outcome: object) -> BaseException | None:
    """Return the exception with which a task failed, if it did."""
    if state == "SUCCESS":  # a task may return an exception
        return None
    if state is None:  # Celery is re-raising the error, as with `task_eager_propagates`
        outcome = sys.exception()
    # `Reject` is a failure: its task may be back in the queue, with no new hand-off to wait for.
    if isinstance(outcome, BaseException) and not isinstance(outcome, (Retry, Ignore)):
        return outcome
    return None
