"""Helpers for the authors of tool adapters. Middleware builds on `highbar.http`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ._call import Call, state_of
from ._client import Highbar, withdraw_request
from ._dispatch.request import ToolRequest
from ._dispatch.results import result_handler
from ._encoding.converters import forget_converters
from ._encoding.json_text import structured, to_json
from ._frameworks import INJECTED, INTERRUPTS
from ._guard import describe_error, guard
from ._provider_calls import read_item, record_provider_call
from ._provider_items import ProviderItems, command_error
from ._recording.scope import CALL_FINDERS
from ._tools.schemas import Definition, read_definition
from ._tools.signature import Signature
from ._tools.stubs import find_stub, on_stub

__all__ = [
    "Definition",
    "ProviderItems",
    "Signature",
    "ToolRequest",
    "Toolbox",
    "add_call_finder",
    "check_highbar",
    "command_error",
    "describe_error",
    "find_stub",
    "guard",
    "on_stub",
    "read_definition",
    "read_item",
    "record_provider_call",
    "register_framework",
    "result_handler",
    "structured",
    "to_json",
    "withdraw_request",
]

if TYPE_CHECKING:
    from ._dispatch.toolbox import Toolbox
else:

    def __getattr__(name: str) -> type:
        """Load `Toolbox` on first use, since it needs asyncio and most adapters do not need it."""
        if name == "Toolbox":
            from ._dispatch.toolbox import Toolbox

            return Toolbox
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def add_call_finder(find: Callable[[], Call | None]) -> None:
    """Tell core how to find an adapter's open call, where it cannot be a `with` block.

    Args:
        find: Returns the call that the running code is inside, or None. Add it once in a process.
    """
    CALL_FINDERS.append(lambda: state_of(find()))


def register_framework(
    *, injected: Iterable[type] = (), interrupts: Iterable[type[BaseException]] = ()
) -> None:
    """Tell core about a framework's classes and their subclasses, for the whole process.

    Args:
        injected: What the framework passes to a tool beside the model's arguments. An argument
            of such a class is not recorded. Nor is a parameter that is annotated with one, in a
            tool that is decorated from now on.
        interrupts: Exceptions that pause for a human or hand over control. A call that raises
            one is recorded as interrupted, and not as failed.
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


def check_highbar(hb: object) -> None:
    """Raise `TypeError` at set-up if an adapter's first argument is not a `Highbar`.

    Args:
        hb: What the user passed.
    """
    if not isinstance(hb, Highbar):
        raise TypeError(f"the first argument is a highbar.Highbar, not a {type(hb).__name__}")
