"""Scenes as text for a terminal."""

from __future__ import annotations

import os
import shutil
import sys

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.text import short_text, truncate, width, wrap
from . import view
from .scenes import Scene
from .selection import Selection
from .status import Status

_COLOURS = {"name": "1;36", "bad": "31", "warn": "33", "dim": "2", "title": "1"}
_INDENT = " " * 9


def _coloured(role: str, text: str) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if role and text else text


class Terminal:
    def __init__(self, status: Status, selection: Selection) -> None:
        self._status, self._selection = status, selection
        self._columns = max(shutil.get_terminal_size((100, 0)).columns, 60)
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._paint = _coloured if sys.stdout.isatty() and not plain else render.unpainted

    def begin(self, path: str, envelope: Envelope | None) -> None:
        lines = [self._paint("title", row) for row in wrap(short_text(path, 500), self._columns, 3)]
        if envelope is not None:
            lines += self._fact_lines("", view.envelope_facts(envelope))
        self._print(lines)

    def show(self, scene: Scene) -> None:
        columns, paint, turn = self._columns, self._paint, scene.turn
        lines = self._fact_lines("── ", view.scene_facts(scene))
        lines += render.speech("message  ", turn and turn.message, columns)
        for call, depth, parallel in render.nested(scene.calls):
            branch = f"{'  ' * (depth - 1)}└ " if depth else ""
            lead = f"{_INDENT[2:]}{branch}{'∥' if parallel else '•'} "
            lines += render.call_lines(call, lead, columns, view.notes(scene, call), paint)
        lines += [render.request_line(r, f"{_INDENT[2:]}? ", columns, paint) for r in scene.not_run]
        lines += render.speech("reply    ", turn and turn.response, columns)
        remarks = [("bad", f"✗ {problem}") for problem in view.problems(scene)]
        for role, remark in [*remarks, ("dim", view.usage(scene))]:
            rows = wrap(remark, columns - len(_INDENT), 3)
            lines += [_INDENT + paint(role, row) for row in rows if row]
        self._print(lines)

    def finish(self) -> None:
        self._status.clear()
        print(*wrap(self._selection.summary(), self._columns, 4), sep="\n")

    def _fact_lines(self, lead: str, facts: list[view.Fact]) -> list[str]:
        """Fill lines with whole facts, and end the last with a rule if there is a `lead`."""
        lines, used = [self._paint("dim", lead)], len(lead)
        for number, (role, fact) in enumerate(facts):
            fact = truncate(fact, self._columns - len(lead))
            if number and used + 3 + width(fact) > self._columns:
                lines.append(" " * len(lead))
                used = len(lead)
            elif number:
                lines[-1] += self._paint("dim", " · ")
                used += 3
            lines[-1] += self._paint(role or "dim", fact)
            used += width(fact)
        if lead and used + 2 < self._columns:
            lines[-1] += self._paint("dim", f" {'─' * (self._columns - used - 1)}")
        return lines

    def _print(self, lines: list[str]) -> None:
        self._status.clear()
        sys.stdout.write("\n".join([*lines, "\n"]))
