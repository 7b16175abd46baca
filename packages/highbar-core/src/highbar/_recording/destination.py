"""Where one `Highbar`'s records go: its file, a test's file, and any listeners."""

from __future__ import annotations

import json
import os
import re
import sys
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from .._encoding.encoder import SECRET_LISTENERS
from .._encoding.scrubber import Secret
from .._guard import guard, import_before_fork, log_problem
from . import lines
from .error_tests import ErrorTest
from .file import Declared, FileWriter, real, writer_for

VARIABLE = "HIGHBAR_TRACES_URL"
#: Set by a test runner while it imports the tests, for processes that start meanwhile. It holds
#: the value that `VARIABLE` has then, a newline, and the file that the tests may come to use.
PENDING_VARIABLE = "HIGHBAR_PENDING_TRACES"
#: If its value equals that of `VARIABLE`, a test started this process, and every `Highbar` in it
#: writes to that file.
TEST_VARIABLE = "HIGHBAR_TEST_TRACES"
# The two names as `os.environ` stores them. On Windows that is in capitals, as they are already.
if sys.platform == "win32":
    _ENCODED_VARIABLE, _ENCODED_PENDING_VARIABLE = VARIABLE, PENDING_VARIABLE
else:
    _ENCODED_VARIABLE, _ENCODED_PENDING_VARIABLE = VARIABLE.encode(), PENDING_VARIABLE.encode()


class Listener(Protocol):
    """A live recorder, which is handed each record that is made in its context."""

    @property
    def live(self) -> bool:
        """False once it has stopped."""

    def on_record(self, line: str) -> None: ...

    def on_secrets(self, secrets: list[Secret]) -> None:
        """Receive the secrets that were left out of a record."""


class Subscriber:
    """The listener behind `adapter.listen`. It gets one `Highbar`'s records from every context.

    `live` is always true, so after `unsubscribe` it still gets the end of an open call or turn.
    """

    live = True

    def __init__(self, take: Callable[[dict[str, Any]], object]) -> None:
        self._take = take

    def on_record(self, line: str) -> None:
        self._take(json.loads(line))

    def on_secrets(self, secrets: list[Secret]) -> None:
        pass


LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("highbar.listeners", default=())


def live_listeners() -> list[Listener]:
    return [listener for listener in LISTENERS.get() if listener.live]


def notify(listeners: list[Listener], line: str) -> None:
    for listener in listeners:
        with guard("pass a record to a recorder"):
            if listener.live:
                listener.on_record(line)


def _notify_of_secrets(secrets: list[Secret]) -> None:
    for listener in live_listeners():
        with guard("pass a secret to a recorder"):
            listener.on_secrets(secrets)


SECRET_LISTENERS.append(_notify_of_secrets)


class Tee:
    """Takes a file writer's place while a test, a listener or enforced rules need the records."""

    __slots__ = ("_listeners", "_writers", "gate", "path")

    def __init__(self, writers: list[FileWriter], listeners: list[Listener], gate: Any) -> None:
        #: The `Gate` of `hb.enforce`, or None. Typed `Any`, since `_enforcing` is loaded late.
        self.gate = gate
        self._writers = writers
        self._listeners = listeners
        self.path = writers[0].path if writers else None

    def append(self, line: str) -> None:
        for writer in self._writers:
            writer.append(line)
        notify(self._listeners, line)

    def count_lost_record(self) -> None:
        for writer in self._writers:
            writer.count_lost_record()
        notify(self._listeners, lines.lost(1))


#: What takes a record.
Sink = FileWriter | Tee

#: During a test, its file is the last of these. Every `Highbar` then writes there too.
TEST_FILES: list[FileWriter] = []
if os.environ.get(TEST_VARIABLE) and os.environ[TEST_VARIABLE] == os.environ.get(VARIABLE):
    TEST_FILES.append(writer_for(os.environ[VARIABLE]))

_destinations: set[weakref.ref[Destination]] = set()

import_before_fork("urllib.parse")


class Destination:
    """A path given at construction, or else whatever the environment names at the moment."""

    __slots__ = (
        *("__weakref__", "_declared_by", "_is_fixed", "_setting", "_test_file", "_writer"),
        *("_has_others", "_subscribers"),
        *(
            "declared",
            "error_test",
            "functions",
            "gate",
            "is_from_a_test",
            "decorated",
            "records_messages",
            "text",
        ),
    )

    #: How often a test's file was skipped because `VARIABLE` was empty. The test runner checks
    #: this, since such a test has missed records.
    times_off = 0
    #: True in a test runner's process and its forks, which follow the tests whatever was set.
    is_in_test_runner = False
    #: True in a test runner's process once the tests have been imported.
    tests_have_begun = False

    def __init__(self, traces: object) -> None:
        #: Whether it was made while tests ran. If it also has its own path, it may be left over
        #: from an earlier test, so a later test sees its tools only once it records.
        self.is_from_a_test = Destination.tests_have_begun
        #: The `Highbar`'s `is_error` and `messages`.
        self.error_test: ErrorTest | None = None
        self.records_messages = False
        #: The `ToolParameters` of decorated tools by name, for a layer that sees no function.
        self.decorated: dict[str, Any] = {}
        self.gate: Any = None
        self._subscribers: list[Subscriber] = []
        #: Whether it has a gate or a subscriber. Cached, since every call checks it.
        self._has_others = False
        self.declared = Declared()
        #: For each tool, the adapters that declared it, or `self` for a permanent declaration.
        self._declared_by: dict[str, weakref.WeakSet[object]] = {}
        #: For each tool's function, a `Known` for each tool that the function serves as.
        self.functions: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()
        #: The path or URL as it was given.
        self.text: str | None = None
        self._writer: FileWriter | None = None
        self._setting: object = None
        #: The test's file in which its tools were last declared, if that is not its own file.
        self._test_file: FileWriter | None = None
        self._point_at(traces)
        self._is_fixed = self._writer is not None
        _destinations.add(weakref.ref(self, _destinations.discard))
        self.sink()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as in a worker process, has the same file and declares the same tools."""
        path = None
        if self._is_fixed and self._writer is not None:
            path = self._writer.path
        return (
            Destination,
            (path,),
            (self.declared, self.error_test, self.records_messages, self.gate),
        )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        declared, self.error_test, self.records_messages, gate = state
        self.set_gate(gate)
        self.declare(declared)

    def set_gate(self, gate: Any) -> None:
        self.gate = gate
        self._note_others()

    def subscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.append(subscriber)
        self._note_others()

    def unsubscribe(self, subscriber: Subscriber) -> None:
        if subscriber in self._subscribers:
            self._subscribers.remove(subscriber)
        self._note_others()

    def _note_others(self) -> None:
        self._has_others = bool(self.gate or self._subscribers)

    def sink(self) -> Sink | None:
        """Return what takes a record made now, or None when nothing does."""
        if not self._is_fixed:
            # `os.environ.get` raises and catches a KeyError, which would be most of the cost of
            # a call with tracing off.
            try:
                variables = os.environ._data  # type: ignore[attr-defined]
                if _ENCODED_PENDING_VARIABLE in variables:
                    _switch_to_pending_file()
                setting = variables.get(_ENCODED_VARIABLE)
            except AttributeError:  # the host has put a plain dict there
                setting = os.environ.get(VARIABLE)
            if setting != self._setting:
                self._point_at(setting)
                self._setting = setting
        if TEST_FILES or self._has_others or LISTENERS.get():
            return self._sink_with_others()
        return self._writer

    def _sink_with_others(self) -> Sink | None:
        writers = [self._writer] if self._writer else []
        for test_file in TEST_FILES[-1:]:
            if test_file is self._writer:
                break
            if not os.environ.get(VARIABLE, "absent").strip():
                Destination.times_off += 1
                break
            if test_file is not self._test_file:
                self._test_file = test_file
                test_file.declare(self.declared.copy())
            writers.append(test_file)
        listeners = live_listeners()
        listeners += self._subscribers
        if listeners or self.gate or len(writers) > 1:
            return Tee(writers, listeners, self.gate)
        return writers[0] if writers else None

    def is_seen_by_the_test(self) -> bool:
        """Whether its tools count as declared, before it has recorded anything in this test."""
        is_left_over = self._is_fixed and self.is_from_a_test
        return not is_left_over or any(each in self._writers() for each in TEST_FILES[-1:])

    def _writers(self) -> set[FileWriter]:
        return set(filter(None, [self._writer, self._test_file]))

    def declare(self, more: Declared, owner: object = None) -> None:
        self.sink()
        if not TEST_FILES:
            self._test_file = None  # the next test gets all declarations anew
        for name in more.tools:
            if name not in self._declared_by:
                self._declared_by[name] = weakref.WeakSet()
            self._declared_by[name].add(owner or self)
        news = self.declared.add(more)
        if not news:
            return
        for writer in self._writers():
            writer.declare(news)
        for line in news.lines():
            notify(live_listeners(), line)

    def undeclare(self, owner: object, adapter: str | None) -> None:
        """End what an adapter declared, unless something else in this process did so too."""
        self.sink()
        tools = []
        for name, owners in self._declared_by.copy().items():
            if list(owners) == [owner]:
                tools.append(name)
            owners.discard(owner)
        if adapter not in self.declared.broken:
            adapter = None
        self.declared.remove(tools, adapter)
        follow_environment()
        for writer in self._writers():
            others = [each for each in all_destinations() if writer in each._writers()]
            ended = [name for name in tools if not any(name in x.declared.tools for x in others)]
            if ended or adapter:
                writer.undeclare(ended, adapter)

    def _point_at(self, setting: object) -> None:
        text, writer = None, None
        with guard("use the trace destination"):
            if setting is not None:
                text = os.fsdecode(setting).strip()  # type: ignore[arg-type]
            path = _path_of(text) if text else None
            if path is not None:
                writer = writer_for(path)
        self.text = text if writer else None
        self._writer = writer
        if writer is not None:
            writer.declare(self.declared.copy())


def _switch_to_pending_file() -> None:
    """Point this process at the tests' file, once the test runner has created it.

    A process that was given a file of its own keeps that.
    """
    with guard("follow the test runner's trace file"):
        setting_then, _, path = os.environ.get(PENDING_VARIABLE, "").rpartition("\n")
        has_no_own_file = os.environ.get(VARIABLE, "") == setting_then
        if (has_no_own_file or Destination.is_in_test_runner) and real.exists(path):
            os.environ[VARIABLE] = os.environ[TEST_VARIABLE] = path


def follow_environment() -> None:
    """Have every `Highbar` notice a changed variable now, and so declare its tools there."""
    for destination in all_destinations():
        if destination.is_seen_by_the_test():
            destination.sink()


def all_destinations() -> list[Destination]:
    return list(filter(None, [reference() for reference in _destinations.copy()]))


def count_lost_record(sink: Sink, error: Exception) -> None:
    """Account for a record that could not be put together."""
    sink.count_lost_record()
    log_problem("could not make a record", error)


def _path_of(text: str) -> str | None:
    # Compiling the pattern takes longer than opening the file, so a plain path skips it.
    if ":/" in text and re.match(r"(?i)file:/|[a-z][a-z0-9+.-]+://", text):
        from urllib.parse import unquote, urlsplit  # slow to import, and seldom needed

        url = urlsplit(text, allow_fragments=False)
        if url.scheme != "file":  # the rest is not logged: it may hold a password
            log_problem(
                f"cannot write to a URL with the scheme {url.scheme!r}: give a path or file://"
            )
            return None
        if url.netloc not in ("", "localhost"):
            log_problem(
                "cannot write to a file:// URL with a host: the form is file:///absolute/path"
            )
            return None
        text = url.path
        if url.query:  # a file's name may hold a question mark
            text += f"?{url.query}"
        text = unquote(text, errors="surrogateescape")
        if sys.platform == "win32" and re.match(r"/[A-Za-z]:", text):
            text = text[1:]  # `/C:/x` is `C:/x`
    return os.path.abspath(os.path.expanduser(text))
