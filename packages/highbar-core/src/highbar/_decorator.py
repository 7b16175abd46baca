"""`@hb.tool`: a wrapper of the same kind as the function, which records each invocation.

cloudpickle copies a script's function with every global that it names, so the inner functions
here reach the context variable through its module.
"""

from __future__ import annotations

from functools import update_wrapper
from types import (
    AsyncGeneratorType,
    CoroutineType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
)

from . import _context, _records
from ._claims import AdapterSpan
from ._generators import wrap_async_generator, wrap_generator
from ._guard import report
from ._plain import plain_json
from ._signature import MARK, Signature, body_of
from ._spans import Span, innermost, lose
from ._turns import tags_of
from ._values import pointers_to

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from typing import Any

    from ._destination import Destination
    from ._generators import Begin
    from ._values import Values

_TRACED = "__highbar_traced__"


def decorate(
    fn: Any, destination: Destination, values: Values, name: str | None, omit: list[str]
) -> Any:
    import inspect

    if isinstance(fn, (staticmethod, classmethod)):
        return type(fn)(decorate(fn.__func__, destination, values, name, omit))
    if not callable(fn):
        raise TypeError(
            f"{type(fn).__name__} is not callable: put @hb.tool directly above the function"
        )
    signature = Signature(fn, name=name, omit=omit)
    if signature._unknown:
        report(f"cannot omit {signature._unknown} from {signature.name}: it has no such parameter")
    if signature._omit:
        values.omitted[signature.name] = signature._omit.union(
            values.omitted.get(signature.name, ())
        )
    traced = getattr(fn, _TRACED, None)
    function = fn.__func__ if type(fn) is MethodType else fn
    if type(traced) is tuple and traced[:3] == (function, destination, signature.name):
        # Decorated twice, it still records once.
        fn = traced[3] if function is fn else MethodType(traced[3], fn.__self__)
    begin = _beginning(signature, destination, values)
    body = body_of(fn)
    if inspect.isasyncgenfunction(body):
        wrapper = wrap_async_generator(fn, begin)
    elif inspect.isgeneratorfunction(body):
        wrapper = wrap_generator(fn, begin)
    elif signature.is_async:
        wrapper = _wrap_coroutine_function(fn, begin)
    else:
        inner = inspect.unwrap(body)
        yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        wrapper = _wrap_function(fn, begin, yields)
    if body is not fn:  # a partial or an object has no name and no type hints of its own
        update_wrapper(wrapper, body, updated=())
        wrapper.__name__ = signature.name
    update_wrapper(wrapper, fn)
    if body is not fn:  # `typing` resolves hints in the module of what `__wrapped__` ends at
        wrapper.__signature__ = inspect.signature(fn)  # type: ignore[attr-defined]
        wrapper.__wrapped__ = body  # type: ignore[attr-defined]
        hints = wrapper.__annotations__.items()
        kept = {*wrapper.__signature__.parameters, "return"}  # type: ignore[attr-defined]
        wrapper.__annotations__ = {key: hint for key, hint in hints if key in kept}
    for key in dir(type(fn)):  # such as `cache_clear`, or a callable object's other methods
        if key[0] != "_" and type(getattr(type(fn), key)) in (FunctionType, MethodDescriptorType):
            setattr(wrapper, key, getattr(fn, key))
    setattr(wrapper, MARK, signature)
    setattr(wrapper, _TRACED, (wrapper, destination, signature.name, fn))
    destination.declare({signature.name: signature.params})
    return wrapper


def _beginning(signature: Signature, destination: Destination, values: Values) -> Begin:
    """Return the function that begins a call of this tool, if anything is recording."""
    name, (named, _) = _records.named(signature.name)
    current_sink = destination.sink
    bind = signature._bind if signature._rest is None else None
    # With no list of parameters, a reader would take an omitted argument for one never passed.
    unlisted = signature._omit if signature.params is None else ()
    withheld = ("/args",) if signature._rest in unlisted else pointers_to(unlisted)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        sink = current_sink()
        if sink is None:
            return None
        try:
            unsure = withheld
            try:
                bound = bind(*args, **kwargs) if bind else signature.bind(args, kwargs)
            except TypeError:
                if args and signature._borrowed:  # another decorator may shift the positions
                    bound, unsure = signature.as_passed((), kwargs), ("/args",)
                    if not (signature._hidden or values.redact):
                        bound["*args"] = args
                else:
                    bound = signature.as_passed(args, kwargs)
            turn, outer, _ = _context.SCOPE.get()
            if _context.FINDERS:
                outer = innermost(outer)
            if type(outer) is AdapterSpan and outer.claim(name, sink, values):
                outer.correct(bound, signature._hidden, unsure)
                return outer
            text = None if values.redact else plain_json(bound, values.limit)
            if text is None:
                text, degraded = values.fields(bound, "/args") or ("{}", ("/args",))
                unsure += degraded
            head = (f'{named},"args":{text}', unsure)
            span = Span(
                sink, values, head, tags_of(turn, values), turn, outer.id if outer else None
            )
            span.start()
        except Exception as error:
            lose(sink, error)
            return None
        return span

    return begin


def _wrap_function(fn: Callable[..., Any], begin: Begin, yields: bool) -> Callable[..., Any]:
    """`yields` is for a generator function behind a plain decorator."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = begin(args, kwargs)
        if span is None:
            return fn(*args, **kwargs)
        token = _context.SCOPE.set((span.turn, span, None))
        try:
            result = fn(*args, **kwargs)
        except BaseException as error:
            span.raised(error)
            raise
        finally:
            _context.SCOPE.reset(token)
        if type(result) is CoroutineType:  # an async function behind a plain decorator
            return _await(span, lambda: result)
        if yields and type(result) is AsyncGeneratorType:
            return wrap_async_generator(lambda: result, lambda *_: span)()
        if yields and type(result) is GeneratorType and not result.gi_suspended:
            return wrap_generator(lambda: result, lambda *_: span)()
        span.returned(result)
        return result

    return wrapper


def _wrap_coroutine_function(fn: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = begin(args, kwargs)
        if span is None:
            return await fn(*args, **kwargs)
        return await _await(span, lambda: fn(*args, **kwargs))

    return wrapper


async def _await(span: Span, run: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    token = _context.SCOPE.set((span.turn, span, None))
    try:
        result = await run()
    except BaseException as error:
        span.raised(error)
        raise
    finally:
        _context.reset(token)
    span.returned(result)
    return result
