"""`trace_dispatch`: recording a funnel, the user's own function that runs every tool."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from highbar import Call, Highbar
from highbar.adapter import Definition, Signature, check_highbar, find_stub, guard, on_stub

from ._registry import (
    TRACED_FUNNEL_ATTRIBUTE,
    Schemas,
    TracedFunnel,
    read_schemas,
    strip_functions_prefix,
)
from ._requests import ToolRequest
from ._results import IsError, result_handler

F = TypeVar("F", bound=Callable[..., Any])

# What a funnel may call the parameter that holds the tool's name, such as `tool` or `fn_name`.
_NAME_PARAMETER = re.compile(r"name|(fn|func|function|tool)_?(name)?")

#: In a test, a stub holds even while tracing is off.
_stubbed_names: set[str] = set()
on_stub(_stubbed_names.add)


def trace_dispatch(
    hb: Highbar, *, schemas: Schemas | None = None, is_error: IsError | None = None
) -> Callable[[F], F]:
    """Return a decorator that records each call of a funnel `f(name, args)`.

    The funnel may be async, and `args` may be a dict or JSON text. It runs unchanged.

    Args:
        hb: What records the calls.
        schemas: The list that the model is given as `tools=`. Its tools are declared.
        is_error: Is given a tool's result as it is recorded, and returns whether it reports a
            failure.
    """
    check_highbar(hb)
    definitions = read_schemas(schemas)

    def decorate(funnel: F) -> F:
        signature = Signature(funnel)
        name_parameter, args_parameter = _find_parameters(signature)
        params = {name: definition.params for name, definition in definitions.items()}
        hb.declare(*params, params=params)

        def start_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
            with guard("read the name and the arguments that a funnel was given"):
                given = signature.bind(args, kwargs)
                return _start_tool(hb, definitions, given[name_parameter], given[args_parameter])
            # It is not known which tool was meant, so the call gets the funnel's own name.
            return hb.start_call(
                signature.name, raw_args=signature.as_passed(args, kwargs), stub=None
            )

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not (hb.active or _stubbed_names):
                return funnel(*args, **kwargs)
            call = start_call(args, kwargs)
            on_result = result_handler(call, is_error)
            return call.run(functools.partial(funnel, *args, **kwargs), on_result=on_result)

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(*args, **kwargs)

        traced = functools.wraps(funnel)(async_wrapper if signature.is_async else wrapper)
        setattr(traced, TRACED_FUNNEL_ATTRIBUTE, TracedFunnel(wrapper=traced, original=funnel))
        return cast("F", traced)

    return decorate


def _find_parameters(signature: Signature) -> tuple[str, str]:
    """Return the parameter that holds the tool's name, and the next, which holds its arguments."""
    names = signature.named
    position = 0  # the first, unless another is called something like `tool_name`
    for index, name in enumerate(names):
        if _NAME_PARAMETER.fullmatch(name):
            position = index
            break
    if len(names) < position + 2:
        raise TypeError(f"a funnel takes (name, args), and {signature.name} does not")
    return names[position], names[position + 1]


def _start_tool(
    hb: Highbar, definitions: Mapping[str, Definition], name: Any, arguments: Any
) -> Call:
    if isinstance(name, str):
        name = strip_functions_prefix(name, definitions)
    if isinstance(arguments, dict):
        return hb.start_call(name, arguments, stub=find_stub(name))
    free_text = name in definitions and definitions[name].free_text
    request = ToolRequest("chat", name, arguments, free_text=free_text)
    return hb.start_call(name, request.args, raw_args=request.raw_args, stub=find_stub(name))
