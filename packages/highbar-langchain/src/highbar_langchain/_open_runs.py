"""The LangChain runs that have started and not ended.

All handlers share these tables, so that a run is recorded once in each trace file however many
handlers are told of it.
"""

from __future__ import annotations

from contextvars import Context, copy_context
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config

from highbar import Call
from highbar.adapter import ToolSpec, register_framework

from ._registry import ToolRegistry
from ._usage import StreamFacts

# The size limit of each table. Before langchain-core 1.8, a cancelled run never reports its end.
MAX_OPEN = 10_000

Key = TypeVar("Key")
Run = TypeVar("Run")


@dataclass
class ToolRun:
    #: The `serialized` dict of its start event. Every handler is given the same object, so it
    #: tells a second report of this run from a new run that reuses the id.
    start_event: object
    call_id: str | None
    #: Its call in each trace file, by `hb.traces`.
    calls: dict[str | None, Call] = field(default_factory=dict)

    def abandon(self) -> None:
        for call in self.calls.values():
            call.abandon()


@dataclass
class ModelRun:
    metadata: dict[str, Any]
    #: The registry of the handler that records it in each trace file, by `hb.traces`.
    registries: dict[str | None, ToolRegistry] = field(default_factory=dict)
    #: The context at its start. A stream belongs to that turn, even if it is read elsewhere.
    context: Context = field(default_factory=copy_context)
    started: float = field(default_factory=perf_counter)
    #: The function tools that are bound to the model.
    bound: list[ToolSpec] = field(default_factory=list)
    #: The name of the schema that `with_structured_output` bound as if it were a tool.
    output_schema: str | None = None
    stream: StreamFacts = field(default_factory=StreamFacts)


tools: dict[UUID, ToolRun] = {}
models: dict[UUID, ModelRun] = {}
#: For each chain that runs inside a tool, that tool's run.
chains: dict[UUID, ToolRun] = {}


def start_tool(run_id: UUID, start_event: object, call_id: str | None) -> ToolRun:
    """Return the run for a start event. Another handler may have added it already."""
    earlier = tools.get(run_id)
    if earlier is not None:
        if earlier.start_event is start_event:
            return earlier
        earlier.abandon()  # its id is being reused, so its end could not be recognised
    run = ToolRun(start_event, call_id)
    tools[run_id] = run
    evicted = _evict_if_full(tools)
    if evicted is not None:
        evicted.abandon()
    return run


def start_model(run_id: UUID, metadata: dict[str, Any]) -> ModelRun:
    """Return the run with this id. Another handler may have added it already."""
    run = models.setdefault(run_id, ModelRun(metadata))
    _evict_if_full(models)
    return run


def start_chain(run_id: UUID, parent_run_id: UUID | None) -> None:
    """Remember a chain that runs inside a tool, so that its own tools can find their parent."""
    tool_run = enclosing_tool(parent_run_id) or current_tool()
    if tool_run is not None:
        chains[run_id] = tool_run
        _evict_if_full(chains)


def enclosing_tool(run_id: UUID | None) -> ToolRun | None:
    """Return the tool run that has this id, or that the chain with this id is inside."""
    if run_id is None:
        return None
    return tools.get(run_id) or chains.get(run_id)


def current_tool() -> ToolRun | None:
    """Return the tool run that the running code is inside."""
    config = var_child_runnable_config.get()
    if not config:
        return None
    return enclosing_tool(getattr(config.get("callbacks"), "parent_run_id", None))


def remember(table: dict[Key, Run], key: Key, value: Run) -> None:
    """Add the newest entry to a table that must not grow for ever."""
    table.pop(key, None)
    table[key] = value
    _evict_if_full(table)


def _evict_if_full(table: dict[Key, Run]) -> Run | None:
    """Remove and return the oldest run of a table that is over its limit."""
    if len(table) <= MAX_OPEN:
        return None
    oldest_id = next(iter(table))
    return table.pop(oldest_id, None)


def _current_call() -> Call | None:
    run = current_tool()
    if run is None:
        return None
    return next(iter(run.calls.values()), None)


# A callback returns before the tool runs, so it cannot put a `with` block around it. This is how
# a function under `@hb.tool` finds the call that it is inside.
register_framework(find_call=_current_call)
