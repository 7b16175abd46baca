"""Building calls and turns from records: each once, however many records describe it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from heapq import merge
from typing import NamedTuple

from .._format import CALL_TYPES, TURN_TYPES
from .._tokens import SENT_BY_A_TEST
from .handoffs import Handoffs, host_in
from .lines import Record
from .models import (
    RecordedTurn,
    RefusedCall,
    RequestedCall,
    ToolCall,
    Usage,
    as_number,
    as_text,
    as_texts,
    read_refusal,
    requests_in,
    update_call,
    update_turn,
)
from .pairing import pair_requests, pair_substitutes
from .senders import Senders
from .served import ServedCalls
from .witness import Sighting, Witnessed, not_yet_known


class _RequestKey(NamedTuple):
    """What a `withdrawn` record names its request by."""

    turn_id: str | None
    fn: str | None
    call_id: str | None


class RecordIndex:
    """The calls, turns and model calls in some records. A record's *position* counts from 1."""

    def __init__(self) -> None:
        #: How many records have been added.
        self.size = 0
        self.is_one_file = True
        self.turns: list[RecordedTurn] = []
        self.refusals: list[RefusedCall] = []
        self.model_calls: list[Record] = []
        #: `model_calls`, plus the failed tries that a test runner saw and that do not count as
        #: calls.
        self.model_attempts: list[Record] = []
        #: The position of the first record of each call and turn. A request has its model call's.
        self.first_position: dict[ToolCall | RecordedTurn | RequestedCall, int] = {}
        self.last_position: dict[ToolCall | RecordedTurn, int] = {}
        #: The `llm` record that holds each request.
        self.asked_in: dict[RequestedCall, Record] = {}
        #: A number that the requests of one response share, however many records they took.
        self.response_of: dict[RequestedCall, int] = {}
        self._model_calls_by_id: dict[str | None, tuple[Record, Sighting | None]] = {}
        #: The `gap` records, by position.
        self.gaps: dict[int, Record] = {}
        #: In a test, the id of the thread, timer or job that made a record, by the record's
        #: position.
        self.jobs: dict[int, str] = {}
        self._model_positions: dict[int, int] = {}
        #: The turn that each inner turn began in, by their ids.
        self.parent_turn_ids: dict[str | None, str | None] = {}
        #: The requests that the test runner saw a live model make, and that no adapter recorded.
        self.only_seen_live: set[RequestedCall] = set()
        self._witnessed = Witnessed()
        self.handoffs = Handoffs()
        #: Whether the records are from many hosts' files, and the file of each call and turn.
        self.is_from_folder = False
        self.host_of: dict[object, str | None] = {}
        #: In a folder, the turns that some record shows to exist.
        self._mentioned_turn_ids: set[str | None] = set()
        self._senders = Senders()
        self.served = ServedCalls()
        self._paired_at = 0
        #: What `outermost` has found since the last record was added.
        self._outermost: dict[RecordedTurn, RecordedTurn] = {}
        self._every_call_has_a_start = True
        self._calls: list[ToolCall] = []
        self._refused_ids: set[str | None] = set()
        self._requests: list[RequestedCall] = []
        self._withdrawable: dict[_RequestKey, list[RequestedCall]] = defaultdict(list)
        self._withdrawn: set[RequestedCall] = set()
        #: In a folder, the withdrawals that arrived before their requests.
        self._early_withdrawals: Counter[_RequestKey] = Counter()
        self._calls_by_id: dict[str | None, ToolCall] = {}
        self._turns_by_id: dict[str | None, RecordedTurn] = {}
        self._surrounding: dict[str | None, RecordedTurn] = {}

    def add(self, record: Record) -> None:
        self.size += 1
        self._outermost.clear()
        kind = record["type"]
        if "job" in record:
            self.jobs[self.size] = str(record["job"])
        self._senders.learn(record)
        if "source_file" in record:
            self.is_from_folder = True
            self._mentioned_turn_ids.add(as_text(record.get("turn_id")))
            if record.get("inherited_test"):  # so its outer turn is this test's too
                self._mentioned_turn_ids.add(as_text(record.get("parent_turn_id")))
        if kind in CALL_TYPES:
            self._add_call(record)
        elif kind in TURN_TYPES:
            self._add_turn(record)
        elif kind == "refused":
            self._add_refusal(record)
        elif kind == "handoff":
            self.handoffs.add(record, self.size)
        elif kind == "gap":
            self.gaps[self.size] = record
        elif kind == "llm":
            self._add_model_call(record)
        elif kind == "witnessed":
            self._add_witnessed(record)
        elif kind == "withdrawn":
            self._withdraw(record)

    def _count_model_call(self, record: Record, requests: list[RequestedCall]) -> Sighting | None:
        """Return what a test runner witnessed of the same model call, which counts only once."""
        seen = self._witnessed.take_repeated_by(record, requests)
        self._model_positions[id(record)] = self.size
        if seen is None:
            self.model_calls.append(record)
            self.model_attempts.append(record)
            return None
        if not seen.is_counted:
            self.model_calls.append(record)
        elif record.get("error") and not seen.record.get("error"):  # only the adapter saw it fail
            seen.record |= {name: record[name] for name in ("error", "cancelled") if name in record}
        seen.fill_in(record)
        return seen

    def _add_model_call(self, record: Record) -> None:
        requests = requests_in(record)
        if (continued := as_text(record.get("continues"))) in self._model_calls_by_id:
            record, seen = self._model_calls_by_id[continued]
        else:
            seen = self._count_model_call(record, requests)
            if (own_id := as_text(record.get("id"))) is not None:
                self._model_calls_by_id[own_id] = record, seen
        if seen is None:
            self._add_requests(requests, record, record)
            return
        self.only_seen_live.difference_update(seen.requests)
        known, new = seen.requests, not_yet_known(requests, seen.requests)
        self._add_requests(new, record, seen.record)
        for request in known:  # so that the adapter can withdraw it under its own id
            key = _RequestKey(request.turn_id, request.fn, request.call_id)
            if request not in self._withdrawable[key]:
                self._withdrawable[key].append(request)
        seen.requests += new

    def _add_witnessed(self, record: Record) -> None:
        seen = self._witnessed.complete(record)
        if seen is None:
            if record.get("outside") and self.turns and not self._is_at_work():
                return
            seen = self._witnessed.add(record)
            self._model_positions[id(seen.record)] = self.size
            self.model_attempts.append(seen.record)
            if seen.is_counted:
                self.model_calls.append(seen.record)
        known = {request.fn for request in seen.requests}  # an adapter may have listed some
        requests = [request for request in requests_in(record) if request.fn not in known]
        seen.requests += requests
        self._add_requests(requests, seen.record, seen.record)
        if record.get("live") and not seen.is_repeated:
            self.only_seen_live.update(requests)

    def _is_at_work(self) -> bool:
        """Whether a turn or call is open. A thread of theirs may then record outside any turn."""
        return any(turn.open for turn in self.turns) or any(x.unfinished for x in self.calls())

    def _forget_outsiders(self) -> None:
        """Drop live model calls from before the first turn, such as a simulated user's."""
        for seen in self._witnessed.take_outsiders():
            self.model_calls = [each for each in self.model_calls if each is not seen.record]
            self.model_attempts = [each for each in self.model_attempts if each is not seen.record]
            self._withdrawn.update(seen.requests)

    def _add_requests(self, requests: list[RequestedCall], record: Record, first: Record) -> None:
        """`first` is the earliest record of the model call, which a test runner may have made."""
        for request in requests:
            self.response_of[request] = self.position_of(first)
            self._requests.append(request)
            self.first_position[request] = self.size
            self.asked_in[request] = record
            key = _RequestKey(request.turn_id, request.fn, request.call_id)
            if self._early_withdrawals[key]:
                self._early_withdrawals[key] -= 1
                self._withdrawn.add(request)
            else:
                self._withdrawable[key].append(request)

    def _withdraw(self, record: Record) -> None:
        if "/fn" in as_texts(record.get("degraded")):
            return  # the names of a schema and of a real tool may have become the same
        key = _RequestKey(*(as_text(record.get(name)) for name in _RequestKey._fields))
        requests = self._withdrawable.get(key)
        if requests:
            self._withdrawn.add(requests.pop())
        elif self.is_from_folder and key.call_id is not None:
            self._early_withdrawals[key] += 1

    def _add_refusal(self, record: Record) -> None:
        """Add a refused call, and hide any start of it that an adapter or a client recorded."""
        for name in ("id", "same_as"):
            if (call_id := as_text(record.get(name))) is not None:
                self._refused_ids.add(call_id)
        if not record.get("paused"):
            call = read_refusal(record)
            client = self._calls_by_id.get(as_text(record.get("same_as")))
            if client is not None:
                call.call_id, call.turn_id = client.call_id, client.turn_id
            self.refusals.append(call)
            self.first_position[call] = self.last_position[call] = self.size
            self.host_of[call] = host_in(record)

    def _add_call(self, record: Record) -> None:
        call = self._calls_by_id.get(as_text(record.get("id")))
        is_end = record["type"] == "tool" and not record.get("unfinished")
        # A second end under one id is another call: better one too many than one too few.
        if call is None or call.fn != record["fn"] or (is_end and not call.unfinished):
            call = self._new_call(record)
        elif not call.unfinished:  # ignore an `unfinished` record that raced with the call's end
            return
        update_call(call, record)
        self.served.add(call, record)
        self.last_position[call] = self.size
        if call.id is not None:
            self._calls_by_id[call.id] = call

    def _new_call(self, record: Record) -> ToolCall:
        turn = self._turns_by_id.get(as_text(record.get("turn_id")))
        call = ToolCall(record["fn"], {}, late=turn is not None and not turn.open)
        if self.is_from_folder:
            # Lines in a folder arrive in any order, so only the writer's mark shows a late call.
            call.late = call.late and bool(record.get("uncounted"))
            self.host_of[call] = host_in(record)
        self._calls.append(call)
        self.first_position[call] = self.size
        if record["type"] != "tool_start":
            self._every_call_has_a_start = False
        return call

    def _add_turn(self, record: Record) -> None:
        turn_id = as_text(record.get("turn_id"))
        if "parent_turn_id" in record:
            self.parent_turn_ids[turn_id] = as_text(record["parent_turn_id"])
        turn = self._turns_by_id.get(turn_id)
        if turn is None:
            turn = RecordedTurn()
            turns = self.served.turns if "serves" in record else self.turns
            turns.append(turn)
            if self.turns == [turn]:
                self._forget_outsiders()
            self.first_position[turn] = self.size
            self.host_of[turn] = host_in(record)
            if "handoff_id" in record:
                self.handoffs.resumed_by[turn] = str(record["handoff_id"])
        elif not turn.open and record["type"] == "turn_start":  # as in files given newest first
            turn.started_at = as_number(record.get("ts"))
            return
        update_turn(turn, record)
        self.last_position[turn] = self.size
        if turn_id is not None:
            self._turns_by_id[turn_id] = turn

    def orders_by_time(self) -> bool:
        """Whether the calls' times must tell their order.

        Their records' positions are preferred where they can tell, since a clock can be set back.
        """
        if self.is_from_folder:  # its lines may have been delivered in any order
            return True
        if self.is_one_file and self._every_call_has_a_start:
            return False
        return all(call.started_at is not None for call in self._calls)

    def calls(self) -> list[ToolCall]:
        """Return the calls in the order in which they began."""
        calls = self._merged_calls()
        if not self.orders_by_time():
            return calls.copy()
        shifts = self.handoffs.clock_shifts(self.host_of)
        return sorted(
            calls, key=lambda call: self.served.start_of(call) + shifts[self.host_of.get(call)]
        )

    def calls_and_refusals(self) -> list[ToolCall]:
        """Return the calls as they are listed, with the refused ones in their places."""
        if not self.refusals:
            return self.calls()
        by_time = self.orders_by_time()
        order = (lambda x: x.started_at or 0) if by_time else self.first_position.__getitem__
        return list(merge(self.calls(), sorted(self.refusals, key=order), key=order))

    def _merged_calls(self) -> list[ToolCall]:
        calls = self.served.merge(self._calls, self._calls_by_id, self.parent_turn_ids)
        return [x for x in calls if x.id not in self._refused_ids] if self._refused_ids else calls

    def add_surrounding(self, record: Record) -> None:
        """Take a record of an outside turn, whose tags or message a turn in this index inherits."""
        self._senders.learn(record)
        if record["type"] in TURN_TYPES:
            turn_id = as_text(record.get("turn_id"))
            update_turn(self._surrounding.setdefault(turn_id, RecordedTurn()), record)
            if "parent_turn_id" in record:
                self.parent_turn_ids[turn_id] = as_text(record["parent_turn_id"])

    def inherit_contexts(self) -> None:
        """Fill in inherited context and messages, in whatever order their records arrived."""
        for turn in self.turns if self.parent_turn_ids else ():
            if turn.message_from in (None, "outer turn"):
                self._inherit_message(turn)
        if not self._senders.has_any:
            return
        parts: list[ToolCall | RecordedTurn] = [*self._calls, *self.refusals, *self.turns]
        for part in parts:
            turn_id = part.turn_id if isinstance(part, ToolCall) else part.id
            if inherited := self._senders.inherited(turn_id):
                part.context, part.degraded = inherited.fill(part.context, part.degraded)
        for record in self.model_attempts:
            if inherited := self._senders.inherited(as_text(record.get("turn_id"))):
                own = record.get("context", {}), as_texts(record.get("degraded"))
                record["context"], degraded = inherited.fill(*own)
                record["degraded"] = list(degraded)

    def _inherit_message(self, turn: RecordedTurn) -> None:
        seen, turn_id = set(), turn.id
        while turn_id in self.parent_turn_ids and turn_id not in seen:
            seen.add(turn_id)
            turn_id = self.parent_turn_ids[turn_id]
            outer = self.turn(turn_id) or self._surrounding.get(turn_id)
            if outer is not None and outer.message_from in ("app", "run"):
                turn.message, turn.message_from = outer.message, "outer turn"
                pointers = [each for each in outer.degraded if each.startswith("/message")]
                turn.degraded = tuple(dict.fromkeys([*turn.degraded, *pointers]))
                return

    def handoff_behind(self, turn_id: str | None) -> Record | None:
        """Return the hand-off that a turn, or one around it, resumes."""
        return self.handoffs.records.get(self._senders.handoff_of(turn_id) or "")

    def absent_turn_ids(self) -> set[str | None]:
        """Return the turns of which neither the start nor the end has arrived in a folder."""
        return self._mentioned_turn_ids - self._turns_by_id.keys() - {None}

    def position_of(self, model_call: Record) -> int:
        return self._model_positions[id(model_call)]

    def call(self, call_id: str | None) -> ToolCall | None:
        return self._calls_by_id.get(call_id)

    def turns_from_users(self) -> list[RecordedTurn]:
        """Return the outermost turns to which the app gave a message, and that resume nothing."""
        turns = [*self.turns, *self._surrounding.values()]
        return [
            turn
            for turn in turns
            if turn.message_from == "app"
            and turn.id not in self.parent_turn_ids
            and (self._senders.handoff_of(turn.id) or SENT_BY_A_TEST).startswith(SENT_BY_A_TEST)
        ]

    def parent(self, call: ToolCall) -> ToolCall | None:
        return self._calls_by_id.get(call.parent_id)

    def call_and_ancestors(self, call: ToolCall) -> dict[ToolCall, None]:
        """Return, as an ordered set, a call and those that it ran inside."""
        found: dict[ToolCall, None] = {}
        each: ToolCall | None = call
        while each is not None and each not in found:  # a damaged trace may hold a cycle
            found[each] = None
            each = self.parent(each)
        return found

    def turn(self, turn_id: str | None) -> RecordedTurn | None:
        return self._turns_by_id.get(turn_id)

    def outermost(self, turn: RecordedTurn) -> RecordedTurn:
        """Follow outer turns and hand-offs back to the first turn, which may be `turn` itself."""
        seen = set()
        while turn not in seen and turn not in self._outermost:
            seen.add(turn)
            sender = self.handoffs.sender_of(turn) or {}
            outer_id = self.parent_turn_ids.get(turn.id) or as_text(sender.get("turn_id"))
            turn = self.turn(outer_id) or turn
        found = self._outermost.get(turn, turn)
        self._outermost.update(dict.fromkeys(seen, found))  # a chain of retries may be long
        return found

    def requests(self) -> list[RequestedCall]:
        """Return what models asked for, each with the call that answered it."""
        if self._requests and self._paired_at != self.size:
            calls = self._merged_calls()
            if self.refusals:
                calls = sorted([*calls, *self.refusals], key=self.first_position.__getitem__)
            pair_requests(self._requests, calls, self._ended_after)
            pair_substitutes(self._requests, calls, self.first_position.__getitem__)
            for request in self._requests:
                request.refusal = request.call if type(request.call) is RefusedCall else None
                request.call = None if request.refusal else request.call
            self._paired_at = self.size
        return [request for request in self._requests if request not in self._withdrawn]

    def unanswered_requests(self) -> list[RequestedCall]:
        return [each for each in self.requests() if not (each.call or each.refusal)]

    def _ended_after(self, call: ToolCall, request: RequestedCall) -> bool:
        if not self.is_from_folder:
            return self.last_position[call] > self.first_position[request]
        asked = self.asked_in[request]
        asked_at = as_number(asked.get("ts")) or 0
        if self.host_of.get(call) == host_in(asked):
            return call.ended_at is None or call.ended_at >= asked_at
        # On another host, it must be work that was handed off after the request was made.
        handoff = self.handoff_behind(call.turn_id)
        if handoff is None or host_in(handoff) != host_in(asked):
            return False
        return (as_number(handoff.get("ts")) or 0) >= asked_at

    def usage(self) -> Usage:
        return total_usage(self.model_calls, self.turns)


def total_usage(model_calls: list[Record], turns: list[RecordedTurn]) -> Usage:
    """Total the model calls or, if there are none, the `usage` that the turns recorded."""
    if model_calls:
        tokens = _totals(model_calls, ("input_tokens", "output_tokens", "cache_tokens"))
        return Usage(len(model_calls), *tokens)
    stated = [turn.usage for turn in turns if turn.usage]
    if not stated:
        return Usage()
    names = ("llm_calls", "input_tokens", "output_tokens", "cached_input_tokens")
    return Usage(*_totals(stated, names))


def _totals(records: list[Record], names: Iterable[str]) -> list[int | None]:
    """Return the sum of each field, or None for one that some record lacks."""
    totals: list[int | None] = []
    for name in names:
        counts = [as_number(record.get(name)) for record in records]
        if None in counts:
            totals.append(None)
        else:
            totals.append(int(sum(filter(None, counts))))
    return totals
