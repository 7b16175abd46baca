"""One decision on one call: by the rules that need no history, and then in its history."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from .._guard import log_problem
from .._reading.lines import Record
from .attempt import Attempt
from .history import History
from .judging import Finding, Judge, Pending, find_lacking_argument
from .rules import Check, Rule
from .turns import NoHistoryError, Turns
from .waiting import Deadline

_NO_HISTORY = History()


class Decision:
    """Judges one call. With `enters_anyway`, even a call that breaks a rule joins the history."""

    def __init__(
        self, attempt: Attempt, rules: list[Rule], turns: Turns, enters_anyway: bool
    ) -> None:
        self._attempt = attempt
        self._rules = rules
        self._turns = turns
        self._enters_anyway = enters_anyway
        self._checks = [(rule, check) for rule in rules for check in rule.checks]
        turn = attempt.root.turn
        requests = turns.notes_of(turn).requests if turn and attempt.responses else None
        siblings = partial(requests.siblings, attempt.responses) if requests else dict
        self._pending = Pending(attempt.call, attempt.shown, attempt.responses, siblings)
        #: The findings of the rules that need no history, and then all findings.
        self._alone: list[Finding] = []
        self.findings: list[Finding] = []

    def judge_alone(self, params: Mapping[str, tuple[str, ...] | None]) -> None:
        """Apply the checks that need no history. `params` are the declared tools' parameters."""
        call = self._attempt.call
        lacking = (find_lacking_argument(*pair, call, params) for pair in self._checks)
        unrelated = self._pending._replace(responses={}, siblings=dict)
        self._alone = [*filter(None, lacking), *self._judge(_NO_HISTORY, unrelated, False)]
        self.findings = self._alone

    def judge_in_history(self, deadline: Deadline) -> None:
        """Judge the call and add it to its history in one step, if any rule could need that."""
        attempt, turn = self._attempt, self._attempt.root.turn
        needing = [rule for rule, check in self._checks if check.could_need(attempt.call)]
        if not needing:
            return
        try:
            attempt.judged_in = self._turns.conversation_of(turn, attempt.shown, deadline)
            if turn is not None:
                self._turns.enter(turn, attempt.judged_in)
                attempt.inherit(self._turns.senders_context(turn, deadline))
            attempt.judged_in.decide(self._entry_if_let_in, deadline)
            return
        except NoHistoryError as error:
            why = str(error)
            if turn is not None and self._enters_anyway:
                attempt.waits_for_a_key = self._turns.keep_for_later(turn, self._entry())
        except Exception as error:
            why = "its history is not available"
            log_problem("could not use the history", error)
            if attempt.judged_in is not None and self._enters_anyway:
                attempt.conversation = attempt.judged_in
                attempt.conversation.note(self._entry())
        self.findings = [*self._alone, *(Finding.unverified(rule, why) for rule in needing)]

    def _entry_if_let_in(self, history: History) -> Record | None:
        attempt = self._attempt
        self.findings = self._alone + self._judge(history, self._pending, True)
        attempt.is_a_replay = history.is_replayed(attempt.shown)
        is_let_in = self._enters_anyway or not self.findings
        is_entered = is_let_in or attempt.call.id in history.open  # as by an outer layer
        attempt.conversation = attempt.judged_in if is_entered else None
        if attempt.request is not None:
            attempt.request.is_answered = is_let_in
        return self._entry() if is_let_in else None

    def _entry(self) -> Record:
        return self._turns.as_entry(self._attempt.as_entry(self._attempt.record))

    def _judge(self, history: History, pending: Pending, needs_history: bool) -> list[Finding]:
        checks: list[tuple[Rule, Check]] = [
            (rule, check)
            for rule, check in self._checks
            if check.needs_history == needs_history and check.is_about(pending.call)
        ]
        findings = Judge(history, self._rules, pending).findings(checks) if checks else []
        approved = self._attempt.approved
        return [each for each in findings if not (each.is_verified and each.rule.name in approved)]
