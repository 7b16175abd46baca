"""What a tool's function looks like, worked out once, and its arguments by name."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from .._encoding.converters import Withheld
from .._encoding.paths import first_step
from .._encoding.scrubber import Secret
from .._encoding.text import replace_surrogates
from .._frameworks import is_injected_annotation

#: The attribute in which a decorated function keeps its `ToolParameters`.
PARAMETERS_ATTRIBUTE = "__highbar__"


class ToolParameters:
    """A function's name as a tool, and which of its parameters are recorded.

    For a function that is under `@hb.tool` already, that decorator's options apply.
    """

    def __init__(
        self,
        function: Any,
        name: str | None = None,
        omit: Iterable[str] = (),
        injected: Iterable[str] = (),
    ) -> None:
        body = body_of(function)
        omit = frozenset(omit)
        self.name = name or _name_of(function)
        self.is_async = inspect.iscoroutinefunction(body)
        self.omitted: frozenset[str] = omit
        #: The keywords that a `functools.partial` has bound.
        self.fixed: frozenset[str] = bound_keywords(function)
        self.is_error: Callable[[Any], object] | None = None
        decorated = parameters_if_decorated(body)
        if decorated is not None:
            self.is_error = decorated.is_error
            self.name = name or decorated.name
            self.omitted |= decorated.omitted
        #: Whether the signature is that of a function further in, as after `functools.wraps`.
        self.is_wrapped = hasattr(body, "__wrapped__")

        parameters = _parameters_of(function)
        names = [p.name for p in parameters]
        #: What a framework fills in.
        self.injected = _annotated_as_injected(body, parameters).union(injected)
        # What a partial has bound must not be kept alive by a description that is cached.
        parameters = [_without_object(p) if p.name in self.injected else p for p in parameters]
        #: What is never recorded: `self`, what a framework injects, and what is omitted.
        self.hidden = self.injected | self.omitted
        if names and names[0] in ("self", "cls") and _is_unbound_method(body):
            self.hidden.add(names[0])
        #: The name of the `**kwargs` parameter.
        self.var_keyword = next((p.name for p in parameters if p.kind == p.VAR_KEYWORD), None)
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._hides_keywords = not self.hidden.issubset(self._positional)
        self._shown = [n for n in names if n not in self.hidden and n != self.var_keyword]
        variadic = {p.name for p in parameters if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._by_name = self.defaults | {
            p.name: () for p in parameters if p.kind == p.VAR_POSITIONAL
        }
        #: Every parameter's name, recorded or not.
        self.all_names = names
        self.named = tuple(name for name in self._shown if name not in variadic)
        #: The recorded parameters' names, or None if the function takes any keyword.
        self.recorded: tuple[str, ...] | None = None
        #: The names in `omit` that the function does not have.
        self.unknown_omits: list[str] = []
        # `compiled_binder` is called as the function is, and leaves `**kwargs` as one argument.
        if self.var_keyword is None:
            self.recorded = tuple(self._shown)
            self.unknown_omits = sorted(x for x in omit if first_step(x, names)[0] not in names)
            self.compiled_binder = _compile_binder(parameters, self._shown)
        else:
            self.compiled_binder = _compile_binder(parameters, [*self._shown, self.var_keyword])

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, defaults filled in. Raise `TypeError` if they are wrong."""
        bound = self.compiled_binder(*args, **kwargs)
        if self.var_keyword is not None:
            extra = bound.pop(self.var_keyword)
            if self.var_keyword not in self.omitted:
                self._add_keywords(bound, extra, prefix=self.var_keyword)
        return bound

    def bind_by_name(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Do as `bind` does, for arguments that all have names and may lack the hidden ones."""
        try:
            bound = {n: given[n] if n in given else self._by_name[n] for n in self._shown}
        except KeyError as error:
            raise TypeError(f"tool() missing a required argument: {error}") from None
        extra = {key: given[key] for key in given if key not in bound and key not in self.hidden}
        if extra and self.var_keyword is None:
            raise TypeError(f"tool() got an unexpected keyword argument {min(extra)!r}")
        return bound if self.var_keyword in self.omitted else bound | extra

    def fits(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
        try:
            self.compiled_binder(*args, **kwargs)
        except TypeError:
            return False
        return True

    def as_passed(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, whether or not they fit, and with no defaults."""
        pairs = zip(self._positional, args, strict=False)
        bound = {name: value for name, value in pairs if name not in self.hidden}
        surplus = args[len(self._positional) :]
        if surplus:  # one of them may have been meant for a keyword that is not recorded
            bound["*args"] = Withheld() if self._hides_keywords else surplus
        if self.var_keyword in self.omitted:
            kwargs = {key: value for key, value in kwargs.items() if key in self._shown}
        self._add_keywords(bound, kwargs, prefix="kwargs")
        return bound

    def passed(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return what a call passes or defaults to for each parameter, hidden or not."""
        return self.defaults | dict(zip(self._positional, args, strict=False)) | dict(kwargs)

    def omitted_values(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Secret]:
        """Return the omitted arguments, and whatever may have been meant as one."""
        passed = self.passed(args, kwargs)
        values = [(name, passed[name]) for name in self.omitted if name in passed]
        if self.is_wrapped and not self.fits(args, kwargs):
            values += [("*args", value) for value in args]
        elif self._hides_keywords:
            values += [("*args", value) for value in args[len(self._positional) :]]
        if self.var_keyword in self.omitted:
            values += [(name, value) for name, value in kwargs.items() if name not in self._shown]
        return values

    def _add_keywords(
        self, bound: dict[str, Any], keywords: Mapping[str, Any], prefix: str
    ) -> None:
        """A keyword whose name is taken is added as `prefix.name`."""
        for key, value in keywords.items():
            if key in self.hidden:
                continue
            name = key
            while name in bound or (name != key and name in keywords):
                name = f"{prefix}.{name}"
            bound[name] = value


def _without_object(parameter: inspect.Parameter) -> inspect.Parameter:
    if parameter.default is parameter.empty or type(parameter.default) is str:
        return parameter
    return parameter.replace(default=None)


def parameters_if_decorated(function: Any) -> ToolParameters | None:
    """Return what `@hb.tool` worked out for this function, if it is under one."""
    found = getattr(function, PARAMETERS_ATTRIBUTE, None)
    if isinstance(found, ToolParameters):
        return found
    return None


def body_of(function: Any) -> Any:
    """Return the function that runs when a partial or a callable object is called."""
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, type):
        return function
    if hasattr(function, "__code__") or hasattr(function, "__wrapped__"):
        return function
    if hasattr(function.__call__, "__code__"):
        return function.__call__
    return function


def is_generator(function: Any) -> bool:
    """Whether a generator function is at the bottom, under any partials and decorators."""
    inner = inspect.unwrap(body_of(function))
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    try:
        signature = signature_of(function)
    except (TypeError, ValueError):  # some built-ins have no signature
        signature = inspect.signature(lambda *args, **kwargs: None)
    return list(signature.parameters.values())


def signature_of(function: Any) -> inspect.Signature:
    """As `inspect.signature`, but an annotation that cannot be evaluated yet does no harm."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        try:
            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        except Exception:  # evaluating an annotation may raise anything
            return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def _annotated_as_injected(body: Any, parameters: list[inspect.Parameter]) -> set[str]:
    namespace = getattr(inspect.unwrap(body), "__globals__", {})
    return {p.name for p in parameters if is_injected_annotation(p.annotation, namespace)}


def _is_unbound_method(body: Any) -> bool:
    if hasattr(body, "__self__") or isinstance(body, type):
        return False
    owner = getattr(body, "__qualname__", "").rpartition(".")[0]
    return bool(owner) and not owner.endswith("<locals>")


def bound_keywords(function: Any) -> frozenset[str]:
    decorated = parameters_if_decorated(function)
    fixed = decorated.fixed if decorated is not None else frozenset()
    function = inspect.unwrap(function, stop=lambda each: isinstance(each, partial))
    if isinstance(function, partial):
        return fixed.union(bound_keywords(function.func), function.keywords)
    return fixed


def _name_of(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    name = getattr(function, "__name__", None)
    if not isinstance(name, str):
        name = type(function).__name__
    return replace_surrogates(name)


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    """Cached, since a host may make a new closure of one function for each call."""
    return compile(source, "<string>", "eval")


def _compile_binder(
    parameters: list[inspect.Parameter], names: list[str]
) -> Callable[..., dict[str, Any]]:
    """Compile a function with these parameters that returns the named ones as a dict.

    The interpreter then binds the arguments. With `inspect.Signature.bind`, a traced call would
    cost 1.5 times as much. Only parameter names reach the source, and `inspect` has checked that
    they are identifiers.
    """
    bare = inspect.Signature([p.replace(annotation=p.empty, default=p.empty) for p in parameters])
    items = ", ".join(f"{name!r}: {name}" for name in names)
    binder = eval(_compiled(f"lambda {str(bare)[1:-1]}: {{{items}}}"), {})
    optional = [p for p in parameters if p.default is not p.empty]
    binder.__defaults__ = tuple(p.default for p in optional if p.kind != p.KEYWORD_ONLY)
    binder.__kwdefaults__ = {p.name: p.default for p in optional if p.kind == p.KEYWORD_ONLY}
    binder.__qualname__ = "tool"  # as its TypeError names it
    return binder  # type: ignore[no-any-return]
