"""Scenes as one offline page. Recorded text reaches it only as JSON, which its script shows."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from importlib.resources import files
from string import Template
from typing import Any

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.models import RecordedTurn, RequestedCall, ToolCall
from .._reading.text import escape_controls, short_json, short_text
from . import view
from .scenes import Scene
from .selection import Selection, has_failed, went_wrong
from .status import Status

MAX_CALLS = 5_000  # and as many turns
MAX_VALUE = 10_000  # characters
MAX_DATA = 8_000_000  # bytes
_SUMMARY = 160


class Page:
    def __init__(self, path: str, status: Status, selection: Selection) -> None:
        self._path, self._status, self._selection = path, status, selection
        self._files: list[dict[str, Any]] = []
        self._turns: list[dict[str, Any]] = []
        self._calls = self._size = self._calls_left_out = self._turns_left_out = 0

    def begin(self, path: str, envelope: Envelope | None) -> None:
        facts = view.envelope_facts(envelope) if envelope else []
        self._files.append({"name": short_text(os.path.basename(path), 200), "facts": facts})

    def show(self, scene: Scene) -> None:
        turn = scene.turn
        if self._is_full() or len(self._turns) >= MAX_CALLS:
            self._turns_left_out += turn is not None and not (scene.late or scene.continued)
            self._calls_left_out += len(scene.calls)
            return
        rows: list[dict[str, Any]] = []
        fields = {
            "file": len(self._files) - 1,
            "facts": view.scene_facts(scene),
            "message": None if turn is None or turn.message is None else _text(turn.message),
            "reply": None if turn is None or turn.response is None else _text(turn.response),
            "problems": view.problems(scene),
            "usage": view.usage(scene),
            "failed": went_wrong(scene),
            "rows": rows,
        }
        self._turns.append(self._counted(fields))
        span = _span(scene)
        for call, depth, parallel in render.nested(scene.calls):
            if self._is_full():
                self._calls_left_out += 1
            else:
                marks = render.marks(call) + view.notes(scene, call) + ["parallel"] * parallel
                rows.append(self._counted(_call(call, span) | {"depth": depth, "marks": marks}))
                self._calls += 1
        rows += (self._counted(_request(r)) for r in scene.not_run if not self._is_full())

    def _is_full(self) -> bool:
        return self._calls >= MAX_CALLS or self._size >= MAX_DATA

    def _counted(self, fields: dict[str, Any]) -> dict[str, Any]:
        self._size += len(_json(fields))
        return fields

    def finish(self) -> None:
        status = self._status
        if self._calls_left_out or self._turns_left_out:
            calls = view.counted(self._calls_left_out, "call")
            turns = view.counted(self._turns_left_out, "turn")
            status.fail(f"The page is full: {calls} and {turns} are left out. Use a filter.", 0)
        data = {
            "files": self._files,
            "summary": self._selection.summary(),
            "warnings": status.problems + [f"And {status.untold:,} more."] * bool(status.untold),
            "neverCalled": [short_text(name, 80) for name in self._selection.never_called()],
            "limits": f"A page holds the first {MAX_CALLS:,} calls or turns, up to"
            f" {MAX_DATA // 10**6} MB, and {MAX_VALUE:,} characters of each value.",
            "turns": self._turns,
        }
        markup, style, script = (
            files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
            for kind in ("html", "css", "js")
        )
        page = Template(markup).substitute(
            style=style,
            script=script,
            style_hash=_hash(style),
            script_hash=_hash(script),
            data=_json(data),
        )
        with open(self._path, "w", encoding="utf-8", opener=_as_private_as_a_trace) as file:
            file.write(page)
        status.say(f"wrote {self._path}")


def _span(scene: Scene) -> tuple[float, float]:
    """Return when a scene's timeline starts, and its length."""
    parts: list[ToolCall | RecordedTurn] = [*scene.calls, *([scene.turn] if scene.turn else [])]
    times = [t for part in parts for t in (part.started_at, part.ended_at) if t is not None]
    return (min(times), max(times) - min(times)) if times else (0, 0)


def _call(call: ToolCall, span: tuple[float, float]) -> dict[str, Any]:
    values = [_value("arguments", call.args if call.raw_args is None else call.raw_args)]
    values += [_value("result", call.result)] if call.has_result else []
    values += [_value("error", call.error)] if call.error else []
    values += [_value("degraded", "\n".join(call.degraded))] if call.degraded else []
    start, length = span
    bar = None
    if call.started_at is not None and length:
        end = start + length if call.ended_at is None else max(call.ended_at, call.started_at)
        bar = [round((time - start) / length, 4) for time in (call.started_at, end)]
    return {
        "name": short_text(call.fn, 80),
        "args": render.arguments(call, _SUMMARY),
        "outcome": render.outcome(call, _SUMMARY)[1],
        "state": "unfinished" if call.unfinished else "failed" if has_failed(call) else "ran",
        "time": render.duration(call.started_at, call.ended_at),
        "bar": bar,
        "values": values,
    }


def _request(request: RequestedCall) -> dict[str, Any]:
    return {
        "name": short_text(request.fn, 80),
        "args": render.arguments(request, _SUMMARY),
        "state": "not-run",
        "marks": ["requested, not run"] + ["degraded"] * bool(request.degraded),
        "values": [_value("arguments", request.args)],
    }


def _value(label: str, value: object) -> dict[str, Any]:
    return {"label": label, "text": _text(value), "json": not isinstance(value, str)}


def _text(value: object) -> str:
    if not isinstance(value, str):
        return short_json(value, MAX_VALUE)
    lines = value[:MAX_VALUE].replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(map(escape_controls, lines)) + "…" * (len(value) > MAX_VALUE)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")  # no tag can form


def _hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _as_private_as_a_trace(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
