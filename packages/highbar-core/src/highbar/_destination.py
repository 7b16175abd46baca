"""Where one `Highbar`'s records go: its file, and the live recorders of the current context."""

from __future__ import annotations

import os
import re
from _weakref import ref  # always loaded, which `weakref` is not

from . import _records
from ._context import LISTENERS
from ._guard import guard, report
from ._writer import writer_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._context import Listener
    from ._records import Declarations
    from ._writer import Writer

VARIABLE = "HIGHBAR_TRACES_URL"
_RAW_VARIABLE = os.fsencode(VARIABLE)

_destinations: set[ref[Destination]] = set()


class Tee:
    """Takes a writer's place while recorders are listening."""

    __slots__ = ("_listeners", "_writer", "path")

    def __init__(self, writer: Writer | None, listeners: list[Listener]) -> None:
        self._writer = writer
        self._listeners = listeners
        self.path = writer.path if writer else None

    def append(self, line: str) -> None:
        if self._writer is not None:
            self._writer.append(line)
        self._tell(line)

    def lose(self) -> None:
        if self._writer is not None:
            self._writer.lose()
        self._tell(_records.line("lost", ',"count":1'))

    def _tell(self, line: str) -> None:
        for listener in self._listeners:
            with guard("pass a record to a recorder"):
                if listener.live:
                    listener.hear(line)


if TYPE_CHECKING:
    Sink = Writer | Tee


class Destination:
    """A path given at construction, or else whatever the environment names at the moment."""

    __slots__ = ("__weakref__", "_fixed", "_setting", "_writer", "text", "tools")

    times_off = 0  # how often any was made with no file, or lost its file: a test must know

    def __init__(self, traces: object) -> None:
        self.tools: dict[str, tuple[str, ...] | None] = {}
        self.text: str | None = None
        self._writer: Writer | None = None
        self._setting: object = None
        self._point_at(traces)
        self._fixed = self._writer is not None
        _destinations.add(ref(self, _destinations.discard))
        self.sink()
        Destination.times_off += self._writer is None

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as in a worker process, has the same file and declares the same tools."""
        path = self._writer.path if self._fixed and self._writer else None
        return Destination, (path,), self.tools

    def __setstate__(self, tools: Declarations) -> None:
        self.declare(tools)

    def sink(self) -> Sink | None:
        """Return what takes a record made now, or None when nothing does."""
        if not self._fixed:
            try:  # `os.environ.get` raises and catches a KeyError, which is most of the cost of off
                setting = os.environ._data.get(_RAW_VARIABLE)  # type: ignore[attr-defined]
            except AttributeError:  # the host has put a plain dict there
                setting = os.environ.get(VARIABLE)
            if setting != self._setting:
                self._point_at(setting)
                self._setting = setting
                Destination.times_off += self._writer is None
        if LISTENERS.get() and (listeners := live_listeners()):
            return Tee(self._writer, listeners)
        return self._writer

    def declare(self, tools: Declarations) -> None:
        self.sink()
        news = _records.merge(self.tools, tools)
        if self._writer is not None and news:
            self._writer.declare(news)
        if news:
            Tee(None, live_listeners()).append(_records.declaration(news))

    def _point_at(self, setting: object) -> None:
        text, writer = None, None
        with guard("use the trace destination"):
            if setting is not None:
                text = os.fsdecode(setting).strip()  # type: ignore[arg-type]
            if text and (path := _path_of(text)):
                writer = writer_for(path)
        self.text, self._writer = text if writer else None, writer
        if writer is not None:
            writer.declare(self.tools.copy())


def follow_environment() -> None:
    """Have every `Highbar` notice a changed variable now, and so declare its tools there."""
    for reference in list(_destinations):
        if destination := reference():
            destination.sink()


def live_listeners() -> list[Listener]:
    return [listener for listener in LISTENERS.get() if listener.live]


def _path_of(text: str) -> str | None:
    if re.match(r"(?i)file:/|[a-z][a-z0-9+.-]+://", text):
        from urllib.parse import unquote, urlsplit

        url = urlsplit(text, allow_fragments=False)
        if url.scheme != "file":  # the rest is not logged: it may hold a password
            report(f"cannot write to a URL with the scheme {url.scheme!r}: give a path or file://")
            return None
        if url.netloc not in ("", "localhost"):
            report("cannot write to a file:// URL with a host: the form is file:///absolute/path")
            return None
        text = unquote(url.path + (url.query and f"?{url.query}"), errors="surrogateescape")
    return os.path.abspath(os.path.expanduser(text))
