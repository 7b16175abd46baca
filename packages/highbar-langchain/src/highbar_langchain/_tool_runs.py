"""A tool's run under `instrument`, or under a handler whose `Highbar` enforces rules.

A callback can neither see what a function gets nor keep it from running. So `BaseTool.run` is given
a copy of the tool, whose `_run` and `_arun` go through highbar to the tool's own.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from highbar import Call, Refused
from highbar.adapter import ToolSpec, guard, refusal_reply

from ._namespaces import namespace_of_run
from ._outcomes import error_to_record, read_output
from ._registry import ToolRegistry
from ._tools import Described, holds_a_function


class ToolRun:
    """A `with` block around one run. `tool` is what LangChain is to run."""

    def __init__(self, registry: ToolRegistry, tool: BaseTool, sent: Any, call_id: Any) -> None:
        self._interceptor = registry.interceptor
        self._original, self._call_id = tool, call_id
        self._has_reached_function = False
        self._described = describe_run(registry, tool, call_id)
        self.tool = copy.copy(tool)
        # Parse on the original tool: a subclass may set state while parsing that its `_run` reads.
        vars(self.tool)["_to_args_and_kwargs"] = tool._to_args_and_kwargs
        for method in self._described.specs:
            stand_in = _stand_in(getattr(type(tool), method), method)
            vars(self.tool)[method] = MethodType(stand_in, self)
        self._call: Call = self._interceptor.expect(
            first_spec(self._described), by_name(self._described, sent), call_id=call_id
        )

    def __enter__(self) -> ToolRun:
        self._call.__enter__()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        del self.tool  # breaks a reference cycle
        if error is not None and not self._has_reached_function:
            self._call.end(error=error_to_record(error))
        self._call.__exit__(kind, error, traceback)

    def returned(self, output: Any) -> Any:
        if not self._has_reached_function:  # so this is what `handle_validation_error` made
            self._call.error = read_output(output, self._call_id).error or output or True
        return output

    def intercept(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._has_reached_function = True
        tool, spec = self._original, self._described.specs[method]
        named = dict(zip(spec.named or [self._described.first_parameter], args, strict=False))
        named |= kwargs
        if holds_a_function(tool, method):
            named = {k: v for k, v in named.items() if k not in ("config", "run_manager")}
        has_artifact = tool.response_format == "content_and_artifact"
        intercept: Any = self._aintercept if method == "_arun" else self._intercept
        return intercept(
            spec,
            named,
            lambda: getattr(tool, method)(*args, **kwargs),
            read_result=lambda output: read_output(output, self._call_id, has_artifact),
        )

    def _intercept(self, *args: Any, **options: Any) -> Any:
        with self._replying_to_a_refusal():
            return self._interceptor.intercept(*args, **options)

    async def _aintercept(self, *args: Any, **options: Any) -> Any:
        with self._replying_to_a_refusal():
            return await self._interceptor.aintercept(*args, **options)

    @contextmanager
    def _replying_to_a_refusal(self) -> Iterator[None]:
        """Turn a refusal into an error message for the model. A direct call raises `Refused`."""
        try:
            yield
        except Refused as error:
            reply = refusal_reply(error)
            if reply is None or self._call_id is None:
                raise
            vars(self.tool)["handle_tool_error"] = True
            raise ToolException(reply) from error


def _begin(
    registry: ToolRegistry | None, tool: BaseTool, sent: Any, call_id: Any
) -> ToolRun | None:
    if registry is not None and registry.interceptor.active:
        with guard("follow a LangChain tool", on_failure=registry.hb.record_gap):
            return ToolRun(registry, tool, sent, call_id)
    return None


def run_tool(
    registry: ToolRegistry | None,
    original: Callable[..., Any],
    tool: BaseTool,
    /,
    tool_input: Any,
    *args: Any,
    **options: Any,
) -> Any:
    run = _begin(registry, tool, tool_input, options.get("tool_call_id"))
    if run is None:
        proceed = functools.partial(original, tool, tool_input, *args, **options)
        if registry is None or not registry.interceptor.is_enforcing:
            return proceed()
        # The tool could not be wrapped, so check the rules against its unvalidated input.
        return registry.interceptor.intercept(
            ToolSpec.from_schema(tool.name, None), tool_input, proceed
        )
    with run:
        return run.returned(original(run.tool, tool_input, *args, **options))


async def arun_tool(
    registry: ToolRegistry | None,
    original: Callable[..., Any],
    tool: BaseTool,
    /,
    tool_input: Any,
    *args: Any,
    **options: Any,
) -> Any:
    run = _begin(registry, tool, tool_input, options.get("tool_call_id"))
    if run is None:
        proceed = functools.partial(original, tool, tool_input, *args, **options)
        if registry is None or not registry.interceptor.is_enforcing:
            return await proceed()
        spec = ToolSpec.from_schema(tool.name, None)
        return await registry.interceptor.aintercept(spec, tool_input, proceed)
    with run:
        return run.returned(await original(run.tool, tool_input, *args, **options))


@functools.cache
def follow_tools(find_registry: Callable[[list[Any]], ToolRegistry | None]) -> None:
    """Patch `BaseTool` to intercept each run whose handlers `find_registry` finds a registry in."""
    original, async_original = BaseTool.run, BaseTool.arun

    def registry_of(tool: BaseTool, options: dict[str, Any]) -> ToolRegistry | None:
        with guard("read a LangChain tool's callbacks"):
            given: list[Any] = [options.get("callbacks"), tool.callbacks]
            return find_registry(
                [x for each in given for x in getattr(each, "handlers", each) or ()]
            )
        return None

    @functools.wraps(original)
    def run(tool: BaseTool, /, *args: Any, **options: Any) -> Any:
        return run_tool(registry_of(tool, options), original, tool, *args, **options)

    @functools.wraps(async_original)
    async def arun(tool: BaseTool, /, *args: Any, **options: Any) -> Any:
        return await arun_tool(registry_of(tool, options), async_original, tool, *args, **options)

    BaseTool.run, BaseTool.arun = run, arun  # type: ignore[method-assign, assignment]


def is_followed(tool: BaseTool, traces: str | None) -> bool:
    """Whether this tool is the copy made by a `ToolRun` that records in the file `traces`."""
    runs = [getattr(vars(tool).get(method), "__self__", None) for method in ("_run", "_arun")]
    return any(isinstance(run, ToolRun) and run._interceptor.hb.traces == traces for run in runs)


@functools.lru_cache(maxsize=1_000)
def _stand_in(original: Callable[..., Any], method: str) -> Callable[..., Any]:
    """Return a replacement for `_run` or `_arun` with the same signature, which LangChain reads."""

    @functools.wraps(original)
    def run(self: ToolRun, /, *args: Any, **kwargs: Any) -> Any:
        return self.intercept(method, args, kwargs)

    return run


def describe_run(registry: ToolRegistry, tool: BaseTool, call_id: str | None) -> Described:
    namespace = None
    with guard("read a LangChain tool", on_failure=registry.hb.record_gap):
        namespace = namespace_of_run(registry, tool.name, call_id)
        return registry.describe(tool, namespace)
    spec = ToolSpec.from_schema(tool.name, None, namespace=namespace)
    return Described({"_run": spec, "_arun": spec}, "input")


def first_spec(described: Described) -> ToolSpec:
    return next(iter(described.specs.values()))


def by_name(described: Described, sent: Any) -> Any:
    return {described.first_parameter: sent} if isinstance(sent, str) else sent
