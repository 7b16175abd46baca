"""`Highbar`: the object that an agent records through."""

from __future__ import annotations

from . import _calls, _models, _records
from ._calls import Call
from ._context import SCOPE
from ._destination import Destination
from ._guard import guard, report
from ._plain import whole
from ._spans import MISSING, lose
from ._turns import Turn, tags_of
from ._values import DEFAULT_LIMIT, Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from datetime import datetime
    from os import PathLike
    from typing import Any, TypeVar, overload

    F = TypeVar("F", bound=Callable[..., Any])


class Highbar:
    """Records tool calls, model calls and turns. No method raises: failures are logged.

    Records go to `traces`, a path or `file://` URL, or else to wherever `HIGHBAR_TRACES_URL`
    points at the time. The values of the keys in `redact` are withheld, and an argument or
    result over `max_value_bytes` is cut.
    """

    def __init__(
        self,
        traces: str | PathLike[str] | None = None,
        *,
        redact: Iterable[str] = (),
        max_value_bytes: int = DEFAULT_LIMIT,
    ) -> None:
        limit = DEFAULT_LIMIT
        if isinstance(max_value_bytes, (int, float)) and max_value_bytes >= 1:
            limit = int(min(max_value_bytes, 2**62))
        else:
            report(f"needs max_value_bytes as a positive number, and uses {DEFAULT_LIMIT}")
        self._values = Values(_names("redact", redact), limit)
        self._destination = Destination(traces)

    @property
    def traces(self) -> str | None:
        """The destination as it was given, or None when there is none."""
        self._destination.sink()
        return self._destination.text

    @property
    def enabled(self) -> bool:
        """Whether there is a destination."""
        return self.traces is not None

    @property
    def active(self) -> bool:
        """Whether a record made now goes anywhere: to the destination or to a live recorder."""
        return self._destination.sink() is not None

    @property
    def current_turn(self) -> Turn:
        """The innermost turn. Outside any, an inert one."""
        return SCOPE.get()[0] or self.turn()

    if TYPE_CHECKING:

        @overload
        def tool(self, fn: F, *, name: str | None = None, omit: Iterable[str] = ()) -> F: ...
        @overload
        def tool(
            self, fn: str | None = None, *, name: str | None = None, omit: Iterable[str] = ()
        ) -> Callable[[F], F]: ...
        def tool(self, fn: Any = None, *, name: Any = None, omit: Any = ()) -> Any: ...

    else:

        def tool(self, fn=None, *, name=None, omit=()):
            """Declare a function as a tool, and record each call of it.

            `name` replaces the function's own, and `omit` names parameters to leave out.
            """
            return self._tool(fn, name, omit)

    def _tool(self, fn: Any, name: Any, omit: Any) -> Any:
        omitted = _names("omit", omit)
        if fn is None or isinstance(fn, str):
            return lambda function: self._tool(function, name or fn, omitted)
        with guard("trace a function, and left it as it is"):
            from ._decorator import decorate

            text = None if name is None else _records.tool_name(name)[0]
            return decorate(fn, self._destination, self._values, text, omitted)
        return fn

    def declare(
        self, *names: str, params: Mapping[str, Iterable[str] | None] | None = None
    ) -> None:
        """Announce the tools that a funnel can dispatch, with `params` by tool where known."""
        with guard("declare tools"):
            tools: dict[str, tuple[str, ...] | None] = {}
            for name in names:
                for each in name if isinstance(name, (list, tuple, set, dict)) else [name]:
                    tools[_records.tool_name(each)[0]] = None
            with guard("read params as lists of names by tool"):
                for name, known in (params or {}).items():
                    if known is not None:
                        tools[_records.tool_name(name)[0]] = tuple(_names("params", known))
            self._destination.declare(tools)

    def turn(self, /, *, message: Any = None, **context: Any) -> Turn:
        """Return a `with` block for one message, which tags what is recorded inside it."""
        return Turn(self._destination, self._values, message, context)

    def record(
        self,
        /,
        fn: str,
        args: Any = None,
        *,
        result: Any = MISSING,
        error: Any = None,
        started_at: float | datetime | None = None,
        ended_at: float | datetime | None = None,
        **context: Any,
    ) -> None:
        """Record a finished call. Only `error` marks failure; other keywords are context."""
        if (sink := self._destination.sink()) is not None:
            try:
                _calls.record(
                    sink, self._values, fn, args, result, error, started_at, ended_at, context
                )
            except Exception as failure:
                lose(sink, failure)

    def start_call(
        self,
        fn: str,
        args: Any = None,
        *,
        call_id: str | None = None,
        parent: Call | str | None = None,
        raw_args: Any = None,
        context: Mapping[str, Any] | None = None,
    ) -> Call:
        """Record that a call begins, and return the handle that ends it."""
        if (sink := self._destination.sink()) is not None:
            try:
                return _calls.start(
                    sink, self._values, fn, args, call_id, parent, raw_args, context
                )
            except Exception as failure:
                lose(sink, failure)
        return Call(None)

    def record_llm(
        self,
        *,
        model: str | None = None,
        provider: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_tokens: int | None = None,
        latency_ms: float | None = None,
        error: Any = None,
        requested: Iterable[Mapping[str, Any]] = (),
        context: Mapping[str, Any] | None = None,
    ) -> None:
        """Record one model call. `requested` holds `{fn, args, call_id}` per tool asked for."""
        if (sink := self._destination.sink()) is None:
            return
        try:
            turn, values = SCOPE.get()[0], self._values
            facts = _models.checked(
                model=model,
                provider=provider,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                cache_tokens=cache_tokens,
                latency_ms=latency_ms,
            )
            if turn is not None:
                turn._usage.add(facts)
            fields = _records.join(
                _models.fact_fields(facts),
                _records.failure(values, error),
                _models.requested_fields(values, requested),
                tags_of(turn, values, context),
            )
            sink.append(_records.line("llm", *fields))
        except Exception as failure:
            lose(sink, failure)


def _names(option: str, given: Any) -> list[str]:
    """Read an option that lists names. One name alone is a list of one."""
    names = []
    with guard(f"read {option} as a list of names"):
        for name in [given] if isinstance(given, str) else given or ():
            if isinstance(name, str):
                names.append(whole(str.__str__(name)))
            else:
                report(f"needs the names in {option} as text, and got {type(name).__name__}")
    return names
