"""`trace_dispatch`: recording a funnel that the user already has."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from highbar import Call, Highbar
from highbar.adapter import Signature, guard, structured

from ._registry import TRACED, Schemas, canonical, read_schemas
from ._requests import Request

F = TypeVar("F", bound=Callable[..., Any])
IsError = Callable[[Any], object]


def note_result(call: Call, result: object, is_error: IsError | None) -> None:
    call.result = result
    if is_error is not None and call.id is not None:
        with guard("ask is_error about a result"):
            if is_error(result):
                call.error = result or True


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
        if signature.params is not None and len(signature.params) < 2:
            raise TypeError(f"a funnel takes (name, args), and {signature.name} does not")
        hb.declare(*definitions, params={name: each.params for name, each in definitions.items()})

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
            with guard("read the name and the arguments that a funnel was given"):
                name, raw, *_ = signature.bind(args, kwargs).values()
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
            with start(args, kwargs) as call:
                result = funnel(*args, **kwargs)
                note_result(call, structured(result), is_error)
            return result

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            if not hb.active:
                return await funnel(*args, **kwargs)
            with start(args, kwargs) as call:
                result = await funnel(*args, **kwargs)
                note_result(call, structured(result), is_error)
            return result

        traced = functools.wraps(funnel)(async_wrapper if signature.is_async else wrapper)
        setattr(traced, TRACED, (traced,))
        return cast("F", traced)

    return decorate
