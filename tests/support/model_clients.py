"""One model call through a real client, for tests in which no request reaches a provider."""

import json
from functools import cache

import pytest

from support.processes import free_port

#: The library for each API.
CLIENTS = {"chat": "openai", "responses": "openai", "messages": "anthropic"}
HELLO = [{"role": "user", "content": "Hello"}]


def _options(strict):
    url = f"http://127.0.0.1:{free_port()}/v1"
    return {"base_url": url, "api_key": "none", "_strict_response_validation": strict}


@cache
def openai_client(strict=False):
    return pytest.importorskip("openai").OpenAI(**_options(strict))


@cache
def anthropic_client(strict=False):
    return pytest.importorskip("anthropic").Anthropic(**_options(strict))


def ask(api, stream=False, *tools):
    """Return the reply's text, or each call's name and arguments. The client validates it."""
    if api == "chat":
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        resource = openai_client(strict=True).chat.completions
        reply = _send(resource, stream and "get_final_completion", messages=HELLO, tools=offered)
        message = reply.choices[0].message
        functions = [each.function for each in message.tool_calls or ()]
        return message.content or [(each.name, json.loads(each.arguments)) for each in functions]
    if api == "responses":
        offered = [{"type": "function", "name": name} for name in tools]
        resource = openai_client(strict=True).responses
        reply = _send(resource, stream and "get_final_response", input=HELLO, tools=offered)
        return reply.output_text or [
            (each.name, json.loads(each.arguments)) for each in reply.output
        ]
    offered = [{"name": name, "input_schema": {"type": "object"}} for name in tools]
    resource = anthropic_client(strict=True).messages
    reply = _send(
        resource, stream and "get_final_message", messages=HELLO, tools=offered, max_tokens=9
    )
    if reply.stop_reason == "end_turn":
        return reply.content[0].text
    return [(each.name, each.input) for each in reply.content]


def _send(resource, final, **keywords):
    """`final` names the method that gives a stream's whole reply, or is false for no stream."""
    if not final:
        return resource.create(model="m", **keywords)
    with resource.stream(model="m", **keywords) as events:
        return getattr(events, final)()
