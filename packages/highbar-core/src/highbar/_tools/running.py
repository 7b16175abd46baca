"""The one place that runs a tool: for the decorator, `hb.run_tool` and the adapters alike.

`invoke` calls the function inside its call's scope. What it returns decides how the call ends:
at once, when an awaitable is done, or (in `generators`) when a generator is exhausted.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Protocol

from .._recording.call_state import CallState
from .._recording.scope import SCOPE, Scope, reset

if TYPE_CHECKING:

    class Ending(Protocol):
        """What is told how a tool ended. For the decorator, that is the call itself."""

        def returned(self, result: object) -> None: ...

        def raised(self, error: BaseException) -> None: ...


def invoke(
    call: CallState | None,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    ending: Ending | None = None,
) -> Any:
    """Call a tool's function. If it raises, end the call. With no call, nothing is recorded."""
    if call is None:
        return function(*args, **kwargs)
    token = SCOPE.set(Scope(call.turn or SCOPE.get().turn, call))
    try:
        return function(*args, **kwargs)
    except BaseException as error:
        (ending or call).raised(error)
        raise
    finally:
        SCOPE.reset(token)


def end_with(call: CallState, ending: Ending, result: Any) -> Any:
    """End the call with what `invoke` returned, and return what the caller is to get.

    Whether a tool is async may show only here, as when it stands behind a plain decorator.
    """
    if type(result) is CoroutineType:
        return end_when_done(call, ending, result)
    ending.returned(result)
    return result


async def end_when_done(call: CallState, ending: Ending, awaitable: Awaitable[Any]) -> Any:
    """Await what `invoke` returned inside the call's scope, and end the call."""
    token = SCOPE.set(Scope(call.turn or SCOPE.get().turn, call))
    try:
        result = await awaitable
    except BaseException as error:
        ending.raised(error)
        raise
    finally:
        reset(token)
    ending.returned(result)
    return result
