"""Recording model calls. CrewAI's events will not do: they come late, in other threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from crewai.agents import parser
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities import agent_utils, string_utils

from highbar import Highbar
from highbar.adapter import Interceptor, guard
from highbar.providers import structured

Method = Callable[..., Any]


@dataclass
class _ModelCall:
    #: Whether an agent will look for an action in the reply's text.
    is_parsed: bool
    reply: Any = None
    usage: UsageMetrics = field(default_factory=UsageMetrics)
    #: Whether it had another `call` do the work, as a subclass or a wrapper does.
    has_delegated: bool = False


_current: ContextVar[_ModelCall | None] = ContextVar("highbar_crewai.model", default=None)


def call(interceptor: Interceptor, original: Method, llm: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _recording(interceptor.hb, llm, kwargs) as current:
        current.reply = original(llm, *args, **kwargs)
    return current.reply


async def acall(
    interceptor: Interceptor, original: Method, llm: Any, /, *args: Any, **kwargs: Any
) -> Any:
    with _recording(interceptor.hb, llm, kwargs) as current:
        current.reply = await original(llm, *args, **kwargs)
    return current.reply


def track_usage(interceptor: Interceptor, original: Method, llm: Any, /, usage_data: Any) -> Any:
    with guard("read a model call's tokens"):
        current, usage = _current.get(), UsageMetrics.from_provider_dict(usage_data)
        if current is not None and usage is not None:
            current.usage.add_usage_metrics(usage)
    return original(llm, usage_data)


@contextmanager
def _recording(hb: Highbar, llm: Any, options: dict[str, Any]) -> Iterator[_ModelCall]:
    is_parsed = options.get("from_agent") is not None and not options.get("tools")
    if outer := _current.get():
        outer.has_delegated, is_parsed = True, is_parsed or outer.is_parsed
    current, started_at, error = _ModelCall(is_parsed), perf_counter(), None
    token = _current.set(current)
    try:
        yield current
    except BaseException as failure:
        error = failure
        raise
    finally:
        with suppress(ValueError):  # a coroutine that is collected is closed anywhere
            _current.reset(token)
        with guard("record a model call", on_failure=hb.record_gap):
            usage = current.usage
            is_counted = usage.total_tokens > 0  # CrewAI has zeros where it was told nothing
            if hb.active and (is_counted or not current.has_delegated):
                hb.record_llm(
                    model=llm.model,
                    provider=llm.provider,
                    input_tokens=usage.prompt_tokens if is_counted else None,
                    output_tokens=usage.completion_tokens if is_counted else None,
                    cache_tokens=usage.cached_prompt_tokens or None,
                    latency_ms=(perf_counter() - started_at) * 1000,
                    error=error,
                    requested=_requests_in(current),
                )


def _requests_in(current: _ModelCall) -> list[dict[str, Any]]:
    reply = current.reply
    if isinstance(reply, list) and agent_utils.is_tool_call_list(reply):
        return list(filter(None, map(read_request, reply)))
    if isinstance(reply, str) and current.is_parsed:
        action = agent_utils.format_answer(reply)
        if isinstance(action, parser.AgentAction):
            name = string_utils.sanitize_tool_name(action.tool)
            return [{"fn": name, "args": structured(action.tool_input or {})}]
    return []


def read_request(tool_call: Any) -> dict[str, Any] | None:
    """Read a native tool call of any provider's as CrewAI does, less an id that it makes up."""
    found = agent_utils.extract_tool_call_info(tool_call)
    if found is None:
        return None
    call_id, name, args = found
    is_made_up = call_id == f"call_{id(tool_call)}"
    return {"fn": name, "args": structured(args), "call_id": None if is_made_up else call_id}
