"""Ways to break highbar, and a pytest plugin that runs a suite with one of them in place.

    PYTHONPATH=tests pytest -p conformance.faults --fault=redact_is_ignored tests/conformance

A fault patches public names only, so that it outlives changes inside the packages.
"""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple

import pytest

from highbar import Highbar
from highbar.adapter import Interceptor

NOTICED = "an assertion failed in"  # begins a line of the output, before the test's id


def record_llm_writes_nothing(monkeypatch):
    monkeypatch.setattr(Highbar, "record_llm", lambda self, **facts: None)


def call_id_is_dropped(monkeypatch):
    real = Highbar.start_call

    def start_call(self, *args, call_id=None, **options):
        return real(self, *args, **options)

    monkeypatch.setattr(Highbar, "start_call", start_call)


def arguments_are_as_sent(monkeypatch):
    def call(self, spec, function, /, *args, **kwargs):
        self.current_call.result = "unseen"
        return function(*args, **kwargs)

    monkeypatch.setattr(Interceptor, "call", call)


def declarations_never_end(monkeypatch):
    monkeypatch.setattr(Interceptor, "declare", lambda self, *specs: declare(self.hb, specs))


def declare(hb, specs):
    hb.declare(*[spec.name for spec in specs])


def redact_is_ignored(monkeypatch):
    real = Highbar.__init__

    def init(self, *args, redact=(), **options):
        real(self, *args, **options)

    monkeypatch.setattr(Highbar, "__init__", init)


def break_sync_decorator(monkeypatch, run):
    """Have each sync function under `@hb.tool` called as `run(call)`. It records as before."""
    real = Highbar.tool

    def tool(self, fn=None, **options):
        if fn is None:
            return functools.partial(tool, self, **options)
        traced = real(self, fn, **options)
        if inspect.iscoroutinefunction(traced):
            return traced

        @functools.wraps(traced)
        def broken(*args, **kwargs):
            return run(lambda: traced(*args, **kwargs))

        return broken

    monkeypatch.setattr(Highbar, "tool", tool)


def decorator_returns_none(monkeypatch):
    def drop_result(call):
        call()

    break_sync_decorator(monkeypatch, drop_result)


def decorator_swallows_exceptions(monkeypatch):
    def swallow(call):
        try:
            return call()
        except Exception:
            return None

    break_sync_decorator(monkeypatch, swallow)


def dispatcher_replies_with_wrong_text(monkeypatch):
    from highbar_openai import Dispatcher  # installed only where its stack is tested

    real = Dispatcher.dispatch

    def dispatch(self, response):
        return [{**reply, "content": "OK"} for reply in real(self, response)]

    monkeypatch.setattr(Dispatcher, "dispatch", dispatch)


class Fault(NamedTuple):
    inject: Callable
    stack: str  # the smallest that shows it
    noticed_in: str  # the file whose cases are the first to fail

    @property
    def name(self):
        return self.inject.__name__


FAULTS = [
    Fault(record_llm_writes_nothing, "core", "test_tool_model_calls.py"),
    Fault(call_id_is_dropped, "core", "test_tool_model_calls.py"),
    Fault(arguments_are_as_sent, "openai-agents", "test_tool_functions.py"),
    Fault(declarations_never_end, "pydantic-ai", "test_tool_functions.py"),
    Fault(redact_is_ignored, "core", "test_tool_secrets.py"),
    Fault(decorator_returns_none, "core", "test_tool_outcomes.py"),
    Fault(decorator_swallows_exceptions, "core", "test_tool_outcomes.py"),
    Fault(dispatcher_replies_with_wrong_text, "openai", "test_tool_outcomes.py"),
]


def pytest_addoption(parser):
    parser.addoption("--fault", choices=[fault.name for fault in FAULTS], help="break highbar")


@pytest.fixture(autouse=True)
def inject_fault(pytestconfig, monkeypatch):
    for fault in FAULTS:
        if fault.name == pytestconfig.getoption("fault"):
            fault.inject(monkeypatch)


def pytest_exception_interact(call, report):
    """Tell a case that noticed from a crash, a broken fixture or an error in collection."""
    if call.when == "call" and call.excinfo.errisinstance((AssertionError, pytest.fail.Exception)):
        print(f"\n{NOTICED} {report.nodeid}")
