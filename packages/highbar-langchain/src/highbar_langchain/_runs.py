"""The LangChain runs that are open, shared by all handlers so that each is recorded once."""

from __future__ import annotations

from contextvars import Context, copy_context
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config

from highbar import Call, Highbar
from highbar.adapter import add_call_finder

from ._catalog import Catalog

MAX_OPEN = 10_000  # of each kind. Before langchain-core 1.8, a cancelled run reports no end.


@dataclass
class ToolRun:
    event: object  # one that every handler is given: a run id alone can be used twice
    call_id: str | None
    calls: dict[str | None, Call] = field(default_factory=dict)  # by destination


@dataclass
class ModelRun:
    metadata: dict[str, Any]
    catalogs: dict[str | None, Catalog] = field(default_factory=dict)  # by destination
    context: Context = field(default_factory=copy_context)
    started: float = field(default_factory=perf_counter)


tools: dict[UUID, ToolRun] = {}
models: dict[UUID, ModelRun] = {}
chains: dict[UUID, ToolRun] = {}  # those inside a tool, and that tool


def begin_tool(run_id: UUID, event: object, call_id: str | None, hb: Highbar) -> ToolRun | None:
    """Return the run, or None if another handler has recorded it where `hb` would."""
    run = tools.get(run_id)
    if run is None or run.event is not event:
        _abandon(run)
        run = tools[run_id] = ToolRun(event, call_id)
        _abandon(trim(tools))
    return None if hb.traces in run.calls else run


def trim(table: dict[UUID, Any]) -> Any:
    """Drop and return the oldest run of a table that is over its limit."""
    return table.pop(next(iter(table)), None) if len(table) > MAX_OPEN else None


def enclosing(run_id: UUID | None) -> ToolRun | None:
    """Return the tool run that has this id, or that the chain with this id is inside."""
    return None if run_id is None else tools.get(run_id) or chains.get(run_id)


def current() -> ToolRun | None:
    """Return the tool run that the running code is inside."""
    config = var_child_runnable_config.get()
    return enclosing(getattr(config.get("callbacks"), "parent_run_id", None)) if config else None


def _abandon(run: ToolRun | None) -> None:
    for call in run.calls.values() if run else ():
        call.abandon()


add_call_finder(lambda: next(iter(run.calls.values()), None) if (run := current()) else None)
