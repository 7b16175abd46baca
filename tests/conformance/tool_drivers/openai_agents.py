import asyncio
import inspect
import json

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    Runner,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import assistant_message, function_call

import highbar_openai_agents
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
    takes_injected,
)

set_tracing_disabled(True)


class AskingOnce(Model):
    model = MODEL

    def __init__(self, requests):
        self.output = [
            function_call(each.name, json.dumps(each.args), call_id=each.call_id)
            for each in requests
        ]

    async def get_response(self, *args, **kwargs):
        output, self.output = self.output, []
        usage = Usage(requests=1, input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)
        usage.input_tokens_details.cached_tokens = CACHE_TOKENS
        return ModelResponse(output or [assistant_message("Done.")], usage, response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


def with_context_first(function):
    """The SDK injects only into a first parameter, and the cases have `injected` last."""
    signature = inspect.signature(function)
    *others, injected = signature.parameters.values()

    def call(injected, *args):
        return function(*args, injected)

    async def acall(injected, *args):
        return await function(*args, injected)

    tool = acall if inspect.iscoroutinefunction(function) else call
    tool.__name__, tool.__doc__ = function.__name__, function.__doc__
    tool.__annotations__ = function.__annotations__
    tool.__signature__ = signature.replace(parameters=[injected, *others])
    return tool


class AgentsRunner(ToolDriver):
    name = "openai-agents"
    injected_type = RunContextWrapper
    validates = is_instrumented = runs_an_agent = has_sessions = True

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        functions = [with_context_first(f) if takes_injected(f) else f for f in functions]
        tools = [function_tool(f, strict_mode=False, use_docstring_info=False) for f in functions]
        self.agent = Agent(name="agent", tools=tools)
        if hb is None:
            highbar_openai_agents.uninstrument()
        else:
            highbar_openai_agents.instrument(hb, tools=self.agent)

    @staticmethod
    def secret_in(injected):
        return injected.context["credential"]

    def run(self, *requests):
        return asyncio.run(self.arun(*requests))

    async def arun(self, *requests):
        result = await Runner.run(
            self.agent,
            "Go.",
            context={"credential": INJECTED_SECRET},
            conversation_id=self.session,
            run_config=RunConfig(model=AskingOnce(requests), tracing_disabled=True),
        )
        items = [item for item in result.new_items if item.type == "tool_call_output_item"]
        return [item.output for item in items]

    def close(self):
        highbar_openai_agents.uninstrument()


DRIVERS = [AgentsRunner]
