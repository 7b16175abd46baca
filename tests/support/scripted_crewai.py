"""A scripted model for CrewAI, which asks for tools natively or in its text."""

import json

import crewai
from crewai.events.event_listener import event_listener

from conformance.tool_drivers import CACHE_TOKENS, INPUT_TOKENS, MODEL, OUTPUT_TOKENS

event_listener.formatter.verbose = False  # it prints from threads, past pytest's capture

USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "cached_prompt_tokens": CACHE_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
}


class ScriptedLLM(crewai.BaseLLM):
    """Each step is a list of `(name, args, id)`. After the last, it answers "Done."."""

    steps: list
    is_native: bool = True
    #: The messages of the latest call.
    heard: list = []  # noqa: RUF012

    def __init__(self, *steps, **options):
        super().__init__(model=MODEL, steps=list(steps), **options)

    def supports_function_calling(self):
        return self.is_native

    def call(self, messages, tools=None, *args, **kwargs):
        self.heard = list(messages)
        self._track_token_usage_internal(USAGE)
        step = self.steps.pop(0) if self.steps else []
        if not step:
            return "Done." if tools else "Thought: I know.\nFinal Answer: Done."
        if not self.is_native:
            ((name, arguments, _),) = step
            return f"Thought: Next.\nAction: {name}\nAction Input: {json.dumps(arguments)}"
        return [
            {"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments, call_id in step
        ]


def agent_of(llm, *tools, role="clerk", **options):
    return crewai.Agent(
        role=role, goal="Help", backstory="None", llm=llm, tools=[*tools], **options
    )
