"""`highbar-trace stats`: each tool's calls, failures and times, and model calls and tokens."""

from __future__ import annotations

import json
import math
import statistics
from array import array
from collections import Counter, defaultdict
from contextlib import closing
from functools import partial
from typing import Any

from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import RefusedCall, ToolCall, as_number, as_text, as_texts
from .._store.chunks import Chunks, fill
from .._store.first_step import Head
from .._store.groups import SHARE_SIZE, Group, as_one_group
from .._store.keys import Where, matches, value_of
from .._store.store import open_store
from .._store.workers import Workers
from .._viewer.status import Status
from .files import nothing_matches, report_files
from .tables import table

_TOOL_COLUMNS = ("calls", "failures", "unfinished", "median_ms", "p95_ms")
#: Each set of columns is left out unless some call has one of its marks.
_MARK_COLUMNS = (("refused", "flagged", "approved"), ("unjudged",))
_MODEL_COLUMNS = ("llm_calls", "input_tokens", "output_tokens")


class _ToolTotals:
    __slots__ = ("calls", "failures", "marks", "milliseconds", "unfinished")

    def __init__(self) -> None:
        self.calls = self.failures = self.unfinished = 0
        self.milliseconds = array("d")
        self.marks: Counter[str] = Counter()

    def add(self, call: ToolCall) -> None:
        if isinstance(call, RefusedCall):
            self.marks["refused"] += 1
            return
        self.calls += 1
        if call.flagged or call.approved or call.unjudged:
            self.marks.update(x for x in ("flagged", "approved", "unjudged") if getattr(call, x))
        if call.unfinished:
            self.unfinished += 1
            return
        self.failures += bool(call.error)
        start, end = call.started_at, call.ended_at
        if start is not None and end is not None and start < end:  # equal if none was recorded
            self.milliseconds.append((end - start) * 1000)

    def merge(self, other: _ToolTotals) -> None:
        self.calls += other.calls
        self.failures += other.failures
        self.unfinished += other.unfinished
        self.milliseconds += other.milliseconds
        self.marks += other.marks

    def as_dict(self, marks: list[str]) -> dict[str, float | None]:
        median = p95 = None
        if self.milliseconds:
            times = sorted(self.milliseconds)
            median = round(statistics.median(times), 3)
            p95 = round(times[math.ceil(len(times) * 0.95) - 1], 3)  # the nearest rank
        values = (self.calls, self.failures, self.unfinished, median, p95)
        return dict(zip(_TOOL_COLUMNS, values, strict=True)) | {x: self.marks[x] for x in marks}


class _GroupTotals:
    __slots__ = ("of_model_calls", "of_turns", "tools")

    def __init__(self) -> None:
        self.tools: dict[str, _ToolTotals] = defaultdict(_ToolTotals)
        self.of_model_calls: dict[str, int | None] = {}
        #: What turns state of themselves, for a writer that records no model calls.
        self.of_turns: dict[str, int | None] = {}

    def merge(self, other: _GroupTotals) -> None:
        for name, totals in other.tools.items():
            self.tools[name].merge(totals)
        if other.of_model_calls:
            _add_usage(self.of_model_calls, other.of_model_calls)
        if other.of_turns:
            _add_usage(self.of_turns, other.of_turns)

    def as_dict(self, marks: list[str]) -> dict[str, Any]:
        usage = self.of_model_calls or self.of_turns or {"llm_calls": 0}
        tools = {name: self.tools[name].as_dict(marks) for name in sorted(self.tools)}
        return {"tools": tools, **{name: usage.get(name) for name in _MODEL_COLUMNS}}


def _add_usage(totals: dict[str, int | None], usage: Record) -> None:
    """Add a usage to the totals. A total becomes None if any of its parts is unknown."""
    for name in _MODEL_COLUMNS:
        total, more = totals.get(name, 0), as_number(usage.get(name))
        totals[name] = None if total is None or more is None else total + int(more)


def stats(
    paths: list[str], by: str | None, where: Where, as_json: bool, workers: Workers, status: Status
) -> None:
    groups: dict[str | None, _GroupTotals] = defaultdict(_GroupTotals)
    with open_store(paths, by, workers, status.show_bytes_read, where) as store:
        report_files(store, status)
        for facts in store.files:
            if facts.envelope is not None and facts.last_loss is not None:
                status.report_problem(f"{facts.place.path}: {facts.last_loss.description}")
        step = partial(add_up_share, [facts.part for facts in store.files], by, where)
        shares = as_one_group((Group(None, family) for _, family in store.families()), SHARE_SIZE)
        for totals in workers.run(partial(step, share.heads) for share in shares):
            for key, each in totals.items():
                groups[key].merge(each)
    status.clear_progress()
    if where and not groups:
        status.print_message(nothing_matches(where))
    if by is None:
        groups.setdefault(None, _GroupTotals())
    seen = {x for group in groups.values() for tool in group.tools.values() for x in tool.marks}
    marks = [mark for columns in _MARK_COLUMNS if seen.intersection(columns) for mark in columns]
    if as_json:
        for key, group in groups.items():
            print(json.dumps({"key": key, **group.as_dict(marks)}))
    else:
        _print_tables({key: group.as_dict(marks) for key, group in groups.items()}, by, marks)


def add_up_share(
    parts: list[str], by: str | None, where: Where, heads: list[Head]
) -> dict[str | None, _GroupTotals]:
    """Total the calls and tokens in some chunks, by group. This may run in a worker."""
    index = RecordIndex()
    with closing(Chunks(parts)) as chunks:
        fill(index, map(_without_result, chunks.records_of(heads)), 0)
    index.inherit_contexts()
    calls = index.calls_and_refusals()
    groups: dict[str | None, _GroupTotals] = defaultdict(_GroupTotals)

    def totals_for(context: Record, degraded: tuple[str, ...]) -> _GroupTotals:
        if not matches(where, context, degraded):
            return _GroupTotals()
        return groups[None if by is None else value_of(by, context, degraded)]

    for call in calls:
        totals_for(call.context, call.degraded).tools[call.fn].add(call)
    for record in index.model_calls:
        turn = index.turn(as_text(record.get("turn_id")))
        context = (turn.context if turn else {}) | record.get("context", {})
        degraded = as_texts(record.get("degraded")) + (turn.degraded if turn else ())
        _add_usage(totals_for(context, degraded).of_model_calls, record | {"llm_calls": 1})
    for turn in index.turns:
        if turn.usage:
            _add_usage(totals_for(turn.context, turn.degraded).of_turns, turn.usage)
    return groups


def _without_result(record: Record) -> Record:
    record.pop("result", None)
    return record


def _print_tables(
    groups: dict[str | None, dict[str, Any]], by: str | None, marks: list[str]
) -> None:
    """Each tool has a row for each group, one under the other."""
    heading = [] if by is None else [by]
    tool_rows, model_rows = [], []
    for key, group in groups.items():
        label = [] if by is None else ["(none)" if key is None else key]
        for name, totals in group["tools"].items():
            tool_rows.append([name, *label, *map(_format, totals.values())])
        model_rows.append([*label, *(_format(group[name]) for name in _MODEL_COLUMNS)])
    tool_rows.sort(key=lambda row: row[0])
    titles = ["tool", *heading, "calls", "failures", "unfinished", "median ms", "p95 ms", *marks]
    print(*table([titles, *tool_rows], 1 + len(heading)), "", sep="\n")
    titles = [*heading, "model calls", "input tokens", "output tokens"]
    print(*table([titles, *model_rows], len(heading)), sep="\n")


def _format(number: float | None) -> str:
    if number is None:
        return "unknown"
    if isinstance(number, float):
        return f"{number:,.1f}"
    return f"{number:,}"
