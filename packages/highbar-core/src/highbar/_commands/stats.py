"""`highbar-trace stats`: each tool's calls, failures and times, and model calls and tokens."""

from __future__ import annotations

import json
import math
import statistics
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .._format import CALL_TYPES
from .._reading.clients import Clients
from .._reading.files import open_sources
from .._reading.lines import Damage, Record
from .._reading.models import as_number, as_text
from .._rules.evidence import describe_envelope_losses, describe_lost
from .._viewer.status import Status
from .common import GroupKey, table

_TOOL_COLUMNS = ("calls", "failures", "unfinished", "median_ms", "p95_ms")
_MODEL_COLUMNS = ("llm_calls", "input_tokens", "output_tokens")


class _ToolTotals:
    __slots__ = ("calls", "failures", "milliseconds", "unfinished")

    def __init__(self) -> None:
        self.calls = self.failures = self.unfinished = 0
        self.milliseconds = array("d")

    def add(self, record: Record) -> None:
        self.calls += 1
        if _is_unfinished(record):
            self.unfinished += 1
            return
        self.failures += bool(record.get("error"))
        start, end = as_number(record.get("started_at")), as_number(record.get("ended_at"))
        if start is not None and end is not None and start <= end:
            self.milliseconds.append((end - start) * 1000)

    def as_dict(self) -> dict[str, float | None]:
        median = p95 = None
        if self.milliseconds:
            times = sorted(self.milliseconds)
            median = round(statistics.median(times), 3)
            p95 = round(times[math.ceil(len(times) * 0.95) - 1], 3)  # the nearest rank
        values = (self.calls, self.failures, self.unfinished, median, p95)
        return dict(zip(_TOOL_COLUMNS, values, strict=True))


class _GroupTotals:
    __slots__ = ("of_model_calls", "of_turns", "tools")

    def __init__(self) -> None:
        self.tools: dict[str, _ToolTotals] = defaultdict(_ToolTotals)
        self.of_model_calls: dict[str, int | None] = {}
        #: What turns state of themselves, for a writer that records no model calls.
        self.of_turns: dict[str, int | None] = {}

    def as_dict(self) -> dict[str, Any]:
        usage = self.of_model_calls or self.of_turns or {"llm_calls": 0}
        tools = {name: self.tools[name].as_dict() for name in sorted(self.tools)}
        return {"tools": tools, **{name: usage.get(name) for name in _MODEL_COLUMNS}}


def _add_usage(totals: dict[str, int | None], usage: Record) -> None:
    """A total with an unknown part is None."""
    for name in _MODEL_COLUMNS:
        total, more = totals.get(name, 0), as_number(usage.get(name))
        totals[name] = None if total is None or more is None else total + int(more)


def _is_unfinished(record: Record) -> bool:
    return record["type"] == "tool_start" or bool(record.get("unfinished"))


def stats(paths: list[str], by: str | None, as_json: bool, status: Status) -> None:
    groups = _add_up(_records(paths, status), None if by is None else GroupKey(by))
    status.clear_progress()
    if as_json:
        for key, group in groups.items():
            print(json.dumps({"key": key, **group.as_dict()}))
    else:
        _print_tables({key: group.as_dict() for key, group in groups.items()}, by)


class _BothEnds:
    """Leaves out a server's record of a call that its client recorded too."""

    def __init__(self) -> None:
        #: By the id of the client's call, whether it failed on the server.
        self._failed: dict[str | None, bool] = {}
        #: The ends of the clients' calls whose servers' are still to come, without their values.
        self._waiting: dict[str | None, Record] = {}

    def add(self, record: Record, clients: Clients) -> Iterator[Record]:
        if record["type"] not in CALL_TYPES:
            yield record
        elif "same_as" in record and clients.client_of(record) is not None:
            client_id = as_text(record["same_as"])
            if _is_unfinished(record) or record.get("interrupted"):
                return
            if client_id in self._failed:  # a proxy passed one id on with several calls
                yield record
            self._failed.setdefault(client_id, bool(record.get("error")))
        elif _is_unfinished(record) or not clients.is_served(as_text(record.get("id"))):
            yield record
        elif as_text(record.get("id")) in self._failed:
            yield self._with_failure(record)
        else:
            self._waiting[as_text(record.get("id"))] = record | {"args": {}, "result": None}

    def flush(self) -> Iterator[Record]:
        return map(self._with_failure, self._waiting.values())

    def _with_failure(self, record: Record) -> Record:
        if self._failed.get(as_text(record.get("id"))):
            return record | {"error": True}
        return record


def _records(paths: list[str], status: Status) -> Iterator[Record]:
    both_ends = _BothEnds()
    for source in open_sources(paths, status.show_bytes_read):
        if source.envelope is not None:
            for loss in describe_envelope_losses(source.envelope):
                status.report_problem(f"{source.path}: {loss}")
        for item in source.items():
            if isinstance(item, Damage):
                status.report_problem(str(item))
            elif item["type"] == "lost":
                status.report_problem(f"{source.path}: {describe_lost(item)}")
            else:
                yield from both_ends.add(item, source.clients)
    yield from both_ends.flush()


def _add_up(records: Iterator[Record], by: GroupKey | None) -> dict[str | None, _GroupTotals]:
    groups: dict[str | None, _GroupTotals] = defaultdict(_GroupTotals)
    if by is None:
        groups[None] = _GroupTotals()
    # By id. The end comes first where files are given newest first.
    unended: dict[str, tuple[str | None, Record]] = {}
    ended_first: set[str] = set()
    for record in records:
        kind = record["type"]
        key = None if by is None else by.value_in(record)
        if kind == "llm":
            _add_usage(groups[key].of_model_calls, record | {"llm_calls": 1})
        elif kind == "turn" and isinstance(record.get("usage"), dict) and record["usage"]:
            _add_usage(groups[key].of_turns, record["usage"])
        elif kind in CALL_TYPES:
            call_id = as_text(record.get("id"))
            if call_id is not None and _is_unfinished(record):
                if call_id not in ended_first:
                    unended[call_id] = key, record
                continue
            if call_id is not None and unended.pop(call_id, None) is None:
                ended_first.add(call_id)
            groups[key].tools[record["fn"]].add(record)
    for key, record in unended.values():
        groups[key].tools[record["fn"]].add(record)
    if by is not None:
        by.raise_if_never_found()
    return groups


def _print_tables(groups: dict[str | None, dict[str, Any]], by: str | None) -> None:
    """Each tool has a row for each group, one under the other."""
    heading = [] if by is None else [by]
    tool_rows, model_rows = [], []
    for key, group in groups.items():
        label = [] if by is None else ["(none)" if key is None else key]
        for name, totals in group["tools"].items():
            tool_rows.append([name, *label, *map(_format, totals.values())])
        model_rows.append([*label, *(_format(group[name]) for name in _MODEL_COLUMNS)])
    tool_rows.sort(key=lambda row: row[0])
    titles = ["tool", *heading, "calls", "failures", "unfinished", "median ms", "p95 ms"]
    print(*table([titles, *tool_rows], 1 + len(heading)), "", sep="\n")
    titles = [*heading, "model calls", "input tokens", "output tokens"]
    print(*table([titles, *model_rows], len(heading)), sep="\n")


def _format(number: float | None) -> str:
    if number is None:
        return "unknown"
    if isinstance(number, float):
        return f"{number:,.1f}"
    return f"{number:,}"
