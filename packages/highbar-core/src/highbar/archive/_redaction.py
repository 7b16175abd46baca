"""The `redacted` mode: remove what a policy covers, and every quotation of it in other texts.

`pointer` is the JSON Pointer of a value in its record. The pointer of each value that is changed
is added to the list `degraded`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._encoding.quotations import QuotationFinder, replace_spans
from .._encoding.redaction import REDACTED, RedactedKeys
from .._encoding.text import pointer_step
from .._format import FIELDS, RUN_FIELDS, SNAPSHOT_FIELDS, Content
from .._reading.envelopes import Envelope
from .._reading.lines import Record, validate_record
from .._reading.models import as_texts
from ._policy import RedactionPolicy
from ._secrets import content_of, find_secrets, run_identity

#: Readers need these to be objects, so they are emptied instead of being replaced with a text.
_OBJECTS = (Content.USER_OBJECT, Content.PARAMETER_NAMES, Content.MANIFEST)


def redact(envelope: Envelope, policy: RedactionPolicy) -> None:
    """Remove what a policy covers from an envelope, in place."""
    recording = envelope["recording"]
    recording["events"] = [validate_record(event) for event in recording["events"]]
    # A text can quote a secret that only a later record shows to be one, so find them all first.
    redactor = _Redactor(policy, find_secrets(envelope, policy))
    recording["events"] = [redactor.record(event, FIELDS) for event in recording["events"]]
    recording["snapshot"] = redactor.record(recording["snapshot"], SNAPSHOT_FIELDS)
    recording["structure"] = redactor.section(recording["structure"], FIELDS)
    if "configuration" in envelope:
        envelope["configuration"] = redactor.section(envelope["configuration"], FIELDS)
    envelope["run"].update(redactor.section(run_identity(envelope), RUN_FIELDS))


class _Redactor:
    """Each method returns a redacted copy of what it is given."""

    def __init__(self, policy: RedactionPolicy, secrets: set[str]) -> None:
        self._policy = policy
        self._keys = RedactedKeys(policy.keys)
        self._quotations = QuotationFinder(secrets)

    def record(self, record: Record, table: Mapping[str, Content]) -> Record:
        """Redact an event or the snapshot, and list in its `degraded` what was removed."""
        fields = record.copy()
        already_degraded = as_texts(fields.pop("degraded", None))
        degraded = [self._shorten_pointer(pointer) for pointer in already_degraded]
        redacted = self._fields(fields, table, "", degraded)
        if degraded:
            redacted["degraded"] = list(dict.fromkeys(degraded))  # each pointer once
        return redacted

    def section(self, section: Record, table: Mapping[str, Content]) -> Record:
        """Redact a part of the envelope that has no `degraded`."""
        return self._fields(section, table, "", degraded=[])

    def _fields(
        self, fields: Record, table: Mapping[str, Content], pointer: str, degraded: list[str]
    ) -> Record:
        """Redact an object whose keys belong to the format."""
        redacted: Record = {}
        for name, value in fields.items():
            content = content_of(name, value, table)
            if content is None:  # then its name could be a secret too
                redacted.update(self._object({name: value}, pointer, degraded))
            else:
                redacted[name] = self._field(name, content, value, f"{pointer}/{name}", degraded)
        return redacted

    def _field(
        self, name: str, content: Content, value: Any, pointer: str, degraded: list[str]
    ) -> Any:
        match content:
            case Content.NUMBER | Content.OWN_TEXT:
                return value
            case Content.FIELDS:
                return self._fields(value, FIELDS, pointer, degraded)
            case Content.RUN:
                return self._fields(value, RUN_FIELDS, pointer, degraded)
            case Content.LIST_OF_FIELDS:
                return [
                    self._fields(item, FIELDS, f"{pointer}/{index}", degraded)
                    for index, item in enumerate(value)
                ]
            case Content.RECORDS:
                return [self.record(item, FIELDS) for item in value]

        # In unparsed input, there is no telling where a key's value stands.
        cannot_be_searched = content is Content.UNPARSED and bool(self._policy.keys)
        # An empty value hides nothing, and replacing an empty `error` would make a failure of it.
        if value and (name in self._keys or cannot_be_searched):
            degraded.append(pointer)
            if content in _OBJECTS:
                return {}
            return REDACTED
        return self._value(value, pointer, degraded)

    def _value(self, value: Any, pointer: str, degraded: list[str]) -> Any:
        """Redact a value of the user's. A number that holds a secret becomes a text."""
        if isinstance(value, dict):
            return self._object(value, pointer, degraded)
        if isinstance(value, list):
            return [
                self._value(item, f"{pointer}/{index}", degraded)
                for index, item in enumerate(value)
            ]
        if value is None or isinstance(value, bool):
            return value
        text = str(value)
        redacted = self._text(text)
        if redacted == text:
            return value
        degraded.append(pointer)
        return redacted

    def _object(self, members: Record, pointer: str, degraded: list[str]) -> Record:
        """Redact an object of the user's, in both its keys and its values."""
        redacted = {}
        for position, (key, value) in enumerate(members.items()):
            new_key = self._text(key)
            if new_key != key:
                new_key = f"{new_key}#{position}"  # or two redacted keys could be the same
                degraded.append(pointer)
            value_pointer = f"{pointer}/{pointer_step(new_key)}"
            if key in self._keys:
                redacted[new_key] = REDACTED
                degraded.append(value_pointer)
            else:
                redacted[new_key] = self._value(value, value_pointer, degraded)
        return redacted

    def _text(self, text: str) -> str:
        spans = list(self._quotations.spans(text))
        for pattern in self._policy.patterns:
            spans.extend(match.span() for match in pattern.finditer(text))
        return replace_spans(text, spans, REDACTED)

    def _shorten_pointer(self, pointer: str) -> str:
        """End a pointer before any key that holds a secret or lies inside a removed value."""
        steps = pointer.split("/")
        kept = steps[:2]  # the nothing before the first slash, and the field's name
        for step in steps[2:]:
            key = step.replace("~1", "/").replace("~0", "~")
            if self._text(key) != key or kept[-1] in self._keys:
                break
            kept.append(step)
        return "/".join(kept)
