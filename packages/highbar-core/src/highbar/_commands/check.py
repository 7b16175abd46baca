"""`highbar-trace check`: run each rule on a trace, or on each group of its records."""

from __future__ import annotations

import json
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from functools import partial
from itertools import chain
from typing import NamedTuple

from .._format import SESSION_KEY
from .._reading.text import as_lines, escape_controls, short_text
from .._rules.evidence import Evidence
from .._rules.verdict import BROKEN, HELD, UNVERIFIED
from .._store.evidence import StoreFacts, load_facts
from .._store.groups import (
    SHARE_SIZE,
    Group,
    Overlaps,
    as_one_group,
    by_key,
    each_family,
    in_shares,
    split,
)
from .._store.keys import Where
from .._store.store import Store, open_store
from .._store.workers import Workers
from .._viewer.status import Status, UsageError
from .check_page import CheckPage
from .files import nothing_matches, report_files
from .rules import Outcome, Rule, RulesFile, is_worth_showing, judge, place_of, worst_of
from .tables import table

#: How many messages are printed for each rule.
_SHOWN: dict[str, int] = {BROKEN: 3, UNVERIFIED: 1}
_CALL_COLUMNS = ("calls judged", "refused", "approved")
BY_TURN, BY_NONE = "turn", "none"


class Options(NamedTuple):
    rules: str
    paths: list[str]
    by: str | None
    as_json: bool
    html: str | None
    where: Where


def check(options: Options, workers: Workers, status: Status) -> bool:
    """Print the verdicts, and return whether all rules held."""
    rules = RulesFile.read(options.rules)
    report = _Report(rules.load(), options, status)
    key = None if options.by in (BY_TURN, BY_NONE) else options.by
    with open_store(options.paths, key, workers, status.show_bytes_read, options.where) as store:
        report_files(store, status)
        overlaps = Overlaps()
        groups, is_in_batches = _groups(store, options.by, overlaps)
        first = next(groups, None)
        if options.where and not (first and first.heads):
            raise UsageError(nothing_matches(options.where))
        groups = chain(filter(None, [first]), groups)
        by = None if options.by == BY_NONE else options.by
        facts = StoreFacts(store, " ".join(options.paths), by, overlaps)
        page = options.html and CheckPage(options.html, facts, store, status)
        step = partial(judge_share, facts.save(store.folder), rules)
        shares = (partial(step, share) for share in in_shares(groups))
        judged: Iterator[tuple[Group, list[Outcome]]]
        judged = (each for share in workers.run(shares) for each in share)
        if is_in_batches:
            judged = _as_one(judged, store, list(report.counts))
        for number, (group, outcomes) in enumerate(judged, 1):
            status.show_progress(f"checking group {number:,}")
            report.add(group, outcomes)
            if page and is_worth_showing(outcomes):
                page.add(
                    report.name_of(group), group, dict(zip(report.counts, outcomes, strict=True))
                )
        report.finish()
        if page:
            page.finish(report.counts)
    return all(each.keys() == {HELD} for each in report.counts.values())


def _groups(store: Store, by: str | None, overlaps: Overlaps) -> tuple[Iterator[Group], bool]:
    """Return the groups, and whether they are batches of one group.

    With several conversations and no `--by`, only rules that judge each call alone are allowed, so
    batches give the same verdicts.
    """
    if by not in (None, BY_NONE):
        return by_key(store, overlaps, by == BY_TURN), False
    if by is None and _has_several_conversations(store):
        return as_one_group(each_family(store), SHARE_SIZE), True
    return as_one_group(each_family(store)), False


def _has_several_conversations(store: Store) -> bool:
    outermost_turns, sessions = 0, set()
    for _, family in store.families():
        wanted = [part for part in split(family, store, SESSION_KEY) if part.is_wanted]
        outermost_turns += any(h.has_start or h.has_end for part in wanted for h in part.heads)
        sessions |= {part.key for part in wanted if part.key is not None}
        if outermost_turns > 1 or len(sessions) > 1:
            return True
    return False


def judge_share(
    facts_path: str, rules: RulesFile, share: list[Group]
) -> list[tuple[Group, list[Outcome]]]:
    """Run every rule on each group of a share. This may run in a worker."""
    facts, judged = load_facts(facts_path), []
    functions = rules.load().items()
    with closing(facts.open_chunks()) as chunks, redirect_stdout(sys.stderr):  # for `--json`
        for group in share:
            evidence = facts.evidence_of(group, chunks)
            outcomes = [judge(*rule, evidence) for rule in functions]
            if group.keyless is not None:
                _assume_there_is_more(evidence, group)
                outcomes = [
                    judge(*rule, evidence) if each.status == HELD and each.relates else each
                    for rule, each in zip(functions, outcomes, strict=True)
                ]
            evidence.release_timeline()
            kept = group if is_worth_showing(outcomes) else group._replace(heads=[])
            judged.append((kept, outcomes))
    return judged


def _assume_there_is_more(evidence: Evidence, group: Group) -> None:
    """A turn that lacks the key is part of some conversation, whose other calls are not here."""
    tools = {tool for head in group.heads for tool in head.tools}
    evidence.lacks_the_key = lambda tool: tool is None or tool in tools


def _as_one(
    batches: Iterator[tuple[Group, list[Outcome]]], store: Store, names: list[str]
) -> Iterator[tuple[Group, list[Outcome]]]:
    whole, merged = Group(None, []), None
    for group, outcomes in batches:
        for name, outcome in zip(names, outcomes, strict=True):
            if outcome.relates:
                keys = f"The keys are: {store.keys}" if store.keys.names else "They have no keys"
                raise UsageError(
                    f"{name} relates or counts calls, so say which turns belong together:"
                    f" --by KEY, --by turn or --by none. {keys}"
                )
        whole.heads.extend(group.heads)
        whole = whole._replace(around=whole.around + group.around)
        merged = list(map(worst_of, zip(merged, outcomes, strict=True))) if merged else outcomes
    yield whole, merged or []


class _Report:
    def __init__(self, rules: dict[str, Rule], options: Options, status: Status) -> None:
        self.counts: dict[str, Counter[str]] = {name: Counter() for name in rules}
        self._messages: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._calls: dict[str, Counter[str]] = {name: Counter() for name in rules}
        self._places = {name: place_of(rule) for name, rule in rules.items()}
        self._options = options
        self._status = status
        self._keyless = 0

    def name_of(self, group: Group) -> str:
        by = self._options.by
        if group.key is not None:
            return f"{by}={short_text(group.key, 80)}"
        if group.keyless is None:
            return ""
        if group.keyless.startswith("\0"):
            return "calls with no turn" if by == BY_TURN else f"calls with no turn and no {by}"
        return f"the turn {short_text(group.keyless, 80)}, which has no {by}"

    def add(self, group: Group, outcomes: list[Outcome]) -> None:
        self._keyless += group.keyless is not None
        for (name, counts), outcome in zip(self.counts.items(), outcomes, strict=True):
            word, message = outcome.status, outcome.message
            counts[word] += 1
            self._calls[name].update(dict(zip(_CALL_COLUMNS, outcome.calls, strict=True)))
            if self._options.as_json:
                self._status.clear_progress()
                fields: dict[str, object] = {
                    "rule": name,
                    "key": group.key,
                    "verdict": word,
                    "message": message,
                }
                fields |= {
                    k: n for k, n in zip(_CALL_COLUMNS[1:], outcome.calls[1:], strict=True) if n
                }
                print(json.dumps(fields))
            elif counts[word] <= _SHOWN.get(word, 0):
                if self._places[name] and not message.rpartition("\n")[2].startswith("rule: "):
                    message += f"\nrule: {self._places[name]}"  # a plain `assert`, or an exception
                where = f" for {self.name_of(group)}" if self.name_of(group) else ""
                self._messages[name, word].append(f"{name} is {word}{where}\n{_indent(message)}\n")

    def finish(self) -> None:
        self._status.clear_progress()
        if self._keyless:
            lack = (
                "are in no turn" if self._options.by == BY_TURN else f"have no {self._options.by}"
            )
            self._status.print_message(
                f"{self._keyless:,} turn(s) or run(s) of calls {lack}, and were judged alone"
            )
        if self._options.as_json:
            return
        # The counts come last, and what is broken just before them, for the end of a CI log.
        for word in (UNVERIFIED, BROKEN):
            for name in self.counts:
                for message in self._messages[name, word]:
                    print(as_lines(message))
        words = (HELD, BROKEN, UNVERIFIED, *_CALL_COLUMNS)
        totals = {name: each + self._calls[name] for name, each in self.counts.items()}
        rows = [[name, *(f"{each[w]:,}" for w in words)] for name, each in totals.items()]
        print(*table([["rule", *words], *rows], text_columns=1), sep="\n")


def _indent(message: str) -> str:
    """Indent and escape a message, since a rule's own message may quote recorded text."""
    return textwrap.indent("\n".join(map(escape_controls, message.split("\n"))), "    ")
