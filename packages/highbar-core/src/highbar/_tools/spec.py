"""`ToolSpec`: the one description of a tool, whatever runs it."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, TypeVar

from .._recording import fields, lines
from .._recording.call_state import NOT_GIVEN
from .aliases import aliases_in
from .parameters import ToolParameters, body_of, bound_keywords, is_generator
from .schemas import Schema, defaults_in, parameter_names

T = TypeVar("T")

_CACHE = type(lru_cache(print))
_MAX_WRAPPERS = 32
_MAX_DESCRIPTIONS_OF_ONE_OBJECT = 256


class Outcome:
    """What a tool's return value means, where it is more than a result.

    Args:
        result: The value to record.
        error: Why the call failed, if it did.
        interrupted: Whether it paused for a human or handed over control.
    """

    def __init__(
        self, result: Any = NOT_GIVEN, error: Any = None, interrupted: bool = False
    ) -> None:
        self.result = result
        self.error = error
        self.interrupted = interrupted


class ToolSpec:
    """A tool: its names, its parameters, and how its results look.

    Use `from_function` or `from_schema`. Built directly, it is a tool that has no defaults, such
    as a shell: `ToolSpec("shell", params=["commands"])`.

    Args:
        name: What the model calls it.
        params: Its parameters' names, if they are all known.
        namespace: Its namespace. A test may then also name it `namespace.name`.
        aliases: Its other names, such as the one that it had before a prefix was added.
        read_result: Is given what the tool returned. Returns the value to record, or an `Outcome`.
        as_result: Is given a stub's answer, and returns it as the framework expects a result.
        remote: Whether another process runs it, which may record the same call.
    """

    def __init__(
        self,
        name: str,
        *,
        params: Iterable[str] | None = None,
        namespace: str | None = None,
        aliases: Iterable[str] = (),
        read_result: Callable[[Any], Any] | None = None,
        as_result: Callable[[Any], Any] | None = None,
        remote: bool = False,
    ) -> None:
        usable = fields.tool_name(name)
        self.name = usable.text
        self.params = None if params is None else tuple(params)
        self.namespace = namespace
        self.aliases = tuple(each for each in dict.fromkeys(aliases) if each != self.name)
        #: The JSON Schema of its arguments. An empty one says that nothing is known of them.
        self.schema: Schema | None = None
        #: Whether the model writes plain text for it, which is recorded as the argument `input`.
        self.free_text = False
        self.is_async = False
        names, labels = (self.name, *self.aliases), usable.field()
        if namespace is not None:
            names = (f"{namespace}.{self.name}", *names)
        if namespace is not None or self.aliases or remote:
            others = lines.aliases([fields.tool_name(each).text for each in self.aliases])
            where = lines.flag("remote") if remote else lines.NOTHING
            labels = lines.join(labels, others, fields.namespace(namespace), where)
        self._details = Details(names, labels, read_result, as_result)

    @classmethod
    def from_schema(cls, name: str, schema: Schema | None, **options: Any) -> ToolSpec:
        """Describe a tool whose function is elsewhere. A default that is not stated is unknown.

        Args:
            name: What the model calls it.
            schema: The JSON Schema of its arguments, or None if that is not known.
            options: As for the class.
        """
        spec = cls(name, params=parameter_names(schema or {}), **options)
        spec.schema = schema or {}
        return spec

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        name: str | None = None,
        *,
        schema: Schema | None = None,
        injected: Iterable[str] = (),
        arguments: Callable[[dict[str, Any]], Any] | None = None,
        forwards: bool = False,
        **options: Any,
    ) -> ToolSpec:
        """Describe a Python function. Under `@hb.tool`, that decorator's `name` and `omit` apply.

        `self`, a framework's context and what a partial has bound are never recorded.

        Args:
            function: A function, a method, a partial or a callable object. It is not kept alive.
            name: What the model calls it, if not by the function's name.
            schema: The JSON Schema that the model is shown. Its names are recorded too.
            injected: More parameters that the host fills in.
            arguments: Is given the arguments by name, and returns those to record.
            forwards: Whether it only passes on what was sent, so that defaults come from `schema`.
                This is assumed if there is a schema and the function takes only `**kwargs`.
            options: As for the class.
        """
        by_alias, fields_by_alias = aliases_in(function) if schema else ({}, {})
        injected = {*injected, *bound_keywords(function)} - {*by_alias.values()}
        parameters = ToolParameters(function, None, (), injected)
        spec = describe(cls(name or parameters.name, **options), function, parameters)
        details = spec._details
        details.arguments = arguments
        takes_anything = parameters.var_keyword is not None and not parameters.named
        details.is_exact = not (forwards or (takes_anything and schema is not None))
        if schema is not None or forwards:
            spec.schema = schema or {}
            listed = tuple(spec.schema.get("properties") or ())
            details.schema_only = frozenset(listed).difference(parameters.all_names)
            details.schema_only -= parameters.hidden
            details.function_only = frozenset([*parameters.named, *parameters.omitted]) - {*listed}
            required = details.function_only.difference(parameters.defaults)
            is_renamed = len(details.schema_only) == len(required) == 1
            # With one unmatched name on each side, both name the same input.
            if is_renamed and not (arguments or parameters.var_keyword):
                by_alias = {min(details.schema_only): min(required)} | by_alias
            details.by_alias = {a: name for a, name in by_alias.items() if a in details.schema_only}
            details.fields_by_alias = fields_by_alias if arguments else {}
            known = parameter_names(spec.schema)
            if details.is_exact and (known is not None or parameters.recorded is not None):
                known = (*listed, *(parameters.recorded or parameters.named))
            if known is not None:
                known = tuple(n for n in dict.fromkeys(known) if n not in parameters.hidden)
            spec.params = known
        return spec

    @property
    def named(self) -> tuple[str, ...]:
        """Its function's recorded parameters, without `*args` and `**kwargs`."""
        return self._details.parameters.named if self._details.parameters else ()

    def bind(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return its function's arguments by name. Raise `TypeError` if they do not fit.

        Args:
            args: The positional arguments of a call.
            kwargs: Its keyword arguments.
        """
        if self._details.parameters is None:
            raise TypeError(f"{self.name} has no function here")
        return self._details.parameters.bind(args, kwargs)

    @property
    def defaults(self) -> dict[str, Any]:
        """The defaults that its schema states."""
        return defaults_in(self.schema or {})


class Details:
    """The part of a `ToolSpec` that is for core alone."""

    def __init__(
        self,
        names: tuple[str, ...],
        labels: lines.JsonFragment,
        read_result: Callable[[Any], Any] | None,
        as_result: Callable[[Any], Any] | None,
    ) -> None:
        #: Every name by which a test may refer to the tool.
        self.names = names
        #: The fields of a record that name it.
        self.labels = labels
        self.read_result = read_result
        self.as_result = as_result
        self.arguments: Callable[[dict[str, Any]], Any] | None = None
        self.parameters: ToolParameters | None = None
        self.is_exact = False
        self.may_yield = False
        #: "coroutine", "generator" or "async generator", if a call gives one.
        self.kind: str | None = None
        #: The plain function at the bottom, under any partials and decorators.
        self.body: weakref.ref[FunctionType] | None = None
        #: Whether decorators wrap `body`, and those of them that are an `lru_cache`.
        self.is_decorated = False
        self.caches: list[weakref.ref[Any]] = []
        #: The `identity` of each bound argument, by position or name. It tells apart tools that
        #: share one function.
        self.bound: dict[int | str, object] = {}
        #: The names that only the schema or only the function has, such as an alias and its
        #: parameter.
        self.schema_only: frozenset[str] = frozenset()
        self.function_only: frozenset[str] = frozenset()
        #: By the schema's name, the parameter it stands for, or the field of a model parameter.
        self.by_alias: dict[str, str] = {}
        self.fields_by_alias: dict[str, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Drop the weak references, since a script's tool may be pickled by value for a worker."""
        return vars(self) | {"body": None, "caches": []}


def details_of(spec: ToolSpec) -> Details:
    return spec._details


def describe(spec: ToolSpec, function: Any, parameters: ToolParameters) -> ToolSpec:
    """Fill in a spec from its function: parameters, kind, and the plain function underneath."""
    details = spec._details
    spec.params, spec.is_async = parameters.recorded, parameters.is_async
    details.parameters, details.is_exact = parameters, True
    details.may_yield, details.kind = is_generator(function), _kind_of(function)
    for _ in range(_MAX_WRAPPERS):
        if isinstance(function, partial):
            details.bound |= {place: identity(each) for place, each in enumerate(function.args)}
            details.bound |= {name: identity(each) for name, each in function.keywords.items()}
            function = function.func
        elif inspect.ismethod(function):
            details.bound = {0: identity(function.__self__)}
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            details.is_decorated = True
            if type(function) is _CACHE:
                details.caches.append(weakref.ref(function))
            function = function.__wrapped__
        elif body_of(function) is not function:
            function = body_of(function)
        else:
            break
    if type(function) is FunctionType:
        details.body = weakref.ref(function)
    return spec


def identity(value: object) -> object:
    """Return what tells a value from others, and does not keep it alive."""
    return value if type(value) in (str, int, bool) else ("id", id(value))


def _kind_of(function: Any) -> str | None:
    """Return `Details.kind`. A plain decorator is assumed to return what its function does."""
    outer = body_of(function)
    for body in (outer, body_of(inspect.unwrap(outer))):
        if inspect.iscoroutinefunction(body):
            return "coroutine"
        if inspect.isasyncgenfunction(body):
            return "async generator"
        if inspect.isgeneratorfunction(body):
            return "generator"
    return None


_remembered: dict[int, tuple[object, dict[Hashable, Any]]] = {}


def remembered(thing: object, key: Hashable, make: Callable[[], T]) -> T:
    """Return what `make` returned for this key, for as long as `thing` lives.

    Frameworks' tools are seldom hashable, so they go by their ids.
    """
    number = id(thing)
    entry = _remembered.get(number)
    if entry is None:
        try:
            reference = weakref.ref(thing, lambda _, forget=_remembered.pop: forget(number, None))  # type: ignore[misc]
        except TypeError:
            return make()
        entry = _remembered[number] = (reference, {})
    made: T | None = entry[1].get(key)
    if made is None:
        if len(entry[1]) >= _MAX_DESCRIPTIONS_OF_ONE_OBJECT:
            entry[1].clear()
        made = entry[1][key] = make()
    return made
