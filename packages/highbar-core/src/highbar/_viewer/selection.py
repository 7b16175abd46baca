"""Which scenes are shown, and the count of what was."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from .._reading.index import Declarations
from .._reading.lines import Record, tag_of
from .._reading.models import ToolCall
from .._reading.text import short_text
from .scenes import Scene
from .view import counted


def has_failed(call: ToolCall) -> bool:
    return bool(call.error) or call.unfinished


def went_wrong(scene: Scene) -> bool:
    turn = scene.turn
    return (
        (turn is not None and (turn.failed or (turn.open and not scene.continues)))
        or any(map(has_failed, scene.calls))
        or any(record.get("error") for record in scene.model_calls)
    )


class Selection:
    def __init__(self, test: str | None, tool: str | None, failed: bool) -> None:
        self._test, self._tool, self._failed = test, tool, failed
        self.declarations = Declarations()
        self._called: set[str | None] = set()
        self._in_parts: deque[str | None] = deque(maxlen=100)  # turns that are counted already
        self._turns = self._calls = self._failures = self._empty = 0

    def takes(self, record: Record) -> bool:
        return self._test is None or tag_of(record) == self._test

    def choose(self, scene: Scene) -> Scene | None:
        """A turn is shown whole or not at all. Calls outside any are chosen one by one."""
        self._called.update(name for call in scene.calls for name in (call.fn, call.alias))
        if self._tool is not None or self._failed:
            calls = [call for call in scene.calls if self._wants(call)]
            not_run = [r for r in scene.not_run if r.fn == self._tool and not self._failed]
            if not (calls or not_run or (self._tool is None and went_wrong(scene))):
                return None
            if scene.turn is None:
                scene = replace(scene, calls=calls, not_run=not_run)
        elif _is_empty(scene):
            self._empty += scene.turn is not None
            return None
        if scene.turn and not scene.late:
            self._turns += not (scene.continued and scene.turn_id in self._in_parts)
            self._in_parts.extend([scene.turn_id] * scene.continues)
        new = scene.new_calls()
        self._calls += len(new)
        self._failures += sum(map(has_failed, new))
        return scene

    def _wants(self, call: ToolCall) -> bool:
        named = self._tool is None or self._tool in (call.fn, call.alias)
        return named and (has_failed(call) or not self._failed)

    def never_called(self) -> list[str]:
        return sorted(self.declarations.params.keys() - self._called)

    def summary(self) -> str:
        parts = [counted(self._turns, "turn"), counted(self._calls, "call")]
        if self._failures:
            parts.append(f"{self._failures:,} failed or unfinished")
        if self._empty:
            parts.append(f"{counted(self._empty, 'empty turn')} hidden")
        named = {"--test": self._test, "--tool": self._tool}
        filters = [f"{flag} {short_text(v, 60)}" for flag, v in named.items() if v is not None]
        filters += ["--failed"] * self._failed
        return " · ".join(parts + [f"with {' '.join(filters)}"] * bool(filters))


def _is_empty(scene: Scene) -> bool:
    """As a health check is, or a stranger's 404. A crash is not, nor a test's refused request."""
    turn = scene.turn
    if scene.calls or scene.model_calls or turn is None:
        return not (scene.calls or scene.model_calls)
    if turn.error or (turn.status or 0) >= 500 or ("test" in scene.context and went_wrong(scene)):
        return False
    withheld = {"/message", "/response"} & {*scene.degraded}
    return turn.message is None and turn.response is None and not (scene.usage or withheld)
