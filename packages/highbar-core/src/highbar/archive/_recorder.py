"""The live recorder, which hears the records that are made in its context."""

from __future__ import annotations

import json
import os
import time
from collections import deque
from itertools import count
from typing import Any, Self

from .. import _bridge
from .._bridge import Highbar, check_highbar
from .._reading.index import Declarations
from ._facts import IDENTITY, stated_text

Recording = dict[str, Any]


class _Listener:
    """Takes no lock, since it runs wherever the SDK does: in signal handlers and after forks."""

    def __init__(self, max_events: int) -> None:
        self.live = True
        self.events: deque[tuple[str, int]] = deque(maxlen=max_events)
        self.open_calls: dict[str, str] = {}
        self.last_answer: str | None = None
        self.declarations: list[str] = []
        self._numbers = count()

    def on_record(self, line: str) -> None:
        # Numbered and added in one C call, so no thread cuts in.
        self.events.extend(zip([line], self._numbers, strict=False))
        record = json.loads(line)
        kind = record["type"]
        if kind == "tool_start":
            self.open_calls[record["id"]] = line
        elif kind == "tool" and not record.get("unfinished"):
            self.open_calls.pop(record["id"], None)
        elif kind == "turn" and "response" in record:
            self.last_answer = line
        elif kind == "tools":
            self.declarations.append(line)


class Recorder:
    """One run, from `record_run`. It records until `stop()`, or the end of its `with` block."""

    def __init__(
        self, hb: Highbar, identity: dict[str, str], agent_id: str | None, max_events: int
    ) -> None:
        #: Unique, and sorts by the time at which the run began.
        self.run_id = f"run-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(8).hex()}"
        self._stamp = {"runId": self.run_id, **identity}
        self._hb = hb
        self._tools_at_stop: dict[str, tuple[str, ...] | None] | None = None
        self._listener = _Listener(max_events)
        first: dict[str, Any] = {"v": 1, "type": "run_configured", "ts": _bridge.now()}
        if agent_id is not None:
            first["agentId"] = agent_id
        self._listener.on_record(
            json.dumps(first | {"manifest": {"tools": list(_bridge.declared_tools(hb))}})
        )
        _bridge.add_listener(self._listener)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Stop recording. Calling it again, or from another thread, is fine."""
        if self._listener.live:
            self._listener.live = False
            self._tools_at_stop = _bridge.declared_tools(self._hb)
        _bridge.remove_stopped_listeners()

    def recording(self) -> Recording:
        """Return `{events, snapshot, structure}` as they are now, in a copy."""
        return self._freeze()[0]

    def _freeze(self) -> tuple[Recording, int]:
        """Return the recording, and how many events were dropped before its first."""
        listener = self._listener
        kept = list(listener.events)
        snapshot: dict[str, Any] = {
            "openCalls": [json.loads(line) for line in list(listener.open_calls.values())]
        }
        if listener.last_answer is not None:
            snapshot["lastResponse"] = json.loads(listener.last_answer)["response"]
        declared = Declarations()
        tools = self._tools_at_stop
        if tools is None:
            tools = _bridge.declared_tools(self._hb)
        params = {name: list(known) for name, known in tools.items() if known is not None}
        declared.add({"type": "tools", "names": list(tools), "params": params})
        for line in listener.declarations.copy():
            declared.add(json.loads(line))
        events = [json.loads(line) | {"run": self._stamp.copy()} for line, _ in kept]
        recording = {"events": events, "snapshot": snapshot, "structure": declared.structure()}
        return recording, kept[0][1]


def record_run(
    hb: Highbar,
    *,
    session_id: str | None = None,
    principal: str | None = None,
    tenant: str | None = None,
    agent_id: str | None = None,
    max_events: int = 10_000,
) -> Recorder:
    """Begin to collect the records made in this context, with or without a trace file.

    Past `max_events`, the oldest are dropped and counted.
    """
    check_highbar(hb)
    if type(max_events) is not int or max_events < 1:
        raise ValueError(f"max_events is a whole number from 1 up, not {max_events!r}")
    named = {"session_id": session_id, "principal": principal, "tenant": tenant}
    identity = {
        IDENTITY[k]: stated_text(k, value) for k, value in named.items() if value is not None
    }
    agent = None if agent_id is None else stated_text("agent_id", agent_id)
    return Recorder(hb, identity, agent, max_events)
