"""One agent on every client stack. Each is a function of whether to stream, and returns its answer.

The clients are built at import, for the provider at PROVIDER_URL.
"""

import asyncio
import json
import os
from functools import partial

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import highbar
import highbar_langchain
import highbar_openai

QUESTION = "Where are 1042 and 1043?"
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
OPENAI = {"base_url": f"{os.environ['PROVIDER_URL']}/v1", "api_key": "none"}
ANTHROPIC = {"base_url": os.environ["PROVIDER_URL"], "api_key": "none"}

agents.set_tracing_disabled(True)
hb = highbar.Highbar()
hb.declare("refund")
sync_openai, async_openai = openai.OpenAI(**OPENAI), openai.AsyncOpenAI(**OPENAI)
sync_anthropic = anthropic.Anthropic(**ANTHROPIC)
async_anthropic = anthropic.AsyncAnthropic(**ANTHROPIC)


@hb.tool
def get_order(order_id: str) -> str:
    """Look an order up."""
    return f"{order_id} is in transit"


# The raw clients. A conversation yields each request's keywords, and is sent the reply.


def chat(run_calls):
    messages = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": {"name": "get_order", "parameters": SCHEMA}}]
    while True:
        reply = yield {"messages": messages, "tools": tools}
        results = run_calls(reply)
        if not results:
            return reply.choices[0].message.content
        messages += [reply.choices[0].message, *results]


def run_chat_calls(reply):
    results = []
    for asked in reply.choices[0].message.tool_calls or ():
        result = get_order(**json.loads(asked.function.arguments))
        results.append({"role": "tool", "tool_call_id": asked.id, "content": result})
    return results


def responses():
    items = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "name": "get_order", "parameters": SCHEMA}]
    while True:
        reply = yield {"input": items, "tools": tools}
        if reply.output_text:
            return reply.output_text
        items += reply.output
        for asked in reply.output:
            result = get_order(**json.loads(asked.arguments))
            items.append(
                {"type": "function_call_output", "call_id": asked.call_id, "output": result}
            )


def messages():
    history = [{"role": "user", "content": QUESTION}]
    tools = [{"name": "get_order", "input_schema": SCHEMA}]
    while True:
        reply = yield {"messages": history, "tools": tools, "max_tokens": 100}
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": asked.id, "content": get_order(**asked.input)}
            for asked in reply.content
        ]
        history.append({"role": "assistant", "content": reply.content})
        history.append({"role": "user", "content": results})


def talk(begin, resource, final, stream):
    conversation, reply = begin(), None
    while True:
        try:
            keywords = conversation.send(reply)
        except StopIteration as end:
            return end.value
        if stream:
            with resource.stream(model="m", **keywords) as events:
                reply = getattr(events, final)()
        else:
            reply = resource.create(model="m", **keywords)


async def talk_async(begin, resource, final, stream):
    conversation, reply = begin(), None
    while True:
        try:
            keywords = conversation.send(reply)
        except StopIteration as end:
            return end.value
        if stream:
            async with resource.stream(model="m", **keywords) as events:
                reply = await getattr(events, final)()
        else:
            reply = await resource.create(model="m", **keywords)


# Frameworks


def langchain(agent, config, stream):
    question = {"messages": [("user", QUESTION)]}
    if not stream:
        return agent.invoke(question, config)["messages"][-1].text
    pieces = agent.stream(question, config, stream_mode="messages")
    return "".join(piece.text for piece, _ in pieces if piece.type != "tool")


async def langchain_async(agent, config, stream):
    question = {"messages": [("user", QUESTION)]}
    if not stream:
        return (await agent.ainvoke(question, config))["messages"][-1].text
    pieces = agent.astream(question, config, stream_mode="messages")
    return "".join([piece.text async for piece, _ in pieces if piece.type != "tool"])


def agents_sdk(agent, stream):
    if stream:  # it streams only to async code
        return asyncio.run(agents_sdk_async(agent, stream))
    return agents.Runner.run_sync(agent, QUESTION).final_output


async def agents_sdk_async(agent, stream):
    if not stream:
        return (await agents.Runner.run(agent, QUESTION)).final_output
    result = agents.Runner.run_streamed(agent, QUESTION)
    async for _ in result.stream_events():
        pass
    return result.final_output


def pydantic(agent, stream):
    if stream:
        return "".join(agent.run_stream_sync(QUESTION).stream_text(delta=True))
    return agent.run_sync(QUESTION).output


async def pydantic_async(agent, stream):
    if not stream:
        return (await agent.run(QUESTION)).output
    async with agent.run_stream(QUESTION) as result:
        return await result.get_output()


#: By name, the sync agent and the async one.
STACKS = {}


def add_raw(name, begin, resource, async_resource, final):
    STACKS[name] = (
        partial(talk, begin, resource, final),
        partial(talk_async, begin, async_resource, final),
    )


def add_framework(name, run, run_async, *args):
    STACKS[name] = partial(run, *args), partial(run_async, *args)


completions = sync_openai.chat.completions, async_openai.chat.completions, "get_final_completion"
add_raw("chat", partial(chat, run_chat_calls), *completions)
add_raw(
    "chat_adapter", partial(chat, highbar_openai.Dispatcher(hb, [get_order]).dispatch), *completions
)
add_raw("responses", responses, sync_openai.responses, async_openai.responses, "get_final_response")
add_raw(
    "anthropic", messages, sync_anthropic.messages, async_anthropic.messages, "get_final_message"
)

for name, use_responses_api, config in [
    ("langchain", False, {}),
    ("langchain_adapter", False, {"callbacks": [highbar_langchain.CallbackHandler(hb)]}),
    ("langchain_responses_adapter", True, {"callbacks": [highbar_langchain.CallbackHandler(hb)]}),
]:
    model = ChatOpenAI(model="m", use_responses_api=use_responses_api, **OPENAI)
    add_framework(name, langchain, langchain_async, create_agent(model, [get_order]), config)

for name, model in {
    "agents_chat": agents.OpenAIChatCompletionsModel("m", async_openai),
    "agents_responses": agents.OpenAIResponsesModel("m", async_openai),
}.items():
    agent = agents.Agent("shop", model=model, tools=[agents.function_tool(get_order)])
    add_framework(name, agents_sdk, agents_sdk_async, agent)

provider = OpenAIProvider(openai_client=async_openai)
for name, model in {
    "pydantic_chat": OpenAIChatModel("m", provider=provider),
    "pydantic_responses": OpenAIResponsesModel("m", provider=provider),
    "pydantic_anthropic": AnthropicModel(
        "m", provider=AnthropicProvider(anthropic_client=async_anthropic)
    ),
}.items():
    add_framework(name, pydantic, pydantic_async, pydantic_ai.Agent(model, tools=[get_order]))
