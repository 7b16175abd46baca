"""Collects one test's exchanges with the real model, and saves them."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from highbar.testing import RecordingScrubber

from . import changes, credentials, recording
from .canonical import Canonicals, canonical
from .claude_code import without_machine
from .exchange import Api, ModelRequest, Reply
from .ordering import in_conversations
from .recording import Entry, Recording, RecordingError
from .source import NO_MODEL_CALL, Source
from .vary import NamedValues, Variation
from .witness import calls_in, requests_in


class Recorder(Source):
    """Keeps each exchange with the real model in the form that will be saved, without secrets."""

    is_passive = False
    has_file = True

    def __init__(self, path: Path, named: NamedValues, vary: Sequence[str] = ()) -> None:
        self.path = path
        self._named = named
        self._variation = Variation(vary)
        self._scrubber = RecordingScrubber()
        self._has_errors = False
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self._unanswered: list[ModelRequest] = []
        self._to_save: dict[int, ModelRequest] = {}  # by `id` of the unscrubbed request
        self._api_keys: set[str] = set()

    @property
    def was_asked(self) -> bool:
        return bool(self._entries or self._unanswered)

    def sent(self, request: ModelRequest) -> None:
        with self._lock:
            self._api_keys.update(request.api_keys)
            body = self._named.mask_body(without_machine(request.body))
            body = credentials.without_mcp_credentials(body)
            scrubbed = credentials.scrubbed_body(self._scrubber, replace(request, body=body))
            self._to_save[id(request)] = replace(request, body=scrubbed)
            self._unanswered.append(self._to_save[id(request)])

    def received(self, request: ModelRequest, reply: Reply) -> None:
        with self._lock:
            request = self._to_save.pop(id(request))
            self._unanswered = [other for other in self._unanswered if other is not request]
            if 300 <= reply.status < 400:  # the client follows a redirect with the same request
                return
            self._drop_earlier_tries(request, reply)
            self._has_errors |= reply.status >= 400
            self._entries.append(Entry(request, self._reply_to_save(request, reply)))

    def _reply_to_save(self, request: ModelRequest, reply: Reply) -> Reply:
        """Scrub what the model did not say: an error, and what is repeated of the request."""

        def scrub(echo: dict[str, Any]) -> dict[str, Any]:
            echo = credentials.without_mcp_credentials(echo)
            return credentials.scrubbed_body(self._scrubber, replace(request, body=echo))

        # Work on the saved form, which joins a stream's text: a value may span two events.
        packed = recording.pack_reply(reply)
        changed = credentials.change_echo(self._named.mask(packed), scrub)
        if request.api is Api.OTHER:
            changed = credentials.without_issued_keys(changed)
        error = changed if reply.status >= 400 else {}
        changed |= self._scrubber.scrub(error, [each["fn"] for each in requests_in(request, reply)])
        if changed == packed:
            return reply
        return recording.unpack_reply(request, changed, exact=False)

    def _drop_earlier_tries(self, request: ModelRequest, reply: Reply) -> None:
        """Keep only the outcome that the client handed to the agent."""
        if request.retries == 0 or not (self._has_errors or self._unanswered):
            return
        is_retried = _is_retried if request.retries is None else lambda status: status >= 400
        failed = [entry.request for entry in self._entries if is_retried(entry.reply.status)]
        tries = [other for other in [*failed, *self._unanswered] if _is_same(other, request)]
        if request.retries is not None:
            # Drop one try for each retry count: another conversation may send the same request.
            by_count = {other.retries: other for other in tries}
            tries = [by_count[count] for count in range(request.retries) if count in by_count]
        elif reply.status >= 400:  # the agent retries by itself, and will do so on replay too
            return
        dropped = set(map(id, tries))
        self._entries = [entry for entry in self._entries if id(entry.request) not in dropped]
        self._unanswered = [other for other in self._unanswered if id(other) not in dropped]

    def problems(self) -> list[str]:
        with self._lock:
            # Check all entries together first, since checking each is slow in a long conversation.
            if not any(self._secret_in(self._entries, part) for part in ("reply", "request")):
                return []
            for number, entry in enumerate(self._entries, 1):
                for part in ("reply", "request"):
                    if problem := self._secret_in([entry], part):
                        return [f"The {part} of model call {number} holds {problem}"]
        return []

    def _secret_in(self, entries: list[Entry], part: str) -> str | None:
        """Describe a secret in these entries, even one that only a later request marked secret."""
        whole, checked = _requests_of(entries) if part == "request" else _replies_of(entries)
        text = json.dumps(whole) if self._api_keys else ""
        if any(json.dumps(key)[1:-1] in text for key in self._api_keys):
            return "the API key, so the recording is not saved."
        key = self._scrubber.secret_key_in(checked)
        if key is None:
            return None
        marker = f'@pytest.mark.replay(vary={{"{_as_name(key)}": value}})'
        return (
            f"the value of {key!r}, which is redacted or omitted, so the recording is not saved.\n"
            f"To have a replay fill that value in, use `{marker}`."
            " To save a made-up value, take its key out of `redact` and `omit`, and for a"
            f" credential use `Highbar(keep=[{json.dumps(key)}])`."
        )

    def unused(self) -> list[str]:
        if self._unanswered:
            return [
                "A model call got no whole reply: it timed out, was cancelled or lost its"
                " connection. That cannot be replayed, so the recording is not saved."
            ]
        if not self._entries:
            return [NO_MODEL_CALL]
        return []

    def save(self) -> list[str]:
        """Write the file, and return a line for each change in behaviour since the older one."""
        problems = self.problems()  # again, since a thread may have outlived the test
        if problems:
            raise ValueError(problems[0])
        if not self._entries and not self.path.exists():  # as for most wider-scoped fixtures
            return []
        rules = self._scrubber.rules if self._scrubber.has_scrubbed else None
        canonicals = Canonicals()
        conversations = in_conversations(self._entries, self._variation, canonicals)
        entries = [entry for conversation in conversations for entry in conversation]
        content = recording.dumps(Recording(entries, rules, sorted(self._named.used)), canonicals)
        older = self.path.read_bytes() if self.path.exists() else content
        self._write(content)
        return [] if older == content else self._changes_since(older, conversations)

    def _changes_since(self, older: bytes, conversations: list[list[Entry]]) -> list[str]:
        try:
            entries = recording.loads(older).entries
        except RecordingError:
            return ["The older file could not be read, so nothing was compared."]
        old = in_conversations(entries, self._variation, Canonicals())
        # Teach the scrubber the older file's secrets by today's rules, since its calls may quote
        # them.
        for conversation in old:
            credentials.scrubbed_body(self._scrubber, conversation[-1].request)
        hide = self._hide_in_tools, self._hide_in_calls
        return changes.describe(
            changes.Behaviour(old, *hide), changes.Behaviour(conversations, *hide)
        )

    def _hide_in_tools(self, fields: Any) -> Any:
        return self._masked(credentials.without_mcp_credentials(fields))

    def _hide_in_calls(self, replies: Any) -> Any:
        names = [call["name"] for calls in replies for call in calls]
        return self._masked(self._scrubber.scrub(self._named.mask(replies), names))

    def _masked(self, value: Any) -> Any:
        value = credentials.hide_keys(list(self._api_keys), self._named.mask(value))
        return json.loads(self._variation.mask_json(json.dumps(value)))

    def _write(self, content: bytes) -> None:
        """Replace the file in one step, so that an interruption leaves the old one whole."""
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


def _requests_of(entries: list[Entry]) -> tuple[list[Any], list[Any]]:
    """Return all that is saved of the requests, and the part that may hold the user's secrets.

    An item that several requests repeat is listed once.
    """
    items: dict[int, Any] = {}
    whole, users = [], []
    for entry in entries:
        body, field = entry.request.body, entry.request.api.codec.conversation_field
        if isinstance(body.get(field), list):
            items.update(zip(map(id, body[field]), body[field], strict=True))
            body = body | {field: []}
        whole += [body, entry.request.path]
        users.append(credentials.scrubbable_fields(body))
    return [*whole, *items.values()], [*users, *items.values()]


def _replies_of(entries: list[Entry]) -> tuple[list[Any], list[Any]]:
    """Return all that is saved of the replies, and the model's own words in them."""
    whole = [recording.pack_reply(entry.reply) for entry in entries]
    said = [credentials.change_echo(reply, lambda echo: {}) for reply in whole]
    return whole, [*said, *(calls_in(entry.request, entry.reply) for entry in entries)]


def _as_name(key: str) -> str:
    return re.sub(r"\W+", "_", key)


def _is_retried(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _is_same(one: ModelRequest, other: ModelRequest) -> bool:
    return (one.api, one.path) == (other.api, other.path) and canonical(one.body) == canonical(
        other.body
    )
