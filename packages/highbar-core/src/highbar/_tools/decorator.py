"""`@hb.tool`: a wrapper of the same kind as the function, which records each call of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from types import FunctionType, MethodDescriptorType, MethodType
from typing import Any

from .._encoding.encoder import Encoder
from .._guard import log_problem
from .._recording.destination import Destination
from .._recording.error_tests import IsError
from .._recording.file import Declared
from .._recording.layers import UsersFunction
from .generators import wrap_async_generator, wrap_generator
from .parameters import PARAMETERS_ATTRIBUTE, ToolParameters, body_of, signature_of
from .spec import ToolSpec, describe
from .way_in import TracedTool

_WRAPPING_ATTRIBUTE = "__highbar_traced__"


class _Wrapping:
    """Kept on our wrapper. `functools.wraps` copies it outwards, so `wrapper` identifies ours."""

    def __init__(self, wrapper: Any, destination: Destination, name: str, original: Any) -> None:
        self.wrapper = wrapper
        self.destination = destination
        self.name = name
        self.original = original


def decorate(
    function: Any,
    destination: Destination,
    encoder: Encoder,
    name: str | None,
    omit: list[str],
    is_error: IsError | None,
) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(
            decorate(function.__func__, destination, encoder, name, omit, is_error)
        )
    if not callable(function):
        raise TypeError(
            f"{type(function).__name__} is not callable: put @hb.tool directly above the function"
        )
    parameters = ToolParameters(function, name, omit)
    name, parameters.is_error = parameters.name, is_error or parameters.is_error
    if parameters.unknown_omits:
        log_problem(f"cannot omit {parameters.unknown_omits} from {name}: it has no such parameter")
    function = _without_our_wrapper(function, destination, name)
    spec = describe(ToolSpec(name), function, parameters)
    destination.declare(Declared({name: parameters.recorded}))
    destination.decorated[name] = parameters
    tool = TracedTool(spec, destination, encoder, UsersFunction)
    wrapper = wrap(function, tool)
    setattr(wrapper, PARAMETERS_ATTRIBUTE, parameters)
    setattr(wrapper, _WRAPPING_ATTRIBUTE, _Wrapping(wrapper, destination, name, function))
    tool.make_known()
    return wrapper


def likely_name(tool: Any) -> str:
    """Name what could not be decorated. A framework's tool object has a `name`."""
    for attribute in ("__name__", "name"):
        with suppress(Exception):  # a proxy may raise anything
            name = getattr(tool, attribute)
            if isinstance(name, str) and name:
                return name
    return type(tool).__name__


def _without_our_wrapper(function: Any, destination: Destination, name: str) -> Any:
    """Undo an earlier `@hb.tool` of the same name: decorated twice, a tool still records once."""
    earlier = getattr(function, _WRAPPING_ATTRIBUTE, None)
    if type(earlier) is not _Wrapping or (earlier.destination, earlier.name) != (destination, name):
        return function
    if function is earlier.wrapper:
        return earlier.original
    if type(function) is MethodType and function.__func__ is earlier.wrapper:
        return MethodType(earlier.original, function.__self__)
    return function


def wrap(function: Any, tool: TracedTool) -> Any:
    """Return a function of the same kind and appearance, which calls `tool.intercept`."""
    intercept = tool.intercept

    def plain(*args: Any, **kwargs: Any) -> Any:
        return intercept(function, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await intercept(function, args, kwargs)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return intercept(function, args, kwargs)

    body = body_of(function)
    wrapper: Callable[..., Any] = plain
    if inspect.isasyncgenfunction(body):
        wrapper = wrap_async_generator(start)
    elif inspect.isgeneratorfunction(body):
        wrapper = wrap_generator(start)
    elif inspect.iscoroutinefunction(body):
        wrapper = coroutine
    _copy_appearance(wrapper, function, tool.spec.name)
    return wrapper


def _copy_appearance(wrapper: Any, function: Any, name: str) -> None:
    """Give the wrapper what frameworks read: the name, docstring, signature and type hints."""
    body = body_of(function)
    if body is function:
        update_wrapper(wrapper, function)
    else:  # a partial or an object has no name and no type hints of its own
        update_wrapper(wrapper, body, updated=())
        wrapper.__name__ = name
        update_wrapper(wrapper, function)
        wrapper.__signature__ = signature = signature_of(function)
        wrapper.__wrapped__ = body  # `typing` resolves hints in the module of what this leads to
        hints = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        hints["return"] = signature.return_annotation
        wrapper.__annotations__ = {
            n: hint for n, hint in hints.items() if hint is not signature.empty
        }
    cls = type(function)
    for key in dir(cls):  # such as `cache_clear`, or a callable object's other methods
        if key[0] != "_" and type(getattr(cls, key)) in (FunctionType, MethodDescriptorType):
            setattr(wrapper, key, getattr(function, key))
