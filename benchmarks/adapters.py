"""What each adapter adds to a request or a tool call, with no server or network in between."""

import functools
import importlib
import io
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from wsgiref.util import setup_testing_defaults

import django.http
import flask
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import path
from langchain_core.tools import tool
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from workloads import RESULTS, cpu_us, tool_returning

import highbar
import highbar_flask
import highbar_langchain
import highbar_openai

Action = Callable[[], object]

ROUNDS, CALLS = 30, 100
REPLY = RESULTS["small"]
FOLDER = tempfile.TemporaryDirectory()
TRACE = Path(FOLDER.name, "trace.jsonl")

os.environ.update(LANGSMITH_TRACING_V2="false")
hb = highbar.Highbar(TRACE)
urlpatterns = [path("", lambda request: django.http.JsonResponse(REPLY))]


def asgi_request(app: Any) -> None:
    async def send(message: object) -> None:
        pass

    scope = {"type": "http", "method": "GET", "path": "/", "headers": [(b"x-highbar-test", b"t")]}
    next(app(scope, None, send).__await__(), None)  # nothing in it waits


def wsgi_request(app: Any) -> None:
    environ = {"HTTP_X_HIGHBAR_TEST": "t", "wsgi.input": io.BytesIO()}
    setup_testing_defaults(environ)
    body = app(environ, lambda status, headers: None)
    list(body)
    body.close()


def on_starlette(traced: bool) -> Action:
    async def endpoint(request: object) -> JSONResponse:
        return JSONResponse(REPLY)

    app = Starlette(routes=[Route("/", endpoint)])
    return functools.partial(asgi_request, highbar.asgi.Middleware(app, hb) if traced else app)


def on_flask(traced: bool) -> Action:
    app = flask.Flask(__name__)
    app.get("/")(lambda: REPLY)
    if traced:
        highbar_flask.Tracing(app, hb=hb)
    return functools.partial(wsgi_request, app)


def on_django(traced: bool) -> Action:
    if not settings.configured:
        settings.configure(ROOT_URLCONF=__name__, HIGHBAR=f"{__name__}.hb", ALLOWED_HOSTS=["*"])
    settings.MIDDLEWARE = ["highbar_django.Middleware"] if traced else []
    return functools.partial(wsgi_request, get_wsgi_application())


def on_langchain(traced: bool) -> Action:
    get_order = tool(tool_returning(REPLY), description="Look up an order.")
    handlers = [highbar_langchain.CallbackHandler(hb, tools=[get_order])] if traced else []
    return functools.partial(get_order.invoke, {"order_id": "1042"}, {"callbacks": handlers})


def on_openai(traced: bool) -> Action:
    get_order = tool_returning(REPLY)
    function = {"name": "get_order", "arguments": '{"order_id": "1042"}'}
    if not traced:  # the funnel that people write by hand
        return lambda: json.dumps(get_order(**json.loads(function["arguments"])))
    call = {"id": "call_1", "type": "function", "function": function}
    return functools.partial(highbar_openai.Dispatcher(hb, [get_order]).dispatch, call)


STACKS = {
    "Starlette request": (on_starlette, b'"status":200'),
    "Flask request": (on_flask, b'"status":200'),
    "Django request": (on_django, b'"status":200'),
    "LangChain tool call": (on_langchain, b'"type":"tool",'),
    "OpenAI tool call": (on_openai, b'"type":"tool",'),
}
PROCESS_WIDE = {
    "Agents SDK tool call": "openai_agents",
    "Anthropic runner's tool call": "anthropic",
    "MCP client's tool call": "mcp",
    "Pydantic AI tool call": "pydantic_ai",
    "OpenTelemetry span for a recorded call": "otel",
}


def each_us(action: Action) -> float:
    return cpu_us(lambda: [action() for _ in range(CALLS)]) / CALLS


def time_in_turns(actions: list[Action]) -> list[float]:
    rounds = ([each_us(action) for action in actions] for _ in range(ROUNDS))
    return [min(times) for times in zip(*rounds, strict=True)]


def time_process_wide(module: Any) -> list[float]:
    """Such an adapter is on or off for the whole process, so the bare run comes first."""
    times = time_in_turns([module.set_up(None)]) + time_in_turns([module.set_up(hb)])
    module.tear_down()
    return times


def report(label: str, times: list[float], evidence: bytes) -> float:
    """Print a row, and return the microseconds that the adapter added."""
    bare, traced = times
    recorded = TRACE.read_bytes().count(evidence)
    TRACE.write_bytes(b"")
    if recorded != ROUNDS * CALLS:
        sys.exit(f"{label}: recorded {recorded} of {ROUNDS * CALLS}")
    print(f"| {label} | {bare:.0f} µs | {traced - bare:.0f} µs | {traced / bare:.2f} |")
    return traced - bare


if __name__ == "__main__":
    print("| | bare | added | ratio |\n|---|---:|---:|---:|")
    added = {}
    for label, (set_up, evidence) in STACKS.items():
        added[label] = report(label, time_in_turns([set_up(False), set_up(True)]), evidence)
    missed = []
    for label, name in PROCESS_WIDE.items():
        times = time_process_wide(importlib.import_module(f"adapter_{name}"))
        if report(label, times, b'"type":"tool",') > 2 * added["LangChain tool call"]:
            missed.append(label)
    sys.exit(f"over twice what LangChain's adds: {missed}" if missed else 0)
