"""The `--html` output: one page that works offline.

Recorded text is never written as markup. It is embedded as JSON, which `page.js` displays.
"""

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
from .._reading.text import short_text
from . import describe, page_data
from .status import EXIT_OK, Status
from .summary import Summary
from .turn_view import TurnView

_MAX_CALLS = 5_000
_MAX_TURNS = _MAX_CALLS  # the page's footer gives one number for both
_MAX_DATA_SIZE = 8_000_000  # bytes


class PageOutput:
    """Collects turns until the page is full, and writes the file at the end."""

    def __init__(self, path: str, status: Status, summary: Summary) -> None:
        self._path = path
        self._status = status
        self._summary = summary
        self._files: list[dict[str, Any]] = []
        self._cards: list[dict[str, Any]] = []
        self._call_count = 0
        self._data_size = 0
        self._calls_left_out = 0
        self._turns_left_out = 0

    def begin_file(self, path: str, envelope: Envelope | None) -> None:
        heading = []
        if envelope is not None:
            heading = describe.envelope_heading(envelope)
        self._files.append({"name": short_text(os.path.basename(path), 200), "facts": heading})

    def show(self, view: TurnView) -> None:
        if self._is_full() or len(self._cards) >= _MAX_TURNS:
            is_new_turn = view.turn is not None and not view.late and not view.continued
            if is_new_turn:
                self._turns_left_out += 1
            self._calls_left_out += len(view.calls)
            return

        card = page_data.turn_card(view, file_index=len(self._files) - 1)
        self._append(self._cards, card)
        timeline = page_data.timeline_of(view)
        for nested in render.call_tree(view.calls):
            if self._is_full():
                self._calls_left_out += 1
            else:
                self._append(card["rows"], page_data.call_row(view, nested, timeline))
                self._call_count += 1
        for request in view.not_run:
            if not self._is_full():
                self._append(card["rows"], page_data.request_row(request))

    def finish(self) -> None:
        if self._calls_left_out or self._turns_left_out:
            calls = describe.pluralize(self._calls_left_out, "call")
            turns = describe.pluralize(self._turns_left_out, "turn")
            self._status.report_problem(
                f"The page is full: {calls} and {turns} are left out. Use a filter.", EXIT_OK
            )
        html = _fill_template(self._data())
        with open(self._path, "wb", opener=_open_for_owner_only) as file:
            file.write(html.encode())
        self._status.print_message(f"wrote {self._path}")

    def _is_full(self) -> bool:
        return self._call_count >= _MAX_CALLS or self._data_size >= _MAX_DATA_SIZE

    def _append(self, items: list[dict[str, Any]], item: dict[str, Any]) -> None:
        """Add a card or a row to its list, and count its size towards the page's limit."""
        items.append(item)
        self._data_size += len(_embeddable_json(item))

    def _data(self) -> dict[str, Any]:
        warnings = self._status.problems.copy()
        if self._status.omitted_problem_count:
            warnings.append(f"And {self._status.omitted_problem_count:,} more.")
        never_called = [
            short_text(name, page_data.MAX_NAME_WIDTH) for name in self._summary.never_called()
        ]
        limits = (
            f"A page holds the first {_MAX_CALLS:,} calls or turns,"
            f" up to {_MAX_DATA_SIZE // 1_000_000} MB,"
            f" and {page_data.MAX_VALUE_LENGTH:,} characters of each value."
        )
        return {
            "files": self._files,
            "summary": self._summary.text(),
            "warnings": warnings,
            "neverCalled": never_called,
            "limits": limits,
            "turns": self._cards,
        }


def _fill_template(data: dict[str, Any]) -> str:
    style = _read_resource("page.css")
    script = _read_resource("page.js")
    return Template(_read_resource("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_csp_hash(style),
        script_hash=_csp_hash(script),
        data=_embeddable_json(data),
    )


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _embeddable_json(value: object) -> str:
    """Return JSON with no `<` in it, so that recorded text cannot close the `<script>` element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _csp_hash(source: str) -> str:
    """Return the hash by which the Content-Security-Policy allows an inline style or script."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"sha256-{base64.b64encode(digest).decode()}"


def _open_for_owner_only(path: str, flags: int) -> int:
    """The page holds recorded values, so it gets the same permissions as a trace."""
    return os.open(path, flags, 0o600)
