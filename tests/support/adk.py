"""Running ADK agents on a model whose responses are given."""

import asyncio

from google.adk import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types


class Scripted(BaseLlm):
    """Each step is a response, several for a stream, or an exception. Then it answers."""

    model: str = "scripted"
    steps: list

    async def generate_content_async(self, llm_request, stream=False):
        step = self.steps.pop(0) if self.steps else says("Done.")
        for each in step if isinstance(step, list) else [step]:
            if isinstance(each, Exception):
                raise each
            yield each


def says(*parts, **fields):
    content = types.Content(role="model", parts=types.ModelContent(list(parts)).parts)
    return LlmResponse(content=content, **fields)


def asks(name, call_id=None, /, **args):
    return types.Part(function_call=types.FunctionCall(name=name, args=args, id=call_id))


def agent_that(*steps, name="shop", **options):
    steps = [says(step) if isinstance(step, types.Part) else step for step in steps]
    return Agent(name=name, model=Scripted(steps=steps), **options)


def runner_of(agent=None, **options):
    runner = InMemoryRunner(agent, **options)
    runner.auto_create_session = True
    return runner


def start(runner, message="Go.", **options):
    message = types.UserContent(message)
    return runner.run_async(user_id="ann", session_id="s1", new_message=message, **options)


def run(agent, message="Go.", **options):
    """Return the events of one run of an agent or a runner."""
    runner = agent if isinstance(agent, InMemoryRunner) else runner_of(agent)

    async def collect():
        try:
            return [event async for event in start(runner, message, **options)]
        finally:
            await runner.close()

    return asyncio.run(collect())


def replies(events):
    return [reply.response for event in events for reply in event.get_function_responses()]
