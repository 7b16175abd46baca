"""`@hb.tool`: a wrapper of the same kind as the function, which records each call of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from types import FunctionType, MethodDescriptorType, MethodType
from typing import Any

from .._encoding.converters import Withheld
from .._encoding.encoder import Encoder
from .._encoding.fast_path import encode_if_plain
from .._guard import log_problem
from .._recording import fields, lines
from .._recording.adapter_call import AdapterCall
from .._recording.call_state import CallState
from .._recording.destination import Destination, count_lost_record
from .._recording.file import Declared
from .._recording.lines import NOTHING
from .._recording.scope import CALL_FINDERS, SCOPE, innermost_call
from .._recording.secrets import WithheldValues, injected_texts
from .generators import follow_if_generator, wrap_async_generator, wrap_generator
from .parameters import PARAMETERS_ATTRIBUTE, ToolParameters, body_of, is_generator, signature_of
from .running import end_when_done, end_with, invoke
from .stubs import STUB_FINDERS, answer_like, find_stub

_WRAPPING_ATTRIBUTE = "__highbar_traced__"


class _Wrapping:
    """Kept on our wrapper. `functools.wraps` copies it outwards, so `wrapper` identifies ours."""

    def __init__(self, wrapper: Any, destination: Destination, name: str, original: Any) -> None:
        self.wrapper = wrapper
        self.destination = destination
        self.name = name
        self.original = original


def decorate(
    function: Any, destination: Destination, encoder: Encoder, name: str | None, omit: list[str]
) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, destination, encoder, name, omit))
    if not callable(function):
        raise TypeError(
            f"{type(function).__name__} is not callable: put @hb.tool directly above the function"
        )
    parameters = ToolParameters(function, name, omit)
    name = parameters.name
    if parameters.unknown_omits:
        log_problem(f"cannot omit {parameters.unknown_omits} from {name}: it has no such parameter")
    encoder.omit(name, parameters.omitted)
    function = _without_our_wrapper(function, destination, name)
    wrapper = _wrap(function, TracedTool(parameters, destination, encoder))
    _copy_appearance(wrapper, function, name)
    setattr(wrapper, PARAMETERS_ATTRIBUTE, parameters)
    setattr(wrapper, _WRAPPING_ATTRIBUTE, _Wrapping(wrapper, destination, name, function))
    destination.declare(Declared({name: parameters.recorded}))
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


def _wrap(function: Any, tool: TracedTool) -> Callable[..., Any]:
    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[CallState | None, Any]:
        stub = find_stub(tool.name)
        call = tool.begin(args, kwargs, is_stubbed=stub is not None)
        if stub is None:
            return call, invoke(call, function, args, kwargs)

        def answer() -> Any:
            return answer_like(function, stub, tool.arguments_for_stub(args, kwargs))

        return call, invoke(call, answer, (), {})

    body = body_of(function)
    if inspect.isasyncgenfunction(body):
        return wrap_async_generator(start)
    if inspect.isgeneratorfunction(body):
        return wrap_generator(start)
    if inspect.iscoroutinefunction(body):

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            call, awaitable = start(args, kwargs)
            if call is None:
                return await awaitable
            return await end_when_done(call, call, awaitable)

        return async_wrapper

    hides_generator = is_generator(function)  # behind a plain decorator

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if STUB_FINDERS:
            call, result = start(args, kwargs)
        else:  # `start` without the look-up of a stub, written out for speed
            call = tool.begin(args, kwargs)
            result = invoke(call, function, args, kwargs)
        if call is None:
            return result
        if hides_generator:
            followed = follow_if_generator(call, result)
            if followed is not None:
                return followed
        return end_with(call, call, result)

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


class TracedTool:
    """What is the same for every call of one decorated function."""

    def __init__(
        self, parameters: ToolParameters, destination: Destination, encoder: Encoder
    ) -> None:
        self._parameters = parameters
        self._destination = destination
        self._encoder = encoder
        self.name = fields.tool_name(parameters.name).text
        self._name_field = lines.text_field("fn", self.name)
        self._may_take_a_secret = bool(encoder.keys.redact) or any(
            name in encoder.keys for name in parameters.named
        )
        # With no list of parameters, a reader would take an omitted argument for one that was
        # never passed. So there each record marks it.
        self._always_degraded: tuple[str, ...] = ()
        if parameters.var_keyword in parameters.omitted:
            self._always_degraded = ("/args",)
        elif parameters.recorded is None:
            self._always_degraded = fields.argument_pointers(parameters.omitted)

    def begin(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], is_stubbed: bool = False
    ) -> CallState | None:
        """Record that a call begins. Return None if nothing is recording."""
        sink = self._destination.sink()
        if sink is None:
            return None
        try:
            encoder = self._encoder
            parameters, degraded = self._parameters, self._always_degraded
            try:
                if parameters.var_keyword is None:
                    bound = parameters.compiled_binder(*args, **kwargs)
                else:
                    bound = parameters.bind(args, kwargs)
            except TypeError:
                bound, degraded = self._name_wrong_arguments(args, kwargs)
            scope = SCOPE.get()
            outer = innermost_call(scope) if CALL_FINDERS else scope.call
            if outer and isinstance(outer, AdapterCall) and outer.claim(self.name, sink, encoder):
                if is_stubbed:
                    outer.mark_as_stubbed()
                outer.replace_arguments(bound, parameters.hidden, degraded)
                outer.withheld += self._left_out(args, kwargs)
                return outer
            text = encode_if_plain(bound, encoder.max_bytes, encoder.keys)
            if text is None:
                encoded = encoder.encode_object(bound, "/args") or fields.unreadable_object("/args")
                head = lines.call_head(self._name_field, encoded.text, degraded + encoded.degraded)
                head.secrets = encoded.secrets
            else:
                head = lines.call_head(self._name_field, text, degraded)
            if is_stubbed:
                head = lines.join(head, lines.flag("stubbed"))
            turn = scope.turn
            tags = turn.tags(encoder) if turn else NOTHING
            call = CallState(sink, encoder, head, tags, turn, outer.id if outer else None)
            if parameters.omitted or parameters.injected:
                call.withheld += self._left_out(args, kwargs)
            call.start()
        except Exception as error:
            count_lost_record(sink, error)
            return None
        return call

    def arguments_for_stub(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the recorded arguments by name. Raise `TypeError` where the function would."""
        if self._parameters.is_wrapped and not self._parameters.fits(args, kwargs):
            return self._parameters.as_passed(args, kwargs)  # another decorator may add the rest
        return self._parameters.bind(args, kwargs)

    def _left_out(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[WithheldValues, ...]:
        """Return the omitted arguments, and the injected ones that are texts."""
        parameters = self._parameters
        left_out: tuple[WithheldValues, ...] = ()
        if parameters.omitted:
            left_out += (WithheldValues(parameters.omitted_values(args, kwargs)),)
        if parameters.injected:
            passed = parameters.passed(args, kwargs)
            left_out += injected_texts({name: passed.get(name) for name in parameters.injected})
        return left_out

    def _name_wrong_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Return arguments that do not fit the signature by name, and what of them is degraded."""
        parameters = self._parameters
        if not (args and parameters.is_wrapped):
            bound = parameters.as_passed(args, kwargs)
            if "*args" in bound and self._may_take_a_secret:
                bound["*args"] = Withheld()
            return bound, self._always_degraded
        # Another decorator may shift the positions, so no position is given a name.
        bound = parameters.as_passed((), kwargs)
        if not (parameters.hidden or self._may_take_a_secret):
            bound["*args"] = args
        return bound, ("/args",)
