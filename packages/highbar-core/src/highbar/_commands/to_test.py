"""`highbar-trace to-test`: print a pytest file that plays one recorded turn again."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import NamedTuple

from .._reading.text import short_text
from .._rules.evidence import Evidence
from .._rules.verdict import BROKEN, UNVERIFIED
from .._store.evidence import StoreFacts
from .._store.groups import Group, Overlaps, by_key
from .._store.store import Family, Store, open_store
from .._store.workers import Workers
from .._viewer.status import EXIT_FAILED, Status, UsageError
from .check import BY_NONE, BY_TURN
from .files import report_files
from .rules import RulesFile, judge
from .to_test_app import find_agent
from .to_test_file import Breach, write_test
from .to_test_turn import PlayedTurn

_MAX_IDS_LISTED = 3


class Request(NamedTuple):
    paths: list[str]
    turn: str
    agent: str
    rules: str | None
    by: str | None


def to_test(request: Request, workers: Workers, status: Status) -> None:
    agent = find_agent(request.agent)
    rules = None if request.rules is None else RulesFile.read(request.rules)
    key = None if request.by in (BY_TURN, BY_NONE) else request.by
    with open_store(request.paths, key, workers, status.show_bytes_read) as store:
        report_files(store, status)
        turn_id, family = _find_turn(store, request.turn)
        facts = StoreFacts(store, " ".join(request.paths), key, Overlaps())
        read = partial(facts.evidence_of, chunks=store.chunks)
        evidence = read(Group(None, family))
        turn = evidence.index.turn(turn_id)
        if turn is None:
            raise UsageError(f"the turn {turn_id} has no start or end that can be read")
        played, breach = PlayedTurn(evidence, turn), None
        if rules is not None:
            alone = Group(None, [head for head in family if head.unit in played.turn_ids])
            around = _conversation(store, request.by, turn_id) or Group(None, family)
            with redirect_stdout(sys.stderr):  # what a rule prints is no part of the test
                breach = _find_breach(
                    rules, played, read(alone), read(around), status.print_message
                )
            if breach is None:
                status.exit_code = EXIT_FAILED
                return
    status.clear_progress()
    source = write_test(played, agent, breach)
    if str(sys.stdout.encoding).lower() not in ("utf-8", "none"):  # Python reads a file as UTF-8
        source = source.encode("ascii", "backslashreplace").decode()
    print(source, end="")


def _find_turn(store: Store, wanted: str) -> tuple[str, Family]:
    found: dict[str, Family] = {}
    for _, family in store.families():
        for head in family:
            if not (head.has_start or head.has_end) or head.unit.startswith("\0"):
                continue
            if head.unit == wanted:
                return wanted, family
            if head.unit.startswith(wanted) and len(found) <= _MAX_IDS_LISTED:
                found[head.unit] = family
    if len(found) == 1:
        return found.popitem()
    if not found:
        raise UsageError(f"no turn has the id {wanted!r}. `highbar-trace show` prints each turn's")
    ids = ", ".join(short_text(each, 60) for each in list(found)[:_MAX_IDS_LISTED])
    more = " and more" if len(found) > _MAX_IDS_LISTED else ""
    raise UsageError(f"the turn {wanted!r} is ambiguous: it may be {ids}{more}")


def _conversation(store: Store, by: str | None, turn_id: str) -> Group | None:
    """Return the records that `check` would judge together with the turn."""
    if by == BY_NONE:
        return Group(None, [head for _, family in store.families() for head in family])
    if by in (None, BY_TURN):
        return None
    groups = by_key(store, Overlaps(), by_turn=False)
    own = [each for each in groups if any(head.unit == turn_id for head in each.heads)]
    return next((each for each in own if each.key is not None), None)


def _find_breach(
    file: RulesFile,
    played: PlayedTurn,
    alone: Evidence,
    around: Evidence,
    say: Callable[[str], None],
) -> Breach | None:
    """Return the broken rules that a test of the turn can show, and `say` why not the others."""
    own = {call.id for call in played.all_calls}
    playable = {call.id: call for call in played.calls if not played.is_elsewhere(call)}
    breach, unverified, is_clean = Breach(file.path, [], []), [], True
    for name, rule in file.load().items():
        outcome = judge(name, rule, around)
        offenders = [each for each in outcome.offenders if each in own]
        if outcome.status == UNVERIFIED:
            unverified.append(name)
        if outcome.status != BROKEN or (outcome.offenders and not offenders):
            continue
        is_clean, by_itself = False, judge(name, rule, alone)
        shown = [each for each in offenders if each in by_itself.offenders]
        if by_itself.status != BROKEN or (offenders and not shown):
            say(f"the turn alone cannot show the breach of {name}, which takes other turns too")
        elif shown and not playable.keys() & shown:
            say(
                f"the turn alone cannot show the breach of {name}: the call was made inside"
                " another tool, which the test would stub, or by the model's provider"
            )
        else:
            breach.rules.append(name)
            breach.offenders.extend(playable[each] for each in shown if each in playable)
    if is_clean:
        doubt = f", though {', '.join(unverified)} could not be verified" if unverified else ""
        say(f"the turn broke no rule of {file.path}{doubt}. Leave out --rules for a test to edit")
    return breach if breach.rules else None
