"""What core must know of agent frameworks: what they inject into tools, and how they interrupt.

The classes that core knows by itself are matched by name, so that no framework is imported.
Adapters add their own with `highbar.adapter.register_framework`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Annotated, Any, ForwardRef, Literal, get_args, get_origin

from ._guard import reraise_if_from_host

_MAX_LEVELS = 6


class ClassSet:
    """Some classes, and all of their subclasses."""

    def __init__(self, *paths: str) -> None:
        """Each path is a top-level package and a class's name, such as `langgraph.Command`."""
        self._paths = frozenset(paths)
        self.registered: tuple[type, ...] = ()

    def register(self, classes: Iterable[type]) -> None:
        self.registered += tuple(cls for cls in classes if cls not in self.registered)

    def __contains__(self, cls: type) -> bool:
        for base in cls.__mro__:
            package = str(base.__module__).partition(".")[0]
            if f"{package}.{base.__name__}" in self._paths or base in self.registered:
                return True
        return False


#: What frameworks pass to a tool beside the model's arguments. These objects hold credentials.
INJECTED = ClassSet(
    "agents.RunContextWrapper",
    "fastmcp.Context",
    "langchain_core.BaseCallbackManager",
    "langchain_core.BaseRunManager",
    "langchain_core.InjectedToolArg",
    "langchain_core.RunnableConfig",
    "langchain_core._DirectlyInjectedToolArg",
    "langgraph.BaseStore",
    "langgraph.Runtime",
    "langgraph.ToolRuntime",
    "mcp.Context",
    "mcp.RequestContext",
    "mcp.ServerRequestContext",
    "pydantic_ai.RunContext",
    "starlette.HTTPConnection",
)
#: Exceptions that pause for a human or hand over control, and so are no failure.
INTERRUPTS = ClassSet("langgraph.GraphInterrupt", "langgraph.ParentCommand")
#: What a tool returns to steer a graph. It may hold the graph's whole state.
COMMANDS = ClassSet("langgraph.Command")

# For an annotation that cannot be evaluated: the names that mean an injected parameter.
_INJECTED_NAMES = frozenset(
    {
        *("InjectedState", "InjectedStore", "InjectedToolArg", "InjectedToolCallId"),
        *("RunContext", "RunnableConfig", "RunContextWrapper", "ToolContext", "ToolRuntime"),
    }
)


def is_injected_annotation(annotation: Any, namespace: dict[str, Any]) -> bool:
    """Whether a parameter with this annotation is filled in by a framework.

    An annotation can be any object. One that cannot be read is an ordinary parameter's.
    """
    try:
        return _mentions_injected(annotation, namespace, levels=_MAX_LEVELS)
    except Exception as error:
        reraise_if_from_host(error)
        return False


def _mentions_injected(annotation: Any, namespace: dict[str, Any], levels: int) -> bool:
    """Look inside text, aliases, unions, generics and `Annotated`, whose markers may be objects."""
    if levels == 0:  # an alias may name itself
        return False
    if isinstance(annotation, ForwardRef):
        # Python 3.14 keeps here what it could evaluate of an annotation that it could not finish.
        for part in (getattr(annotation, "__extra_names__", None) or {}).values():
            if _mentions_injected(part, namespace, levels - 1):
                return True
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            parts = [eval(annotation, dict(namespace))]  # what typing.get_type_hints does
        except Exception:  # it names something local, or imported only for type checking
            return _names_injected_class(annotation)
    elif type(annotation) in INJECTED or (isinstance(annotation, type) and annotation in INJECTED):
        return True
    elif type(annotation).__name__ == "TypeAliasType":
        parts = [_value_of_alias(annotation)]
    else:
        origin = get_origin(annotation)
        parts = list(get_args(annotation))
        if origin is Literal or origin is Annotated:  # text in these is no annotation
            parts = [part for part in parts if not isinstance(part, str)]
        if origin is not None:
            parts.append(origin)
    return any(_mentions_injected(part, namespace, levels - 1) for part in parts)


def _value_of_alias(alias: Any) -> Any:
    if sys.version_info >= (3, 14):  # where it can be read although it names something unknown
        from annotationlib import Format, call_evaluate_function

        return call_evaluate_function(alias.evaluate_value, Format.FORWARDREF)
    return alias.__value__


def _names_injected_class(source: str) -> bool:
    names = _INJECTED_NAMES.union(cls.__name__ for cls in INJECTED.registered)
    return not names.isdisjoint(re.findall(r"\w+", source))
