"""`trace_dispatch`: recording a funnel, the user's own function that runs every tool."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import Any, NamedTuple, TypeVar, cast

from highbar import Highbar, Refused
from highbar.adapter import Interceptor, ToolSpec, guard, refusal_reply
from highbar.providers import ToolRequest, declared_name, read_definition

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]
IsError = Callable[[Any], object]
Schemas = Iterable[Mapping[str, Any]]

# What a funnel may call the parameter that holds the tool's name, such as `tool` or `fn_name`.
_NAME_PARAMETER = re.compile(r"name|(fn|func|function|tool)_?(name)?")

#: The attribute in which a wrapper from `trace_dispatch` keeps its `TracedFunnel`.
TRACED_FUNNEL_ATTRIBUTE = "__highbar_funnel__"


class TracedFunnel(NamedTuple):
    """Names its wrapper, since `functools.wraps` copies the attribute to outer wrappers too."""

    wrapper: Function
    original: Function


def trace_dispatch(
    hb: Highbar, *, schemas: Schemas | None = None, is_error: IsError | None = None
) -> Callable[[F], F]:
    """Return a decorator that records each call of a funnel `f(name, args)`.

    The funnel may be async, and `args` may be a dict or JSON text. It runs unchanged. For a call
    that `hb.enforce` refuses, the text for the model is returned in its place.

    Args:
        hb: What records the calls.
        schemas: The list that the model is given as `tools=`. Its tools are declared.
        is_error: Is given a tool's result as it is recorded, and returns whether it reports a
            failure.
    """
    interceptor = Interceptor(hb, is_error)
    if isinstance(schemas, (str, Mapping)):
        raise TypeError("schemas= takes the list that is passed to the model as tools=")
    definitions = {each.name: each for schema in schemas or () for each in read_definition(schema)}

    def decorate(funnel: F) -> F:
        described = ToolSpec.from_function(funnel)
        name_parameter, args_parameter = _find_parameters(described)
        interceptor.declare(*definitions.values())

        def read_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[ToolSpec, Any]:
            with guard("read the name and the arguments that a funnel was given"):
                given = described.bind(*args, **kwargs)
                return _read_tool(definitions, given[name_parameter], given[args_parameter])
            # It is not known which tool was meant, so the call gets the funnel's own name.
            return ToolSpec(described.name), [*args, kwargs]

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not interceptor.active:
                return funnel(*args, **kwargs)
            spec, sent = read_call(args, kwargs)
            proceed = functools.partial(funnel, *args, **kwargs)
            try:
                return interceptor.intercept(spec, sent, proceed)
            except Refused as error:
                if reply := refusal_reply(error):
                    return reply
                raise

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            if not interceptor.active:
                return await funnel(*args, **kwargs)
            spec, sent = read_call(args, kwargs)
            proceed = functools.partial(funnel, *args, **kwargs)
            try:
                return await interceptor.aintercept(spec, sent, proceed)
            except Refused as error:
                if reply := refusal_reply(error):
                    return reply
                raise

        traced = functools.wraps(funnel)(async_wrapper if described.is_async else wrapper)
        setattr(traced, TRACED_FUNNEL_ATTRIBUTE, TracedFunnel(wrapper=traced, original=funnel))
        return cast("F", traced)

    return decorate


def without_trace_dispatch(function: Function) -> Function:
    """Undo `@trace_dispatch`, which would record each of the dispatcher's calls a second time."""
    traced = getattr(function, TRACED_FUNNEL_ATTRIBUTE, None)
    if not isinstance(traced, TracedFunnel):
        return function
    if function is traced.wrapper:
        return traced.original
    if isinstance(function, MethodType) and function.__func__ is traced.wrapper:
        return MethodType(traced.original, function.__self__)
    return function


def _find_parameters(funnel: ToolSpec) -> tuple[str, str]:
    """Return the parameter that holds the tool's name, and the next, which holds its arguments."""
    names = funnel.named
    position = 0  # the first, unless another is called something like `tool_name`
    for index, name in enumerate(names):
        if _NAME_PARAMETER.fullmatch(name):
            position = index
            break
    if len(names) < position + 2:
        raise TypeError(f"a funnel takes (name, args), and {funnel.name} does not")
    return names[position], names[position + 1]


def _read_tool(
    definitions: Mapping[str, ToolSpec], name: Any, arguments: Any
) -> tuple[ToolSpec, Any]:
    spec = None
    if isinstance(name, str):
        name = declared_name(name, definitions)
        spec = definitions.get(name)
    spec = spec or ToolSpec.from_schema(name, None)
    if isinstance(arguments, dict):
        return spec, arguments
    request = ToolRequest(name, arguments, free_text=spec.free_text)
    return spec, request.raw_args if request.args is None else request.args
