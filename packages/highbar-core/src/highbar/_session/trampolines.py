"""Seeing every run of a function, whoever holds it, by giving it code that asks a hook first.

`sys.monitoring` needs Python 3.12, cannot tell apart closures that share their code, and cannot
give a stub's answer. Replacing `function.__code__` does all of that, on every release.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from .._bridge import first_step

#: Takes the function, a copy of it that has the original code, and the arguments.
Hook = Callable[[FunctionType, FunctionType, tuple[Any, ...], dict[str, Any]], Any]

_PLACEHOLDER = "the trampoline"
_BODIES = {
    0: "return {call}",
    inspect.CO_GENERATOR: "return (yield from {call})",
    inspect.CO_COROUTINE: "return await {call}",
    inspect.CO_ASYNC_GENERATOR: """
  {own}inner = {call}; {own}step = {trampoline}.first_step({own}inner)
  while True:
   try: {own}item = await {own}step
   except {trampoline}.Stop: return
   try: {own}step = {own}inner.asend((yield {own}item))
   except {trampoline}.Anything as {own}error: {own}step = {own}inner.athrow({own}error)""",
}
_KINDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Trampoline:
    """Holds a function's original code. It is stored as a constant of the replacement code."""

    # The function's module may have given the built-in names to something else.
    Stop, Anything = StopAsyncIteration, BaseException
    first_step = staticmethod(first_step)

    def __init__(self, code: CodeType, function: FunctionType | None, hook: Hook | None) -> None:
        self.code = code
        self._function = weakref.ref(function) if function else None
        self._hook = hook

    def __reduce__(self) -> tuple[object, ...]:
        """A function that is pickled by value, as for a worker, runs there without the hook."""
        return Trampoline, (self.code, None, None)

    def run(self, scope: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """`scope` is a lambda with the globals and the cells of the function that was called."""
        __tracebackhide__ = True
        original = FunctionType(self.code, scope.__globals__, None, None, scope.__closure__)
        function = self._function() if self._function else None
        if self._hook is None or function is None:
            return original(*args, **kwargs)
        return self._hook(function, original, args, kwargs)


def arm(function: FunctionType, hook: Hook) -> None:
    code = function.__code__
    if _trampoline_in(code) is None and not code.co_flags & inspect.CO_ITERABLE_COROUTINE:
        function.__code__ = _code_like(code, Trampoline(code, function, hook))


def disarm(function: FunctionType) -> None:
    trampoline = _trampoline_in(function.__code__)
    if trampoline is not None:
        function.__code__ = trampoline.code


def _trampoline_in(code: CodeType) -> Trampoline | None:
    return next((each for each in code.co_consts if type(each) is Trampoline), None)


def _code_like(code: CodeType, trampoline: Trampoline) -> CodeType:
    """Return code of the same kind, with the same parameters, cells, name and place."""
    positional = list(code.co_varnames[: code.co_argcount])
    rest = list(code.co_varnames[code.co_argcount :])
    keywords, rest = rest[: code.co_kwonlyargcount], rest[code.co_kwonlyargcount :]
    more_args = [f"*{rest.pop(0)}"] if code.co_flags & inspect.CO_VARARGS else []
    more_keywords = [f"**{rest.pop(0)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    parameters = positional.copy()
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    parameters += [*(more_args or ["*"] * bool(keywords)), *keywords, *more_keywords]

    cells = "".join(f"{name}," for name in code.co_freevars)
    args = "".join(f"{name}," for name in positional + more_args)
    kwargs = ",".join([*(f"{name!r}: {name}" for name in keywords), *more_keywords])
    call = f"{_PLACEHOLDER!r}.run(lambda: ({cells}), ({args}), {{{kwargs}}})"
    kind = code.co_flags & _KINDS
    body = _BODIES[kind].format(call=call, own="_highbar_", trampoline=repr(_PLACEHOLDER))
    keyword = "async def" if kind & ~inspect.CO_GENERATOR else "def"
    source = f"def outer({cells}):\n {keyword} inner({','.join(parameters)}): {body}"
    made = _inner_code(_inner_code(compile(source, code.co_filename, "exec")))
    constants = [trampoline if each == _PLACEHOLDER else each for each in made.co_consts]
    return made.replace(
        co_consts=(*constants, code),  # where a pickler looks for the globals that it needs
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
    )


def _inner_code(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if type(each) is CodeType)
