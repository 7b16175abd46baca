"""One Pydantic AI tool call, as an agent's run makes it, with no model call around it."""

import asyncio
from collections.abc import Callable

from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart
from pydantic_ai.models.test import TestModel
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import CombinedToolset
from workloads import RESULTS

import highbar
import highbar_pydantic_ai


async def get_order(order_id: str) -> object:
    return RESULTS["small"]


def finish(coroutine):
    """Run a coroutine in which nothing waits."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("the tool call waited")


def set_up(hb: highbar.Highbar | None) -> Callable[[], object]:
    """`instrument` covers the process, so call `tear_down` before timing an untraced action."""
    toolset = FunctionToolset([get_order])
    if hb is not None:
        highbar_pydantic_ai.instrument(hb, tools=toolset)
    ctx = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = asyncio.run(ToolManager(CombinedToolset([toolset])).for_run_step(ctx))
    request = ToolCallPart("get_order", '{"order_id": "1042"}', "call_1")
    return lambda: finish(manager.handle_call(request))


def tear_down() -> None:
    highbar_pydantic_ai.uninstrument()
