"""What becomes of one test's model requests, whichever library or process sends them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import pytest

from highbar.testing import WatchedTrace

from . import addresses, wire
from .exchange import Api, HttpReply, HttpRequest, ModelRequest, Reply, error_reply
from .source import Source
from .witness import PassingReply, lost_connection, witness

# Set while a request is being sent. One library may send through another, and the inner hook must
# not handle the request again.
_is_seen: ContextVar[bool] = ContextVar("highbar_request_is_seen", default=False)


@contextlib.contextmanager
def as_seen() -> Iterator[None]:
    """Make every hook ignore the requests in this block."""
    token = _is_seen.set(True)
    try:
        yield
    finally:
        _is_seen.reset(token)


class Interceptor:
    """Passes the hooks' model requests to a `Source`, and adds the replies to the trace.

    `is_live` is true for a test that has neither a script nor the `replay` marker.
    """

    def __init__(
        self,
        source: Source,
        current_trace: Callable[[], WatchedTrace | None],
        is_live: bool = False,
    ) -> None:
        self.source = source
        self.is_paused = False
        self.is_stopped = False
        self.was_asked = False
        #: Whether this interceptor handles the requests of the code that is running now.
        self.applies: Callable[[], bool] = lambda: True
        #: Whether its test has ended, and it stays only to refuse work that tests left running.
        self.is_for_leftovers = False
        #: The hooks' patches, which `stop` undoes.
        self.patches = pytest.MonkeyPatch()
        #: In a fork, sends a request to the process that has the script or the recording.
        self.ask_parent: Callable[[HttpRequest], HttpReply] | None = None
        self._pid = os.getpid()
        self._is_live = is_live
        self._current_trace = current_trace
        self._problems: list[str] = []

    def stop(self) -> None:
        self.is_stopped = True
        self.patches.undo()

    @property
    def is_on(self) -> bool:
        return not (self.is_paused or self.is_stopped or _is_seen.get()) and self.applies()

    def may_want(self, http: HttpRequest) -> bool:
        """Whether this may be a model request to handle, judged before its body is read."""
        if not self.is_on:
            return False
        try:
            return addresses.may_be_for_a_model(http)
        except ValueError:  # an invalid URL, which the client will report
            return False

    def recognise(self, http: HttpRequest) -> ModelRequest | None:
        """Parse a request without answering it, for a hook that lets the relay call `begin`."""
        if not self.may_want(http):
            return None
        try:
            return wire.read_request(http)
        except Exception:  # `begin` reports it
            return ModelRequest(Api.OTHER, {})

    def begin(self, http: HttpRequest) -> HttpReply | ModelRequest | None:
        """Return the reply, or a request to send to the real model, or None for other traffic."""
        if os.getpid() != self._pid and self.ask_parent is not None:
            return self.ask_parent(http)
        if addresses.is_a_trace_upload(http):
            return HttpReply(204, {}, []) if self.source.stands_in else None
        try:
            request = wire.read_request(http)
        except Exception as error:  # such as a body that is marked gzip and is not
            if self.source.is_passive:
                return None
            return self.refuse(f"highbar cannot read {addresses.path_of(http)}: {error!r}")
        if request is None:
            return None
        self.was_asked = True
        reply = self.source.answer(request)
        if reply is None:
            return request
        self._show(request, reply)
        return wire.write_reply(request.api, reply)

    @contextlib.contextmanager
    def sending(self, request: ModelRequest | None) -> Iterator[None]:
        if request is not None:
            self.source.sent(request)
        # If this interceptor does not apply, leave the request visible to another.
        with as_seen() if self.applies() else contextlib.nullcontext():
            try:
                yield
            except Exception as error:
                if request is not None:
                    self._show(request, lost_connection(error))
                raise
            except BaseException as cancellation:
                if request is not None:
                    self._show(request, None, error=cancellation)
                raise

    def received(
        self, request: ModelRequest, status: int, headers: Mapping[str, str], content: bytes
    ) -> None:
        """Take the real model's whole reply."""
        reply = wire.read_reply(request, status, content, headers)
        self.source.received(request, reply)
        self._show(request, reply)

    def follow(self, request: ModelRequest, status: int) -> PassingReply:
        """Return an observer for a real model's reply that the client has yet to read."""
        return PassingReply(request, status, self._show)

    def cannot_follow(self, request: ModelRequest, status: int) -> None:
        """Count a call whose reply cannot be read here. Only an adapter can tell its usage."""
        self._show(request, None if status < 300 else Reply(status))

    def _show(self, request: ModelRequest, reply: Reply | None, **marks: Any) -> None:
        trace = self._current_trace()
        if trace is None or self.is_stopped or self.is_for_leftovers:
            return
        is_redirect = reply is not None and 300 <= reply.status < 400
        if is_redirect or not addresses.is_a_model_call(request.api, request.path):
            return
        try:
            scripted = self.source.is_scripted
            witness(trace, request, reply, scripted=scripted, live=self._is_live, **marks)
        except Exception as error:  # raised here, it would look like a lost connection
            self._problems.append(f"highbar could not add a model's reply to the trace: {error!r}")

    def refuse(self, problem: str) -> HttpReply:
        """Fail the test, even if the agent catches the error that this returns."""
        self._problems.append(problem)
        return wire.write_reply(Api.OTHER, error_reply(Api.OTHER, 400, problem))

    def problems(self) -> list[str]:
        return [*self.source.problems(), *self._problems[:1]]
