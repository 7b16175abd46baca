"""The one way into a tool, for the decorator, `hb.run_tool`, the dispatchers and every adapter.

`TracedTool.intercept` asks enforced rules, records that the call begins, and runs the function or
a stub. What that returns decides how the call ends: at once, when an awaitable is done, or (in
`generators`) when a generator is exhausted.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from inspect import isawaitable
from types import CoroutineType
from typing import Any

from .._encoding.encoder import Encoder
from .._encoding.fast_path import encode_if_plain
from .._encoding.json_text import structured
from .._guard import describe_error, log_problem
from .._recording import fields, lines
from .._recording.call_state import NOT_GIVEN, CallState
from .._recording.destination import Destination, Sink, count_lost_record
from .._recording.error_tests import OF_THE_TOOL, ErrorTest, error_test
from .._recording.layers import UsersFunction, View
from .._recording.lines import NOTHING, JsonFragment
from .._recording.reported_calls import ReportedCall, Request, begin_reported_call
from .._recording.scope import (
    CALL_FINDERS,
    SCOPE,
    STREAMS,
    Scope,
    current_scope,
    innermost_call,
    reset,
)
from .._recording.secrets import WithheldValues
from .._recording.threads import follow_threads
from .._recording.turn_state import TurnState
from .._turn import Turn, begin_turn
from .arguments import Arguments, always_degraded, as_received, as_sent, parse
from .generators import after_awaiting, follow_if_generator
from .spec import Details, Outcome, ToolSpec, details_of, identity
from .stubs import FUNCTION_LISTENERS, STUB_FINDERS, Stub, answer_as, find_stub

ReadResult = Callable[[Any], Any]

_PLAIN_RESULTS = frozenset({dict, list, int, float, bool, type(None)})


class Options:
    """What an adapter knows of one call, beyond what its function is called with."""

    #: More fields for its records.
    marks = NOTHING
    may_join = True

    def __init__(
        self,
        named: Any = NOT_GIVEN,
        call_id: object = None,
        read_result: ReadResult | None = None,
        link: Mapping[str, Any] | None = None,
        is_async: bool = False,
    ) -> None:
        #: The arguments to record, where the function that is run has them bound already.
        self.named = named
        self.call_id = call_id
        self.read_result = read_result
        self.link = link
        self.is_async = is_async


_NO_OPTIONS = Options()


class Owner:
    """Stands for an `Interceptor` where a reference to it would keep its `Highbar` alive."""

    has_ended = False
    error_test: ErrorTest | None = None


class Known:
    """A tool that a function is known to serve as, kept so that a test can record a bypass."""

    def __init__(self, spec: ToolSpec, encoder: Encoder, owner: Owner | None) -> None:
        self.spec = spec
        self.encoder = encoder
        self._owner = owner

    @property
    def has_ended(self) -> bool:
        return self._owner is not None and self._owner.has_ended


class ExpectedRun:
    """In a test, a run of a tool's function that `intercept` is about to cause: no bypass."""

    def __init__(
        self, details: Details, args: tuple[Any, ...], kwargs: Mapping[str, Any], named: Any
    ) -> None:
        self._details = details
        by_name = named if type(named) is dict else kwargs
        self.values = [identity(each) for each in (*args, *by_name.values())]
        self.has_begun = False
        if details.is_decorated and details.may_yield:
            LATE_RUNS.append(self)

    def allows(self, function: object) -> bool:
        """Whether this accounts for a run of `function`. A decorator may repeat it, as to retry."""
        body = self._details.body
        is_same = body is not None and body() is function
        return is_same and (self._details.is_decorated or not self.has_begun)


#: The expected runs of decorated generators. Under `contextmanager`, such a function begins only
#: after its call has ended.
LATE_RUNS: deque[ExpectedRun] = deque(maxlen=100)


class TracedTool:
    """A tool and where it is recorded. `source` is what intercepts it, such as an adapter."""

    def __init__(
        self, spec: ToolSpec, destination: Destination, encoder: Encoder, source: object
    ) -> None:
        self.spec = spec
        self._details = details = details_of(spec)
        self._destination = destination
        self._encoder = encoder
        self._degraded: tuple[str, ...] = ()
        self._plain_binder: Callable[..., dict[str, Any]] | None = None
        parameters = details.parameters
        own = parameters if details.is_exact else destination.decorated.get(spec.name, parameters)
        test = (
            error_test(own.is_error if own else None, OF_THE_TOOL)
            or (source.error_test if type(source) is Owner else None)
            or destination.error_test
        )
        if parameters is None:
            names = dict.fromkeys(details.names, frozenset[str]())
            self.view = View(spec.name, source, names=names, error_test=test)
            return
        host_filled = frozenset(parameters.injected)
        names = dict.fromkeys([*details.names, parameters.name], host_filled)
        hidden = parameters.hidden
        self.view = View(spec.name, source, details.is_exact, hidden, names, test)
        self.view.sees_result |= details.is_decorated and details.read_result is not None
        if parameters.omitted:
            encoder.omit(spec.name, parameters.omitted)
            declared = destination.declared.tools.get(spec.name)
            is_declared = declared is not None and parameters.omitted.isdisjoint(declared)
            self._degraded = always_degraded(parameters, is_declared)
        if details.schema_only:
            self._hide_copies_of_secrets()
        is_plain = not (parameters.omitted or parameters.injected or parameters.var_keyword)
        if is_plain and source is UsersFunction:
            self._plain_binder = parameters.compiled_binder

    def __reduce__(self) -> tuple[object, ...]:
        return TracedTool, (self.spec, self._destination, self._encoder, self.view.source)

    def _hide_copies_of_secrets(self) -> None:
        """Omit an argument under both its schema's and its function's name if either is secret."""
        details, encoder, name = self._details, self._encoder, self.spec.name
        omitted = encoder.omitted.get(name, ())

        def is_secret(key: str) -> bool:
            return key in encoder.keys or key in omitted

        hidden = {alias for alias, field in details.fields_by_alias.items() if is_secret(field)}
        for alias, parameter in details.by_alias.items():
            if is_secret(alias) != is_secret(parameter):
                hidden.add(parameter if is_secret(alias) else alias)
        # Where it is not known which name stands for which, any may.
        others = details.schema_only.difference(details.by_alias)
        own = details.function_only.difference(details.by_alias.values())
        if any(map(is_secret, own)):
            hidden |= others
        elif details.arguments is None and any(map(is_secret, others)):
            hidden |= own
        encoder.omit(name, frozenset(hidden))

    def recorded_params(self) -> tuple[str, ...] | None:
        omitted, params = self._encoder.omitted.get(self.spec.name, ()), self.spec.params
        return params and tuple(name for name in params if name not in omitted)

    def make_known(self, owner: Owner | None = None) -> None:
        """Note the tool's function, so that a test can see it run by any other way."""
        function = self._details.body() if self._details.body else None
        if function is not None:
            known = self._destination.functions.setdefault(function, {})
            # Production keeps only the latest object that a method was bound to.
            bound = tuple(self._details.bound.items()) if FUNCTION_LISTENERS else ()
            known[self.spec.name, owner is None, bound] = Known(self.spec, self._encoder, owner)
            for listener in FUNCTION_LISTENERS:
                listener(function, self._destination)

    def intercept(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        options: Options = _NO_OPTIONS,
        admitted: Any = NOT_GIVEN,
    ) -> Any:
        """Run `function`, or a stub in its place, as a recorded call, and do as it does.

        `admitted` is given once enforced rules have allowed the call. It is the call's state, or
        None if the call could not be recorded.
        """
        details = self._details
        stub = find_stub(details.names) if STUB_FINDERS else None
        sink, call = self._destination.sink(), None
        if admitted is not NOT_GIVEN:
            call = admitted
        elif sink is not None:
            # Only a bypass has marks. Production would not see it, so no rule stops it here either.
            if sink.gate is not None and options.marks is NOTHING:
                return self._through_the_gate(sink, function, args, kwargs, options)
            try:
                call = self._begin(sink, args, kwargs, options, stub is not None)
            except Exception as error:
                count_lost_record(sink, error)
        if stub is not None:
            function, args, kwargs = self._answer, (stub, call, args, kwargs, options), {}
        if call is None:
            return function(*args, **kwargs)
        if FUNCTION_LISTENERS and stub is None and details.body is not None:
            call.expected_run = ExpectedRun(details, args, kwargs, options.named)
        token = SCOPE.set(Scope(call.turn, call))
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            call.end(NOT_GIVEN, error)
            raise
        finally:
            SCOPE.reset(token)
        read_result = options.read_result or details.read_result
        if read_result is None and type(result) in _PLAIN_RESULTS:
            call.returned(result)
            return result
        # Whether a tool is async may show only here, as when it stands behind a plain decorator.
        if type(result) is CoroutineType or (self.spec.is_async and hasattr(result, "__await__")):
            return _end_when_done(call, result, read_result)
        if details.may_yield:
            followed = follow_if_generator(call, result)
            if followed is not None:
                return followed
        _end(call, result, read_result)
        return result

    def _through_the_gate(
        self,
        sink: Sink,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        options: Options,
    ) -> Any:
        def prepare() -> tuple[CallState, Arguments] | None:
            try:
                scope = current_scope()
                follow_threads()
                call, found = self._prepare(
                    sink, scope, args, kwargs, options, self.is_stubbed(), is_held_back=True
                )
                found.unrecorded = self._unrecorded(found, args, kwargs, options)
                found.pointers += tuple(each for each in self._degraded if each == "/args")
                return call, found
            except Exception as error:
                count_lost_record(sink, error)
            sink.gate.admit_unread(self.spec.name)
            return None

        def run(prepared: tuple[CallState, Arguments] | None) -> Any:
            call = open_admitted_call(prepared[0]) if prepared else None
            return self.intercept(function, args, kwargs, options, call)

        async def admit_and_run(is_awaited: bool = False) -> Any:
            prepared = prepare()
            history = prepared and await sink.gate.admit_async(*prepared, self._destination)
            try:
                result = run(prepared)
                return await result if is_awaited and isawaitable(result) else result
            except BaseException as error:
                history = history if isinstance(error, Exception) else None  # it was cancelled
                raise
            finally:
                if history:
                    await history.flushed()

        if self.spec.is_async or options.is_async:
            return admit_and_run(is_awaited=True)
        if self._details.kind == "async generator" and not self._details.is_decorated:
            return after_awaiting(admit_and_run)
        if prepared := prepare():
            sink.gate.admit(*prepared, self._destination)
        return run(prepared)

    def _unrecorded(
        self, found: Arguments, args: tuple[Any, ...], kwargs: Mapping[str, Any], options: Options
    ) -> dict[str, Any]:
        """Return the omitted arguments, and the defaults that only a decorator further in knows."""
        parameters, values = self._details.parameters, {}
        inner = None if self._details.is_exact else self._destination.decorated.get(self.spec.name)
        if inner is not None and found.raw is None:
            names = set(inner.named).difference(found.named)
            values = {name: value for name, value in inner.defaults.items() if name in names}
        if parameters is not None and parameters.omitted:
            by_name = kwargs if options.named is NOT_GIVEN else parse(options.named) or {}
            passed = parameters.passed(args, by_name)
            values |= {name: passed[name] for name in parameters.omitted if name in passed}
        return values

    def _begin(
        self,
        sink: Sink,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        options: Options,
        is_stubbed: bool,
    ) -> CallState:
        scope, encoder = current_scope() if STREAMS else SCOPE.get(), self._encoder
        outer, turn = scope.call, scope.turn
        if turn is None:
            follow_threads()  # as a turn does when it begins
        is_outermost = outer is None and not (CALL_FINDERS and innermost_call(scope))
        if self._plain_binder is not None and is_outermost and not is_stubbed:
            try:  # most calls of a decorated function need no more than this
                named = self._plain_binder(*args, **kwargs)
                text = encode_if_plain(named, encoder.max_bytes, encoder.keys)
            except TypeError:
                text = None
            if text is not None:
                head = lines.call_head(self._details.labels, text)
                tags = turn.tags(encoder) if turn else NOTHING
                call = CallState(sink, encoder, self.view, head, tags, turn, None)
                call.start()
                return call
        return self._prepare(sink, scope, args, kwargs, options, is_stubbed)[0]

    def _prepare(
        self,
        sink: Sink,
        scope: Scope,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        options: Options,
        is_stubbed: bool,
        is_held_back: bool = False,
    ) -> tuple[CallState, Arguments]:
        """Begin the call. One that `is_held_back` is not written before `open_admitted_call`."""
        outer, turn, encoder, call_id = scope.call, scope.turn, self._encoder, options.call_id
        if CALL_FINDERS and not (outer and outer.is_waiting_for(self.view)):
            outer = innermost_call(scope)
        if outer is not None and call_id is None and outer.is_waiting_for(self.view):
            call_id = outer.call_id
        found = self._arguments(args, kwargs, options, outer)
        head = self._head(found, call_id, options.marks, is_stubbed)
        if options.link:
            request = Request.that_is_encoded(head, found.withheld)
            link = options.link
            return self._begin_reported(
                sink, request, call_id, None, link, True, is_held_back
            ), found
        tags = turn.tags(encoder) if turn else NOTHING
        call = CallState(sink, encoder, self.view, head, tags, turn, outer.id if outer else None)
        call.call_id = call_id
        call.withheld += found.withheld
        has_joined = outer is not None and options.may_join and call.join(outer, is_held_back)
        if not (has_joined or is_held_back):
            call.start()
        return call, found

    def _arguments(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        options: Options,
        outer: CallState | None,
    ) -> Arguments:
        if options.named is NOT_GIVEN:
            found = as_received(self.spec, self._encoder, args, kwargs)
        elif type(options.named) is dict or isinstance(options.named, Mapping):
            found = as_received(self.spec, self._encoder, None, options.named)
        else:
            found = as_sent(self.spec, options.named)
        schema_only = self._details.schema_only
        for alias, parameter in self._details.by_alias.items():
            if parameter in found.named:
                found.named = found.named | {alias: found.named[parameter]}
        if schema_only and isinstance(outer, ReportedCall) and outer.request is not None:
            sent = self.spec.defaults | (parse(outer.request.sent) or {})
            copies = {name: sent[name] for name in sent if name in schema_only}
            found.named = found.named | {k: v for k, v in copies.items() if k not in found.named}
        return found

    def _head(
        self, found: Arguments, call_id: object, marks: JsonFragment, is_stubbed: bool
    ) -> JsonFragment:
        encoded = fields.arguments(self._encoder, self.spec.name, found.named, found.raw)
        if found.pointers or self._degraded:
            pointers = self._degraded + found.pointers + encoded.degraded
            encoded.degraded = tuple(dict.fromkeys(pointers))
        if is_stubbed:
            marks = lines.join(marks, lines.flag("stubbed"))
        labels = self._details.labels
        if call_id is None:
            return lines.join(labels, marks, encoded)
        return lines.join(labels, fields.call_id(call_id), marks, encoded)

    def _answer(
        self,
        stub: Stub,
        call: CallState | None,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        options: Options,
    ) -> Any:
        found = self._arguments(args, kwargs, options, None)
        parameters, as_result = self._details.parameters, self._details.as_result
        if found.refusal is not None:
            raise found.refusal
        if "/args" in found.pointers and parameters is not None:
            found.named = parameters.as_passed(args, kwargs)
        omitted = self._encoder.omitted.get(self.spec.name, ())
        if not self._details.is_exact:
            found.named = {k: v for k, v in found.named.items() if k not in omitted}

        def finish(answer: Any) -> Any:
            result = answer if as_result is None else as_result(answer)
            if result is not answer and call is not None:
                call.end(structured(answer), None, is_unwrapped=True)
            return result

        kind = self._details.kind
        if options.is_async:
            kind = "coroutine"
        return answer_as(kind, lambda: stub(found.named), finish)

    def expect(
        self, sent: object, call_id: object, parent: object, join: object, at_once: bool
    ) -> ReportedCall | None:
        """Begin a call from the model's request, before the function's own arguments are known."""
        sink = self._destination.sink()
        if sink is None:
            return None

        def encode() -> tuple[JsonFragment, tuple[WithheldValues, ...]]:
            found = as_sent(self.spec, sent)
            return self._head(found, call_id, NOTHING, False), found.withheld

        try:
            call = self._begin_reported(sink, Request(sent, encode), call_id, parent, join, at_once)
            if STUB_FINDERS:
                call.is_stubbed = self.is_stubbed()
        except Exception as error:
            count_lost_record(sink, error)
            return None
        return call

    def is_stubbed(self) -> bool:
        return bool(STUB_FINDERS) and find_stub(self._details.names) is not None

    def _begin_reported(
        self,
        sink: Sink,
        request: Request,
        call_id: object,
        parent: object,
        join: object,
        at_once: bool,
        is_held_back: bool = False,
    ) -> ReportedCall:
        view, serve = self._from_outside
        return begin_reported_call(
            sink,
            self._encoder,
            view,
            request,
            serve,
            call_id,
            parent,
            None,
            join,
            at_once,
            is_held_back,
        )

    @cached_property
    def _from_outside(self) -> tuple[View, Callable[[object, str | None], TurnState]]:
        own = self.view
        view = View(own.name, own.source, False, own.hidden, own.names, own.error_test)
        return view, turn_for_client(self._destination, self._encoder)


def open_admitted_call(call: CallState) -> CallState:
    """Write what was held back while enforced rules judged a call."""
    try:
        for layer in call.layers():
            layer.write_request()
    except Exception as error:
        count_lost_record(call.sink, error)
    return call


def turn_for_client(
    destination: Destination, encoder: Encoder
) -> Callable[[object, str | None], TurnState]:
    def begin(test: object, client_call_id: str | None) -> TurnState:
        turn = Turn(destination, encoder, None, {"test": test})
        return begin_turn(turn, current_scope().turn, serves=client_call_id)

    return begin


async def _end_when_done(
    call: CallState, awaitable: Awaitable[Any], read_result: ReadResult | None
) -> Any:
    token = SCOPE.set(Scope(call.turn or current_scope().turn, call))
    try:
        result = await awaitable
    except BaseException as error:
        call.end(NOT_GIVEN, error)
        raise
    finally:
        reset(token)
    if type(result) is CoroutineType:  # an `await` is left out, so the work has not been done
        call.end(NOT_GIVEN, "The tool returned a coroutine without awaiting it")
    _end(call, result, read_result)
    return result


def _end(call: CallState, result: object, read_result: ReadResult | None) -> None:
    """End a call with what its function returned. JSON text is recorded as what it holds."""
    if call.ending is not None:
        return
    read = result
    if read_result is not None:
        try:
            read = read_result(result)
        except Exception as error:
            log_problem("could not read a tool's result", error)
            # It may have been about to report a failure, so this is not known to be a success.
            read = Outcome(result, f"highbar could not read the result ({describe_error(error)})")
    if type(read) is not Outcome:
        call.returned(structured(read), read is not result)
    elif read.error is None and not read.interrupted and read.result is not NOT_GIVEN:
        call.returned(structured(read.result), read.result is not result)
    else:
        call.end(structured(read.result), read.error, read.interrupted, read.result is not result)
