"""Live recorders, which are handed each record that is made in their context."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Protocol

from .._guard import guard
from . import lines
from .file import FileWriter


class Listener(Protocol):
    @property
    def live(self) -> bool:
        """False once it has stopped."""

    def on_record(self, line: str) -> None: ...


LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("highbar.listeners", default=())


def live_listeners() -> list[Listener]:
    return [listener for listener in LISTENERS.get() if listener.live]


def notify(listeners: list[Listener], line: str) -> None:
    for listener in listeners:
        with guard("pass a record to a recorder"):
            if listener.live:
                listener.on_record(line)


class Tee:
    """Takes a file writer's place while recorders are listening, and passes records to both."""

    __slots__ = ("_listeners", "_writer", "path")

    def __init__(self, writer: FileWriter | None, listeners: list[Listener]) -> None:
        self._writer = writer
        self._listeners = listeners
        self.path = writer.path if writer else None

    def append(self, line: str) -> None:
        if self._writer is not None:
            self._writer.append(line)
        notify(self._listeners, line)

    def count_lost_record(self) -> None:
        if self._writer is not None:
            self._writer.count_lost_record()
        notify(self._listeners, lines.lost(1))
