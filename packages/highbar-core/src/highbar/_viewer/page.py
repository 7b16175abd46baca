"""The `--html` output: one page that works offline.

Recorded text is never written as markup. It is embedded as JSON, which the script displays.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Container, Iterator
from importlib.resources import files
from string import Template
from typing import IO, Any

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.files import is_a_page
from .._reading.models import RequestedCall, ToolCall
from .._reading.text import pluralize
from . import describe, page_data
from .status import EXIT_OK, Status
from .summary import Summary
from .turn_view import TurnView

_MAX_CALLS = 100_000
_MAX_TURNS = _MAX_CALLS  # the page's footer gives one number for both
_MAX_DATA_SIZE = 250_000_000  # bytes
_SCRIPTS = ("page_search.js", "page_cards.js", "page_list.js", "page.js")
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


class PageOutput:
    """Keeps turns in a temporary file until the page is full, and writes the page at the end."""

    def __init__(self, path: str, status: Status, summary: Summary) -> None:
        #: The title of a page of tests or groups. Without it, their outcomes are counted.
        self.headline: str | None = None
        #: Whether the run passed as a whole, which its tests alone do not tell.
        self.passed: bool | None = None
        self._path = path
        self._status = status
        self._summary = summary
        #: The files, or in a test run's report the tests, that the turns come from.
        self._sources: list[dict[str, Any]] = []
        self._offenders: Container[str | None] = ()
        self._suspects: Container[str | None] = ()
        #: Each request, by the call that answered it, which may be in an inner turn.
        self._requests: dict[str | ToolCall, RequestedCall] = {}
        self._cards = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finalize`)
        weakref.finalize(self, _discard, self._cards)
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

    def begin_test(
        self,
        test: dict[str, Any],
        offenders: Container[str | None],
        suspects: Container[str | None] = (),
    ) -> None:
        """Begin a test, or a group that was checked.

        `test` has its `name`, `outcome`, `message` and `cautions`. It may have a `note`, and
        `isRun` if it is one of several runs, which follow their test's own entry.
        """
        self._sources.append(test)
        self._offenders, self._suspects = offenders, suspects
        if test["outcome"] == "unverified":
            self._offenders, self._suspects = (), offenders

    def show(self, view: TurnView) -> None:
        if self._is_full() or self._card_count >= _MAX_TURNS:
            self._turns_left_out += view.turn is not None
            self._calls_left_out += len(view.calls)
            return

        card = page_data.turn_card(view, source=len(self._sources) - 1)
        with self._spooling():
            if self._card_count:
                self._cards.write(b",")
            self._cards.write(_embeddable_json(card).removesuffix(b"}") + b',"rows":[')
            for number, row in enumerate(self._rows(view)):
                self._cards.write((b"," if number else b"") + _embeddable_json(row))
            self._cards.write(b"]}")
        self._card_count += 1

    def _is_full(self) -> bool:
        return self._call_count >= _MAX_CALLS or self._cards.tell() >= _MAX_DATA_SIZE

    def _rows(self, view: TurnView) -> Iterator[dict[str, Any]]:
        if not view.depth:
            self._requests.clear()
        for each in view.requests:
            if answer := each.call or each.refusal:
                self._requests[answer.id or answer] = each
        timeline, knows_requests = page_data.timeline_of(view), page_data.knows_requests(view)
        for nested in render.call_tree(view.calls):
            if self._is_full():
                self._calls_left_out += 1
                continue
            call = nested.call
            request = self._requests.get(call.id or call)
            row = page_data.call_row(view, nested, timeline, request)
            if knows_requests and not (request or call.call_id or nested.depth):
                row["marks"].append("not requested")
            if call.id in self._offenders:
                row["marks"].insert(0, "offending")
            elif call.id in self._suspects:
                row["marks"].insert(0, "suspect")
            self._call_count += 1
            yield row
        yield from map(page_data.request_row, view.not_run)

    @contextlib.contextmanager
    def _spooling(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.strerror} (in {tempfile.gettempdir()})"
            raise OSError(error.errno, cause, self._path) from None

    def finish(self) -> None:
        if self._calls_left_out or self._turns_left_out:
            calls = pluralize(self._calls_left_out, "call")
            turns = pluralize(self._turns_left_out, "turn")
            advice = "Select less with --grep, --since or --until."
            self._status.report_problem(
                f"The page is full: {calls} and {turns} are left out. {advice}", EXIT_OK
            )
        before, after = _template()
        with self._spooling():
            self._cards.seek(0)
        try:
            with _replacing(self._path) as file:
                file.write(before + b'{"run":' + _embeddable_json(self._run()) + b',"cards":[')
                shutil.copyfileobj(self._cards, file)
                file.write(b"]}" + after)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._path) from None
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
            "headline": self.headline,
            "passed": self.passed,
            "sources": self._sources,
            "summary": self._summary.text(),
            "warnings": warnings,
            "neverCalled": self._summary.never_called(),
            "limits": limits,
        }


def may_be_overwritten(path: str) -> bool:
    """Whether a path holds nothing that would be lost, or only an earlier page."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return True
    with open(path, "rb") as file:
        start = file.read(2048)
    return is_a_page(start)


def _cautions(envelope: Envelope) -> list[str]:
    run, mode = envelope["run"], envelope["privacy"]["mode"]
    cautions = []
    if not run["complete"]:
        cautions.append("This envelope is incomplete: the run may have made more calls.")
    if run["droppedEvents"]:
        dropped = pluralize(run["droppedEvents"], "event")
        cautions.append(f"This envelope dropped {dropped}, so calls may be missing.")
    if mode != "full":
        cautions.append(f"This envelope is {mode}: values are withheld.")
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


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """Give a file that takes the path's place once it is whole. Only its owner can read it."""
    if path.startswith(_DESCRIPTORS) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "wb") as file:
            yield file
        return
    path = os.path.realpath(path)  # so that a link stays a link
    descriptor, temporary = tempfile.mkstemp(prefix=".highbar-", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            yield file
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # closing writes the buffer, and the disk may be full
        file.close()
