"""One tracer in a process of its own, which times the rounds that `peers.py` asks for.

Each set-up takes a file, the URL of a stub on loopback, and whether tracing is on. It returns a
decorator for a tool, and a function that flushes.
"""

import functools
import itertools
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from workloads import RESULTS, Tool, cpu_us, tool_returning

SetUp = tuple[Callable[[Tool], Tool], Callable[[], object]]


def _plain(value: Any) -> Any:
    return getattr(value, "__dict__", None) or str(value)


def floor(path: str, url: str, on: bool) -> SetUp:
    """One C JSON encode of a ready-made record, and one append to an open file."""
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    encode = json.encoder.c_make_encoder(
        None, _plain, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, False
    )

    def decorate(tool: Tool) -> Tool:
        args = {"order_id": "", "limit": 10, "verbose": True}
        record = {"v": 1, "type": "tool", "fn": "get_order", "args": args, "result": tool("")}
        record |= dict.fromkeys(("ts", "started_at", "ended_at"), 1798220888.993245)
        record["context"] = {"test": "benchmark-0001"}

        def write(order_id: str, limit: int, verbose: bool) -> None:
            args["order_id"] = order_id
            os.write(fd, ("".join(encode(record, 0)) + "\n").encode())

        return write if on else tool

    return decorate, int


def highbar(path: str, url: str, on: bool) -> SetUp:
    """Ours or the PyPI SDK, whichever this environment has."""
    import highbar

    hb = highbar.Highbar(path if on else None)
    turn = hb.turn(test="benchmark-0001")
    turn.__enter__()
    return hb.tool, lambda: turn  # the reference keeps the turn open


def _to_file(path: str) -> Any:
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    out = open(path, "a")  # noqa: SIM115 (open for as long as the process lives)
    exporter = ConsoleSpanExporter(out=out, formatter=lambda s: s.to_json(indent=None) + "\n")
    return BatchSpanProcessor(exporter)


def opentelemetry(path: str, url: str, on: bool) -> SetUp:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import NoOpTracer

    provider = TracerProvider()
    provider.add_span_processor(_to_file(path))
    tracer = provider.get_tracer("benchmark") if on else NoOpTracer()

    def decorate(tool: Tool) -> Tool:
        @functools.wraps(tool)
        def traced(*args: Any, **kwargs: Any) -> Any:
            with tracer.start_as_current_span(tool.__name__) as span:
                if span.is_recording():
                    span.set_attribute("input", json.dumps([args, kwargs]))
                result = tool(*args, **kwargs)
                if span.is_recording():
                    span.set_attribute("output", json.dumps(result, default=_plain))
                return result

        return traced

    return decorate, provider.force_flush


def logfire(path: str, url: str, on: bool) -> SetUp:
    import logfire

    logfire.configure(
        send_to_logfire=False,
        console=False,
        metrics=False,
        additional_span_processors=[_to_file(path)] if on else [],
        sampling=None if on else logfire.SamplingOptions(head=0.0),
    )
    return logfire.instrument(record_return=True), logfire.force_flush


def langfuse(path: str, url: str, on: bool) -> SetUp:
    from langfuse import Langfuse, observe

    client = Langfuse(public_key="stub", secret_key="stub", base_url=url, tracing_enabled=on)
    return observe(as_type="tool"), client.flush


def langsmith(path: str, url: str, on: bool) -> SetUp:
    import langsmith

    client = langsmith.Client(api_url=url, api_key="stub")
    langsmith.configure(client=client, enabled=on)
    return langsmith.traceable(run_type="tool"), client.flush


def main(tracer: str, path: str, url: str, mode: str) -> None:
    decorate, flush = globals()[tracer](path, url, mode == "on")
    tools = {name: decorate(tool_returning(result)) for name, result in RESULTS.items()}
    numbers = itertools.count()

    def run(tool: Tool, order_ids: list[str]) -> None:
        for order_id in order_ids:
            tool(order_id, 10, verbose=True)
        flush()

    for line in sys.stdin:
        workload, calls = json.loads(line)
        order_ids = [f"ord_{next(numbers):07}" for _ in range(calls)]
        print(cpu_us(functools.partial(run, tools[workload], order_ids)) / calls, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
