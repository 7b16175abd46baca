"""`trace_dispatch`: recording a funnel that the user already has."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from highbar import Call, Highbar
from highbar.adapter import Signature, guard

from ._registry import TRACED, Schemas, canonical, read_schemas
from ._requests import Request
from ._running import IsError, await_in, run_in

F = TypeVar("F", bound=Callable[..., Any])
_NAME = re.compile(r"name|(fn|func|function|tool)_?(name)?")


def _parameters(funnel: Callable[..., Any], signature: Signature) -> list[str]:
    """Return the parameters that hold the tool's name and its arguments."""
    parameters = inspect.signature(funnel).parameters.values()
    named = {p.name: None for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    names = list(signature.as_passed((), named))  # less `self`
    first = next((index for index, name in enumerate(names) if _NAME.fullmatch(name)), 0)
    if len(names) < first + 2:
        raise TypeError(f"a funnel takes (name, args), and {signature.name} does not")
    return names[first : first + 2]


def trace_dispatch(
    hb: Highbar, *, schemas: Schemas | None = None, is_error: IsError | None = None
) -> Callable[[F], F]:
    """Record each call of a funnel `f(name, args)`, where `args` is a dict or JSON text.

    The funnel runs unchanged. The tools in `schemas` are declared. `is_error`, given a result,
    tells whether it is a failure that was returned as data.
    """
    definitions = read_schemas(hb, schemas)

    def decorate(funnel: F) -> F:
        signature = Signature(funnel)
        parameters = _parameters(funnel, signature)
        hb.declare(*definitions, params={name: each.params for name, each in definitions.items()})

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
            with guard("read the name and the arguments that a funnel was given"):
                name, raw = map(signature.bind(args, kwargs).__getitem__, parameters)
                if isinstance(name, str):
                    name = canonical(name, definitions)
                if isinstance(raw, dict):
                    return hb.start_call(name, raw)
                free_text = name in definitions and definitions[name].free_text
                request = Request("chat", name, raw, free_text=free_text)
                return hb.start_call(name, request.args, raw_args=request.raw_args)
            return hb.start_call(signature.name, raw_args=signature.as_passed(args, kwargs))

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not hb.active:
                return funnel(*args, **kwargs)
            call = start(args, kwargs)
            result = run_in(call, lambda: funnel(*args, **kwargs), is_error)
            return await_in(call, result, is_error) if inspect.iscoroutine(result) else result

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(*args, **kwargs)

        traced = functools.wraps(funnel)(async_wrapper if signature.is_async else wrapper)
        setattr(traced, TRACED, (traced, funnel))
        return cast("F", traced)

    return decorate
