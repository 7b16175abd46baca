"""`Interceptor`: how an adapter runs a tool as a recorded call."""

from __future__ import annotations

import json
import sys
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, TypeVar

from ._call import Call, state_of
from ._client import Highbar, destination_of, encoder_of, traced_tool
from ._guard import guard
from ._recording.error_tests import OF_A_DISPATCHER, IsError, error_test
from ._recording.file import Declared
from ._recording.scope import current_scope
from ._tools.decorator import wrap
from ._tools.spec import ToolSpec, details_of, remembered
from ._tools.stubs import FUNCTION_LISTENERS, STUB_FINDERS
from ._tools.way_in import Options, Owner, TracedTool

T = TypeVar("T")

_MAX_NAMES = 1_000


def check_highbar(hb: object) -> None:
    """Raise `TypeError` at set-up if an adapter's first argument is not a `Highbar`.

    Args:
        hb: What the user passed.
    """
    if not isinstance(hb, Highbar):
        raise TypeError(f"the first argument is a highbar.Highbar, not a {type(hb).__name__}")


class Interceptor:
    """Stands between a framework and its tools: it lets a stub step in, and records each call.

        interceptor = Interceptor(hb)
        spec = ToolSpec.from_function(refund)
        interceptor.declare(spec)
        interceptor.call(spec, refund, order_id="1043")

    It raises only what a tool or a stub does, and `Refused` under `hb.enforce`. A call that another
    adapter or `@hb.tool` sees too is recorded once.

    Args:
        hb: What records the calls.
        is_error: As for the `Highbar`, whose `is_error` it overrides for these tools.
    """

    def __init__(self, hb: Highbar, is_error: IsError | None = None) -> None:
        check_highbar(hb)
        self.hb = hb
        self._owner = Owner()
        self._owner.error_test = error_test(is_error, OF_A_DISPATCHER)
        self._declared: dict[str, object] = {}
        self._latest: dict[str, TracedTool] = {}

    def __reduce__(self) -> tuple[object, ...]:
        test = self._owner.error_test
        return Interceptor, (self.hb, test and test.function)

    @property
    def active(self) -> bool:
        """Whether a call could be recorded or stubbed. If not, an adapter may skip its work."""
        return bool(STUB_FINDERS) or self.hb.active

    @property
    def is_enforcing(self) -> bool:
        """Whether `hb.enforce` holds, in either mode. Every call must then be intercepted."""
        return destination_of(self.hb).gate is not None

    @property
    def is_refusing(self) -> bool:
        """Whether `hb.enforce` stops calls. An adapter that cannot see them must then raise."""
        gate = destination_of(self.hb).gate
        return gate is not None and gate.refuses

    @property
    def is_in_a_turn(self) -> bool:
        """Whether the running code is inside a turn."""
        return current_scope().turn is not None

    @property
    def current_call(self) -> Call:
        """The call that the running code is inside, or else a `Call` that records nothing."""
        return Call(current_scope().call)

    def describe(self, tool: object, make: Callable[[], T], key: Hashable = None) -> T:
        """Return what `make` returns, which is remembered for as long as a tool lives.

        Args:
            tool: A framework's object, or a function.
            make: Describes it, as by a `ToolSpec`. What it returns must not hold the tool.
            key: Whatever the description depends on that may change, such as the tool's name.
        """
        return remembered(tool, (getattr(make, "__code__", None), key), make)

    def redact(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return values as JSON data, without those of credentials and of `redact` keys.

        Args:
            values: By name, before they are put into a text, where nothing would mark a secret.
        """
        redacted: dict[str, Any] = json.loads(
            encoder_of(self.hb).encode(values, "", sys.maxsize).text
        )
        return redacted

    def declare(self, *specs: ToolSpec) -> None:
        """Promise that every call of these tools is seen, until `close`.

        Args:
            specs: The tools.
        """
        news = [spec for spec in specs if self._declared.get(spec.name) is not spec]
        if self._owner.has_ended or not news:
            return
        with guard("declare tools"):
            declared = Declared()
            for spec in news:
                self._declared[spec.name] = spec
                tool = traced_tool(self.hb, spec, self._owner)
                tool.make_known(self._owner)
                declared.add(
                    Declared(dict.fromkeys(details_of(spec).names, tool.recorded_params()))
                )
            destination_of(self.hb).declare(declared, self._owner)

    def close(self) -> None:
        """End its declarations. Calls that are running are still recorded to their end."""
        end_declarations(self, None)

    def call(self, spec: ToolSpec, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Run a tool's own function as a recorded call. It may be async, or a generator.

        Args:
            spec: Its description, from `ToolSpec.from_function`.
            function: The function.
            args: What to call it with, after the framework's validation and approval.
            kwargs: Likewise.
        """
        result: T = self._tool(spec).intercept(function, args, kwargs)
        return result

    def wrap(self, spec: ToolSpec, function: Callable[..., T]) -> Callable[..., T]:
        """Return a function that does as `call` does, for a framework that reads its signature.

        Args:
            spec: Its description, from `ToolSpec.from_function`.
            function: The function.
        """
        wrapper: Callable[..., T] = wrap(function, self._tool(spec))
        return wrapper

    def intercept(
        self,
        spec: ToolSpec,
        args: Any,
        proceed: Callable[[], T],
        *,
        call_id: str | None = None,
        read_result: Callable[[Any], Any] | None = None,
        link: Mapping[str, Any] | None = None,
    ) -> T:
        """Run a tool as a recorded call, where the adapter does not call the function itself.

        Args:
            spec: The tool.
            args: Its arguments by name, or the JSON text that the model wrote.
            proceed: Runs the tool. A stub runs in its place.
            call_id: The model's id for its request.
            read_result: As for `ToolSpec`, for this call alone.
            link: In a server, the `Call.link` that the client sent.
        """
        options = Options(args, call_id, read_result, link)
        result: T = self._tool(spec).intercept(proceed, (), {}, options)
        return result

    async def aintercept(
        self,
        spec: ToolSpec,
        args: Any,
        proceed: Callable[[], Awaitable[T]],
        *,
        call_id: str | None = None,
        read_result: Callable[[Any], Any] | None = None,
        link: Mapping[str, Any] | None = None,
    ) -> T:
        """Do as `intercept` does, for a tool that is awaited.

        Args:
            spec: The tool.
            args: Its arguments by name, or the JSON text that the model wrote.
            proceed: Runs the tool. A stub runs in its place.
            call_id: The model's id for its request.
            read_result: As for `ToolSpec`, for this call alone.
            link: In a server, the `Call.link` that the client sent.
        """

        async def run() -> T:
            return await proceed()

        options = Options(args, call_id, read_result, link, is_async=True)
        result: T = await self._tool(spec).intercept(run, (), {}, options)
        return result

    def expect(
        self,
        spec: ToolSpec,
        sent: Any,
        *,
        call_id: str | None = None,
        at_once: bool = False,
        parent: Call | None = None,
        link: Mapping[str, Any] | None = None,
    ) -> Call:
        """Return a `with` block for a framework's whole handling of a request.

        The tool's call inside the block gets the request's id. If the block fails before the tool
        is called, as in validation, a failed call is recorded with the arguments that were sent. If
        it ends with no call, result or error, nothing is recorded.

        Args:
            spec: The tool.
            sent: The arguments by name, or the JSON text that the model wrote.
            call_id: The model's id for its request.
            at_once: Whether to record its start now, since the function may never be seen.
            parent: The call that it runs inside, if that is not the current one.
            link: In a server, the `Call.link` that the client sent.
        """
        outer = state_of(parent) if parent else None
        return Call(self._tool(spec).expect(sent, call_id, outer, link or True, at_once))

    def steps_in(self, spec: ToolSpec) -> bool:
        """Return whether something may answer in this tool's place: a stub, or a refusal.

        Args:
            spec: The tool.
        """
        return self.is_enforcing or self.is_stubbed(spec)

    def is_stubbed(self, spec: ToolSpec) -> bool:
        """Return whether a test's stub would answer in this tool's place.

        Args:
            spec: The tool.
        """
        return bool(STUB_FINDERS) and self._tool(spec).is_stubbed()

    def _tool(self, spec: ToolSpec) -> TracedTool:
        tool = self._latest.get(spec.name)
        if tool is None or tool.spec is not spec:
            if len(self._latest) >= _MAX_NAMES:  # a model can make up any number of names
                self._latest.clear()
            tool = self._latest[spec.name] = traced_tool(self.hb, spec, self._owner)
        if FUNCTION_LISTENERS:
            tool.make_known(self._owner)
        return tool


def end_declarations(interceptor: Interceptor, adapter: str | None) -> None:
    """End an interceptor's declarations, and any gap that `adapter` recorded at set-up."""
    interceptor._owner.has_ended = True
    with guard("end an adapter's declarations"):
        destination_of(interceptor.hb).undeclare(interceptor._owner, adapter)
