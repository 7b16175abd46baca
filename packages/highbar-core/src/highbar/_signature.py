"""What a tool's function looks like, worked out once, and its arguments by name."""

from __future__ import annotations

from functools import partial

from ._frameworks import marks_injected
from ._plain import whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from inspect import Parameter
    from typing import Any

MARK = "__highbar__"  # on a decorated function: its Signature


class Signature:
    """A function as a tool: its name, and the parameters that are recorded.

    `self`, `cls` and whatever a framework injects are left out. For a function under `@hb.tool`,
    the decorator's `name` and `omit` apply.
    """

    def __init__(
        self, fn: Callable[..., Any], *, name: str | None = None, omit: Iterable[str] = ()
    ) -> None:
        import inspect

        body, omit = body_of(fn), [*omit]
        marked = getattr(body, MARK, None)
        known = marked if isinstance(marked, Signature) else None
        self.name: str = name or (known.name if known else _name_of(fn))
        self.is_async: bool = inspect.iscoroutinefunction(body)
        self._omit: frozenset[str] = frozenset([*omit, *(known._omit if known else ())])
        #: The keywords that a `functools.partial` has bound.
        self.fixed: frozenset[str] = _bound_keywords(fn).union(known.fixed if known else ())
        self._borrowed = hasattr(body, "__wrapped__")
        try:
            parameters = list(inspect.signature(fn).parameters.values())
        except (TypeError, ValueError):  # some built-ins have no signature
            parameters = list(inspect.signature(lambda *args, **kwargs: None).parameters.values())
        namespace = getattr(inspect.unwrap(body), "__globals__", {})
        hidden = {p.name for p in parameters if marks_injected(p.annotation, namespace)}
        if parameters and _is_receiver(body, parameters[0].name):
            hidden.add(parameters[0].name)
        self._hidden = hidden | self._omit
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind == p.VAR_KEYWORD), None)
        self._unknown = [] if self._rest else sorted({*omit} - {p.name for p in parameters})
        shown = [p.name for p in parameters if p.name not in self._hidden and p.name != self._rest]
        self._shown = shown
        #: The recorded parameters' names, or None if the function takes any keyword.
        self.params: tuple[str, ...] | None = None if self._rest else tuple(shown)
        self._bind = _binder(parameters, [*shown, self._rest] if self._rest else shown)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, defaults filled in. Raise `TypeError` if they are wrong."""
        bound = self._bind(*args, **kwargs)
        if self._rest is not None:
            extra = bound.pop(self._rest)
            if self._rest not in self._omit:
                self._add(bound, extra, self._rest)
        return bound

    def as_passed(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, whether or not they fit, and with no defaults."""
        pairs = zip(self._positional, args, strict=False)
        bound = {name: value for name, value in pairs if name not in self._hidden}
        if extra := args[len(self._positional) :]:
            bound["*args"] = extra
        if self._rest in self._omit:
            kwargs = {key: value for key, value in kwargs.items() if key in self._shown}
        self._add(bound, kwargs, "kwargs")
        return bound

    def _add(self, bound: dict[str, Any], keywords: Mapping[str, Any], prefix: str) -> None:
        for key, value in keywords.items():
            if key not in self._hidden:
                name = key
                while name in bound or (name != key and name in keywords):
                    name = f"{prefix}.{name}"
                bound[name] = value


def body_of(fn: Any) -> Any:
    """Return the function that runs when a partial or a callable object is called."""
    while isinstance(fn, partial):
        fn = fn.func
    if hasattr(fn, "__code__") or isinstance(fn, type) or hasattr(fn, "__wrapped__"):
        return fn
    call = fn.__call__
    return call if hasattr(call, "__code__") else fn


def _bound_keywords(fn: Any) -> frozenset[str]:
    import inspect

    fn = inspect.unwrap(fn, stop=lambda each: isinstance(each, partial))
    return _bound_keywords(fn.func).union(fn.keywords) if isinstance(fn, partial) else frozenset()


def _name_of(fn: Any) -> str:
    while isinstance(fn, partial) and not hasattr(fn, "__name__"):
        fn = fn.func
    name = getattr(fn, "__name__", None)
    return whole(name if isinstance(name, str) else type(fn).__name__)


def _is_receiver(body: Any, parameter: str) -> bool:
    """Whether this first parameter is the `self` or `cls` of a function written in a class."""
    owner = getattr(body, "__qualname__", "").rpartition(".")[0]
    unbound = not hasattr(body, "__self__") and not isinstance(body, type)
    return parameter in ("self", "cls") and unbound and owner[-1:] not in ("", ">")


def _binder(parameters: list[Parameter], names: list[str]) -> Callable[..., dict[str, Any]]:
    """Compile a function with these parameters that returns the named ones as a dict.

    The interpreter then binds arguments, many times faster than `inspect` does. Only parameter
    names reach the source, and `inspect` has checked that they are identifiers.
    """
    import inspect

    bare = inspect.Signature([p.replace(annotation=p.empty, default=p.empty) for p in parameters])
    members = ", ".join(f"{name!r}: {name}" for name in names)
    binder = eval(f"lambda {str(bare)[1:-1]}: {{{members}}}", {})
    optional = [p for p in parameters if p.default is not p.empty]
    binder.__defaults__ = tuple(p.default for p in optional if p.kind != p.KEYWORD_ONLY)
    binder.__kwdefaults__ = {p.name: p.default for p in optional if p.kind == p.KEYWORD_ONLY}
    binder.__qualname__ = "tool"
    return binder  # type: ignore[no-any-return]
