"""A graph's run as a turn. Every way to run a graph goes through `stream` or `astream`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages

from highbar import Highbar
from highbar.adapter import AgentRun, guard
from highbar.providers import get_field

Function = Callable[..., Any]
#: Is given a run's callback handlers, and returns the `Highbar` that records the run.
FindHighbar = Callable[[list[Any]], Highbar | None]


class GraphRun(AgentRun):
    """Takes its reply from the graph's last state, which most modes of a stream do not yield."""

    def __init__(self, hb: Highbar, state: Any, thread_id: object) -> None:
        session_id = None if thread_id is None else str(thread_id)  # as a checkpointer keeps it
        super().__init__(hb, session_id=session_id, message=lambda: _message(state), reply=_reply)
        self.chain_id: UUID | None = None

    def saw(self, output: object) -> None:
        """Ignore a stream's chunks, which may come from any node or sub-agent."""

    def end_chain(self, chain_id: UUID, state: object) -> None:
        if chain_id == self.chain_id:
            super().saw(state)


def start_chain(chain_id: UUID) -> None:
    """The first chain in a run is the graph itself."""
    run = AgentRun.current()
    if isinstance(run, GraphRun) and run.chain_id is None:
        run.chain_id = chain_id


def end_chain(chain_id: UUID, state: object) -> None:
    run = AgentRun.current()
    if isinstance(run, GraphRun):
        run.end_chain(chain_id, state)


def follow_graphs(find_highbar: FindHighbar) -> None:
    """Patch LangGraph permanently, if it is installed. A run that no handler records is unchanged.

    A callback could begin a turn, but could not remove it from its caller's context afterwards.
    """
    with guard("follow LangGraph's runs"):
        if find_spec("langgraph") is not None and find_spec("langgraph.pregel") is not None:
            from langgraph.pregel import Pregel

            _wrap_once(Pregel, find_highbar)


@functools.cache
def _wrap_once(graph_class: Any, find_highbar: FindHighbar) -> None:
    ensure_config = sys.modules[graph_class.__module__].ensure_config
    graph_class.stream = _followed(graph_class.stream, ensure_config, find_highbar)
    graph_class.astream = _followed(graph_class.astream, ensure_config, find_highbar)


def _followed(original: Function, ensure_config: Function, find_highbar: FindHighbar) -> Function:
    @functools.wraps(original)
    def stream(graph: Any, /, input: Any, config: Any = None, **options: Any) -> Any:
        chunks = original(graph, input, config, **options)
        with guard("follow a graph's run"):
            merged = ensure_config(graph.config, config)
            callbacks: Any = merged.get("callbacks") or []
            hb = find_highbar(getattr(callbacks, "handlers", callbacks))
            if hb is not None:
                thread_id = merged.get("configurable", {}).get("thread_id")
                return GraphRun(hb, input, thread_id).stream(chunks)
        return chunks

    return stream


def _messages(state: Any) -> list[Any]:
    """Return the messages in a state, a plain list, or a `Command`'s update."""
    if not isinstance(state, Mapping) and hasattr(state, "resume"):
        state = getattr(state, "update", state)
    messages = state if isinstance(state, list) else get_field(state, "messages")
    if messages is None:
        return []
    return messages if isinstance(messages, list) else [messages]


def _message(state: Any) -> str | None:
    if isinstance(state, str):
        return state
    for each in reversed(_messages(state)):
        message = _as_message(each)
        if isinstance(message, HumanMessage):
            return str(message.text) or None
    return None


def _reply(state: Any) -> str | None:
    if isinstance(state, str):
        return state
    last = next(map(_as_message, _messages(state)[-1:]), None)
    if isinstance(last, AIMessage) and not last.tool_calls:
        return str(last.text) or None
    return None


def _as_message(value: Any) -> BaseMessage | None:
    try:
        return convert_to_messages([value])[0]
    except (KeyError, NotImplementedError, TypeError, ValueError):  # a state may hold anything
        return None
