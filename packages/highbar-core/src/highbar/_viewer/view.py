"""What the viewer's three outputs have in common."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Protocol

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.models import ToolCall, as_number, as_text
from .._reading.text import short_text
from .scenes import Scene

Fact = tuple[str, str]  # a role to paint it in, and a text


class View(Protocol):
    def begin(self, path: str, envelope: Envelope | None) -> None:
        """The scenes that follow are of this file."""

    def show(self, scene: Scene) -> None: ...

    def finish(self) -> None: ...


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def envelope_facts(envelope: Envelope) -> list[Fact]:
    run, dropped = envelope["run"], envelope["run"]["droppedEvents"]
    return [
        ("", f"run {short_text(run['runId'], 60)}"),
        ("", "complete") if run["complete"] else ("bad", "incomplete"),
        ("bad" if dropped else "", f"{counted(dropped, 'event')} dropped"),
        ("", f"privacy: {short_text(envelope['privacy']['mode'], 30)}"),
    ]


def scene_facts(scene: Scene) -> list[Fact]:
    """Return the parts of a scene's heading."""
    turn = scene.turn
    facts = [("", _clock(scene.started_at))]
    facts += [
        ("", f"{short_text(k, 24)}={short_text(v, 48)}") for k, v in list(scene.context.items())[:6]
    ]
    if scene.late:
        facts.append(("warn", "after its turn had ended"))
    elif turn is None:
        facts.append(("warn", "its turn is not in view" if scene.turn_id else "no turn"))
    else:
        facts.append(("bad" if turn.failed else "", f"HTTP {turn.status}" if turn.status else ""))
        facts.append(("", render.duration(turn.started_at, turn.ended_at)))
    if parts := dict.fromkeys(short_text(p.split("/")[1], 12) for p in scene.degraded if "/" in p):
        facts.append(("warn", f"degraded: {', '.join(list(parts)[:4])}"))
    facts.append(("warn", "continued" * scene.continued))
    facts.append(("warn", "may continue below" * scene.continues))
    return [fact for fact in facts if fact[1]]


def _clock(seconds: float | None) -> str:
    if seconds is None or not 0 <= seconds < 2**37:
        return ""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def notes(scene: Scene, call: ToolCall) -> list[str]:
    """Return what the heading does not say of a call."""
    if call.turn_id is None and not call.context and not scene.turn:
        return ["untagged"]
    own = [(k, v) for k, v in call.context.items() if scene.context.get(k) != v]
    return [f"{short_text(key, 24)}={short_text(value, 48)}" for key, value in own[:3]]


def problems(scene: Scene) -> list[str]:
    """Say what went wrong outside the tools."""
    errors = [record["error"] for record in scene.model_calls if record.get("error")]
    found = [
        f"a model call failed{'' if e is True else f': {short_text(e, 200)}'}" for e in errors[:3]
    ]
    if scene.turn and (scene.turn.error or (scene.turn.open and not scene.continues)):
        ending = render.turn_problem(scene.turn) if scene.turn.error else "has not ended"
        found.append(f"the turn {ending}")
    return found


def usage(scene: Scene) -> str:
    totals = scene.usage
    names = {"input_tokens": "in", "cached_input_tokens": "cached", "output_tokens": "out"}
    counts = ((as_number(totals.get(key)), name) for key, name in names.items())
    tokens = ", ".join(f"{count:,} {name}" for count, name in counts if count is not None)
    parts = (
        counted(int(as_number(totals.get("llm_calls")) or 0), "model call"),
        short_text(as_text(totals.get("model")) or "", 60),
        tokens and f"tokens: {tokens}",
    )
    return " · ".join(part for part in parts if part not in ("", "0 model calls"))
