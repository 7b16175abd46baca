"""The default output: text for a terminal."""

from __future__ import annotations

import os
import shutil
import sys

from .._bridge import enable_escape_codes
from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.styles import ApplyStyle, Style, StyledText, ignore_style
from .._reading.text import as_lines, short_text, truncate, width, wrap
from . import describe
from .status import Status
from .summary import Summary
from .turn_view import TurnView

_ANSI_CODES: dict[Style, str] = {
    "title": "1",  # bold
    "name": "1;36",  # bold cyan
    "bad": "31",  # red
    "warn": "33",  # yellow
    "dim": "2",
}
_DEFAULT_COLUMNS = 100
_MIN_COLUMNS = 60
_LINES_AT_ONCE = 1_000
_MAX_DEPTH = 3  # inner and resumed turns are indented no further than this
_SEPARATOR = " · "

# These line up the message, the calls' names, the reply and the footer in one column.
_MESSAGE_LABEL = "message  "
_REPLY_LABEL = "reply    "
_FOOTER_INDENT = " " * len(_MESSAGE_LABEL)
_BULLET_INDENT = " " * (len(_MESSAGE_LABEL) - len("• "))


class TerminalOutput:
    def __init__(self, status: Status, summary: Summary) -> None:
        self._status = status
        self._summary = summary
        terminal_size = shutil.get_terminal_size(fallback=(_DEFAULT_COLUMNS, 0))
        self._columns = max(terminal_size.columns, _MIN_COLUMNS)
        self._style: ApplyStyle = ignore_style
        if _should_use_colour():
            self._style = _apply_ansi_style

    def begin_file(self, path: str, envelope: Envelope | None) -> None:
        rows = wrap(short_text(path, 500), self._columns, max_lines=3)
        lines = [self._style("title", row) for row in rows]
        if envelope is not None:
            lines += self._heading_lines("", describe.envelope_heading(envelope))
        self._print_paragraph(lines)

    def show(self, view: TurnView) -> None:
        indent = "    " * min(view.depth, _MAX_DEPTH)
        self._columns -= len(indent)
        lines = self._turn_lines(view)
        self._columns += len(indent)
        self._print_paragraph([indent + line for line in lines])

    def _turn_lines(self, view: TurnView) -> list[str]:
        lines = self._heading_lines("── ", describe.turn_heading(view))
        if view.turn is not None:
            lines += render.message_lines(_MESSAGE_LABEL, view.turn.message, self._columns)
        lines += self._call_lines(view)
        for handoff in describe.handoffs(view):
            lines += self._footer_lines(handoff.style, f"↪ {handoff.text}")
        if view.turn is not None:
            lines += render.message_lines(_REPLY_LABEL, view.turn.response, self._columns)
        for problem in describe.problems(view):
            lines += self._footer_lines("bad", f"✗ {problem}")
        lines += self._footer_lines("dim", describe.usage(view))
        return lines

    def finish(self) -> None:
        self._status.clear_progress()
        print(as_lines("\n".join(wrap(self._summary.text(), self._columns, max_lines=4))))

    def _heading_lines(self, lead: str, parts: list[StyledText]) -> list[str]:
        """Join the parts, breaking lines only between them. With a `lead`, end with a rule."""
        lines = [self._style("dim", lead)]
        used = len(lead)  # the columns of the last line, which its colour codes do not count for
        for index, part in enumerate(parts):
            text = truncate(part.text, self._columns - len(lead))
            if index > 0:
                if used + len(_SEPARATOR) + width(text) <= self._columns:
                    lines[-1] += self._style("dim", _SEPARATOR)
                    used += len(_SEPARATOR)
                else:
                    lines.append(" " * len(lead))
                    used = len(lead)
            lines[-1] += self._style(part.style or "dim", text)
            used += width(text)

        rule_width = self._columns - used - 1
        if lead and rule_width > 1:
            lines[-1] += self._style("dim", " " + "─" * rule_width)
        return lines

    def _call_lines(self, view: TurnView) -> list[str]:
        lines = []
        for call, depth, is_parallel in render.call_tree(view.calls):
            lead = _BULLET_INDENT
            if depth > 0:
                lead += "  " * (depth - 1) + "└ "
            lead += "∥ " if is_parallel else "• "
            notes = describe.call_notes(view, call)
            lines += render.call_lines(call, lead, self._columns, notes, self._style)
            indent = " " * (width(lead) + 2)
            room = self._columns - len(indent)
            for remark in describe.call_remarks(call):
                rows = wrap(f"! {short_text(remark, 3 * room)}", room, max_lines=3)
                lines += [indent + self._style("warn", row) for row in rows]
        for request in view.not_run:
            lead = _BULLET_INDENT + "? "
            lines.append(render.request_line(request, lead, self._columns, self._style))
        return lines

    def _footer_lines(self, style: Style, text: str) -> list[str]:
        rows = wrap(text, self._columns - len(_FOOTER_INDENT), max_lines=3)
        return [_FOOTER_INDENT + self._style(style, row) for row in rows if row]

    def _print_paragraph(self, lines: list[str]) -> None:
        self._status.clear_progress()
        for start in range(0, len(lines), _LINES_AT_ONCE):  # a turn may be very long
            print(as_lines("\n".join(lines[start : start + _LINES_AT_ONCE])))
        print()


def _should_use_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return enable_escape_codes(sys.stdout)


def _apply_ansi_style(style: Style, text: str) -> str:
    if not style or not text:
        return text
    return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m"
