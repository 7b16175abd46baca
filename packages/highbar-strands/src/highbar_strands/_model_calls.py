"""Recording model calls. Strands gives every provider's reply the shape of Bedrock's Converse."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from time import perf_counter
from typing import Any

from highbar import Highbar
from highbar.adapter import Interceptor, guard
from highbar.providers import ToolRequest, get_field, withdraw_request

Events = AsyncGenerator[Any, None]


def stream(
    interceptor: Interceptor, original: Callable[..., Events], proxy: Any, /, *args: Any, **kw: Any
) -> Events:
    events, signal = original(proxy, *args, **kw), kw.get("cancel_signal")
    if not interceptor.hb.active or (signal is not None and signal.is_set()):
        return events
    return _ModelCall(interceptor.hb, proxy, is_for_output=False).follow(events)


def structured_output(
    interceptor: Interceptor, original: Callable[..., Events], proxy: Any, /, *args: Any, **kw: Any
) -> Events:
    events = original(proxy, *args, **kw)
    if not interceptor.hb.active:
        return events
    return _ModelCall(interceptor.hb, proxy, is_for_output=True).follow(events)


class _ModelCall:
    def __init__(self, hb: Highbar, proxy: Any, is_for_output: bool) -> None:
        self._hb = hb
        self._proxy = proxy
        self._is_for_output = is_for_output
        self._started_at = perf_counter()
        self._is_recorded = False
        self._usage: dict[str, int] = {}
        #: By id, each request with its arguments as the model wrote them.
        self._written: dict[Any, dict[str, Any]] = {}

    async def follow(self, events: Events) -> Events:
        try:
            async with aclosing(events):
                async for event in events:
                    with guard("read a model's reply", on_failure=self._hb.record_gap):
                        self._read(event)
                    yield event
        except BaseException as error:
            self._record(list(self._written.values()), error)
            raise
        self._record(list(self._written.values()))

    def _read(self, event: dict[str, Any]) -> None:
        # Not the last event's usage, which is zero where the provider has stated none.
        self._usage = get_field(event, "event", "metadata", "usage") or self._usage
        if use := event.get("current_tool_use"):
            self._written[use.get("toolUseId")] = dict(use)
        if "stop" in event:
            reason, message = event["stop"][:2]
            uses = [block["toolUse"] for block in message["content"] if "toolUse" in block]
            # Strands turns arguments that are no JSON into {}, and drops what a guardrail blocks.
            uses = [u if u["input"] else self._written.get(u["toolUseId"], u) for u in uses]
            error = "The run was cancelled" if reason == "cancelled" else None
            self._record(uses or list(self._written.values()), error)
        elif "output" in event:
            self._record([])

    def _record(self, uses: list[dict[str, Any]], error: object = None) -> None:
        if self._is_recorded:
            return
        self._is_recorded, config = True, None
        with guard("read a model's settings", on_failure=self._hb.record_gap):
            config = self._proxy._model.get_config()
            for name in _provider_tools(config):
                self._hb.record_gap(f"Strands does not report when the provider runs {name}", name)
        with guard("record a model call", on_failure=self._hb.record_gap):
            asked = [ToolRequest(u["name"], u["input"] or {}, u["toolUseId"]) for u in uses]
            self._hb.record_llm(
                model=get_field(config, "model_id"),
                input_tokens=_input_tokens(self._usage),
                output_tokens=self._usage.get("outputTokens"),
                cache_tokens=self._usage.get("cacheReadInputTokens"),
                latency_ms=(perf_counter() - self._started_at) * 1000,
                error=None if isinstance(error, GeneratorExit) else error,
                requested=[each.as_requested() for each in asked],
            )
            for each in asked if self._is_for_output else ():
                withdraw_request(self._hb, each.name, each.call_id)


def _input_tokens(usage: dict[str, int]) -> int | None:
    """Some providers count cached tokens apart. As for Strands itself, the total tells which."""
    sent = usage.get("inputTokens")
    if sent is None or sent + usage.get("outputTokens", 0) == usage.get("totalTokens"):
        return sent
    return sent + usage.get("cacheReadInputTokens", 0) + usage.get("cacheWriteInputTokens", 0)


def _provider_tools(config: Any) -> Iterator[str]:
    for path in (["anthropic_tools"], ["params", "tools"]):
        for tool in get_field(config, *path) or ():
            kind = get_field(tool, "type")
            if kind not in (None, "function", "custom"):
                yield get_field(tool, "name") or kind.partition("_preview")[0]
    for tool in get_field(config, "gemini_tools") or ():
        yield from tool.model_dump(exclude_none=True)
