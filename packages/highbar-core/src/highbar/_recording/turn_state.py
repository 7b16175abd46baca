"""One run of a turn: its two records, its usage, and the context that tags what happens in it."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import reduce
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

from .._encoding.encoder import Encoder
from .._encoding.secret_keys import SecretKeys
from .._format import SESSION_KEY
from .._guard import log_problem
from . import fields, lines
from .destination import Destination, Sink, count_lost_record
from .jobs import JOB_BY_THREAD, job_field
from .lines import NOTHING, PROCESS, JsonFragment, next_number

#: The counts of an `llm` record, and what their totals are called.
TOKEN_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_tokens": "cached_input_tokens",
}
MODEL_LABELS = ("model", "provider")
#: For counts and labels, which the user's `redact` and `max_value_bytes` do not apply to.
USAGE_ENCODER = Encoder()
_NOT_COUNTING = object()

#: The open turns other than those of HTTP requests, each with the thread that began it. A test
#: runner looks here for turns that a fixture holds open.
OPEN_TURN_THREADS: dict[str, int] = {}

#: The open turns that an `AgentRun` began. Any that are still open at exit are ended then.
OPEN_RUNS: dict[str, TurnState] = {}

#: In a plain thread, the `test` of the turn that started it. It marks records made after that turn
#: has ended.
STARTED_BY: ContextVar[str | None] = ContextVar("highbar.started_by", default=None)

if TYPE_CHECKING:

    class TurnHandle(Protocol):
        """The public `Turn`, on which the host sets these two."""

        message: Any
        response: Any

    class OpenCall(Protocol):
        def abandon(self, when: str) -> None: ...


class RequestState:
    """An HTTP request's progress, which tells its background tasks from workers it started."""

    __slots__ = ("has_responded", "process", "running_steps")

    def __init__(self) -> None:
        self.process = PROCESS.check_for_fork()
        self.has_responded = False
        #: How many calls from the server into the app have not returned.
        self.running_steps = 0

    @property
    def is_in_background(self) -> bool:
        """Whether the app is still running a background task or a close callback."""
        return self.has_responded and self.running_steps > 0 and self.process is PROCESS.prefix


class TurnState:
    """The state of one turn. Creating it begins the turn and writes `turn_start`."""

    def __init__(
        self,
        handle: TurnHandle,
        destination: Destination,
        encoder: Encoder,
        context: dict[str, Any],
        outer: TurnState | None,
        request: RequestState | None,
        handoff_id: str | None,
        serves: str | None,
        filled_in: dict[str, Any] | None,
    ) -> None:
        """`filled_in` is given if the turn is an agent's run."""
        #: The message and the response that an agent's run gave, for where the host sets none.
        self.filled_in = filled_in or {}
        #: Whether its `session_id` is a framework's, which the app may replace.
        self.has_default_session: bool = bool(
            outer and outer.has_default_session and context.get(SESSION_KEY) is None
        )
        self._process = PROCESS.check_for_fork()
        self.number = next_number()
        self.id = f"{self._process}-{self.number}"
        self.handle = handle
        self.is_open = True
        #: The turn of the generator whose code entered this one, if any did.
        self.entered_in: TurnState | None = None
        #: The id of the client's call, if the turn is a server's handling of one.
        self.serves = serves
        self.context: dict[str, Any] = _merged(outer.context if outer else {}, context)
        #: The keys to withhold from the context, whichever `Highbar` writes a record: those of this
        #: turn's encoder and of the outer turns'.
        self.secret_keys: SecretKeys = encoder.keys
        if outer is not None:
            self.secret_keys = encoder.keys.combined_with(outer.secret_keys)
        #: The open turn that this one began in.
        self.outer: TurnState | None = None
        if outer is not None and outer.is_open:
            self.outer = outer
        self._outermost: TurnState | None = self.outer and self.outer.outermost()
        self.handoff_id = handoff_id
        #: On an outermost turn, the `TurnNotes` of each set of enforced rules.
        self.notes: dict[object, Any] = {}
        #: The open calls, those of inner turns included. A dict, since it keeps their order.
        self.open_calls: dict[OpenCall, None] = {}
        self.usage = UsageTotals()
        self._destination = destination
        self._encoder = encoder
        self._tags_by_encoder: dict[Encoder, JsonFragment] = {}
        self._request = request
        #: Where the turn comes from, for both of its records.
        self._origin = NOTHING
        if handoff_id is not None:
            self._origin = lines.text_field("handoff_id", handoff_id)
        if outer is not None:
            self._request = outer._request
            if context.get("test") is None and "test" in outer.context:
                self._origin = lines.flag("inherited_test")
        if filled_in is not None:
            self._origin = lines.join(self._origin, lines.flag("agent_run"))
            OPEN_RUNS[self.id] = self
        if request is None:
            OPEN_TURN_THREADS[self.id] = threading.get_ident()
        self._sink = destination.sink()
        self._count_record = count().__next__  # unlike `+= 1`, safe among threads
        self._counted_path: object = _NOT_COUNTING
        if self._sink is not None:
            self._counted_path = self._sink.path
            try:
                self._sink.append(self._start_record(self._sink))
            except Exception as error:
                count_lost_record(self._sink, error)

    @property
    def test(self) -> Any:
        """Its `test` tag, unless that is withheld."""
        return self.test_in(self.tags(self._encoder))

    def test_in(self, tags: JsonFragment) -> Any:
        """Return its `test` tag, unless a record with these tags withholds it."""
        is_withheld = {"/context", "/context/test"}.intersection(tags.degraded)
        return None if is_withheld else self.context.get("test")

    @property
    def is_recorded(self) -> bool:
        return self._sink is not None

    @property
    def is_at_work(self) -> bool:
        """Whether it is open, or its request is still running a background task."""
        return self.is_open or (self._request is not None and self._request.is_in_background)

    @property
    def is_of_this_process(self) -> bool:
        return self._process is PROCESS.check_for_fork()

    @property
    def message(self) -> Any:
        given = self.handle.message
        return self.filled_in.get("message") if given is None else given

    def outermost(self) -> TurnState:
        return self._outermost or self

    def describe(self, speaker: TurnState) -> str:
        """Return a `turn_start` line with this turn's context and the message of `speaker`."""
        return lines.record("turn_start", speaker._text_field("message"), self.tags(self._encoder))

    def and_outer_turns(self) -> Iterator[TurnState]:
        turn: TurnState | None = self
        while turn is not None:
            yield turn
            turn = turn.outer

    def value_of(self, key: str) -> Any:
        """Return a context value. An outer turn may have been tagged since this one began."""
        is_replaceable = key == SESSION_KEY
        found = [turn for turn in self.and_outer_turns() if key in turn.context]
        own = [turn for turn in found if not (is_replaceable and turn.has_default_session)]
        return (own or found)[0].context[key] if found else None

    def has_a_message(self) -> bool:
        return any(turn.message is not None for turn in self.and_outer_turns())

    def tag(self, context: Mapping[str, Any], is_default: bool = False) -> None:
        """Add to its context, and write that down. `is_default` is for a framework's session."""
        news: dict[str, Any] = {}
        replaced: dict[str, Any] = {}
        for key, value in _merged({}, context).items():
            is_free = key not in self.context or (key == SESSION_KEY and self.has_default_session)
            if key == "test":
                log_problem("cannot tag a turn with `test`, and left that out")
            elif is_free:
                news[key] = value
                replaced |= {key: self.context[key]} if key in self.context else {}
            elif self.context[key] != value:
                log_problem(f"cannot change a turn's {key!r} by tag(), and kept the earlier value")
        if not news:
            return
        if SESSION_KEY in news:
            self.has_default_session = is_default
        self.context, self._tags_by_encoder = self.context | news, {}
        sink = self._sink or self._destination.sink()
        if sink is not None:
            encoder = self._encoder.also_redacting(self.secret_keys)
            replaces = fields.optional(encoder, "replaces", replaced or None)
            tags = count_and_tag(self.tags(self._encoder), self, sink)
            sink.append(lines.record("tag", replaces, lines.own_id(), tags))

    def _text_field(self, name: str) -> JsonFragment:
        """Return the message or the response."""
        given = getattr(self.handle, name)
        if given is not None or self.filled_in.get(name) is None:
            return fields.optional(self._encoder, name, given)
        field = fields.value(self._encoder, name, self.filled_in[name])
        return lines.join(field, lines.flag("filled_in")) if name == "message" else field

    def _start_record(self, sink: Sink) -> str:
        self._count_record()
        parts = [self._text_field("message")]
        parent = self.outer
        while parent is not None and parent._counted_path != sink.path:
            parent = parent.outer
        if parent is not None:
            parts.append(lines.text_field("parent_turn_id", parent.id))
            if parent._process is PROCESS.prefix:
                parent._count_record()
            else:
                parts.append(lines.flag("uncounted"))
        if self._request is not None and self._request.is_in_background:
            parts.append(lines.flag("background"))
        parts += [job_field(sink), self._origin]
        return lines.record("turn_start", *parts, self.tags(self._encoder))

    def tags(self, encoder: Encoder) -> JsonFragment:
        """Return the `context` and `turn_id` fields of a record made in this turn."""
        tags = self._tags_by_encoder.get(encoder)
        if tags is None:
            tags = self._tags_by_encoder[encoder] = _encode_tags(self, encoder, self.context)
        return tags

    def end(self, error: object = None, status: int | None = None) -> None:
        """Write the `turn` record, once, and only in the process that began the turn."""
        was_open, self.is_open = self.is_open, False
        if not was_open or self._process is not PROCESS.prefix:
            return
        OPEN_TURN_THREADS.pop(self.id, None)
        OPEN_RUNS.pop(self.id, None)
        while self.outer is not None and not self.outer.is_open:  # keep no ended turn alive
            self.outer = self.outer.outer
        sink = self._sink or self._destination.sink()
        try:
            for call in list(self.open_calls):
                call.abandon("when its turn ended")
            self._counted_path = _NOT_COUNTING
            if sink is not None:
                line = self._end_record(error, status)
                if self._destination.gate is not None:
                    self._destination.gate.on_turn_end(self, line)
                sink.append(line)
        except Exception as failure:
            if sink is None:
                log_problem("could not end a turn", failure)
            else:
                count_lost_record(sink, failure)

    def _end_record(self, error: object, status: int | None) -> str:
        encoder = self._encoder
        withheld = fields.withheld_from(self.tags(encoder)) if error is not None else ()
        return lines.record(
            "turn",
            self._text_field("message"),
            self._text_field("response"),
            self.usage.field(),
            fields.error(encoder, error, self.number, withheld),
            NOTHING if status is None else lines.count_field("status", status),
            lines.count_field("records", self._count_record()),
            self._origin,
            self.tags(encoder),
        )


class UsageTotals:
    """A turn's totals of its model calls. Each thread adds to its own, so none needs a lock."""

    __slots__ = ("_by_thread",)

    def __init__(self) -> None:
        self._by_thread: dict[int, dict[str, Any]] = {}

    def add(self, facts: dict[str, Any]) -> None:
        """Count one model call."""
        usage = {total: facts.get(name) for name, total in TOKEN_COUNTS.items()}
        usage |= {name: facts.get(name) for name in MODEL_LABELS}
        usage["llm_calls"] = 1
        thread = threading.get_ident()
        if thread in self._by_thread:
            usage = _add_usage(self._by_thread[thread], usage)
        self._by_thread[thread] = usage

    def field(self) -> JsonFragment:
        """Return the `usage` field, or nothing if there was no model call."""
        if not self._by_thread:
            return NOTHING
        usage = reduce(_add_usage, self._by_thread.copy().values())
        known = {name: value for name, value in usage.items() if value is not None}
        return fields.value(USAGE_ENCODER, "usage", known)


def _add_usage(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Add two usages. A count that either lacks becomes None, as does a label that differs."""
    total: dict[str, Any] = dict.fromkeys(one)
    for name, value in one.items():
        if name in MODEL_LABELS:
            if value == other[name]:
                total[name] = value
        elif value is not None and other[name] is not None:
            total[name] = value + other[name]
    return total


def count_and_tag(tags: JsonFragment, turn: TurnState | None, sink: Sink) -> JsonFragment:
    """Count a record that is about to be written, and return its tags. Call it once for each.

    The `turn` record states the count, so that a reader can notice a lost record. A record made
    after the turn's end, in a fork or for another file is not counted, and is marked `uncounted`.
    """
    if JOB_BY_THREAD:  # empty outside tests
        tags = lines.join(tags, job_field(sink))
    if turn is not None:
        if sink.path == turn._counted_path and turn._process is PROCESS.prefix:
            turn._count_record()
            return tags
        if turn._sink is not None:
            tags = lines.join(tags, lines.flag("uncounted"))
        if turn._request is not None and turn._request.is_in_background:
            tags = lines.join(tags, lines.flag("background"))
    elif (starter := STARTED_BY.get()) is not None:
        tags = lines.join(tags, lines.text_field("started_by", starter))
    return tags


def tags_for(turn: TurnState | None, encoder: Encoder, context: Any = None) -> JsonFragment:
    """Return the `context` and `turn_id` fields of a record, which may add context of its own."""
    if context is not None:
        try:
            return _encode_tags(turn, encoder, _merged(turn.context if turn else {}, context))
        except Exception as error:
            log_problem(f"needs context as a mapping, and got {type(context).__name__}", error)
    if turn is None:
        return NOTHING
    return turn.tags(encoder)


def _encode_tags(turn: TurnState | None, encoder: Encoder, context: dict[str, Any]) -> JsonFragment:
    if turn is not None:
        encoder = encoder.also_redacting(turn.secret_keys)
    encoded = encoder.encode_object(context, "/context") or fields.unreadable_object("/context")
    if encoded.text == "{}":
        tags = lines.degraded(encoded.degraded)
    else:
        tags = lines.field("context", encoded)
    if turn is None:
        return tags
    if turn.serves is not None:
        tags = lines.join(tags, lines.text_field("serves", turn.serves))
    return lines.join(tags, lines.text_field("turn_id", turn.id))


def _merged(context: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return context | {key: value for key, value in changes.items() if value is not None}
