"""The `redacted` mode: remove what a policy covers, and every other text's quotation of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from .._encoding.redaction import RedactedKeys
from .._encoding.text import pointer_step
from .._format import REDACTED
from .._reading.envelopes import Envelope
from .._reading.lines import Record, validate_record
from .._reading.models import as_texts
from ._in_text import KeysInText
from ._quotes import Quotes

# What the SDK itself fills in. It holds nothing of the user's, and readers depend on it.
_OURS = frozenset(
    {"v", "type", "ts", "started_at", "ended_at", "id", "turn_id", "parent_id", "runId"}
    | {"status", "count", "unfinished", "interrupted", "latency_ms", "llm_calls"}
    | {"input_tokens", "output_tokens", "cache_tokens", "cached_input_tokens"}
)
_NAMED = frozenset(
    {"fn", "alias", "args", "raw_args", "result", "error", "message", "response", "context"}
    | {"call_id", "model", "provider", "names", "tools", "params", "manifest", "agentId"}
    | {"sessionId", "principal", "tenant", "lastResponse"}
)
_CONTAINERS = ("args", "context", "params", "manifest")  # they stay objects


class RedactionPolicy:
    """What to remove: the values of `keys`, in any case and at any depth, and text that
    `patterns` (regular expressions) match. `id` names the policy in the envelope."""

    def __init__(
        self, id: str, keys: Iterable[str] = (), patterns: Iterable[str | re.Pattern[str]] = ()
    ) -> None:
        if not isinstance(id, str) or not id:
            raise ValueError(f"a policy's id is text that is not empty, not {id!r}")
        self.id = id
        self.keys: tuple[str, ...] = (keys,) if isinstance(keys, str) else tuple(keys)
        if not all(isinstance(key, str) and key for key in self.keys):
            raise ValueError(f"a policy's keys are texts that are not empty, not {self.keys!r}")
        self.patterns: tuple[re.Pattern[str], ...] = tuple(
            map(re.compile, [patterns] if isinstance(patterns, (str, re.Pattern)) else patterns)
        )


def redact(envelope: Envelope, policy: RedactionPolicy) -> None:
    recording = envelope["recording"]
    recording["events"] = list(map(validate_record, recording["events"]))
    remover = _Remover(policy, envelope)
    recording["events"] = list(map(remover.record, recording["events"]))
    recording["snapshot"] = remover.record(recording["snapshot"])
    recording["structure"] = remover.fields(recording["structure"], "", [])
    if "configuration" in envelope:
        envelope["configuration"] = remover.fields(envelope["configuration"], "", [])
    run = envelope["run"]
    run |= remover.fields({key: run[key] for key in run if key in _NAMED}, "", [])


class _Remover:
    def __init__(self, policy: RedactionPolicy, envelope: Envelope) -> None:
        self._policy = policy
        self._covers = RedactedKeys(policy.keys).__contains__
        self._in_text = KeysInText(policy.keys)
        self._quotes = Quotes(set(self._secrets(envelope, False, False)) - {REDACTED})

    def _secrets(self, value: Any, covered: bool, is_users: bool) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                inside = is_users or key in _NAMED
                hit = self._covers(key) and (is_users or key not in _OURS)
                yield from self._secrets(item, covered or hit, inside)
                yield from self._secrets(key, covered and not key.isidentifier(), True)
        elif isinstance(value, list):
            for item in value:
                yield from self._secrets(item, covered, is_users)
        elif value is not None and not isinstance(value, bool) and (covered or is_users):
            text = str(value)
            if covered:
                yield from (text, text.removesuffix(".0") if type(value) is float else text)
            yield from self._in_text.values(text)
            for pattern in self._policy.patterns:
                yield from (match[0] for match in pattern.finditer(text))

    def record(self, record: Record) -> Record:
        """Clean an event or the snapshot, and list in its `degraded` what was removed."""
        degraded = [self._pointer(pointer) for pointer in as_texts(record.pop("degraded", None))]
        cleaned = self.fields(record, "", degraded)
        return cleaned | ({"degraded": list(dict.fromkeys(degraded))} if degraded else {})

    def fields(self, fields: Record, base: str, degraded: list[str]) -> Record:
        """Clean an object whose keys belong to the format."""
        cleaned: Record = {}
        for key, value in fields.items():
            place = f"{base}/{key}"
            if key in _OURS and not isinstance(value, (dict, list)):
                cleaned[key] = value
            elif key in ("run", "usage") and isinstance(value, dict):
                cleaned[key] = self.fields(value, place, degraded)
            elif key in ("requested", "openCalls") and _holds_objects(value):
                cleaned[key] = [
                    self.record(item)
                    if key == "openCalls"
                    else self.fields(item, f"{place}/{n}", degraded)
                    for n, item in enumerate(value)
                ]
            elif key not in _NAMED:
                cleaned |= self._value({key: value}, base, degraded)
            elif value and (self._covers(key) or (key == "raw_args" and self._policy.keys)):
                cleaned[key] = {} if key in _CONTAINERS else REDACTED
                degraded.append(place)
            else:
                cleaned[key] = self._value(value, place, degraded)
        return cleaned

    def _value(self, value: Any, place: str, degraded: list[str]) -> Any:
        if isinstance(value, list):
            return [self._value(item, f"{place}/{n}", degraded) for n, item in enumerate(value)]
        if isinstance(value, dict):
            cleaned = {}
            for position, (key, item) in enumerate(value.items()):
                if (name := self._text(key)) != key:
                    name = f"{name}#{position}"
                    degraded.append(place)
                inner = f"{place}/{pointer_step(name)}"
                if self._covers(key):
                    degraded.append(inner)
                cleaned[name] = (
                    REDACTED if self._covers(key) else self._value(item, inner, degraded)
                )
            return cleaned
        if (
            value is None
            or isinstance(value, bool)
            or (text := self._text(str(value))) == str(value)
        ):
            return value
        degraded.append(place)
        return text

    def _text(self, text: str) -> str:
        matched = (m.span() for pattern in self._policy.patterns for m in pattern.finditer(text))
        parts: list[str] = []
        done = 0
        for start, end in sorted([*matched, *self._quotes.spans(text)]):
            if start == end:  # a pattern can match nothing
                continue
            if start >= done:
                parts += [text[done:start], REDACTED]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def _pointer(self, pointer: str) -> str:
        """Cut a pointer short of a key that is removed, or that lies inside a removed value."""
        kept = pointer.split("/")[:2]
        for step in pointer.split("/")[2:]:
            key = step.replace("~1", "/").replace("~0", "~")
            if self._text(key) != key or self._covers(kept[-1]):
                break
            kept.append(step)
        return "/".join(kept)


def _holds_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
