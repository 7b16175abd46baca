"""One request through the real google-genai or boto3 client, which is offered `refund`."""

import asyncio
import json

import pytest

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}


def gemini(url, stream=False, is_async=False, model="m"):
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key="none", vertexai=False, http_options={"base_url": url})
    tools = [{"function_declarations": [{"name": "refund", "parameters_json_schema": SCHEMA}]}]
    ask = {"model": model, "contents": "Hi", "config": {"tools": tools}}

    async def through_aiohttp():
        async with client.aio as aio:
            if stream:
                return [chunk async for chunk in await aio.models.generate_content_stream(**ask)]
            return [await aio.models.generate_content(**ask)]

    with client:
        if is_async:
            chunks = asyncio.run(through_aiohttp())
        elif stream:
            chunks = list(client.models.generate_content_stream(**ask))
        else:
            chunks = [client.models.generate_content(**ask)]
    return [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or ()]


def bedrock(url, stream=False, model="m"):
    boto3, config = pytest.importorskip("boto3"), pytest.importorskip("botocore.config")
    client = boto3.client(
        "bedrock-runtime",
        "us-east-1",
        endpoint_url=url,
        aws_access_key_id="none",
        aws_secret_access_key="none",
        config=config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy"),
    )
    ask = {"modelId": model, "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    ask["toolConfig"] = {
        "tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}}]
    }
    try:
        if not stream:
            blocks = client.converse(**ask)["output"]["message"]["content"]
            return [(each["toolUse"]["name"], each["toolUse"]["input"]) for each in blocks]
        _, start, delta, *_ = client.converse_stream(**ask)["stream"]
    finally:
        client.close()
    written = delta["contentBlockDelta"]["delta"]["toolUse"]["input"]
    return [(start["contentBlockStart"]["start"]["toolUse"]["name"], json.loads(written))]


WAYS = {
    "gemini": gemini,
    "gemini-stream": lambda url: gemini(url, stream=True),
    "gemini-async": lambda url: gemini(url, is_async=True),
    "gemini-async-stream": lambda url: gemini(url, stream=True, is_async=True),
    "bedrock": bedrock,
    "bedrock-stream": lambda url: bedrock(url, stream=True),
}
