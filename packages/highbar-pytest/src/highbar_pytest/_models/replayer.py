"""Answers one test's requests from its recording."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from . import diff, recording
from .credentials import hide_keys, without_mcp_credentials
from .exchange import ModelRequest, Reply, refusal
from .recording import Entry, RecordingError
from .source import NO_MODEL_CALL, Source
from .vary import Variation

_RECORD_AGAIN = "If the change is intended, record it again with `pytest --highbar-record`."


class _Unused(NamedTuple):
    """A recorded model call that no request has matched yet."""

    number: int
    entry: Entry
    #: The text that a request must equal, and the values in it that `vary` lets differ.
    fixed: str
    varying: list[str]


class Replayer(Source):
    def __init__(self, path: Path, vary: Sequence[str]) -> None:
        self._name = "/".join(path.parts[-3:])
        self._variation = Variation(vary)
        self._lock = threading.Lock()
        self._requests = 0
        self._problem: str | None = None  # only the first, since the others follow from it
        entries = self._load(path)
        self._total = len(entries)
        self._unused = [
            _Unused(number, entry, *self._variation.split(entry.request.body))
            for number, entry in enumerate(entries, 1)
        ]

    def _load(self, path: Path) -> list[Entry]:
        try:
            return recording.loads(path.read_bytes())
        except FileNotFoundError:
            self._problem = (
                f"There is no recording {self._name}."
                " To make it, run this test with `pytest --highbar-record`."
            )
        except OSError as error:
            self._problem = f"{self._name} cannot be read: {error.strerror}."
        except RecordingError as error:
            self._problem = (
                f"{self._name} {error}.\n"
                "`pytest --highbar-record` replaces it with a new recording."
            )
        return []

    def answer(self, request: ModelRequest) -> Reply:
        request = without_mcp_credentials(request)
        fixed, varying = self._variation.split(request.body)
        with self._lock:
            self._requests += 1
            matches = [
                unused
                for unused in self._unused
                if unused.fixed == fixed
                and unused.entry.request.api is request.api
                and self._variation.conflict(unused.varying, varying) is None
            ]
            if not matches:
                if self._problem is None:
                    self._problem = self._describe_miss(request)
                return refusal(self._problem)
            # One whose values are today's own comes first, and otherwise the earliest.
            match = min(matches, key=lambda unused: unused.varying != varying)
            self._unused = [unused for unused in self._unused if unused is not match]
            self._variation.pair(match.varying, varying)
            reply = match.entry.reply
            if self._variation.is_on:
                packed = self._variation.update(recording.pack_reply(reply))
                reply = recording.unpack_reply(request, packed, exact=False)
        if reply.status >= 400:
            reply.headers["x-should-retry"] = "false"  # a recording holds only the last try
        return reply

    def _describe_miss(self, request: ModelRequest) -> str:
        if not self._unused:
            return (
                f"Model call {self._requests} is not in {self._name},"
                f" which has only {self._total}.\n{_RECORD_AGAIN}"
            )
        # Of parallel conversations, the nearest is this one's.
        changes = [(self._changes(unused, request), unused.number) for unused in self._unused]
        nearest, number = min(changes, key=lambda pair: diff.size(pair[0]))
        heading = f"Model call {number} of {self._total} differs from {self._name}:"
        return "\n".join([heading, *diff.show(nearest), _RECORD_AGAIN])

    def _changes(self, unused: _Unused, request: ModelRequest) -> list[diff.Change]:
        recorded = unused.entry.request
        varying: list[str] = []
        old = self._variation.mask_body(recorded.body, [])
        new = self._variation.mask_body(hide_keys(request.api_keys, request.body), varying)
        changes = list(diff.compare(old, new))
        if recorded.api is not request.api:
            changes.insert(0, diff.Change("API", [recorded.api.value], [request.api.value]))
        if not changes:
            conflict = self._variation.conflict(unused.varying, varying)
            changes.append(diff.Change(f"`vary` pairs values one to one, but {conflict}", [], []))
        return changes

    def problems(self) -> list[str]:
        # A test that skips before its first model call needs no recording.
        if self._problem is None or not self._requests:
            return []
        return [self._problem]

    def unused(self) -> list[str]:
        if self._problem is not None:
            return [self._problem]
        if not self._requests:
            return [f"{NO_MODEL_CALL}\n{self._name} has {self._total}, all unused."]
        if not self._unused:
            return []
        numbers = ", ".join(str(unused.number) for unused in self._unused)
        return [
            f"The test made only {self._requests} of the {self._total} model calls in {self._name}."
            f" Unused: {numbers}.\n{_RECORD_AGAIN}"
        ]
