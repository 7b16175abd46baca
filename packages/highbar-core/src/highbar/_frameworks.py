"""What core must know of agent frameworks. Classes are matched by name, so none is imported."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# (top-level package, class) of what frameworks pass to a tool beside the model's arguments.
_INJECTED = frozenset(
    {
        ("agents", "RunContextWrapper"),
        ("langchain_core", "BaseCallbackManager"),
        ("langchain_core", "BaseRunManager"),
        ("langchain_core", "InjectedToolArg"),
        ("langchain_core", "RunnableConfig"),
        ("langchain_core", "_DirectlyInjectedToolArg"),
        ("langgraph", "BaseStore"),
        ("langgraph", "Runtime"),
        ("langgraph", "ToolRuntime"),
        ("starlette", "HTTPConnection"),
    }
)
_INJECTED_IN_SOURCE = (
    r"\b(Injected(State|Store|ToolArg|ToolCallId)|RunnableConfig|ToolRuntime"
    r"|RunContextWrapper|ToolContext)\b"
)
_INTERRUPTS = frozenset({("langgraph", "GraphInterrupt"), ("langgraph", "ParentCommand")})
_COMMANDS = frozenset({("langgraph", "Command")})


def _descends_from(cls: type, classes: frozenset[tuple[str, str]]) -> bool:
    return any(
        (str(base.__module__).partition(".")[0], base.__name__) in classes for base in cls.__mro__
    )


def is_injected(cls: type) -> bool:
    """Whether frameworks inject instances of this class. They hold credentials."""
    return _descends_from(cls, _INJECTED)


def is_command(cls: type) -> bool:
    """Whether a tool returns this class to steer a graph. It may hold the graph's whole state."""
    return _descends_from(cls, _COMMANDS)


def is_interrupt(error: object) -> bool:
    """Whether this exception pauses for a human or hands over control, and so is no failure."""
    return _descends_from(type(error), _INTERRUPTS)


def marks_injected(annotation: Any, namespace: dict[str, Any]) -> bool:
    """Whether a parameter with this annotation is filled in by a framework."""
    source = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(source, str):
        try:
            annotation = eval(source, dict(namespace))  # what typing.get_type_hints does
        except Exception:  # it names something local, or imported only for type checking
            return re.search(_INJECTED_IN_SOURCE, source) is not None
        if isinstance(annotation, str):
            return re.search(_INJECTED_IN_SOURCE, annotation) is not None
    return _mentions_injected(annotation)


def _mentions_injected(annotation: Any) -> bool:
    if is_injected(annotation if isinstance(annotation, type) else type(annotation)):
        return True
    parts = (
        *getattr(annotation, "__metadata__", ()),
        *getattr(annotation, "__args__", ()),
        getattr(annotation, "__origin__", None),
    )
    return any(_mentions_injected(part) for part in parts if part is not None)
