"""The `--html` output: one page that works offline.

Recorded text is never written as markup. It is embedded as JSON, which the script displays.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Container
from importlib.resources import files
from string import Template
from typing import Any

from .._reading import render
from .._reading.envelopes import Envelope
from . import describe, page_data
from .status import EXIT_OK, Status
from .summary import Summary
from .turn_view import TurnView

_MAX_CALLS = 100_000
_MAX_TURNS = _MAX_CALLS  # the page's footer gives one number for both
_MAX_DATA_SIZE = 250_000_000  # bytes
_SCRIPTS = ("page_search.js", "page_cards.js", "page_list.js", "page.js")
_TITLE = b"<title>highbar trace</title>"


class PageOutput:
    """Keeps turns in a temporary file until the page is full, and writes the page at the end."""

    def __init__(self, path: str, status: Status, summary: Summary) -> None:
        self._path = path
        self.headline: str | None = None
        self._status = status
        self._summary = summary
        #: The files, or in a test run's report the tests, that the turns come from.
        self._sources: list[dict[str, Any]] = []
        self._offenders: Container[str | None] = ()
        self._cards = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finalize`)
        weakref.finalize(self, self._cards.close)
        self._card_count = 0
        self._call_count = 0
        self._calls_left_out = 0
        self._turns_left_out = 0

    def begin_file(self, path: str, envelope: Envelope | None) -> None:
        source: dict[str, Any] = {"name": os.path.basename(os.path.normpath(path)), "facts": []}
        if envelope is not None:
            source["facts"] = describe.envelope_heading(envelope)
            source["cautions"] = _cautions(envelope)
        self._sources.append(source)

    def begin_test(self, test: dict[str, Any], offenders: Container[str | None]) -> None:
        """`test` has its `name`, `outcome`, `message` and `cautions`."""
        self._sources.append(test)
        self._offenders = offenders

    def show(self, view: TurnView) -> None:
        is_full = self._call_count >= _MAX_CALLS or self._cards.tell() >= _MAX_DATA_SIZE
        if is_full or self._card_count >= _MAX_TURNS:
            is_new_turn = view.turn is not None
            if is_new_turn:
                self._turns_left_out += 1
            self._calls_left_out += len(view.calls)
            return

        card = page_data.turn_card(view, source=len(self._sources) - 1)
        timeline = page_data.timeline_of(view)
        for nested in render.call_tree(view.calls):
            if self._call_count >= _MAX_CALLS:
                self._calls_left_out += 1
            else:
                card["rows"].append(page_data.call_row(view, nested, timeline, self._offenders))
                self._call_count += 1
        card["rows"] += map(page_data.request_row, view.not_run)
        if self._card_count:
            self._cards.write(b",")
        self._cards.write(_embeddable_json(card))
        self._card_count += 1

    def finish(self) -> None:
        if self._calls_left_out or self._turns_left_out:
            calls = describe.pluralize(self._calls_left_out, "call")
            turns = describe.pluralize(self._turns_left_out, "turn")
            advice = "Select less with --grep, --since or --until."
            self._status.report_problem(
                f"The page is full: {calls} and {turns} are left out. {advice}", EXIT_OK
            )
        before, after = _template()
        with open(self._path, "wb", opener=_open_for_owner_only) as file:
            file.write(before + b'{"run":' + _embeddable_json(self._run()) + b',"cards":[')
            self._cards.seek(0)
            shutil.copyfileobj(self._cards, file)
            file.write(b"]}" + after)
        self._status.print_message(f"wrote {self._path}")

    def _run(self) -> dict[str, Any]:
        warnings = self._status.problems.copy()
        if self._status.omitted_problem_count:
            warnings.append(f"And {self._status.omitted_problem_count:,} more.")
        limits = (
            f"A page holds the first {_MAX_CALLS:,} calls or turns,"
            f" up to {_MAX_DATA_SIZE // 1_000_000} MB."
        )
        return {
            "sources": self._sources,
            "summary": self._summary.text(),
            "warnings": warnings,
            "neverCalled": self._summary.never_called(),
            "limits": limits,
        }


def may_be_overwritten(path: str) -> bool:
    """Whether there is nothing at a path to lose, or only an earlier page."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return True
    with open(path, "rb") as file:
        start = file.read(2048)
    return start.startswith(b"<!doctype html>") and _TITLE in start


def _cautions(envelope: Envelope) -> list[str]:
    run, mode = envelope["run"], envelope["privacy"]["mode"]
    cautions = []
    if not run["complete"]:
        cautions.append("This recording is incomplete: the run may have made more calls.")
    if run["droppedEvents"]:
        dropped = describe.pluralize(run["droppedEvents"], "event")
        cautions.append(f"This recording dropped {dropped}, so calls may be missing.")
    if mode != "full":
        cautions.append(f"This recording is {mode}: values are withheld.")
    return cautions


def _template() -> tuple[bytes, bytes]:
    """Return what comes before the data, and what after."""
    style = _read_resource("page.css")
    script = "\n".join(map(_read_resource, _SCRIPTS))
    parts = {
        "style": style,
        "script": script,
        "style_hash": _csp_hash(style),
        "script_hash": _csp_hash(script),
    }
    before, after = _read_resource("page.html").split("$data")
    return Template(before).substitute(parts).encode(), Template(after).substitute(parts).encode()


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _embeddable_json(value: object) -> bytes:
    """Return JSON with no `<` in it, so that recorded text cannot close the `<script>` element."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c")
    return text.encode(errors="backslashreplace")  # which spells half a surrogate pair as JSON does


def _csp_hash(source: str) -> str:
    """Return the hash by which the Content-Security-Policy allows an inline style or script."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"sha256-{base64.b64encode(digest).decode()}"


def _open_for_owner_only(path: str, flags: int) -> int:
    """The page holds recorded values, so it gets the same permissions as a trace."""
    return os.open(path, flags, 0o600)
