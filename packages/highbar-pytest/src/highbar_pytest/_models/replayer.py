"""Answers one test's requests from its recording."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from highbar.testing import RecordingScrubber

from . import diff, recording
from .canonical import Canonicals, canonical
from .claude_code import without_machine
from .comparing import as_the_model_sees_it
from .credentials import hide_keys, scrubbed_body, without_mcp_credentials
from .exchange import Api, ModelRequest, Reply, error_reply
from .recording import Entry, Recording, RecordingError
from .results import ResultOrder
from .source import NO_MODEL_CALL, Source
from .vary import NamedValues, Variation

_RECORD_AGAIN = "If the change is intended, record it again with `pytest --highbar-record`."
#: How many recorded requests are compared in detail with one that matches none.
_COMPARED = 8


class _Unused(NamedTuple):
    """A recorded model call that no request has matched yet."""

    number: int
    entry: Entry
    #: The texts that a request must equal, and the values in it that `vary` lets differ.
    fixed: list[str]
    varying: list[str]


class Replayer(Source):
    is_passive = False
    stands_in = True
    has_file = True

    def __init__(self, path: Path, vary: Sequence[str], named: NamedValues) -> None:
        self._name = "/".join(path.parts[-3:])
        self._variation = Variation(vary)
        self._named = named
        self._lock = threading.Lock()
        self._canonicals = Canonicals()
        self._requests = 0
        #: The errors that were replayed, each with its request.
        self._errors: list[tuple[list[str], Reply]] = []
        self._problem: str | None = None  # only the first, since the others follow from it
        loaded = self._load(path)
        self._scrubber = RecordingScrubber(loaded.scrubbed) if loaded.scrubbed else None
        self._scrubber_for_messages = RecordingScrubber()
        self._results = ResultOrder(loaded.entries)
        self._entries = loaded.entries
        self.has_replies = bool(loaded.entries)

    @cached_property
    def _unused(self) -> list[_Unused]:
        # Made at the first request, since `tmp_path` is not known until its fixture has run.
        return [
            _Unused(number, entry, *self._split(self._comparable(entry.request), is_saved=True))
            for number, entry in enumerate(self._entries, 1)
        ]

    def _comparable(self, request: ModelRequest) -> ModelRequest:
        body = without_mcp_credentials(self._named.mask_body(without_machine(request.body)))
        if request.api is not Api.OTHER:
            body = as_the_model_sees_it(body)
        return self._results.apply(replace(request, body=body))

    def _split(self, request: ModelRequest, is_saved: bool = False) -> tuple[list[str], list[str]]:
        """Return the texts that must be equal, and the values that may differ."""
        varying: list[str] = []
        body = dict(request.body)
        if self._variation.is_on:
            body = self._variation.mask_body(body, varying)
        field, items = request.api.codec.conversation_field, []
        if isinstance(body.get(field), list):
            items, body[field] = body[field], []
        is_shared = is_saved and not self._variation.is_on
        texts = self._canonicals.of_shared_items if is_shared else self._canonicals.of_items
        return [request.api.value, canonical(body), *texts(items)], varying

    def _load(self, path: Path) -> Recording:
        try:
            loaded = recording.loads(path.read_bytes())
            missing = self._named.missing_from(loaded.vary)
            if not missing:
                return loaded
            self._problem = f"{self._name} needs `vary` to give the values of {missing}."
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
        return Recording([])

    def answer(self, request: ModelRequest) -> Reply:
        request = self._comparable(request)
        with self._lock:
            if self._scrubber is not None:
                request.body = scrubbed_body(self._scrubber, request)
            fixed, varying = self._split(request)
            # If the request got an error, its retries do too: only the last try is recorded.
            if request.retries:
                for failed, error in reversed(self._errors):
                    if failed == fixed:
                        return error
            self._requests += 1
            matches = [
                unused
                for unused in self._unused
                if unused.fixed == fixed
                and unused.entry.request.path in (request.path, "")
                and self._variation.conflict(unused.varying, varying) is None
            ]
            if not matches:
                if self._problem is None:
                    self._problem = self._describe_miss(request, fixed)
                return error_reply(request.api, 400, f"highbar: {self._problem}")
            # Prefer a match whose varying values equal today's, and otherwise take the earliest.
            match = min(matches, key=lambda unused: unused.varying != varying)
            self._unused = [unused for unused in self._unused if unused is not match]
            self._variation.pair(match.varying, varying)
            reply = match.entry.reply
            if self._variation.is_on or self._named:
                packed = self._named.fill(self._variation.update(recording.pack_reply(reply)))
                reply = recording.unpack_reply(request, packed, exact=False)
            if reply.status >= 400:
                self._errors.append((fixed, reply))
        return reply

    def _describe_miss(self, request: ModelRequest, fixed: list[str]) -> str:
        if not self._unused:
            return (
                f"Model call {self._requests} is not in {self._name}, which has only"
                f" {len(self._entries)}. It is {request.describe()}.\n{_RECORD_AGAIN}"
            )
        # Compare with the most similar recorded request, since conversations may run in parallel.
        parts = set(fixed)
        near = sorted(
            self._unused, key=lambda unused: len(parts.symmetric_difference(unused.fixed))
        )
        changes = [self._changes(unused, request) for unused in near[:_COMPARED]]
        nearest = min(changes, key=diff.size)
        heading = f"Model call {self._requests} of {len(self._entries)} differs from {self._name}:"
        return "\n".join([heading, *diff.show(nearest), _RECORD_AGAIN])

    def _changes(self, unused: _Unused, request: ModelRequest) -> list[diff.Change]:
        recorded = unused.entry.request
        varying: list[str] = []
        old, new = (
            scrubbed_body(self._scrubber_for_messages, self._comparable(each))
            for each in (recorded, request)
        )
        old = self._variation.mask_body(old, [])
        new = self._variation.mask_body(hide_keys(request.api_keys, new), varying)
        changes = list(diff.compare(old, new))
        if recorded.api is not request.api:
            changes.insert(0, diff.Change("API", [recorded.api.value], [request.api.value]))
        if recorded.path not in (request.path, ""):
            paths = hide_keys(request.api_keys, [[recorded.path], [request.path]])
            changes.insert(0, diff.Change("path", *paths))
        if not changes:
            conflict = self._variation.conflict(unused.varying, varying)
            problem = f"`vary` pairs values one to one, but {conflict}"
            changes.append(diff.Change(problem if conflict else "a secret in it differs", [], []))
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
            return [f"{NO_MODEL_CALL}\n{self._name} has {len(self._entries)}, all unused."]
        if not self._unused:
            return []
        numbers = ", ".join(str(unused.number) for unused in self._unused)
        return [
            f"The test made only {self._requests} of the {len(self._entries)} model calls"
            f" in {self._name}. Unused: {numbers}.\n{_RECORD_AGAIN}"
        ]
