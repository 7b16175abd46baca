"""`Highbar`: the object that an agent records through."""

from __future__ import annotations

import importlib
import inspect
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from os import PathLike
from typing import Any, Literal, Protocol, TypeVar, cast, overload

from ._call import Call, state_of
from ._encoding.encoder import DEFAULT_MAX_BYTES, MAX_FIELD_BYTES, Encoder
from ._encoding.paths import without_paths
from ._encoding.secret_keys import SecretKeys
from ._encoding.text import replace_surrogates
from ._guard import describe_error, guard, log_problem
from ._history_store import HistoryStore
from ._recording import fields, lines
from ._recording.call_state import NOT_GIVEN
from ._recording.destination import Destination, count_lost_record
from ._recording.error_tests import OF_ALL_TOOLS, IsError, error_test
from ._recording.events import (
    declare_gap,
    record_gap,
    record_handoff,
    record_model_call,
    record_withdrawal,
)
from ._recording.fields import tool_name
from ._recording.file import Declared
from ._recording.layers import View
from ._recording.reported_calls import Request, begin_reported_call, record_finished_call
from ._recording.scope import current_scope
from ._recording.secrets import WithheldValues
from ._refused import Refused
from ._tokens import read_token
from ._tools.arguments import Arguments
from ._tools.decorator import decorate, likely_name
from ._tools.parameters import ToolParameters, bound_keywords
from ._tools.spec import ToolSpec, describe, remembered
from ._tools.stubs import FUNCTION_LISTENERS, STUB_FINDERS, find_stub
from ._tools.way_in import Options, TracedTool, open_admitted_call, turn_for_client
from ._turn import Turn

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_RUN_TOOL = object()  # the `View.source` of calls made by `run_tool`
_THIRTY_DAYS = 30 * 24 * 3600
_instances: set[weakref.ref[Highbar]] = set()


class SupportsTimestamp(Protocol):
    """A `datetime`. Importing that module for an annotation would slow `import highbar`."""

    def timestamp(self) -> float: ...


class Highbar:
    """Records tool calls, model calls and turns. Its own failures are logged, never raised.

        hb = highbar.Highbar("trace.jsonl", redact=["card"])

    Args:
        traces: The trace file, as a path or a `file://` URL. Without it, records go to wherever
            `HIGHBAR_TRACES_URL` points at the time, and with neither, tracing is off.
        redact: Keys whose values are withheld, at any depth and however they are spelt. Those of
            credentials, such as `password` and `api_key`, always are.
        keep: Keys of credentials whose values are recorded all the same.
        max_value_bytes: An argument or a result that is larger than this is cut.
        is_error: Is given each tool's result, and returns whether it reports a failure. That
            changes the record, and never the reply.
        messages: Whether a framework's run fills in its turn's message and reply, where nothing
            else sets them. Free text is not scrubbed. In a test they are always filled in.
    """

    def __init__(
        self,
        traces: str | PathLike[str] | None = None,
        *,
        redact: Iterable[str] = (),
        keep: Iterable[str] = (),
        max_value_bytes: int = DEFAULT_MAX_BYTES,
        is_error: IsError | None = None,
        messages: bool = False,
    ) -> None:
        max_bytes = DEFAULT_MAX_BYTES
        if isinstance(max_value_bytes, (int, float)) and max_value_bytes >= 1:
            max_bytes = int(min(max_value_bytes, MAX_FIELD_BYTES))
        else:
            log_problem(f"needs max_value_bytes as a positive number, and uses {max_bytes}")
        keys = SecretKeys(_read_names("redact", redact), _read_names("keep", keep))
        self._encoder = Encoder(keys, max_bytes)
        self._destination = Destination(traces)
        self._destination.error_test = error_test(is_error, OF_ALL_TOOLS)
        self._destination.records_messages = bool(messages)
        _instances.add(weakref.ref(self, _instances.discard))

    def __repr__(self) -> str:
        where = "off" if self.traces is None else f"writing to {self.traces!r}"
        count = len(self._destination.declared.tools)
        return f"<Highbar {where}, {count} {'tool' if count == 1 else 'tools'} declared>"

    @property
    def traces(self) -> str | None:
        """The destination as it was given, or None when there is none."""
        self._destination.sink()  # the environment may have changed
        return self._destination.text

    @property
    def enabled(self) -> bool:
        """Whether there is a destination."""
        return self.traces is not None

    @property
    def active(self) -> bool:
        """Whether a record made now goes to the destination, a listener or enforced rules."""
        return self._destination.sink() is not None

    @property
    def current_turn(self) -> Turn:
        """The innermost turn. Outside any turn, a placeholder on which changes have no effect."""
        state = current_scope().turn
        if state is None:
            return self.turn()
        return cast("Turn", state.handle)

    @overload
    def tool(
        self,
        fn: F,
        *,
        name: str | None = None,
        omit: Iterable[str] = (),
        is_error: IsError | None = None,
    ) -> F: ...

    @overload
    def tool(
        self,
        fn: str | None = None,
        *,
        name: str | None = None,
        omit: Iterable[str] = (),
        is_error: IsError | None = None,
    ) -> Callable[[F], F]: ...

    def tool(
        self,
        fn: Any = None,
        *,
        name: str | None = None,
        omit: Iterable[str] = (),
        is_error: IsError | None = None,
    ) -> Any:
        """Declare a function as a tool, and record each call of it. Use it as a decorator.

            @hb.tool
            def get_order(order_id: str): ...

            @hb.tool(name="admit", omit=["patient.ssn"])
            def admit_patient(patient: dict): ...

        Args:
            fn: The function. Text in its place is taken as `name`.
            name: The tool's name, in place of the function's own.
            omit: Parameters, or dotted paths into them, to leave out of every record of this tool.
            is_error: As for the `Highbar`. It wins over the `Highbar`'s and a dispatcher's.
        """
        omitted = _read_names("omit", omit)
        if fn is None or isinstance(fn, str):
            return lambda function: self.tool(
                function, name=name or fn, omit=omitted, is_error=is_error
            )
        try:
            if name is not None:
                name = tool_name(name).text
            return decorate(fn, self._destination, self._encoder, name, omitted, is_error)
        except Exception as error:
            log_problem("could not trace a function, and left it as it is", error)
            with guard("record that a tool is not traced"):
                reason = f"@hb.tool could not wrap it ({describe_error(error)})"
                declare_gap(self._destination, self._encoder, name or likely_name(fn), reason)
            return fn

    def declare(
        self, *names: str, params: Mapping[str, Iterable[str] | None] | None = None
    ) -> None:
        """Announce tools that are not decorated, so that a test can tell they are watched.

        Args:
            names: The tools' names.
            params: The names of their parameters, by tool, where those are known.
        """
        with guard("declare tools"):
            tools: dict[str, tuple[str, ...] | None] = {}
            for given in names:
                several = given if isinstance(given, (list, tuple, set, dict)) else [given]
                for name in several:
                    tools[tool_name(name).text] = None
            with guard("read params as lists of names by tool"):
                for name, known in (params or {}).items():
                    if known is not None:
                        tools[tool_name(name).text] = tuple(_read_names("params", known))
            self._destination.declare(Declared(tools))

    def enforce(
        self,
        rules: Any,
        *,
        by: str | None = None,
        history: str | PathLike[str] | HistoryStore | None = None,
        mode: Literal["refuse", "report"] = "refuse",
        approve: Callable[[Refused], object] | None = None,
        skip: Iterable[Callable[..., object] | str] = (),
        ttl: float = _THIRTY_DAYS,
    ) -> None:
        """Refuse each call of this `Highbar`'s tools that would break a rule, tracing or not.

            import rules
            hb.enforce(rules, by="session_id", history="policy.db")

        A refused tool does not run. It raises `Refused`, which an adapter turns into an error
        reply for the model. A second call replaces the first.

        Args:
            rules: A module with functions named `rule_*`, a list of functions, or None to stop.
            by: The context key of a conversation. Without it, each outermost turn is one.
            history: With `by`, where conversations are kept: "memory" for this process alone, the
                path of an SQLite file, or `highbar_redis.History(url)`.
            mode: With "report", nothing is refused. A call that would have been is flagged.
            approve: Is given the `Refused` for a broken rule. If it returns True, the call runs.
            skip: Rules to leave out, or their names.
            ttl: The seconds after its last call at which a conversation's history expires.
        """
        gate = None
        if rules is not None:
            # Imported by name to avoid an import cycle: `_enforcing` depends on this module.
            make_gate = importlib.import_module(f"{__package__}._enforcing.gate").make_gate
            options = {"by": by, "history": history, "mode": mode, "approve": approve, "ttl": ttl}
            gate = make_gate(self._destination, self._encoder, rules, skip=skip, **options)
        self._destination.set_gate(gate)

    def turn(self, /, *, message: Any = None, **context: Any) -> Turn:
        """Return a `with` block for one message, which tags what is recorded inside it.

            with hb.turn(message=question, session_id="s1") as turn:
                turn.response = agent(question)

        Args:
            message: What the user said.
            context: Tags for every record in the turn, such as `session_id` or `test`.
        """
        return Turn(self._destination, self._encoder, message, context)

    def hand_off(self, name: str | None = None) -> str:
        """Record that work is about to be sent elsewhere, and return a token to send with it.

            jobs.put((hb.hand_off("settle"), order_id))

            token, order_id = jobs.get()  # in the worker
            with hb.resume(token):
                refund(order_id)

        Assertions wait until a turn has resumed the token and ended. With tracing off, and no
        rules enforced, it is empty.

        Args:
            name: What to call the work in messages, such as a task's name.
        """
        sink = self._destination.sink()
        if sink is None:
            return ""
        try:
            return record_handoff(sink, self._encoder, name)
        except Exception as failure:
            count_lost_record(sink, failure)
            return ""

    def resume(self, token: object, /, *, message: Any = None, **context: Any) -> Turn:
        """Return a `with` block for work that was handed off: a new turn of its sender's test.

        Args:
            token: From `hand_off`, in any thread, process or host. If it is missing or damaged,
                this method does the same as `turn`.
            message: As for `turn`.
            context: As for `turn`. The token's own `test` wins.
        """
        handoff_id = None
        with guard("read a hand-off token"):
            read = read_token(token)
            if read is not None:
                handoff_id = read.handoff_id
                if read.test is not None:
                    context["test"] = read.test
        return Turn(self._destination, self._encoder, message, context, handoff_id)

    def run_tool(
        self,
        name: str,
        args: Mapping[str, Any] | None,
        function: Callable[..., T],
        *,
        call_id: str | None = None,
    ) -> T:
        """Run `function(**args)` as a recorded call, and return or raise what it does.

            order = hb.run_tool("get_order", json.loads(arguments), get_order)

        Args:
            name: The tool's name.
            args: Its arguments as a dict, and not as JSON text. The record has its defaults too.
            function: The tool. If it is under `@hb.tool` too, there is still one record.
            call_id: The model's id for its request.
        """
        return cast("T", self._run_tool(name, args, function, call_id, function))

    async def arun_tool(
        self,
        name: str,
        args: Mapping[str, Any] | None,
        function: Callable[..., Any],
        *,
        call_id: str | None = None,
    ) -> Any:
        """Run `await function(**args)` as a recorded call, and return or raise what it does.

        Args:
            name: The tool's name.
            args: Its arguments as a dict, and not as JSON text. The record has its defaults too.
            function: The tool. One that is not async is simply called, in this thread.
            call_id: The model's id for its request.
        """

        def run(**named: Any) -> Any:
            result = function(**named)
            if inspect.isawaitable(result) and not inspect.iscoroutine(result):
                return _as_coroutine(result)  # such as a future: the call lasts until it is done
            return result

        result = self._run_tool(name, args, function, call_id, run)
        if inspect.iscoroutine(result):
            return await result
        return result

    def _run_tool(
        self, name: str, args: Any, function: Any, call_id: str | None, run: Callable[..., Any]
    ) -> Any:
        if not (STUB_FINDERS or self.active):
            return run(**(args or {}))
        spec = None
        with guard("look at a tool's function"):
            if callable(function):
                spec = _describe_function(function, name, args)
        tool = TracedTool(spec or ToolSpec(name), self._destination, self._encoder, _RUN_TOOL)
        if FUNCTION_LISTENERS:
            tool.make_known()
        if type(args) is dict and spec is not None:
            return tool.intercept(run, (), args, Options(call_id=call_id))
        named = {} if args is None else args
        return tool.intercept(lambda: run(**(args or {})), (), {}, Options(named, call_id))

    def start_call(
        self,
        fn: str,
        args: Any = None,
        *,
        call_id: str | None = None,
        parent: Call | str | None = None,
        raw_args: Any = None,
        context: Mapping[str, Any] | None = None,
        namespace: str | None = None,
        omit: Iterable[str] = (),
        join: bool | Mapping[str, Any] = False,
    ) -> Call:
        """Record that a call begins, and return the handle that ends it.

        A tool that a test has stubbed stops that test here, and one that an enforced rule forbids
        raises `Refused`. Nothing else makes this method raise.

        Args:
            fn: The tool's name.
            args: Its arguments, as a dict or another object with named fields.
            call_id: The model's id for its request.
            parent: The call that this one runs inside, or its id. By default, the current one.
            raw_args: Arguments that could not be read as an object, such as broken JSON.
            context: Tags for this call, on top of its turn's.
            namespace: The tool's namespace. A test may then also name it `namespace.fn`.
            omit: Keys of `args` that are no declared parameters, such as what the host fills in.
                They stay out of the record, and out of any error that quotes them.
            join: For an adapter that may run inside another. With True, it merges with the call
                directly around it, if their names match and no shared argument differs. A failure
                of either is then the call's. In a server, pass the `Call.link` that the client
                sent.
        """
        if STUB_FINDERS and isinstance(fn, str):
            stub = find_stub([f"{namespace}.{fn}", fn] if namespace else [fn])
            if stub is not None:
                stub.refuse()
        outer = state_of(parent) if isinstance(parent, Call) else parent
        options = {"parent": outer, "context": context, "join": join}
        gate = self._destination.gate
        if gate is None:
            return report_call(self, fn, args, call_id, raw_args, namespace, omit, **options)
        options["is_held_back"] = True
        call = report_call(self, fn, args, call_id, raw_args, namespace, omit, **options)
        state, given = state_of(call), Arguments(args)
        given.raw = raw_args
        if state is None:
            gate.admit_unread(tool_name(fn).text)
        else:
            gate.admit(state, given, self._destination)
            open_admitted_call(state)
        return call

    def record(
        self,
        /,
        fn: str,
        args: Any = None,
        *,
        result: Any = NOT_GIVEN,
        error: Any = None,
        started_at: float | SupportsTimestamp | None = None,
        ended_at: float | SupportsTimestamp | None = None,
        **context: Any,
    ) -> None:
        """Record a call that is already over.

        Args:
            fn: The tool's name.
            args: Its arguments, as a dict or another object with named fields.
            result: What it returned.
            error: An exception, or any value that says why it failed.
            started_at: When it began, in epoch seconds or as a `datetime`. By default, now.
            ended_at: When it ended, likewise.
            context: Tags for this call, on top of its turn's.
        """
        sink = self._destination.sink()
        if sink is None:
            return
        try:
            record_finished_call(
                sink,
                self._encoder,
                fn,
                args,
                result,
                error,
                started_at,
                ended_at,
                context,
                self._destination.error_test,
            )
        except Exception as failure:
            count_lost_record(sink, failure)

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
        continues: str | None = None,
    ) -> str | None:
        """Record one model call, and return the record's id. Leave out whatever is not known.

        Args:
            model: The model's name.
            provider: Who serves it.
            input_tokens: The tokens sent, cached ones included.
            output_tokens: The tokens received.
            cache_tokens: How many of the input tokens were read from a cache.
            latency_ms: How long the call took.
            error: An exception, or any value that says why the call failed.
            requested: A dict of `fn`, `args` and `call_id` for each tool that the model asked for.
                It may have a `namespace` too, and the tool's other names as `aliases`.
            context: Tags for this record, on top of its turn's.
            continues: The id of a model call whose response went on after it was recorded. This
                then only adds `requested` to that response.
        """
        sink = self._destination.sink()
        if sink is None:
            return None
        facts = {
            "model": model,
            "provider": provider,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_tokens": cache_tokens,
            "latency_ms": latency_ms,
        }
        try:
            return record_model_call(
                sink, self._encoder, facts, error, requested, context, continues=continues
            )
        except Exception as failure:
            count_lost_record(sink, failure)
            return None

    def record_gap(self, reason: str, tool: str | None = None) -> None:
        """Say that calls may go unrecorded, so that no guardrail passes for want of them.

        Args:
            reason: What was missed and what to do about it, for whoever reads a failed test.
            tool: The one tool that it concerns. Outside any turn or call, as at set-up, such a
                gap lasts as long as the process. Any other affects only the current test.
        """
        with guard("record a gap"):
            record_gap(self._destination, self._encoder, reason, tool)


def report_call(
    hb: Highbar,
    fn: object,
    args: Any,
    call_id: object,
    raw_args: object,
    namespace: object,
    omit: Iterable[str] = (),
    **options: Any,
) -> Call:
    """Do as `hb.start_call` does, whether or not the tool is stubbed."""
    sink, encoder = hb._destination.sink(), hb._encoder
    if sink is None:
        return Call(None)
    try:
        name, withheld, inside = tool_name(fn), tuple[WithheldValues, ...](), list[str]()
        if omit and isinstance(args, dict):
            args, removed = without_paths(dict(args.items()), _read_names("omit", omit), "/args")
            withheld = (WithheldValues(list(removed.values())),)
            inside = [pointer for pointer in removed if pointer.count("/") > 2]
        head = lines.join(
            name.field(),
            fields.call_id(call_id),
            fields.namespace(namespace),
            fields.arguments(encoder, name.text, args, raw_args),
            lines.degraded(inside),
        )
        request = Request.that_is_encoded(head, withheld)
        serve = turn_for_client(hb._destination, encoder)
        view = View(name.text, error_test=hb._destination.error_test)
        state = begin_reported_call(sink, encoder, view, request, serve, call_id=call_id, **options)
    except Exception as failure:
        count_lost_record(sink, failure)
        return Call(None)
    return Call(state)


def _describe_function(function: Any, name: Any, args: Any) -> ToolSpec:
    """Return a cached spec. Keywords that a partial binds are recorded only if `args` has them."""
    fixed = bound_keywords(function).difference(args if isinstance(args, Mapping) else ())

    def make() -> ToolSpec:
        if isinstance(function, type) and function.__module__ == "builtins":  # it has no signature
            return ToolSpec(name)
        return describe(ToolSpec(name), function, ToolParameters(function, injected=fixed))

    is_method = inspect.ismethod(function)  # a bound method is a new object on each access
    owner = id(function.__self__) if is_method and FUNCTION_LISTENERS else is_method
    key = (tool_name(name).text, owner, fixed)
    return remembered(function.__func__ if is_method else function, key, make)


def traced_tool(hb: Highbar, spec: ToolSpec, source: object) -> TracedTool:
    return TracedTool(spec, hb._destination, hb._encoder, source)


def encoder_of(hb: Highbar) -> Encoder:
    return hb._encoder


def destination_of(hb: Highbar) -> Destination:
    """Return where a `Highbar` writes, for core's own use."""
    return hb._destination


def strictest_encoder(tools: Iterable[str]) -> Encoder:
    """Return an encoder that withholds from these tools' arguments whatever any `Highbar` would."""
    instances = list(filter(None, [reference() for reference in _instances.copy()]))
    tools = set(tools)
    # A key is kept only if every `Highbar` that declares one of the tools keeps it.
    owners = [hb for hb in instances if not tools.isdisjoint(hb._destination.declared.tools)]
    kept = [hb._encoder.keys.keep for hb in owners or instances]
    redact = [key for hb in instances for key in hb._encoder.keys.redact]
    encoder = Encoder(SecretKeys(redact, frozenset.intersection(*kept) if kept else ()))
    for tool in tools:
        declared = {
            key for hb in instances for key in hb._destination.declared.tools.get(tool) or ()
        }
        for hb in instances:
            for name, omitted in hb._encoder.omitted.copy().items():
                # A framework may offer a decorated function under another name.
                encoder.omit(tool, omitted if name == tool else omitted - declared)
    return encoder


def withdraw_request(hb: Highbar, name: str, call_id: str | None) -> None:
    """Say that a recorded request was for no tool, as when it gave a structured answer.

    Call it in the turn of the `hb.record_llm` that listed the request.

    Args:
        hb: What recorded the request.
        name: The request's `fn`.
        call_id: Its id. Of several requests with this name and id, the latest is withdrawn.
    """
    sink = hb._destination.sink()
    if sink is None:
        return
    try:
        record_withdrawal(sink, hb._encoder, name, call_id)
    except Exception as failure:
        count_lost_record(sink, failure)


async def _as_coroutine(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _read_names(option: str, given: Any) -> list[str]:
    """Read an option that lists names. One name alone is a list of one."""
    if isinstance(given, str):
        given = [given]
    names = []
    with guard(f"read {option} as a list of names"):
        for name in given or ():
            if isinstance(name, str):
                names.append(replace_surrogates(str.__str__(name)))  # an Enum gives its value
            else:
                log_problem(f"needs the names in {option} as text, and got {type(name).__name__}")
    return names
