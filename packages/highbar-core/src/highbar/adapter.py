"""What a tool adapter is built from. Middleware builds on `highbar.http`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ._agent_run import AgentRun
from ._call import Call, state_of
from ._client import Highbar, destination_of
from ._encoding.converters import forget_converters
from ._frameworks import INJECTED, INTERRUPTS
from ._guard import guard
from ._history_store import HistoryStore
from ._integration import Integration
from ._interceptor import Interceptor, check_highbar
from ._recording.destination import Subscriber
from ._recording.scope import CALL_FINDERS
from ._refused import refusal_reply
from ._tools.spec import Outcome, ToolSpec

__all__ = [
    "AgentRun",
    "HistoryStore",
    "Integration",
    "Interceptor",
    "Outcome",
    "ToolSpec",
    "check_highbar",
    "guard",
    "listen",
    "refusal_reply",
    "register_framework",
]


def listen(hb: Highbar, on_record: Callable[[dict[str, Any]], object]) -> Callable[[], None]:
    """Hear one `Highbar`'s records as they are made, with or without a trace file.

        stop = listen(hb, lambda record: print(record["type"]))

    Returns a function that stops it. A call or a turn that is open then is heard to its end.

    Args:
        hb: Whose records, in this process. Its declarations are left out.
        on_record: Is given each as a dict in the trace's format, in the thread and the context
            that made it, so the agent waits for it. What it raises is logged.
    """
    check_highbar(hb)
    if not callable(on_record):
        raise TypeError(f"on_record is a function, not a {type(on_record).__name__}")
    destination, subscriber = destination_of(hb), Subscriber(on_record)
    destination.subscribe(subscriber)
    return lambda: destination.unsubscribe(subscriber)


def register_framework(
    *,
    injected: Iterable[type] = (),
    interrupts: Iterable[type[BaseException]] = (),
    find_call: Callable[[], Call | None] | None = None,
) -> None:
    """Tell core about a framework's classes and their subclasses, for the whole process.

    Args:
        injected: What the framework passes to a tool beside the model's arguments. An argument
            of such a class is not recorded. Nor is a parameter that is annotated with one, in a
            tool that is decorated from now on.
        interrupts: Exceptions that pause for a human or hand over control. A call that raises
            one is recorded as interrupted, and not as failed.
        find_call: For a framework of callbacks, where a call cannot be a `with` block: returns
            the call that the running code is inside, or None. Give it once in a process.
    """
    if isinstance(injected, type) or isinstance(interrupts, type):
        raise TypeError("injected= and interrupts= take lists of classes")
    injected, interrupts = list(injected), list(interrupts)
    for cls in injected:
        if not isinstance(cls, type):
            raise TypeError(f"injected= takes classes, not a {type(cls).__name__}")
    for cls in interrupts:
        if not (isinstance(cls, type) and issubclass(cls, BaseException)):
            raise TypeError(f"interrupts= takes exception classes, not {cls!r}")
    INJECTED.register(injected)
    INTERRUPTS.register(interrupts)
    forget_converters()
    if find_call is not None:
        CALL_FINDERS.append(lambda: state_of(find_call()))
