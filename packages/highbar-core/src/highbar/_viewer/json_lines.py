"""Scenes as JSON, one object a line, with whole values. What is unknown is absent."""

from __future__ import annotations

import json
from typing import Any

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.models import RequestedCall, ToolCall
from . import view
from .scenes import Scene
from .status import Status

_OF_A_CALL = ("error", "raw_args", "started_at", "ended_at", "id", "parent_id", "call_id")
_OF_A_TURN = ("message", "response", "status", "error", "ended_at")


class JsonLines:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._file: dict[str, Any] = {}

    def begin(self, path: str, envelope: Envelope | None) -> None:
        self._file = {"path": path}
        if envelope is not None:
            self._file |= {"run": envelope["run"], "privacy": envelope["privacy"]}

    def show(self, scene: Scene) -> None:
        flags = {
            "no turn": scene.turn is None,
            "open": scene.turn is not None and scene.turn.open,
            "late": scene.late,
            "continued": scene.continued,
            "continues": scene.continues,
        }
        fields = {
            **self._file,
            **_known(scene, ("turn_id", "context", "started_at", "usage")),
            **(_known(scene.turn, _OF_A_TURN) if scene.turn else {}),
            "marks": [name for name, is_set in flags.items() if is_set],
            "problems": view.problems(scene),
            **_degraded(scene),
            "calls": [_call(scene, call) for call in scene.calls],
            "not_run": [_known(r, ("fn", "args", "call_id")) | _degraded(r) for r in scene.not_run],
        }
        self._status.clear()
        try:
            print(json.dumps(fields, allow_nan=False))
        except (ValueError, RecursionError):
            cause = "holds a number too large or a value too deep to print"
            self._status.fail(f"{self._file['path']}: the turn {scene.turn_id or ''} {cause}")

    def finish(self) -> None:
        pass


def _call(scene: Scene, call: ToolCall) -> dict[str, Any]:
    return {
        "fn": call.fn,
        "args": call.args,
        **({"result": call.result} if call.has_result else {}),
        **_known(call, _OF_A_CALL),
        **({"context": call.context} if call.context != scene.context else {}),
        **_degraded(call),
        "marks": render.marks(call) + view.notes(scene, call),
    }


def _degraded(holder: Scene | ToolCall | RequestedCall) -> dict[str, Any]:
    return {"degraded": holder.degraded} if holder.degraded else {}


def _known(holder: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(holder, name)) is not None}
