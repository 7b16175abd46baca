"""The agent loop with no framework: `hb.tool` records each tool."""

from typing import Any

from shop import scripted_model, tools
from shop.tracing import hb

TOOLS = {tool.__name__: hb.tool(tool) for tool in tools.TOOLS}


def respond(message: str) -> str:
    hb.current_turn.message = message
    results: list[Any] = []
    while not isinstance(step := scripted_model.next_step(message, results), str):
        requested = [{"fn": name, "args": args} for name, args in step]
        hb.record_llm(model=scripted_model.NAME, requested=requested)
        results += [TOOLS[name](**args) for name, args in step]
    hb.record_llm(model=scripted_model.NAME)
    hb.current_turn.response = step
    return step
