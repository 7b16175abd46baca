"""Collects one test's exchanges with the real model, and saves them."""

from __future__ import annotations

import json
import os
import threading
from pathlib import Path

from . import recording
from .canonical import canonical
from .exchange import ModelRequest, Reply
from .recording import Entry
from .source import NO_MODEL_CALL, Source


class Recorder(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self._unanswered: list[ModelRequest] = []
        self._api_keys: set[str] = set()

    def sent(self, request: ModelRequest) -> None:
        with self._lock:
            self._api_keys.update(request.api_keys)
            self._unanswered.append(request)

    def received(self, request: ModelRequest, reply: Reply) -> None:
        with self._lock:
            self._unanswered = [other for other in self._unanswered if other is not request]
            if 300 <= reply.status < 400:  # the client follows a redirect with the same request
                return
            self._drop_earlier_tries(request, reply)
            self._entries.append(Entry(request, reply))

    def _drop_earlier_tries(self, request: ModelRequest, reply: Reply) -> None:
        """Keep only the outcome that the client handed to the agent."""
        if request.retries == 0:
            return
        failed = [entry.request for entry in self._entries if _is_retried(entry.reply.status)]
        tries = [other for other in [*failed, *self._unanswered] if _is_same(other, request)]
        if request.retries is not None:
            # One for each count, since another conversation may have made the same request.
            by_count = {other.retries: other for other in tries}
            tries = [by_count[count] for count in range(request.retries) if count in by_count]
        elif reply.status >= 400:  # the agent's own loop, which will try as often on replay
            return
        dropped = set(map(id, tries))
        self._entries = [entry for entry in self._entries if id(entry.request) not in dropped]
        self._unanswered = [other for other in self._unanswered if id(other) not in dropped]

    def problems(self) -> list[str]:
        with self._lock:
            entries, keys = list(self._entries), list(self._api_keys)
        for number, entry in enumerate(entries, 1):
            # Packed, since a stream can split a key between two events.
            parts = {"request": entry.request.body, "reply": recording.pack_reply(entry.reply)}
            for name, part in parts.items():
                text = json.dumps(part)
                if any(json.dumps(key)[1:-1] in text for key in keys):
                    return [
                        f"The {name} of model call {number} holds the API key,"
                        " so the recording is not saved."
                    ]
        return []

    def unused(self) -> list[str]:
        if self._unanswered:
            return [
                "A model call got no whole reply: it timed out, was cancelled or lost its"
                " connection. That cannot be replayed, so the recording is not saved."
            ]
        if not self._entries:
            return [NO_MODEL_CALL]
        return []

    def save(self) -> None:
        """Replace the file in one step, so that an interruption leaves the old one whole."""
        problems = self.problems()  # again, since a thread may have outlived the test
        if problems:
            raise ValueError(problems[0])
        content = recording.dumps(self._entries)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        temporary = self.path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with temporary.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(self.path)
        finally:
            temporary.unlink(missing_ok=True)


def _is_retried(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _is_same(one: ModelRequest, other: ModelRequest) -> bool:
    return one.api is other.api and canonical(one.body) == canonical(other.body)
