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

# One library may send through another, and that is still one request.
_is_seen: ContextVar[bool] = ContextVar("highbar_request_is_seen", default=False)


@contextlib.contextmanager
def as_seen() -> Iterator[None]:
    """Let the requests in this block pass."""
    token = _is_seen.set(True)
    try:
        yield
    finally:
        _is_seen.reset(token)


class Interceptor:
    """`is_live` is for a test that has neither a script nor the `replay` marker."""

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
        #: Whether it is for the running code.
        self.applies: Callable[[], bool] = lambda: True
        #: Whether its test has ended, and it stays only for the work that tests left running.
        self.is_for_leftovers = False
        #: What the hooks have changed, which ends with the test.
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
        """Judge a request whose body is not read yet."""
        if not self.is_on:
            return False
        try:
            return addresses.may_be_for_a_model(http)
        except ValueError:  # no URL, which is for the client to say
            return False

    def recognise(self, http: HttpRequest) -> ModelRequest | None:
        """For a hook that leaves `begin` to the relay: read a request, and do nothing with it."""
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
        except Exception as error:  # such as a body that is not as compressed as it says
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
        with as_seen() if self.applies() else contextlib.nullcontext():  # or it is another's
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
        """Look on while the client reads the real model's reply."""
        return PassingReply(request, status, self._show)

    def cannot_follow(self, request: ModelRequest, status: int) -> None:
        """Count a call whose reply is out of reach. Only an adapter can tell its usage."""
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
