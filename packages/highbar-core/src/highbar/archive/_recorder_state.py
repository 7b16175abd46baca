"""What a live recorder has collected so far."""

from __future__ import annotations

import itertools
import json
from collections import deque
from typing import Any, NamedTuple

from .. import _bridge
from .._encoding.scrubber import Secret
from .._encoding.secret_texts import texts_by_key
from .._reading.declarations import Declarations

#: A dict of `events`, `snapshot` and `structure`.
Recording = dict[str, Any]

_MAX_PARTS_OF_SECRETS = 20_000


class Capture(NamedTuple):
    """A run's records, and how many earlier events were dropped: None unless a recorder counted."""

    recording: Recording
    dropped_events: int | None


class RecorderState:
    """A listener that keeps the latest records. `run` is the field that it adds to each.

    It takes no lock, because it runs wherever the SDK does: in signal handlers and after forks.
    Other threads may add records at any time, so it copies a collection before looping over it.
    """

    def __init__(self, hb: _bridge.Highbar, run: dict[str, str], max_events: int) -> None:
        self.live = True
        self.run = run
        self._hb = hb
        self._tools_at_start: dict[str, tuple[str, ...] | None] = {}
        self._tools_at_stop: dict[str, tuple[str, ...] | None] | None = None
        #: Each line with its number. The oldest one's number is how many were dropped.
        self._numbered_lines: deque[tuple[str, int]] = deque(maxlen=max_events)
        self._numbers = itertools.count()
        # These lines are also kept here, so that they outlast the dropping of old events.
        self._open_call_lines: dict[str, str] = {}
        self._last_response_line: str | None = None
        self._declaration_lines: list[str] = []
        self._withheld: deque[dict[str, str]] = deque(maxlen=max_events)

    def start(self, agent_id: str | None) -> None:
        """Make the first event, and listen to the records of the current context."""
        first: dict[str, Any] = {"v": 1, "type": "run_configured", "ts": _bridge.now()}
        if agent_id is not None:
            first["agentId"] = agent_id
        first["manifest"] = {"tools": list(_bridge.declared_tools(self._hb))}
        self.on_record(json.dumps(first))
        for line in _bridge.standing_gap_lines(self._hb):
            self.on_record(line)
        self._tools_at_start = _bridge.declared_tools(self._hb)
        _bridge.add_listener(self)

    def stop(self) -> None:
        if self.live:
            self.live = False
            self._tools_at_stop = _bridge.declared_tools(self._hb)
        _bridge.remove_stopped_listeners()

    def on_record(self, line: str) -> None:
        # Unlike `append((line, next(numbers)))`, this is a single call into C, so no other thread
        # can come between taking the number and adding the line.
        self._numbered_lines.extend(zip([line], self._numbers, strict=False))
        record = json.loads(line)
        kind = record["type"]
        if kind == "tool_start":
            self._open_call_lines[record["id"]] = line
        elif kind in ("tool", "refused") and not record.get("unfinished"):
            self._open_call_lines.pop(record["id"], None)
        elif kind == "turn" and "response" in record:
            self._last_response_line = line
        elif kind == "tools":
            self._declaration_lines.append(line)

    def on_secrets(self, secrets: list[Secret]) -> None:
        self._withheld.append(texts_by_key(secrets, _MAX_PARTS_OF_SECRETS, min_length=1))

    def withheld(self) -> list[Secret]:
        """Return the texts that were kept out of the records, for a policy to look for."""
        return [(key, text) for texts in self._withheld.copy() for text, key in texts.items()]

    def capture(self) -> Capture:
        """Return a copy of what has been recorded until now."""
        numbered_lines = list(self._numbered_lines)
        snapshot = self._snapshot()
        structure = self._structure()
        events = [json.loads(line) | {"run": self.run.copy()} for line, _ in numbered_lines]
        _, oldest_number = numbered_lines[0]
        recording = {"events": events, "snapshot": snapshot, "structure": structure}
        return Capture(recording, dropped_events=oldest_number)

    def _snapshot(self) -> dict[str, Any]:
        open_call_lines = list(self._open_call_lines.values())
        snapshot = {"openCalls": [json.loads(line) for line in open_call_lines]}
        if self._last_response_line is not None:
            snapshot["lastResponse"] = json.loads(self._last_response_line)["response"]
        return snapshot

    def _structure(self) -> dict[str, Any]:
        """Return the tools of our own `Highbar`, and those that any other declared in the run."""
        tools = self._tools_at_stop
        if tools is None:
            tools = _bridge.declared_tools(self._hb)
        tools = self._tools_at_start | tools
        params = {tool: list(names) for tool, names in tools.items() if names is not None}
        declarations = Declarations()
        declarations.add({"type": "tools", "names": list(tools), "params": params})
        for line in self._declaration_lines.copy():
            declarations.add(json.loads(line))
        return declarations.structure()
