"""`Gate`: the rules that one `Highbar` enforces, and what each call must pass."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from math import inf
from typing import Any, NamedTuple

from .._encoding.encoder import Encoder
from .._guard import guard, log_problem
from .._reading.lines import Record
from .._reading.models import RequestedCall, SupposedCall, ToolCall, names_of, update_call
from .._recording.call_state import CallState
from .._recording.destination import Destination, all_destinations
from .._recording.turn_state import TurnState
from .._refused import Refused
from .._rules.compare import Comparison
from .._rules.proofs import did_you_mean
from .._tools.arguments import Arguments
from .attempt import Attempt
from .conversations import Conversation, Conversations
from .decision import Decision
from .judging import Finding
from .rules import RuleFunction, collect, find_rules
from .stores import open_store
from .turns import NoHistoryError, Turns
from .waiting import Deadline, in_background, is_in_an_event_loop, off_the_loop

#: By mode, how many seconds to wait for a store.
_PATIENCE = {"refuse": 5.0, "report": 1.0}
#: True while rules are evaluated. A tool that a predicate calls is not itself judged.
_IS_JUDGING = ContextVar("highbar.judging", default=False)


class Settings(NamedTuple):
    rules: list[tuple[str, RuleFunction]]
    by: str | None
    history: Any
    mode: str
    approve: Callable[[Refused], object] | None
    ttl: float


def make_gate(destination: Destination, encoder: Encoder, rules: Any, **options: Any) -> Gate:
    """`options` are those of `hb.enforce`."""
    by, history, mode, approve, ttl = (options[name] for name in Settings._fields[1:])
    by = None if by == "turn" else by
    ttl = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    if mode not in _PATIENCE:
        raise ValueError(f'mode is "refuse" or "report", not {mode!r}')
    if by is not None and not (isinstance(by, str) and by):
        raise TypeError(f'by is a context key, such as "session_id", not {by!r}')
    if by is not None and history is None:
        raise ValueError(
            'by= needs history=: "memory" for this process alone, a path for one host, or'
            " highbar_redis.History(url) for many"
        )
    if by is None and history is not None:
        raise ValueError('history= needs by=, the key of a conversation, such as "session_id"')
    if approve is not None and not callable(approve):
        raise TypeError(f"approve is a function of the refusal, not {approve!r}")
    if type(ttl) not in (int, float) or not 0 < ttl < inf:
        raise ValueError(f"ttl is a number of seconds above 0, not {ttl!r}")
    settings = Settings(find_rules(rules, options["skip"]), by, history, mode, approve, ttl)
    gate = Gate(settings, encoder)
    for problem in destination.declared.broken.values() if gate.refuses else ():
        raise RuntimeError(f"the rules could not hold: {problem}")
    return gate


class Gate:
    """Judges calls. Only the `admit` methods raise: `Refused`, or what `approve` raises."""

    def __init__(self, settings: Settings, encoder: Encoder) -> None:
        self.refuses = settings.mode == "refuse"
        self._settings, self._encoder = settings, encoder
        ttl = settings.ttl if settings.by else inf
        self._rules = [collect(*each, encoder, ttl) for each in settings.rules]
        self._checks = [(rule, check) for rule in self._rules for check in rule.checks]
        self._patience = _PATIENCE[settings.mode]
        self._stored = None
        if settings.by is not None:
            store = open_store(settings.history)
            self._stored = Conversations(store, settings.by, ttl, self._patience)
        checks = [check for _, check in self._checks]
        self._turns = Turns(self._stored, any(check.reads_turns for check in checks))
        self._limits_the_model = any(check.limits_the_model for check in checks)
        self._relates = any(check.others for check in checks)
        self._attempts: dict[str, Attempt] = {}
        self._has_checked_names = False

    def __reduce__(self) -> tuple[object, ...]:
        """A `Highbar` that is sent to a worker enforces there too."""
        return Gate, (self._settings, self._encoder)

    # Before a call

    def admit(self, call: CallState, given: Arguments, destination: Destination) -> None:
        """Return if the call may run. `call` is its innermost layer, and is not yet written."""
        attempt = self._attempt_for(call)
        try:
            while (refusal := self._decide(attempt, given, destination)) is not None:
                answer = self._ask(attempt, refusal)
                if inspect.isawaitable(answer):
                    getattr(answer, "close", bool)()
                    log_problem("cannot await approve for a tool that is not async, and refused it")
                self._take_answer(attempt, refusal, answer)
        except BaseException as error:
            self._give_up(attempt, error)
            raise

    async def admit_async(
        self, call: CallState, given: Arguments, destination: Destination
    ) -> Conversation | None:
        """Do as `admit` does. Return the history if the caller must await `flushed` at the end."""
        attempt = self._attempt_for(call)
        decide = partial(self._decide, attempt, given, destination)
        must_wait = self._stored is not None and self._stored.is_elsewhere
        try:
            while (refusal := await off_the_loop(decide) if must_wait else decide()) is not None:
                answer = self._ask(attempt, refusal)
                if inspect.isawaitable(answer):
                    try:
                        answer = await answer
                    except attempt.root.answered_pauses():
                        answer = True
                self._take_answer(attempt, refusal, answer)
        except BaseException as error:
            self._give_up(attempt, error)
            raise
        return attempt.conversation if must_wait else None

    def admit_unread(self, name: str) -> None:
        """Refuse a call that could not be recorded, if any rule could concern it."""
        call = SupposedCall(name, {}, degraded=("/args",))
        for rule, check in self._checks if self.refuses else ():
            if check.could_forbid(call) or check.could_need(call):
                reason = Finding.unverified(rule, "its arguments could not be read").reason
                raise Refused(reason, name, rule=rule.name, verified=False)

    def _attempt_for(self, call: CallState) -> Attempt:
        root = call.layers()[0]
        return self._attempts.get(root.id) or self._attempts.setdefault(root.id, Attempt(root))

    def _ask(self, attempt: Attempt, refusal: Refused) -> object:
        if self._settings.approve is None or not refusal.verified or attempt.is_a_replay:
            return False
        try:
            return self._settings.approve(refusal)
        except attempt.root.answered_pauses():
            return True

    def _take_answer(self, attempt: Attempt, refusal: Refused, answer: object) -> None:
        if answer is not True:
            raise refusal
        attempt.approved.append(refusal.rule)

    def _give_up(self, attempt: Attempt, error: BaseException) -> None:
        """Clean up after a call that was refused, cancelled, or paused by what `approve` raised."""
        attempt.is_given_up = True
        self._attempts.pop(attempt.root.id, None)
        refusal = error if isinstance(error, Refused) else None
        with guard("record a refusal"):
            self._take_out(attempt)
            if refusal is None and attempt.judged_in is not None and attempt.call.call_id:
                attempt.judged_in.note({"type": "paused", "call_id": attempt.call.call_id})
                attempt.judged_in.flush()
            if attempt.request is not None:
                attempt.request.is_taken = attempt.request.is_answered = refusal is not None
            attempt.write_refusal(refusal)

    def _take_out(self, attempt: Attempt) -> None:
        """Take a call out of its history. An outer layer or a timed-out write may have added it."""
        conversation, attempt.conversation = attempt.conversation, None
        if conversation is not None:
            conversation.note({"type": "refused", "id": attempt.root.id})
            conversation.flush()

    def _decide(
        self, attempt: Attempt, given: Arguments, destination: Destination
    ) -> Refused | None:
        """Add the call to its history and return None, or return why it may not run."""
        if _IS_JUDGING.get():
            return None
        try:
            earlier, entered = attempt.call if attempt.record else None, attempt.record
            attempt.read(given)
            if earlier is None:
                self._check_names(destination, attempt.call)
                self._place(attempt)
            elif attempt.is_admitted and attempt.is_still(earlier, entered):
                return None  # an outer layer has had it judged
            elif Comparison((), coerce=True).compare(earlier.args, attempt.call.args, ""):
                attempt.approved = []  # an approval is for the arguments that were shown
            attempt.is_admitted = False
            findings = self._judge(attempt, destination, enters_anyway=not self.refuses)
        except Exception as error:
            log_problem("could not judge a call", error)
            findings = [Finding.unverified(self._rules[0], "highbar failed")]
        if attempt.is_given_up:  # it was cancelled meanwhile
            self._take_out(attempt)
        for finding in findings:
            if not finding.is_verified:
                is_safe = finding.detail and attempt.call is attempt.shown
                detail = f" {finding.detail}" if is_safe else ""
                log_problem(f"has no proof of {finding.rule.name}. {finding.missing}{detail}")
        if findings and self.refuses:
            return attempt.refusal(self._finding_to_give(attempt, findings))
        attempt.flagged = list(dict.fromkeys(finding.rule.name for finding in findings))
        attempt.is_admitted = True
        with guard("mark a call"):
            attempt.root.postpone_start(f"{attempt.call.started_at:.6f}")
            attempt.mark()
        return None

    def _place(self, attempt: Attempt) -> None:
        """Find the request that a call answers, and the calls that it runs inside."""
        parent, turn = self._attempts.get(attempt.record.get("parent_id", "")), attempt.root.turn
        if parent is not None:
            attempt.parent_id = parent.root.id if parent.conversation else parent.parent_id
            attempt.call.parent_id, attempt.responses = attempt.parent_id, parent.responses
        if turn is not None and self._relates:
            attempt.request = self._turns.notes_of(turn).requests.take(attempt.shown)
        if attempt.request is not None:
            attempt.responses = {**attempt.responses, **attempt.request.responses}

    def _judge(
        self, attempt: Attempt, destination: Destination | None, enters_anyway: bool
    ) -> list[Finding]:
        decision = Decision(attempt, self._rules, self._turns, enters_anyway)
        token = _IS_JUDGING.set(True)
        try:
            decision.judge_alone(destination.declared.tools if destination else {})
            if enters_anyway or self._settings.approve or not decision.findings:
                decision.judge_in_history(Deadline(self._patience))
        finally:
            _IS_JUDGING.reset(token)
        return decision.findings

    def _finding_to_give(self, attempt: Attempt, findings: list[Finding]) -> Finding:
        broken = [each for each in findings if each.is_verified]
        unverified = [each for each in findings if not each.is_verified]
        if attempt.is_a_replay:
            return findings[0]._replace(missing="This very call has already run.")
        if self._settings.approve is not None:  # `approve` cannot overrule an unverified finding
            return (unverified or broken)[0]
        return (broken or unverified)[0]

    def _check_names(self, destination: Destination, call: ToolCall) -> None:
        """Log unknown tools that rules name. Done at the first call, once tools are declared."""
        was_checked, self._has_checked_names = self._has_checked_names, True
        if was_checked:
            return
        known = dict.fromkeys(names_of(call)) | destination.declared.tools
        for rule, check in self._checks:
            names = {name for each in (*check.matchers, *check.others) for name in each.names}
            for name in sorted(names.difference(known)):
                hint = did_you_mean(name, known)
                if any(name in other.declared.tools for other in all_destinations()):
                    hint = "Another Highbar has that tool, so nothing stops it."
                log_problem(f"knows no tool {name!r}, which {rule.name} names. {hint}".strip())

    # What else the history needs

    def on_end(self, root: CallState, line: str, was_cancelled: bool) -> None:
        """Take a call's `tool` record, before it is written."""
        if _IS_JUDGING.get():
            self._attempts.pop(root.id, None)
            return
        record = json.loads(line)
        attempt = self._attempts.get(root.id)
        if attempt is None and not (record.get("bypassed") or record.get("interrupted")):
            attempt = self._judge_afterwards(root, record)
        if attempt is None or record.get("unfinished"):
            return
        del self._attempts[root.id]
        if attempt.request is not None:
            attempt.request.is_answered = True
        # A cancelled call may have done its work, so it stays open in the history and still counts.
        if was_cancelled or not (attempt.conversation or attempt.waits_for_a_key):
            return
        entry = self._turns.as_entry(attempt.as_entry(record))
        if attempt.conversation is not None:
            attempt.conversation.note(entry)
            attempt.conversation.flush()
        elif root.turn is not None:
            self._turns.keep_for_later(root.turn, entry)

    def on_withdrawal(self, root: CallState) -> None:
        """Forget a call that was admitted and did not run. Its request is open again."""
        attempt = self._attempts.pop(root.id, None)
        if attempt is not None:
            self._take_out(attempt)
            if attempt.request is not None:
                attempt.request.is_taken = attempt.request.is_answered = False

    def _judge_afterwards(self, root: CallState, record: Record) -> Attempt:
        """Judge a call that has already run, as at the provider. It can only be flagged."""
        attempt = self._attempt_for(root)
        attempt.read(Arguments({}))
        self._place(attempt)
        if not record.get("unfinished"):
            attempt.call = attempt.shown = ToolCall(record["fn"], {})
            update_call(attempt.call, record | {"parent_id": attempt.parent_id})
        attempt.record["ts"] = record["started_at"]
        findings = self._judge(attempt, None, enters_anyway=True)
        attempt.flagged = list(dict.fromkeys(x.rule.name for x in findings if x.is_verified))
        attempt.mark()
        return attempt

    def on_model_call(self, turn: TurnState, line: str) -> None:
        if not (self._relates or self._limits_the_model):
            return
        record, notes = json.loads(line), self._turns.notes_of(turn)
        if record["type"] == "withdrawn":
            request = notes.requests.take(RequestedCall(record["fn"], {}, record.get("call_id")))
            if request is not None:
                request.is_answered = True
            return
        requested = record.get("requested", ())
        if self._relates and requested:
            notes.requests.add(record)
        has_several = len(requested) > 1 or "continues" in record
        if self._limits_the_model or (self._stored and has_several):
            record["requested"] = [
                {k: x[k] for k in ("fn", "call_id") if k in x} for x in requested
            ]
            record.pop("error", None)
            notes.waiting.append((turn, self._turns.as_entry(record)))

    def on_turn_end(self, turn: TurnState, line: str) -> None:
        def enter() -> None:
            with guard("add a turn to its history"), suppress(NoHistoryError):
                conversation = self._turns.conversation_of(turn, None, Deadline(self._patience))
                self._turns.enter(turn, conversation, json.loads(line))
                conversation.flush()

        if not self._turns.has_news(turn) or not (self._stored or turn.outermost() is not turn):
            return
        if self._stored and self._turns.must_ask_the_store(turn) and is_in_an_event_loop():
            in_background(enter)
        else:
            enter()

    def handoff_id(self, turn: TurnState | None, plain_id: str) -> str:
        """Return an id that no client could guess, under which the store has the sender's key."""
        if self._stored is None or turn is None:
            return plain_id
        handoff_id, deadline = f"{plain_id}-{os.urandom(16).hex()}", Deadline(self._patience)
        with guard("store a hand-off in the history"), suppress(NoHistoryError):
            conversation = self._turns.conversation_of(turn, None, deadline)
            context = self._turns.context_to_hand_on(turn, deadline)
            self._stored.link(handoff_id, {"key": conversation.key, **context}, deadline)
            self._turns.enter(turn, conversation)
            conversation.flush(may_wait=True)
        return handoff_id
