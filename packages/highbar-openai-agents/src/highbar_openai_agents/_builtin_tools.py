"""Calls of the shell, patch and custom tools, which run in this process."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar, Token
from functools import partial
from types import SimpleNamespace
from typing import Any

from highbar import Call, Highbar, Refused
from highbar.adapter import Interceptor, ToolSpec, guard, refusal_reply
from highbar.providers import command_error, read_item, structured

from ._calls import as_dict, copy_with

# Where the SDK's description of a call keeps the tool, and where that tool keeps its code.
_CODE_FIELDS = {
    "shell_tool": "executor",
    "local_shell_tool": "executor",
    "custom_tool": "on_invoke_tool",
    "apply_patch_tool": "editor",
}
_EDITOR_METHODS = ("create_file", "update_file", "delete_file")

_running: ContextVar[Call | None] = ContextVar("highbar_builtin_tool", default=None)


class Unknown:
    """A value that cannot be known. Core records it as "<Unknown>", and marks it degraded."""


class _Hooks:
    """The run's hooks, by which the SDK tells us that a call is approved and about to run."""

    def __init__(self, hooks: Any, on_start: Callable[[], None]) -> None:
        self._hooks = hooks
        self._on_start = on_start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def on_tool_start(self, *args: Any) -> Any:
        # Not async: the SDK awaits hooks in other tasks, and the call must begin in the tool's.
        self._on_start()
        return self._hooks.on_tool_start(*args)


async def execute(
    interceptor: Interceptor,
    original: Callable[..., Any],
    cls: type,
    *,
    call: Any,
    hooks: Any,
    **options: Any,
) -> Any:
    """Trace a shell, patch or custom tool. `call` is the SDK's description of what to run."""
    hb = interceptor.hb
    started: list[Call] = []
    scope = ExitStack()
    with guard("follow a tool's call", on_failure=hb.record_gap):
        (tool_field,) = _CODE_FIELDS.keys() & vars(call).keys()
        tool, code_field = getattr(call, tool_field), _CODE_FIELDS[tool_field]
        spec, code = ToolSpec(tool.name), getattr(tool, code_field)
        sent, call_id = read_sent(hb, call.tool_call)

        def start() -> None:
            with guard("record a tool's call", on_failure=hb.record_gap):
                at_once = not interceptor.is_enforcing  # a refused call never begins
                begun = interceptor.expect(spec, sent, call_id=call_id, at_once=at_once)
                started.append(scope.enter_context(begun))
                scope.callback(_reset, _running.set(begun))
                if inspect.isroutine(code):
                    begun.also_named(ToolSpec.from_function(code).name)

        # Copy the tool only if needed, since the app's hooks are given the copy.
        if interceptor.steps_in(spec):
            intercept = partial(interceptor.aintercept, spec, sent, call_id=call_id)
            stand_in = _stand_in(code, code_field, intercept)
            if tool_field == "local_shell_tool":
                stand_in = partial(_with_refusal_as_output, stand_in)
            call = copy_with(call, **{tool_field: copy_with(tool, **{code_field: stand_in})})
        hooks = _Hooks(hooks, start)

    with scope:
        item = await original(cls, call=call, hooks=hooks, **options)
        if started:  # otherwise it awaits approval, or was rejected
            with guard("read a tool's result", on_failure=hb.record_gap):
                _read_outcome(started[0], item)
    return item


def note_error(interceptor: Interceptor, original: Callable[..., Any], error: Exception) -> Any:
    """Keep the error that the SDK is turning into a reply for the model."""
    call = _running.get()
    if call is not None:
        call.error = error
    return refusal_reply(error) or original(error)


async def _with_refusal_as_output(executor: Callable[..., Any], request: Any) -> Any:
    """The SDK has no error reply for a local shell: any exception ends the run."""
    try:
        return await executor(request)
    except Refused as error:
        if reply := refusal_reply(error):
            return reply
        raise


def read_sent(hb: Highbar, item: Any) -> tuple[Any, str | None]:
    """Return an item's arguments and its id."""
    with guard("read a tool's arguments", on_failure=hb.record_gap):
        read = read_builtin_call(as_dict(item))
        return read.get("args", read.get("raw_args")), read["call_id"]
    return {}, None


def read_builtin_call(item: dict[str, Any]) -> dict[str, Any]:
    """Return the `call_id` of an item, and its `args` or `raw_args`."""
    if item.get("type") == "custom_tool_call":
        return {"call_id": item.get("call_id"), "args": {"input": item.get("input")}}
    _, args, call_id = read_item({"type": "", **item})
    args = structured(args)
    if not isinstance(args, dict):
        return {"call_id": call_id, "raw_args": args}
    steps = args.get("actions") or args.get("operations")
    if isinstance(steps, list):
        args = _fields_of_batch(steps) | args
    return {"call_id": call_id, "args": args}


def _fields_of_batch(steps: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge a batch's steps, so that a guardrail on `type` or `path` does not miss a batch."""
    fields: dict[str, Any] = {}
    for step in steps:
        for name, value in step.items():
            if value is not None and fields.setdefault(name, value) != value:
                fields[name] = Unknown()
    return fields


def _stand_in(code: Any, code_field: str, intercept: Callable[..., Any]) -> Any:
    """Return a replacement for a tool's executor or editor that goes through `intercept`.

    An editor is called once for each operation, and all the operations count as one call.
    """
    answers: list[Any] = []
    has_run = False

    async def run(function: Callable[..., Any], *args: Any) -> Any:
        async def proceed() -> Any:
            nonlocal has_run
            has_run, result = True, function(*args)
            return await result if inspect.isawaitable(result) else result

        if has_run:
            return await proceed()
        if not answers:
            answers.append(await intercept(proceed))
        return answers[0]

    if code_field == "editor":
        return SimpleNamespace(**{n: partial(run, getattr(code, n)) for n in _EDITOR_METHODS})
    return partial(run, code)


def _read_outcome(call: Call, item: Any) -> None:
    if call.error is not None:
        return
    call.result = structured(item.output)
    if item.raw_item.get("status") == "failed":
        call.error = item.output or "The tool reports a failure"
    else:
        call.error = command_error(item.raw_item.get("output"))


def _reset(token: Token[Call | None]) -> None:
    with suppress(ValueError):  # a garbage-collected coroutine may close in another context
        _running.reset(token)
