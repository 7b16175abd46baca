"""Calls as seen from outside a function: by `hb.start_call`, `hb.record` or an adapter."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from .._encoding.encoder import Encoder
from .._guard import guard, log_problem
from . import fields, lines
from .call_state import CallState
from .destination import Sink
from .error_tests import ErrorTest
from .layers import Ending, UsersFunction, View
from .lines import NOTHING, JsonFragment
from .scope import current_scope, innermost_call
from .secrets import WithheldValues
from .threads import follow_threads
from .turn_state import TurnState, tags_for

_MAX_LINK_PART_LENGTH = 500


class Request:
    """What was sent to a tool. It is encoded only if the tool's function is not seen."""

    def __init__(
        self, sent: object, encode: Callable[[], tuple[JsonFragment, tuple[WithheldValues, ...]]]
    ) -> None:
        self.sent = sent
        self.encode = encode

    @classmethod
    def that_is_encoded(cls, head: JsonFragment, withheld: tuple[WithheldValues, ...]) -> Request:
        return cls(None, lambda: (head, withheld))


class ReportedCall(CallState):
    """A layer that knows what was sent to a tool, and what came back."""

    #: What was sent to the tool. It becomes None once this layer's start is written.
    request: Request | None = None
    #: Whether a stub would answer, were the call to get as far as its function.
    is_stubbed = False
    #: The turn that a server opened for this call, so that its records get the client's `test`.
    own_turn: TurnState | None = None
    #: If a human has approved this call, the exceptions by which the framework pauses for that.
    answered: tuple[type[BaseException], ...] = ()

    def read_head(self) -> JsonFragment:
        if self.head is NOTHING and self.request is not None:
            self.head, withheld = self.request.encode()
            self.withheld += fields.withheld_from(self.head) + withheld
        return self.head

    def is_waiting_for(self, view: View) -> bool:
        return self.request is not None and view.source is self.view.source

    def before_joining(self, inner: CallState, is_held_back: bool) -> None:
        if self.is_waiting_for(inner.view):
            self.head = inner.head
        if not is_held_back:
            self.write_request()

    def end_served_turn(self) -> None:
        if self.own_turn is not None:
            self.own_turn.end()

    def write_request(self) -> None:
        if self.request is not None:
            self.read_head()
            self.request = None
            super().write_request()

    def returned(self, result: object, is_unwrapped: bool = False) -> None:
        if self.request is not None:
            self.end(result, None, False, is_unwrapped)
            return
        super().returned(result, is_unwrapped)
        self.end_served_turn()

    def encode_ending(self, result: object, error: object, interrupted: bool = False) -> Ending:
        if self.is_stubbed and self.inner is None and (error is not None or interrupted):
            # It never got to the stub, and must not look like a real run of a stubbed tool.
            self.head = lines.join(self.read_head(), lines.flag("stubbed"))
        self.write_request()
        return super().encode_ending(result, error, interrupted)

    def finish(self, ending: Ending) -> None:
        if self.request is not None and self.outer is None:  # nothing came of the request
            self.ending = ending
            return
        try:
            super().finish(ending)
        finally:
            self.end_served_turn()


def begin_reported_call(
    sink: Sink,
    encoder: Encoder,
    view: View,
    request: Request,
    begin_turn: Callable[[object, str | None], TurnState],
    call_id: object = None,
    parent: object = None,
    context: object = None,
    join: object = True,
    at_once: bool = True,
    is_held_back: bool = False,
) -> ReportedCall:
    """Begin a call that is seen from outside its function.

    `parent` is a `CallState`, a call's id, or None for the current call. `join` is True to merge
    with the call around it, False never to merge, or the `Call.link` that a client sent. With a
    link, `begin_turn` is given the client's `test` and the id of the client's call.
    """
    follow_threads()
    scope = current_scope()
    turn, outer = scope.turn, innermost_call(scope)
    parent_id = outer.id if outer else None
    if isinstance(parent, CallState):
        parent_id, turn = parent.id, turn or parent.turn
    elif isinstance(parent, str):
        parent_id = fields.tool_name(parent).text
    elif parent is not None:
        log_problem(f"needs parent as a call or its id, and got {type(parent).__name__}")
    link = read_link(join) if type(join) is not bool and isinstance(join, Mapping) else {}
    if outer and outer.id == link.get("id") and outer.sink.path == sink.path:
        link = {}  # the client's call is the current one, so this joins it
    if link:
        turn = begin_turn(link.get("test"), link.get("id"))
        outer = parent_id = None
    tags = tags_for(turn, encoder, context)
    call = ReportedCall(sink, encoder, view, NOTHING, tags, turn, parent_id)
    call.call_id, call.request = call_id, request
    if link:
        call.own_turn = turn
    if at_once or link:
        head = call.read_head()
        if "id" in link:
            call.head = lines.join(head, lines.text_field("same_as", link["id"]))
    if join is not False and outer is not None and outer.id == parent_id:
        call.join(outer, is_held_back)
    if (at_once or link) and not is_held_back:
        call.write_request()
    return call


def make_link(call: CallState) -> dict[str, Any]:
    link: dict[str, Any] = {"id": call.id}
    if call.turn is not None:
        link |= read_link({"test": call.turn.test_in(call.tags)})
    return link


def read_link(link: Mapping[str, Any]) -> dict[str, Any]:
    """Return the usable parts of a link. Any client may have written it."""
    usable = {}
    for key, types in (("id", (str,)), ("test", (str, int))):
        value = link.get(key)
        if type(value) not in types:
            continue
        text = str(value)
        if 0 < len(text) <= _MAX_LINK_PART_LENGTH and text.isprintable():
            usable[key] = value
    return usable


def record_finished_call(
    sink: Sink,
    encoder: Encoder,
    fn: object,
    args: object,
    result: object,
    error: object,
    started_at: object,
    ended_at: object,
    context: dict[str, Any],
    error_test: ErrorTest | None,
) -> None:
    scope = current_scope()
    outer = innermost_call(scope)
    name = fields.tool_name(fn)
    view = View(
        name.text, UsersFunction, True, encoder.omitted.get(name.text, ()), None, error_test
    )
    head = lines.join(name.field(), fields.arguments(encoder, name.text, args))
    tags = tags_for(scope.turn, encoder, context or None)
    call = root = CallState(
        sink, encoder, view, head, tags, scope.turn, outer.id if outer else None
    )
    if outer is not None and call.join(outer):
        root = call.layers()[0]
        if args is None:
            call.head = name.field()
        if context:
            root.tags = tags_for(root.turn, root.encoder, context)
    root.started_at = _as_seconds("started_at", started_at) or root.started_at
    ending = call.encode_ending(result, error)
    ending.ended_at = _as_seconds("ended_at", ended_at)
    call.finish(ending)


def _as_seconds(name: str, moment: Any) -> str | None:
    """Return epoch seconds or a `datetime` as a JSON number, or None for the clock to stand in."""
    if moment is None:
        return None
    with guard(f"read {name} as seconds since the epoch, and used the clock"):
        if hasattr(moment, "timestamp"):
            moment = moment.timestamp()
        seconds = float(moment)
        if not math.isfinite(seconds):
            raise ValueError(f"{seconds} is not a time")
        return repr(seconds)
    return None
