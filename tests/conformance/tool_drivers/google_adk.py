import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import ClassVar

from google.adk.agents import LlmAgent
from google.adk.features import FeatureName, is_feature_enabled, override_feature_enabled
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import ToolContext
from google.genai import types

import highbar_google_adk
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
)

VALIDATION = FeatureName.FUNCTION_TOOL_ARG_VALIDATION


class Asking(BaseLlm):
    """Sends its requests, and then answers."""

    requests: list

    async def generate_content_async(self, llm_request, stream=False):
        calls = [types.FunctionCall(name=r.name, args=r.args, id=r.call_id) for r in self.requests]
        self.requests = []
        parts = [types.Part(function_call=call) for call in calls] or [types.Part(text="Done.")]
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=INPUT_TOKENS,
            cached_content_token_count=CACHE_TOKENS,
            candidates_token_count=OUTPUT_TOKENS,
        )
        yield LlmResponse(content=types.ModelContent(parts), usage_metadata=usage)


class Agent(ToolDriver):
    """With ADK's validation of arguments, which tests/highbar-google-adk leaves off."""

    name = "google-adk"
    injected_type = ToolContext
    validates = is_instrumented = runs_an_agent = has_sessions = True
    xfail: ClassVar = {
        "test_an_alias_has_the_value_of_its_parameter": "ADK takes no argument by its alias"
    }

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        self.agent = LlmAgent(name="agent", tools=list(functions))
        self.was_validating = is_feature_enabled(VALIDATION)
        override_feature_enabled(VALIDATION, True)
        if hb is not None:
            highbar_google_adk.instrument(hb, tools=self.agent)

    @staticmethod
    def secret_in(injected):
        return injected.state["secret"]

    def run(self, *requests):
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run(self.arun(*requests))
        with ThreadPoolExecutor(1) as pool:  # ADK runs a sync tool on its event loop
            return pool.submit(copy_context().run, self.run, *requests).result()

    async def arun(self, *requests):
        runner = Runner(
            app_name="app",
            agent=self.agent.clone({"model": Asking(model=MODEL, requests=list(requests))}),
            session_service=InMemorySessionService(),
            auto_create_session=True,
        )
        events = runner.run_async(
            user_id="ann",
            session_id=self.session or "",  # with none, ADK makes one up for this run
            new_message=types.UserContent("Go."),
            state_delta={"secret": INJECTED_SECRET},
        )
        replies = {r.id: r.response async for e in events for r in e.get_function_responses()}
        return [replies.get(request.call_id) for request in requests]  # a cancelled tool has none

    def close(self):
        override_feature_enabled(VALIDATION, self.was_validating)
        highbar_google_adk.uninstrument()


DRIVERS = [Agent]
