"""The five proofs. An assertion that an unseen call could undo passes only if all are shown.

Each proof yields nothing if it is shown. Otherwise it says what is missing and what to do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from .._reading.lines import Record
from .._reading.models import RecordedTurn, RequestedCall, ToolCall, as_text, as_texts, names_of
from .._reading.render import describe_gap, turn_problem
from .._reading.text import short_json, short_text
from .._tokens import SENT_BY_A_TEST
from .arguments import parameter_of
from .compare import Mismatch
from .evidence import MODEL, Evidence
from .matcher import CallMatcher
from .model_failures import turns_that_a_script_failed, unrecovered_failures

#: Calls that may or may not match, each with the reason why that is not known.
Undecided = dict[ToolCall, Mismatch]


@dataclass(frozen=True)
class Claim:
    """What an assertion depends on."""

    matchers: list[CallMatcher]
    #: Whether one more call of any tool at all would undo it, as with an exact `assert_calls`.
    is_about_every_tool: bool = False
    #: Whether calls that are still to come could not undo it.
    is_about_the_past: bool = False
    #: Matchers that it does not depend on, but whose tool and argument names are still checked.
    also_named: list[CallMatcher] = field(default_factory=list)
    allow_errors: bool = False
    allow_blocked: bool = False
    #: Whether the test may mean the calls that a shared fixture made for an earlier test.
    may_mean_fixtures: bool = True
    undecided: Undecided = field(default_factory=dict)
    #: Whether each call can be judged alone, with no regard to the others.
    is_about_each_call: bool = False
    #: Whether one more model call could undo it.
    is_about_models: bool = False
    #: Whether it would hold even if a request that did not run had run.
    allows: Callable[[RequestedCall], bool] = lambda request: False

    def depends_on_tool(self, name: str | None) -> bool:
        """Whether a call of this tool could undo the claim. None stands for an unknown tool."""
        if self.is_about_every_tool or (name is None and self.is_about_models):
            return True
        return any(name is None or name in matcher.names for matcher in self.matchers)

    def names_in_a_namespace(self, name: str | None) -> bool:
        """Whether it depends on `some_namespace.name`."""
        return any(each.endswith(f".{name}") for m in self.matchers for each in m.names)

    def named_tools(self) -> Iterator[tuple[str, CallMatcher]]:
        for matcher in (*self.matchers, *self.also_named):
            for name in matcher.names:
                yield name, matcher

    def depends_on_call(self, call: ToolCall | RequestedCall) -> bool:
        return self.is_about_every_tool or any(m.may_match(call) for m in self.matchers)


def missing_proofs(evidence: Evidence, claim: Claim) -> list[str]:
    return [
        *no_call_is_misfiled(evidence, claim),
        *the_agent_ran(evidence, claim),
        *the_tool_was_watched(evidence, claim),
        *no_record_is_missing(evidence, claim.is_about_the_past),
        *the_expectation_could_match(evidence, claim),
    ]


def no_call_is_misfiled(evidence: Evidence, claim: Claim) -> Iterator[str]:
    """1. No call that may be this test's is filed under another test, or under none."""
    for stale in evidence.stale_calls:
        if not claim.depends_on_call(stale.call) or (stale.is_cleared and stale.is_cleared()):
            continue
        name = short_text(stale.call.fn, 80)
        if stale.work is not None:
            yield (
                f"{name} was called during this test by {short_text(stale.work, 200)}, which an"
                " earlier test left running. If it is a worker, start it in a shared fixture, or"
                " have it open `with hb.turn():` for each piece of work"
            )
        else:
            yield (
                f"{name} was called during this test, but tagged with a test that had ended:"
                " a task, thread or process keeps the turn that it was started in. Send"
                " hb.hand_off() with each job and run it in `with hb.resume(token):`, or run it in"
                " contextvars.copy_context() of whoever sent it"
            )
    for name in sorted(
        each or "a tool"
        for each in evidence.untagged
        if claim.depends_on_tool(each) or claim.names_in_a_namespace(each)
    ):
        yield (
            f"An untagged call of {short_text(name, 80)} was made within this test's time."
            " A daemon thread has no turn, and a plain one loses it when it ends."
            " Send hb.hand_off() with the work, and run it in `with hb.resume(token):`"
        )
    if evidence.lacks_the_key is not None and not claim.is_about_each_call:
        names: list[str | None] = [name for each in claim.matchers for name in each.names]
        names += [None] * claim.is_about_every_tool + [MODEL] * claim.is_about_models
        for tool in filter(evidence.lacks_the_key, names):
            what = "a call" if tool in (None, MODEL) else f"a call of {short_text(tool, 80)}"
            yield (
                f"A turn with {what} lacks the key that records are grouped by, so it is not known"
                " which other calls belong with it. Give every turn that key"
            )
    if claim.may_mean_fixtures:
        for call in filter(claim.depends_on_call, evidence.fixture_calls):
            yield (
                f"A fixture that this test shares called {short_text(call.fn, 80)} for an earlier"
                " test. To share that run, make it in `with hb.turn():`, in a fixture that is not"
                " autouse"
            )


def the_agent_ran(evidence: Evidence, claim: Claim) -> Iterator[str]:
    """2. The agent really ran: it left a record, no turn failed, and its model answered."""
    index = evidence.index
    has_record = (
        index.turns or index.served.turns or index.model_attempts or index.calls_and_refusals()
    )
    if not has_record and not evidence.awaits_record:
        yield (
            "There is no record of this test at all, so the agent may have run at import, or its"
            " answer have come from a cache. Any turn, call or model call will do: run the agent"
            " in `with hb.turn():`"
        )
    elif not has_record:
        whose = "anything" if evidence.test is None else f"test {evidence.test!r}"
        yield (
            f"There is no record of {whose}. Check that tracing is on and writes to this file,"
            " that the middleware is installed, and that requests carry trace.headers."
            " Any turn, call or model call will do"
        )
    if claim.allow_errors:
        return
    meant_to_fail = turns_that_a_script_failed(evidence.index)
    for turn in evidence.index.turns:
        if turn.failed and not turn.agent_run and turn.id not in meant_to_fail:
            yield (
                f"{_name_turn(evidence, turn)} {turn_problem(turn)}, so the agent may never have"
                " run. Fix the request, or accept that with allow_errors=True"
            )
    for record in unrecovered_failures(evidence.index):
        error = "" if record["error"] is True else f" ({short_text(record['error'], 200)})"
        yield (
            f"A model call failed{error} and none succeeded after it, so the agent may never"
            " have chosen its tools. Fix that, or if this test is about an outage,"
            " pass allow_errors=True"
        )


def the_tool_was_watched(evidence: Evidence, claim: Claim) -> Iterator[str]:
    """3. A call of the tool would have been recorded."""
    declared = evidence.declared()
    gaps = [*declared.gaps.values(), *evidence.index.gaps.values(), *evidence.stray_gaps]
    yield from describe_gaps(gaps, claim)
    if claim.is_about_every_tool and not claim.matchers and not declared:
        yield "No tool is declared. Check that tracing is on, and decorate or declare the tools"
    calls = evidence.index.calls_and_refusals()
    known = {*declared.gaps, *(name for call in calls for name in names_of(call))}
    for name, _ in claim.named_tools():
        if name in known or name in declared:
            continue
        if any(name in declarations.params for declarations in evidence.ever_declared):
            yield (
                f"Only an earlier server declared {name!r}, not the one that ran this test, or an"
                " adapter that is now off. Check that the tool is still traced"
            )
        else:
            advice = did_you_mean(name, filter(None, [*known, *declared]))
            if not advice:
                advice = "Check that tracing is on, and decorate or declare the tool."
            yield (
                f"No tool {name!r} was declared or seen, so a call of it would leave no record."
                f" {advice} With LangChain, list sub-agents in tools= too"
            )
    if claim.allow_blocked:
        return
    known.update(name for name, _ in claim.named_tools())
    for request in evidence.index.unanswered_requests():
        # A live model may be asked for an output tool, or by an agent that is not under test.
        is_known = not request.fn or any(n in known or n in declared for n in names_of(request))
        if request in evidence.index.only_seen_live and not is_known:
            continue
        if claim.depends_on_call(request) and not claim.allows(request):
            yield (
                f"The model requested {short_text(request.fn, 80)} with"
                f" {short_json(request.args, 120)} and no call was recorded: it was blocked, or"
                " it ran untraced. Trace the tool, or accept that with allow_blocked=True"
            )


def describe_gaps(gaps: Iterable[Record], claim: Claim) -> Iterator[str]:
    for gap in gaps:
        tool = as_text(gap.get("tool"))
        if "/tool" in as_texts(gap.get("degraded")):
            tool = None
        if claim.depends_on_tool(tool):
            yield describe_gap(gap)


def no_record_is_missing(evidence: Evidence, so_far: bool = False) -> Iterator[str]:
    """4. All that was written is here, and no more is to come."""
    yield from evidence.losses
    if not so_far or evidence.index.is_from_folder:  # a folder may still lack older lines
        turns, handoffs = evidence.open_turns(), evidence.outstanding_handoffs()
        yield from describe_work_under_way(evidence, turns, handoffs)
        yield from describe_running_work(evidence.running_work.values())
    for turn in evidence.turns_without_sender():
        yield (
            f"{_name_turn(evidence, turn)} resumes a hand-off whose sender's records are not here."
            " Check that the sending host's file is shipped and read too"
        )
    if evidence.index.absent_turn_ids():
        yield "Neither the start nor the end of one turn has arrived. Check the log shipper"
    for turn in evidence.turns_that_lack_records():
        yield (
            f"{_name_turn(evidence, turn)} lacks {evidence.counts.missing(turn.id)} of the records"
            " that were written for it. If the file was rotated meanwhile, load the older file with"
            " it. If it is shipped, check the shipper"
        )


def describe_running_work(labels: Iterable[str]) -> Iterator[str]:
    for label in labels:
        yield (
            f"The test started {short_text(label, 200)}, which is still running. Stop it before"
            " the test ends, start it in a shared fixture and outside any turn, or raise"
            " --highbar-timeout"
        )


def describe_work_under_way(
    evidence: Evidence, open_turns: list[RecordedTurn], handoffs: list[Record]
) -> Iterator[str]:
    for turn in open_turns:
        advice = "Read a streamed response to its end first"
        if turn in evidence.index.handoffs.resumed_by:
            advice = "Check that its worker is alive, or raise --highbar-timeout"
        yield f"{_name_turn(evidence, turn)} is still open. {advice}"
    for record in handoffs:
        if str(record.get("id")).startswith(SENT_BY_A_TEST):
            yield (
                "A request from trace.headers_for_request() has left no turn. Send one request"
                " with each, to a traced server, or raise --highbar-timeout"
            )
        else:
            yield (
                f"{_name_work(record)} was handed off and has not been resumed. Check that a"
                " traced worker serves its queue, or raise --highbar-timeout"
            )


def the_expectation_could_match(evidence: Evidence, claim: Claim) -> Iterator[str]:
    """5. The expected arguments exist, and no match depends on a value that the trace lacks."""
    for name, matcher in claim.named_tools():
        if not (matcher.args or matcher.compared):
            continue
        params = evidence.declared().params_of(name)
        if params is not None and params.issuperset((*matcher.args, *matcher.compared)):
            continue
        own_calls = [call for call in evidence.index.calls() if name in names_of(call)]
        known = {key for call in own_calls for key in call.args}.union(params or ())
        for path in (*matcher.args, *matcher.compared):
            key, _ = parameter_of(path, known)
            if key in known:
                continue
            hint = did_you_mean(key, known)
            if params is not None or hint:
                listed = f"Its recorded arguments are {sorted(params or ())}"
                yield f"{name} has no recorded argument {key!r}. {hint or listed}"
    yield from describe_undecided(claim.undecided)


def describe_undecided(undecided: Undecided) -> Iterator[str]:
    for mismatch in undecided.values():
        yield f"In the call that is marked, {mismatch}"


def _name_work(handoff: Record) -> str:
    if handoff.get("name") is None:
        return "Some work"
    return f"The work {short_json(handoff['name'], 200)}"


def _name_turn(evidence: Evidence, turn: RecordedTurn) -> str:
    sender = evidence.index.handoffs.sender_of(turn)
    if sender is not None and "name" in sender:
        return _name_work(sender)
    if turn.message is None:
        return "A turn"
    return f"The turn {short_json(turn.message, 60)}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    by_folded_name = {each.casefold(): each for each in sorted(known)}
    close = get_close_matches(name.casefold(), by_folded_name, 1)
    if not close:
        return ""
    return f"Did you mean {by_folded_name[close[0]]!r}?"
