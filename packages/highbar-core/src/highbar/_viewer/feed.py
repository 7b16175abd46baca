"""Reading files, once or as they grow, and passing their scenes to a view."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from .._format import ACTIVITY_TYPES
from .._reading.files import Source
from .._reading.follow import Follower, Restart
from .._reading.lines import Damage, Record
from .._reading.text import short_json
from .scenes import Scene, Scenes
from .selection import Selection
from .status import Status
from .view import View

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 3  # for the turn of a writer that gives no ids


class Feed:
    def __init__(self, view: View, selection: Selection, status: Status) -> None:
        self._view, self._selection, self._status = view, selection, status
        self._scenes: dict[str, Scenes] = {}
        self._current: str | None = None

    def read(self, path: str) -> None:
        for source, size in self._open(path):
            self._read(source, size)

    def _open(self, path: str) -> Iterator[tuple[Source, int]]:
        """Yield the open file and its size, or say why not."""
        try:
            with open(path, "rb") as file:
                yield Source(file, path), os.fstat(file.fileno()).st_size
        except OSError as error:
            self._status.fail(f"{path}: {error.strerror}", 2)
        except ValueError as error:
            self._status.fail(str(error))

    def _read(self, source: Source, size: int) -> None:
        path = self._current = source.path
        self._view.begin(path, source.envelope)
        scenes = Scenes()
        for count, item in enumerate(source.items()):
            self._show(path, self._take(path, scenes, item, source.line_size))
            if not count % 256 and source.envelope is None:
                self._status.progress(source.position, size)
        self._show(path, scenes.rest())

    def follow(self, paths: Sequence[str]) -> None:
        """Return only if no path is a trace, or could become one."""
        followers = [Follower(path) for path in dict.fromkeys(paths) if self._can_grow(path)]
        self._scenes = {follower.path: Scenes() for follower in followers}
        last_news = time.monotonic()
        while followers:
            for follower in followers:
                path, scenes = follower.path, self._scenes[follower.path]
                for item in follower.read():
                    last_news = time.monotonic()
                    self._show(path, self._take(path, scenes, item, follower.line_size))
                self._show(path, scenes.resting(time.monotonic() > last_news + _PATIENCE_SECONDS))
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)

    def _can_grow(self, path: str) -> bool:
        if not os.path.exists(path):
            self._status.say(f"{path}: no such file yet; waiting for it")
            return True
        for source, size in self._open(path):
            if source.envelope is None and os.path.isfile(path):
                return True
            self._read(source, size)
        return False

    def finish(self) -> None:
        for path, scenes in self._scenes.items():
            self._show(path, scenes.rest())
        if self._current is not None:
            self._view.finish()

    def _take(
        self, path: str, scenes: Scenes, item: Record | Damage | Restart, size: int
    ) -> Iterable[Scene]:
        if isinstance(item, Damage):
            self._status.fail(str(item))
        elif isinstance(item, Restart):
            self._status.say(f"{path}: emptied or replaced; reading it from its start")
        elif item["type"] in ACTIVITY_TYPES:
            return scenes.add(item, size) if self._selection.takes(item) else ()
        elif item["type"] in ("hello", "tools"):
            self._selection.declarations.add(item)
        elif item["type"] == "lost":
            self._status.fail(
                f"{path}: a writer lost {short_json(item.get('count'), 20)} record(s)"
            )
        return ()

    def _show(self, path: str, scenes: Iterable[Scene]) -> None:
        for scene in scenes:
            if chosen := self._selection.choose(scene):
                if path != self._current:
                    self._current = path
                    self._view.begin(path, None)
                self._view.show(chosen)
