"""The base of drivers whose host talks to the model itself, so that no adapter sees a response."""

import asyncio

from conformance.tool_drivers import CACHE_TOKENS, INPUT_TOKENS, MODEL, OUTPUT_TOKENS, ToolDriver


class OwnLoop(ToolDriver):
    """Reports each response with `hb.record_llm`. A subclass says how one tool is called."""

    def call(self, request):
        raise NotImplementedError

    async def acall(self, request):
        raise NotImplementedError

    def run(self, *requests):
        self.record_response(requests)
        return [self.call(request) for request in requests]

    async def arun(self, *requests):
        self.record_response(requests)
        return await asyncio.gather(*map(self.acall, requests))

    def record_response(self, requests):
        if self.hb is None:
            return
        self.hb.record_llm(
            model=MODEL,
            input_tokens=INPUT_TOKENS,
            cache_tokens=CACHE_TOKENS,
            output_tokens=OUTPUT_TOKENS,
            requested=[{"fn": r.name, "args": r.args, "call_id": r.call_id} for r in requests],
        )
